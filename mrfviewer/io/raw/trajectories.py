"""Trajectories as arrays, in cycles per field of view: 3 × samples × shots, as BART has them."""

from pathlib import Path

import numpy as np

from mrfviewer.core.errors import InputError
from mrfviewer.core.limits import shape_text
from mrfviewer.io.arrays import read_array, write_array
from mrfviewer.io.raw.arms import distinct, kz_steps, read_arms
from mrfviewer.kspace.trajectory import Trajectory


def write_trajectory(path: Path, trajectory: Trajectory) -> None:
    """The three coordinates run along an image's rows, its columns, and through it."""
    write_array(path, "traj", np.pad(trajectory.k.T, [(0, 1), (0, 0), (0, 0)]))


def read_trajectory(path: Path, shape: tuple[int, ...]) -> Trajectory:
    is_sequence = path.suffix.lower() == ".seq"
    array = _of_sequence(path) if is_sequence else read_array(path, ("traj", "trajectory")).real
    if array.ndim < 2 or len(array) != 3 or not array.size or array[2].any():
        sizes = shape_text(array.squeeze().shape) or "one number"
        raise InputError(f"{path.name} ({sizes}) is not a trajectory of 3 × samples × shots within one plane.")
    k = array.reshape(*array.shape[:2], -1)[:2].T.astype(float)
    if not (np.abs(k) <= np.array(shape) / 2 + 0.5).all():
        raise InputError(f"{path.name} leaves the k-space of a {shape_text(shape)} image.")
    if np.abs(k).max() <= 1:
        raise InputError(f"{path.name} stays within ±1; give it in cycles per field of view.")
    return Trajectory(k, shape)


def _of_sequence(path: Path) -> np.ndarray:
    """The arms that differ, in the order in which they are first played."""
    arms = read_arms(path)
    if not arms.fov_mm or kz_steps(arms) is not None:
        raise InputError(f"{path.name} is not a sequence of one slice that defines its FOV.")
    k = distinct(arms.k[..., :2])[0] * np.array(arms.fov_mm[:2]) / 1000
    return np.pad(k.T, [(0, 1), (0, 0), (0, 0)])
