"""The curves in time that a scan's own samples show, for a reconstruction without a model of the signal."""

import numpy as np
from scipy import fft

from mrfviewer.kspace.raw_scan import RawScan, RawSlice
from mrfviewer.kspace.subspace.channels import NOISE_POWER, in_channels
from mrfviewer.kspace.subspace.readouts import paths_of, positions

MAX_RANK = 14
_LEARNING_SLICES = 8
# Samples this near to the centre of k-space, in steps of its grid, are alike in all arms.
_CENTRE = 0.25


def signal_basis(kspace: np.ndarray) -> np.ndarray:
    """The orthonormal curves (frames, rank) that stand above the noise, whose SD is 1 in each part.

    `kspace` (..., frames, points) holds what is sampled in every frame.
    """
    samples = np.moveaxis(kspace, -2, 0).reshape(kspace.shape[-2], -1).astype(complex)
    curves, sizes, _ = np.linalg.svd(samples, full_matrices=False)
    # The largest singular value of noise alone (Marchenko and Pastur 1967).
    edge = np.sqrt(NOISE_POWER) * np.sqrt(samples.shape).sum()
    return curves[:, : np.clip(np.count_nonzero(sizes > edge), 1, MAX_RANK)].astype(np.complex64)


def shared_samples(readouts: RawSlice, frame_count: int) -> np.ndarray:
    """(paths, coils, frames, points): the lines or arms that every frame samples."""
    paths = paths_of(readouts)
    rows = np.full((paths.max() + 1, frame_count), -1)
    rows[paths, readouts.frames] = np.arange(len(paths))
    return readouts.samples[rows[(rows >= 0).all(axis=1)]].swapaxes(1, 2)


def learnt_curves(scan: RawScan) -> np.ndarray:
    """(frames, rank), from what all frames sample. Where that is next to nothing, smooth curves are added."""
    frame_count = scan.frame_count
    if frame_count == 1:
        return np.ones((1, 1), np.float32)
    slices = np.unique(np.linspace(0, scan.grid[2] - 1, _LEARNING_SLICES).round().astype(int)).tolist()
    middle = scan.read_slice(scan.grid[2] // 2)
    if not shared_samples(middle, frame_count).size:
        return _with_smooth_curves(_at_centre(in_channels(scan, middle, None, 0)[0], scan))
    curves = None
    # The noise tells the curves, which in turn tell the noise more exactly.
    for _ in range(1 if scan.noise is not None else 2):
        whitened = (in_channels(scan, scan.read_slice(index), curves, 0)[0] for index in slices)
        tables = [_strongest(shared_samples(each, frame_count)) for each in whitened]
        curves = signal_basis(np.hstack(tables))
    assert curves is not None
    return curves


def _strongest(shared: np.ndarray, most: int = 8192) -> np.ndarray:
    """(frames, at most `most`) of the `shared_samples`, from the lines or arms that hold the most signal."""
    order = np.argsort(-np.square(np.abs(shared)).sum(axis=(1, 2, 3)))
    count = max(most // (shared.shape[1] * shared.shape[3]), 1)
    return np.moveaxis(shared[order[:count]], 2, 0).reshape(shared.shape[2], -1)


def _at_centre(readouts: RawSlice, scan: RawScan) -> np.ndarray:
    """The curves (frames, n) of the centre of k-space, if every frame passes through it."""
    radii = np.linalg.norm(positions(readouts, scan.grid[:2]), axis=-1)
    paths = paths_of(readouts)
    central = np.flatnonzero(radii.min(axis=1)[paths] < _CENTRE)
    if len(np.unique(readouts.frames[central])) < scan.frame_count:
        return np.zeros((scan.frame_count, 0), np.float32)
    table = np.zeros((scan.frame_count, readouts.coil_count), np.complex64)
    table[readouts.frames[central]] = readouts.samples[central, :, radii.argmin(axis=1)[paths[central]]]
    return signal_basis(table)[:, : MAX_RANK // 2]


def _with_smooth_curves(curves: np.ndarray) -> np.ndarray:
    cosines = fft.idct(np.eye(len(curves), MAX_RANK, dtype=np.float32), axis=0, norm="ortho")
    return np.linalg.qr(np.hstack([curves, cosines])[:, :MAX_RANK]).Q
