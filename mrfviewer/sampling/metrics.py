"""How far a reconstruction's magnitude lies from the fully sampled image's."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from mrfviewer.kspace.fourier import to_image
from mrfviewer.kspace.measurement import Pattern
from mrfviewer.kspace.trajectory import Trajectory

_WINDOW = 7


class Errors(NamedTuple):
    """`l2` is for a reference scaled to a peak of 1; `nrmse` is in % of the reference's norm."""

    l2: float
    nrmse: float
    psnr_db: float
    ssim: float


def errors(image: np.ndarray, reference: np.ndarray) -> Errors:
    peak = np.abs(reference).max()
    image, reference = np.abs(image) / peak, np.abs(reference) / peak
    l2 = max(float(np.linalg.norm(image - reference)), 1e-12)
    psnr_db = 10 * np.log10(image.size / l2**2)
    return Errors(l2, float(100 * l2 / np.linalg.norm(reference)), float(psnr_db), _ssim(image, reference))


def _ssim(a: np.ndarray, b: np.ndarray) -> float:
    """Wang et al. 2004, over uniform 7×7 windows, for a range of 1."""
    inside = slice(_WINDOW // 2, -(_WINDOW // 2))
    moments = np.array([a, b, a * a + b * b, a * b], np.float32)
    mean_a, mean_b, squares, product = ndimage.uniform_filter(moments, _WINDOW, axes=(1, 2))[:, inside, inside]
    unbiased, energy = _WINDOW**2 / (_WINDOW**2 - 1), mean_a**2 + mean_b**2
    brightness = (2 * mean_a * mean_b + 0.01**2) / (energy + 0.01**2)
    structure = (2 * unbiased * (product - mean_a * mean_b) + 0.03**2) / (unbiased * (squares - energy) + 0.03**2)
    return float(np.mean(brightness * structure))


def point_spread(pattern: Pattern, phase_axis: int) -> np.ndarray:
    """The magnitude of a point's zero-filled image along the phase-encode axis, with a peak of 1."""
    image = pattern.adjoint(pattern.sampling.weights) if isinstance(pattern, Trajectory) else to_image(pattern)
    spread = np.abs(image).take(image.shape[1 - phase_axis] // 2, 1 - phase_axis)
    return spread / spread.max()
