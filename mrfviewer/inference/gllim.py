"""Gaussian locally linear mapping: train on a dictionary, then invert signals to posteriors."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import get_args

import numpy as np
from numpy.typing import ArrayLike

from mrfviewer.core.errors import InputError
from mrfviewer.core.progress import Progress, silent
from mrfviewer.inference.inversion import Inverter
from mrfviewer.inference.mixture import Mixture, condition, without_gaps
from mrfviewer.inference.summary import SUMMARIES
from mrfviewer.inference.trained import Trained
from mrfviewer.inference.training import Covariance, train
from mrfviewer.inference.variants.pooling import pooled
from mrfviewer.inference.warp import Warp

MAX_PARAMETERS = 12
MAX_COMPONENTS = 4096


@dataclass(frozen=True, eq=False)
class Gllim(Trained):
    @classmethod
    def fit(
        cls,
        parameters: ArrayLike,
        signals: ArrayLike,
        components: int = 50,
        seed: int = 0,
        *,
        covariance: Covariance = "diagonal",
        noise: ArrayLike = 0.0,
        bounded: bool | Warp = False,
        weights: np.ndarray | None = None,
        freedom: float | None = None,
        progress: Progress = silent,
    ) -> "Gllim":
        """Train on `parameters` (M, L) and real `signals` (M, D). Components that end up empty are dropped.

        `noise`, an SD or one for each sample, is the least that observations will carry: no component is spent on
        detail below it. `bounded` keeps every posterior within the range of `parameters`. `freedom`, such as
        4, makes the components heavy-tailed, for when some entries or voxels are far noisier than the rest.
        Entries that do not follow the prior come with importance `weights` (M,).
        """
        theta, y = _table(parameters, "parameters").astype(float), _table(signals, "signals")
        if len(theta) != len(y):
            raise InputError(f"There are {len(theta)} rows of parameters but {len(y)} signals.")
        if not (np.isfinite(theta).all() and np.isfinite(y).all()):
            raise InputError("The dictionary holds NaN or infinite values.")
        if theta.shape[1] > MAX_PARAMETERS or not 1 <= components <= MAX_COMPONENTS:
            raise InputError(f"GLLiM takes up to {MAX_PARAMETERS} parameters and 1 to {MAX_COMPONENTS} components.")
        if covariance not in get_args(Covariance):
            raise InputError(f"covariance must be one of {', '.join(get_args(Covariance))}.")
        if len(theta) < theta.shape[1] + 2 or not np.ptp(theta, axis=0).all():
            raise InputError("Every parameter has to vary, over at least two more entries than there are parameters.")
        if freedom is not None and not freedom > 2:
            raise InputError("freedom must be above 2.")
        warp = bounded if isinstance(bounded, Warp) else Warp.of(theta) if bounded else None
        theta = warp.to_scores(theta) if warp else theta
        count = max(1, min(components, len(theta) // (2 * theta.shape[1] + 4)))
        parts = train(theta, y, count, covariance, np.asarray(noise, float), freedom or 0, seed, progress)
        if weights is not None:
            labels, count = parts.nearest(theta), len(parts.weights)
            shares = (
                parts.weights * (np.bincount(labels, weights, count) + 1) / (np.bincount(labels, minlength=count) + 1)
            )
            parts = replace(parts, weights=shares / shares.sum())
        return cls(parts, warp, freedom=freedom)

    def pool(self, observed: ArrayLike, noise: ArrayLike) -> "Posterior":
        """The one posterior of parameters that all rows of `observed` (N, D) share; `noise` is as for `invert`."""
        signals, sds = np.atleast_2d(observed), np.asarray(noise, float)
        mean, sd, _ = pooled(signals, np.broadcast_to(sds if sds.ndim > 1 else sds.reshape(-1, 1), signals.shape))
        return self.invert(mean, sd[None])

    @cached_property
    def _inverter(self) -> Inverter:
        # A reference back to this very object would keep each exam's model in memory until the next full collection.
        return Inverter(copy(self))

    def invert(
        self, observed: ArrayLike, noise: ArrayLike = 0.0, levels: Sequence[float] = (), progress: Progress = silent
    ) -> "Posterior":
        """The posterior of each row of `observed` (N, D), whose noise SD is a scalar, (N,) or (N, D).

        A sample that is NaN, or has infinite noise, is missing; a row of them gets NaN. Quantiles at `levels` are
        computed in the same pass; others take another.
        """
        signals, samples = _table(np.atleast_2d(observed), "observed"), self.components.offsets.shape[1]
        if signals.shape[1] != samples:
            raise InputError(f"The model takes signals of {samples} samples, not {signals.shape[1]}.")
        sds = np.asarray(noise)
        sds = sds if sds.ndim > 1 else sds.reshape(-1, 1)
        if sds.ndim > 2 or len(sds) not in (1, len(signals)) or sds.shape[1] not in (1, samples):
            raise InputError(f"noise must be a number, {signals.shape[:1]} or {signals.shape}, not {np.shape(noise)}.")
        if not sds.min(initial=0) >= 0:
            raise InputError("noise is a standard deviation: it cannot be negative or NaN.")
        if not all(0 < level < 1 for level in levels):
            raise InputError("A probability level lies between 0 and 1.")
        results = self._inverter(signals, sds, levels, progress)
        # Gaps show in χ², so complete signals pay nothing for the search.
        if len(rows := np.flatnonzero(~np.isfinite(results[1]))):
            filled, widened = without_gaps(signals[rows], np.broadcast_to(sds, signals.shape)[rows])
            results[:, rows] = np.where(
                np.isinf(widened).all(axis=1), np.nan, self._inverter(filled, widened, levels, progress)
            )
        mean, sd, spread, density, *quantiles = (
            results[2:-1].reshape(SUMMARIES + len(levels), self.size, len(signals)).mT
        )
        details = (spread, density) if levels or self.warp else (None, None)
        leaders = results[-1] if sds.shape[1] > 1 or self.atlas else None
        known = {round(level, 9): values for level, values in zip(levels, quantiles, strict=True)}
        return Posterior(mean, sd, results[1], results[0], details[0], details[1], self, signals, sds, known, leaders)


@dataclass(frozen=True, eq=False)
class Posterior:
    """`mean` and `sd` are (N, L). `chi_square` (N,) has D degrees of freedom where model and noise are right.

    Two more (N, L) come with quantiles or bounds. `spread` is the posterior's SD over the prior's; for a bounded
    model, on the scale where the prior is uniform. `density_at_mean` is in units of 1/SD.
    """

    mean: np.ndarray
    sd: np.ndarray
    chi_square: np.ndarray
    log_evidence: np.ndarray
    spread: np.ndarray | None
    density_at_mean: np.ndarray | None
    _model: Gllim = field(repr=False)
    _observed: np.ndarray = field(repr=False)
    _noise: np.ndarray = field(repr=False)
    _quantiles: dict[float, np.ndarray] = field(repr=False)
    _leaders: np.ndarray | None = field(repr=False)

    def interval(self, probability: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        """The equal-tailed credible interval's ends, each (N, L), from the mixture's own quantiles."""
        if not 0 < probability < 1:
            raise InputError("An interval's probability lies between 0 and 1, such as 0.9.")
        low, high = (round((1 + sign * probability) / 2, 9) for sign in (-1, 1))
        if not {low, high} <= self._quantiles.keys():
            self._quantiles.update(self._model.invert(self._observed, self._noise, (low, high))._quantiles)
        return self._quantiles[low], self._quantiles[high]

    def quantile(self, level: float) -> np.ndarray:
        """(N, L)."""
        if (level := round(level, 9)) not in self._quantiles:
            self._quantiles.update(self._model.invert(self._observed, self._noise, (level,))._quantiles)
        return self._quantiles[level]

    def mixture(self, row: int) -> Mixture:
        """One row's whole posterior."""
        signal, noise = without_gaps(self._observed[row], np.broadcast_to(self._noise, self._observed.shape)[row])
        return Mixture.of(self._model, signal, noise, None if self._leaders is None else int(self._leaders[row]))

    def fitted(self) -> np.ndarray:
        """Each row's noise-free signal (N, D), by its likeliest component."""
        noise = np.broadcast_to(self._noise, self._observed.shape)
        leaders = self._model.invert(self._observed, noise)._leaders if self._leaders is None else self._leaders
        assert leaders is not None
        return condition(self._model, np.nan_to_num(leaders).astype(int), *without_gaps(self._observed, noise)).signals


def _table(values: ArrayLike, name: str) -> np.ndarray:
    table = np.asarray(values)
    table = table[:, None] if table.ndim == 1 else table
    if table.ndim != 2 or not table.shape[1] or table.dtype.kind not in "fiu":
        raise InputError(f"{name} must be a table of real numbers, one row per entry, not {table.dtype} {table.shape}.")
    return table
