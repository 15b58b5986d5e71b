"""Iterative solvers. Each improves its `solution` in place, and yields after every step, until the caller stops."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from mrfviewer.core.jit import kernel
from mrfviewer.core.lanes import WIDTH, aligned_zeros, load, store

Map = Callable[[np.ndarray], np.ndarray]


class Step(NamedTuple):
    """The `residual` after a step, which the next one overwrites, and by how much the error's energy fell."""

    residual: np.ndarray
    gain: float


def take_steps(solver: Iterator[object], count: int) -> None:
    for _ in islice(solver, count):
        pass


def conjugate_gradients(
    system: Map, right: np.ndarray, solution: np.ndarray, tolerance: float, preconditioner: Map | None = None
) -> Iterator[Step]:
    """Solve `system(solution) = right` for a positive definite system, to a residual of `tolerance` · ‖right‖.

    `preconditioner` is a map near the system's inverse.
    """
    residual = right - system(solution) if solution.any() else right.copy()
    enough = tolerance * np.linalg.norm(right)
    direction = np.zeros_like(right)
    last_power = np.inf
    while np.linalg.norm(residual) > enough:
        scaled = residual if preconditioner is None else preconditioner(residual)
        power = np.vdot(residual, scaled)
        direction *= power / last_power
        direction += scaled
        change = system(direction)
        length = power / np.vdot(direction, change)
        solution += length * direction
        residual -= length * change
        last_power = power
        yield Step(residual, abs(length * power))


def proximal_gradient(
    descend: Callable[[np.ndarray], None], shrink: Map, solution: np.ndarray, momentum: float
) -> Iterator[None]:
    """Alternate the data's gradient step `descend`, made in place, with a prior's proximal step `shrink`, on planes."""
    descend(solution)
    ahead = aligned_zeros(*solution.shape)
    ahead[:] = solution
    while True:
        _extrapolate(shrink(ahead), momentum, solution, ahead)
        yield
        descend(ahead)


@kernel
def _extrapolate(latest: np.ndarray, momentum: float, solution: np.ndarray, ahead: np.ndarray) -> None:
    """ahead ← latest + momentum · (latest − solution), and then solution ← latest."""
    stride = latest.shape[-1]
    for start in range(0, latest.size, stride):
        for at in range(start, start + stride - WIDTH, WIDTH):
            value = load(latest, at)
            store(ahead, at, value + (value - load(solution, at)) * momentum)
            store(solution, at, value)
