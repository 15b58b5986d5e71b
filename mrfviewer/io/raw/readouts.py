"""A file's readouts, sorted into slices. Those of a 3-D scan are first transformed along one axis."""

import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from mrfviewer.core.errors import InputError
from mrfviewer.core.parallel import chunks
from mrfviewer.io.raw.counters import ranks, running_count
from mrfviewer.kspace.fourier import frequencies, to_image, to_kspace
from mrfviewer.kspace.raw_scan import RawSlice

# Files are read and transformed this many samples at a time.
BATCH_SAMPLES = 2**21
_SLAB_IN_MEMORY_BYTES = 2**24
# Of a slab's partitions, with both partial Fourier and interpolated slices.
_LEAST_MEASURED_SHARE = 0.25


@dataclass(frozen=True, eq=False)
class Readouts:
    """`read` gives the samples (n, coils, points) of any `rows`. The arrays after `shape` hold a value for each row.

    A slab is a slice of a 2-D scan. `partitions` are signed steps in kz. `places` are rows of `trajectories`, or else
    lines. The other fields are those of `RawSlice`.
    """

    read: Callable[[np.ndarray], np.ndarray]
    # Coils and points.
    shape: tuple[int, int]
    rows: np.ndarray
    slabs: np.ndarray
    partitions: np.ndarray
    frames: np.ndarray
    places: np.ndarray
    trajectories: np.ndarray | None = None
    phase_axis: int = 1
    measured_points: np.ndarray | None = None
    times_ms: np.ndarray | None = None

    def part(self, chosen: np.ndarray) -> Self:
        columns = ("rows", "slabs", "partitions", "frames", "places")
        return replace(self, **{name: getattr(self, name)[chosen] for name in columns})

    def as_slice(self, samples: np.ndarray) -> RawSlice:
        if self.trajectories is None:
            return RawSlice(
                samples,
                self.frames,
                lines=self.places,
                phase_axis=self.phase_axis,
                measured_points=self.measured_points,
                times_ms=self.times_ms,
            )
        used, arms = np.unique(self.places, return_inverse=True)
        return RawSlice(samples, self.frames, arms, self.trajectories[used], times_ms=self.times_ms)


class Depth(NamedTuple):
    """A slab is encoded as `partitions` slices, of which the `kept` central ones lie in the field of view."""

    partitions: int = 1
    kept: int = 1


