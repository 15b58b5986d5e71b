"""Opening, saving and recovering workspaces, so that no work is lost."""

from collections.abc import Callable
from datetime import datetime
from pathlib import Path

from PyQt6.QtCore import QObject, pyqtSignal
from PyQt6.QtWidgets import QWidget

from mrfviewer.core.errors import InputError
from mrfviewer.core.progress import Progress
from mrfviewer.gui.dialogs import Answer, ask, choose_file, choose_folder, choose_target
from mrfviewer.gui.maps.controller import Controller
from mrfviewer.gui.maps.files.recent import add_recent
from mrfviewer.gui.maps.files.recovery import Recovery
from mrfviewer.gui.maps.questions import answer, voxel_size
from mrfviewer.io.images.answers import remember
from mrfviewer.mapping.library import Unanswered
from mrfviewer.mapping.request import ImageFile
from mrfviewer.study.sources import Source, names_a_study, study_among
from mrfviewer.workspace.demo import demo_folder, demo_scans
from mrfviewer.workspace.joining import FurtherQuestion
from mrfviewer.workspace.opened import OpenWorkspace
from mrfviewer.workspace.opening import open_files, open_or_add, open_stored
from mrfviewer.workspace.sorting import Answers
from mrfviewer.workspace.stored import SUFFIX, Workspace, load_workspace, relocated, save_workspace

Question = Unanswered | FurtherQuestion
Opening = Callable[[Answers, Progress], OpenWorkspace | Source]


