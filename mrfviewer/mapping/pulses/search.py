"""Gauss–Newton over a scan's unknown settings and the tissues of a sample of its voxels together."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from mrfviewer.core.progress import Progress
from mrfviewer.mapping.pulses.field import Field
from mrfviewer.mapping.pulses.linearisation import Linearisation
from mrfviewer.mapping.pulses.pooling import Belief, Pool
from mrfviewer.mapping.pulses.starts import matched_efficiency, own_b1
from mrfviewer.mapping.pulses.unknowns import Unknowns
from mrfviewer.sequences.protocol import Tissues

# A few echoes tell the settings apart only weakly, and take many rounds, which cost little.
_MOST_ROUNDS = 14
_MOST_ROUNDS_OF_FEW_SAMPLES = 48
_FEW_SAMPLES = 64
_ROUNDS_WITHOUT_RIPPLES = 7
# No round moves a setting by more than this many of its prior's SDs.
_LONGEST_STEP = 1.5
_RIDGE = 1.0
# Within this many, a straight line leads truly to the ideal.
_NEAR = 0.3
# About the log likelihood that other settings gain by chance, and lose by being many.
_LEAST_GAIN = 4.0
_LEAST_FREEDOM = 3
_SURELY_IDEAL = 0.9
# A field whose SD is below this is taken as flat, which spares the model a dimension.
_FLAT = 0.015


@dataclass(frozen=True, eq=False)
class FoundPulses:
    """The `values` (J,) of the `unknowns` to fit with, and their `errors` as second moments (J, J).

    `tissues` and `following` are the measured voxels', as in `Evidence`. Unless B1 is flat, `b1_map` holds it for every
    voxel, and `b1_scatter` is the SD of a voxel's own about that.
    """

    unknowns: Unknowns
    values: np.ndarray
    errors: np.ndarray
    tissues: Tissues
    following: np.ndarray
    b1_map: np.ndarray | None = None
    b1_scatter: float = 0.0

    @property
    def are_ideal(self) -> bool:
        return self.b1_map is None and np.array_equal(self.values, self.unknowns.ideal)

    @property
    def settings(self) -> dict[str, Any]:
        return {} if self.are_ideal else self.unknowns.settings(self.values)


def find_pulses(
    problem: Linearisation, tissues: Tissues, voxels: np.ndarray, field: Field, progress: Progress
) -> FoundPulses:
    """From the `voxels` that are observed, whose `tissues` were estimated under ideal pulses."""
    unknowns = problem.unknowns
    size = len(unknowns)
    shapes = field.shapes(voxels) if unknowns.include_b1 else np.zeros((len(voxels), 0))
    start = np.r_[unknowns.ideal, np.zeros(shapes.shape[1])]
    state = start
    current = np.tile(unknowns.ideal, (len(voxels), 1))
    noise = np.ones(len(voxels))
    scatter = 0.0
    chance_of_ideal = 1.0
    stride = _Stride(unknowns)
    with_ripples = not unknowns.of_profile.any()
    rounds = _MOST_ROUNDS_OF_FEW_SAMPLES if problem.protocol.sample_count <= _FEW_SAMPLES else _MOST_ROUNDS
    for done in range(rounds):
        progress("Measuring the pulses", done / rounds)
        if unknowns.include_b1:
            tissues = tissues | {"B1": unknowns.clipped(current)[:, 0]}
        evidence = problem.evidence(tissues, unknowns.clipped(state[:size]), noise)
        noise = evidence.noise
        witnesses = problem.protocol.shows_pulses(tissues)
        pool = Pool.of(unknowns, evidence, current, problem.relaxations(tissues), shapes, witnesses)
        scattered = pool.with_scatter(scatter)
        verdict = scattered.verdict()
        # Ripples can mimic a change of B1 for a long way, and would lead the first steps astray.
        goal = (verdict if with_ripples else scattered.verdict(with_ripples)).chosen.mean
        # From far away, a straight line can seem to lead back to the ideal.
        is_near = np.abs((current - unknowns.ideal) / unknowns.column("sd")).mean(axis=0).max() < _NEAR
        chance_of_ideal = verdict.chance_of_ideal if is_near else min(chance_of_ideal, verdict.chance_of_ideal)
        # A voxel's own B1 shows by its slope, which it lacks at a peak, and against a residual, which few echoes lack.
        shows_own_b1 = (done or not problem.protocol.b1_starts) and evidence.freedom >= _LEAST_FREEDOM
        scatter = pool.scatter(goal) if shows_own_b1 else 0
        if not done:
            ideal_misfits = evidence.misfits
            first_chance = chance_of_ideal
        if not done and (matched := matched_efficiency(problem, tissues)):
            state = np.array([matched[0]])
            tissues = matched[1]
            current = pool.settings(state)
            continue
        if not done and not scatter and chance_of_ideal > _SURELY_IDEAL:
            break
        if not done and unknowns.include_b1 and problem.protocol.b1_starts:
            b1, tissues = own_b1(problem, tissues, noise)
            smooth = np.linalg.solve(shapes.T @ shapes + _RIDGE * np.eye(shapes.shape[1]), shapes.T @ b1)
            state = np.r_[b1.mean(), start[1:size], smooth]
            current = pool.settings(state)
            continue
        change = pool.settings(goal) - current
        change[:, 0] += pool.own_b1(goal, scatter)
        share = stride.share(change, np.sqrt(np.diag(verdict.whole.covariance))[:size])
        own_steps = evidence.steps + share * (evidence.following @ change[:, :, None])[:, :, 0]
        tissues = problem.moved(tissues, own_steps[:, 1:])
        current = current + share * change
        state = goal if share == 1 else state + share * (goal - state)
        if stride.has_arrived and with_ripples:
            break
        with_ripples |= stride.has_arrived or done >= _ROUNDS_WITHOUT_RIPPLES

    found = partial(FoundPulses, unknowns, tissues=tissues, following=evidence.following)
    # Straight lines can promise more than the simulator keeps, so the gain over the ideal is checked.
    gain = pool.gain(ideal_misfits, evidence, scatter)
    if done and gain < _LEAST_GAIN:
        chance_of_ideal = max(first_chance, 0.5)
        scatter = 0
    if not scatter and chance_of_ideal >= 0.5:
        return found(unknowns.ideal, (1 - chance_of_ideal) * pool.errors(verdict.whole, start))
    used = _rounded(unknowns, verdict.chosen)
    if not scatter and (shapes @ used[size:]).std() < _FLAT:
        used[size:] = 0
        return found(used[:size], pool.errors(verdict.whole, used))
    in_sample = unknowns.clipped(pool.settings(used))[:, 0]
    b1_map = (np.float32(used[0]) + field.everywhere(used[size:])).clip(in_sample.min(), in_sample.max())
    return found(used[:size], pool.errors(verdict.whole, used), b1_map=b1_map, b1_scatter=scatter)


class _Stride:
    """How much of each round's change to take, and when to stop."""

    def __init__(self, unknowns: Unknowns) -> None:
        self._unknowns = unknowns
        self._pace = 1.0
        self._last_way = np.zeros(len(unknowns))
        self._last_sds = np.full(len(unknowns), np.inf)
        self.has_arrived = False

    def share(self, change: np.ndarray, sds: np.ndarray) -> float:
        """Of the voxels' `change` (n, J), when the settings are known to `sds` (J,)."""
        prior_sds = self._unknowns.column("sd")
        moves = np.sqrt((change**2).mean(axis=0))
        way = change.mean(axis=0) / prior_sds
        self._pace = self._pace / 2 if way @ self._last_way < -0.1 else min(2 * self._pace, 1)
        share = self._pace / max(1, (moves / prior_sds).max() / _LONGEST_STEP)
        # Far from the answer, what a straight line misses passes for the model's error, and the SDs are too large.
        is_sharpening = (1.3 * sds < self._last_sds)[sds > self._unknowns.column("step") / 2].any()
        is_near = (share * moves < np.maximum(self._unknowns.column("step"), sds / 2)).all()
        self.has_arrived = bool(is_near and not is_sharpening)
        self._last_way = way
        self._last_sds = sds
        return share


def _rounded(unknowns: Unknowns, belief: Belief) -> np.ndarray:
    """One setting after another, while the rest make up for it. B1 comes last, since it can make up for most."""
    values = np.zeros(len(unknowns))
    for index, each in reversed(list(enumerate(unknowns.each))):
        values[index] = each.rounded(belief.mean[index])
        if index:
            belief = belief.given(index, values[index])
    return np.r_[values, belief.mean[len(values) :]]
