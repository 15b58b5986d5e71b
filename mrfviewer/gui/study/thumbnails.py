"""A small picture of each exam's map, read when it first comes into view."""

from collections import OrderedDict
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PyQt6.QtCore import QObject, QRectF, pyqtSignal
from PyQt6.QtGui import QPainter, QPaintEvent
from PyQt6.QtWidgets import QWidget

from mrfviewer.core.errors import InputError
from mrfviewer.figures.canvas import draw_colour_bar
from mrfviewer.figures.drawing import RIGHT, draw_argb, write
from mrfviewer.gui.jobs import Lane
from mrfviewer.gui.study.controller import StudyController
from mrfviewer.render.layers import Scale, pictures, scale_of
from mrfviewer.render.planes import Plane
from mrfviewer.render.view import Sides, View
from mrfviewer.results.layers import map_layers, tissue_bounds
from mrfviewer.results.loading import identify, load_maps
from mrfviewer.study.subject import Outcome

_MOST_KEPT = 400


class _Picture(NamedTuple):
    """`colours` are (rows, columns), and `aspect` is their width over their height."""

    colours: np.ndarray
    aspect: float
    scale: Scale


class Thumbnails(QObject):
    arrived = pyqtSignal()

    def __init__(self, lane: Lane, parent: QObject) -> None:
        super().__init__(parent)
        self._lane = lane
        self._kept: OrderedDict[object, _Picture | None] = OrderedDict()

    def paint(self, painter: QPainter, box: QRectF, outcome: Outcome, parameter: str) -> None:
        if picture := self.picture(outcome, parameter):
            width = min(box.width(), box.height() * picture.aspect)
            fitted = QRectF(0, 0, width, width / picture.aspect)
            fitted.moveCenter(box.center())
            draw_argb(painter, fitted, picture.colours)

    def picture(self, outcome: Outcome, parameter: str) -> _Picture | None:
        """None until it has `arrived`."""
        sides = outcome.subject.sides
        key = outcome.files[0], outcome.fit_digest, parameter, sides
        if key not in self._kept:
            self._kept[key] = None
            work = partial(_middle_slice, outcome.files, parameter, sides)
            self._lane.submit(key, lambda _: work(), partial(self._keep, key))
        return self._kept[key]

    def _keep(self, key: object, picture: _Picture | None) -> None:
        self._kept[key] = picture
        while len(self._kept) > _MOST_KEPT:
            self._kept.popitem(last=False)
        self.arrived.emit()


class ColourKey(QWidget):
    """The colour bar of the chosen exam's picture."""

    def __init__(self, thumbnails: Thumbnails, controller: StudyController) -> None:
        super().__init__()
        self._thumbnails = thumbnails
        self._controller = controller
        self.setFixedSize(270, 30)
        self.setToolTip("The colours of the small pictures above. Grey is uncertain.")
        for signal in (thumbnails.arrived, controller.results_changed, controller.selection_changed):
            signal.connect(self.update)

    def paintEvent(self, event: QPaintEvent | None) -> None:
        outcome = self._controller.outcomes.get(self._controller.selected)
        if not (outcome and outcome.files):
            return
        if picture := self._thumbnails.picture(outcome, self._controller.quantity.parameter):
            with QPainter(self) as painter:
                write(painter, QRectF(0, 1, 48, 14), picture.scale.title, align=RIGHT)
                draw_colour_bar(painter, QRectF(56, 2, self.width() - 66, 28), picture.scale)


def _middle_slice(files: tuple[Path, ...], parameter: str, sides: Sides) -> _Picture | None:
    wanted = [(parameter, layer) for layer in ("value", "confidence", "closedform")]
    try:
        maps = load_maps([file for file in files if (found := identify(file)) and found[1:] in wanted])
    except InputError:
        return None
    layer = map_layers(maps)[0]
    view = View(orientation=sides[0], quadruped=sides[1], flags=False)
    plane = Plane.of(maps.reference, view)
    corners = np.sort([plane.place(corner) for corner in tissue_bounds(np.isfinite(layer.values) * 1.0)], axis=0)
    (left, top, first), (right, bottom, last) = corners.astype(int)
    colours = pictures(layer, view, plane, (first + last + 1) // 2)[-1].colours[top : bottom + 1, left : right + 1]
    width_mm, height_mm = plane.spacing_mm[:2] * colours.shape[::-1]
    return _Picture(colours.copy(), width_mm / height_mm, scale_of(layer, view))
