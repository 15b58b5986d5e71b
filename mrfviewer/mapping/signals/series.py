"""One series of frames, real, complex or magnitude, compressed into its model's subspace."""

from copy import copy
from dataclasses import replace
from typing import Self

import numpy as np

from mrfviewer.core.arrays import chi_square_median, energy
from mrfviewer.core.errors import Advice, InputError
from mrfviewer.core.volume import Volume
from mrfviewer.inference.subspace import LOST_ENERGY, Frames
from mrfviewer.mapping.case import Case
from mrfviewer.mapping.models.estimator import Estimator
from mrfviewer.mapping.models.model import Model, Rows
from mrfviewer.mapping.residuals.basis import TOLERATED_FOREIGN_SHARE, foreign_share
from mrfviewer.mapping.residuals.like_voxels import Residuals
from mrfviewer.mapping.residuals.reconstruction import LEADING, Reconstruction, Structure
from mrfviewer.mapping.residuals.roughness import rough_variances
from mrfviewer.mapping.residuals.undersampling import has_images, is_aliased, shows_reconstruction
from mrfviewer.mapping.residuals.verdict import Verdict
from mrfviewer.mapping.signals import rician
from mrfviewer.mapping.signals.array_floor import ArrayFloor, Unfloored, variance_share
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
from mrfviewer.mapping.signals.noise import NoiseMap, noise_pattern
from mrfviewer.mapping.signals.observation import Observation
from mrfviewer.mapping.signals.projection import along_main_direction, at_phase_of, in_phase, project, series_basis
from mrfviewer.results.record import Measurements
from mrfviewer.sequences.protocol import Protocol

# With fewer frames than this beyond the subspace's rank, the noise is read from the fit's residual.
_ENOUGH_SPARE = 6
_JUDGED_VOXELS = 512
# As a share of the signal: rounding and the model's own planes leave this much.
_NEGLIGIBLE_ERROR = 3e-4


