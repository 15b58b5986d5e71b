"""Where the slices lie, from the acquisitions' positions and directions in the patient's frame (LPS)."""

from typing import NamedTuple

import numpy as np

from mrfviewer.core.notes import Note
from mrfviewer.core.volume import LPS_TO_RAS
from mrfviewer.io.raw.counters import Parts, ranks
from mrfviewer.io.raw.readouts import Depth

_DIRECTIONS = "read_dir", "phase_dir", "slice_dir"
# Motion correction moves a slice by less than this.
_SAME_PLACE_MM = 0.2
_SAME_DIRECTION = 0.02


def _positions(heads: np.ndarray) -> np.ndarray:
    return np.nan_to_num(heads["position"].astype(float), posinf=0, neginf=0)


def _axes(heads: np.ndarray) -> np.ndarray:
    """(readouts, 3, 3), with the directions of readout, phase and slice as columns."""
    return np.nan_to_num(np.stack([heads[name] for name in _DIRECTIONS], axis=-1).astype(float), posinf=0, neginf=0)


def counts_readouts(heads: np.ndarray) -> bool:
    """Whether the slice counter steps with every readout of one slice, as KomaMRI's does."""
    return len(np.unique(heads["idx"]["slice"])) == len(heads) and not np.ptp(_positions(heads), axis=0).any()


def slab_numbers(heads: np.ndarray, thickness_mm: float) -> np.ndarray:
    """Each readout's slice or slab, in their order in space. The counter follows the order of excitation."""
    counter = np.zeros(len(heads), int) if counts_readouts(heads) else ranks(heads["idx"]["slice"])
    axes = _axes(heads[:1])[0]
    heights = _positions(heads) @ (axes[:, 2] if axes[:, 2].any() else np.cross(axes[:, 0], axes[:, 1]))
    if not counter.any():
        # Some writers tell slices apart by their position alone.
        levels = np.unique(heights)
        gaps = np.diff(levels) > max(_SAME_PLACE_MM, thickness_mm / 2)
        return np.searchsorted(levels[1:][gaps], heights, side="right")
    return ranks((np.bincount(counter, heights) / np.bincount(counter)).round(2)[counter], counter)


class Placement(NamedTuple):
    affine: np.ndarray
    side_known: bool
    notes: tuple[Note, ...] = ()


def placement(
    heads: np.ndarray, slabs: np.ndarray, matrix: tuple[int, ...], voxel_mm: np.ndarray, depth: Depth, parts: Parts
) -> Placement:
    """Of the images (readout, phase, slice). A slab's position is that of the voxel at half of each of its sizes."""
    unplaced = np.diag([*voxel_mm, 1.0])
    firsts = heads[np.unique(slabs, return_index=True)[1]]
    axes = _axes(firsts)
    if depth.partitions == 1 and not axes[..., 2].any():
        axes[..., 2] = np.cross(axes[..., 0], axes[..., 1])
    if not np.allclose(axes[0].T @ axes[0], np.eye(3), atol=_SAME_DIRECTION):
        return Placement(unplaced, False)
    if np.abs(_axes(heads) - _axes(firsts)[slabs]).max() > _SAME_DIRECTION:
        return Placement(unplaced, False, (Note("The readouts of a slice differ in direction; its side is unknown."),))
    steps = axes[0] * voxel_mm
    within = np.outer(np.arange(depth.kept) - depth.kept // 2, steps[:, 2])
    centres = (_positions(firsts)[:, None] + within).reshape(-1, 3)
    if len(firsts) > 1:
        if not np.ptp(_positions(firsts), axis=0).any():
            return Placement(unplaced, False, (Note("The file gives every slice one position; the side is unknown."),))
        steps[:, 2] = (centres[-1] - centres[0]) / (len(centres) - 1)
        even = np.abs(np.diff(centres, axis=0) - steps[:, 2]).max() < 0.05 * np.linalg.norm(steps[:, 2])
        stacked = abs(steps[:, 2] @ axes[0, :, 2]) > 1e-3
        if not (even and stacked and np.allclose(axes, axes[0], atol=_SAME_DIRECTION)):
            cause = f"holds {len(firsts)} slices or slabs that are not parallel and evenly spaced"
            parts.ask("slice", len(firsts), cause, "all, stacked with no place in the patient")
            return Placement(unplaced, False, (Note("The slices are stacked with no place in the patient."),))
    affine = np.eye(4)
    affine[:3, :3] = steps
    affine[:3, 3] = centres[0] - steps[:, :2] @ (np.array(matrix) // 2)
    return Placement(LPS_TO_RAS @ affine, True)
