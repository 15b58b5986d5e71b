"""The encoding of spirals and spokes, with off-resonance if its map is known."""

from functools import reduce
from itertools import combinations_with_replacement

import finufft
import numpy as np
from scipy import fft, ndimage

from mrfviewer.core.lanes import aligned_zeros
from mrfviewer.core.parallel import chunks, run, thread_count
from mrfviewer.kspace.operators.toeplitz import Toeplitz, from_strips, padded_shape, to_strips
from mrfviewer.kspace.raw_scan import RawSlice
from mrfviewer.kspace.subspace.encoding import Encoding, combined
from mrfviewer.kspace.subspace.readouts import grams_by_path, summed_by_path

# Samples count for no more where they lie over this many times as densely as is usual. That is in the centre of
# k-space, where noise matters least, and an even density takes a fraction of the solver's steps.
_MOST_DENSITY = 1.5
_TOLERANCE = 3e-4
_MOST_SEGMENTS = 12
_SMALL = 64**2


class OffGrid(Encoding):
    """`field_hz` (x, y) turns each voxel's phase during a readout, whose points' times the `readouts` must give.

    The turn is interpolated between a few times, each with a convolution of its own (Fessler et al. 2005).
    """

    def __init__(
        self, readouts: RawSlice, shape: tuple[int, ...], curves: np.ndarray, field_hz: np.ndarray | None = None
    ) -> None:
        assert readouts.trajectories is not None
        self.shape = shape
        k = readouts.trajectories
        rank = curves.shape[1]
        grams = grams_by_path(readouts, curves, len(k))
        strengths = np.einsum("akk->a", grams).real[:, None] / rank
        weights = _evening_weights(k, strengths, shape)
        radians = np.ascontiguousarray((2 * np.pi * k / shape).reshape(-1, 2).T, np.float32)
        size = int(np.prod(shape))
        self._turns, shares, demodulation = _time_segments(field_hz, readouts.times_ms)

        self._coil_images = np.empty((len(shares), readouts.coil_count, rank, *shape), np.complex64)
        self._convolutions = [Toeplitz(shape, rank, np.isrealobj(curves)) for _ in shares]

        def grid_samples(index: int) -> None:
            sums = summed_by_path(readouts, curves[readouts.frames, index].conj(), len(k)).swapaxes(0, 1)
            gridding = _plan(radians, shape, len(sums))
            for images, share in zip(self._coil_images, shares, strict=True):
                factors = (weights * share * demodulation / np.sqrt(size)).astype(np.complex64)
                images[:, index] = gridding.execute(np.multiply(sums, factors, order="C").reshape(len(sums), -1))

        def fill_entries(entries: list[tuple[int, int]]) -> None:
            spreading = _plan(radians, padded_shape(shape), 1, in_fft_order=True)
            for convolution, share in zip(self._convolutions, shares, strict=True):
                _fill(convolution, entries, grams, weights * share / size, spreading)

        run(grid_samples, range(rank))
        entries = list(combinations_with_replacement(range(rank), 2))
        run(fill_entries, [entries[part] for part in _for_threads(len(entries))])
        spreading = _plan(radians, padded_shape(shape), 1, in_fft_order=True)
        spread = spreading.execute((strengths * weights / size).astype(np.complex64).ravel())
        self.gram = self.blurred_gram = np.eye(rank, dtype=np.float32)[None, None]
        self.density = _nearest_circulant(spread, shape)
        self.blurred_density = np.maximum(self.density, 0.3 * np.median(self.density))
        self.has_real_curves = np.isrealobj(curves)

    def see_through(self, sensitivities: np.ndarray) -> np.ndarray:
        self.sensitivities = sensitivities
        turned = [sensitivities * turn for turn in self._turns]
        self._turned = [to_strips(each) for each in turned]
        return np.sum(list(map(combined, turned, self._coil_images)), axis=0)

    def normal(self, coefficients: np.ndarray) -> np.ndarray:
        strips = to_strips(coefficients)

        def through(coils: slice) -> np.ndarray:
            total = aligned_zeros(*strips.shape)
            for convolution, sensitivities in zip(self._convolutions, self._turned, strict=True):
                convolution.add_product(strips, sensitivities[coils], total)
            return total

        # Starting threads takes longer than a small image does.
        parts = _for_threads(len(self.sensitivities)) if np.prod(self.shape) > _SMALL else [slice(None)]
        return from_strips(reduce(np.add, run(through, parts)), self.shape[1])


