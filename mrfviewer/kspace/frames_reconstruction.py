"""All frames of a slice reconstructed together, with draws of the reconstruction's own error.

Each voxel mixes the curves of a basis. The steps between neighbours' coefficients are Gaussian, with one covariance
for the slice and a scale for each place, so that edges are kept where all frames agree on them. Both are learnt from
the sampled data, by EM. A draw of the error solves the same equations for random data (Papandreou and Yuille 2010).
"""

from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage
from scipy.sparse.linalg import LinearOperator, cg

from mrfviewer.kspace.frames import NOISE_POWER, FrameSampling, differences, differences_adjoint, shared_lines

_ROUNDS, _ITERATIONS = 6, 8
# Only the strongest curves are measured well enough to say where the edges are.
_EDGE_CURVES = 4
# As a share of the mean scale. With less, an empty field slows the solver, whose errors then come out too small.
_LEAST_SCALE = 0.12
_PLANE = (0, 2)


class FrameReconstruction(NamedTuple):
    """`images` (rows, frames, cols), and `errors` (draws, rows, rank, cols), as coefficients in the basis.

    The errors are what the missing samples add to the noise of a fully sampled scan.
    """

    images: np.ndarray
    errors: np.ndarray


def reconstruct_frames(
    kspace: np.ndarray, lines: np.ndarray, basis: np.ndarray, draws: int, seed: int = 0
) -> FrameReconstruction:
    """From the `lines` (frames, rows) of centred `kspace` (rows, frames, cols), whose noise SD is 1 in each part.

    The result keeps those samples as they were measured, and reads no others.
    """
    sampling, random = FrameSampling(fft.ifftshift(lines, 1), basis), np.random.default_rng(seed)
    kspace = fft.ifftshift(kspace, _PLANE).astype(np.complex64, copy=False)
    normal, data = sampling.normal().astype(complex) / NOISE_POWER, sampling.adjoint(kspace) / NOISE_POWER
    rows, rank, cols = data.shape
    roughness = _step_power(rows)[:, None, None] + _step_power(cols)
    shared = shared_lines(sampling.lines)
    covariance = _covariance(data[shared] * NOISE_POWER * np.sqrt(roughness[shared])) / 4
    scales, mean = np.ones((rows, 1, cols), np.float32), None
    for _ in range(_ROUNDS):
        posterior = _Posterior(normal, covariance, scales, roughness)
        mean = posterior.mean(data, mean)
        steps = differences(_to_image(mean + posterior.error(random)))
        # There are two steps to a voxel, but only one degree of freedom.
        covariance = 2 * _covariance(steps / np.sqrt(scales))
        strongest = np.linalg.inv(_root(covariance))[-_EDGE_CURVES:].astype(np.complex64)
        scales = np.square(np.abs(strongest @ steps)).sum(axis=0).mean(axis=1, keepdims=True)
        scales = ndimage.gaussian_filter(scales, (0.6, 0, 0.6), mode="wrap")
        scales += _LEAST_SCALE * scales.mean()
    posterior = _Posterior(normal, covariance, scales, roughness)
    filled = np.where(sampling.lines.T[:, :, None], kspace, basis @ posterior.mean(data, mean))
    missing = np.sqrt(1 - sampling.lines.mean(axis=0, dtype=np.float32))[:, None, None]
    errors = np.array([_to_image(missing * posterior.error(random)) for _ in range(draws)], np.complex64)
    return FrameReconstruction(
        fft.fftshift(_to_image(filled), _PLANE), fft.fftshift(errors.reshape(draws, rows, rank, cols), (1, 3))
    )


class _Posterior:
    """The Gaussian over the coefficients' k-space.

    It is solved in coordinates that whiten the prior and make each row's data term diagonal. Were the scales all
    alike, the whole system would then be diagonal; that is the preconditioner.
    """

    def __init__(self, normal: np.ndarray, covariance: np.ndarray, scales: np.ndarray, roughness: np.ndarray) -> None:
        root = _root(covariance)
        precisions, turns = np.linalg.eigh(root.conj().T @ normal @ root)
        self._precisions = np.maximum(precisions, 0).astype(np.float32)[:, :, None]
        self._root, self._turns = root.astype(np.complex64), turns.astype(np.complex64)
        self._back = np.ascontiguousarray(self._turns.conj().mT)
        self._weights = 1 / scales
        # The ridge holds the image's mean, which steps do not see, if the centre is not sampled.
        self._precisions += np.float32(1e-5)
        self._inverse = 1 / (self._precisions + self._weights.mean() * roughness)

    def mean(self, data: np.ndarray, start: np.ndarray | None) -> np.ndarray:
        right = self._back @ (self._root.conj().T @ data)
        guess = right * self._inverse if start is None else self._back @ (np.linalg.inv(self._root) @ start)
        return self._solve(right, guess)

    def error(self, random: np.random.Generator) -> np.ndarray:
        noise = random.standard_normal((3, *self._inverse.shape, 2), np.float32).view(np.complex64)[..., 0]
        noise *= np.float32(np.sqrt(0.5))
        right = np.sqrt(self._precisions) * noise[0] + self._from_steps(noise[1:] * np.sqrt(self._weights))
        return self._solve(right, right * self._inverse)

    def _from_steps(self, steps: np.ndarray) -> np.ndarray:
        return self._back @ fft.fft2(differences_adjoint(steps), axes=_PLANE, norm="ortho", overwrite_x=True)

    def _apply(self, values: np.ndarray) -> np.ndarray:
        values = values.reshape(self._inverse.shape)
        steps = differences(_to_image(self._turns @ values))
        steps *= self._weights
        return (self._from_steps(steps) + self._precisions * values).ravel()

    def _solve(self, right: np.ndarray, guess: np.ndarray) -> np.ndarray:
        system, preconditioner = (
            LinearOperator((right.size,) * 2, each, dtype=np.complex64)
            for each in (self._apply, lambda values: values * self._inverse.ravel())
        )
        found, _ = cg(system, right.ravel(), guess.ravel(), rtol=1e-12, maxiter=_ITERATIONS, M=preconditioner)
        return self._root @ (self._turns @ found.reshape(right.shape))


def _to_image(kspace: np.ndarray) -> np.ndarray:
    return fft.ifft2(kspace, axes=_PLANE, norm="ortho")


def _step_power(size: int) -> np.ndarray:
    """What taking a step to the next voxel does to the power at each frequency."""
    return (4 * np.sin(np.pi * fft.fftfreq(size)) ** 2).astype(np.float32)


def _covariance(values: np.ndarray) -> np.ndarray:
    """Between the coefficients of `values` (..., rank, cols)."""
    rank, cols = values.shape[-2:]
    return (values @ values.conj().mT).reshape(-1, rank, rank).mean(axis=0, dtype=complex) / cols


def _root(covariance: np.ndarray) -> np.ndarray:
    """A square root whose columns grow in size."""
    powers, directions = np.linalg.eigh(covariance)
    return directions * np.sqrt(np.maximum(powers, 1e-3))
