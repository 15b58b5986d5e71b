"""A quick picture of a raw scan: all of its frames gridded together, with the coils' magnitudes combined."""

import numpy as np

from mrfviewer.core.parallel import run
from mrfviewer.kspace.coils import combined
from mrfviewer.kspace.raw_scan import RawScan, RawSlice
from mrfviewer.kspace.subspace.readouts import along_trajectories, paths_of, summed_by_path
from mrfviewer.kspace.trajectory import Trajectory

# Arms beyond this many points add time, and nothing that a first look needs.
_MOST_POINTS = 2**18


def first_picture(scan: RawScan) -> np.ndarray:
    """(x, y, z), in arbitrary units."""
    pictures = run(lambda index: _picture(scan.read_slice(index), scan.grid[:2]), range(scan.grid[2]))
    return np.asfortranarray(np.stack(pictures, axis=-1), np.float32)


def _picture(raw: RawSlice, shape: tuple[int, ...]) -> np.ndarray:
    factors = np.ones(len(raw.samples), np.float32) if raw.is_cartesian else _into_phase(raw)
    raw = along_trajectories(raw, shape)
    assert raw.trajectories is not None
    counts = np.bincount(paths_of(raw), minlength=len(raw.trajectories))
    used = np.flatnonzero(counts)
    used = used[:: 1 + len(used) * raw.samples.shape[2] // _MOST_POINTS]
    means = summed_by_path(raw, factors, len(counts))[used] / counts[used, None, None].astype(np.float32)
    trajectory = Trajectory(raw.trajectories[used], shape)
    return combined(trajectory.adjoint(means.swapaxes(0, 1) * trajectory.density_weights))


def _into_phase(raw: RawSlice) -> np.ndarray:
    """What turns each readout so that its centre of k-space has one phase. Frames of opposite sign would cancel."""
    assert raw.trajectories is not None
    if raw.samples.shape[2] == 1:
        return np.ones(len(raw.samples), np.float32)
    nearest = np.linalg.norm(raw.trajectories, axis=2).argmin(axis=1)
    centres = raw.samples[np.arange(len(raw.samples)), :, nearest[paths_of(raw)]].astype(complex)
    strongest = centres[np.linalg.norm(centres, axis=1).argmax()]
    return np.exp(-1j * np.angle(centres @ strongest.conj())).astype(np.complex64)
