"""The exams of an MP3 project, a BIDS dataset, or a folder of NIfTI, DICOM or ParaVision scans."""

import os
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path

from mrfviewer.core.errors import InputError
from mrfviewer.core.progress import Progress, silent
from mrfviewer.io.images.identity import is_named_in
from mrfviewer.io.tables import read_table
from mrfviewer.study.finding.places import Place, place_of
from mrfviewer.study.finding.roles import exam_of, is_outline, pairs_in, repeats_in
from mrfviewer.study.finding.scans import Scan, scans_in
from mrfviewer.study.table import Subject

NO_PAIR = "No scans before and after contrast were found for this exam."
_GROUP_COLUMNS = "group", "treatment", "cohort", "arm"


@dataclass(frozen=True)
class FoundExam:
    """The exams of one subject share their `owner`. A `subject` that only headers tell apart has no name.

    `scans` holds the title of each file that the exam could use; a title may identify the subject.
    """

    subject: Subject
    owner: Hashable
    scans: dict[Path, str] = field(default_factory=dict)


@dataclass(eq=False)
class _Sitting:
    """`day` is a label, and `date` the number of the day that its headers or its name give."""

    owner: Hashable
    scans: list[Scan]
    name: str = ""
    day: str = ""
    date: int | None = None


def find_exams(folder: Path, progress: Progress = silent) -> list[FoundExam]:
    scans = scans_in(folder, progress)
    sittings = _by_names([scan for scan in scans if not scan.row], folder)
    sittings += _by_headers([scan for scan in scans if scan.row])
    _give_loose_outlines(sittings)
    # Which further scans and outlines go with a repeated pair cannot be told, so it stands alone.
    sittings += [replace(each, scans=list(pair[::-1])) for each in sittings for pair in repeats_in(each.scans)]
    exams = {each: exam for each in sittings if (exam := exam_of(each.scans, folder, private=not each.name))}
    _name_days(list(exams))
    has_pairs = any(exam.pre for exam in exams.values())
    groups = _participants(folder)
    found = []
    for sitting, exam in exams.items():
        problem = NO_PAIR if has_pairs and not exam.pre else ""
        exam = replace(exam, name=sitting.name, day=sitting.day, group=groups.get(sitting.name, ""), problem=problem)
        found.append(FoundExam(exam, sitting.owner, {scan.path: scan.title for scan in sitting.scans}))
    return found


def _by_names(scans: Sequence[Scan], root: Path) -> list[_Sitting]:
    from_mp3 = any(scan.from_mp3 for scan in scans)
    groups: dict[Place, list[Scan]] = defaultdict(list)
    for scan in scans:
        path = scan.path.relative_to(root)
        # Other tools' results are no scans, but their outlines serve.
        if "derivatives" not in path.parts or is_outline(scan):
            groups[place_of(path, from_mp3)._replace(rest=())].append(scan)
    _join_halves(groups)
    codes = Counter(code for _, code in {(place.subject, place.code) for place in groups if _fits(groups[place])})
    sittings = []
    for place, members in groups.items():
        identities = [scan.header.identity for scan in members]
        sitting = _Sitting(place.subject, members, day=place.day, date=_date(members))
        identifies = not place.is_bids and any(is_named_in(each, place.code) for each in identities)
        if codes[place.code] == 1 and not identifies:
            sitting.name = place.code
        if place.date:
            sitting.day = ""
            with suppress(ValueError):
                sitting.date = date.fromisoformat(place.date).toordinal()
        if not (place.day or place.is_bids) and (patient := next(filter(None, map(_patient, members)), None)):
            # Such a path names the exam at most, and only the header knows whose it is.
            sitting.owner = patient if identities[0].patient_id else sitting.owner
        sittings.append(sitting)
    return sittings


def _fits(scans: Sequence[Scan]) -> bool:
    return any(scan.is_series for scan in scans)


def _join_halves(groups: dict[Place, list[Scan]]) -> None:
    """BIDS sessions named pre and post are one exam, unless either has a pair of its own."""
    for place in [place for place in groups if place.is_bids and "post" in place.day]:
        other = place._replace(day=place.day.replace("post", "pre"))
        apart = other not in groups or pairs_in(groups[place]) or pairs_in(groups[other])
        if not apart and pairs_in(groups[other] + groups[place]):
            groups[place._replace(day=place.day.replace("post", ""))] += groups.pop(other) + groups.pop(place)


def _by_headers(scans: Sequence[Scan]) -> list[_Sitting]:
    """Studies of one subject and date are one exam, as when it is registered anew for the injection."""
    studies = defaultdict(list)
    for scan in scans:
        studies[_patient(scan), scan.study].append(scan)
    days = defaultdict(list)
    for (patient, study), members in studies.items():
        members.sort(key=lambda scan: (len(scan.title.partition(" ")[0]), scan.title))
        days[patient or study, _date(members) or study].append(members)
    sittings = []
    for (owner, _), parts in days.items():
        together = [scan for part in parts for scan in part]
        if pairs_in(together) and sum(bool(pairs_in(part)) for part in parts) < 2:
            parts = [together]
        sittings += [_Sitting(owner, part, date=_date(part)) for part in parts]
    return sittings


def _patient(scan: Scan) -> Hashable:
    """Animals often share an ID or a name, so both must agree. To part one subject in two is the lesser error."""
    identity = scan.header.identity
    return (identity.patient_id, identity.patient_name) if identity.patient_id or identity.patient_name else None


def _date(scans: Sequence[Scan]) -> int | None:
    return min(filter(None, (scan.header.identity.day for scan in scans)), default=None)


def _give_loose_outlines(sittings: Sequence[_Sitting]) -> None:
    """An outline that lies among the scanner's files of one exam, and of no other, is that exam's."""
    below = defaultdict(list)
    for sitting in sittings:
        if files := [scan.path.parent for scan in sitting.scans if scan.row]:
            folder = Path(os.path.commonpath(files))
            for each in (folder, *folder.parents):
                below[each].append(sitting)
    for sitting in sittings:
        if not _fits(sitting.scans):
            for scan in filter(is_outline, list(sitting.scans)):
                if len(owners := below.get(scan.path.parent, [])) == 1:
                    owners[0].scans.append(scan)


def _name_days(sittings: Sequence[_Sitting]) -> None:
    """A date identifies, so days are counted from the subject's first exam. A day's second exam is 0b."""
    owners = defaultdict(list)
    for sitting in sittings:
        owners[sitting.owner].append(sitting)
    several_days = any(len(own) > 1 for own in owners.values())
    for own in owners.values():
        first = min(filter(None, (each.date for each in own)), default=0)
        used = Counter[str]()
        for number, sitting in enumerate(sorted(own, key=lambda each: each.date or 0), 1):
            if several_days and not sitting.day:
                sitting.day = str(sitting.date - first) if sitting.date else f"visit {number}"
            used[sitting.day] += 1
            if (count := used[sitting.day]) > 1:
                sitting.day += chr(ord("a") + count - 1) if count <= 26 else f"z{count}"


def _participants(folder: Path) -> dict[str, str]:
    """Each subject's group, as a BIDS dataset lists it."""
    with suppress(InputError):
        table = read_table(folder / "participants.tsv")
        column = next((name for name in _GROUP_COLUMNS if name in table.header), None)
        if column and "participant_id" in table.header:
            rows = (dict(zip(table.header, row, strict=True)) for row in table.rows)
            return {row["participant_id"].removeprefix("sub-"): row[column] for row in rows if row[column] != "n/a"}
    return {}
