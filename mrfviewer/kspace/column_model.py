"""Information gain of Cartesian lines, from a Gaussian posterior that treats image columns as independent.

A transform along the readout splits the data term into one problem per column. The prior is split likewise:
each column gets the tridiagonal precision that the heavy-tailed prior has at a training image. Scores are exact
for that model, and a new line is a rank-2 update (its real and its imaginary part) for each virtual coil.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import ndimage
from scipy.linalg import lapack

from mrfviewer.core.parallel import chunks
from mrfviewer.kspace.coils import combined, merged, sensitivities
from mrfviewer.kspace.fourier import fourier_rows, frequencies, to_kspace
from mrfviewer.kspace.measurement import intensity_scale, noise_level
from mrfviewer.kspace.phase import smooth_phase

COLUMNS = 24
_VIRTUAL_COILS = 3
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
    `stands_for` that many of an image's. `coils` (virtual coils, columns, rows) are the sensitivities that see it.
    """

    diagonal: np.ndarray
    links: np.ndarray
    phase: np.ndarray
    noise: float
    roughness: float
    stands_for: float
    coils: np.ndarray


def _planned(noise: float) -> float:
    return max(_NOISE_SHARE * noise, _LEAST_NOISE)


def _noise(image: np.ndarray) -> float:
    return noise_level(to_kspace(image), np.ones(image.shape, bool))


def planned_noise(images: Sequence[np.ndarray]) -> float:
    """The noise SD to design for, given complex images of unit scale."""
    return _planned(float(np.mean([_noise(image) for image in images])))


