"""Which arm of k-space each frame takes in each shot, and where the arms lie on the scanner's axes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from mrfviewer.core.errors import InputError
from mrfviewer.io.protocols.pulseq_export.blocks import MAX_BLOCKS, Labels
from mrfviewer.io.protocols.pulseq_export.readouts import Readouts, curved_readouts, straight_readouts
from mrfviewer.io.protocols.pulseq_export.settings import ExportSettings
from mrfviewer.kspace.fourier import frequencies
from mrfviewer.kspace.measurement import Pattern
from mrfviewer.kspace.trajectory import Trajectory

# A readout comes with up to five other blocks.
MAX_READOUTS = MAX_BLOCKS // 6
_SAME_PLACE = 1e-3


@dataclass(frozen=True, eq=False)
class Encoding:
    """`order` (shots, frames) numbers the arms, which `readouts` times for a wanted dwell in µs.

    `fov_m` and `matrix` are along x, y and z.
    """

    order: np.ndarray
    labels: list[Labels]
    readouts: Callable[[int], Readouts]
    fov_m: np.ndarray
    matrix: tuple[int, ...]

    @property
    def spoiler(self) -> np.ndarray:
        """The move (3,) that dephases a voxel: four turns across a slice, or two across a partition."""
        return np.array([0, 0, max(4, 2 * self.matrix[2]) / self.fov_m[2]])


def shot_order(sampled: np.ndarray) -> np.ndarray:
    """The arm (shots, frames) that each frame takes in each shot, for a mask (frames, arms).

    Arms rise from shot to shot, so those of neighbouring echoes lie close together. A frame with fewer arms than the
    others takes its middle one again.
    """
    shots = sampled.sum(axis=1).max()
    if not sampled.any(axis=1).all():
        raise InputError("The mask must sample something in every frame.")
    own = [np.flatnonzero(frame) for frame in sampled]
    return np.column_stack([np.sort([*arms, *[arms[len(arms) // 2]] * (shots - len(arms))]) for arms in own])


def encoding_of(pattern: Pattern, phase_axis: int | None, settings: ExportSettings) -> Encoding:
    if isinstance(pattern, Trajectory):
        return _of_trajectory(pattern, settings)
    if settings.arms_per_frame:
        raise InputError("A count for each frame goes with spokes or interleaves; a mask lists each frame's lines.")
    masks = np.asarray(pattern)
    if masks.ndim not in (2, 3) or not masks.size or not (masks.dtype == bool or np.isin(masks, (0, 1)).all()):
        raise InputError("A mask holds zeros and ones, as rows × columns or as frames × rows × columns.")
    masks = (masks[None] if masks.ndim == 2 else masks).astype(bool, copy=False)
    if len(masks) not in (1, settings.frame_count):
        raise InputError(f"The mask has {len(masks)} frames, but the sequence has {settings.frame_count}.")
    shape = masks.shape[1:]
    fov_m = np.array(settings.field_of_view_mm(shape)) / 1000
    if phase_axis is None:
        sizes = np.array([fov_m.max(), *fov_m])
        return _on_grid(masks, 0, sizes, (max(shape), *shape), settings)
    if phase_axis not in (0, 1):
        raise InputError(f"The phase-encode axis must be 0 or 1, not {phase_axis}.")
    lines = np.asarray(masks.any(axis=2 - phase_axis))
    if (lines != masks.all(axis=2 - phase_axis)).any():
        raise InputError(f"The mask is not made of whole lines along axis {phase_axis}.")
    # Rows lie along y, and columns along x.
    sizes = np.array([*fov_m[::-1], settings.slice_mm / 1000])
    return _on_grid(lines[:, :, None], phase_axis, sizes, (*shape[::-1], 1), settings)


def _on_grid(
    masks: np.ndarray, read: int, fov_m: np.ndarray, matrix: tuple[int, ...], settings: ExportSettings
) -> Encoding:
    """`masks` is (frames or 1, lines, partitions), and `read` is the scanner's axis along the readout."""
    _check_count(int(masks.sum(axis=(1, 2)).max()), settings.frame_count)
    used = masks.any(axis=0)
    order = shot_order(masks[:, used])
    lines, partitions = np.nonzero(used)
    centres = np.zeros((len(lines), 3))
    centres[:, 1 - read] = frequencies(matrix[1 - read])[lines]
    centres[:, 2] = frequencies(matrix[2])[partitions]
    steps = np.broadcast_to(np.eye(3)[read], centres.shape)
    readouts = partial(straight_readouts, centres / fov_m, steps / fov_m, matrix[read], limits=settings.limits)
    labels: list[Labels] = [(("LIN", line), ("PAR", partition)) for line, partition in np.argwhere(used).tolist()]
    return Encoding(np.broadcast_to(order, (len(order), settings.frame_count)), labels, readouts, fov_m, matrix)


def _of_trajectory(trajectory: Trajectory, settings: ExportSettings) -> Encoding:
    """Its first coordinate lies along x, as in every file of a trajectory."""
    arms, samples, _ = trajectory.k.shape
    if not arms or samples < 4 or not np.isfinite(trajectory.k).all():
        raise InputError("A trajectory needs at least one arm of four finite samples.")
    shots = settings.arms_per_frame or arms
    if shots > arms:
        raise InputError(f"Each frame cannot take {shots} spokes or interleaves of a design that has {arms}.")
    _check_count(shots, settings.frame_count)
    order = (np.arange(shots)[:, None] + shots * np.arange(settings.frame_count)) % arms
    fov_m = np.array([*settings.field_of_view_mm(trajectory.shape), settings.slice_mm]) / 1000
    k = np.pad(trajectory.k, [(0, 0), (0, 0), (0, 1)]) / fov_m
    labels: list[Labels] = [(("LIN", arm),) for arm in range(arms)]
    matrix = (*trajectory.shape, 1)
    if np.abs(np.diff(trajectory.k, 2, axis=1)).max() < _SAME_PLACE / 10:
        steps = (k[:, -1] - k[:, 0]) / (samples - 1)
        spokes = partial(straight_readouts, k[:, samples // 2], steps, samples, limits=settings.limits)
        return Encoding(order, labels, spokes, fov_m, matrix)
    if np.abs(trajectory.k[:, 0]).max() > _SAME_PLACE:
        raise InputError("Only straight spokes, and arms that start at the centre of k-space, can be exported.")
    spirals = curved_readouts(k[..., 0] + 1j * k[..., 1], settings.limits)
    return Encoding(order, labels, lambda _: spirals, fov_m, matrix)


def _check_count(shots: int, frames: int) -> None:
    if shots * frames > MAX_READOUTS:
        raise InputError(f"The sequence would have {shots * frames:,} readouts, and the limit is {MAX_READOUTS:,}.")
