"""The posterior of a slice's coefficients, under a spatial prior that is learnt from the same data.

The steps between neighbouring voxels' coefficients are Gaussian, with one covariance for the slice and a scale for each
step, so that edges are kept where the curves agree on them. Both are learnt by EM, in turns with the solution.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from scipy import fft

from mrfviewer.core.jit import kernel
from mrfviewer.kspace.planes import white_noise
from mrfviewer.kspace.solvers import conjugate_gradients, take_steps
from mrfviewer.kspace.subspace.channels import NOISE_POWER
from mrfviewer.kspace.subspace.encoding import Encoding, mixed

# Only the strongest curves are measured well enough to say where the edges are.
_EDGE_CURVES = 3
# As a share of the usual scale in tissue. With less, an empty field slows the solver.
_LEAST_SCALE = 0.12
# How far EM's step is lengthened towards MacKay's, which would let a weak curve's variance collapse.
_HASTE = 0.9
_MOST_STEPS = 20
# A solution stands once further steps would lower χ² by less than this for each unknown.
_SETTLED = 0.03
# Or, where there is hardly any noise, by less than this share of the signal's energy.
_PRECISION = 5e-6
# The variance of the tissue within a voxel, as a share of that of the steps to its neighbours.
_WITHIN_VOXEL = 0.06
# A prior that is learnt from the samples is too sure of the lines between them, by this share of the variance.
_FILLING_ERROR = 0.4
# The weakest curves err by more than a Gaussian says, where tissues mix. No SD is below this share of the largest.
_LEAST_SD = 0.4
# Variances are tabulated over these scales, as means over this many frequencies.
_SCALES = np.geomspace(1e-2, 1e4, 19)
_FREQUENCIES = 1024


class CoefficientPosterior:
    """`mean` is (sets, rank, x, y). It starts from a plain inverse of `data`, Xᴴy."""

    def __init__(self, encoding: Encoding, data: np.ndarray) -> None:
        self._encoding = encoding
        self.mean = encoding.roughly_inverted(data)
        self._unexplained = data - encoding.normal(self.mean)
        self._settled = max(_SETTLED * data[0].size, _PRECISION * abs(np.vdot(self.mean, data)))
        brightness = np.linalg.norm(self.mean, axis=1)
        self._tissue = brightness >= 0.25 * np.quantile(brightness[0, ::2, ::2], 0.98)
        self._scales = np.ones((2, *brightness.shape), np.float32)
        self._prior = _WhitenedPrior(encoding, self._covariance(_steps(self.mean)), 1.0)

    def improve(self, rounds: int) -> Iterator[float]:
        """Solve, and between solutions learn the prior again. Yields the share that is done after every step."""
        for done in range(rounds):
            if done:
                self._learn()
            right = self._unexplained - self._times_prior(self.mean)
            change = np.zeros_like(right)
            for residual in self._solving(right, change):
                right = residual
                yield done / rounds
            self.mean += change
            self._unexplained = right + self._times_prior(self.mean)

    def sds(self, of_voxel_means: bool) -> np.ndarray:
        """(rank, x, y): of each part of the first set, as if the scales about each voxel were the same everywhere.

        The mean over a voxel is less noisy than a point, but does not stand for all of the tissue within it.
        """
        touching = [each + np.roll(each, 1, axis) for axis, each in enumerate(1 / self._scales[:, 0])]
        scales = 4 / (touching[0] + touching[1])
        if of_voxel_means:
            variances = self._prior.variances(scales, voxel_response(scales.shape) ** 2) + _WITHIN_VOXEL * scales
        else:
            missing = np.maximum(1 - self._encoding.coverage, 0)
            variances = self._prior.variances(scales, 1 + _FILLING_ERROR * missing)
        sds = np.sqrt(np.tensordot(np.square(np.abs(self._prior.root)) / 2, variances, 1), dtype=np.float32)
        return np.maximum(sds, _LEAST_SD * sds.max(axis=0))

    def drawn_error(self, random: np.random.Generator) -> np.ndarray:
        """Solves the same equations for random data (Papandreou and Yuille 2010)."""
        steps = white_noise(random, (2, *self.mean.shape)) * np.sqrt(NOISE_POWER / self._scales[:, :, None])
        spread = np.roll(steps[0], 1, -2) + np.roll(steps[1], 1, -1) - steps.sum(axis=0)
        right = self._encoding.noise_image(random) + mixed(self._prior.whitening.conj().T, spread)
        error = np.zeros_like(self.mean)
        take_steps(self._solving(right, error), _MOST_STEPS)
        return error

    def _solving(self, right: np.ndarray, solution: np.ndarray) -> Iterator[np.ndarray]:
        """Yields each step's residual."""

        def times_precision(values: np.ndarray) -> np.ndarray:
            return self._encoding.normal(values) + self._times_prior(values)

        steps = conjugate_gradients(times_precision, right, solution, 1e-6, self._prior.roughly_solved)
        last_gain = 0.0
        for step in islice(steps, _MOST_STEPS):
            yield step.residual
            # The gains of the steps to come fall off about as the last did, which gives their sum.
            if step.gain**2 < self._settled * max(last_gain - step.gain, 0.05 * last_gain):
                return
            last_gain = step.gain

    def _times_prior(self, values: np.ndarray) -> np.ndarray:
        """The prior's precision times `values`, in the units of XᴴX."""
        rough = np.empty_like(values)
        _weighted_laplacian(values, 1 / self._scales, rough)
        return mixed(self._prior.precision, rough)

    def _covariance(self, steps: np.ndarray) -> np.ndarray:
        """Between the coefficients of `steps` (2, sets, rank, x, y) in tissue, over their scales."""
        weighted = steps * np.sqrt(self._tissue / self._scales)[:, :, None]
        table = weighted.reshape(-1, steps.shape[2], self._tissue[0].size)
        covariance = (table @ table.conj().mT).sum(axis=0, dtype=complex) / np.count_nonzero(self._tissue)
        # There are two steps to a voxel, but only one degree of freedom, so their variances are summed.
        return covariance.real if self._encoding.has_real_curves else covariance

    def _learn(self) -> None:
        """One step of EM. A step's expected square is that of its mean, plus its variance."""
        old = self._prior
        steps = _steps(self.mean)
        variances = old.variances(self._scales, old.roughness / 2)
        unseen = 2 * (variances[:, :, self._tissue] / self._scales[:, self._tissue]).mean(axis=(1, 2))
        # Dividing by the share that the data shows reaches EM's answer in fewer rounds (MacKay 1992).
        hastened = _HASTE * np.minimum(unseen, 1)
        scaling = old.root / np.sqrt(1 - hastened) @ old.whitening
        covariance = self._covariance(steps) + (old.root * (unseen - hastened)) @ old.root.conj().T
        covariance = scaling @ covariance @ scaling.conj().T
        strongest = np.linalg.inv(_root(covariance))[-_EDGE_CURVES:]
        squares = np.square(np.abs(mixed(strongest, steps))).sum(axis=2)
        squares += np.tensordot(np.square(np.abs(strongest @ old.root)).sum(axis=0).astype(np.float32), variances, 1)
        scales = 2 * squares / len(strongest)
        usual = float(np.median(scales[:, self._tissue]))
        self._scales = scales + np.float32(_LEAST_SCALE * usual)
        self._prior = _WhitenedPrior(self._encoding, covariance, usual)


