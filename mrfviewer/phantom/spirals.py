"""A simulated series, acquired along one spiral arm in each frame by a ring of coils."""

import numpy as np

from mrfviewer.core import parallel
from mrfviewer.core.progress import Progress
from mrfviewer.kspace.raw_scan import RawScan, RawSlice
from mrfviewer.kspace.trajectory import NYQUIST_INTERLEAVES, Trajectory, interleaf

DWELL_US = 5.0
_COILS = 8
# Successive frames take arms that lie about a golden angle apart.
_ARM_STEP = 13
# This many curves in time give the fingerprints to far below the noise.
_CURVES = 12
_NOISE_SAMPLES = 1024


def acquire_spirals(
    signals: np.ndarray, mask: np.ndarray, affine: np.ndarray, noise_sd: float, progress: Progress
) -> RawScan:
    """`signals` (N, frames) fill the `mask` (x, y, z). `noise_sd` is of each part of a sample."""
    shape = mask.shape[:2]
    angles = 2 * np.pi * np.arange(NYQUIST_INTERLEAVES) / NYQUIST_INTERLEAVES
    trajectory = Trajectory.rotated(interleaf(max(shape)), angles, shape)
    frames = np.arange(signals.shape[1])
    arms = frames * _ARM_STEP % NYQUIST_INTERLEAVES
    some = signals[:: 1 + len(signals) // 4000]
    curves = np.linalg.eigh(some.conj().T @ some)[1][:, -_CURVES:]
    images = np.zeros((*mask.shape, _CURVES), np.complex64)
    images[mask] = signals @ curves
    sensitivities = _ring_of_coils(shape)

    def noise(seed: int, sizes: tuple[int, ...]) -> np.ndarray:
        return noise_sd * np.random.default_rng((7, seed)).standard_normal((*sizes, 2), "f4").view("c8")[..., 0]

    def acquired(index: int) -> RawSlice:
        samples = noise(index + 1, (len(frames), _COILS, trajectory.k.shape[1]))
        for curve, image in zip(curves.T, np.moveaxis(images[:, :, index], -1, 0), strict=True):
            samples += curve.conj()[:, None, None] * trajectory.forward(sensitivities * image).swapaxes(0, 1)[arms]
        return RawSlice(samples, frames, arms, trajectory.k)

    slices = parallel.run(acquired, range(mask.shape[2]), progress, "Acquiring the spirals")
    return RawScan.of_slices(slices, shape, affine, noise(0, (_COILS, _NOISE_SAMPLES)), simulated=True)


def _ring_of_coils(shape: tuple[int, ...]) -> np.ndarray:
    """(coils, x, y), whose squares sum to 1. Each sees what lies near it, with a phase that winds about it."""
    x, y = np.meshgrid(*(np.linspace(-1, 1, size) for size in shape), indexing="ij")
    offsets = x + 1j * y - 1.6 * np.exp(2j * np.pi * np.arange(_COILS) / _COILS)[:, None, None]
    fields = 1 / (offsets * np.abs(offsets))
    return (fields / np.linalg.norm(fields, axis=0)).astype(np.complex64)
