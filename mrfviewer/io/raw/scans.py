"""`load_raw`, over every format of raw k-space."""

from dataclasses import replace
from os import PathLike
from pathlib import Path

from mrfviewer.core.errors import Advice, InputError
from mrfviewer.core.limits import shape_text
from mrfviewer.io.choices import Choices
from mrfviewer.io.images.sidecar import read_sidecar
from mrfviewer.io.raw.arms import read_arms
from mrfviewer.io.raw.arrays.gridded import grid_axes, on_grid
from mrfviewer.io.raw.arrays.line_lists import LineList, read_line_list
from mrfviewer.io.raw.arrays.listed import along_arms, along_lines
from mrfviewer.io.raw.arrays.sorting import ArrayScan
from mrfviewer.io.raw.arrays.stored import stored_array
from mrfviewer.io.raw.assembly import NO_VOXEL_SIZE, Contents, assembled
from mrfviewer.io.raw.fastmri import read_fastmri
from mrfviewer.io.raw.ismrmrd.reading import read_ismrmrd
from mrfviewer.io.raw.sequences import own_sequence
from mrfviewer.io.raw_formats import HDF5_SUFFIXES, RAW_ARRAY_SUFFIXES, NoTrajectory, raw_format
from mrfviewer.io.volumes import with_choices
from mrfviewer.kspace.raw_scan import RawScan

_FOR_IMAGES = "phase", "imaginary", "phase_unit", "coefficients", "frame"


def load_raw(
    path: str | PathLike[str],
    choices: Choices | None = None,
    frame_count: int | None = None,
    is_after_contrast: bool | None = None,
) -> RawScan:
    """Read what a file says of its k-space; the samples are read later, slice by slice.

    `frame_count` is the protocol's. It tells which counter numbers the frames, and a file with another is refused.
    Of a pair, `is_after_contrast` says which half of a list of lines for both scans is this one's.
    Raises `Question` where the file leaves something open that `choices` does not settle.
    """
    path = Path(path)
    choices = choices or Choices()
    scan = assembled(read_contents(path, choices, frame_count, is_after_contrast))
    # A sidecar gives what the format has no field for, such as the time of the spin echo.
    stated = read_sidecar(path)
    header = replace(
        scan.header,
        echo_times_ms=scan.header.echo_times_ms if stated["echo_times_ms"] is None else stated["echo_times_ms"],
        settings=scan.header.settings | stated["settings"],
        simulated=scan.header.simulated or stated["simulated"],
        notes=tuple(note for note in scan.notes if not (note == NO_VOXEL_SIZE and choices.voxel_size_mm)),
    )
    return replace(scan, header=with_choices(header, path, choices))


def read_contents(
    path: Path, choices: Choices, frame_count: int | None = None, is_after_contrast: bool | None = None
) -> Contents:
    if not path.exists():
        raise InputError(f"{path}: no such file.")
    if given := [name for name in _FOR_IMAGES if getattr(choices, name)]:
        raise InputError(f"{path.name} is raw k-space, not images.", Advice("Leave out", *given))
    if choices.trajectory and choices.lines:
        raise InputError("A scan has a trajectory or a list of lines, not both.")
    for field in ("lines", "trajectory"):
        if is_after_contrast is not None and (given_path := getattr(choices, field)):
            choices = choices.changed(**{field: own_sequence(given_path, is_after_contrast)})
    kind = raw_format(path, choices)
    if kind in ("ismrmrd", "fastmri") and choices.lines:
        raise InputError(f"{path.name} says itself which lines it holds.", Advice("Leave out", "lines"))
    if kind == "ismrmrd":
        return read_ismrmrd(path, choices, frame_count)
    if kind == "fastmri":
        return read_fastmri(path)
    if path.suffix.lower() not in RAW_ARRAY_SUFFIXES:
        formats = ", ".join([*HDF5_SUFFIXES, *RAW_ARRAY_SUFFIXES])
        raise InputError(f"{path.name} is not raw k-space in ISMRMRD's or fastMRI's layout, or an array ({formats}).")
    scan = ArrayScan(stored_array(path, choices.variable), choices, frame_count)
    if choices.lines:
        return _on_listed_lines(scan, choices.lines, is_after_contrast)
    if choices.trajectory or scan.stored.has_trajectory:
        return along_arms(scan, read_arms(choices.trajectory or path))
    if not (sizes := grid_axes(scan, None)):
        raise NoTrajectory(f"{path.name} ({shape_text(scan.stored.values().squeeze().shape)})")
    return on_grid(scan, sizes)


def _on_listed_lines(scan: ArrayScan, path: Path, is_after_contrast: bool | None) -> Contents:
    def contents(listed: LineList) -> Contents:
        sizes = grid_axes(scan, listed)
        return on_grid(scan, sizes, listed, path.name) if sizes else along_lines(scan, path.name, listed)

    listed = read_line_list(path)
    try:
        return contents(listed)
    except InputError:
        if is_after_contrast is None or listed.frames is None or not listed.frames.max() % 2:
            raise
    # Mask to maps lists the frames of both scans of a pair.
    return contents(listed.half(is_after_contrast))
