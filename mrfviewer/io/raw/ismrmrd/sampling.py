"""Where in k-space the acquisitions lie: on lines of the encoded matrix, or along a trajectory."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from mrfviewer.core.errors import InputError
from mrfviewer.core.limits import check_image_shape, shape_text
from mrfviewer.core.notes import Note
from mrfviewer.core.parallel import chunks
from mrfviewer.io.choices import Choices
from mrfviewer.io.raw.arms import Arms, distinct, kz_steps, scaled, times_from_echo_ms
from mrfviewer.io.raw.ismrmrd.header import Encoding
from mrfviewer.io.raw.ismrmrd.records import Records, flagged
from mrfviewer.io.raw.readouts import BATCH_SAMPLES, Readouts, central, matrix_for, without_oversampling
from mrfviewer.io.raw_formats import NoTrajectory

_SIZES = {
    "active_channels": "number of coils",
    "number_of_samples": "length",
    "discard_pre": "discarded samples",
    "discard_post": "discarded samples",
    "trajectory_dimensions": "trajectory's coordinates",
}


@dataclass(frozen=True, eq=False)
class Sampled:
    """`readouts`, all still in frame 0 of slab 0, of images on `matrix` that span `fov_mm`, or zero if unknown."""

    readouts: Readouts
    matrix: tuple[int, ...]
    fov_mm: np.ndarray
    text: str
    notes: list[Note] = field(default_factory=list)


def _kept_points(name: str, heads: np.ndarray) -> slice:
    for size, words in _SIZES.items():
        if np.ptp(heads[size]):
            raise InputError(
                f"The readouts of {name} differ in their {words} ({heads[size].min()} to {heads[size].max()}), with "
                "no flag that tells them apart. Flag those that are navigators or noise."
            )
    first = heads[0]
    points = slice(int(first["discard_pre"]), int(first["number_of_samples"]) - int(first["discard_post"]))
    if points.start >= points.stop:
        raise InputError(f"{name} marks all of its samples as to be discarded.")
    return points


def _partitions(name: str, heads: np.ndarray, encoding: Encoding) -> np.ndarray:
    steps = heads["idx"]["kspace_encode_step_2"].astype(int)
    if not np.ptp(steps):
        return np.zeros_like(steps)
    if max(encoding.encoded.matrix[2], encoding.listed("kspace_encoding_step_2")) < 2:
        raise InputError(f"{name} has a readout outside its encoded matrix of {shape_text(encoding.encoded.matrix)}.")
    return encoding.signed(steps, 2)


def _unsorted(
    read: Callable[[np.ndarray], np.ndarray], rows: np.ndarray, partitions: np.ndarray, places: np.ndarray
) -> Readouts:
    coils, points = read(rows[:1]).shape[1:]
    zeros = np.zeros(len(rows), int)
    return Readouts(read, (coils, points), rows, zeros, partitions, zeros, places)


def is_on_lines(heads: np.ndarray, encoding: Encoding) -> bool:
    """A converter that knows nothing of the sequence, as with Pulseq, calls it Cartesian and counts no lines."""
    return encoding.trajectory in ("cartesian", "epi") and bool(np.ptp(heads["idx"]["kspace_encode_step_1"]))


def on_lines(name: str, records: Records, rows: np.ndarray, encoding: Encoding) -> Sampled:
    """The readout is cropped to the field of view. The matrix grows where the scan has more lines than it."""
    heads = records.heads[rows]
    points = _kept_points(name, heads)
    count = points.stop - points.start
    notes = []
    size, first = _along_readout(name, heads, points, int(encoding.encoded.matrix[0]))
    in_view = encoding.in_view(0, size)
    fov_mm = encoding.encoded.fov_mm[:2] * [in_view / size, 1]
    if in_view == size == 2 * encoding.encoded.matrix[0]:
        notes.append(Note("The readouts are twice as long as the header's matrix, and are taken as oversampled."))
        in_view //= 2
    steps = encoding.signed(heads["idx"]["kspace_encode_step_1"].astype(int), 1)
    line_count = matrix_for(steps, encoding.encoded.matrix[1])
    check_image_shape(name, (in_view, line_count))
    if line_count > encoding.encoded.matrix[1] > 0:
        notes.append(Note(f"The lines span a matrix of {line_count}, not the header's {encoding.encoded.matrix[1]}."))
    measured = np.zeros(size, bool)
    measured[first : first + count] = True
    measured = measured[np.minimum(size // 2 + (np.arange(in_view) - in_view // 2) * size // in_view, size - 1)]
    reversed_rows = flagged(records.heads, "reverse")

    def read(chosen: np.ndarray) -> np.ndarray:
        coils = int(heads[0]["active_channels"])
        lines = np.empty((len(chosen), coils, in_view), np.complex64)
        for part in chunks(len(chosen), max(BATCH_SAMPLES // (coils * size), 1)):
            samples = records.samples(chosen[part], points)
            turned = reversed_rows[chosen[part]]
            samples[turned] = samples[turned, :, ::-1]
            padded = np.pad(samples, [(0, 0), (0, 0), (first, size - first - count)])
            lines[part] = without_oversampling(padded, in_view) * measured
        return lines

    readouts = _unsorted(read, rows, _partitions(name, heads, encoding), steps + line_count // 2)
    dwell_ms = float(heads[0]["sample_time_us"]) / 1000 * size / in_view
    is_timed = dwell_ms > 0 and not reversed_rows[rows].any()
    readouts = replace(
        readouts,
        measured_points=None if measured.all() else measured,
        times_ms=(np.arange(in_view) - in_view // 2) * dwell_ms if is_timed else None,
    )
    return Sampled(readouts, (in_view, line_count), fov_mm, f"{len(np.unique(steps))} of {line_count} lines", notes)


def _along_readout(name: str, heads: np.ndarray, points: slice, size: int) -> tuple[int, int]:
    """The size of k-space along the readout, and where in it the first kept sample lies."""
    count = points.stop - points.start
    if count == size:
        return size, 0
    if np.ptp(heads["center_sample"]) or (count < size and flagged(heads, "reverse").any()):
        raise InputError(f"{name} has partial echoes that are reversed or differ in their centre; they cannot be read.")
    # Writers that do not fill the centre in leave it at zero.
    centre = (int(heads[0]["center_sample"]) or int(heads[0]["number_of_samples"]) // 2) - points.start
    size = matrix_for(np.array([-centre, count - 1 - centre]), size)
    return size, size // 2 - centre


def stored_arms(name: str, records: Records, rows: np.ndarray, encoding: Encoding) -> tuple[Arms, np.ndarray]:
    """The trajectories that the acquisitions carry, and each one's arm among them."""
    heads = records.heads[rows]
    _kept_points(name, heads)
    if (coordinates := int(heads[0]["trajectory_dimensions"])) < 2:
        if encoding.trajectory in ("cartesian", "other"):
            raise NoTrajectory(name, "Its readouts carry none, and no counter numbers their lines.")
        raise NoTrajectory(name, f"Its header names a {encoding.trajectory} trajectory, but its readouts carry none.")
    used, arm_of = np.unique(records.arm_of[rows], return_inverse=True)
    k = np.array([records.arms[arm].reshape(-1, coordinates)[:, :3] for arm in used])
    if not (np.isfinite(k).all() and k[..., :2].any()):
        raise NoTrajectory(name, "Its stored one is zero or not finite.")
    return Arms(name, k, arm_of), arm_of


