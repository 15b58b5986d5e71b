"""Paints a scene. The screen, figures and reports all come through here."""

from math import ceil

import numpy as np
from PyQt6.QtCore import QPointF, QRectF, Qt
from PyQt6.QtGui import QColor, QPainter, QPen

from mrfviewer.core.volume import Volume
from mrfviewer.figures.drawing import CENTRE, LEFT, RIGHT, draw_argb, draw_lines, marks, outline, text_width, write
from mrfviewer.figures.scene import FOOTER, GAP, LABELLED_HEIGHT, Scene, Tile, arrange
from mrfviewer.render import palette
from mrfviewer.render.colours import SHADES
from mrfviewer.render.layers import Picture, Scale, pictures, scale_of
from mrfviewer.render.text import quantity, round_step, tick_label, ticks

# Each flag is a short stroke in its voxel, with a direction of its own. It is black or white: a colour
# would read as a value where many voxels are flagged.
_FLAGS = {
    "edge of range": (0.25, 0.5, 0.75, 0.5),
    "several solutions": (0.5, 0.25, 0.5, 0.75),
    "poor fit": (0.1, 0.9, 0.9, 0.1),
}
_LEAST_MARK_PIXELS = 3.0
_FULL_OUTLINE_PIXELS = 3.0
# Green stands for lightness, to which it adds most.
_LIGHT_GREEN = 60


def paint_scene(painter: QPainter, scene: Scene, box: QRectF, cursor: bool = True) -> list[Tile]:
    painter.fillRect(box, QColor(palette.CANVAS))
    tiles = arrange(scene, box)
    for tile in tiles:
        layer = tile.layer.under if tile.layer.under and not scene.view.overlay else tile.layer
        scale = scale_of(layer, scene.view)
        painter.save()
        painter.setClipRect(tile.area)
        _slice(painter, tile)
        if cursor:
            _cursor(painter, tile)
        _sides(painter, tile)
        if layer.advice and scale.mode == "fade" and (scene.view.layout == "grid" or tile is tiles[0]):
            _advice(painter, tile.area, layer.advice)
        painter.restore()
        _header(painter, tile, scale, cursor)
        if tile.bar:
            draw_colour_bar(painter, tile.bar, scale)
            if scene.view.layout != "grid":
                _name_bar(painter, tile, scale, box)
    footer = QRectF(box.left() + 2 * GAP, box.bottom() - FOOTER, box.width() - 4 * GAP, FOOTER)
    _legend(painter, tiles, footer.adjusted(0, 0, -_ruler(painter, tiles[0].pixels_per_mm, footer) - 14, 0))
    return tiles


def _slice(painter: QPainter, tile: Tile) -> None:
    scene = tile.scene
    plane = tile.plane
    box = tile.transform.mapRect(QRectF(-0.5, -0.5, *plane.shape[:2]))

    def stroke(ends: np.ndarray, mask: np.ndarray, colour: str, width: float = 1) -> None:
        size = box.width() / mask.shape[1], box.height() / mask.shape[0]
        draw_lines(painter, ends * (size * 2) + (box.left(), box.top()) * 2, colour, width)

    def annotate(picture: Picture) -> None:
        every = ceil(_LEAST_MARK_PIXELS * picture.colours.shape[1] / box.width() - 0.25)
        flags = picture.at_edge, picture.ambiguous, picture.poor_fit
        for mask, mark in zip(flags, _FLAGS.values(), strict=True):
            if mask is not None and mask.any():
                light = (picture.colours >> 8 & 0xFF) > _LIGHT_GREEN
                for part, ink in ((mask & light, palette.CANVAS), (mask & ~light, palette.TEXT)):
                    stroke(marks(part, mark, max(every, 1)), mask, ink)
        if picture.outlined is not None:
            stroke(outline(picture.outlined), picture.outlined, palette.TEXT)

    for picture in pictures(tile.layer, scene.view, plane, tile.index):
        draw_argb(painter, box, picture.colours)
        annotate(picture)
    common = None if scene.regions is None else Volume(scene.regions, scene.reference.affine)
    if regions := tile.layer.regions or common:
        labels = plane.cutter(regions.affine, regions.grid, tile.index)(regions.data, 0)
        # Around small voxels, full outlines would hide the map.
        weight = float(np.clip(tile.transform.m11() / _FULL_OUTLINE_PIXELS, 0.45, 1))
        for label in np.unique(labels[labels > 0]).tolist():
            ends = outline(labels == label)
            stroke(ends, labels, palette.CANVAS, 3 * weight)
            stroke(ends, labels, palette.region_colour(label), 1.6 * weight)


