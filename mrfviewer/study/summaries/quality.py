"""Which exams of a study stand out by their dose, noise, motion or misfit."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import exp, isfinite, log, nan
from statistics import median
from typing import NamedTuple

from mrfviewer.mapping.exam import Role
from mrfviewer.render.text import number
from mrfviewer.results.maps import POOR_FIT
from mrfviewer.study.subject import Outcome

# The factors by which an exam may differ from the usual one unremarked. Healthy tissue's BVf repeats within a fifth.
_DOSE_FACTOR = 1.3
_NOISE_FACTOR = 1.5
_MISFIT_FACTOR = 1.5
_MOTION_VOXELS = 1.0
# Among this many exams or more, one must also lie this many robust SDs out, so that a varied study is not all flags.
_MANY = 8
_FAR = 3.0
_SD_PER_MAD = 1.4826


class Flag(NamedTuple):
    """`kind` is dose, noise, motion, misfit, scans, regions or warning."""

    kind: str
    text: str


def flags_of(outcomes: Sequence[Outcome]) -> dict[str, list[Flag]]:
    """By each exam's prefix. An exam that nothing is wrong with has no entry."""
    fitted = [each for each in outcomes if not each.failure]
    flags = defaultdict(list)
    for check in (_doses, _noises, _motions, _misfits, _scans, _outlines, _references, _warnings):
        for outcome, flag in check(fitted):
            flags[outcome.subject.prefix].append(flag)
    return dict(flags)


def tissue_bvf(outcome: Outcome) -> float:
    """The median of all tissue, which an injection that falls short lowers as much as it lowers any region's."""
    return next((row.median for row in outcome.whole if row.parameter == "BVf"), nan)


def doses_differ(earlier: Outcome, later: Outcome) -> bool:
    """Whether the reference region's BVf, or else all tissue's, is further apart on two days than tissue explains."""
    factors = (level(later) / level(earlier) for level in (_reference_bvf, tissue_bvf) if level(earlier) > 0)
    return abs(log(next((factor for factor in factors if factor > 0), 1))) > log(_DOSE_FACTOR)


def _reference_bvf(outcome: Outcome) -> float:
    rows = (row for row in outcome.statistics if row.parameter == "BVf" and row.region == row.reference)
    return next((row.median for row in rows), nan)


def _by_subject(outcomes: Sequence[Outcome]) -> list[list[Outcome]]:
    subjects = defaultdict(list)
    for outcome in outcomes:
        subjects[outcome.subject.name].append(outcome)
    return list(subjects.values())


def _doses(outcomes: Sequence[Outcome]) -> Iterator[tuple[Outcome, Flag]]:
    """No file records the dose that reached the blood, so it shows only as a BVf that is off everywhere."""
    measured = [each for each in outcomes if tissue_bvf(each) > 0]
    among_all = {id(each): usual for each, usual in _outliers(measured, list(map(tissue_bvf, measured)), _DOSE_FACTOR)}
    for days in _by_subject(measured):
        has_reference = len(days) > 1 and all(_reference_bvf(each) > 0 for each in days)
        levels = list(map(_reference_bvf if has_reference else tissue_bvf, days))
        for index, (outcome, level) in enumerate(zip(days, levels, strict=True)):
            # Of two days that disagree, either may be the wrong one.
            usual = levels[1 - index] if len(days) == 2 else median(levels)
            others = "on this subject's other day" if len(days) == 2 else "on this subject's usual day"
            if len(days) == 1:
                usual = among_all.get(id(outcome), level)
                others = "in the study's usual exam"
            if abs(log(level / usual)) > log(_DOSE_FACTOR):
                tissue = "The reference region's" if has_reference else "The whole tissue's"
                text = (
                    f"{tissue} BVf is {number(level, 2)} %, against {number(usual, 2)} % {others}. Most likely the "
                    "injection differed, which scales every BVf and VSI. Compare days by a ratio."
                )
                yield outcome, Flag("dose", text)


