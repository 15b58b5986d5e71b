"""A figure with its 90 % interval, and the figures that follow from several."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import copysign, exp, hypot, isfinite, log, nan, sqrt

import numpy as np
from scipy.special import stdtrit

from mrfviewer.render.text import number

# A 90 % interval reaches this many SDs either way.
DEVIATE = 1.6448536


@dataclass(frozen=True)
class Figure:
    """A value, the ends of its 90 % interval, and the SDs of its three errors. One that does not exist is NaN.

    The SDs of a `relative` figure are those of its logarithm. `scan` has a sign, that of the figure's response to
    the error which all figures of one scan share.
    """

    value: float = nan
    low: float = nan
    high: float = nan
    noise: float = nan
    tissue: float = nan
    scan: float = nan
    relative: bool = False

    @classmethod
    def of(cls, value: float, noise: float, tissue: float, scan: float = 0.0, relative: bool = False) -> "Figure":
        """With an interval from normal errors."""
        reach = DEVIATE * hypot(noise, tissue, scan)
        if relative:
            factor = exp(min(reach, 50))
            return cls(value, value / factor, value * factor, noise, tissue, scan, True)
        return cls(value, value - reach, value + reach, noise, tissue, scan)

    @property
    def exists(self) -> bool:
        return isfinite(self.value)

    @property
    def sd(self) -> float:
        return hypot(self.noise, self.tissue, self.scan)

    def errors(self, relative: bool) -> tuple[float, float, float]:
        """The SDs of noise, tissue and scan, as shares of the value or in its unit."""
        factor = 1.0
        if relative != self.relative:
            factor = 1 / self.value if relative else self.value
        return self.noise * abs(factor), self.tissue * abs(factor), self.scan * factor

    def text(self, unit: str = "", digits: int = 3, signed: bool = False) -> str:
        """Such as "3.52 % (2.11–5.87)"."""
        if not self.exists:
            return "–"
        value, low, high = (
            ("+" if signed and each > 0 else "") + number(each, digits) for each in (self.value, self.low, self.high)
        )
        dash = " to " if signed or self.low < 0 else "–"
        interval = f"({low}{dash}{high})" if isfinite(self.low) else ""
        return " ".join(filter(None, [value, unit, interval]))


def ratio(figure: Figure, reference: Figure) -> Figure:
    """Of two regions of one scan. The scan's error cancels as far as it scales both alike."""
    if not (figure.value > 0 and reference.value > 0):
        return Figure(figure.value / reference.value) if reference.value else Figure()
    return _within_scan(figure.value / reference.value, figure, reference, relative=True)


def difference(figure: Figure, reference: Figure) -> Figure:
    """Of two regions of one scan, in their unit."""
    return _within_scan(figure.value - reference.value, figure, reference, relative=False)


def _within_scan(value: float, figure: Figure, reference: Figure, relative: bool) -> Figure:
    noise, tissue, scan = zip(figure.errors(relative), reference.errors(relative), strict=True)
    return Figure.of(value, hypot(*noise), hypot(*tissue), scan[0] - scan[1], relative)


def change(earlier: Figure, later: Figure) -> Figure:
    """From one day to another: a factor if both figures are relative, and otherwise a difference.

    No error is taken to cancel: the pulses are set anew, and a region's ADC and spread of radii may have changed.
    """
    relative = earlier.relative and later.relative
    noise, tissue, scan = zip(earlier.errors(relative), later.errors(relative), strict=True)
    value = later.value / earlier.value if relative else later.value - earlier.value
    return Figure.of(value, hypot(*noise), hypot(*tissue), copysign(hypot(*scan), scan[1]), relative)


def group_mean(figures: Sequence[Figure]) -> Figure:
    """The mean of different subjects' figures, geometric if they are relative.

    Its interval is Student's, from the subjects' scatter, and never narrower than their own errors allow.
    """
    figures = [each for each in figures if each.exists]
    if len(figures) < 2:
        return figures[0] if figures else Figure()
    count = len(figures)
    relative = all(each.relative for each in figures)
    values = np.array([log(each.value) if relative else each.value for each in figures])
    errors = np.nan_to_num([each.errors(relative) for each in figures])
    noise, tissue, scan = (np.linalg.norm(errors, axis=0) / count).tolist()
    scatter = float(stdtrit(count - 1, 0.95) * values.std(ddof=1)) / sqrt(count) / DEVIATE
    # What the subjects differ by beyond their errors is their tissue's.
    tissue = sqrt(max(scatter**2 - noise**2 - scan**2, tissue**2))
    mean = float(values.mean())
    return Figure.of(exp(mean) if relative else mean, noise, tissue, scan, relative)
