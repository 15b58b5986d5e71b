"""Simulated voxels whose truth is known, fitted by every method."""

from collections.abc import Callable, Iterator

import numpy as np
import pyqtgraph as pg
from PyQt6.QtWidgets import QCheckBox, QSpinBox, QWidget

from mrfviewer.core.progress import Progress
from mrfviewer.gui.dialogs import Table, button
from mrfviewer.gui.jobs import Jobs
from mrfviewer.gui.plots import SmallPlot, tint
from mrfviewer.gui.theme import label
from mrfviewer.gui.widgets import column, make, row
from mrfviewer.planning.accuracy import COLUMNS, Accuracy
from mrfviewer.render import palette
from mrfviewer.sequences.protocol import Protocol

_DOTS = 1500


class SimulatedPage(QWidget):
    def __init__(self, jobs: Jobs, chosen: Callable[[], tuple[Protocol, int]]) -> None:
        """`chosen` gives the protocol and the SNR."""
        super().__init__()
        self._jobs = jobs
        self._chosen = chosen
        self.results: list[Accuracy] = []
        self._plots: list[SmallPlot] = []
        self.draws = make(QSpinBox, minimum=100, maximum=200_000, value=5000, toolTip="How many voxels to simulate.")
        self.exact = QCheckBox("With the exact posterior")
        self.exact.setToolTip("The yardstick that no method can beat. It takes some minutes.")
        tip = "Fit simulated voxels whose truth is known, by every method."
        self.start = button("Validate", tip, self.run, "primary")
        self.table = Table(list(COLUMNS), list(COLUMNS.values()))
        self._scatters = row()
        self.table.itemSelectionChanged.connect(self._plot)
        strip = row(label("Voxels"), self.draws, self.exact, self.start)
        strip.addStretch(1)
        self.setLayout(column(strip, self.table, self._scatters, growing=self.table, margins=(0, 8, 0, 0)))

    def run(self) -> None:
        settings = *self._chosen(), self.draws.value(), self.exact.isChecked()

        def work(progress: Progress) -> Iterator[Accuracy]:
            progress("Preparing", 0)
            from mrfviewer.planning.validation import validate

            yield from validate(*settings, progress=progress)

        def arrived(result: Accuracy) -> None:
            self.results.append(result)
            self.table.fill([each.cells() for each in self.results])
            self.table.selectRow(max(self.table.currentRow(), 0))
            self._plot()

        self.results = []
        self.table.fill([])
        self._plot()
        self._jobs.long.submit("validate", work, arrived)

    def _plot(self) -> None:
        groups = [(each.method, each.entries) for each in self.results]
        chosen = dict(enumerate(groups)).get(self.table.currentRow())
        shown = [each for each, group in zip(self.results, groups, strict=True) if group == chosen]
        while len(self._plots) < len(shown):
            self._plots.append(SmallPlot(230, "Each simulated voxel's estimate against its truth.", left=True))
            self._scatters.addWidget(self._plots[-1])
        for index, plot in enumerate(self._plots):
            plot.clear()
            plot.setVisible(index < len(shown))
            if index < len(shown):
                _scatter(plot, shown[index])


def _scatter(plot: SmallPlot, result: Accuracy) -> None:
    parameter = result.parameter
    low, high = result.truth.min(), result.truth.max()
    logarithmic = parameter.logarithmic and low > 0
    truth, estimates, ends = (
        np.log(each) if logarithmic else each
        for each in (result.truth[:_DOTS], result.estimates[:_DOTS].clip(low, high), np.array([low, high]))
    )
    plot.plot(ends, ends, pen=palette.MUTED)
    plot.addItem(pg.ScatterPlotItem(truth, estimates, pen=None, brush=tint(palette.ACCENT, 130), size=3))
    plot.span("bottom", low, high, logarithmic, title=f"True {parameter.name} ({parameter.unit})")
    plot.span("left", low, high, logarithmic, title=f"{result.method} ({parameter.unit})")
