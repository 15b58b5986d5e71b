"""A study that is open: its exams as they were found, with the user's corrections. Each change is saved at once."""

import shutil
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any
from uuid import uuid4

from mrfviewer.core.atomic import staged
from mrfviewer.core.errors import InputError
from mrfviewer.core.volume import Volume
from mrfviewer.regions.labels import Regions, save_regions
from mrfviewer.render.view import Sides
from mrfviewer.study import homes
from mrfviewer.study.labels import days_in_order, natural
from mrfviewer.study.sources import Source
from mrfviewer.study.stored_plan import plan_in, save_plan
from mrfviewer.study.stored_study import (
    OUTLINES,
    ChosenFile,
    Drawn,
    ExamEntry,
    StoredStudy,
    save_study,
    study_in,
)
from mrfviewer.study.subject import Plan
from mrfviewer.study.table import Subject, with_entities


class OpenStudy:
    """`subjects` holds every exam by its key, left out or not. Nothing is written until something is saved."""

    def __init__(self, source: Source, home: Path) -> None:
        self.source = source
        self.plan = plan_in(home) or Plan(home)
        self.stored = StoredStudy()
        self.subjects: dict[str, Subject] = {}
        self._read()
        self._assemble()

    @property
    def home(self) -> Path:
        return self.plan.output

    @property
    def included(self) -> dict[str, Subject]:
        return {key: subject for key, subject in self.subjects.items() if self.entry(key).included}

    def entry(self, key: str) -> ExamEntry:
        return self.stored.exams[key]

    def days_of(self, name: str) -> list[str]:
        """The keys of a subject's exams, in the order of their days."""
        own = {subject.day: key for key, subject in self.included.items() if subject.name == name}
        return [own[day] for day in days_in_order(own)]

    def save(self, edited: bool = False) -> None:
        with self._changing(edited=edited):
            pass

    def correct(self, keys: Iterable[str], **changes: Any) -> None:
        """Set fields of these exams' entries. Two exams of one subject and day are refused."""
        keys = list(keys)
        if changes.keys() & {"name", "day", "included"}:
            self._check_free(keys, changes)
        with self._changing():
            for key in keys:
                self.stored.exams[key] = self.entry(key).model_copy(update=changes)

    def choose_file(self, key: str, column: str, file: Path | None) -> None:
        place = next((place for place, scan in self.source.scans.items() if scan == file), "")
        chosen = ChosenFile(place=place) if place else ChosenFile(path=file)
        self.correct([key], files=self.entry(key).files | {column: chosen})

    def change_plan(self, plan: Plan) -> None:
        with self._changing(plan):
            pass

    def set_sides(self, sides: Sides) -> None:
        with self._changing():
            self.stored.sides = sides

    def set_reference(self, name: str | None) -> None:
        """For all exams. One that has no region of this name keeps its own."""
        with self._changing(replace(self.plan, reference=name)):
            for entry in self.stored.exams.values():
                if not name or (entry.drawn and _among(name, entry.drawn.names)):
                    entry.reference = None

    def save_outlines(
        self, key: str, regions: Regions, on: Volume, reference: str, carried_from: str = "", weak_match: bool = False
    ) -> None:
        """They take the place of the exam's own files, which stay as they are. The first `reference` is the study's."""
        names = tuple(name for label, name in regions.names.items() if (regions.labels == label).any())
        earlier = self.entry(key).drawn or Drawn(file=uuid4().hex[:16], names=())
        drawn = Drawn(file=earlier.file, names=names, on=self.source.contents[key], revision=earlier.revision + 1)
        drawn.carried_from = carried_from
        drawn.weak_match = weak_match
        save_regions(regions, on, self._outlines_file(drawn))
        shared = self.plan.reference
        if reference and not self._others_depend_on(shared, key):
            shared = reference
        follows = (shared or "").lower() == reference.lower() or not (reference or _among(shared, names))
        with self._changing(replace(self.plan, reference=shared)):
            self.entry(key).drawn = drawn
            self.entry(key).reference = None if follows else reference

    def part_from_subject(self, key: str) -> None:
        """For an exam that was taken for another day of a subject, and is not."""
        self.correct([key], name=next(self._unused_names()))

    def copy_to(self, home: Path) -> None:
        """Its file, its settings and its outlines. The maps are made again there."""
        with staged(home / OUTLINES) as staging:
            for file in (self.home / OUTLINES).glob("[!.]*"):
                shutil.copyfile(file, staging / file.name)
        save_study(self.stored.model_copy(update={"source": None, "edited": False}), home)
        save_plan(replace(self.plan, output=home), list(self.subjects.values()))

    def _others_depend_on(self, reference: str | None, key: str) -> bool:
        """Whether another exam refers to the study's reference, or could fail by lacking a new one."""
        others = ((each, subject) for each, subject in self.subjects.items() if each != key)
        return any(
            _among(reference, drawn.names) if (drawn := self.entry(each).drawn) else subject.regions or subject.outlines
            for each, subject in others
        )

    def _check_free(self, keys: list[str], changes: dict[str, Any]) -> None:
        if changes.get("name") == "":
            raise InputError("A subject needs a name.")
        taken = {(each.name, each.day) for key, each in self.included.items() if key not in keys}
        for key in keys:
            subject = self.subjects[key]
            subject = replace(subject, name=changes.get("name", subject.name), day=changes.get("day", subject.day))
            if changes.get("included", self.entry(key).included) and (subject.name, subject.day) in taken:
                raise InputError(f"There is already an exam of {subject.label}. Give each its own day.")

    @contextmanager
    def _changing(self, plan: Plan | None = None, edited: bool = True) -> Iterator[None]:
        """The file is read again first, since another window or a batch may have changed it."""
        self._read()
        yield
        self.plan = plan or self.plan
        self._assemble()
        source = self.source.path
        is_inside = source in self.home.parents
        self.stored.edited |= edited
        private = any(subject.private for subject in self.subjects.values())
        self.stored.source = source if is_inside or not private else None
        save_study(self.stored, self.home)
        save_plan(self.plan, list(self.subjects.values()))
        homes.remember(self.home, source)

    def _read(self) -> None:
        """Give each exam an entry: its own, or that of the same scan in an earlier place, or a new one."""
        self.stored = study_in(self.home) or self.stored
        entries = self.stored.exams
        contents = self.source.contents
        copies = Counter(contents.values())
        gone = {entry.content: key for key, entry in entries.items() if key not in contents and entry.content}
        for key, content in contents.items():
            if key not in entries:
                moved = gone.get(content) if copies[content] == 1 else None
                entries[key] = entries.pop(moved) if moved else ExamEntry()
            entries[key].content = content
        self._return_outlines({key: content for key, content in contents.items() if content and copies[content] == 1})
        self._name_neutrally()

    def _return_outlines(self, contents: dict[str, str]) -> None:
        """Where exams have changed places, as when two days were misnamed, outlines stay with their own scan."""
        holders = {entry.drawn.on: entry for entry in self.stored.exams.values() if entry.drawn}
        for key, content in contents.items():
            entry = self.entry(key)
            holder = holders.get(content)
            if holder and not (entry.drawn and entry.drawn.on in ("", content)):
                if entry.drawn:
                    holders[entry.drawn.on] = holder
                entry.drawn, holder.drawn = holder.drawn, entry.drawn
                entry.reference, holder.reference = holder.reference, entry.reference

    def _name_neutrally(self) -> None:
        """A new exam takes the name and group of its subject's others. Labels once given are never given again."""
        exams = self.source.exams
        known = {exam.owner: self.entry(key) for key, exam in exams.items() if self.entry(key).name}
        free = self._unused_names()
        for key, exam in exams.items():
            if not (exam.subject.name or self.entry(key).name):
                sibling = known.get(exam.owner) or ExamEntry(name=next(free))
                known[exam.owner] = sibling
                self.entry(key).name = sibling.name
                self.entry(key).group = sibling.group

    def _unused_names(self) -> Iterator[str]:
        taken = {entry.name for entry in self.stored.exams.values()}
        taken |= {exam.subject.name for exam in self.source.exams.values()}
        return (name for number in count(1) if (name := f"S{number:02}") not in taken)

    def _assemble(self) -> None:
        subjects = {key: self._corrected(key) for key in self.source.exams}
        seen = set()
        for key, subject in subjects.items():
            # A new exam may have been found for a day that the user gave to another.
            while self.entry(key).included and (subjects[key].name, subjects[key].day) in seen:
                subjects[key] = replace(subject, day=f"{subjects[key].day}b")
            if self.entry(key).included:
                seen.add((subject.name, subjects[key].day))
        keys = list(subjects)
        if self.source.path.is_dir():
            order = {day: index for index, day in enumerate(days_in_order(each.day for each in subjects.values()))}
            keys.sort(key=lambda key: (natural(subjects[key].name), order[subjects[key].day]))
        self.subjects = dict(zip(keys, with_entities([subjects[key] for key in keys]), strict=True))

    def _corrected(self, key: str) -> Subject:
        subject = self.source.exams[key].subject
        entry = self.entry(key)
        said = entry.model_dump(include={"name", "day", "group", "reference"}, exclude_none=True)
        subject = replace(subject, **said, edits=entry.edits, sides=entry.sides or self.stored.sides)
        for column, chosen in entry.files.items():
            subject = subject.with_file(column, self.source.scans.get(chosen.place, chosen.path))
        if entry.files.keys() & {"series", "pre"}:
            subject = replace(subject, problem="" if subject.series else "This exam has no scan to fit.")
        if drawn := entry.drawn:
            wanted = self.plan.reference_for(subject)
            regions = self._outlines_file(drawn) if drawn.names else None
            reference = subject.reference if _among(wanted, drawn.names) or (wanted or "").isdecimal() else ""
            subject = replace(subject, regions=regions, outlines={}, reference=reference)
            subject = replace(subject, regions_doubt=_doubt(drawn, self.source.contents[key]) if regions else "")
        return subject

    def _outlines_file(self, drawn: Drawn) -> Path:
        return self.home / OUTLINES / f"{drawn.file}.nii.gz"


def _doubt(drawn: Drawn, content: str) -> str:
    if drawn.on not in ("", content):
        return "The scan has changed since its regions were drawn. Check that they still fit."
    if drawn.weak_match:
        return "Its regions were carried from a day that matches only weakly. Check them, and edit them here."
    return ""


def _among(name: str | None, names: Iterable[str]) -> bool:
    return (name or "").lower() in map(str.lower, names)
