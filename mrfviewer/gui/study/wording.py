"""A study's figures in words."""

from mrfviewer.regions.intervals import Figure
from mrfviewer.regions.sentences import difference_unit, ratio_text
from mrfviewer.render.text import symbol
from mrfviewer.study.labels import day_name
from mrfviewer.study.summaries.over_time import WHOLE, Measure, Point, Quantity, direction, in_percent

MEASURE_NAMES: dict[Measure, str] = {
    "ratio_to_reference": "Ratio to the reference",
    "ratio_to_whole": "Ratio to all tissue",
    "median": "Median",
}
ARROWS = {1: "▲", 0: "≈", -1: "▼"}


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def region_name(region: str) -> str:
    return "All tissue" if region == WHOLE else region


def quantity_name(quantity: Quantity, unit: str) -> str:
    name = f"{region_name(quantity.region)}: {symbol(quantity.parameter)}"
    if quantity.measure == "median":
        return f"{name} ({unit})" if unit else name
    return f"{name} ÷ {'the reference' if quantity.measure == 'ratio_to_reference' else 'all tissue'}"


def figure_text(figure: Figure, quantity: Quantity, unit: str) -> str:
    return figure.text(unit) if quantity.measure == "median" else ratio_text(figure)


def change_text(change: Figure, quantity: Quantity, unit: str) -> str:
    """Such as "−37 % (−45 to −28)"."""
    if not change.relative:
        return change.text(difference_unit(unit) if quantity.measure == "median" else "", digits=2, signed=True)
    percent = in_percent(change)
    value, low, high = (
        f"{round(each):+}".replace("-", "−").replace("+0", "0") for each in (percent.value, percent.low, percent.high)
    )
    return f"{value} % ({low} to {high})"


def course_sentence(points: list[Point], chosen: Point, quantity: Quantity, unit: str) -> str:
    """From the subject's first day to the `chosen` one; or, if that is the first, to its last."""
    first = points[0]
    later = points[-1] if chosen is first else chosen
    days = [f"{figure_text(each.figure, quantity, unit)} {_on(each)}".strip() for each in (first, later)]
    start = f"{first.outcome.subject.name}: {days[0]}"
    if later is first:
        return f"{start}."
    verdict = {1: "a rise", 0: "no clear change", -1: "a fall"}[direction(later.since_first)]
    return f"{start} and {days[1]}: {verdict}, {change_text(later.since_first, quantity, unit)}."


def _on(point: Point) -> str:
    day = point.outcome.subject.day
    return f"on day {day}" if day_name(day).startswith("Day ") else f"at {day}" if day else ""
