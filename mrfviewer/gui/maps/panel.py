"""The Maps workspace: its parts side by side, and the commands that involve several."""

from pathlib import Path

from PyQt6.QtCore import Qt, pyqtSignal
from PyQt6.QtWidgets import QHBoxLayout, QScrollArea, QVBoxLayout, QWidget

from mrfviewer.core.errors import InputError
from mrfviewer.core.setting_names import edited
from mrfviewer.gui.actions import Action
from mrfviewer.gui.dialogs import choose_file, choose_files, choose_folder, tell
from mrfviewer.gui.jobs import Jobs
from mrfviewer.gui.maps.canvas import Canvas
from mrfviewer.gui.maps.exporter import Exporter
from mrfviewer.gui.maps.inspector import Inspector
from mrfviewer.gui.maps.keeper import Keeper
from mrfviewer.gui.maps.menu import menu_of
from mrfviewer.gui.maps.questions import inversion_times
from mrfviewer.gui.maps.region_box import RegionBox
from mrfviewer.gui.maps.region_table import RegionTable
from mrfviewer.gui.maps.remedies import RemedyCommands
from mrfviewer.gui.maps.scan_box import ScanBox
from mrfviewer.gui.maps.session import Session
from mrfviewer.gui.maps.toolbar import SliceBar, Toolbar
from mrfviewer.gui.theme import label
from mrfviewer.mapping.regions import Regions, load_regions
from mrfviewer.study.scan_files import ScanFiles, named_protocol


class MapsPanel(QWidget):
    status = pyqtSignal(str)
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
        self.session = session = Session(jobs, self)
        self.keeper = Keeper(session, self)
        self.exporter = Exporter(self.keeper, self)
        self.canvas, self.inspector, self.scan_box = Canvas(session), Inspector(session), ScanBox(session)
        self.toolbar, self.slice_bar, self.table = Toolbar(session), SliceBar(session), RegionTable(session)
        self.region_box = RegionBox(session, self.canvas.drawing)
        self.remedies = RemedyCommands(self)
        self.inspector.echoes.clicked.connect(self.remedies.choose_echoes)
        self.banner = label(role="banner", wrap=True)
        self.banner.hide()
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
        whole.addWidget(_scrolling(sidebar, 240))
        whole.addLayout(middle, 1)
        whole.addWidget(_scrolling(self.inspector, 300))
        session.status.connect(self.status)
        session.maps_changed.connect(self._show_banner)
        session.opened.connect(self.canvas.setFocus)

    def open(self, paths: list[Path]) -> None:
        self.keeper.open(paths)

    def open_demo(self) -> None:
        self.keeper.open_demo()

    def may_close(self) -> bool:
        return self.exporter.may_stop() and self.keeper.may_drop()

    def menu_actions(self) -> list[Action]:
        return menu_of(self)

    def choose(self, add: bool) -> None:
        if paths := choose_files(self, "Add to this case" if add else "Open"):
            self.keeper.open(paths, add)

    def choose_folder(self) -> None:
        if folder := choose_folder(self, "Open a folder"):
            self.keeper.open([folder], add=False)

    def choose_fingerprints(self) -> None:
        if path := choose_file(self, "Protocol, dictionary or model", "Fingerprints (*.toml *.npz *.mat)"):
            self.keeper.open([path], add=True)

    def fit_as(self, sequence: str) -> None:
        """Fit a series that needs no protocol file: one that is not fitted yet, or else the chosen scan."""
        if not (reading := self.session.reading):
            return
        scan = self.scan_box.scan
        candidates = [*reading.workspace.images, *([scan.files.series] if scan and not scan.files.pre else [])]
        if not (file := next((each for each in candidates if reading.volumes[each].data.ndim > 3), None)):
            tell(self, "Open a single series of echoes or frames first.")
            return
        frames = reading.volumes[file].data.shape[3]
        edits = inversion_times(self, frames) if sequence == "inversion_recovery" else {}
        if edits is None or reading is not self.session.reading:
            return
        try:
            edited(named_protocol(sequence, edits), edits)
        except InputError as error:
            tell(self, str(error))
            return
        if file in reading.workspace.images:
            self.session.add_scan(ScanFiles(series=file, sequence=sequence, edits=edits))
        elif scan:
            self.session.change_scan(scan, sequence=sequence, fingerprints=None, edits=edits)

    def import_regions(self) -> None:
        if (reading := self.session.reading) and (path := choose_file(self, "Import regions")):

            def arrived(regions: Regions) -> None:
                if reading is self.session.reading:
                    self.session.edit_regions(lambda editor: editor.merge(regions))

            self.session.jobs.quick.submit(("import", path), lambda _: load_regions(path, reading.reference), arrived)

    def check_motion(self) -> None:
        if (scene := self.session.scene) and (
            after := [each for each in scene.layers if each.under and not each.is_map]
        ):
            self.session.look(layout="grid", selected=after[0].key, maximised=True, overlay=True, frame=0)
            self.status.emit("These are the scans as acquired. Space flickers between them; double-click to go back.")
        else:
            self.status.emit("There is no pair of scans to compare. Play the series to check it for motion.")

    def _show_banner(self) -> None:
        reading = self.session.reading
        if not reading:
            return
        lines = [scan.error.replace("(--noise)", "under Advanced") for scan in reading.scans if scan.error] + [
            line for maps in reading.maps for line in maps.warnings
        ]
        if not (reading.scans or reading.ready):
            volume = reading.volumes[reading.files[0]]
            lone = "is a single 3-D image, shown as it is. A fit needs a series of echoes or frames."
            series = "is not fitted yet. Drop its pre-contrast scan, a protocol or a dictionary, or see the Fit menu."
            lines.append(f"{volume.name} {series if volume.data.ndim > 3 else lone}")
        self.banner.setText("\n".join(dict.fromkeys(lines)))
        self.banner.setVisible(bool(lines))


def _scrolling(widget: QWidget, width: int) -> QScrollArea:
    area = QScrollArea()
    area.setWidget(widget)
    area.setWidgetResizable(True)
    area.setFixedWidth(width)
    area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    return area
