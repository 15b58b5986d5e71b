"""Design of the ky–kz plane of a 3-D scan, under a prior that correlates neighbours only.

A point's variance starts at the training images' power. Each sample nearby explains a share of what is left,
so that the log variance falls by a fixed stencil: a new sample costs a few hundred operations, not a solve.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mrfviewer.core.jit import inline, kernel
from mrfviewer.core.progress import Progress
from mrfviewer.kspace.fourier import frequencies
from mrfviewer.kspace.lines import centre_out
from mrfviewer.kspace.phase import SMOOTH
from mrfviewer.sampling.baselines import nearest_points, radii
from mrfviewer.sampling.candidates import Points
from mrfviewer.sampling.design.loop import Designer

_REACH = 8
_CALIBRATION_POINTS = 300
# A point on the unwanted side of k-space counts as having this much less log variance.
_WRONG_SIDE = 20
# And one that the training scans were only padded with, which is taken last of all.
_IN_PADDING = 500


class Strategy(NamedTuple):
    """A higher `strength` spreads points further. With `half_axis`, they keep to one side along that axis.

    A sample lowers the variance round its mirror image by the share `mirror` of what it does round itself.
    """

    strength: float
    mirror: float = 0.0
    half_axis: int | None = None


_ANY_PHASE = [Strategy(8), Strategy(6, mirror=0.3), Strategy(13), Strategy(4)]
_SMOOTH_PHASE = [Strategy(strength, half_axis=axis) for strength in (6.5, 4.5, 9) for axis in (0, 1)]


class PointDesigner(Designer):
    kind = Points
    yardstick = "Poisson disc"

    def gains(self, chosen: Sequence[int]) -> np.ndarray:
        strategy = _ANY_PHASE[0]._replace(mirror=float(self.roughness < SMOOTH))
        log_variance = self._sample(np.array(chosen, np.int64), strategy)
        gains = np.log2(1 + np.exp(log_variance.ravel()) / self._noise**2)
        gains[list(chosen)] = np.nan
        return gains

    def _continuing(self, chosen: Sequence[int]) -> Strategy:
        if len(chosen) and self.roughness < SMOOTH:
            lean = np.mean(np.unravel_index(chosen, self.shape), axis=1) / self.shape - 0.5
            if lean.max() > 0.05:
                return _SMOOTH_PHASE[int(lean.argmax())]
        return _ANY_PHASE[0]

    def _strategies(self, budget: int, start: Sequence[int]) -> list[Strategy]:
        return _SMOOTH_PHASE + _ANY_PHASE if self.roughness < SMOOTH else _ANY_PHASE

    def _grow(self, start: Sequence[int], budget: int, strategy: Strategy, progress: Progress) -> list[int]:
        side = min(self._calibration_width(np.sqrt(budget / 2)), *self.shape)
        block = np.ravel_multi_index(np.ix_(*(centre_out(size)[:side] for size in self.shape)), self.shape)
        centre = nearest_points(radii(self.shape), min(_CALIBRATION_POINTS, budget // 4)).tolist()
        kept = list(dict.fromkeys([*start, *centre, *block.ravel().tolist()]))[:budget]
        points = np.full(budget, -1, np.int64)
        points[: len(kept)] = kept
        self._sample(points, strategy)
        return points.tolist()

    def _sample(self, points: np.ndarray, strategy: Strategy) -> np.ndarray:
        """The log variance (rows, cols) that the flat indices `points` leave. Each −1 becomes the best point."""
        log_variance = np.log(self._spectrum).astype(float, order="C")
        log_variance[self._padding] -= _IN_PADDING
        if strategy.half_axis is not None:
            side = np.moveaxis(log_variance, strategy.half_axis, 0)
            side[frequencies(len(side)) < -2] -= _WRONG_SIDE
        _choose(log_variance, _stencil(strategy.strength), strategy.mirror, points)
        return log_variance


def _stencil(strength: float) -> np.ndarray:
    """How far a sample lowers the log variance round it; the total is `strength`."""
    offsets = np.arange(-_REACH, _REACH + 1)
    squared = offsets[:, None] ** 2 + offsets**2
    falls = np.exp(-squared / (_REACH / 2) ** 2) / np.maximum(squared, 1) ** 0.75 * (squared > 0)
    return falls * (strength / falls.sum())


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
