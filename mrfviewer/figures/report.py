"""A one-page report: the pictures, the regions' figures, and how the maps were made."""

from collections.abc import Sequence
from itertools import groupby
from math import isfinite
from pathlib import Path

from PyQt6.QtCore import QRectF, Qt
from PyQt6.QtGui import QColor, QPainter

from mrfviewer import __version__
from mrfviewer.figures.canvas import paint_scene
from mrfviewer.figures.drawing import LEFT, RIGHT, write
from mrfviewer.figures.pages import NOTICE, page, snug_height
from mrfviewer.figures.scene import Scene
from mrfviewer.regions.sentences import ratio_text, sentence
from mrfviewer.regions.statistics import AT_EDGE, Statistics
from mrfviewer.render.palette import region_colour
from mrfviewer.render.text import number, symbol
from mrfviewer.results.maps import NOT_DETERMINED

# A4, at 96 units to the inch.
_WIDTH, _HEIGHT, _MARGIN, _LINE = 794, 1123, 44, 16
_MOST_SENTENCES = 4
_INK, _FAINT = "#15181d", "#5c6570"

# Each column's heading, its width on paper, and what it means. On paper, the first two head their region's rows.
COLUMNS = (
    ("Region", 0, "The region, and its colour in the pictures."),
    ("Volume", 0, "The whole region's volume."),
    ("Map", 72, "The map and its unit."),
    (
        "Median (90 %)",
        102,
        "With the interval that holds the true median nine times in ten: noise, tissue and the dose are in it. "
        "Poor fits are included, since dropping them would bias tumours.",
    ),
    ("Quartiles", 68, "How the voxels differ: half of them lie between these."),
    ("Mean (90 %)", 102, "Over the voxels where the map is determined, with its interval."),
    ("Ratio (90 %)", 112, "The median over that of the reference region, with its interval. The dose cancels."),
    ("Good fits", 72, "The median without the poor fits, and the share of voxels that this leaves."),
    ("SD/prior", 54, "Posterior SD over prior SD. Near 1 the scan adds nothing."),
    ("Remarks", 114, "Voxels where the map is not determined are left out of the figures."),
)


def cells(row: Statistics) -> list[str]:
    """A row of statistics under `COLUMNS`."""
    volume = f"{number(row.volume_mm3 / 1000)} mL" if row.volume_mm3 >= 1000 else f"{number(row.volume_mm3)} mm³"
    spread = f"{row.sd_over_prior_sd:.2f}" if row.sd_over_prior_sd >= 0 else "–"
    return [row.region, volume, f"{symbol(row.parameter)} {row.unit}", *_figures(row), spread, _remarks(row)]


def _figures(row: Statistics) -> list[str]:
    # The few determined voxels of a region that is not would read as its value.
    if row.verdict == NOT_DETERMINED or not isfinite(row.median):
        return ["–" if row.fitted_voxels else "not fitted", "–", "–", "–", "–"]
    return [
        row.figures.median.text(),
        f"{number(row.q1)}–{number(row.q3)}",
        row.figures.mean.text(),
        ratio_text(row.figures.ratio),
        f"{number(row.filtered_median)} ({1 - row.flagged_share:.0%})" if isfinite(row.filtered_median) else "–",
    ]


def _remarks(row: Statistics) -> str:
    if row.verdict == NOT_DETERMINED:
        return "not determined"
    if not row.undetermined_voxels:
        return "at the range's edge" if row.verdict == AT_EDGE else ""
    left_out = f"{row.undetermined_voxels:,} left out"
    return f"at edge; {left_out}" if row.verdict == AT_EDGE else left_out


def save_report(scene: Scene, rows: Sequence[Statistics], remarks: Sequence[str], path: Path) -> None:
    """Nothing here comes from a file's name or header, so nothing can identify the subject."""
    width = _WIDTH - 2 * _MARGIN
    with page(path, _WIDTH, _HEIGHT) as painter:
        painter.fillRect(QRectF(0, 0, _WIDTH, _HEIGHT), QColor("white"))
        title = QRectF(_MARGIN, _MARGIN - 8, width, 28)
        write(painter, title, "MR fingerprinting report", _INK, LEFT, 20, bold=True)
        write(painter, title, NOTICE, "#b3261e", RIGHT, 12, bold=True)
        picture = QRectF(_MARGIN, title.bottom() + 10, width, snug_height(scene, width, 520 if len(rows) < 20 else 420))
        paint_scene(painter, scene, picture, cursor=False)

        foot = QRectF(_MARGIN, 0, width, _HEIGHT - _MARGIN)
        pictured = {key for layer in scene.visible for key in (layer.key, layer.parameter.name)}
        compared = [sentence(row) for row in rows if row.parameter in pictured and row.figures.ratio.sd > 0]
        words = "\n".join(
            [
                *compared[:_MOST_SENTENCES],
                *remarks,
                f"Made by mrfviewer {__version__}. Grey in a map means that the scan says little there.",
            ]
        )
        write(painter, foot, "", _FAINT, size=10)
        foot = painter.drawText(foot, Qt.AlignmentFlag.AlignBottom | Qt.TextFlag.TextWordWrap, words)
        if rows:
            _table(painter, rows, pictured, picture.bottom() + 14, foot.top() - 8)


def _table(painter: QPainter, all_rows: Sequence[Statistics], pictured: set[str], top: float, bottom: float) -> None:
    """Where not all rows fit, those of the maps that are `pictured` get the room."""

    def line(index: int, texts: Sequence[str], colour: str, bold: bool = False) -> None:
        x = _MARGIN + 10
        for text, (_, width, _) in zip(texts[2:], COLUMNS[2:], strict=True):
            write(painter, QRectF(x, top + index * _LINE, width - 4, _LINE), text, colour, size=10, bold=bold)
            x += width

    room = int((bottom - top) / _LINE) - 2
    rows = list(all_rows)
    if _lines(rows) > room:
        rows = ([row for row in rows if row.parameter in pictured] or rows)[:room]
    while rows and _lines(rows) > room:
        rows.pop()
    line(0, [column[0] for column in COLUMNS], _FAINT, bold=True)
    index = 1
    for label, group in groupby(rows, lambda row: row.label):
        texts = [cells(row) for row in group]
        y = top + index * _LINE
        painter.fillRect(QRectF(_MARGIN, y, _WIDTH - 2 * _MARGIN, 0.6), QColor("#c9ced6"))
        painter.fillRect(QRectF(_MARGIN, y + 5, 6, 6), QColor(region_colour(label)))
        used = write(painter, QRectF(_MARGIN + 10, y, 560, _LINE), texts[0][0], _INK, size=10, bold=True)
        write(painter, QRectF(_MARGIN + 20 + used, y, 100, _LINE), texts[0][1], _INK, size=10)
        for each in texts:
            index += 1
            line(index, each, _INK)
        index += 1
    if omitted := len(all_rows) - len(rows):
        box = QRectF(_MARGIN, top + index * _LINE, 400, _LINE)
        write(painter, box, f"{omitted} more rows are in the exported table.", _FAINT, size=10)


def _lines(rows: Sequence[Statistics]) -> int:
    return len(rows) + len({row.label for row in rows})