def on_arms(
    name: str, records: Records, rows: np.ndarray, encoding: Encoding, arms: Arms, arm_of: np.ndarray, choices: Choices
) -> Sampled:
    heads = records.heads[rows]
    points = _kept_points(name, heads)
    if arms.k.shape[1] == heads[0]["number_of_samples"]:
        arms = replace(arms, k=arms.k[:, points])
    elif arms.k.shape[1] != points.stop - points.start:
        raise InputError(
            f"{arms.name} has {arms.k.shape[1]} points an arm, but the readouts of {name} have "
            f"{points.stop - points.start}. Give this scan's own trajectory."
        )
    partitions = _partitions(name, heads, encoding)
    if (heights := kz_steps(arms)) is not None and not partitions.any():
        partitions = heights[arm_of]
    plane = encoding.plane()
    if arms.fov_mm:
        # The console's matrix and field of view mean nothing to a Pulseq sequence.
        plane = replace(plane, matrix=None, fov_mm=arms.fov_mm[:2])
    different, which = distinct(arms.k[..., :2])
    found = scaled(name, different, plane, choices, arms.unit)
    dwell_us = choices.dwell_us or float(heads[0]["sample_time_us"]) or arms.dwell_us
    readouts = _unsorted(partial(records.samples, points=points), rows, partitions, which[arm_of])
    readouts = replace(readouts, trajectories=found.k, times_ms=times_from_echo_ms(found.k[0], dwell_us))
    text = f"{len(found.k)} arms, stored in {found.unit}"
    return Sampled(readouts, found.matrix, np.array(plane.fov_mm or (0, 0), float), text, list(found.notes))


def on_grid_of(calibration: Sampled, images: Sampled) -> Readouts | None:
    """A calibration scan's readouts on the images' matrix; None if it has another field of view or other coils."""
    readouts = calibration.readouts
    same_view = np.allclose(calibration.fov_mm, images.fov_mm, rtol=0.01)
    if not same_view or readouts.shape[0] != images.readouts.shape[0]:
        return None
    if calibration.matrix == images.matrix:
        return readouts
    if readouts.trajectories is not None:
        return readouts if (np.array(calibration.matrix) <= images.matrix).all() else None
    size, line_count = images.matrix
    shared = min(size, calibration.matrix[0])

    def resized(values: np.ndarray) -> np.ndarray:
        result = np.zeros((*values.shape[:-1], size), values.dtype)
        result[..., central(size, shared)] = values[..., central(values.shape[-1], shared)]
        return result

    lines = readouts.places - calibration.matrix[1] // 2 + line_count // 2
    measured = np.ones(calibration.matrix[0], bool) if readouts.measured_points is None else readouts.measured_points
    moved = replace(
        readouts,
        read=lambda rows: resized(readouts.read(rows)),
        shape=(readouts.shape[0], size),
        places=lines,
        measured_points=resized(measured),
        times_ms=None,
    )
    return moved.part((lines >= 0) & (lines < line_count))
