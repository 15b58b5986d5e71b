"""The textbook estimates, to set beside the posterior's."""

import numpy as np

from mrfviewer.core.gesfidse import GAMMA_RAD_PER_S_T, Gesfidse
from mrfviewer.mapping.model import row_counts


def log_line(signals: np.ndarray, noise: np.ndarray, times_ms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rate (1/ms) and log amplitude of each decay (n, D), by weighted regression of its logarithm."""
    # Echoes first, because NumPy is slow to sum along short rows.
    signals, noise, times = np.ascontiguousarray(signals.T), np.ascontiguousarray(noise.T), times_ms.astype(np.float32)
    positive = np.maximum(signals, np.float32(1e-3) * np.abs(signals[0]) + np.float32(1e-20))
    logs = np.log(positive)
    # The second round's weights come from the first round's line, and so do not follow each echo's own noise.
    for _ in range(2):
        weights = (positive / noise) ** 2 + np.float32(1e-20)
        weights /= weights.sum(axis=0)
        offsets = times[:, None] - times @ weights
        rate = -(weights * offsets * logs).sum(axis=0) / ((weights * offsets**2).sum(axis=0) + np.float32(1e-20))
        start = (weights * logs).sum(axis=0) + rate * (times @ weights)
        positive = np.exp(np.clip(start - rate * times[:, None], -40, 40))
    return rate, start


def free_decay(ratios: np.ndarray, noise: np.ndarray, protocol: Gesfidse) -> tuple[np.ndarray, np.ndarray]:
    """ΔR2* (1/ms) and the log ratio at time zero, from the echoes before the refocusing pulse; NaN without two."""
    count = max(1, protocol.free_decay_count)
    rate, start = log_line(ratios[:, :count], noise[:, :count], np.array(protocol.echo_times_ms[:count]))
    enough = row_counts(np.isfinite(noise[:, :count])) >= 2
    return np.where(enough, rate, np.nan), np.where(enough, start, np.nan)


def vascular(ratios: np.ndarray, noise: np.ndarray, protocol: Gesfidse) -> dict[str, np.ndarray]:
    """BVf (%) and VSI (µm) in the static dephasing and slow diffusion limits (Troprès et al. 2001)."""
    if protocol.free_decay_count < 2:
        return {}
    # γ B0 Δχ in rad/ms, with Δχ in CGS.
    shift = GAMMA_RAD_PER_S_T * protocol.field_T * protocol.contrast_ppm * 1e-9 / (4 * np.pi)
    gradient_rate = free_decay(ratios, noise, protocol)[0]
    times = np.array(protocol.echo_times_ms)
    echo = np.abs(times - protocol.spin_echo_ms).argmin()
    at_echo = abs(times[echo] - protocol.spin_echo_ms) < 0.1 * protocol.spin_echo_ms
    with np.errstate(all="ignore"):
        spin_rate = -np.log(ratios[:, echo]) / times[echo]
        size = 0.425 * np.sqrt(protocol.adc_um2_per_s / 1000 / shift) * (gradient_rate / spin_rate) ** 1.5
    valid = at_echo & (gradient_rate > 0) & (spin_rate > 0) & np.isfinite(spin_rate) & np.isfinite(noise[:, echo])
    return {"BVf": 100 * 3 * gradient_rate / (4 * np.pi * shift), "VSI": np.where(valid, size, np.nan)}


def decay_time(signals: np.ndarray, times_ms: np.ndarray) -> np.ndarray:
    """T2 or T2* (ms); NaN where the signal does not fall."""
    rate = log_line(signals, np.abs(signals[:, :1]) + np.float32(1e-20), times_ms)[0]
    return 1 / np.where(rate > 0, rate, np.nan)


def recovery_time(signals: np.ndarray, times_ms: np.ndarray) -> np.ndarray:
    """T1 (ms) of A − B exp(−t/T1), which is linear in 1, t and its own integral, with the slope −1/T1 on that.

    The magnitudes get their sign back up to their least sample, which is tried on either side of zero.
    """
    order = np.argsort(times_ms)
    signals, times = signals[:, order].astype(float), times_ms[order]
    trend = np.linalg.qr(np.vander(times, 2)).Q
    rates, errors = [], []
    for side in (0, 1):
        negative = np.arange(len(times)) < signals.argmin(axis=1)[:, None] + side
        signed = np.where(negative, -signals, signals)
        areas = np.diff(times) * (signed[:, 1:] + signed[:, :-1]) / 2
        integral = np.pad(areas.cumsum(axis=1), [(0, 0), (1, 0)])
        signed, integral = (each - each @ trend @ trend.T for each in (signed, integral))
        rates.append(-(signed * integral).sum(axis=1) / ((integral**2).sum(axis=1) + 1e-300))
        errors.append(((signed + rates[-1][:, None] * integral) ** 2).sum(axis=1))
    rate = np.choose(np.argmin(errors, axis=0), rates)
    return 1 / np.where(rate > 0, rate, np.nan)
