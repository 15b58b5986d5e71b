"""Information gain of single points of k-space, under a prior that correlates neighbours only.

A point's variance starts at the training images' power. Each sample nearby explains a share of what is left,
so that the log variance falls by a fixed stencil: a new sample costs a few hundred operations, not a solve.
"""

from collections.abc import Sequence

import numpy as np

from mrfviewer.core.jit import inline, kernel

_REACH = 8


def stencil(strength: float) -> np.ndarray:
    """How far a sample lowers the log variance round it; the total is `strength`."""
    offsets = np.arange(-_REACH, _REACH + 1)
    squared = offsets[:, None] ** 2 + offsets**2
    falls = np.exp(-squared / (_REACH / 2) ** 2) / np.maximum(squared, 1) ** 0.75 * (squared > 0)
    return falls * (strength / falls.sum())


class PointPosterior:
    """`log_variance` is (rows, cols), and points are its flat indices. `mirror` is the share a mirrored sample has."""

    def __init__(self, log_variance: np.ndarray, strength: float, mirror: float, chosen: Sequence[int] = ()) -> None:
        self.log_variance, self.chosen = np.array(log_variance, float, order="C"), list(chosen)
        self._stencil, self._mirror = stencil(strength), float(mirror)
        _choose(self.log_variance, self._stencil, self._mirror, np.array(self.chosen, np.int64))

    def grow(self, count: int) -> list[int]:
        """Add the point of most gain until there are `count`."""
        points = np.full(max(count - len(self.chosen), 0), -1, np.int64)
        _choose(self.log_variance, self._stencil, self._mirror, points)
        self.chosen += points.tolist()
        return self.chosen

    def gains(self, noise: float) -> np.ndarray:
        """Each point's gain in bits, flat; NaN where sampled."""
        gains = np.log2(1 + np.exp(self.log_variance.ravel()) / noise**2)
        gains[self.chosen] = np.nan
        return gains


@inline
def _lower(scores: np.ndarray, falls: np.ndarray, share: float, row: int, col: int) -> None:
    for y in range(max(row - _REACH, 0), min(row + _REACH + 1, scores.shape[0])):
        for x in range(max(col - _REACH, 0), min(col + _REACH + 1, scores.shape[1])):
            scores[y, x] -= share * falls[y - row + _REACH, x - col + _REACH]


@inline
def _highest(values: np.ndarray) -> int:
    best = 0
    for index in range(len(values)):
        if values[index] > values[best]:
            best = index
    return best


@kernel
def _choose(scores: np.ndarray, falls: np.ndarray, mirror: float, points: np.ndarray) -> None:
    """Sample each of `points`, and put the best point in place of each −1."""
    rows, cols = scores.shape
    # Scores only fall, so a row's old maximum is a bound, and needs checking only when it leads.
    bounds = np.full(rows, np.inf)
    for step in range(len(points)):
        while points[step] < 0:
            row = _highest(bounds)
            col = _highest(scores[row])
            if scores[row, col] >= bounds[row]:
                points[step] = row * cols + col
            bounds[row] = scores[row, col]
        row, col = divmod(points[step], cols)
        scores[row, col] = -np.inf
        _lower(scores, falls, 1.0, row, col)
        if mirror:
            _lower(scores, falls, mirror, rows // 2 * 2 - row, cols // 2 * 2 - col)
