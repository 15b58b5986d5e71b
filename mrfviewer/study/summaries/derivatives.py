"""The files at the top of a study's BIDS derivative folder."""

import json
from collections.abc import Iterator, Sequence
from math import nan
from pathlib import Path

from mrfviewer import __version__
from mrfviewer.core.atomic import staged
from mrfviewer.core.errors import InputError
from mrfviewer.core.progress import Progress
from mrfviewer.io.tables import write_table
from mrfviewer.regions.intervals import Figure
from mrfviewer.regions.statistics import write_statistics
from mrfviewer.study.labels import day_numbers
from mrfviewer.study.stored_study import OUTLINES, STUDY_FILE
from mrfviewer.study.subject import Outcome
from mrfviewer.study.summaries.contact_sheets import CONTACT_SHEET, FURTHER_SHEETS, write_contact_sheets
from mrfviewer.study.summaries.over_time import MEASURES, Quantity, courses, group_courses, regions_in, units_in
from mrfviewer.study.summaries.quality import Flag, doses_differ, flags_of, tissue_bvf
from mrfviewer.study.table import Subject

STATISTICS = "statistics.csv"
OVER_TIME = "statistics_over_time.csv"
BY_GROUP = "statistics_by_group.csv"
QUALITY = "quality_control.csv"
STATUS = "status.tsv"
TABLES = STATISTICS, OVER_TIME, BY_GROUP, QUALITY, STATUS
_LEADING = ("subject", "group", "day")
_FIGURES = (
    *("day_number", "region", "parameter", "measure", "unit", "estimate", "p05", "p95"),
    *("change_kind", "change", "change_p05", "change_p95"),
)
_SOUNDNESS = "contrast_ppm", "tissue_bvf_percent", "snr", "motion_voxels", "median_chi2", "flags", "message"
Flags = dict[str, list[Flag]]


def check_tables(subjects: Sequence[Subject], output: Path) -> None:
    written = [output / name for name in TABLES]
    for table in {subject.table for subject in subjects}:
        if table and any(each.exists() and table.exists() and each.samefile(table) for each in written):
            raise InputError(f"The results would overwrite {table.name} itself. Rename it, or choose another folder.")


def describe_dataset(output: Path) -> None:
    """Also finds an unwritable folder before any work is done. Files that are there already are the user's."""
    description = {
        "Name": "mrfviewer maps",
        "BIDSVersion": "1.10.0",
        "DatasetType": "derivative",
        "GeneratedBy": [{"Name": "mrfviewer", "Version": __version__}],
    }
    ignored = [*TABLES, CONTACT_SHEET, f"{FURTHER_SHEETS}/", STUDY_FILE, f"{OUTLINES}/", "*_record.json"]
    texts = {"dataset_description.json": json.dumps(description, indent=2), ".bidsignore": "\n".join(ignored)}
    with staged(output) as staging:
        for name, text in texts.items():
            if not (output / name).exists():
                (staging / name).write_text(text + "\n")


def write_summaries(outcomes: Sequence[Outcome], output: Path, progress: Progress) -> None:
    write_tables(outcomes, output)
    write_contact_sheets(outcomes, output, progress)


def write_tables(outcomes: Sequence[Outcome], folder: Path) -> None:
    flags = flags_of(outcomes)
    rows = ((_leading(each), row) for each in outcomes for row in each.statistics)
    write_statistics(folder / STATISTICS, rows, _LEADING)
    write_table(folder / STATUS, (*_LEADING, "folder", "status", "message", "settings"), map(_status, outcomes))
    write_table(folder / QUALITY, (*_LEADING, *_SOUNDNESS), (_quality(each, flags) for each in outcomes))
    write_table(folder / OVER_TIME, (*_LEADING, *_FIGURES, "flags"), _over_time(outcomes, flags))
    write_table(folder / BY_GROUP, ("group", "day", *_FIGURES, "subjects"), _by_group(outcomes))


def _leading(outcome: Outcome) -> tuple[str, str, str]:
    return outcome.subject.name, outcome.subject.group, outcome.subject.day


def _status(outcome: Outcome) -> tuple[str, ...]:
    message = outcome.error or " ".join(outcome.warnings)
    settings = outcome.statistics[0].settings if outcome.statistics else ""
    return *_leading(outcome), "/".join(outcome.subject.entities), outcome.status, message, settings


def _quality(outcome: Outcome, flags: Flags) -> tuple[object, ...]:
    found = outcome.soundness
    figures = found.contrast_ppm, tissue_bvf(outcome), found.snr, found.motion_voxels, found.misfit
    if outcome.failure:
        return *_leading(outcome), *figures, "failed", outcome.error
    message = " ".join(flag.text for flag in flags.get(outcome.subject.prefix, ()))
    return *_leading(outcome), *figures, _kinds(outcome, flags), message


def _kinds(outcome: Outcome, flags: Flags, other_dose: bool = False) -> str:
    kinds = [flag.kind for flag in flags.get(outcome.subject.prefix, ())]
    return " ".join(dict.fromkeys(["dose", *kinds] if other_dose else kinds))


def _quantities(outcomes: Sequence[Outcome]) -> Iterator[tuple[Quantity, str]]:
    """With their units."""
    units = units_in(outcomes)
    for region in regions_in(outcomes):
        for parameter, unit in units.items():
            for measure in MEASURES:
                yield Quantity(region, parameter, measure), unit if measure == "median" else ""


def _over_time(outcomes: Sequence[Outcome], flags: Flags) -> Iterator[tuple[object, ...]]:
    numbers = day_numbers(each.subject.day for each in outcomes)
    for quantity, unit in _quantities(outcomes):
        for points in courses(outcomes, quantity).values():
            for outcome, figure, since_first in points:
                about = *_leading(outcome), numbers.get(outcome.subject.day, nan), *quantity, unit
                yield (
                    *about,
                    *_cells(figure, since_first),
                    _kinds(outcome, flags, doses_differ(points[0].outcome, outcome)),
                )


def _by_group(outcomes: Sequence[Outcome]) -> Iterator[tuple[object, ...]]:
    numbers = day_numbers(each.subject.day for each in outcomes)
    for quantity, unit in _quantities(outcomes):
        for points in group_courses(courses(outcomes, quantity)).values():
            for point in points:
                about = point.group, point.day, numbers.get(point.day, nan), *quantity, unit
                yield *about, *_cells(point.figure, point.since_first), point.subjects


def _cells(figure: Figure, change: Figure) -> tuple[object, ...]:
    kind = ("factor" if change.relative else "difference") if change.exists else ""
    return figure.value, figure.low, figure.high, kind, change.value, change.low, change.high
