"""XᴴX of coefficient images under any trajectory: a convolution, with a small matrix at each frequency.

After set-up it costs the same for any number of frames (Assländer et al. 2018; Tamir et al. 2017).
"""

import numpy as np
from scipy import fft

from mrfviewer.core.jit import inline, kernel
from mrfviewer.core.lanes import WIDTH, aligned_zeros, load, splat, transpose
from mrfviewer.kspace.operators.column_fft import ROW, plan, put_row, row_of, transform


def padded_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    """A grid on which convolving images of `shape` wraps nothing round, and whose transform is fast."""
    return tuple(WIDTH * fft.next_fast_len(-(-2 * size // WIDTH), real=True) for size in shape)


def to_strips(images: np.ndarray) -> np.ndarray:
    """Complex (..., rows, cols) as (..., strips, rows, 2, WIDTH): runs of `WIDTH` columns, real parts first."""
    *leading, rows, cols = images.shape
    strips = aligned_zeros(*leading, -(-cols // WIDTH), rows, 2, WIDTH)
    for strip, start in enumerate(range(0, cols, WIDTH)):
        part = images[..., start : start + WIDTH]
        strips[..., strip, :, 0, : part.shape[-1]] = part.real
        strips[..., strip, :, 1, : part.shape[-1]] = part.imag
    return strips


def from_strips(strips: np.ndarray, cols: int) -> np.ndarray:
    images = np.empty((*strips.shape[:-4], strips.shape[-3], cols), np.complex64)
    for strip, start in enumerate(range(0, cols, WIDTH)):
        part = images[..., start : start + WIDTH]
        part.real = strips[..., strip, :, 0, : part.shape[-1]]
        part.imag = strips[..., strip, :, 1, : part.shape[-1]]
    return images


class Toeplitz:
    """Each frequency of the `padded_shape` has a Hermitian matrix (rank, rank), which `set_entry` fills."""

    def __init__(self, shape: tuple[int, ...], rank: int, real: bool) -> None:
        rows, cols = padded_shape(shape)
        self._plans = *plan(rows), *plan(cols)
        pairs = rank * (rank + 1) // 2
        # Where each entry's real part is kept. Imaginary parts, if there are any, follow in the same order.
        self._places = np.zeros((rank, rank), np.int64)
        self._places[np.triu_indices(rank)] = np.arange(pairs)
        self._places = np.maximum(self._places, self._places.T)
        self._transfer = aligned_zeros(rows // WIDTH, cols, 1 if real else 2, pairs, WIDTH)

    def set_entry(self, row: int, column: int, spectrum: np.ndarray) -> None:
        """One entry on or above the diagonal, at every frequency (rows, cols), in the order of an FFT."""
        strips = (spectrum / spectrum.size).reshape(-1, WIDTH, spectrum.shape[1]).mT
        self._transfer[:, :, 0, self._places[row, column]] = strips.real
        if np.iscomplexobj(spectrum):
            self._transfer[:, :, 1, self._places[row, column]] = strips.imag

    def add_product(self, images: np.ndarray, sensitivities: np.ndarray, total: np.ndarray) -> None:
        """total += Σ SᴴTS · images over the coils S. All are strips: `sensitivities` of (coils, sets, rows, cols),
        the others of (sets, rank, rows, cols)."""
        rank, strips = images.shape[1:3]
        tall, wide = len(self._plans[1]), len(self._plans[3])
        halfway = aligned_zeros(rank, tall // WIDTH, strips * WIDTH, 2, WIDTH)
        work = aligned_zeros(2, rank, max(tall, wide), 2, WIDTH)
        for coil in sensitivities:
            _down_columns(images, coil, halfway, work, *self._plans[:2])
            _along_rows(halfway, self._transfer, self._places, work, *self._plans[2:])
            _up_columns(halfway, coil, total, work, *self._plans[:2])


@inline
def _clear(buffer: np.ndarray, first: int, stop: int) -> None:
    for row in range(first, stop):
        put_row(buffer, row, splat(0.0), splat(0.0))


@kernel
def _down_columns(
    images: np.ndarray, coil: np.ndarray, halfway: np.ndarray, work: np.ndarray, radices: np.ndarray, roots: np.ndarray
) -> None:
    """halfway ← the coil's images, transformed down their columns and transposed."""
    sets, rank, strips, rows = images.shape[:4]
    for curve in range(rank):
        for strip in range(strips):
            values = work[0, 0]
            for row in range(rows):
                real, imag = splat(0.0), splat(0.0)
                for each in range(sets):
                    xr, xi = row_of(images, ((each * rank + curve) * strips + strip) * rows + row)
                    sr, si = row_of(coil, (each * strips + strip) * rows + row)
                    real += xr * sr - xi * si
                    imag += xr * si + xi * sr
                put_row(values, row, real, imag)
            _clear(values, rows, len(roots))
            values, _ = transform(values, work[1, 0], radices, roots)
            for block in range(halfway.shape[1]):
                target = halfway[curve, block]
                for part in (0, WIDTH):
                    transpose(values, block * WIDTH * ROW + part, target, strip * WIDTH * ROW + part, ROW)


@kernel
def _along_rows(
    halfway: np.ndarray,
    transfer: np.ndarray,
    places: np.ndarray,
    work: np.ndarray,
    radices: np.ndarray,
    roots: np.ndarray,
) -> None:
    """Finish the transform, apply the matrices, and transform back along the rows.

    Swapping real and imaginary parts before and after a transform inverts it, so `halfway` is left swapped.
    """
    rank, blocks, cols = halfway.shape[:3]
    # A transform changes buffers with each radix.
    spectra, mixed = work[len(radices) % 2], work[1 - len(radices) % 2]
    for block in range(blocks):
        for curve in range(rank):
            source, values = halfway[curve, block], work[0, curve]
            for col in range(cols):
                real, imag = row_of(source, col)
                put_row(values, col, real, imag)
            _clear(values, cols, len(roots))
            transform(values, work[1, curve], radices, roots)
        _mix(spectra, transfer[block], places, mixed)
        for curve in range(rank):
            values, _ = transform(mixed[curve], spectra[curve], radices, roots)
            target = halfway[curve, block]
            for col in range(cols):
                imag, real = row_of(values, col)
                put_row(target, col, imag, real)


@inline
def _mix(spectra: np.ndarray, transfer: np.ndarray, places: np.ndarray, mixed: np.ndarray) -> None:
    """mixed ← each frequency's matrix times `spectra`, with real and imaginary parts swapped."""
    rank, length = spectra.shape[:2]
    frequencies, parts, pairs = transfer.shape[:3]
    for frequency in range(frequencies):
        first = frequency * parts * pairs
        for row in range(rank):
            real, imag = splat(0.0), splat(0.0)
            for column in range(rank):
                xr, xi = row_of(spectra, column * length + frequency)
                entry = load(transfer, (first + places[row, column]) * WIDTH)
                real += xr * entry
                imag += xi * entry
                if parts == 2:
                    entry = load(transfer, (first + pairs + places[row, column]) * WIDTH) * np.sign(column - row)
                    real -= xi * entry
                    imag += xr * entry
            put_row(mixed, row * length + frequency, imag, real)


@kernel
def _up_columns(
    halfway: np.ndarray, coil: np.ndarray, total: np.ndarray, work: np.ndarray, radices: np.ndarray, roots: np.ndarray
) -> None:
    """The adjoint of `_down_columns`, added to `total`, from swapped parts."""
    sets, rank, strips, rows = total.shape[:4]
    for curve in range(rank):
        for strip in range(strips):
            values = work[0, 0]
            for block in range(halfway.shape[1]):
                source = halfway[curve, block]
                for part in (0, WIDTH):
                    transpose(source, strip * WIDTH * ROW + part, values, block * WIDTH * ROW + part, ROW)
            values, _ = transform(values, work[1, 0], radices, roots)
            for each in range(sets):
                for row in range(rows):
                    at = ((each * rank + curve) * strips + strip) * rows + row
                    xi, xr = row_of(values, row)
                    sr, si = row_of(coil, (each * strips + strip) * rows + row)
                    real, imag = row_of(total, at)
                    put_row(total, at, real + xr * sr + xi * si, imag + xi * sr - xr * si)
