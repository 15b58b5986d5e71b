"""The hand-made masks that a design has to beat, at the same number of samples."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mrfviewer.kspace.fourier import frequencies
from mrfviewer.kspace.lines import centre_out, check_budget, line_mask

Random = np.random.Generator
_CALIBRATION_LINES = 24


def _centre(size: int, count: int) -> np.ndarray:
    """The fully sampled block that tells the reconstruction the phase."""
    return centre_out(size)[: min(max(size // 20, 4), (count + 1) // 2)]


def _low_pass(size: int, count: int, random: Random) -> np.ndarray:
    return centre_out(size)[:count]


def _equispaced(size: int, count: int, random: Random) -> np.ndarray:
    centre = _centre(size, count)
    rest, wanted = np.setdiff1d(np.arange(size), centre), count - len(centre)
    return np.concatenate([centre, rest[((np.arange(wanted) + 0.5) * len(rest) / max(wanted, 1)).astype(int)]])


def _regular(size: int, count: int, random: Random) -> np.ndarray:
    """Parallel imaging as scanners do it: every R-th line, and a block of calibration lines."""
    order = centre_out(size)
    calibration = np.isin(order, order[: min(_CALIBRATION_LINES, (count + 2) // 3)])
    grids = (calibration | ((order - size // 2) % step == 0) for step in range(1, size + 1))
    wanted = next(grid for grid in grids if grid.sum() <= count)
    return np.concatenate([order[wanted], order[~wanted]])[:count]


def _partial_fourier(short_side: float) -> Callable[[int, int, Random], np.ndarray]:
    def lines(size: int, count: int, random: Random) -> np.ndarray:
        return min(size // 2 - round(count * short_side), size - count) + np.arange(count)

    return lines


def _variable_density(power: int, one_sided: bool) -> Callable[[int, int, Random], np.ndarray]:
    def lines(size: int, count: int, random: Random) -> np.ndarray:
        ky = frequencies(size)
        density = (1 - np.abs(ky) / (size / 2 + 1)) ** power * np.where(one_sided & (ky < 0), 1e-12, 1)
        # The earliest of exponential waits are a weighted draw without replacement.
        waits = random.exponential(size=size) / density
        waits[_centre(size, count)] = 0
        return np.argsort(waits)[:count]

    return lines


@dataclass(frozen=True)
class Baseline:
    """`lines` draws `count` of `size` lines; without it, single coefficients are drawn."""

    name: str
    lines: Callable[[int, int, Random], np.ndarray] | None
    is_random: bool = False

    def mask(self, shape: tuple[int, ...], count: int, phase_axis: int = 0, seed: int = 0) -> np.ndarray:
        size, random = shape[phase_axis], np.random.default_rng(seed)
        check_budget(count, size)
        if self.lines:
            return line_mask(self.lines(size, count, random), shape, phase_axis)
        return random.permutation(shape[0] * shape[1]).reshape(shape) < count * shape[1 - phase_axis]


BASELINES = {
    baseline.name: baseline
    for baseline in (
        Baseline("Low-pass", _low_pass),
        Baseline("Equispaced", _equispaced),
        Baseline("Regular + calibration", _regular),
        Baseline("Variable density", _variable_density(3, one_sided=False), is_random=True),
        Baseline("Partial Fourier 1:7", _partial_fourier(1 / 8)),
        Baseline("Partial Fourier 1:3", _partial_fourier(1 / 4)),
        Baseline("One-sided density", _variable_density(2, one_sided=True), is_random=True),
        Baseline("Random points", None, is_random=True),
    )
}
