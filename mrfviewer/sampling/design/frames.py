"""The phase-encode lines of all frames, chosen together.

A training scan gives the covariance, between frames, of each row of k-space. Each frame in turn then takes the line
that most lowers the expected error, given all that the other frames have taken (a greedy A-optimal design).
"""

from math import ceil

import numpy as np

from mrfviewer.core.progress import Progress, silent
from mrfviewer.kspace.lines import centre_out, check_budget
from mrfviewer.kspace.subspace.channels import NOISE_POWER
from mrfviewer.kspace.subspace.curves import signal_basis

# The lines that all frames share give the reconstruction at least this many curves to learn from, for each frame.
_CURVES_PER_FRAME = 4
# Signal below the training scan's noise cannot be measured, so every curve is given at least this power.
_LEAST_POWER = NOISE_POWER / 4


def design_frames(kspace: np.ndarray, budget: int, progress: Progress = silent) -> np.ndarray:
    """`budget` lines in each frame, as a boolean (frames, rows).

    `kspace` (slices, rows, frames, cols) is centred and fully sampled, with a noise SD of 1 in each part.
    """
    slices, rows, frames, cols = kspace.shape
    check_budget(budget, rows)
    shared = centre_out(rows)[: min(max(ceil(_CURVES_PER_FRAME * frames / (slices * cols)), 2), (budget + 1) // 2)]
    basis = signal_basis(kspace[:, shared])
    posterior = _row_covariances(basis.conj().T @ kspace)
    lines = np.zeros((frames, rows), bool)

    def change(frame: int, row: int, sign: int) -> None:
        """Add a sample, or with a sign of -1 take it back."""
        along = posterior[row] @ basis[frame].conj()
        posterior[row] -= np.outer(along, along.conj()) / ((along @ basis[frame]).real + sign * NOISE_POWER)
        lines[frame, row] = sign > 0

    def add_best(frame: int) -> None:
        along = (posterior.reshape(-1, basis.shape[1]) @ basis[frame].conj()).reshape(rows, -1)
        gains = np.vecdot(along, along).real / ((along @ basis[frame]).real + NOISE_POWER)
        change(frame, int(np.where(lines[frame], -np.inf, gains).argmax()), 1)

    for frame in range(frames):
        for row in shared:
            change(frame, row, 1)
    random = np.random.default_rng(0)
    free = budget - len(shared)
    for step in range(free):
        progress("Designing the masks", step / free / 2)
        for frame in random.permutation(frames):
            add_best(frame)
    # Early choices were made in ignorance of later ones, so each is made again.
    chosen = np.nonzero(lines & ~np.isin(np.arange(rows), shared))[1].reshape(frames, free)
    for step, column in enumerate(random.permuted(chosen, axis=1).T):
        progress("Designing the masks", (1 + step / free) / 2)
        for frame in random.permutation(frames):
            change(frame, column[frame], -1)
            add_best(frame)
    return lines


def _row_covariances(coefficients: np.ndarray) -> np.ndarray:
    """The signal's covariance (rows, rank, rank), from noisy `coefficients` (slices, rows, rank, cols)."""
    _, rows, _, cols = coefficients.shape
    covariances = (coefficients @ coefficients.conj().mT).mean(axis=0, dtype=complex) / cols
    # Pooled with its neighbours and its mirror image, a row says what scans of this kind hold, not just this one.
    covariances = (covariances + covariances[(2 * (rows // 2) - np.arange(rows)) % rows]) / 2
    covariances = (np.roll(covariances, 1, 0) + 2 * covariances + np.roll(covariances, -1, 0)) / 4
    powers, directions = np.linalg.eigh(covariances)
    return (directions * np.maximum(powers - NOISE_POWER, _LEAST_POWER)[:, None]) @ directions.conj().mT
