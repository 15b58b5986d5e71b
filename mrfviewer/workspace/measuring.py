"""What the open maps and posteriors say of a region or a voxel."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from mrfviewer.core.errors import InputError
from mrfviewer.core.progress import Progress
from mrfviewer.regions.labels import Regions
from mrfviewer.regions.statistics import Measured, measure
from mrfviewer.results.record import Record
from mrfviewer.spatial.resampling import resample
from mrfviewer.workspace.exams import OpenExam
from mrfviewer.workspace.images import numbered
from mrfviewer.workspace.opened import OpenWorkspace

if TYPE_CHECKING:
    from mrfviewer.mapping.fitting.inspection import Inspection


def measure_regions(opened: OpenWorkspace, regions: Regions) -> list[Measured]:
    """By region. Finished maps of the regions' own day only; a repeat is named as its picture."""
    found = []
    counts = Counter[str]()
    doubts = opened.region_warnings()
    for maps in opened.results:
        if not opened.images.has_regions(maps.reference):
            continue
        counts.update(each.name for each in maps.parameters)
        if maps not in opened.finished_results:
            continue
        carried = regions.carried(opened.reference, maps.reference)
        for row, sample in measure(maps, carried, opened.workspace.reference_region):
            name = numbered(row.parameter, counts[row.parameter])
            found.append(Measured(replace(row, parameter=name, warnings=" ".join([*maps.warnings, *doubts])), sample))
    return sorted(found, key=lambda each: each.row.label)


def region_voxels(opened: OpenWorkspace, label: int) -> list[tuple[OpenExam, np.ndarray]]:
    """A region's voxels in each finished exam of its day that has posteriors."""
    inside = replace(opened.reference, data=(opened.editor.regions.labels == label).view(np.uint8))
    return [
        (exam, np.flatnonzero(resample(inside, exam.maps.reference, 0).ravel("F") > 0))
        for exam in opened.exams
        if exam.finished and exam.maps and exam.posteriors and opened.images.has_regions(exam.maps.reference)
    ]


def pooled_region(regions: list[tuple[OpenExam, np.ndarray]], progress: Progress) -> list[str]:
    """One value for `region_voxels`, in words."""
    from mrfviewer.mapping.fitting.pooled import pooled_lines

    progress("Pooling", 0)
    lines = pooled_lines([(exam.posteriors, voxels) for exam, voxels in regions if exam.posteriors], progress)
    scales = (exam.maps.record.scale_line() for exam, _ in regions if exam.maps)
    return [*lines, *filter(None, dict.fromkeys(scales))]


def region_oxygen(exam: OpenExam, voxels: np.ndarray, level_percent: float, progress: Progress) -> list[str]:
    """The StO2 and the hypoxic fraction of one of `region_voxels`, in words."""
    from mrfviewer.mapping.fitting.regional_oxygen import regional_oxygen

    assert exam.posteriors and exam.maps
    progress("Measuring oxygen", 0)
    return regional_oxygen(exam.posteriors, voxels, level_percent, exam.maps.record).lines()


def inspect_exams(opened: OpenWorkspace, voxel: tuple[int, ...]) -> Iterator[tuple["Inspection", Record]]:
    """The voxel's posterior in each exam, on that exam's own grid."""
    if not opened.exams:
        raise InputError("There is no scan to fit among these files; give a pair, or a series with its protocol.")
    for exam in opened.exams:
        assert exam.fit
        scan = exam.fit.maps.reference
        if not all(0 <= index < size for index, size in zip(voxel, scan.grid, strict=True)):
            raise InputError(f"The voxel {voxel} lies outside {scan.name}.")
        if not (inspection := exam.fit.posteriors.inspect(voxel)):
            raise InputError(f"The voxel {voxel} of {scan.name} is not fitted.")
        yield inspection, exam.fit.maps.record
