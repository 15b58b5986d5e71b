"""Background work: one lane for long jobs, one for clicks and brush strokes, and one for a study's batch."""

from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

from PyQt6.QtCore import QObject, Qt, pyqtSignal

from mrfviewer.core.errors import Cancelled, InputError
from mrfviewer.core.progress import Progress
from mrfviewer.gui.wording import in_window

# Work takes a progress callback. If it is a generator, each value that it yields is a result.
Work = Callable[[Progress], Any]


@dataclass(eq=False)
class _Job:
    on_result: Callable[[Any], None]
    on_end: Callable[[str | None], None] | None
    stopped: bool = False


class Lane(QObject):
    """Runs jobs one at a time. A job replaces the one with the same key, whose results are then dropped."""

    progressed = pyqtSignal(str, float)
    idle = pyqtSignal()
    failed = pyqtSignal(str)
    _posted = pyqtSignal(object)

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self._pool = ThreadPoolExecutor(1)
        self._closed = False
        self._jobs: dict[Hashable, _Job] = {}
        self._posted.connect(self._deliver, Qt.ConnectionType.QueuedConnection)

    @property
    def busy(self) -> bool:
        return bool(self._jobs)

    def submit(
        self,
        key: Hashable,
        work: Work,
        on_result: Callable[[Any], None],
        on_end: Callable[[str | None], None] | None = None,
    ) -> None:
        """Both callbacks run on the window's thread.

        `on_end` gets None when the work finished or was cancelled, or the message for bad input. Without it,
        that message goes to `failed`. A job that is replaced calls neither.
        """
        if key in self._jobs:
            self._jobs[key].stopped = True
        self._jobs[key] = job = _Job(on_result, on_end)
        if not self._closed:
            self._pool.submit(self._run, key, job, work)

    def cancel(self, key: Hashable | None = None) -> None:
        """Stop one job, or all of them."""
        for each, job in list(self._jobs.items()):
            if key is None or key == each:
                self._end(each, job, None)

    def close(self) -> None:
        """Stop all work, without callbacks, and wait for its thread."""
        self._closed = True
        while self._jobs:
            self._jobs.popitem()[1].stopped = True
        self._pool.shutdown(cancel_futures=True)

    def _run(self, key: Hashable, job: _Job, work: Work) -> None:
        def post(function: Callable[..., None], *arguments: Any) -> None:
            if job.stopped:
                raise Cancelled
            self._posted.emit((job, partial(function, *arguments)))

        failure = None
        try:
            if not job.stopped:
                outcome = work(partial(post, self.progressed.emit))
                for result in outcome if hasattr(outcome, "__next__") else [outcome]:
                    post(job.on_result, result)
        except Cancelled:
            pass
        except Exception as error:
            failure = error
        self._posted.emit((job, partial(self._end, key, job, failure)))

    def _deliver(self, post: tuple[_Job, Callable[[], None]]) -> None:
        job, call = post
        if not job.stopped:
            call()

    def _end(self, key: Hashable, job: _Job, failure: Exception | None) -> None:
        job.stopped = True
        if self._jobs.get(key) is job:
            del self._jobs[key]
        if not self._jobs:
            self.idle.emit()
        message = failure.worded(in_window) if isinstance(failure, InputError) else None
        if job.on_end:
            job.on_end(message)
        elif message:
            self.failed.emit(message)
        if failure and message is None:
            raise failure


class Jobs(QObject):
    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.long = Lane(self)
        self.quick = Lane(self)
        self.study = Lane(self)

    @property
    def busy(self) -> bool:
        return self.long.busy or self.quick.busy or self.study.busy

    def close(self) -> None:
        self.quick.close()
        self.long.close()
        self.study.close()
