"""DICOM series: pydicom sorts the files, and dcm2niix converts those of the chosen series."""

import subprocess
from collections import defaultdict
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from math import prod
from pathlib import Path
from tempfile import TemporaryDirectory

import dcm2niix

from mrfviewer.core.errors import InputError, reading
from mrfviewer.core.limits import check_size, shape_text
from mrfviewer.core.volume import Volume
from mrfviewer.io.choices import Choices, pick
from mrfviewer.io.images import nifti
from mrfviewer.io.images.dicom_headers import Header, is_damaged_image, read_header
from mrfviewer.io.images.dicom_trains import train_frames
from mrfviewer.io.images.echo_files import read_echoes
from mrfviewer.io.images.formats import format_of
from mrfviewer.io.images.listing import Listed
from mrfviewer.io.images.names import without_echo
from mrfviewer.io.images.phase import with_imaginary, with_phase
from mrfviewer.io.images.stacking import stacked, with_timing

_PARTS = {"": "magnitude", "ph": "phase"}
_TIMEOUT_S = 900


def group_series(files: Sequence[Path]) -> list[list[Header]]:
    """The images by series, in the order of the scan. Reports and indexes are passed over, and copies count once."""
    groups: dict[str, dict[tuple[object, ...], Header]] = defaultdict(dict)
    for file in files:
        with suppress(InputError):
            header = read_header(file)
            groups[header.series].setdefault((header.instance, header.echo, header.kinds), header)
    return sorted((list(group.values()) for group in groups.values()), key=lambda each: (each[0].study, each[0].number))


def list_series(files: Sequence[Path]) -> list[Listed]:
    """A magnitude series that is followed by its phase has one more row, for the two together."""
    groups = group_series(files)
    rows = [_row(group) for group in groups]
    for (before, first), (group, second) in pairwise(list(zip(groups, rows, strict=True))):
        if {"P", "PHASE"} & set(group[0].kinds) and (first.study, first.shape) == (second.study, second.shape):
            both = f"{first.key}+{second.key}", f"{first.description} with phase"
            rows.append(replace(_row(before + group), key=both[0], description=both[1], shape=first.shape, setup=None))
    return rows


