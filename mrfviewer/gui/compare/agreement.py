"""One map against another, voxel by voxel: a scatter plot, and Bland and Altman's."""

import numpy as np
import pyqtgraph as pg
from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QWidget

from mrfviewer.gui.plots import SmallPlot, tint
from mrfviewer.gui.theme import label
from mrfviewer.gui.widgets import column, row
from mrfviewer.regions.sentences import difference_unit
from mrfviewer.render import palette
from mrfviewer.render.text import symbol
from mrfviewer.study.change.agreement import Agreement
from mrfviewer.study.change.comparison import Question

_MOST_DOTS = 4000


class AgreementPlots(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.scatter = SmallPlot(120, "Each dot is a voxel. On the line, the two maps agree.", left=True)
        tip = "Bland–Altman: each voxel's difference against its mean. Lines: the median, and 95 % of the voxels."
        self.bland_altman = SmallPlot(120, tip, left=True)
        self.sentence = label(wrap=True)
        plots = row(self.scatter, self.bland_altman)
        self.setLayout(column(plots, self.sentence, growing=plots, margins=(8, 4, 0, 4)))

    def show_agreement(self, found: Agreement | None, question: Question, region: str) -> None:
        self.scatter.clear()
        self.bland_altman.clear()
        self.sentence.setText(f"{region}. {found.sentence() if found else 'Too few voxels have both values.'}")
        if not found:
            return
        step = 1 + len(found.first) // _MOST_DOTS
        first, second = found.first[::step], found.second[::step]
        low, high = np.quantile([first, second], [0.005, 0.995]).tolist()
        high += 0.02 * (high - low) or 1
        names = question.earlier.name, question.later.name + ("" if question.raw else ", rescaled")
        parameter = symbol(question.parameter.name)
        for side, name in zip(("bottom", "left"), names, strict=True):
            self.scatter.span(side, low, high, title=f"{parameter}, {name} ({found.unit})")
        self.scatter.addItem(_dots(first, second))
        self.scatter.plot([low, high], [low, high], pen=palette.TEXT)

        reach = 1.5 * max(map(abs, found.limits)) or 1
        self.bland_altman.span("bottom", low, high, title=f"Mean of the two ({found.unit})")
        self.bland_altman.span("left", -reach, reach, title=f"{names[1]} − {names[0]} ({difference_unit(found.unit)})")
        self.bland_altman.addItem(_dots((first + second) / 2, second - first))
        self.bland_altman.addLine(y=found.bias, pen=palette.TEXT)
        for limit in found.limits:
            self.bland_altman.addLine(y=limit, pen=pg.mkPen(palette.MUTED, style=Qt.PenStyle.DashLine))


def _dots(across: np.ndarray, up: np.ndarray) -> pg.ScatterPlotItem:
    return pg.ScatterPlotItem(across, up, pen=None, size=3, brush=tint(palette.ACCENT, 110 if len(up) > 1500 else 200))
