"""A whole study, subject by subject."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from threading import Event, Lock

from mrfviewer.core.errors import Cancelled
from mrfviewer.core.parallel import stream, thread_count
from mrfviewer.core.progress import Progress, silent
from mrfviewer.study.derivatives import describe_dataset, write_summaries
from mrfviewer.study.subject import Outcome, Plan, process
from mrfviewer.study.table import Subject

# Subjects are fitted side by side, one to a core, while their scans together stay below this.
SIDE_BY_SIDE_BYTES = 2**31
_STAGE = "Subjects"


def batch(
    subjects: Sequence[Subject], plan: Plan, progress: Progress = silent, scheduler: str | None = None
) -> Iterator[Outcome]:
    """Yield each subject's outcome, then write the study's tables and its contact sheet.

    To stop, close the generator or raise `Cancelled` from `progress`, which is called from any thread, one at a
    time. Finished subjects are kept for the next run. With a Dask `scheduler`, outcomes come in any order.
    """
    plan = replace(plan, output=plan.output.absolute())
    describe_dataset(plan.output)
    outcomes: dict[str, Outcome] = {}
    lock = Lock()

    def report(stage: str = _STAGE, fraction: float | None = None) -> None:
        with lock:
            progress(stage, len(outcomes) / len(subjects) if fraction is None else fraction)

    if scheduler:
        from mrfviewer.study.cluster import on_cluster

        running = on_cluster(subjects, plan, scheduler, report)
    else:
        running = _here(subjects, plan, report)
    with closing(running):
        for outcome in running:
            outcomes[outcome.subject.prefix] = outcome
            yield outcome
            report()
    write_summaries([outcomes[each.prefix] for each in subjects], plan.output, progress)


def _here(subjects: Sequence[Subject], plan: Plan, report: Callable[..., None]) -> Generator[Outcome, None, None]:
    stopped = Event()

    def heed(stage: str, fraction: float) -> None:
        if stopped.is_set():
            raise Cancelled
        report()

    # The first fit has all the cores, and leaves its model in the cache for the others.
    waiting, size = iter(subjects), 0
    for subject in waiting:
        outcome = process(subject, plan, heed if size else report)
        yield outcome
        size = outcome.input_bytes or size
        if size and size * thread_count() <= SIDE_BY_SIDE_BYTES:
            break
    results = stream(lambda subject: process(subject, plan, heed), list(waiting))
    try:
        for outcome in results:
            yield outcome
    finally:
        stopped.set()
        results.close()  # type: ignore[attr-defined]
