"""A region's figure against the day, beside the tissue that it is compared with."""

from collections import Counter
from collections.abc import Callable, Sequence
from html import escape
from typing import Any

import numpy as np
import pyqtgraph as pg
from PyQt6.QtCore import Qt, pyqtSignal
from PyQt6.QtWidgets import QSizePolicy, QWidget

from mrfviewer.gui.plots import SmallPlot, tint
from mrfviewer.gui.study.controller import StudyController
from mrfviewer.gui.study.wording import change_text, course_sentence, quantity_name
from mrfviewer.gui.theme import label
from mrfviewer.gui.widgets import column, row
from mrfviewer.regions.intervals import Figure
from mrfviewer.render import palette
from mrfviewer.render.text import symbol
from mrfviewer.study.labels import day_name, day_numbers, days_in_order
from mrfviewer.study.subject import Outcome
from mrfviewer.study.summaries.over_time import REFERENCE, WHOLE, Point, Quantity, courses, direction, group_courses

# Amber is kept for doubts.
_GROUP_COLOURS = palette.ACCENT, "#ff5c8a", "#4de1c1", "#c792ff", "#a6e05a", "#7aa2ff"
# With more subjects than this, or with groups' means, only those and the chosen subject show their intervals.
_MOST_WITH_BARS = 6
_MOST_TICKS = 12
_OUTLINE_HINT = "Double-click an exam, outline a region and mirror it: its ratio to the other side appears here."


