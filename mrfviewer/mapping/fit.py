"""From a case to its maps, a run of voxels at a time."""

from collections.abc import Iterator
from dataclasses import replace
from os import PathLike
from typing import Any, get_args

import numpy as np

from mrfviewer import __version__
from mrfviewer.core.errors import InputError
from mrfviewer.core.gesfidse import Gesfidse
from mrfviewer.core.parallel import chunks, one_blas_thread, run, stream
from mrfviewer.core.progress import Progress, silent
from mrfviewer.core.protocol import Protocol
from mrfviewer.core.volume import Volume
from mrfviewer.inference.gllim import Posterior
from mrfviewer.io.volumes import load_volume
from mrfviewer.mapping.case import Case, settle
from mrfviewer.mapping.maps import EDGE, POOR_FIT, Maps, Method
from mrfviewer.mapping.model import LEVELS, Estimates, Model
from mrfviewer.mapping.pair import Pair
from mrfviewer.mapping.rivals import RIVALS, SIMULATED_ENTRIES, Rival
from mrfviewer.mapping.scan import Rows, Scan, chi_square_median
from mrfviewer.mapping.series import Series
from mrfviewer.mapping.sources import dictionary_for, model_for, snr_step
from mrfviewer.mapping.voxel import Inspection
from mrfviewer.render.reslice import resample

_CHUNK_VOXELS = 8192
_CHUNK_VALUES = 2**23