def _cursor(painter: QPainter, tile: Tile) -> None:
    for number, (column, row, index) in enumerate(map(tile.plane.place, tile.scene.pins), 1):
        if index == tile.index:
            for colour, width in ((palette.CANVAS, 4), (palette.region_colour(number), 2)):
                painter.setPen(QPen(QColor(colour), width))
                painter.drawEllipse(tile.transform.map(QPointF(column, row)), 5, 5)
    column, row, index = tile.plane.place(tile.scene.cursor)
    if index == tile.index:
        centre = tile.transform.map(QPointF(column, row))
        gap = max(3.0, tile.transform.m11() / 2 + 1)
        arms = np.array([[1, 0], [-1, 0], [0, 1], [0, -1]])
        ends = np.hstack([arms * gap, arms * (gap + 7)]) + (centre.x(), centre.y()) * 2
        draw_lines(painter, ends, palette.CANVAS, 3)
        draw_lines(painter, ends, "#ffffff")


def _sides(painter: QPainter, tile: Tile) -> None:
    area = tile.area
    x, y = tile.area.center().x(), tile.area.center().y()
    # The labels keep to the picture where the tile is larger than it.
    reach = tile.scene.extent_mm(tile.plane) * tile.pixels_per_mm / 2 + 9
    wide, high = np.minimum(reach, (area.width() / 2 - 8, area.height() / 2 - 8)).tolist()
    places = (x - wide, y), (x + wide, y), (x, y - high), (x, y + high)
    for label, (across, down) in zip(tile.plane.edges, places, strict=False):
        box = QRectF(across - 9, down - 7, 18, 14)
        sideways = label in "RL"
        if sideways or area.height() >= LABELLED_HEIGHT:
            painter.fillRect(box.adjusted(3, 0, -3, 0), QColor(0, 0, 0, 170))
            write(painter, box, label, palette.TEXT if sideways else palette.MUTED, CENTRE, 11, sideways)


def _advice(painter: QPainter, area: QRectF, text: str) -> None:
    """Over the foot of a map that is grey anyway."""
    flags = Qt.AlignmentFlag.AlignBottom | CENTRE | Qt.TextFlag.TextWordWrap
    room = area.adjusted(12, 0, -12, -18)
    write(painter, room, "", palette.WARNING)
    box = painter.boundingRect(room, flags, text)
    if box.height() < area.height() / 2:
        painter.fillRect(box.adjusted(-5, -2, 5, 2), QColor(0, 0, 0, 205))
        painter.drawText(room, flags, text)


def _ruler(painter: QPainter, pixels_per_mm: float, box: QRectF) -> float:
    """All tiles have one scale, which is shown at the right of `box`. Returns the width taken."""
    length_mm = round_step(22 / pixels_per_mm)
    right = box.right() - write(painter, box, f"{length_mm:g} mm", palette.MUTED, RIGHT, 10) - 5
    y = box.center().y()
    left = right - length_mm * pixels_per_mm
    draw_lines(painter, np.array([[left, y, right, y], *([x, y - 3, x, y + 3] for x in (left, right))]), palette.TEXT)
    return box.right() - left


