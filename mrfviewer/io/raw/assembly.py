"""From a file's sorted readouts to a `RawScan`, whatever the format."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from typing import Any

import numpy as np

from mrfviewer.core.caching import value_digest
from mrfviewer.core.errors import Advice, InputError
from mrfviewer.core.limits import MAX_SIZE, check_image_shape, check_size
from mrfviewer.core.notes import Note
from mrfviewer.io.raw.counters import Framing
from mrfviewer.io.raw.readouts import Depth, Readouts, kz_fault, planes_of, slices_of
from mrfviewer.kspace.raw_scan import RawScan, RawSlice, blank_volume

NO_VOXEL_SIZE = Note("The file gives no voxel size; 1 mm is assumed.", advice=Advice("Set it with", "voxel_size_mm"))
# The signal of a steady state stays within this share of its peak, whatever the gradients' errors do to it.
_STEADY_SHARE = 0.6
_PROBED_READOUTS = 48
_PROBED_POINTS = 8


@dataclass(eq=False)
class Contents:
    """What a reader found. `matrix` is (x, y), and `header` holds fields of `Volume`.

    `affine` is that of the slices (x, y, z) that lie in the field of view. `sampling` is for `info`.
    """

    name: str
    readouts: Readouts
    framing: Framing
    matrix: tuple[int, ...]
    sampling: str
    depth: Depth = field(default_factory=Depth)
    affine: np.ndarray = field(default_factory=lambda: np.eye(4))
    side_known: bool = False
    calibration: Readouts | None = None
    noise: np.ndarray | None = None
    notes: list[Note] = field(default_factory=list)
    header: dict[str, Any] = field(default_factory=dict)


def assembled(contents: Contents, as_planes: bool = False) -> RawScan:
    """A Cartesian slab is cut into ky–kz planes if it is undersampled in kz, or if `as_planes`."""
    name, readouts, depth = contents.name, contents.readouts, contents.depth
    check_image_shape(name, (readouts.shape[0], *contents.matrix))
    if depth.partitions > MAX_SIZE:
        raise InputError(f"{name} has {depth.partitions} partitions in kz; the limit is {MAX_SIZE}.")
    check_size(f"A slice of {name}", (np.bincount(readouts.slabs).max() // depth.partitions, *readouts.shape))
    slab_count = int(readouts.slabs.max()) + 1
    fault = kz_fault(readouts, depth)
    can_be_planes = depth.partitions > 1 and readouts.trajectories is None
    if fault and not (can_be_planes and (slab_count == 1 or as_planes)):
        raise InputError(
            f"{name} cannot be cut into slices: {fault}. Stacks must be fully sampled in kz, with the same arms in "
            "every partition. If the scan is cut short, give the whole file."
        )
    as_planes = can_be_planes and (as_planes or bool(fault))
    notes = list(contents.notes)
    calibration = contents.calibration
    if calibration and not as_planes and kz_fault(calibration, depth):
        notes.append(Note("The calibration scan is not fully sampled in kz, so it is not used."))
        calibration = None

    def readers(of: Readouts | None, slab: int) -> list[Callable[[], RawSlice]]:
        if of is None or slab not in of.slabs:
            return []
        part = of.part(of.slabs == slab)
        return planes_of(part, contents.matrix[1]) if as_planes else slices_of(part, depth)

    pairs = [
        pair for slab in range(slab_count) for pair in zip_longest(readers(readouts, slab), readers(calibration, slab))
    ]

    def read_slice(index: int) -> RawSlice:
        read, read_calibration = pairs[index]
        found = read()
        if not np.isfinite(found.samples).all():
            raise InputError(f"{name} holds NaN or infinite samples.")
        return replace(found, calibration=read_calibration()) if read_calibration else found

    matrix, affine, noise = contents.matrix, contents.affine, contents.noise
    measured = len(np.unique(readouts.partitions))
    if as_planes:
        matrix = (contents.matrix[1], depth.partitions)
        affine = _of_planes(affine, depth)
    elif measured < depth.partitions:
        notes.append(
            Note(f"{measured} of {depth.partitions} partitions in kz are measured; the rest are taken as zero.")
        )
        noise = None if noise is None else noise * np.float32(np.sqrt(measured / depth.partitions))
    if depth.kept < depth.partitions and not as_planes:
        notes.append(Note(f"{depth.partitions - depth.kept} slices of each slab are oversampling, and are left out."))
    header = blank_volume(
        (*matrix, len(pairs), contents.framing.count),
        affine,
        name=name,
        side_known=contents.side_known,
        notes=tuple(notes),
        **contents.header,
    )
    description = {
        "Sampling": contents.sampling + (f", in {depth.partitions} partitions" if depth.partitions > 1 else ""),
        "Frames": contents.framing.text,
        "Readouts": f"{len(readouts.rows):,} of {readouts.shape[1]:,} points",
        "Coils": str(readouts.shape[0]),
        "Noise scan": "none" if noise is None else f"{noise.shape[1]:,} samples",
        "Calibration": f"{len(calibration.rows):,} separate readouts" if calibration else "from the scan itself",
    }
    digest = value_digest(len(readouts.rows), readouts.read(_spread(readouts.rows, 8)))
    return RawScan(header, read_slice, digest, noise, tuple(description.items()))


def _of_planes(affine: np.ndarray, depth: Depth) -> np.ndarray:
    """The affine of images (y, z, x) that keep every partition."""
    turned = affine[:, [1, 2, 0, 3]]
    turned[:, 3] -= (depth.partitions // 2 - depth.kept // 2) * affine[:, 2]
    return turned


def _spread(values: np.ndarray, count: int) -> np.ndarray:
    return values[np.unique(np.linspace(0, len(values) - 1, count).astype(int))]


def signal_changes(read: Callable[[np.ndarray], np.ndarray], rows: np.ndarray, trains: np.ndarray) -> bool:
    """Whether the strongest samples, which lie at the centre of k-space, change along the train of readouts."""
    samples = read(_spread(rows[trains == trains.max() // 2], _PROBED_READOUTS))
    power = np.sort(np.sum(np.abs(samples.astype(complex)) ** 2, axis=1), axis=1)
    strength = np.sqrt(power[:, -_PROBED_POINTS:].sum(axis=1))
    return bool(np.quantile(strength, 0.1) < _STEADY_SHARE * np.quantile(strength, 0.9))


def usable_noise(samples: np.ndarray, coil_count: int) -> np.ndarray | None:
    """Noise readouts (n, coils, points) as (coils, samples). Simulators write them as zeros."""
    noise = samples.swapaxes(0, 1).reshape(samples.shape[1], -1)
    enough = len(noise) == coil_count and noise.shape[1] > 2 * coil_count
    return noise if enough and np.isfinite(noise).all() and noise.std(axis=1).all() else None
