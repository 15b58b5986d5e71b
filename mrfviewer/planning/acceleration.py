"""How fast a scan may go before a region's values stray: each mask's bias and spread, over a range of accelerations."""

from collections.abc import Iterator, Sequence
from itertools import chain, takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mrfviewer.core.errors import InputError
from mrfviewer.core.progress import Progress, silent
from mrfviewer.io.tables import write_table
from mrfviewer.planning.full_scan import FullScan
from mrfviewer.planning.mask_maps import MASKS, MaskedMaps, budget_for, frame_masks, maps_under
from mrfviewer.regions.labels import Regions
from mrfviewer.results.maps import Maps

ACCELERATIONS = (2.0, 3.0, 4.0, 6.0, 8.0)
TOLERANCE_PERCENT = 5.0
TABLE_NAME = "acceleration.csv"
# The percentiles one SD to either side of a normal distribution's middle.
_ONE_SD = (15.87, 84.13)


class Trial(NamedTuple):
    """The value of each map under one mask's `lines` (frames, rows). Whole results would fill the memory."""

    mask: str
    acceleration: float
    lines: np.ndarray
    values: dict[str, np.ndarray]

    @classmethod
    def of(cls, result: MaskedMaps) -> "Trial":
        values = {each.name: result.maps[each.name] for each in result.maps.parameters}
        return cls(result.name, _acceleration(result.lines), result.lines, values)


class RegionError(NamedTuple):
    """Both are relative, in % of the region's fully sampled median.

    The bias is the signed change of that median; the spread is a robust SD of the voxels' changes.
    """

    mask: str
    acceleration: float
    bias_percent: float
    spread_percent: float


def sweep(
    scan: FullScan,
    accelerations: Sequence[float] = (),
    own: Sequence[tuple[str, np.ndarray]] = (),
    done: Sequence[Trial] = (),
    training: FullScan | None = None,
    progress: Progress = silent,
) -> Iterator[Trial]:
    """Each of `MASKS` at each acceleration, then the user's `own` named lines. Trials that are `done` are left out."""
    accelerations = accelerations or [each for each in ACCELERATIONS if each <= scan.rows / 2]
    budgets = sorted({budget_for(scan, each) for each in accelerations}, reverse=True)
    known = {(trial.mask, trial.acceleration) for trial in done}
    usual = [
        (name, budget) for budget in budgets for name in MASKS if (name, round(scan.rows / budget, 2)) not in known
    ]
    own = [(name, lines) for name, lines in own if (name, _acceleration(lines)) not in known]
    finished = 0

    def report(stage: str, fraction: float) -> None:
        progress("Trying each speed", finished / (len(usual) + len(own)))

    made = ((name, frame_masks(training or scan, name, budget, report)) for name, budget in usual)
    for name, lines in chain(made, own):
        yield Trial.of(maps_under(scan, name, lines, report))
        finished += 1


def _acceleration(lines: np.ndarray) -> float:
    return round(lines.size / int(np.count_nonzero(lines)), 2)


def fitted_regions(regions: Regions, full: Maps) -> dict[str, np.ndarray]:
    """By name, the fitted voxels of each region that has any. The regions lie on the grid of the maps."""
    fitted = np.isfinite(full.misfit)
    labels = np.unique(regions.labels[fitted & (regions.labels > 0)]).tolist()
    if not labels:
        raise InputError("No region holds a fitted voxel.")
    names = [regions.name(label) for label in labels]
    names = [name if names.count(name) == 1 else f"{name} ({label})" for name, label in zip(names, labels, strict=True)]
    return {name: fitted & (regions.labels == label) for name, label in zip(names, labels, strict=True)}


def region_errors(full: Maps, trials: Sequence[Trial], name: str, inside: np.ndarray) -> list[RegionError]:
    """Of the map `name` in the boolean region `inside`, from the slowest trial to the fastest."""
    inside = inside & np.isfinite(full[name])
    if not inside.any():
        raise InputError("The region holds no fitted voxel.")
    reference = full[name][inside]
    level = float(np.median(reference))
    if level == 0:
        raise InputError(f"The region's {name} is zero, so it has no relative error.")
    errors = []
    for trial in sorted(trials, key=lambda trial: trial.acceleration):
        values = trial.values[name][inside]
        low, high = np.nanpercentile(values - reference, _ONE_SD).tolist()
        bias = (float(np.nanmedian(values)) - level) / abs(level)
        errors.append(RegionError(trial.mask, trial.acceleration, 100 * bias, 100 * (high - low) / 2 / abs(level)))
    return errors


def fastest(errors: Sequence[RegionError], measure: str, tolerance_percent: float) -> RegionError | None:
    """The fastest trial whose `measure` is within the tolerance, as all slower ones of its mask are.

    A bias that changes sign passes through zero, which is no reason to trust that speed. Of equally fast masks, the one
    of least spread wins.
    """

    passed: list[RegionError] = []
    for mask in dict.fromkeys(error.mask for error in errors):
        own = (error for error in errors if error.mask == mask)
        passed += takewhile(lambda error: abs(getattr(error, measure)) <= tolerance_percent, own)
    return min(passed, key=lambda error: (-error.acceleration, error.spread_percent), default=None)


def answer(errors: Sequence[RegionError], region: str, name: str, tolerance_percent: float) -> str:
    """How fast the region's median may go, and how fast its voxels."""

    def reach(measure: str) -> str:
        if not (best := fastest(errors, measure, tolerance_percent)):
            return "is beyond it from the slowest speed on"
        last = best.acceleration == max(error.acceleration for error in errors)
        return f"is within it up to {best.acceleration:.2g}×{', the fastest tried' if last else ''} ({best.mask})"

    return (
        f"{region}, {name}, with a relative tolerance of {tolerance_percent:g} %: the median's bias "
        f"{reach('bias_percent')}. The voxels' spread {reach('spread_percent')}."
    )


def write_errors(path: Path, errors: dict[tuple[str, str], list[RegionError]]) -> None:
    """`errors` are keyed by region and parameter."""
    header = ("region", "parameter", "mask", "acceleration", "relative_bias_percent", "relative_spread_percent")
    write_table(path, header, [(*key, *error) for key, found in errors.items() for error in found])
