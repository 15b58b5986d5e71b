"""Builds the desktop bundle from the installed mrfviewer: `python packaging/build.py [FOLDER]`."""

import argparse
import shutil
import sys
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory

from PyQt6.QtCore import QSize
from PyQt6.QtGui import QImageReader

RECIPE = Path(__file__).resolve().parent
ICON = Path(str(files("mrfviewer.resources") / "icon.svg"))
ICON_PIXELS = 1024  # The largest that macOS shows.


def draw_icon(target: Path) -> None:
    """Write the icon as a PNG, from which PyInstaller makes the formats of Windows and macOS."""
    reader = QImageReader(str(ICON))
    reader.setScaledSize(QSize(ICON_PIXELS, ICON_PIXELS))
    if not reader.read().save(str(target)):
        raise OSError(f"Could not draw {ICON} to {target}.")


def add_desktop_entry(bundle: Path) -> None:
    shutil.copy(RECIPE / "mrfviewer.desktop", bundle)
    shutil.copy(ICON, bundle / "mrfviewer.svg")


def build(folder: Path) -> Path:
    from PyInstaller.__main__ import run

    with TemporaryDirectory() as scratch:
        icon = Path(scratch, "icon.png")
        draw_icon(icon)
        options = ["--noconfirm", "--distpath", str(folder), "--workpath", str(Path(scratch, "work"))]
        run([*options, str(RECIPE / "mrfviewer.spec"), "--", scratch, str(icon)])
    bundle = folder / "mrfviewer"
    shutil.copy(RECIPE.parent / "LICENSE", bundle)
    if sys.platform == "linux":
        add_desktop_entry(bundle)
    return bundle


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Build the desktop bundle from the installed mrfviewer.")
    parser.add_argument("folder", nargs="?", type=Path, default=Path("dist"), help="where to put it (default: dist)")
    print(f"Built {build(parser.parse_args().folder)}")