def _row(group: list[Header]) -> Listed:
    first, echoes = group[0], len({header.echo for header in group})
    frames = tuple(map(_row, train_frames(group)))
    count = len(frames) or echoes
    images = sum(header.shape[2] for header in group)
    shape = (*first.shape[:2], images // count) + (count,) * (count > 1)
    description = first.description + (" (phase)" if {"P", "PHASE"} & set(first.kinds) else "")
    files = tuple(each.file for each in group)
    row = Listed(str(first.number), description, shape, "dicom", files, first.study, members=frames)
    # In a stack of slices each may have its own time, and the files' names are in no order.
    timing = min(group, key=lambda each: each.geometry).timing
    return replace(row, timing=timing, setup=_setup(group), gains=first.gains, identity=first.identity)


def _setup(group: list[Header]) -> Hashable:
    """None for a series that holds a slice more than once."""
    slices = frozenset((each.kinds, each.geometry) for each in group)
    return (
        (replace(group[0].identity, minute=None), group[0].study, group[0].setup, slices)
        if len(slices) == len(group)
        else None
    )


def read(path: Path, choices: Choices) -> Volume:
    """The series that one file belongs to, from the files beside it."""
    series = read_header(path).series
    beside = [file for file in sorted(path.parent.iterdir()) if file.is_file() and format_of(file) == "dicom"]
    return read_listed(next(_row(group) for group in group_series(beside) if group[0].series == series), choices)


def read_listed(row: Listed, choices: Choices) -> Volume:
    title, first = f"DICOM series {row.key}", read_header(row.files[0])
    check_size(title, row.shape)
    if lost := next((file for file in _neighbours(row.files) if is_damaged_image(file, first.series)), None):
        # Its name may identify the patient, and errors are written into a study's tables.
        raise InputError(
            f"{title} may be incomplete: a file of {lost.stat().st_size:,} bytes among its own is cut short or "
            "damaged. Restore it, or remove it."
        )
    with reading(row.files[0].parent, title), TemporaryDirectory(prefix="mrfviewer-") as scratch:
        parts = _converted_in_turn(row.members or [row], Path(scratch), title)
        shapes = {part: (*nifti.shape_of(files[0]), len(files)) for part, files in parts.items()}
        uneven = any(len(set(map(nifti.shape_of, files))) > 1 for files in parts.values())
        uneven |= bool(row.members) and any(len(files) != len(row.members) for files in parts.values())
        # A mosaic's empty tiles are dropped, so its count says nothing.
        if uneven or ("MOSAIC" not in first.kinds and sum(map(prod, shapes.values())) < prod(row.shape)):
            raise InputError(f"{title} is incomplete: some of its files are missing, cut short or damaged.")

        def load(part: str) -> Volume:
            volume = _train(row, parts[part]) if row.members else read_echoes(parts[part], choices)
            return replace(volume, name=f"series-{row.key}", dicom_series=first.series, identity=first.identity)

        if not choices.series and parts.keys() >= {"real", "imaginary"}:
            return with_imaginary(load("real"), load("imaginary"))
        if not choices.series and parts.keys() == {"magnitude", "phase"}:
            return with_phase(load("magnitude"), load("phase"), choices.phase_unit)
        options = {f"{row.key}:{part}": (shape_text(size for size in shapes[part] if size > 1),) for part in parts}
        return load(pick("series", choices.series, title, ("Size",), options).rpartition(":")[2])


def _neighbours(files: Sequence[Path]) -> list[Path]:
    """The other files of their kind that come next to one of them by name, as a lost image of theirs would."""
    own = set(files)
    endings = {file.suffix for file in own}
    found = set()
    for folder in {file.parent for file in own}:
        visible = (file for file in folder.iterdir() if not file.name.startswith("."))
        alike = sorted(file for file in visible if file.suffix in endings or file.suffix[1:].isdecimal())
        found |= {file for pair in pairwise(alike) if not own.isdisjoint(pair) for file in pair}
    return sorted(file for file in found - own if file.is_file())


def _train(row: Listed, files: Sequence[Path]) -> Volume:
    frames = (replace(nifti.read(file), name=f"frame {number}") for number, file in enumerate(files, 1))
    return with_timing(stacked(row.key, frames, len(files)), [frame.timing for frame in row.members])


def _converted_in_turn(rows: Sequence[Listed], scratch: Path, title: str) -> dict[str, list[Path]]:
    """Given a train's frames one at a time, dcm2niix cannot regroup them."""
    parts: dict[str, list[Path]] = defaultdict(list)
    for index, row in enumerate(rows):
        for part, files in _converted(row.files, scratch / str(index), title).items():
            parts[part] += files
    return parts


def _converted(files: Sequence[Path], scratch: Path, title: str) -> dict[str, list[Path]]:
    """The NIfTI files of each kind of image that dcm2niix finds, one for each echo."""
    source = scratch / "source"
    source.mkdir(parents=True)
    # Plain names in a folder of their own keep other series, and odd characters, away from dcm2niix.
    for index, file in enumerate(files):
        link = source / f"{index:06}.dcm"
        try:
            link.symlink_to(file.resolve())
        except OSError:
            link.write_bytes(file.read_bytes())
    command = [dcm2niix.bin, "-g", "i", "-b", "y", "-ba", "y", "-z", "n", "-f", "image", "-o", ".", "source"]
    done = subprocess.run(command, cwd=scratch, capture_output=True, text=True, errors="replace", timeout=_TIMEOUT_S)
    parts = defaultdict(list)
    for image in sorted(scratch.glob("*.nii")):
        part = without_echo(image.name).removeprefix("image").removesuffix(".nii").strip("_")
        parts[_PARTS.get(part, part)].append(image)
    if "Missing images" in done.stdout or any("Eq" in part for part in parts):
        raise InputError(f"{title} has unevenly spaced slices: some of its files are missing or damaged.")
    if done.returncode or not parts:
        raise InputError(f"{title} cannot be converted: its files are cut short or damaged, or the disk is full.")
    return parts