def central(size: int, kept: int) -> slice:
    return slice(size // 2 - kept // 2, size // 2 - kept // 2 + kept)


def without_oversampling(lines: np.ndarray, pixels: int) -> np.ndarray:
    """Lines (..., points) whose image is cropped to its central `pixels`."""
    if pixels == lines.shape[-1]:
        return lines
    return to_kspace(to_image(lines, (-1,))[..., central(lines.shape[-1], pixels)], (-1,))


def matrix_for(steps: np.ndarray, least: int) -> int:
    """The smallest size, of `least` or more, whose centred k-space holds these signed steps."""
    return int(max(least, -2 * steps.min(), 2 * steps.max() + 1))


def kz_fault(readouts: Readouts, depth: Depth) -> str:
    """Why a transform along kz would not give the slices; nothing if it would. A partial kz is filled with zeros."""
    if depth.partitions == 1:
        return ""
    measured = np.unique(readouts.partitions)
    is_sparse = len(measured) < max(2, _LEAST_MEASURED_SHARE * depth.partitions)
    if len(measured) <= np.ptp(measured) or not measured[0] <= 0 <= measured[-1] or is_sparse:
        return f"only {len(measured)} of its {depth.partitions} partitions in kz are sampled"
    if (np.bincount(_columns(readouts)) != len(measured)).any():
        return "its partitions in kz do not all sample the same readouts in each frame"
    return ""


def _columns(readouts: Readouts) -> np.ndarray:
    """A number for each readout, which it shares with those above and below it in kz."""
    in_plane = ranks(readouts.slabs, readouts.frames, readouts.places)
    return ranks(in_plane, running_count(ranks(in_plane, readouts.partitions)))


def slices_of(readouts: Readouts, depth: Depth) -> list[Callable[[], RawSlice]]:
    """A reader for each slice of one slab. There must be no `kz_fault`."""
    if depth.partitions == 1:
        return [lambda: readouts.as_slice(readouts.read(readouts.rows))]
    measured = np.unique(readouts.partitions)
    # (columns, partitions)
    order = np.lexsort((readouts.partitions, _columns(readouts))).reshape(-1, len(measured))

    def transformed() -> Iterator[np.ndarray]:
        for part in _batches(len(order), depth.partitions * np.prod(readouts.shape)):
            rows = readouts.rows[order[part]].T
            kspace = np.zeros((depth.partitions, rows.shape[1], *readouts.shape), np.complex64)
            kspace[measured + depth.partitions // 2] = readouts.read(rows.ravel()).reshape(*rows.shape, *readouts.shape)
            yield to_image(kspace, (0,))[central(*depth)]

    return _Slab(readouts.part(order[:, 0]), transformed).readers(depth.kept)


def planes_of(readouts: Readouts, lines: int) -> list[Callable[[], RawSlice]]:
    """A reader for each ky–kz plane of a Cartesian slab, in which every readout is a trajectory of one point."""

    def transformed() -> Iterator[np.ndarray]:
        for part in _batches(len(readouts.rows), np.prod(readouts.shape)):
            yield to_image(readouts.read(readouts.rows[part]), (2,)).transpose(2, 0, 1)[..., None]

    points = np.column_stack([frequencies(lines)[readouts.places], readouts.partitions])
    distinct, places = np.unique(points, axis=0, return_inverse=True)
    at_points = replace(readouts, places=places, trajectories=distinct[:, None].astype(np.float32), times_ms=None)
    return _Slab(at_points, transformed).readers(readouts.shape[1])


def _batches(count: int, samples_each: int | np.integer) -> list[slice]:
    return chunks(count, max(BATCH_SAMPLES // int(samples_each), 1))


class _Slab:
    """Slices that each depend on all of a slab's samples. They are made once, and a large slab waits on disk.

    `transformed` yields the samples in blocks (slices, some readouts, coils, points).
    """

    def __init__(self, readouts: Readouts, transformed: Callable[[], Iterator[np.ndarray]]) -> None:
        self._readouts = readouts
        self._transformed = transformed
        self._lock = threading.Lock()
        self._shapes: list[tuple[int, ...]] = []
        self._store = tempfile.SpooledTemporaryFile(_SLAB_IN_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._store.close)

    def readers(self, count: int) -> list[Callable[[], RawSlice]]:
        return [partial(self._slice, index) for index in range(count)]

    def _slice(self, index: int) -> RawSlice:
        try:
            with self._lock:
                self._shapes = self._shapes or self._written()
                return self._readouts.as_slice(self._stored(index))
        except OSError as error:
            cause = f"A 3-D scan's slices wait in {tempfile.gettempdir()}, which failed: {error.strerror}."
            raise InputError(f"{cause} Name a folder with room for the scan in TMPDIR.") from error

    def _written(self) -> list[tuple[int, ...]]:
        shapes = []
        self._store.seek(0)
        for block in self._transformed():
            self._store.write(np.ascontiguousarray(block, np.complex64).data)
            shapes.append(block.shape)
        return shapes

    def _stored(self, index: int) -> np.ndarray:
        samples = np.empty((len(self._readouts.rows), *self._shapes[0][2:]), np.complex64)
        first = 0
        for slice_count, readout_count, *_ in self._shapes:
            self._store.seek((first * slice_count + index * readout_count) * samples[0].nbytes)
            self._store.readinto(samples[first : first + readout_count].data)
            first += readout_count
        return samples
