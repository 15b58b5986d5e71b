"""The Maps workspace: its parts side by side, and its menu."""

from functools import partial
from pathlib import Path

from PyQt6.QtCore import Qt, pyqtSignal
from PyQt6.QtWidgets import QHBoxLayout, QScrollArea, QVBoxLayout, QWidget

from mrfviewer.gui.actions import Action
from mrfviewer.gui.dialogs import choose_file, choose_files, choose_folder, tell
from mrfviewer.gui.jobs import Jobs
from mrfviewer.gui.maps.canvas import Canvas
from mrfviewer.gui.maps.exporter import Exporter
from mrfviewer.gui.maps.inspector import Inspector
from mrfviewer.gui.maps.keeper import Keeper
from mrfviewer.gui.maps.region_box import TOOLS, RegionBox
from mrfviewer.gui.maps.region_table import RegionTable
from mrfviewer.gui.maps.scan_box import ScanBox
from mrfviewer.gui.maps.session import Session
from mrfviewer.gui.maps.toolbar import LAYOUTS, SliceBar, Toolbar
from mrfviewer.gui.theme import label
from mrfviewer.mapping.region_editor import RegionEditor
from mrfviewer.mapping.regions import load_regions
from mrfviewer.study.reading import OpenScan
from mrfviewer.study.scan_files import ScanFiles