class _WhitenedPrior:
    """Coordinates in which the steps' covariance is the identity, and the data's precision at each frequency diagonal.

    Were all scales the `usual` one, the whole system would be diagonal in them; that is the preconditioner.
    """

    def __init__(self, encoding: Encoding, covariance: np.ndarray, usual: float) -> None:
        self.root = _root(covariance)
        self.whitening = np.linalg.inv(self.root)
        self.precision = NOISE_POWER * self.whitening.conj().T @ self.whitening
        self._encoding = encoding
        gains, self._turns = np.linalg.eigh(self.root.conj().T @ encoding.blurred_gram @ self.root / NOISE_POWER)
        self._gains = np.maximum(gains, 0).astype(np.float32)
        self.roughness = np.add.outer(*(4 * np.sin(np.pi * fft.fftfreq(size)) ** 2 for size in encoding.shape))
        self._to_diagonal = (self.root @ self._turns).conj().mT
        diagonal = self._gains.transpose(2, 0, 1) * encoding.blurred_density + self.roughness / usual
        # The ridge holds the image's mean, which steps do not see, if the centre is not sampled.
        self._inverse = (1 / NOISE_POWER / (diagonal + 1e-4 / usual)).astype(np.float32)

    def roughly_solved(self, right: np.ndarray) -> np.ndarray:
        spectra = self._encoding.mixed_by_line(self._to_diagonal, fft.fft2(right))
        spectra *= self._inverse
        return fft.ifft2(self._encoding.mixed_by_line(self._to_diagonal.conj().mT, spectra), overwrite_x=True)

    def variances(self, scales: np.ndarray, emphasis: np.ndarray) -> np.ndarray:
        """(rank, *scales.shape): those of whitened coefficients, under a filter of power `emphasis` (x, y)."""
        shape = self._encoding.shape
        # A lattice that covers k-space evenly.
        order = np.arange(_FREQUENCIES) + 0.5
        places = (order / _FREQUENCIES * shape[0]).astype(int), (order * 0.618034 % 1 * shape[1]).astype(int)
        gains = np.broadcast_to(self._gains, (*shape, len(self.root)))[places] * self._encoding.density[places][:, None]
        shares = np.square(np.abs(np.broadcast_to(self._turns, (*shape, *self.root.shape))[places]))
        roughness = self.roughness[places][:, None, None]
        spectra = shares @ (1 / (gains[:, :, None] + (roughness + 1e-4) / _SCALES))
        table = (spectra * emphasis[places][:, None, None]).mean(axis=0).astype(np.float32)
        at = np.log(scales / _SCALES[0], dtype=np.float32) / np.float32(np.log(_SCALES[1] / _SCALES[0]))
        at = np.clip(at, 0, len(_SCALES) - 1.001)
        below = at.astype(np.intp)
        return table.take(below, axis=1) + np.diff(table).take(below, axis=1) * (at - np.floor(at))


