"""An exam's regions, from one image of labels or from a file for each."""

from pathlib import Path

import numpy as np

from mrfviewer.core.errors import InputError
from mrfviewer.core.volume import Volume
from mrfviewer.regions.editor import RegionEditor
from mrfviewer.regions.labels import Regions, load_regions, name_files
from mrfviewer.study.table import Subject


def region_files(subject: Subject) -> list[Path]:
    """All that reading its regions may touch."""
    images = [subject.regions] if subject.regions else subject.outlines.values()
    return [file for image in images for file in (image, *name_files(image))]


def regions_of(subject: Subject, onto: Volume) -> Regions | None:
    if subject.regions:
        regions = load_regions(subject.regions, onto)
        if not regions.names:
            raise InputError(f"{subject.regions.name} holds no regions.")
        return regions
    parts = [_named(load_regions(file, onto), name) for name, file in subject.outlines.items()]
    editor = RegionEditor(Regions(np.zeros(onto.grid, np.uint8, order="F")))
    # A voxel has one region, so a small one inside a larger one comes first.
    for part in sorted(parts, key=lambda each: np.count_nonzero(each.labels)):
        editor.merge(part)
    return editor.regions if editor.regions.names else None


def _named(regions: Regions, name: str) -> Regions:
    """A file of one region that states no name for it gives it its own."""
    unnamed = [label for label, own in regions.names.items() if own == f"Region {label}"]
    return Regions(regions.labels, {unnamed[0]: name}) if len(unnamed) == len(regions.names) == 1 else regions
