"""The size and covariance structure of a model, chosen by its posteriors for held-out simulations."""

from collections.abc import Callable
from typing import NamedTuple, get_args

import numpy as np

from mrfviewer.inference.gllim import MAX_COMPONENTS, Gllim, Posterior
from mrfviewer.inference.training import Covariance

# Entries × components × samples of the largest model to try. It is a budget of work, about ten seconds on two
# cores, and not of time, so that every machine chooses the same model.
_BUDGET = 2e10
# Doubling stops when no parameter's error falls by this share.
_WORTHWHILE = 0.03
_ENTRIES_PER_COMPONENT = 64


class Choice(NamedTuple):
    components: int
    covariance: Covariance
    # The factor on Σ. The planes' errors are shared between samples, which a diagonal Σ can only make up for.
    inflation: float = 1.0

    @property
    def entries(self) -> int:
        """As many as it is worth training on."""
        return max(8192, _ENTRIES_PER_COMPONENT * self.components)


def choose(
    train: Callable[[Choice], Gllim],
    invert: Callable[[Gllim], Posterior],
    truth: np.ndarray,
    entries: int,
    samples: int,
) -> Choice:
    """`invert` gives a model's posteriors for noisy signals whose parameters are `truth` (N, L)."""
    size = truth.shape[1]

    def errors(choice: Choice) -> np.ndarray:
        """Each parameter's log RMSE, and its log mean error, which a few outliers do not lead."""
        misses = np.abs(invert(train(choice)).mean[:, :size] - truth) + 1e-30
        return np.log([np.sqrt(np.mean(misses**2, axis=0)), misses.mean(axis=0)]).mean(axis=0)

    most = max(1, min(MAX_COMPONENTS, entries // (4 * size + 4)))
    first = min(most, 24 if size == 1 else 96)
    tried = {each: errors(each) for each in (Choice(first, kind) for kind in get_args(Covariance))}
    # The first structure is the most general, and gains most from more components, so it wins a near tie.
    best = min(tried, key=lambda each: tried[each].mean() + _WORTHWHILE * (each.covariance != "diagonal"))
    error = tried[best]
    while best.components < most:
        larger = best._replace(components=min(most, 2 * best.components))
        if min(entries, larger.entries) * larger.components * samples > _BUDGET:
            break
        gains = error - (following := errors(larger))
        if gains.mean() <= 0 or gains.max() < _WORTHWHILE:
            break
        best, error = larger, following

    def interval_score(choice: Choice) -> float:
        """Gneiting and Raftery's: narrow is good, and a miss costs twenty times its size."""
        low, high = (ends[:, :size] for ends in invert(train(choice)).interval(0.9))
        return float(
            np.log((high - low + 20 * np.maximum(np.maximum(low - truth, truth - high), 0)).mean(axis=0)).mean()
        )

    return min((best._replace(inflation=factor) for factor in (1.0, 2.0, 4.0, 8.0, 0.5)), key=interval_score)
