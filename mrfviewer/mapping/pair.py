"""A pair of GESFIDSE scans, before and after contrast, as ratio fingerprints."""

import numpy as np

from mrfviewer.core.errors import InputError
from mrfviewer.core.gesfidse import Gesfidse
from mrfviewer.core.parallel import run
from mrfviewer.mapping import closed_form, echoes
from mrfviewer.mapping.case import Case
from mrfviewer.mapping.estimator import Estimator
from mrfviewer.mapping.gain import SCATTERS, estimate_gain
from mrfviewer.mapping.model import Model, Rows, row_counts
from mrfviewer.mapping.motion import estimate_shift, undo_shift
from mrfviewer.mapping.noise import Noise, NoiseMap, noise_pattern
from mrfviewer.mapping.ratio import USABLE_SNR, Trains, ratios
from mrfviewer.mapping.scan import Curve, Scan, Voxels, bridged, indices, is_magnitude, series_table

# Noise alone averages 1.25 SDs in a magnitude, and over three echoes almost never reaches this.
_FOREGROUND_SNR = 3.5
_GAIN_NOTE = "Corrected a gain of"


class Pair(Scan):
    """The maps lie where the pre-contrast scan does."""

    def __init__(self, case: Case, protocol: Gesfidse) -> None:
        super().__init__(case)
        self.protocol, self._smoother = protocol, echoes.smoother(protocol)
        volumes, known = case.volumes, Noise(case.noise) if isinstance(case.noise, float | int) else case.noise
        tables = [np.abs(table) if np.iscomplexobj(table) else table for table in map(series_table, volumes)]
        self._early = self.kept[:3]
        samples = [
            self.bright_sample(table, table[:, self.kept[0]], 1, each.name)
            for each, table in zip(volumes, tables, strict=True)
        ]
        order = slice(None, None, -1 if self._contrast_came_first(tables, samples[0], case) else 1)
        if order.step < 0:
            self.notes.append(
                f"The scans were the wrong way round: {case.series.name} is used as the one before contrast."
            )
        (pre, self.reference), tables, self.sample = volumes[order], tables[order], samples[order][0]
        self._floored = [floored and (not known or known.floor) for floored in run(is_magnitude, tables)]
        given = [known.series if known.pre is None else known.pre, known.series][order] if known else None
        self._noise = [NoiseMap(sds, pre.grid) for sds in given or self._measured_noise(tables)]
        self.snr = float(np.median(tables[0][self.sample, self._early[0], None] / self._noise[0].at(self.sample)))
        self._tables, self.gain = [tables[0], self._aligned(*tables)], 1.0
        voxels, ratio, noise = self._ratios(self.sample)
        if not len(voxels):
            raise InputError(
                f"{pre.name} and {self.reference.name} have no voxel in common that stands above the noise."
            )
        log_gains = closed_form.free_decay(ratio, noise, protocol)[1]
        self.gain = float(np.exp(np.nanmedian(log_gains))) if np.isfinite(log_gains).any() else 1.0
        self.record |= {"PreContrast": pre.name, "NoiseSD": [each.typical for each in self._noise]}

    def _contrast_came_first(self, tables: list[np.ndarray], sample: np.ndarray, case: Case) -> bool:
        """Contrast speeds up the decay after excitation and after the spin echo, whatever the scans' gain."""
        both, times = " and ".join(each.name for each in case.volumes), np.array(self.protocol.echo_times_ms)[self.kept]
        decays = self.kept[self.kept < self.protocol.free_decay_count], self.kept[times >= self.protocol.spin_echo_ms]
        if (decay := next((each for each in decays if len(each) > 1), None)) is None:
            return False
        signals = np.stack([table[sample[:, None], decay] for table in tables])
        seen = np.isfinite(signals).all(axis=0)
        halves = [
            np.where(seen, signals, 0)[:, :, part].sum(axis=2) for part in np.array_split(np.arange(len(decay)), 2)
        ]
        usable = (halves[0] > 0).all(axis=0) & (halves[1] != 0).all(axis=0)
        if not usable.any():
            raise InputError(f"{both} have no voxel in common that holds signal.")
        gaps = -np.diff(halves[1][:, usable] / halves[0][:, usable], axis=0)[0].clip(-1, 1)
        if abs(gaps.mean()) <= 3 * gaps.std() / np.sqrt(len(gaps)) * (len(gaps) > 30) + 1e-4:
            raise InputError(f"{both} decay alike: neither seems to have been taken after contrast.")
        # In a few voxels noise can hide a faint contrast, and then the order given stands.
        return bool(gaps.mean() < -0.1 / np.sqrt(len(gaps)) * (len(gaps) <= 30))

    def _measured_noise(self, tables: list[np.ndarray]) -> list[np.ndarray]:
        """The two scans share a coil, and so a pattern."""
        pre, post = (np.where(self.skipped, np.nan, table[self.sample]) for table in tables)
        grid = self.reference.grid
        pattern = noise_pattern(self.sample, echoes.rough_noise(pre, self.protocol), grid)
        if pattern.size > 1:
            self.notes.append(
                f"The noise varies {pattern.max() / pattern.min():.1f}-fold across the image, which is allowed for."
            )
        at_sample = NoiseMap(pattern, grid).at(self.sample)
        return [pattern * echoes.noise_level(each / at_sample, self.protocol) for each in (pre, post)]

    def _aligned(self, pre: np.ndarray, post: np.ndarray) -> np.ndarray:
        grid, spacing, first = self.reference.grid, self.reference.spacing_mm, self._early[0]
        before, after = (table.reshape((*grid, -1), order="F") for table in (pre, post))
        shift = estimate_shift(before[..., first], after[..., first], spacing)
        self.record["ShiftVoxels"] = shift.round(2).tolist()
        if not shift.any():
            return post
        steps = ", ".join(f"{step:.2g}" for step in shift)
        self.notes.append(
            f"Corrected a shift of {np.linalg.norm(shift * spacing):.2f} mm ({steps} voxels) between the scans."
        )
        return undo_shift(after, shift, first).reshape(post.shape, order="F")

    def groups(self, voxels: Voxels, model: Model) -> list[tuple[Rows, Model]]:
        chosen, ratio, noise = self._ratios(voxels)
        return [
            (Rows(chosen, ratio, noise, self.extra(chosen, model), np.zeros(len(chosen), np.float32)), model)
        ] * bool(len(chosen))

    def _ratios(self, voxels: Voxels) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The voxels in the foreground, their post/pre, and its noise SD."""
        chosen, (pre, post) = indices(voxels), (table[voxels] for table in self._tables)
        # Masked scans mark their background by NaN, by zeros, or by NaN in the first echo and zeros after it.
        early = [np.nan_to_num(each[:, self._early], posinf=0, neginf=0) for each in (pre, post)]
        level = early[0].sum(axis=1) / np.maximum(np.count_nonzero(early[0], axis=1), 1)
        wanted = (
            level > (_FOREGROUND_SNR if self.mask is None else USABLE_SNR) * self._noise[0].at(chosen)[:, 0]
        ) & early[1].any(axis=1)
        if not (wanted := wanted if self.mask is None else wanted & self.mask[voxels]).all():
            chosen, pre, post = chosen[wanted], pre[wanted], post[wanted]
        seen, trains = np.isfinite(pre) & np.isfinite(post) & ~self.skipped, []
        for signals, sds, floored in zip((pre, post), self._noise, self._floored, strict=True):
            signals, here = bridged(signals, seen), sds.at(chosen)
            smooth = (echoes.without_spikes(signals, here) if self.remedies.spikes else signals) @ self._smoother
            trains.append(Trains(signals, smooth, here, floored))
        ratio, noise = ratios(trains[0], trains[1], self.gain)
        if not seen.all():
            noise[~seen] = np.inf
        enough = row_counts(np.isfinite(noise)) >= 2
        return (chosen, ratio, noise) if enough.all() else (chosen[enough], ratio[enough], noise[enough])

    def pooled_ratio(self, voxels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The ratio (D,) that many voxels share, and its SD. Their mean power has no floor left to correct."""
        seen = np.isfinite(self._tables[0][voxels]) & np.isfinite(self._tables[1][voxels]) & ~self.skipped
        counts, sizes, variances = np.maximum(seen.sum(axis=0), 1), [], []
        for table, noise, floored in zip(self._tables, self._noise, self._floored, strict=True):
            variance = np.mean(noise.at(voxels) ** 2, axis=0)
            power = (np.where(seen, table[voxels], 0).astype(float) ** 2).sum(axis=0) / counts - (
                1 + floored
            ) * variance
            sizes.append(np.sign(power) * np.sqrt(np.abs(power)))
            variances.append(
                variance / counts * (np.abs(power) + variance) / (np.abs(power) + variance / np.sqrt(counts))
            )
        usable = seen.any(axis=0) & (sizes[0] > 3 * np.sqrt(variances[0]))
        ratio = np.where(usable, sizes[1] / sizes[0], 0)
        return ratio / self.gain, np.where(
            usable, np.sqrt(variances[1] + ratio**2 * variances[0]) / sizes[0] / self.gain, np.inf
        )

    def calibrate(self, sample: np.ndarray, model: Model, estimator: Estimator) -> Model:
        if model.gllim.free_scale:
            return model
        models = {scatter: model.with_gain_scatter(scatter) for scatter in SCATTERS}
        gain = estimate_gain(estimator.despiked(self.main_group(sample, model)[0], models[SCATTERS[-1]]), models)
        self.gain *= gain.factor
        self.record |= {"Gain": round(self.gain, 4), "GainScatter": gain.scatter}
        self.notes = [note for note in self.notes if not note.startswith(_GAIN_NOTE)]
        if abs(self.gain - 1) >= max(0.005, 2 * gain.sd):
            self.notes.append(f"{_GAIN_NOTE} {self.gain:.3f} between the scans.")
        return models.get(gain.scatter) or model.with_gain_scatter(gain.scatter)

    def curve(self, rows: Rows, model: Model, fitted: np.ndarray, fitted_sd: np.ndarray) -> Curve:
        measured = np.where(np.isfinite(rows.noise[0]), rows.signals[0], np.nan)
        times = np.array(self.protocol.echo_times_ms)
        return Curve(times, "Echo time (ms)", "Post / pre", measured, rows.noise[0], fitted, fitted_sd)

    def closed_forms(self, rows: Rows) -> dict[str, np.ndarray]:
        return closed_form.vascular(rows.signals, rows.noise, self.protocol)

    def guide(self) -> np.ndarray:
        total = sum(self._tables[0][:, echo] for echo in self.kept)
        return np.reshape(total, self.reference.grid, order="F") / np.float32(
            self._noise[0].typical * np.sqrt(self.length)
        )

    def anatomy(self) -> np.ndarray:
        """The pre-contrast scan about its spin echo, which is T2-weighted."""
        gaps = np.abs(np.array(self.protocol.echo_times_ms) - self.protocol.spin_echo_ms) + 1e6 * self.skipped
        nearest = np.argsort(gaps)[:7]
        return np.reshape(
            sum(self._tables[0][:, echo] for echo in nearest) / len(nearest), self.reference.grid, order="F"
        )
