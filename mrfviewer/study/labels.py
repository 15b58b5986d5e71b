"""What the labels of subjects and days mean: their order, their place on a time axis, and their folders' names."""

import hashlib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

_LONGEST = 40
_DATE = re.compile(r"(\d{4})[-./](\d\d)[-./](\d\d)")
# A hyphen is a minus sign at the start, after a space, and in the short forms D-1, J-1 and T-1.
_MINUS = re.compile(r"(^|\s|\b[djt])-(?=\d)", re.IGNORECASE)
# The signs that a label cannot lose without saying something else, and the letters that stand for them.
_SPELLED = (
    (r"(?<=\d)[.,](?=\d)|(?<!\w)\.(?=\d)", "p"),
    (r"\+", "plus"),
    (r"-$", "minus"),
    (r"<", "under"),
    (r">", "over"),
    (r"%", "pct"),
    (r"(?<=\d)[\W_]+(?=\d)", "x"),
)
_NUMBERED = re.compile(r"(\D*?)(\d+(?:[.,]\d+)?)(\D*)")
_FIRST_DAYS = re.compile(r"base(line)?|pre(?!\d).*|before|screening|initial", re.IGNORECASE)


def entities(rows: Iterable[tuple[str, str]]) -> list[tuple[str, ...]]:
    """The BIDS names, as ("sub-A02", "ses-19"), of each subject and day. A day may be empty."""
    rows = list(rows)
    names = _folder_labels({name: name.removeprefix("sub-") for name, _ in rows})
    days = _folder_labels({day: _MINUS.sub(r"\1minus", _plain_dashes(day.removeprefix("ses-"))) for _, day in rows})
    return [(f"sub-{names[name]}", f"ses-{days[day]}") if day else (f"sub-{names[name]}",) for name, day in rows]


def day_numbers(days: Iterable[str]) -> dict[str, float]:
    """Each day's number, if all are worded alike, as "week 1" and "week 4" are. Otherwise there are none."""
    numbers = {}
    wordings = set()
    for day in set(days):
        plain = _plain_dashes(day.removeprefix("ses-"))
        if not (found := _NUMBERED.fullmatch(plain)):
            return {}
        sign = -1 if _MINUS.search(plain) else 1
        numbers[day] = sign * float(found[2].replace(",", "."))
        wordings.add((found[1].strip(" +-_").lower(), found[3].strip().lower().removesuffix("s")))
    return numbers if len(wordings) == 1 and len(set(numbers.values())) == len(numbers) else {}


def days_in_order(days: Iterable[str]) -> list[str]:
    distinct = set(days)
    if numbers := day_numbers(distinct):
        return sorted(distinct, key=numbers.__getitem__)
    return sorted(distinct, key=lambda day: (not _FIRST_DAYS.fullmatch(day), natural(day)))


def day_name(day: str) -> str:
    """A label that is no plain number names itself."""
    if not day:
        return "Exam"
    return f"Day {day}" if day_numbers([day]) and not any(map(str.isalpha, day)) else day


def natural(text: str) -> list[str | int]:
    """A key that sorts rat2 before rat10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", text.casefold()))]


def _plain_dashes(text: str) -> str:
    return re.sub("[−–‐‑]", "-", text)


def _folder_labels(texts: dict[str, str]) -> dict[str, str]:
    """ASCII letters and digits for each value. One that loses letters, or would equal another, ends in a digest."""
    alike: dict[str, dict[str, str]] = defaultdict(dict)
    for key, text in texts.items():
        text = _DATE.sub(r"\1\2\3", _plain_dashes(unicodedata.normalize("NFKD", text)))
        for sign, letters in _SPELLED:
            text = re.sub(sign, letters, text)
        kept = re.sub(r"[^A-Za-z0-9]", "", text)[:_LONGEST]
        whole = kept and kept == "".join(filter(str.isalnum, text))
        label = kept if whole else kept + _digest(key)
        alike[label.lower()][key] = label
    return {
        key: label if len(group) == 1 else label + _digest(key)
        for group in alike.values()
        for key, label in group.items()
    }


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]
