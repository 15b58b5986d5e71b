"""The Mask to maps workspace: what undersampling the open scan would do to its maps."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PyQt6.QtCore import pyqtSignal
from PyQt6.QtGui import QShowEvent
from PyQt6.QtWidgets import QDoubleSpinBox, QWidget

from mrfviewer.core.progress import Progress
from mrfviewer.core.volume import Volume
from mrfviewer.figures.scene import Scene
from mrfviewer.gui.actions import Action
from mrfviewer.gui.dialogs import Combo, button, choose_folder
from mrfviewer.gui.host import Host
from mrfviewer.gui.jobs import Jobs
from mrfviewer.gui.mask_maps.board import Board
from mrfviewer.gui.theme import label
from mrfviewer.gui.widgets import form, make, row
from mrfviewer.kspace.lines import scaled_lines
from mrfviewer.planning import mask_tables as results
from mrfviewer.planning.full_scan import FullScan
from mrfviewer.planning.mask_maps import SAME_SCAN_NOTE, MaskedMaps, compare_masks, holds_centre
from mrfviewer.render.planes import Plane
from mrfviewer.render.view import View
from mrfviewer.results.layers import tissue_bounds
from mrfviewer.results.maps import Maps
from mrfviewer.sampling.candidates import Lines
from mrfviewer.workspace.exams import OpenExam

_JOB = "mask to maps"
_DETAILS = {"error": "Error", "width": "90 % width", "confidence": "Confidence"}


class MaskMapsPanel(QWidget):
    status = pyqtSignal(str)
    gestures = (("Click", "Read a voxel in every map"), ("Wheel, ↑ ↓", "Change the slice"))

    def __init__(self, jobs: Jobs) -> None:
        super().__init__()
        self._jobs = jobs
        self._view = View()
        self.full: Maps | None = None
        self.masked: list[MaskedMaps] = []
        self._exams: list[OpenExam] = []
        self.scan = Combo({}, "Which of the scans open in Maps to undersample.", self._clear)
        self.axis = Combo({}, "The direction in which lines are left out.", self._clear)
        self.acceleration = make(QDoubleSpinBox, decimals=1, minimum=1, maximum=32, value=4, suffix=" ×")
        self.acceleration.setToolTip("How many times fewer lines each frame samples.")
        self.parameter = Combo({}, "The map to compare.", self._show)
        self.detail = Combo(_DETAILS, "What the lower row shows. The error is against all samples.", self._show)
        self.compare = button("Compare masks", "Undersample with each mask, reconstruct and fit.", self.run, "primary")
        self.export = button("Export…", "Write every mask's maps and its lines to a folder.", self._choose_output)
        self.notes = label("", "warning", wrap=True)
        self.board = Board()
        self._lay_out()

    def attach(self, window: Host) -> None:
        self._window = window
        window.maps.controller.maps_changed.connect(self._follow_scans)
        self._follow_scans()
        self._clear()

    def menu_actions(self) -> list[Action]:
        buttons = (("File", self.export, "Ctrl+E"), ("Fit", self.compare, "Ctrl+Return"))
        return [Action(menu, each.text(), each.click, key, each.toolTip()) for menu, each, key in buttons]

    def open(self, paths: list[Path]) -> None:
        self._window.show_workspace("Maps").open(paths)

    def showEvent(self, event: QShowEvent | None) -> None:
        """The maps keep the sides that the user has chosen in Maps."""
        sides = self._window.maps.controller.view.model_dump(include={"radiological", "quadruped", "orientation"})
        self._view = self._view.model_copy(update=sides)
        self._show()

    def run(self) -> None:
        if self.scan.value is None:
            return
        library = self._window.maps.controller.library
        request = self._exams[self.scan.value].request
        axis = self.axis.value
        acceleration = self.acceleration.value()
        own, about_own = self._own_lines(self._series.grid[axis])

        def work(progress: Progress) -> Iterator[FullScan | MaskedMaps]:
            yield (scan := FullScan(library.case(request), axis, progress))
            yield from compare_masks(scan, acceleration, None if own is None else {"Your mask": own}, progress=progress)

        def arrived(result: FullScan | MaskedMaps) -> None:
            if isinstance(result, MaskedMaps):
                self.masked.append(result)
            else:
                self.full = result.maps
                self.masked = []
                self.parameter.offer({name: name for name in results.shown_names(result.maps)})
                notes = [*result.maps.record.captions(), *result.caveats, SAME_SCAN_NOTE, about_own]
                self.notes.setText("\n\n".join(filter(None, notes)))
            self._show()

        self._jobs.long.submit(_JOB, work, arrived)

    def export_to(self, folder: Path) -> None:
        if full := self.full:
            masked = list(self.masked)
            self._jobs.long.submit(
                (_JOB, folder),
                lambda progress: results.save(full, masked, folder, progress),
                lambda _: self.status.emit(f"Wrote the maps and the masks to {folder}."),
            )

    @property
    def _series(self) -> Volume:
        opened = self._window.maps.controller.opened
        assert opened
        return opened.images.volumes[self._exams[self.scan.value].request.exam.main]

    def _lay_out(self) -> None:
        side = make(QWidget, minimumWidth=230, maximumWidth=230)
        fields = ("Scan", self.scan), ("Phase encode", self.axis), ("Acceleration", self.acceleration)
        undersample = label("UNDERSAMPLE", "heading"), *fields, self.compare
        show = label("SHOW", "heading"), ("Map", self.parameter), ("Below it", self.detail), self.export
        form(side, *undersample, *show, self.notes).setContentsMargins(0, 0, 0, 0)
        self.setLayout(row(side, self.board, growing=self.board))

    def _own_lines(self, rows: int) -> tuple[np.ndarray | None, str]:
        """The mask in Mask design, scaled to `rows` lines, and what to say of it."""
        design = self._window.panels.get("Mask design")
        if not (design and design.problem and design.draft.lines and isinstance(design.problem.candidates, Lines)):
            return None, "To compare a mask of your own, make one of lines in Mask design."
        size = design.problem.candidates.size
        lines = scaled_lines(np.isin(np.arange(size), design.draft.lines), rows)
        if not holds_centre(lines):
            return None, "Your mask is left out, because it misses the centre of k-space."
        return lines, f"Your mask is scaled from {size} lines to this scan's {rows}." if size != rows else ""

    def _follow_scans(self) -> None:
        """Results go as soon as the scans or their settings change, so that none is read as the new ones'."""
        opened = self._window.maps.controller.opened
        scans = opened.exams if opened else []
        self.scan.offer({index: scan.title for index, scan in enumerate(scans)})
        if scans != self._exams:
            self._exams = list(scans)
            self._view.cursor = None
            self._clear()

    def _clear(self, _: object = None) -> None:
        self._jobs.long.cancel(_JOB)
        self.full = None
        self.masked = []
        self.notes.clear()
        self._show()

    def _show(self, _: object = None) -> None:
        if self._exams:
            series = self._series
            across = Plane.of(series, self._view).axes[0]
            self.axis.offer({axis: f"{'↔' if axis == across else '↕'} {series.grid[axis]} lines" for axis in (0, 1)})
        self.compare.setEnabled(bool(self._exams))
        self.export.setEnabled(bool(self.masked))
        self.parameter.setEnabled(bool(self.full))
        self.board.scenes = []
        self.board.hint = (
            "Compare masks shows what a faster acquisition would do to this scan's maps."
            if self._exams
            else "Open a fully sampled fingerprinting scan in Maps first."
        )
        if full := self.full:
            rows = results.layers(full, self.masked, self.parameter.value, self.detail.value)
            bounds = tissue_bounds(full.reference.data)
            self.board.scenes = [Scene(full.reference, layers, self._view, bounds) for layers in rows]
            self.board.masks = [np.ones((1, 1), bool), *(result.lines for result in self.masked)]
            self.board.scores = results.table(full, self.masked, self.parameter.value)
        self.board.update()

    def _choose_output(self) -> None:
        if folder := choose_folder(self, "The folder for the maps and the masks"):
            self.export_to(folder)
