"""Which phase-encode lines a Cartesian scan sampled, as a mask or as a list."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from mrfviewer.core.errors import Advice, InputError
from mrfviewer.core.limits import MAX_SIZE, shape_text
from mrfviewer.io.arrays import check_suffix, read_array
from mrfviewer.io.raw.masks import MASK_SUFFIXES
from mrfviewer.io.raw.readouts import matrix_for
from mrfviewer.io.tables import read_table

_COLUMNS = "index", "line", "ky", "frame", "echo", "rank", "matrix", "phase_axis"


class LineList(NamedTuple):
    """Each readout's line, in the order of acquisition, and its frame unless every frame has the same lines.

    Lines are counted from 0, or if `signed` from the centre of k-space. `size` and `phase_axis` are the matrix's,
    if the file says.
    """

    lines: np.ndarray
    frames: np.ndarray | None = None
    size: int | None = None
    signed: bool = False
    phase_axis: int | None = None

    def on_matrix(self, name: str, size: int) -> np.ndarray:
        lines = self.lines + size // 2 if self.signed else self.lines
        if lines.min() < 0 or lines.max() >= size or self.size not in (None, size):
            raise InputError(f"{name} is for a matrix of {self.least_size} lines, but k-space has {size}.")
        return lines

    def half(self, second: bool) -> "LineList":
        """The lines of one scan, from those of a pair's frames before contrast and then after it."""
        if self.frames is None:
            return self
        which, frames = np.divmod(self.frames, self.frames.max() // 2 + 1)
        return self._replace(lines=self.lines[which == second], frames=frames[which == second])

    @property
    def least_size(self) -> int:
        return self.size or (matrix_for(self.lines, 0) if self.signed else int(self.lines.max()) + 1)


def read_line_list(path: Path) -> LineList:
    suffix = check_suffix(path, (*MASK_SUFFIXES, ".seq"))
    if suffix == ".csv":
        return _from_table(path)
    if suffix == ".seq":
        return _from_sequence(path)
    array = read_array(path, ("lines", "mask", "pattern")).real.squeeze()
    if not array.any() or array.ndim not in (1, 2, 3):
        raise InputError(f"{path.name} ({shape_text(array.shape) or 'one number'}) lists no lines.")
    if np.isin(array, (0, 1)).all():
        return _from_mask(path, array.astype(bool))
    if array.ndim == 3:
        raise InputError(f"{path.name} is {shape_text(array.shape)}, not a list of lines or one for each frame.")
    lines = _whole(path.name, array.ravel())
    frames = np.repeat(np.arange(len(array)), array.shape[1]) if array.ndim == 2 else None
    signed = bool(lines.min() < 0)
    # MATLAB counts from 1.
    from_one = path.suffix.lower() == ".mat" and lines.min() > 0
    return LineList(lines - from_one, frames, signed=signed)


def _from_sequence(path: Path) -> LineList:
    from mrfviewer.io.raw.sequences import read_sequence_lines

    found = read_sequence_lines(path)
    if found.kz.any():
        raise InputError(f"{path.name} encodes a slab.", Advice("Give it as", "trajectory"))
    return LineList(found.ky, found.frames, found.size, True, found.phase_axis)


def _from_mask(path: Path, mask: np.ndarray) -> LineList:
    """(lines,) or (frames, lines). A mask of the whole plane, with any frames last, repeats along the readout."""
    phase_axis = None
    for readout_axis in (1, 0) if mask.ndim > 1 else ():
        if (mask == mask.take([0], readout_axis)).all():
            mask = mask.take(0, readout_axis).T
            phase_axis = 1 - readout_axis
            break
    else:
        # BART has the frames after the lines.
        mask = mask.T if path.suffix.lower() == ".cfl" else mask
    if mask.ndim > 2:
        raise InputError(f"{path.name} is not made of whole lines.")
    *frames, lines = np.nonzero(mask)
    return LineList(lines, frames[0] if frames else None, mask.shape[-1], phase_axis=phase_axis)


def _from_table(path: Path) -> LineList:
    table = read_table(path)
    column = next((name for name in ("index", "line", "ky") if name in table.header), None)
    if not column and (table.header or len(table.rows[0]) > 1):
        raise InputError(f"{path.name} needs a column headed 'index' (from 0) or 'ky' (0 at the centre).")
    if unknown := [name for name in table.header if name and name not in _COLUMNS]:
        raise InputError(f"{path.name} has a column {unknown[0]!r}; its columns may be {', '.join(_COLUMNS)}.")
    columns = {name: _whole(path.name, table.numbers(name)) for name in table.header if name}
    lines = columns[column] if column else _whole(path.name, table.numbers(0))
    frames = columns.get("frame", columns.get("echo"))
    size, phase_axis = (int(columns[name][0]) if name in columns else None for name in ("matrix", "phase_axis"))
    signed = column == "ky" or bool(lines.min() < 0)
    return LineList(lines, None if frames is None else frames - frames.min(), size, signed, phase_axis)


def _whole(name: str, values: np.ndarray) -> np.ndarray:
    if not (np.abs(values) <= MAX_SIZE**2).all() or (values != values.round()).any():
        raise InputError(f"{name} holds values that are not the numbers of lines or frames.")
    return values.astype(int)
