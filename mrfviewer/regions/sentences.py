"""Regional figures in words."""

from mrfviewer.regions.intervals import Figure
from mrfviewer.regions.statistics import Statistics
from mrfviewer.render.text import symbol
from mrfviewer.results.maps import NOT_DETERMINED

INTERVALS = "In brackets: 90 % intervals."


def sentence(row: Statistics) -> str:
    """Such as "Tumour BVf is 0.37 (0.31–0.45) of that in Other side: 1.30 % (0.77–2.19), a difference of …"."""
    subject = f"{row.region} {symbol(row.parameter)} is"
    if row.verdict == NOT_DETERMINED:
        return f"{subject} {NOT_DETERMINED}."
    figures = row.figures
    if not figures.median.exists:
        return f"{subject} {NOT_DETERMINED if row.fitted_voxels else 'not fitted'}."
    median = figures.median.text(row.unit)
    # The reference region's ratio to itself has no error.
    if not figures.ratio.sd > 0:
        return f"{subject} {median}."
    gap = figures.difference.text(difference_unit(row.unit), signed=True)
    return f"{subject} {ratio_text(figures.ratio)} of that in {row.reference}: {median}, a difference of {gap}."


def ratio_text(figure: Figure) -> str:
    """To as many digits as its interval bears."""
    if figure.sd == 0:
        return f"{figure.value:g}"
    precise = figure.high - figure.low < 0.05 * figure.value
    if precise or not 0.1 <= figure.low <= figure.high < 10:
        return figure.text(digits=3 if precise else 2)
    return f"{figure.value:.2f} ({figure.low:.2f}–{figure.high:.2f})"


def change_text(figure: Figure, unit: str) -> str:
    """A factor in percent, such as "−47 % (−55 to −38)"; or a difference in its `unit`."""
    if not (figure.relative and figure.exists):
        return figure.text(unit, signed=True)
    decimals = 0 if figure.high - figure.low >= 0.1 else 1
    value, low, high = (
        f"{100 * (each - 1):+z.{decimals}f}".replace("-", "−") for each in (figure.value, figure.low, figure.high)
    )
    return f"{value} % ({low} to {high})" if figure.sd >= 0 else f"{value} %"


def difference_unit(unit: str) -> str:
    """A difference in "%" would read as a relative one."""
    return "points" if unit == "%" else unit


def share_text(share: Figure) -> str:
    return f"{share.value:.0f} % ({share.low:.0f}–{share.high:.0f})" if share.exists else "–"
