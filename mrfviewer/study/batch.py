"""A whole study, subject by subject."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from threading import Event, Lock

from filelock import FileLock, Timeout

from mrfviewer.core.errors import Cancelled, InputError
from mrfviewer.core.parallel import stream, thread_count
from mrfviewer.core.progress import Progress, silent
from mrfviewer.study.cluster import on_cluster
from mrfviewer.study.stored_plan import save_plan
from mrfviewer.study.subject import Outcome, Plan, process
from mrfviewer.study.summaries.derivatives import check_tables, describe_dataset, write_summaries
from mrfviewer.study.table import Subject

# Subjects are fitted side by side, one to a core, while their scans together stay below this.
SIDE_BY_SIDE_BYTES = 2**31
_STAGE = "Subjects"


def batch(
    subjects: Sequence[Subject],
    plan: Plan,
    progress: Progress = silent,
    scheduler: str | None = None,
    known: Iterable[Outcome] = (),
) -> Generator[Outcome, None, None]:
    """Yield each subject's outcome, then write the study's tables and its contact sheets.

    To stop, close the generator or raise `Cancelled` from `progress`, which is called from any thread, one at a
    time. Finished subjects are kept for the next run. With a Dask `scheduler`, outcomes come in any order.
    Subjects whose outcomes are `known` are passed over, and only enter the tables.
    """
    if not subjects:
        raise InputError("The study has no exam to fit.")
    plan = replace(plan, output=plan.output.absolute())
    ready = plan.with_source_read()
    check_tables(subjects, plan.output)
    describe_dataset(plan.output)
    outcomes = {each.subject.prefix: each for each in known}
    waiting = [each for each in subjects if each.prefix not in outcomes]
    lock = Lock()

    def report(stage: str = _STAGE, fraction: float | None = None) -> None:
        with lock:
            progress(stage, len(outcomes) / len(subjects) if fraction is None else fraction)

    running = on_cluster(waiting, ready, scheduler, report) if scheduler else _here(waiting, ready, report)
    with _alone_in(plan.output, progress), closing(running):
        report()
        save_plan(plan, subjects)
        for outcome in running:
            outcomes[outcome.subject.prefix] = outcome
            yield outcome
            report()
        write_summaries([outcomes[each.prefix] for each in subjects], plan.output, progress)


@contextmanager
def _alone_in(folder: Path, progress: Progress) -> Iterator[None]:
    """A second batch waits for the first. The system frees the lock of one that is killed."""
    lock = FileLock(folder / ".batch.lock", thread_local=False)
    while not lock.is_locked:
        try:
            lock.acquire(timeout=0.2)
        except Timeout:
            progress("Waiting for another batch in this folder", 0)
        except (OSError, NotImplementedError):
            break  # Some network drives have no locks.
    try:
        yield
    finally:
        lock.release()


def _here(subjects: Sequence[Subject], plan: Plan, report: Callable[..., None]) -> Generator[Outcome, None, None]:
    stopped = Event()

    def stoppable(stage: str, fraction: float) -> None:
        if stopped.is_set():
            raise Cancelled
        report()

    # The first fit has all the cores, and leaves its model in the cache for the others.
    waiting = iter(subjects)
    size = 0
    for subject in waiting:
        outcome = process(subject, plan, stoppable if size else report)
        yield outcome
        size = outcome.input_bytes or size
        if size and size * thread_count() <= SIDE_BY_SIDE_BYTES:
            break
    results = stream(lambda subject: process(subject, plan, stoppable), list(waiting))
    try:
        for outcome in results:
            yield outcome
    finally:
        stopped.set()
        results.close()  # type: ignore[attr-defined]
