"""One series of frames, real, complex or magnitude, compressed into its model's subspace."""

from typing import TYPE_CHECKING

import numpy as np

from mrfviewer.core.errors import InputError
from mrfviewer.core.parallel import chunks
from mrfviewer.core.protocol import Protocol
from mrfviewer.core.relaxation import Decay, InversionRecovery
from mrfviewer.core.volume import Volume
from mrfviewer.mapping import closed_form, rician
from mrfviewer.mapping.model import Model
from mrfviewer.mapping.scan import Curve, Rows, Scan, Voxels, chi_square_median, is_magnitude, series_table

if TYPE_CHECKING:
    from mrfviewer.mapping.fit import Fit

# With fewer degrees of freedom than this outside the subspace, the noise is read from the fit's residual.
_ENOUGH_FREEDOM = 6


class Series(Scan):
    def __init__(self, volume: Volume, protocol: Protocol | None, mask: np.ndarray | None, noise: float | None) -> None:
        super().__init__(volume, mask)
        self.protocol, self._table, self._noise_given = protocol, series_table(volume), noise
        self.length = self._table.shape[1]
        frames = np.unique(np.linspace(0, self.length - 1, 12).astype(int))
        self._brightness = sum(np.abs(self._table[:, frame]) for frame in frames) / len(frames)
        self.sample = self.bright_sample(np.asarray(self._brightness), self.length)
        self.magnitude = is_magnitude(self._table)
        self.noise = noise or 0.0

    def _basis(self, model: Model) -> np.ndarray:
        basis = model.subspace.basis if model.subspace else np.eye(model.samples, dtype=np.float32)
        if model.gllim.free_scale and model.subspace and model.subspace.real:
            # A phase that all frames share belongs to the scale, and without it the products are half the work.
            basis = np.real_if_close(basis / np.exp(1j * np.angle(basis.flat[np.abs(basis).argmax()])), 1000)
        return basis if self.length == model.samples or model.expansion is None else model.expansion @ basis

    def _measured(self, voxels: Voxels, model: Model) -> tuple[np.ndarray, bool]:
        """The frames (n, T) as the model takes them, and whether their noise is Rician."""
        frames = self._table[voxels]
        if model.magnitude and np.iscomplexobj(frames):
            return np.abs(frames), True
        return frames, self.magnitude and model.magnitude

    def rows(self, voxels: Voxels, model: Model) -> Rows:
        frames, is_rician = self._measured(voxels, model)
        basis, parts = self._basis(model), 1 + np.iscomplexobj(frames)
        with np.errstate(invalid="ignore", over="ignore"):
            signals, energy = _project(frames, basis)
        # Noise alone has this mean energy, and almost never exceeds it by six of its SDs.
        channels = self.length * (2 if is_rician else parts)
        least = self.noise**2 * (channels + 6 * np.sqrt(2 * channels) + 10) if self.mask is None else 0
        wanted = np.isfinite(energy) & (energy > least)
        chosen = np.flatnonzero(wanted if self.mask is None else wanted & self.mask[voxels])
        signals, freedom = signals[chosen], parts * (self.length - basis.shape[1])
        outside = np.maximum(energy[chosen] - _energy(signals), 0) * (freedom > 0)
        if is_rician and self.noise:
            smooth = signals @ basis.T * np.float32(1 / self.noise)
            outside /= rician.variance(smooth).mean(axis=1)
            signals = signals - rician.floor_excess(smooth) @ basis * np.float32(self.noise)
        if np.iscomplexobj(signals) and (model.subspace is None or model.subspace.real):
            if model.gllim.free_scale:
                signals = signals * np.exp(-0.5j * np.angle((signals**2).sum(axis=1, keepdims=True)))
            if parts == 2:
                outside, freedom = (
                    outside + _energy(signals.imag),
                    freedom + basis.shape[1] - bool(model.gllim.free_scale),
                )
            signals = signals.real
        noise = np.full((len(chosen), 1), self.noise, np.float32)
        return Rows(self.indices(voxels)[chosen], signals, noise, outside / (self.noise or 1) ** 2, freedom)

    def calibrate(self, fit: "Fit") -> None:
        """Take the noise from the residual, not the background, so that it covers artefacts too."""
        if not self._noise_given:
            model, sample = fit.central(self.sample)
            self.noise = 0.0
            rows = self.rows(sample, model)
            if not len(rows.voxels):
                raise InputError(f"{self.reference.name} has NaN or infinite frames in every voxel.")
            signal = float(np.sqrt(np.median(_energy(rows.signals))))
            mask, self.mask = self.mask, np.ones(self.size, bool)
            if rows.outside_freedom >= _ENOUGH_FREEDOM:
                for _ in range(3 if model.magnitude else 1):
                    rows = self.rows(sample, model) if self.noise else rows
                    excess = np.median(rows.outside) / rows.outside_freedom / chi_square_median(rows.outside_freedom)
                    self.noise = max((self.noise or 1) * float(np.sqrt(excess)), 1e-5 * signal)
            else:
                self._noise_from_fit(fit, model, sample, signal, rows.outside_freedom)
            self.mask = mask
        self.record["NoiseSD"] = self.noise
        self.snr = float(np.nanmedian(np.abs(self._table[self.sample]).max(axis=1))) / self.noise

    def _noise_from_fit(self, fit: "Fit", model: Model, sample: np.ndarray, signal: float, outside: int) -> None:
        """By bisection, the noise at which the median voxel's χ² is as expected."""
        freedom = model.freedom + outside
        if freedom - model.gllim.size + bool(model.gllim.free_scale) < 1:
            raise InputError(f"{self.reference.name} has too few frames to show its noise; give its SD (--noise).")
        low, high = np.log([1e-5 * signal, signal])
        for _ in range(10):
            self.noise = float(np.exp((low + high) / 2))
            rows = self.rows(sample, model)
            chi_square = model.invert(rows.signals, rows.noise, fit.given_at(rows.voxels, model))[0].chi_square
            if np.median(chi_square + rows.outside) > freedom * chi_square_median(freedom):
                low = np.log(self.noise)
            else:
                high = np.log(self.noise)

    def curve(self, rows: Rows, model: Model, fitted: np.ndarray, fitted_sd: np.ndarray) -> Curve:
        (measured,), is_rician = self._measured(rows.voxels, model)
        basis = self._basis(model)
        train, spread = basis @ fitted, np.sqrt(np.abs(basis) ** 2 @ fitted_sd**2)
        label = "Magnitude" if is_rician else "Signal"
        if is_rician:
            train = np.sqrt(train**2 + self.noise**2 * (1 + 0.57 * np.exp(-((train / self.noise) ** 2))))
        elif np.iscomplexobj(measured) or np.iscomplexobj(train):
            # The fit is put at the voxel's phase, and both are shown along the direction that they mostly take.
            train = train * np.exp(1j * np.angle(np.vdot(train, measured)))
            turn = np.exp(-0.5j * np.angle(np.sum(train**2)))
            turn *= 1 if (train * turn).real[len(train) // 2 :].sum() >= 0 else -1
            train, measured, label = (train * turn).real, (measured * turn).real, "Signal, in phase"
        axis, axis_label = self._times(int(rows.voxels[0])) or (np.arange(1, self.length + 1), "Frame")
        return Curve(axis, axis_label, label, measured, np.full(self.length, self.noise), train, spread)

    def _times(self, voxel: int) -> tuple[np.ndarray, str] | None:
        protocol = self.protocol and self.protocol.for_slice(voxel * self.reference.grid[2] // self.size)
        if isinstance(protocol, Decay) and protocol.sample_count == self.length:
            return np.array(protocol.echo_times_ms), "Echo time (ms)"
        if isinstance(protocol, InversionRecovery) and protocol.sample_count == self.length:
            return np.array(protocol.inversion_ms), "Inversion time (ms)"
        return None

    def closed_forms(self, rows: Rows) -> dict[str, np.ndarray]:
        if not len(rows.voxels) or not (known := self._times(int(rows.voxels[0]))):
            return {}
        assert self.protocol
        (name,), frames = self.protocol.default_ranges, np.abs(self._table[rows.voxels])
        if isinstance(self.protocol, Decay):
            return {name: closed_form.decay_time(frames, known[0])}
        return {name: closed_form.recovery_time(frames, known[0], magnitude=True)}

    def anatomy(self) -> np.ndarray:
        return np.reshape(self._brightness, self.reference.grid, order="F")


def _energy(values: np.ndarray) -> np.ndarray:
    return np.vecdot(values, values).real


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
