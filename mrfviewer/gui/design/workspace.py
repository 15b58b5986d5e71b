"""The k-space design workspace: named masks, judged by images or by maps, and kept as one design."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from PyQt6.QtCore import pyqtSignal
from PyQt6.QtGui import QShowEvent
from PyQt6.QtWidgets import QLineEdit, QMenu, QStackedWidget, QWidget

from mrfviewer.gui import dialogs
from mrfviewer.gui.actions import Action
from mrfviewer.gui.design.exports import Exports
from mrfviewer.gui.design.files import DesignFiles
from mrfviewer.gui.design.maps.panel import MapsJudgePanel
from mrfviewer.gui.design.panel import DesignPanel
from mrfviewer.gui.design.strip import IMAGES, MAPS, Strip
from mrfviewer.gui.host import Host
from mrfviewer.gui.jobs import Jobs
from mrfviewer.gui.widgets import column, make
from mrfviewer.io.raw.masks import is_mask_file
from mrfviewer.sampling.files import DESIGN_SUFFIXES
from mrfviewer.workspace.design.masks import MAX_NAME, NamedMask, NamedMasks
from mrfviewer.workspace.design.stored import Design, StoredMask


class DesignWorkspace(QWidget):
    status = pyqtSignal(str)
    menus_changed = pyqtSignal()
    gestures = (
        ("Drag over k-space", "Use the tool; the right button erases"),
        ("Wheel", "Zoom; over maps, change the slice"),
        ("Click a map", "Read a voxel in every map"),
        ("Double-click a name", "Rename the mask"),
    )

    def __init__(self, jobs: Jobs) -> None:
        super().__init__()
        self._jobs = jobs
        self.strip = Strip()
        self.images = DesignPanel(jobs)
        self.files = DesignFiles(jobs, self, self.snapshot, self._restore)
        self._pages = QStackedWidget()
        self._pages.addWidget(self.images)
        self.setLayout(layout := column(self.strip, self._pages, growing=self._pages, margins=(0, 0, 0, 0)))
        layout.setSpacing(0)

    def attach(self, window: Host) -> None:
        self._window = window
        self.maps = MapsJudgePanel(self._jobs, self.images, window.maps)
        self._pages.addWidget(self.maps)
        self.exports = Exports(self._jobs, self.images, self.maps, self.status.emit)
        for source in (self.images, self.files):
            source.status.connect(self.status)
        for panel in (self.images, self.maps):
            panel.worked.connect(lambda: self.files.mark(unsaved=True))
        self.images.masks_changed.connect(self._show_names)
        strip = self.strip
        strip.judges.idClicked.connect(self.judge_by)
        strip.names.currentChanged.connect(lambda index: self.images.select(self._listed[index]))
        strip.names.tabBarDoubleClicked.connect(self._rename)
        strip.save.clicked.connect(lambda: self.files.save())
        strip.masks_menu.aboutToShow.connect(lambda: _fill(strip.masks_menu, self._mask_actions()))
        strip.export_menu.aboutToShow.connect(lambda: _fill(strip.export_menu, self._export_actions(every_mask=True)))

    def showEvent(self, event: QShowEvent | None) -> None:
        if not (self.images.problem or self.images.loading):
            self.images.open_demo()

    @property
    def by_maps(self) -> bool:
        return self._pages.currentIndex() == MAPS

    def judge_by(self, judge: int) -> None:
        if button := self.strip.judges.button(judge):
            button.setChecked(True)
        self._pages.setCurrentIndex(judge)
        self._show_names()
        self.menus_changed.emit()

    def menu_actions(self) -> list[Action]:
        run = self.maps.controls.run
        of_maps = [Action("Edit", "Judge the masks", run.click, "Ctrl+Return", run.toolTip())]
        return [
            Action("File", "Open a design…", self._choose_design, "Ctrl+Shift+O", "Masks that you saved earlier."),
            Action("File", "Save the design", self.files.save, "Ctrl+S", self.strip.save.toolTip()),
            Action("File", "Save the design as…", lambda: self.files.save(elsewhere=True), "Ctrl+Shift+S"),
            *(of_maps if self.by_maps else self.images.menu_actions()),
            Action("File", "-", print),
            *self._export_actions(),
            Action("Edit", "-", print),
            *self._mask_actions(),
        ]

    def _mask_actions(self) -> list[Action]:
        return [
            Action("Edit", "Import masks…", self._choose_masks, "Ctrl+I", "From .npy, .mat, .cfl, .csv or .seq files."),
            Action("Edit", "Copy this mask", self._copy, "Ctrl+D", "Keep it as it is, and go on with a copy."),
            Action("Edit", "New empty mask", self._new, "Ctrl+N", "To paint or optimise beside the others."),
            Action("Edit", "Rename this mask…", self._rename, "F2"),
            Action("Edit", "Remove this mask", self._remove),
        ]

    def _export_actions(self, every_mask: bool = False) -> list[Action]:
        return self.exports.of_maps(every_mask) if self.by_maps else self.exports.of_images()

    def open(self, paths: list[Path]) -> None:
        """A design, masks to add, or else images or scans to judge them on."""
        if designs := [path for path in paths if path.suffix.lower() == Design.suffix]:
            self.files.open_document(designs[0])
        elif self.images.problem and all(is_mask_file(path) or path.suffix.lower() == ".seq" for path in paths):
            self._import(paths)
        elif self.by_maps:
            self._window.show_workspace("Maps").open(paths)
        else:
            self.images.open(paths)

    def may_close(self) -> bool:
        return self.files.may_drop()

    def snapshot(self) -> Design | None:
        images = self.images
        if not images.problem:
            return None
        return Design(
            sources=images.problem.sources,
            masks=[StoredMask.of(mask) for mask in images.whole_masks()],
            selected=images.masks.selected.name,
            budget=images.controls.lines.value(),
            repetition_ms=images.controls.repetition.value(),
            judged_by="maps" if self.by_maps else "images",
            maps=self.maps.settings(),
        )

    def _restore(self, design: Design, then: Callable[[], None]) -> None:
        def restored() -> None:
            self.images.controls.repetition.setValue(design.repetition_ms)
            self.images.controls.lines.setValue(design.budget)
            self.judge_by(MAPS if design.judged_by == "maps" else IMAGES)
            self.maps.restore(design.maps)
            then()

        self.images.restore(
            design.sources, NamedMasks([each.mask() for each in design.masks], design.selected), restored
        )

    @property
    def _listed(self) -> list[NamedMask]:
        return self.images.masks.present if self.by_maps else self.images.masks.editable

    @property
    def _selected(self) -> NamedMask:
        return self.images.masks.selected if self.by_maps else self.images.masks.current

    def _show_names(self) -> None:
        self.strip.show_masks([mask.name for mask in self._listed], self._selected.name)

    def _choose_design(self) -> None:
        if path := dialogs.choose_file(self, "Open a design", f"Designs (*{Design.suffix})"):
            self.files.open_document(path)

    def _choose_masks(self) -> None:
        kinds = f"Masks ({' '.join('*' + suffix for suffix in DESIGN_SUFFIXES)})"
        self._import(dialogs.choose_files(self, "Import masks", kinds))

    def _import(self, paths: list[Path]) -> None:
        for path in paths:
            (self.maps if self.by_maps else self.images).import_mask(path)

    def _new(self) -> None:
        self.judge_by(IMAGES)
        self.images.add_mask("Mask")

    def _copy(self) -> None:
        self.images.finish_revealing()
        mask = self._selected
        self.images.add_mask(mask.name, replace(mask.draft, by_hand=True), mask.frames)

    def _rename(self) -> None:
        mask = self._selected
        field = make(QLineEdit, text=mask.name, maxLength=MAX_NAME, toolTip="Its name in pictures, tables and files.")
        field.selectAll()
        if self.images.problem and dialogs.confirmed(self, "Rename the mask", field):
            self.images.change_masks(lambda masks: masks.rename(mask, field.text()))

    def _remove(self) -> None:
        mask = self._selected
        is_empty = not mask.draft.lines and mask.frames is None
        agreed = is_empty or dialogs.agrees(self, f"Remove {mask.name}? This cannot be undone.")
        if agreed and mask in self.images.masks.all:
            self.images.change_masks(lambda masks: masks.remove(mask))


def _fill(menu: QMenu, actions: list[Action]) -> None:
    menu.clear()
    for declared in actions:
        action = menu.addAction(declared.text.replace("&", "&&"), declared.run)
        assert action
        action.setToolTip(declared.tip)
