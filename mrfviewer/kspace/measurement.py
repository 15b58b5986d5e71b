"""Sampled k-space, checked and brought to unit scale, with the data step of the solvers."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from mrfviewer.core.errors import InputError
from mrfviewer.core.lanes import WIDTH, aligned_zeros
from mrfviewer.core.limits import shape_text
from mrfviewer.kspace import column_fft
from mrfviewer.kspace.fourier import to_image, to_kspace
from mrfviewer.kspace.lines import holds_whole_rows
from mrfviewer.kspace.planes import from_planes, to_planes

MIN_SIZE, MAX_SIZE = 8, 2048
_NOISE_LINES = 8


def check_image_shape(name: str, shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise InputError(f"{name} is {shape_text(shape) or 'one number'}, not one coil's rows × columns.")
    if min(shape) < MIN_SIZE or max(shape) > MAX_SIZE:
        raise InputError(f"{name} is {shape_text(shape)}; each side must be {MIN_SIZE} to {MAX_SIZE} long.")


def check_mask(name: str, mask: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The mask as booleans."""
    if mask.shape != shape:
        raise InputError(f"{name} is {shape_text(mask.shape)}, but k-space is {shape_text(shape)}.")
    if mask.dtype != bool and not ((mask == 0) | (mask == 1)).all():
        raise InputError(f"{name} holds values other than 0 and 1.")
    if not mask.any():
        raise InputError(f"{name} samples nothing.")
    return mask.astype(bool, copy=False)


def noise_level(kspace: np.ndarray, mask: np.ndarray) -> float:
    """The SD of the complex noise, from the quiet parts of the image of the central lines' outer samples.

    Masks hold the central lines, so that this image has no aliasing and its background is noise alone.
    """
    rows, cols = mask.shape
    down, across = min(_NOISE_LINES, rows // 2 - 1), max(cols // 8, 2)
    block = np.ix_(rows // 2 + np.arange(-down, down), np.arange(-across, across))
    window = np.outer(np.hanning(2 * down + 2)[1:-1], np.hanning(2 * across + 2)[1:-1]) * mask[block]
    if not window.any():
        return 0.0
    power = np.abs(fft.fft2(kspace[block] * window)) ** 2 / np.square(window).sum()
    # The power of noise is exponential, so its first decile is ln(10/9) of its mean.
    return float(np.sqrt(np.quantile(power, 0.1) / np.log(10 / 9)))


def intensity_scale(image: np.ndarray) -> float:
    """The magnitude of bright tissue."""
    magnitude = np.abs(image[::2, ::2])
    return float(max(np.quantile(magnitude, 0.99), 0.05 * magnitude.max()) or np.abs(image).max())


class LineSampling:
    """Whole rows of k-space, which leave the image's columns independent."""

    def __init__(self, mask: np.ndarray) -> None:
        self._missing = (fft.ifftshift(~mask[:, 0]) / len(mask)).astype(np.float32)
        self._plan = column_fft.plan(len(mask))
        self._work = aligned_zeros(2, len(mask), 2, WIDTH)

    def replace(self, planes: np.ndarray, measured: np.ndarray) -> None:
        """Give `planes` the samples of the zero-filled image `measured`."""
        column_fft.replace_lines(planes, self._missing, measured, *self._plan, self._work)


class PointSampling:
    """Any set of k-space samples."""

    def __init__(self, mask: np.ndarray) -> None:
        self._missing = fft.ifftshift(~mask)

    def replace(self, planes: np.ndarray, measured: np.ndarray) -> None:
        cols = self._missing.shape[1]
        planes[:] = measured + to_planes(fft.ifft2(fft.fft2(from_planes(planes, cols)) * self._missing))


@dataclass(frozen=True, eq=False)
class Measurement:
    """`zero_filled` is `planes`; it and `noise` are in units of `scale`. Lines lie along rows."""

    zero_filled: np.ndarray
    cols: int
    sampling: LineSampling | PointSampling
    noise: float
    scale: float
    transposed: bool

    def noise_given(self, planes: np.ndarray) -> float:
        """Scattered points alias everywhere, which passes for noise until an estimate fills their gaps."""
        if isinstance(self.sampling, LineSampling):
            return self.noise
        kspace = to_kspace(from_planes(planes, self.cols))
        return min(noise_level(kspace, np.ones(kspace.shape, bool)), self.noise)

    def to_planes(self, image: np.ndarray) -> np.ndarray:
        return to_planes((image.T if self.transposed else image) / self.scale)

    def to_image(self, planes: np.ndarray) -> np.ndarray:
        image = from_planes(planes, self.cols).astype(np.complex128) * self.scale
        return image.T if self.transposed else image


def measure(kspace: np.ndarray, mask: np.ndarray) -> Measurement:
    kspace = np.asarray(kspace)
    check_image_shape("The k-space", kspace.shape)
    mask = check_mask("The mask", np.asarray(mask), kspace.shape)
    transposed = not holds_whole_rows(mask) and holds_whole_rows(mask.T)
    if transposed:
        kspace, mask = kspace.T, mask.T
    samples = kspace[mask].astype(np.complex128)
    peak = float(np.abs(samples).max())
    if not np.isfinite(peak):
        raise InputError("The sampled k-space holds NaN or infinite values.")
    if not peak:
        raise InputError("The sampled k-space is empty: every value under the mask is zero.")
    sampled = np.zeros(mask.shape, np.complex64)
    sampled[mask] = samples / peak
    image = to_image(sampled)
    bright = intensity_scale(image)
    sampling = LineSampling(mask) if holds_whole_rows(mask) else PointSampling(mask)
    noise = noise_level(sampled, mask) / bright
    return Measurement(to_planes(image / bright), mask.shape[1], sampling, noise, bright * peak, transposed)
