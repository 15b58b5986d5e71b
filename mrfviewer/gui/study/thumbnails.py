"""A small picture of each exam's map, read when it first comes into view."""

from collections import OrderedDict
from functools import partial
from pathlib import Path

import numpy as np
from PyQt6.QtCore import QObject, QRectF, pyqtSignal
from PyQt6.QtGui import QPainter

from mrfviewer.core.errors import InputError
from mrfviewer.figures.drawing import draw_argb
from mrfviewer.gui.jobs import Lane
from mrfviewer.render.layers import pictures
from mrfviewer.render.planes import Plane
from mrfviewer.render.view import Sides, View
from mrfviewer.results.layers import map_layers, tissue_bounds
from mrfviewer.results.loading import identify, load_maps
from mrfviewer.study.subject import Outcome

_MOST_KEPT = 400
# Colours (rows, columns), and their width over their height.
_Picture = tuple[np.ndarray, float]


class Thumbnails(QObject):
    arrived = pyqtSignal()

    def __init__(self, lane: Lane, parent: QObject) -> None:
        super().__init__(parent)
        self._lane = lane
        self._kept: OrderedDict[object, _Picture | None] = OrderedDict()

    def paint(self, painter: QPainter, box: QRectF, outcome: Outcome, parameter: str) -> None:
        sides = outcome.subject.sides
        key = outcome.files[0], outcome.fit_digest, parameter, sides
        if key not in self._kept:
            self._kept[key] = None
            work = partial(_middle_slice, outcome.files, parameter, sides)
            self._lane.submit(key, lambda _: work(), partial(self._keep, key))
        elif picture := self._kept[key]:
            colours, aspect = picture
            width = min(box.width(), box.height() * aspect)
            fitted = QRectF(0, 0, width, width / aspect)
            fitted.moveCenter(box.center())
            draw_argb(painter, fitted, colours)

    def _keep(self, key: object, picture: _Picture | None) -> None:
        self._kept[key] = picture
        while len(self._kept) > _MOST_KEPT:
            self._kept.popitem(last=False)
        self.arrived.emit()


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
    return colours.copy(), width_mm / height_mm
