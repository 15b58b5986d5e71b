"""All that it takes to compute any voxel's posterior."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from mrfviewer.core.parallel import chunks, run
from mrfviewer.core.parameters import Parameter
from mrfviewer.core.progress import Progress, silent
from mrfviewer.core.volume import Volume
from mrfviewer.inference.mixture import Mixture
from mrfviewer.mapping.exam import Exam
from mrfviewer.mapping.fitting.completion import Completion
from mrfviewer.mapping.fitting.inspection import Inspection, inspect_rows
from mrfviewer.mapping.fitting.real_vessels import RealVessels
from mrfviewer.mapping.fitting.reconstruction_error import ReconstructionError
from mrfviewer.mapping.further.whole_exam import WholeExam
from mrfviewer.mapping.models.error_table import ErrorTable
from mrfviewer.mapping.models.estimator import Estimator
from mrfviewer.mapping.models.model import LEVELS, Estimates, Model, Rows
from mrfviewer.mapping.models.source import FingerprintSource
from mrfviewer.mapping.pulses.measured import MeasuredPulses
from mrfviewer.mapping.signals.base import Signals, Voxels
from mrfviewer.results.maps import blank_map

_CHUNK_VOXELS = 8192
_CHUNK_VALUES = 2**23


class Slab(NamedTuple):
    """Neighbouring slices that share their timing."""

    slices: int
    source: FingerprintSource
    model: Model


@dataclass(frozen=True, eq=False)
class Posteriors:
    """`model` serves the middle of the tissue, and the bright voxels `sample`. Repeated scans share their `identity`.

    A vascular model gives equivalent cylinders, which `vessels` turns into real ones. `priors` (voxels, parameters, 2)
    are what each voxel's neighbours say of it, once they have been asked.
    """

    signals: Signals
    slabs: tuple[Slab, ...]
    model: Model
    sample: np.ndarray
    estimator: Estimator
    identity: str
    vessels: RealVessels | None
    further: WholeExam | None = None
    priors: np.ndarray | None = None
    reconstruction_error: ReconstructionError | None = None
    pulses: MeasuredPulses | None = None
    # Errors of a series' fit that no residual shows.
    errors: tuple[ErrorTable, ...] = ()

    @property
    def exam(self) -> Exam[Volume]:
        """With each scan in the role that its signal shows."""
        return self.signals.exam

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        """Those of the estimates' columns."""
        return (self.further or self.model).parameters

    @property
    def names(self) -> list[str]:
        return [each.name for each in self.parameters]

    def parts(self) -> list[slice]:
        """All voxels, in runs that suit a thread."""
        return chunks(self.signals.size, max(256, min(_CHUNK_VOXELS, _CHUNK_VALUES // self.signals.length)))

    def groups(self, voxels: Voxels) -> list[tuple[Rows, Model]]:
        """The rows of sorted voxels that are worth fitting, with their models."""
        groups = [group for part, model in self._by_slab(voxels) for group in self.signals.groups(part, model)]
        if self.priors is None:
            return groups
        return [(rows.with_priors(self.priors[rows.voxels]), model.with_priors_per_voxel) for rows, model in groups]

    def estimates(self, rows: Rows, model: Model) -> tuple[Estimates, np.ndarray]:
        """With the rows' reduced χ² (n,)."""
        estimates, misfit = self.estimator.estimate(rows, model)
        return self.completed(estimates, rows, misfit), misfit

    def completed(self, estimates: Estimates, rows: Rows, misfit: np.ndarray) -> Estimates:
        """Estimates from the model or its simulator, with the errors added that those leave out."""
        if self.vessels:
            estimates = self.completion(estimates, rows, misfit).estimates()
        else:
            estimates = self.with_errors(estimates)
        return self.reconstruction_error.estimates(estimates, rows.voxels) if self.reconstruction_error else estimates

    def with_errors(self, estimates: Estimates) -> Estimates:
        for error in self.errors:
            estimates = error.estimates(estimates)
        return estimates

    def completion(self, estimates: Estimates, rows: Rows, misfit: np.ndarray) -> Completion:
        assert self.vessels
        further = (self.further, self.further.measured(rows.voxels)) if self.further else None
        return Completion(self.vessels, estimates, misfit, self.signals.unresolved_log_sds(rows.voxels), further)

    def quantiles(self, name: str, levels: tuple[float, ...], progress: Progress = silent) -> dict[float, np.ndarray]:
        """Maps of one parameter's posterior quantiles."""
        maps = {level: blank_map(self.signals.grid) for level in levels}
        column = self.names.index(name)
        # A parameter that the further scans add takes nothing from the model's column.
        own = min(column, len(self.model.names) - 1)

        def fill(part: slice) -> None:
            for rows, model in self.groups(part):
                settled, misfit = self.estimator.settled(rows, model)
                needed = tuple({*levels, *LEVELS, 0.5})
                posterior, norms = model.invert(settled, needed)
                factor = norms[:, 0] if own == model.size else 1
                found = {level: posterior.quantile(level)[:, own] * factor for level in needed}
                if self.vessels:
                    found = self.completion(model.estimates(posterior, norms), rows, misfit).quantiles(column, found)
                for error in self.errors:
                    found = error.quantiles(column, posterior.mean, found)
                if self.reconstruction_error:
                    found = self.reconstruction_error.quantiles(column, found, rows.voxels)
                for level, values in maps.items():
                    values.ravel("F")[rows.voxels] = found[level]

        run(fill, self.parts(), progress, "Computing probabilities")
        return maps

    def inspect(self, voxel: tuple[int, ...]) -> Inspection | None:
        """None where the voxel is not fitted."""
        for rows, model in self.groups(np.atleast_1d(np.ravel_multi_index(voxel, self.signals.grid, order="F"))):
            settled, misfit = self.estimator.settled(rows, model)
            shown = rows._replace(noise=np.where(np.isinf(settled.noise), np.inf, rows.noise))
            curve = partial(self.signals.curve, shown, model)
            complete = partial(self._completed_voxel, rows, misfit)
            found = inspect_rows(settled, model, self.parameters, float(misfit[0]), curve, complete)
            return replace(found, further_curves=self.further.curves(rows.voxels[0])) if self.further else found
        return None

    def _completed_voxel(
        self, rows: Rows, misfit: np.ndarray, estimates: Estimates, mixture: Mixture
    ) -> tuple[Estimates, Mixture]:
        for error in self.errors:
            mixture = error.mixture(mixture, estimates.value)
        if self.vessels:
            mixture = self.completion(estimates, rows, misfit).mixture(mixture)
        estimates = self.completed(estimates, rows, misfit)
        if self.reconstruction_error:
            mixture = self.reconstruction_error.mixture(mixture, estimates.value[0], int(rows.voxels[0]))
        return estimates, mixture

    def _by_slab(self, voxels: Voxels) -> Iterator[tuple[Voxels, Model]]:
        stop = 0
        for slab in self.slabs:
            start = stop
            stop += slab.slices * self.signals.size // self.signals.grid[2]
            if isinstance(voxels, slice):
                if max(start, voxels.start) < min(stop, voxels.stop):
                    yield slice(max(start, voxels.start), min(stop, voxels.stop)), slab.model
            elif len(part := voxels[slice(*np.searchsorted(voxels, [start, stop]))]):
                yield part, slab.model
