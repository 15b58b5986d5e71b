"""Small operations on tables of signals."""

import numpy as np


def row_counts(flags: np.ndarray) -> np.ndarray:
    """`flags.sum(axis=1)`, which NumPy does several times slower along short rows."""
    return flags.astype(np.float32) @ np.ones(flags.shape[1], np.float32)


def energy(values: np.ndarray) -> np.ndarray:
    """The sum of squared magnitudes along the last axis."""
    return np.vecdot(values, values).real


def as_real(signals: np.ndarray) -> np.ndarray:
    return np.hstack([signals.real, signals.imag]) if np.iscomplexobj(signals) else signals


def chi_square_median(freedom: float | np.ndarray) -> float | np.ndarray:
    """The median of a reduced χ² (Wilson and Hilferty)."""
    return (1 - 2 / (9 * freedom)) ** 3
