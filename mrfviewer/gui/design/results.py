"""Results over the test images: error against budget, the table, and who wins."""

from collections.abc import Iterator
from contextlib import contextmanager

import pyqtgraph as pg
from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QFrame, QWidget

from mrfviewer.gui import dialogs, theme
from mrfviewer.gui.design.legend_plot import BASELINE_COLOUR, LegendPlot
from mrfviewer.gui.widgets import flush_grid
from mrfviewer.sampling.baselines import BASELINES
from mrfviewer.sampling.comparison import HEADINGS, verdict
from mrfviewer.workspace.design.judging import Score

_ROW_HEIGHT = 17
_USUAL_ROWS = len(BASELINES) + 1
_TIPS = (
    "The mask. Random ones are drawn three times.",
    "How many readouts it takes. Baselines get as many as the mask that you are editing.",
    "The size of the error, for an image whose peak is 1; ± is the SD between random draws. Lower is better.",
    "The error as a share of the image. Lower is better.",
    "Peak signal over the error. Higher is better.",
    "Structural similarity to the fully sampled image; 1 is identical.",
)


class Results(QWidget):
    """`colours` are those of the user's masks, by name."""

    def __init__(self) -> None:
        super().__init__()
        tip = (
            "The test images' error at other budgets. A designed mask is cut to its first part, or continued with\n"
            "suggestions. One that was painted, or imported without ranks, has no first part and gets a point."
        )
        self.plot = LegendPlot(tip, left="NRMSE, %")
        self.colours: dict[str, str] = {}
        self.scores: list[Score] = []
        self.verdict = theme.eliding_label(Qt.TextElideMode.ElideRight)
        self.table = dialogs.Table(("Mask, on test images", "Lines", *HEADINGS), _TIPS)
        self.table.setFrameShape(QFrame.Shape.NoFrame)
        self.table.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        if (rows := self.table.verticalHeader()) is not None:
            rows.setMinimumSectionSize(_ROW_HEIGHT)
            rows.setDefaultSectionSize(_ROW_HEIGHT)
        grid = flush_grid(self)
        grid.setVerticalSpacing(2)
        grid.addWidget(self.plot, 0, 0, 2, 1)
        grid.addWidget(self.verdict, 0, 1)
        grid.addWidget(self.table, 1, 1)
        grid.setColumnStretch(0, 2)
        grid.setColumnStretch(1, 3)
        self._fit_rows(_USUAL_ROWS)

    def _fit_rows(self, count: int) -> None:
        self.setFixedHeight(_ROW_HEIGHT * count + 46)

    @contextmanager
    def with_every_row(self) -> Iterator[None]:
        """A figure cannot be scrolled."""
        self._fit_rows(max(len(self.scores), _USUAL_ROWS))
        try:
            yield
        finally:
            self._fit_rows(_USUAL_ROWS)

    def name_readouts(self, noun: str) -> None:
        self.plot.axes.setLabel("bottom", noun.capitalize())
        if heading := self.table.horizontalHeaderItem(1):
            heading.setText(noun.capitalize())

    def clear(self, message: str) -> None:
        self.scores = []
        self.table.setRowCount(0)
        self._say(message, theme.MUTED)
        self.plot.reset()

    def show_scores(self, own: list[Score], baselines: list[Score]) -> None:
        """`own` begins with the mask that the baselines match."""
        sentence, beaten = verdict(own[0].errors, [score.errors for score in baselines])
        self._say(sentence, theme.WARNING if beaten else theme.TEXT)
        self.scores = sorted(own + baselines, key=lambda score: score.errors.mean.l2)
        self.table.fill([(errors.name, str(count), *errors.cells()) for count, errors in self.scores])
        for row, (_, errors) in enumerate(self.scores):
            for column in range(len(_TIPS)):
                if item := self.table.item(row, column):
                    item.setForeground(pg.mkColor(self.colours.get(errors.name, theme.TEXT)))

    def add_point(self, score: Score) -> None:
        name = score.errors.name
        self.plot.add(name, self.colours.get(name, BASELINE_COLOUR), score.readouts, score.errors.mean.nrmse)

    def _say(self, text: str, colour: str) -> None:
        self.verdict.setText(text)
        self.verdict.setStyleSheet(f"color: {colour}")
