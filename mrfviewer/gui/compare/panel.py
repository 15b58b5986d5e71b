"""The comparison of days: its parts side by side, and the commands that involve several."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import get_args

from PyQt6.QtCore import Qt, pyqtSignal
from PyQt6.QtGui import QHideEvent, QKeyEvent, QShowEvent
from PyQt6.QtWidgets import QButtonGroup, QStackedWidget, QWidget

from mrfviewer.core.progress import Progress
from mrfviewer.figures.pages import save_figure
from mrfviewer.gui.compare.agreement import AgreementPlots
from mrfviewer.gui.compare.choices import Choices
from mrfviewer.gui.compare.controller import CompareController, Mode
from mrfviewer.gui.compare.inspector import DaysInspector
from mrfviewer.gui.dialogs import Table, button, choose_folder
from mrfviewer.gui.jobs import Jobs
from mrfviewer.gui.maps.canvas import Canvas
from mrfviewer.gui.maps.toolbar import SliceBar
from mrfviewer.gui.theme import label
from mrfviewer.gui.widgets import column, row, set_or_hide
from mrfviewer.regions.sentences import change_text, difference_unit
from mrfviewer.study.change.days import Day, carried_regions
from mrfviewer.study.change.files import save_changes
from mrfviewer.study.change.regional import RegionChange

_FLUSH = 0, 0, 0, 0
_MOST_ROWS = 4
_MODE_TIPS = (
    "Every day as it was measured, with one cursor.",
    "The two days in turn: anatomy that jumps is not registered. Space stops it, and then steps.",
    "What rose and what fell, and how sure that is.",
    "The two maps against each other, voxel by voxel, in the region that is chosen in the table.",
)
_COLUMNS = {
    "Region": "The earlier day's region. The same tissue is measured on the later day.",
    "Earlier": "The median on the earlier day, with its 90 % interval, which holds the doubt about the dose.",
    "Later": "The same on the later day, as measured.",
    "Change (90 %)": "Of the median, with the interval that holds the true change nine times in ten.",
    "Rose": "The share of voxels that rose, with a probability of 95 % or more. Chance alone gives up to 5 %.",
    "Fell": "The share that fell, as surely.",
    "Stayed": "The share with no clear change.",
}


class ComparePanel(QWidget):
    """Give it `show_days`. `carried` brings a `Day`, and the earlier day's `Regions` on its grid, to be kept."""

    status = pyqtSignal(str)
    carried = pyqtSignal(object, object)

    def __init__(self, jobs: Jobs) -> None:
        super().__init__()
        self.controller = controller = CompareController(jobs, self)
        self.choices = Choices(controller)
        self.modes = {
            mode: button(mode, tip, partial(self.set_mode, mode))
            for mode, tip in zip(get_args(Mode), _MODE_TIPS, strict=True)
        }
        group = QButtonGroup(self)
        for each in self.modes.values():
            each.setCheckable(True)
            group.addButton(each)
        self.carry = button("Carry regions", "Copy the earlier day's regions to the later day, to edit.", self._carry)
        self.export = button("Export…", "The change maps, the table and this picture.", self._export)
        self.banner = label(role="banner", wrap=True)
        self.canvas = Canvas(controller)
        self.canvas.setMinimumHeight(150)
        self.slice_bar = SliceBar(controller)
        self.plots = AgreementPlots()
        self.message = label(role="muted", wrap=True)
        self.message.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.inspector = DaysInspector(controller)
        self.table = Table(list(_COLUMNS), list(_COLUMNS.values()))
        self.table.itemSelectionChanged.connect(self._show_agreement)
        self._arrange()
        controller.status.connect(self.status)
        controller.compared.connect(self._follow)
        self.show_days([])

    def _arrange(self) -> None:
        self._pictures = QWidget()
        self._pictures.setLayout(column(self.canvas, self.slice_bar, growing=self.canvas, margins=_FLUSH))
        self._pages = QStackedWidget()
        for page in (self._pictures, self.plots, self.message):
            self._pages.addWidget(page)
        gap = QWidget()
        modes = row(*self.modes.values(), spacing=2)
        top = row(modes, self.choices, gap, self.carry, self.export, growing=gap, margins=(6, 4, 6, 4), spacing=6)
        left = column(self._pages, self.table, growing=self._pages, margins=_FLUSH)
        middle = row(left, self.inspector, growing=left, margins=_FLUSH, spacing=0)
        whole = column(top, self.banner, middle, growing=middle, margins=_FLUSH)
        for layout in (whole, left, self._pictures.layout()):
            assert layout
            layout.setSpacing(0)
        self.setLayout(whole)

    def show_days(self, days: Sequence[Day]) -> None:
        """In the order of time, each with a name of its own."""
        self.choices.offer(days)

    def set_mode(self, mode: Mode) -> None:
        self.controller.set_mode(mode)
        self.canvas.setFocus()

    def export_to(self, folder: Path) -> None:
        comparison = self.controller.comparison
        scene = self.controller.scene
        assert comparison and comparison.change and scene
        found = comparison.change
        picture = replace(scene, view=scene.view.model_copy(deep=True))
        captions = [found.shift_line(), *(f"Warning: {text}" for text in found.warnings())]

        def work(progress: Progress) -> None:
            table = save_changes(found.with_other_maps(progress), folder)[0]
            save_figure(picture, captions, table.with_suffix(".png"))

        self.controller.jobs.long.submit(object(), work, lambda _: self.status.emit(f"Wrote the change to {folder}."))

    def keyPressEvent(self, event: QKeyEvent | None) -> None:
        if event and event.key() == Qt.Key.Key_Space and self.controller.mode == "Flicker":
            self.controller.flicker.stop()
            self.controller.flip()
        else:
            super().keyPressEvent(event)

    def hideEvent(self, event: QHideEvent | None) -> None:
        self.controller.flicker.stop()

    def showEvent(self, event: QShowEvent | None) -> None:
        if self.controller.mode == "Flicker":
            self.controller.flicker.start()

    def _export(self) -> None:
        if (folder := choose_folder(self, "The folder for the change maps")) and self.export.isEnabled():
            self.export_to(folder)

    def _carry(self) -> None:
        if comparison := self.controller.comparison:
            question = comparison.question
            regions = carried_regions(question.earlier, question.later, comparison.alignments[question.later])
            self.carried.emit(question.later, regions)

    def _follow(self) -> None:
        controller = self.controller
        comparison = controller.comparison
        found = comparison.change if comparison else None
        self.modes[controller.mode].setChecked(True)
        self.export.setEnabled(bool(found))
        regions = found.pairing.earlier.regions if found else None
        self.carry.setEnabled(bool(regions and regions.names))
        shift = [found.shift_line(as_measured=controller.mode == "Side by side")] if found else []
        set_or_hide(self.banner, "\n".join([*shift, *comparison.warnings()]) if comparison else "")
        page = self.plots if controller.mode == "Agreement" else self._pictures
        lacking = not comparison or (not found and controller.mode in ("Change", "Agreement"))
        self.message.setText(controller.message or "There is no change to show. Flicker shows how the days lie.")
        self._pages.setCurrentWidget(self.message if lacking else page)
        rows = comparison.rows if comparison else ()
        chosen = max(self.table.currentRow(), 0)
        if found:
            names = found.pairing.earlier.name, found.pairing.later.name
            self.table.setHorizontalHeaderLabels(
                ["Region", *names, "Raw change (90 %)" if found.raw else "Change (90 %)"]
            )
        self.table.fill([_cells(each) for each in rows])
        self.table.setFixedHeight(28 + 21 * min(len(rows), _MOST_ROWS))
        self.table.setVisible(bool(rows) and controller.mode in ("Change", "Agreement"))
        self.table.selectRow(min(chosen, len(rows) - 1))
        self._show_agreement()

    def _show_agreement(self) -> None:
        comparison = self.controller.comparison
        if comparison and self.controller.mode == "Agreement" and 0 <= self.table.currentRow() < len(comparison.rows):
            chosen = comparison.rows[self.table.currentRow()]
            self.plots.show_agreement(comparison.agreements[chosen.label], comparison.question, chosen.region)


def _cells(row: RegionChange) -> list[str]:
    if not row.voxels:
        return [row.region, "–", "–", "not on both days", "–", "–", "–"]
    change = "the reference" if row.change.sd == 0 else change_text(row.change, difference_unit(row.unit))
    return [row.region, row.earlier.text(row.unit), row.later.text(row.unit), change, *row.share_texts]
