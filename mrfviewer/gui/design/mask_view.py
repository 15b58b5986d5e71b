"""The paintable mask over k-space, beside the information gain of each free line."""

from typing import Any

import numpy as np
import pyqtgraph as pg
from PyQt6.QtCore import QPointF, QRectF, Qt, pyqtSignal
from PyQt6.QtGui import QColor, QImage, QMouseEvent, QPainter, QPaintEvent, QWheelEvent
from PyQt6.QtWidgets import QWidget

from mrfviewer.gui import theme
from mrfviewer.gui.design.draft import Draft

_LEFT, _TOP, _BOTTOM = 34, 20, 18
_KSPACE_SHARE = 0.56


def backdrop(kspace: np.ndarray) -> QImage:
    """The magnitude of k-space, over four decades."""
    grey = np.clip(np.log10(kspace / kspace.max() + 1e-9) / 4 + 1, 0, 1) * 230
    return pg.functions.ndarray_to_qimage(np.ascontiguousarray(grey, np.uint8), QImage.Format.Format_Grayscale8).copy()


class MaskView(QWidget):
    """Phase-encode lines are always drawn as rows. `stroked` gives lines, a stroke's start, and the right button."""

    stroked = pyqtSignal(list, bool, bool)
    hovered = pyqtSignal(str)

    def __init__(self) -> None:
        super().__init__()
        self.setMouseTracking(True)
        self.setCursor(Qt.CursorShape.CrossCursor)
        self.setMinimumWidth(230)
        self.setToolTip(
            "Each row is one phase-encode line. Drag to use the tool, right-drag to erase, scroll to zoom.\n"
            "The bars show how much each free line would tell about the image."
        )
        self.draft, self.gains = Draft(), np.empty(0)
        self._backdrop = QImage()
        self._first, self._span = 0.0, 1.0
        self._hover: int | None = None

    def show_kspace(self, kspace: np.ndarray) -> None:
        self._backdrop = backdrop(kspace)
        self.gains = np.full(len(kspace), np.nan)
        self._first, self._span = 0.0, len(kspace)
        self.update()

    def show_draft(self, draft: Draft) -> None:
        self.draft = draft
        self.update()

    def show_gains(self, gains: np.ndarray) -> None:
        self.gains = gains
        self.update()

    def y_of(self, line: float) -> float:
        """The height of the middle of a line."""
        return _TOP + (line + 0.5 - self._first) * self._pitch

    @property
    def _pitch(self) -> float:
        return (self.height() - _TOP - _BOTTOM) / self._span

    def _line_at(self, y: float) -> int:
        line = np.clip((y - _TOP) / self._pitch, 0, self._span - 1e-3) + self._first
        return int(line)

    def paintEvent(self, event: QPaintEvent | None) -> None:
        if not len(self.gains):
            return
        area = QRectF(_LEFT, _TOP, self.width() - _LEFT - 4, self.height() - _TOP - _BOTTOM)
        left = QRectF(area.x(), area.y(), round(area.width() * _KSPACE_SHARE), area.height())
        right = area.adjusted(left.width() + 4, 0, 0, 0)
        free = np.setdiff1d(np.flatnonzero(np.isfinite(self.gains)), self.draft.lines)
        gains = self.gains[free]
        low, high = (gains.min(), gains.max()) if len(free) else (0, 0)
        shares = 0.04 + 0.96 * (gains - low) / (high - low or 1)
        with QPainter(self) as painter:
            self._paint_labels(painter, left, right, f"{low:,.0f}–{high:,.0f} bits")
            painter.setClipRect(area)
            painter.fillRect(right, QColor(theme.CANVAS))
            painter.drawImage(left, self._backdrop, QRectF(0, self._first, self._backdrop.width(), self._span))
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for line in self.draft.lines:
                colour = QColor(theme.WARNING if line in self.draft.locked else theme.ACCENT)
                colour.setAlpha(190)
                painter.fillRect(self._row(left, line), colour)
            for line, share in zip(free.tolist(), shares, strict=True):
                colour = QColor(theme.TEXT) if share > 0.999 else QColor(theme.MUTED).darker(130)
                painter.fillRect(self._row(right, line, share), colour)
            if self._hover is not None:
                painter.fillRect(self._row(area, self._hover), QColor(255, 255, 255, 130))

    def _row(self, area: QRectF, line: int, share: float = 1) -> QRectF:
        return QRectF(area.x(), self.y_of(line - 0.5), area.width() * share, self._pitch)

    def _paint_labels(self, painter: QPainter, left: QRectF, right: QRectF, gain_range: str) -> None:
        align = Qt.AlignmentFlag
        painter.setPen(QColor(theme.MUTED))
        above, below = (0, -_TOP, 0, -left.height()), (0, left.height(), 0, _BOTTOM)
        painter.drawText(QRectF(0, 0, _LEFT - 5, _TOP - 4), align.AlignRight | align.AlignBottom, "ky")
        painter.drawText(left.adjusted(*above), align.AlignCenter, "Mask over k-space")
        painter.drawText(right.adjusted(*above), align.AlignCenter, "Gain")
        painter.drawText(left.adjusted(*below), align.AlignCenter, "readout")
        painter.drawText(right.adjusted(*below), align.AlignCenter, gain_range)
        step, centre = 2 ** max(int(np.log2(self._span / 6)), 0), len(self.gains) // 2
        for line in range(centre % step, len(self.gains), step):
            if left.top() + 4 <= (y := self.y_of(line)) <= left.bottom():
                box = QRectF(0, y - 8, _LEFT - 5, 16)
                painter.drawText(box, align.AlignRight | align.AlignVCenter, str(line - centre).replace("-", "−"))

    def mousePressEvent(self, event: QMouseEvent | None) -> None:
        if event and len(self.gains):
            self._hover = self._line_at(event.position().y())
            self.stroked.emit([self._hover], True, event.button() == Qt.MouseButton.RightButton)

    def mouseMoveEvent(self, event: QMouseEvent | None) -> None:
        if not event or not len(self.gains):
            return
        before, line = self._hover, self._line_at(event.position().y())
        self._hover = line
        if event.buttons() != Qt.MouseButton.NoButton and before is not None and before != line:
            step = 1 if line > before else -1
            erasing = bool(event.buttons() & Qt.MouseButton.RightButton)
            self.stroked.emit(list(range(before, line + step, step)), False, erasing)
        self.hovered.emit(f"ky {line - len(self.gains) // 2:+d} (index {line}): {self.draft.state(line, self.gains)}")
        self.update()

    def leaveEvent(self, event: Any) -> None:
        self._hover = None
        self.update()

    def wheelEvent(self, event: QWheelEvent | None) -> None:
        if event and len(self.gains):
            self._zoom(event.position(), 0.8 ** (event.angleDelta().y() / 120))

    def _zoom(self, about: QPointF, factor: float) -> None:
        span = float(np.clip(self._span * factor, 8, len(self.gains)))
        first = self._first + (about.y() - _TOP) / self._pitch * (1 - span / self._span)
        self._first, self._span = float(np.clip(first, 0, len(self.gains) - span)), span
        self.update()
