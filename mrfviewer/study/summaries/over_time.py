"""One region's figure against the day, for each subject and each group."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import isfinite
from typing import Literal, NamedTuple

from mrfviewer.regions.intervals import Figure, change, group_mean, ratio
from mrfviewer.regions.statistics import Statistics
from mrfviewer.results.maps import NOT_DETERMINED
from mrfviewer.study.labels import days_in_order
from mrfviewer.study.subject import Outcome

WHOLE = "whole"
# In place of a name: whichever region is each exam's reference.
REFERENCE = ""
SCALED_BY_DOSE = "BVf", "VSI", "StO2"
Measure = Literal["median", "ratio_to_reference", "ratio_to_whole"]
MEASURES: tuple[Measure, ...] = "ratio_to_reference", "ratio_to_whole", "median"


class Quantity(NamedTuple):
    """Regions of different exams are the same if their names are, in any letter case."""

    region: str
    parameter: str
    measure: Measure


class Point(NamedTuple):
    """`since_first` is the change from the subject's first day that has the figure: a factor, or a difference."""

    outcome: Outcome
    figure: Figure
    since_first: Figure


@dataclass(frozen=True)
class GroupPoint:
    group: str
    day: str
    subjects: int
    figure: Figure
    since_first: Figure


def figure_of(outcome: Outcome, quantity: Quantity) -> Figure:
    row = _row(outcome.whole if quantity.region == WHOLE else outcome.statistics, quantity.region, quantity.parameter)
    if not row:
        return Figure()
    if quantity.measure == "median":
        return row.figures.median
    if quantity.measure == "ratio_to_reference":
        return Figure() if row.region == row.reference else row.figures.ratio
    whole = _row(outcome.whole, WHOLE, quantity.parameter)
    return ratio(row.figures.median, whole.figures.median) if whole and whole is not row else Figure()


def _row(rows: Iterable[Statistics], region: str, parameter: str) -> Statistics | None:
    found = (
        row for row in rows if row.parameter == parameter and row.region.lower() == (region or row.reference).lower()
    )
    return next((row for row in found if row.verdict != NOT_DETERMINED), None)


def regions_in(outcomes: Iterable[Outcome]) -> list[str]:
    """Those that are no reference first, then the references, then all tissue."""
    names: dict[str, str] = {}
    references = set()
    for row in (row for outcome in outcomes for row in outcome.statistics if row.region != WHOLE):
        names.setdefault(row.region.lower(), row.region)
        references.add(row.reference.lower())
    return [*sorted(names.values(), key=lambda name: name.lower() in references), WHOLE]


def units_in(outcomes: Iterable[Outcome]) -> dict[str, str]:
    """Of each parameter that some exam determines."""
    return {row.parameter: row.unit for each in outcomes for row in each.whole if row.verdict != NOT_DETERMINED}


def safest_measure(outcomes: Sequence[Outcome], region: str, parameter: str) -> Measure:
    """A ratio where there is one, since it holds when the injection or the scanner differs between days.

    The reference must be there on as many days as the region, or days would silently drop out.
    """
    counts = [
        sum(figure_of(each, Quantity(region, parameter, measure)).exists for each in outcomes) for measure in MEASURES
    ]
    scales_with_scan = any(_scales_with_scan(each) for each in outcomes)
    if counts[0] and counts[0] >= counts[1]:
        return "ratio_to_reference"
    return "ratio_to_whole" if counts[1] and scales_with_scan and parameter in SCALED_BY_DOSE else "median"


def _scales_with_scan(outcome: Outcome) -> bool:
    return isfinite(outcome.soundness.contrast_ppm)


def courses(outcomes: Sequence[Outcome], quantity: Quantity) -> dict[str, list[Point]]:
    """Each subject's points, in the order of their days."""
    order = {day: index for index, day in enumerate(days_in_order(each.subject.day for each in outcomes))}
    found: dict[str, list[Point]] = {outcome.subject.name: [] for outcome in outcomes}
    for outcome in sorted(outcomes, key=lambda each: order[each.subject.day]):
        if (figure := figure_of(outcome, quantity)).exists:
            points = found[outcome.subject.name]
            points.append(Point(outcome, figure, change(points[0].figure, figure) if points else Figure()))
    return {name: points for name, points in found.items() if points}


def group_courses(subjects: dict[str, list[Point]]) -> dict[str, list[GroupPoint]]:
    """Each group's means. A change is averaged only over the subjects that start on the group's first day."""
    members: dict[str, dict[str, list[tuple[Point, str]]]] = defaultdict(lambda: defaultdict(list))
    for points in subjects.values():
        for point in points:
            subject = point.outcome.subject
            members[subject.group][subject.day].append((point, points[0].outcome.subject.day))
    groups = {}
    for group, by_day in members.items():
        days = days_in_order(by_day)
        groups[group] = [
            GroupPoint(
                group,
                day,
                len(by_day[day]),
                group_mean([point.figure for point, _ in by_day[day]]),
                group_mean([point.since_first for point, start in by_day[day] if start == days[0]]),
            )
            for day in days
        ]
    return groups


def in_percent(factor: Figure) -> Figure:
    """A change by a factor, as per cent of the earlier value."""
    return Figure(100 * (factor.value - 1), 100 * (factor.low - 1), 100 * (factor.high - 1))


def direction(since_first: Figure) -> int:
    """1 or −1 if the whole interval of a change lies on that side of no change, and otherwise 0."""
    unchanged = 1 if since_first.relative else 0
    return (since_first.low > unchanged) - (since_first.high < unchanged)
