"""Pictures and reports of what is open."""

from pathlib import Path

from mrfviewer.figures.pages import save_figure
from mrfviewer.figures.report import save_report
from mrfviewer.figures.scene import Scene
from mrfviewer.mapping.regions import Regions
from mrfviewer.mapping.statistics import Statistics
from mrfviewer.study.reading import Reading


def scene_of(reading: Reading) -> Scene:
    regions = reading.editor.regions
    labels = regions.labels if regions.names else None
    return Scene(
        reading.reference, reading.layers, reading.workspace.view, reading.bounds, labels, reading.workspace.pins
    )


def table_rows(reading: Reading, regions: Regions) -> list[Statistics]:
    return sorted((row for _, row in reading.statistics(regions)), key=lambda row: row.label)


def export_figure(reading: Reading, path: Path) -> None:
    save_figure(scene_of(reading), reading.settings(), path)


def export_report(reading: Reading, path: Path) -> None:
    """Without regions, the table is of all that was fitted."""
    regions = reading.editor.regions
    if not regions.names:
        regions = Regions((abs(reading.reference.data) > 0).view("uint8"), {1: "Whole image"})
    remarks = reading.settings() + reading.anonymous_notes()
    save_report(scene_of(reading), table_rows(reading, regions), remarks, path)
