"""Judging by maps: what undersampling the scan that is open in Maps would do to them."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PyQt6.QtCore import Qt, pyqtSignal
from PyQt6.QtGui import QShowEvent
from PyQt6.QtWidgets import QScrollArea, QStackedWidget, QTabBar, QWidget

from mrfviewer.core.errors import InputError
from mrfviewer.core.progress import Progress, silent
from mrfviewer.core.volume import Volume
from mrfviewer.figures.scene import Scene
from mrfviewer.gui.design.legend_plot import mask_colours
from mrfviewer.gui.design.maps.board import Board
from mrfviewer.gui.design.maps.controls import MapsControls
from mrfviewer.gui.design.maps.speed import SpeedPlots
from mrfviewer.gui.design.panel import DesignPanel
from mrfviewer.gui.dialogs import Combo
from mrfviewer.gui.jobs import Jobs
from mrfviewer.gui.maps.panel import MapsPanel
from mrfviewer.gui.theme import label
from mrfviewer.gui.widgets import column, make, row, scrolling, set_or_hide
from mrfviewer.planning import acceleration, mask_tables
from mrfviewer.planning.acceleration import Trial
from mrfviewer.planning.mask_maps import SAME_SCAN_NOTE, for_each_frame, read_lines
from mrfviewer.render.planes import Plane
from mrfviewer.render.view import View
from mrfviewer.results.layers import tissue_bounds
from mrfviewer.results.maps import Maps
from mrfviewer.workspace.design.stored import MapsSettings
from mrfviewer.workspace.design.trials import MapsJudge, Outcome
from mrfviewer.workspace.exams import OpenExam
from mrfviewer.workspace.opening import open_stored

_JOB = "judge by maps"
_QUESTIONS = {
    "Side by side": "Each mask's maps and errors at one acceleration.",
    "How fast can I go?": "A region's error at each acceleration, against your tolerance.",
}
_IMAGE = ""
_ALL_TISSUE = 0


class MapsJudgePanel(QWidget):
    """The user's masks are those of `images`."""

    worked = pyqtSignal()

    def __init__(self, jobs: Jobs, images: DesignPanel, maps: MapsPanel) -> None:
        super().__init__()
        self._jobs = jobs
        self._images = images
        self._maps = maps
        self._view = View()
        self._exams: list[OpenExam] = []
        self._settings: MapsSettings | None = None
        self._restoring = False
        self.judge: MapsJudge | None = None
        self.errors: list[acceleration.RegionError] = []
        self.controls = MapsControls()
        self.questions = make(QTabBar, drawBase=False, expanding=False)
        for index, (name, tip) in enumerate(_QUESTIONS.items()):
            self.questions.addTab(name)
            self.questions.setTabToolTip(index, tip)
        self.answer = label(wrap=True)
        self.board = Board()
        self.plots = SpeedPlots()
        self._lay_out()
        self._connect()
        self._follow_scans()

    def _lay_out(self) -> None:
        area = make(QScrollArea, widgetResizable=True, focusPolicy=Qt.FocusPolicy.NoFocus)
        area.setWidget(self.board)
        self._pages = QStackedWidget()
        self._pages.addWidget(area)
        self._pages.addWidget(self.plots)
        top = row(self.questions, self.answer, growing=self.answer, spacing=16)
        main = column(top, self._pages, growing=self._pages)
        self.setLayout(row(scrolling(self.controls, self.controls.width()), main, growing=main, margins=(10, 4, 4, 4)))

    def _connect(self) -> None:
        controls = self.controls
        controls.run.clicked.connect(lambda: self.run())
        controls.run.clicked.connect(self.worked)
        for combo in (controls.scan, controls.axis):
            combo.activated.connect(self._start_afresh)
        for combo in (controls.parameter, controls.detail, controls.region):
            combo.activated.connect(self._show)
        controls.tolerance.valueChanged.connect(self._show)
        controls.tolerance.editingFinished.connect(self.worked)
        self.questions.currentChanged.connect(self._show)
        self._maps.controller.maps_changed.connect(self._follow_scans)
        self._images.masks_changed.connect(self._follow_masks)

    @property
    def sweeping(self) -> bool:
        return self.questions.currentIndex() == 1

    @property
    def full(self) -> Maps | None:
        return self.judge.scan.maps if self.judge and self.judge.scan else None

    @property
    def parameter(self) -> str:
        """The map that is judged, even while the images are shown."""
        return str(self.controls.parameter.value or next(iter(self.controls.parameter.options)))

    def best(self) -> Trial | None:
        """The mask that the answer names."""
        if not (self.judge and (full := self.full)):
            return None
        if self.sweeping:
            found = acceleration.fastest(self.errors, "bias_percent", self.controls.tolerance.value())
            return next((trial for trial in self.judge.trials if found and trial[:2] == found[:2]), None)
        masked = self.judge.masked
        return Trial.of(mask_tables.recommended(full, masked, self.parameter)) if masked else None

    def showEvent(self, event: QShowEvent | None) -> None:
        """The maps keep the sides that the user has chosen in Maps."""
        sides = self._maps.controller.view.model_dump(include={"radiological", "quadruped", "orientation"})
        self._view = self._view.model_copy(update=sides)
        self._follow_masks()
        self._open_stored_case()

    def run(self) -> None:
        if not (judge := self.judge):
            return

        def arrived(outcome: Outcome) -> None:
            judge.take(outcome)
            judge.use(self._images.masks.present)
            self._show()

        if self.sweeping:
            self._jobs.long.submit(_JOB, judge.swept, arrived)
        else:
            judge.masked = []
            self._jobs.long.submit(_JOB, partial(judge.compared, self.controls.acceleration.value()), arrived)
        self._settings = self._present_settings()

    def import_mask(self, path: Path) -> None:
        """One for all frames is read for this scan's matrix too, and is kept as a mask of frames."""
        if not (judge := self.judge):
            return

        def read(progress: Progress) -> np.ndarray:
            scan = judge.full_scan(progress)
            return for_each_frame(scan, path.name, read_lines(path, scan))

        self._jobs.long.submit((_JOB, path), read, lambda frames: self._images.add_mask(path.stem, frames=frames))

    def settings(self) -> MapsSettings | None:
        """As they are now; or, once Maps has gone on to another case, as they last were."""
        return self._present_settings() if self.full and not self._restoring else self._settings

    def restore(self, settings: MapsSettings | None) -> None:
        """The case is opened in Maps, and judged again, when this panel is next in view."""
        self._start_afresh()
        self._settings = settings
        self._restoring = settings is not None
        if self.isVisible():
            self._open_stored_case()

    def _present_settings(self) -> MapsSettings:
        controls = self.controls
        assert self._maps.controller.opened
        return MapsSettings(
            case=self._maps.controller.opened.snapshot(),
            scan=controls.scan.value,
            phase_axis=controls.axis.value,
            acceleration=controls.acceleration.value(),
            tolerance_percent=controls.tolerance.value(),
            parameter=controls.parameter.value,
            region=controls.region.value or _ALL_TISSUE,
            sweeping=self.sweeping,
        )

    def _open_stored_case(self) -> None:
        if not (self._restoring and (stored := self._settings)):
            return
        self._restoring = False
        controller = self._maps.controller

        def resume() -> None:
            controls = self.controls
            self._follow_scans()
            controls.scan.select(stored.scan)
            self._offer_axes()
            controls.axis.select(stored.phase_axis)
            self._start_afresh()
            controls.region.select(stored.region)
            controls.parameter.offer({stored.parameter: stored.parameter} if stored.parameter else {})
            controls.acceleration.setValue(stored.acceleration)
            controls.tolerance.setValue(stored.tolerance_percent)
            self.questions.setCurrentIndex(int(stored.sweeping))
            self.run()

        if controller.opened and controller.opened.workspace.requests == stored.case.requests:
            resume()
        else:
            opening = partial(open_stored, stored.case.model_copy(deep=True), controller.library, silent)
            self._maps.files.open_subject(opening, "", resume)

    def _follow_scans(self) -> None:
        """Results go as soon as the scans or their settings change, so that none is read as the new ones'."""
        opened = self._maps.controller.opened
        scans = opened.exams if opened else []
        _offer(self.controls.scan, {index: scan.title for index, scan in enumerate(scans)})
        if scans != self._exams:
            self._exams = list(scans)
            self._view.cursor = None
            self._start_afresh()

    def _follow_masks(self) -> None:
        if self.isVisible():
            if self.judge:
                self.judge.use(self._images.masks.present)
            self._show()

    def _offer_axes(self) -> None:
        series = self._series()
        across = Plane.of(series, self._view).axes[0]
        _offer(
            self.controls.axis, {axis: f"{'↔' if axis == across else '↕'} {series.grid[axis]} lines" for axis in (0, 1)}
        )

    def _series(self) -> Volume:
        opened = self._maps.controller.opened
        assert opened
        return opened.images.volumes[self._exams[self.controls.scan.value].request.exam.main]

    def _start_afresh(self) -> None:
        self._jobs.long.cancel(_JOB)
        self.judge = None
        if self._exams:
            self._offer_axes()
            request = self._exams[self.controls.scan.value].request
            axis = self.controls.axis.value
            self.judge = MapsJudge(
                partial(self._maps.controller.library.case, request), axis, self._series().grid[axis]
            )
            self.judge.use(self._images.masks.present)
        self._show()

    def _show(self) -> None:
        controls = self.controls
        opened = self._maps.controller.opened
        full = self.full
        controls.show_question(self.sweeping)
        controls.run.setEnabled(bool(self.judge))
        controls.parameter.setEnabled(bool(full))
        on_this_day = opened and self._exams and opened.images.has_regions(self._series())
        regions = opened.editor.regions.names if opened and on_this_day else {}
        had_choice = controls.region.count() > 1
        _offer(controls.region, regions | {_ALL_TISSUE: "All fitted tissue"})
        if not had_choice:
            controls.region.setCurrentIndex(0)
        if full:
            names = {name: name for name in mask_tables.shown_names(full)}
            _offer(controls.parameter, names if self.sweeping else names | {_IMAGE: "Image"})
        controls.detail.setEnabled(controls.parameter.value != _IMAGE)
        set_or_hide(controls.warnings, "\n\n".join(full.warnings if full else []))
        controls.notes.setText("\n\n".join(self._notes()))
        self._pages.setCurrentIndex(int(self.sweeping and bool(full)))
        self.answer.setText(self._show_speeds() if self.sweeping else self._show_board())

    def _notes(self) -> list[str]:
        if not (judge := self.judge):
            return []
        return [*judge.notes, *judge.scan.caveats, SAME_SCAN_NOTE] if judge.scan else judge.notes

    def captions(self) -> list[str]:
        return [self.answer.text(), *(self.full.record.captions() if self.full else []), *self._notes()]

    def _show_board(self) -> str:
        if not (self.judge and (full := self.full)):
            self._show_hint("Compare masks shows what a faster acquisition would do to this scan's maps.")
            return ""
        masked = self.judge.masked
        if self.controls.parameter.value == _IMAGE:
            rows = mask_tables.image_layers(full, masked)
        else:
            rows = mask_tables.layers(full, masked, self.parameter, self.controls.detail.value)
        bounds = tissue_bounds(full.reference.data)
        self.board.show_columns(
            [Scene(full.reference, layers, self._view, bounds) for layers in rows],
            [np.ones((1, 1), bool), *(result.lines for result in masked)],
            mask_tables.table(full, masked, self.parameter),
        )
        return mask_tables.recommendation(full, masked, self.parameter) if masked else ""

    def _show_speeds(self) -> str:
        self.errors = []
        if not (self.judge and (full := self.full)):
            self._show_hint("Draw a region in Maps. Try each speed then shows how fast its values hold.")
            return ""
        tolerance = self.controls.tolerance.value()
        region = self.controls.region.currentText()
        try:
            self.errors = acceleration.region_errors(full, self.judge.trials, self.parameter, self._inside(full))
            answer = acceleration.answer(self.errors, region, self.parameter, tolerance) if self.errors else ""
        except InputError as error:
            answer = str(error)
        self.plots.show_errors(self.errors, tolerance, mask_colours([mask.name for mask in self._images.masks.present]))
        return answer

    def _show_hint(self, hint: str) -> None:
        self.board.hint = hint if self.judge else "Open a fully sampled fingerprinting scan in Maps first."
        self.board.show_columns([], [], [])

    def _inside(self, full: Maps) -> np.ndarray:
        opened = self._maps.controller.opened
        if not opened or (region := self.controls.region.value) == _ALL_TISSUE:
            return np.ones(full.reference.grid, bool)
        return np.equal(opened.editor.regions.carried(opened.reference, full.reference).labels, region)


def _offer(combo: Combo, options: dict[Any, str]) -> None:
    """The choice stays, if it is still among them."""
    chosen = combo.value
    combo.offer(options)
    combo.select(chosen)
