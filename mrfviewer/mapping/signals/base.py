"""What fitting needs from any kind of exam."""

from abc import ABC, abstractmethod
from copy import copy
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mrfviewer.core.errors import InputError
from mrfviewer.core.notes import Note
from mrfviewer.core.parameters import describe
from mrfviewer.core.volume import KnownNoise, Volume
from mrfviewer.mapping.case import Case
from mrfviewer.mapping.models.estimator import Estimator
from mrfviewer.mapping.models.model import Model, Rows
from mrfviewer.mapping.residuals.verdict import Verdict
from mrfviewer.mapping.signals.array_floor import ArrayFloor
from mrfviewer.mapping.signals.map_units import in_usual_unit
from mrfviewer.mapping.signals.noise import noise_ceiling
from mrfviewer.mapping.signals.observation import Observation
from mrfviewer.results.record import Measurements
from mrfviewer.spatial.resampling import resample

# Voxels are named by their index in Fortran order, in which a slice is one run.
Voxels = slice | np.ndarray
_SAMPLE_VALUES = 2**19
_SAMPLE_VOXELS = 2048
_SPREAD_FRAMES = 12


@dataclass(frozen=True, eq=False)
class Curve:
    """One voxel's signal for plotting, all (T,): what was measured, its noise SD, and the fit.

    A sample that the fit leaves out has infinite noise.
    """

    axis: np.ndarray
    axis_label: str
    label: str
    measured: np.ndarray
    noise: np.ndarray
    fitted: np.ndarray
    fitted_sd: np.ndarray


