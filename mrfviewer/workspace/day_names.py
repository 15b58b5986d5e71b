"""Which of the open scans are of different days, and names for those that identify nobody."""

import re
from collections.abc import Mapping
from pathlib import Path, PurePath

from mrfviewer.core.volume import Volume
from mrfviewer.study.finding.places import place_of

_FOLDERS = 2
_NUMBER = re.compile(r"-?\d{1,4}(\.\d+)?")
# Other words may be a name, and a longer run of digits a date.
_PLAIN = re.compile(r"(baseline|pre|post|follow-?up|week|wk|w|month|visit)\d{0,3}|\d{1,3}(h|d|wk|mo)", re.IGNORECASE)


def day_names(scans: Mapping[Path, Volume]) -> dict[str, str]:
    """By each volume's origin, in the order of time; nothing unless the paths or the headers tell days apart."""
    told = {scan.origin: _day_in(path) for path, scan in scans.items()}
    told = {origin: day for origin, day in told.items() if day}
    days = sorted(set(told.values()), key=_order)
    if len(days) > 1:
        names = {day: _name(day, number) for number, day in enumerate(days, 1)}
        return {origin: names[told[origin]] for origin in sorted(told, key=lambda each: _order(told[each]))}
    dates = {scan.origin: scan.identity.day for scan in scans.values() if scan.identity.day}
    if len(set(dates.values())) < 2:
        return {}
    first = min(dates.values())
    return {origin: f"Day {dates[origin] - first}" for origin in sorted(dates, key=dates.__getitem__)}


def names_of_days(earlier: Path, later: Path) -> tuple[str, str]:
    """For two results, each a map or a folder of maps."""
    first, second = (
        _day_in(path.absolute() / "maps" if path.is_dir() else path.absolute()) for path in (earlier, later)
    )
    return (_name(first, 1), _name(second, 2)) if first and second and first != second else ("Earlier", "Later")


def _day_in(file: Path) -> str:
    return place_of(PurePath(*file.parts[1:][-_FOLDERS - 1 :])).day


def _order(day: str) -> tuple[bool, float, str]:
    number = re.search(r"-?\d+(\.\d+)?" if _NUMBER.fullmatch(day) else r"\d+", day)
    return day.lower() not in ("baseline", "pre"), float(number[0]) if number else 0, day


def _name(day: str, number: int) -> str:
    if _NUMBER.fullmatch(day):
        return f"Day {day}"
    return day.capitalize() if _PLAIN.fullmatch(day) else f"Visit {number}"
