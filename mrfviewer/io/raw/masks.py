"""Sampling masks as arrays, or as a table of phase-encode lines."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mrfviewer.core.atomic import atomic
from mrfviewer.core.errors import InputError
from mrfviewer.core.limits import MAX_SIZE
from mrfviewer.io.arrays import ARRAY_SUFFIXES, check_suffix, read_array, write_array
from mrfviewer.io.tables import read_table
from mrfviewer.kspace.lines import centre_out, check_mask, holds_whole_rows, line_mask

MASK_SUFFIXES = (*ARRAY_SUFFIXES, ".csv")
_NAMES = ("mask", "pattern")


@dataclass(frozen=True, eq=False)
class StoredMask:
    """`lines` along `phase_axis`, most valuable first; None if `mask` is not made of whole lines."""

    mask: np.ndarray
    lines: list[int] | None
    phase_axis: int


def write_mask(
    path: Path, lines: Sequence[int], shape: tuple[int, ...], phase_axis: int, bart_axes: tuple[int, ...] = ()
) -> None:
    """Only the table keeps the order of the lines. `bart_axes` is the shape to give a `.cfl` file."""
    if check_suffix(path, MASK_SUFFIXES) != ".csv":
        write_mask_array(path, line_mask(lines, shape, phase_axis), bart_axes)
        return
    size = shape[phase_axis]
    index = np.array(lines, int)
    write_ranked(path, {"index": index, "ky": index - size // 2, "phase_axis": phase_axis, "matrix": size})


def write_mask_array(path: Path, mask: np.ndarray, bart_axes: tuple[int, ...]) -> None:
    write_array(path, "mask", mask.reshape(bart_axes) if bart_axes and path.suffix.lower() == ".cfl" else mask)


def write_ranked(path: Path, columns: dict[str, np.ndarray | int]) -> None:
    """A table whose first column counts its rows from 1."""
    rows = [(rank, *row) for rank, row in enumerate(np.broadcast(*columns.values()), 1)]
    with atomic(path) as target:
        target.write_text("".join(",".join(map(str, row)) + "\n" for row in [("rank", *columns), *rows]))


def read_ranked(path: Path, names: Sequence[str]) -> np.ndarray:
    """The columns (rows, len(names)) of a table, in the order of its ranks if it has any."""
    table = read_table(path)
    if not set(names) <= set(table.header):
        headings = "headings" if len(names) > 1 else "heading"
        raise InputError(f"{path.name} needs the {headings} {' and '.join(map(repr, names))}.")
    values = np.column_stack([table.numbers(name) for name in names])
    return values[np.argsort(table.numbers("rank"), kind="stable")] if "rank" in table.header else values


def read_mask(path: Path, shape: tuple[int, ...], phase_axis: int = 0) -> StoredMask:
    """A mask for k-space of `shape`. `phase_axis` places a list of lines that does not say where it belongs."""
    if check_suffix(path, MASK_SUFFIXES) == ".csv":
        return _read_line_table(path, shape, phase_axis)
    array = read_array(path, _NAMES).squeeze()
    if array.shape == (shape[phase_axis],):
        array = np.broadcast_to(np.expand_dims(array, 1 - phase_axis), shape)
    mask = check_mask(path.name, array, shape)
    for axis in (phase_axis, 1 - phase_axis):
        if holds_whole_rows(rows := mask.swapaxes(0, axis)):
            order = centre_out(len(rows))
            return StoredMask(mask, order[rows[order, 0]].tolist(), axis)
    return StoredMask(mask, None, phase_axis)


def _read_line_table(path: Path, shape: tuple[int, ...], phase_axis: int) -> StoredMask:
    table = read_table(path)
    if "frame" in table.header and np.ptp(table.numbers("frame")):
        raise InputError(f"{path.name} holds a mask for each frame; it can be judged by its maps, not by one image.")
    if {"kz", "angle_deg"} & set(table.header):
        raise InputError(f"{path.name} lists points, spokes or interleaves, not lines; choose that kind of sampling.")
    known = ("rank", "index", "ky", "phase_axis", "matrix")
    columns = {name: table.numbers(name) for name in known if name in table.header}
    if not {"index", "ky"} & columns.keys():
        raise InputError(f"{path.name} needs a column headed 'index' (from 0) or 'ky' (0 at the centre).")
    axes = set(columns.get("phase_axis", [phase_axis]))
    if axes not in ({0}, {1}):
        raise InputError(f"{path.name}: phase_axis must be 0 in every row, or 1 in every row.")
    phase_axis = int(axes.pop())
    size = shape[phase_axis]
    if other := set(columns.get("matrix", ())) - {size}:
        raise InputError(f"{path.name} is for a matrix of {other.pop():g} lines, but k-space has {size}.")
    lines = columns["index"] if "index" in columns else columns["ky"] + size // 2
    first = np.zeros(len(lines), bool)
    first[np.unique(lines, return_index=True)[1]] = True
    faults = {
        f"this is not one of the {size} lines of k-space": ~np.isin(lines, np.arange(size)),
        f"index and ky do not agree for {size} lines": lines != columns.get("ky", lines - size // 2) + size // 2,
        "this k-space line is listed twice": ~first,
    }
    for fault, rows in faults.items():
        if rows.any():
            raise InputError(f"{path.name}, line {table.lines[rows.argmax()]}: {fault}.")
    ordered = lines[np.argsort(columns.get("rank", np.arange(len(lines))), kind="stable")].astype(int).tolist()
    return StoredMask(line_mask(ordered, shape, phase_axis), ordered, phase_axis)


def is_mask_file(path: Path) -> bool:
    """Whether a file is a table, a trajectory, or an array of nothing but zeros and ones."""
    if path.suffix.lower() not in ARRAY_SUFFIXES:
        return path.suffix.lower() == ".csv"
    try:
        if path.stat().st_size > 16 * MAX_SIZE**2:
            return False
        array = read_array(path, _NAMES)
        return bool(np.isin(array, (0, 1)).all() or (array.shape[:1] == (3,) and not array[2].any()))
    except (InputError, OSError):
        return False
