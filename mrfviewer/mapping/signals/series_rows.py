"""One series of frames, real, complex or magnitude, compressed into its model's subspace."""

from copy import copy
from typing import Self

import numpy as np

from mrfviewer.core.arrays import energy
from mrfviewer.core.volume import Volume
from mrfviewer.inference.subspace import Frames
from mrfviewer.mapping.case import Case
from mrfviewer.mapping.models.model import Model, Rows
from mrfviewer.mapping.residuals.reconstruction import Reconstruction
from mrfviewer.mapping.signals import rician
from mrfviewer.mapping.signals.array_floor import ArrayFloor, Unfloored
from mrfviewer.mapping.signals.base import (
    Curve,
    Signals,
    Voxels,
    bridged,
    holds_magnitudes,
    indices,
    known_noise,
    may_be_from_array,
    series_table,
)
from mrfviewer.mapping.signals.floor_finding import floor_of_background
from mrfviewer.mapping.signals.noise import NoiseMap
from mrfviewer.mapping.signals.observation import Observation
from mrfviewer.mapping.signals.projection import along_main_direction, in_phase, is_real, project, series_basis
from mrfviewer.results.record import Measurements
from mrfviewer.sequences.protocol import Protocol


class SeriesRows(Signals):
    """All of a series' signals but their calibration."""

    def __init__(self, case: Case, protocol: Protocol | None) -> None:
        super().__init__(case)
        volume = self.exam.main
        self.protocol = protocol
        self._table = series_table(volume)
        self._brightness = np.zeros(self.size, np.float32)
        count = len(self.spread_frames)
        for frame in self.spread_frames:
            self._brightness += np.nan_to_num(np.abs(self._table[:, frame]), copy=False, posinf=0) / count
        self.magnitude = holds_magnitudes(self._table)
        self._array_floor = None
        if self.magnitude and may_be_from_array(volume):
            floor = floor_of_background(self._table, self.kept, self._brightness, self.grid)
            self._array_floor = floor if floor and floor.coils > 1 else None
        self.sample = self.bright_sample(self._table, self._brightness, count, volume.name, self._array_floor)
        self._known = known_noise(volume, case)
        self._noise = NoiseMap(self._known.sd if self._known else 1, self.grid)
        # A series shows its noise only against a model.
        self.measurements = Measurements()
        self._background = np.inf
        self._reconstruction: Reconstruction | None = None
        # While the noise is being measured, no voxel can be dropped for lying below it.
        self._keeps_faint_voxels = False
        self._frame_models: dict[Model, Model] = {}

    def _basis(self, model: Model) -> np.ndarray:
        return series_basis(model, self.length)

    def _projection(self, model: Model) -> np.ndarray:
        """What gives the coefficients in that basis."""
        return self._reconstruction.projection(self._basis(model)) if self._reconstruction else self._basis(model)

    def _holds_coefficients(self, model: Model) -> bool:
        return model.expansion is not None and self.length == model.samples

    @property
    def _gridded(self) -> bool:
        return self._reconstruction is not None and self._reconstruction.gridded

    def _measured(self, voxels: Voxels, model: Model) -> tuple[np.ndarray, bool]:
        """The frames (n, T) as the model takes them, and whether they have a Rician floor."""
        frames = self._table[voxels]
        floored = model.magnitude and (self.magnitude or np.iscomplexobj(frames))
        if floored and np.iscomplexobj(frames):
            frames = np.abs(frames)
        return frames, floored and (not self._known or self._known.floor)

    def with_values(self, series: Volume) -> Self:
        """Other values of the same scan, under all that has been measured of these."""
        signals = copy(self)
        signals._table = series_table(series)
        return signals

    def observation(self, voxels: np.ndarray, model: Model) -> Observation:
        frames, floored = self._measured(voxels, model)
        seen = np.isfinite(frames) & ~self.skipped
        noise = np.where(seen, self._noise.at(voxels), np.inf)
        projection = None
        if model.expansion is not None and self._holds_coefficients(model):
            projection = np.linalg.pinv(model.expansion.T)
        if self._reconstruction and seen.all():
            to_coefficients = self._projection(model).conj()
            projection = to_coefficients if projection is None else projection @ to_coefficients
            noise = self._reconstruction.noise(voxels, self._basis(model), self._noise.at(voxels))
            return Observation(frames @ to_coefficients, noise, projection, is_denoised=True)
        coils = floored * (self._array_floor.coils if self._array_floor else 1)
        is_denoised = self._noise.differs_by_sample
        return Observation(np.where(seen, frames, 0), noise, projection, model.magnitude, coils, is_denoised)

    def _wanted(self, voxels: np.ndarray, energies: np.ndarray, channels: np.ndarray | float) -> np.ndarray:
        """Noise alone has a mean energy of `channels` variances, and almost never exceeds it by six of its SDs."""
        if self._keeps_faint_voxels or self.mask is not None:
            return (energies > 0) & np.isfinite(energies) & (self.mask is None or self.mask[voxels])
        possible = np.isfinite(energies)
        if self._reconstruction:
            possible &= self._reconstruction.structure.sizes[voxels] > self._reconstruction.structure.faint
            if self._gridded:
                return possible
        if floor := self._array_floor:
            # Each frame of an array has two channels for every coil.
            channels = channels * floor.coils
            noise = floor.levels.at(voxels)[:, 0] / np.sqrt(2 * floor.coils)
        else:
            # A wrong model's error would raise the threshold above the tissue itself.
            share = self.verdict.noise_share if self.verdict.warning else 1
            noise = np.minimum(share * self._noise.at(voxels)[:, 0], 2 * self._background)
        return possible & (energies > noise**2 * (channels + 6 * np.sqrt(2 * channels) + 10))

    def groups(self, voxels: Voxels, model: Model) -> list[tuple[Rows, Model]]:
        """Whole trains are compressed. Those with gaps, or perhaps spikes, are fitted frame by frame.

        So are an array's, whose frames on the floor must count for less.
        """
        groups = []
        gapped = indices(voxels)
        if not (self.spikes or self.skipped.any() or self._array_floor or self._noise.differs_by_sample):
            rows, gapped = self._compressed(voxels, model)
            groups.append((rows, model))
        if len(gapped := gapped[self._brightness[gapped] > 0]):
            if model not in self._frame_models:
                self._frame_models[model] = model.in_frames(self._basis(model))
            groups.append((self._frame_by_frame(gapped, model), self._frame_models[model]))
        return [group for group in groups if len(group[0].voxels)]

    def _compressed(self, voxels: Voxels, model: Model) -> tuple[Rows, np.ndarray]:
        """The rows, and the voxels that have gaps."""
        frames, floored = self._measured(voxels, model)
        basis = self._basis(model)
        every = indices(voxels)
        parts = 1 + np.iscomplexobj(frames)
        with np.errstate(invalid="ignore", over="ignore"):
            signals, energies = project(frames, self._projection(model))
        wanted = self._wanted(every, energies, self.length * (2 if floored else parts))
        chosen = every[wanted]
        signals = signals[wanted]
        if self._reconstruction:
            return self._reconstructed_rows(self._reconstruction, chosen, signals, model), every[~np.isfinite(energies)]
        freedom = parts * (self.length - basis.shape[1])
        outside = np.maximum(energies[wanted] - energy(signals), 0) if freedom else np.zeros(len(chosen))
        noise = self._noise.at(chosen)
        if floored:
            smooth = signals @ basis.T / noise
            outside /= rician.variance(smooth).mean(axis=1)
            signals = signals - rician.floor_excess(smooth) @ basis * noise
        if np.iscomplexobj(signals) and is_real(model):
            signals = in_phase(signals, model)
            if parts == 2:
                outside += energy(signals.imag)
                freedom += basis.shape[1] - bool(model.gllim.free_scale)
            signals = signals.real
        noise = np.broadcast_to(noise, (len(chosen), 1))
        rows = Rows(chosen, signals, noise, self.extra(chosen, model), outside / noise[:, 0] ** 2, freedom)
        return rows, every[~np.isfinite(energies)]

    def _reconstructed_rows(
        self, reconstruction: Reconstruction, voxels: np.ndarray, signals: np.ndarray, model: Model
    ) -> Rows:
        noise = reconstruction.noise(voxels, self._basis(model), self._noise.at(voxels))
        extra = self.extra(voxels, model)
        if not (np.iscomplexobj(signals) and is_real(model)):
            return Rows(voxels, signals, noise, extra, np.zeros(len(voxels)))
        signals = in_phase(signals, model)
        freedom = (signals.shape[1] - 1) * np.iscomplexobj(self._table)
        rows = Rows(voxels, signals.real, noise, extra, energy(signals.imag / noise), freedom)
        if self._keeps_faint_voxels or self.mask is not None:
            return rows
        return rows.take(~reconstruction.is_aliasing(voxels, signals))

    def _frame_by_frame(self, voxels: np.ndarray, model: Model) -> Rows:
        frames, floored = self._measured(voxels, model)
        turn = self._frame_models[model].subspace
        assert isinstance(turn, Frames)
        seen = np.isfinite(frames) & ~self.skipped
        counts = seen.sum(axis=1)
        parts = 2 if floored or np.iscomplexobj(frames) else 1
        wanted = self._wanted(voxels, energy(np.where(seen, frames, 0)), parts * counts) & (counts > model.size + 1)
        chosen, frames, seen = (each[wanted] for each in (voxels, frames, seen))
        noise = self._noise.at(chosen)
        if floored and self._array_floor:
            frames, _, noise = self._without_array_floor(self._array_floor, chosen, bridged(frames, seen), model)
        elif floored:
            basis = self._basis(model)
            frames = frames - rician.floor_excess(bridged(frames, seen) @ basis @ basis.T / noise) * noise
        signals = np.where(seen, frames, 0) * turn.phases.conj()
        signals = in_phase(signals, model).real if turn.real else signals.astype(np.complex64)
        return Rows(chosen, signals, np.where(seen, noise, np.inf), self.extra(chosen, model), np.zeros(len(chosen)))

    def _without_array_floor(
        self, floor: ArrayFloor, voxels: np.ndarray, frames: np.ndarray, model: Model
    ) -> Unfloored:
        basis = self._basis(model)
        # The model's subspace holds signals, but need not hold their floor.
        excess = frames - floor.beneath(voxels, frames)
        for _ in range(2):
            smooth = (frames - excess) @ basis @ basis.T + excess
            excess = smooth - floor.beneath(voxels, smooth)
        return floor.unfloored(voxels, frames, smooth, energy(basis), self._noise.at(voxels))

    def curve(self, rows: Rows, model: Model, fitted: np.ndarray, fitted_sd: np.ndarray) -> Curve:
        (measured,), floored = self._measured(rows.voxels, model)
        noise = np.broadcast_to(self._noise.at(rows.voxels)[0], self.length)
        if isinstance(model.subspace, Frames):
            noise = np.where(np.isinf(rows.noise[0]), np.inf, noise)
            train, spread, measured = fitted * model.subspace.phases, fitted_sd, np.where(np.isinf(noise), 0, measured)
        else:
            train, spread = self._basis(model) @ fitted, np.sqrt(np.abs(self._basis(model)) ** 2 @ fitted_sd**2)
        label = "Magnitude" if floored else "Signal"
        if floored and self._array_floor:
            train = self._array_floor.mean(rows.voxels, train.real[None])[0]
        elif floored:
            train = rician.mean(train.real / noise.min()) * noise.min()
        elif np.iscomplexobj(measured) or np.iscomplexobj(train):
            train, measured = along_main_direction(train, measured)
            label = "Signal, in phase"
        protocol = self._protocol_at(int(rows.voxels[0]))
        axis, axis_label = (protocol and protocol.time_axis()) or (np.arange(1, self.length + 1), "Frame")
        return Curve(axis, axis_label, label, np.where(np.isinf(noise), np.nan, measured), noise, train, spread)

    def _protocol_at(self, voxel: int) -> Protocol | None:
        """That of the voxel's slice, if the series holds its frames and not coefficients."""
        if not self.protocol or self.protocol.sample_count != self.length:
            return None
        return self.protocol.for_slice(voxel * self.grid[2] // self.size)

    def closed_forms(self, rows: Rows) -> dict[str, np.ndarray]:
        if not ((protocol := self._protocol_at(int(rows.voxels[0]))) and protocol.time_axis()):
            return {}
        frames = np.abs(self._table[rows.voxels][:, self.kept])
        if self._array_floor:
            frames = self._array_floor.beneath(rows.voxels, frames)
        return protocol.closed_forms(np.where(np.isfinite(frames), frames, np.nan), self.kept)

    def guide(self) -> np.ndarray:
        return self.anatomy() * np.float32(np.sqrt(len(self.spread_frames)) / self._noise.typical)

    def anatomy(self) -> np.ndarray:
        if self._reconstruction and self._gridded:
            # A frame's own brightness is mostly aliasing.
            return (self._reconstruction.structure.sizes / self.length**0.5).reshape(self.grid, order="F")
        return self._brightness.reshape(self.grid, order="F")
