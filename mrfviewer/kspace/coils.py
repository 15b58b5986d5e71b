"""Receive coils: sensitivities calibrated from the sampled centre, then refined together with the image.

The refinement alternates between image and sensitivities, as joint SENSE does (Ying and Sheng 2007).
"""

import numpy as np

from mrfviewer.core.lanes import aligned_zeros
from mrfviewer.kspace.fourier import to_image, to_kspace
from mrfviewer.kspace.phase import smoothed, turn
from mrfviewer.kspace.planes import Sampling, from_planes, to_planes

# The SD of the window over the centre of k-space, in samples, and of the refinement's blur, in fields of view.
_CALIBRATION, _SMOOTHING = 3.0, 1 / 18
# A residual is seen only where k-space is sampled, so a step of 1 would fall short.
_STEP = 1.5


def combined(image: np.ndarray) -> np.ndarray:
    """The magnitude (rows, cols) of one image, or the root sum of squares of (coils, rows, cols)."""
    return np.abs(image) if image.ndim == 2 else np.linalg.norm(image, axis=0)


def sensitivities(images: np.ndarray) -> np.ndarray:
    """(coils, rows, cols) with a root sum of squares of 1, from the k-space round the echo of coil `images`."""
    kspace = to_kspace(images)
    power = combined(kspace)
    echo = np.unravel_index(power.argmax(), power.shape)
    down, across = (
        np.exp(np.maximum(-0.5 * ((np.arange(size, dtype=np.float32) - int(peak)) / _CALIBRATION) ** 2, -16))
        for size, peak in zip(power.shape, echo, strict=True)
    )
    blurred = to_image(kspace * np.outer(down, across))
    return blurred / (combined(blurred) + 1e-20)


def merged(image: np.ndarray) -> np.ndarray:
    """One complex image (rows, cols), from itself or from its coils."""
    return image if image.ndim == 2 else (sensitivities(image).conj() * image).sum(axis=0)


class CoilSampling:
    """One image seen through every coil, each sampled by `inner`. `zero_filled` follows the sensitivities."""

    def __init__(self, inner: Sampling, images: np.ndarray) -> None:
        """`images` are the coils' zero-filled images, (coils, rows, cols)."""
        self._inner, self._cols = inner, images.shape[2]
        self._measured = [to_planes(image) for image in images]
        shape = self._measured[0].shape
        self.maps = aligned_zeros(len(images), *shape)
        self.maps[:] = [to_planes(each) for each in sensitivities(images)]
        self.zero_filled, self._zero, self._coil, self._sum = aligned_zeros(4, *shape)
        self._combine(self._measured, self.zero_filled)

    def _combine(self, images: list[np.ndarray], out: np.ndarray) -> np.ndarray:
        out[:] = 0
        for image, sensitivity in zip(images, self.maps, strict=True):
            turn(image, sensitivity, -1.0, self._coil)
            out += self._coil
        return out

    def _seen(self, planes: np.ndarray, sensitivity: np.ndarray, measured: np.ndarray) -> np.ndarray:
        turn(planes, sensitivity, 1.0, self._coil)
        self._inner.replace(self._coil, measured)
        return self._coil

    def replace(self, planes: np.ndarray, measured: np.ndarray) -> None:
        self._sum[:] = measured
        for sensitivity in self.maps:
            turn(self._seen(planes, sensitivity, self._zero), sensitivity, -1.0, self._coil)
            self._sum += self._coil
        planes[:] = self._sum

    def noise_image(self, random: np.random.Generator) -> np.ndarray:
        return self._combine([self._inner.noise_image(random) for _ in self.maps], np.empty_like(self._zero))

    def recalibrate(self, planes: np.ndarray) -> None:
        """Move each sensitivity by the smooth part of what the image `planes` leaves unexplained in its coil."""
        energy = smoothed(np.square(planes).sum(axis=0), self._cols, _SMOOTHING)
        step = _STEP / (energy + 1e-3 * energy.max())
        for sensitivity, measured in zip(self.maps, self._measured, strict=True):
            turn(planes, sensitivity, 1.0, self._sum)
            residual = np.subtract(self._seen(planes, sensitivity, measured), self._sum, out=self._sum)
            turn(residual, planes, -1.0, residual)
            sensitivity += smoothed(residual, self._cols, _SMOOTHING) * step
        self.maps /= np.sqrt(np.einsum("cpij,cpij->ij", self.maps, self.maps) + 1e-20)
        self._combine(self._measured, self.zero_filled)

    def coil_images(self, planes: np.ndarray) -> np.ndarray:
        """(coils, rows, cols): the image in each coil, with the samples as they were measured."""
        pairs = zip(self.maps, self._measured, strict=True)
        return np.array([from_planes(self._seen(planes, *pair), self._cols) for pair in pairs])
