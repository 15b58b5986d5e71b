"""Where a study keeps its file, its outlines and its maps, and how it is found again after its scans have moved."""

import json
import os
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from mrfviewer.core.atomic import atomic
from mrfviewer.core.caching import state_folder
from mrfviewer.core.errors import InputError
from mrfviewer.study.stored_plan import output_of, table_of
from mrfviewer.study.stored_study import PLAN_FILE, STUDY_FILE, study_in

FORMAT_VERSION = 1
_USUAL = Path("derivatives", "mrfviewer")
_WRITABLE_BY_ANYONE = 0o222


def home_of(source: Path, contents: set[str]) -> Path:
    """For a folder or a table whose exams have these `contents`: its study's home, or where a new one should be."""
    folder = source if source.is_dir() else source.parent
    usual = folder / _USUAL
    if source.is_file() and (output := output_of(source)):
        return output
    known = _known()
    for home, its_source in known.items():
        if its_source == source and _shares_scans(home, contents, or_has_none=True):
            return home
    if source.is_dir() and (usual / STUDY_FILE).is_file() and not table_of(usual):
        return usual
    # The scans have moved: alone, or together with a home that lies near them.
    left = [home for home, its_source in known.items() if not its_source.exists()]
    near = (file.parent for depth in ("*/", "*/*/") for file in folder.parent.glob(depth + STUDY_FILE))
    for home in [*left, *(each for each in near if each not in known)] if source.is_dir() else left:
        if _shares_scans(home, contents):
            return home
    if can_write(folder) and not is_home(usual):
        return usual
    return state_folder() / "studies" / uuid4().hex[:12]


def is_home(folder: Path) -> bool:
    return (folder / STUDY_FILE).is_file() or (folder / PLAN_FILE).is_file()


def possible_sources(home: Path) -> list[Path]:
    """Where the folder or table that a study was made from may be, the likeliest first."""
    stored = study_in(home)
    known = _known()
    homeless = [source for each, source in known.items() if not each.exists()]
    places = stored.source if stored else None, table_of(home), known.get(home), *(homeless if stored else ())
    return [place for place in dict.fromkeys(places) if place and place.exists()]


def can_write(folder: Path) -> bool:
    """A folder that is marked read-only stays untouched, even by an administrator who could write there."""
    existing = next(each for each in (folder, *folder.parents) if each.exists())
    return os.access(existing, os.W_OK) and bool(existing.stat().st_mode & _WRITABLE_BY_ANYONE)


def remember(home: Path, source: Path) -> None:
    """On this computer only, since the source's path may identify a subject."""
    others = {each: its for each, its in _known().items() if each != home}
    homes = {str(each): str(its) for each, its in ({home: source} | others).items()}
    with suppress(InputError), atomic(state_folder() / "studies.json") as target:
        target.write_text(json.dumps({"format_version": FORMAT_VERSION, "homes": homes}), "utf-8")


def _known() -> dict[Path, Path]:
    """Each home's source, the last used first."""
    with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
        homes = json.loads((state_folder() / "studies.json").read_bytes())["homes"]
        return {Path(home): Path(source) for home, source in homes.items()}
    return {}


def _shares_scans(home: Path, contents: set[str], or_has_none: bool = False) -> bool:
    """A scanner's export folder may hold other subjects tomorrow, who are another study."""
    try:
        stored = study_in(home)
    except InputError:
        # Opening its own damaged study tells the user so, where starting afresh would hide their work.
        return or_has_none
    return bool(stored and (stored.contents & contents or (or_has_none and not (stored.contents and contents))))
