"""The smooth shapes that B1 can take across a scan."""

from dataclasses import dataclass
from itertools import product
from math import factorial, prod
from typing import Self

import numpy as np

from mrfviewer.core.volume import Volume

_DEGREE = 4


@dataclass(frozen=True, eq=False)
class Field:
    """Monomials (F,) with the `powers` (F, 3) of each axis's `coordinates`, less their `means` over the tissue.

    They are scaled as in the series of a Gaussian kernel, so that equally likely coefficients give a smooth field.
    """

    coordinates: list[np.ndarray]
    powers: np.ndarray
    means: np.ndarray

    @classmethod
    def over(cls, series: Volume, voxels: np.ndarray) -> Self:
        """Beyond the box around `voxels` the field stays as it is at their edge."""
        places = np.array(np.unravel_index(voxels, series.grid, "F"))
        low = places.min(axis=1)
        high = places.max(axis=1)
        extents_mm = (high - low) * series.spacing_mm
        # A field changes less along a short axis than along a long one.
        reaches = np.sqrt(extents_mm / max(extents_mm.max(), 1e-9))
        coordinates = [
            reach * np.interp(np.arange(size), [first, last], [-1, 1])
            for size, first, last, reach in zip(series.grid, low, high, reaches, strict=True)
        ]
        choices = (range(min(_DEGREE, span) + 1) for span in high - low)
        powers = np.array([each for each in product(*choices) if 0 < sum(each) <= _DEGREE], int).reshape(-1, 3)
        uncentred = cls(coordinates, powers, np.zeros(len(powers)))
        return cls(coordinates, powers, uncentred.shapes(voxels).mean(axis=0))

    def shapes(self, voxels: np.ndarray) -> np.ndarray:
        """(n, F)."""
        places = np.unravel_index(voxels, [len(each) for each in self.coordinates], "F")
        return prod(table[place] for table, place in zip(self._tables(), places, strict=True)) - self.means

    def everywhere(self, coefficients: np.ndarray) -> np.ndarray:
        """In each voxel of the grid, in Fortran order."""
        x, y, z = (table.astype(np.float32) for table in self._tables())
        rows = (z[:, None] * y * coefficients.astype(np.float32)).reshape(len(z) * len(y), len(coefficients))
        return (rows @ x.T).ravel() - np.float32(self.means @ coefficients)

    def _tables(self) -> list[np.ndarray]:
        """For each axis, its factor (places, F) of every monomial."""
        return [
            axis[:, None] ** powers / np.sqrt([factorial(power) for power in powers])
            for axis, powers in zip(self.coordinates, self.powers.T, strict=True)
        ]
