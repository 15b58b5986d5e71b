"""Intervals under one more independent error."""

from statistics import NormalDist

import numpy as np


def widened_quantiles(quantiles: np.ndarray, centres: np.ndarray, level: float, variances: np.ndarray) -> np.ndarray:
    """On an axis where the error is normal. A quantile's distance from the centre and the error's add in squares."""
    deviate = NormalDist().inv_cdf(level)
    gaps = np.abs(quantiles - centres)
    return quantiles + float(np.sign(deviate)) * (np.sqrt(gaps**2 + deviate**2 * variances) - gaps)
