"""The phase-encode lines of all frames, chosen together.

A training scan gives the covariance, between frames, of each row of k-space. Each frame in turn then takes the line
that most lowers the expected error, given all that the other frames have taken (a greedy A-optimal design).
"""

import numpy as np

from mrfviewer.core.progress import Progress, silent
from mrfviewer.kspace.fourier import frequencies
from mrfviewer.kspace.frames import signal_basis
from mrfviewer.kspace.lines import centre_out, check_budget

_SHARED_LINES = 3
# Along the readout, signal falls by orders of magnitude; each of these bands has a covariance of its own.
_BANDS = (0.06, 0.2, 0.5)


def design_frames(
    kspace: np.ndarray, budget: int, readouts: np.ndarray | None = None, progress: Progress = silent
) -> np.ndarray:
    """`budget` lines in each frame, as a boolean (frames, rows).

    `kspace` (slices, rows, frames, cols) is centred and fully sampled, with a noise SD of 1 in each part. The error
    that counts is that of the sums over frames which `readouts` (count, frames) weigh; without them, the images'.
    """
    _, rows, frames, _ = kspace.shape
    check_budget(budget, rows)
    shared = centre_out(rows)[: min(_SHARED_LINES, (budget + 1) // 2)]
    basis = signal_basis(kspace[:, shared])
    posterior, shares = _row_covariances(basis.conj().T @ kspace)
    readouts = np.eye(basis.shape[1]) if readouts is None else readouts @ basis
    lines = np.zeros((frames, rows), bool)

    def change(frame: int, row: int, sign: int) -> None:
        """Add a sample, or with a sign of -1 take it back."""
        along = posterior[row] @ basis[frame].conj()
        posterior[row] -= along[:, :, None] * (along.conj() / (along @ basis[frame] + 2 * sign).real[:, None])[:, None]
        lines[frame, row] = sign > 0

    def add_best(frame: int) -> None:
        along = (posterior.reshape(-1, basis.shape[1]) @ basis[frame].conj()).reshape(-1, basis.shape[1])
        gains = np.square(np.abs(along @ readouts.T)).sum(axis=1) / ((along @ basis[frame]).real + 2)
        change(frame, int(np.where(lines[frame], -1, gains.reshape(rows, -1) @ shares).argmax()), 1)

    for frame in range(frames):
        for row in shared:
            change(frame, row, 1)
    random, free = np.random.default_rng(0), budget - len(shared)
    chosen = np.zeros((frames, rows), bool)
    for step in range(2 * free):
        progress("Designing the masks", step / (2 * free))
        if step == free:
            chosen = lines.copy()
            chosen[:, shared] = False
        for frame in random.permutation(frames):
            # Early choices were made in ignorance of later ones, so each is made again.
            if step >= free:
                row = random.choice(np.flatnonzero(chosen[frame]))
                chosen[frame, row] = False
                change(frame, row, -1)
            add_best(frame)
    return lines


def _row_covariances(coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The signal's covariance (rows, bands, rank, rank), and each band's share of the columns."""
    slices, rows, rank, cols = coefficients.shape
    band_of = np.digitize(np.abs(frequencies(cols)) / (cols / 2), _BANDS)
    bands, counts = np.unique(band_of, return_counts=True)
    parts = (coefficients[..., band_of == band].astype(complex) for band in bands)
    covariances = np.stack([(part @ part.conj().mT).sum(axis=0) / (slices * part.shape[-1]) for part in parts], axis=1)
    # Pooled with its neighbours and its mirror image, a row says what scans of this kind hold, not just this one.
    covariances = (covariances + covariances[(2 * (rows // 2) - np.arange(rows)) % rows]) / 2
    covariances = (np.roll(covariances, 1, 0) + 2 * covariances + np.roll(covariances, -1, 0)) / 4
    powers, directions = np.linalg.eigh(covariances)
    return (directions * np.maximum(powers - 2, 0.05)[..., None, :]) @ directions.conj().mT, counts / cols
