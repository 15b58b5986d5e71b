"""The error of another program's reconstruction from undersampled k-space, of which a residual shows only part.

A prior removes the residual along with the noise, and aliasing falls on some coefficients far more than on others.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtri

from mrfviewer.core.arrays import energy
from mrfviewer.core.parallel import chunks, run
from mrfviewer.core.progress import silent

# Tissues differ mostly in this many coefficients.
LEADING = 5
# A reconstruction gets this share of the difference between adjacent voxels wrong.
_LOST_DETAIL = 0.25
# Aliasing has heavy tails, so its SD is read where the intervals end.
_LEVEL = 0.9
# Signal below this many times the background's, and below this share of the tissue's, is aliasing.
_OVER_BACKGROUND = 3
_FAINTEST_TISSUE = 0.2
_CHUNK_VOXELS = 2**16


@dataclass(frozen=True, eq=False)
class Structure:
    """Each voxel's signal `sizes` (voxels,), and its `detail`: the mean squared distance to adjacent tissues."""

    sizes: np.ndarray
    detail: np.ndarray

    @classmethod
    def of(cls, coefficients: np.ndarray, grid: tuple[int, ...]) -> Self:
        """From leading `coefficients` (voxels, r), with the voxels in Fortran order."""
        images = coefficients.reshape(*grid, -1, order="F")
        sizes = np.zeros(grid, np.float32, order="F")
        detail = np.zeros_like(sizes)
        across = 2 - int(np.argmin(grid[::-1])) if min(grid) == 1 else 2

        def fill(part: slice) -> None:
            slab = np.nan_to_num(np.moveaxis(images, across, 0)[part], posinf=0, neginf=0)
            np.moveaxis(sizes, across, 0)[part] = np.sqrt(energy(slab))
            np.moveaxis(detail, across, 0)[part] = _detail(slab)

        run(fill, chunks(grid[across], 1 + _CHUNK_VOXELS * grid[across] // sizes.size), silent, "")
        return cls(sizes.ravel("F"), detail.ravel("F"))

    def faintest_tissue(self, sample: np.ndarray) -> float:
        """The size below which a voxel is aliasing, given a `sample` that is mostly tissue."""
        ceiling = _FAINTEST_TISSUE * float(np.quantile(self.sizes[sample], 0.75))
        some = self.sizes[:: (1 + len(self.sizes) // 10_000) | 1]
        background = some[(some > 0) & (some < ceiling)]
        return min(_OVER_BACKGROUND * float(np.median(background)), ceiling) if len(background) > len(some) / 10 else 0


@dataclass(frozen=True, eq=False)
class Reconstruction:
    """Voxels of a size up to `faintest` are background. `errors` (n, D) are examples, in the series' own samples."""

    structure: Structure
    faintest: float
    errors: np.ndarray | None

    def is_tissue(self, voxels: np.ndarray) -> np.ndarray:
        return self.structure.sizes[voxels] > self.faintest

    def coefficient_sds(self, basis: np.ndarray) -> np.ndarray:
        """Of the errors, along each column of `basis` (D, r); zero if there are none to go by."""
        if self.errors is None:
            return np.zeros(basis.shape[1], np.float32)
        sds = np.quantile(np.abs(self.errors @ basis.conj()), _LEVEL, axis=0) / ndtri((1 + _LEVEL) / 2)
        # The first coefficient's error has gone into the voxel's phase.
        sds[0] = sds[:LEADING].max()
        return sds.astype(np.float32)

    def noise(self, voxels: np.ndarray, sds: np.ndarray) -> np.ndarray:
        """(n, r), where the error that shows has these `sds`, (r,) or (n, r)."""
        # Each of two voxels brings two parts of every coefficient's noise into their distance.
        from_noise = 4 * energy(sds[..., 1:LEADING])
        detail = np.maximum(self.structure.detail[voxels] - from_noise, 0)
        return np.sqrt(sds**2 + _LOST_DETAIL**2 * detail[:, None])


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
