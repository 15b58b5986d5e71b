"""The comparison of the results that are open in Maps, in a window of its own."""

from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QDialog

from mrfviewer.gui.compare.panel import ComparePanel
from mrfviewer.gui.dialogs import choose_target
from mrfviewer.gui.maps.panel import MapsPanel
from mrfviewer.gui.theme import eliding_label
from mrfviewer.gui.widgets import column
from mrfviewer.regions.labels import Regions, save_regions
from mrfviewer.study.change.days import Day
from mrfviewer.workspace.days import open_days


class CompareDialog(QDialog):
    """It follows the fits and the regions of Maps while it is shown."""

    def __init__(self, maps: MapsPanel) -> None:
        super().__init__(maps, Qt.WindowType.Window)
        self.setWindowTitle("Compare – mrfviewer")
        self._maps = maps.controller
        self.panel = ComparePanel(self._maps.jobs)
        self.status = eliding_label(Qt.TextElideMode.ElideRight)
        self.status.setContentsMargins(8, 0, 8, 3)
        self.setLayout(column(self.panel, self.status, growing=self.panel, margins=(0, 0, 0, 0)))
        self.resize(maps.size())
        self.panel.status.connect(self.status.setText)
        self.panel.carried.connect(self._save_carried)
        self._maps.workspace_changed.connect(self.close)
        self._maps.maps_changed.connect(self._follow)
        self._maps.regions_changed.connect(self._follow)
        self.finished.connect(lambda: self.panel.show_days([]))

    def present(self) -> None:
        self.show()
        self.activateWindow()
        self.panel.controller.look_like(self._maps.view)
        self._follow()
        self.panel.canvas.setFocus()

    def _follow(self) -> None:
        if self.isVisible() and self._maps.opened:
            self.panel.show_days(open_days(self._maps.opened))

    def _save_carried(self, day: Day, regions: Regions) -> None:
        if path := choose_target(self, f"The regions on {day.name}", "carried_regions.nii.gz", {".nii.gz": "NIfTI"}):
            done = f"Wrote {path.name}. Open it with the scans of {day.name} to edit it."
            self._maps.jobs.quick.submit(
                object(), lambda _: save_regions(regions, day.maps.reference, path), lambda _: self.status.setText(done)
            )
