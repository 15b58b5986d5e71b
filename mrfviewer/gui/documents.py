"""Saving and recovering a workspace's document, so that no work is lost."""

from datetime import datetime
from pathlib import Path
from typing import Generic, TypeVar

from PyQt6.QtCore import QObject, pyqtSignal
from PyQt6.QtWidgets import QWidget

from mrfviewer.core.errors import InputError
from mrfviewer.gui.dialogs import Answer, ask, choose_file, choose_folder, choose_target
from mrfviewer.gui.jobs import Jobs
from mrfviewer.gui.recent import add_recent
from mrfviewer.gui.recovery import Recovery, left_behind
from mrfviewer.workspace.demo import demo_folder
from mrfviewer.workspace.documents import Document

Stored = TypeVar("Stored", bound=Document)


class DocumentFiles(QObject, Generic[Stored]):
    """Each kind of document says how to take its `snapshot`, how to `open_document`, and what it is called."""

    title_changed = pyqtSignal()
    status = pyqtSignal(str)
    kind: type[Stored]
    usual_name: str
    unsaved_question: str
    lost_work = "unsaved work"

    def __init__(self, jobs: Jobs, parent: QWidget) -> None:
        super().__init__(parent)
        self._jobs = jobs
        self._parent = parent
        self.path: Path | None = None
        self.unsaved = False
        self._recovery = Recovery(self, jobs.quick, self.kind.suffix, self.snapshot, self.status.emit)

    def snapshot(self) -> Stored | None:
        raise NotImplementedError

    def open_document(self, path: Path, recovered: bool = False) -> None:
        raise NotImplementedError

    def title(self) -> str:
        """Empty while nothing is open."""
        raise NotImplementedError

    def read(self, path: Path) -> tuple[Stored, bool] | None:
        """The document, and whether the user had to show where its files have moved. None if it cannot be opened."""
        try:
            document = self.kind.load(path)
        except InputError as error:
            self._jobs.long.failed.emit(str(error))
            return None
        moved = False
        while missing := [file for file in document.paths if not file.exists() and file.parent != demo_folder()]:
            old = missing[0]
            question = f"{old.name} is not in {old.parent}. Show where it is now?"
            if ask(self._parent, question, Answer.Yes | Answer.Cancel) != Answer.Yes:
                return None
            if not (new := (choose_file if old.suffix else choose_folder)(self._parent, f"Where is {old.name}?")):
                return None
            document = document.relocated(old, new)
            moved = True
        return document, moved

    def save(self, elsewhere: bool = False) -> bool:
        if not (document := self.snapshot()):
            return False
        noun = self.kind.noun
        kinds = {self.kind.suffix: noun.capitalize()}
        path = None if elsewhere else self.path
        path = path or choose_target(self._parent, f"Save the {noun}", self.usual_name + self.kind.suffix, kinds)
        if not path:
            return False
        try:
            document.save(path)
        except InputError as error:
            self._jobs.long.failed.emit(str(error))
            return False
        self.path = path
        add_recent([path])
        self.mark(unsaved=False)
        self.status.emit(f"Saved {path.name}.")
        return True

    def may_drop(self) -> bool:
        if not self.unsaved:
            return True
        chosen = ask(self._parent, self.unsaved_question, Answer.Save | Answer.Discard | Answer.Cancel)
        return chosen == Answer.Discard or (chosen == Answer.Save and self.save())

    def offer_recovery(self, instead_of_files: bool) -> bool:
        """Whether work that a crash left behind is being opened."""
        for file in left_behind(self.kind.suffix):
            when = datetime.fromtimestamp(file.stat().st_mtime).strftime("%d %B at %H:%M")
            question = f"mrfviewer ended with {self.lost_work} on {when}. Open it"
            question += " in place of the files that you gave?" if instead_of_files else "?"
            question += "\n\nIgnore keeps it for next time."
            chosen = ask(self._parent, question, Answer.Open | Answer.Discard | Answer.Ignore)
            if chosen == Answer.Open:
                self.open_document(file, recovered=True)
                return True
            if chosen == Answer.Discard:
                file.unlink(missing_ok=True)
        return False

    def adopt_recovered(self, path: Path) -> None:
        """The old copy goes only once this window has its own."""
        self.mark(unsaved=True)
        self._recovery.save(then=lambda: path.unlink(missing_ok=True))

    def autosave_now(self) -> None:
        if self.unsaved:
            self._recovery.save()

    def close(self) -> None:
        self._recovery.close()

    def mark(self, unsaved: bool) -> None:
        self.unsaved = unsaved
        if unsaved:
            self._recovery.save_soon()
        else:
            self._recovery.discard()
        self.title_changed.emit()
