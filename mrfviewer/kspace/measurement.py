"""Sampled k-space, checked and brought to unit scale, with the operator that encoded it."""

import numpy as np
from scipy import fft

from mrfviewer.core.errors import InputError
from mrfviewer.core.limits import check_image_shape, shape_text
from mrfviewer.kspace.coils import CoilCalibration, combined
from mrfviewer.kspace.fourier import to_image, to_kspace
from mrfviewer.kspace.lines import check_mask, holds_whole_rows
from mrfviewer.kspace.operators.base import Operator
from mrfviewer.kspace.operators.cartesian import Fourier, Sampling
from mrfviewer.kspace.planes import from_planes, to_planes, white_noise
from mrfviewer.kspace.trajectory import Trajectory

# What a scan acquires: a boolean mask over centred k-space, or a trajectory.
Pattern = np.ndarray | Trajectory
_NOISE_LINES = 8


def noise_level(kspace: np.ndarray, mask: np.ndarray | bool = True) -> float:
    """The SD of the complex noise, from the quiet parts of the image of the central lines' outer samples.

    Masks hold the central lines, so that this image has no aliasing and its background is noise alone.
    Of several coils, it is the root mean square.
    """
    rows, cols = kspace.shape[-2:]
    down = min(_NOISE_LINES, rows // 2 - 1)
    across = max(cols // 8, 2)
    block = np.ix_(rows // 2 + np.arange(-down, down), np.arange(-across, across))
    window = np.outer(np.hanning(2 * down + 2)[1:-1], np.hanning(2 * across + 2)[1:-1])
    window *= np.broadcast_to(mask, (rows, cols))[block]
    if not window.any():
        return 0.0
    power = np.abs(fft.fft2(kspace[..., block[0], block[1]] * window)) ** 2 / np.square(window).sum()
    # The power of noise is exponential, so its first decile is ln(10/9) of its mean.
    return float(np.sqrt(np.quantile(power, 0.1, axis=(-2, -1)).mean() / np.log(10 / 9)))


def intensity_scale(image: np.ndarray) -> float:
    """The magnitude of bright tissue."""
    magnitude = np.abs(image[::2, ::2])
    return float(max(np.quantile(magnitude, 0.99), 0.05 * magnitude.max()) or np.abs(image).max())


def acquire(kspace: np.ndarray, pattern: Pattern) -> np.ndarray:
    """What a `Measurement` takes, from fully sampled k-space. A trajectory's samples are interpolated."""
    return pattern.forward(to_image(kspace)) if isinstance(pattern, Trajectory) else kspace


class Measurement:
    """The samples y of one image, as `encoding` X and the planes `zero_filled`, Xᴴy, in units of bright tissue.

    The image is transposed if that lays its lines along rows.
    """

    encoding: Operator
    _transposed = _whole_lines = False

    def __init__(self, kspace: np.ndarray, pattern: Pattern) -> None:
        """`kspace` is (rows, cols) under a mask or (shots, samples) along a trajectory, with any coils first."""
        kspace = np.asarray(kspace)
        if kspace.ndim == 3 and len(kspace) == 1:
            kspace = kspace[0]
        if isinstance(pattern, Trajectory):
            image, noise, peak = self._along_trajectory(kspace, pattern)
        else:
            image, noise, peak = self._on_grid(kspace, np.asarray(pattern))
        bright = intensity_scale(combined(image))
        self.cols = image.shape[-1]
        self.scale = bright * peak
        self._noise = noise / bright
        self._samples_shape = kspace.shape if isinstance(pattern, Trajectory) else image.shape
        self.calibration = CoilCalibration(self.encoding, image / bright) if image.ndim == 3 else None
        self.zero_filled = self.calibration.zero_filled if self.calibration else to_planes(image / bright)
        if self.calibration:
            self.encoding @= self.calibration.coils

    def _along_trajectory(self, kspace: np.ndarray, trajectory: Trajectory) -> tuple[np.ndarray, float, float]:
        """The zero-filled image and the noise SD, both over the samples' peak, and that peak."""
        if kspace.ndim > 3 or kspace.shape[-2:] != trajectory.k.shape[:2]:
            shots = shape_text(trajectory.k.shape[:2])
            raise InputError(f"The k-space is {shape_text(kspace.shape)}, but the trajectory has {shots} samples.")
        samples, peak = _unit_peak(kspace)
        self.encoding = trajectory.weighted
        image = trajectory.adjoint(samples * trajectory.weighted.weights)
        return image, noise_level(to_kspace(image)), peak

    def _on_grid(self, kspace: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, float, float]:
        check_image_shape("The k-space", kspace.shape)
        mask = check_mask("The mask", mask, kspace.shape[-2:])
        self._transposed = not holds_whole_rows(mask) and holds_whole_rows(mask.T)
        mask = self._oriented(mask)
        self._whole_lines = holds_whole_rows(mask)
        sampled = np.zeros((*kspace.shape[:-2], *mask.shape), np.complex64)
        sampled[..., mask], peak = _unit_peak(self._oriented(kspace)[..., mask])
        self.encoding = Sampling(mask) @ Fourier()
        return to_image(sampled), noise_level(sampled, mask), peak

    def _oriented(self, array: np.ndarray) -> np.ndarray:
        return array.mT if self._transposed else array

    def descend(self, planes: np.ndarray) -> None:
        """The gradient step, in place. On the grid, it gives one coil's image the samples that were measured."""
        self.encoding.descend(planes, self.zero_filled, self.cols)

    def noise_given(self, planes: np.ndarray) -> float:
        """The noise SD. Scattered samples alias like noise, so it is read again once `planes` fills their gaps."""
        if self._whole_lines:
            return self._noise
        return min(noise_level(to_kspace(from_planes(planes, self.cols))), self._noise)

    def noise_image(self, random: np.random.Generator) -> np.ndarray:
        """Xᴴ times `white_noise`, as planes."""
        return to_planes(self.encoding.adjoint(white_noise(random, self._samples_shape)))

    def to_planes(self, image: np.ndarray) -> np.ndarray:
        return to_planes(self._oriented(image) / self.scale)

    def to_image(self, planes: np.ndarray) -> np.ndarray:
        return self._oriented(from_planes(planes, self.cols).astype(np.complex128) * self.scale)

    def result(self, planes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The image of a solution, whose magnitude is the coils' root sum of squares, and the coils' images."""
        image = self.to_image(planes)
        if not self.calibration:
            return image, image
        coils = self._oriented(self.calibration.coil_images(planes).astype(np.complex128) * self.scale)
        return combined(coils) * np.exp(1j * np.angle(image)), coils


def _unit_peak(samples: np.ndarray) -> tuple[np.ndarray, float]:
    samples = samples.astype(np.complex128)
    peak = float(np.abs(samples).max())
    if not np.isfinite(peak):
        raise InputError("The sampled k-space holds NaN or infinite values.")
    if not peak:
        raise InputError("The sampled k-space is empty: every value under the mask is zero.")
    return samples / peak, peak
