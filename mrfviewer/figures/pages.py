"""A painter on a PNG or a PDF file, with or without a screen."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from textwrap import wrap

from PyQt6.QtCore import QBuffer, QIODevice, QMarginsF, QRectF, QSizeF
from PyQt6.QtGui import QColor, QGuiApplication, QImage, QPageSize, QPainter, QPdfWriter

from mrfviewer.core.atomic import atomic
from mrfviewer.core.errors import InputError
from mrfviewer.figures.canvas import paint_scene
from mrfviewer.figures.drawing import RIGHT, write
from mrfviewer.figures.scene import BAR, FOOTER, Scene, arrange
from mrfviewer.render import palette

NOTICE = "For research use only"
_DOTS_PER_INCH = 96
# A caption's line, and a generous mean width of its letters.
_LINE = 17
_LETTER = 6.2


@cache
def _application() -> object:
    """Fonts need an application, but not a screen."""
    return QGuiApplication.instance() or QGuiApplication(["mrfviewer", "-platform", "offscreen"])


@contextmanager
def page(path: Path, width: float, height: float, sharpness: float = 2) -> Iterator[QPainter]:
    """Yield a painter whose unit is 1/96 inch. A PNG has `sharpness` pixels to the unit."""
    if path.suffix.lower() not in (".png", ".pdf"):
        raise InputError(f"{path.name} must end in .png or .pdf.")
    _application()
    buffer = QBuffer()
    buffer.open(QIODevice.OpenModeFlag.WriteOnly)
    device: QImage | QPdfWriter
    if path.suffix.lower() == ".pdf":
        device = QPdfWriter(buffer)
        device.setCreator("mrfviewer")
        device.setResolution(_DOTS_PER_INCH)
        device.setPageSize(QPageSize(QSizeF(width, height) / _DOTS_PER_INCH, QPageSize.Unit.Inch))
        device.setPageMargins(QMarginsF())
    else:
        device = QImage(round(width * sharpness), round(height * sharpness), QImage.Format.Format_RGB32)
        device.setDevicePixelRatio(sharpness)
    with QPainter(device) as painter:
        painter.setRenderHints(QPainter.RenderHint.LosslessImageRendering | QPainter.RenderHint.Antialiasing)
        yield painter
    if isinstance(device, QImage):
        device.save(buffer, "PNG", 80)
    with atomic(path) as target:
        target.write_bytes(buffer.data().data())


def snug_height(scene: Scene, width: float, most: float) -> float:
    """The height that the scene's tiles take in a box of this width."""
    tiles = arrange(scene, QRectF(0, 0, width, most))
    return min(most, tiles[-1].area.bottom() - tiles[0].header.top() + BAR + FOOTER + 14)


def save_figure(scene: Scene, captions: Sequence[str], path: Path, width: int = 1100) -> None:
    height = snug_height(scene, width, 0.75 * width)
    with captioned_page(path, width, height, captions) as painter:
        paint_scene(painter, scene, QRectF(0, 0, width, height), cursor=False)


@contextmanager
def captioned_page(
    path: Path, width: float, height: float, captions: Sequence[str], background: str = palette.CANVAS
) -> Iterator[QPainter]:
    """The captions go below `height`. They are wrapped and never cut short, since they hold the warnings."""
    lines = [line for caption in captions for line in wrap(caption, int((width - 170) / _LETTER))] or [""]
    whole = QRectF(0, 0, width, height + _LINE * len(lines) + 6)
    with page(path, width, whole.height()) as painter:
        painter.fillRect(whole, QColor(background))
        yield painter
        line = QRectF(12, height, width - 24, _LINE)
        write(painter, line.translated(0, _LINE * (len(lines) - 1)), NOTICE, palette.MUTED, RIGHT)
        for number, caption in enumerate(lines):
            write(painter, line.translated(0, _LINE * number), caption, palette.MUTED)
