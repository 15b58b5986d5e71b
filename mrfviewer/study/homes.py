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
    found = _homes(source, contents) or _homes_nearby(source, contents)
    if found:
        return min(found, key=lambda home: (not is_edited(home), not can_write(home)))
    folder = source if source.is_dir() else source.parent
    return folder / _USUAL if can_write(folder / _USUAL) and not is_home(folder / _USUAL) else spare_home()


def edited_home(source: Path, contents: set[str]) -> Path | None:
    return next(filter(is_edited, _homes(source, contents)), None)


def spare_home() -> Path:
    """A new one among the user's own files, for scans whose folder cannot hold it."""
    return state_folder() / "studies" / uuid4().hex[:12]


def _homes(source: Path, contents: set[str]) -> list[Path]:
    """The last used first. A home whose source is gone is this one's if it has the same scans."""
    found = [output] if source.is_file() and (output := output_of(source)) else []
    known = _known()
    found += [home for home, its in known.items() if its == source and _shares_scans(home, contents, or_has_none=True)]
    if source.is_dir() and (source / _USUAL / STUDY_FILE).is_file() and not table_of(source / _USUAL):
        found.append(source / _USUAL)
    found += [home for home, its in known.items() if not its.exists() and _shares_scans(home, contents)]
    return sorted(found, key=_last_saved, reverse=True)


def _homes_nearby(source: Path, contents: set[str]) -> list[Path]:
    """Those that have moved together with a folder of scans, and belong to no other."""
    files = (file for depth in ("*/", "*/*/") for file in source.parent.glob(depth + STUDY_FILE))
    sharing = (file.parent for file in files if _shares_scans(file.parent, contents))
    return [home for home in sharing if all(each.samefile(source) for each in possible_sources(home))]


def _last_saved(home: Path) -> int:
    return max((file.stat().st_mtime_ns for file in (home / PLAN_FILE, home / STUDY_FILE) if file.exists()), default=0)


def is_edited(home: Path) -> bool:
    """A damaged file counts, so that opening it tells the user, where passing over it would hide their work."""
    try:
        return bool((stored := study_in(home)) and stored.edited)
    except InputError:
        return True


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
        return or_has_none
    return bool(stored and (stored.contents & contents or (or_has_none and not (stored.contents and contents))))
