"""The regions' statistics, and their histograms."""

import numpy as np
from PyQt6.QtWidgets import QApplication, QWidget

from mrfviewer.figures.report import COLUMNS, cells
from mrfviewer.gui import widgets
from mrfviewer.gui.dialogs import Table
from mrfviewer.gui.maps.controller import Controller
from mrfviewer.gui.maps.regions.reading import Reading
from mrfviewer.gui.plots import SmallPlot, tint
from mrfviewer.regions.statistics import Measured
from mrfviewer.render.palette import region_colour
from mrfviewer.render.text import symbol
from mrfviewer.workspace.measuring import measure_regions

_BINS, _MOST_ROWS = 24, 6


class RegionTable(QWidget):
    """The table; its `histogram_box` is for the panel to place."""

    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self.controller = controller
        self.rows: list[Measured] = []
        self.table = Table([column[0] for column in COLUMNS], [column[2] for column in COLUMNS])
        # The sentence gives the mean, which a small window has no column for.
        self.table.hideColumn([column[0] for column in COLUMNS].index("Mean (90 %)"))
        self.table.itemSelectionChanged.connect(self._show_chosen)
        self.reading = Reading()
        self._histogram: SmallPlot | None = None
        self.histogram_box = QWidget()
        self._histogram_layout = widgets.row(margins=(0, 0, 0, 0))
        self.histogram_box.setLayout(self._histogram_layout)
        self.setLayout(widgets.column(self.table, self.reading, margins=(4, 0, 4, 2)))
        self._settle = widgets.one_shot(self, self._measure)
        controller.regions_changed.connect(lambda: self._settle.start(150))
        controller.maps_changed.connect(self._measure)
        controller.workspace_changed.connect(lambda: self._show([]))
        self._show([])

    def _measure(self) -> None:
        if opened := self.controller.opened:
            frozen = opened.frozen()
            regions = frozen.editor.regions
            self.controller.jobs.quick.submit(
                "statistics", lambda _: measure_regions(frozen, regions) if regions.names else [], self._show
            )

    def _show(self, rows: list[Measured]) -> None:
        # The pictures must not move under a stroke that is still being drawn.
        if len(rows) != len(self.rows) and rows and QApplication.mouseButtons().value:
            self._settle.start(150)
            return
        self.rows = rows
        chosen = max(self.table.currentRow(), 0)
        self.table.fill([cells(row) for row, _ in rows])
        self.table.setFixedHeight(28 + 21 * min(len(rows), _MOST_ROWS))
        for widget in (self, self.histogram_box):
            widget.setHidden(not rows)
        self.table.selectRow(min(chosen, len(rows) - 1))
        self._show_chosen()

    def _show_chosen(self) -> None:
        if 0 <= self.table.currentRow() < len(self.rows):
            chosen = self.rows[self.table.currentRow()]
            self.reading.show_row(chosen)
            self._show_histogram(chosen.row.parameter, chosen.row.unit)

    def _show_histogram(self, parameter: str, unit: str) -> None:
        if not self._histogram:
            self._histogram = SmallPlot(84, "The chosen row's map in each region, as shares of the region's voxels.")
            self._histogram.setFixedHeight(84)
            self._histogram_layout.addWidget(self._histogram)
        alike = [(row, sample.values) for row, sample in self.rows if row.parameter == parameter and sample][:8]
        self._histogram.clear()
        if not alike:
            return
        low, high = np.quantile(np.concatenate([np.quantile(values, [0.01, 0.99]) for _, values in alike]), [0, 1])
        edges = np.linspace(low, high + 1e-6 * abs(high) + 1e-20, _BINS + 1)
        peak = 1e-9
        for row, values in alike:
            shares = np.histogram(values, edges)[0] / len(values)
            colour = region_colour(row.label)
            self._histogram.plot(edges, shares, stepMode="center", fillLevel=0, pen=colour, brush=tint(colour, 70))
            peak = max(peak, shares.max())
        self._histogram.setYRange(0, 1.05 * peak, padding=0)
        self._histogram.span("bottom", edges[0], edges[-1], most=6, title=f"{symbol(parameter)} ({unit})")
