"""Pictures and reports of what is open."""

from pathlib import Path

from mrfviewer.figures.pages import save_figure
from mrfviewer.figures.report import save_report
from mrfviewer.figures.scene import Scene
from mrfviewer.mapping.regions import Regions
from mrfviewer.mapping.statistics import Statistics
from mrfviewer.render.planes import Plane
from mrfviewer.study.reading import Reading


def scene_of(reading: Reading) -> Scene:
    regions = reading.editor.regions
    labels = regions.labels if regions.names else None
    return Scene(
        reading.reference, reading.layers, reading.workspace.view, reading.bounds, labels, reading.workspace.pins
    )


def table_rows(reading: Reading, regions: Regions) -> list[Statistics]:
    return [row for row, _ in reading.statistics(regions)]


def _captions(reading: Reading) -> list[str]:
    """Where the pictures lie, unless their headers say so, and the settings."""
    scene = scene_of(reading)
    plane = Plane.of(scene.reference, scene.view)
    place = f"{plane.name} {scene.cursor[plane.axes[2]] + 1} of {plane.shape[2]}"
    return [place] * (scene.view.layout == "grid") + reading.settings()


def export_figure(reading: Reading, path: Path) -> None:
    save_figure(scene_of(reading), _captions(reading), path)


def export_report(reading: Reading, path: Path) -> None:
    """Without regions, the table is of all that was fitted."""
    regions = reading.editor.regions
    if not regions.names:
        regions = Regions((abs(reading.reference.data) > 0).view("uint8"), {1: "Whole image"})
    remarks = _captions(reading) + reading.anonymous_notes()
    save_report(scene_of(reading), table_rows(reading, regions), remarks, path)
