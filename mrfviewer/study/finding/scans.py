"""Every scan below a folder, with what its header says. No image is read."""

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from mrfviewer.core.errors import InputError
from mrfviewer.core.progress import Progress
from mrfviewer.core.volume import Volume
from mrfviewer.io.images import nifti
from mrfviewer.io.images.formats import format_of, stem
from mrfviewer.io.images.listing import Listed
from mrfviewer.io.images.names import complex_part, without_echo
from mrfviewer.io.images.sidecar import read_fields, read_sidecar, sidecar_of
from mrfviewer.study.stored_study import holds_study

MAX_FILES = 2_000_000
_STAGE = "Looking for exams"


@dataclass(frozen=True, eq=False)
class Scan:
    """`path` opens it. `header` is a volume of the right shape that holds no values.

    `title` tells scans apart on the screen, and may identify the subject. A scanner's own files have a `study`,
    and a `row` as their folder lists them.
    """

    path: Path
    title: str
    header: Volume
    study: str = ""
    row: Listed | None = None
    from_mp3: bool = False
    phase: Path | None = None

    @property
    def is_series(self) -> bool:
        return self.header.frame_count > 1


def scans_in(folder: Path, progress: Progress) -> list[Scan]:
    folders = list(_folders(folder, progress))
    scans: list[Scan] = []
    for done, files in enumerate(folders):
        groups = _nifti_groups(files)
        found = []
        for number, group in enumerate(groups):
            progress(_STAGE, (done + number / len(groups)) / len(folders))
            found.append(_nifti_scan(group))
        scans += _with_phases(found)
        progress(_STAGE, done / len(folders))
        scans += map(_scanner_scan, _scanner_rows(files))
    return scans


def _folders(root: Path, progress: Progress) -> Iterator[list[Path]]:
    """Each folder's files. Hidden ones, the results of a study and a BIDS dataset's sources are passed over."""
    count = 0
    seen = set()
    for parent, folders, names in os.walk(root, followlinks=True):
        progress(_STAGE, 0)
        place = os.path.realpath(parent)
        if place in seen or (Path(parent) != root and holds_study(names)):
            folders.clear()
            continue
        seen.add(place)
        passed_over = ("sourcedata", "__MACOSX") if "dataset_description.json" in names else ("__MACOSX",)
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name not in passed_over)
        count += len(names)
        if count > MAX_FILES:
            raise InputError(f"{root} holds more than {MAX_FILES:,} files; open the folder of one study.")
        yield [Path(parent, name) for name in sorted(names) if not name.startswith(".")]


def _nifti_groups(files: list[Path]) -> list[list[Path]]:
    """The files of each scan, which may have one for each echo."""
    groups = defaultdict(list)
    for file in files:
        if file.name.lower().endswith((".nii", ".nii.gz", ".hdr", ".hdr.gz")) and format_of(file) == "echo_files":
            groups[without_echo(file.name)].append(file)
    return list(groups.values())


def _nifti_scan(files: list[Path]) -> Scan:
    """A damaged file is kept as a series, so that the fit of its exam tells what is wrong."""
    name = without_echo(files[0].name)
    header = _blank((1, 1, 1, 2), name)
    from_mp3 = False
    with suppress(InputError):
        shape = nifti.shape_of(files[0])
        header = _blank(shape if len(files) == 1 else (*shape[:3], len(files)), name)
        header = replace(header, **read_sidecar(files[0]))
        from_mp3 = isinstance(read_fields(sidecar_of(files[0])).get("echotime"), dict)
    return Scan(files[0], stem(name), header, from_mp3=from_mp3)


def _with_phases(scans: list[Scan]) -> list[Scan]:
    """A phase image is no scan of its own, and goes with its magnitude."""
    parts = {scan: complex_part(scan.path.name) for scan in scans}
    phases = {words: scan.path for scan, (words, part) in parts.items() if part == "phase"}
    magnitudes = {words for words, part in parts.values() if part == "magnitude"}
    return [
        replace(scan, phase=phases.get(words))
        for scan, (words, part) in parts.items()
        if part != "phase" or words not in magnitudes
    ]


def _scanner_rows(files: list[Path]) -> list[Listed]:
    rows = []
    if images := [file for file in files if file.name == "2dseq"]:
        from mrfviewer.io.images import bruker

        rows += bruker.list_series(images)
    elif images := [file for file in files if file.suffix != ".json" and file.is_file() and format_of(file) == "dicom"]:
        from mrfviewer.io.images import dicom

        rows += [row for row in dicom.list_series(images) if not row.description.endswith(("(phase)", "with phase"))]
    return rows


def _scanner_scan(row: Listed) -> Scan:
    header = replace(_blank(row.shape or (1, 1, 1), row.description), identity=row.identity)
    return Scan(min(row.files), f"{row.key} {row.description}".strip(), header, row.study, row)


def _blank(shape: tuple[int, ...], name: str) -> Volume:
    return Volume(np.broadcast_to(np.float32(0), shape), np.eye(4), name)
