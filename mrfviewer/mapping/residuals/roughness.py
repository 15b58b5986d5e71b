"""The noise of a series of frames, from what lies outside its model's subspace."""

import numpy as np

from mrfviewer.core.arrays import chi_square_median, energy

# With fewer degrees of freedom in all, a residual can look smooth by chance.
_STEADY_FREEDOM = 300


def rough_variances(frames: np.ndarray, basis: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The noise variance (n,) of `frames` (n, T), and their smooth part (n, T) in the orthonormal `basis` (T, r)."""
    length, rank = basis.shape
    parts = 1 + np.iscomplexobj(frames)
    smooth = frames @ basis.conj() @ basis.T
    residuals = frames - (smooth if parts == 2 else smooth.real)
    freedom = parts * (length - rank)
    whole = energy(residuals) / freedom / chi_square_median(freedom)
    # A second difference has six times the variance of white noise, less what went with a basis that is itself rough.
    roughness_of_noise = 6 * (length - 2) - float(energy(np.diff(basis.T, 2)).sum())
    rough = energy(np.diff(residuals, 2)) / (parts * roughness_of_noise) / chi_square_median(freedom / 2)
    # A smooth residual is misfit. The whole one is the steadier measure where the two agree.
    misfits = np.median(rough) < 0.6 * np.median(whole) and freedom * len(frames) > _STEADY_FREEDOM
    return rough if misfits else whole, smooth
