"""`load_volume`, over every image format."""

from importlib import import_module
from os import PathLike
from pathlib import Path

from mrfviewer.core.errors import InputError
from mrfviewer.core.volume import Volume

# Each ending's module in `io`, which has a `read(path) -> Volume`.
FORMATS = {
    ".nii.gz": "nifti",
    ".nii": "nifti",
    ".hdr.gz": "nifti",
    ".img.gz": "nifti",
    ".hdr": "nifti",
    ".img": "nifti",
}


def ending(name: str) -> str:
    """The image format's ending of a file name, or nothing."""
    return next((each for each in FORMATS if name.lower().endswith(each)), "")


def stem(name: str) -> str:
    return name[: len(name) - len(ending(name))]


def load_volume(path: str | PathLike[str]) -> Volume:
    """Read an image or a series, scaled, as float32 or complex64, with what its sidecar says of the protocol."""
    path = Path(path)
    if not path.exists():
        raise InputError(f"{path}: no such file.")
    if not ending(path.name):
        raise InputError(f"{path.name} is not an image that mrfviewer reads ({', '.join(FORMATS)}).")
    return import_module(f"mrfviewer.io.{FORMATS[ending(path.name)]}").read(path)
