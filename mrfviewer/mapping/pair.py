"""A pair of GESFIDSE scans, before and after contrast, as ratio fingerprints."""

from typing import TYPE_CHECKING

import numpy as np

from mrfviewer.core.errors import InputError
from mrfviewer.core.gesfidse import Gesfidse
from mrfviewer.core.volume import Volume
from mrfviewer.mapping import closed_form, echoes, rician
from mrfviewer.mapping.model import Model
from mrfviewer.mapping.motion import estimate_shift, undo_shift
from mrfviewer.mapping.scan import Curve, Rows, Scan, Voxels, is_magnitude, series_table

if TYPE_CHECKING:
    from mrfviewer.mapping.fit import Fit

# Noise alone averages 1.25 SDs in a magnitude, and over three echoes almost never reaches this.
_FOREGROUND_SNR = 3.5
# Where the pre-contrast signal is weaker than this, the ratio means nothing.
_USABLE_SNR = 1.5
# The correction for the floor is itself uncertain, by this share of its square.
_FLOOR_DOUBT = 0.3
_GAIN_SCATTERS = (0.002, 0.01, 0.02, 0.03, 0.04, 0.06, 0.1)


class Pair(Scan):
    """The maps lie where the pre-contrast scan does."""

    def __init__(self, pre: Volume, post: Volume, protocol: Gesfidse, mask: np.ndarray | None) -> None:
        super().__init__(post, mask)
        self.protocol, self._smoother = protocol, echoes.smoother(protocol)
        volumes = [pre, post]
        tables = [np.abs(table) if np.iscomplexobj(table) else table for table in map(series_table, volumes)]
        for volume, table in zip(volumes, tables, strict=True):
            self.reference = volume
            self.sample = self.bright_sample(table[:, 0], protocol.sample_count)
        if self._contrast_came_first(*tables, names=(pre.name, post.name)):
            volumes, tables = volumes[::-1], tables[::-1]
            self.notes.append(f"The scans were the wrong way round: {post.name} is used as the one before contrast.")
        self.pre, self.reference = volumes
        self._magnitude = [is_magnitude(table) for table in tables]
        self.sample = self.bright_sample(tables[0][:, 0], protocol.sample_count)
        self._noise = [echoes.noise_level(table[self.sample], protocol) for table in tables]
        self.snr = float(np.median(tables[0][self.sample, 0])) / self._noise[0]
        self._tables = [tables[0], self._aligned(*tables)]
        self.gain = 1.0
        rows = self.rows(self.sample)
        if not len(rows.voxels):
            raise InputError(f"{pre.name} and {post.name} have no voxel in common that stands above the noise.")
        self.gain = float(np.exp(np.median(closed_form.free_decay(rows.signals, rows.noise, protocol)[1])))
        self.record |= {"PreContrast": self.pre.name, "NoiseSD": self._noise}

    def _contrast_came_first(self, pre: np.ndarray, post: np.ndarray, names: tuple[str, str]) -> bool:
        """Contrast speeds the free decay up, whatever the gain between the scans."""
        count = max(2, self.protocol.free_decay_count)
        signals = np.stack([pre[self.sample, :count], post[self.sample, :count]])
        signals = signals[:, np.isfinite(signals).all(axis=(0, 2)) & (signals[:, :, 0] > 0).all(axis=0)]
        if not signals.size:
            raise InputError(f"{names[0]} and {names[1]} have no voxel in common that holds signal.")
        kept = signals[:, :, count // 2 :].mean(axis=2) / signals[:, :, : count // 2].mean(axis=2)
        gaps = kept[0] - kept[1]
        if abs(gaps.mean()) <= 3 * gaps.std() / np.sqrt(len(gaps)) * (len(gaps) > 30) + 1e-4:
            raise InputError(f"{names[0]} and {names[1]} decay alike: neither seems to have been taken after contrast.")
        return bool(gaps.mean() < 0)

    def _aligned(self, pre: np.ndarray, post: np.ndarray) -> np.ndarray:
        grid, spacing = self.reference.grid, self.reference.spacing_mm
        before, after = (table.reshape((*grid, -1), order="F") for table in (pre, post))
        shift = estimate_shift(before[..., 0], after[..., 0], spacing)
        self.record["ShiftVoxels"] = shift.round(2).tolist()
        if not shift.any():
            return post
        steps = ", ".join(f"{step:.2g}" for step in shift)
        self.notes.append(
            f"Corrected a shift of {np.linalg.norm(shift * spacing):.2f} mm ({steps} voxels) between the scans."
        )
        return undo_shift(after, shift).reshape(post.shape, order="F")

    def rows(self, voxels: Voxels, model: Model | None = None) -> Rows:
        pre, post = (table[voxels] for table in self._tables)
        with np.errstate(invalid="ignore"):
            early = pre[:, :3].mean(axis=1) > (_FOREGROUND_SNR if self.mask is None else _USABLE_SNR) * self._noise[0]
        wanted = early & np.isfinite(post[:, 0]) & (post[:, :3] != 0).any(axis=1)
        chosen = np.flatnonzero(wanted if self.mask is None else wanted & self.mask[voxels])
        ratio, noise = self._ratio(pre[chosen], post[chosen])
        rows = Rows(self.indices(voxels)[chosen], ratio, noise, np.zeros(len(chosen), np.float32))
        enough = np.isfinite(noise).sum(axis=1) >= 2
        return rows if enough.all() else rows.take(enough)

    def _ratio(self, pre: np.ndarray, post: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """post/pre and its noise SD, σ √(1 + ratio²) / pre.

        Both are linearised about the smoothed trains, since dividing by a noisy echo would bias the ratio, and
        weights that followed an echo's own noise would bias the fit.
        """
        seen = np.isfinite(pre) & np.isfinite(post)
        (pre, smooth_pre, _), (post, smooth_post, excess) = (
            self._unfloored(pre, seen, 0),
            self._unfloored(post, seen, 1),
        )
        seen &= smooth_pre > _USABLE_SNR
        units = np.float32(self._noise[1] / self._noise[0] / self.gain)
        per_pre = 1 / np.maximum(smooth_pre, _USABLE_SNR)
        course = np.clip(smooth_post * per_pre * units, 0, 1.5)
        ratio = course + (post * units - course * pre) * per_pre
        return ratio, np.where(
            seen, np.sqrt(units**2 * (1 + _FLOOR_DOUBT * excess**2) + course**2) * per_pre, np.float32(np.inf)
        )

    def _unfloored(self, signals: np.ndarray, seen: np.ndarray, scan: int) -> tuple[np.ndarray, ...]:
        """One scan's trains in noise SDs, less the Rician floor; the same, smoothed; and what was taken off."""
        signals = signals * np.float32(1 / self._noise[scan])
        for echo in np.flatnonzero(~seen.all(axis=0)):
            signals[~seen[:, echo], echo] = signals[~seen[:, echo], echo - 1] if echo else 0
        smooth = signals @ self._smoother
        excess = rician.floor_excess(smooth, noisy=True) if self._magnitude[scan] else np.zeros(1, np.float32)
        return signals - excess, smooth - excess, excess

    def calibrate(self, fit: "Fit") -> None:
        """Find the gain between the scans, and its scatter from voxel to voxel, by maximum evidence.

        StO2 and gain change the ratio alike. A free gain in each voxel would throw away what the scan says of
        StO2, and a single one would pass off the voxels' scatter as StO2; so the scan says how much there is.
        """
        plain, rows = fit.model, self.rows(self.sample)
        if plain.gllim.free_scale:
            return
        seen, given = np.isfinite(rows.noise).sum(axis=1), fit.given_at(rows.voxels, plain)

        def evidence(log_gain: float, model: Model) -> np.ndarray:
            factor = np.float32(np.exp(-log_gain))
            posterior, _ = model.invert(rows.signals * factor, rows.noise * factor, given)
            return np.array([posterior.log_evidence - seen * log_gain, posterior.chi_square / seen])

        models = {scatter: plain.with_gain_scatter(scatter) for scatter in _GAIN_SCATTERS}
        best, scatter = 0.0, 0.04
        for step in (0.03, 0.01):
            (lower, _), (middle, misfit), (upper, _) = (
                evidence(best + each, models[scatter]) for each in (-step, 0, step)
            )
            trusted = misfit <= 2 * np.median(misfit)
            slope, bend = (upper - lower)[trusted].sum() / 2, (upper + lower - 2 * middle)[trusted].sum()
            best += step * float(np.clip(slope / max(-bend, 1e-9), -5, 5))
            if step == 0.03:
                scatter = max(models, key=lambda each: evidence(best, models[each])[0, trusted].sum())
        self.gain *= float(np.exp(best))
        fit.use(models[scatter])
        self.record |= {"Gain": round(self.gain, 4), "GainScatter": scatter}
        if abs(self.gain - 1) >= 0.005:
            self.notes.append(f"Corrected a gain of {self.gain:.3f} between the scans.")

    def curve(self, rows: Rows, model: Model, fitted: np.ndarray, fitted_sd: np.ndarray) -> Curve:
        measured = np.where(np.isfinite(rows.noise[0]), rows.signals[0], np.nan)
        times = np.array(self.protocol.echo_times_ms)
        return Curve(times, "Echo time (ms)", "Post / pre", measured, rows.noise[0], fitted, fitted_sd)

    def closed_forms(self, rows: Rows) -> dict[str, np.ndarray]:
        return closed_form.vascular(rows.signals, rows.noise, self.protocol)

    def anatomy(self) -> np.ndarray:
        """The pre-contrast scan about its spin echo, which is T2-weighted."""
        nearest = np.argsort(np.abs(np.array(self.protocol.echo_times_ms) - self.protocol.spin_echo_ms))[:7]
        image = sum(self._tables[0][:, echo] for echo in nearest) / len(nearest)
        return np.reshape(image, self.reference.grid, order="F")
