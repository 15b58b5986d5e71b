"""From the files that a user names to an open workspace."""

from collections.abc import Iterable
from pathlib import Path

from mrfviewer.core.progress import Progress
from mrfviewer.mapping.library import Library
from mrfviewer.mapping.request import ImageFile
from mrfviewer.regions.labels import load_regions
from mrfviewer.workspace.demo import demo_scans, holds_raw_demo
from mrfviewer.workspace.joining import FurtherAnswers
from mrfviewer.workspace.opened import OpenWorkspace
from mrfviewer.workspace.sorting import Answers, sort_files
from mrfviewer.workspace.stored import SUFFIX, Workspace


def open_files(
    paths: list[Path], base: Workspace, library: Library, answers: Answers, earlier: OpenWorkspace | None = None
) -> OpenWorkspace:
    workspace, region_files = sort_files(paths, base, library, answers)
    return with_regions(OpenWorkspace(workspace, library, earlier), region_files)


def with_regions(opened: OpenWorkspace, files: Iterable[Path]) -> OpenWorkspace:
    opened.imported = [load_regions(path, opened.reference) for path in files]
    if not opened.continues:
        opened.take_work_over()
    return opened


def open_or_add(
    paths: list[Path], current: OpenWorkspace, base: Workspace, library: Library, answers: Answers
) -> OpenWorkspace:
    """Files join `base`, a snapshot of `current`. Scans to fit start a new workspace, so that subjects never mix."""
    known = _scans(base.images).union(*(_scans(request.images) for request in base.requests))
    requests = sort_files(paths, base, library, answers)[0].requests
    if any(known.isdisjoint(_scans(request.images)) for request in requests):
        return open_files(paths, Workspace(), library, answers)
    return open_files(paths, base, library, answers, current)


def _scans(files: Iterable[ImageFile]) -> set[tuple[Path, str | None, str | None]]:
    """Which scans these are, however they are read."""
    return {(file.path, file.choices.series, file.choices.variable) for file in files}


def open_stored(workspace: Workspace, library: Library, progress: Progress) -> OpenWorkspace:
    if workspace.is_demo:
        demo_scans(progress, holds_raw_demo(workspace.paths))
    return OpenWorkspace(workspace, library)


def open_and_fit(paths: list[Path], progress: Progress, maps: bool = True) -> OpenWorkspace:
    """Everything that the window would do with these files, in one call. Without `maps`, fits are only prepared."""
    library = Library()
    if paths[0].suffix.lower() == SUFFIX:
        opened = open_stored(Workspace.load(paths[0]), library, progress)
    else:
        opened = open_files(paths, Workspace(), library, Answers(further=FurtherAnswers(can_ask=False)))
    for exam in opened.exams:
        exam.fit = exam.prepared(library, progress)
        if maps:
            exam.fit.finish(progress)
            exam.finished = True
    opened.refresh()
    view = opened.workspace.view
    for layer in opened.layers:
        if view.confidence == "probability" and layer.key == view.selected and (owner := opened.exam_of(layer)):
            layer.quantiles = owner.quantiles(layer, progress)
    return opened
