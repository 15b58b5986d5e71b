"""Signs that a series was made from undersampled k-space, which no header tells."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from scipy import fft, ndimage

from mrfviewer.core.arrays import energy

_LEAST_SIDE = 16
# As a share of the signal.
_LEAST_ALIASING = 0.05
_FRAME_PAIRS = 5
_SPECTRUM_WINDOW = 3
# Between fully sampled frames, the logarithm of the ratio of their power varies by less than half of this.
_UNEVEN_SPECTRA = 1.5
_LEAST_CORRELATION = 0.05
_STANDARD_ERRORS = 5
# Plain noise has the same SD in every coefficient.
_UNEVEN_SDS = 1.25
_FEWEST_VOXELS = 100


def has_images(grid: tuple[int, ...]) -> bool:
    return sorted(grid)[1] >= _LEAST_SIDE


def slices_of(table: np.ndarray, grid: tuple[int, ...]) -> np.ndarray:
    """A view (slices, rows, columns, D) of `table` (voxels, D) or (voxels,). A lone slice may lie in any plane."""
    across = 2 if min(grid[:2]) >= _LEAST_SIDE else int(np.argmin(grid))
    return np.moveaxis(table.reshape(*grid, -1, order="F"), across, 0)


def is_aliased(table: np.ndarray, grid: tuple[int, ...], sample: np.ndarray, basis: np.ndarray) -> bool:
    """Whether the frames of `table` (voxels, T) are from different parts of k-space. Tissue lies in `basis` (T, r)."""
    some = np.nan_to_num(table[sample[:: 1 + len(sample) // 64]], posinf=0, neginf=0)
    if energy(some @ basis.conj()).sum() > (1 - _LEAST_ALIASING**2) * energy(some).sum():
        return False
    sampled = np.zeros(len(table), bool)
    sampled[sample] = True
    return _differ_in_spectrum(slices_of(table, grid)[slices_of(sampled, grid).sum(axis=(1, 2, 3)).argmax()])


class ErrorPattern(NamedTuple):
    """Whether coefficients' errors are those of `plain` noise, and their `correlation` between adjacent voxels."""

    plain: bool
    correlation: float

    @classmethod
    def of(cls, errors_at: Callable[[np.ndarray], np.ndarray], sample: np.ndarray, grid: tuple[int, ...]) -> Self:
        """`errors_at` gives the errors (n, r) of any voxels."""
        errors = errors_at(sample)
        size = int(np.prod(grid))
        first, second = [int(np.prod(grid[:axis])) for axis in range(3) if grid[axis] >= _LEAST_SIDE][:2]
        beside, below, diagonal = (errors_at((sample + step) % size) for step in (first, second, first + second))
        correlation = _correlation(np.vstack([errors, errors]), np.vstack([beside, below]))
        # The first coefficient's error has gone into the voxel's scale and phase.
        uneven = np.isrealobj(errors) and _is_uneven(errors[:, 1:])
        return cls(not (uneven or correlation or _correlation(errors, diagonal)), correlation)


def _differ_in_spectrum(frames: np.ndarray) -> bool:
    """For the `frames` (x, y, T) of one slice."""
    length = frames.shape[2]
    taper = np.outer(*map(np.hanning, frames.shape[:2]))[..., None]
    variances = []
    for index, first in enumerate(np.linspace(length // 4, length // 2, _FRAME_PAIRS).astype(int)):
        # The steps differ, since arms come round again.
        pair = np.nan_to_num(frames[:, :, [first, first + length // 4 + index]], posinf=0, neginf=0)
        power = np.abs(fft.fft2(pair * taper, axes=(0, 1))) ** 2
        power = ndimage.uniform_filter(power, _SPECTRUM_WINDOW, mode="wrap", axes=(0, 1))
        if not (means := power.mean(axis=(0, 1))).all():
            continue
        # What neither frame holds, as after interpolation, is no difference between them.
        logs = np.log(power + 1e-6 * means)
        variances.append(np.var(logs[..., 0] - logs[..., 1]))
    return bool(variances) and bool(np.median(variances) > _UNEVEN_SPECTRA)


def _correlation(errors: np.ndarray, adjacent_errors: np.ndarray) -> float:
    """Between the `errors` (n, r) of some voxels and of the voxels beside them; zero if chance could give it."""
    sizes = np.sqrt(energy(errors).astype(float) * energy(adjacent_errors))
    cosines = np.vecdot(errors, adjacent_errors).real[sizes > 0] / sizes[sizes > 0]
    if len(cosines) < _FEWEST_VOXELS:
        return 0.0
    chance = _STANDARD_ERRORS * cosines.std() / np.sqrt(len(cosines))
    return float(cosines.mean()) if abs(cosines.mean()) > max(chance, _LEAST_CORRELATION) else 0.0


def _is_uneven(errors: np.ndarray) -> bool:
    """Whether the columns of the real `errors` (n, r) differ in size."""
    if len(errors) < _FEWEST_VOXELS or errors.shape[1] < 2:
        return False
    sds = np.median(np.abs(errors), axis=0)
    return bool(sds.max() > sds.min() * (_UNEVEN_SDS + _STANDARD_ERRORS / np.sqrt(len(errors))))
