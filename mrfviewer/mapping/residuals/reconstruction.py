"""The error of another program's reconstruction from undersampled k-space, of which a residual shows only part.

A prior removes the residual along with the noise, and aliasing falls on some coefficients far more than on others.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtri

from mrfviewer.core.arrays import energy
from mrfviewer.core.parallel import chunks, run
from mrfviewer.mapping.residuals.undersampling import slices_of

# Tissues differ mostly in this many coefficients.
LEADING = 5
# A reconstruction gets this share of the difference between adjacent voxels wrong.
_LOST_DETAIL = 0.25
# Aliasing has heavy tails, so its SD is read where the intervals end.
_LEVEL = 0.9
# Signal below this many times the background's, and below this share of the tissue's, is aliasing.
_OVER_BACKGROUND = 3
_FAINTEST_TISSUE = 0.2


@dataclass(frozen=True, eq=False)
class Structure:
    """Each voxel's signal `sizes` (voxels,), and its `detail`: the mean squared distance to adjacent tissues."""

    sizes: np.ndarray
    detail: np.ndarray

    @classmethod
    def of(cls, table: np.ndarray, basis: np.ndarray, grid: tuple[int, ...]) -> Self:
        """Of a series' `table` (voxels, D), by its leading coefficients in `basis` (D, r)."""
        images = slices_of(table, grid)
        leading = basis[:, :LEADING].conj().astype(np.result_type(basis, table, np.float32))
        found = cls(np.zeros(len(table), np.float32), np.zeros(len(table), np.float32))

        def fill(part: slice) -> None:
            with np.errstate(invalid="ignore", over="ignore"):
                coefficients = np.nan_to_num(np.tensordot(images[part], leading, 1), posinf=0, neginf=0)
            slices_of(found.sizes, grid)[part, :, :, 0] = np.sqrt(energy(coefficients))
            slices_of(found.detail, grid)[part, :, :, 0] = _detail(coefficients)

        run(fill, chunks(len(images), 1))
        return found

    def is_bright(self, sample: np.ndarray) -> np.ndarray:
        """Which of a `sample` that is partly aliasing are surely tissue."""
        return self.sizes[sample] >= self._ceiling(sample)

    def faintest_tissue(self, sample: np.ndarray) -> float:
        """The size below which a voxel is aliasing, given a `sample` that is mostly tissue."""
        ceiling = self._ceiling(sample)
        some = self.sizes[:: (1 + len(self.sizes) // 10_000) | 1]
        background = some[(some > 0) & (some < ceiling)]
        return min(_OVER_BACKGROUND * float(np.median(background)), ceiling) if len(background) > len(some) / 10 else 0

    def _ceiling(self, sample: np.ndarray) -> float:
        return _FAINTEST_TISSUE * float(np.quantile(self.sizes[sample], 0.9))


@dataclass(frozen=True, eq=False)
class Reconstruction:
    """Voxels of a size up to `faintest` are background. `errors` (n, D) are examples, in the series' own samples.

    It is `aliased` if it holds frames, each from a part of k-space, and not coefficients.
    """

    structure: Structure
    faintest: float
    errors: np.ndarray | None
    aliased: bool

    def is_tissue(self, voxels: np.ndarray) -> np.ndarray:
        return self.structure.sizes[voxels] > self.faintest

    def noise(self, voxels: np.ndarray, basis: np.ndarray, plain_sds: np.ndarray) -> np.ndarray:
        """The SDs (n, r) of coefficients in `basis` (D, r), whose residual suggests white noise of `plain_sds` (n, 1)."""
        sds = np.broadcast_to(plain_sds, (len(plain_sds), basis.shape[1]))
        if self.errors is not None:
            # Far less aliasing reaches a coefficient than a frame.
            sds = self._coefficient_sds(basis) if self.aliased else np.maximum(self._coefficient_sds(basis), sds)
        # Each of two voxels brings both parts of every coefficient's noise into their distance.
        from_noise = 4 * energy(sds[..., 1:LEADING])
        detail = np.maximum(self.structure.detail[voxels] - from_noise, 0)
        return np.sqrt(sds**2 + _LOST_DETAIL**2 * detail[:, None], dtype=np.float32)

    def _coefficient_sds(self, basis: np.ndarray) -> np.ndarray:
        errors = self.errors @ basis.conj()
        sds = np.quantile(np.abs(errors), _LEVEL, axis=0) / ndtri((1 + _LEVEL) / 2)
        # Fits take the errors as independent, so they are widened to cover the direction in which they add up most.
        leading = errors[:, 1:LEADING] / np.linalg.norm(errors[:, 1:LEADING], axis=0)
        sds *= np.linalg.norm(leading, 2)
        # The first coefficient's error has gone into the voxel's phase.
        sds[0] = sds[:LEADING].max()
        return sds


def _detail(slices: np.ndarray) -> np.ndarray:
    """(z, x, y), for `slices` (z, x, y, r). Voxels that differ only in scale and phase are the same tissue."""
    detail = np.zeros(slices.shape[:3], np.float32)
    energies = energy(slices)
    for first, second in ((np.s_[:, 1:], np.s_[:, :-1]), (np.s_[:, :, 1:], np.s_[:, :, :-1])):
        brighter = np.maximum(energies[first], energies[second])
        along = np.abs(np.vecdot(slices[first], slices[second])) / np.sqrt(brighter + np.finfo(np.float32).tiny)
        distances = np.maximum(np.minimum(energies[first], energies[second]) - along**2, 0)
        detail[first] += distances / 4
        detail[second] += distances / 4
    return detail
