"""A workspace with its files read: what the window shows, and what figures and reports draw."""

from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from mrfviewer.mapping.library import Library
from mrfviewer.mapping.request import Request
from mrfviewer.regions.editor import RegionEditor
from mrfviewer.regions.labels import Regions
from mrfviewer.render.layers import Layer
from mrfviewer.results.maps import Maps
from mrfviewer.workspace.exams import OpenExam
from mrfviewer.workspace.images import OpenImages
from mrfviewer.workspace.stored import StoredRegions, Workspace

_OTHER_IMAGES = (
    "The scan has changed since these regions were drawn. Check that it is the same subject, and that they fit."
)


class OpenWorkspace:
    """Building one reads the files. Fits whose files and settings are those of `earlier` are taken over."""

    def __init__(self, workspace: Workspace, library: Library, earlier: "OpenWorkspace | None" = None) -> None:
        self.workspace = workspace
        self.continues = earlier
        self.imported: list[Regions] = []
        done = earlier.exams if earlier else []
        self.exams: list[OpenExam] = [_exam_for(request, done, library) for request in workspace.requests]
        self.images = OpenImages(workspace, library)
        for exam in self.exams:
            if earlier and exam.previous:
                # A scan that is being replaced comes back if its successor is refused.
                self.images.keep(earlier.images, exam.previous.request.exam.further.values())
        self.reference = self.images.reference
        workspace.reference = self.images.reference_file
        stored = workspace.regions
        blank = Regions(np.zeros(self.reference.grid, np.uint8, order="F"))
        self.editor = RegionEditor(stored.regions(self.reference.grid, self.reference.name) if stored else blank)
        # The demo is simulated afresh by each release.
        foreign = stored and stored.drawn_on not in ("", self.images.digest) and not workspace.is_demo
        self._foreign_regions = stored if foreign else None
        self.refresh()

    @property
    def results(self) -> list[Maps]:
        return [exam.maps for exam in self.exams if exam.maps] + self.images.saved_maps

    @property
    def finished_results(self) -> list[Maps]:
        return [exam.maps for exam in self.exams if exam.maps and exam.finished] + self.images.saved_maps

    def refresh(self) -> None:
        """Build the layers again, after a fit has begun or ended."""
        self.layers = self.images.layers([exam.maps for exam in self.exams if exam.maps], self.workspace.requests)

    def title_of(self, exam: OpenExam) -> str:
        """Its day, where several are open, and its sequence, unless all exams share that."""
        scan = self.images.volumes.get(exam.request.exam.main)
        day = self.images.day_of(scan) if scan else ""
        if day and all(each.title == exam.title for each in self.exams):
            return day
        return f"{exam.title}, {day.lower()}" if day else exam.title

    def exam_of(self, layer: Layer) -> OpenExam | None:
        """The one that a map was fitted to."""
        for exam in self.exams:
            if exam.maps and any(layer.values is own for own in exam.maps.layers.values()):
                return exam
        return None

    def add_request(self, request: Request) -> None:
        """For a series that is open as an image."""
        self.workspace.images.remove(request.exam.main)
        self.workspace.requests.append(request)
        self.exams.append(OpenExam(request))

    def change_request(self, exam: OpenExam, /, **changes: Any) -> None:
        """The old maps go at once, so that none is read under the new settings."""
        self._swap(exam, OpenExam(replace(exam.request, **changes), exam if exam.finished else exam.previous))

    def conclude(self, exam: OpenExam, refusal: str | None) -> None:
        """After its fit has ended. A change that was refused is undone, and the earlier maps come back."""
        previous = exam.previous
        exam.error = refusal or ""
        if exam.finished:
            exam.previous = None
            self._notice_other_scan(exam)
        elif refusal and previous and exam in self.exams:
            previous.error = f"Not changed. {refusal}"
            self._swap(exam, previous)

    def _notice_other_scan(self, exam: OpenExam) -> None:
        """A refit reads the file again, which may have been replaced since it was opened."""
        opened = self.images.digests.get(exam.request.exam.main)
        replaced = opened and exam.scan_digest not in ("", opened)
        if replaced and self.editor.regions.names:
            self._foreign_regions = StoredRegions.of(self.editor.regions, self.images.digest)

    def _swap(self, old: OpenExam, new: OpenExam) -> None:
        index = self.exams.index(old)
        self.exams[index] = new
        self.workspace.requests[index] = new.request

    def take_work_over(self) -> None:
        """Keep what was drawn in the workspace that this one continues, even while it was being opened."""
        earlier = self.continues
        self.continues = None
        # With work on it, the reference is kept, though its voxel size may have been corrected.
        if earlier and (self.workspace.regions or self.workspace.pins or earlier.reference.shares_grid(self.reference)):
            self.editor = earlier.editor
            for name in ("view", "pins", "reference_region"):
                setattr(self.workspace, name, getattr(earlier.workspace, name))
        elif earlier:
            self.workspace.view.cursor = None
            self.workspace.view.pan = 0, 0, 0
            self.imported.insert(0, earlier.editor.regions.carried(earlier.reference, self.reference))
        while self.imported:
            self.editor.begin()
            self.editor.merge(self.imported.pop(0))

    def region_warnings(self) -> list[str]:
        """Regions from other images are doubtful until the user has worked on them."""
        stored = self._foreign_regions
        return [_OTHER_IMAGES] if stored and stored == StoredRegions.of(self.editor.regions, stored.drawn_on) else []

    def captions(self) -> list[str]:
        """The settings and the warnings of all that is open."""
        lines = [line for maps in self.results for line in maps.record.captions()]
        return list(dict.fromkeys([*lines, *(f"Warning: {text}" for text in self.region_warnings())]))

    def snapshot(self) -> Workspace:
        regions = StoredRegions.of(self.editor.regions, self.images.digest) if self.editor.regions.names else None
        regions = self._foreign_regions if self.region_warnings() else regions
        return self._settings_copy().model_copy(update={"regions": regions})

    def _settings_copy(self) -> Workspace:
        return self.workspace.model_copy(update={"regions": None}).model_copy(deep=True)

    def frozen(self) -> "OpenWorkspace":
        """A copy that later drawing and looking leave alone, for work in the background."""
        frozen = copy(self)
        frozen.workspace = self._settings_copy()
        frozen.exams = [copy(exam) for exam in self.exams]
        frozen.editor = RegionEditor(Regions(self.editor.regions.labels.copy("F"), self.editor.regions.names))
        return frozen


def _exam_for(request: Request, earlier: list[OpenExam], library: Library) -> OpenExam:
    """A fit that still holds; or a new exam, which goes back to the same series' fit if what changed is refused."""
    if kept := next((exam for exam in earlier if exam.answers(request, library)), None):
        return kept
    scans = request.exam.fingerprinted
    same = (exam for exam in earlier if exam.request.exam.fingerprinted == scans and exam.request != request)
    finished = (exam if exam.finished else exam.previous for exam in same)
    return OpenExam(request, next(filter(None, finished), None))
