"""What each map holds in each region, and the table of it."""

import csv
from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass, fields, replace
from itertools import chain
from math import isfinite, nan
from pathlib import Path
from typing import Literal

import numpy as np

from mrfviewer.core.parameters import Parameter
from mrfviewer.io.atomic import atomic
from mrfviewer.mapping.maps import POOR_FIT, Maps
from mrfviewer.mapping.regions import Regions

# A posterior this wide, as a share of the prior, mostly repeats the prior.
UNDETERMINED_SD_RATIO = 0.8
NOT_DETERMINED = "not determined by this scan"


@dataclass(frozen=True)
class Statistics:
    """One parameter in one region. A figure that does not exist is NaN.

    `voxels` and `volume_mm3` measure the whole region. The rest describes its `fitted_voxels`, poor fits included,
    since dropping them biases tumours; `filtered_median` leaves them out. `ratio_to_reference` is of medians.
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

    @property
    def verdict(self) -> str:
        return NOT_DETERMINED if self.sd_over_prior_sd > UNDETERMINED_SD_RATIO else ""


COLUMNS = (*(field.name for field in fields(Statistics)), "verdict")


def region_statistics(maps: Maps, regions: Regions, reference: int | None = None) -> list[Statistics]:
    """A row for each region that holds a voxel and each parameter. `reference` is a label."""
    # One pass over the labels, in their own memory order; the maps are touched inside the regions only.
    order: Literal["F", "C"] = "F" if regions.labels.flags.f_contiguous else "C"
    labels = regions.labels.ravel(order)
    inside = np.flatnonzero(labels != 0)
    inside = inside[np.argsort(labels[inside], kind="stable")]
    found, starts = np.unique(labels[inside], return_index=True)
    voxel_mm3 = abs(float(np.linalg.det(maps.reference.affine[:3, :3])))
    rows = []
    for label, members in zip(found.tolist(), np.split(inside, starts)[1:], strict=True):
        voxels = np.unravel_index(members, regions.labels.shape, order)
        misfit = maps.misfit[voxels]
        for each in maps.parameters:
            row = Statistics(label, regions.name(label), each.name, each.unit, len(members), len(members) * voxel_mm3)
            rows.append(_measured(row, maps, each, voxels, misfit))
    medians = {row.parameter: row.median for row in rows if row.label == reference}
    return [replace(row, ratio_to_reference=row.median / (medians.get(row.parameter) or nan)) for row in rows]


def estimate_of(maps: Maps, name: str) -> np.ndarray | None:
    """A parameter's estimate, which is its closed form where nothing else was fitted."""
    return maps.layers.get((name, "value"), maps.layers.get((name, "closedform")))


def _measured(
    row: Statistics, maps: Maps, parameter: Parameter, voxels: tuple[np.ndarray, ...], misfit: np.ndarray
) -> Statistics:
    estimate = estimate_of(maps, parameter.name)
    if estimate is None or not (fitted := np.isfinite(values := estimate[voxels])).any():
        return row
    values, misfit = values[fitted], misfit[fitted]
    q1, median, q3 = np.quantile(values, [0.25, 0.5, 0.75]).tolist()
    row = replace(row, fitted_voxels=len(values), median=median, q1=q1, q3=q3, mean=float(values.mean(dtype=float)))
    if not np.isnan(misfit).all():
        flagged = misfit > POOR_FIT
        row = replace(row, filtered_median=_median(values[~flagged]), flagged_share=float(flagged.mean()))
    if (confidence := maps.layers.get((parameter.name, "confidence"))) is not None:
        row = replace(row, sd_over_prior_sd=1 - _median(confidence[voxels][fitted]))
    return row


def _median(values: np.ndarray) -> float:
    values = values[np.isfinite(values)]
    return float(np.median(values)) if len(values) else nan


def write_statistics(
    path: Path, rows: Iterable[Statistics | tuple[Sequence[str], Statistics]], leading: Sequence[str] = ()
) -> None:
    """Write a tidy CSV. With `leading` column names, each row is (their values, statistics)."""
    pairs = (((), row) if isinstance(row, Statistics) else row for row in rows)
    write_table(path, (*leading, *COLUMNS), ((*first, *astuple(row), row.verdict) for first, row in pairs))


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a `.csv` or a `.tsv` in which text stays text."""
    # Without the byte-order mark, Excel garbles µm.
    with atomic(path) as target, target.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, "excel-tab" if path.suffix.lower() == ".tsv" else "excel")
        writer.writerows(map(_cell, row) for row in chain([header], rows))


def _cell(value: object) -> object:
    if isinstance(value, float):
        return f"{value:.6g}" if isfinite(value) else ""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        # A spreadsheet would run it as a formula. A plain number, such as day -1, is harmless.
        return value if value[1:].replace(".", "", 1).isdecimal() and value[0] == "-" else f"'{value}"
    return value
