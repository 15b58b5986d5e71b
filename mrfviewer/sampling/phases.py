"""A fully sampled image as it would be under another scan's phase."""

import numpy as np
from scipy import fft, ndimage

from mrfviewer.kspace.coils import combined, merged
from mrfviewer.kspace.measurement import intensity_scale
from mrfviewer.kspace.phase import SMOOTH, smooth_phase

_RAD_PER_PPM_T_MS = 2 * np.pi * 42.577e-3
_FAT_PPM = -3.4
_ROUGH_RAD = 0.3
# Lengths are in fields of view.
_FINE = 1 / 50
_BROAD = 1 / 12
_FAT_DEPTH = 1 / 25
# The SDs of the field that a shim leaves in a head, over those two lengths.
_FINE_PPM = 0.02
_BROAD_PPM = 0.08


def with_smooth_phase(image: np.ndarray) -> np.ndarray:
    """A complex image, with any coils, without the detail of its phase. Noise keeps most of its own."""
    one = merged(image)
    smooth, roughness = smooth_phase(one / intensity_scale(one))
    if roughness < SMOOTH:
        return image
    detail = np.angle(ndimage.gaussian_filter(one * smooth.conj(), 1.5))
    return image * np.exp(-1j * detail)


def roughened(image: np.ndarray, seed: int) -> np.ndarray:
    """With the phase that flow, motion or a coil combination might add."""
    field = _random_field(image.shape[-2:], _FINE, np.random.default_rng(seed))
    return image * np.exp(1j * _ROUGH_RAD * field)


def as_gradient_echo(image: np.ndarray, field_t: float, te_ms: float, seed: int) -> np.ndarray:
    """With the phase that an uneven field and the shift of fat build up by the echo."""
    random = np.random.default_rng(seed)
    shape = image.shape[-2:]
    rad_per_ppm = _RAD_PER_PPM_T_MS * field_t * te_ms
    offset_ppm = _FINE_PPM * _random_field(shape, _FINE, random) + _BROAD_PPM * _random_field(shape, _BROAD, random)
    fat = _fat_share(combined(image))
    return image * (np.exp(1j * rad_per_ppm * offset_ppm) * (1 - fat + fat * np.exp(1j * rad_per_ppm * _FAT_PPM)))


def _random_field(shape: tuple[int, ...], length: float, random: np.random.Generator) -> np.ndarray:
    """White noise under a Gaussian blur whose SD is `length`, scaled to an SD of 1."""
    spectrum = ndimage.fourier_gaussian(fft.fft2(random.normal(size=shape)), length * max(shape))
    field = fft.ifft2(spectrum).real
    return field / field.std()


def _fat_share(magnitude: np.ndarray) -> np.ndarray:
    """From 0 to 1. Fat is taken to be whatever is bright just under the skin."""
    brightness = magnitude / intensity_scale(magnitude)
    body = ndimage.binary_fill_holes(ndimage.gaussian_filter(brightness, max(magnitude.shape) / 128) > 0.1)
    under_skin = ndimage.distance_transform_edt(body) < _FAT_DEPTH * max(magnitude.shape)
    return ndimage.gaussian_filter(under_skin * np.clip(4 * brightness - 1, 0, 1), 0.7)