class CoursePlot(SmallPlot):
    clicked = pyqtSignal(object)

    def __init__(self, tip: str) -> None:
        super().__init__(120, f"{tip} Bars are 90 % intervals. Click a point to open its exam.", left=True)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self.getAxis("left").setWidth(38)
        self.getAxis("bottom").setHeight(22)
        self.showGrid(y=True, alpha=0.25)
        self.dots = pg.ScatterPlotItem()
        self._places: dict[str, float] = {}

    def show_courses(
        self,
        subjects: dict[str, list[Point]],
        days: list[str],
        colours: dict[str, str],
        chosen: Outcome | None,
        is_doubtful: Callable[[Outcome], bool],
        is_ratio: bool,
    ) -> None:
        self.clear()
        self._place_days(days)
        if is_ratio:
            self.addItem(pg.InfiniteLine(1, 0, pg.mkPen(palette.MUTED, style=Qt.PenStyle.DashLine)))
        means = {group: each for group, each in group_courses(subjects).items() if max(p.subjects for p in each) > 1}
        name = chosen.subject.name if chosen else ""
        few = len(subjects) <= _MOST_WITH_BARS
        step = 0.012 * (max(self._places.values(), default=0) - min(self._places.values(), default=0) or 1)
        shifts = {each: step * (index - (len(subjects) - 1) / 2) if few else 0 for index, each in enumerate(subjects)}
        barred = []
        for group, colour in colours.items():
            members = {each: points for each, points in subjects.items() if points[0].outcome.subject.group == group}
            lines = [self._line(points, shifts[each]) for each, points in members.items()]
            self._draw(lines, tint(colour, 110 if few else 45), 1, bars=few and not means)
            barred += lines if few and not means else []
        for index, (group, points) in enumerate(means.items()):
            shift = step * (index + 1 + len(subjects) / 2 * few)
            barred.append([(self._places[each.day] + shift, each.figure) for each in points])
            self._draw(barred[-1:], tint(colours[group], 255), 3, bars=True)
        if name in subjects:
            barred.append(self._line(subjects[name], shifts[name]))
            colour = palette.TEXT if len(subjects) > 1 else colours[subjects[name][0].outcome.subject.group]
            self._draw(barred[-1:], tint(colour, 255), 1.5, bars=True)
        self._draw_dots(subjects, shifts, colours, chosen, is_doubtful)
        values = [point.figure.value for points in subjects.values() for point in points]
        ends = [end for line in barred for _, figure in line for end in (figure.low, figure.high) if np.isfinite(end)]
        # One vast interval must not flatten every line.
        top = min(max([*values, *ends, 0]), 2.5 * max([*values, 0]))
        top = max(top, 1) if is_ratio else top
        bottom = min([1, *values, *ends]) if is_ratio else min([0, *values])
        margin = 0.08 * (top - bottom) or 1
        self.span("left", bottom - margin if bottom else 0, top + margin, most=7)

    def _line(self, points: list[Point], shift: float) -> list[tuple[float, Figure]]:
        return [(self._places[point.outcome.subject.day] + shift, point.figure) for point in points]

    def _draw(self, lines: Sequence[list[tuple[float, Figure]]], colour: Any, width: float, bars: bool) -> None:
        if not lines:
            return
        gap = (np.nan, np.nan)
        joined = np.array([each for line in lines for each in (*((x, figure.value) for x, figure in line), gap)])
        self.addItem(pg.PlotCurveItem(*joined.T, connect="finite", pen=pg.mkPen(colour, width=width)))
        ends = [
            (x, end) for line in lines for x, each in line if np.isfinite(each.low) for end in (each.low, each.high)
        ]
        if bars and ends:
            self.addItem(
                pg.PlotCurveItem(*np.array(ends).T, connect="pairs", pen=pg.mkPen(colour, width=min(width, 2)))
            )

    def _draw_dots(
        self,
        subjects: dict[str, list[Point]],
        shifts: dict[str, float],
        colours: dict[str, str],
        chosen: Outcome | None,
        is_doubtful: Callable[[Outcome], bool],
    ) -> None:
        few = len(subjects) <= _MOST_WITH_BARS
        brushes = {colour: pg.mkBrush(tint(colour, 255 if few else 150)) for colour in colours.values()}
        amber = pg.mkBrush(palette.WARNING)
        ring = pg.mkPen(palette.TEXT, width=2)
        plain = pg.mkPen(None)
        spots = [
            {
                "pos": (self._places[outcome.subject.day] + shifts[name], figure.value),
                "data": outcome,
                "size": 12 if outcome is chosen else 9 if few else 5,
                "brush": amber if is_doubtful(outcome) else brushes[colours[outcome.subject.group]],
                "pen": ring if outcome is chosen else plain,
            }
            for name, points in subjects.items()
            for outcome, figure, _ in points
        ]
        self.dots = pg.ScatterPlotItem(spots, hoverable=True, hoverSize=13, tip=_tip)
        self.dots.sigClicked.connect(lambda _, points, event: self.clicked.emit(points[0].data()))
        self.addItem(self.dots)

    def _place_days(self, days: list[str]) -> None:
        """At their numbers, or else evenly."""
        self._places = day_numbers(days) or {day: float(index) for index, day in enumerate(days)}
        first = min(self._places.values(), default=0)
        last = max(self._places.values(), default=0)
        margin = 0.1 * (last - first) or 1
        self.setXRange(first - margin, last + margin, padding=0)
        ticks: list[tuple[float, str]] = []
        for day in days:
            if not ticks or self._places[day] - ticks[-1][0] >= (last - first) / _MOST_TICKS:
                ticks.append((self._places[day], f"day {day}" if not ticks and day.lstrip("-").isdecimal() else day))
        self.getAxis("bottom").setTicks([ticks])


def _tip(x: float, y: float, data: Outcome) -> str:
    return f"<p>{escape(data.subject.label)}: {y:.3g}</p>"


