"""The cursor's voxel on every day, with the days' posteriors laid over each other."""

import numpy as np
from PyQt6.QtWidgets import QWidget

from mrfviewer.gui.compare.controller import CompareController
from mrfviewer.gui.plots import SmallPlot, tint
from mrfviewer.gui.theme import label
from mrfviewer.gui.widgets import column
from mrfviewer.render import palette
from mrfviewer.render.text import symbol
from mrfviewer.study.change.comparison import Comparison
from mrfviewer.study.change.posteriors import DayPosterior, posterior_at

_COLOURS = (palette.ACCENT, "#ff9b54", "#a6e05a", "#c792ff", "#ff5c8a", "#4de1c1")


class DaysInspector(QWidget):
    def __init__(self, controller: CompareController) -> None:
        super().__init__()
        self.controller = controller
        self.title = label("At the cursor, as measured", "strong")
        self.lines = [label() for _ in _COLOURS]
        for line, colour in zip(self.lines, _COLOURS, strict=True):
            line.setStyleSheet(f"color: {colour}")
            line.setToolTip("The estimate, and the interval that holds the true value nine times in ten.")
        tip = "What each day's scan makes likely. For maps read from files, the curve is drawn from the interval."
        self.plot = SmallPlot(80, tip)
        self.plot.setMaximumHeight(170)
        self.verdict = label(wrap=True)
        self.registration = label(role="muted", wrap=True)
        layout = column(self.title, *self.lines, self.plot, self.verdict, self.registration, margins=(10, 4, 6, 4))
        layout.setStretchFactor(self.plot, 100)
        layout.setSpacing(3)
        layout.addStretch(1)
        self.setLayout(layout)
        self.setFixedWidth(236)
        for signal in (controller.compared, controller.cursor_moved):
            signal.connect(self._ask)

    def _ask(self) -> None:
        scene = self.controller.scene
        comparison = self.controller.comparison
        self.setVisible(bool(comparison))
        if not (scene and comparison):
            self.controller.jobs.quick.cancel(self)
            return
        question = comparison.question
        self.registration.setText(comparison.alignments[question.later].description if comparison.change else "")
        self.verdict.setText(_verdict(comparison, scene.cursor))
        failed = [day for day, alignment in comparison.alignments.items() if alignment.failure]
        days = [day for day in question.days if day not in failed]
        if len(days) > len(_COLOURS):
            days = [day for day in days if day in (question.earlier, question.later)]
        voxels = [comparison.placed(day).voxel_at(scene.world_mm(scene.cursor)) for day in days]

        def work(_: object) -> dict[str, DayPosterior]:
            return {day.name: posterior_at(day, question.parameter, at) for day, at in zip(days, voxels, strict=True)}

        self.controller.jobs.quick.submit(self, work, lambda found: self._show(comparison, found))

    def _show(self, comparison: Comparison, found: dict[str, DayPosterior]) -> None:
        parameter = comparison.question.parameter
        self.plot.clear()
        for line in self.lines[len(found) :]:
            line.hide()
        for line, colour, (name, each) in zip(self.lines, _COLOURS, found.items(), strict=False):
            line.setText(f"{name}: {each.figure.text(parameter.unit) if each.figure.exists else 'not fitted'}")
            line.show()
            places = np.log(each.values) if parameter.logarithmic else each.values
            self.plot.plot(places, each.heights, pen=colour, fillLevel=0, brush=tint(colour, 60))
        values = np.concatenate([each.values for each in found.values()])
        if len(values) and np.ptp(values) > 0:
            title = f"{symbol(parameter.name)} ({parameter.unit})"
            self.plot.span("bottom", values.min(), values.max(), parameter.logarithmic, 5, title)
            self.plot.setYRange(0, 1.05, padding=0)


def _verdict(comparison: Comparison, voxel: tuple[int, ...]) -> str:
    if not (found := comparison.change):
        return ""
    rise = float(found.probability_of_rise[voxel])
    if np.isnan(rise):
        return "Only one day covers this voxel, or neither."
    chance = "over 99" if rise > 0.99 else "under 1" if rise < 0.01 else f"{100 * rise:.0f}"
    beyond = "" if found.raw else ", beyond the scan's shift"
    return f"Probability that {comparison.question.later.name} is higher{beyond}: {chance}\N{NO-BREAK SPACE}%."
