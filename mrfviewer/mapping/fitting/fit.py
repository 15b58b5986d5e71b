"""From a case to its maps, a run of voxels at a time."""

from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from mrfviewer.core.parallel import chunks, one_blas_thread, stream
from mrfviewer.core.progress import Progress, silent
from mrfviewer.core.volume import Volume
from mrfviewer.io.choices import Choices
from mrfviewer.io.raw_formats import is_raw
from mrfviewer.io.volumes import load_volume
from mrfviewer.kspace.raw_scan import RawScan
from mrfviewer.mapping.case import Case
from mrfviewer.mapping.fitting.calibration import calibrate
from mrfviewer.mapping.fitting.dose import with_dose_from_reference
from mrfviewer.mapping.fitting.drawn_fits import with_reconstruction_error
from mrfviewer.mapping.fitting.neighbours import informed_by_neighbours
from mrfviewer.mapping.fitting.recording import empty_maps, judged
from mrfviewer.mapping.fitting.refinement import refined_estimates
from mrfviewer.mapping.fitting.rivals import rivals_for
from mrfviewer.mapping.further.roles import by_role
from mrfviewer.mapping.methods import METHODS
from mrfviewer.mapping.models.model import Estimates, Rows
from mrfviewer.mapping.models.source import FingerprintSource
from mrfviewer.mapping.protocol_in_force import protocol_in_force
from mrfviewer.mapping.raw.stages import with_images
from mrfviewer.results.maps import Maps

_REFINED_VOXELS = 128


class Fit:
    """Building one calibrates the `posteriors`; `run` then fills `maps` from them."""

    def __init__(self, case: Case, progress: Progress = silent) -> None:
        progress("Preparing the scan", 0)
        with one_blas_thread():
            self.case = case = with_dose_from_reference(with_images(case, progress), progress)
            self.settings = protocol_in_force(case)
            self.posteriors = calibrate(case, self.settings, progress)
            if case.draws and METHODS[case.method].has_posterior:
                self.posteriors = with_reconstruction_error(self.posteriors, case, progress)
            self.settings = self.settings.with_pulses(self.posteriors.pulses)
            self._rivals = rivals_for(case, self.posteriors, progress)
        if case.method == "refined":
            self.posteriors.model.simulator(progress)
        self.maps = empty_maps(case, self.settings, self.posteriors)

    def run(self, progress: Progress = silent, first_slice: int = 0) -> Iterator[None]:
        """Yield whenever more of `maps` is filled, starting at one slice and working outwards."""
        if self.case.remedies.noisy_maps and METHODS[self.case.method].has_posterior and self.posteriors.priors is None:
            self.posteriors = informed_by_neighbours(self.posteriors, progress)
        start = (first_slice + 0.5) * np.prod(self.maps.reference.grid[:2])
        parts = sorted(self.posteriors.parts(), key=lambda part: abs((part.start + part.stop) / 2 - start))
        for done, _ in enumerate(stream(self._fill, parts), 1):
            progress("Fitting", done / len(parts))
            yield
        if self.case.method == "refined":
            yield from self.refine(np.flatnonzero(np.isfinite(self.maps.misfit.ravel("F"))), progress)
        self.maps.record = judged(self.maps.record, self.maps.misfit)

    def finish(self, progress: Progress = silent) -> Maps:
        for _ in self.run(progress):
            pass
        return self.maps

    def refine(self, voxels: np.ndarray, progress: Progress = silent) -> Iterator[None]:
        """Replace the estimates of sorted voxels by those of importance sampling, yielding as they come."""
        self.posteriors.model.simulator(progress)

        def work(part: slice) -> list[float]:
            sizes = []
            for rows, model in self.posteriors.groups(voxels[part]):
                settled, misfit = self.posteriors.estimator.settled(rows, model)
                estimates, effective = refined_estimates(settled, model)
                self._store(rows, self.posteriors.completed(estimates, rows, misfit))
                sizes += effective
            return sizes

        sizes = []
        parts = chunks(len(voxels), _REFINED_VOXELS)
        for done, found in enumerate(stream(work, parts), 1):
            sizes += found
            self.maps.record = self.maps.record.changed(
                refined_voxels=(self.maps.record.refined_voxels or 0) + len(found)
            )
            progress("Refining", done / len(parts))
            yield
        if sizes:
            self.maps.record = self.maps.record.changed(effective_sample_size=round(float(np.median(sizes))))

    def _fill(self, part: slice) -> None:
        for rows, model in self.posteriors.groups(part):
            # Whatever the method, the misfit says whether any tissue in the model explains the voxel.
            estimates, misfit = self.posteriors.estimates(rows, model)
            if self._rivals:
                # A rival cannot take the voxels that have gaps of their own.
                rival = self._rivals.get(model)
                estimates = estimates._replace(value=rival(rows) if rival else np.full_like(estimates.value, np.nan))
            self._store(rows, estimates)
            self.maps.misfit.ravel("F")[rows.voxels] = misfit
            for name, values in self.posteriors.signals.closed_forms(rows).items():
                if (target := self.maps.layers.get((name, "closedform"))) is not None:
                    target.ravel("F")[rows.voxels] = values

    def _store(self, rows: Rows, estimates: Estimates) -> None:
        for (name, layer), target in self.maps.layers.items():
            if (table := getattr(estimates, layer, None)) is not None:
                target.ravel("F")[rows.voxels] = table[:, self.posteriors.names.index(name)]


def fit_scan(
    series: Volume | RawScan | str | PathLike[str],
    pre: Volume | RawScan | str | PathLike[str] | None = None,
    progress: Progress = silent,
    **options: Any,
) -> Maps:
    """Fit a series, or a post-contrast series with its `pre`. `options` are the other fields of `Case`.

    `further` may also be a list of files or volumes, whose headers or names tell their roles.
    """
    post, before = (
        _loaded(each, options.get("source")) if isinstance(each, str | PathLike) else each for each in (series, pre)
    )
    assert post
    further = by_role(options.pop("further", ()))
    return Fit(Case(post, before, further=further, **options), progress).finish(progress)


def _loaded(path: str | PathLike[str], source: FingerprintSource | None) -> Volume | RawScan:
    if not is_raw(Path(path), Choices()):
        return load_volume(path)
    from mrfviewer.io.raw.scans import load_raw

    return load_raw(path, frame_count=source.lengths[0] if source else None)
