"""Whose scan a header says it is, and of when, in a form that can be compared but not read."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date

from mrfviewer.core.caching import value_digest
from mrfviewer.core.volume import Identity
from mrfviewer.io.images.names import bids_label

# What anonymisers leave behind, once all but its letters and digits are dropped.
_PLACEHOLDER = re.compile(
    r"(anon|anonym|anonyme|anonymous|anonymi[sz]ed|deidentified|removed|redacted|unknown|none|null|nan|na|no|empty"
    r"|default|dummy|patient|subject|name|id|x|0)*"
)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
# DICOM's form and ISO 8601's, which differ in their separators.
_DATE = re.compile(r"(\d{4})[-./]?(\d\d)[-./]?(\d\d)[T ]?(.*)")
_CLOCK = re.compile(r"([01]?\d|2[0-3]):([0-5]?\d)|([01]\d|2[0-3])([0-5]\d)")
# As in "12:20:46 30 Nov 2011", up to ParaVision 5.
_CLOCK_THEN_DATE = re.compile(rf"(\S+) +(\d\d?) ({'|'.join(_MONTHS)}) (\d{{4}})", re.IGNORECASE)
# Anonymisers blank a date with the first day of 1900 or of 1970.
_FIRST_REAL_DAY = date(1971, 1, 1).toordinal()

# From the best witness of when a scan was made to the worst: the keywords of a date, and of its time of day.
_MOMENTS = (
    ("AcquisitionDateTime", None),
    ("AcquisitionDate", "AcquisitionTime"),
    ("SeriesDate", "SeriesTime"),
    ("StudyDate", None),
)
KEYWORDS = ("PatientID", "PatientName", "StudyInstanceUID", *(key for keys in _MOMENTS for key in keys if key))


def read_identity(text_of: Callable[[str], str], file_name: str = "") -> Identity:
    """`text_of` gives the header's value for each of DICOM's `KEYWORDS`. What makes no sense stays unknown."""
    day, minute = _moment(text_of)
    # Formats part a name's components by carets, underscores or spaces.
    name = " ".join(re.findall(r"[^\W_]+", text_of("PatientName")))
    return Identity(
        patient_id=_digest(text_of("PatientID")),
        patient_name=_digest(name),
        study=_digest(text_of("StudyInstanceUID")),
        subject_label=_digest(bids_label(file_name, "sub")),
        session_label=_digest(bids_label(file_name, "ses")),
        day=day,
        minute=minute,
    )


def is_named_in(identity: Identity, text: str) -> bool:
    """Whether the text is the header's patient ID or name."""
    return bool(_digest(text) and _digest(text) in (identity.patient_id, identity.patient_name))


def _digest(text: str) -> str | None:
    text = text.strip().casefold()
    if _PLACEHOLDER.fullmatch(re.sub(r"[\W_]", "", text)):
        return None
    return value_digest(text)


def _moment(text_of: Callable[[str], str]) -> tuple[int | None, int | None]:
    for date_key, clock_key in _MOMENTS:
        day, clock = _day_and_clock(text_of(date_key).strip())
        if day < _FIRST_REAL_DAY:
            continue
        # MP3 writes the time of day into the date, and the scan's duration as AcquisitionTime.
        if clock_key and not clock:
            clock = text_of(clock_key).strip()
        return day, _minute(clock)
    return None, None


def _day_and_clock(text: str) -> tuple[int, str]:
    """The day's number, or 0 if there is none; and the text of the time of day."""
    with suppress(ValueError):
        if found := _CLOCK_THEN_DATE.fullmatch(text):
            clock, day, month, year = found.groups()
            return date(int(year), _MONTHS.index(month.lower()) + 1, int(day)).toordinal(), clock
        if found := _DATE.fullmatch(text):
            year, month, day, clock = found.groups()
            return date(int(year), int(month), int(day)).toordinal(), clock
    return 0, ""


def _minute(clock: str) -> int | None:
    if not (found := _CLOCK.match(clock)):
        return None
    hours, minutes = (int(part) for part in found.groups() if part)
    return 60 * hours + minutes
