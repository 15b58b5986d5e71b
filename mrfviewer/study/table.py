"""The table of a study: one row for each scan of a subject."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mrfviewer.core.errors import InputError
from mrfviewer.io.choices import Choices
from mrfviewer.io.tables import Table, read_table
from mrfviewer.mapping.exam import FURTHER_ROLES, Exam, Role
from mrfviewer.mapping.request import ImageFile, exam_at
from mrfviewer.render.view import Sides
from mrfviewer.sequences.setting_names import DOSE_SETTINGS
from mrfviewer.study.labels import entities

MAX_ROWS = 100_000
# Each column's other headings, less spaces and punctuation.
_HEADINGS = {
    "subject": ("subjectid", "participant", "participantid", "animal"),
    "series": ("post",),
    "pre": (),
    "group": (),
    "day": ("session", "timepoint"),
    "mask": (),
    "regions": ("roi", "rois"),
    "reference_region": (),
    "anatomy": ("anat",),
    "phase": (),
    "spin_echoes": ("msme", "mese"),
    "gradient_echoes": ("mge", "megre"),
    "diffusion": ("dwi", "adc", "adcmap"),
    "series_key": (),
    "pre_key": (),
    "contrast_ppm": ("contrastdoseppm", "doseppm"),
    "iron_mg_per_kg": ("ironmgkg", "irondosemgkg", "mgfekg"),
    "haematocrit": ("hematocrit", "hct"),
}
_FILES = ("series", "pre", "mask", "regions", "anatomy", "phase")
FURTHER_COLUMNS = {role.name.lower(): role for role in FURTHER_ROLES}
_SETTINGS = ("contrast_ppm", "iron_mg_per_kg", "haematocrit")
_BLANK = ("", "-", "na", "n/a", "#n/a")


@dataclass(frozen=True)
class Subject:
    """One exam of a study, not fitted if it has a `problem`. `entities` are its BIDS names: ("sub-A02", "ses-19")."""

    name: str
    group: str = ""
    day: str = ""
    series: Path | None = None
    pre: Path | None = None
    mask: Path | None = None
    regions: Path | None = None
    phase: Path | None = None
    series_key: str | None = None
    pre_key: str | None = None
    settings: dict[str, float] = field(default_factory=dict)
    entities: tuple[str, ...] = ()
    problem: str = ""
    table: Path | None = None
    further: dict[Role, Path] = field(default_factory=dict)
    anatomy: Path | None = None
    # Regions that have a file each, by name. `regions` takes their place.
    outlines: dict[str, Path] = field(default_factory=dict)
    # Changes to the protocol for this exam alone, as typed.
    edits: dict[str, str] = field(default_factory=dict)
    # The region that its ratios refer to: None for the plan's, and empty for none.
    reference: str | None = None
    sides: Sides = ("", False)
    # The further scans that nobody named. One that the fit refuses is left out, and does not fail the exam.
    guessed: frozenset[Role] = frozenset()
    # Whether its files' names may identify the subject, and so must stay out of all that is written.
    private: bool = False
    # Why its regions may not lie where they should.
    regions_doubt: str = ""

    @property
    def label(self) -> str:
        day = self.day if self.day[:1].isalpha() else f"day {self.day}"
        return f"{self.name}, {day}" if self.day else self.name

    @property
    def prefix(self) -> str:
        return "_".join(self.entities)

    @property
    def own_edits(self) -> dict[str, str]:
        """Its table's settings, and those that were typed for it."""
        return with_edits({name: repr(value) for name, value in self.settings.items()}, self.edits)

    @property
    def files(self) -> dict[str, Path]:
        """By the table's column."""
        files = {name: getattr(self, name) for name in _FILES}
        files |= {name: self.further.get(role) for name, role in FURTHER_COLUMNS.items()}
        return {name: file for name, file in files.items() if file}

    @property
    def scan_kinds(self) -> list[str]:
        """What it has, in words."""
        others = {"anatomy": self.anatomy, "mask": self.mask, "regions": self.regions or self.outlines}
        return ["pair" if self.pre else "series", *self.further, *(kind for kind in others if others[kind])]

    def with_file(self, column: str, file: Path | None) -> "Subject":
        if role := FURTHER_COLUMNS.get(column):
            further = {each: path for each, path in (self.further | {role: file}).items() if path}
            return replace(self, further=further, guessed=self.guessed - {role})
        changes: dict[str, Any] = {column: file}
        if column in ("series", "pre"):
            changes[f"{column}_key"] = None
        return replace(self, **changes)

    def folder(self, output: Path) -> Path:
        return output.joinpath(*self.entities, "anat")

    def exam(self, choices: Choices) -> Exam[ImageFile]:
        """The row's scans, read under the `choices` that the whole study shares."""
        if self.problem or not self.series:
            raise InputError(self.problem)
        choices = choices.changed(phase=self.phase)
        if self.series_key:
            choices = choices.changed(series=self.series_key, variable=self.series_key)
        further = {role: ImageFile(path=path) for role, path in self.further.items()}
        return exam_at(self.series, self.pre, choices, self.pre_key, further)


@dataclass(frozen=True)
class Study:
    subjects: tuple[Subject, ...]
    ignored_columns: tuple[str, ...] = ()


