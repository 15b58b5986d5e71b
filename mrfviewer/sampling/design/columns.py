"""Information gain of Cartesian lines, from a Gaussian posterior that treats image columns as independent.

A transform along the readout splits the data term into one problem per column. The prior is split likewise:
each column gets the tridiagonal precision that the heavy-tailed prior has at a training image. Scores are exact
for that model, and a new line is a rank-2 update (its real and its imaginary part) for each virtual coil.
"""

from collections.abc import Sequence
from copy import copy

import numpy as np
from scipy import ndimage
from scipy.linalg import lapack

from mrfviewer.core.parallel import chunks
from mrfviewer.core.progress import Progress, paced, silent
from mrfviewer.kspace.coils import combined, merged, sensitivities
from mrfviewer.kspace.fourier import fourier_rows, frequencies, to_kspace
from mrfviewer.kspace.measurement import intensity_scale, noise_level
from mrfviewer.kspace.phase import smooth_phase
from mrfviewer.sampling.design.information import planned_noise

COLUMNS = 24
_VIRTUAL_COILS = 3
# The SD of differences in flat tissue, in units of bright tissue.
_FLAT = 0.007
# How much a difference across columns says about a pixel, given that the neighbour is uncertain too.
_SIDEWAYS = 0.1


def _virtual_coils(scan: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """(columns, virtual coils, rows): the mixtures of coils that see most of each column."""
    if scan.ndim == 2:
        return np.ones((len(columns), 1, len(scan)))
    maps = np.moveaxis(sensitivities(scan)[..., columns], -1, 0)
    mixtures = np.linalg.svd(maps * combined(scan).T[columns, None], full_matrices=False)[0]
    return mixtures[..., :_VIRTUAL_COILS].conj().swapaxes(1, 2) @ maps


def _columns(scan: np.ndarray, count: int, progress: Progress) -> tuple[list[np.ndarray], list[float], np.ndarray]:
    """Of `count` columns: the energy of steps down and across, and the phase; the scan's figures; virtual coils."""
    image = merged(scan)
    image = (image / intensity_scale(image)).astype(np.complex64)
    phase, roughness = smooth_phase(image)
    dephased = image * phase.conj()
    tissue = np.flatnonzero(np.abs(image).max(axis=0) > 0.25)
    chosen = tissue[((np.arange(count) + 0.5) / count * len(tissue)).astype(int)]
    energies = [ndimage.gaussian_filter(abs(np.roll(dephased, -1, axis) - dephased) ** 2, 1) for axis in (0, 1)]
    progress("Learning from the images", 0.5)
    fields = [field[:, chosen].T for field in (*energies, phase)]
    return fields, [noise_level(to_kspace(image)), roughness, len(tissue)], _virtual_coils(scan, chosen)


class ColumnModel:
    """The `ReadoutModel` of lines: its parts are columns, its views virtual coils, its values real and imaginary.

    A column is `phase` · (a + i √roughness · b), where a and b have a tridiagonal precision. `diagonal`, `links`
    (minus the off-diagonal, ending in 0) and `phase` are (columns, rows).
    """

    def __init__(self, images: Sequence[np.ndarray], count: int = COLUMNS, progress: Progress = silent) -> None:
        """Learns about `count` columns, spread over the tissue of complex `images` whose rows are phase-encoded."""
        each_image = -(-count // len(images))
        fields, figures, coils = zip(
            *(_columns(image, each_image, progress) for image in paced(images, progress)), strict=True
        )
        down, across, phase = (np.concatenate(field) for field in zip(*fields, strict=True))
        noise, self.roughness, width = np.mean(figures, axis=0)
        columns, self.size = phase.shape
        self.noise = planned_noise(noise)
        self.stands_for = width / columns
        self.views = min(each.shape[1] for each in coils)
        # Left in, noise would make flat tissue look as unpredictable as an edge.
        down, across = (np.maximum(energy - 2 * noise**2, 0) for energy in (down, across))
        self.links = 1 / (down.astype(float) + _FLAT**2)
        self.links[:, -1] = 0
        self.diagonal = self.links + np.roll(self.links, 1, axis=1) + _SIDEWAYS / (across + _FLAT**2)
        # The next scan's echo will not peak exactly where these did, so each column's is moved by up to a line.
        shifts = 2 * (np.arange(columns) * 0.618034 % 1) - 1
        self.phase = phase * np.exp(2j * np.pi / self.size * np.outer(shifts, frequencies(self.size)))
        self._seen = np.concatenate([each[:, : self.views] for each in coils]).swapaxes(0, 1) * self.phase
        self._factor = lapack.dpttrf(self.diagonal.ravel(), -self.links.ravel()[:-1])[:2]
        self._rows = fourier_rows(self.size, frequencies(self.size))
        blocks = [(view, lines) for view in range(self.views) for lines in chunks(self.size, 8)]
        self._own = np.concatenate(
            [np.einsum("lpcn,lqcn->pqcl", *self._solve(*block)) for block in paced(blocks, progress)], axis=-1
        )

    def with_roughness(self, roughness: float) -> "ColumnModel":
        model = copy(self)
        model.roughness = roughness
        return model

    def _solve(self, view: int, lines: slice) -> tuple[np.ndarray, np.ndarray]:
        """The parts of the lines' encodings (lines, 2, columns, rows), and the covariance times them."""
        encoding = self._rows[lines, None] * self._seen[view]
        parts = np.stack([encoding.real, encoding.imag], axis=1)
        solved = lapack.dpttrs(*self._factor, parts.reshape(2 * len(parts), -1).T)[0]
        return parts, solved.T.reshape(parts.shape)

    def variances(self) -> np.ndarray:
        (real, cross), (_, imag) = self._own
        return np.stack([real + self.roughness * imag, imag + self.roughness * real, (1 - self.roughness) * cross])

    def covariances(self, index: int) -> np.ndarray:
        view, line = divmod(index, self.size)
        real, imag = self._solve(view, slice(line, line + 1))[1][0]
        with_image = np.stack([real - 1j * self.roughness * imag, imag + 1j * self.roughness * real], axis=1)
        kspace = to_kspace(with_image[:, :, None] * self._seen.swapaxes(0, 1)[:, None], (-1,))
        return np.ascontiguousarray(kspace).view(float).reshape(len(kspace), 2, -1)
