"""A stack of 2-D images or raw k-spaces, from a volume or an array file."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mrfviewer.core.errors import InputError
from mrfviewer.core.limits import MIN_SIZE, check_image_shape, shape_text
from mrfviewer.io.arrays import ARRAY_SUFFIXES, read_array
from mrfviewer.io.images.formats import FORMATS, ending
from mrfviewer.io.raw.scanner_files import read_raw
from mrfviewer.io.volumes import load_volume
from mrfviewer.kspace.fourier import to_image, to_kspace

_RAW_SUFFIXES = (".h5", ".hdf5", ".mrd")
SLICE_SUFFIXES = tuple(dict.fromkeys((*ARRAY_SUFFIXES, *_RAW_SUFFIXES, *FORMATS)))
PLANES = ("sagittal", "coronal", "axial")
_NAMES = ("kspace", "ksp", "kdata", "data", "raw", "image", "images", "img", "im")


@dataclass(frozen=True, eq=False)
class Slices:
    """`values` is (count, rows, cols) or (count, coils, rows, cols), and `item` names one of them.

    `bart_axes` is one image's shape in a BART file; `phase_axis` is the file's own, if it says.
    """

    name: str
    values: np.ndarray
    is_kspace: bool = False
    item: str = "slice"
    bart_axes: tuple[int, ...] = ()
    phase_axis: int = 0
    is_volume: bool = False

    def image(self, index: int) -> np.ndarray:
        return to_image(self.values[index].astype(complex)) if self.is_kspace else self.values[index]

    def label(self, index: int) -> str:
        return f"{self.name}, {self.item} {index}" if len(self.values) > 1 else self.name


def load_slices(path: Path, plane: str | None = None, is_kspace: bool | None = None, coils: bool = False) -> Slices:
    """A volume is cut in `plane`, or across its shortest axis. Unless told, arrays are judged by their look.

    With `coils`, a 3-D array is the coils of one image, not a stack.
    """
    if path.suffix.lower() == ".hdr" and path.with_suffix(".cfl").exists():
        path = path.with_suffix(".cfl")
    if path.suffix.lower() in ARRAY_SUFFIXES:
        slices = _from_array(path, is_kspace, coils)
    elif path.suffix.lower() in _RAW_SUFFIXES and (raw := read_raw(path)):
        slices = Slices(path.name, _without_lone_coil(raw.kspace), True, phase_axis=raw.phase_axis)
    elif ending(path.name):
        slices = Slices(path.name, _cut_volume(path, plane), is_volume=True)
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


def _without_lone_coil(values: np.ndarray) -> np.ndarray:
    return values[:, 0] if values.shape[1] == 1 else values


def _from_array(path: Path, is_kspace: bool | None, coils: bool) -> Slices:
    array = read_array(path, _NAMES)
    if path.suffix.lower() == ".cfl":
        return _from_bart(path.name, array, is_kspace)
    array = array.squeeze()
    if array.ndim not in (2, 3, 4) or not array.size:
        raise InputError(f"{path.name} is {shape_text(array.shape) or 'one number'}, not 2-D images.")
    if array.ndim == 3 and (array.shape[2] < min(array.shape[:2]) or len(array) == array.shape[1] != array.shape[2]):
        array = np.moveaxis(array, 2, 0)
    elif array.ndim == 4 and array.shape[1] > array.shape[3]:
        raise InputError(f"{path.name} is {shape_text(array.shape)}, not slices × coils × rows × columns.")
    if array.ndim == 2 or (coils and array.ndim == 3):
        array = array[None]
    if is_kspace is None:
        is_kspace = _looks_like_kspace(path.name, array[len(array) // 2])
    return Slices(path.name, array, is_kspace, "image")


def _from_bart(name: str, array: np.ndarray, is_kspace: bool | None) -> Slices:
    """A 3-D scan is cut across its readout, which is BART's first axis."""
    space = array.shape[:3]
    array = array.reshape(*space, (*array.shape, 1)[3], -1).transpose(4, 0, 3, 1, 2)
    if 1 in space:
        array = array.swapaxes(1, 2).reshape(len(array), -1, *np.delete(space, 2 - space[::-1].index(1)))
    if is_kspace is None:
        is_kspace = _looks_like_kspace(name, array[len(array) // 2] if 1 in space else array[0, space[0] // 2])
    if 1 not in space:
        array, space = to_image(array[0], (0,)) if is_kspace else array[0], (1, *space[1:])
    return Slices(name, _without_lone_coil(array), is_kspace, bart_axes=space)


def _looks_like_kspace(name: str, values: np.ndarray) -> bool:
    """Of an image and its k-space, which hold the same energy, k-space has the higher peak."""
    if not np.iscomplexobj(values) or min(values.shape[-2:]) < MIN_SIZE:
        return False
    values = np.where(np.isfinite(values), values, 0).astype(complex)
    size = np.abs(values)
    if size.max() <= np.abs(to_kspace(values)).max():
        return False
    peak = np.array(np.unravel_index(size.argmax(), size.shape)[-2:]) / size.shape[-2:]
    if (np.abs(peak - 0.5) > 0.45).any():
        raise InputError(f"{name} looks like k-space with its centre at the edge; apply fftshift first.")
    return True
