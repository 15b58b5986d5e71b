"""From a voxel's signal to its estimates, with the noise that its own residual calls for."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import ndtri

from mrfviewer.core.arrays import chi_square_median, energy
from mrfviewer.inference.variants.robust import despiked_noise
from mrfviewer.inference.warp import HALF_BOX
from mrfviewer.mapping.models.model import LEVELS, Estimates, Model, Rows


@dataclass(frozen=True)
class Estimator:
    """`widening` is the factor by which the scan's typical residual exceeds its noise, where the fit depends on it.

    A misfit leaves out the share `forgiven_error` of the signal, and includes `added_misfit`.
    """

    spikes: bool = False
    forgiven_error: float = 0.0
    added_misfit: float = 0.0
    widening: float = 1.0
    typical_misfit: float = 1.0

    def chi_square(self, rows: Rows, model: Model) -> tuple[np.ndarray, np.ndarray]:
        """Of the compressed signals under their own noise, and its degrees of freedom."""
        rows = self.despiked(rows, model)
        return model.invert(rows)[0].chi_square, model.freedom(rows)

    def calibrated(self, rows: Rows, model: Model) -> Self:
        chi_square, freedom = self.chi_square(rows, model)
        excess = [1, np.median(chi_square / freedom / chi_square_median(freedom))]
        if rows.outside_freedom:
            excess.append(np.median(rows.outside) / rows.outside_freedom / chi_square_median(rows.outside_freedom))
        widened = replace(self, widening=float(np.sqrt(max(excess))))
        # As each voxel's will be: a wider noise moves the fit, and with it χ².
        return replace(widened, typical_misfit=float(np.median(widened.settled(rows, model)[1])))

    def despiked(self, rows: Rows, model: Model) -> Rows:
        if not self.spikes:
            return rows

        def fitted(noise: np.ndarray) -> np.ndarray:
            posterior, norms = model.invert(rows._replace(noise=noise))
            return model.as_signals(posterior.fitted() * norms, rows)

        return rows._replace(
            noise=despiked_noise(rows.signals, np.broadcast_to(rows.noise, rows.signals.shape), fitted)
        )

    def settled(self, rows: Rows, model: Model) -> tuple[Rows, np.ndarray]:
        """The rows under the noise that their posteriors take, and their reduced χ² (n,)."""
        rows = self.despiked(rows.widened(self.widening), model)
        factors, misfit = self._own_widening(rows, model, model.invert(rows)[0].chi_square)
        return rows.widened(factors), misfit

    def estimate(self, rows: Rows, model: Model) -> tuple[Estimates, np.ndarray]:
        """The estimates for `settled` rows; only those that need wider noise are inverted twice."""
        rows = self.despiked(rows.widened(self.widening), model)
        posterior, norms = model.invert(rows, LEVELS)
        estimates = model.estimates(posterior, norms)
        factors, misfit = self._own_widening(rows, model, posterior.chi_square)
        if len(again := np.flatnonzero(factors[:, 0] > 1)):
            wider = model.estimates(*model.invert(rows.take(again).widened(factors[again]), LEVELS))
            for table, replacement in zip(estimates, wider, strict=True):
                table[again] = replacement
        return estimates, misfit

    def _own_widening(self, rows: Rows, model: Model, chi_square: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        freedom = model.freedom(rows)
        expected = freedom + rows.outside_freedom
        if self.forgiven_error:
            expected = expected + (self.forgiven_error * self.widening) ** 2 * energy(rows.signals / rows.noise)
        misfit = (chi_square * self.widening**2 + rows.outside) / expected + self.added_misfit
        variances = [_beyond_chance(chi_square / freedom, freedom)]
        if rows.outside_freedom:
            variances.append(
                _beyond_chance(rows.outside / rows.outside_freedom / self.widening**2, rows.outside_freedom)
            )
        # Student components widen of their own accord.
        factors = np.ones_like(misfit) if model.gllim.freedom else np.sqrt(np.max(variances, axis=0))
        return np.where(factors > 1.04, factors, 1)[:, None].astype(np.float32), misfit


def score_moments(rows: Rows, model: Model) -> tuple[np.ndarray, np.ndarray]:
    """Each posterior's place and width (n, L) in scores, where it is close to normal, as read from its interval."""
    ends = model.invert(rows, LEVELS)[0].interval(LEVELS[1] - LEVELS[0])
    low, high = (np.column_stack([model.warp.score(i, each[:, i]) for i in range(model.size)]) for each in ends)
    # An interval that reaches the lowest value holds all the scores that stand for it.
    low = np.where(ends[0][:, : model.size] <= model.warp.values[: model.size, 0], np.minimum(low, -HALF_BOX), low)
    return (low + high) / 2, np.maximum(high - low, 1e-4) / (2 * ndtri(LEVELS[1]))


def _beyond_chance(excess: np.ndarray, freedom: np.ndarray | int) -> np.ndarray:
    """Chance explains a reduced χ² up to two of its SDs above one; by four, it counts in full."""
    return 1 + np.clip((excess - 1) / np.sqrt(2 / freedom) / 2 - 1, 0, 1) * (excess - 1)
