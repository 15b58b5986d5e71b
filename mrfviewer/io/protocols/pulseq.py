"""The settings of a gradient-echo train, from a Pulseq `.seq` file."""

from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from mrfviewer.core.errors import InputError, reading
from mrfviewer.io.protocols.pulseq_definitions import frame_count
from mrfviewer.io.protocols.pulseq_file import open_pulseq
from mrfviewer.io.protocols.pulseq_train import Excitation, Prepared, PulseqTrain
from mrfviewer.sequences.protocol import MAX_SAMPLES

# A shorter pattern that repeats is a cycle within one train.
_FEWEST_FRAMES = 8
_Events = list[Excitation | Prepared]


def read_pulseq(path: Path, every_repeat: bool | None = None, repeated: bool = False) -> dict[str, Any]:
    """The train under a protocol's names. `repeated` says that the protocol states the repeats itself.

    A file that repeats one train gives that train and its `repeats`, unless `every_repeat` is true. By default
    it is true for a slice, and false for a slab, whose repeats encode the partitions of the same frames, and for a
    file that defines how many frames it has.
    """
    file = open_pulseq(path)
    with reading(path, "a Pulseq sequence"):
        try:
            train = PulseqTrain(file)
            events = list(train.events())
        except InputError as error:
            raise InputError(f"{path.name}: {error}") from error
        repeats_frames = train.is_slab or frame_count(file.definitions) > 1
        wants_one_train = every_repeat is False or (repeats_frames and (repeated or every_repeat is None))
        repeats = _repeats(events, train.spoiled) if wants_one_train else 1
        length = len(events) // repeats
        period_s = train.duration_s if repeats == 1 else events[length].time_s - events[0].time_s
        settings = _settings(events[-length:], period_s if repeated or repeats > 1 else None)
        if (count := len(settings["flip_deg"])) > MAX_SAMPLES:
            raise InputError(f"{path.name} has {count:,} excitations in one train; the limit is {MAX_SAMPLES:,}.")
        return settings | {"slice_profile": train.slice_profile()} | ({"repeats": repeats} if repeats > 1 else {})


def _repeats(events: _Events, spoiled: bool) -> int:
    """How often the file plays the same train. Only the last repeat has to be read."""
    excitations = [event for event in events if isinstance(event, Excitation)]
    flips = np.array([_flip_deg(event) for event in events])
    times_ms = 1000 * np.array([event.time_s for event in events])
    for length in range(1, len(events) // 2 + 1):
        repeats, spare = divmod(len(events), length)
        if spare or len(excitations) % repeats:
            continue
        starts_ms = times_ms[::length]
        alike = [flips.reshape(repeats, -1), times_ms.reshape(repeats, -1) - starts_ms[:, None], np.diff(starts_ms)]
        if any(np.ptp(values, axis=0).max() > 0.02 for values in alike):
            continue
        if sum(_is_read(event) for event in events[-length:]) < _FEWEST_FRAMES:
            return 1
        # Where gradients spoil, a phase that grows evenly changes nothing, so RF spoiling may run on.
        phases = np.reshape([event.phase_deg for event in excitations], (repeats, -1))
        turns = np.exp(1j * np.radians(np.diff(phases, 2) if spoiled else phases))
        if np.abs(turns - turns[0]).max() < 1e-2:
            return repeats
    return 1


def _flip_deg(event: Excitation | Prepared) -> float:
    """Enough to tell events apart; a preparation's is negative."""
    if isinstance(event, Excitation):
        return event.flip_deg
    return -float(event.pulses.flip_deg.sum())


def _is_read(event: Excitation | Prepared) -> bool:
    return isinstance(event, Excitation) and event.echo_s is not None


def _settings(events: _Events, period_s: float | None) -> dict[str, Any]:
    """Of one train, which starts again after `period_s` if that is given."""
    last = max(index for index, event in enumerate(events) if isinstance(event, Excitation))
    # Preparations after the last pulse belong to the next repeat.
    carried = [event._replace(time_s=event.time_s - period_s) for event in events[last + 1 :]] if period_s else []
    events = carried + events[: last + 1]
    intervals_ms = 1000 * np.diff([event.time_s for event in events])
    excites = np.array([isinstance(event, Excitation) for event in events])
    excitations = [event for event in events if isinstance(event, Excitation)]
    first_read = next(event for event in excitations if _is_read(event))
    te_ms = 1000 * np.array([event.echo_s or 0 for event in excitations])
    tr_ms = intervals_ms[excites[:-1]]
    last_tr_ms = max(tr_ms[-1], te_ms[-1])
    settings: dict[str, Any] = {}
    if period_s:
        rest_ms = 1000 * (events[0].time_s + period_s - events[-1].time_s)
        last_tr_ms = min(last_tr_ms, rest_ms)
        settings["wait_ms"] = round(float(rest_ms - last_tr_ms), 5)
    phases = np.array([event.phase_deg for event in excitations]) - first_read.phase_deg
    receiver = np.array([event.receiver_deg for event in excitations]) - first_read.receiver_deg
    # Files keep six digits; rounding makes a step of π exactly 180°.
    settings |= {
        "flip_deg": np.round([event.flip_deg for event in excitations], 5),
        "tr_ms": np.append(tr_ms, last_tr_ms).round(5),
        "te_ms": te_ms.round(5),
        "rf_phase_deg": phases.round(2),
        "receiver_phase_deg": receiver.round(2),
    }
    if unread := [number for number, event in enumerate(excitations, 1) if not _is_read(event)]:
        settings["unread_pulses"] = unread
    numbers = np.cumsum(excites) + 1
    preparations = [
        _preparation(event, int(number), float(interval_ms))
        for event, number, interval_ms in zip(events, numbers, intervals_ms, strict=False)
        if isinstance(event, Prepared)
    ]
    if inversions := [event for event in events if isinstance(event, Prepared) and event.is_inversion]:
        settings["inversion_pulse_efficiency"] = round(-fmean(each.pulses.mz[-1] for each in inversions), 4)
        settings["inversion_transverse_ms"] = round(1000 * fmean(each.pulses.transverse_s for each in inversions), 3)
    leading = int(np.argmax(excites))
    if leading and preparations[leading - 1]["kind"] == "inversion":
        settings["inversion_ms"] = np.array([preparations.pop(leading - 1)["delay_ms"]])
    return settings | ({"preparations": preparations} if preparations else {})


def _preparation(event: Prepared, before_pulse: int, until_next_ms: float) -> dict[str, Any]:
    if event.is_inversion:
        return {"kind": "inversion", "before_pulse": before_pulse, "delay_ms": round(until_next_ms, 5)}
    pulses = event.pulses
    intervals_ms = 1000 * np.diff(pulses.times_s)
    return {
        "kind": "pulses",
        "before_pulse": before_pulse,
        "flip_deg": pulses.flip_deg.round(3).tolist(),
        "phase_deg": pulses.phase_deg.round(2).tolist(),
        "interval_ms": intervals_ms.round(5).tolist(),
        "delay_ms": round(float(until_next_ms - intervals_ms.sum()), 5),
    }
