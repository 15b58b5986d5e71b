"""The paintable plane of k-space for points, spokes and interleaves, above the gain of the free ones."""

from typing import Any

import numpy as np
import pyqtgraph as pg
from PyQt6.QtCore import QPointF, QRectF, Qt, pyqtSignal
from PyQt6.QtGui import QColor, QImage, QMouseEvent, QPainter, QPaintEvent
from PyQt6.QtWidgets import QWidget

from mrfviewer.gui import theme
from mrfviewer.gui.design.draft import Draft
from mrfviewer.gui.design.mask_view import backdrop
from mrfviewer.sampling.candidates import Candidates, Shots

_CAPTION = 22
_BRUSH_RADIUS = 3


def _image(colours: np.ndarray) -> QImage:
    return pg.functions.ndarray_to_qimage(np.ascontiguousarray(colours, np.uint8), QImage.Format.Format_RGBA8888).copy()


class PlaneView(QWidget):
    """Its signals and slots are those of `MaskView`. Both pictures take strokes."""

    stroked = pyqtSignal(list, bool, bool)
    hovered = pyqtSignal(str)

    def __init__(self) -> None:
        super().__init__()
        self.setMouseTracking(True)
        self.setCursor(Qt.CursorShape.CrossCursor)
        self.setToolTip(
            "Click or drag to use the tool on the readouts under the pointer; the right button erases.\n"
            "Below, the brighter a free readout, the more it would tell about the image."
        )
        self.draft, self.gains = Draft(), np.empty(0)
        self._candidates: Candidates | None = None
        self._backdrop = QImage()
        self._paths = np.empty((0, 0, 2))

    def show_kspace(self, kspace: np.ndarray, candidates: Candidates) -> None:
        self._backdrop, self._candidates = backdrop(kspace), candidates
        self.draft, self.gains = Draft(), np.full(candidates.size, np.nan)
        if isinstance(candidates, Shots):
            k = candidates.pattern(np.arange(candidates.size)).k
            self._paths = k[:, :: max(k.shape[1] // 512, 1), ::-1] / candidates.shape[::-1] + 0.5
        self.update()

    def show_draft(self, draft: Draft) -> None:
        self.draft = draft
        self.update()

    def show_gains(self, gains: np.ndarray) -> None:
        self.gains = gains
        self.update()

    def frames(self) -> tuple[QRectF, QRectF]:
        """Where the mask and the gains are drawn."""
        side = min(self.width() - 4, self.height() / 2 - _CAPTION)
        upper = QRectF((self.width() - side) / 2, _CAPTION, side, side)
        return upper, upper.translated(0, side + _CAPTION)

    def paintEvent(self, event: QPaintEvent | None) -> None:
        if not (candidates := self._candidates):
            return
        upper, lower = self.frames()
        gains = self.gains.copy()
        gains[list(self.draft.lines)] = np.nan
        free = np.flatnonzero(np.isfinite(gains))
        low, high = (gains[free].min(), gains[free].max()) if len(free) else (0, 0)
        shares = np.nan_to_num((gains - low) / (high - low or 1))
        digits = int(high < 100)
        captions = "Mask over k-space", f"Gain: {low:,.{digits}f}–{high:,.{digits}f} bits"
        with QPainter(self) as painter:
            painter.setPen(QColor(theme.MUTED))
            for frame, caption in zip((upper, lower), captions, strict=True):
                painter.drawText(
                    frame.adjusted(0, -_CAPTION, 0, -frame.height()), Qt.AlignmentFlag.AlignCenter, caption
                )
                painter.fillRect(frame, QColor(theme.CANVAS))
            painter.setRenderHints(QPainter.RenderHint.Antialiasing | QPainter.RenderHint.SmoothPixmapTransform)
            painter.setOpacity(0.5)
            painter.drawImage(upper, self._backdrop)
            painter.setOpacity(1)
            if isinstance(candidates, Shots):
                self._paint_shots(painter, upper)
                self._paint_dial(painter, lower, shares, candidates)
            else:
                self._paint_points(painter, upper, lower, shares.reshape(candidates.shape))

    def _paint_points(self, painter: QPainter, upper: QRectF, lower: QRectF, shares: np.ndarray) -> None:
        colours = np.zeros((shares.size, 4), np.uint8)
        for points, colour in ((self.draft.lines, theme.ACCENT), (self.draft.locked, theme.WARNING)):
            colours[list(points)] = QColor(colour).getRgb()
        painter.drawImage(upper, _image(colours.reshape(*shares.shape, 4)))
        painter.drawImage(lower, _image(np.where([True, True, True, False], 230, 255 * shares[..., None] ** 2)))

    def _paint_shots(self, painter: QPainter, frame: QRectF) -> None:
        for shot in self.draft.lines:
            painter.setPen(pg.mkPen(theme.WARNING if shot in self.draft.locked else theme.ACCENT, width=0.8))
            x, y = (self._paths[shot] * frame.width() + (frame.x(), frame.y())).T
            painter.drawPath(pg.arrayToQPath(x, y))

    def _paint_dial(self, painter: QPainter, frame: QRectF, shares: np.ndarray, shots: Shots) -> None:
        """Each shot's gain is the length of a ray towards where it ends."""
        ends = self._paths[:, -1] - 0.5
        rays = np.concatenate([ends, -ends] if shots.period < 2 * np.pi else [ends])
        x, y = (rays * np.resize(0.1 + 0.88 * shares, len(rays))[:, None] * frame.width()).T
        path = pg.arrayToQPath(x + frame.center().x(), y + frame.center().y())
        painter.fillPath(path, QColor(theme.MUTED))

    def _under(self, position: QPointF) -> list[int]:
        """The candidates under the pointer, the nearest first."""
        frame = next((frame for frame in self.frames() if frame.contains(position)), None)
        if frame is None or not (candidates := self._candidates):
            return []
        at = np.array([position.x() - frame.x(), position.y() - frame.y()]) / frame.width()
        if not isinstance(candidates, Shots):
            rows, cols = np.indices(candidates.shape) + 0.5
            distances = np.hypot(rows - at[1] * len(rows), cols - at[0] * rows.shape[1]).ravel()
            near = np.flatnonzero(distances <= _BRUSH_RADIUS)
            return near[np.argsort(distances[near])].tolist()
        if frame.top() > _CAPTION:
            along = (self._paths[:, -1] - 0.5) @ (at - 0.5)
            return [int((np.abs(along) if candidates.period < 2 * np.pi else along).argmax())]
        distances = np.square(self._paths - at).sum(axis=2).min(axis=1)
        # Shots lie closer together than pixels, so one that is already drawn catches the pointer.
        drawn = [shot for shot in self.draft.lines if distances[shot] < (_BRUSH_RADIUS / frame.width()) ** 2]
        return [min(drawn, key=distances.__getitem__) if drawn else int(distances.argmin())]

    def mousePressEvent(self, event: QMouseEvent | None) -> None:
        if event and (under := self._under(event.position())):
            self.stroked.emit(under, True, event.button() == Qt.MouseButton.RightButton)

    def mouseMoveEvent(self, event: Any) -> None:
        if not self._candidates or not (under := self._under(event.position())):
            return
        if event.buttons() != Qt.MouseButton.NoButton:
            self.stroked.emit(under, False, bool(event.buttons() & Qt.MouseButton.RightButton))
        self.hovered.emit(f"{self._candidates.describe(under[0])}: {self.draft.state(under[0], self.gains)}")
