"""The hand-made masks that a design has to beat, at the same number of samples."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from mrfviewer.core.jit import kernel
from mrfviewer.kspace.fourier import frequencies
from mrfviewer.kspace.lines import centre_out, check_budget, line_mask

Random = np.random.Generator
# What ESPIRiT and GRAPPA expect of the centre.
CALIBRATION_LINES = 24
# The baseline that no scan of lines can acquire.
UNSCANNABLE = "Random points"
_CALIBRATION_SIDE = 20


def _centre(size: int, count: int) -> np.ndarray:
    """The fully sampled block that tells the reconstruction the phase."""
    return centre_out(size)[: min(max(size // 20, 4), (count + 1) // 2)]


def _low_pass(size: int, count: int, random: Random) -> np.ndarray:
    return centre_out(size)[:count]


def _equispaced(size: int, count: int, random: Random) -> np.ndarray:
    centre = _centre(size, count)
    rest = np.setdiff1d(np.arange(size), centre)
    wanted = count - len(centre)
    return np.concatenate([centre, rest[((np.arange(wanted) + 0.5) * len(rest) / max(wanted, 1)).astype(int)]])


def _regular(size: int, count: int, random: Random) -> np.ndarray:
    """Parallel imaging as scanners do it: every R-th line, and a block of calibration lines."""
    order = centre_out(size)
    calibration = np.isin(order, order[: min(CALIBRATION_LINES, (count + 2) // 3)])
    grids = (calibration | ((order - size // 2) % step == 0) for step in range(1, size + 1))
    wanted = next(grid for grid in grids if grid.sum() <= count)
    return np.concatenate([order[wanted], order[~wanted]])[:count]


def _partial_fourier(size: int, count: int, random: Random, short_side: float) -> np.ndarray:
    return min(size // 2 - round(count * short_side), size - count) + np.arange(count)


def _variable_density(size: int, count: int, random: Random, power: int = 3, one_sided: bool = False) -> np.ndarray:
    ky = frequencies(size)
    density = (1 - np.abs(ky) / (size / 2 + 1)) ** power * np.where(one_sided & (ky < 0), 1e-12, 1)
    # The earliest of exponential waits are a weighted draw without replacement.
    waits = random.exponential(size=size) / density
    waits[_centre(size, count)] = 0
    return np.argsort(waits)[:count]


class Baseline(NamedTuple):
    """`lines` draws `count` of `size` lines; without it, single coefficients are drawn."""

    lines: Callable[[int, int, Random], np.ndarray] | None
    is_random: bool = False

    def mask(self, shape: tuple[int, ...], count: int, phase_axis: int = 0, seed: int = 0) -> np.ndarray:
        size = shape[phase_axis]
        random = np.random.default_rng(seed)
        check_budget(count, size)
        if self.lines:
            return line_mask(self.lines(size, count, random), shape, phase_axis)
        return random.permutation(shape[0] * shape[1]).reshape(shape) < count * shape[1 - phase_axis]


BASELINES = {
    "Low-pass": Baseline(_low_pass),
    "Equispaced": Baseline(_equispaced),
    "Regular + calibration": Baseline(_regular),
    "Variable density": Baseline(_variable_density, is_random=True),
    "Partial Fourier 1:7": Baseline(partial(_partial_fourier, short_side=1 / 8)),
    "Partial Fourier 1:3": Baseline(partial(_partial_fourier, short_side=1 / 4)),
    "One-sided density": Baseline(partial(_variable_density, power=2, one_sided=True), is_random=True),
    UNSCANNABLE: Baseline(None, is_random=True),
}


def radii(shape: tuple[int, ...]) -> np.ndarray:
    """Each point's distance from the centre of k-space, which is 1 at the middle of an edge."""
    return np.hypot(*np.meshgrid(*(2 * frequencies(size) / size for size in shape), indexing="ij"))


def nearest_points(distances: np.ndarray, count: int) -> np.ndarray:
    return np.argsort(distances, axis=None, kind="stable")[:count]


def poisson_disc(shape: tuple[int, ...], count: int, power: float, seed: int) -> np.ndarray:
    """The flat indices of a full centre, and of points whose spacing grows as the radius to this `power`."""
    radius = radii(shape)
    centre = nearest_points(radius, min(_CALIBRATION_SIDE**2, max(count // 4, 1)))
    rest = np.random.default_rng(seed).permutation(np.setdiff1d(np.arange(radius.size), centre))
    points = order = np.concatenate([centre, rest])
    spacing = (radius + 0.05) ** power
    spacing.flat[centre] = 0
    low, high = 0.0, 4 * np.sqrt(radius.size / count) / 0.3**power
    for _ in range(12):
        scale = (low + high) / 2
        if len(thrown := order[_throw_darts(order, scale * spacing)]) >= count:
            low = scale
            points = thrown
        else:
            high = scale
    return points[:count]


@kernel
def _throw_darts(order: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Which of the points, taken in `order`, lie outside the discs of those kept before."""
    rows, cols = spacing.shape
    covered = np.zeros((rows, cols), np.bool_)
    kept = np.zeros(len(order), np.bool_)
    for step in range(len(order)):
        row, col = divmod(order[step], cols)
        if covered[row, col] and spacing[row, col] > 0:
            continue
        kept[step] = True
        reach = int(spacing[row, col])
        for y in range(max(row - reach, 0), min(row + reach + 1, rows)):
            for x in range(max(col - reach, 0), min(col + reach + 1, cols)):
                covered[y, x] |= (y - row) ** 2 + (x - col) ** 2 < spacing[row, col] ** 2
    return kept
