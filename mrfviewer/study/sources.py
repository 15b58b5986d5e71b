"""The exams of a folder or of a table, each with a key that outlasts a move."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from mrfviewer.core.caching import value_digest
from mrfviewer.core.errors import InputError
from mrfviewer.core.progress import Progress, silent
from mrfviewer.study.finding.exams import FoundExam, find_exams
from mrfviewer.study.homes import is_home
from mrfviewer.study.stored_study import STUDY_FILE
from mrfviewer.study.table import read_study

TABLE_ENDINGS = ".csv", ".tsv"
_SAMPLE_BYTES = 2**14


@dataclass(frozen=True)
class Source:
    path: Path
    exams: dict[str, FoundExam]
    ignored_columns: tuple[str, ...] = ()

    @cached_property
    def contents(self) -> dict[str, str]:
        """For each exam, a digest of a part of its main scan's file."""
        return {key: _content(exam.subject.series) for key, exam in self.exams.items()}

    @property
    def known_contents(self) -> set[str]:
        return set(self.contents.values()) - {""}

    @cached_property
    def scans(self) -> dict[str, Path]:
        """By their places."""
        return {_place(file, self.path): file for exam in self.exams.values() for file in exam.scans}

    @property
    def is_study(self) -> bool:
        """Whether a folder holds exams to compare, and not just the scans of one."""
        subjects = [exam.subject for exam in self.exams.values()]
        return sum(bool(each.pre or (each.name and each.day)) for each in subjects) > 1


def read_source(path: Path, progress: Progress = silent) -> Source:
    path = path.absolute()
    if not path.is_dir():
        table = read_study(path)
        rows = {value_digest(row.name, row.day)[:16]: FoundExam(row, row.name) for row in table.subjects}
        return Source(path, rows, table.ignored_columns)
    if not (exams := find_exams(path, progress)):
        raise InputError(
            f"{path.name} holds no exam: no scans before and after contrast, and no series of echoes or frames, "
            "in DICOM, ParaVision or NIfTI."
        )
    return Source(path, {_place(exam.subject.series or path, path, exam.subject.series_key): exam for exam in exams})


def names_a_study(paths: list[Path]) -> bool:
    """Whether they are a study's table, perhaps with its protocol, or a study's own file or folder."""
    others = [path for path in paths if path.suffix.lower() != ".toml"]
    is_table = len(others) == 1 and others[0].suffix.lower() in TABLE_ENDINGS
    return is_table or any(is_home(path) or path.name == STUDY_FILE for path in others)


def study_among(paths: list[Path], progress: Progress) -> Source | None:
    """If they are one folder, and it holds exams to compare."""
    if len(paths) == 1 and paths[0].is_dir():
        with suppress(InputError):
            source = read_source(paths[0], progress)
            return source if source.is_study else None
    return None


def _place(file: Path, root: Path, key: str | None = None) -> str:
    return value_digest(file.relative_to(root).as_posix(), key)[:16]


def _content(file: Path | None) -> str:
    """From its middle, since its ends may be all header and background. Nothing for a folder."""
    with suppress(OSError):
        if file and file.is_file():
            size = file.stat().st_size
            with file.open("rb") as stream:
                stream.seek(max(size - _SAMPLE_BYTES, 0) // 2)
                return hashlib.sha256(stream.read(_SAMPLE_BYTES) + str(size).encode()).hexdigest()[:16]
    return ""
