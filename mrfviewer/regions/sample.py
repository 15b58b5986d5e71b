"""The median, the mean and the share beyond a level of one map's true values in one region."""

from dataclasses import replace
from functools import cache, cached_property
from math import hypot, sqrt

import numpy as np
from scipy.special import ndtr, ndtri

from mrfviewer.regions.errors import MapErrors, Voxels
from mrfviewer.regions.intervals import Figure

# A larger region's errors are drawn for this many of its voxels, and scaled.
_MOST_VOXELS = 512
_DRAWS = 128
# The errors' variance is itself known to about this share.
_VARIANCE_DOUBT = 0.1


@cache
def _deviates() -> np.ndarray:
    """Standard normal (draws, voxels), in opposite pairs. They are fixed, so that a figure is the same each time."""
    half = np.random.default_rng(0).standard_normal((_DRAWS // 2, _MOST_VOXELS), np.float32)
    return np.vstack([half, -half])


class Sample:
    """One map in at least one voxel, where it has a value."""

    def __init__(self, errors: MapErrors, voxels: Voxels) -> None:
        self.map_errors = errors
        self.values = errors.estimate[voxels]
        self.count = len(self.values)
        # Evenly spaced ranks keep the shape of the region's histogram.
        some = min(self.count, _MOST_VOXELS)
        chosen = np.argsort(self.values)[((np.arange(some) + 0.5) * self.count / some).astype(int)]
        self.errors = errors.of_region(voxels)
        self._scaled = errors.scaled(self.values[chosen])
        self._own = np.hypot(self.errors.own_noise, self.errors.own_tissue)[chosen]
        self._relative = errors.relative

    def median(self) -> Figure:
        value = float(np.median(self.values))
        medians = np.median(self._scaled + self._own * _deviates()[:, : len(self._own)], axis=1)
        sd = float(medians.std())
        # Errors blur a lopsided histogram, which moves its median. Blurring it once more shows how far.
        moved = abs(float(medians.mean() - np.median(self._scaled)))
        # In a uniform region the errors have already spread the values, and spreading them again overstates the SD.
        overstated = 1 + 0.15 * self._share_of_error
        return self._figure(value, sd * sqrt(len(self._own) / self.count) / overstated, max(moved - sd, 0))

    def mean(self) -> Figure:
        value = float(self.values.mean(dtype=float))
        weights = np.exp(self._scaled - self._scaled.max()) if self._relative else np.ones_like(self._scaled)
        sd = float(np.sqrt(np.mean((weights * self._own) ** 2) / self.count) / weights.mean())
        # Relative errors raise a mean by half their variance.
        raised = float(np.average(self._own**2, weights=weights)) / 2 if self._relative else 0.0
        return self._figure(value, sd, raised)

    def share_above(self, level: float) -> Figure:
        """In percent, for a `level` in the map's unit.

        Counting estimates would count their errors too. So each voxel is first drawn towards the region's mean, as
        far as errors explain the region's spread.
        """
        if self._relative and level <= 0:
            return Figure(100, 100, 100, 0, 0, 0)
        scaled_level = float(np.log(level)) if self._relative else level
        random = np.random.default_rng(0)
        grid = ndtri((np.arange(2 * _DRAWS) + 0.5) / (2 * _DRAWS)).astype(np.float32)
        spread, luck, noise, tissue, scan = (random.permutation(grid)[:, None] for _ in range(5))
        error_variance = np.mean(self._own**2)
        # A few voxels leave their own spread in doubt.
        variance = self._scaled.var() * np.exp(spread * sqrt(2 / max(self._independent - 1, 1)))
        explained = error_variance * np.exp(_VARIANCE_DOUBT * random.permutation(grid)[:, None])
        true_variance = np.maximum(variance - explained, error_variance / self._independent)
        kept = true_variance / np.maximum(true_variance + self._own**2, 1e-30)
        centre = self._scaled.mean()
        # Errors that are alike in neighbours move the voxels together, whatever is kept of them.
        together = max(1 / self._independent - 1 / self.count, 0)
        centre_sd = np.sqrt(error_variance * ((1 - kept) ** 2 / self.count + together))
        means = centre + kept * (self._scaled - centre) + centre_sd * random.permutation(grid)[:, None]
        sds = np.maximum(np.sqrt(kept) * self._own, 1e-12)
        shifts = (
            noise * self.errors.shared_noise,
            tissue * self.errors.shared_tissue,
            scan * self.map_errors.of_scan(level),
        )

        def shares(shift: np.ndarray | float) -> np.ndarray:
            chances = ndtr((means + shift - scaled_level) / sds)
            scatter = np.sqrt(np.mean(chances * (1 - chances), axis=1) / self.count)
            return 100 * np.clip(chances.mean(axis=1) + scatter * luck[:, 0], 0, 1)

        draws = shares(sum(shifts))
        still = shares(0.0)
        low, high = np.quantile(draws, [0.05, 0.95]).tolist()
        value = float(np.clip(still.mean(), low, high))
        of_tissue, of_scan = (float((shares(shift) - still).std()) for shift in shifts[1:])
        return Figure(value, low, high, float(shares(shifts[0]).std()), of_tissue, of_scan)

    def share_below(self, level: float) -> Figure:
        above = self.share_above(level)
        return replace(above, value=100 - above.value, low=100 - above.high, high=100 - above.low, scan=-above.scan)

    @property
    def _independent(self) -> float:
        """About how many voxels with independent errors the region is worth."""
        alike = 1 + self._share_of_noise * (self.errors.neighbours - 1)
        return self.count / alike

    @cached_property
    def _share_of_noise(self) -> float:
        """In the variance of the voxels' own errors."""
        noise, tissue = (float(np.median(each)) for each in self.errors[:2])
        return noise**2 / (noise**2 + tissue**2) if noise else 0.0

    @property
    def _share_of_error(self) -> float:
        """In the variance of the region's values."""
        return min(float(np.median(self._own)) ** 2 / max(float(self._scaled.var()), 1e-30), 1) * (self.count > 2)

    def _figure(self, value: float, own_sd: float, bias: float) -> Figure:
        """`own_sd` is what would be left of the voxels' own errors if they were independent."""
        own = hypot(own_sd, bias)
        alike = float(np.median(self.errors.own_noise)) * sqrt((self.errors.neighbours - 1) / self.count)
        noise = hypot(own * sqrt(self._share_of_noise), alike, self.errors.shared_noise)
        tissue = hypot(own * sqrt(1 - self._share_of_noise), self.errors.shared_tissue)
        if self._relative and value <= 0:
            return Figure(value)
        return Figure.of(value, noise, tissue, self.map_errors.of_scan(value), self._relative)