def _noises(outcomes: Sequence[Outcome]) -> Iterator[tuple[Outcome, Flag]]:
    for outcome, usual in _outliers(outcomes, [each.soundness.snr for each in outcomes], _NOISE_FACTOR):
        if (snr := outcome.soundness.snr) < usual:
            yield outcome, Flag("noise", f"The SNR is {snr:.0f}, against {usual:.0f} in the study's usual exam.")


def _motions(outcomes: Sequence[Outcome]) -> Iterator[tuple[Outcome, Flag]]:
    # Most exams do not move at all, which has no logarithm; so a voxel is added to each.
    moves = [each.soundness.motion_voxels + _MOTION_VOXELS for each in outcomes]
    for outcome, usual in _outliers(outcomes, moves, 2):
        if (motion := outcome.soundness.motion_voxels) + _MOTION_VOXELS > usual:
            text = f"The subject moved by {motion:.1f} voxels between the scans. It was corrected; check the edges."
            yield outcome, Flag("motion", text)


def _misfits(outcomes: Sequence[Outcome]) -> Iterator[tuple[Outcome, Flag]]:
    misfits = [each.soundness.misfit for each in outcomes]
    usuals = {id(each): usual for each, usual in _outliers(outcomes, misfits, _MISFIT_FACTOR)}
    for outcome, misfit in zip(outcomes, misfits, strict=True):
        if misfit > (usual := usuals.get(id(outcome), POOR_FIT)):
            against = f"against {usual:.1f} in the study's usual exam" if id(outcome) in usuals else "where 1 is good"
            yield outcome, Flag("misfit", f"The median χ² is {misfit:.1f}, {against}.")


def _scans(outcomes: Sequence[Outcome]) -> Iterator[tuple[Outcome, Flag]]:
    for days in _by_subject(outcomes):
        measured = [Role.DIFFUSION in each.soundness.further_scans for each in days]
        for outcome, has_diffusion in zip(days, measured, strict=True):
            for role, cause in outcome.soundness.left_out.items():
                yield outcome, Flag("scans", f"The {role.noun} that was found is left out. {cause}")
            if any(measured) and not has_diffusion:
                text = "Diffusion is assumed here, but measured on another day. That alone can change VSI."
                yield outcome, Flag("scans", text)


def _outlines(outcomes: Sequence[Outcome]) -> Iterator[tuple[Outcome, Flag]]:
    return ((each, Flag("regions", each.subject.regions_doubt)) for each in outcomes if each.subject.regions_doubt)


def _references(outcomes: Sequence[Outcome]) -> Iterator[tuple[Outcome, Flag]]:
    for days in _by_subject(outcomes):
        named = [(each, name) for each in days if (name := _reference_name(each))]
        for outcome, name in named:
            if name.lower() != (first := named[0][1]).lower():
                text = f"Its ratios refer to {name}, and another day's to {first}, so they may not compare."
                yield outcome, Flag("regions", text)


def _reference_name(outcome: Outcome) -> str:
    return next((row.reference for row in outcome.statistics if row.reference), "")


def _warnings(outcomes: Sequence[Outcome]) -> Iterator[tuple[Outcome, Flag]]:
    return ((outcome, Flag("warning", text)) for outcome in outcomes for text in outcome.warnings)


def _outliers(outcomes: Sequence[Outcome], values: Sequence[float], factor: float) -> Iterator[tuple[Outcome, float]]:
    """Those whose value is off by more than `factor`, each with the usual value."""
    logs = [(each, log(value)) for each, value in zip(outcomes, values, strict=True) if isfinite(value) and value > 0]
    if len(logs) < 2:
        return
    middle = median(value for _, value in logs)
    spread = _SD_PER_MAD * median(abs(value - middle) for _, value in logs) if len(logs) >= _MANY else 0
    for index, (outcome, value) in enumerate(logs):
        usual = logs[1 - index][1] if len(logs) == 2 else middle
        if abs(value - usual) > max(log(factor), _FAR * spread):
            yield outcome, exp(usual)
