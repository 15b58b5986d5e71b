"""Qt's layouts and plain controls, each made in one call."""

from collections.abc import Callable
from typing import Any, TypeVar

from PyQt6.QtCore import QObject, Qt, QTimer
from PyQt6.QtWidgets import (
    QBoxLayout,
    QFormLayout,
    QGridLayout,
    QHBoxLayout,
    QLabel,
    QLayout,
    QScrollArea,
    QSlider,
    QVBoxLayout,
    QWidget,
)

Part = QWidget | QLayout
Made = TypeVar("Made", bound=QObject)


def make(kind: type[Made], **properties: Any) -> Made:
    """PyQt takes any property or signal as a keyword, in order, though its type stubs do not say so."""
    return kind(**properties)


def one_shot(parent: QObject, run: Callable[[], object]) -> QTimer:
    return make(QTimer, parent=parent, singleShot=True, timeout=run)


def set_or_hide(widget: QLabel, text: str) -> None:
    widget.setText(text)
    widget.setVisible(bool(text))


def slider(tip: str, **properties: Any) -> QSlider:
    return make(QSlider, orientation=Qt.Orientation.Horizontal, toolTip=tip, **properties)


def row(*parts: Part, growing: Part | None = None, margins: tuple[int, ...] = (), spacing: int = -1) -> QBoxLayout:
    """The part that is `growing` takes the spare room. Margins and spacing are the style's unless given."""
    return _filled(QHBoxLayout(), parts, growing, margins, spacing)


def column(*parts: Part, growing: Part | None = None, margins: tuple[int, ...] = ()) -> QBoxLayout:
    return _filled(QVBoxLayout(), parts, growing, margins, -1)


def form(owner: QWidget, *rows: Part | tuple[str | QWidget, QWidget]) -> QFormLayout:
    """A row is a field with its name, or one part as wide as both."""
    layout = QFormLayout(owner)
    for each in rows:
        cells: Any = each if isinstance(each, tuple) else [each]
        layout.addRow(*cells)
    return layout


def flush_grid(owner: QWidget, spacing: int = -1) -> QGridLayout:
    """A grid without margins."""
    grid = QGridLayout(owner)
    grid.setContentsMargins(0, 0, 0, 0)
    grid.setSpacing(spacing)
    return grid


def _filled(
    box: QBoxLayout, parts: tuple[Part, ...], growing: Part | None, margins: tuple[int, ...], spacing: int
) -> QBoxLayout:
    box.setSpacing(spacing)
    if margins:
        box.setContentsMargins(*margins)
    for part in parts:
        add: Any = box.addLayout if isinstance(part, QLayout) else box.addWidget
        add(part, 1 if part is growing else 0)
    return box


def scrolling(widget: QWidget, width: int) -> QScrollArea:
    area = QScrollArea()
    area.setWidget(widget)
    area.setWidgetResizable(True)
    area.setFixedWidth(width)
    area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    return area
