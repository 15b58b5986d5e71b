"""fastMRI's files: k-space as slices × coils × readout × lines, with zeros where nothing was acquired."""

from pathlib import Path

import numpy as np

from mrfviewer.core.errors import InputError
from mrfviewer.core.limits import check_size, shape_text
from mrfviewer.io.raw.assembly import NO_VOXEL_SIZE, Contents
from mrfviewer.io.raw.counters import Framing
from mrfviewer.io.raw.hdf5 import is_own, opened
from mrfviewer.io.raw.ismrmrd.header import Header
from mrfviewer.io.raw.readouts import Readouts, without_oversampling


def read_fastmri(path: Path) -> Contents:
    with opened(path) as file:
        stored = file["kspace"]
        shape = stored.shape
        if not is_own(stored) or len(shape) not in (3, 4) or stored.dtype.kind != "c" or not stored.size:
            raise InputError(
                f"{path.name}: 'kspace' is {shape_text(shape)} {stored.dtype}, "
                "not complex slices × coils × readout × lines."
            )
        check_size(f"A slice of {path.name}", shape[1:])
        xml = file.get("ismrmrd_header")
        header = None if xml is None else Header(np.ravel(xml[()])[0])
        lines = np.flatnonzero(np.any([each.reshape(-1, shape[-1]).any(axis=0) for each in stored], axis=0))
    if not len(lines):
        raise InputError(f"{path.name} is empty: every value is zero.")
    size, line_count = shape[-2:]
    in_view = header.encodings[0].in_view(0, size) if header else size

    def read(rows: np.ndarray) -> np.ndarray:
        slices, own_lines = np.divmod(rows, line_count)
        samples = np.empty((len(rows), *readouts.shape), np.complex64)
        with opened(path) as file:
            for index in np.unique(slices):
                kspace = file["kspace"][index].reshape(-1, size, line_count).transpose(2, 0, 1)
                samples[slices == index] = without_oversampling(kspace[own_lines[slices == index]], in_view)
        return samples

    slabs = np.repeat(np.arange(shape[0]), len(lines))
    places = np.tile(lines, shape[0])
    zeros = np.zeros_like(slabs)
    coil_count = shape[1] if len(shape) == 4 else 1
    readouts = Readouts(read, (coil_count, in_view), slabs * line_count + places, slabs, zeros, zeros, places)
    contents = Contents(
        path.name, readouts, Framing(zeros), (in_view, line_count), f"{len(lines)} of {line_count} lines"
    )
    if header and (fov_mm := header.encodings[0].encoded.fov_mm).all():
        contents.affine = np.diag([*(fov_mm / [size, line_count, 1]), 1])
    else:
        contents.notes.append(NO_VOXEL_SIZE)
    if header:
        contents.header = header.volume_fields(path.name, 1)
    return contents
