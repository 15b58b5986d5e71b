"""Coefficients of gridded frames, taken so that as little aliasing as possible falls on them.

Aliasing follows the order of the arms, so it has few shapes in time. Where every fingerprint is real, whatever lies a
quarter turn from a voxel's phase is aliasing and noise alone, and shows those shapes. Generalised least squares then
steers around them.
"""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from scipy import linalg

from mrfviewer.core.arrays import energy

# Tissues differ mostly in this many coefficients.
LEADING = 5
MOST_EXAMPLES = 2048
# White noise of this share of the mean power is assumed beside the examples, which cannot show every shape.
_WHITE_SHARE = 0.1


@dataclass(frozen=True, eq=False)
class Aliasing:
    """Real `examples` (n, T) of it, in frames less their `phases` (T,)."""

    examples: np.ndarray
    phases: np.ndarray
    _projections: dict[bytes, np.ndarray] = field(default_factory=dict)

    @classmethod
    def of(cls, frames: np.ndarray, basis: np.ndarray) -> Self:
        """From the `frames` (n, T) of tissue, whose coefficients in `basis` (T, r) are real but for its own phase."""
        phases = np.sign(basis[np.arange(len(basis)), np.abs(basis).argmax(axis=1)])
        phases = np.where(phases == 0, 1, phases)
        projection = basis
        # The second round has the voxels' phases with most of the aliasing gone.
        for _ in range(2):
            examples = (frames * phase_turns(frames @ projection.conj()) * phases.conj()).imag
            found = cls(np.ascontiguousarray(examples, np.float32), phases)
            projection = found.projection(basis)
        return found

    def projection(self, basis: np.ndarray) -> np.ndarray:
        """To use in place of the orthonormal `basis` (T, r): signals inside that keep their coefficients."""
        if (key := basis.tobytes()) not in self._projections:
            phases = self.phases[:, None]
            weighted = phases * self._over_covariance(basis * phases.conj())
            self._projections[key] = (weighted @ np.linalg.inv(basis.conj().T @ weighted)).astype(basis.dtype)
        return self._projections[key]

    def _over_covariance(self, curves: np.ndarray) -> np.ndarray:
        """The inverse of the covariance times `curves` (T, r), up to a factor, through the smaller of two matrices."""
        count, length = self.examples.shape
        scaled = self.examples / np.sqrt(_WHITE_SHARE * energy(self.examples).sum() / length)
        if length <= count:
            return linalg.solve(scaled.T @ scaled + np.eye(length, dtype=np.float32), curves, assume_a="pos")
        inner = scaled @ scaled.T + np.eye(count, dtype=np.float32)
        return curves - scaled.T @ linalg.solve(inner, scaled @ curves, assume_a="pos")


def phase_turns(coefficients: np.ndarray) -> np.ndarray:
    """The factors (n, 1) that make most of `coefficients` (n, r) real, and the first of them positive."""
    turns = np.exp(-0.5j * np.angle((coefficients[:, :LEADING] ** 2).sum(axis=1, keepdims=True)))
    return np.where((coefficients[:, :1] * turns).real < 0, -turns, turns)
