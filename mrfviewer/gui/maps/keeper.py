"""Opening, saving and recovering cases, so that no work is lost."""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from PyQt6.QtCore import QLockFile, QObject, QTimer, pyqtSignal
from PyQt6.QtWidgets import QWidget

from mrfviewer.core.caching import state_folder
from mrfviewer.core.errors import InputError
from mrfviewer.core.progress import Progress
from mrfviewer.gui.dialogs import Answer, ask, choose_file, choose_folder, choose_target
from mrfviewer.gui.maps.questions import answer
from mrfviewer.gui.maps.session import Session
from mrfviewer.io.atomic import atomic
from mrfviewer.mapping.regions import load_regions
from mrfviewer.study.demo import demo_folder, demo_scans
from mrfviewer.study.reading import Reading, open_files
from mrfviewer.study.scan_files import ScanFiles, Unanswered
from mrfviewer.study.sorting import Answers, sort_files
from mrfviewer.study.workspace import SUFFIX, Workspace, load_workspace, relocated, save_workspace

AUTOSAVE_MS = 1500
_RECENT = 6

Opening = Callable[[Answers, Progress], Reading]


class Keeper(QObject):
    title_changed = pyqtSignal(str, bool)

    def __init__(self, session: Session, parent: QWidget) -> None:
        super().__init__(parent)
        self.session, self._parent = session, parent
        self.path: Path | None = None
        self.unsaved = False
        self._recovery = state_folder() / "recovery" / f"{uuid4().hex}{SUFFIX}"
        self._lock = _lock_of(self._recovery)
        self._timer = QTimer(self)
        self._timer.setSingleShot(True)
        self._timer.timeout.connect(self._autosave)
        session.worked.connect(lambda: self._mark(unsaved=True))

    def open(self, paths: list[Path], add: bool | None = None) -> None:
        """Unless `add` says, files join the open case; but scans to fit start a new one, so subjects never mix."""
        library, current = self.session.library, self.session.reading
        if workspaces := [path for path in paths if path.suffix.lower() == SUFFIX]:
            self.open_workspace(workspaces[0])
            return
        base = current.snapshot() if current and add is not False and (add or not current.workspace.is_demo) else None

        def opening(answers: Answers, progress: Progress) -> Reading:
            if current and base:
                grown = sort_files(paths, base, library, answers)[0]
                fresh = [scan for scan in grown.scans[len(base.scans) :] if not set(scan.images) & set(base.images)]
                if add or not fresh:
                    return open_files(paths, base, library, answers, current)
            return open_files(paths, Workspace(), library, answers)

        self._begin(opening, None, paths)

    def open_demo(self) -> None:
        self._begin(
            lambda answers, progress: open_files(demo_scans(progress), Workspace(), self.session.library, answers)
        )

    def open_subject(self, files: Callable[[], ScanFiles], regions: Path | None) -> None:
        """Another subject, looked at as this one is."""
        view = self.session.view.model_copy(deep=True)

        def opening(answers: Answers, progress: Progress) -> Reading:
            reading = Reading(Workspace(scans=[files()], view=view), self.session.library)
            reading.imported = [load_regions(regions, reading.reference)] if regions else []
            reading.take_work_over()
            return reading

        self._begin(opening)

    def open_workspace(self, path: Path, recovered: bool = False) -> None:
        try:
            workspace = load_workspace(path)
        except InputError as error:
            self.session.jobs.long.failed.emit(str(error))
            return
        moved = False
        while missing := [file for file in workspace.paths if not file.exists() and file.parent != demo_folder()]:
            old, question = missing[0], f"{missing[0].name} is not in {missing[0].parent}. Show where it is now?"
            if ask(self._parent, question, Answer.Yes | Answer.Cancel) != Answer.Yes:
                return
            if not (new := (choose_file if old.suffix else choose_folder)(self._parent, f"Where is {old.name}?")):
                return
            workspace, moved = relocated(workspace, old, new), True

        def opening(answers: Answers, progress: Progress) -> Reading:
            if workspace.is_demo:
                demo_scans(progress)
            return Reading(workspace, self.session.library)

        def then() -> None:
            self._mark(unsaved=moved or recovered)
            if recovered:
                self._autosave(then=lambda: path.unlink(missing_ok=True))

        self._begin(opening, None if recovered else path, [] if recovered else [path], then)

    def _begin(
        self,
        opening: Opening,
        path: Path | None = None,
        recent: list[Path] | None = None,
        then: Callable[[], None] = lambda: None,
        answers: Answers | None = None,
    ) -> None:
        session, given = self.session, answers or Answers()
        interrupted = bool(session.fitting)

        def work(progress: Progress) -> Reading | Unanswered:
            progress("Opening", 0)
            try:
                return opening(given, progress)
            except Unanswered as unanswered:
                return unanswered

        def arrived(outcome: Reading | Unanswered) -> None:
            if isinstance(outcome, Unanswered):
                if answer(self._parent, outcome, given):
                    self._begin(opening, path, recent, then, given)
            elif outcome.continues is not None and outcome.continues is session.reading:
                outcome.take_work_over()
                session.show(outcome)
                self._mark(unsaved=self.unsaved or bool(self.path))
            elif self.may_drop():
                self.path = path
                self._remember(recent or [])
                session.show(outcome)
                self._mark(unsaved=False)
                then()

        def ended(message: str | None) -> None:
            if message:
                session.jobs.long.failed.emit(message)
                if interrupted:
                    session.fit()
            session.redraw.emit()

        session.stop_fits()
        session.jobs.long.submit("open", work, arrived, ended)
        session.redraw.emit()

    def save(self, elsewhere: bool = False) -> bool:
        if not self.session.reading:
            return False
        path = None if elsewhere else self.path
        if not (
            path := path or choose_target(self._parent, "Save the workspace", f"case{SUFFIX}", {SUFFIX: "Workspace"})
        ):
            return False
        try:
            save_workspace(self.session.reading.snapshot(), path)
        except InputError as error:
            self.session.jobs.long.failed.emit(str(error))
            return False
        self.path = path
        self._remember([path])
        self._mark(unsaved=False)
        self.session.status.emit(f"Saved {path.name}.")
        return True

    def may_drop(self) -> bool:
        if not self.unsaved:
            return True
        chosen = ask(
            self._parent,
            "This case has unsaved regions, pins or settings. Save them?",
            Answer.Save | Answer.Discard | Answer.Cancel,
        )
        return chosen == Answer.Discard or (chosen == Answer.Save and self.save())

    def offer_recovery(self) -> bool:
        """Whether work that a crash left behind is being opened."""
        for file in sorted(self._recovery.parent.glob(f"*{SUFFIX}"), key=lambda each: -each.stat().st_mtime):
            if file != self._recovery and (lock := _lock_of(file)).tryLock(0):
                lock.unlock()
                chosen = ask(
                    self._parent,
                    "mrfviewer ended with unsaved work. Open it?",
                    Answer.Open | Answer.Discard | Answer.Ignore,
                )
                if chosen == Answer.Open:
                    self.open_workspace(file, recovered=True)
                    return True
                if chosen == Answer.Discard:
                    file.unlink()
        return False

    def close(self) -> None:
        self._timer.stop()
        self._recovery.unlink(missing_ok=True)
        self._lock.unlock()

    def recent(self) -> list[list[Path]]:
        with suppress(OSError, ValueError, TypeError):
            return [
                [Path(name) for name in entry] for entry in json.loads((state_folder() / "recent.json").read_bytes())
            ]
        return []

    def _remember(self, paths: list[Path]) -> None:
        if entry := [path.absolute() for path in paths]:
            entries = [entry, *(each for each in self.recent() if each != entry)][:_RECENT]
            with suppress(InputError), atomic(state_folder() / "recent.json") as target:
                target.write_text(json.dumps(entries, default=str))

    def _mark(self, unsaved: bool) -> None:
        self.unsaved = unsaved
        if not unsaved:
            self._timer.stop()
            self.session.jobs.quick.submit("autosave", lambda _: self._recovery.unlink(missing_ok=True), lambda _: None)
        elif not self._timer.isActive():
            self._timer.start(AUTOSAVE_MS)
        if reading := self.session.reading:
            self.title_changed.emit(self.path.name if self.path else reading.reference.name, unsaved)

    def _autosave(self, then: Callable[[], None] = lambda: None) -> None:
        if self.session.reading:
            snapshot = self.session.reading.snapshot()
            with suppress(OSError):
                self._recovery.parent.mkdir(parents=True, exist_ok=True)
            if not self._lock.isLocked():
                self._lock.tryLock(0)
            self.session.jobs.quick.submit(
                "autosave",
                lambda _: save_workspace(snapshot, self._recovery, relative=False),
                lambda _: then(),
                lambda message: self.session.status.emit(f"Autosave failed. {message}") if message else None,
            )


def _lock_of(recovery: Path) -> QLockFile:
    """Held while the window that owns the file runs, however long that is."""
    lock = QLockFile(f"{recovery}.lock")
    lock.setStaleLockTime(0)
    return lock