def _virtual_coils(scan: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """(columns, virtual coils, rows): the mixtures of coils that see most of each column."""
    if scan.ndim == 2:
        return np.ones((len(columns), 1, len(scan)))
    maps = np.moveaxis(sensitivities(scan)[..., columns], -1, 0)
    mixtures = np.linalg.svd(maps * combined(scan).T[columns, None], full_matrices=False)[0]
    return mixtures[..., :_VIRTUAL_COILS].conj().swapaxes(1, 2) @ maps


def training_columns(images: Sequence[np.ndarray], count: int = COLUMNS) -> Columns:
    """About `count` columns spread over the tissue of complex `images`, whose rows are phase-encoded."""
    each = -(-count // len(images))
    fields, figures, coils = [], [], []
    for scan in images:
        image = merged(scan)
        image = (image / intensity_scale(image)).astype(np.complex64)
        phase, roughness = smooth_phase(image)
        turned = image * phase.conj()
        tissue = np.flatnonzero(np.abs(image).max(axis=0) > 0.25)
        chosen = tissue[((np.arange(each) + 0.5) / each * len(tissue)).astype(int)]
        energies = [ndimage.gaussian_filter(abs(np.roll(turned, -1, axis) - turned) ** 2, 1) for axis in (0, 1)]
        fields.append([field[:, chosen].T for field in (*energies, phase)])
        figures.append([_noise(image), roughness, len(tissue)])
        coils.append(_virtual_coils(scan, chosen))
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
    views = min(each.shape[1] for each in coils)
    seen = np.concatenate([each[:, :views] for each in coils]).swapaxes(0, 1)
    return Columns(diagonal, links, phase, _planned(noise), roughness, width / len(phase), seen)


class Prior(Protocol):
    """A Gaussian over independent parts of an image, each of which `stands_for` several.

    Each of `size` candidates is read in some `views`; reading `view · size + candidate` gives two real values a part.
    """

    size: int
    views: int
    noise: float
    stands_for: float

    def variances(self, roughness: float) -> np.ndarray:
        """(3, parts, readings): the variances of a reading's two values, and their covariance."""

    def covariances(self, index: int, roughness: float) -> np.ndarray:
        """(parts, 2, 2 · readings): of the two values of one reading with those of every reading."""


class ColumnPrior:
    """The `Prior` of lines: its parts are columns, its views virtual coils, and its values real and imaginary."""

    def __init__(self, columns: Columns) -> None:
        self.columns, self.noise, self.stands_for = columns, columns.noise, columns.stands_for
        self.views, _, self.size = columns.coils.shape
        self._seen = columns.coils * columns.phase
        self._factor = lapack.dpttrf(columns.diagonal.ravel(), -columns.links.ravel()[:-1])[:2]
        self._rows = fourier_rows(self.size, frequencies(self.size))
        blocks = [(view, lines) for view in range(self.views) for lines in chunks(self.size, 8)]
        own = [np.einsum("lpcn,lqcn->pqcl", *self._solve(*block)) for block in blocks]
        self._own = np.concatenate(own, axis=-1)

    def _solve(self, view: int, lines: slice) -> tuple[np.ndarray, np.ndarray]:
        """The parts of the lines' encodings (lines, 2, columns, rows), and the covariance times them."""
        encoding = self._rows[lines, None] * self._seen[view]
        parts = np.stack([encoding.real, encoding.imag], axis=1)
        solved = lapack.dpttrs(*self._factor, parts.reshape(2 * len(parts), -1).T)[0]
        return parts, solved.T.reshape(parts.shape)

    def variances(self, roughness: float) -> np.ndarray:
        (real, cross), (_, imag) = self._own
        return np.stack([real + roughness * imag, imag + roughness * real, (1 - roughness) * cross])

    def covariances(self, index: int, roughness: float) -> np.ndarray:
        view, line = divmod(index, self.size)
        real, imag = self._solve(view, slice(line, line + 1))[1][0]
        with_image = np.stack([real - 1j * roughness * imag, imag + 1j * roughness * real], axis=1)
        kspace = to_kspace(with_image[:, :, None] * self._seen.swapaxes(0, 1)[:, None], (-1,))
        return np.ascontiguousarray(kspace).view(float).reshape(len(kspace), 2, -1)


class ColumnPosterior:
    """The prior, given the `lines` added so far; kept as the prior covariance minus FᵀF."""

    def __init__(self, prior: Prior, roughness: float, lines: Iterable[int] = ()) -> None:
        self.lines: list[int] = []
        self._prior, self._roughness = prior, roughness
        self._noise_variance = prior.noise**2 / 2
        self._variances = prior.variances(roughness)
        _, parts, readings = self._variances.shape
        self._factor, self._done = np.empty((parts, 2 * readings, 2 * readings), np.float32), 0
        for line in lines:
            self.add(line)

    def add(self, line: int) -> None:
        for view in range(self._prior.views):
            self._read(view * self._prior.size + line)
        self.lines.append(line)

    def add_best(self, allowed: np.ndarray, trust: np.ndarray | float = 1.0) -> None:
        """Add the line of most gain times `trust`: an `allowed` one for as long as any is free."""
        scores = self.gains() * trust
        self.add(int(np.nanargmax(scores - ~allowed * (np.nanmax(scores) + 1))))

    def _per_line(self, values: np.ndarray) -> np.ndarray:
        return values.reshape(-1, self._prior.size).sum(axis=0)

    def _read(self, line: int) -> None:
        done, self._done = self._done, self._done + 2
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

    def line_variances(self) -> np.ndarray:
        """The variance of each line's measurement, summed over the training columns."""
        return self._per_line(np.maximum(self._variances[0] + self._variances[1], 0) + 2 * self._noise_variance)

    def gains(self) -> np.ndarray:
        """Each line's information gain ½ log det(I + X₊A⁻¹X₊ᵀ/σ²), in bits per image; NaN where sampled."""
        real, imag, cross = self._variances / self._noise_variance
        determinant = np.maximum((1 + real) * (1 + imag) - cross**2, 1)
        gains = self._per_line(np.log2(determinant)) / 2 * self._prior.stands_for
        gains[self.lines] = np.nan
        return gains
