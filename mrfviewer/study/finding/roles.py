"""What each scan of one sitting is for."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from math import prod
from pathlib import Path

from mrfviewer.io.images.formats import stem
from mrfviewer.io.images.joined_series import joined_rows
from mrfviewer.io.images.names import pre_for_post, words_in
from mrfviewer.mapping.exam import FURTHER_ROLES, Role
from mrfviewer.mapping.further.roles import has_b_values, has_pair_sequence, role_of
from mrfviewer.regions.labels import REGION_WORDS
from mrfviewer.results.loading import identify
from mrfviewer.study.finding.places import place_of
from mrfviewer.study.finding.scans import Scan
from mrfviewer.study.table import Subject

_ANATOMY_WORDS = {"anat", "anatomy", "anatomical", "rare", "turborare", "mprage", "flair", "tse", "fse"}
_WEIGHTED = re.compile(r"t[12][-_ ]?w", re.IGNORECASE)
_WHOLE_ORGAN = {"", "brain", "head", "wholebrain", "body"}
_AFTER_CONTRAST = {"post", "postcontrast", "postuspio", "after"}
# The names of regions that are kept where any other word of a file's name may identify the subject.
_TISSUE = re.compile(r"tumou?r|lesion|healthy|contra\w*|ipsi\w*|cortex|striatum|core|penumbra|o?edema", re.IGNORECASE)
# Gradient echoes on both sides of a spin echo are many, while a field map has two.
_FEWEST_PAIR_ECHOES = 6

Pair = tuple[Scan, Scan]


def is_outline(scan: Scan) -> bool:
    return not (scan.is_series or scan.row) and bool(REGION_WORDS & words_in(scan.title) or "brainmask" in scan.title)


def pairs_in(scans: Sequence[Scan]) -> list[Pair]:
    """As (after contrast, before it), the likeliest first: by their names, or as the only two runs of their kind."""
    series = [scan for scan in scans if _may_be_half(scan)]
    names = [scan.header.name if scan.row else str(scan.path.parent / scan.title) for scan in series]
    pairs = [(series[post], series[pre]) for post, pre in pre_for_post(names).items()]
    if not pairs:
        for shape in dict.fromkeys(scan.header.data.shape for scan in series):
            runs = [scan for scan in series if scan.header.data.shape == shape and _looks_vascular(scan)]
            if len(runs) == 2:
                before, after = sorted(runs, key=lambda scan: (_is_named_after_contrast(scan), _moment(scan)))
                pairs.append((after, before))
    return sorted(pairs, key=lambda pair: (not _looks_vascular(pair[0]), bool(_role(pair[0])), len(pair[0].title)))


def exam_of(scans: Sequence[Scan], root: Path, private: bool) -> Subject | None:
    """Without a name or a day. None if the scans hold nothing to fit."""
    if pairs := pairs_in(scans):
        after, before = pairs[0]
        further = _further([scan for scan in scans if scan not in pairs[0]], after)
        subject = Subject("", series=after.path, pre=before.path, further=further, guessed=frozenset(further))
    elif not (single := _single_series(scans)):
        return None
    else:
        subject = single
    mask, outlines = _outlines([scan for scan in scans if is_outline(scan)], root, private)
    anatomy = None if subject.series_key else _anatomy(scans)
    return replace(subject, anatomy=anatomy, mask=mask, outlines=outlines, private=private)


def repeats_in(scans: Sequence[Scan]) -> list[Pair]:
    """The vascular pairs after the first, which are other runs. Processed copies of a pair only add to its name."""
    kept: list[Pair] = []
    for pair in pairs_in(scans):
        is_copy = any(_name_words(after) <= _name_words(pair[0]) for after, _ in kept)
        if not kept or (_looks_vascular(pair[0]) and not is_copy):
            kept.append(pair)
    return kept[1:]


def _name_words(scan: Scan) -> set[str]:
    return set(re.split(r"[\W_]+", re.sub(r"(run|acq)-", r"\1", scan.title).lower()))


def _role(scan: Scan) -> Role | None:
    return role_of(scan.header)


def _is_reprocessed(scan: Scan) -> bool:
    """ParaVision keeps its own fits as a scan's further reconstructions."""
    return bool(scan.row and "." in scan.row.key)


