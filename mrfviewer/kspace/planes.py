"""Complex images as the kernels hold them: (2, rows, stride) float32, real plane first.

A row is padded to whole lanes, and ends in one more lane that repeats its start for periodic neighbours.
"""

from typing import Protocol

import numpy as np

from mrfviewer.core.jit import inline
from mrfviewer.core.lanes import WIDTH, aligned_zeros, load, store


class Sampling(Protocol):
    """A measurement X, as the solvers use it. No eigenvalue of XᴴX is above 1."""

    def replace(self, planes: np.ndarray, measured: np.ndarray) -> None:
        """planes ← planes − XᴴX planes + measured, which gives it the samples of that zero-filled image."""

    def noise_image(self, random: np.random.Generator) -> np.ndarray:
        """Xᴴ times `white_noise`, as planes."""


def white_noise(random: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """Complex noise whose two parts each have a variance of 1."""
    return random.standard_normal((*shape, 2), np.float32).view(np.complex64)[..., 0]


def to_planes(image: np.ndarray) -> np.ndarray:
    rows, cols = image.shape
    planes = aligned_zeros(2, rows, cols + -cols % WIDTH + WIDTH)
    planes[0, :, :cols], planes[1, :, :cols] = image.real, image.imag
    return planes


def from_planes(planes: np.ndarray, cols: int) -> np.ndarray:
    image = np.empty((planes.shape[1], cols), np.complex64)
    image.real, image.imag = planes[:, :, :cols]
    return image


@inline
def wrap(array: np.ndarray, start: int, stride: int) -> None:
    """Refresh the last lane of the row that begins at flat index `start`."""
    store(array, start + stride - WIDTH, load(array, start))
