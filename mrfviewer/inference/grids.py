"""Dictionaries on a grid, scattered between its nodes.

Components trained on a grid collapse onto its lines, where they claim to know a parameter exactly.
"""

import numpy as np


def is_gridded(parameters: np.ndarray) -> bool:
    return any(len(np.unique(column)) <= len(column) / 4 for column in parameters.T)


def scatter(parameters: np.ndarray, signals: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """`count` entries, each moved at random within its cell along parabolas through its neighbours.

    The grid may be uneven and have holes. An entry does not move along an axis on which it has no neighbour.
    """
    random = np.random.default_rng(0)
    entries = np.resize(random.permutation(len(parameters)), count)
    moved, interpolated = parameters[entries], signals[entries]
    for axis, column in enumerate(parameters.T):
        lower, upper = _neighbours(parameters, axis)
        before, after = lower[entries], upper[entries]
        here = column[entries]
        # Half of an end cell lies outside the range; its entries keep the half that is inside.
        moved[:, axis] = random.uniform((column[before] + here) / 2, (column[after] + here) / 2)
        first = np.where(after == entries, before, after)
        second = np.where(after == entries, lower[before], np.where(before == entries, upper[after], before))
        # Newton's form. A missing neighbour repeats a node, and its difference is zero.
        slope = _divided(signals[first] - signals[entries], column[first] - here)
        onward = _divided(signals[second] - signals[first], column[second] - column[first])
        bend = _divided(onward - slope, (column[second] - here) * (second != first))
        interpolated += (moved[:, [axis]] - here[:, None]) * (slope + bend * (moved[:, axis] - column[first])[:, None])
    return moved, interpolated


def _divided(rises: np.ndarray, runs: np.ndarray) -> np.ndarray:
    return rises / np.where(runs == 0, np.inf, runs)[:, None]


def _neighbours(parameters: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
    """Each entry's previous and next entry along one axis, with the others equal; itself where there is none."""
    others = np.delete(parameters, axis, axis=1)
    order = np.lexsort([parameters[:, axis], *others.T])
    linked = (others[order[1:]] == others[order[:-1]]).all(axis=1)
    lower, upper = np.arange(len(order)), np.arange(len(order))
    lower[order[1:][linked]], upper[order[:-1][linked]] = order[:-1][linked], order[1:][linked]
    return lower, upper
