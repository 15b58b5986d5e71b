"""One plain array in a `.npy`, `.mat` or `.cfl` file."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mrfviewer.core.atomic import atomic
from mrfviewer.core.errors import InputError, reading
from mrfviewer.core.limits import check_size
from mrfviewer.io.cfl import read_cfl, write_cfl
from mrfviewer.io.npz import read_npz

ARRAY_SUFFIXES = (".npy", ".mat", ".cfl")


def check_suffix(path: Path, suffixes: Sequence[str]) -> str:
    if path.suffix.lower() not in suffixes:
        raise InputError(f"{path.name} must end in {', '.join(suffixes[:-1])} or {suffixes[-1]}.")
    return path.suffix.lower()


def read_array(path: Path, names: Sequence[str]) -> np.ndarray:
    """Of a MATLAB file's matrices, this reads the only one, or else the first that has one of `names`."""
    suffix = check_suffix(path, ARRAY_SUFFIXES)
    if suffix == ".cfl":
        return read_cfl(path)
    if suffix == ".mat":
        return _matlab_matrix(path, names)
    mapped = map_npy(path)
    check_size(path.name, mapped.shape)
    return np.array(mapped, mapped.dtype.newbyteorder("="))


def map_npy(path: Path) -> np.ndarray:
    """A NumPy array of any size, read only where it is used."""
    with reading(path, "a NumPy array"):
        try:
            mapped = np.lib.format.open_memmap(path, mode="r")
        except ValueError as error:
            if "greater than file size" not in str(error):
                raise
            raise ValueError("it is cut short; copy it again, and give the whole file.") from error
    if mapped.dtype.kind not in "biufc":
        raise InputError(f"{path.name} does not hold numbers.")
    return mapped


def named_arrays(path: Path) -> dict[str, np.ndarray]:
    """The arrays of numbers in a `.mat` or `.npz` file."""
    from mrfviewer.io.matlab import read_mat

    held = read_npz(path, "a NumPy archive") if path.suffix.lower() == ".npz" else read_mat(path)
    return {name: each for name, each in held.items() if isinstance(each, np.ndarray) and each.dtype.kind in "biufc"}


def _matlab_matrix(path: Path, names: Sequence[str]) -> np.ndarray:
    arrays = named_arrays(path)
    matrices = {name: array for name, array in arrays.items() if array.squeeze().ndim > 1} or arrays
    if len(matrices) == 1:
        return next(iter(matrices.values()))
    for wanted in names:
        for name, array in matrices.items():
            if name.lower().rpartition(".")[2] == wanted:
                return array
    held = ", ".join(matrices) or "no numbers"
    raise InputError(f"{path.name} holds {held}; save one matrix alone, or name it {names[0]!r}.")


def write_array(path: Path, name: str, array: np.ndarray) -> None:
    suffix = check_suffix(path, ARRAY_SUFFIXES)
    if suffix == ".cfl":
        write_cfl(path, array)
        return
    with atomic(path) as target, target.open("wb") as file:
        if suffix == ".npy":
            np.save(file, array)
        else:
            from scipy.io import savemat

            savemat(file, {name: array})
