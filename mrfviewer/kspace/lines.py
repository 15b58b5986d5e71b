"""A Cartesian mask as a list of phase-encode lines, most valuable first."""

from collections.abc import Sequence

import numpy as np

from mrfviewer.core.errors import InputError
from mrfviewer.core.limits import shape_text


def line_mask(lines: Sequence[int] | np.ndarray, shape: tuple[int, ...], phase_axis: int = 0) -> np.ndarray:
    mask = np.zeros(shape, bool)
    mask.swapaxes(0, phase_axis)[np.asarray(lines, int)] = True
    return mask


def centre_out(size: int, centre: int | None = None) -> np.ndarray:
    """Every line, by distance from the centre; of two equally far, the lower comes first."""
    return np.argsort(np.abs(np.arange(size) - (size // 2 if centre is None else centre)), kind="stable")


def check_budget(lines: int, size: int, noun: str = "lines") -> None:
    if not 1 <= lines <= size or lines != int(lines):
        raise InputError(f"The budget must be a whole number from 1 to {size} {noun}, not {lines}.")


def check_mask(name: str, mask: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The mask as booleans."""
    if mask.shape != shape:
        raise InputError(f"{name} is {shape_text(mask.shape)}, but k-space is {shape_text(shape)}.")
    if mask.dtype != bool and not ((mask == 0) | (mask == 1)).all():
        raise InputError(f"{name} holds values other than 0 and 1.")
    if not mask.any():
        raise InputError(f"{name} samples nothing.")
    return mask.astype(bool, copy=False)


def holds_whole_rows(mask: np.ndarray) -> bool:
    return bool((mask == mask[:, :1]).all())


def scaled_lines(lines: np.ndarray, rows: int) -> np.ndarray:
    """Boolean `lines` for another number of rows, just as dense in each part of k-space."""
    before = np.interp(np.linspace(0, len(lines), rows + 1), np.arange(len(lines) + 1), [0, *np.cumsum(lines)])
    return np.diff(np.floor(before * rows / len(lines) + 0.501)) > 0
