"""Fourier transforms down the columns of an image, one column to a SIMD lane (Stockham's autosort FFT)."""

import numpy as np

from mrfviewer.core.jit import inline, kernel
from mrfviewer.core.lanes import WIDTH, Lanes, load, splat, store

# A work buffer is (rows, 2, WIDTH): one complex value per lane and row.
ROW = 2 * WIDTH


def plan(size: int) -> tuple[np.ndarray, np.ndarray]:
    """The radices whose product is `size`, and the roots of unity (size, 2)."""
    radices, rest = [], size
    for radix in (4, *range(2, size + 1)):
        while rest % radix == 0:
            radices.append(radix)
            rest //= radix
    roots = np.exp(-2j * np.pi * np.arange(size) / size).astype(np.complex64)
    return np.array(radices, np.int64), roots.view(np.float32).reshape(size, 2)


@inline
def row_of(buffer: np.ndarray, row: int) -> tuple[Lanes, Lanes]:
    return load(buffer, row * ROW), load(buffer, row * ROW + WIDTH)


@inline
def put_row(buffer: np.ndarray, row: int, real: Lanes, imag: Lanes) -> None:
    store(buffer, row * ROW, real)
    store(buffer, row * ROW + WIDTH, imag)


@inline
def _put(buffer: np.ndarray, row: int, real: Lanes, imag: Lanes, roots: np.ndarray, turn: int) -> None:
    cos, sin = roots[turn, 0], roots[turn, 1]
    put_row(buffer, row, real * cos - imag * sin, real * sin + imag * cos)


@inline
def _radix_four(source: np.ndarray, target: np.ndarray, roots: np.ndarray, done: int) -> None:
    part = len(roots) // 4
    for first in range(0, part, done):
        for row in range(first, first + done):
            ar, ai = row_of(source, row)
            br, bi = row_of(source, row + part)
            cr, ci = row_of(source, row + 2 * part)
            dr, di = row_of(source, row + 3 * part)
            ar, ai, cr, ci = ar + cr, ai + ci, ar - cr, ai - ci
            br, bi, dr, di = br + dr, bi + di, br - dr, bi - di
            out = row + 3 * first
            put_row(target, out, ar + br, ai + bi)
            _put(target, out + done, cr + di, ci - dr, roots, first)
            _put(target, out + 2 * done, ar - br, ai - bi, roots, 2 * first)
            _put(target, out + 3 * done, cr - di, ci + dr, roots, 3 * first)


@inline
def _radix_two(source: np.ndarray, target: np.ndarray, roots: np.ndarray, done: int) -> None:
    part = len(roots) // 2
    for first in range(0, part, done):
        for row in range(first, first + done):
            ar, ai = row_of(source, row)
            br, bi = row_of(source, row + part)
            put_row(target, row + first, ar + br, ai + bi)
            _put(target, row + first + done, ar - br, ai - bi, roots, first)


@inline
def _any_radix(source: np.ndarray, target: np.ndarray, roots: np.ndarray, done: int, radix: int) -> None:
    size = len(roots)
    part = size // radix
    for first in range(0, part, done):
        for row in range(first, first + done):
            for k in range(radix):
                real, imag = splat(0.0), splat(0.0)
                turn = 0
                for j in range(radix):
                    xr, xi = row_of(source, row + j * part)
                    real += xr * roots[turn, 0] - xi * roots[turn, 1]
                    imag += xr * roots[turn, 1] + xi * roots[turn, 0]
                    turn += k * part
                    turn -= size * (turn >= size)
                _put(target, row + (radix - 1) * first + k * done, real, imag, roots, k * first)


@kernel
def transform(
    values: np.ndarray, spare: np.ndarray, radices: np.ndarray, roots: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The unscaled transform of `values`, and the buffer that is free afterwards."""
    done = 1
    for radix in radices:
        if radix == 4:
            _radix_four(values, spare, roots, done)
        elif radix == 2:
            _radix_two(values, spare, roots, done)
        else:
            _any_radix(values, spare, roots, done, radix)
        values, spare = spare, values
        done *= radix
    return values, spare


@kernel
def replace_lines(
    planes: np.ndarray,
    missing: np.ndarray,
    measured: np.ndarray,
    radices: np.ndarray,
    roots: np.ndarray,
    work: np.ndarray,
) -> None:
    """planes ← measured + ifft(missing · fft(planes)) down each column. `missing` includes the 1 / rows."""
    _, rows, stride = planes.shape
    imag = rows * stride
    for start in range(0, stride - WIDTH, WIDTH):
        values, spare = work[0], work[1]
        for row in range(rows):
            store(values, row * ROW, load(planes, start + row * stride))
            store(values, row * ROW + WIDTH, load(planes, imag + start + row * stride))
        values, spare = transform(values, spare, radices, roots)
        # Swapping real and imaginary parts before and after a transform inverts it.
        for row in range(rows):
            xr, xi = row_of(values, row)
            store(values, row * ROW, xi * missing[row])
            store(values, row * ROW + WIDTH, xr * missing[row])
        values, spare = transform(values, spare, radices, roots)
        for row in range(rows):
            xi, xr = row_of(values, row)
            at = start + row * stride
            store(planes, at, xr + load(measured, at))
            store(planes, imag + at, xi + load(measured, imag + at))
