"""A stack of 2-D images or raw k-spaces, from a volume or an array file."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mrfviewer.core.errors import InputError
from mrfviewer.core.limits import shape_text
from mrfviewer.io.arrays import ARRAY_SUFFIXES, read_array
from mrfviewer.io.volumes import FORMATS, ending, load_volume
from mrfviewer.kspace.fourier import to_image, to_kspace
from mrfviewer.kspace.measurement import MIN_SIZE, check_image_shape

SLICE_SUFFIXES = (*ARRAY_SUFFIXES, *FORMATS)
PLANES = ("sagittal", "coronal", "axial")
_NAMES = ("kspace", "ksp", "kdata", "data", "raw", "image", "images", "img", "im")


@dataclass(frozen=True, eq=False)
class Slices:
    """`values` is (count, rows, cols). `item` names one of them; `bart_axes` is its shape in a BART file."""

    name: str
    values: np.ndarray
    is_kspace: bool = False
    item: str = "slice"
    bart_axes: tuple[int, ...] = ()

    def image(self, index: int) -> np.ndarray:
        return to_image(self.values[index].astype(complex)) if self.is_kspace else self.values[index]

    def label(self, index: int) -> str:
        return f"{self.name}, {self.item} {index}" if len(self.values) > 1 else self.name


def load_slices(path: Path, plane: str | None = None, is_kspace: bool | None = None) -> Slices:
    """A volume is cut in `plane`, or across its shortest axis. Unless told, arrays are judged by their look."""
    if path.suffix.lower() == ".hdr" and path.with_suffix(".cfl").exists():
        path = path.with_suffix(".cfl")
    if path.suffix.lower() in ARRAY_SUFFIXES:
        slices = _from_array(path, is_kspace)
    elif ending(path.name):
        slices = Slices(path.name, _cut_volume(path, plane))
    else:
        raise InputError(f"{path.name} is neither images nor k-space ({', '.join(SLICE_SUFFIXES)}).")
    check_image_shape(path.name, slices.values.shape[1:])
    return slices


def _cut_volume(path: Path, plane: str | None) -> np.ndarray:
    data = load_volume(path).canonical().data
    data = data.reshape(*data.shape[:3], -1)[..., 0]
    axis = PLANES.index(plane) if plane else 2 - int(np.argmin(data.shape[::-1]))
    # Masked volumes mark their outside with NaN. The flips give the radiologist's view.
    if np.isnan(data).any():
        data = np.where(np.isnan(data), 0, data)
    return np.moveaxis(data, axis, 0).swapaxes(1, 2)[:, ::-1, ::-1]


def _from_array(path: Path, is_kspace: bool | None) -> Slices:
    array = read_array(path, _NAMES)
    item, bart_axes = "image", ()
    if path.suffix.lower() == ".cfl":
        space, item = array.shape[:3], "coil"
        array = array.reshape(*space, -1)
        if 1 in space:
            bart_axes = space
            array = np.moveaxis(array, -1, 0).reshape(-1, *np.delete(space, 2 - space[::-1].index(1)))
        else:
            raise InputError(f"{path.name} is 3-D ({shape_text(space)}); take a plane with 'bart slice'.")
    else:
        array = array.squeeze()
        if array.ndim not in (2, 3) or not array.size:
            raise InputError(f"{path.name} is {shape_text(array.shape) or 'one number'}, not 2-D images.")
        if array.ndim == 2:
            array = array[None]
        elif array.shape[2] < min(array.shape[:2]) or array.shape[0] == array.shape[1] != array.shape[2]:
            array = np.moveaxis(array, 2, 0)
    if is_kspace is None:
        is_kspace = min(array.shape[1:]) >= MIN_SIZE and _looks_like_kspace(path.name, array[len(array) // 2])
    return Slices(path.name, array, is_kspace, item, bart_axes)


def _looks_like_kspace(name: str, values: np.ndarray) -> bool:
    """Of an image and its k-space, which hold the same energy, k-space has the higher peak."""
    if not np.iscomplexobj(values):
        return False
    values = np.where(np.isfinite(values), values, 0).astype(complex)
    size = np.abs(values)
    if size.max() <= np.abs(to_kspace(values)).max():
        return False
    peak = np.array(np.unravel_index(size.argmax(), size.shape)) / size.shape
    if (np.abs(peak - 0.5) > 0.45).any():
        raise InputError(f"{name} looks like k-space with its centre at the edge; apply fftshift first.")
    return True