def _may_be_half(scan: Scan) -> bool:
    """An enhanced DICOM image holds its echoes among its slices, so that only its name tells."""
    is_series = scan.is_series or bool(scan.row and has_pair_sequence(scan.header))
    return is_series and not _is_reprocessed(scan) and _role(scan) in (None, Role.GRADIENT_ECHOES)


def _looks_vascular(scan: Scan) -> bool:
    header = scan.header
    if has_pair_sequence(header) or "spin_echo_ms" in header.settings:
        return True
    has_echoes = not scan.row.members if scan.row else header.echo_times_ms is not None and header.varying <= {"te_ms"}
    return has_echoes and header.frame_count >= _FEWEST_PAIR_ECHOES and not _role(scan)


def _moment(scan: Scan) -> tuple[int, int]:
    """Scans that state no time stay in the order of their numbers."""
    return scan.header.identity.day or 0, scan.header.identity.minute or 0


def _further(scans: Sequence[Scan], after: Scan) -> dict[Role, Path]:
    """Of several scans of one kind, the least processed that lies on the pair's grid."""

    def rank(scan: Scan) -> tuple[object, ...]:
        gives_adc = has_b_values(scan.header) or bool({"adc", "processed"} & words_in(scan.title))
        return not gives_adc, _is_reprocessed(scan), scan.header.grid != after.header.grid, len(scan.title)

    found = {}
    for role in FURTHER_ROLES:
        fitting = [scan for scan in scans if _role(scan) is role and not is_outline(scan)]
        if role is not Role.DIFFUSION:
            fitting = [scan for scan in fitting if not _is_after_contrast(scan, after)]
        if fitting:
            found[role] = min(fitting, key=rank).path
    return found


def _is_after_contrast(scan: Scan, after: Scan) -> bool:
    if all(_moment(scan)) and all(_moment(after)):
        return _moment(scan) > _moment(after)
    return _is_named_after_contrast(scan)


def _is_named_after_contrast(scan: Scan) -> bool:
    """By a word, or by the contrast agent that BIDS names. A session's label may speak of a treatment instead."""
    title = re.sub(r"ses-[^_]+|ce-(pre|none)[^_]*", "", scan.title)
    return "_ce-" in title or bool(_AFTER_CONTRAST & words_in(title))


def _single_series(scans: Sequence[Scan]) -> Subject | None:
    """The longest series that is no ordinary train; or the images of a scanner that has a series for each time."""
    series = [scan for scan in scans if scan.is_series and _role(scan) is not Role.DIFFUSION]
    if series:
        main = min(series, key=lambda scan: (bool(_role(scan)), -scan.header.frame_count, len(scan.title)))
        return Subject("", series=main.path, phase=main.phase)
    if joined := joined_rows([scan.row for scan in scans if scan.row]):
        folder = Path(os.path.commonpath([file.parent for file in joined[0].files]))
        return Subject("", series=folder, series_key=joined[0].key)
    return None


def _anatomy(scans: Sequence[Scan]) -> Path | None:
    found = [
        scan
        for scan in scans
        if not (scan.is_series or is_outline(scan) or identify(scan.path))
        and (_ANATOMY_WORDS & words_in(scan.title) or _WEIGHTED.search(scan.title))
    ]
    return min(found, key=lambda scan: (-prod(scan.header.grid), len(scan.title))).path if found else None


def _outlines(scans: Sequence[Scan], root: Path, private: bool) -> tuple[Path | None, dict[str, Path]]:
    """The mask of the whole organ, and the other outlines by name. Of two alike, the later name wins."""
    mask = None
    outlines: dict[str, Path] = {}
    for scan in scans:
        words = place_of(scan.path.relative_to(root)).rest
        name = " ".join(word for word in words if word.lower() not in REGION_WORDS and not re.match(r"\d{6}", word))
        name = name.replace("mask", "")
        is_mask = "mask" in stem(scan.path.name).lower()
        if name.lower() in _WHOLE_ORGAN and (name or is_mask):
            mask = scan.path
        elif name and (_TISSUE.fullmatch(name) or not private):
            outlines[name] = scan.path
        else:
            outlines[f"Region {len(outlines) + 1}"] = scan.path
    return mask, outlines
