"""Slice profiles as sums of a few shapes, in which the signal is linear."""

from functools import cache
from typing import NamedTuple

import numpy as np

# The first shape leads from a rectangle to a Gaussian. The others ripple that, each once more than the last.
SHAPES = 6
_DEVIATES = (np.arange(200) + 0.5) / 50
_HALF_SATURATED = 0.5


class Layers(NamedTuple):
    """The relative `flips` (K,) of some layers, the last of which is 1, and each shape's thicknesses (SHAPES, K)."""

    flips: np.ndarray
    shapes: np.ndarray

    def thicknesses(self, amounts: np.ndarray) -> np.ndarray:
        """(K,), of a rectangle with these `amounts` of the shapes."""
        return (self.flips == 1) + amounts @ self.shapes

    def mean_flip(self, amounts: np.ndarray) -> float:
        """Over the slice, weighted by the flip itself as the signal roughly is."""
        return float(self.thicknesses(amounts) @ self.flips**2)


@cache
def layers(count: int) -> Layers:
    """A Gauss rule (Golub and Welsch 1969) over a Gaussian slice, for a signal over its flip, which is smooth."""
    flips = np.exp(-(_DEVIATES**2) / 2)
    # A train saturates as the flip grows, much as this does, so polynomials in it converge sooner.
    saturations = flips**2 / (flips**2 + _HALF_SATURATED**2)
    legendre = np.polynomial.legendre.legvander(2 * saturations / saturations[0] - 1, count - 1)
    polynomials, factor = np.linalg.qr(np.sqrt(flips)[:, None] * legendre)
    polynomials *= np.sign(np.diag(factor))
    nodes, vectors = np.linalg.eigh(polynomials.T @ (saturations[:, None] * polynomials))
    node_flips = _HALF_SATURATED * np.sqrt(nodes / (1 - nodes))
    of_rectangle = -np.eye(SHAPES, 1)
    return Layers(np.append(node_flips, 1), np.hstack([vectors[0] * vectors[:SHAPES] / node_flips, of_rectangle]))
