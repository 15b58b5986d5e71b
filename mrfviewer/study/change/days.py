"""A named result, its registration to another, and its regions on the other's grid."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from mrfviewer.core.errors import InputError
from mrfviewer.core.parameters import Parameter
from mrfviewer.core.progress import Progress, silent
from mrfviewer.core.volume import Volume
from mrfviewer.regions.errors import MapErrors
from mrfviewer.regions.labels import Regions
from mrfviewer.results.maps import UNDETERMINED_SD_RATIO, Maps
from mrfviewer.spatial.days import Alignment, Method, register_days

if TYPE_CHECKING:
    from mrfviewer.mapping.fitting.posteriors import Posteriors

# The maps that show the most anatomy, best first.
_GUIDES = ("BVf", "T1", "T2", "T2star", "PD")


@dataclass(frozen=True, eq=False)
class Day:
    """One result under a `name`, such as "Day 19". `regions` are on its grid, and `reference` is a label of theirs."""

    name: str
    maps: Maps
    regions: Regions | None = None
    reference: int | None = None
    posteriors: "Posteriors | None" = None

    @property
    def foreign(self) -> bool:
        """Whether another tool made its maps."""
        return not self.maps.record.generated_by

    def values(self, parameter: Parameter) -> np.ndarray:
        """Its estimate (x, y, z), NaN where it has none. Other tools mark that by zero, or by what cannot be."""
        errors = MapErrors(self.maps, parameter)
        values = errors.estimate
        valid = np.isfinite(values)
        if self.foreign:
            valid &= values > 0 if errors.relative or parameter.unit == "%" else values != 0
        return np.where(valid, values, np.nan).astype(np.float32, order="F")

    def determines(self, parameter: Parameter) -> bool:
        if self.maps.estimate(parameter.name) is None or parameter not in self.maps.parameters:
            return False
        confidence = self.maps.layers.get((parameter.name, "confidence"))
        if confidence is None:
            return True
        undetermined = np.count_nonzero(1 - confidence > UNDETERMINED_SD_RATIO)
        return bool(undetermined <= np.count_nonzero(np.isfinite(confidence)) / 2)


def shared_parameters(*days: Day) -> list[Parameter]:
    """Those that every day determines."""
    return [each for each in days[0].maps.parameters if all(day.determines(each) for day in days)]


def usual_method(earlier: Day, later: Day) -> Method:
    """Another tool's map, or another fit, is of the same scan, and needs no registration."""
    same_scan = set(earlier.maps.record.source_digests[1:]) & set(later.maps.record.source_digests[1:])
    return "none" if same_scan or earlier.foreign != later.foreign else "rigid"


def align(earlier: Day, later: Day, method: Method | None = None, progress: Progress = silent) -> Alignment:
    """By the maps themselves, so that saved ones serve. See the result's `failure`."""
    shared = shared_parameters(earlier, later)
    if not shared:
        raise InputError(f"{earlier.name} and {later.name} have no map in common that both determine, in one unit.")
    guide = min(shared, key=lambda each: [*_GUIDES, each.name].index(each.name))

    def image(day: Day) -> Volume:
        return replace(day.maps.reference, data=MapErrors(day.maps, guide).scaled(day.values(guide)))

    return register_days(image(earlier), image(later), method or usual_method(earlier, later), progress)


def check_aligned(earlier: Day, later: Day, alignment: Alignment) -> None:
    if alignment.failure:
        raise InputError(f"The registration of {later.name} to {earlier.name} failed. {alignment.failure}")


def carried_regions(source: Day, onto: Day, alignment: Alignment) -> Regions:
    """The regions of `source` on the grid of `onto`, given `align(source, onto)`."""
    check_aligned(source, onto, alignment)
    if not (source.regions and source.regions.names):
        raise InputError(f"{source.name} has no regions to carry.")
    carried = source.regions.carried(source.maps.reference, alignment.placed(onto.maps.reference))
    return Regions(carried.labels.copy("F"), dict(carried.names))
