"""A figure made of the workspace's own pictures and plots."""

from collections.abc import Sequence
from pathlib import Path

from PyQt6.QtCore import QPoint
from PyQt6.QtWidgets import QWidget

from mrfviewer.figures.pages import captioned_page
from mrfviewer.render import palette

_MARGIN = 10
_GAP = 3


def save_widgets(rows: Sequence[Sequence[QWidget]], captions: Sequence[str], path: Path) -> None:
    """Each is drawn whole, at its size on the screen, even if it is scrolled out of view."""
    heights = [max(each.height() for each in widgets) + _MARGIN for widgets in rows]
    width = max(sum(each.width() + _GAP for each in widgets) for widgets in rows) + 2 * _MARGIN
    with captioned_page(path, width, sum(heights) + _MARGIN, captions, palette.PANEL) as painter:
        top = _MARGIN
        for widgets, height in zip(rows, heights, strict=True):
            left = _MARGIN
            for widget in widgets:
                QWidget.render(widget, painter, QPoint(left, top))
                left += widget.width() + _GAP
            top += height
