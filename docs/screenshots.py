"""Makes the pictures in docs/images from the real window on the demo: python docs/screenshots.py"""

import os
import tempfile
from pathlib import Path

import numpy as np
from PyQt6.QtCore import Qt
from PyQt6.QtGui import QColor, QImage
from PyQt6.QtTest import QTest
from PyQt6.QtWidgets import QApplication

from mrfviewer.gui.theme import apply_theme
from mrfviewer.gui.window import MainWindow
from mrfviewer.render import palette

IMAGES = Path(__file__).parent / "images"


def settle(window: MainWindow) -> None:
    """Wait until nothing has run for a second."""
    quiet = 0
    while quiet < 10:
        QTest.qWait(100)
        quiet = 0 if window.jobs.long.busy or window.jobs.quick.busy else quiet + 1


def save(picture: QImage, name: str) -> None:
    IMAGES.mkdir(exist_ok=True)
    image = picture.convertToFormat(QImage.Format.Format_RGB32)
    pixels = np.frombuffer(image.bits().asarray(image.sizeInBytes()), np.uint32)
    # Noise in the lowest bits would double the file. The window's own flat colours stay exact.
    flat = [QColor(colour).rgb() for colour in (palette.PANEL, palette.FIELD, palette.CONTROL, palette.LINE)]
    pixels[:] = np.where(np.isin(pixels, flat), pixels, pixels & 0xFFF8F8F8 | pixels >> 5 & 0x070707)
    image.save(str(IMAGES / name), "PNG", 0)


def point_at_the_tumour(window: MainWindow) -> None:
    """Its rim has both much blood and a long T2."""
    controller = window.maps.controller
    assert controller.opened and controller.scene
    index = controller.scene.cursor[2]
    vascular = controller.opened.results[0]
    blood, t2 = vascular["BVf"][..., index], vascular["T2"][..., index]
    rim = np.argwhere((blood > 7) & (blood < 12) & (t2 > 100) & (t2 < 200))
    controller.move_cursor((*rim[len(rim) // 2], index))


def main() -> None:
    application = QApplication([])
    apply_theme(application)
    window = MainWindow()
    window.setWindowFlag(Qt.WindowType.FramelessWindowHint)
    window.setFixedSize(1366, 768)
    window.show()
    window.start([])
    settle(window)
    point_at_the_tumour(window)
    settle(window)
    save(window.grab().toImage(), "maps.png")
    window.show_workspace("k-space design")
    settle(window)
    save(window.grab().toImage(), "mask-design.png")
    window.jobs.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["MRFVIEWER_STATE"]:
        main()