def read_study(path: Path) -> Study:
    """Files are found from the table's own folder."""
    table = _below_title(read_table(path))
    if len(table.rows) > MAX_ROWS:
        raise InputError(f"{path.name} has {len(table.rows):,} rows; the limit is {MAX_ROWS:,}.")
    columns = _columns(table)
    subjects = []
    lines: dict[tuple[str, str], int] = {}
    for row, line in zip(table.rows, table.lines, strict=True):
        # A header repeated further down, or a row of units or sums, is nobody's scan.
        if tuple(map(str.lower, row)) == table.header or not (row[columns["subject"]] or row[columns["series"]]):
            continue
        subject = _subject(replace(table, rows=(row,), lines=(line,)), columns, path.absolute().parent)
        if (earlier := lines.setdefault((subject.name, subject.day), line)) != line:
            raise InputError(
                f"{path.name}, lines {earlier} and {line} are both {subject.label}; give each its own day."
            )
        subjects.append(subject)
    if not subjects:
        raise InputError(f"{path.name} lists no subjects.")
    placed = with_entities([replace(each, table=path.absolute()) for each in subjects])
    unused = (index for index in range(len(table.header)) if index not in columns.values())
    return Study(placed, tuple(table.header[index] or f"column {index + 1} (no heading)" for index in unused))


def with_edits(edits: dict[str, str], others: dict[str, str]) -> dict[str, str]:
    """A dose among the `others` takes the place of the first, in whichever unit that is."""
    replaced = DOSE_SETTINGS if others.keys() & set(DOSE_SETTINGS) else ()
    return {key: text for key, text in edits.items() if key not in replaced} | others


def with_entities(subjects: Sequence[Subject]) -> tuple[Subject, ...]:
    names = entities((each.name, each.day) for each in subjects)
    return tuple(replace(subject, entities=own) for subject, own in zip(subjects, names, strict=True))


def _column_of(heading: str) -> str | None:
    plain = re.sub(r"[\W_]", "", heading.lower())
    return next((name for name, others in _HEADINGS.items() if plain in (name.replace("_", ""), *others)), None)


def _below_title(table: Table) -> Table:
    """In a table of text, a title of several cells can pass for the header."""
    rows = [table.header, *table.rows]
    start = next((index for index, row in enumerate(rows[:50]) if {"subject", "series"} <= {*map(_column_of, row)}), 0)
    return Table(table.name, tuple(cell.lower() for cell in rows[start]), table.rows[start:], table.lines[start:])


def _columns(table: Table) -> dict[str, int]:
    columns: dict[str, int] = {}
    for index, heading in enumerate(table.header):
        if name := _column_of(heading):
            if columns.setdefault(name, index) != index:
                raise InputError(f"{table.name} has two columns for {name}: {table.header[columns[name]]}, {heading}.")
        elif re.match(r"contrast|uspio", heading) and ("dose" in heading or heading == "contrast"):
            raise InputError(
                f"{table.name}: the column {heading!r} does not say that it is in ppm. Give the dose as the "
                "susceptibility that it adds to blood (SI), in a column headed contrast_ppm; or as iron_mg_per_kg."
            )
    if missing := [name for name in ("subject", "series") if name not in columns]:
        found = f"its columns are {', '.join(table.header)}" if table.header else "no header was found"
        raise InputError(f"{table.name} needs a column headed {' and one headed '.join(missing)}; {found}.")
    return columns


def _subject(table: Table, columns: dict[str, int], folder: Path) -> Subject:
    """From a table of one row."""
    line, cells = table.lines[0], {name: table.rows[0][index] for name, index in columns.items()}
    given = {name: cell for name, cell in cells.items() if cell.lower() not in _BLANK}
    optional: dict[str, Any] = {name: _located(given[name], folder) for name in _FILES if name in given}
    optional |= {name: given[name] for name in ("day", "series_key", "pre_key") if name in given}
    optional["reference"] = given.get("reference_region")
    optional["further"] = {
        role: _located(given[name], folder) for name, role in FURTHER_COLUMNS.items() if name in given
    }
    subject = Subject(cells["subject"] or f"line {line}", cells.get("group", ""), **optional)
    if not cells["subject"] or not subject.series:
        return replace(subject, problem=f"{table.name}, line {line} needs both a subject and a series.")
    try:
        bare = replace(table, rows=(tuple(re.sub(r"\s*(%|ppm|mg/kg)$", "", cell) for cell in table.rows[0]),))
        settings = {name: float(bare.numbers(columns[name])[0]) for name in _SETTINGS if name in given}
    except InputError as error:
        return replace(subject, problem=str(error))
    if settings.keys() >= set(DOSE_SETTINGS):
        return replace(subject, problem=f"{table.name}, line {line} gives the dose both in ppm and as iron.")
    # As a fraction, haematocrit is below 1; laboratories report it in per cent.
    if settings.get("haematocrit", 0) > 1:
        settings["haematocrit"] = round(settings["haematocrit"] / 100, 9)
    return replace(subject, settings=settings)


def _located(cell: str, folder: Path) -> Path:
    """Tables typed on Windows part folders by backslashes."""
    typed = cell.replace("\\", "/")
    return Path.home() / typed[2:] if typed.startswith("~/") else folder / typed