# Where the file's right, anterior and superior really point; and whether the subject has four legs.
_ORIENTATIONS = {
    ("", False): "Sides as the file says: human",
    ("", True): "Sides as the file says: quadruped",
    ("RIA", True): "Prone quadruped, entered as a prone human",
    ("LSA", True): "Prone quadruped, entered as a supine human",
    ("LAS", False): "Left and right are swapped in the file",
    ("RAS", False): "The file's axes are right, though it does not say so",
}
_SEQUENCES = {
    "gradient_echo": "Fit the series as a T2* decay",
    "spin_echo": "Fit the series as a T2 decay",
}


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
        self.banner = label(role="banner", wrap=True)
        self.banner.hide()
        self.extra_actions: list[Action] = []
        sidebar = QWidget()
        left, middle, whole = QVBoxLayout(sidebar), QVBoxLayout(), QHBoxLayout(self)
        left.setContentsMargins(10, 0, 8, 4)
        left.addWidget(self.scan_box)
        left.addWidget(self.region_box, 1)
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
        return self.keeper.may_drop()

    def menu_actions(self) -> list[Action]:
        session, keeper, export, regions = self.session, self.keeper, self.exporter, self.region_box
        look = session.look

        def switch(text: str, name: str, shortcut: str, tip: str) -> Action:
            return Action(
                "View", text, lambda on: look(**{name: on}), shortcut, tip, lambda: getattr(session.view, name)
            )

        def option(text: str, shortcut: str = "", **values: object) -> Action:
            def chosen() -> bool:
                return all(getattr(session.view, name) == value for name, value in values.items())

            return Action("View", text, lambda _: look(**values), shortcut, checked=chosen)

        def line(menu: str) -> Action:
            return Action(menu, "-", print)

        recent = [
            Action("File", f"Reopen {paths[0].name}", partial(keeper.open, paths, False))
            for paths in keeper.recent()
            if paths
        ]
        return [
            Action(
                "File",
                "Open…",
                partial(self._choose, add=False),
                "Ctrl+O",
                "Scans, maps, anatomy, a protocol or a workspace.",
            ),
            Action("File", "Open a folder…", self._choose_folder, "Ctrl+Shift+O", "DICOM, ParaVision or BIDS."),
            Action(
                "File", "Add to this case…", partial(self._choose, add=True), "Ctrl+D", "Anatomy, maps or another scan."
            ),
            Action("File", "Open the demo", keeper.open_demo, tip="A simulated brain with a tumour and a stroke."),
            *([line("File"), *recent] if recent else []),
            line("File"),
            Action("File", "Save the workspace", keeper.save, "Ctrl+S"),
            Action("File", "Save the workspace as…", partial(keeper.save, elsewhere=True), "Ctrl+Shift+S"),
            line("File"),
            Action(
                "File", "Export the maps…", export.maps, "Ctrl+M", "NIfTI files, with their uncertainty and settings."
            ),
            Action(
                "File",
                "Export the maps as DICOM…",
                partial(export.maps, dicom=True),
                tip="To go back to their DICOM study.",
            ),
            Action("File", "Export a figure…", export.figure, "Ctrl+E"),
            Action("File", "Export a report…", export.report, "Ctrl+P"),
            Action("File", "Show the command", export.show_command),
            *self.extra_actions,
            *(
                option(text, str(number), layout=name, maximised=False)
                for number, (name, text) in enumerate(LAYOUTS.items(), 1)
            ),
            line("View"),
            switch(
                "Maps over anatomy",
                "overlay",
                "Space",
                "Flicker between a map and the anatomy, or the scans of a pair.",
            ),
            Action(
                "View",
                "Confidence",
                lambda on: look(confidence="fade" if on else "off"),
                "C",
                checked=lambda: session.view.confidence != "off",
            ),
            switch("Flags", "flags", "F", "Mark poor fits, several solutions, and values at the edge of the range."),
            Action(
                "View",
                "Check motion",
                self._check_motion,
                "Shift+M",
                "Show the scan after contrast; Space flickers to the one before.",
            ),
            Action("View", "Play the series", self.slice_bar.toggle_play, "Shift+Space"),
            Action(
                "View", "Reset zoom and colours", lambda: look(zoom=1.0, pan=(0, 0, 0), windows={}, overlay=True), "0"
            ),
            line("View"),
            Action("View", "Pin this voxel", self.inspector.toggle_pin, "K"),
            Action("View", "Clear the pins", self.inspector.clear_pins, "Shift+K"),
            line("View"),
            switch("Radiological: right on the left", "radiological", "", ""),
            *(option(text, orientation=code, quadruped=legs) for (code, legs), text in _ORIENTATIONS.items()),
            Action("Fit", "Fit again", session.fit, "F5", "Resume a fit that was stopped."),
            Action("Fit", "Use a protocol, dictionary or model…", self._choose_fingerprints),
            *(Action("Fit", text, partial(self._fit_as, sequence)) for sequence, text in _SEQUENCES.items()),
            *(
                Action("Regions", name, partial(regions.use, tool), key, tip)
                for tool, (name, key, tip) in TOOLS.items()
            ),
            Action("Regions", "Abandon the shape", self.canvas.drawing.abandon, "Escape"),
            line("Regions"),
            *(
                Action(
                    "Regions",
                    text,
                    run,
                    {"New": "N", "Threshold": "T", "Mirror": "M", "Undo": "Ctrl+Z"}.get(text, ""),
                    tip,
                )
                for text, (tip, run) in regions.commands.items()
            ),
            Action("Regions", "Redo", lambda: session.edit_regions(RegionEditor.redo, step=False), "Ctrl+Shift+Z"),
            line("Regions"),
            Action("Regions", "Import regions…", self._import_regions, tip="A label image on any grid."),
            Action("Regions", "Export the regions…", export.regions),
            Action("Regions", "Export the table…", export.table, "Ctrl+T"),
        ]

    def _choose(self, add: bool) -> None:
        if paths := choose_files(self, "Add to this case" if add else "Open"):
            self.keeper.open(paths, add)

    def _choose_folder(self) -> None:
        if folder := choose_folder(self, "Open a folder"):
            self.keeper.open([folder], add=False)

    def _choose_fingerprints(self) -> None:
        if path := choose_file(self, "Protocol, dictionary or model", "Fingerprints (*.toml *.npz *.mat)"):
            self.keeper.open([path], add=True)

    def _fit_as(self, sequence: str) -> None:
        reading, session = self.session.reading, self.session
        series = (
            [file for file in reading.workspace.images if session.library.volume(file).data.ndim > 3] if reading else []
        )
        if reading and series:
            reading.workspace.images.remove(series[0])
            reading.workspace.scans.append(ScanFiles(series=series[0], sequence=sequence))
            reading.scans.append(OpenScan(reading.workspace.scans[-1]))
            session.fit()
        elif (scan := self.scan_box.scan) and not scan.files.pre:
            session.change_scan(scan, sequence=sequence, fingerprints=None, edits={})
        else:
            tell(self, "Open a single multi-echo series first.")

    def _import_regions(self) -> None:
        if (reading := self.session.reading) and (path := choose_file(self, "Import regions")):
            self.session.jobs.quick.submit(
                ("import", path),
                lambda _: load_regions(path, reading.reference),
                lambda regions: (
                    self.session.edit_regions(lambda editor: editor.merge(regions))
                    if reading is self.session.reading
                    else None
                ),
            )

    def _check_motion(self) -> None:
        if (scene := self.session.scene) and (
            after := [each for each in scene.layers if each.under and not each.is_map]
        ):
            self.session.look(layout="grid", selected=after[0].key, maximised=True, overlay=True, frame=0)
            self.status.emit("These are the scans as acquired. Space flickers between them; double-click to go back.")

    def _show_banner(self) -> None:
        reading = self.session.reading
        if not reading:
            return
        lines = [scan.error for scan in reading.scans if scan.error] + [
            line for maps in reading.maps for line in maps.warnings
        ]
        if not (reading.scans or reading.ready):
            volume = self.session.library.volume(reading.files[0])
            lone = "is a single 3-D image, so there is nothing to fit: a fit needs a series of echoes or frames."
            series = "is not fitted yet. Add its pre-contrast scan, or a protocol, a dictionary or a model."
            lines.append(f"{volume.name} {series if volume.data.ndim > 3 else lone}")
        self.banner.setText("\n".join(lines))
        self.banner.setVisible(bool(lines))


def _scrolling(widget: QWidget, width: int) -> QScrollArea:
    area = QScrollArea()
    area.setWidget(widget)
    area.setWidgetResizable(True)
    area.setFixedWidth(width)
    area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    return area