class CourseView(QWidget):
    opened = pyqtSignal(str)

    def __init__(self, controller: StudyController) -> None:
        super().__init__()
        self._controller = controller
        self.sentence = label(wrap=True)
        self.title = label(role="strong")
        self._legend = label()
        self._legend.setTextFormat(Qt.TextFormat.RichText)
        self.plot = CoursePlot("Thin lines are subjects, and thick ones the means of their groups.")
        self.control_title = label(role="muted")
        self.control_title.setFixedHeight(self.title.sizeHint().height())
        self.control = CoursePlot("The tissue that should not change. If it does, suspect the injection.")
        self._control_box = QWidget()
        flush = (0, 0, 0, 0)
        self._control_box.setLayout(column(self.control_title, self.control, growing=self.control, margins=flush))
        heading = row(self.title, self._legend, growing=self.title)
        plots = row(column(heading, self.plot, growing=self.plot), self._control_box, spacing=18)
        plots.setStretch(0, 5)
        plots.setStretch(1, 3)
        for each in (self.title, self.control_title):
            each.setMinimumWidth(80)
        self.setLayout(column(self.sentence, plots, growing=plots, margins=(12, 8, 8, 4)))
        for plot in (self.plot, self.control):
            plot.clicked.connect(lambda outcome: self.opened.emit(controller.key_of(outcome)))
        controller.results_changed.connect(self._follow)
        controller.selection_changed.connect(self._follow)

    def showEvent(self, event: object) -> None:
        self._follow()

    def _follow(self) -> None:
        controller = self._controller
        if not (self.isVisible() and controller.study):
            return
        quantity = controller.quantity
        subjects = controller.study.included.values()
        days = days_in_order(each.day for each in subjects)
        groups = dict.fromkeys(each.group for each in subjects)
        colours = {group: _GROUP_COLOURS[index % len(_GROUP_COLOURS)] for index, group in enumerate(groups)}
        chosen = controller.outcomes.get(controller.selected)
        unit = controller.units.get(quantity.parameter, "")
        is_ratio = quantity.measure != "median"
        self.title.setText(quantity_name(quantity, unit) if quantity.parameter else "")
        names = (f'<font color="{colour}">●</font> {escape(group or "no group")}' for group, colour in colours.items())
        self._legend.setText(" &nbsp; ".join(list(names)[: len(_GROUP_COLOURS)]) if any(groups) else "")
        is_doubtful = (lambda _: False) if is_ratio else controller.has_odd_dose
        self.plot.show_courses(controller.courses, days, colours, chosen, is_doubtful, is_ratio)
        self.sentence.setText(self._sentence(chosen, unit))
        self._control_box.setVisible(quantity.region != WHOLE)
        if quantity.region != WHOLE:
            results = controller.results
            referred = courses(results, Quantity(REFERENCE, quantity.parameter, "median"))
            use_reference = referred and quantity.measure != "ratio_to_whole"
            control = referred if use_reference else courses(results, Quantity(WHOLE, quantity.parameter, "median"))
            tissue = "The reference itself" if use_reference else "All tissue"
            self.control_title.setText(f"{tissue}: {symbol(quantity.parameter)} ({unit})".removesuffix(" ()"))
            self.control.show_courses(control, days, colours, chosen, controller.has_odd_dose, is_ratio=False)

    def _sentence(self, chosen: Outcome | None, unit: str) -> str:
        controller = self._controller
        subject = controller.subject
        hint = _OUTLINE_HINT if controller.regions == [WHOLE] and controller.outcomes else ""
        if not (subject and (points := controller.courses.get(subject.name))):
            return hint
        point = next((each for each in points if each.outcome is chosen), points[0])
        sentence = course_sentence(points, point, controller.quantity, unit)
        later = points[-1] if point is points[0] else point
        if controller.may_be_the_dose(points[0].outcome, later.outcome):
            sentence += " The injection most likely differed, so this is no evidence of a response."
        return "\n".join(filter(None, [self._overview(unit), sentence, hint]))

    def _overview(self, unit: str) -> str:
        """Who changed, and each group's mean change by its last day that has one."""
        controller = self._controller
        followed = [points for points in controller.courses.values() if len(points) > 1]
        if len(followed) < 2:
            return ""
        sound = [points for points in followed if not controller.may_be_the_dose(points[0].outcome, points[-1].outcome)]
        senses = Counter(direction(points[-1].since_first) for points in sound)
        parts = [f"Of {len(followed):,} subjects, {senses[1]:,} clearly rose and {senses[-1]:,} fell"]
        if doubtful := len(followed) - len(sound):
            parts.append(f"In {doubtful:,}, the injection hides it: choose a ratio")
        for group, points in list(group_courses(controller.courses).items())[: len(_GROUP_COLOURS)]:
            if last := next((each for each in reversed(points) if each.since_first.exists and each.subjects > 1), None):
                change = change_text(last.since_first, controller.quantity, unit)
                parts.append(f"{group or 'Mean'}, by {day_name(last.day).lower()}: {change}")
        return " · ".join(parts)
