"""A study's pictures for quality control, in pages. A page is drawn again only if what it shows has changed."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from mrfviewer.core.atomic import atomic
from mrfviewer.core.caching import source_digest, value_digest
from mrfviewer.core.errors import InputError
from mrfviewer.core.parallel import chunks
from mrfviewer.core.progress import Progress
from mrfviewer.results.loading import identify, load_maps
from mrfviewer.study.subject import Outcome
from mrfviewer.study.summaries.quality import Flag, flags_of

if TYPE_CHECKING:
    from mrfviewer.figures.contact_sheet import Entry

CONTACT_SHEET = "contact_sheet.png"
FURTHER_SHEETS = "contact_sheets"
EXAMS_A_PAGE = 12
_DIGESTS = ".contact_sheets.json"
_NOT_ON_SHEET = ("sd", "noisesd", "p05", "p95")


def sheet_file(output: Path, page: int) -> Path:
    """Pages count from 0."""
    return output / FURTHER_SHEETS / f"page_{page + 1:04}.png" if page else output / CONTACT_SHEET


def write_contact_sheets(outcomes: Sequence[Outcome], output: Path, progress: Progress) -> None:
    from mrfviewer.figures.contact_sheet import write_contact_sheet

    flags = flags_of(outcomes)
    pages = [outcomes[part] for part in chunks(len(outcomes), EXAMS_A_PAGE)]
    drawn: dict[str, str] = {}
    with suppress(OSError, ValueError, TypeError):
        drawn = dict(json.loads((output / _DIGESTS).read_bytes()))
    try:
        for number, page in enumerate(pages):
            progress("Contact sheets", number / len(pages))
            file = sheet_file(output, number)
            shown = [(_state(each), flags.get(each.subject.prefix)) for each in page]
            digest = value_digest(source_digest("figures", "render"), shown, len(pages))
            if drawn.get(file.name) != digest or not file.exists():
                write_contact_sheet(_entries(page, flags), file, f"Page {number + 1} of {len(pages)}")
                drawn[file.name] = digest
    finally:
        with atomic(output / _DIGESTS) as target:
            target.write_text(json.dumps(drawn))
    current = {sheet_file(output, number) for number in range(len(pages))}
    for stale in set((output / FURTHER_SHEETS).glob("page_*.png")) - current:
        stale.unlink(missing_ok=True)


def _state(outcome: Outcome) -> object:
    return outcome.subject.label, outcome.subject.sides, outcome.fit_digest


def _entries(outcomes: Sequence[Outcome], flags: dict[str, list[Flag]]) -> Iterator["Entry"]:
    from mrfviewer.figures.contact_sheet import Entry

    for outcome in outcomes:
        files = [file for file in outcome.files if (found := identify(file)) and found[2] not in _NOT_ON_SHEET]
        maps = None
        with suppress(InputError):
            maps = load_maps(files)
        doubts = " ".join(flag.text for flag in flags.get(outcome.subject.prefix, ()))
        yield Entry(outcome.subject.label, maps, doubts, outcome.subject.sides)