class SeriesSignals(Signals):
    def __init__(self, case: Case, protocol: Protocol | None) -> None:
        super().__init__(case)
        volume = self.exam.main
        self.protocol = protocol
        self._source = case.source or protocol
        self._user_basis = case.basis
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
        if model.expansion is not None and self.length == model.samples:
            projection = np.linalg.pinv(model.expansion.T)
        coils = floored * (self._array_floor.coils if self._array_floor else 1)
        is_denoised = self._noise.differs_by_sample
        return Observation(np.where(seen, frames, 0), noise, projection, model.magnitude, coils, is_denoised)

    def _wanted(self, voxels: np.ndarray, energies: np.ndarray, channels: np.ndarray | float) -> np.ndarray:
        """Noise alone has a mean energy of `channels` variances, and almost never exceeds it by six of its SDs."""
        if self._keeps_faint_voxels or self.mask is not None:
            return (energies > 0) & np.isfinite(energies) & (self.mask is None or self.mask[voxels])
        possible = np.isfinite(energies)
        if self._reconstruction:
            possible &= self._reconstruction.is_tissue(voxels)
            if self._reconstruction.aliased:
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
            signals, energies = project(frames, basis)
        wanted = self._wanted(every, energies, self.length * (2 if floored else parts))
        chosen = every[wanted]
        signals = signals[wanted]
        freedom = parts * (self.length - basis.shape[1])
        outside = np.maximum(energies[wanted] - energy(signals), 0) if freedom else np.zeros(len(chosen))
        noise = self._noise.at(chosen)
        if self._reconstruction:
            return self._reconstructed_rows(self._reconstruction, chosen, signals, model), every[~np.isfinite(energies)]
        if floored:
            smooth = signals @ basis.T / noise
            outside /= rician.variance(smooth).mean(axis=1)
            signals = signals - rician.floor_excess(smooth) @ basis * noise
        if np.iscomplexobj(signals) and (model.subspace is None or model.subspace.real):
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
        if not (np.iscomplexobj(signals) and (model.subspace is None or model.subspace.real)):
            return Rows(voxels, signals, noise, extra, np.zeros(len(voxels)))
        signals = in_phase(signals, model)
        freedom = (signals.shape[1] - 1) * np.iscomplexobj(self._table)
        return Rows(voxels, signals.real, noise, extra, energy(signals.imag / noise), freedom)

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

    def calibrated(self, sample: np.ndarray, model: Model) -> tuple[Self, Model]:
        """The noise is the rough part of the residual, and not the background's, so that it covers artefacts too."""
        frames, floored = self._measured(sample, model)
        frames = frames[:, self.kept]
        basis = self._basis(model)[self.kept]
        sizes = np.nan_to_num(np.abs(frames), posinf=0)
        peak = float(np.median(sizes.max(axis=1)))
        signals = copy(self)
        signals.notes = self._array_floor.notes if self._array_floor else ()
        if not self._known:
            whole = np.isfinite(frames).all(axis=1)
            least = 1e-5 * peak
            if basis.shape[1] < self.length:
                # What compression drops is the model's own error, and would pass for misfit in a noise-free scan.
                least = max(least, float(np.sqrt(LOST_ENERGY * np.median(energy(sizes)) / len(basis))))
            if whole.mean() > 0.5 and not self.spikes and len(basis) - basis.shape[1] >= _ENOUGH_SPARE:
                noise = self._noise_from_roughness(sample[whole], frames[whole], floored, np.linalg.qr(basis).Q, least)
            else:
                noise = self._noise_from_fit(sample, model, least, peak)
            signals._noise = noise
            signals._background = self._darkest_background(len(sample))
            signals._reconstruction = signals._reconstructed(sample, model)
        signals.verdict = signals._judged(sample, model)
        coils = round(self._array_floor.coils, 1) if self._array_floor else 1
        sd = signals._noise.typical
        signals.measurements = Measurements(snr=peak / sd, noise_sd=sd, effective_coils=coils)
        return signals, model

    def _noise_from_roughness(
        self, sample: np.ndarray, frames: np.ndarray, floored: bool, basis: np.ndarray, least: float
    ) -> NoiseMap:
        variances, smooth = rough_variances(frames, basis)
        variances = np.maximum(variances, least**2)
        sds = np.sqrt(variances)
        if floored and self._array_floor:
            sds = np.sqrt(variances / variance_share(smooth, self._array_floor.power(sample)).mean(axis=1))
        elif floored:
            for _ in range(2):
                sds = np.sqrt(variances / rician.variance(smooth.real / np.median(sds)).mean(axis=1))
        # Where the residual grows with the signal it is misfit too, and says nothing of how the noise varies.
        if np.ptp(sds) > 0 and np.corrcoef(np.log(sds), np.log(energy(frames)))[0, 1] > 0.5:
            return NoiseMap(np.median(sds), self.grid)
        pattern = noise_pattern(sample, sds, self.grid)
        return NoiseMap(pattern * np.median(sds[:, None] / NoiseMap(pattern, self.grid).at(sample)), self.grid)

    def _noise_from_fit(self, sample: np.ndarray, model: Model, least: float, peak: float) -> NoiseMap:
        """By bisection, the noise at which the median voxel's χ² is as expected."""
        low, high = np.log([least, peak])
        attempt = copy(self)
        attempt._keeps_faint_voxels = True
        attempt._reconstruction = None
        for _ in range(10):
            middle = (low + high) / 2
            attempt._noise = NoiseMap(np.exp(middle), self.grid)
            rows, fitting = attempt.main_group(sample, model)
            chi_square, freedom = Estimator(self.spikes).chi_square(rows, fitting)
            freedom += rows.outside_freedom
            if np.median(freedom) <= model.size:
                cause = f"{self.exam.main.name} has too few frames to show its noise."
                raise InputError(cause, Advice("Give its SD with", "noise"))
            if np.median((chi_square + rows.outside) / freedom / chi_square_median(freedom)) > 1:
                low = middle
            else:
                high = middle
        return attempt._noise

    def _darkest_background(self, count: int) -> float:
        """Its brightness, from `count` voxels; infinite without any."""
        levels = self._brightness[:: (1 + self.size // count) | 1]
        levels = levels[levels > 0]
        if len(levels) < 100:
            return np.inf
        darkest = float(np.quantile(levels, 0.05))
        # Anything darker than a fifteenth of the tissue is taken for background.
        return darkest if darkest < np.median(self._brightness[self.sample]) / 15 else np.inf

    def _reconstructed(self, sample: np.ndarray, model: Model) -> Reconstruction | None:
        """None unless the series bears the marks of undersampling."""
        if model.magnitude or not (model.gllim.free_scale and has_images(self.grid)):
            return None
        basis = self._basis(model)
        holds_frames = model.expansion is None or self.length != model.samples
        if holds_frames and not is_aliased(self._table, self.grid, sample, basis):
            return None

        def errors_at(voxels: np.ndarray) -> np.ndarray:
            return self._errors(voxels, model)

        if not (holds_frames or shows_reconstruction(errors_at, sample, self.grid)):
            return None
        structure = Structure.of(self._table, basis, self.grid)
        tissue = sample[structure.is_bright(sample)]
        errors = errors_at(tissue) @ basis.T if self._shows_quadrature(model) else None
        return Reconstruction(structure, structure.faintest_tissue(sample), errors, holds_frames)

    def _shows_quadrature(self, model: Model) -> bool:
        return np.iscomplexobj(self._table) and (model.subspace is None or model.subspace.real)

    def _errors(self, voxels: np.ndarray, model: Model) -> np.ndarray:
        """What no tissue gives, among the coefficients (n, r) of `voxels`; zero where that is negligible or unknown."""
        signals = np.nan_to_num(self._table[voxels], posinf=0, neginf=0) @ self._basis(model).conj()
        if self._shows_quadrature(model):
            turned = in_phase(signals, model)
            errors = turned.imag * np.sign(turned.real[:, :1])
        else:
            signals = in_phase(signals, model).real if model.subspace is None or model.subspace.real else signals
            noise = np.broadcast_to(self._noise.at(voxels), (len(voxels), 1))
            rows = Rows(voxels, signals, noise, self.extra(voxels, model), np.zeros(len(voxels)))
            errors = (signals - _fitted(rows, model)) * np.sign(signals[:, :1]).conj()
        return errors * (energy(errors) > _NEGLIGIBLE_ERROR**2 * energy(signals))[:, None]

    def _judged(self, sample: np.ndarray, model: Model) -> Verdict:
        aliased = self._reconstruction is not None and self._reconstruction.aliased
        if self._reconstruction:
            sample = sample[self._reconstruction.structure.is_bright(sample)]
        everything = copy(self)
        everything._keeps_faint_voxels = True
        rows, fitting = everything.main_group(sample[:: 1 + (len(sample) - 1) // _JUDGED_VOXELS], model)
        rows = Estimator(self.spikes).despiked(rows, fitting)
        fitted = _fitted(rows, fitting)
        noise = self._noise.at(rows.voxels)
        sds = np.full(len(fitted), self._noise.typical)
        basis = self._basis(model)
        if isinstance(fitting.subspace, Frames):
            # Gaps, spikes and frames on an array's floor count for as little as they do in the fit.
            misses = (rows.signals - fitted) * np.minimum(noise / rows.noise, 1)
            basis = basis * fitting.subspace.phases.conj()[:, None]
        else:
            measured, floored = self._measured(rows.voxels, model)
            fitted = fitted @ basis.T
            if floored:
                fitted = (rician.mean(fitted.real / noise) * noise).astype(np.float32)
                sds = sds * np.sqrt(rician.variance(fitted / noise).mean(axis=1))
            elif model.gllim.free_scale:
                fitted = at_phase_of(fitted, measured)
            misses = measured - fitted
        if aliased:
            # Distant voxels share their aliasing, of which little reaches the subspace.
            fitted, misses = (each @ basis[:, :LEADING].conj() for each in (fitted, misses))
        places = np.column_stack(np.unravel_index(rows.voxels, self.grid, "F"))
        verdict = Verdict.on(Residuals(places, fitted, misses, model.size), sds, self._foreign_share(rows, model))
        return replace(verdict, noise_share=1.0) if self._known or aliased else verdict

    def _foreign_share(self, rows: Rows, model: Model) -> float:
        if self._user_basis is None or not self._source:
            return 0.0
        coefficients = np.nan_to_num(self._table[rows.voxels])
        share = foreign_share(self._source, self._user_basis, coefficients)
        if share > TOLERATED_FOREIGN_SHARE and model.protocol:
            # The basis may be for the pulses as they were measured, and not as they are stated.
            return foreign_share(model, self._user_basis, coefficients)
        return share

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
        return self._brightness.reshape(self.grid, order="F")


def _fitted(rows: Rows, model: Model) -> np.ndarray:
    posterior, norms = model.invert(rows)
    return model.as_signals(posterior.fitted() * norms, rows)
