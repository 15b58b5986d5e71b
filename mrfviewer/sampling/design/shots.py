"""Design of radial spokes and spiral interleaves, from a Gaussian over small, independent patches of k-space.

In a patch, each shot has two values: where it passes closest, and where its mirror image through the centre does.
Values correlate as far as the extent of the training images' edges implies, and with mirrored ones as far as the
phase is smooth.
"""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from mrfviewer.core.progress import Progress
from mrfviewer.kspace.coils import merged
from mrfviewer.kspace.fourier import frequencies
from mrfviewer.kspace.trajectory import Trajectory
from mrfviewer.sampling.candidates import GOLDEN_SHARE, Interleaves, Shots, Spokes
from mrfviewer.sampling.design.information import InformationGain
from mrfviewer.sampling.design.loop import Designer
from mrfviewer.sampling.images import rescanned

_RESCANS = 12
_PATCHES = 96
_ANISOTROPY = 0.3
# The share of a value's variance that its neighbours cannot predict.
_OWN_SHARE = 0.05


class _PatchModel:
    """The `ReadoutModel` of `shots`, from the images' `_edge_moments` and their `power` (rows, cols) in k-space."""

    views = 1

    def __init__(self, shots: Trajectory, edges: np.ndarray, power: np.ndarray, noise: float, roughness: float) -> None:
        self.size = len(shots.k)
        self.noise = noise
        self._mirror_share = (1 - roughness) / (1 + roughness)
        shape = np.array(shots.shape)
        order = np.arange(_PATCHES) + 0.5
        # Patches crowd towards the centre, as the error does.
        spiral = 0.45 * (order / _PATCHES) ** 1.5 * np.exp(1j * np.pi * (3 - np.sqrt(5)) * order)
        patches = np.stack([spiral.imag, spiral.real], axis=1) * shape
        step = max(shots.k.shape[1] // 1024, 1)
        k = shots.k[:, ::step].astype(np.float32)
        halved = np.square(k).sum(axis=2) / 2

        def nearest(patch: np.ndarray) -> np.ndarray:
            return k[np.arange(self.size), (halved - k @ patch.astype(np.float32)).argmin(axis=1)]

        places = np.array([np.stack([nearest(patch), -nearest(-patch)], axis=1) for patch in patches])
        self._sd = np.sqrt(ndimage.map_coordinates(power, (places + shape // 2).T, order=1, mode="nearest").T / 2)
        # Power falls with direction more steeply than a sparse reconstruction's error does.
        self._sd = self._sd**_ANISOTROPY * self._sd.mean(axis=(1, 2), keepdims=True) ** (1 - _ANISOTROPY)
        # Only a shot that crosses a patch tells about it.
        self._sd *= np.exp(-np.square(places - patches[:, None, None]).sum(axis=-1) / (shape.mean() / 8) ** 2)
        self._places = places @ np.linalg.cholesky(2 * np.pi**2 * edges)
        self.stands_for = shots.k.shape[1] / np.mean((self._sd / self._sd.max(axis=(1, 2), keepdims=True)).sum(0))

    def variances(self) -> np.ndarray:
        direct, mirrored = np.moveaxis(self._sd, -1, 0)
        shared = self._mirror_share * _correlation(self._places[:, :, 0] - self._places[:, :, 1])
        return np.stack([direct**2, mirrored**2, direct * mirrored * shared])

    def covariances(self, index: int) -> np.ndarray:
        shared = _correlation(self._places[:, index, :, None, None] - self._places[:, None])
        shared[:, 0, :, 1] *= self._mirror_share
        shared[:, 1, :, 0] *= self._mirror_share
        shared[:, (0, 1), index, (0, 1)] = 1
        return (shared * self._sd[:, index, :, None, None] * self._sd[:, None]).reshape(_PATCHES, 2, -1)


def _correlation(offsets: np.ndarray) -> np.ndarray:
    """Of two values `offsets` (..., 2) apart. Its tail is long, because a sparse prior predicts further."""
    return (1 - _OWN_SHARE) / np.sqrt(1 + 2 * (offsets[..., 0] ** 2 + offsets[..., 1] ** 2))


def _edge_moments(images: Sequence[np.ndarray]) -> np.ndarray:
    """The covariance (2, 2) of where the images' edges lie, in fields of view."""
    energy = sum(slope**2 for image in images for slope in np.gradient(np.abs(image)))
    places = np.meshgrid(*(frequencies(size) / size for size in images[0].shape), indexing="ij")
    return np.cov(np.reshape(places, (2, -1)), aweights=np.ravel(energy) + 1e-12) + 1e-4 * np.eye(2)


class ShotDesigner(Designer):
    """A strategy is a set of shots to prefer. Choosing freely leaves uneven gaps, so most sets are evenly graded."""

    candidates: Shots
    yardstick = "Uniform"
    # Turning a set changes its error by about this much, differently in each image.
    margin = 0.01

    def _learn(self, progress: Progress) -> None:
        super()._learn(progress)
        shots = self.candidates.pattern(np.arange(self.size))
        edges = _edge_moments([merged(image) for image in self._images])
        self._model = _PatchModel(shots, edges, self._spectrum, self._noise, self.roughness)

    def _continuing(self, chosen: Sequence[int]) -> np.ndarray:
        return np.arange(self.size)

    def _strategies(self, budget: int, start: Sequence[int]) -> list[np.ndarray]:
        steps = np.arange(budget)
        sets = [steps / budget, steps * GOLDEN_SHARE, np.arange(self.size) / self.size, *self._graded(steps / budget)]
        return [np.round(each * self.size).astype(int) % self.size for each in sets]

    @abstractmethod
    def _graded(self, even: np.ndarray) -> list[np.ndarray]:
        """More sets of angles to try, as shares of the period, given the evenly spread ones."""

    def _grow(self, start: Sequence[int], budget: int, strategy: np.ndarray, progress: Progress) -> list[int]:
        gain = InformationGain(self._model, start)
        allowed = np.isin(np.arange(self.size), strategy)
        while len(gain.chosen) < budget:
            progress("Choosing", len(gain.chosen) / budget)
            gain.add_best(allowed)
        return gain.chosen


class SpokeDesigner(ShotDesigner):
    kind = Spokes

    def _graded(self, even: np.ndarray) -> list[np.ndarray]:
        """Denser round one axis, as suits a long object; and between the even ones."""
        warps = [even + depth * np.sin(2 * np.pi * even) / (2 * np.pi) for depth in (-0.3, -0.15, 0.15, 0.3)]
        return [*warps, even + 0.5 / len(even)]


class InterleafDesigner(ShotDesigner):
    kind = Interleaves
    margin = 0.02

    def _judging_images(self) -> list[np.ndarray]:
        """A set's error varies by a tenth with where the echo falls between its turns, so a few images mislead."""
        return [rescanned(self._images[seed % len(self._images)], seed) for seed in range(_RESCANS)]

    def _graded(self, even: np.ndarray) -> list[np.ndarray]:
        """Under a smooth phase an interleaf stands for its opposite, so these sets keep clear of their opposites."""
        steps = np.arange(len(even))
        return [(even + np.round(steps * GOLDEN_SHARE % 1)) / 2, even + steps % 2 / (4 * len(even))]