def voxel_response(shape: tuple[int, ...]) -> np.ndarray:
    """What the mean over a voxel keeps of each frequency, in the order of an FFT."""
    return np.outer(*(np.sinc(fft.fftfreq(size)) for size in shape)).astype(np.float32)


def _steps(images: np.ndarray) -> np.ndarray:
    """(2, ...): to the next row and to the next column, round the edges too."""
    steps = np.stack([np.roll(images, -1, -2), np.roll(images, -1, -1)])
    steps -= images
    return steps


@kernel
def _weighted_laplacian(images: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """out ← the adjoint of `_steps`, on the steps of `images` times their `weights` (2, sets, x, y)."""
    sets, rank, rows, cols = images.shape
    for each in range(sets):
        down, across = weights[0, each], weights[1, each]
        for curve in range(rank):
            image = images[each, curve]
            for row in range(rows):
                below = (row + 1) % rows
                for col in range(cols):
                    right = col + 1 if col + 1 < cols else 0
                    here = image[row, col]
                    out[each, curve, row, col] = (
                        down[row, col] * (here - image[below, col])
                        + down[row - 1, col] * (here - image[row - 1, col])
                        + across[row, col] * (here - image[row, right])
                        + across[row, col - 1] * (here - image[row, col - 1])
                    )


def _root(covariance: np.ndarray) -> np.ndarray:
    """A square root whose columns are orthogonal, and grow in size."""
    powers, directions = np.linalg.eigh(covariance)
    return directions * np.sqrt(np.maximum(powers, max(1e-3, 1e-7 * powers[-1])))
