"""The error of another program's reconstruction from undersampled k-space, of which a residual shows only part.

A prior removes the residual along with the noise, and aliasing falls on some coefficients far more than on others.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtri

from mrfviewer.core.arrays import energy
from mrfviewer.mapping.residuals.aliasing import LEADING, MOST_EXAMPLES, Aliasing, phase_turns
from mrfviewer.mapping.residuals.structure import Structure

# A reconstruction gets a share of the difference between adjacent voxels wrong. The share grows with the strength of
# its prior, which shows in how alike those voxels' errors are.
_CORRELATIONS = 0.14, 0.35
_LOST_DETAIL = 0.25, 0.7
# Aliasing has heavy tails, so its SD is read where the intervals end.
_LEVEL = 0.9
# Tissue has less than this share of its energy in quadrature. Bright voxels are kept whatever theirs.
_MOST_QUADRATURE = 0.12
_DIM = 2.5


@dataclass(frozen=True, eq=False)
class Reconstruction:
    """It is `gridded` if it holds frames, each from a part of k-space, and not coefficients.

    Only where fingerprints are real does it show `errors` (n, D), in the series' own samples, and its `aliasing`.
    `correlation` is that between the errors of adjacent voxels' coefficients.
    """

    structure: Structure
    gridded: bool
    errors: np.ndarray | None = None
    aliasing: Aliasing | None = None
    correlation: float = 0.0

    @classmethod
    def of(
        cls, table: np.ndarray, grid: tuple[int, ...], sample: np.ndarray, basis: np.ndarray, gridded: bool, real: bool
    ) -> Self:
        """Of a series' `table` (voxels, D), for fingerprints in `basis` (D, r) whose coefficients may be `real`."""
        structure = Structure.of(table, basis, grid, sample)
        if not (real and np.iscomplexobj(table)):
            return cls(structure, gridded)
        witnesses = structure.tissue_among(sample)
        aliasing = None
        projection = basis
        if gridded:
            # The voxels that teach the aliasing would make it look too small afterwards.
            witnesses = witnesses[::2]
            tissue = np.setdiff1d(np.flatnonzero(structure.sizes >= structure.bright), witnesses)
            if len(tissue):
                aliasing = Aliasing.of(table[tissue[:: 1 + len(tissue) // MOST_EXAMPLES]], basis)
                projection = aliasing.projection(basis)
                structure = Structure.of(table, projection, grid, sample)
        return cls(structure, gridded, quadrature(table[witnesses] @ projection.conj()) @ basis.T, aliasing)

    def projection(self, basis: np.ndarray) -> np.ndarray:
        """What gives the coefficients in `basis` (D, r)."""
        return self.aliasing.projection(basis) if self.aliasing else basis

    def is_aliasing(self, voxels: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        """Which dim voxels' `coefficients` (n, r), turned to be as real as they can, are far from a fingerprint's."""
        dim = self.structure.sizes[voxels] < _DIM * self.structure.bright
        return dim & (energy(coefficients.imag) > _MOST_QUADRATURE * energy(coefficients))

    def noise(self, voxels: np.ndarray, basis: np.ndarray, plain_sds: np.ndarray) -> np.ndarray:
        """The SDs (n, r) of coefficients in `basis` (D, r), where the residual suggests white `plain_sds` (n, 1)."""
        sds = np.broadcast_to(plain_sds, (len(plain_sds), basis.shape[1]))
        if self.errors is not None:
            shown = _sds(self.errors @ basis.conj())
            # Far less aliasing reaches a coefficient than a frame.
            sds = shown if self.gridded else np.maximum(shown, sds)
        # Each of two voxels brings both parts of every coefficient's noise into their distance, unless they share it.
        from_noise = 4 * (1 - max(self.correlation, 0)) * energy(sds[..., 1:LEADING])
        detail = np.maximum(self.structure.detail[voxels] - from_noise, 0)
        lost = np.interp(self.correlation, _CORRELATIONS, _LOST_DETAIL)
        return np.sqrt(sds**2 + lost**2 * detail[:, None], dtype=np.float32)


def quadrature(coefficients: np.ndarray) -> np.ndarray:
    """The part of `coefficients` (n, r) that lies a quarter turn from each voxel's phase."""
    return (coefficients * phase_turns(coefficients)).imag


def _sds(errors: np.ndarray) -> np.ndarray:
    """(r,), from the `errors` (n, r) in quadrature."""
    sds = np.quantile(np.abs(errors), _LEVEL, axis=0) / ndtri((1 + _LEVEL) / 2)
    # The first coefficient's error has gone into the voxel's phase.
    sds[0] = sds[:LEADING].max()
    # Fits take errors as independent, so they are widened to cover the direction in which they add up most.
    leading = errors[:, 1:LEADING]
    lengths = np.maximum(np.linalg.norm(leading, axis=0), np.finfo(np.float32).tiny)
    return sds * max(np.linalg.svdvals(leading / lengths).max(initial=0), 1)
