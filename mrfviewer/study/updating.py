"""Bringing an open study's results up to date after a change."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass

from mrfviewer.core.progress import Progress
from mrfviewer.study.batch import batch
from mrfviewer.study.subject import Outcome, Plan, is_fitted, process, remove_maps
from mrfviewer.study.table import Subject


@dataclass(frozen=True)
class Update:
    """Exams are by their keys. The `urgent` ones come first, and the maps of `renamed` ones are removed.

    Unless it `may_fit`, exams without maps are left waiting, and the study's tables as they are.
    """

    subjects: dict[str, Subject]
    plan: Plan
    known: dict[str, Outcome]
    urgent: tuple[str, ...] = ()
    renamed: tuple[Subject, ...] = ()
    may_fit: bool = True


def update(task: Update, progress: Progress) -> Iterator[tuple[str, Outcome]]:
    """Yield each outcome that was not known, with its key."""
    plan = task.plan.with_source_read()
    known = dict(task.known)
    looked_at = task.urgent if task.may_fit else (*task.urgent, *task.subjects)
    for done, key in enumerate(looked_at):
        progress("Reading the results", done / len(looked_at))
        if key in task.subjects and key not in known and is_fitted(task.subjects[key], plan):
            known[key] = process(task.subjects[key], plan, progress)
            yield key, known[key]
    if not task.subjects or not (task.may_fit or len(known) == len(task.subjects)):
        return
    for subject in task.renamed:
        remove_maps(subject, plan.output)
    keys = {subject.prefix: key for key, subject in task.subjects.items()}
    with closing(batch(list(task.subjects.values()), task.plan, progress, known=known.values())) as outcomes:
        for outcome in outcomes:
            yield keys[outcome.subject.prefix], outcome
