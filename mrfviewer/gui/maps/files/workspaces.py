"""Opening files and workspaces in Maps."""

from collections.abc import Callable
from pathlib import Path

from PyQt6.QtCore import pyqtSignal
from PyQt6.QtWidgets import QWidget

from mrfviewer.core.progress import Progress
from mrfviewer.gui.documents import DocumentFiles
from mrfviewer.gui.maps.controller import Controller
from mrfviewer.gui.maps.questions import answer, voxel_size
from mrfviewer.gui.recent import add_recent
from mrfviewer.io.images.answers import remember
from mrfviewer.mapping.library import Unanswered
from mrfviewer.mapping.request import ImageFile
from mrfviewer.study.sources import Source, names_a_study, study_among
from mrfviewer.workspace.demo import demo_scans
from mrfviewer.workspace.joining import FurtherQuestion
from mrfviewer.workspace.opened import OpenWorkspace
from mrfviewer.workspace.opening import open_files, open_or_add, open_stored
from mrfviewer.workspace.sorting import Answers
from mrfviewer.workspace.stored import DESIGN_SUFFIX, SUFFIX, Workspace

Question = Unanswered | FurtherQuestion
Opening = Callable[[Answers, Progress], OpenWorkspace | Source]


class WorkspaceFiles(DocumentFiles[Workspace]):
    kind = Workspace
    usual_name = "case"
    unsaved_question = "This case has unsaved regions, pins or settings. Save them?"
    # What was to be opened is a study: its files, or the `Source` that was found in its folder.
    study_found = pyqtSignal(object)
    design_found = pyqtSignal(list)
    # The open case is about to be closed.
    leaving = pyqtSignal()

    def __init__(self, controller: Controller, parent: QWidget) -> None:
        super().__init__(controller.jobs, parent)
        self.controller = controller
        self._title = ""
        self.status.connect(controller.status)
        controller.worked.connect(lambda: self.mark(unsaved=True))

    def open(self, paths: list[Path], add: bool | None = None) -> None:
        """Unless `add` says, files join the open case; but scans to fit start a new one, so subjects never mix."""
        if workspaces := [path for path in paths if path.suffix.lower() == SUFFIX]:
            self.open_document(workspaces[0])
            return
        if any(path.suffix.lower() == DESIGN_SUFFIX for path in paths):
            self.design_found.emit(paths)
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
        """An exam of the open study, or the case that a design was judged on."""

        def named() -> None:
            self._title = title
            self.mark(unsaved=False)
            then()

        self._begin(lambda answers, progress: opening(), then=named)

    def mark_saved(self) -> None:
        """The study has taken the work."""
        self.mark(unsaved=False)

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

    def open_document(self, path: Path, recovered: bool = False) -> None:
        if not (found := self.read(path)):
            return
        workspace, moved = found

        def opening(answers: Answers, progress: Progress) -> OpenWorkspace:
            return open_stored(workspace, self.controller.library, progress)

        if recovered:
            self._begin(opening, then=lambda: self.adopt_recovered(path))
        else:
            self._begin(opening, path, [path], lambda: self.mark(unsaved=moved))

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
                self.mark(unsaved=self.unsaved or bool(self.path))
            elif self.may_drop():
                outcome.continues = None
                outcome.take_work_over()
                self.path = path
                self._title = ""
                add_recent(recent or [])
                controller.show(outcome)
                self.mark(unsaved=False)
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

    def snapshot(self) -> Workspace | None:
        return self.controller.opened.snapshot() if self.controller.opened else None

    def title(self) -> str:
        if not (opened := self.controller.opened):
            return ""
        return self.path.name if self.path else self._title or opened.reference.name

    def may_drop(self) -> bool:
        self.leaving.emit()
        return super().may_drop()
