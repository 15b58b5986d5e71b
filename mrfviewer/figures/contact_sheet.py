"""A page of a study's exams, for quality control."""

from collections.abc import Iterable
from dataclasses import replace
from math import ceil
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PyQt6.QtCore import QRectF
from PyQt6.QtGui import QColor, QPainter

from mrfviewer.figures.canvas import paint_scene
from mrfviewer.figures.drawing import CENTRE, RIGHT, write
from mrfviewer.figures.pages import NOTICE, page
from mrfviewer.figures.scene import Scene
from mrfviewer.render import palette
from mrfviewer.render.view import Sides, View
from mrfviewer.results.layers import map_layers, tissue_bounds
from mrfviewer.results.maps import Maps

_WIDTH, _HEIGHT, _TITLE, _CAPTION = 680, 302, 24, 16
_COLUMNS = 2


class Entry(NamedTuple):
    """An exam that failed has no `maps`. Its reason names files, which may identify a subject, so it is not drawn."""

    label: str
    maps: Maps | None
    doubts: str
    sides: Sides


class _Cell(NamedTuple):
    label: str
    scene: Scene | None
    summary: str
    settings: str
    doubts: str


def write_contact_sheet(entries: Iterable[Entry], path: Path, footer: str) -> None:
    """One page. Only a slice of each entry's maps is kept."""
    cells = [
        _Cell(label, _middle(maps, sides), _summary(maps), maps.record.settings_line(), doubts)
        if maps
        else _Cell(label, None, "failed", "", doubts)
        for label, maps, doubts, sides in entries
    ]
    columns = min(len(cells), _COLUMNS)
    width = columns * _WIDTH
    height = ceil(len(cells) / columns) * _HEIGHT + _TITLE
    with page(path, width, height, sharpness=1) as painter:
        painter.fillRect(QRectF(0, 0, width, height), QColor(palette.PANEL))
        for number, cell in enumerate(cells):
            row, column = divmod(number, columns)
            _paint_cell(painter, QRectF(column * _WIDTH, row * _HEIGHT, _WIDTH - 4, _HEIGHT), cell)
        line = QRectF(8, height - _TITLE, width - 16, _TITLE)
        write(painter, line, footer, palette.MUTED)
        write(painter, line, NOTICE, palette.MUTED, RIGHT)


def _paint_cell(painter: QPainter, box: QRectF, cell: _Cell) -> None:
    title = QRectF(box.left() + 8, box.top(), box.width() - 16, _TITLE)
    body = box.adjusted(0, _TITLE, 0, -2 * _CAPTION)
    line = QRectF(title.left(), body.bottom(), title.width(), _CAPTION)
    write(painter, line, cell.settings, palette.MUTED, size=10)
    write(painter, line.translated(0, _CAPTION), cell.doubts, palette.WARNING, size=10)
    used = write(painter, title, cell.label, palette.WARNING if cell.doubts else palette.TEXT, size=13, bold=True)
    colour = palette.MUTED if cell.scene else palette.WARNING
    write(painter, title.adjusted(used + 12, 0, 0, 0), cell.summary, colour, RIGHT)
    if cell.scene:
        paint_scene(painter, cell.scene, body, cursor=False)
    else:
        painter.fillRect(body, QColor(palette.CANVAS))
        write(painter, body, "No maps", palette.MUTED, CENTRE)


def _middle(maps: Maps, sides: Sides) -> Scene:
    """A scene of the middle slice alone."""
    first, last = tissue_bounds(maps.misfit)[:, 2]
    index = (first + last + 1) // 2
    cut = {key: values[:, :, index : index + 1].copy("F") for key, values in maps.layers.items()}
    misfit = maps.misfit[:, :, index : index + 1].copy("F")
    thin = replace(maps, reference=replace(maps.reference, data=misfit), layers=cut, misfit=misfit)
    layers = [layer for layer in map_layers(thin) if layer.shown][:4]
    view = View(orientation=sides[0], quadruped=sides[1])
    return Scene(thin.reference, layers or map_layers(thin)[:1], view, tissue_bounds(misfit))


def _summary(maps: Maps) -> str:
    record = maps.record
    fitted = maps.misfit[np.isfinite(maps.misfit)]
    parts = [f"median χ² {np.median(fitted):.1f}"] if fitted.size else []
    parts += [f"{record.poor_fit_fraction:.0%} poor fit"] if record.poor_fit_fraction is not None else []
    parts += [f"gain {record.gain:.2f}"] if record.gain else []
    parts += [f"shift {np.linalg.norm(record.shift_voxels):.1f} voxels"] if record.shift_voxels else []
    return " · ".join(parts)
