"""A plot with a curve or a point for each mask, in the mask's colour."""

from html import escape
from itertools import cycle

import pyqtgraph as pg

from mrfviewer.gui import theme
from mrfviewer.gui.plots import tint

BASELINE_COLOUR = "#8fce8a"
_MASK_COLOURS = (theme.ACCENT, "#d98cb3", "#c7a5ff", "#ff9b54", "#4de1c1", "#e6d97a")


def mask_colours(names: list[str]) -> dict[str, str]:
    return dict(zip(names, cycle(_MASK_COLOURS), strict=False))


class LegendPlot(pg.PlotWidget):
    """`points` holds each mask's height at each place. The legend stands in the `corner`: 0 is left, 1 right."""

    def __init__(self, tip: str, corner: int, **labels: str) -> None:
        super().__init__(enableMenu=False)
        self.setLabels(**labels)
        self.setToolTip(tip)
        self.setMouseEnabled(False, False)
        self.hideButtons()
        self.getPlotItem().setContentsMargins(0, 8, 8, 0)
        for side in ("left", "bottom"):
            self.getAxis(side).enableAutoSIPrefix(False)
            self.getAxis(side).setStyle(maxTickLevel=1)
        offset = (-1 if corner else 8, 1)
        self.legend = self.addLegend(
            offset, verticalSpacing=-7, labelTextColor=theme.TEXT, brush=tint(theme.PANEL, 200)
        )
        self.points: dict[str, dict[float, float]] = {}
        self._curves: dict[str, pg.PlotDataItem] = {}

    def reset(self) -> None:
        for curve in self._curves.values():
            self.removeItem(curve)
        self._curves = {}
        self.points = {}

    def add(self, name: str, colour: str, x: float, y: float) -> None:
        if name not in self._curves:
            pen = pg.mkPen(colour, width=2)
            self._curves[name] = self.plot(name=escape(name), pen=pen, symbol="o", symbolBrush=colour, symbolPen=None)
        points = self.points.setdefault(name, {})
        points[x] = y
        places = sorted(points)
        self._curves[name].setData(places, [points[each] for each in places], symbolSize=5 if len(points) > 1 else 9)