class Signals(ABC):
    """They never change: calibration gives a copy. `notes` say what was corrected, and `measurements` by how much.

    `verdict` is on the model that they were last calibrated with.
    """

    # Some voxels that are surely tissue.
    sample: np.ndarray
    measurements: Measurements
    notes: tuple[Note, ...] = ()
    magnitude = True
    verdict = Verdict()

    def __init__(self, case: Case) -> None:
        self.exam = case.exam.fingerprinted
        self.spikes = case.remedies.spikes
        main = self.exam.main
        self.grid = main.grid
        self.size = int(np.prod(self.grid))
        self.length = int(np.prod(main.data.shape[3:]))
        self.mask = (np.abs(on_grid(case.mask, main, 0)) > 0).ravel("F") if case.mask else None
        self.given = {name: _given_map(name, volume, main) for name, volume in case.given.items()}
        self._given_sds: dict[str, float] = {}
        self.skipped = np.isin(np.arange(1, self.length + 1), case.remedies.corrupt_echoes)
        self.kept = np.flatnonzero(~self.skipped)
        if max(case.remedies.corrupt_echoes, default=0) > self.length or len(self.kept) < 2:
            raise InputError(f"{main.name} has {self.length} echoes or frames; those left out must be some of them.")
        # A few frames that stand for the whole train.
        self.spread_frames = self.kept[np.unique(np.linspace(0, len(self.kept) - 1, _SPREAD_FRAMES).astype(int))]

    @abstractmethod
    def groups(self, voxels: Voxels, model: Model) -> list[tuple[Rows, Model]]:
        """Those of the voxels that are worth fitting, each with the form of the model that it takes; none is empty."""

    @abstractmethod
    def calibrated(self, sample: np.ndarray, model: Model) -> tuple[Self, Model]:
        """With what takes a model to measure, from the voxels `sample`; and the model as adapted to that."""

    @abstractmethod
    def curve(self, rows: Rows, model: Model, fitted: np.ndarray, fitted_sd: np.ndarray) -> Curve:
        """For one voxel, given the fit to its compressed signal."""

    @abstractmethod
    def closed_forms(self, rows: Rows) -> dict[str, np.ndarray]: ...

    @abstractmethod
    def anatomy(self) -> np.ndarray:
        """An image (x, y, z) to find one's way by."""

    @abstractmethod
    def guide(self) -> np.ndarray:
        """An image (x, y, z) of high SNR, in units of its noise SD."""

    def observation(self, voxels: np.ndarray, model: Model) -> Observation | None:
        """What the pulses can be measured from, if anything."""
        return None

    def with_given(self, name: str, values: np.ndarray, sd: float) -> Self:
        """With a map (voxels,) of one more parameter, from which each voxel's own value lies `sd` away."""
        signals = copy(self)
        signals.given = self.given | {name: values}
        signals._given_sds = self._given_sds | {name: sd}
        return signals

    def pooled(self, voxels: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """The signal (r,) that many voxels share and its SD, if there is a better way to them than the rows' mean."""
        return None

    def unresolved_log_sds(self, voxels: np.ndarray) -> np.ndarray | None:
        """The SDs (n, 2) of log BVf and log VSI from errors that leave no residual, if there are any."""
        return None

    def with_verdict(self, verdict: Verdict) -> Self:
        signals = copy(self)
        signals.verdict = verdict
        return signals

    def estimator(self) -> Estimator:
        return Estimator(self.spikes, self.verdict.forgiven_error, self.verdict.added_misfit)

    def main_group(self, sample: np.ndarray, model: Model) -> tuple[Rows, Model]:
        if not (groups := self.groups(sample, model)):
            raise InputError(f"No voxel of {self.exam.main.name} stands above its noise.")
        return max(groups, key=lambda group: len(group[0].voxels))

    def extra(self, voxels: np.ndarray, model: Model) -> np.ndarray:
        """The rows' `extra`. Where a given map has no value, its parameter is estimated."""
        known = np.array([self.given[name][voxels] for name in model.given])
        values = model.given_samples(known.T.reshape(len(voxels), len(model.given)))
        sds = np.array([self._given_sds.get(name, 0) for name in model.given]) / model.given_widths
        return np.dstack([np.nan_to_num(values), np.where(np.isnan(values), np.inf, sds)]).astype(np.float32)

    def bright_sample(
        self, table: np.ndarray, brightness: np.ndarray, averaged: int, name: str, floor: ArrayFloor | None
    ) -> np.ndarray:
        """Some of the voxels that are surely tissue. `brightness` is the mean of `averaged` frames of `table`."""
        usable = np.isfinite(brightness) & (brightness > 0) & (True if self.mask is None else self.mask)
        if not usable.any():
            where = "" if self.mask is None else " inside the mask"
            raise InputError(f"{name} holds no signal{where}: every voxel is zero or NaN.")
        values = brightness[usable]
        step = 1 + len(values) // 100_000
        chosen = np.flatnonzero(usable & (brightness >= 0.25 * np.quantile(values[::step], 0.995, method="lower")))
        if floor:
            if len(clear := chosen[brightness[chosen] > floor.ceiling(chosen, averaged)]):
                chosen = clear
        elif self.mask is None:
            # So little may be tissue that even the brightest voxels are mostly noise.
            some = np.flatnonzero(usable)[:: (1 + len(values) // _SAMPLE_VOXELS) | 1]
            ceiling = noise_ceiling(np.abs(table[some[:, None], self.spread_frames]), averaged)
            if len(clear := chosen[brightness[chosen] > ceiling]):
                chosen = clear
        count = max(200, min(_SAMPLE_VOXELS, _SAMPLE_VALUES // self.length))
        return np.sort(np.random.default_rng(0).choice(chosen, min(count, len(chosen)), replace=False))


def known_noise(volume: Volume, case: Case) -> KnownNoise | None:
    return volume.noise or (KnownNoise(float(case.noise)) if case.noise else None)


def may_be_from_array(volume: Volume) -> bool:
    """Complex images have been combined with their phases, and a volume that states its noise states its floor too."""
    return volume.noise is None and not np.iscomplexobj(volume.data)


def indices(voxels: Voxels) -> np.ndarray:
    return np.arange(voxels.start, voxels.stop) if isinstance(voxels, slice) else voxels


def series_table(volume: Volume) -> np.ndarray:
    """The series as (voxels, samples), without a copy if it is in Fortran order, as files are."""
    data = np.asfortranarray(volume.data, np.complex64 if np.iscomplexobj(volume.data) else np.float32)
    return data.reshape(int(np.prod(volume.grid)), -1, order="F")


def holds_magnitudes(table: np.ndarray) -> bool:
    return not np.iscomplexobj(table) and not np.fmin.reduce(table, axis=None) < 0


def bridged(signals: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """`signals` (n, T), with each gap on a line between its neighbours, for smoothing across."""
    if seen.all():
        return signals
    places = np.arange(signals.shape[1])
    last = places[-1]
    before = np.maximum.accumulate(np.where(seen, places, -1), axis=1)
    after = np.minimum.accumulate(np.where(seen, places, last + 1)[:, ::-1], axis=1)[:, ::-1]
    # A gap at either end has one neighbour only.
    before = np.where(before < 0, after, before).clip(0, last)
    after = np.where(after > last, before, after)
    start, end = (np.take_along_axis(np.where(seen, signals, 0), each, axis=1) for each in (before, after))
    return start + (end - start) * ((places - before) / np.maximum(after - before, 1)).astype(np.float32)


def on_grid(volume: Volume, series: Volume, order: int) -> np.ndarray:
    if volume.data.size != np.prod(volume.grid):
        raise InputError(f"{volume.name} is a series; a mask or a map is a single 3-D image.")
    values = resample(replace(volume, data=volume.data.real.reshape(volume.grid)), series, order)
    if not np.any(np.isfinite(values) & (values != 0)):
        raise InputError(f"{volume.name} is empty, or does not overlap {series.name}.")
    return values


def _given_map(name: str, volume: Volume, series: Volume) -> np.ndarray:
    """In the project's unit, with NaN where it has no value."""
    if not describe(name).usual_range:
        return on_grid(volume, series, 1).ravel("F")
    positive = replace(volume, data=np.where(volume.data.real > 0, volume.data.real, np.nan))
    values = on_grid(positive, series, 1).ravel("F")
    return in_usual_unit(name, values, volume.name)
