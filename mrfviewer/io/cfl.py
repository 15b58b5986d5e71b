"""BART's pair of files: sizes as text in `.hdr`, column-major complex64 values in `.cfl`."""

from math import prod
from pathlib import Path

import numpy as np

from mrfviewer.core.atomic import atomic
from mrfviewer.core.errors import InputError, reading
from mrfviewer.core.limits import check_size, shape_text


def read_cfl(path: Path) -> np.ndarray:
    """The array with all of its BART axes: three of space, then coils and the rest."""
    shape = _checked_shape(path, limited=True)
    with reading(path.with_suffix(".cfl"), "a BART array"):
        return np.fromfile(path.with_suffix(".cfl"), "<c8").reshape(shape, order="F")


def map_cfl(path: Path) -> np.ndarray:
    """The same, of any size, read only where it is used."""
    shape = _checked_shape(path)
    with reading(path.with_suffix(".cfl"), "a BART array"):
        return np.memmap(path.with_suffix(".cfl"), "<c8", "r", shape=shape, order="F")


def _checked_shape(path: Path, limited: bool = False) -> tuple[int, ...]:
    values, header = path.with_suffix(".cfl"), path.with_suffix(".hdr")
    with reading(header, "a BART header"):
        lines = [line for line in header.read_text("utf-8-sig").splitlines() if line.strip()]
        sizes = next((line for line in lines if not line.lstrip().startswith("#")), "")
        shape = [int(size) for size in sizes.split()]
    if not shape or min(shape) < 1:
        raise InputError(f"{header.name} gives no sizes under '# Dimensions'.")
    if limited:
        check_size(values.name, shape)
    with reading(values, "a BART array"):
        missing = 8 * prod(shape) - values.stat().st_size
    if missing:
        cause = f"{values.name} does not hold the {shape_text(shape)} values of {header.name}."
        raise InputError(f"{cause} It is cut short; copy it again, and give the whole file." if missing > 0 else cause)
    return (*shape, *[1] * (3 - len(shape)))


def write_cfl(path: Path, array: np.ndarray) -> None:
    with atomic(path) as target:
        target.with_suffix(".hdr").write_text(f"# Dimensions\n{' '.join(map(str, array.shape))}\n")
        array.astype("<c8").ravel("F").tofile(target.with_suffix(".cfl"))
