"""The size and covariance structure of a model, chosen by its posteriors for held-out simulations."""

from collections.abc import Callable
from typing import NamedTuple, get_args

import numpy as np

from mrfviewer.inference.gllim import MAX_COMPONENTS, Posterior
from mrfviewer.inference.training import Covariance

# Entries × components × samples of the largest model to try. It is a budget of work, about ten seconds on two
# cores, and not of time, so that every machine chooses the same model.
_BUDGET = 2e10
# Doubling stops when no parameter's error falls by this share.
_WORTHWHILE = 0.03
# The RMSE over the claimed SD, beyond which chance is no explanation.
_OVERCONFIDENT = 1.3
_COPIES = 8
_SMALL_DICTIONARY = 2**14
_ENTRIES_PER_COMPONENT = 64


class Choice(NamedTuple):
    components: int
    covariance: Covariance
    # The factor on Σ. The planes' errors are shared between samples, which a diagonal Σ can only make up for.
    inflation: float = 1.0
    # How many models, from different seeds, are averaged.
    copies: int = 1

    @property
    def entries(self) -> int:
        """As many as it is worth training on."""
        return max(8192, _ENTRIES_PER_COMPONENT * self.components)


class HeldOutTest(NamedTuple):
    """`posterior` trains a model and inverts noisy, unseen signals, whose parameters are `truth` (N, L)."""

    posterior: Callable[[Choice], Posterior]
    truth: np.ndarray

    def sized(self, entries: int, samples: int, least: int = 1) -> Choice:
        """The best structure of Σ, and then as many components as are worth their cost, from the `least` on."""
        size = self.truth.shape[1]
        most = max(1, min(MAX_COMPONENTS, entries // max(8, 3 * size + 2)))
        first = min(most, 24 if size == 1 else 96)
        tried = {each: self._errors(each) for each in (Choice(first, kind) for kind in get_args(Covariance))}
        # The first structure is the most general, and gains most from more components, so it wins a near tie.
        best = min(tried, key=lambda each: tried[each].mean() + _WORTHWHILE * (each.covariance != "diagonal"))
        if best.components < least:
            best = best._replace(components=min(most, least))
        error = self._errors(best)
        while best.components < most:
            larger = best._replace(components=min(most, 2 * best.components))
            if min(entries, larger.entries) * larger.components * samples > _BUDGET:
                break
            gains = error - (following := self._errors(larger))
            # A model that is far too sure of itself is still too coarse, even where a few outliers hide the gain.
            if (gains.mean() <= 0 or gains.max() < _WORTHWHILE) and self.is_calibrated(larger):
                break
            best = larger
            error = following
        # A small dictionary cannot fill more components, but several tilings of it make up for each other's faults.
        if entries < _SMALL_DICTIONARY and _COPIES * best.components <= MAX_COMPONENTS:
            averaged = best._replace(copies=_COPIES)
            return averaged if (error - self._errors(averaged)).mean() > _WORTHWHILE / 3 else best
        return best

    def calibrated(self, choice: Choice) -> Choice:
        inflated = (choice._replace(inflation=factor) for factor in (1.0, 2.0, 4.0, 8.0, 0.5, 0.25))
        return min(inflated, key=self._interval_score)

    def is_calibrated(self, choice: Choice) -> bool:
        posterior = self.posterior(choice)
        size = self.truth.shape[1]
        misses = np.mean((posterior.mean[:, :size] - self.truth) ** 2, axis=0)
        return bool(np.all(misses <= _OVERCONFIDENT**2 * np.mean(posterior.sd[:, :size] ** 2, axis=0)))

    def _errors(self, choice: Choice) -> np.ndarray:
        """Between each parameter's log RMSE and its log mean error, which a few outliers do not lead."""
        misses = np.abs(self.posterior(choice).mean[:, : self.truth.shape[1]] - self.truth) + 1e-30
        return np.log([np.sqrt(np.mean(misses**2, axis=0)), misses.mean(axis=0)]).mean(axis=0)

    def _interval_score(self, choice: Choice) -> float:
        """Gneiting and Raftery's, in which a miss costs twenty times its size; and a penalty for wrong coverage."""
        low, high = (ends[:, : self.truth.shape[1]] for ends in self.posterior(choice).interval(0.9))
        misses = np.maximum(np.maximum(low - self.truth, self.truth - high), 0)
        scores = np.log((high - low + 20 * misses).mean(axis=0) + 1e-30)
        penalties = 2 * np.abs((misses > 0).mean(axis=0) - 0.1)
        return float(np.mean(scores + penalties))
