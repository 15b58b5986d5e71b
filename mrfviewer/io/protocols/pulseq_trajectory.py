"""The path through k-space of every readout of a Pulseq sequence, as its gradients prescribe it."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mrfviewer.core.errors import InputError
from mrfviewer.core.limits import check_size
from mrfviewer.io.protocols.pulseq_definitions import frame_count, matrix_of
from mrfviewer.io.protocols.pulseq_file import Block, open_pulseq

# Files before version 1.5 do not say what a pulse is for. One that turns further than this is no excitation.
_LARGEST_EXCITATION_DEG = 150


class PulseqTrajectory(NamedTuple):
    """`k_per_m` (arms, points, 3) holds the arms that differ, and `played` (readouts,) says which each readout takes.

    `unexcited` further readouts come before the first pulse, and record noise. A file may define its `matrix`
    along x, y and z, and that its readouts run through several frames; `frames` (readouts,) then gives each one's.
    """

    k_per_m: np.ndarray
    played: np.ndarray
    unexcited: int
    fov_mm: tuple[float, ...] | None
    dwell_us: float
    matrix: tuple[int, ...] | None
    frames: np.ndarray | None


def read_pulseq_trajectory(path: Path) -> PulseqTrajectory:
    sequence = open_pulseq(path)
    numbers: dict[object, int] = {}
    arms: list[np.ndarray] = []
    played = []
    unexcited = 0
    dwell_us = 0.0
    for block, k in readouts_in(sequence.blocks):
        if k is None:
            unexcited += 1
            continue
        # Equal blocks share their events.
        key = id(block.adc), id(block.gradients), block.rotation.tobytes(), tuple(k.round(3))
        if key not in numbers:
            check_size(f"The trajectory of {path.name}", (len(arms), block.adc.num_samples, 3))
            numbers[key] = len(arms)
            arms.append((k + block.area_until(block.sample_times_s).T).astype(np.float32))
        played.append(numbers[key])
        dwell_us = 1e6 * block.adc.dwell
    if not any(arm[:, :2].any() for arm in arms):
        raise InputError(f"{path.name} has no readout under a gradient, so it gives no trajectory.")
    if len(lengths := {len(arm) for arm in arms}) > 1:
        raise InputError(f"The readouts of {path.name} differ in length, from {min(lengths)} to {max(lengths)} points.")
    fov_m = np.ravel(sequence.definitions.get("FOV", ()))
    is_stated = fov_m.dtype.kind in "fi" and len(fov_m) == 3 and (fov_m[:2] > 0).all()
    # Early files give it in millimetres.
    fov_mm = tuple((fov_m * (1000 if fov_m.max() < 2 else 1)).tolist()) if is_stated else None
    count = frame_count(sequence.definitions)
    frames = np.arange(len(played)) % count if count > 1 and not len(played) % count else None
    matrix = matrix_of(sequence.definitions)
    return PulseqTrajectory(np.array(arms), np.array(played), unexcited, fov_mm, dwell_us, matrix, frames)


def readouts_in(blocks: list[Block]) -> Iterator[tuple[Block, np.ndarray | None]]:
    """Each block that reads, with the place (3,) in k-space where it starts; None before the first pulse."""
    k = None
    for block in blocks:
        if block.rf is not None:
            k = _through_pulse(block, k)
        if block.adc is not None:
            yield block, k
        if k is not None:
            k = k + block.area


def refocuses(block: Block) -> bool:
    if block.rf.use == "undefined":
        return bool(360 * abs(np.trapezoid(block.rf.signal, block.rf.t)) > _LARGEST_EXCITATION_DEG)
    return bool(block.rf.use == "refocusing")


def _through_pulse(block: Block, k: np.ndarray | None) -> np.ndarray:
    """Where the block must start in k-space, for its gradients alone to give the path after its pulse."""
    until_pulse = block.area_until(block.rf_centre_s)
    return -k - 2 * until_pulse if k is not None and refocuses(block) else -until_pulse
