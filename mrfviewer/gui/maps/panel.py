"""The Maps workspace: its parts side by side, and the commands that involve several."""

from pathlib import Path

from PyQt6.QtCore import pyqtSignal
from PyQt6.QtWidgets import QHBoxLayout, QVBoxLayout, QWidget

from mrfviewer.core.errors import InputError
from mrfviewer.gui.actions import Action
from mrfviewer.gui.dialogs import choose_file, choose_files, choose_folder, tell
from mrfviewer.gui.jobs import Jobs
from mrfviewer.gui.maps.canvas import Canvas
from mrfviewer.gui.maps.controller import Controller
from mrfviewer.gui.maps.files.exporter import Exporter
from mrfviewer.gui.maps.files.workspaces import WorkspaceFiles
from mrfviewer.gui.maps.inspector import Inspector
from mrfviewer.gui.maps.questions import inversion_times
from mrfviewer.gui.maps.regions.box import RegionBox
from mrfviewer.gui.maps.regions.table import RegionTable
from mrfviewer.gui.maps.remedies import RemedyCommands
from mrfviewer.gui.maps.scan_box import ScanBox
from mrfviewer.gui.maps.toolbar import SliceBar, Toolbar
from mrfviewer.gui.theme import label
from mrfviewer.gui.widgets import scrolling
from mrfviewer.mapping.exam import Exam
from mrfviewer.mapping.library import named_protocol
from mrfviewer.mapping.request import Request
from mrfviewer.regions.labels import Regions, load_regions
from mrfviewer.sequences.setting_names import edited


