"""One row of the regions' table in a sentence, and the share of its region beyond a level."""

from PyQt6.QtCore import QSignalBlocker, Qt
from PyQt6.QtWidgets import QDoubleSpinBox, QWidget

from mrfviewer.gui import widgets
from mrfviewer.gui.dialogs import Combo
from mrfviewer.gui.theme import label
from mrfviewer.regions.sentences import sentence, share_text
from mrfviewer.regions.statistics import Measured
from mrfviewer.render.text import round_step
from mrfviewer.results.maps import NOT_DETERMINED


class Reading(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._shown: Measured | None = None
        # The level that the user set for each map.
        self._levels: dict[str, float] = {}
        self.sentence = label(wrap=True)
        self.sentence.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.sentence.setToolTip("The chosen row. In brackets: intervals that hold the truth nine times in ten.")
        sides = {True: "Share above", False: "Share below"}
        self.side = Combo(sides, "Which side of the level to count.", lambda _: self._show_share())
        self.level = widgets.make(QDoubleSpinBox, minimum=-1e6, maximum=1e9, keyboardTracking=False, maximumWidth=100)
        self.level.setToolTip("The level that divides the region's voxels.")
        self.level.valueChanged.connect(self._set_level)
        self.share = label(role="strong")
        self.share.setMinimumWidth(96)
        self.share.setToolTip("How much of the region truly lies beyond the level, allowing for each voxel's error.")
        parts = self.sentence, self.side, self.level, self.share
        self.setLayout(widgets.row(*parts, growing=self.sentence, margins=(4, 0, 0, 0)))
        # The pictures must not move when a longer sentence takes another line.
        self.setFixedHeight(3 * self.fontMetrics().lineSpacing() + 4)

    def show_row(self, measured: Measured) -> None:
        self._shown = measured
        row = measured.row
        determined = row.figures.median.exists and row.verdict != NOT_DETERMINED
        self.sentence.setText(sentence(row) + (f" Mean {row.figures.mean.text(row.unit)}." if determined else ""))
        countable = determined and row.figures.median.sd >= 0
        for widget in (self.side, self.level, self.share):
            widget.setVisible(countable)
        if not countable:
            return
        step = round_step(abs(row.median) / 20 or 1)
        with QSignalBlocker(self.level):
            self.level.setDecimals(0 if step >= 10 else 2 if step >= 0.01 else 6)
            self.level.setSingleStep(step)
            self.level.setSuffix(f" {row.unit}")
            self.level.setValue(self._levels.get(row.parameter, round(row.median / step) * step))
        self._show_share()

    def _set_level(self, level: float) -> None:
        if self._shown:
            self._levels[self._shown.row.parameter] = level
            self._show_share()

    def _show_share(self) -> None:
        if self._shown and (sample := self._shown.sample):
            count = sample.share_above if self.side.value else sample.share_below
            self.share.setText(share_text(count(self.level.value())))
