"""Images in files that hold arrays and no geometry: MATLAB, NumPy, HDF5 and BART."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mrfviewer.core.errors import Advice, InputError, reading
from mrfviewer.core.limits import check_size, shape_text
from mrfviewer.core.notes import Note
from mrfviewer.core.volume import Volume
from mrfviewer.io.arrays import read_array
from mrfviewer.io.cfl import read_cfl
from mrfviewer.io.choices import Choices, Question, pick
from mrfviewer.io.images.sidecar import read_sidecar
from mrfviewer.io.npz import read_npz
from mrfviewer.io.raw_formats import check_not_kspace

_ORDERS = {3: ("xyz", "xyt", "zyx", "txy", "tyx"), 4: ("xyzt", "txyz", "tzyx", "xytz", "tzxy")}


def read(path: Path, choices: Choices) -> Volume:
    stated = read_sidecar(path)
    if path.suffix.lower() in (".cfl", ".hdr") and not choices.axes:
        array = read_cfl(path)
        array = array.reshape(*array.shape[:3], *(size for size in array.shape[3:] if size > 1), order="F")
    else:
        times = choices.echo_times_ms or stated.get("echo_times_ms")
        stored = _stored(path, choices)
        try:
            array = _arranged(path.name, stored, choices.axes, 0 if times is None else len(times))
        except Question:
            check_not_kspace(path.name, stored)
            raise
    with np.errstate(over="ignore"):
        data = np.asfortranarray(array, np.complex64 if np.iscomplexobj(array) else np.float32)
    volume = Volume(data, np.eye(4), path.name, side_known=False, **stated)
    note = Note("The file gives no voxel size; 1 mm is assumed.", advice=Advice("Set it with", "voxel_size_mm"))
    return volume if choices.voxel_size_mm else replace(volume, notes=(note,))


def _stored(path: Path, choices: Choices) -> np.ndarray:
    match path.suffix.lower():
        case ".cfl" | ".hdr":
            return read_cfl(path)
        case ".npy":
            return read_array(path, ())
        case ".npz":
            return _chosen(path, read_npz(path, "a NumPy archive"), choices)
        case ".mat":
            from mrfviewer.io.matlab import read_mat

            return _chosen(path, read_mat(path), choices)
    return _from_hdf5(path, choices)


def _from_hdf5(path: Path, choices: Choices) -> np.ndarray:
    import h5py

    with reading(path, "an HDF5 file"), h5py.File(path) as file:
        nodes: dict[str, Any] = {}
        file.visititems(nodes.__setitem__)
        # A dataset that points into other files is not what the user chose to open.
        own = {
            name: node
            for name, node in nodes.items()
            if isinstance(node, h5py.Dataset) and not node.external and not node.is_virtual
        }
        dataset = _chosen(path, own, choices)
        check_size(path.name, dataset.shape)
        stored = dataset[()]
    return stored["real"] + np.complex64(1j) * stored["imag"] if stored.dtype.names else stored


def _chosen(path: Path, variables: dict[str, Any], choices: Choices) -> Any:
    images = {
        name: value
        for name, value in variables.items()
        if sum(size > 1 for size in getattr(value, "shape", None) or ()) > 1
        and value.size
        and (value.dtype.kind in "biufc" or value.dtype.names == ("real", "imag"))
    }
    if not images:
        raise InputError(f"{path.name} holds no image: none of its variables is an array of numbers with two axes.")
    rows = {name: (shape_text(value.shape),) for name, value in images.items()}
    largest = max(images, key=lambda name: images[name].size)
    return images[pick("variable", choices.variable, path.name, ("Size",), rows, largest)]


def _arranged(name: str, array: np.ndarray, axes: str | None, echoes: int) -> np.ndarray:
    """The array as (x, y, z) or (x, y, z, t). Axes of length 1 need no letter."""
    if array.ndim > 4 or (array.ndim > len(axes) if axes else array.ndim == 3):
        array = array.squeeze()
    if array.ndim not in (2, 3, 4) or not array.size:
        raise InputError(f"{name} is {shape_text(array.shape) or 'one number'}; an image has two to four axes.")
    if not axes or len(axes) != array.ndim:
        if axes and array.ndim == 2:
            raise InputError(
                f"{name} is {shape_text(array.shape)}, which does not fit the axes {axes}.", Advice("Correct", "axes")
            )
        axes = _evident_axes(name, array.shape, echoes, refused=axes)
    if "z" not in axes:
        array, axes = array[..., None], axes + "z"
    return array.transpose([axes.index(letter) for letter in "xyzt" if letter in axes])


def _evident_axes(name: str, shape: tuple[int, ...], echoes: int, refused: str | None) -> str:
    if len(shape) == 2:
        return "xy"
    in_usual_order = shape[2] <= min(shape[:2]) and max(shape[:2]) <= 2 * min(shape[:2])
    if not refused:
        if shape[-1] == echoes and shape.count(echoes) == 1:
            return "xyzt" if len(shape) == 4 else "xyt"
        if len(shape) == 4 and in_usual_order and echoes in (0, 1, shape[-1]):
            return "xyzt"
    rows: list[tuple[str, ...]] = []
    for order in _ORDERS[len(shape)]:
        sizes = {"z": 1, "t": 1} | dict(zip(order, shape, strict=True))
        rows.append((order, f"{shape_text(sizes[letter] for letter in 'xyz')} voxels", f"{sizes['t']} frame(s)"))
    if shape[-1] == shape[-2] != shape[0]:
        guess = "txy" if len(shape) == 3 else "tzyx"
    else:
        guess = "xyzt" if len(shape) == 4 else "xyz" if in_usual_order else "xyt"
    cause = f"which does not fit the axes {refused}" if refused else "and does not say what its axes are"
    raise Question("axes", f"{name} is {shape_text(shape)}, {cause}.", ("Axes", "Image", "Series"), rows, guess)
