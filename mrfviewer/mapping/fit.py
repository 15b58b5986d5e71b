"""From a case to its maps, a run of voxels at a time."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import Any, get_args

import numpy as np

from mrfviewer import __version__
from mrfviewer.core.errors import InputError
from mrfviewer.core.gesfidse import Gesfidse
from mrfviewer.core.parallel import chunks, one_blas_thread, run, stream
from mrfviewer.core.progress import Progress, silent
from mrfviewer.core.volume import Volume
from mrfviewer.inference.markov import messages
from mrfviewer.io.volumes import load_volume
from mrfviewer.mapping.case import Case, settle
from mrfviewer.mapping.estimator import Estimator
from mrfviewer.mapping.maps import EDGE, POOR_FIT, Maps, Method
from mrfviewer.mapping.model import LEVELS, Estimates, Model, Rows
from mrfviewer.mapping.pair import Pair
from mrfviewer.mapping.refinement import refined_estimates
from mrfviewer.mapping.rivals import RIVALS
from mrfviewer.mapping.scan import Scan, Voxels
from mrfviewer.mapping.series import Series
from mrfviewer.mapping.slice_models import SliceModels
from mrfviewer.mapping.sources import prepare_simulator
from mrfviewer.mapping.voxel import Inspection, inspect_rows

_CHUNK_VOXELS = 8192
_CHUNK_VALUES = 2**23
_REFINED_VOXELS = 128
_SMOOTHED = "Smoothed: each voxel is informed by its neighbours, so faint small detail may be lost."


class Fit:
    """Building one prepares the scan and its model; `run` then fills `maps`."""

    def __init__(self, case: Case, progress: Progress = silent) -> None:
        if case.method not in get_args(Method):
            raise InputError(f"The method must be one of {', '.join(get_args(Method))}.")
        progress("Preparing the scan", 0)
        self.case, self.settings = case, settle(case)
        protocol = self.settings.protocol
        self.estimator = Estimator(case.remedies.spikes)
        self._messages: np.ndarray | None = None
        with one_blas_thread():
            self.scan: Scan = (
                Pair(case, protocol) if case.pre and isinstance(protocol, Gesfidse) else Series(case, protocol)
            )
            self.models = SliceModels(case, protocol, self.scan, self.estimator, progress)
            self.model = self.models.central
            rows, model = self.scan.main_group(self.models.sample, self.model)
            self.estimator.calibrate(rows, model)
            self._rivals = self.models.rivals(RIVALS[case.method], progress) if case.method in RIVALS else {}
        if case.method == "refined":
            prepare_simulator(self.model.protocol, progress)
        self.maps = self._empty_maps(rows.take(slice(32)))

    @property
    def has_posterior(self) -> bool:
        return self.case.method in ("gllim", "refined")

    def groups(self, voxels: Voxels) -> list[tuple[Rows, Model]]:
        """The rows of sorted voxels that are worth fitting, with their models."""
        groups = [group for part, model in self.models.split(voxels) for group in self.scan.groups(part, model)]
        if (heard := self._messages) is None:
            return groups
        return [
            (rows._replace(extra=np.hstack([rows.extra, heard[rows.voxels]])), model.listening)
            for rows, model in groups
        ]

    def run(self, progress: Progress = silent, first_slice: int = 0) -> Iterator[None]:
        """Yield whenever more of `maps` is filled, starting at one slice and working outwards."""
        area = self.scan.size // self.case.series.grid[2]
        parts = sorted(self._parts(), key=lambda part: abs((part.start + part.stop) / 2 / area - first_slice - 0.5))
        self._messages = None
        yield from self._sweep(parts, progress, "Fitting")
        if self.case.remedies.noisy_maps and self.has_posterior:
            self._messages = self._neighbours_messages()
            self.maps.warnings.append(_SMOOTHED)
            yield from self._sweep(parts, progress, "Smoothing")
        if self.case.method == "refined":
            yield from self.refine(np.flatnonzero(np.isfinite(self.maps.misfit.ravel("F"))), progress)
        self._judge()

    def finish(self, progress: Progress = silent) -> Maps:
        for _ in self.run(progress):
            pass
        return self.maps

    def refine(self, voxels: np.ndarray, progress: Progress = silent) -> Iterator[None]:
        """Replace the estimates of sorted voxels by those of importance sampling, yielding as they come."""
        prepare_simulator(self.model.protocol, progress)

        def work(part: slice) -> list[np.ndarray]:
            sizes = []
            for rows, model in self.groups(voxels[part]):
                estimates, effective = refined_estimates(self.estimator.settled(rows, model)[0], model)
                self._store(rows, model, estimates)
                sizes.append(effective)
            return sizes

        sizes, parts = [np.empty(0)], chunks(len(voxels), _REFINED_VOXELS)
        for done, found in enumerate(stream(work, parts), 1):
            sizes += found
            self.maps.record["RefinedVoxels"] = self.maps.record.get("RefinedVoxels", 0) + sum(map(len, found))
            progress("Refining", done / len(parts))
            yield
        if len(effective := np.concatenate(sizes)):
            self.maps.record["EffectiveSampleSize"] = round(float(np.median(effective)))

    def quantiles(self, name: str, levels: tuple[float, ...], progress: Progress = silent) -> dict[float, np.ndarray]:
        """Maps of one parameter's posterior quantiles."""
        maps, column = {level: np.full_like(self.maps.misfit, np.nan) for level in levels}, self.model.names.index(name)

        def fill(part: slice) -> None:
            for rows, model in self.groups(part):
                posterior, norms = model.invert(self.estimator.settled(rows, model)[0], levels)
                factor = norms[:, 0] if column == model.size else 1
                for level, values in maps.items():
                    values.ravel("F")[rows.voxels] = posterior.quantile(level)[:, column] * factor

        run(fill, self._parts(), progress, "Computing probabilities")
        return maps

    def inspect(self, voxel: tuple[int, ...]) -> Inspection | None:
        """None where the voxel is not fitted."""
        for rows, model in self.groups(np.atleast_1d(np.ravel_multi_index(voxel, self.case.series.grid, order="F"))):
            settled, misfit = self.estimator.settled(rows, model)
            shown = rows._replace(noise=np.where(np.isinf(settled.noise), np.inf, rows.noise))
            return inspect_rows(settled, model, float(misfit[0]), partial(self.scan.curve, shown, model))
        return None

    def _parts(self) -> list[slice]:
        return chunks(self.scan.size, max(256, min(_CHUNK_VOXELS, _CHUNK_VALUES // self.scan.length)))

    def _sweep(self, parts: list[slice], progress: Progress, stage: str) -> Iterator[None]:
        for done, _ in enumerate(stream(self._fill, parts), 1):
            progress(stage, done / len(parts))
            yield

    def _fill(self, part: slice) -> None:
        for rows, model in self.groups(part):
            # Whatever the method, the misfit says whether any tissue in the model explains the voxel.
            estimates, misfit = self.estimator.estimate(rows, model)
            if self._rivals:
                # The rivals take whole, compressed trains.
                rival = self._rivals.get(model)
                estimates = estimates._replace(value=rival(rows) if rival else np.full_like(estimates.value, np.nan))
            self._store(rows, model, estimates)
            if self._messages is None:
                self.maps.misfit.ravel("F")[rows.voxels] = misfit
                for name, values in self.scan.closed_forms(rows).items():
                    if (target := self.maps.layers.get((name, "closedform"))) is not None:
                        target.ravel("F")[rows.voxels] = values

    def _store(self, rows: Rows, model: Model, estimates: Estimates) -> None:
        for (name, layer), target in self.maps.layers.items():
            if (table := getattr(estimates, layer, None)) is not None:
                target.ravel("F")[rows.voxels] = table[:, model.names.index(name)]

    def _neighbours_messages(self) -> np.ndarray:
        """(voxels, parameters, 2). A posterior's place and width in scores are read from its interval."""
        from scipy.special import ndtri

        model, maps = self.model, self.maps
        estimated = [index for index, name in enumerate(model.names[: model.size]) if name not in model.given]
        low, high = (
            np.stack(
                [model.warp.score(index, maps[model.names[index], end]) for index in estimated],
                axis=-1,
                dtype=np.float32,
            )
            for end in ("p05", "p95")
        )
        found = messages(
            (low + high) / 2,
            np.maximum(high - low, 1e-4) / float(2 * ndtri(LEVELS[1])),
            self.scan.guide(),
            maps.reference.spacing_mm,
        )
        heard = np.tile(np.array([0, np.inf], np.float32), (self.scan.size, model.size, 1))
        heard[:, estimated] = np.stack([each.reshape(self.scan.size, -1, order="F") for each in found], axis=-1)
        return heard

    def _empty_maps(self, rows: Rows) -> Maps:
        case, model, scan = self.case, self.model, self.scan
        layers = ("value",) if case.method in RIVALS else () if case.method == "closed-form" else Estimates._fields
        keys = [(name, layer) for name in model.names if name not in model.given for layer in layers]
        keys += [(name, "closedform") for name in scan.closed_forms(rows) if name in model.names]
        if not keys:
            raise InputError("There is no closed form for this sequence; choose another method.")
        blank = np.full(case.series.grid, np.nan, np.float32, order="F")
        protocol, origins, notes = self.settings
        record = {
            "GeneratedBy": f"mrfviewer {__version__}",
            "Method": case.method,
            "Remedies": case.remedies.model_dump(exclude_defaults=True),
            "Source": scan.reference.name,
            "Components": len(model.gllim.components.weights),
            "Scale": "free" if model.gllim.free_scale else "fixed",
            "Protocol": protocol and protocol.model_dump() | {"ranges": protocol.priors},
            "Assumed": [key for key, origin in origins.items() if origin == "assumed"],
            "GivenMaps": list(model.given),
            "EdgeOfRange": model.prior_quantiles([EDGE, 1 - EDGE]),
            "SNR": round(scan.snr, 1),
            "NoiseWidening": round(self.estimator.widening, 3),
        }
        notes = [*(note for volume in case.volumes for note in volume.notes), *notes, *scan.notes]
        if case.remedies.noisy_maps and not self.has_posterior:
            notes.append("Not smoothed: only GLLiM's posteriors can inform their neighbours.")
        reference = replace(scan.reference, data=scan.anatomy())
        shown = tuple(each for each in model.parameters if any(name == each.name for name, _ in keys))
        maps = Maps(reference, shown, {key: blank.copy("F") for key in keys}, blank, record | scan.record, notes)
        maps.warnings += scan.warnings
        # Known from the sample before any map is drawn.
        if self.estimator.widening**2 > POOR_FIT:
            maps.warnings.append(
                f"Most of this scan fits the model poorly: the residual is {self.estimator.widening:.1f} times the "
                "noise. Check the protocol, and look for motion, before reading these maps."
            )
        return maps

    def _judge(self) -> None:
        fitted = int(np.count_nonzero(np.isfinite(self.maps.misfit)))
        poor = np.count_nonzero(self.maps.misfit > POOR_FIT) / max(fitted, 1)
        self.maps.record |= {"FittedVoxels": fitted, "PoorFitFraction": round(float(poor), 4)}
        if poor > 0.5 and self.estimator.widening**2 <= POOR_FIT:
            self.maps.warnings.append(
                f"The model fits poorly in {poor:.0%} of the voxels. Check the protocol and the mask."
            )


def fit_scan(
    series: Volume | str | PathLike[str],
    pre: Volume | str | PathLike[str] | None = None,
    progress: Progress = silent,
    **options: Any,
) -> Maps:
    """Fit a series, or a post-contrast series with its `pre`. `options` are the other fields of `Case`."""
    post, before = (each if each is None or isinstance(each, Volume) else load_volume(each) for each in (series, pre))
    assert post
    return Fit(Case(post, before, **options), progress).finish(progress)