def _header(painter: QPainter, tile: Tile, scale: Scale, cursor: bool) -> None:
    scene = tile.scene
    layer = tile.layer
    box = tile.header.adjusted(8, 2, -8, 0)
    if scene.view.layout != "grid":
        current = tile.index == scene.cursor[tile.plane.axes[2]] and scene.view.layout == "lightbox"
        name = tile.plane.name if scene.view.layout == "planes" else "Slice"
        write(painter, box, f"{name} {tile.index + 1}", palette.ACCENT if current and cursor else palette.MUTED)
        return
    chosen = cursor and layer is scene.selected
    used = write(painter, box, scale.title, palette.ACCENT if chosen else palette.TEXT, size=13, bold=True)
    box = box.adjusted(used + 8, 0, 0, 0)
    if layer.caption:
        fits = text_width(painter, layer.caption, 10) < box.width()
        write(painter, box, layer.caption if fits else layer.caption.partition(" by ")[0], palette.WARNING, RIGHT, 10)
    elif layer.frames > 1:
        write(painter, box, f"{min(scene.view.frame + 1, layer.frames)} of {layer.frames}", palette.MUTED, RIGHT)
    elif cursor and layer.is_map and scale.key == layer.key:
        write(painter, box, quantity(layer.value_at(scene.world_mm(scene.cursor), 0), scale.unit), align=RIGHT, size=12)
    elif layer.is_map and layer.parameter.title != scale.title and box.width() > 110:
        write(painter, box, layer.parameter.title, palette.MUTED, RIGHT)


def _name_bar(painter: QPainter, tile: Tile, scale: Scale, box: QRectF) -> None:
    """Where the headers name slices, the map is named beside its colour bar."""
    assert tile.bar
    line = QRectF(box.left() + GAP, tile.bar.top() - 2, box.width() - 2 * GAP, 16)
    before = line.adjusted(0, 0, tile.bar.left() - line.right() - 12, 0)
    write(painter, before, scale.title, align=RIGHT, size=13, bold=True)
    write(painter, line.adjusted(tile.bar.right() - line.left() + 12, 0, 0, 0), tile.layer.caption, palette.WARNING)


def draw_colour_bar(painter: QPainter, box: QRectF, scale: Scale) -> None:
    """With confidence faded in, the bar has two dimensions: value along it, and confidence up it."""
    unit = write(painter, QRectF(box.left(), box.top() - 1, box.width(), 14), scale.unit, palette.TEXT, RIGHT)
    strip = QRectF(box.left(), box.top(), box.width() - (unit + 6 if unit else 0), 12)
    draw_argb(painter, strip, (scale.table[::-1] if scale.mode == "fade" else scale.table[-1:])[:, :SHADES])
    low, high = scale.window
    for value in ticks(low, high, max(int(strip.width() / 34), 3)):
        x = strip.left() + (value - low) / (high - low) * strip.width()
        draw_lines(painter, np.array([[x, strip.bottom(), x, strip.bottom() + 2]]), palette.MUTED)
        write(painter, QRectF(x - 30, strip.bottom() + 2, 60, 14), tick_label(value), palette.MUTED, CENTRE, 10)


def _legend(painter: QPainter, tiles: list[Tile], box: QRectF) -> None:
    view = tiles[0].scene.view
    layers = [tile.layer for tile in tiles]
    remarks = {
        "Simulated data": tiles[0].scene.reference.simulated,
        "Sides unknown": not tiles[0].plane.edges,
        "Sides set by hand": view.orientation,
    }
    about = [remark for remark, applies in remarks.items() if applies]
    used = write(painter, box, " · ".join(about), palette.WARNING, RIGHT)
    entries: list[tuple[str, str, tuple | None]] = []
    if any(scale_of(layer, view).mode in ("fade", "threshold") for layer in layers):
        doubt = "uncertain" if view.confidence == "fade" else f"confidence below {view.least_confidence:.0%}"
        entries.append((doubt, palette.UNCERTAIN, None))
    if any(layer.misfit is not None for layer in layers):
        if view.flags:
            entries += [(text, palette.CONTROL, flag) for text, flag in reversed(_FLAGS.items())]
        entries.append(("not fitted", palette.CANVAS, None))
    x = box.left()
    for text, fill, flag in entries:
        if x + 15 + text_width(painter, text) > box.right() - used - 6:
            break
        swatch = QRectF(x, box.center().y() - 5, 10, 10)
        painter.fillRect(swatch.adjusted(-1, -1, 1, 1), QColor(palette.LINE))
        painter.fillRect(swatch, QColor(fill))
        if flag:
            draw_lines(painter, np.array([flag]) * 10 + (x, swatch.top()) * 2, palette.TEXT, 1.5)
        x += 26 + write(painter, box.adjusted(x + 15 - box.left(), 0, 0, 0), text, palette.MUTED, LEFT)
