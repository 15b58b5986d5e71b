"""A stack of 2-D images or raw k-spaces, from a volume or an array file."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from mrfviewer.core.errors import InputError
from mrfviewer.core.limits import MIN_SIZE, check_image_shape, check_size, shape_text
from mrfviewer.core.volume import Volume
from mrfviewer.io.arrays import ARRAY_SUFFIXES, read_array
from mrfviewer.io.choices import Choices, Question
from mrfviewer.io.images.formats import FORMATS, ending
from mrfviewer.io.raw.assembly import assembled
from mrfviewer.io.raw.scans import read_contents
from mrfviewer.io.raw_formats import HDF5_SUFFIXES, raw_format
from mrfviewer.io.volumes import load_volume
from mrfviewer.kspace.fourier import to_image, to_kspace
from mrfviewer.kspace.raw_scan import RawSlice

SLICE_SUFFIXES = tuple(dict.fromkeys((*ARRAY_SUFFIXES, *HDF5_SUFFIXES, *FORMATS)))
PLANES = ("sagittal", "coronal", "axial")
_NAMES = ("kspace", "ksp", "kdata", "data", "raw", "image", "images", "img", "im")


@dataclass(frozen=True, eq=False)
class Slices:
    """`values` is (count, rows, cols) or (count, coils, rows, cols), and `item` names one of them.

    `bart_axes` is one image's shape in a BART file; `phase_axis` is the file's own, if it says. `left_out`
    says what else the file holds. `as_volume` puts images (count, rows, cols) back where the file's own lie.
    """

    name: str
    values: np.ndarray
    is_kspace: bool = False
    item: str = "slice"
    bart_axes: tuple[int, ...] = ()
    phase_axis: int = 0
    is_volume: bool = False
    left_out: tuple[str, ...] = ()
    as_volume: Callable[[np.ndarray], Volume] | None = None

    def image(self, index: int) -> np.ndarray:
        return to_image(self.values[index].astype(complex)) if self.is_kspace else self.values[index]

    def label(self, index: int) -> str:
        name = f"{self.name} ({', '.join(self.left_out)})" if self.left_out else self.name
        return f"{name}, {self.item} {index}" if len(self.values) > 1 else name


def load_slices(path: Path, plane: str | None = None, is_kspace: bool | None = None, coils: bool = False) -> Slices:
    """A volume is cut in `plane`, or across its shortest axis. Unless told, arrays are judged by their look.

    With `coils`, a 3-D array is the coils of one image, not a stack.
    """
    if path.suffix.lower() == ".hdr" and path.with_suffix(".cfl").exists():
        path = path.with_suffix(".cfl")
    if path.suffix.lower() in ARRAY_SUFFIXES:
        slices = _from_array(path, is_kspace, coils)
    elif kind := raw_format(path, Choices()):
        slices = _from_scan(path, lines_first=kind == "ismrmrd")
    elif ending(path.name):
        slices = _cut_volume(path, plane)
    else:
        raise InputError(f"{path.name} is neither images nor k-space ({', '.join(SLICE_SUFFIXES)}).")
    check_image_shape(path.name, slices.values.shape[1:])
    return slices


def _from_scan(path: Path, lines_first: bool) -> Slices:
    """The first frame of a Cartesian scan: its slices, or the ky–kz planes of a 3-D one."""
    choices = Choices()
    while True:
        try:
            contents = read_contents(path, choices)
            break
        except Question as question:
            choices = question.answered(choices, question.guess)
    if contents.readouts.trajectories is not None:
        raise InputError(f"{path.name} has a radial or spiral trajectory; masks are designed on Cartesian scans.")
    scan = assembled(contents, as_planes=True)
    check_size(path.name, (*scan.grid, contents.readouts.shape[0]))
    values = np.array([_first_frame(scan.read_slice(index), scan.grid) for index in range(scan.grid[2])])
    is_3d = contents.depth.partitions > 1
    is_turned = lines_first and not is_3d
    if is_turned:
        values = values.swapaxes(2, 3)

    def as_volume(images: np.ndarray) -> Volume:
        return scan.volume(images.T if is_turned else np.moveaxis(images, 0, -1), echo_times_ms=None)

    chosen = [each for each in (choices.variable, choices.series) if each and not each.endswith(":all")]
    left_out = [f"only {each}" for each in chosen]
    if scan.frame_count > 1:
        left_out.append(f"the first of {scan.frame_count} frames")
    phase_axis = 0 if lines_first or is_3d else 1
    return Slices(
        path.name,
        _without_lone_coil(values),
        True,
        phase_axis=phase_axis,
        left_out=tuple(left_out),
        as_volume=as_volume,
    )


def _first_frame(raw: RawSlice, grid: tuple[int, ...]) -> np.ndarray:
    """Its k-space (coils, x, y), with averages averaged."""
    chosen = raw.frames == 0
    sums = np.zeros((*grid[:2], raw.coil_count), np.complex64)
    counts = np.zeros((*grid[:2], 1), np.float32)
    if raw.lines is not None:
        index: tuple[Any, ...] = (slice(None), raw.lines[chosen])
        samples = raw.samples[chosen].transpose(2, 0, 1)
    else:
        assert raw.trajectories is not None and raw.arms is not None
        index = tuple((raw.trajectories[raw.arms[chosen], 0].astype(int) + np.array(grid[:2]) // 2).T)
        samples = raw.samples[chosen, :, 0]
    np.add.at(sums, index, samples)
    np.add.at(counts, index, 1)
    return (sums / np.maximum(counts, 1)).transpose(2, 0, 1)


def _cut_volume(path: Path, plane: str | None) -> Slices:
    volume = load_volume(path).canonical()
    data = volume.data.reshape(*volume.grid, -1)[..., 0]
    axis = PLANES.index(plane) if plane else 2 - int(np.argmin(data.shape[::-1]))
    # Masked volumes mark their outside with NaN. The flips give the radiologist's view.
    if np.isnan(data).any():
        data = np.where(np.isnan(data), 0, data)
    values = np.moveaxis(data, axis, 0).swapaxes(1, 2)[:, ::-1, ::-1]

    def as_volume(images: np.ndarray) -> Volume:
        placed = np.moveaxis(images[:, ::-1, ::-1].swapaxes(1, 2), 0, axis)
        return replace(volume, data=placed, echo_times_ms=None, b_values=None)

    return Slices(path.name, values, is_volume=True, as_volume=as_volume)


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
    # Of a 2-D scan, the first axis is the readout.
    phase_axis = int(1 in space and space[0] > 1)
    if 1 not in space:
        array, space = to_image(array[0], (0,)) if is_kspace else array[0], (1, *space[1:])
    return Slices(name, _without_lone_coil(array), is_kspace, bart_axes=space, phase_axis=phase_axis)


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
