"""Small things that every figure paints."""

from typing import Any

import numpy as np
from PyQt6 import sip
from PyQt6.QtCore import QLineF, QRectF, Qt
from PyQt6.QtGui import QColor, QFontMetricsF, QImage, QPainter, QPen

from mrfviewer.render.palette import TEXT

_ALIGN = Qt.AlignmentFlag
LEFT, CENTRE, RIGHT = _ALIGN.AlignLeft, _ALIGN.AlignHCenter, _ALIGN.AlignRight


def write(
    painter: QPainter,
    box: QRectF,
    text: str,
    colour: str = TEXT,
    align: Qt.AlignmentFlag = LEFT,
    size: int = 11,
    bold: bool = False,
) -> float:
    """One line of plain text, cut short to fit; returns its width."""
    font = painter.font()
    font.setPixelSize(size)
    font.setBold(bold)
    painter.setFont(font)
    painter.setPen(QColor(colour))
    metrics = painter.fontMetrics()
    text = metrics.elidedText(text, Qt.TextElideMode.ElideRight, int(box.width()) + 1)
    painter.drawText(box, align | _ALIGN.AlignVCenter, text)
    return metrics.horizontalAdvance(text)


def text_width(painter: QPainter, text: str, size: int = 11) -> float:
    font = painter.font()
    font.setPixelSize(size)
    font.setBold(False)
    return QFontMetricsF(font).horizontalAdvance(text)


def draw_argb(painter: QPainter, box: QRectF, colours: np.ndarray) -> None:
    colours = np.ascontiguousarray(colours, np.uint32)
    painter.drawImage(box, QImage(colours.data, *colours.shape[::-1], QImage.Format.Format_ARGB32_Premultiplied))  # type: ignore[call-overload]


def draw_lines(painter: QPainter, ends: np.ndarray, colour: str | QColor, width: float = 1) -> None:
    """Segments (n, 4) in the painter's coordinates."""
    if len(ends):
        lines: Any = sip.array(QLineF, len(ends))  # type: ignore[call-arg]
        np.frombuffer(sip.voidptr(lines, ends.size * 8), float)[:] = ends.ravel()  # type: ignore[call-overload]
        painter.setPen(QPen(QColor(colour), width))
        painter.drawLines(lines)


def outline(mask: np.ndarray) -> np.ndarray:
    """The segments (n, 4) that bound a mask, in units of its pixels from its top left corner."""
    padded = np.pad(mask, 1)
    rows, columns = np.nonzero(padded[1:, 1:-1] != padded[:-1, 1:-1])
    level = np.column_stack([columns, rows, columns + 1, rows])
    rows, columns = np.nonzero(padded[1:-1, 1:] != padded[1:-1, :-1])
    return np.vstack([level, np.column_stack([columns, rows, columns, rows + 1])])


def marks(mask: np.ndarray, mark: tuple[float, float, float, float], every: int = 1) -> np.ndarray:
    """The segment `mark` in each square of `every` pixels whose middle is set, in the units of `outline`."""
    rows, columns = np.nonzero(mask[every // 2 :: every, every // 2 :: every])
    return (np.column_stack([columns, rows, columns, rows]) + mark) * every
