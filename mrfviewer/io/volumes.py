"""`load_volume`, over every image format."""

from dataclasses import replace
from importlib import import_module
from os import PathLike
from pathlib import Path

import numpy as np

from mrfviewer.core.errors import InputError
from mrfviewer.core.volume import Volume
from mrfviewer.io.choices import Choices, Question
from mrfviewer.io.phase import with_imaginary, with_phase

# Each ending's module in `io`, which has a `read(path, choices) -> Volume`.
FORMATS = {
    **dict.fromkeys((".nii.gz", ".nii", ".hdr.gz", ".img.gz", ".hdr", ".img"), "echo_files"),
    **dict.fromkeys((".mat", ".npy", ".npz", ".h5", ".hdf5", ".cfl"), "bare_arrays"),
    **dict.fromkeys((".dcm", ".ima"), "dicom"),
}
BRUKER_FILES = ("2dseq", "visu_pars", "acqp", "method", "reco")


def ending(name: str) -> str:
    """The image format's ending of a file name, or nothing."""
    return next((each for each in FORMATS if name.lower().endswith(each)), "")


def stem(name: str) -> str:
    return name[: len(name) - len(ending(name))]


def format_of(path: Path) -> str | None:
    """The module in `io` that reads a file or a folder, if one does."""
    if path.is_dir() or path.name in BRUKER_FILES:
        return "folders"
    if ending(path.name) == ".hdr" and path.with_suffix(".cfl").exists():
        return "bare_arrays"
    if ending(path.name):
        return FORMATS[ending(path.name)]
    return "dicom" if _is_dicom(path) else None


def _is_dicom(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(132)[128:] == b"DICM"
    except OSError:
        return False


def load_volume(path: str | PathLike[str], choices: Choices | None = None) -> Volume:
    """Read an image or a series, scaled, as float32 or complex64, with what the file says of the protocol.

    Raises `Question` where the file leaves something open that `choices` does not settle.
    """
    choices = choices or Choices()
    if choices.phase and choices.imaginary:
        raise InputError("Give --phase or --imaginary, not both.")
    volume = _read(Path(path), choices)
    if choices.phase:
        volume = with_phase(volume, _companion(choices.phase, choices), choices.phase_unit)
    elif choices.imaginary:
        volume = with_imaginary(volume, _companion(choices.imaginary, choices))
    if choices.voxel_size_mm:
        volume = replace(volume, affine=volume.affine * [*(choices.voxel_size_mm / volume.spacing_mm), 1])
    if times := choices.echo_times_ms:
        if len(times) != (count := volume.data.size // np.prod(volume.grid)):
            raise InputError(f"{volume.name} has {count} echoes, but {len(times)} echo times were given.")
        volume = replace(volume, echo_times_ms=np.array(times))
    return volume


def _read(path: Path, choices: Choices) -> Volume:
    if not path.exists():
        raise InputError(f"{path}: no such file.")
    if not (module := format_of(path)):
        raise InputError(f"{path.name} is not an image that mrfviewer reads ({', '.join(FORMATS)}, or a folder).")
    return import_module(f"mrfviewer.io.{module}").read(path, choices)


def _companion(path: Path, choices: Choices) -> Volume:
    try:
        return _read(path, choices.changed(series=None, variable=None))
    except Question as question:
        raise InputError(f"{question.prompt} A phase or imaginary file must hold that image alone.") from question
