"""A plot with a curve or a point for each mask, in the mask's colour."""

from html import escape
from itertools import cycle

import pyqtgraph as pg
from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QLabel, QWidget

from mrfviewer.gui import theme
from mrfviewer.gui.widgets import column, make

BASELINE_COLOUR = "#8fce8a"
_MASK_COLOURS = (theme.ACCENT, "#d98cb3", "#c7a5ff", "#ff9b54", "#4de1c1", "#e6d97a")


def mask_colours(names: list[str]) -> dict[str, str]:
    return dict(zip(names, cycle(_MASK_COLOURS), strict=False))


class LegendPlot(QWidget):
    """`points` holds each mask's height at each place. The legend stands above the plot, where it hides none."""

    def __init__(self, tip: str, **labels: str) -> None:
        super().__init__()
        self.setToolTip(tip)
        self.axes = pg.PlotWidget(enableMenu=False)
        self.axes.setLabels(**labels)
        self.axes.setMouseEnabled(False, False)
        self.axes.hideButtons()
        self.axes.getPlotItem().setContentsMargins(0, 4, 8, 0)
        for side in ("left", "bottom"):
            self.axes.getAxis(side).enableAutoSIPrefix(False)
            self.axes.getAxis(side).setStyle(maxTickLevel=1)
        centred = Qt.AlignmentFlag.AlignCenter
        self.legend = make(QLabel, textFormat=Qt.TextFormat.RichText, wordWrap=True, alignment=centred)
        self.setLayout(layout := column(self.legend, self.axes, growing=self.axes, margins=(0, 0, 0, 0)))
        layout.setSpacing(0)
        self.points: dict[str, dict[float, float]] = {}
        self._curves: dict[str, pg.PlotDataItem] = {}

    def reset(self) -> None:
        for curve in self._curves.values():
            self.axes.removeItem(curve)
        self._curves = {}
        self.points = {}
        self.legend.clear()

    def add(self, name: str, colour: str, x: float, y: float) -> None:
        if name not in self._curves:
            pen = pg.mkPen(colour, width=2)
            self._curves[name] = self.axes.plot(pen=pen, symbol="o", symbolBrush=colour, symbolPen=None)
            entry = f"● {escape(name)}  ".replace(" ", "&nbsp;")
            self.legend.setText(f'{self.legend.text()} <span style="color: {colour}">{entry}</span>')
        points = self.points.setdefault(name, {})
        points[x] = y
        places = sorted(points)
        self._curves[name].setData(places, [points[each] for each in places], symbolSize=5 if len(points) > 1 else 9)
