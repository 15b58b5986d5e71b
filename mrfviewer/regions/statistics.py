"""What each map holds in each region, and the table of it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from math import nan
from operator import attrgetter
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from mrfviewer.io.tables import write_table
from mrfviewer.regions.errors import MapErrors, Voxels
from mrfviewer.regions.intervals import Figure, difference, ratio
from mrfviewer.regions.labels import Regions
from mrfviewer.regions.sample import Sample
from mrfviewer.results.maps import NOT_DETERMINED, POOR_FIT, UNDETERMINED_SD_RATIO, Maps

AT_EDGE = "leans on the edge of its range"
# Fewer determined voxels than this share of a region are its outliers, and do not describe it.
_LEAST_DETERMINED = 0.1


@dataclass(frozen=True)
class Figures:
    """With their intervals. `ratio` and `difference` set the median against the reference region's.

    `above` is the share of the region, in percent, that lies above the `level`, if one was asked for.
    """

    median: Figure = field(default_factory=Figure)
    mean: Figure = field(default_factory=Figure)
    ratio: Figure = field(default_factory=Figure)
    difference: Figure = field(default_factory=Figure)
    level: float = nan
    above: Figure = field(default_factory=Figure)


@dataclass(frozen=True)
class Statistics:
    """One parameter in one region. A figure that does not exist is NaN.

    `voxels` and `volume_mm3` measure the whole region. Its values describe the `fitted_voxels` less the
    `undetermined_voxels`. Poor fits are included, since dropping them biases tumours; `filtered_median` leaves them
    out. `ratio_to_reference` is of medians. `edge_share` is of voxels whose interval reaches an end of the range.
    """

    label: int
    region: str
    parameter: str
    unit: str
    voxels: int
    volume_mm3: float
    fitted_voxels: int = 0
    median: float = nan
    q1: float = nan
    q3: float = nan
    mean: float = nan
    ratio_to_reference: float = nan
    filtered_median: float = nan
    flagged_share: float = nan
    sd_over_prior_sd: float = nan
    undetermined_voxels: int = 0
    edge_share: float = nan
    settings: str = ""
    warnings: str = ""
    figures: Figures = field(default_factory=Figures)
    # The name of the reference region.
    reference: str = ""

    @property
    def verdict(self) -> str:
        if self.sd_over_prior_sd > UNDETERMINED_SD_RATIO:
            return NOT_DETERMINED
        # From a quarter on, the range and not the scan sets a quartile.
        return AT_EDGE if self.edge_share >= 0.25 else ""


# Each column of an interval's end, or of a figure that has no field of its own, and where it is in `Figures`.
_FIGURE_COLUMNS = {
    "median_p05": "median.low",
    "median_p95": "median.high",
    "ratio_p05": "ratio.low",
    "ratio_p95": "ratio.high",
    "mean_p05": "mean.low",
    "mean_p95": "mean.high",
    "difference_to_reference": "difference.value",
    "difference_p05": "difference.low",
    "difference_p95": "difference.high",
    "level": "level",
    "percent_above": "above.value",
    "percent_above_p05": "above.low",
    "percent_above_p95": "above.high",
}
# Columns are only ever added at the end.
_AFTER_VERDICT = ("undetermined_voxels", "edge_share", "settings", "warnings")
_FIRST = tuple(each.name for each in fields(Statistics) if each.name not in (*_AFTER_VERDICT, "figures", "reference"))
COLUMNS = (*_FIRST, "verdict", *_AFTER_VERDICT, *_FIGURE_COLUMNS)
_cells = attrgetter(*(f"figures.{_FIGURE_COLUMNS[name]}" if name in _FIGURE_COLUMNS else name for name in COLUMNS))


class Measured(NamedTuple):
    """A row, and the voxels that its figures describe, which can be asked for more."""

    row: Statistics
    sample: Sample | None = None


def region_statistics(
    maps: Maps, regions: Regions, reference: int | None = None, levels: Mapping[str, float] | None = None
) -> list[Statistics]:
    """A row for each region that holds a voxel and each parameter. `reference` is a label.

    `levels` are by parameter, in its unit.
    """
    return [_with_share(*each, levels or {}) for each in measure(maps, regions, reference)]


def _with_share(row: Statistics, sample: Sample | None, levels: Mapping[str, float]) -> Statistics:
    if (level := levels.get(row.parameter)) is None:
        return row
    above = sample.share_above(level) if sample and row.verdict != NOT_DETERMINED else Figure()
    return replace(row, figures=replace(row.figures, level=level, above=above))


def measure(maps: Maps, regions: Regions, reference: int | None = None) -> list[Measured]:
    """The rows of `region_statistics`, each with its sample."""
    # One pass over the labels, in their own memory order; the maps are touched inside the regions only.
    order: Literal["F", "C"] = "F" if regions.labels.flags.f_contiguous else "C"
    labels = regions.labels.ravel(order)
    inside = np.flatnonzero(labels != 0)
    inside = inside[np.argsort(labels[inside], kind="stable")]
    found, starts = np.unique(labels[inside], return_index=True)
    voxel_mm3 = maps.reference.voxel_mm3
    about: dict[str, Any] = {"settings": ". ".join(maps.record.settings_lines()), "warnings": " ".join(maps.warnings)}
    errors = [MapErrors(maps, each) for each in maps.parameters]
    rows = []
    for label, members in zip(found.tolist(), np.split(inside, starts)[1:], strict=True):
        voxels = np.unravel_index(members, regions.labels.shape, order)
        misfit = maps.misfit[voxels]
        for each, its_errors in zip(maps.parameters, errors, strict=True):
            row = Statistics(
                label, regions.name(label), each.name, each.unit, len(members), len(members) * voxel_mm3, **about
            )
            rows.append(_measured(row, its_errors, voxels, misfit))
    references = {row.parameter: row for row, _ in rows if row.label == reference}
    return [Measured(_against(row, references.get(row.parameter)), sample) for row, sample in rows]


def _against(row: Statistics, reference: Statistics | None) -> Statistics:
    if not reference or NOT_DETERMINED in (row.verdict, reference.verdict):
        return row
    own = row.figures.median
    if row is reference:
        found = (Figure.of(1, 0, 0, relative=True), Figure.of(0, 0, 0)) if own.exists else (Figure(), Figure())
    else:
        found = ratio(own, reference.figures.median), difference(own, reference.figures.median)
    figures = replace(row.figures, ratio=found[0], difference=found[1])
    return replace(row, ratio_to_reference=figures.ratio.value, figures=figures, reference=reference.region)


def whole_statistics(
    maps: Maps, most: int | None = None, levels: Mapping[str, float] | None = None
) -> list[Statistics]:
    """For one region of all fitted voxels, or of about `most` of them."""
    fitted = np.flatnonzero(np.isfinite(maps.misfit).ravel("F"))
    labels = np.zeros(maps.misfit.shape, np.uint8, order="F")
    labels.ravel("F")[fitted[:: (len(fitted) // most) | 1 if most else 1]] = 1
    return region_statistics(maps, Regions(labels, {1: "whole"}), levels=levels)


def _measured(row: Statistics, errors: MapErrors, voxels: Voxels, misfit: np.ndarray) -> Measured:
    maps = errors.maps
    parameter = errors.parameter
    estimate = maps.estimate(parameter.name)
    if estimate is None or not (fitted := np.isfinite(estimate[voxels])).any():
        return Measured(row)
    counted = fitted & ~maps.undetermined(parameter.name, voxels)
    row = replace(row, fitted_voxels=int(fitted.sum()), undetermined_voxels=int(fitted.sum() - counted.sum()))
    if (confidence := maps.layers.get((parameter.name, "confidence"))) is not None:
        row = replace(row, sd_over_prior_sd=1 - _median(confidence[voxels][fitted]))
    flagged = misfit > POOR_FIT
    judged = not (np.isnan(misfit[fitted]).all() or maps.record.doubts("wrong model"))
    if judged:
        row = replace(row, flagged_share=float(flagged[fitted].mean()))
    if counted.sum() < _LEAST_DETERMINED * fitted.sum():
        return Measured(row)
    sample = Sample(errors, tuple(each[counted] for each in voxels))
    values = sample.values
    q1, q3 = np.quantile(values, [0.25, 0.75]).tolist()
    figures = Figures(sample.median(), sample.mean())
    row = replace(row, median=figures.median.value, q1=q1, q3=q3, mean=figures.mean.value, figures=figures)
    if edges := maps.record.edge_of_range.get(parameter.name):
        low, high = (maps.layers.get((parameter.name, end), estimate)[voxels][counted] for end in ("p05", "p95"))
        row = replace(row, edge_share=float(np.mean((low < edges[0]) | (high > edges[1]))))
    if judged:
        row = replace(row, filtered_median=_median(values[~flagged[counted]]))
    return Measured(row, sample)


def _median(values: np.ndarray) -> float:
    values = values[np.isfinite(values)]
    return float(np.median(values)) if len(values) else nan


def write_statistics(
    path: Path, rows: Iterable[Statistics | tuple[Sequence[str], Statistics]], leading: Sequence[str] = ()
) -> None:
    """Write a tidy CSV. With `leading` column names, each row is (their values, statistics)."""
    pairs = (((), row) if isinstance(row, Statistics) else row for row in rows)
    write_table(path, (*leading, *COLUMNS), ((*first, *_cells(row)) for first, row in pairs))
