"""The change of one map between two days, and the probability that it rose."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import exp, hypot, log
from typing import Self

import numpy as np
from scipy.special import ndtr, ndtri

from mrfviewer.core.errors import InputError
from mrfviewer.core.parameters import Parameter
from mrfviewer.core.progress import Progress, silent
from mrfviewer.regions.intervals import DEVIATE, Figure, change
from mrfviewer.regions.sentences import change_text, difference_unit
from mrfviewer.render.text import symbol
from mrfviewer.results.maps import UNDETERMINED_SD_RATIO
from mrfviewer.spatial.days import Alignment
from mrfviewer.study.change.days import Day, shared_parameters
from mrfviewer.study.change.pairing import STAGE, Pairing

# A voxel is called changed from this probability on.
CERTAIN = 0.95
# The shares of the tissue's error variance that may be new on the later day. Some always is, since the head lies
# differently in the field.
_RENEWED_SHARES = np.linspace(0.25, 1, 16)
# What the variance from a place in doubt may be multiplied by.
_POSITION_FACTORS = np.geomspace(1, 8, 10)
# Errors have longer tails than normal ones, the more so at edges, so they are scaled by these quantiles of their size.
_QUANTILE = 0.7
_EDGE_QUANTILE = 0.85
_SAMPLED_VOXELS = 20_000
_LEAST_REFERENCE_VOXELS = 5
# The bulk's shift is the mean of the voxels within this many SDs of it.
_BULK_SDS = 2.0


@dataclass(frozen=True, eq=False)
class Change:
    """Maps are on the earlier day's grid. Unless it is `raw`, the `shift` of the whole scan is taken out of them.

    The shift is a factor if it is relative, and was measured in the `reference` region, or else in the bulk of the
    tissue. `renewed` is the share of a voxel's tissue error, in variance, that does not cancel between the days.
    """

    pairing: Pairing
    shift: Figure
    reference: int | None
    renewed: float
    raw: bool = False

    @classmethod
    def of(
        cls,
        earlier: Day,
        later: Day,
        alignment: Alignment,
        parameter: Parameter,
        raw: bool = False,
        progress: Progress = silent,
    ) -> Self:
        """A failed registration raises `InputError`. The earlier day's reference region gives the shift."""
        pairing = Pairing.of(earlier, later, alignment, parameter, progress)
        progress(STAGE, 0.8)
        known = _determined(pairing)
        if not known.any():
            raise InputError(f"No voxel determines {parameter.name} on both {earlier.name} and {later.name}.")
        gaps = pairing.after.scaled - pairing.before.scaled
        some = np.flatnonzero(known)[:: 1 + np.count_nonzero(known) // _SAMPLED_VOXELS]
        bulk = _bulk(gaps[some])
        renewed = _renewed_share(pairing, gaps[some] - bulk, some)
        pairing = _with_position_measured(pairing, renewed, gaps[some] - bulk, some)
        reference = earlier.reference if earlier.regions and earlier.reference in earlier.regions.names else None
        if reference and earlier.regions:
            known &= earlier.regions.labels[pairing.voxels] == reference
            if np.count_nonzero(known) < _LEAST_REFERENCE_VOXELS:
                raise InputError(
                    f"The reference region, {earlier.regions.name(reference)}, has under {_LEAST_REFERENCE_VOXELS} "
                    f"voxels of {parameter.name} on both days. Choose another, or none."
                )
        before, after, of_region = pairing.medians(known)
        found = of_region if reference else change(before, after)
        value = found.value if reference else exp(bulk) if pairing.relative else bulk
        return cls(pairing, Figure.of(value, found.noise, found.tissue, 0, pairing.relative), reference, renewed, raw)

    def as_raw(self, raw: bool) -> Self:
        return replace(self, raw=raw)

    @property
    def parameter(self) -> Parameter:
        return self.pairing.parameter

    def with_other_maps(self, progress: Progress = silent) -> "list[Change]":
        """The same comparison for every map that the days share."""
        pairing = self.pairing
        days = pairing.earlier, pairing.later
        return [
            self if each == self.parameter else Change.of(*days, pairing.alignment, each, self.raw, progress)
            for each in shared_parameters(*days)
        ]

    @cached_property
    def determined(self) -> np.ndarray:
        """Which of the pairing's voxels (n,) are so on both days."""
        return _determined(self.pairing)

    @cached_property
    def later_values(self) -> np.ndarray:
        """(n,), as they are compared."""
        return self.pairing.after.values if self.raw else self.unshifted(self.pairing.after.values)

    def unshifted(self, values: np.ndarray) -> np.ndarray:
        return values / np.float32(self.shift.value) if self.shift.relative else values - np.float32(self.shift.value)

    @cached_property
    def deviates(self) -> np.ndarray:
        """Each voxel's change (n,) in its own SDs."""
        pairing = self.pairing
        gaps = pairing.after.scaled - pairing.before.scaled
        # The pulses' error goes only with the shift.
        renewed = 1 if self.raw and not pairing.errors[0].of_vessels else self.renewed
        variances = _variances(pairing, np.where(self.determined, np.float32(renewed), 1), slice(None))
        if not self.raw:
            gaps = gaps - (log(self.shift.value) if self.shift.relative else self.shift.value)
            variances += np.nan_to_num(self.shift.noise) ** 2
        return gaps / np.sqrt(variances)

    def difference(self) -> np.ndarray:
        """Later less earlier (x, y, z), in the map's unit."""
        return self.pairing.image(self.later_values - self.pairing.before.values)

    @cached_property
    def probability_of_rise(self) -> np.ndarray:
        """(x, y, z), from 0 to 1."""
        return self.pairing.image(ndtr(self.deviates))

    def without_shift(self, figure: Figure) -> Figure:
        """A region's raw change. The scan's error goes with the shift, whose own error takes its place."""
        shift = self.shift
        value = figure.value / shift.value if shift.relative else figure.value - shift.value
        return Figure.of(value, hypot(figure.noise, shift.noise), hypot(figure.tissue, shift.tissue), 0, shift.relative)

    def shift_line(self, as_measured: bool = False) -> str:
        """What must stand beside the maps wherever they are shown. The days' own pictures are `as_measured`."""
        earlier = self.pairing.earlier
        where = earlier.regions.name(self.reference) if earlier.regions and self.reference else "the bulk of the tissue"
        size = change_text(self.shift, difference_unit(self.parameter.unit))
        fate = "That is left in: this is the raw change." if self.raw else "That is taken out."
        if as_measured:
            fate = "These pictures include it."
        cause = ""
        if self.pairing.errors[0].of_vessels and abs(log(self.shift.value)) > DEVIATE * self.shift.sd:
            cause = " The likely cause is the injection." if self.pairing.alignment.registered else ""
        return (
            f"The whole scan's {symbol(self.parameter.name)} shifted by {size}, as measured in {where}.{cause} {fate}"
        )

    def warnings(self) -> list[str]:
        days = self.pairing.earlier, self.pairing.later
        lines = [f"{day.name}: {text}" for day in days for text in day.maps.warnings]
        return [*filter(None, [self.pairing.alignment.doubt]), *lines]


def _determined(pairing: Pairing) -> np.ndarray:
    return 1 - np.minimum(pairing.before.confidence, pairing.after.confidence) <= UNDETERMINED_SD_RATIO


def _variances(pairing: Pairing, renewed: float | np.ndarray, chosen: np.ndarray | slice) -> np.ndarray:
    before, after = pairing.before, pairing.after
    fresh = before.noise[chosen] + after.noise[chosen] + pairing.position[chosen]
    return np.maximum(fresh + renewed * (before.tissue[chosen] + after.tissue[chosen]), np.float32(1e-20))


def _bulk(gaps: np.ndarray) -> float:
    """The centre of the densest half of the `gaps`, which a lesion of nearly half the tissue does not move."""
    ordered = np.sort(gaps)
    half = len(ordered) // 2
    widths = ordered[half:] - ordered[: len(ordered) - half]
    start = int(widths.argmin())
    centre = float(np.median(ordered[start : start + half + 1]))
    # Half of a normal distribution lies within 1.35 SDs.
    reach = _BULK_SDS * float(widths[start]) / 1.35
    for _ in range(5):
        near = ordered[np.abs(ordered - centre) <= reach]
        centre = float(near.mean(dtype=float)) if len(near) else centre
    return centre


def _renewed_share(pairing: Pairing, gaps: np.ndarray, chosen: np.ndarray) -> float:
    """The least that explains how far most voxels differ. The same vessels mislead in the same way on both days."""
    shares = (
        each for each in _RENEWED_SHARES.tolist() if _explains(_variances(pairing, each, chosen), gaps, _QUANTILE)
    )
    return next(shares, 1.0)


def _with_position_measured(pairing: Pairing, renewed: float, gaps: np.ndarray, chosen: np.ndarray) -> Pairing:
    """Edges show how far the days' voxels are from holding the same tissue."""
    position = pairing.position[chosen]
    variances = _variances(pairing, renewed, chosen)
    steep = np.argsort(position / variances)[-1 - len(chosen) // 4 :]
    factors = (
        each
        for each in _POSITION_FACTORS.tolist()
        if _explains((variances + (each - 1) * position)[steep], gaps[steep], _EDGE_QUANTILE)
    )
    return replace(pairing, position=pairing.position * next(factors, float(_POSITION_FACTORS[-1])))


def _explains(variances: np.ndarray, gaps: np.ndarray, level: float) -> bool:
    return bool(np.quantile(np.abs(gaps) / np.sqrt(variances), level) <= ndtri((1 + level) / 2))
