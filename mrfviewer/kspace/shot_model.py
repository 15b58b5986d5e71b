"""Information gain of spokes and interleaves, from a Gaussian prior over small, independent patches of k-space.

In a patch, each shot has two values: where it passes closest, and where its mirror image through the centre does.
Values correlate as far as the extent of the training images' edges implies, and with mirrored ones as far as the
phase is smooth.
"""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from mrfviewer.kspace.column_model import planned_noise
from mrfviewer.kspace.fourier import frequencies
from mrfviewer.kspace.trajectory import Trajectory

_PATCHES = 96
_ANISOTROPY = 0.3
# The share of a value's variance that its neighbours cannot predict.
_OWN_SHARE = 0.05


class ShotPrior:
    """A `Prior` over the shots of `candidates`, from complex `images` of unit scale and their power `spectrum`."""

    views = 1

    def __init__(self, candidates: Trajectory, images: Sequence[np.ndarray], spectrum: np.ndarray) -> None:
        self.size, self.noise = len(candidates.k), planned_noise(images)
        shape, order = np.array(candidates.shape), np.arange(_PATCHES) + 0.5
        # Patches crowd towards the centre, as the error does.
        turned = 0.45 * (order / _PATCHES) ** 1.5 * np.exp(1j * np.pi * (3 - np.sqrt(5)) * order)
        patches = np.stack([turned.imag, turned.real], axis=1) * shape
        step = max(candidates.k.shape[1] // 1024, 1)
        k, shots = candidates.k[:, ::step].astype(np.float32), np.arange(self.size)
        halved = np.square(k).sum(axis=2) / 2

        def nearest(patch: np.ndarray) -> np.ndarray:
            return k[shots, (halved - k @ patch.astype(np.float32)).argmin(axis=1)]

        places = np.array([np.stack([nearest(patch), -nearest(-patch)], axis=1) for patch in patches])
        self._sd = np.sqrt(ndimage.map_coordinates(spectrum, (places + shape // 2).T, order=1, mode="nearest").T / 2)
        # Power falls with direction more steeply than a sparse reconstruction's error does.
        self._sd = self._sd**_ANISOTROPY * self._sd.mean(axis=(1, 2), keepdims=True) ** (1 - _ANISOTROPY)
        # Only a shot that crosses a patch tells about it.
        self._sd *= np.exp(-np.square(places - patches[:, None, None]).sum(axis=-1) / (shape.mean() / 8) ** 2)
        self._places = places @ np.linalg.cholesky(2 * np.pi**2 * _edge_moments(images))
        self.stands_for = candidates.k.shape[1] / np.mean((self._sd / self._sd.max(axis=(1, 2), keepdims=True)).sum(0))

    def variances(self, roughness: float) -> np.ndarray:
        direct, mirrored = np.moveaxis(self._sd, -1, 0)
        shared = _mirror_share(roughness) * _correlation(self._places[:, :, 0] - self._places[:, :, 1])
        return np.stack([direct**2, mirrored**2, direct * mirrored * shared])

    def covariances(self, index: int, roughness: float) -> np.ndarray:
        shared = _correlation(self._places[:, index, :, None, None] - self._places[:, None])
        shared[:, 0, :, 1] *= _mirror_share(roughness)
        shared[:, 1, :, 0] *= _mirror_share(roughness)
        shared[:, (0, 1), index, (0, 1)] = 1
        return (shared * self._sd[:, index, :, None, None] * self._sd[:, None]).reshape(_PATCHES, 2, -1)


def _mirror_share(roughness: float) -> float:
    return (1 - roughness) / (1 + roughness)


def _correlation(offsets: np.ndarray) -> np.ndarray:
    """Its tail is long, because a sparse reconstruction predicts further than a Gaussian one."""
    return (1 - _OWN_SHARE) / np.sqrt(1 + 2 * (offsets[..., 0] ** 2 + offsets[..., 1] ** 2))


def _edge_moments(images: Sequence[np.ndarray]) -> np.ndarray:
    """The covariance (2, 2) of where the images' edges lie, in fields of view."""
    energy = sum(slope**2 for image in images for slope in np.gradient(np.abs(image)))
    places = np.meshgrid(*(frequencies(size) / size for size in images[0].shape), indexing="ij")
    return np.cov(np.reshape(places, (2, -1)), aweights=np.ravel(energy) + 1e-12) + 1e-4 * np.eye(2)
