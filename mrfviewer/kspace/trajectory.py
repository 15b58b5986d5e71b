"""Samples off the Cartesian grid: spokes, spiral interleaves, and the transform to and from them."""

from dataclasses import dataclass
from functools import cached_property

import finufft
import numpy as np
from scipy import fft, sparse
from scipy.integrate import cumulative_trapezoid
from scipy.interpolate import CubicSpline
from scipy.sparse.linalg import LinearOperator, eigsh

from mrfviewer.kspace.operators.base import Operator
from mrfviewer.kspace.planes import white_noise

# This many evenly turned interleaves meet the Nyquist rate at the edge of k-space.
NYQUIST_INTERLEAVES = 32
# The radius grows as this power of the angle, so the centre is sampled more densely than the edge.
_SPIRAL_POWER = 2
# In cycles per pixel. At 1 mm, a clinical scanner's slew rate brings it to its largest gradient about here.
_FULL_SPEED_RADIUS = 0.25
_TOLERANCE = 1e-4
# What single precision allows, for each pixel of the longer side.
_TOLERANCE_PER_PIXEL = 1e-7


def spoke(size: int) -> np.ndarray:
    """A readout through the centre, as complex k in cycles per pixel."""
    return (np.arange(size) - size // 2) / size + 0j


def interleaf(size: int) -> np.ndarray:
    """A variable-density spiral out from the centre, as complex k in cycles per pixel, a grid step apart."""
    path = _spiral(np.linspace(0, 1, 64 * size), size)
    length = np.concatenate([[0], np.cumsum(np.abs(np.diff(path)))])
    return np.interp(np.arange(0, length[-1], 1 / size), length, path)


def timed_interleaf(size: int) -> np.ndarray:
    """The same spiral as gradients can play it, at even times: from rest, up to a grid step for each sample.

    Limits and fields of view change only the time between the samples, so a design holds on every scanner.
    """
    along = np.linspace(0, 1, 64 * size)
    velocity = np.gradient(size * _spiral(along, size), along, edge_order=2)
    bending = np.abs(np.gradient(velocity, along, edge_order=2))
    # Samples for each unit of `along`, under the slew rate's limit and under the gradient's. The larger holds.
    paces = np.sqrt(bending * _FULL_SPEED_RADIUS * size), np.abs(velocity)
    times = cumulative_trapezoid(np.linalg.norm(paces, 8, axis=0), along, initial=0)
    # Scanners take samples in fours.
    samples = 4 * int(times[-1] / 4 + 2)
    return _spiral(CubicSpline(times, along)(np.linspace(0, times[-1], samples)), size)


def _spiral(along: np.ndarray, size: int) -> np.ndarray:
    turns = _SPIRAL_POWER * size / 2 / NYQUIST_INTERLEAVES
    return 0.5 * along**_SPIRAL_POWER * np.exp(2j * np.pi * turns * along)


@dataclass(frozen=True, eq=False)
class Trajectory(Operator):
    """`k` is (shots, samples, 2): cycles per field of view along the rows and columns of images of `shape`."""

    k: np.ndarray
    shape: tuple[int, ...]

    @classmethod
    def rotated(cls, shot: np.ndarray, angles: np.ndarray, shape: tuple[int, ...]) -> "Trajectory":
        path = np.exp(1j * np.asarray(angles))[:, None] * shot
        return cls(np.stack([path.imag * shape[0], path.real * shape[1]], axis=-1), shape)

    @property
    def _tolerance(self) -> float:
        return max(_TOLERANCE, _TOLERANCE_PER_PIXEL * max(self.shape))

    @cached_property
    def _radians(self) -> np.ndarray:
        return np.ascontiguousarray((2 * np.pi * self.k / self.shape).reshape(-1, 2).T, np.float32)

    def forward(self, image: np.ndarray) -> np.ndarray:
        """The samples (..., shots, samples) of (..., rows, cols); on the grid they are those of `to_kspace`."""
        images = np.ascontiguousarray(image.reshape(-1, *self.shape) / np.sqrt(np.prod(self.shape)), np.complex64)
        samples = finufft.nufft2d2(self._radians[0], self._radians[1], images, eps=self._tolerance, nthreads=1)
        return samples.reshape(*image.shape[:-2], *self.k.shape[:2])

    def adjoint(self, samples: np.ndarray, oversize: int = 1) -> np.ndarray:
        """The images (..., rows, cols) over `oversize` fields of view."""
        flat = np.ascontiguousarray(samples.reshape(-1, self._radians.shape[1]) / np.sqrt(np.prod(self.shape)), "c8")
        shape = tuple(oversize * size for size in self.shape)
        images = finufft.nufft2d1(self._radians[0], self._radians[1], flat, shape, eps=self._tolerance, nthreads=1)
        return images.reshape(*samples.shape[:-2], *shape)

    def gridding(self) -> sparse.csr_array:
        """(samples, rows · cols): bilinear interpolation from centred Cartesian k-space."""
        at = self.k.reshape(-1, 1, 2) + np.array(self.shape) // 2
        corners = np.floor(at).astype(int) + np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
        cells = np.ravel_multi_index((corners[..., 0], corners[..., 1]), self.shape, mode="wrap")
        shares = (1 - np.abs(at - corners)).prod(axis=-1).ravel()
        starts = np.arange(0, cells.size + 1, 4)
        return sparse.csr_array((shares, cells.ravel(), starts), shape=(len(at), np.prod(self.shape)))

    @property
    def density_weights(self) -> np.ndarray:
        """(shots, samples), at most 1, which even out the samples' density (Pipe and Menon 1999)."""
        grid = self.gridding()
        weights = np.ones(grid.shape[0])
        for _ in range(8):
            weights /= grid @ (grid.T @ weights)
        return np.minimum(weights, 1).reshape(self.k.shape[:2])

    @cached_property
    def weighted(self) -> "WeightedTrajectory":
        return WeightedTrajectory(self)


class WeightedTrajectory(Operator):
    """√W X, where W evens out the samples' density. XᴴWX is a convolution, so it takes two FFTs of twice the size."""

    def __init__(self, trajectory: Trajectory) -> None:
        self._trajectory = trajectory
        self.weights = trajectory.density_weights
        spread = trajectory.adjoint(self.weights / np.sqrt(np.prod(trajectory.shape)), oversize=2)
        self._transfer = fft.fft2(fft.ifftshift(spread)).real.copy()
        # The step is stable once its largest eigenvalue is 1.
        probe = white_noise(np.random.default_rng(0), trajectory.shape)
        normal = LinearOperator((probe.size,) * 2, lambda flat: self.normal(flat.reshape(probe.shape)), dtype="c8")
        largest = float(eigsh(normal, 1, v0=probe.ravel(), ncv=12, tol=0.1, return_eigenvectors=False)[0])
        self.weights /= largest
        self._transfer /= largest

    def forward(self, values: np.ndarray) -> np.ndarray:
        return np.sqrt(self.weights) * self._trajectory.forward(values)

    def adjoint(self, values: np.ndarray) -> np.ndarray:
        return self._trajectory.adjoint(np.sqrt(self.weights) * values)

    def normal(self, values: np.ndarray) -> np.ndarray:
        rows, cols = self._trajectory.shape
        kspace = fft.fft(fft.fft(values, 2 * rows, axis=-2), 2 * cols)
        kspace *= self._transfer
        return fft.ifft(fft.ifft(kspace, overwrite_x=True)[..., :cols], axis=-2)[..., :rows, :]
