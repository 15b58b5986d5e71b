"""A scan's noise SD, which may vary across the image."""

from itertools import combinations_with_replacement

import numpy as np
from numpy.typing import ArrayLike

from mrfviewer.core.errors import InputError

# A pattern weaker than this, in log SD, is not worth telling from chance.
_LEAST_PATTERN = 0.06


class NoiseMap:
    def __init__(self, sds: ArrayLike, grid: tuple[int, ...]) -> None:
        self._sds = np.asarray(sds, np.float32)
        self._grid = grid
        self._samples = self._sds.shape[3] if self._sds.ndim == 4 else 1
        self.differs_by_sample = self._samples > 1
        if not np.all(self._sds > 0):
            raise InputError("A noise SD has to be above zero.")
        self.typical = float(np.median(self._sds.ravel("K")[:: (1 + self._sds.size // 10_000) | 1]))

    @property
    def fold(self) -> float:
        """The largest SD over the smallest."""
        return float(self._sds.max() / self._sds.min())

    def at(self, voxels: np.ndarray) -> np.ndarray:
        """(1, 1), (n, 1) or, if it `differs_by_sample`, (n, samples), for indices in Fortran order."""
        if self._sds.size == 1:
            return self._sds.reshape(1, 1)
        return np.broadcast_to(self._sds, (*self._grid, self._samples))[np.unravel_index(voxels, self._grid, "F")]

    def scaled(self, factor: float) -> "NoiseMap":
        return NoiseMap(self._sds * factor, self._grid)

    def evened(self) -> "NoiseMap":
        return NoiseMap(self.typical, self._grid)


def noise_ceiling(magnitudes: np.ndarray, averaged: int) -> float:
    """What a mean of `averaged` frames of background stays below, if most of `magnitudes` (n, T) are that; else 0.

    Unlike tissue, background is on average the same in every frame, and scatters by a good share of its level.
    """
    magnitudes = magnitudes[np.isfinite(magnitudes).all(axis=1)].astype(float)
    darker = magnitudes[np.argsort(magnitudes.mean(axis=1))[: len(magnitudes) // 2]]
    if len(darker) < 100:
        return 0
    level, scatter = darker.mean(), np.sqrt(darker.var(axis=1, ddof=1).mean())
    flat = darker.mean(axis=0).std() < 0.02 * level + 2 * scatter / np.sqrt(len(darker))
    return float(level + 7 * scatter / np.sqrt(averaged)) if flat and scatter > 0.1 * level else 0


def noise_pattern(
    voxels: np.ndarray, sds: np.ndarray, grid: tuple[int, ...], least: float = _LEAST_PATTERN
) -> np.ndarray:
    """How the noise varies, (x, y, z, 1) with a median of one, from rough `sds` at some `voxels`; or plain one.

    Its logarithm is a robust quadratic: enough for parallel imaging and bias correction, and too stiff to follow
    a lesion that merely fits badly. One whose logarithm has an SD below `least` is ignored.
    """
    usable = np.isfinite(sds) & (sds > 0)
    if usable.sum() < 200:
        return np.ones((1, 1, 1, 1), np.float32)
    logs, places = np.log(sds[usable]), np.unravel_index(voxels[usable], grid, "F")
    # Beyond the voxels, as on other slices than theirs, the pattern stays as it is at their edge.
    axes = [np.linspace(-1, 1, size, dtype=np.float32) for size in grid]
    axes = [axis.clip(axis[place.min()], axis[place.max()]) for axis, place in zip(axes, places, strict=True)]

    def terms(coordinates: list[np.ndarray]) -> list[np.ndarray]:
        return [
            first * second for first, second in combinations_with_replacement([np.ones(1, np.float32), *coordinates], 2)
        ]

    design = np.column_stack(
        np.broadcast_arrays(*terms([axis[place] for axis, place in zip(axes, places, strict=True)]))
    )
    misses = logs - np.median(logs)
    for _ in range(6):
        scatter = 1.48 * np.median(np.abs(misses)) + 1e-6
        roots = (1 + (misses / (2 * scatter)) ** 4) ** -0.5
        factors = np.linalg.lstsq(design * roots[:, None], logs * roots, rcond=1e-4)[0]
        misses = logs - design @ factors
    fitted = design @ factors
    if fitted.std() < least + 2 * scatter * np.sqrt(design.shape[1] / len(logs)):
        return np.ones((1, 1, 1, 1), np.float32)
    field = sum(np.float32(factor) * term for factor, term in zip(factors, terms(list(np.ix_(*axes))), strict=True))
    return np.exp(np.clip(field, fitted.min(), fitted.max()) - np.median(fitted), dtype=np.float32)[..., None]
