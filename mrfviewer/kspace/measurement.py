"""Sampled k-space, checked and brought to unit scale, with the data step of the solvers."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from mrfviewer.core.errors import InputError
from mrfviewer.core.lanes import WIDTH, aligned_zeros
from mrfviewer.core.limits import shape_text
from mrfviewer.kspace import column_fft
from mrfviewer.kspace.coils import CoilSampling, combined
from mrfviewer.kspace.fourier import to_image, to_kspace
from mrfviewer.kspace.lines import holds_whole_rows
from mrfviewer.kspace.planes import Sampling, from_planes, to_planes, white_noise
from mrfviewer.kspace.trajectory import Trajectory

MIN_SIZE, MAX_SIZE, MAX_COILS = 8, 2048, 128
# What a scan acquires: a boolean mask over centred k-space, or a trajectory.
Pattern = np.ndarray | Trajectory
_NOISE_LINES = 8


def check_image_shape(name: str, shape: tuple[int, ...]) -> None:
    if len(shape) not in (2, 3):
        raise InputError(f"{name} is {shape_text(shape) or 'one number'}, not rows × columns, with any coils first.")
    if min(shape[-2:]) < MIN_SIZE or max(shape[-2:]) > MAX_SIZE:
        raise InputError(f"{name} is {shape_text(shape)}; each side must be {MIN_SIZE} to {MAX_SIZE} long.")
    if len(shape) == 3 and not 1 <= shape[0] <= MAX_COILS:
        raise InputError(f"{name} is {shape_text(shape)}; its first axis must hold 1 to {MAX_COILS} coils.")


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
    Of several coils, it is the root mean square.
    """
    rows, cols = mask.shape
    down, across = min(_NOISE_LINES, rows // 2 - 1), max(cols // 8, 2)
    block = np.ix_(rows // 2 + np.arange(-down, down), np.arange(-across, across))
    window = np.outer(np.hanning(2 * down + 2)[1:-1], np.hanning(2 * across + 2)[1:-1]) * mask[block]
    if not window.any():
        return 0.0
    power = np.abs(fft.fft2(kspace[..., block[0], block[1]] * window)) ** 2 / np.square(window).sum()
    # The power of noise is exponential, so its first decile is ln(10/9) of its mean.
    return float(np.sqrt(np.quantile(power, 0.1, axis=(-2, -1)).mean() / np.log(10 / 9)))


def intensity_scale(image: np.ndarray) -> float:
    """The magnitude of bright tissue."""
    magnitude = np.abs(image[::2, ::2])
    return float(max(np.quantile(magnitude, 0.99), 0.05 * magnitude.max()) or np.abs(image).max())


class _GridSampling:
    def __init__(self, mask: np.ndarray) -> None:
        self._mask = mask

    def noise_image(self, random: np.random.Generator) -> np.ndarray:
        return to_planes(to_image(white_noise(random, self._mask.shape) * self._mask))


class LineSampling(_GridSampling):
    """Whole rows of k-space, which leave the image's columns independent."""

    def __init__(self, mask: np.ndarray) -> None:
        super().__init__(mask)
        self._missing = (fft.ifftshift(~mask[:, 0]) / len(mask)).astype(np.float32)
        self._plan = column_fft.plan(len(mask))
        self._work = aligned_zeros(2, len(mask), 2, WIDTH)

    def replace(self, planes: np.ndarray, measured: np.ndarray) -> None:
        column_fft.replace_lines(planes, self._missing, measured, *self._plan, self._work)


class PointSampling(_GridSampling):
    """Any set of k-space samples."""

    def __init__(self, mask: np.ndarray) -> None:
        super().__init__(mask)
        self._missing = fft.ifftshift(~mask)

    def replace(self, planes: np.ndarray, measured: np.ndarray) -> None:
        cols = self._missing.shape[1]
        planes[:] = measured + to_planes(fft.ifft2(fft.fft2(from_planes(planes, cols)) * self._missing))


@dataclass(frozen=True, eq=False)
class Measurement:
    """`zero_filled` is `planes`; it and `noise` are in units of `scale`. Lines lie along rows."""

    zero_filled: np.ndarray
    cols: int
    sampling: Sampling
    noise: float
    scale: float
    transposed: bool
    whole_lines: bool

    def noise_given(self, planes: np.ndarray) -> float:
        """Scattered points alias everywhere, which passes for noise until an estimate fills their gaps."""
        if self.whole_lines:
            return self.noise
        kspace = to_kspace(from_planes(planes, self.cols))
        return min(noise_level(kspace, np.ones(kspace.shape, bool)), self.noise)

    def to_planes(self, image: np.ndarray) -> np.ndarray:
        return to_planes((image.T if self.transposed else image) / self.scale)

    def to_image(self, planes: np.ndarray) -> np.ndarray:
        image = from_planes(planes, self.cols).astype(np.complex128) * self.scale
        return image.T if self.transposed else image

    def result(self, planes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The image of a solution, whose magnitude is the coils' root sum of squares, and the coils' images."""
        image = self.to_image(planes)
        if not isinstance(self.sampling, CoilSampling):
            return image, image
        coils = self.sampling.coil_images(planes).astype(np.complex128) * self.scale
        coils = coils.swapaxes(1, 2) if self.transposed else coils
        return combined(coils) * np.exp(1j * np.angle(image)), coils


def acquire(kspace: np.ndarray, pattern: Pattern) -> np.ndarray:
    """What `measure` takes, from fully sampled k-space. A trajectory's samples are interpolated."""
    return pattern.forward(to_image(kspace)) if isinstance(pattern, Trajectory) else kspace


def measure(kspace: np.ndarray, pattern: Pattern) -> Measurement:
    """`kspace` is (rows, cols) under a mask or (shots, samples) along a trajectory, with any coils first."""
    kspace = np.asarray(kspace)
    if kspace.ndim == 3 and len(kspace) == 1:
        kspace = kspace[0]
    if not isinstance(pattern, Trajectory):
        return _measure_grid(kspace, pattern)
    if kspace.ndim > 3 or kspace.shape[-2:] != pattern.k.shape[:2]:
        shots = shape_text(pattern.k.shape[:2])
        raise InputError(f"The k-space is {shape_text(kspace.shape)}, but the trajectory has {shots} samples.")
    samples, peak = _unit_peak(kspace)
    image = pattern.adjoint(samples * pattern.sampling.weights)
    noise = noise_level(to_kspace(image), np.ones(pattern.shape, bool))
    return _scaled(image, pattern.sampling, noise, peak, transposed=False)


def _measure_grid(kspace: np.ndarray, mask: np.ndarray) -> Measurement:
    check_image_shape("The k-space", kspace.shape)
    mask = check_mask("The mask", np.asarray(mask), kspace.shape[-2:])
    transposed = not holds_whole_rows(mask) and holds_whole_rows(mask.T)
    if transposed:
        kspace, mask = kspace.swapaxes(-2, -1), mask.T
    sampled = np.zeros(kspace.shape, np.complex64)
    sampled[..., mask], peak = _unit_peak(kspace[..., mask])
    sampling = LineSampling(mask) if holds_whole_rows(mask) else PointSampling(mask)
    return _scaled(to_image(sampled), sampling, noise_level(sampled, mask), peak, transposed)


def _unit_peak(samples: np.ndarray) -> tuple[np.ndarray, float]:
    samples = samples.astype(np.complex128)
    peak = float(np.abs(samples).max())
    if not np.isfinite(peak):
        raise InputError("The sampled k-space holds NaN or infinite values.")
    if not peak:
        raise InputError("The sampled k-space is empty: every value under the mask is zero.")
    return samples / peak, peak


def _scaled(image: np.ndarray, sampling: Sampling, noise: float, peak: float, transposed: bool) -> Measurement:
    bright, whole_lines = intensity_scale(combined(image)), isinstance(sampling, LineSampling)
    if image.ndim == 3:
        sampling = coils = CoilSampling(sampling, image / bright)
        zero_filled = coils.zero_filled
    else:
        zero_filled = to_planes(image / bright)
    return Measurement(zero_filled, image.shape[-1], sampling, noise / bright, bright * peak, transposed, whole_lines)
