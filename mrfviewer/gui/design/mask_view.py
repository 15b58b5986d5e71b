"""The paintable views of a mask over k-space, each with the information gain of the free readouts."""

import numpy as np
import pyqtgraph as pg
from PyQt6.QtCore import QEvent, QPointF, QRectF, Qt, pyqtSignal
from PyQt6.QtGui import QColor, QImage, QMouseEvent, QPainter, QPaintEvent, QWheelEvent
from PyQt6.QtWidgets import QWidget

from mrfviewer.gui import theme
from mrfviewer.sampling.candidates import Candidates, Shots
from mrfviewer.sampling.draft import Draft

_LEFT, _TOP, _BOTTOM = 34, 20, 18
_KSPACE_SHARE = 0.56
_CAPTION = 22
_BRUSH_RADIUS = 3


def _image(pixels: np.ndarray) -> QImage:
    """From grey levels (rows, cols) or RGBA (rows, cols, 4)."""
    kind = QImage.Format.Format_Grayscale8 if pixels.ndim == 2 else QImage.Format.Format_RGBA8888
    return pg.functions.ndarray_to_qimage(np.ascontiguousarray(pixels, np.uint8), kind).copy()


class MaskView(QWidget):
    """`stroked` gives candidates, whether a stroke begins with them, and whether it is the right button's."""

    stroked = pyqtSignal(list, bool, bool)
    hovered = pyqtSignal(str)
    tip: str

    def __init__(self) -> None:
        super().__init__()
        self.setMouseTracking(True)
        self.setMinimumWidth(220)
        self.setCursor(Qt.CursorShape.CrossCursor)
        self.setToolTip(self.tip)
        self.draft = Draft()
        self.colour = theme.ACCENT
        self.gains = np.empty(0)
        self._candidates: Candidates | None = None

    def show_kspace(self, kspace: np.ndarray, candidates: Candidates) -> None:
        """The magnitude `kspace` (rows, cols) is drawn over four decades."""
        self._backdrop = _image(np.clip(np.log10(kspace / kspace.max() + 1e-9) / 4 + 1, 0, 1) * 230)
        self._candidates = candidates
        self.draft = Draft()
        self.show_gains(np.full(candidates.size, np.nan))

    def show_draft(self, draft: Draft) -> None:
        self.draft = draft
        self.update()

    def show_gains(self, gains: np.ndarray) -> None:
        self.gains = gains
        self.update()

    def _gain_shares(self) -> tuple[np.ndarray, float, float]:
        """Each gain from 0 to 1, or NaN if its candidate is taken; and the least and the most gain."""
        gains = self.gains.copy()
        gains[list(self.draft.lines)] = np.nan
        free = gains[np.isfinite(gains)]
        low, high = (free.min(), free.max()) if len(free) else (0, 0)
        return (gains - low) / (high - low or 1), low, high

    def _state(self, index: int) -> str:
        if index in self.draft.lines:
            return "locked" if index in self.draft.locked else "acquired"
        gain = self.gains[index]
        return f"free, would add {gain:,.{1 if gain < 100 else 0}f} bits" if gain >= 0 else "free"


