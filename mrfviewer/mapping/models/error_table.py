"""An error that a model's posteriors leave out, and whose size depends on the tissue."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.ndimage import map_coordinates
from scipy.spatial import cKDTree

from mrfviewer.core.intervals import widened_quantiles
from mrfviewer.inference.free_scale import LEFTOVER_SD
from mrfviewer.inference.mixture import Mixture
from mrfviewer.inference.warp import HALF_BOX
from mrfviewer.mapping.models.model import LEVELS, Estimates, Model

_NODES = 16
_TINY = np.float32(1e-20)


@dataclass(frozen=True, eq=False)
class ErrorTable:
    """`sds` holds, for some of the model's columns, a table over the ranks of the columns `axes`.

    Those of relaxation times and of the scale are of their logarithms, and the others in their own units.
    """

    model: Model
    axes: tuple[int, ...]
    sds: dict[int, np.ndarray]

    @classmethod
    def of(
        cls, model: Model, tissues: dict[int, np.ndarray], variances: dict[int, np.ndarray], neighbours: int
    ) -> Self:
        """From some voxels' `tissues` and `variances`, each (n,) by column. A node takes its `neighbours`' mean."""
        places = np.column_stack([model.warp.rank(column, values) for column, values in tissues.items()])
        nodes = np.stack(np.meshgrid(*[np.linspace(0, 1, _NODES)] * len(tissues), indexing="ij"), axis=-1)
        nearest = cKDTree(places).query(nodes, range(1, min(neighbours, len(places)) + 1))[1]
        sds = {
            column: np.sqrt(each[nearest].mean(axis=-1).clip(0), dtype=np.float32) for column, each in variances.items()
        }
        return cls(model, tuple(tissues), sds)

    def estimates(self, given: Estimates) -> Estimates:
        found = Estimates(*(table.copy() for table in given))
        for column, sd in self._sds_at(given.value).items():
            value = given.value[:, column]
            for table, level in zip((found.p05, found.p95), LEVELS, strict=True):
                table[:, column] = self._widened(column, table[:, column], value, level, sd)
            found.sd[:, column] = np.hypot(found.sd[:, column], sd * value if self._is_relative(column) else sd)
            # Ranks are uniform under the prior, with a variance of a twelfth.
            spread = sd / LEFTOVER_SD if column == self.model.size else np.sqrt(12) * self._in_ranks(column, value, sd)
            found.confidence[:, column] = np.maximum(1 - np.hypot(1 - found.confidence[:, column], spread), 0)
        return found

    def quantiles(self, column: int, means: np.ndarray, found: dict[float, np.ndarray]) -> dict[float, np.ndarray]:
        """Of one parameter, for voxels whose posteriors have these `means` (n, L). The levels include the median."""
        if (sd := self._sds_at(means).get(column)) is None:
            return found
        return {level: self._widened(column, ends, found[0.5], level, sd) for level, ends in found.items()}

    def mixture(self, given: Mixture, means: np.ndarray) -> Mixture:
        """One voxel's, whose posterior has these `means` (1, L)."""
        covariances = given.covariances.copy()
        for column, sd in self._sds_at(means).items():
            if column < self.model.size:
                covariances[:, column, column] += (2 * HALF_BOX * self._in_ranks(column, means[:, column], sd)) ** 2
        return replace(given, covariances=covariances)

    def _sds_at(self, values: np.ndarray) -> dict[int, np.ndarray]:
        ranks = [self.model.warp.rank(column, values[:, column]) for column in self.axes]
        places = np.nan_to_num(ranks) * (_NODES - 1)
        return {column: map_coordinates(table, places, order=1, mode="nearest") for column, table in self.sds.items()}

    def _is_relative(self, column: int) -> bool:
        return column == self.model.size or self.model.parameters[column].is_relaxation_time

    def _widened(self, column: int, ends: np.ndarray, centres: np.ndarray, level: float, sd: np.ndarray) -> np.ndarray:
        if self._is_relative(column):
            ends = np.exp(widened_quantiles(np.log(ends + _TINY), np.log(centres + _TINY), level, sd**2))
        else:
            ends = widened_quantiles(ends, centres, level, sd**2)
        return ends if column == self.model.size else ends.clip(*self.model.warp.values[column, [0, -1]])

    def _in_ranks(self, column: int, values: np.ndarray, sd: np.ndarray) -> np.ndarray:
        ends = (values * np.exp(-sd), values * np.exp(sd)) if self._is_relative(column) else (values - sd, values + sd)
        below, above = (self.model.warp.rank(column, each) for each in ends)
        return (above - below) / 2