class WorkspaceFiles(QObject):
    title_changed = pyqtSignal(str, bool)
    # What was to be opened is a study: its files, or the `Source` that was found in its folder.
    study_found = pyqtSignal(object)
    # The open case is about to be closed.
    leaving = pyqtSignal()

    def __init__(self, controller: Controller, parent: QWidget) -> None:
        super().__init__(parent)
        self.controller = controller
        self._parent = parent
        self.path: Path | None = None
        self.unsaved = False
        self._title = ""
        self._recovery = Recovery(controller)
        controller.worked.connect(lambda: self._mark(unsaved=True))

    def open(self, paths: list[Path], add: bool | None = None) -> None:
        """Unless `add` says, files join the open case; but scans to fit start a new one, so subjects never mix."""
        if workspaces := [path for path in paths if path.suffix.lower() == SUFFIX]:
            self.open_workspace(workspaces[0])
            return
        if not add and names_a_study(paths):
            self.study_found.emit(paths)
            return
        library = self.controller.library
        current = self.controller.opened
        joining = add if add is not None else current and not current.workspace.is_demo
        base = current.snapshot() if current and joining else None

        def opening(answers: Answers, progress: Progress) -> OpenWorkspace | Source:
            if not (add or answers.choices) and (source := study_among(paths, progress)):
                return source
            if not (current and base):
                return open_files(paths, Workspace(), library, answers)
            if add:
                return open_files(paths, base, library, answers, current)
            return open_or_add(paths, current, base, library, answers)

        self._begin(opening, None, paths)

    def open_demo(self, raw: bool = False) -> None:
        library = self.controller.library
        self._begin(lambda answers, progress: open_files(demo_scans(progress, raw), Workspace(), library, answers))

    def open_subject(self, opening: Callable[[], OpenWorkspace], title: str, then: Callable[[], None]) -> None:
        """An exam of the open study."""

        def named() -> None:
            self._title = title
            self._mark(unsaved=False)
            then()

        self._begin(lambda answers, progress: opening(), then=named)

    def mark_saved(self) -> None:
        """The study has taken the work."""
        self._mark(unsaved=False)

    def set_voxel_size(self) -> None:
        """For the images on the reference's grid. The answer is remembered with their files."""
        current = self.controller.opened
        if not (current and (text := voxel_size(self._parent, current.reference.spacing_mm))):
            return

        def resized(file: ImageFile) -> ImageFile:
            if file.path in current.workspace.maps or not current.images.volumes[file].shares_grid(current.reference):
                return file
            choices = file.choices.changed(voxel_size_mm=text)
            # The size holds for the whole file, whichever frame this exam reads.
            remember(file.path, choices.changed(frame=None))
            return ImageFile(path=file.path, choices=choices)

        workspace = current.snapshot().with_images(resized)
        self._begin(lambda answers, progress: OpenWorkspace(workspace, self.controller.library, current))

    def open_workspace(self, path: Path, recovered: bool = False) -> None:
        try:
            workspace = load_workspace(path)
        except InputError as error:
            self.controller.jobs.long.failed.emit(str(error))
            return
        moved = False
        while missing := [file for file in workspace.paths if not file.exists() and file.parent != demo_folder()]:
            old = missing[0]
            question = f"{old.name} is not in {old.parent}. Show where it is now?"
            if ask(self._parent, question, Answer.Yes | Answer.Cancel) != Answer.Yes:
                return
            if not (new := (choose_file if old.suffix else choose_folder)(self._parent, f"Where is {old.name}?")):
                return
            workspace = relocated(workspace, old, new)
            moved = True

        def opening(answers: Answers, progress: Progress) -> OpenWorkspace:
            return open_stored(workspace, self.controller.library, progress)

        def adopt_recovered() -> None:
            self._mark(unsaved=True)
            self._recovery.save(then=lambda: path.unlink(missing_ok=True))

        if recovered:
            self._begin(opening, then=adopt_recovered)
        else:
            self._begin(opening, path, [path], lambda: self._mark(unsaved=moved))

    def _begin(
        self,
        opening: Opening,
        path: Path | None = None,
        recent: list[Path] | None = None,
        then: Callable[[], None] = lambda: None,
        answers: Answers | None = None,
        interrupted: bool = False,
    ) -> None:
        controller = self.controller
        given = answers or Answers()
        interrupted = interrupted or bool(controller.fitting)

        def work(progress: Progress) -> OpenWorkspace | Source | Question:
            progress("Opening", 0)
            try:
                return opening(given, progress)
            except (Unanswered, FurtherQuestion) as question:
                return question

        def arrived(outcome: OpenWorkspace | Source | Question) -> None:
            if isinstance(outcome, Source):
                self.study_found.emit(outcome)
                if interrupted:
                    controller.fit()
            elif isinstance(outcome, Question):
                if answer(self._parent, outcome, given):
                    self._begin(opening, path, recent, then, given, interrupted)
                elif interrupted:
                    controller.fit()
            elif outcome.continues is not None and outcome.continues is controller.opened:
                outcome.take_work_over()
                controller.show(outcome)
                self._mark(unsaved=self.unsaved or bool(self.path))
            elif self.may_drop():
                outcome.continues = None
                outcome.take_work_over()
                self.path = path
                self._title = ""
                add_recent(recent or [])
                controller.show(outcome)
                self._mark(unsaved=False)
                then()
            elif interrupted:
                controller.fit()

        def ended(message: str | None) -> None:
            if message:
                controller.jobs.long.failed.emit(message)
                if interrupted:
                    controller.fit()
            controller.redraw.emit()

        controller.stop_fits()
        controller.jobs.long.submit("open", work, arrived, ended)
        controller.redraw.emit()

    def save(self, elsewhere: bool = False) -> bool:
        if not self.controller.opened:
            return False
        path = None if elsewhere else self.path
        path = path or choose_target(self._parent, "Save the workspace", f"case{SUFFIX}", {SUFFIX: "Workspace"})
        if not path:
            return False
        try:
            save_workspace(self.controller.opened.snapshot(), path)
        except InputError as error:
            self.controller.jobs.long.failed.emit(str(error))
            return False
        self.path = path
        add_recent([path])
        self._mark(unsaved=False)
        self.controller.status.emit(f"Saved {path.name}.")
        return True

    def may_drop(self) -> bool:
        self.leaving.emit()
        if not self.unsaved:
            return True
        question = "This case has unsaved regions, pins or settings. Save them?"
        chosen = ask(self._parent, question, Answer.Save | Answer.Discard | Answer.Cancel)
        return chosen == Answer.Discard or (chosen == Answer.Save and self.save())

    def offer_recovery(self, instead_of_files: bool) -> bool:
        """Whether work that a crash left behind is being opened."""
        for file in self._recovery.left_behind():
            when = datetime.fromtimestamp(file.stat().st_mtime).strftime("%d %B at %H:%M")
            question = f"mrfviewer ended with unsaved work on {when}. Open it"
            question += " in place of the files that you gave?" if instead_of_files else "?"
            question += "\n\nIgnore keeps it for next time."
            chosen = ask(self._parent, question, Answer.Open | Answer.Discard | Answer.Ignore)
            if chosen == Answer.Open:
                self.open_workspace(file, recovered=True)
                return True
            if chosen == Answer.Discard:
                file.unlink(missing_ok=True)
        return False

    def autosave_now(self) -> None:
        if self.unsaved:
            self._recovery.save()

    def close(self) -> None:
        self._recovery.close()

    def _mark(self, unsaved: bool) -> None:
        self.unsaved = unsaved
        if unsaved:
            self._recovery.save_soon()
        else:
            self._recovery.discard()
        if opened := self.controller.opened:
            self.title_changed.emit(self.path.name if self.path else self._title or opened.reference.name, unsaved)
