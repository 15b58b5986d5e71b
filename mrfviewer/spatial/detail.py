"""The detail of an image, by which it is registered."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import fft, ndimage

# The SDs, in voxels, of the two Gaussians whose difference is the detail.
_BAND = (0.7, 2.0)
# Contrast darkens the vessels on the brain's surface, which looks like a shift inwards. This much is left out.
_SURFACE_VOXELS = 3
_LEAST_SIZE = 8
# Unrelated anatomy correlates with an SD of 0.02 to 0.05, and unrelated stripes with one of 0.2 to 0.4.
_MOST_CHANCE = 0.15


def has_signal(image: np.ndarray) -> np.ndarray:
    """Masked scans mark their background by NaN or by zeros, which interpolation may have left not quite zero."""
    sizes = np.abs(np.where(np.isfinite(image), image, 0))
    some = sizes.ravel("K")[:: (1 + sizes.size // 20_000) | 1]
    some = some[some > 0]
    return sizes > (1e-3 * np.quantile(some, 0.9) if len(some) else 0)


def fine_axes(grid: tuple[int, ...], spacing_mm: np.ndarray) -> np.ndarray:
    """Which axes (3,) are not those of thick or few slices."""
    long = np.array(grid) >= _LEAST_SIZE
    return long & (spacing_mm < 2 * spacing_mm[long].min(initial=np.inf))


@dataclass(frozen=True, eq=False)
class Detail:
    """One scan's `images` (x, y, z) of several contrasts, zero where not `valid`, to filter along `fine` axes (3,).

    The first image shows best where tissue is, and the last its anatomy.
    """

    images: list[np.ndarray]
    valid: np.ndarray
    fine: np.ndarray

    @classmethod
    def of(cls, images: Sequence[np.ndarray], fine: np.ndarray) -> Self:
        valid = has_signal(images[0])
        for image in images[1:]:
            valid &= np.isfinite(image)
        # One scale for all, so that squares stay within float32.
        scale = np.abs(images[0][valid]).max(initial=1e-30)
        return cls([(np.where(valid, image, 0) / scale).astype(np.float32) for image in images], valid, fine)

    @cached_property
    def finest(self) -> np.ndarray:
        """Every image (contrasts, x, y, z) less its local mean. It holds for `inner` voxels only."""
        finest = np.empty((len(self.images), *self.valid.shape), np.float32, order="F")
        for target, image in zip(finest, self.images, strict=True):
            target[...] = image - self._over_neighbours(image, np.add) / np.float32(3 ** self.fine.sum())
        return finest

    @cached_property
    def broad(self) -> np.ndarray:
        """The band-passed anatomy (1, x, y, z), without the edge of its mask."""
        weights = self.valid.astype(np.float32)
        sharp, blurred = (
            self._smoothed(self.images[-1], width) / np.maximum(self._smoothed(weights, width), 1e-3) for width in _BAND
        )
        return np.asfortranarray((sharp - blurred) * weights)[None]

    @cached_property
    def tissue(self) -> np.ndarray:
        image = self.images[0]
        return image > 0.3 * np.sum(image**2) / max(np.abs(image).sum(), 1e-30)

    @cached_property
    def inner(self) -> np.ndarray:
        """The voxels well inside the mask."""
        inner = self.valid
        for _ in range(_SURFACE_VOXELS):
            inner = self._over_neighbours(inner, np.logical_and)
        return inner

    def limited(self) -> np.ndarray:
        """The broad detail (x, y, z) of tissue, softly limited so that a few dark vessels cannot lead."""
        values = self.broad[0] * self.tissue
        size = np.sqrt(np.sum(values**2) / max(self.tissue.sum(), 1))
        return np.tanh(values / np.float32(2 * size + 1e-30))

    def reduced(self, factors: np.ndarray) -> Self:
        """With blocks of `factors` (3,) voxels averaged, and the first and last images only."""
        if (factors == 1).all():
            return self
        sums = [self.valid.astype(np.float32), self.images[0], self.images[-1]]
        for axis, factor in enumerate(factors):
            stop = self.valid.shape[axis] // factor * factor
            parts = [(slice(None),) * axis + (slice(start, stop, factor),) for start in range(factor)]
            sums = [np.sum([each[part] for part in parts], axis=0) for each in sums]
        valid = sums[0] > factors.prod() / 2
        return type(self)([valid * each / np.maximum(sums[0], 1) for each in sums[1:]], valid, self.fine)

    def structure(self, average: Callable[[np.ndarray], Any] = np.mean) -> float:
        """The share of the inner tissue's detail, in variance, that unrelated voxels would not give.

        With a low quantile as its `average`, it is what remains away from a few strong edges.
        """
        chosen = self.inner & self.tissue
        if chosen.sum() < 100:
            return 0.0
        impulse = np.zeros(np.where(self.fine, 21, 1), np.float32)
        impulse[tuple(np.array(impulse.shape) // 2)] = 1
        sharp, blurred = (self._smoothed(impulse, width) for width in _BAND)
        # The finest pattern, a chequerboard, holds the least anatomy.
        chequered = self.images[-1]
        for axis in np.flatnonzero(self.fine):
            chequered = ndimage.correlate1d(chequered, np.array([1, -2, 1]) / np.sqrt(6), axis)
        unrelated = average(chequered[chosen] ** 2) * np.sum((sharp - blurred) ** 2)
        power = average(self.broad[0][chosen] ** 2)
        rounding = np.mean(1e-3 * self.images[-1][chosen]) ** 2
        return float(max(0, 1 - (unrelated + rounding) / (power + 1e-30)))

    def _over_neighbours(self, image: np.ndarray, combine: np.ufunc) -> np.ndarray:
        """Each voxel combined with those that touch it along the fine axes; zero on the faces."""
        for axis in np.flatnonzero(self.fine):
            source = np.moveaxis(image, axis, 0)
            image = np.zeros_like(image)
            target = np.moveaxis(image, axis, 0)[1:-1]
            combine(source[:-2], source[2:], out=target)
            combine(target, source[1:-1], out=target)
        return image

    def _smoothed(self, image: np.ndarray, width: float) -> np.ndarray:
        return ndimage.gaussian_filter(image, width * self.fine, truncate=2.5)


def match_by_chance(first: Detail, second: Detail) -> bool:
    """Whether their voxels repeat so few features, as stripes do, that any match may be chance (Bartlett, 1935)."""
    powers = [np.abs(fft.fftn(each.limited())) ** 2 for each in (first, second)]
    one, other = (each / (each.mean() + 1e-30) for each in powers)
    return bool(np.mean(one * other) > _MOST_CHANCE**2 * first.tissue.sum())


def least_match(voxels: float, floor: float = 0.2) -> float:
    """Smoothing leaves about one independent value in six; a chance correlation stays within five of their SDs."""
    return max(floor, 5 / np.sqrt(max(voxels, 1) / 6))
