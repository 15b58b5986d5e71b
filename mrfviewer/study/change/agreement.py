"""How well two maps agree, after Bland and Altman (1986)."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mrfviewer.regions.sentences import difference_unit
from mrfviewer.render.text import number, quantity
from mrfviewer.study.change.maps import Change


@dataclass(frozen=True, eq=False)
class Agreement:
    """Of the `first` and `second` map's values (n,). `bias` is the median of second less first.

    The `limits` hold 95 % of the differences. They are quantiles, since maps have outliers that an SD would follow.
    """

    first: np.ndarray
    second: np.ndarray
    unit: str
    bias: float
    limits: tuple[float, float]
    rank_correlation: float

    @classmethod
    def of(cls, found: Change, label: int = 0) -> Self | None:
        """In one of the earlier day's regions, or in all the tissue; None for under three voxels."""
        chosen = found.determined
        if label and (regions := found.pairing.earlier.regions):
            chosen = chosen & (regions.labels[found.pairing.voxels] == label)
        first = found.pairing.before.values[chosen]
        second = found.later_values[chosen]
        if len(first) < 3:
            return None
        low, bias, high = np.quantile(second - first, [0.025, 0.5, 0.975]).tolist()
        step = 1 + len(first) // 100_000
        correlation = np.nan
        if np.ptp(first[::step]) and np.ptp(second[::step]):
            ranks = [np.searchsorted(np.sort(each[::step]), each[::step]) for each in (first, second)]
            correlation = np.corrcoef(ranks)[0, 1]
        return cls(first, second, found.parameter.unit, bias, (low, high), float(correlation))

    def sentence(self) -> str:
        low, high = map(number, self.limits)
        return (
            f"Median difference {quantity(self.bias, difference_unit(self.unit))}; "
            f"95 % of voxels from {low} to {high}; rank correlation {number(self.rank_correlation, 2)}."
        )
