"""Information gain of Cartesian lines, from a Gaussian posterior that treats image columns as independent.

A transform along the readout splits the data term into one problem per column. The prior is split likewise:
each column gets the tridiagonal precision that the heavy-tailed prior has at a training image. Scores are exact
for that model, and a new line is a rank-2 update (its real and its imaginary part).
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.linalg import lapack

from mrfviewer.core.parallel import chunks
from mrfviewer.kspace.fourier import fourier_rows, frequencies, to_kspace
from mrfviewer.kspace.measurement import intensity_scale, noise_level
from mrfviewer.kspace.phase import smooth_phase

COLUMNS = 24
# In units of bright tissue: the SD of differences in flat tissue, and the least noise that is planned for.
_FLAT, _LEAST_NOISE = 0.007, 0.01
# How much a difference across columns says about a pixel, given that the neighbour is uncertain too.
_SIDEWAYS = 0.1
# Planning for all of the measured noise crowds the lines into the centre, and raises the error.
_NOISE_SHARE = 0.4


@dataclass(frozen=True, eq=False)
class Columns:
    """Training columns. Each is `phase` · (a + i √roughness · b), where a and b have a tridiagonal precision.

    `diagonal`, `links` (minus the off-diagonal, ending in 0) and `phase` are (columns, rows). One column
    `stands_for` that many of an image's.
    """

    diagonal: np.ndarray
    links: np.ndarray
    phase: np.ndarray
    noise: float
    roughness: float
    stands_for: float


def training_columns(images: Sequence[np.ndarray], count: int = COLUMNS) -> Columns:
    """About `count` columns spread over the tissue of complex `images`, whose rows are phase-encoded."""
    each = -(-count // len(images))
    fields, figures = [], []
    for image in images:
        image = (image / intensity_scale(image)).astype(np.complex64)
        phase, roughness = smooth_phase(image)
        turned = image * phase.conj()
        tissue = np.flatnonzero(np.abs(image).max(axis=0) > 0.25)
        chosen = tissue[((np.arange(each) + 0.5) / each * len(tissue)).astype(int)]
        energies = [ndimage.gaussian_filter(abs(np.roll(turned, -1, axis) - turned) ** 2, 1) for axis in (0, 1)]
        fields.append([field[:, chosen].T for field in (*energies, phase)])
        figures.append([noise_level(to_kspace(image), np.ones(image.shape, bool)), roughness, len(tissue)])
    down, across, phase = (np.concatenate(field) for field in zip(*fields, strict=True))
    noise, roughness, width = np.mean(figures, axis=0)
    # Left in, noise would make flat tissue look as unpredictable as an edge.
    down, across = (np.maximum(energy - 2 * noise**2, 0) for energy in (down, across))
    links = 1 / (down.astype(float) + _FLAT**2)
    links[:, -1] = 0
    diagonal = links + np.roll(links, 1, axis=1) + _SIDEWAYS / (across + _FLAT**2)
    # The next scan's echo will not peak exactly where these did, so each column's is moved by up to a line.
    shifts = 2 * (np.arange(len(phase)) * 0.618034 % 1) - 1
    phase = phase * np.exp(2j * np.pi / phase.shape[1] * np.outer(shifts, frequencies(phase.shape[1])))
    return Columns(diagonal, links, phase, max(_NOISE_SHARE * noise, _LEAST_NOISE), roughness, width / len(phase))


class ColumnPrior:
    """The prior covariance between the lines of k-space, in every training column."""

    def __init__(self, columns: Columns) -> None:
        self.columns = columns
        self.size = columns.phase.shape[1]
        self._factor = lapack.dpttrf(columns.diagonal.ravel(), -columns.links.ravel()[:-1])[:2]
        self._rows = fourier_rows(self.size, frequencies(self.size))
        own = [np.einsum("lpcn,lqcn->pqcl", *self._solve(lines)) for lines in chunks(self.size, 8)]
        self._own = np.concatenate(own, axis=-1)

    def _solve(self, lines: slice) -> tuple[np.ndarray, np.ndarray]:
        """The parts of the lines' encodings (lines, 2, columns, rows), and the covariance times them."""
        encoding = self._rows[lines, None] * self.columns.phase
        parts = np.stack([encoding.real, encoding.imag], axis=1)
        solved = lapack.dpttrs(*self._factor, parts.reshape(2 * len(parts), -1).T)[0]
        return parts, solved.T.reshape(parts.shape)

    def variances(self, roughness: float) -> np.ndarray:
        """(3, columns, lines): the variances of a line's real and imaginary parts, and their covariance."""
        (real, cross), (_, imag) = self._own
        return np.stack([real + roughness * imag, imag + roughness * real, (1 - roughness) * cross])

    def covariances(self, line: int, roughness: float) -> np.ndarray:
        """(columns, 2, 2 · lines): of the two parts of `line` with those of every line."""
        real, imag = self._solve(slice(line, line + 1))[1][0]
        with_image = np.stack([real - 1j * roughness * imag, imag + 1j * roughness * real], axis=1)
        return np.ascontiguousarray(to_kspace(with_image * self.columns.phase[:, None], (-1,))).view(float)


class ColumnPosterior:
    """The prior, given the `lines` added so far; kept as the prior covariance minus FᵀF."""

    def __init__(self, prior: ColumnPrior, roughness: float, lines: Iterable[int] = ()) -> None:
        self.lines: list[int] = []
        self._prior, self._roughness = prior, roughness
        self._noise_variance = prior.columns.noise**2 / 2
        self._variances = prior.variances(roughness)
        self._factor = np.empty((len(prior.columns.phase), 2 * prior.size, 2 * prior.size), np.float32)
        for line in lines:
            self.add(line)

    def add(self, line: int) -> None:
        done = 2 * len(self.lines)
        earlier = self._factor[:, :done]
        rows = self._prior.covariances(line, self._roughness)
        rows -= np.ascontiguousarray(earlier[:, :, 2 * line : 2 * line + 2].swapaxes(1, 2)) @ earlier
        first, second = rows[:, 0], rows[:, 1]
        first /= np.sqrt(np.maximum(first[:, [2 * line]], 0) + self._noise_variance)
        second -= first[:, [2 * line + 1]] * first
        second /= np.sqrt(np.maximum(second[:, [2 * line + 1]], 0) + self._noise_variance)
        self._factor[:, done : done + 2] = rows
        real, imag = rows[..., ::2], rows[..., 1::2]
        for variance, pair in zip(self._variances, ((real, real), (imag, imag), (real, imag)), strict=True):
            variance -= np.einsum("cpl,cpl->cl", *pair)
        self.lines.append(line)

    def line_variances(self) -> np.ndarray:
        """The variance of each line's measurement, summed over the training columns."""
        return (np.maximum(self._variances[0] + self._variances[1], 0) + 2 * self._noise_variance).sum(axis=0)

    def gains(self) -> np.ndarray:
        """Each line's information gain ½ log det(I + X₊A⁻¹X₊ᵀ/σ²), in bits per image; NaN where sampled."""
        real, imag, cross = self._variances / self._noise_variance
        determinant = np.maximum((1 + real) * (1 + imag) - cross**2, 1)
        gains = np.log2(determinant).sum(axis=0) / 2 * self._prior.columns.stands_for
        gains[self.lines] = np.nan
        return gains
