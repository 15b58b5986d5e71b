"""The menus of the Maps workspace, as data."""

from functools import partial

from mrfviewer.gui.actions import Action
from mrfviewer.gui.maps.panel import MapsPanel
from mrfviewer.gui.maps.regions.box import TOOLS
from mrfviewer.gui.maps.toolbar import LAYOUTS
from mrfviewer.gui.recent import recent
from mrfviewer.regions.editor import RegionEditor
from mrfviewer.render.view import SIDES

_SEQUENCES = {
    "gradient_echo": "Fit the series as a T2* decay",
    "spin_echo": "Fit the series as a T2 decay",
    "inversion_recovery": "Fit the series as an inversion recovery…",
}
_REGION_KEYS = {"New": "N", "Threshold": "T", "Mirror": "M", "Undo": "Ctrl+Z"}


def menu_of(panel: MapsPanel) -> list[Action]:
    return [*_file(panel), *panel.extra_actions, *_view(panel), *_fit(panel), *_regions(panel)]


def _file(panel: MapsPanel) -> list[Action]:
    entry, files, export = partial(Action, "File"), panel.files, panel.exporter
    line = entry("-", print)
    reopen = [entry(f"Reopen {paths[-1].name}", partial(files.open, paths, False)) for paths in recent()]
    dicom = entry("Export the maps as DICOM…", export.dicom, tip="For their study; they carry the patient's identity.")
    return [
        entry("Open…", partial(panel.choose, add=False), "Ctrl+O", "Scans, maps, anatomy, a protocol or a workspace."),
        entry("Open a folder…", panel.choose_folder, "Ctrl+Shift+O", "DICOM, ParaVision or BIDS."),
        entry("Add to this case…", partial(panel.choose, add=True), "Ctrl+D", "Anatomy, maps or another scan."),
        entry("Open the demo", files.open_demo, tip="A simulated brain with a tumour and a stroke."),
        entry("Open the demo as raw spirals", partial(files.open_demo, raw=True), tip="Its FISP scan, as k-space."),
        *([line, *reopen] if reopen else []),
        line,
        entry("Save the workspace", files.save, "Ctrl+S", "The files' places, the settings, regions and view."),
        entry("Save the workspace as…", partial(files.save, elsewhere=True), "Ctrl+Shift+S"),
        line,
        entry("Export the maps…", export.maps, "Ctrl+M", "NIfTI files, with their uncertainty and settings."),
        *([dicom] if export.offers_dicom else []),
        entry("Export a figure…", export.figure, "Ctrl+E", "The pictures as they are now, as PNG or PDF."),
        entry("Export a report…", export.report, "Ctrl+P", "One page: the pictures, the table and the settings."),
        entry("Show the command", export.show_command, tip="How to make the same maps or picture from a terminal."),
    ]


def _view(panel: MapsPanel) -> list[Action]:
    entry, controller, look = partial(Action, "View"), panel.controller, panel.controller.look
    line = entry("-", print)

    def switch(text: str, name: str, shortcut: str = "", tip: str = "") -> Action:
        return entry(text, lambda on: look(**{name: on}), shortcut, tip, lambda: getattr(controller.view, name))

    def option(text: str, shortcut: str = "", **values: object) -> Action:
        def chosen() -> bool:
            return all(getattr(controller.view, name) == value for name, value in values.items())

        return entry(text, lambda _: look(**values), shortcut, checked=chosen)

    def fade(on: bool) -> None:
        look(confidence="fade" if on else "off")

    return [
        *(option(text, str(key), layout=name, maximised=False) for key, (name, text) in enumerate(LAYOUTS.items(), 1)),
        line,
        switch("Maps over anatomy", "overlay", "Space", "Flicker between map and anatomy, or the scans of a pair."),
        entry("Confidence", fade, "C", "Fade uncertain values to grey.", lambda: controller.view.confidence != "off"),
        switch("Flags", "flags", "F", "Mark poor fits, several solutions, and values at the edge of the range."),
        entry("Check motion", panel.check_motion, "Shift+M", "Show the scan after contrast, for Space to flicker."),
        entry("Compare days or maps…", panel.compare_asked.emit, "Shift+C", panel.toolbar.compare.toolTip()),
        entry("Play the series", panel.slice_bar.toggle_play, "Shift+Space"),
        entry("Reset zoom and colours", lambda: look(zoom=1.0, pan=(0, 0, 0), windows={}, overlay=True), "0"),
        line,
        entry("Pin this voxel", panel.inspector.toggle_pin, "K"),
        entry("Clear the pins", panel.inspector.clear_pins, "Shift+K"),
        line,
        entry("Set the voxel size…", panel.files.set_voxel_size, tip="For a file that does not give it."),
        switch("Radiological: right on the left", "radiological"),
        *(option(text, orientation=code, quadruped=legs) for (code, legs), text in SIDES.items()),
    ]


def _fit(panel: MapsPanel) -> list[Action]:
    return [
        Action("Fit", "Fit again", panel.controller.fit, "F5", "Resume a fit that was stopped."),
        Action("Fit", "Use a protocol, dictionary or model…", panel.choose_fingerprints),
        *(Action("Fit", text, partial(panel.fit_as, sequence)) for sequence, text in _SEQUENCES.items()),
        Action("Fit", "-", print),
        *panel.remedies.fit_actions(),
    ]


def _regions(panel: MapsPanel) -> list[Action]:
    entry, box = partial(Action, "Regions"), panel.region_box
    line = entry("-", print)
    return [
        *(entry(name, partial(box.use, tool), key, tip) for tool, (name, key, tip) in TOOLS.items()),
        entry("Abandon the shape", panel.canvas.drawing.abandon, "Escape"),
        line,
        *(entry(text, run, _REGION_KEYS.get(text, ""), tip) for text, (tip, run) in box.commands.items()),
        entry("Redo", lambda: panel.controller.edit_regions(RegionEditor.redo, step=False), "Ctrl+Shift+Z"),
        line,
        *panel.remedies.region_actions(),
        line,
        entry("Import regions…", panel.import_regions, tip="A label image on any grid."),
        entry("Export the regions…", panel.exporter.regions),
        entry("Export the table…", panel.exporter.table, "Ctrl+T"),
    ]
