"""Where a reconstructed series has tissue, and how much that changes from voxel to voxel."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mrfviewer.core.arrays import energy
from mrfviewer.core.parallel import run
from mrfviewer.mapping.residuals.aliasing import LEADING
from mrfviewer.mapping.residuals.undersampling import slices_of

# Signal below this many times the background's, and below this share of the tissue's, is aliasing.
_OVER_BACKGROUND = 3
_SURELY_TISSUE = 0.2
_LEAST_BACKGROUND = 0.1


@dataclass(frozen=True, eq=False)
class Structure:
    """Each voxel's signal `sizes` (voxels,), and its `detail`: the mean squared distance to the tissues around it.

    Voxels of a size above `bright` are surely tissue, and those up to `faint` are background.
    """

    sizes: np.ndarray
    detail: np.ndarray
    bright: float
    faint: float

    @classmethod
    def of(cls, table: np.ndarray, projection: np.ndarray, grid: tuple[int, ...], sample: np.ndarray) -> Self:
        """Of a series' `table` (voxels, D), by its leading coefficients under `projection` (D, r).

        The voxels `sample` are largely tissue.
        """
        images = slices_of(table, grid)
        leading = projection[:, :LEADING].conj()
        sizes = np.zeros(len(table), np.float32)
        detail = np.zeros_like(sizes)

        def fill(index: int) -> None:
            with np.errstate(invalid="ignore", over="ignore"):
                coefficients = images[index].reshape(-1, table.shape[1], order="F") @ leading
            coefficients = np.nan_to_num(coefficients, posinf=0, neginf=0).reshape(*images.shape[1:3], -1, order="F")
            slices_of(sizes, grid)[index, :, :, 0] = np.sqrt(energy(coefficients))
            slices_of(detail, grid)[index, :, :, 0] = _detail(coefficients)

        run(fill, range(len(images)))
        bright = _SURELY_TISSUE * float(np.quantile(sizes[sample], 0.9))
        some = sizes[:: (1 + len(sizes) // 10_000) | 1]
        background = some[(some > 0) & (some < bright)]
        if len(background) < _LEAST_BACKGROUND * len(some):
            return cls(sizes, detail, bright, 0.0)
        return cls(sizes, detail, bright, min(_OVER_BACKGROUND * float(np.median(background)), bright))

    def tissue_among(self, voxels: np.ndarray) -> np.ndarray:
        return voxels[self.sizes[voxels] >= self.bright]


def _detail(image: np.ndarray) -> np.ndarray:
    """(x, y), for an `image` (x, y, r). Voxels that differ only in scale and phase are the same tissue."""
    detail = np.zeros(image.shape[:2], np.float32)
    energies = energy(image)
    for first, second in ((np.s_[1:], np.s_[:-1]), (np.s_[:, 1:], np.s_[:, :-1])):
        brighter = np.maximum(energies[first], energies[second])
        along = np.abs(np.vecdot(image[first], image[second])) / np.sqrt(brighter + np.finfo(np.float32).tiny)
        distances = np.maximum(np.minimum(energies[first], energies[second]) - along**2, 0)
        detail[first] += distances / 4
        detail[second] += distances / 4
    return detail
