"""A design of any kind, to and from its files."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.spatial import KDTree

from mrfviewer.core.errors import InputError
from mrfviewer.core.progress import Progress, silent
from mrfviewer.io.arrays import check_suffix
from mrfviewer.io.protocols.pulseq_export.settings import ExportSettings
from mrfviewer.io.protocols.pulseq_export.writing import export_sequence
from mrfviewer.io.raw.arrays.line_lists import read_line_list
from mrfviewer.io.raw.masks import MASK_SUFFIXES, read_mask, read_ranked, write_mask, write_mask_array, write_ranked
from mrfviewer.io.raw.sequences import read_sequence_lines
from mrfviewer.io.raw.trajectories import read_trajectory, write_trajectory
from mrfviewer.kspace.lines import centre_out
from mrfviewer.kspace.measurement import Pattern
from mrfviewer.sampling.baselines import nearest_points, radii
from mrfviewer.sampling.candidates import Candidates, Lines, Points, Shots

DESIGN_SUFFIXES = (*MASK_SUFFIXES, ".seq")


@dataclass(frozen=True, eq=False)
class StoredDesign:
    """`chosen` is None if `pattern` is not made of `candidates`. It costs as much as `count` of them."""

    pattern: Pattern
    candidates: Candidates
    chosen: list[int] | None
    count: int


def phase_axis_of(candidates: Candidates) -> int | None:
    """As a sequence takes it."""
    return candidates.phase_axis if isinstance(candidates, Lines) else None


def save_design(
    path: Path,
    candidates: Candidates,
    chosen: Sequence[int],
    bart_axes: tuple[int, ...],
    settings: ExportSettings,
    progress: Progress = silent,
) -> str:
    """`bart_axes` shapes a mask in a `.cfl` file. Of a sequence with these `settings`, a summary is returned."""
    suffix = check_suffix(path, DESIGN_SUFFIXES)
    pattern = candidates.pattern(chosen)
    if suffix == ".seq":
        return export_sequence(path, pattern, settings, phase_axis_of(candidates), progress)
    if isinstance(candidates, Shots) and suffix == ".csv":
        write_ranked(path, {"angle_deg": np.degrees(candidates.angles(chosen)).round(6)})
    elif not isinstance(pattern, np.ndarray):
        write_trajectory(path, pattern)
    elif isinstance(candidates, Lines):
        write_mask(path, chosen, candidates.shape, candidates.phase_axis, bart_axes)
    elif suffix == ".csv":
        rows, cols = np.unravel_index(chosen, pattern.shape)
        write_ranked(path, {"ky": rows - pattern.shape[0] // 2, "kz": cols - pattern.shape[1] // 2})
    else:
        write_mask_array(path, pattern, bart_axes)
    return ""


def load_design(path: Path, candidates: Candidates) -> StoredDesign:
    """A file of lines may turn out to be for the other phase-encode axis; the result's candidates say so."""
    suffix = check_suffix(path, DESIGN_SUFFIXES)
    is_table = suffix == ".csv"
    if isinstance(candidates, Shots):
        return _load_shots(path, candidates, is_table)
    if suffix == ".seq":
        return _load_sequence(path, candidates)
    if isinstance(candidates, Points):
        chosen = _read_points(path, candidates.shape, is_table)
        return StoredDesign(candidates.pattern(chosen), candidates, chosen, len(chosen))
    stored = read_mask(path, candidates.shape, candidates.phase_axis)
    lines = replace(candidates, phase_axis=stored.phase_axis)
    return StoredDesign(stored.mask, lines, stored.lines, max(round(stored.mask.mean() * lines.size), 1))


def load_chosen(path: Path, candidates: Candidates) -> list[int]:
    """The design in a file, which must be made of exactly these `candidates`."""
    stored = load_design(path, candidates)
    if stored.chosen is None or stored.candidates != candidates:
        along = f" along axis {candidates.phase_axis}" if isinstance(candidates, Lines) else ""
        raise InputError(f"{path.name} is not made of whole {candidates.noun}{along}.")
    return stored.chosen


def _load_sequence(path: Path, candidates: Candidates) -> StoredDesign:
    found = read_sequence_lines(path)
    if found.frames is not None and np.ptp(found.ky.reshape(-1, found.frames.max() + 1), axis=1).any():
        raise InputError(f"{path.name} holds a mask for each frame; it can be judged by its maps, not by one image.")
    if isinstance(candidates, Points):
        chosen = _points_at(path, np.column_stack([found.ky, found.kz]), candidates.shape)
    else:
        candidates = replace(candidates, phase_axis=found.phase_axis)
        lines = read_line_list(path).on_matrix(path.name, candidates.size)
        chosen = [line for line in centre_out(candidates.size).tolist() if line in lines]
    return StoredDesign(candidates.pattern(chosen), candidates, chosen, len(chosen))


def _read_points(path: Path, shape: tuple[int, ...], is_table: bool) -> list[int]:
    if not is_table:
        mask = read_mask(path, shape).mask
        return nearest_points(np.where(mask, radii(shape), np.inf), mask.sum()).tolist()
    return _points_at(path, read_ranked(path, ("ky", "kz")), shape)


def _points_at(path: Path, steps: np.ndarray, shape: tuple[int, ...]) -> list[int]:
    """`steps` (points, 2) are counted from the centre of k-space."""
    places = steps + np.array(shape) // 2
    if not ((places >= 0) & (places < shape) & (places == places.round())).all():
        raise InputError(f"{path.name} lists a point that k-space of {shape[0]}×{shape[1]} does not have.")
    return list(dict.fromkeys((places @ (shape[1], 1)).astype(int).tolist()))


def _load_shots(path: Path, shots: Shots, is_table: bool) -> StoredDesign:
    if is_table:
        angles = np.radians(read_ranked(path, ("angle_deg",))[:, 0])
        pattern = shots.pattern(angles * shots.size / shots.period)
    else:
        pattern = read_trajectory(path, shots.shape)
        down, across = (pattern.k[:, -1] / shots.shape).T
        angles = np.arctan2(down, across) - _angle_at(shots, np.hypot(down, across))
    chosen = np.round(angles * shots.size / shots.period).astype(int) % shots.size
    matches = all(map(_same_path, pattern.k, shots.pattern(chosen).k))
    return StoredDesign(pattern, shots, list(dict.fromkeys(chosen.tolist())) if matches else None, len(angles))


def _angle_at(shots: Shots, radii: np.ndarray) -> np.ndarray:
    """How far the unturned shot has wound, at these distances from the centre in cycles per pixel."""
    shot = shots.shot(max(shots.shape))
    outward = shot[np.abs(shot).argmin() + 1 :]
    return np.interp(radii, np.abs(outward), np.unwrap(np.angle(outward)))


def _same_path(stored: np.ndarray, own: np.ndarray) -> bool:
    """Whether two arms (samples, 2) follow one path from end to end, however they space their samples."""
    fine = CubicSpline(np.arange(len(own)), own)(np.arange(0, len(own) - 0.99, 0.02))
    ends_apart = np.linalg.norm(stored[[0, -1]] - own[[0, -1]], axis=1)
    return bool(KDTree(fine).query(stored)[0].max() < 0.03 and ends_apart.max() < 1.1)
