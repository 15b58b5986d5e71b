"""The sparse prior's transform: an undecimated Haar frame on `planes`.

The finest level's details are the finite differences of total variation; the next level is the wavelet prior.
Weights are (4, rows, stride) per level: the symmetric matrix xx, yy, xy that multiplies a block's two
differences, and the factor of its diagonal detail.
"""

import numpy as np

from mrfviewer.core.jit import inline, kernel
from mrfviewer.core.lanes import WIDTH, Lanes, aligned_zeros, load, store
from mrfviewer.kspace.planes import wrap

LEVELS = 2
# Thresholds fall with the level as the details of noise do, and a little more.
_LEVEL_THRESHOLD = 0.35


class HaarFrame:
    """The work space and weights for images of one shape. `levels[0]` is the image to work on."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        _, rows, stride = shape
        self.levels = aligned_zeros(LEVELS + 1, *shape)
        self.weights = aligned_zeros(LEVELS, 4, rows, stride)
        self._moments = aligned_zeros(4, rows, stride)
        self._rows = aligned_zeros(8, stride + WIDTH)

    def analyse(self) -> None:
        for level in range(LEVELS):
            _coarsen(self.levels[level], 1 << level, self.levels[level + 1])

    def reweigh(self, threshold: float) -> None:
        """Set the weights to the shrinkage factors of a heavy-tailed prior at the analysed image.

        Details near one another share a covariance C (the structure tensor, as in Lefkimmiatis et al. 2015),
        and shrink by C (C + threshold²)⁻¹: hardly at all across an edge, and strongly along it.
        """
        for level in range(LEVELS):
            _second_moments(self.levels[level], 1 << level, self._moments)
            variance = (4 * threshold * _LEVEL_THRESHOLD**level) ** 2
            _shrinkage_factors(self._moments, variance, self.weights[level], self._rows)

    def soften(self, threshold: float) -> None:
        """Set the weights to soft thresholding of the analysed image's details, which is an L1 prior's step."""
        for level in range(LEVELS):
            _second_moments(self.levels[level], 1 << level, self._moments)
            sizes = np.sqrt(self._moments[[0, 1, 3]] + 1e-20)
            self.weights[level, [0, 1, 3]] = np.maximum(1 - 4 * threshold * 0.5**level / sizes, 0)

    def synthesise(self) -> np.ndarray:
        """The image of the coarsest level and the weighted details. It overwrites all levels but the first."""
        coarse, out = self.levels[LEVELS], self._moments[:2]
        for level in reversed(range(LEVELS)):
            _rebuild(self.levels[level], coarse, 1 << level, self.weights[level], out, self._rows)
            coarse, out = out, coarse
        return coarse

    def weighted_gram(self) -> np.ndarray:
        """BᵀWB times `levels[0]`, where B gives the `details` and W is the weights."""
        self.analyse()
        self.levels[LEVELS] = 0
        return self.synthesise()


def details(image: np.ndarray) -> np.ndarray:
    """B: the x, y and diagonal details (LEVELS, 3, rows, cols) of a plain, periodic image."""
    levels = []
    for level in range(LEVELS):
        right = np.roll(image, -(1 << level), 1)
        upper = np.stack([image + right, image - right]) / 4
        lower = np.roll(upper, -(1 << level), 1)
        (image, x), (y, diagonal) = upper + lower, upper - lower
        levels.append([x, y, diagonal])
    return np.array(levels)


def from_details(levels: np.ndarray) -> np.ndarray:
    """Bᵀ, the adjoint of `details`."""
    image = np.zeros_like(levels[0, 0])
    for level, (x, y, diagonal) in reversed(list(enumerate(levels))):
        sums, differences = np.stack([image, x]), np.stack([y, diagonal])
        left, right = (sums + differences + np.roll(sums - differences, 1 << level, 1)) / 4
        image = left + right + np.roll(left - right, 1 << level, 1)
    return image


@inline
def _block(image: np.ndarray, top: int, bottom: int, reach: int) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """Four times the mean and the x, y and diagonal details of a 2×2 block whose corners lie `reach` apart."""
    a, b, c, d = load(image, top), load(image, top + reach), load(image, bottom), load(image, bottom + reach)
    return (a + b) + (c + d), (a - b) + (c - d), (a + b) - (c + d), (a - b) - (c - d)


@kernel
def _coarsen(image: np.ndarray, reach: int, out: np.ndarray) -> None:
    _, rows, stride = image.shape
    for plane in range(2):
        for row in range(rows):
            top, bottom = (plane * rows + row) * stride, (plane * rows + (row + reach) % rows) * stride
            for col in range(0, stride - WIDTH, WIDTH):
                store(out, top + col, _block(image, top + col, bottom + col, reach)[0] * 0.25)
            wrap(out, top, stride)


@kernel
def _second_moments(image: np.ndarray, reach: int, out: np.ndarray) -> None:
    _, rows, stride = image.shape
    size = rows * stride
    for row in range(rows):
        below = ((row + reach) % rows - row) * stride
        for at in range(row * stride, (row + 1) * stride - WIDTH, WIDTH):
            _, xr, yr, dr = _block(image, at, at + below, reach)
            _, xi, yi, di = _block(image, size + at, size + at + below, reach)
            store(out, at, xr * xr + xi * xi)
            store(out, size + at, yr * yr + yi * yi)
            store(out, 2 * size + at, xr * yr + xi * yi)
            store(out, 3 * size + at, dr * dr + di * di)


@inline
def _binomial(array: np.ndarray, at: int, taps: tuple[int, int, int, int, int]) -> Lanes:
    outer = load(array, at + taps[0]) + load(array, at + taps[4])
    inner = load(array, at + taps[1]) + load(array, at + taps[3])
    return outer * 0.0625 + inner * 0.25 + load(array, at + taps[2]) * 0.375


@kernel
def _shrinkage_factors(moments: np.ndarray, variance: float, out: np.ndarray, work: np.ndarray) -> None:
    _, rows, stride = moments.shape
    size, cols, pitch = rows * stride, stride - WIDTH, work.shape[1]
    across = (WIDTH - 2, WIDTH - 1, WIDTH, WIDTH + 1, WIDTH + 2)
    for row in range(rows):
        above, below = (row - 1) % rows * stride, (row + 1) % rows * stride
        down = ((row - 2) % rows * stride, above, row * stride, below, (row + 2) % rows * stride)
        for moment in range(4):
            start = moment * pitch
            for col in range(0, cols, WIDTH):
                store(work, start + WIDTH + col, _binomial(moments, moment * size + col, down))
            store(work, start, load(work, start + cols))
            wrap(work, start + WIDTH, stride)
        for col in range(0, cols, WIDTH):
            xx, yy = _binomial(work, col, across), _binomial(work, pitch + col, across)
            xy, diagonal = _binomial(work, 2 * pitch + col, across), _binomial(work, 3 * pitch + col, across)
            # A little of an edge's energy in every direction keeps the matrix well conditioned.
            shared = (xx + yy) * 0.001 + variance
            scale = variance / ((xx + shared) * (yy + shared) - xy * xy)
            at = row * stride + col
            store(out, at, 1 - (yy + shared) * scale)
            store(out, size + at, 1 - (xx + shared) * scale)
            store(out, 2 * size + at, xy * scale)
            store(out, 3 * size + at, 1 - variance / (2 * diagonal + (xx + yy) * 0.03 + variance))


@kernel
def _rebuild(
    image: np.ndarray, coarse: np.ndarray, reach: int, weights: np.ndarray, out: np.ndarray, work: np.ndarray
) -> None:
    _, rows, stride = image.shape
    size, cols, pitch = rows * stride, stride - WIDTH, work.shape[1]
    out[:, :reach] = 0
    for row in range(rows):
        top, bottom = row * stride, (row + reach) % rows * stride
        for plane in range(2):
            first = 4 * plane * pitch
            for col in range(0, cols, WIDTH):
                at = top + col
                _, x, y, diagonal = _block(image, plane * size + at, plane * size + bottom + col, reach)
                xy = load(weights, 2 * size + at)
                x, y = load(weights, at) * x + xy * y, load(weights, size + at) * y + xy * x
                diagonal *= load(weights, 3 * size + at)
                mean = load(coarse, plane * size + at) * 4
                store(work, first + WIDTH + col, (mean + y) + (x + diagonal))
                store(work, first + WIDTH + col + pitch, (mean + y) - (x + diagonal))
                store(work, first + WIDTH + col + 2 * pitch, (mean - y) + (x - diagonal))
                store(work, first + WIDTH + col + 3 * pitch, (mean - y) - (x - diagonal))
            for right in (first + pitch, first + 3 * pitch):
                store(work, right, load(work, right + cols))
        for plane in range(2):
            for col in range(0, cols, WIDTH):
                at = 4 * plane * pitch + WIDTH + col
                upper = (load(work, at) + load(work, at + pitch - reach)) * 0.0625
                lower = (load(work, at + 2 * pitch) + load(work, at + 3 * pitch - reach)) * 0.0625
                here, below = plane * size + top + col, plane * size + bottom + col
                store(out, here, load(out, here) + upper)
                # Only a row that wraps round to the top has been written before.
                store(out, below, load(out, below) + lower if bottom < top else lower)
