"""What the bundle's build adds to PyInstaller's work. The bundle itself is not built here."""

import configparser
import runpy
from pathlib import Path

from PyQt6.QtGui import QImage

BUILD = runpy.run_path(str(Path(__file__).parents[2] / "packaging" / "build.py"))


def test_the_icon_is_drawn_large_with_clear_corners(tmp_path):
    BUILD["draw_icon"](tmp_path / "icon.png")
    icon = QImage(str(tmp_path / "icon.png"))
    assert (icon.width(), icon.height()) == (1024, 1024)
    assert icon.pixelColor(0, 0).alpha() == 0
    assert icon.pixelColor(512, 512).alpha() == 255


def test_the_desktop_entry_names_the_program_and_the_icon_beside_it(tmp_path):
    BUILD["add_desktop_entry"](tmp_path)
    parser = configparser.ConfigParser(interpolation=None)
    parser.read(tmp_path / "mrfviewer.desktop", "utf-8")
    entry = parser["Desktop Entry"]
    assert entry["Exec"] == "mrfviewer %F"
    assert (tmp_path / f"{entry['Icon']}.svg").read_bytes() == BUILD["ICON"].read_bytes()
