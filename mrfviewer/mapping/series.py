"""One series of frames, real, complex or magnitude, compressed into its model's subspace."""

import numpy as np

from mrfviewer.core.errors import InputError
from mrfviewer.core.parallel import chunks
from mrfviewer.core.protocol import Protocol
from mrfviewer.core.relaxation import Decay, InversionRecovery
from mrfviewer.inference.subspace import LOST_ENERGY, Frames, Subspace
from mrfviewer.mapping import closed_form, rician
from mrfviewer.mapping.case import Case
from mrfviewer.mapping.estimator import Estimator
from mrfviewer.mapping.model import Model, Rows
from mrfviewer.mapping.noise import Noise, NoiseMap, noise_pattern
from mrfviewer.mapping.scan import Curve, Scan, Voxels, bridged, chi_square_median, indices, is_magnitude, series_table

# With fewer frames than this beyond the subspace's rank, the noise is read from the fit's residual.
_ENOUGH_SPARE = 6
# With fewer degrees of freedom in all, a residual can look smooth by chance.
_STEADY_FREEDOM = 300
# A residual this many times the background's noise is no noise at all.
_SUSPECT_RESIDUAL = 6


class Series(Scan):
    def __init__(self, case: Case, protocol: Protocol | None) -> None:
        super().__init__(case)
        self.protocol, self._table = protocol, series_table(case.series)
        frames, self._brightness = self.spread_frames, np.zeros(self.size, np.float32)
        for frame in frames:
            self._brightness += np.nan_to_num(np.abs(self._table[:, frame]), copy=False, posinf=0) / len(frames)
        self.sample = self.bright_sample(self._table, self._brightness, len(frames), case.series.name)
        self.magnitude = is_magnitude(self._table)
        self._known = Noise(case.noise) if isinstance(case.noise, float | int) else case.noise
        sds = np.asarray(self._known.series if self._known else 1, np.float32)
        self._noise = NoiseMap(np.sqrt(np.mean(np.atleast_1d(sds) ** 2, axis=-1, keepdims=True)), case.series.grid)
        self._background, self._measuring = np.inf, False
        self._frame_models: dict[Model, Model] = {}

    def _basis(self, model: Model) -> np.ndarray:
        basis = (
            model.subspace.basis if isinstance(model.subspace, Subspace) else np.eye(model.samples, dtype=np.float32)
        )
        if model.gllim.free_scale and model.subspace and model.subspace.real:
            # A phase that all frames share belongs to the scale, and without it the products are half the work.
            basis = np.real_if_close(basis / np.exp(1j * np.angle(basis.flat[np.abs(basis).argmax()])), 1000)
        return basis if self.length == model.samples or model.expansion is None else model.expansion @ basis

    def _measured(self, voxels: Voxels, model: Model) -> tuple[np.ndarray, bool]:
        """The frames (n, T) as the model takes them, and whether they have a Rician floor."""
        frames = self._table[voxels]
        floored = model.magnitude and (self.magnitude or np.iscomplexobj(frames))
        return np.abs(frames) if floored and np.iscomplexobj(frames) else frames, floored and (
            not self._known or self._known.floor
        )

    def _wanted(self, voxels: np.ndarray, energy: np.ndarray, channels: np.ndarray | int) -> np.ndarray:
        """Noise alone has a mean energy of `channels` variances, and almost never exceeds it by six of its SDs."""
        if self._measuring or self.mask is not None:
            return (energy > 0) & np.isfinite(energy) & (self._measuring or self.mask is None or self.mask[voxels])
        noise = np.minimum(self._noise.at(voxels)[:, 0], 2 * self._background)
        return np.isfinite(energy) & (energy > noise**2 * (channels + 6 * np.sqrt(2 * channels) + 10))

    def groups(self, voxels: Voxels, model: Model) -> list[tuple[Rows, Model]]:
        """Whole trains are compressed. Those with gaps, or perhaps spikes, are fitted frame by frame."""
        groups, gapped = [], indices(voxels)
        if not (self.remedies.spikes or self.skipped.any()):
            rows, gapped = self._compressed(voxels, model)
            groups.append((rows, model))
        if len(gapped := gapped[self._brightness[gapped] > 0]):
            if model not in self._frame_models:
                self._frame_models[model] = model.in_frames(self._basis(model))
            groups.append((self._frame_by_frame(gapped, model), self._frame_models[model]))
        return [group for group in groups if len(group[0].voxels)]

    def _compressed(self, voxels: Voxels, model: Model) -> tuple[Rows, np.ndarray]:
        """The rows, and the voxels that have gaps."""
        (frames, floored), basis, every = self._measured(voxels, model), self._basis(model), indices(voxels)
        parts = 1 + np.iscomplexobj(frames)
        with np.errstate(invalid="ignore", over="ignore"):
            signals, energy = _project(frames, basis)
        wanted = self._wanted(every, energy, self.length * (2 if floored else parts))
        chosen, signals, freedom = every[wanted], signals[wanted], parts * (self.length - basis.shape[1])
        outside, noise = np.maximum(energy[wanted] - _energy(signals), 0) * (freedom > 0), self._noise.at(chosen)
        if floored:
            smooth = signals @ basis.T / noise
            outside /= rician.variance(smooth).mean(axis=1)
            signals = signals - rician.floor_excess(smooth) @ basis * noise
        if np.iscomplexobj(signals) and (model.subspace is None or model.subspace.real):
            signals = _in_phase(signals, model)
            if parts == 2:
                outside += _energy(signals.imag)
                freedom += basis.shape[1] - bool(model.gllim.free_scale)
            signals = signals.real
        noise = np.broadcast_to(noise, (len(chosen), 1))
        rows = Rows(chosen, signals, noise, self.extra(chosen, model), outside / noise[:, 0] ** 2, freedom)
        return rows, every[~np.isfinite(energy)]

    def _frame_by_frame(self, voxels: np.ndarray, model: Model) -> Rows:
        (frames, floored), turn = self._measured(voxels, model), self._frame_models[model].subspace
        assert isinstance(turn, Frames)
        seen = np.isfinite(frames) & ~self.skipped
        counts, parts = seen.sum(axis=1), 2 if floored or np.iscomplexobj(frames) else 1
        wanted = self._wanted(voxels, _energy(np.where(seen, frames, 0)), parts * counts) & (counts > model.size + 1)
        chosen, frames, seen, noise = voxels[wanted], frames[wanted], seen[wanted], self._noise.at(voxels[wanted])
        if floored:
            basis = self._basis(model)
            frames = frames - rician.floor_excess(bridged(frames, seen) @ basis @ basis.T / noise) * noise
        signals = np.where(seen, frames, 0) * turn.phases.conj()
        signals = _in_phase(signals, model).real if turn.real else signals.astype(np.complex64)
        return Rows(chosen, signals, np.where(seen, noise, np.inf), self.extra(chosen, model), np.zeros(len(chosen)))

    def calibrate(self, sample: np.ndarray, model: Model, estimator: Estimator) -> Model:
        """The noise is the rough part of the residual, and not the background's, so that it covers artefacts too."""
        frames, floored = self._measured(sample, model)
        frames, basis = frames[:, self.kept], self._basis(model)[self.kept]
        sizes = np.nan_to_num(np.abs(frames), posinf=0)
        peak = float(np.median(sizes.max(axis=1)))
        if not self._known:
            self._measuring, whole = True, np.isfinite(frames).all(axis=1)
            # What compression drops is the model's own error, and would be taken for misfit in a noise-free scan.
            lost = LOST_ENERGY * (basis.shape[1] < self.length) * np.median(_energy(sizes)) / len(basis)
            least = max(1e-5 * peak, float(np.sqrt(lost)))
            if whole.mean() > 0.5 and not self.remedies.spikes and len(basis) - basis.shape[1] >= _ENOUGH_SPARE:
                self._noise_from_roughness(sample[whole], frames[whole], floored, np.linalg.qr(basis).Q, least)
            else:
                self._noise_from_fit(sample, model, estimator, least, peak)
            self._measuring = False
            self._judge_by_background(sample, least)
        self.record["NoiseSD"], self.snr = self._noise.typical, peak / self._noise.typical
        return model

    def _noise_from_roughness(
        self, sample: np.ndarray, frames: np.ndarray, floored: bool, basis: np.ndarray, least: float
    ) -> None:
        (length, rank), grid, parts = basis.shape, self.reference.grid, 1 + np.iscomplexobj(frames)
        smooth = frames @ basis.conj() @ basis.T
        residuals = frames - (smooth if parts == 2 else smooth.real)
        freedom = parts * (length - rank)
        whole = _energy(residuals) / freedom / chi_square_median(freedom)
        rough = _energy(np.diff(residuals, 2)) / (6 * parts * (length - 2)) / chi_square_median(freedom / 2)
        # A smooth residual is misfit. The whole one is the steadier measure where the two agree.
        misfits = np.median(rough) < 0.6 * np.median(whole) and freedom * len(frames) > _STEADY_FREEDOM
        variances = np.maximum(rough if misfits else whole, least**2)
        sds = np.sqrt(variances)
        for _ in range(2 * floored):
            sds = np.sqrt(variances / rician.variance(smooth.real / np.median(sds)).mean(axis=1))
        # Where the residual grows with the signal it is misfit too, and says nothing of how the noise varies.
        follows_signal = np.ptp(sds) > 0 and np.corrcoef(np.log(sds), np.log(_energy(frames)))[0, 1] > 0.5
        pattern = noise_pattern(sample, sds * (not follows_signal), grid)
        self._noise = NoiseMap(pattern * np.median(sds[:, None] / NoiseMap(pattern, grid).at(sample)), grid)

    def _noise_from_fit(
        self, sample: np.ndarray, model: Model, estimator: Estimator, least: float, peak: float
    ) -> None:
        """By bisection, the noise at which the median voxel's χ² is as expected."""
        low, high = np.log([least, peak])
        for _ in range(10):
            middle = (low + high) / 2
            self._noise = NoiseMap(np.exp(middle), self.reference.grid)
            rows, fitting = self.main_group(sample, model)
            chi_square, freedom = estimator.chi_square(rows, fitting)
            if np.median(freedom := freedom + rows.outside_freedom) <= model.size:
                raise InputError(f"{self.reference.name} has too few frames to show its noise; give its SD (--noise).")
            too_low = np.median((chi_square + rows.outside) / freedom / chi_square_median(freedom)) > 1
            low, high = (middle, high) if too_low else (low, middle)

    def _judge_by_background(self, sample: np.ndarray, least_noise: float) -> None:
        """Where there is a background, faint tissue is told from it by its own noise; and a wrong protocol shows."""
        some = np.arange(0, self.size, (1 + self.size // len(sample)) | 1)
        levels = self._brightness[some][self._brightness[some] > 0]
        if len(levels) < 100:
            return
        # Anything darker than a fifteenth of the tissue is taken for background.
        darkest, floor = np.where(
            (ends := np.quantile(levels, [0.05, 0.2])) < np.median(self._brightness[self.sample]) / 15, ends, np.inf
        )
        self._background = float(darkest)
        self.warnings = [
            f"The residual is {self._noise.typical / floor:.0f} times the background's noise. The intervals allow for "
            "it, but check the protocol and B1, and look for motion, before reading these maps."
        ] * bool(self._noise.typical > _SUSPECT_RESIDUAL * max(floor, least_noise))

    def curve(self, rows: Rows, model: Model, fitted: np.ndarray, fitted_sd: np.ndarray) -> Curve:
        (measured,), floored = self._measured(rows.voxels, model)
        noise = np.broadcast_to(np.where(np.isinf(rows.noise[0]), np.inf, self._noise.at(rows.voxels)[0]), self.length)
        if isinstance(model.subspace, Frames):
            train, spread, measured = fitted * model.subspace.phases, fitted_sd, np.where(np.isinf(noise), 0, measured)
        else:
            train, spread = self._basis(model) @ fitted, np.sqrt(np.abs(self._basis(model)) ** 2 @ fitted_sd**2)
        label = "Magnitude" if floored else "Signal"
        if floored:
            train = rician.mean(train.real / noise.min()) * noise.min()
        elif np.iscomplexobj(measured) or np.iscomplexobj(train):
            # The fit is put at the voxel's phase, and both are shown along the direction that they mostly take.
            train = train * np.exp(1j * np.angle(np.vdot(train, measured)))
            turn = np.exp(-0.5j * np.angle(np.sum(train**2)))
            turn *= 1 if (train * turn).real[len(train) // 2 :].sum() >= 0 else -1
            train, measured, label = (train * turn).real, (measured * turn).real, "Signal, in phase"
        axis, axis_label = self._times(int(rows.voxels[0])) or (np.arange(1, self.length + 1), "Frame")
        return Curve(axis, axis_label, label, np.where(np.isinf(noise), np.nan, measured), noise, train, spread)

    def _times(self, voxel: int) -> tuple[np.ndarray, str] | None:
        protocol = self.protocol and self.protocol.for_slice(voxel * self.reference.grid[2] // self.size)
        if isinstance(protocol, Decay) and protocol.sample_count == self.length:
            return np.array(protocol.echo_times_ms), "Echo time (ms)"
        if isinstance(protocol, InversionRecovery) and protocol.sample_count == self.length:
            return np.array(protocol.inversion_ms), "Inversion time (ms)"
        return None

    def closed_forms(self, rows: Rows) -> dict[str, np.ndarray]:
        if not (self.protocol and (known := self._times(int(rows.voxels[0])))):
            return {}
        (name,), frames = self.protocol.default_ranges, np.abs(self._table[rows.voxels][:, ~self.skipped])
        estimate = closed_form.decay_time if isinstance(self.protocol, Decay) else closed_form.recovery_time
        return {name: estimate(np.where(np.isfinite(frames), frames, np.nan), known[0][~self.skipped])}

    def guide(self) -> np.ndarray:
        return self.anatomy() * np.float32(np.sqrt(len(self.spread_frames)) / self._noise.typical)

    def anatomy(self) -> np.ndarray:
        return self._brightness.reshape(self.reference.grid, order="F")


def _energy(values: np.ndarray) -> np.ndarray:
    return np.vecdot(values, values).real


def _in_phase(signals: np.ndarray, model: Model) -> np.ndarray:
    """Where the scale is free, each row turned so that as much of it as possible is real."""
    if not (model.gllim.free_scale and np.iscomplexobj(signals)):
        return signals
    return signals * np.exp(-0.5j * np.angle((signals**2).sum(axis=1, keepdims=True)))


def _project(frames: np.ndarray, basis: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients (n, r) and the energy (n,) of `frames` (n, T), in one pass over memory."""
    # Transposed, a run of voxels is contiguous, and a real view of it treats both parts of a complex one alike.
    columns = frames.T if frames.strides[0] == frames.itemsize else np.ascontiguousarray(frames.T)
    values, parts = columns.view(np.float32), 1 + np.iscomplexobj(frames)
    rank = basis.shape[1]
    rows = np.vstack([basis.real.T, basis.imag.T] if np.iscomplexobj(basis) else [basis.T], dtype=np.float32)
    sums, energy = np.zeros((len(rows), values.shape[1]), np.float32), np.zeros(values.shape[1])
    for part in chunks(len(values), 32):
        sums += rows[:, part] @ values[part]
        energy += np.einsum("tn,tn->n", values[part], values[part])
    sums = sums.view(columns.dtype).T
    coefficients = sums[:, :rank] - 1j * sums[:, rank:] if len(rows) > rank else sums
    return coefficients, energy.reshape(-1, parts).sum(axis=1)
