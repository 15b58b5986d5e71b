"""Voxels of like tissue share a model's error, and do not share their noise."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mrfviewer.core.arrays import chi_square_median, energy

_MOST_LIKES = 32
# Interpolation and filters correlate the noise of voxels up to this many apart.
_ADJACENT = 2
# A shared residual counts by what it exceeds this many of its standard errors.
_STANDARD_ERRORS = 4
_PLANE_VOXELS = 16
_NOISE_VOXELS = 128


@dataclass(frozen=True, eq=False)
class Residuals:
    """The `fitted` signals (n, D) of some voxels at `places` (n, 3), and the `misses` (n, D) that the fit leaves.

    The model has `size` parameters beside the scale.
    """

    places: np.ndarray
    fitted: np.ndarray
    misses: np.ndarray
    size: int

    @cached_property
    def measured(self) -> np.ndarray:
        return self.fitted + self.misses

    @cached_property
    def freedom(self) -> int:
        """Of one voxel's misses."""
        return (1 + np.iscomplexobj(self.misses)) * (self.misses.shape[1] - self.size - 1)

    @cached_property
    def typical_miss(self) -> float:
        """As a share of the signal."""
        return float(np.sqrt(np.median(energy(self._relative_misses))))

    @cached_property
    def shared_error(self) -> float:
        """The mean residual of like voxels as a share of their signal, in the typical tissue, less what chance gives.

        The product of two voxels' residuals is on average the square of what they share, whatever their noise.
        """
        count = len(self.fitted)
        if count < 2:
            return 0.0
        fitted = _unit(self.fitted)
        overlaps = fitted @ fitted.conj().T
        likes = self._likes(np.abs(overlaps), int(np.clip(count // 8, 1, _MOST_LIKES)))
        products = self._relative_misses @ self._relative_misses.conj().T
        # Each voxel has a phase of its own, which its fit shows.
        turns = np.sign(np.take_along_axis(overlaps, likes, axis=1)).conj()
        shared = (np.take_along_axis(products, likes, axis=1) * turns).real.mean(axis=1)
        typical = float(np.median(shared[likes].mean(axis=1)))
        chance = self.typical_miss**2 / np.sqrt(max(self.freedom, 1) * likes.size / 2)
        if typical < _STANDARD_ERRORS * chance:
            return 0.0
        return float(np.sqrt(typical))

    def error_beyond(self, sds: np.ndarray) -> float:
        """The typical voxel's miss beyond what noise of `sds` (n,) could leave, as a share of its signal."""
        freedom = max(self.freedom, 1)
        most = sds**2 * (freedom + _STANDARD_ERRORS * np.sqrt(2 * freedom))
        return float(np.sqrt(max(np.median((energy(self.misses) - most) / energy(self.measured)), 0)))

    def noise_over(self, sds: np.ndarray) -> float | None:
        """The noise as a multiple of `sds` (n,), by each voxel's distance from the plane through its likes.

        No fit enters it. None if there are too few voxels or samples to tell.
        """
        if self.freedom < 1 or len(self.fitted) <= _PLANE_VOXELS:
            return None
        dimensions = self.size + 1
        some = slice(None, None, 1 + len(self.measured) // _NOISE_VOXELS)
        # Likes are chosen along the directions in which tissues differ, so that they are not chosen for like noise.
        leading = np.linalg.svd(_unit(self.measured[some]), full_matrices=False).Vh[:dimensions]
        coordinates = self.measured @ leading.conj().T
        rest = self.measured - coordinates @ leading
        directions = _unit(coordinates)
        likes = self._likes(np.abs(directions @ directions.conj().T), _PLANE_VOXELS)[some]
        weights = coordinates[some, None] @ np.linalg.pinv(coordinates[likes], rtol=1e-4)
        distances = energy(rest[some] - (weights @ rest[likes])[:, 0])
        # The plane has noise of its own.
        expected = self.freedom * chi_square_median(self.freedom) * (1 + energy(weights)[:, 0])
        return float(np.sqrt(np.median(distances / sds[some] ** 2 / expected)))

    @cached_property
    def _relative_misses(self) -> np.ndarray:
        return self.misses / np.linalg.norm(self.measured, axis=1, keepdims=True)

    def _likes(self, likeness: np.ndarray, count: int) -> np.ndarray:
        """For each voxel, the `count` others of highest `likeness` (n, n), from 0 to 1. Adjacent ones come last."""
        adjacent = np.ones(likeness.shape, bool)
        for coordinate in self.places.T.astype(np.int32):
            adjacent &= np.abs(coordinate[:, None] - coordinate) <= _ADJACENT
        ranks = adjacent - likeness
        np.fill_diagonal(ranks, np.inf)
        return np.argpartition(ranks, count - 1, axis=1)[:, :count]


def _unit(signals: np.ndarray) -> np.ndarray:
    return signals / np.maximum(np.linalg.norm(signals, axis=1, keepdims=True), np.float32(1e-30))
