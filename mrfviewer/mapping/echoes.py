"""What the smoothness of a GESFIDSE train tells: its noise, and its course beneath the noise."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mrfviewer.core.gesfidse import Gesfidse

_CLEAR_SNR = 4.0


def _segments(protocol: Gesfidse) -> list[np.ndarray]:
    """The echoes before and after the refocusing pulse, where the signal jumps."""
    return np.split(np.arange(protocol.sample_count), [protocol.free_decay_count])


def smoother(protocol: Gesfidse) -> np.ndarray:
    """The matrix (D, D) by which `signals @ matrix` fits a line through each echo and its four neighbours."""
    times, matrix = np.array(protocol.echo_times_ms), np.zeros((protocol.sample_count,) * 2, np.float32)
    for segment in _segments(protocol):
        for echo in segment:
            near = segment[np.abs(segment - echo) <= 2]
            matrix[near, echo] = np.linalg.pinv(np.vander(times[near] - times[echo], 2, increasing=True))[0]
    return matrix


def noise_samples(signals: np.ndarray, protocol: Gesfidse) -> tuple[np.ndarray, np.ndarray]:
    """Differences (n, windows) that hold noise alone, scaled to its SD, and the signal under each.

    They are third differences of the logarithm, in which any decay is nearly a straight line, so they need
    no background and no model. A short train makes do with second differences.
    """
    order = 3 if max(map(len, _segments(protocol))) > 4 else 2
    windows = np.vstack([sliding_window_view(part, order + 1) for part in _segments(protocol) if len(part) > order])
    times = np.array(protocol.echo_times_ms)[windows]
    gaps = times[:, :, None] - times[:, None, :] + np.eye(order + 1)
    weights = 1 / gaps.prod(axis=2)
    values = np.where(np.isfinite(signals) & (signals > 0), signals, np.nan)[:, windows]
    differences = (np.log(values) * weights).sum(axis=2) / np.sqrt(((weights / values) ** 2).sum(axis=2))
    return differences, values.mean(axis=2)


def noise_level(signals: np.ndarray, protocol: Gesfidse) -> float:
    """The noise SD of `signals` (n, D), from the echoes that stand clear of it."""
    differences, levels = (each.ravel() for each in noise_samples(signals, protocol))
    sizes, levels = np.abs(differences[levels > 0]), levels[levels > 0]
    if not len(sizes):
        return float(np.nanstd(signals))
    strongest = np.quantile(levels, 0.8, method="lower")
    first_guess = 1.4826 * np.median(sizes[levels >= strongest])
    level = 1.4826 * np.median(sizes[levels >= min(strongest, _CLEAR_SNR * first_guess)])
    return float(max(level, 1e-5 * strongest))
