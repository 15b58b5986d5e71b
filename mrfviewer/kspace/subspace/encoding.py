"""What a slice's readouts say of its coefficients: Xᴴy and XᴴX, for X = sampling · curves · Fourier · coils.

Coefficients are (sets, rank, x, y), and sensitivities (coils, sets, x, y). There is a second set where the object
folds over.
"""

from abc import ABC, abstractmethod

import numpy as np
from scipy import fft, linalg

from mrfviewer.kspace.fourier import to_image
from mrfviewer.kspace.planes import white_noise
from mrfviewer.kspace.raw_scan import RawSlice
from mrfviewer.kspace.subspace.readouts import grams_by_path, summed_by_path


class Encoding(ABC):
    """Were there one even coil, XᴴX would be a matrix at each frequency, or nearly so.

    That is `gram` (x or 1, y or 1, rank, rank) times `density` (x, y), both in the order of an FFT.
    """

    shape: tuple[int, ...]
    gram: np.ndarray
    density: np.ndarray
    # Uneven coils shift k-space, and so reach a little into its gaps.
    blurred_gram: np.ndarray
    blurred_density: np.ndarray
    has_real_curves: bool
    sensitivities: np.ndarray

    @abstractmethod
    def see_through(self, sensitivities: np.ndarray) -> np.ndarray:
        """Take these for the coils' sensitivities from now on. Gives Xᴴy."""

    @abstractmethod
    def normal(self, coefficients: np.ndarray) -> np.ndarray:
        """XᴴX times `coefficients`."""

    @property
    def coverage(self) -> np.ndarray:
        """How often a frame samples each frequency (x, y), on average."""
        return np.einsum("xykk->xy", self.gram).real / self.gram.shape[-1] * self.density

    def noise_image(self, random: np.random.Generator) -> np.ndarray:
        """Xᴴ times noise."""
        powers, directions = np.linalg.eigh(self.gram)
        root = directions * np.sqrt(np.maximum(powers, 0))[..., None, :]
        noise = white_noise(random, (len(self.sensitivities), root.shape[-1], *self.shape)) * np.sqrt(self.density)
        return combined(self.sensitivities, fft.ifft2(self.mixed_by_line(root, noise), norm="ortho"))

    def mixed_by_line(self, matrices: np.ndarray, spectra: np.ndarray) -> np.ndarray:
        """`matrices`, in the shape of `gram`, times `spectra` (..., rank, x, y)."""
        if matrices.shape[:2] == (1, 1):
            return mixed(matrices[0, 0], spectra)
        axis = -2 if len(matrices) > 1 else -1
        by_line = np.ascontiguousarray(np.moveaxis(spectra, axis, -3))
        product = matrices.reshape(-1, *matrices.shape[2:]).astype(np.complex64) @ by_line
        return np.ascontiguousarray(np.moveaxis(product, -3, axis))

    def roughly_inverted(self, data: np.ndarray) -> np.ndarray:
        """The coefficients for Xᴴy, had all coils been even. What is sampled sparsely or not at all is left weak."""
        rank = self.gram.shape[-1]
        strengths = np.einsum("xykk->xy", self.gram).real / rank
        inverse = np.linalg.inv(self.gram + (0.05 * strengths + 1e-9)[:, :, None, None] * np.eye(rank))
        spectra = self.mixed_by_line(inverse * (strengths > 0)[:, :, None, None], fft.fft2(data))
        return fft.ifft2(spectra / np.maximum(self.density, np.median(self.blurred_density)), overwrite_x=True)


class OnLines(Encoding):
    """Cartesian readouts. `sums` (coils, rank, x, y) is the centred k-space of Xᴴy in each coil."""

    def __init__(self, readouts: RawSlice, shape: tuple[int, ...], curves: np.ndarray) -> None:
        self.shape = shape
        self._phase_axis = axis = readouts.phase_axis
        sums = np.stack([summed_by_path(readouts, curve[readouts.frames].conj(), shape[axis]) for curve in curves.T])
        self.sums = sums.transpose(2, 0, 1, 3).swapaxes(2, 2 + axis)
        by_line = fft.ifftshift(grams_by_path(readouts, curves, shape[axis]), 0)
        self.gram = self.blurred_gram = np.expand_dims(by_line, 1 - axis)
        self.has_real_curves = np.isrealobj(curves)
        measured = np.ones(shape[1 - axis]) if readouts.measured_points is None else readouts.measured_points
        self.density = np.broadcast_to(np.expand_dims(fft.ifftshift(measured), axis), shape).astype(np.float32)
        self.blurred_density = self.density
        # Whole readouts need no transform along them.
        self._axes = (axis - 2,) if measured.all() else (-2, -1)

    def see_through(self, sensitivities: np.ndarray) -> np.ndarray:
        self.sensitivities = sensitivities
        if len(sensitivities) > 1:
            shifts = shift_shares(sensitivities).sum(axis=1 - self._phase_axis)
            self.blurred_gram = np.tensordot(linalg.circulant(shifts), self.gram.squeeze(1 - self._phase_axis), 1)
            self.blurred_gram = np.expand_dims(self.blurred_gram, 1 - self._phase_axis)
            # The solver's steps would be far too long beyond a partial echo, where the coils still reach.
            self.blurred_density = np.ones_like(self.density)
        return combined(sensitivities, to_image(self.sums))

    def roughly_inverted(self, data: np.ndarray) -> np.ndarray:
        """Coil by coil. Once combined, the strong central lines spill into weak ones, whose inverse magnifies them."""
        return combined(self.sensitivities, super().roughly_inverted(to_image(self.sums)))

    def normal(self, coefficients: np.ndarray) -> np.ndarray:
        total = np.zeros_like(coefficients)
        for coil in self.sensitivities:
            kspace = fft.fftn((coil[:, None] * coefficients).sum(axis=0), axes=self._axes, overwrite_x=True)
            kspace = self.mixed_by_line(self.gram, kspace)
            if len(self._axes) == 2:
                kspace *= self.density
            total += coil.conj()[:, None] * fft.ifftn(kspace, axes=self._axes, overwrite_x=True)
        return total


def shift_shares(sensitivities: np.ndarray) -> np.ndarray:
    """(x, y), in the order of an FFT: the share of a sample that the coils take from each offset in k-space."""
    powers = np.square(np.abs(fft.ifft2(sensitivities[:, 0]))).sum(axis=0)
    return powers / max(powers.sum(), np.float32(1e-30))


def mixed(matrix: np.ndarray, values: np.ndarray) -> np.ndarray:
    """`matrix` (m, rank) times `values` (..., rank, x, y)."""
    table = values.reshape(*values.shape[:-2], -1)
    if np.isrealobj(matrix):
        product = (matrix.astype(np.float32) @ table.view(np.float32)).view(np.complex64)
    else:
        product = matrix.astype(np.complex64) @ table
    return product.reshape(*product.shape[:-1], *values.shape[-2:])


def combined(sensitivities: np.ndarray, images: np.ndarray) -> np.ndarray:
    """(sets, n, x, y), from each coil's `images` (coils, n, x, y)."""
    total = np.zeros((sensitivities.shape[1], *images.shape[1:]), np.complex64)
    for coil, seen in zip(sensitivities, images, strict=True):
        total += coil.conj()[:, None] * seen
    return total
