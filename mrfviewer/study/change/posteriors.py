"""One place's posterior on each day."""

from typing import NamedTuple

import numpy as np

from mrfviewer.core.parameters import Parameter
from mrfviewer.regions.intervals import DEVIATE, Figure
from mrfviewer.study.change.days import Day

_DEVIATES = np.linspace(-3.5, 3.5, 71)


class DayPosterior(NamedTuple):
    """Its `heights` at some `values`, with a peak of one. Both are empty for a map that states no uncertainty."""

    figure: Figure
    values: np.ndarray = np.empty(0)
    heights: np.ndarray = np.empty(0)


def posterior_at(day: Day, parameter: Parameter, voxel: tuple[int, ...] | None) -> DayPosterior:
    """The fit's own, or else a bell through the saved interval."""
    estimate = day.maps.estimate(parameter.name)
    if voxel is None or estimate is None or not np.isfinite(estimate[voxel]):
        return DayPosterior(Figure())
    value = float(estimate[voxel])
    ends = [day.maps.layers.get((parameter.name, end)) for end in ("p05", "p95")]
    if ends[0] is None or ends[1] is None:
        return DayPosterior(Figure(value))
    figure = Figure(value, float(ends[0][voxel]), float(ends[1][voxel]))
    inspection = day.posteriors.inspect(voxel) if day.posteriors else None
    for marginal in inspection.marginals() if inspection else ():
        if marginal.parameter == parameter:
            centres = (marginal.edges[1:] + marginal.edges[:-1]) / 2
            shown = marginal.posterior > 1e-3 * marginal.posterior.max()
            kept = slice(max(shown.argmax() - 1, 0), len(shown) - shown[::-1].argmax() + 1)
            return DayPosterior(figure, centres[kept], marginal.posterior[kept] / marginal.posterior.max())
    shares = (_DEVIATES / DEVIATE + 1) / 2
    if parameter.logarithmic:
        low = max(figure.low, 0.02 * figure.high, 1e-20)
        values = low * (figure.high / low) ** shares
    else:
        values = figure.low + (figure.high - figure.low) * shares
    return DayPosterior(figure, values, np.exp(-(_DEVIATES**2) / 2))
