"""NIfTI-1, NIfTI-2 and Analyze."""

from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from mrfviewer.core.errors import InputError, reading
from mrfviewer.core.limits import check_size
from mrfviewer.core.volume import Volume
from mrfviewer.io.sidecar import read_sidecar, write_sidecar

_MM_PER_UNIT = {"meter": 1000.0, "micron": 0.001}


def read(path: Path) -> Volume:
    with reading(path, "a NIfTI image"):
        # nibabel logs each header field that it mends, which tells a reader of maps nothing.
        with nib.imageglobals.LoggingOutputSuppressor():
            image = nib.load(path, mmap=False)
        check_size(path.name, image.shape)
        if not all(image.shape):
            raise InputError(f"{path.name} holds no voxels.")
        try:
            data = _values(image)
        except (EOFError, OSError) as error:
            raise InputError(f"{path.name} is cut short or damaged: it holds less than its header says.") from error
        placement = _placement(image, path.name)
    data = data.reshape(data.shape + (1,) * (3 - data.ndim))
    return Volume(data, name=path.name, **placement, **read_sidecar(path))


def _values(image: Any) -> np.ndarray:
    stored = image.get_data_dtype()
    if stored.names:
        return structured_to_unstructured(np.asarray(image.dataobj), np.float32)
    with np.errstate(over="ignore"):
        return np.asarray(image.dataobj, np.complex64 if stored.kind == "c" else np.float32)


def _placement(image: Any, name: str) -> dict[str, Any]:
    header, affine = image.header, np.array(image.affine, float)
    if not np.isfinite(affine).all() or np.linalg.matrix_rank(affine[:3, :3]) < 3:
        raise InputError(f"{name} has a voxel size of zero or a broken transform in its header.")
    if not isinstance(header, nib.Nifti1Header):
        return {"affine": affine, "side_known": False}
    notes = []
    if header["sform_code"] and header["qform_code"] and not np.allclose(affine, header.get_qform(), atol=0.01):
        notes.append(f"The two transforms in {name} disagree; the sform is used.")
    affine[:3] *= _MM_PER_UNIT.get(header.get_xyzt_units()[0], 1)
    return {
        "affine": affine,
        "side_known": bool(header["sform_code"] or header["qform_code"]),
        "notes": tuple(notes),
    }


def write(path: Path, volume: Volume, fields: dict[str, Any]) -> None:
    """Write the image, under a fresh header that can carry no identifier, and its sidecar."""
    image = nib.Nifti1Image(volume.data, volume.affine)
    image.header.set_xyzt_units("mm")
    if volume.simulated:
        image.header["descrip"] = b"simulated"
    if not volume.side_known:
        image.set_sform(None, code=0)
    image.to_filename(path)
    write_sidecar(path, volume, fields)
