"""A series sampled with its own phase-encode lines in each frame, and the few curves that its voxels mix."""

from dataclasses import dataclass

import numpy as np

from mrfviewer.core.errors import InputError

MAX_RANK = 14
# k-space is given in units that make the noise SD 1 in its real and its imaginary part.
NOISE_POWER = 2


@dataclass(frozen=True, eq=False)
class FrameSampling:
    """Takes the k-space (rows, rank, cols) of coefficients in `basis` (frames, rank) to (rows, frames, cols).

    `lines` (frames, rows) says which rows each frame samples; the others come out as zero.
    """

    lines: np.ndarray
    basis: np.ndarray

    def forward(self, coefficients: np.ndarray) -> np.ndarray:
        return self._seen() @ coefficients

    def adjoint(self, kspace: np.ndarray) -> np.ndarray:
        return self.basis.conj().T @ np.where(self.lines.T[:, :, None], kspace, 0)

    def normal(self) -> np.ndarray:
        """The adjoint times the operator: one matrix (rank, rank) for each row (Tamir et al. 2017)."""
        return self.basis.conj().T @ self._seen()

    def _seen(self) -> np.ndarray:
        return self.lines.T[:, :, None] * self.basis


def shared_lines(lines: np.ndarray) -> np.ndarray:
    """The rows that every frame samples. The curves are learnt from them."""
    if not len(shared := np.flatnonzero(lines.all(axis=0))):
        raise InputError("The masks have no line in common; at least one, near the centre, must be in every frame.")
    return shared


def scaled_lines(lines: np.ndarray, rows: int) -> np.ndarray:
    """Boolean `lines` for another number of rows, just as dense in each part of k-space."""
    before = np.interp(np.linspace(0, len(lines), rows + 1), np.arange(len(lines) + 1), [0, *np.cumsum(lines)])
    return np.diff(np.floor(before * rows / len(lines) + 0.501)) > 0


def signal_basis(kspace: np.ndarray) -> np.ndarray:
    """The orthonormal curves (frames, rank) that stand above the noise, whose SD is 1 in each part.

    `kspace` (..., frames, cols) holds rows that are sampled in every frame.
    """
    samples = np.moveaxis(kspace, -2, 0).reshape(kspace.shape[-2], -1).astype(complex)
    powers, curves = np.linalg.eigh(samples @ samples.conj().T / samples.shape[1])
    # The largest eigenvalue of noise alone (Marchenko and Pastur 1967).
    edge = NOISE_POWER * (1 + np.sqrt(samples.shape[0] / samples.shape[1])) ** 2
    rank = np.clip(np.count_nonzero(powers > edge), 1, MAX_RANK)
    return curves[:, ::-1][:, :rank].astype(np.complex64)


def differences(images: np.ndarray) -> np.ndarray:
    """Periodic steps (2, rows, rank, cols) to the next row and the next column."""
    steps = np.stack([np.roll(images, -1, 0), np.roll(images, -1, 2)])
    steps -= images
    return steps


def differences_adjoint(steps: np.ndarray) -> np.ndarray:
    images = np.roll(steps[0], 1, 0)
    images += np.roll(steps[1], 1, 2)
    images -= steps[0]
    images -= steps[1]
    return images
