"""A copy of unsaved work that outlasts a crash."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from PyQt6.QtCore import QLockFile, QObject

from mrfviewer.core.caching import state_folder
from mrfviewer.gui.jobs import Lane
from mrfviewer.gui.widgets import one_shot
from mrfviewer.workspace.documents import Document

AUTOSAVE_MS = 1500


class Recovery:
    def __init__(
        self,
        parent: QObject,
        lane: Lane,
        suffix: str,
        snapshot: Callable[[], Document | None],
        say: Callable[[str], None],
    ) -> None:
        self._lane = lane
        self._snapshot = snapshot
        self._say = say
        self._file = state_folder() / "recovery" / f"{uuid4().hex}{suffix}"
        self._lock = _lock_of(self._file)
        self._timer = one_shot(parent, self.save)

    def save_soon(self) -> None:
        if not self._timer.isActive():
            self._timer.start(AUTOSAVE_MS)

    def save(self, then: Callable[[], None] = lambda: None) -> None:
        if not (snapshot := self._snapshot()):
            return
        with suppress(OSError):
            self._file.parent.mkdir(parents=True, exist_ok=True)
        if not self._lock.isLocked():
            self._lock.tryLock(0)
        self._lane.submit(
            self._file,
            lambda _: snapshot.save(self._file, relative=False),
            lambda _: then(),
            lambda message: self._say(f"Autosave failed. {message}") if message else None,
        )

    def discard(self) -> None:
        """On the lane that saves, so that no save comes after it."""
        self._timer.stop()
        self._lane.submit(self._file, lambda _: self._remove(), lambda _: None)

    def close(self) -> None:
        self._timer.stop()
        self._remove()
        self._lock.unlock()

    def _remove(self) -> None:
        with suppress(OSError):
            self._file.unlink()


def left_behind(suffix: str) -> list[Path]:
    """The copies whose windows no longer run, newest first."""
    found = []
    for file in (state_folder() / "recovery").glob(f"*{suffix}"):
        if (lock := _lock_of(file)).tryLock(0):
            lock.unlock()
            found.append(file)
    return sorted(found, key=lambda file: -file.stat().st_mtime)


def _lock_of(recovery: Path) -> QLockFile:
    """Held while the window that owns the file runs, however long that is."""
    lock = QLockFile(f"{recovery}.lock")
    lock.setStaleLockTime(0)
    return lock
