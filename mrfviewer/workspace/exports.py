"""Pictures, reports and tables of what is open."""

from collections.abc import Sequence
from pathlib import Path

from mrfviewer.core.errors import InputError
from mrfviewer.figures.pages import save_figure
from mrfviewer.figures.report import save_report
from mrfviewer.figures.scene import Scene
from mrfviewer.regions.labels import Regions
from mrfviewer.regions.statistics import write_statistics
from mrfviewer.render.planes import Plane
from mrfviewer.workspace.measuring import measure_regions
from mrfviewer.workspace.opened import OpenWorkspace


def scene_of(opened: OpenWorkspace) -> Scene:
    regions = opened.editor.regions
    labels = regions.labels if regions.names else None
    workspace = opened.workspace
    return Scene(opened.reference, opened.layers, workspace.view, opened.images.bounds, labels, workspace.pins)


def show_only(opened: OpenWorkspace, names: Sequence[str]) -> None:
    """In any letter case; a map's name stands for all its days. The first is selected."""
    keys = {layer.key.lower(): layer.key for layer in opened.layers}
    chosen = []
    for name in names:
        found = [key for lower, key in keys.items() if name.lower() in (lower, lower.partition(",")[0])]
        if not found:
            raise InputError(f"There is no {name} to show; there are {', '.join(keys.values())}.")
        chosen += found
    opened.workspace.view.selected = chosen[0]
    opened.workspace.view.shown = {key: key in chosen for key in keys.values()}


def show_slice(opened: OpenWorkspace, number: int) -> None:
    """Counted from 1."""
    scene = scene_of(opened)
    axis = Plane.of(scene.reference, scene.view).axes[2]
    if number > scene.reference.grid[axis]:
        raise InputError(f"There is no slice {number}; there are {scene.reference.grid[axis]}.")
    i, j, k = (number - 1 if each == axis else index for each, index in enumerate(scene.cursor))
    scene.view.cursor = i, j, k


def export_figure(opened: OpenWorkspace, path: Path) -> None:
    scene = scene_of(opened)
    save_figure(scene, _place(scene) + opened.captions(), path)


def export_report(opened: OpenWorkspace, path: Path) -> None:
    """Without regions, the table is of all that was fitted."""
    scene = scene_of(opened)
    regions = opened.editor.regions
    if not regions.names:
        regions = Regions((abs(opened.reference.data) > 0).view("uint8"), {1: "Whole image"})
    notes = [note for maps in opened.results for note in maps.record.anonymous_notes()]
    notes += [note.text for note in opened.images.notes() if not any(note.text in each for each in notes)]
    notes += filter(None, [opened.images.regions_line()])
    rows = [row for row, _ in measure_regions(opened, regions)]
    save_report(scene, rows, _place(scene) + opened.captions() + notes, path)


def export_table(opened: OpenWorkspace, path: Path) -> None:
    write_statistics(path, [row for row, _ in measure_regions(opened, opened.editor.regions)])


def _place(scene: Scene) -> list[str]:
    """Where the pictures lie, unless their headers say so."""
    plane = Plane.of(scene.reference, scene.view)
    return (
        [f"{plane.name} {scene.cursor[plane.axes[2]] + 1} of {plane.shape[2]}"] if scene.view.layout == "grid" else []
    )
