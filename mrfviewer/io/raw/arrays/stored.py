"""An array of k-space in a NumPy, MATLAB or BART file, read a few readouts at a time where the format allows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from mrfviewer.core.errors import InputError
from mrfviewer.core.limits import shape_text
from mrfviewer.core.parallel import chunks
from mrfviewer.io.arrays import map_npy, named_arrays
from mrfviewer.io.cfl import map_cfl
from mrfviewer.io.choices import pick
from mrfviewer.io.raw.arrays.axes import Sizes
from mrfviewer.io.raw.counters import Counters
from mrfviewer.io.raw.readouts import BATCH_SAMPLES
from mrfviewer.io.raw_formats import KSPACE_NAMES, TRAJECTORY_NAMES

_NOISE_NAMES = ("noise", "noise_data", "noisedata")


@dataclass(frozen=True, eq=False)
class StoredArray:
    """`values` maps the file anew at each call, so that what was read does not stay in memory."""

    name: str
    values: Callable[[], np.ndarray]
    is_bart: bool = False
    has_trajectory: bool = False
    noise: np.ndarray | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values().shape

    def pieces(self) -> Iterator[tuple[tuple[slice, ...], np.ndarray]]:
        """The values without their axes of length 1, in pieces that lie together in the file, each with its index."""
        whole = self.values().squeeze()
        axis = int(np.argmax(whole.strides))
        for part in chunks(whole.shape[axis], max(BATCH_SAMPLES * whole.shape[axis] // whole.size, 1)):
            index = (*[slice(None)] * axis, part)
            yield index, self.values().squeeze()[index]

    def counters(self, sizes: Sizes, along: str) -> Counters:
        """Every readout's index on each axis but the coils' and the one that it runs `along`, and its "row"."""
        counted = {axis: size for axis, size in sizes.items() if axis not in ("coils", along)}
        rows = np.arange(np.prod(list(counted.values()), dtype=int))
        indices = np.unravel_index(rows, tuple(counted.values())) if counted else ()
        return dict(zip(counted, indices, strict=True)) | {"row": rows}

    def reader(self, sizes: Sizes, along: str) -> Callable[[np.ndarray], np.ndarray]:
        """What gives the samples (rows, coils, points) of any rows of `counters`."""
        sizes = sizes | {axis: 1 for axis in ("readouts", "coils", along) if axis not in sizes}
        last = [list(sizes).index(axis) for axis in ("coils", along)]

        def read(rows: np.ndarray) -> np.ndarray:
            values = np.moveaxis(self.values().squeeze().reshape(tuple(sizes.values())), last, (-2, -1))
            with np.errstate(over="ignore"):
                return np.ascontiguousarray(values[np.unravel_index(rows, values.shape[:-2])], np.complex64)

        return read


def stored_array(path: Path, variable: str | None) -> StoredArray:
    match path.suffix.lower():
        case ".cfl" | ".hdr":
            return StoredArray(path.name, partial(map_cfl, path), is_bart=True)
        case ".npy":
            stored = StoredArray(path.name, partial(map_npy, path))
        case _:
            stored = _among_variables(path, variable)
    if not np.iscomplexobj(stored.values()) or stored.values().size < 2:
        raise InputError(f"{path.name} holds no k-space, which is an array of complex numbers.")
    return stored


def _among_variables(path: Path, variable: str | None) -> StoredArray:
    arrays = named_arrays(path)
    words = {name: name.lower().rpartition(".")[2] for name in arrays}
    others = (*TRAJECTORY_NAMES, *_NOISE_NAMES)
    offered = [name for name, array in arrays.items() if np.iscomplexobj(array) and words[name] not in others]
    if not offered:
        raise InputError(f"{path.name} holds no k-space, which is an array of complex numbers.")
    named = [name for name in offered if words[name] in KSPACE_NAMES]
    rows = {name: (shape_text(arrays[name].shape),) for name in offered}
    wanted = variable or (named[0] if len(named) == 1 else None)
    values = arrays[pick("variable", wanted, path.name, ("Size",), rows)]
    noise = next((arrays[name] for name in arrays if words[name] in _NOISE_NAMES), None)
    has_trajectory = any(words[name] in TRAJECTORY_NAMES and arrays[name].size > 8 for name in arrays)
    return StoredArray(path.name, lambda: values, has_trajectory=has_trajectory, noise=noise)
