"""The Cartesian lines that a Pulseq sequence reads, and the two sequences of a pair."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from mrfviewer.core.errors import Advice, InputError
from mrfviewer.io.protocols.pulseq_trajectory import read_pulseq_trajectory

# In steps of the grid.
_ON_GRID = 0.05
_ROLES = "_pre", "_post"


class SequenceLines(NamedTuple):
    """Each readout's steps `ky` and `kz` from the centre of k-space, and its frame if the file has several.

    `size` is the count of lines, if the file says. An image's rows lie along y, so lines along y have `phase_axis` 0.
    """

    ky: np.ndarray
    kz: np.ndarray
    frames: np.ndarray | None
    size: int | None
    phase_axis: int


def read_sequence_lines(path: Path) -> SequenceLines:
    found = read_pulseq_trajectory(path)
    if not found.fov_mm:
        raise InputError(f"{path.name} defines no FOV, so its lines cannot be numbered.")
    k = found.k_per_m * np.array(found.fov_mm) / 1000
    phase = int(np.ptp(k[..., :2], axis=1).max(axis=0).argmin())
    steps = k[:, 0, [phase, 2]].round()
    if np.abs(k[..., [phase, 2]] - steps[:, None]).max() > _ON_GRID:
        raise InputError(f"{path.name} does not read lines of a grid.", Advice("Give it as", "trajectory"))
    ky, kz = steps[found.played].astype(int).T
    return SequenceLines(ky, kz, found.frames, found.matrix[phase] if found.matrix else None, 1 - phase)


def pair_files(path: Path) -> list[Path]:
    """The sequences before and after contrast that are exported under this name."""
    return [path.with_stem(path.stem + role) for role in _ROLES]


def own_sequence(path: Path, is_after_contrast: bool) -> Path:
    """Either of a pair's two sequences stands for both, so each scan takes its own. Any other file is shared."""
    role = next((role for role in _ROLES if path.stem.endswith(role)), None)
    if not role or path.suffix.lower() != ".seq":
        return path
    own = pair_files(path.with_stem(path.stem.removesuffix(role) or path.stem))[is_after_contrast]
    if not own.exists():
        raise InputError(
            f"{path.name} is for one scan of a pair; put {own.name} beside it, or rename it to use it twice."
        )
    return own
