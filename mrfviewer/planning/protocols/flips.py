"""The flip angles of a train, as a spline whose coefficients are optimised."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy.interpolate import BSpline
from scipy.optimize import LinearConstraint, minimize

from mrfviewer.core.progress import Progress
from mrfviewer.planning.protocols.criterion import Criterion, Score
from mrfviewer.sequences.protocol import Protocol
from mrfviewer.sequences.trains import Train

_MOST_KNOTS = 36
_LEAST_PULSES_PER_KNOT = 4
_LEAST_FLIP_DEG = 1.0
_LEAST_STEP_DEG = 1.0
# Pulses beyond this invert, and are kept as they are.
_INVERTING_DEG = 150
# Steps of the coefficients, which are shares of the largest flip.
_NUDGE = 0.004
_FIRST_ROUNDS = 5
_LAST_ROUNDS = 25
# Each parameter is asked to gain this much, so that on other tissues than those tried it still does not lose.
_MARGIN = 0.01
# SLSQP's first step is the gradient itself, which this makes a useful length.
_SCALE = 5.0


@dataclass(frozen=True, eq=False)
class FlipSpline:
    """A spline stays within its coefficients, and its slope within their steps, so both limits are linear."""

    protocol: Train
    largest_deg: float | None = None
    largest_step_deg: float | None = None

    @cached_property
    def _given(self) -> np.ndarray:
        return self.protocol.per_pulse("flip_deg")

    @cached_property
    def _is_free(self) -> np.ndarray:
        return np.abs(self._given) <= _INVERTING_DEG

    @cached_property
    def _peak_deg(self) -> float:
        return self.largest_deg or float(np.abs(self._given[self._is_free]).max(initial=_LEAST_FLIP_DEG))

    @cached_property
    def size(self) -> int:
        return int(np.clip(len(self._given) // _LEAST_PULSES_PER_KNOT, 3, _MOST_KNOTS))

    @cached_property
    def _basis(self) -> np.ndarray:
        places = np.linspace(2, self.size, len(self._given))
        return BSpline.design_matrix(places, np.arange(self.size + 3.0), 2).toarray()

    @property
    def bounds(self) -> tuple[float, float]:
        return min(_LEAST_FLIP_DEG / self._peak_deg, 1), 1

    @cached_property
    def largest_difference(self) -> float:
        """Between neighbouring coefficients. A pulse's step may be as large as the train's own, unless it is given."""
        own = np.abs(np.diff(np.abs(self._given[self._is_free]))).max(initial=0)
        step_deg = self.largest_step_deg or max(float(own), _LEAST_STEP_DEG)
        return step_deg * (len(self._given) - 1) / (self.size - 2) / self._peak_deg

    @property
    def allows_own_train(self) -> bool:
        flips = np.abs(self._given[self._is_free])
        steps = np.abs(np.diff(flips))
        return flips.max(initial=0) <= self._peak_deg and steps.max(initial=0) <= (self.largest_step_deg or np.inf)

    def starts(self) -> list[np.ndarray]:
        """The train as it is, and some plain shapes, since the criterion has many minima."""
        free = self._is_free
        own = np.linalg.lstsq(self._basis[free], np.abs(self._given[free]) / self._peak_deg, rcond=1e-3)[0]
        places = np.linspace(0, 1, self.size)
        lobes = [0.55 + 0.45 * np.cos(2 * np.pi * count * (1 - places)) for count in (1, 1.5, 2.5)]
        return [self._allowed(each) for each in (own, *lobes)]

    def protocol_at(self, coefficients: np.ndarray) -> Train:
        """Unchecked, which saves most of the time of a short train."""
        flips = np.copysign(self._peak_deg * (self._basis @ coefficients), self._given)
        return self.protocol.model_copy(
            update={"flip_deg": tuple(np.where(self._is_free, flips, self._given).tolist())}
        )

    def _allowed(self, coefficients: np.ndarray) -> np.ndarray:
        coefficients = coefficients.clip(*self.bounds)
        distances = np.abs(np.arange(self.size) - np.arange(self.size)[:, None])
        return (coefficients + self.largest_difference * distances).min(axis=1)


def better_trains(spline: FlipSpline, criterion: Criterion, progress: Progress) -> Iterator[Protocol]:
    """Ever better ones, a few rounds apart. None makes a wanted parameter worse, unless the limits force it."""
    differences = LinearConstraint(
        np.diff(np.eye(spline.size), axis=0), -spline.largest_difference, spline.largest_difference
    )
    starts = spline.starts()
    total = len(starts) * _FIRST_ROUNDS + _LAST_ROUNDS
    done = 0

    @lru_cache(4 * spline.size)
    def score(*coefficients: float) -> Score:
        progress("Optimising the train", min(done / total, 1))
        return criterion.score(spline.protocol_at(np.array(coefficients)))

    def scores(*coefficients: float) -> np.ndarray:
        """The loss, and then each change with its margin."""
        loss, changes = score(*coefficients)
        return np.r_[loss, changes + _MARGIN]

    def slopes(coefficients: np.ndarray) -> np.ndarray:
        nudged = coefficients - _NUDGE * np.eye(spline.size)
        return (scores(*coefficients) - np.array([scores(*each) for each in nudged])).T / _NUDGE

    def merit(coefficients: np.ndarray) -> float:
        return score(*coefficients).merit(_MARGIN)

    def improved(coefficients: np.ndarray, rounds: int) -> np.ndarray:
        nonlocal done
        no_worse = {"type": "ineq", "fun": lambda at: -scores(*at)[1:], "jac": lambda at: -slopes(at)[1:]}
        found = minimize(
            lambda at: _SCALE * scores(*at)[0],
            coefficients,
            jac=lambda at: _SCALE * slopes(at)[0],
            method="SLSQP",
            bounds=[spline.bounds] * spline.size,
            constraints=[differences, no_worse],
            options={"maxiter": rounds, "ftol": 1e-4},
        )
        done += rounds
        return min(coefficients, found.x.clip(*spline.bounds), key=merit)

    least = np.inf
    tried: list[np.ndarray] = []
    for start in [*starts, *[None] * (_LAST_ROUNDS // _FIRST_ROUNDS)]:
        coefficients = improved(min(tried, key=merit) if start is None else start, _FIRST_ROUNDS)
        tried.append(coefficients)
        if merit(coefficients) < least and (score(*coefficients).is_better or not spline.allows_own_train):
            least = merit(coefficients)
            yield spline.protocol.changed(flip_deg=np.round(spline.protocol_at(coefficients).flip_deg, 2).tolist())
