"""The plan that a study's folder was made by, kept there so that the window can take the study up as it is."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from pydantic import BaseModel

from mrfviewer.core.atomic import atomic
from mrfviewer.core.errors import InputError, reading
from mrfviewer.io.choices import Choices
from mrfviewer.io.stored_paths import relative_to, resolved_from, with_paths
from mrfviewer.mapping.request import FitSettings
from mrfviewer.study.stored_study import PLAN_FILE
from mrfviewer.study.subject import Plan
from mrfviewer.study.table import Subject

FORMAT_VERSION = 1


class _Stored(BaseModel):
    format_version: int = FORMAT_VERSION
    table: Path | None
    settings: FitSettings
    choices: Choices
    reference: str | None
    levels: dict[str, float] = {}


def save_plan(plan: Plan, subjects: Sequence[Subject]) -> None:
    """A source that was given as an object has no file to name, and then nothing is kept."""
    path = plan.output / PLAN_FILE
    if plan.source or not subjects:
        path.unlink(missing_ok=True)
        return
    settings = FitSettings(**plan.part(FitSettings))
    stored = _Stored(
        table=subjects[0].table, settings=settings, choices=plan.choices, reference=plan.reference, levels=plan.levels
    )
    with atomic(path) as target:
        document = with_paths(stored.model_dump(), lambda file: relative_to(plan.output, file.absolute()))
        target.write_text(json.dumps(document, default=float), "utf-8")


def plan_in(output: Path) -> Plan | None:
    if not (stored := _read(output)):
        return None
    return Plan(
        output,
        choices=stored.choices,
        reference=stored.reference,
        levels=stored.levels,
        **stored.settings.part(FitSettings),
    )


def output_of(table: Path) -> Path | None:
    """The folder near the table that it was last fitted into."""
    files = [file for depth in ("", "*/", "*/*/") for file in table.absolute().parent.glob(depth + PLAN_FILE)]
    for file in sorted(files, key=os.path.getmtime, reverse=True):
        with suppress(InputError):
            if (used := table_of(file.parent)) and used.resolve() == table.resolve():
                return file.parent
    return None


def table_of(output: Path) -> Path | None:
    stored = _read(output)
    return stored.table if stored else None


def _read(output: Path) -> _Stored | None:
    if not (path := output / PLAN_FILE).exists():
        return None
    with reading(path, "a study's plan"):
        document = json.loads(path.read_bytes())
        if document["format_version"] > FORMAT_VERSION:
            raise InputError(f"{output} was written by a newer mrfviewer; upgrade to open it.")
        document = _Stored.model_validate(document).model_dump()
        return _Stored.model_validate(with_paths(document, partial(resolved_from, output)))
