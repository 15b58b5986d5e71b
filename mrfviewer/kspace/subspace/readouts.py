"""Where in k-space a slice's readouts lie, alike for lines and for arms."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from mrfviewer.core.errors import InputError
from mrfviewer.kspace.fourier import frequencies
from mrfviewer.kspace.raw_scan import RawSlice


def paths_of(readouts: RawSlice) -> np.ndarray:
    """Each readout's line or arm (readouts,)."""
    paths = readouts.lines if readouts.is_cartesian else readouts.arms
    assert paths is not None
    return paths


def positions(readouts: RawSlice, shape: tuple[int, ...]) -> np.ndarray:
    """Every line or arm (paths, points, 2), in cycles per field of view along x and y."""
    if readouts.trajectories is not None:
        return readouts.trajectories
    grid = np.stack(np.meshgrid(*map(frequencies, shape), indexing="ij"), axis=-1).astype(np.float32)
    return grid.swapaxes(0, readouts.phase_axis)


def along_trajectories(readouts: RawSlice, shape: tuple[int, ...]) -> RawSlice:
    """The same readouts, with any lines described as arms."""
    if not readouts.is_cartesian:
        return readouts
    kept = slice(None) if readouts.measured_points is None else readouts.measured_points.astype(bool)
    return RawSlice(
        np.ascontiguousarray(readouts.samples[:, :, kept]),
        readouts.frames,
        arms=readouts.lines,
        trajectories=positions(readouts, shape)[:, kept],
        times_ms=None if readouts.times_ms is None else readouts.times_ms[kept],
    )


def chosen(readouts: RawSlice, wanted: np.ndarray) -> RawSlice:
    """Those for which `wanted` (readouts,) is true."""
    paths: dict[str, Any] = {"lines" if readouts.is_cartesian else "arms": paths_of(readouts)[wanted]}
    return replace(readouts, samples=readouts.samples[wanted], frames=readouts.frames[wanted], **paths)


def joined(first: RawSlice, second: RawSlice, frames_of_first: int) -> RawSlice:
    """Two scans of one slice as one, whose frames are those of the `first` and then those of the `second`."""
    if (first.samples.shape[1:], first.is_cartesian) != (second.samples.shape[1:], second.is_cartesian) or (
        first.is_cartesian and first.phase_axis != second.phase_axis
    ):
        raise InputError("The two scans differ in their coils or in their readouts, so they are not a pair.")
    samples = np.concatenate([first.samples, second.samples])
    frames = np.concatenate([first.frames, second.frames + frames_of_first])
    both: dict[str, Any] = {
        "samples": samples,
        "frames": frames,
        "calibration": first.calibration or second.calibration,
    }
    if first.trajectories is None or second.trajectories is None:
        return replace(first, lines=np.concatenate([paths_of(first), paths_of(second)]), **both)
    table, rows = np.unique(np.concatenate([first.trajectories, second.trajectories]), axis=0, return_inverse=True)
    arms = rows.ravel()[np.concatenate([paths_of(first), paths_of(second) + len(first.trajectories)])]
    return replace(first, arms=arms, trajectories=table, **both)


def summed_by_path(readouts: RawSlice, factors: np.ndarray, path_count: int) -> np.ndarray:
    """(paths, coils, points): the sum of each line's or arm's readouts, each times its one of `factors`."""
    count, *shape = readouts.samples.shape
    samples = readouts.samples.reshape(count, -1)
    if np.isrealobj(factors):
        samples = samples.view(np.float32)
    sums = sparse.csr_array(
        (factors.astype(samples.dtype), (paths_of(readouts), np.arange(count))), (path_count, count)
    )
    return (sums @ samples).view(np.complex64).reshape(path_count, *shape)


def grams_by_path(readouts: RawSlice, curves: np.ndarray, path_count: int) -> np.ndarray:
    """(paths, rank, rank): BᴴB over the readouts of each line or arm, for the `curves` B (frames, rank)."""
    rows = curves[readouts.frames]
    grams = np.zeros((path_count, curves.shape[1], curves.shape[1]), curves.dtype)
    np.add.at(grams, paths_of(readouts), rows.conj()[:, :, None] * rows[:, None])
    return grams
