"""A column for each mask: its lines, one map, that map's error or uncertainty, and its scores."""

import numpy as np
from PyQt6.QtCore import QEvent, QRectF, Qt
from PyQt6.QtGui import QColor, QHelpEvent, QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QWheelEvent
from PyQt6.QtWidgets import QWidget

from mrfviewer.figures.canvas import paint_scene
from mrfviewer.figures.drawing import CENTRE, RIGHT, draw_argb, write
from mrfviewer.figures.scene import Scene, Tile, arrange
from mrfviewer.planning.mask_tables import HEADINGS
from mrfviewer.render import palette

_WHEEL_NOTCH = 120
_LEAST_COLUMN = 180
_STRIP, _LINE = 52, 15
_SCORES = (len(HEADINGS) - 1) * _LINE + 6


class Board(QWidget):
    """`scenes` share one view. Each column has its `masks` (frames, rows) and its `scores`, under `HEADINGS`."""

    def __init__(self) -> None:
        super().__init__()
        self.scenes: list[Scene] = []
        self.masks: list[np.ndarray] = []
        self.scores: list[list[str]] = []
        self.hint = ""
        self._wheel = 0
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setMinimumHeight(400)

    def show_columns(self, scenes: list[Scene], masks: list[np.ndarray], scores: list[list[str]]) -> None:
        self.scenes = scenes
        self.masks = masks
        self.scores = scores
        self.setMinimumWidth(len(masks) * _LEAST_COLUMN)
        self.update()

    def tiles(self) -> list[Tile]:
        return [tile for scene, box in zip(self.scenes, self._boxes(), strict=False) for tile in arrange(scene, box)]

    def paintEvent(self, event: QPaintEvent | None) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor(palette.CANVAS))
            if not self.scenes:
                write(painter, QRectF(self.rect()), self.hint, palette.MUTED, CENTRE, 15)
                return
            for scene, box in zip(self.scenes, self._boxes(), strict=True):
                paint_scene(painter, scene, box)
            width = (self.width() - 12) / len(self.masks)
            for column, (lines, scores) in enumerate(zip(self.masks, self.scores, strict=True)):
                box = QRectF(17 + column * width, 6, width - 22, _STRIP - 8)
                self._paint_mask(painter, box, lines)
                for row, (heading, text) in enumerate(zip(list(HEADINGS)[1:], scores[1:], strict=True)):
                    line = QRectF(box.left(), self.height() - _SCORES + row * _LINE, min(box.width(), 240), _LINE)
                    used = write(painter, line, text, align=RIGHT)
                    write(painter, line.adjusted(0, 0, -used - 4, 0), heading, palette.MUTED)

    def event(self, event: QEvent | None) -> bool:
        if isinstance(event, QHelpEvent):
            self.setToolTip(self._tip(event.y()) if self.scenes else "")
        return super().event(event)

    def mousePressEvent(self, event: QMouseEvent | None) -> None:
        assert event
        for tile in self.tiles():
            if tile.area.contains(event.position()):
                self._move(tile.voxel(event.position()))

    mouseMoveEvent = mousePressEvent

    def wheelEvent(self, event: QWheelEvent | None) -> None:
        assert event
        steps = int((turned := self._wheel + event.angleDelta().y()) / _WHEEL_NOTCH)
        self._wheel = turned - steps * _WHEEL_NOTCH
        self._step(steps)

    def keyPressEvent(self, event: QKeyEvent | None) -> None:
        assert event
        if event.key() in (Qt.Key.Key_Up, Qt.Key.Key_Down):
            self._step(1 if event.key() == Qt.Key.Key_Up else -1)
        else:
            super().keyPressEvent(event)

    def _tip(self, y: int) -> str:
        if y < _STRIP:
            return "The sampled lines: frames run to the right, and the centre of k-space is half way down."
        row = (y - self.height() + _SCORES) // _LINE
        return dict(enumerate(list(HEADINGS.values())[1:])).get(row, "")

    def _boxes(self) -> list[QRectF]:
        height = (self.height() - _STRIP - _SCORES) / 2
        return [QRectF(0, _STRIP + row * height, self.width(), height) for row in range(2)]

    def _paint_mask(self, painter: QPainter, box: QRectF, lines: np.ndarray) -> None:
        colours = np.where(lines.T, *(QColor(each).rgba() for each in (palette.MUTED, palette.PANEL)))
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
        draw_argb(painter, box, colours.repeat(max(1, int(box.width()) // len(lines)), axis=1))
        painter.restore()

    def _step(self, slices: int) -> None:
        if self.scenes:
            self._move(self.scenes[0].cursor + slices * np.eye(3)[self.tiles()[0].plane.axes[2]])

    def _move(self, voxel: np.ndarray) -> None:
        scene = self.scenes[0]
        i, j, k = np.clip(voxel.round(), 0, np.array(scene.reference.grid) - 1).astype(int).tolist()
        scene.view.cursor = i, j, k
        self.update()
