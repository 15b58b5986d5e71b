"""Two linked rows of pictures: one map under each mask, and its error or uncertainty."""

import numpy as np
from PyQt6.QtCore import QRectF, Qt
from PyQt6.QtGui import QColor, QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QWheelEvent
from PyQt6.QtWidgets import QWidget

from mrfviewer.figures.canvas import paint_scene
from mrfviewer.figures.drawing import CENTRE, draw_argb, write
from mrfviewer.figures.scene import Scene, Tile, arrange
from mrfviewer.render import palette

_WHEEL_NOTCH = 120
_STRIP, _STRIP_HEADER = 74, 20


class Board(QWidget):
    """`scenes` share one view. `masks` (frames, rows) belong to the columns after the first."""

    def __init__(self) -> None:
        super().__init__()
        self.scenes: list[Scene] = []
        self.masks: list[np.ndarray] = []
        self.hint = ""
        self._wheel = 0
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setMinimumSize(480, 320)

    def tiles(self) -> list[Tile]:
        return [tile for scene, box in zip(self.scenes, self._boxes(), strict=False) for tile in arrange(scene, box)]

    def paintEvent(self, event: QPaintEvent | None) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor(palette.CANVAS))
            if not self.scenes:
                write(painter, QRectF(self.rect()), self.hint, palette.MUTED, CENTRE, 15)
                return
            above, _ = (paint_scene(painter, *each) for each in zip(self.scenes, self._boxes(), strict=True))
            width = (self.width() - 12) / len(above)
            for column, lines in enumerate([np.ones((1, 1), bool), *self.masks]):
                box = QRectF(6 + column * width + 11, _STRIP_HEADER, width - 22, _STRIP - _STRIP_HEADER - 2)
                write(painter, QRectF(box.left(), 2, box.width(), 16), "Lines ↕ in each frame →", palette.MUTED)
                self._paint_mask(painter, box, lines)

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

    def _boxes(self) -> list[QRectF]:
        height = (self.height() - _STRIP) / 2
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
