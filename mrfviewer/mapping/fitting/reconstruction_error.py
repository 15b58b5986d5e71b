"""How far the error of a reconstruction moves each voxel's estimates, from fitting draws of it (Rubin 1987)."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import ndimage

from mrfviewer.core.intervals import widened_quantiles
from mrfviewer.inference.mixture import Mixture
from mrfviewer.inference.warp import HALF_BOX
from mrfviewer.mapping.models.model import LEVELS, Estimates

# Draws follow a prior that was learnt from the same samples, and so vary less than the real errors, by this factor.
_SHORTFALL = 1.4
_TINY = np.float32(1e-30)


@dataclass(frozen=True, eq=False)
class ReconstructionError:
    """`variances` (voxels, parameters) are of log(value + floor) where a parameter has one of `floors`, not NaN.

    No interval grows past the `ends` (parameters, 2) of the model's range.
    """

    variances: np.ndarray
    floors: np.ndarray
    ends: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, moved: Iterable[np.ndarray], in_logs: np.ndarray, ends: np.ndarray) -> Self:
        """From the estimates (x, y, z, parameters) of the images, and those of each draw."""
        # A floor keeps the logarithm of a value that can be zero, such as BVf, finite.
        floors = np.where(in_logs, np.where(ends[:, 0] > 0, 0, 0.1 * np.nanmedian(values, axis=(0, 1, 2))), np.nan)
        axis = cls(np.empty(0), floors.astype(np.float32), ends)
        squares = np.square([axis._there(each) - axis._there(values) for each in moved])
        known = np.isfinite(squares)
        # A few draws give a rough mean, so neighbours in the slice lend theirs.
        sums = np.where(known, squares, 0).sum(axis=0), known.sum(axis=0, dtype=np.float32)
        total, count = (ndimage.gaussian_filter(each, (0.7, 0.7, 0, 0)) for each in sums)
        variances = _SHORTFALL * total / np.maximum(count, np.float32(1e-6))
        return cls(variances.reshape(-1, len(floors), order="F"), axis.floors, ends)

    def estimates(self, found: Estimates, voxels: np.ndarray) -> Estimates:
        variances = self.variances[voxels]
        low, high = (
            self._widened(*each, found.value, variances) for each in zip((found.p05, found.p95), LEVELS, strict=True)
        )
        added = variances * np.where(np.isnan(self.floors), 1, found.value + self.floors) ** 2
        sd = np.sqrt(found.sd**2 + added)
        confidence = np.maximum(1 - (1 - found.confidence) * sd / np.maximum(found.sd, _TINY), 0)
        noise_sd = np.sqrt(found.noisesd**2 + added)
        return found._replace(sd=sd, p05=low, p95=high, confidence=confidence, noisesd=noise_sd)

    def quantiles(self, column: int, found: dict[float, np.ndarray], voxels: np.ndarray) -> dict[float, np.ndarray]:
        """Of one parameter. The levels include the median."""
        one = ReconstructionError(self.variances[voxels, column], self.floors[column], self.ends[column])
        return {level: one._widened(values, level, found[0.5], one.variances) for level, values in found.items()}

    def mixture(self, given: Mixture, means: np.ndarray, voxel: int) -> Mixture:
        """One voxel's, whose posterior has these `means` (parameters,)."""
        assert given.warp
        sds = np.sqrt(self.variances[voxel])
        below, above = (self._back(self._there(means) + each) for each in (-sds, sds))
        covariances = given.covariances.copy()
        for column in range(min(len(means), covariances.shape[1], len(given.warp.values))):
            reach = given.warp.rank(column, above[column]) - given.warp.rank(column, below[column])
            covariances[:, column, column] += (HALF_BOX * reach) ** 2
        return replace(given, covariances=covariances)

    def _widened(self, quantiles: np.ndarray, level: float, centres: np.ndarray, variances: np.ndarray) -> np.ndarray:
        reached = widened_quantiles(self._there(quantiles), self._there(centres), level, variances)
        least, most = np.minimum(quantiles, self.ends[..., 0]), np.maximum(quantiles, self.ends[..., 1])
        return np.clip(self._back(reached), least, most)

    def _back(self, places: np.ndarray) -> np.ndarray:
        in_logs = ~np.isnan(self.floors)
        return np.where(in_logs, np.exp(places * in_logs) - self.floors, places)

    def _there(self, values: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(self.floors), values, np.log(np.maximum(values + self.floors, _TINY)))
