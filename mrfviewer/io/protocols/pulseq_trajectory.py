"""The path through k-space of every readout of a Pulseq sequence, as its gradients prescribe it."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from mrfviewer.core.errors import InputError
from mrfviewer.core.limits import check_size
from mrfviewer.io.protocols.pulseq_file import Block, open_pulseq

# Files before version 1.5 do not say what a pulse is for. One that turns further than this is no excitation.
_LARGEST_EXCITATION_DEG = 150


class PulseqTrajectory(NamedTuple):
    """`k_per_m` (arms, points, 3) holds the arms that differ, and `played` (readouts,) says which each readout takes.

    `unexcited` further readouts come before the first pulse, and record noise.
    """

    k_per_m: np.ndarray
    played: np.ndarray
    unexcited: int
    fov_mm: tuple[float, ...] | None
    dwell_us: float


def read_pulseq_trajectory(path: Path) -> PulseqTrajectory:
    sequence = open_pulseq(path)
    numbers: dict[object, int] = {}
    arms: list[np.ndarray] = []
    played = []
    unexcited = 0
    dwell_us = 0.0
    k = None
    for block in sequence.blocks:
        if block.rf is not None:
            k = _through_pulse(block, k)
        if block.adc is not None and k is None:
            unexcited += 1
        elif block.adc is not None and k is not None:
            # Equal blocks share their events.
            key = id(block.adc), id(block.gradients), block.rotation.tobytes(), tuple(k.round(3))
            if key not in numbers:
                check_size(f"The trajectory of {path.name}", (len(arms), block.adc.num_samples, 3))
                numbers[key] = len(arms)
                arms.append((k + block.area_until(block.sample_times_s).T).astype(np.float32))
            played.append(numbers[key])
            dwell_us = 1e6 * block.adc.dwell
        if k is not None:
            k = k + block.area
    if not any(arm[:, :2].any() for arm in arms):
        raise InputError(f"{path.name} has no readout under a gradient, so it gives no trajectory.")
    if len(lengths := {len(arm) for arm in arms}) > 1:
        raise InputError(f"The readouts of {path.name} differ in length, from {min(lengths)} to {max(lengths)} points.")
    fov_m = np.ravel(sequence.definitions.get("FOV", ()))
    is_stated = fov_m.dtype.kind in "fi" and len(fov_m) == 3 and (fov_m[:2] > 0).all()
    # Early files give it in millimetres.
    fov_mm = tuple((fov_m * (1000 if fov_m.max() < 2 else 1)).tolist()) if is_stated else None
    return PulseqTrajectory(np.array(arms), np.array(played), unexcited, fov_mm, dwell_us)


def _through_pulse(block: Block, k: np.ndarray | None) -> np.ndarray:
    """Where the block must start in k-space, for its gradients alone to give the path after its pulse."""
    until_pulse = block.area_until(block.rf_centre_s)
    refocuses = block.rf.use == "refocusing"
    if block.rf.use == "undefined":
        refocuses = 360 * abs(np.trapezoid(block.rf.signal, block.rf.t)) > _LARGEST_EXCITATION_DEG
    return -k - 2 * until_pulse if refocuses and k is not None else -until_pulse