class MapsPanel(QWidget):
    status = pyqtSignal(str)
    compare_asked = pyqtSignal()
    gestures = (
        ("Click or drag", "Move the cursor"),
        ("Wheel, arrows", "Change the slice"),
        ("Shift + arrows", "Move the cursor by a voxel"),
        ("Shift + wheel", "Change the echo or frame"),
        ("Ctrl + wheel", "Zoom"),
        ("Middle-drag, Shift + drag", "Pan"),
        ("Right-drag", "Set the colour window"),
        ("Double-click", "Maximise, or go back"),
    )

    def __init__(self, jobs: Jobs) -> None:
        super().__init__()
        self.controller = controller = Controller(jobs, self)
        self.files = WorkspaceFiles(controller, self)
        self.exporter = Exporter(controller, self)
        self.canvas, self.inspector, self.scan_box = Canvas(controller), Inspector(controller), ScanBox(controller)
        self.toolbar, self.slice_bar, self.table = Toolbar(controller), SliceBar(controller), RegionTable(controller)
        self.region_box = RegionBox(controller, self.canvas.drawing)
        self.remedies = RemedyCommands(controller, self, lambda: self.inspector.exam or self.scan_box.exam)
        self.inspector.echoes.clicked.connect(self.remedies.choose_echoes)
        self.banner = label(role="banner", wrap=True)
        self.banner.hide()
        self.toolbar.compare.clicked.connect(self.compare_asked)
        self.extra_actions: list[Action] = []
        sidebar = QWidget()
        left, middle, whole = QVBoxLayout(sidebar), QVBoxLayout(), QHBoxLayout(self)
        left.setContentsMargins(10, 0, 8, 4)
        left.addWidget(self.scan_box)
        left.addWidget(self.region_box, 1)
        left.addWidget(self.table.histogram_box)
        for widget in (self.toolbar, self.banner, self.canvas, self.slice_bar, self.table):
            middle.addWidget(widget, widget is self.canvas)
        for layout in (middle, whole):
            layout.setContentsMargins(0, 0, 0, 0)
            layout.setSpacing(0)
        whole.addWidget(scrolling(sidebar, 240))
        whole.addLayout(middle, 1)
        self._middle = middle
        whole.addWidget(scrolling(self.inspector, 300))
        controller.status.connect(self.status)
        controller.maps_changed.connect(self._show_banner)
        controller.regions_changed.connect(self._show_banner)
        controller.workspace_changed.connect(self.canvas.setFocus)

    def open(self, paths: list[Path]) -> None:
        self.files.open(paths)

    def add_bar(self, bar: QWidget) -> None:
        """Above the toolbar."""
        self._middle.insertWidget(0, bar)

    def open_demo(self) -> None:
        self.files.open_demo()

    def may_close(self) -> bool:
        return self.exporter.may_stop() and self.files.may_drop()

    def choose(self, add: bool) -> None:
        if paths := choose_files(self, "Add to this case" if add else "Open"):
            self.files.open(paths, add)

    def choose_folder(self) -> None:
        if folder := choose_folder(self, "Open a folder"):
            self.files.open([folder], add=False)

    def choose_fingerprints(self) -> None:
        if path := choose_file(self, "Protocol, dictionary or model", "Fingerprints (*.toml *.npz *.mat)"):
            self.files.open([path], add=True)

    def fit_as(self, sequence: str) -> None:
        """Fit a series that needs no protocol file: one that is not fitted yet, or else the chosen scan."""
        if not (opened := self.controller.opened):
            return
        exam = self.scan_box.exam
        candidates = [
            *opened.workspace.images,
            *([exam.request.exam.main] if exam and not exam.request.exam.is_pair else []),
        ]
        if not (file := next((each for each in candidates if opened.images.volumes[each].data.ndim > 3), None)):
            tell(self, "Open a single series of echoes or frames first.")
            return
        series = opened.images.volumes[file]
        untimed = sequence == "inversion_recovery" and "inversion_ms" not in series.varying
        edits = inversion_times(self, series.data.shape[3]) if untimed else {}
        if edits is None or opened is not self.controller.opened:
            return
        try:
            edited(named_protocol(sequence), edits)
        except InputError as error:
            tell(self, str(error))
            return
        if file in opened.workspace.images:
            self.controller.add_request(Request(Exam.of(file), sequence=sequence, edits=edits))
        elif exam:
            self.controller.change_request(exam, sequence=sequence, fingerprints=None, edits=edits)

    def import_regions(self) -> None:
        if (opened := self.controller.opened) and (path := choose_file(self, "Import regions")):

            def arrived(regions: Regions) -> None:
                if opened is self.controller.opened:
                    self.controller.edit_regions(lambda editor: editor.merge(regions))

            self.controller.jobs.quick.submit(("import", path), lambda _: load_regions(path, opened.reference), arrived)

    def check_motion(self) -> None:
        if (scene := self.controller.scene) and (
            after := [each for each in scene.layers if each.under and not each.is_map]
        ):
            self.controller.look(layout="grid", selected=after[0].key, maximised=True, overlay=True, frame=0)
            self.status.emit("These are the scans as acquired. Space flickers between them; double-click to go back.")
        else:
            self.status.emit("There is no pair of scans to compare. Play the series to check it for motion.")

    def _show_banner(self) -> None:
        opened = self.controller.opened
        if not opened:
            return
        lines = [exam.error for exam in opened.exams if exam.error]
        lines += [line for maps in opened.results for line in maps.warnings] + opened.region_warnings()
        if whose := opened.images.regions_line():
            lines.append(f"{whose} Compare registers the days, and carries regions between them.")
        if opened.workspace.images and not (opened.exams or opened.results):
            volume = opened.images.volumes[opened.workspace.images[0]]
            lone = "is a single 3-D image, shown as it is. A fit needs a series of echoes or frames."
            series = "is not fitted yet. Drop its pre-contrast scan, a protocol or a dictionary, or see the Fit menu."
            if opened.workspace.images[0] in opened.images.raw_files:
                lone = "is raw k-space of one image, shown as a first look. A fit needs a series of echoes or frames."
            lines.append(f"{volume.name} {series if volume.frame_count > 1 else lone}")
        self.banner.setText("\n".join(dict.fromkeys(lines)))
        self.banner.setVisible(bool(lines))
