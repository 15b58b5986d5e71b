"""The centred, orthonormal Fourier transform that every mask refers to."""

import numpy as np
from scipy import fft


def to_kspace(image: np.ndarray, axes: tuple[int, ...] = (-2, -1)) -> np.ndarray:
    return fft.fftshift(fft.fftn(fft.ifftshift(image, axes), axes=axes, norm="ortho"), axes)


def to_image(kspace: np.ndarray, axes: tuple[int, ...] = (-2, -1)) -> np.ndarray:
    return fft.fftshift(fft.ifftn(fft.ifftshift(kspace, axes), axes=axes, norm="ortho"), axes)


def frequencies(size: int) -> np.ndarray:
    """The signed frequency of each index of centred k-space, in cycles per field of view."""
    return np.arange(size) - size // 2


def fourier_rows(size: int, wanted: np.ndarray) -> np.ndarray:
    """The rows (len(wanted), size) of the transform's matrix for the signed frequencies `wanted`."""
    return np.exp(-2j * np.pi / size * np.outer(wanted, frequencies(size))) / np.sqrt(size)
