"""Results over the test images: error against budget, the table, and who wins."""

import pyqtgraph as pg
from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QFrame, QGridLayout, QHeaderView, QTableWidget, QTableWidgetItem, QWidget

from mrfviewer.gui import theme
from mrfviewer.gui.design.gallery import COLOURS
from mrfviewer.sampling.baselines import BASELINES
from mrfviewer.sampling.comparison import HEADINGS, Score, verdict

_ROW_HEIGHT = 17
_TIPS = (
    "The mask. Random ones are drawn three times.",
    "The size of the error, for an image whose peak is 1; ± is the SD between random draws. Lower is better.",
    "The error as a share of the image. Lower is better.",
    "Peak signal over the error. Higher is better.",
    "Structural similarity to the fully sampled image; 1 is identical.",
)


class Results(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.plot = pg.PlotWidget(enableMenu=False)
        self.plot.setLabels(left="NRMSE, %")
        self.plot.setMouseEnabled(False, False)
        self.plot.hideButtons()
        self.plot.getPlotItem().setContentsMargins(0, 8, 8, 0)
        self.plot.setToolTip(
            "The test images' error at other budgets, in the colours of the masks above.\n"
            "Your mask is cut to its first part, or continued with suggestions."
        )
        self.curves = [
            self.plot.plot(pen=pg.mkPen(colour, width=2), symbol="o", symbolSize=5, symbolBrush=colour, symbolPen=None)
            for colour in COLOURS
        ]
        self._points: list[tuple[int, list[float]]] = []
        self.verdict = theme.label()
        self.table = self._table()
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setVerticalSpacing(2)
        grid.addWidget(self.plot, 0, 0, 2, 1)
        grid.addWidget(self.verdict, 0, 1)
        grid.addWidget(self.table, 1, 1)
        grid.setColumnStretch(0, 2)
        grid.setColumnStretch(1, 3)
        self.setFixedHeight(_ROW_HEIGHT * (len(BASELINES) + 1) + 46)

    @staticmethod
    def _table() -> QTableWidget:
        table = QTableWidget(0, len(_TIPS))
        for column, (heading, tip) in enumerate(zip(("Mask, on test images", *HEADINGS), _TIPS, strict=True)):
            item = QTableWidgetItem(heading)
            item.setToolTip(tip)
            table.setHorizontalHeaderItem(column, item)
        across, down = table.horizontalHeader(), table.verticalHeader()
        if across is not None and down is not None:
            across.setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
            for column, widest in enumerate((max(BASELINES, key=len), "00.00 ± 00.00")):
                across.setSectionResizeMode(column, QHeaderView.ResizeMode.Fixed)
                across.resizeSection(column, table.fontMetrics().horizontalAdvance(widest) + 20)
            across.setDefaultAlignment(Qt.AlignmentFlag.AlignLeft)
            down.hide()
            down.setMinimumSectionSize(_ROW_HEIGHT)
            down.setDefaultSectionSize(_ROW_HEIGHT)
        table.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
        table.setFrameShape(QFrame.Shape.NoFrame)
        table.setShowGrid(False)
        return table

    def clear(self, message: str) -> None:
        self.table.setRowCount(0)
        self._say(message, theme.MUTED)
        self._points = []
        for curve in self.curves:
            curve.setData([], [])

    def show_progress(self, done: int, total: int) -> None:
        self._say(f"Comparing on the test images: {done} of {total} masks…", theme.MUTED)

    def show_scores(self, scores: list[Score]) -> None:
        """`scores` begins with the user's mask."""
        sentence, beaten = verdict(scores[0], scores[1:])
        self._say(sentence, theme.WARNING if beaten else theme.TEXT)
        self.table.setRowCount(len(scores))
        for row, score in enumerate(sorted(scores, key=lambda score: score.mean.l2)):
            for column, text in enumerate((score.name, *score.cells())):
                item = QTableWidgetItem(text)
                item.setForeground(pg.mkColor(theme.ACCENT if score is scores[0] else theme.TEXT))
                self.table.setItem(row, column, item)

    def add_budget(self, point: tuple[int, list[float]]) -> None:
        self._points.append(point)
        for index, curve in enumerate(self.curves):
            curve.setData([count for count, _ in self._points], [values[index] for _, values in self._points])

    def _say(self, text: str, colour: str) -> None:
        self.verdict.setText(text)
        self.verdict.setStyleSheet(f"color: {colour}")
