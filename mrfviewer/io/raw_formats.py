"""Whether a file holds raw k-space and not images, and in which format."""

import zipfile
from contextlib import suppress
from math import prod
from pathlib import Path
from typing import Any, Literal

import numpy as np

from mrfviewer.core.errors import Advice, InputError
from mrfviewer.io.cfl import map_cfl
from mrfviewer.io.choices import Choices

RawFormat = Literal["ismrmrd", "fastmri", "array"]
HDF5_SUFFIXES = (".h5", ".hdf5", ".mrd")
RAW_ARRAY_SUFFIXES = (".npy", ".npz", ".mat", ".cfl", ".hdr")
KSPACE_NAMES = ("kspace", "ksp", "kdata", "data", "raw", "rawdata")
TRAJECTORY_NAMES = ("traj", "trajectory", "k", "ktraj", "k_traj", "ktraj_adc", "coord", "coords", "kx")
# Along a readout, this share of the points holds most of the energy. No image is so narrow.
_NARROW_SHARE = 0.04
_SHORTEST_JUDGED = 48
_MOST_JUDGED = 2**22


class NoTrajectory(InputError):
    """Raw k-space that does not say where its samples lie. Without a `reason` it is an array, and may be of lines."""

    def __init__(self, name: str, reason: str = "") -> None:
        action = "Give it, as an array or as the scan's Pulseq file, with"
        advice = Advice(action, "trajectory") if reason else Advice(action, trajectory="or its lines with", lines="")
        super().__init__(f"{name} is raw k-space with no trajectory. {reason}".strip(), advice)


def raw_format(path: Path, choices: Choices) -> RawFormat | None:
    suffix = path.suffix.lower()
    if suffix in HDF5_SUFFIXES:
        return _hdf5_format(path, choices)
    if choices.trajectory or choices.lines or set(choices.axes or "") & set("pck"):
        return "array"
    if choices.axes:
        return None
    # A file that cannot be read is left to the reader of images, which says why.
    with suppress(Exception):
        if suffix in (".cfl", ".hdr") and _is_bart_kspace(map_cfl(path)):
            return "array"
        if suffix in (".mat", ".npz") and (names := _matrix_names(path)) & set(KSPACE_NAMES):
            return "array" if names & set(TRAJECTORY_NAMES) else None
    return None


def is_raw(path: Path, choices: Choices) -> bool:
    return raw_format(path, choices) is not None


def scan_groups(file: Any) -> list[str]:
    """The ISMRMRD scans in an open HDF5 file."""
    return [name for name, group in file.items() if hasattr(group, "keys") and "xml" in group]


def _hdf5_format(path: Path, choices: Choices) -> RawFormat | None:
    import h5py

    only_raw = path.suffix.lower() == ".mrd" or choices.trajectory is not None
    try:
        with h5py.File(path, "r") as file:
            if scan_groups(file):
                return "ismrmrd"
            if isinstance(file.get("kspace"), h5py.Dataset) and not (choices.variable or choices.axes):
                return "fastmri"
    except (OSError, RuntimeError, KeyError) as error:
        only_raw = only_raw or "truncated file" in str(error)
    return "ismrmrd" if only_raw else None


def _is_bart_kspace(array: np.ndarray) -> bool:
    """Of frames. Readouts along a trajectory leave the first dimension empty; coils' k-spaces peak in the middle."""
    first, _, third, coils = (*array.shape, 1)[:4]
    if prod(array.shape[5:]) == 1:
        return False
    if first == 1:
        return coils > 1 or third == 1
    plane = np.abs(array[:, :, third // 2, *[0] * (array.ndim - 3)])
    peak = np.unravel_index(plane.argmax(), plane.shape)
    return coils > 1 and bool(np.abs(peak - np.array(plane.shape) // 2).max() <= 2)


def _matrix_names(path: Path) -> set[str]:
    """The variables that hold more than a few numbers, from the file's index alone."""
    import h5py
    from scipy.io import whosmat

    if path.suffix.lower() == ".npz":
        with zipfile.ZipFile(path) as archive:
            return {each.filename.lower().removesuffix(".npy") for each in archive.infolist() if each.file_size > 256}
    if h5py.is_hdf5(path):
        with h5py.File(path, "r") as file:
            return {name.lower() for name, node in file.items() if getattr(node, "size", 0) > 8}
    return {name.lower() for name, shape, _ in whosmat(path) if prod(shape) > 8}


def check_not_kspace(name: str, array: np.ndarray) -> None:
    """Refuse an array that was given as images, but whose energy gathers as it does at the centre of k-space."""
    if not np.iscomplexobj(array):
        return
    for axis in (axis for axis, size in enumerate(array.shape) if size >= _SHORTEST_JUDGED):
        along = np.moveaxis(array, axis, -1)
        step = 1 + int((along.size / _MOST_JUDGED) ** (1 / max(along.ndim - 1, 1)))
        some = along[tuple(slice(size // 2 % step, None, step) for size in along.shape[:-1])]
        energy = np.nan_to_num(np.abs(some).astype(float) ** 2, posinf=0).reshape(-1, along.shape[-1]).sum(axis=0)
        strongest = np.sort(energy)[-round(_NARROW_SHARE * len(energy)) :]
        if strongest.sum() > 0.7 * energy.sum() and energy.all():
            raise NoTrajectory(name)
