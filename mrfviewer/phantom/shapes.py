"""Solids and random fields at points (3, N), in mm. A solid is its depth: positive inside, negative outside."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np


def column(values: Sequence[float]) -> np.ndarray:
    return np.array(values, np.float32)[:, None]


def length(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("in,in->n", vectors, vectors) + 1e-9)


def ellipsoid(points: np.ndarray, centre: Sequence[float], radii: Sequence[float], shear: float = 0) -> np.ndarray:
    """Depth to first order; an ellipse for points (2, N). The first axis moves by `shear` along the second."""
    offset = points - column(centre)
    offset[0] -= shear * offset[1]
    scaled = offset / column(radii)
    reach = length(scaled)
    return (1 - reach) * reach / length(scaled / column(radii))


def tube(points: np.ndarray, knots: Sequence[Sequence[float]]) -> np.ndarray:
    """A chain of tapered capsules through knots (x, y, z, radius)."""
    depth = np.full(points.shape[1], -np.inf, np.float32)
    for start, end in pairwise(knots):
        offset, step = points - column(start[:3]), column(end[:3]) - column(start[:3])
        along = np.clip(step[:, 0] @ offset / np.sum(step**2), 0, 1)
        depth = np.maximum(depth, start[3] + (end[3] - start[3]) * along - length(offset - step * along))
    return depth


def union(first: np.ndarray, second: np.ndarray, rounding_mm: float) -> np.ndarray:
    """The larger depth, with a fillet where the two meet."""
    overlap = np.maximum(rounding_mm - np.abs(first - second), 0)
    return np.maximum(first, second) + overlap**2 / (4 * rounding_mm)


def intersection(first: np.ndarray, second: np.ndarray, rounding_mm: float) -> np.ndarray:
    return -union(-first, -second, rounding_mm)


def ramp(values: np.ndarray, start: float, end: float) -> np.ndarray:
    """A smooth step from 0 at `start` to 1 at `end`."""
    unit = np.clip((values - start) / (end - start), 0, 1)
    return unit * unit * (3 - 2 * unit)


def ripple(points: np.ndarray, wavelength_mm: float, seed: Sequence[int], waves: int = 20) -> np.ndarray:
    """A random field of unit variance: plane waves of about one wavelength, in every direction."""
    random = np.random.default_rng(seed)
    directions = random.standard_normal((waves, 3))
    directions *= (random.uniform(0.75, 1.25, waves) / np.linalg.norm(directions, axis=1))[:, None]
    phases = np.float32(2 * np.pi / wavelength_mm) * directions.astype(np.float32) @ points
    phases += column(random.uniform(0, 2 * np.pi, waves).tolist())
    return np.cos(phases, out=phases).sum(axis=0) * (2 / waves) ** 0.5