class Fit:
    """Building one prepares the scan and its model; `run` then fills `maps`."""

    def __init__(self, case: Case, progress: Progress = silent) -> None:
        if case.method not in get_args(Method):
            raise InputError(f"The method must be one of {', '.join(get_args(Method))}.")
        progress("Preparing the scan", 0)
        self.settings = settle(case)
        self.case, protocol = case, self.settings.protocol
        self._given = {name: _on_grid(volume, case.series, 1).ravel("F") for name, volume in case.given.items()}
        if protocol and isinstance(case.source, Protocol):
            protocol = _ranging_over(protocol, self._given)
        with one_blas_thread():
            self.scan = _scan_of(case, protocol, self._given)
            magnitude = not isinstance(self.scan, Series) or self.scan.magnitude
            # Slices can differ in timing, and then each has a model of its own.
            simulated = protocol and isinstance(case.source, Protocol)
            self._protocols = [
                protocol.for_slice(z) if protocol and simulated else protocol for z in range(case.series.grid[2])
            ]
            # A single series shows its noise only against a model, which may then prove too coarse for it.
            step = 0.0
            while step < snr_step(self.scan.snr):
                step = snr_step(self.scan.snr)
                self._models = {
                    each: model_for(case, each, magnitude, step, progress) for each in dict.fromkeys(self._protocols)
                }
                self.model = self._models[self._protocols[0]]
                progress("Measuring noise", 0)
                self.scan.calibrate(self)
            self._widening = 1.0
            self._widening = self._scan_widening()
            self._rivals = {each: self._rival(each, progress) for each in self._models if case.method in RIVALS}
        self.maps = self._empty_maps()

    def use(self, model: Model) -> None:
        """Replace the first slice's model by one that is adapted to the scan."""
        self.model = self._models[self._protocols[0]] = model

    def central(self, voxels: np.ndarray) -> tuple[Model, np.ndarray]:
        """The model of the middle one of sorted `voxels`, and those of them that it serves."""
        middle = self._protocol_at(voxels[len(voxels) // 2])
        served = np.array([each == middle for each in self._protocols])
        return self._models[middle], voxels[served[voxels * len(served) // self.scan.size]]

    def given_at(self, voxels: np.ndarray, model: Model) -> np.ndarray:
        return np.array([self._given[name][voxels] for name in model.given], np.float32).T

    def run(self, progress: Progress = silent, first_slice: int = 0) -> Iterator[None]:
        """Yield whenever more of `maps` is filled, starting at one slice and working outwards."""
        area = self.scan.size // self.case.series.grid[2]
        parts = sorted(self._parts(), key=lambda part: abs((part.start + part.stop) / 2 / area - first_slice - 0.5))
        for done, _ in enumerate(stream(self._fill, parts), 1):
            progress("Fitting", done / len(parts))
            yield
        self._judge()

    def finish(self, progress: Progress = silent) -> Maps:
        for _ in self.run(progress):
            pass
        return self.maps

    def quantiles(self, name: str, levels: tuple[float, ...], progress: Progress = silent) -> dict[float, np.ndarray]:
        """Maps of one parameter's posterior quantiles."""
        maps = {level: np.full_like(self.maps.misfit, np.nan) for level in levels}

        def fill(part: slice) -> None:
            model = self._models[self._protocol_at(part.start)]
            if len((rows := self.scan.rows(part, model)).voxels):
                posterior, norms = self._final(rows, model, levels)[:2]
                column = model.names.index(name)
                factor = norms[:, 0] if column == model.scale_column else 1
                for level, values in maps.items():
                    values.ravel("F")[rows.voxels] = posterior.quantile(level)[:, column] * factor

        run(fill, self._parts(), progress, "Computing probabilities")
        return maps

    def inspect(self, voxel: tuple[int, ...]) -> Inspection | None:
        """None where the voxel is not fitted."""
        index = np.ravel_multi_index(voxel, self.case.series.grid, order="F")
        model = self._models[self._protocol_at(index)]
        rows = self.scan.rows(np.array([index]), model)
        if not len(rows.voxels):
            return None
        posterior, norms, misfit = self._final(rows, model, LEVELS)
        mixture = posterior.mixture(0)
        fitted, fitted_sd = (each[: len(each) - len(model.given)] * norms[0] for each in mixture.predicted())
        if np.iscomplexobj(rows.signals):
            fitted, fitted_sd = [1, 1j] @ fitted.reshape(2, -1), fitted_sd.reshape(2, -1).mean(axis=0)
        curve = self.scan.curve(rows, model, fitted, fitted_sd)
        return Inspection(model, model.estimates(posterior, norms), mixture, curve, float(misfit[0]))

    def _protocol_at(self, voxel: Any) -> Protocol | None:
        return self._protocols[voxel * len(self._protocols) // self.scan.size]

    def _parts(self) -> list[slice]:
        """Runs of voxels that each have one model."""
        size = max(256, min(_CHUNK_VOXELS, _CHUNK_VALUES * self.scan.size // self.case.series.data.size))
        span = self.scan.size // (len(self._protocols) if len(self._models) > 1 else 1)
        starts = range(0, self.scan.size, span)
        return [slice(start + part.start, start + part.stop) for start in starts for part in chunks(span, size)]

    def _final(self, rows: Rows, model: Model, levels: tuple[float, ...]) -> tuple[Posterior, np.ndarray, np.ndarray]:
        """The posterior under each voxel's widened noise, the norms divided out, and the misfit."""
        widening, misfit = self._widened(rows, model, self._invert(rows, model, self._widening)[0])
        return *self._invert(rows, model, widening, levels), misfit

    def _rival(self, protocol: Protocol | None, progress: Progress) -> Rival:
        model, sample = self.central(self.scan.sample)
        rows = self.scan.rows(sample, model)
        snr = np.median(np.abs(rows.signals).max(axis=1) / np.median(rows.noise, axis=1))
        dictionary = dictionary_for(self.case, protocol, SIMULATED_ENTRIES, progress)
        return RIVALS[self.case.method](dictionary, self._models[protocol], float(np.clip(snr, 3, 1e4)), progress)

    def _invert(
        self, rows: Rows, model: Model, widening: float | np.ndarray, levels: tuple[float, ...] = ()
    ) -> tuple[Posterior, np.ndarray]:
        return model.invert(rows.signals, rows.noise * widening, self.given_at(rows.voxels, model), levels)

    def _scan_widening(self) -> float:
        """The factor by which the typical voxel's residual exceeds its noise."""
        model, sample = self.central(self.scan.sample)
        rows = self.scan.rows(sample, model)
        if not len(rows.voxels):
            raise InputError(f"No voxel of {self.case.series.name} stands above its noise.")
        freedom = _freedom(rows, model)
        excess = self._invert(rows, model, 1.0)[0].chi_square / freedom / chi_square_median(freedom)
        return float(np.sqrt(max(1, np.median(excess))))

    def _widened(self, rows: Rows, model: Model, posterior: Posterior) -> tuple[np.ndarray, np.ndarray]:
        """The factor (n, 1) on each voxel's noise that its own residual calls for, and its reduced χ² (n,)."""
        freedom = _freedom(rows, model)
        excess = posterior.chi_square / freedom
        # Chance explains an excess of up to two of its SDs; by four, the residual counts in full.
        share = np.clip((excess - 1) / np.sqrt(2 / freedom) / 2 - 1, 0, 1)
        misfit = (posterior.chi_square * self._widening**2 + rows.outside) / (freedom + rows.outside_freedom)
        return (self._widening * np.sqrt(1 + share * (excess - 1)))[:, None].astype(np.float32), misfit

    def _fill(self, part: slice) -> None:
        protocol = self._protocol_at(part.start)
        model = self._models[protocol]
        rows = self.scan.rows(part, model)
        if not len(rows.voxels):
            return
        layers = {(name, "closedform"): values for name, values in self.scan.closed_forms(rows).items()}
        # Whatever the method, the misfit says whether any tissue in the model explains the voxel.
        estimates, misfit = self._estimate(rows, model)
        if self._rivals:
            estimates = estimates._replace(value=self._rivals[protocol](rows, self.given_at(rows.voxels, model)))
        for layer, table in estimates._asdict().items():
            layers |= {(name, layer): column for name, column in zip(model.names, table.T, strict=True)}
        for key, target in self.maps.layers.items():
            target.ravel("F")[rows.voxels] = layers[key]
        self.maps.misfit.ravel("F")[rows.voxels] = misfit

    def _estimate(self, rows: Rows, model: Model) -> tuple[Estimates, np.ndarray]:
        posterior, norms = self._invert(rows, model, self._widening, LEVELS)
        estimates, (widening, misfit) = model.estimates(posterior, norms), self._widened(rows, model, posterior)
        if len(again := np.flatnonzero(widening[:, 0] > 1.01 * self._widening)):
            wider = model.estimates(*self._invert(rows.take(again), model, widening[again], LEVELS))
            for table, replacement in zip(estimates, wider, strict=True):
                table[again] = replacement
        return estimates, misfit

    def _empty_maps(self) -> Maps:
        case, model, scan = self.case, self.model, self.scan
        layers = {"gllim": Estimates._fields, "closed-form": ()}.get(case.method, ("value",))
        keys = [(name, layer) for name in model.names if name not in model.given for layer in layers]
        central, sample = self.central(scan.sample)
        keys += [
            (name, "closedform") for name in scan.closed_forms(scan.rows(sample[:32], central)) if name in model.names
        ]
        if not keys:
            raise InputError("There is no closed form for this sequence; choose another method.")
        blank = np.full(case.series.grid, np.nan, np.float32, order="F")
        protocol, origins, notes = self.settings
        record = {
            "GeneratedBy": f"mrfviewer {__version__}",
            "Method": case.method,
            "Source": scan.reference.name,
            "Components": len(model.gllim.components.weights),
            "Scale": "free" if model.gllim.free_scale else "fixed",
            "Protocol": protocol and protocol.model_dump() | {"ranges": protocol.priors},
            "Assumed": [key for key, origin in origins.items() if origin == "assumed"],
            "EdgeOfRange": model.prior_quantiles([EDGE, 1 - EDGE]),
            "SNR": round(scan.snr, 1),
            "NoiseWidening": round(self._widening, 3),
        }
        notes = [*(note for volume in case.volumes for note in volume.notes), *notes, *scan.notes]
        reference = replace(scan.reference, data=scan.anatomy())
        shown = tuple(each for each in model.parameters if any(name == each.name for name, _ in keys))
        return Maps(reference, shown, {key: blank.copy("F") for key in keys}, blank, record | scan.record, notes)

    def _judge(self) -> None:
        fitted = np.count_nonzero(np.isfinite(self.maps.misfit))
        poor = np.count_nonzero(self.maps.misfit > POOR_FIT) / max(fitted, 1)
        self.maps.record |= {"FittedVoxels": int(fitted), "PoorFitFraction": round(float(poor), 4)}
        if poor > 0.5:
            self.maps.warnings.append(
                f"The model fits poorly in {poor:.0%} of the voxels. Check the protocol, and look for motion, "
                "before reading these maps."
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


def _freedom(rows: Rows, model: Model) -> np.ndarray:
    return np.maximum(model.freedom - np.isinf(rows.noise).sum(axis=1), 1)


def _on_grid(volume: Volume, series: Volume, order: int) -> np.ndarray:
    if volume.data.size != np.prod(volume.grid):
        raise InputError(f"{volume.name} is a series; a mask or a map is a single 3-D image.")
    values = resample(replace(volume, data=volume.data.real.reshape(volume.grid)), series, order)
    if not np.any(np.isfinite(values) & (values != 0)):
        raise InputError(f"{volume.name} is empty, or does not overlap {series.name}.")
    return values


def _scan_of(case: Case, protocol: Protocol | None, given: dict[str, np.ndarray]) -> Scan:
    mask = np.abs(_on_grid(case.mask, case.series, 0)) > 0 if case.mask else None
    if case.pre:
        assert isinstance(protocol, Gesfidse)
        return Pair(case.pre, case.series, protocol, mask)
    return Series(case.series, protocol, mask, case.noise)


def _ranging_over(protocol: Protocol, given: dict[str, np.ndarray]) -> Protocol:
    """The protocol, with a range for each given map that covers it, in round steps so that models are shared."""
    ranges = dict(protocol.ranges)
    for name, values in given.items():
        if name not in protocol.bounds:
            raise InputError(f"A map of {name} was given, but {protocol.sequence} does not depend on it.")
        (least, most), step = protocol.bounds[name], {"B1": 0.1}.get(name, 10.0)
        low, high = np.quantile(values[np.isfinite(values) & (values != 0)], [0.002, 0.998])
        if not least <= np.mean([low, high]) <= most:
            raise InputError(f"The {name} map runs from {low:g} to {high:g}; it must lie within {least:g} to {most:g}.")
        ranges.setdefault(
            name, (max(least, round(step * (low // step - 1), 6)), min(most, round(step * (high // step + 2), 6)))
        )
    return protocol.changed(ranges=ranges) if given else protocol
