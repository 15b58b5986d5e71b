"""The open results as days to compare."""

from collections import Counter

from mrfviewer.regions.labels import Regions
from mrfviewer.results.maps import Maps
from mrfviewer.study.change.days import Day
from mrfviewer.workspace.images import numbered
from mrfviewer.workspace.opened import OpenWorkspace


def open_days(opened: OpenWorkspace) -> list[Day]:
    """The finished ones in the order of time, with other tools' maps after ours."""
    posteriors = {exam.maps: exam.posteriors for exam in opened.exams}
    order = ["", *opened.images.days.values()]
    results = sorted(
        opened.finished_results,
        key=lambda maps: (not maps.record.generated_by, order.index(opened.images.day_of(maps.reference))),
    )
    several_of_ours = sum(bool(maps.record.generated_by) for maps in results) > 1
    counts = Counter[str]()
    days = []
    for maps in results:
        name = _name(maps, opened.images.day_of(maps.reference), several_of_ours)
        counts[name] += 1
        regions = None
        if opened.editor.regions.names and opened.images.has_regions(maps.reference):
            carried = opened.editor.regions.carried(opened.reference, maps.reference)
            regions = Regions(carried.labels.copy("F"), dict(carried.names))
        name = f"{name} {counts[name]}" if name == "Scan" else numbered(name, counts[name])
        days.append(Day(name, maps, regions, opened.workspace.reference_region, posteriors.get(maps)))
    return days


def _name(maps: Maps, day: str, several_of_ours: bool) -> str:
    if not maps.record.generated_by:
        return f"{day}, other tool" if day else "Other tool"
    return day or ("Scan" if several_of_ours else "mrfviewer")
