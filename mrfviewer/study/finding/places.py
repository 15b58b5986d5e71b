"""Whose exam a file's path says it is, and of which day."""

import re
from pathlib import PurePath
from typing import NamedTuple

from mrfviewer.io.images.formats import stem
from mrfviewer.io.images.names import without_echo

# Folders that sort files by their kind, and say nothing of the subject.
_CONTAINER = re.compile(
    r"(raw|derived|roi|source)[ _]?data|data|derivatives|raw|nii|nifti|images?|scans?|mri?|rois|masks", re.IGNORECASE
)
_MP3_FOLDERS = "Raw_data", "Derived_data", "ROI_data"
# The words at which a name stops telling of the exam, and starts telling of the scan.
_SCAN_WORD = re.compile(
    r"(pre|post)(contrast|uspio)?|before|after|m?ge[sf]\w*|mge\w*|me?gre|msme|mese|dwi|dti|adc\w*|diff\w*|anat\w*"
    r"|t[12](w|map|star\w*)?|rare|flair|mprage|mrf|fisp|bssfp|rois?|\w*mask\w*|d?seg|regions|labels|brain|tumou?r"
    r"|lesion|bvf|vsi|st?o2",
    re.IGNORECASE,
)
_DAY_WORD = r"(?:d|day|j|jour)"
_VISIT_WORD = r"(?:week|wk|month|visit|ses|session|tp|timepoint)"
_DAY = re.compile(rf"{_DAY_WORD}(?P<number>-?\d+(?:\.\d+)?)(?:t\d+)?", re.IGNORECASE)
_DATE = re.compile(r"(19|20)\d\d-?[01]\d-?[0-3]\d(t?\d{4,6})?", re.IGNORECASE)
_VISIT = re.compile(rf"({_VISIT_WORD}|w)\d+|\d+(h|d|wk|mo)|baseline|follow-?up\d*", re.IGNORECASE)
_WORD = re.compile(r"\d{4}-\d\d-\d\d|follow-up\d*|(?<![a-z\d])[dj]-\d+|[^-_ ,]+", re.IGNORECASE)
_NUMBERED = re.compile(rf"(?<![a-z\d])(day|{_VISIT_WORD}|rat|mouse|animal|subject)[-_ ](?=\d)", re.IGNORECASE)
# Too short for a name or a hospital's number: A02, rat12, mouseB.
_CODE = re.compile(r"[a-z]{0,2}\d{1,4}[a-z]?|(rat|mouse|animal|subj?|subject|sham|ctrl)(\d{1,4}|[a-z]\d{0,3})", re.I)


class Place(NamedTuple):
    """`subject` holds the words that name it. `rest` are those of the file's name that tell of the scan."""

    subject: tuple[str, ...]
    day: str
    rest: tuple[str, ...] = ()
    is_bids: bool = False

    @property
    def code(self) -> str:
        """A name for the subject that identifies nobody; nothing if the path gives none."""
        if self.is_bids:
            return self.subject[0]
        return next((word for word in reversed(self.subject) if _CODE.fullmatch(word)), "")

    @property
    def date(self) -> str:
        """As eight digits, if the day is one."""
        return self.day.replace("-", "")[:8] if _DATE.fullmatch(self.day) and not self.is_bids else ""


def place_of(file: PurePath, from_mp3: bool = False) -> Place:
    """`file` is relative to the study's folder. MP3 names its files subject, time point, scan."""
    if subject := re.search(r"(?:^|[/_])sub-([^_/.]+)", file.as_posix()):
        session = re.search(r"[/_]ses-([^_/.]+)", file.as_posix())
        described = re.findall(r"_(?:label|desc)-([^_.]+)", file.name)
        return Place((subject[1],), session[1] if session else "", tuple(described), is_bids=True)
    parts = _WORD.findall(stem(file.name))
    if len(parts) > 2 and file.parent.name in _MP3_FOLDERS and not any(map(_DAY.fullmatch, parts[1:])):
        return Place((parts[0],), parts[1], tuple(parts[2:]))
    folders = [word for name in file.parent.parts if not _CONTAINER.fullmatch(name) for word in _split(name)[0]]
    own, rest = _split(stem(without_echo(file.name)))
    if any(map(_is_day, folders)) and any(map(_is_subject, folders)) and not any(map(_is_subject, own)):
        # The folders name the exam, so the file's name is all about the scan, as 9_myseq_pre is.
        rest = [*own, *rest]
        own = []
    words = list(dict.fromkeys([*folders, *own]))
    day = next((word for pattern in (_DAY, _VISIT, _DATE) for word in reversed(words) if pattern.fullmatch(word)), "")
    if not day and from_mp3 and len(own) > 1:
        day = own[1]
    elif not day and len(folders) > 1 and folders[-1].isdecimal():
        day = folders[-1]
    if day in own and (own.index(day) or (folders and day not in folders)):
        # The subject was named before the day, so what follows tells of the scan.
        end = own.index(day) + 1
        rest = [*own[end:], *rest]
        words = list(dict.fromkeys([*folders, *own[:end]]))
    number = _DAY.fullmatch(day)
    subject_words = tuple(word for word in words if word != day and not _DATE.fullmatch(word))
    return Place(subject_words, number["number"] if number else day, tuple(rest))


def _is_day(word: str) -> bool:
    return any(pattern.fullmatch(word) for pattern in (_DAY, _VISIT, _DATE))


def _is_subject(word: str) -> bool:
    return bool(_CODE.fullmatch(word)) and not (_is_day(word) or word.isdecimal() or _SCAN_WORD.fullmatch(word))


def _split(name: str) -> tuple[list[str], list[str]]:
    """A name's words up to the first that tells of the scan, and from there on."""
    words = _WORD.findall(_NUMBERED.sub(r"\1", name))
    end = next((index for index, word in enumerate(words) if _SCAN_WORD.fullmatch(word)), len(words))
    # A name that starts with the scan, as post_A02_d19 does, tells of the exam afterwards.
    if end == 0:
        exam = [word for word in words if _is_subject(word) or _DAY.fullmatch(word) or _VISIT.fullmatch(word)]
        return exam, [word for word in words if word not in exam]
    return words[:end], words[end:]
