"""How the methods differ on a scan that is open in Maps."""

from PyQt6.QtCore import QRectF
from PyQt6.QtGui import QColor, QPainter, QPaintEvent, QShowEvent
from PyQt6.QtWidgets import QWidget

from mrfviewer.core.progress import Progress
from mrfviewer.figures.canvas import paint_scene
from mrfviewer.figures.drawing import CENTRE, write
from mrfviewer.figures.scene import Scene
from mrfviewer.gui.dialogs import Combo, button
from mrfviewer.gui.jobs import Jobs
from mrfviewer.gui.maps.controller import Controller
from mrfviewer.gui.widgets import column, row
from mrfviewer.render import palette
from mrfviewer.render.layers import Layer
from mrfviewer.render.view import View
from mrfviewer.workspace.exams import OpenExam


class OnScanPage(QWidget):
    def __init__(self, jobs: Jobs) -> None:
        super().__init__()
        self._jobs = jobs
        self._controller: Controller | None = None
        self.scans = Combo({}, "The scan, from the Maps workspace.", lambda _: self._show_differences({}))
        self.parameters = Combo({}, "The map to compare.", lambda _: self._show_differences(self.differences))
        self.compare = button("Compare", "Fit this scan by the other methods too.", self.compare_methods, "primary")
        self.differences: dict[str, list[Layer]] = {}
        self.picture = _Picture()
        strip = row(self.scans, self.parameters, self.compare)
        strip.addStretch(1)
        self.setLayout(column(strip, self.picture, growing=self.picture, margins=(0, 8, 0, 0)))

    def follow(self, controller: Controller, scans: list[OpenExam]) -> None:
        self._controller = controller
        chosen = self.scans.value
        self.scans.offer({exam: exam.title for exam in scans})
        self.scans.select(chosen)
        self.compare.setEnabled(bool(scans))
        if chosen not in scans:
            self._jobs.long.cancel("differences")
            self._show_differences({})

    def showEvent(self, event: QShowEvent | None) -> None:
        self._show_differences(self.differences)

    def compare_methods(self) -> None:
        if (exam := self.scans.value) and (fit := exam.fit):

            def work(progress: Progress) -> dict[str, list[Layer]]:
                from mrfviewer.planning.differences import method_differences

                return method_differences(fit.case, fit.maps, progress)

            self._jobs.long.submit("differences", work, self._show_differences)

    def _show_differences(self, differences: dict[str, list[Layer]]) -> None:
        self.differences = differences
        chosen = self.parameters.value
        self.parameters.offer({name: name for name in differences})
        self.parameters.select(chosen)
        self.parameters.setVisible(bool(differences))
        self.picture.scene = None
        if differences and self._controller and (scene := self._controller.scene):
            shared = scene.view.model_dump(include={"axis", "cursor", "radiological", "quadruped", "orientation"})
            layers = differences[self.parameters.value]
            self.picture.scene = Scene(scene.reference, layers, View(**shared), scene.bounds)
        self.picture.update()


class _Picture(QWidget):
    scene: Scene | None = None

    def paintEvent(self, event: QPaintEvent | None) -> None:
        with QPainter(self) as painter:
            if self.scene:
                paint_scene(painter, self.scene, QRectF(self.rect()), cursor=False)
            else:
                painter.fillRect(self.rect(), QColor(palette.CANVAS))
                hint = "Compare shows each method's map, and its difference from GLLiM's, on the slice chosen in Maps."
                write(painter, QRectF(self.rect()), hint, palette.MUTED, CENTRE, 14)
