"""The open workspace and the work on it. Widgets change it through here, and follow its signals."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from PyQt6.QtCore import QObject, pyqtSignal

from mrfviewer.core.progress import Progress
from mrfviewer.figures.scene import Scene
from mrfviewer.gui.jobs import Jobs
from mrfviewer.mapping.library import Library
from mrfviewer.mapping.request import Request
from mrfviewer.regions.editor import RegionEditor
from mrfviewer.render.colours import colour_table
from mrfviewer.render.layers import Layer
from mrfviewer.render.view import View
from mrfviewer.workspace.exams import OpenExam
from mrfviewer.workspace.exports import scene_of
from mrfviewer.workspace.opened import OpenWorkspace

if TYPE_CHECKING:
    from mrfviewer.mapping.fitting.fit import Fit


class Controller(QObject):
    workspace_changed = pyqtSignal()
    # A fit began, ended or failed.
    maps_changed = pyqtSignal()
    view_changed = pyqtSignal()
    cursor_moved = pyqtSignal()
    regions_changed = pyqtSignal()
    # Something that the user would miss changed: regions, pins or settings.
    worked = pyqtSignal()
    redraw = pyqtSignal()
    status = pyqtSignal(str)

    def __init__(self, jobs: Jobs, parent: QObject) -> None:
        super().__init__(parent)
        self.jobs = jobs
        self.library = Library()
        self.opened: OpenWorkspace | None = None
        self.fitting: set[OpenExam] = set()
        self._sharpening: Layer | None = None
        for signal in (self.maps_changed, self.view_changed, self.cursor_moved, self.regions_changed):
            signal.connect(self.redraw)
        self.regions_changed.connect(self.worked)
        self.view_changed.connect(self._sharpen_probability)
        self.maps_changed.connect(self._sharpen_probability)

    @property
    def scene(self) -> Scene | None:
        return scene_of(self.opened) if self.opened else None

    @property
    def view(self) -> View:
        return self.opened.workspace.view if self.opened else View()

    @property
    def editor(self) -> RegionEditor:
        assert self.opened
        return self.opened.editor

    def show(self, opened: OpenWorkspace) -> None:
        self.stop_fits()
        self.opened = opened
        self._sharpening = None
        self.library.keep_only(list(opened.images.volumes))
        self.workspace_changed.emit()
        self.fit()

    def look(self, **changes: Any) -> None:
        for name, value in changes.items():
            setattr(self.view, name, value)
        if changes.get("confidence") == "probability" and (scene := self.scene):
            candidates = (layer for layer in (scene.selected, *scene.visible) if layer.quantiles)
            scene.view.selected = next(candidates, scene.selected).key
        self.view_changed.emit()

    def move_cursor(self, voxel: np.ndarray | tuple[int, ...]) -> None:
        if scene := self.scene:
            i, j, k = np.clip(np.round(voxel), 0, np.array(scene.reference.grid) - 1).astype(int).tolist()
            if scene.view.cursor != (i, j, k):
                scene.view.cursor = i, j, k
                self.cursor_moved.emit()

    def step(self, axis: int, slices: int) -> None:
        if scene := self.scene:
            self.move_cursor(scene.cursor + slices * np.eye(3)[axis])

    def step_frame(self, frames: int) -> None:
        if scene := self.scene:
            self.look(frame=(scene.view.frame + frames) % max(layer.frames for layer in scene.visible))

    def paint(self, voxels: np.ndarray, erase: bool = False) -> None:
        self.editor.paint(voxels, erase)
        self.regions_changed.emit()

    def edit_regions(self, change: Callable[[RegionEditor], object], step: bool = True) -> None:
        if self.opened:
            if step:
                self.editor.begin()
            change(self.editor)
            self.regions_changed.emit()

    def change_request(self, exam: OpenExam, /, **changes: Any) -> None:
        """Fit again with other settings, unless the exam is no longer open."""
        if not (self.opened and exam in self.opened.exams):
            return
        for key in (("fit", exam), "refine", "pool"):
            self.jobs.long.cancel(key)
        self.opened.change_request(exam, **changes)
        self.worked.emit()
        self.fit()

    def add_request(self, request: Request) -> None:
        assert self.opened
        self.opened.add_request(request)
        self.worked.emit()
        self.fit()

    def fit(self) -> None:
        """Fit whatever is not finished."""
        if not (opened := self.opened):
            return
        for exam in opened.exams:
            if not (exam.finished or exam in self.fitting):
                exam.fit = None
                exam.error = ""
                self.fitting.add(exam)
                work = partial(self._fit, opened, exam)
                self.jobs.long.submit(("fit", exam), work, partial(self._advance, exam), partial(self._end, exam))
        self._refresh()

    def stop_fits(self) -> None:
        for exam in list(self.fitting):
            self.jobs.long.cancel(("fit", exam))
        for key in ("probability", "refine", "pool"):
            self.jobs.long.cancel(key)

    def _fit(self, opened: OpenWorkspace, exam: OpenExam, progress: Progress) -> Iterator["Fit | bool"]:
        """Runs in the background; yields the fit and any that sharpen it, and whether it is finished."""
        progress("Preparing", 0)
        fits = exam.prepared_in_stages(self.library, progress)
        fit = next(fits)
        for parameter in fit.maps.parameters:
            colour_table(parameter.colour_map)  # Loading a colour map would stall the first paint.
        yield fit
        scene = scene_of(opened)
        visible = np.linalg.solve(fit.maps.reference.affine, [*scene.world_mm(scene.cursor), 1])[2]
        for _ in fit.run(progress, round(visible)):
            yield False
        for sharper in fits:
            # The rough maps stay until these are whole, so that the picture never goes blank.
            sharper.finish(progress)
            yield sharper
        yield True

    def _advance(self, exam: OpenExam, news: "Fit | bool") -> None:
        if isinstance(news, bool):
            exam.finished = news
            self.redraw.emit()
        else:
            exam.fit = news
            self._refresh()

    def _end(self, exam: OpenExam, message: str | None) -> None:
        self.fitting.discard(exam)
        if self.opened:
            self.opened.conclude(exam, message)
        if not (message or exam.finished):
            exam.error = "The fit was stopped, so the maps are incomplete. Fit ▸ Fit again resumes."
        self._refresh()

    def _refresh(self) -> None:
        if self.opened:
            self.opened.refresh()
            self.maps_changed.emit()

    def _sharpen_probability(self) -> None:
        """A probability map starts from three quantiles, and gets many more from the background."""
        scene = self.scene
        if not (self.opened and scene and scene.view.confidence == "probability"):
            return
        layer = scene.selected
        exam = self.opened.exam_of(layer)
        if layer is not self._sharpening and len(layer.quantiles) == 3 and exam and exam.finished:

            def arrived(quantiles: dict[float, np.ndarray]) -> None:
                layer.quantiles = quantiles
                self.redraw.emit()

            self._sharpening = layer
            self.jobs.long.submit("probability", partial(exam.quantiles, layer), arrived)
