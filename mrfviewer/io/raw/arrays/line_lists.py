"""Which phase-encode lines a Cartesian scan sampled, as a mask or as a list."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from mrfviewer.core.errors import InputError
from mrfviewer.core.limits import MAX_SIZE, shape_text
from mrfviewer.io.arrays import check_suffix, read_array
from mrfviewer.io.raw.masks import MASK_SUFFIXES
from mrfviewer.io.raw.readouts import matrix_for
from mrfviewer.io.tables import read_table


class LineList(NamedTuple):
    """Each readout's line, in the order of acquisition, and its frame unless every frame has the same lines.

    Lines are counted from 0, or if `signed` from the centre of k-space. `size` is the matrix's, if the file says.
    """

    lines: np.ndarray
    frames: np.ndarray | None = None
    size: int | None = None
    signed: bool = False

    def on_matrix(self, name: str, size: int) -> np.ndarray:
        lines = self.lines + size // 2 if self.signed else self.lines
        if lines.min() < 0 or lines.max() >= size or self.size not in (None, size):
            raise InputError(f"{name} is for a matrix of {self.least_size} lines, but k-space has {size}.")
        return lines

    @property
    def least_size(self) -> int:
        return self.size or (matrix_for(self.lines, 0) if self.signed else int(self.lines.max()) + 1)


def read_line_list(path: Path) -> LineList:
    if check_suffix(path, MASK_SUFFIXES) == ".csv":
        return _from_table(path)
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


def _from_mask(path: Path, mask: np.ndarray) -> LineList:
    """(lines,) or (frames, lines). A mask of the whole plane, with any frames last, repeats along the readout."""
    for readout_axis in (1, 0) if mask.ndim > 1 else ():
        if (mask == mask.take([0], readout_axis)).all():
            mask = mask.take(0, readout_axis).T
            break
    else:
        # BART has the frames after the lines.
        mask = mask.T if path.suffix.lower() == ".cfl" else mask
    if mask.ndim > 2:
        raise InputError(f"{path.name} is not made of whole lines.")
    *frames, lines = np.nonzero(mask)
    return LineList(lines, frames[0] if frames else None, mask.shape[-1])


def _from_table(path: Path) -> LineList:
    table = read_table(path)
    column = next((name for name in ("index", "line", "ky") if name in table.header), None)
    if not column and (table.header or len(table.rows[0]) > 1):
        raise InputError(f"{path.name} needs a column headed 'index' (from 0) or 'ky' (0 at the centre).")
    lines = _whole(path.name, table.numbers(column or 0))
    frames = _whole(path.name, table.numbers("frame")) if "frame" in table.header else None
    size = int(_whole(path.name, table.numbers("matrix"))[0]) if "matrix" in table.header else None
    signed = column == "ky" or bool(lines.min() < 0)
    return LineList(lines, None if frames is None else frames - frames.min(), size, signed)


def _whole(name: str, values: np.ndarray) -> np.ndarray:
    if not (np.abs(values) <= MAX_SIZE**2).all() or (values != values.round()).any():
        raise InputError(f"{name} holds values that are not the numbers of lines or frames.")
    return values.astype(int)
