"""Normal scores: coordinates in which each parameter's prior is a standard normal.

Gaussian components fit such a prior without ripple or overspill, and no posterior can leave the prior's range.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

NODES = 1025
REACH = 5.0
SCORES = np.linspace(-REACH, REACH, NODES)


@dataclass(frozen=True, eq=False)
class Warp:
    """`values` (L, NODES): each parameter's value at the normal scores `SCORES`."""

    values: np.ndarray

    @classmethod
    def of(cls, parameters: np.ndarray) -> "Warp":
        """From a dictionary's parameters (M, L). A value that many entries share stands at their middle rank."""
        values = []
        for column in parameters.T:
            distinct, counts = np.unique(column, return_counts=True)
            values.append(np.interp(ndtr(SCORES), (counts.cumsum() - counts / 2) / len(column), distinct))
        return cls(np.array(values))

    def to_scores(self, parameters: np.ndarray) -> np.ndarray:
        limit = -ndtri(0.5 / len(parameters))
        columns = [np.interp(column, values, SCORES) for column, values in zip(parameters.T, self.values, strict=True)]
        return np.clip(np.column_stack(columns), -limit, limit)

    @cached_property
    def tables(self) -> np.ndarray:
        """For kernels, (L, 2, NODES): the values, and their rank in the prior, scaled to an SD of one."""
        return np.stack(np.broadcast_arrays(self.values, ndtr(SCORES) * 12**0.5), axis=1).astype(np.float32, order="C")
