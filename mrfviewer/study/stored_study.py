"""A study's file: what its user has said of each exam. The exams themselves are found anew each time.

It names a scan by a digest of its place, since the names of files and folders may identify a subject.
"""

import json
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from mrfviewer.core.atomic import atomic
from mrfviewer.core.errors import InputError, reading
from mrfviewer.io.stored_paths import relative_to, resolved_from, with_paths
from mrfviewer.render.view import Sides

FORMAT_VERSION = 1
STUDY_FILE = "study.mrfs"
PLAN_FILE = ".plan.json"
OUTLINES = "outlines"
MAX_BYTES = 2**27


class ChosenFile(BaseModel):
    """One of the study's scans by its `place`, or another file by its `path`; or, with neither, no file."""

    place: str = ""
    path: Path | None = None


class Drawn(BaseModel):
    """Regions that were drawn or edited in the study. `on` is the `content` that the exam had then."""

    file: str = Field(pattern=r"^\w+$")
    names: tuple[str, ...]
    on: str = ""
    revision: int = 0
    # The day that they came from, and whether it was registered only weakly, until they are edited.
    carried_from: str = ""
    weak_match: bool = False


class ExamEntry(BaseModel):
    """None leaves what was found, or what all exams share. `content` tells the exam's scan wherever it lies."""

    content: str = ""
    name: str | None = None
    day: str | None = None
    group: str | None = None
    included: bool = True
    files: dict[str, ChosenFile] = {}
    edits: dict[str, str] = {}
    reference: str | None = None
    sides: Sides | None = None
    drawn: Drawn | None = None


class StoredStudy(BaseModel):
    """`source` is the folder or the table of its exams. Entries outlast their scans, which may come back.

    It is `edited` once the user has worked in it. Until then it is a batch's, or a copy of one that is.
    """

    format_version: int = FORMAT_VERSION
    source: Path | None = None
    edited: bool = False
    sides: Sides = ("", False)
    exams: dict[str, ExamEntry] = {}

    @property
    def contents(self) -> set[str]:
        return {entry.content for entry in self.exams.values()} - {""}


def holds_study(names: Iterable[str]) -> bool:
    """Whether a folder with files of these names holds a study's results."""
    return not {STUDY_FILE, PLAN_FILE}.isdisjoint(names)


def save_study(study: StoredStudy, home: Path) -> None:
    document = study.model_dump(exclude_defaults=True) | {"format_version": FORMAT_VERSION}
    text = json.dumps(with_paths(document, partial(relative_to, home)), indent=1)
    with atomic(home / STUDY_FILE) as target:
        target.write_text(text + "\n", "utf-8")


def study_in(home: Path) -> StoredStudy | None:
    if not (path := home / STUDY_FILE).is_file():
        return None
    with reading(path, "a study"):
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path.name} is larger than a study's file may be ({MAX_BYTES >> 20} MB).")
        document = json.loads(path.read_bytes())
        if document["format_version"] > FORMAT_VERSION:
            raise InputError(f"{home} was written by a newer mrfviewer; upgrade to open it.")
        try:
            document = StoredStudy.model_validate(document).model_dump()
        except ValidationError as error:
            first = error.errors()[0]
            raise ValueError(f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from None
        return StoredStudy.model_validate(with_paths(document, partial(resolved_from, home)))
