"""One mask's column: its name and error, its reconstruction, and below that its error, uncertainty or point spread."""

import numpy as np
import pyqtgraph as pg
from PyQt6.QtCore import QRectF, Qt, pyqtSignal
from PyQt6.QtWidgets import QSizePolicy, QStackedWidget, QWidget

from mrfviewer.gui import theme
from mrfviewer.gui.widgets import flush_grid, row
from mrfviewer.kspace.fourier import frequencies
from mrfviewer.sampling.problem import Picture

ERROR, UNCERTAINTY, SPREAD = range(3)
LEAST_WIDTH = 150
GAP = 3
_HEADER = 24


class Tile(pg.GraphicsView):
    """A picture that keeps its `area` in view, however wide its column becomes."""

    double_clicked = pyqtSignal()

    def __init__(self) -> None:
        super().__init__(background=theme.CANVAS)
        self.box = pg.ViewBox(lockAspect=True, invertY=True, enableMenu=False, defaultPadding=0)
        self.item = pg.ImageItem(autoDownsample=True)
        self.box.addItem(self.item)
        self.setCentralItem(self.box)
        self.area = QRectF(0, 0, 1, 1)
        self.box.sigResized.connect(lambda: self.show_area(self.area))
        self.setToolTip("Scroll to zoom and drag to pan all pictures together; double-click to see them whole.")

    def mouseDoubleClickEvent(self, event: object) -> None:
        self.double_clicked.emit()

    def show_area(self, area: QRectF) -> None:
        self.area = area
        self.box.setRange(area, padding=0)


def stack_up(owner: QWidget, header: QWidget, upper: QWidget, lower: QWidget) -> None:
    """A header above two equal cells, so that all columns line up."""
    header.setFixedHeight(_HEADER)
    grid = flush_grid(owner, GAP)
    grid.addWidget(header, 0, 0)
    header.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
    for place, cell in enumerate((upper, lower), 1):
        cell.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        grid.addWidget(cell, place, 0)
        grid.setRowStretch(place, 1)


class Column(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.setMinimumWidth(LEAST_WIDTH)
        self.title = theme.eliding_label(Qt.TextElideMode.ElideRight)
        self.figure = theme.label(role="muted")
        self.figure.setToolTip("This image's error, relative to the whole image (NRMSE).")
        self.image = Tile()
        self.map = Tile()
        self._spread = pg.PlotWidget(background=theme.CANVAS, enableMenu=False)
        self._spread.setLabels(bottom="Distance, pixels", left="% of peak")
        self._spread.setYRange(0, 100)
        self._spread.getAxis("left").setWidth(42)
        self._spread.setMouseEnabled(y=False)
        self._spread.hideButtons()
        self._curve = self._spread.plot()
        self._lower = QStackedWidget()
        self._lower.addWidget(self.map)
        self._lower.addWidget(self._spread)
        self._picture: Picture | None = None
        self._view = ERROR
        header = QWidget()
        header.setLayout(row(self.title, self.figure, growing=self.title, margins=(2, 0, 8, 0)))
        stack_up(self, header, self.image, self._lower)

    def name(self, text: str, colour: str) -> None:
        self.title.setText(text)
        self.title.setStyleSheet(f"color: {colour}")
        self._curve.setPen(colour)

    def show_view(self, view: int) -> None:
        self._view = view
        self._lower.setCurrentIndex(int(view == SPREAD))
        self.show_picture(self._picture)

    def show_picture(self, picture: Picture | None) -> None:
        self._picture = picture
        self.figure.setText(f"{picture.errors.nrmse:.1f} %" if picture else "")
        self.map.item.clear()
        if picture is None:
            self.image.item.clear()
            self._curve.clear()
            return
        self.image.item.setImage(picture.image, autoLevels=False)
        self._curve.setData(frequencies(len(picture.spread)), 100 * picture.spread)
        if self._view == ERROR:
            self.show_map(picture.error)

    def show_map(self, values: np.ndarray) -> None:
        self.map.item.setImage(values, autoLevels=False)
