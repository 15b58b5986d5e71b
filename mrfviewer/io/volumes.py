"""`load_volume`, over every image format."""

from dataclasses import replace
from importlib import import_module
from os import PathLike
from pathlib import Path

import numpy as np

from mrfviewer.core.caching import value_digest
from mrfviewer.core.errors import InputError
from mrfviewer.core.volume import Volume
from mrfviewer.io.choices import STACKINGS, Choices, Question
from mrfviewer.io.coefficients import unstacked
from mrfviewer.io.images.formats import FORMATS, format_of, stem
from mrfviewer.io.images.phase import with_imaginary, with_phase
from mrfviewer.io.raw_formats import is_raw


def load_volume(path: str | PathLike[str], choices: Choices | None = None) -> Volume:
    """Read an image or a series, scaled, as float32 or complex64, with what the file says of the protocol.

    Raises `Question` where the file leaves something open that `choices` does not settle.
    """
    choices = choices or Choices()
    if choices.phase and choices.imaginary:
        raise InputError("A series takes a phase or an imaginary part, not both.")
    volume = _read(Path(path), choices)
    if choices.phase:
        volume = with_phase(volume, _companion(choices.phase, choices), choices.phase_unit)
    elif choices.imaginary:
        volume = with_imaginary(volume, _companion(choices.imaginary, choices))
    if choices.coefficients in STACKINGS:
        volume = replace(volume, data=unstacked(volume.name, volume.frames, str(choices.coefficients)))
    return with_choices(volume, Path(path), choices)


def with_choices(volume: Volume, path: Path, choices: Choices) -> Volume:
    """With the voxel size, the echo times and the frame that the user gave, and with where it was read from."""
    if choices.voxel_size_mm:
        volume = replace(volume, affine=volume.affine * [*(choices.voxel_size_mm / volume.spacing_mm), 1])
    if times := choices.echo_times_ms:
        if len(times) != (count := volume.frame_count):
            raise InputError(f"{volume.name} has {count} echoes, but {len(times)} echo times were given.")
        volume = replace(volume, echo_times_ms=np.array(times))
    if choices.frame:
        volume = one_frame(volume, choices.frame)
    # A scanner's folder may hold another patient tomorrow, but a series' UID is its own.
    place = volume.dicom_series or str(path.resolve())
    return replace(volume, origin=value_digest(place, volume.name, choices.series, choices.variable))


def one_frame(volume: Volume, frame: int) -> Volume:
    """Frames are counted from 1."""
    if frame > volume.frame_count:
        raise InputError(f"{volume.name} has no frame {frame}: its last is {volume.frame_count}.")
    return replace(volume, data=volume.frames[..., frame - 1], echo_times_ms=None, b_values=None)


def file_stamps(path: Path | None) -> list[tuple[str, int, int]]:
    """The name, size and time of every file that reading `path` may touch."""
    from mrfviewer.io.images.echo_files import echo_files
    from mrfviewer.io.images.folders import files_in

    if not path or not path.exists():
        return []
    if format_of(path) == "dicom":
        files = sorted(each for each in path.parent.iterdir() if each.is_file() and not each.name.startswith("."))
    elif format_of(path) == "folders":
        files = files_in(path if path.is_dir() else path.parent)
    else:
        others = (".json", ".bval", ".hdr", ".img", ".hdr.gz", ".img.gz", ".cfl")
        files = echo_files(path)
        files += [each for file in files for end in others if (each := file.with_name(stem(file.name) + end)).exists()]
    return [(file.name, (state := file.stat()).st_size, state.st_mtime_ns) for file in files]


def _read(path: Path, choices: Choices) -> Volume:
    if not path.exists():
        raise InputError(f"{path}: no such file.")
    if is_raw(path, choices):
        raise InputError(f"{path.name} is raw k-space, not images; `mrfviewer recon` makes images of it.")
    if not (module := format_of(path)):
        raise InputError(f"{path.name} is not an image that mrfviewer reads ({', '.join(FORMATS)}, or a folder).")
    return import_module(f"mrfviewer.io.images.{module}").read(path, choices)


def _companion(path: Path, choices: Choices) -> Volume:
    try:
        return _read(path, choices.changed(series=None, variable=None))
    except Question as question:
        raise InputError(f"{question.cause} A phase or imaginary file must hold that image alone.") from question
