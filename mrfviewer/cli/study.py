"""The command that fits a whole study."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from mrfviewer.cli.console import note, progress_bar
from mrfviewer.cli.flags import with_flags
from mrfviewer.cli.options import CHOICES, FIT, RAW, Folder, assignments_from, choices_from, settings_from
from mrfviewer.core.errors import InputError

if TYPE_CHECKING:
    from mrfviewer.study.opened import OpenStudy
    from mrfviewer.study.subject import Plan

commands = typer.Typer()
_EXAMS_LISTED = 40


@commands.command()
@with_flags(FIT, CHOICES, RAW, but=("phase", "imaginary"))
def batch(
    study: Annotated[Path, typer.Argument(help="A folder of exams, or a table of them.")],
    output: Folder,
    reference: Annotated[str | None, typer.Option(help="The region, by name or label, that ratios refer to.")] = None,
    level: Annotated[
        list[str] | None, typer.Option(metavar="MAP=VALUE", help="Measure each region's share above it: BVf=2.")
    ] = None,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")] = None,
    **flags: Any,
) -> None:
    """Fit every exam of a folder or a table. A rerun redoes only what is missing or changed.

    A folder is an MP3 project, a BIDS dataset, or any tree of DICOM, ParaVision or NIfTI scans.

    A table has the columns subject and series, and any of pre, group, day, mask, regions, reference_region, anatomy,
    spin_echoes, gradient_echoes, diffusion, contrast_ppm, iron_mg_per_kg, haematocrit, phase, series_key and pre_key.
    """
    from mrfviewer.mapping.request import FitSettings
    from mrfviewer.study import batch as batches
    from mrfviewer.study.subject import Plan
    from mrfviewer.study.summaries.derivatives import STATISTICS
    from mrfviewer.study.summaries.quality import flags_of

    plan = Plan(
        output,
        choices=choices_from(flags),
        reference=reference,
        levels=_levels(level),
        **settings_from(flags).part(FitSettings),
    )
    opened = _opened(study, plan)
    outcomes = []
    with progress_bar() as progress:
        for outcome in batches.batch(list(opened.included.values()), opened.plan, progress, scheduler):
            outcomes.append(outcome)
            if outcome.failure:
                note(f"Error: {outcome.subject.label}: {outcome.error}")
            note(*(f"Warning: {outcome.subject.label}: {text}" for text in outcome.warnings))
    flagged = flags_of(outcomes)
    for subject in opened.included.values():
        found = flagged.get(subject.prefix, ())
        note(*(f"Check {subject.label}: {flag.text}" for flag in found if flag.kind != "warning"))
    counts = Counter(outcome.status for outcome in outcomes)
    print(f"{counts['fitted']} fitted, {counts['kept']} up to date, {counts['failed']} failed: {output / STATISTICS}")
    if counts["failed"]:
        raise typer.Exit(1)


def _levels(texts: list[str] | None) -> dict[str, float]:
    from pydantic import FiniteFloat, TypeAdapter

    from mrfviewer.core.parameters import PARAMETERS

    names = {name.lower(): name for name in PARAMETERS}
    levels = {}
    for name, value in assignments_from("--level", texts).items():
        try:
            levels[names[name.lower()]] = TypeAdapter(FiniteFloat).validate_python(value)
        except (KeyError, ValueError):
            raise InputError(f"--level takes a map and a value in its unit, as BVf=2, not {name}={value}.") from None
    return levels


def _opened(path: Path, plan: "Plan") -> "OpenStudy":
    """With the corrections, outlines and settings that are saved with it."""
    from mrfviewer.study.opening import study_for_batch
    from mrfviewer.study.sources import read_source
    from mrfviewer.study.stored_study import STUDY_FILE

    source = read_source(path)
    opened = study_for_batch(source, plan.output)
    plan = replace(plan, output=opened.home)
    if source.ignored_columns:
        note(f"Columns that are not used: {', '.join(source.ignored_columns)}.")
    if (opened.home / STUDY_FILE).exists():
        plan = _with_kept_settings(plan, opened)
    opened.plan = plan
    if path.is_dir():
        opened.save()
        _list_exams(opened)
    return opened


def _with_kept_settings(plan: "Plan", opened: "OpenStudy") -> "Plan":
    """A study's dose and reference are set once, so they stay unless a flag gives others."""
    from mrfviewer.study.table import with_edits

    kept = opened.plan
    merged = replace(plan, edits=with_edits(kept.edits, plan.edits), reference=plan.reference or kept.reference)
    merged = replace(merged, levels=plan.levels or kept.levels)
    used = [f"{key} {text}" for key, text in merged.edits.items() if key not in plan.edits]
    if merged.reference != plan.reference:
        used.append(f"the reference {merged.reference!r}")
    if outlined := sum(bool(opened.entry(key).drawn) for key in opened.included):
        used.append(f"the regions drawn in {outlined} exam(s)")
    if used:
        note(f"As saved with the study: {', '.join(used)}.")
    return merged


def _list_exams(opened: "OpenStudy") -> None:
    subjects = list(opened.included.values())
    note(f"Found {len(subjects)} exam(s) of {len({each.name for each in subjects})} subject(s).")
    if len(subjects) <= _EXAMS_LISTED:
        note(*(f"  {each.label}: {', '.join(each.scan_kinds)}" for each in subjects))
