"""Variable-density Poisson discs with an exact number of points."""

import numpy as np

from mrfviewer.core.jit import kernel
from mrfviewer.kspace.fourier import frequencies

_CALIBRATION_SIDE = 20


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
    order, spacing = np.concatenate([centre, rest]), (radius + 0.05) ** power
    spacing.flat[centre] = 0
    low, high = 0.0, 4 * np.sqrt(radius.size / count) / 0.3**power
    points = order
    for _ in range(12):
        scale = (low + high) / 2
        if len(thrown := order[_throw_darts(order, scale * spacing)]) >= count:
            low, points = scale, thrown
        else:
            high = scale
    return points[:count]


@kernel
def _throw_darts(order: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Which of the points, taken in `order`, lie outside the discs of those kept before."""
    rows, cols = spacing.shape
    covered, kept = np.zeros((rows, cols), np.bool_), np.zeros(len(order), np.bool_)
    for step in range(len(order)):
        row, col = divmod(order[step], cols)
        if covered[row, col] and spacing[row, col] > 0:
            continue
        kept[step], reach = True, int(spacing[row, col])
        for y in range(max(row - reach, 0), min(row + reach + 1, rows)):
            for x in range(max(col - reach, 0), min(col + reach + 1, cols)):
                covered[y, x] |= (y - row) ** 2 + (x - col) ** 2 < spacing[row, col] ** 2
    return kept