def _for_threads(count: int) -> list[slice]:
    return chunks(count, -(-count // thread_count()))


def _fill(
    convolution: Toeplitz, entries: list[tuple[int, int]], grams: np.ndarray, weights: np.ndarray, plan: finufft.Plan
) -> None:
    """Some entries of the matrices, from each arm's `grams` and each point's `weights`."""

    def spectrum(by_arm: np.ndarray) -> np.ndarray:
        return fft.fft2(plan.execute((by_arm[:, None] * weights).astype(np.complex64).ravel()), overwrite_x=True)

    if np.iscomplexobj(grams):
        for entry in entries:
            convolution.set_entry(*entry, spectrum(grams[:, *entry]))
        return
    # Real entries have real spectra, so one transform serves two.
    for part in chunks(len(entries), 2):
        first, second = entries[part][0], entries[part][-1]
        both = spectrum(grams[:, *first] + 1j * grams[:, *second])
        convolution.set_entry(*first, both.real)
        convolution.set_entry(*second, both.imag)


def _plan(radians: np.ndarray, shape: tuple[int, ...], count: int, in_fft_order: bool = False) -> finufft.Plan:
    plan = finufft.Plan(1, shape, count, _TOLERANCE, dtype="complex64", nthreads=1, modeord=int(in_fft_order))
    plan.setpts(*radians)
    return plan


def _evening_weights(k: np.ndarray, strengths: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """(arms, points), at most 1. They are 0 beyond the edge of the grid's k-space."""
    inside = (np.abs(k) <= np.array(shape) / 2 + 0.5).all(axis=-1)
    # Counted on a grid of half steps, and evened out a few times over (Pipe and Menon 1999).
    fine = tuple(2 * size for size in shape)
    cells = np.ravel_multi_index(tuple(np.rint(2 * k).astype(int).transpose(2, 0, 1)), fine, mode="wrap")

    def density(weights: np.ndarray) -> np.ndarray:
        counts = np.bincount(cells.ravel(), (weights * strengths).ravel(), int(np.prod(fine))).reshape(fine)
        return ndimage.gaussian_filter(counts, 1.0, output=np.float32, mode="wrap", truncate=2.5).ravel()

    weights = inside.astype(np.float32)
    found = density(weights)
    most = _MOST_DENSITY * np.median(found[np.bincount(cells[inside & (strengths > 0)], minlength=found.size) > 0])
    for _ in range(3):
        weights = np.minimum(weights * most / (found[cells] + 1e-6 * most), 1)
        found = density(weights)
    return weights


def _nearest_circulant(spread: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The spectrum of the periodic convolution that is nearest to that with `spread` (Chan 1988)."""
    for size in shape:
        share = (np.arange(size, dtype=np.float32) / size)[:, None]
        spread = ((1 - share) * spread[:size] + share * spread[-size:]).T
    return np.maximum(fft.fft2(spread).real, 0)


def _time_segments(field_hz: np.ndarray | None, times_ms: np.ndarray | None) -> tuple[np.ndarray, ...]:
    """Turns (segments, x, y) and real shares (segments, points), whose products add up to each point's turn.

    That is about the field's middle frequency, which the last, the demodulation (points,), takes out of the samples.
    """
    if field_hz is None or times_ms is None:
        return np.ones((1, 1, 1), np.float32), np.ones((1, 1), np.float32), np.ones(1, np.float32)
    times_s = times_ms / 1000
    low, high = np.quantile(field_hz, [0.002, 0.998])
    offsets_hz = np.clip(field_hz, low, high) - (low + high) / 2
    count = min(int(np.ceil(2 * (high - low) * np.ptp(times_s))) + 3, _MOST_SEGMENTS)
    knots_s = np.linspace(times_s.min(), times_s.max(), count)
    # XᴴX holds differences between two voxels' frequencies. Small ones are the more common, and count for more.
    differences_hz = np.linspace(low - high, high - low, 129)[:, None]
    emphasis = 0.3 + np.hanning(len(differences_hz))[:, None]
    at_knots, at_points = (emphasis * np.exp(2j * np.pi * differences_hz * each) for each in (knots_s, times_s))
    shares = np.linalg.lstsq(at_knots, at_points, rcond=1e-3)[0].real
    turns = np.exp(2j * np.pi * offsets_hz * knots_s[:, None, None]).astype(np.complex64)
    return turns, shares, np.exp(-1j * np.pi * (low + high) * times_s)