class LineView(MaskView):
    """Phase-encode lines, always drawn as rows. `_span` of them are in view, from `_first` on."""

    tip = (
        "Each row is one phase-encode line. Drag to use the tool, right-drag to erase, scroll to zoom.\n"
        "The bars show how much each free line would tell about the image."
    )
    _hover: int | None = None

    def show_kspace(self, kspace: np.ndarray, candidates: Candidates) -> None:
        super().show_kspace(kspace.swapaxes(0, candidates.phase_axis), candidates)
        self._first = 0.0
        self._span = float(candidates.size)

    def y_of(self, line: float) -> float:
        """The height of the middle of a line."""
        return _TOP + (line + 0.5 - self._first) * self._pitch

    @property
    def _pitch(self) -> float:
        return (self.height() - _TOP - _BOTTOM) / self._span

    def _line_at(self, y: float) -> int:
        return int(np.clip((y - _TOP) / self._pitch, 0, self._span - 1e-3) + self._first)

    def paintEvent(self, event: QPaintEvent | None) -> None:
        if not len(self.gains):
            return
        area = QRectF(_LEFT, _TOP, self.width() - _LEFT - 4, self.height() - _TOP - _BOTTOM)
        left = QRectF(area.x(), area.y(), round(area.width() * _KSPACE_SHARE), area.height())
        right = area.adjusted(left.width() + 4, 0, 0, 0)
        shares, low, high = self._gain_shares()
        with QPainter(self) as painter:
            self._paint_labels(painter, left, right, f"{low:,.0f}–{high:,.0f} bits")
            painter.setClipRect(area)
            painter.fillRect(right, QColor(theme.CANVAS))
            painter.drawImage(left, self._backdrop, QRectF(0, self._first, self._backdrop.width(), self._span))
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for line in self.draft.lines:
                colour = QColor(theme.WARNING if line in self.draft.locked else self.colour)
                colour.setAlpha(190)
                painter.fillRect(self._row(left, line), colour)
            for line in np.flatnonzero(np.isfinite(shares)).tolist():
                share = 0.04 + 0.96 * shares[line]
                colour = QColor(theme.TEXT) if share > 0.999 else QColor(theme.MUTED).darker(130)
                painter.fillRect(self._row(right, line, share), colour)
            if self._hover is not None:
                painter.fillRect(self._row(area, self._hover), QColor(255, 255, 255, 130))

    def _row(self, area: QRectF, line: int, share: float = 1) -> QRectF:
        return QRectF(area.x(), self.y_of(line - 0.5), area.width() * share, self._pitch)

    def _paint_labels(self, painter: QPainter, left: QRectF, right: QRectF, gain_range: str) -> None:
        align = Qt.AlignmentFlag
        painter.setPen(QColor(theme.MUTED))
        painter.drawText(QRectF(0, 0, _LEFT - 5, _TOP - 4), align.AlignRight | align.AlignBottom, "ky")
        for area, title, caption in ((left, "Mask", "readout"), (right, "Gain", gain_range)):
            painter.drawText(area.adjusted(0, -_TOP, 0, -area.height()), align.AlignCenter, title)
            painter.drawText(area.adjusted(0, area.height(), 0, _BOTTOM), align.AlignCenter, caption)
        step = 2 ** max(int(np.log2(self._span / 6)), 0)
        centre = len(self.gains) // 2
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
        before = self._hover
        self._hover = line = self._line_at(event.position().y())
        if event.buttons() != Qt.MouseButton.NoButton and before is not None and before != line:
            step = 1 if line > before else -1
            erasing = bool(event.buttons() & Qt.MouseButton.RightButton)
            self.stroked.emit(list(range(before, line + step, step)), False, erasing)
        self.hovered.emit(f"ky {line - len(self.gains) // 2:+d} (index {line}): {self._state(line)}")
        self.update()

    def leaveEvent(self, event: QEvent | None) -> None:
        self._hover = None
        self.update()

    def wheelEvent(self, event: QWheelEvent | None) -> None:
        if event and len(self.gains):
            span = float(np.clip(self._span * 0.8 ** (event.angleDelta().y() / 120), 8, len(self.gains)))
            first = self._first + (event.position().y() - _TOP) / self._pitch * (1 - span / self._span)
            self._first = float(np.clip(first, 0, len(self.gains) - span))
            self._span = span
            self.update()


class PlaneView(MaskView):
    """Points, spokes or interleaves, above their gains. Both pictures take strokes."""

    tip = (
        "Click or drag to use the tool on the readouts under the pointer; the right button erases.\n"
        "Below, the brighter a free readout, the more it would tell about the image."
    )

    def show_kspace(self, kspace: np.ndarray, candidates: Candidates) -> None:
        super().show_kspace(kspace, candidates)
        if isinstance(candidates, Shots):
            k = candidates.pattern(np.arange(candidates.size)).k
            self._paths = k[:, :: max(k.shape[1] // 512, 1), ::-1] / candidates.shape[::-1] + 0.5

    def frames(self) -> tuple[QRectF, QRectF]:
        """Where the mask and the gains are drawn."""
        side = min(self.width() - 4, self.height() / 2 - _CAPTION)
        upper = QRectF((self.width() - side) / 2, _CAPTION, side, side)
        return upper, upper.translated(0, side + _CAPTION)

    def paintEvent(self, event: QPaintEvent | None) -> None:
        if not (candidates := self._candidates):
            return
        upper, lower = self.frames()
        shares, low, high = self._gain_shares()
        shares = np.nan_to_num(shares)
        digits = 1 if high < 100 else 0
        captions = "Mask over k-space", f"Gain: {low:,.{digits}f}–{high:,.{digits}f} bits"
        with QPainter(self) as painter:
            painter.setPen(QColor(theme.MUTED))
            for frame, caption in zip((upper, lower), captions, strict=True):
                above = frame.adjusted(0, -_CAPTION, 0, -frame.height())
                painter.drawText(above, Qt.AlignmentFlag.AlignCenter, caption)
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
        for points, colour in ((self.draft.lines, self.colour), (self.draft.locked, theme.WARNING)):
            colours[list(points)] = QColor(colour).getRgb()
        painter.drawImage(upper, _image(colours.reshape(*shares.shape, 4)))
        painter.drawImage(lower, _image(np.where([True, True, True, False], 230, 255 * shares[..., None] ** 2)))

    def _paint_shots(self, painter: QPainter, frame: QRectF) -> None:
        for shot in self.draft.lines:
            painter.setPen(pg.mkPen(theme.WARNING if shot in self.draft.locked else self.colour, width=0.8))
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

    def mouseMoveEvent(self, event: QMouseEvent | None) -> None:
        if not event or not self._candidates or not (under := self._under(event.position())):
            return
        if event.buttons() != Qt.MouseButton.NoButton:
            self.stroked.emit(under, False, bool(event.buttons() & Qt.MouseButton.RightButton))
        self.hovered.emit(f"{self._candidates.describe(under[0])}: {self._state(under[0])}")
