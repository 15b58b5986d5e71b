"""Unbounded coordinates, or scores, for bounded parameters: no posterior can then leave the prior's range.

A score follows the parameter's rank in the prior, which makes scale parameters logarithmic, and runs off to
infinity only close to the two ends. Its prior is a box with blurred edges, which Gaussians can tile.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr

NODES = 1025
REACH = 3.5
SCORES = np.linspace(-REACH, REACH, NODES)
_HALF_BOX, _BLUR = 1.7, 0.3


def _ramp(x: np.ndarray) -> np.ndarray:
    """The integral of a blurred step."""
    return x * ndtr(x / _BLUR) + _BLUR * np.exp(-((x / _BLUR) ** 2) / 2) / np.sqrt(2 * np.pi)


RANKS = np.clip((_ramp(SCORES + _HALF_BOX) - _ramp(SCORES - _HALF_BOX)) / (2 * _HALF_BOX), 0, 1)


@dataclass(frozen=True, eq=False)
class Warp:
    """`values` (L, NODES): each parameter's value at `SCORES`."""

    values: np.ndarray

    @classmethod
    def of(cls, parameters: np.ndarray) -> "Warp":
        """From a dictionary's parameters (M, L), through few enough quantiles to pass over its sampling noise."""
        from scipy.interpolate import PchipInterpolator

        knots = np.linspace(0, 1, 17)
        return cls(PchipInterpolator(knots, np.quantile(parameters, knots, axis=0))(RANKS).T)

    def to_scores(self, parameters: np.ndarray) -> np.ndarray:
        limit = -np.interp(0.5 / len(parameters), RANKS, SCORES)
        return np.clip(np.column_stack([self.score(*pair) for pair in enumerate(parameters.T)]), -limit, limit)

    def score(self, index: int, values: np.ndarray) -> np.ndarray:
        return np.interp(values, self.values[index], SCORES)

    def rank(self, index: int, values: np.ndarray) -> np.ndarray:
        """The prior's distribution function."""
        return np.interp(values, self.values[index], RANKS)

    @cached_property
    def tables(self) -> np.ndarray:
        """For kernels, (L, 2, NODES): the values, and their rank in the prior, scaled to an SD of one."""
        return np.stack(np.broadcast_arrays(self.values, RANKS * 12**0.5), axis=1).astype(np.float32, order="C")
