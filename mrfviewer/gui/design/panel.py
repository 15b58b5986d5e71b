"""The mask design workspace: draw a mask, design one, and see what it does."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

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
from mrfviewer.io.protocols.pulseq_export import ExportSettings
from mrfviewer.io.raw.masks import MASK_SUFFIXES, is_mask_file
from mrfviewer.io.raw.slices import SLICE_SUFFIXES
from mrfviewer.sampling.draft import Draft, History
from mrfviewer.sampling.files import StoredDesign, export_suffixes, load_design, save_design
from mrfviewer.sampling.problem import DesignProblem, Sources
from mrfviewer.sampling.scanner import DEMO

_IMAGE_FILTER = f"Images or k-space ({' '.join('*' + suffix for suffix in SLICE_SUFFIXES)})"
_FORMATS = {".npy": "NumPy", ".mat": "MATLAB", ".cfl": "BART", ".csv": "Ranked table", ".seq": "Pulseq sequence"}
_ANIMATION_MS = 2500
_ANIMATION_STEPS = 64


class DesignPanel(QWidget):
    status = pyqtSignal(str)

    def __init__(self, jobs: Jobs) -> None:
        super().__init__()
        self._jobs = jobs
        self.problem: DesignProblem | None = None
        self.history = History()
        self._exported: set[frozenset[int]] = set()
        self._brush: Callable[[Draft, list[int]], Draft] = Draft.paint
        self._stroke_began = self.history.current
        self._coming: list[int] = []
        self._found: list[list[int]] = []
        self._searching = False
        self._per_step = 1
        self._animation = make(QTimer, parent=self, timeout=self._reveal_line)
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
            (controls.import_mask, self._choose_import, "File", "Import mask…", ""),
            (controls.export_mask, self._choose_export, "File", "Export mask…", "Ctrl+E"),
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
        for canvas in self.display.canvases:
            canvas.stroked.connect(self._stroke)
            canvas.hovered.connect(self.status)

    def menu_actions(self) -> list[Action]:
        return [*self._actions, Action("File", "Open the demo", self.open_demo, tip="Slices of a simulated head.")]

    @property
    def draft(self) -> Draft:
        return self.history.current

    def open(self, paths: list[Path]) -> None:
        """Train on these files, and test on other slices of them. A lone mask file is imported."""
        if self.problem and len(paths) == 1 and is_mask_file(paths[0]):
            self.import_mask(paths[0])
        else:
            self._load(Sources(paths, self.controls.kind.value))

    def open_demo(self) -> None:
        self._load(Sources(plane="sagittal", phase_axis=1, kind=self.controls.kind.value, scanner=DEMO))

    def may_close(self) -> bool:
        """Whether the mask may be dropped; asks if it was made by hand and not exported."""
        if not (self.draft.by_hand and self.draft.lines) or frozenset(self.draft.lines) in self._exported:
            return True
        buttons = dialogs.Answer
        question = "The mask you drew has not been exported. Save it?"
        answer = dialogs.ask(self, question, buttons.Save | buttons.Discard | buttons.Cancel)
        return answer == buttons.Discard or (answer == buttons.Save and self._choose_export(closing=True))

    def hideEvent(self, event: QHideEvent | None) -> None:
        """A hidden panel starts no more jobs, so that the workspace in view does not wait for them."""
        self._animation.stop()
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

    def _load(self, sources: Sources, lines: list[int] | None = None) -> None:
        def ended(message: str | None) -> None:
            if self.problem:
                self.controls.show_problem(self.problem)
            if message:
                self._jobs.long.failed.emit(message)

        def work(progress: Progress) -> DesignProblem:
            progress("Reading the images", 0.0)
            return DesignProblem(sources, progress)

        self._jobs.long.submit("design-load", work, lambda problem: self._adopt(problem, lines), ended)

    def _adopt(self, problem: DesignProblem, lines: list[int] | None) -> None:
        """A mask outlives a change of images as long as it has the same candidates to choose from."""
        fits = self.problem is not None and self.problem.candidates.matches(problem.candidates)
        if not fits and not self.may_close():
            return
        self._stop()
        self.problem = problem
        if not fits:
            self.history = History()
        with QSignalBlocker(self.controls.shown):
            self.controls.shown.setRange(0, len(problem.test.images) - 1)
            self.controls.shown.setValue(len(problem.test.images) // 2)
        self.display.show_problem(problem, self.controls.shown.value())
        self.controls.set_candidates(problem.candidates)
        self._show_draft()
        if lines:
            self._take_imported(lines)
        elif not self.draft.by_hand:
            self.optimise()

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
        self._show_draft()

    def _undo_or_redo(self, step: Callable[[History], None]) -> None:
        self._stop()
        step(self.history)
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

    def optimise(self) -> None:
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
        self._reveal_line()

    def _reveal_line(self) -> None:
        self.history.record(replace(self.draft, lines=(*self.draft.lines, *self._coming[: self._per_step])), merge=True)
        del self._coming[: self._per_step]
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
        if self.problem:
            self.display.refresh(self.problem, self.draft.lines, self.controls.shown.value())

    def _show_buttons(self) -> None:
        action = "Pause" if self._animation.isActive() else "Resume" if self._coming else "Optimise"
        size = self.problem.candidates.size if self.problem else 0
        self.controls.show_mask(self.history, size, "Stop" if self._searching else action)

    def _choose_import(self) -> None:
        kinds = f"Masks ({' '.join('*' + suffix for suffix in MASK_SUFFIXES)})"
        if path := dialogs.choose_file(self, "Import a mask", kinds):
            self.import_mask(path)

    def import_mask(self, path: Path) -> None:
        if not (problem := self.problem):
            return

        def read(progress: Progress) -> StoredDesign:
            stored = load_design(path, problem.candidates)
            if stored.chosen is None:
                noun = problem.candidates.noun
                raise InputError(f"{path.name} is not made of the panel's {noun}; `mrfviewer compare` can score it.")
            return stored

        def take(stored: StoredDesign) -> None:
            if stored.candidates == problem.candidates:
                self._take_imported(stored.chosen or [])
            else:
                self._load(replace(problem.sources, phase_axis=stored.candidates.phase_axis), stored.chosen)

        self._jobs.long.submit("design-load", read, take)

    def _take_imported(self, lines: list[int]) -> None:
        self._exported.add(frozenset(lines))
        self.controls.lines.setValue(len(lines))
        self._edit(Draft(tuple(lines), by_hand=True))

    def _choose_export(self, closing: bool = False) -> bool:
        """When `closing`, only the formats that can be imported again are offered."""
        if not self.problem:
            return False
        suffixes = MASK_SUFFIXES if closing else export_suffixes(type(self.problem.candidates))
        path = dialogs.choose_target(self, "Export the mask", "mask", {each: _FORMATS[each] for each in suffixes})
        return path is not None and self.export_mask(path)

    def export_mask(self, path: Path) -> bool:
        """Whether the file is written, or, if it is a sequence, under way."""
        if not (problem := self.problem):
            return False
        lines = self.draft.lines
        scan = ExportSettings(tr_ms=self.controls.repetition.value())
        save = partial(save_design, path, problem.candidates, lines, problem.training.bart_axes, scan)
        done = f"Exported {len(lines)} {problem.candidates.noun} to {path.name}"
        if path.suffix.lower() == ".seq":
            done += f": a gradient echo with {scan.pixel_mm:g} mm pixels and a TR of {scan.tr_ms:g} ms."
            self._jobs.long.submit(("design-export", path), lambda _: save(), lambda _: self.status.emit(done))
            return True
        try:
            save()
        except InputError as error:
            self._jobs.long.failed.emit(str(error))
            return False
        self._exported.add(frozenset(lines))
        self.status.emit(done + ".")
        return True
