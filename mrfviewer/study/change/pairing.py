"""One map of two days, voxel by voxel on the earlier day's grid."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy import ndimage

from mrfviewer.core.errors import InputError
from mrfviewer.core.parameters import Parameter
from mrfviewer.core.progress import Progress
from mrfviewer.regions.errors import MapErrors, Voxels
from mrfviewer.regions.intervals import Figure, change
from mrfviewer.regions.sample import Sample
from mrfviewer.spatial.days import Alignment
from mrfviewer.spatial.regridding import regrid
from mrfviewer.spatial.resampling import resample
from mrfviewer.spatial.rigid import translation
from mrfviewer.study.change.days import Day, check_aligned

STAGE = "Comparing the days"
# Registration, and voxels that cut the tissue differently, leave a place in doubt by at least this share of a voxel.
_POSITION_VOXELS = 0.2


class Side(NamedTuple):
    """One day in n voxels: its `values` in their unit and `scaled` as their errors are, and those errors' variances."""

    values: np.ndarray
    scaled: np.ndarray
    noise: np.ndarray
    tissue: np.ndarray
    confidence: np.ndarray

    @classmethod
    def of(cls, table: np.ndarray, relative: bool) -> "Side":
        """From the other fields (n, 4)."""
        return cls(np.exp(table[:, 0]) if relative else table[:, 0], *table.T)


@dataclass(frozen=True, eq=False)
class Pairing:
    """The n `voxels` of the earlier day that have a value on both. `position` (n,) is a variance of their gap."""

    earlier: Day
    later: Day
    alignment: Alignment
    parameter: Parameter
    errors: tuple[MapErrors, MapErrors]
    voxels: Voxels
    before: Side
    after: Side
    position: np.ndarray

    @classmethod
    def of(cls, earlier: Day, later: Day, alignment: Alignment, parameter: Parameter, progress: Progress) -> Self:
        check_aligned(earlier, later, alignment)
        errors = MapErrors(earlier.maps, parameter), MapErrors(later.maps, parameter)
        progress(STAGE, 0)
        first, first_corner = _tables(earlier, errors[0])
        progress(STAGE, 0.15)
        second, second_corner = _tables(later, errors[1])
        fixed = replace(earlier.maps.reference, data=first, affine=first_corner)
        moved = alignment.placed(replace(later.maps.reference, data=second[..., 0], affine=second_corner))
        progress(STAGE, 0.3)
        second = regrid(second, np.linalg.solve(moved.affine, fixed.affine), fixed.grid).frames
        progress(STAGE, 0.5)
        # Regridding reaches a little beyond what was scanned.
        both = np.isfinite(first[..., 0]) & np.isfinite(second[..., 0]) & np.isfinite(resample(moved, fixed, 0))
        if not both.any():
            raise InputError(f"{earlier.name} and {later.name} have no voxel of {parameter.name} in common.")
        before, after = (Side.of(table[both], errors[0].relative) for table in (first, second))
        progress(STAGE, 0.65)
        position = np.zeros_like(before.values)
        same_voxels = earlier.maps.reference.shares_grid(alignment.placed(later.maps.reference))
        if alignment.registered or not same_voxels:
            # An edge that only one day shows is the change itself.
            position = _POSITION_VOXELS**2 * np.minimum(*(_steepness(table[..., 0])[both] for table in (first, second)))
        corner = np.linalg.solve(earlier.maps.reference.affine, first_corner)[:3, 3].round().astype(int)
        voxels = tuple(each + start for each, start in zip(np.nonzero(both), corner, strict=True))
        return cls(earlier, later, alignment, parameter, errors, voxels, before, after, position)

    @property
    def relative(self) -> bool:
        return self.errors[0].relative

    def image(self, values: np.ndarray) -> np.ndarray:
        """`values` (n,) on the earlier day's grid, NaN elsewhere."""
        image = np.full(self.earlier.maps.reference.grid, np.nan, np.float32, order="F")
        image[self.voxels] = values
        return image

    def medians(self, chosen: np.ndarray) -> tuple[Figure, Figure, Figure]:
        """Of the tissue in a mask (n,) that holds some, on each day in its own voxels; and the raw change."""
        before, after = (each.median() for each in self._samples(chosen))
        found = change(before, after)
        if not (found.sd >= 0 and self.position.any()):
            return before, after, found
        # The later voxels hold slightly other tissue. Interpolating them shows how much that matters.
        own = np.log(after.value) if self.relative else after.value
        recut = own - float(np.median(self.after.scaled[chosen]))
        position = np.sqrt(recut**2 + self.position[chosen].mean() / np.count_nonzero(chosen))
        noise = float(np.hypot(found.noise, position))
        return before, after, Figure.of(found.value, noise, found.tissue, found.scan, found.relative)

    def _samples(self, chosen: np.ndarray) -> tuple[Sample, Sample]:
        voxels = tuple(each[chosen] for each in self.voxels)
        later = self.alignment.placed(self.later.maps.reference)
        to_later = np.linalg.solve(later.affine, self.earlier.maps.reference.affine)
        places = np.floor(to_later[:3, :3] @ voxels + to_later[:3, 3:] + 0.5).astype(int)
        nearest = np.zeros(later.grid, bool)
        nearest.flat[np.ravel_multi_index(places, later.grid, "clip")] = True
        nearest &= np.isfinite(self.errors[1].estimate)
        return Sample(self.errors[0], voxels), Sample(self.errors[1], np.nonzero(nearest))


def _tables(day: Day, errors: MapErrors) -> tuple[np.ndarray, np.ndarray]:
    """A `Side`'s last fields (x, y, z, 4) in the box around a day's tissue, and the box's affine.

    Interpolating logarithms leaves the median where it was; interpolating the values would raise it.
    """
    values = day.values(errors.parameter)
    valid = np.isfinite(values)
    boxes = ndimage.find_objects(valid.view(np.uint8))
    if not boxes:
        raise InputError(f"{day.name} has no value of {errors.parameter.name}.")
    voxels = np.nonzero(valid)
    noise, tissue = errors.of_voxels(voxels)
    confidence = day.maps.layers.get((errors.parameter.name, "confidence"))
    sure = np.ones_like(noise) if confidence is None else np.nan_to_num(confidence[voxels])
    inside = valid[boxes[0]]
    tables = np.full((*inside.shape, 4), np.nan, np.float32)
    tables[inside] = np.column_stack([errors.scaled(values[voxels]), np.nan_to_num(noise) ** 2, tissue**2, sure])
    return tables, day.maps.reference.affine @ translation(np.array([each.start for each in boxes[0]]))


def _steepness(image: np.ndarray) -> np.ndarray:
    """The squared step to a neighbour (x, y, z), summed over the axes."""
    total = np.zeros_like(image)
    for axis in range(3):
        halves = np.moveaxis(np.nan_to_num(np.diff(image, axis=axis) ** 2) / 2, axis, 0)
        target = np.moveaxis(total, axis, 0)
        target[1:] += halves
        target[:-1] += halves
    return total
