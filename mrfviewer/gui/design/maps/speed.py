"""How fast can I go? A region's bias and spread against the acceleration, with the user's tolerance."""

import pyqtgraph as pg
from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QWidget

from mrfviewer.gui import theme
from mrfviewer.gui.design.legend_plot import BASELINE_COLOUR, LegendPlot
from mrfviewer.gui.widgets import row
from mrfviewer.planning.acceleration import RegionError
from mrfviewer.planning.mask_maps import DESIGNED, LOW_PASS, RANDOM

_COLOURS = {DESIGNED: theme.TEXT, RANDOM: BASELINE_COLOUR, LOW_PASS: theme.MUTED}
_HEADROOM = 1.15


class SpeedPlots(QWidget):
    def __init__(self) -> None:
        super().__init__()
        tip = "How far the region's median moves from its fully sampled value, as a share of that value."
        self.bias = LegendPlot(tip, left="Relative bias, %", bottom="Acceleration")
        tip = "The SD of single voxels' changes, as a share of the region's fully sampled median."
        self.spread = LegendPlot(tip, left="Relative spread, %", bottom="Acceleration")
        self.bias.axes.setTitle("Bias of the region's median")
        self.spread.axes.setTitle("Spread of its voxels")
        self.bias.axes.addLine(y=0, pen=theme.LINE)
        pen = pg.mkPen(theme.WARNING, style=Qt.PenStyle.DashLine)
        words = {"color": theme.WARNING, "position": 0.88}
        self.limits = [
            plot.axes.addLine(y=0, pen=pen, label="Tolerance", labelOpts=words)
            for plot in (self.bias, self.bias, self.spread)
        ]
        self.setLayout(row(self.bias, self.spread, margins=(0, 0, 0, 0)))

    def show_errors(self, errors: list[RegionError], tolerance_percent: float, colours: dict[str, str]) -> None:
        """`colours` are those of the user's own masks."""
        ticks = [(speed, f"{speed:.2g}×") for speed in sorted({1, *(round(each.acceleration) for each in errors)})]
        for plot in (self.bias, self.spread):
            plot.reset()
            plot.axes.getAxis("bottom").setTicks([ticks])
            plot.axes.setXRange(1, max(ticks[-1][0], 2) + 0.5, padding=0)
        for error in errors:
            colour = (colours | _COLOURS).get(error.mask, theme.ACCENT)
            self.bias.add(error.mask, colour, error.acceleration, error.bias_percent)
            self.spread.add(error.mask, colour, error.acceleration, error.spread_percent)
        for line, sign in zip(self.limits, (1, -1, 1), strict=True):
            line.setValue(sign * tolerance_percent)
        reach = _HEADROOM * max([tolerance_percent, *(abs(error.bias_percent) for error in errors)])
        self.bias.axes.setYRange(-reach, reach)
        self.spread.axes.setYRange(0, _HEADROOM * max([tolerance_percent, *(error.spread_percent for error in errors)]))
