"""What an optimised protocol is judged by."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from mrfviewer.core.progress import Progress, silent
from mrfviewer.planning.protocols.precision import Forecast
from mrfviewer.sequences.protocol import Protocol

# Of the smooth maximum that picks the least gain.
_SHARPNESS = 20.0
_PENALTY = 10.0


class Score(NamedTuple):
    """In logarithms of SDs over the first protocol's: the `loss` to lower, and `changes` that may not be above 0."""

    loss: float
    changes: np.ndarray

    def merit(self, margin: float = 0) -> float:
        """The loss, with a heavy penalty for each change that does not stay below zero by the `margin`."""
        return self.loss + _PENALTY * float((self.changes + margin).clip(0).sum())

    @property
    def is_better(self) -> bool:
        return self.loss < 0 and bool(self.changes.max() <= 0)


@dataclass(frozen=True, eq=False)
class Criterion:
    """The information gained on the `wanted` parameters, as for masks: the log determinant of their posterior.

    Half of the loss is its mean over the tissues. The other half is of their mean covariance in the parameters' own
    units, which the tissues that are measured worst lead, so that none is given up for the others.
    The least gain of any parameter counts once more, so that all gain clearly.
    """

    forecast: Forecast
    wanted: tuple[str, ...]

    def score(self, protocol: Protocol, progress: Progress = silent) -> Score:
        loss, errors = self._absolute(protocol, progress)
        changes = errors - self._first.changes
        least_gain = logsumexp(_SHARPNESS * changes, b=1 / len(changes)) / _SHARPNESS
        return Score(loss - self._first.loss + float(least_gain), changes)

    @cached_property
    def _first(self) -> Score:
        return self._absolute(self.forecast.protocol, silent)

    def _absolute(self, protocol: Protocol, progress: Progress) -> Score:
        columns = [self.forecast.names.index(name) for name in self.wanted]
        in_ranks = self.forecast.covariances(protocol, progress)[:, columns][:, :, columns]
        units = self.forecast.units_per_rank[:, columns]
        in_units = (in_ranks * units[:, :, None] * units[:, None]).mean(axis=0)
        volumes = np.linalg.slogdet(in_ranks).logabsdet.mean(), np.linalg.slogdet(in_units).logabsdet
        variances = np.r_[np.log(np.einsum("mll->ml", in_ranks)).mean(axis=0), np.log(np.diag(in_units))]
        return Score(float(np.mean(volumes)) / (2 * len(columns)), variances / 2)
