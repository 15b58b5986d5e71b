"""What changed in each region, and the table of it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from math import nan
from pathlib import Path

import numpy as np
from scipy.special import ndtri

from mrfviewer.core.progress import Progress, paced, silent
from mrfviewer.io.tables import write_table
from mrfviewer.regions.intervals import Figure
from mrfviewer.regions.sentences import change_text, difference_unit
from mrfviewer.render.text import symbol
from mrfviewer.study.change.maps import CERTAIN, Change

WHOLE = "All tissue"
_FIGURES = "earlier", "later", "change", "raw_change"
_PLAIN = "label", "region", "parameter", "unit", "voxels", "rose_share", "fell_share", "stayed_share"


@dataclass(frozen=True)
class RegionChange:
    """The tissue that an earlier day's region holds, in the `voxels` that both days determine.

    `earlier` and `later` are its medians, and the changes are factors if they are relative. A voxel rose or fell if
    that is `CERTAIN`; the others stayed.
    """

    label: int
    region: str
    parameter: str
    unit: str
    voxels: int = 0
    rose_share: float = nan
    fell_share: float = nan
    stayed_share: float = nan
    earlier: Figure = field(default_factory=Figure)
    later: Figure = field(default_factory=Figure)
    change: Figure = field(default_factory=Figure)
    raw_change: Figure = field(default_factory=Figure)

    @property
    def share_texts(self) -> list[str]:
        return [f"{100 * share:.0f} %" for share in (self.rose_share, self.fell_share, self.stayed_share)]

    def sentence(self) -> str:
        subject = f"{self.region} {symbol(self.parameter)}"
        if not self.voxels:
            return f"{subject} is not determined on both days."
        rose, fell, stayed = self.share_texts
        shares = f"{rose} of its voxels rose, {fell} fell and {stayed} stayed"
        if self.change.sd == 0:
            return f"{subject} is the reference: {shares}."
        return f"{subject} changed by {change_text(self.change, difference_unit(self.unit))}: {shares}."


def regional_changes(found: Change, progress: Progress = silent) -> list[RegionChange]:
    """For each of the earlier day's regions, then for all the tissue, whose label is 0."""
    regions = found.pairing.earlier.regions
    rows = []
    if regions:
        labels = regions.labels[found.pairing.voxels]
        names = paced(sorted(regions.names.items()), progress, "Measuring the regions")
        rows = [_region(found, label, name, labels == label) for label, name in names]
    return [*rows, _region(found, 0, WHOLE, found.determined)]


def _region(found: Change, label: int, name: str, inside: np.ndarray) -> RegionChange:
    about = label, name, found.parameter.name, found.parameter.unit
    chosen = inside & found.determined
    if not chosen.any():
        return RegionChange(*about)
    earlier, later, raw = found.pairing.medians(chosen)
    if found.raw:
        shown = raw
    elif label == found.reference:
        shown = Figure.of(1 if raw.relative else 0, 0, 0, relative=raw.relative)
    else:
        shown = found.without_shift(raw)
    deviates = found.deviates[chosen]
    rose, fell = (float(np.mean(sign * deviates >= ndtri(CERTAIN))) for sign in (1, -1))
    return RegionChange(*about, len(deviates), rose, fell, max(1 - rose - fell, 0), earlier, later, shown, raw)


def write_changes(path: Path, changes: Iterable[Change]) -> None:
    """A tidy CSV. `kind` says whether a row's changes and shift are factors, or differences in its unit."""
    figures = [f"{name}{end}" for name in (*_FIGURES, "shift") for end in ("", "_p05", "_p95")]
    rows = []
    for found in changes:
        days = found.pairing.earlier.name, found.pairing.later.name
        kind = "factor" if found.shift.relative else "difference"
        for row in regional_changes(found):
            each_figure = (*(getattr(row, name) for name in _FIGURES), found.shift)
            ends = [end for each in each_figure for end in (each.value, each.low, each.high)]
            plain = [getattr(row, name) for name in _PLAIN]
            rows.append([*days, *plain, kind, *ends, not found.raw, " ".join(found.warnings())])
    write_table(path, ("earlier_day", "later_day", *_PLAIN, "kind", *figures, "shift_taken_out", "warnings"), rows)
