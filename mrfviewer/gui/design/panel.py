"""Judging by images: draw a mask, design one, and see what it does."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PyQt6.QtCore import QSignalBlocker, QTimer, pyqtSignal
from PyQt6.QtGui import QHideEvent, QShowEvent
from PyQt6.QtWidgets import QWidget

from mrfviewer.core.errors import InputError
from mrfviewer.core.progress import Progress
from mrfviewer.gui import dialogs
from mrfviewer.gui.actions import Action
from mrfviewer.gui.design.controls import ERASE, LOCK, Controls
from mrfviewer.gui.design.display import Display
from mrfviewer.gui.jobs import Jobs
from mrfviewer.gui.widgets import make, row
from mrfviewer.io.raw.slices import SLICE_SUFFIXES
from mrfviewer.io.tables import read_table
from mrfviewer.sampling.draft import Draft, History
from mrfviewer.sampling.files import StoredDesign, load_design
from mrfviewer.sampling.problem import DesignProblem, Sources
from mrfviewer.sampling.scanner import DEMO
from mrfviewer.workspace.design.masks import NamedMask, NamedMasks

_IMAGE_FILTER = f"Images or k-space ({' '.join('*' + suffix for suffix in SLICE_SUFFIXES)})"
_ANIMATION_MS = 2500
_ANIMATION_STEPS = 64


class DesignPanel(QWidget):
    status = pyqtSignal(str)
    masks_changed = pyqtSignal()
    # Something that the user would miss changed.
    worked = pyqtSignal()

    def __init__(self, jobs: Jobs) -> None:
        super().__init__()
        self._jobs = jobs
        self.problem: DesignProblem | None = None
        self.masks = NamedMasks()
        self.loading = False
        self._brush: Callable[[Draft, list[int]], Draft] = Draft.paint
        self._stroke_began = self.history.current
        self._coming: list[int] = []
        self._found: list[list[int]] = []
        self._searching = False
        self._is_work = False
        self._per_step = 1
        self._animation = make(QTimer, parent=self, timeout=lambda: self._reveal(self._per_step))
        self.controls = Controls()
        self.display = Display(jobs.quick)
        self.setLayout(row(self.controls, self.display, growing=self.display, margins=(10, 4, 4, 4)))
        self._connect()
        self._show_draft()

    def _connect(self) -> None:
        controls = self.controls
        commands = (
            (controls.open_training, self._choose_training, "File", "Open training images…", "Ctrl+O"),
            (controls.open_test, self._choose_test, "File", "Open test images…", ""),
            (controls.undo, partial(self._undo_or_redo, History.undo), "Edit", "Undo", "Ctrl+Z"),
            (controls.redo, partial(self._undo_or_redo, History.redo), "Edit", "Redo", "Ctrl+Shift+Z"),
            (controls.suggest, self.suggest, "Edit", "Suggest next", "N"),
            (controls.optimise, self.optimise, "Edit", "Optimise or pause", "Ctrl+Return"),
        )
        self._actions = []
        for button, run, menu, text, shortcut in commands:
            button.clicked.connect(lambda _, run=run: run())
            self._actions.append(Action(menu, text, button.click, shortcut, button.toolTip()))
        controls.clear.clicked.connect(lambda: self._edit(self.draft.erase(self.draft.lines)))
        controls.plane.activated.connect(lambda: self._reload(plane=controls.plane.value))
        controls.kind.activated.connect(lambda: self._reload(kind=controls.kind.value))
        controls.axis.activated.connect(lambda: self._reload(phase_axis=controls.axis.value))
        controls.scanner_chosen.connect(lambda scanner: self._reload(scanner=scanner))
        controls.shown.valueChanged.connect(self._show_draft)
        controls.lines.valueChanged.connect(self._stop)
        controls.lines.valueChanged.connect(self._show_buttons)
        for field in (controls.lines, controls.acceleration, controls.scan_time, controls.repetition):
            field.valueChanged.connect(lambda _, field=field: self.worked.emit() if field.hasFocus() else None)
        for canvas in self.display.canvases:
            canvas.stroked.connect(self._stroke)
            canvas.hovered.connect(self.status)

    def menu_actions(self) -> list[Action]:
        return [*self._actions, Action("File", "Open the demo", self.open_demo, tip="Slices of a simulated head.")]

    @property
    def history(self) -> History:
        return self.masks.current.history

    @property
    def draft(self) -> Draft:
        return self.history.current

    def open(self, paths: list[Path]) -> None:
        """Train on these files, and test on other slices of them."""
        self._load(Sources([path.absolute() for path in paths], self.controls.kind.value))

    def open_demo(self) -> None:
        self._load(Sources(plane="sagittal", phase_axis=1, kind=self.controls.kind.value, scanner=DEMO))

    def restore(self, sources: Sources, masks: NamedMasks, then: Callable[[], None]) -> None:
        """The present masks stay until the images have been read."""
        self._load(sources, then, masks)

    def change_masks(self, change: Callable[[NamedMasks], None]) -> None:
        self.finish_revealing()
        self._stop()
        change(self.masks)
        self._show_draft()
        self.worked.emit()

    def add_mask(self, name: str, draft: Draft | None = None, frames: np.ndarray | None = None) -> None:
        if self.problem:
            self.change_masks(lambda masks: masks.add(name, draft, frames))

    def select(self, mask: NamedMask) -> None:
        """The budget follows the mask."""
        self.finish_revealing()
        self._stop()
        self.masks.select(mask)
        self.controls.lines.setValue(len(self.draft.lines) or self.controls.lines.value())
        self._show_draft()

    def whole_masks(self) -> list[NamedMask]:
        """All masks, with the lines of a design that are still to be revealed."""
        current = self.masks.current
        whole = replace(current, history=History(replace(self.draft, lines=(*self.draft.lines, *self._coming))))
        return [whole if mask is current else mask for mask in self.masks.all]

    def finish_revealing(self) -> None:
        if self._animation.isActive():
            self._reveal(len(self._coming))

    def hideEvent(self, event: QHideEvent | None) -> None:
        """A hidden panel starts no more jobs, so that the workspace in view does not wait for them."""
        self.finish_revealing()
        self.display.stop()

    def showEvent(self, event: QShowEvent | None) -> None:
        self._show_draft()

    def _choose_training(self) -> None:
        if paths := dialogs.choose_files(self, "Training images", _IMAGE_FILTER):
            self.open(paths)

    def _choose_test(self) -> None:
        if paths := dialogs.choose_files(self, "Test images", _IMAGE_FILTER):
            self._reload(test_files=paths)

    def _reload(self, **changes: Any) -> None:
        if self.problem:
            self._load(replace(self.problem.sources, **changes))

    def _load(self, sources: Sources, then: Callable[[], None] | None = None, masks: NamedMasks | None = None) -> None:
        """Unless something else is to happen `then`, a mask that nobody has shaped is designed for the new images."""

        def arrived(problem: DesignProblem) -> None:
            is_first = self.problem is None
            self._adopt(problem, masks or self.masks)
            if then:
                then()
                return
            # The demo's first mask is nobody's work.
            is_work = bool(sources.files) or not is_first
            if is_work:
                self.worked.emit()
            if not self.draft.by_hand:
                self.optimise(is_work)

        def ended(message: str | None) -> None:
            self.loading = False
            if self.problem:
                self.controls.show_problem(self.problem)
            if message:
                self._jobs.long.failed.emit(message)

        def work(progress: Progress) -> DesignProblem:
            progress("Reading the images", 0.0)
            return DesignProblem(sources, progress)

        self.loading = True
        self._jobs.long.submit("design-load", work, arrived, ended)

    def _adopt(self, problem: DesignProblem, masks: NamedMasks) -> None:
        self.finish_revealing()
        self._stop()
        self.problem = problem
        self.masks = masks
        masks.use(problem.candidates)
        with QSignalBlocker(self.controls.shown):
            self.controls.shown.setRange(0, len(problem.test.images) - 1)
            self.controls.shown.setValue(len(problem.test.images) // 2)
        self.display.show_problem(problem, self.controls.shown.value())
        self.controls.set_candidates(problem.candidates)
        self._show_draft()

    def _stroke(self, lines: list[int], begins: bool, right_button: bool) -> None:
        if begins:
            tool = ERASE if right_button else self.controls.tools.checkedId()
            lock = Draft.unlock if lines[0] in self.draft.locked else Draft.lock
            self._brush = {ERASE: Draft.erase, LOCK: lock}.get(tool, Draft.paint)
            self._stop()
            self._stroke_began = self.draft
        self._edit(self._brush(self.draft, lines), merge=self.draft is not self._stroke_began)

    def _edit(self, draft: Draft, merge: bool = False) -> None:
        self._stop()
        if draft != self.draft:
            self.history.record(draft, merge)
            self.worked.emit()
        self._show_draft()

    def _undo_or_redo(self, step: Callable[[History], None]) -> None:
        self._stop()
        step(self.history)
        self.worked.emit()
        self._show_draft()

    def suggest(self) -> None:
        if not (problem := self.problem):
            return
        draft = self.draft

        def add(lines: list[int]) -> None:
            self._edit(replace(draft, lines=tuple(lines)))
            self.status.emit(f"Added {problem.candidates.describe(lines[-1])}.")

        self._stop()
        self.display.pause()
        count = len(draft.lines) + 1
        self._jobs.quick.submit("design-suggest", lambda _: problem.designer.extend(draft.lines, count), add)

    def optimise(self, is_work: bool = True) -> None:
        """Design the mask and reveal it in order; or stop the search with its best so far, or pause, or resume."""
        if self._searching:
            self._jobs.long.cancel("design-optimise")
        elif self._animation.isActive():
            self._animation.stop()
        elif self._coming:
            self._animation.start()
        elif problem := self.problem:
            kept = [line for line in self.draft.lines if line in self.draft.locked]
            budget = self.controls.lines.value()
            self._searching = True
            self._is_work = is_work
            self._found = []
            self.display.pause()
            work = partial(problem.designer.improvements, budget, kept)
            self._jobs.long.submit("design-optimise", work, self._found.append, self._search_ended)
        self._show_buttons()

    def _search_ended(self, message: str | None) -> None:
        self._searching = False
        if message:
            self._jobs.long.failed.emit(message)
        if self._found:
            self._animate(self._found[-1])
        elif self.isVisible():
            self._show_draft()

    def _animate(self, lines: list[int]) -> None:
        locked = self.draft.locked
        self.history.record(Draft(tuple(lines[: len(locked)]), locked, by_hand=bool(locked)))
        self._coming = lines[len(locked) :]
        self._per_step = -(-len(lines) // _ANIMATION_STEPS)
        self._animation.start(_ANIMATION_MS * self._per_step // max(len(lines), 16))
        self._reveal(self._per_step if self.isVisible() else len(self._coming))
        if self._is_work:
            self.worked.emit()

    def _reveal(self, count: int) -> None:
        self.history.record(replace(self.draft, lines=(*self.draft.lines, *self._coming[:count])), merge=True)
        del self._coming[:count]
        if not self._coming:
            self._animation.stop()
        self._show_draft()

    def _stop(self) -> None:
        """Drop designs and suggestions under way, which a change has made stale."""
        self._animation.stop()
        self._coming = []
        self._found = []
        self._jobs.long.cancel("design-optimise")
        self._jobs.quick.cancel("design-suggest")

    def _show_draft(self) -> None:
        self.display.mask_view.show_draft(self.draft)
        self._show_buttons()
        if self.problem and self.isVisible():
            self.display.refresh(self.masks, self.controls.shown.value())
        self.masks_changed.emit()

    def _show_buttons(self) -> None:
        action = "Pause" if self._animation.isActive() else "Resume" if self._coming else "Optimise"
        size = self.problem.candidates.size if self.problem else 0
        self.controls.show_mask(self.history, size, "Stop" if self._searching else action)

    def import_mask(self, path: Path) -> None:
        """As a new mask, beside the others."""
        if not (problem := self.problem):
            return

        def read(progress: Progress) -> tuple[StoredDesign, bool]:
            stored = load_design(path, problem.candidates)
            if stored.chosen is None:
                noun = problem.candidates.noun
                raise InputError(f"{path.name} is not made of the panel's {noun}; `mrfviewer compare` can score it.")
            return stored, path.suffix.lower() == ".csv" and "rank" in read_table(path).header

        def take(found: tuple[StoredDesign, bool]) -> None:
            stored, ranked = found

            def add() -> None:
                self.add_mask(path.stem, Draft(tuple(stored.chosen or ()), by_hand=True, ranked=ranked))
                self.controls.lines.setValue(len(self.draft.lines))

            if self.problem and stored.candidates == self.problem.candidates:
                add()
            else:
                self._load(replace(problem.sources, phase_axis=stored.candidates.phase_axis), add)

        self._jobs.long.submit(("design-import", path), read, take)
