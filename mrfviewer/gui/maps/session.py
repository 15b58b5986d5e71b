"""The open case and the work on it. Widgets change it through here, and follow its signals."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from PyQt6.QtCore import QObject, pyqtSignal

from mrfviewer.core.progress import Progress
from mrfviewer.figures.scene import Scene
from mrfviewer.gui.jobs import Jobs
from mrfviewer.mapping.region_editor import RegionEditor
from mrfviewer.render.colours import colour_table
from mrfviewer.render.layers import Layer
from mrfviewer.render.view import View
from mrfviewer.study.exports import scene_of
from mrfviewer.study.reading import OpenScan, Reading
from mrfviewer.study.scan_files import Library, ScanFiles

if TYPE_CHECKING:
    from mrfviewer.mapping.fit import Fit


class Session(QObject):
    opened = pyqtSignal()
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
        self.jobs, self.library = jobs, Library()
        self.reading: Reading | None = None
        self.fitting: set[OpenScan] = set()
        self._sharpening: Layer | None = None
        for signal in (self.maps_changed, self.view_changed, self.cursor_moved, self.regions_changed):
            signal.connect(self.redraw)
        self.regions_changed.connect(self.worked)
        self.view_changed.connect(self._sharpen_probability)
        self.maps_changed.connect(self._sharpen_probability)

    @property
    def scene(self) -> Scene | None:
        return scene_of(self.reading) if self.reading else None

    @property
    def view(self) -> View:
        return self.reading.workspace.view if self.reading else View()

    @property
    def editor(self) -> RegionEditor:
        assert self.reading
        return self.reading.editor

    def show(self, reading: Reading) -> None:
        self.stop_fits()
        self.reading, self._sharpening = reading, None
        self.library.keep_only(reading.files)
        self.opened.emit()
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
        if self.reading:
            if step:
                self.editor.begin()
            change(self.editor)
            self.regions_changed.emit()

    def change_scan(self, scan: OpenScan, **settings: Any) -> None:
        """Fit again with other settings. The old maps go at once, so that none is read under the new ones."""
        assert self.reading
        index = self.reading.scans.index(scan)
        for key in (("fit", scan), "refine", "pool"):
            self.jobs.long.cancel(key)
        self.reading.workspace.scans[index] = files = scan.files.model_copy(update=settings)
        self.reading.scans[index] = OpenScan(files)
        self.worked.emit()
        self.fit()

    def add_scan(self, files: ScanFiles) -> None:
        """Fit a series that is open as an image."""
        assert self.reading
        self.reading.workspace.images.remove(files.series)
        self.reading.workspace.scans.append(files)
        self.reading.scans.append(OpenScan(files))
        self.worked.emit()
        self.fit()

    def fit(self) -> None:
        """Fit whatever is not finished."""
        if not (reading := self.reading):
            return
        for scan in reading.scans:
            if not (scan.finished or scan in self.fitting):
                scan.fit, scan.error = None, ""
                self.fitting.add(scan)
                work = partial(self._fit, reading, scan)
                self.jobs.long.submit(("fit", scan), work, partial(self._advance, scan), partial(self._end, scan))
        self._refresh()

    def stop_fits(self) -> None:
        for scan in list(self.fitting):
            self.jobs.long.cancel(("fit", scan))
        for key in ("probability", "refine", "pool"):
            self.jobs.long.cancel(key)

    def _fit(self, reading: Reading, scan: OpenScan, progress: Progress) -> Iterator["Fit | bool"]:
        """Runs in the background; yields the fit, then whether it is finished."""
        progress("Preparing", 0)
        from mrfviewer.mapping.fit import Fit

        fit = Fit(self.library.case(scan.files), progress)
        for parameter in fit.maps.parameters:
            colour_table(parameter.colour_map)  # Loading a colour map would stall the first paint.
        yield fit
        scene = scene_of(reading)
        visible = np.linalg.solve(fit.maps.reference.affine, [*scene.world_mm(scene.cursor), 1])[2]
        for _ in fit.run(progress, round(visible)):
            yield False
        yield True

    def _advance(self, scan: OpenScan, news: "Fit | bool") -> None:
        if isinstance(news, bool):
            scan.finished = news
            self.redraw.emit()
        else:
            scan.fit = news
            self._refresh()

    def _end(self, scan: OpenScan, message: str | None) -> None:
        self.fitting.discard(scan)
        scan.error = message or (
            "" if scan.finished else "The fit was stopped, so the maps are incomplete. Fit ▸ Fit again resumes."
        )
        self._refresh()

    def _refresh(self) -> None:
        if self.reading:
            self.reading.refresh()
            self.maps_changed.emit()

    def _sharpen_probability(self) -> None:
        """A probability map starts from three quantiles, and gets many more from the background."""
        scene = self.scene
        if not (self.reading and scene and scene.view.confidence == "probability"):
            return
        layer, scan = scene.selected, self.reading.scan_of(scene.selected)
        if layer is not self._sharpening and len(layer.quantiles) == 3 and scan and scan.finished:

            def arrived(quantiles: dict[float, np.ndarray]) -> None:
                layer.quantiles = quantiles
                self.redraw.emit()

            self._sharpening = layer
            self.jobs.long.submit("probability", partial(self.reading.exact_quantiles, layer), arrived)
