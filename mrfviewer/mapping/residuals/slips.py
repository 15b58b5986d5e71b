"""The slips that are often made in writing a train down, each as the train that would then have been played."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from mrfviewer.sequences.trains import GradientEchoTrain

_WAITS_MS = 400, 1200, 3600
_LONGEST_WAIT_MS = 30_000
_PAUSE_MS = 400
# Shorter pauses are seldom programmed, and would pass for imperfect pulses.
_SHORTEST_PAUSE_MS = 200
_PAUSE_PLACES = 16
_SHIFTS = 4, 10, 20, 40
# A smaller shift, in pulses or as a share of the train, would pass for fluid.
_LEAST_SHIFT = 4
_LEAST_SHIFT_SHARE = 1 / 80
# A TR this many times the usual one holds a wait.
_WAITING = 5


class Slip(NamedTuple):
    """`played` gives the train and a description, for some amounts (k,). Searches begin at `starts`, by `steps`."""

    played: Callable[..., tuple[GradientEchoTrain, str]]
    starts: list[tuple[float, ...]]
    steps: tuple[float, ...]
    resembles_fluid: bool = False


def slips_in(train: GradientEchoTrain) -> list[Slip]:
    count = train.pulse_count
    spacing = count / _PAUSE_PLACES
    pauses = [((index + 0.5) * spacing, np.log(_PAUSE_MS)) for index in range(_PAUSE_PLACES)]
    # Each way is searched by itself, since in a train of lobes a shift one way resembles a shift the other way.
    ways: list[list[tuple[float, ...]]] = [
        [(sign * shift,) for shift in _SHIFTS if shift < count / 2] for sign in (-1, 1)
    ]
    slips = [
        Slip(partial(_repeated, train), [(np.log(wait),) for wait in _WAITS_MS], (0.5,)),
        Slip(partial(_paused, train), list(pauses), (spacing / 2, 0.6), resembles_fluid=True),
        *(Slip(partial(_shifted, train, ("flip_deg",)), shifts, (6,)) for shifts in ways),
    ]
    repetitions_ms = train.per_pulse("tr_ms")
    if np.ptp(repetitions_ms):
        slips += [Slip(partial(_shifted, train, ("flip_deg", "tr_ms", "te_ms")), shifts, (6,)) for shifts in ways]
    if repetitions_ms.max() > _WAITING * np.median(repetitions_ms):
        slips.append(Slip(partial(_without_waits, train), [()], ()))
    return [slip for slip in slips if slip.starts]


def _repeated(train: GradientEchoTrain, log_wait_ms: float) -> tuple[GradientEchoTrain, str]:
    wait_ms = min(float(np.exp(log_wait_ms)), _LONGEST_WAIT_MS)
    played = train.changed(wait_ms=wait_ms, periodic=not train.repeats or train.periodic)
    return played, f"the train repeats after a wait of about {wait_ms / 1000:.1f} s"


def _paused(train: GradientEchoTrain, place: float, log_wait_ms: float) -> tuple[GradientEchoTrain, str]:
    index = int(np.clip(round(place), 0, train.pulse_count - 1))
    wait_ms = float(np.clip(np.exp(log_wait_ms), _SHORTEST_PAUSE_MS, _LONGEST_WAIT_MS))
    repetitions_ms = train.per_pulse("tr_ms")
    repetitions_ms[index] += wait_ms
    words = f"there is a wait of about {wait_ms / 1000:.1f} s near pulse {index + 1}"
    return train.changed(tr_ms=repetitions_ms.tolist()), words


def _shifted(train: GradientEchoTrain, schedules: tuple[str, ...], pulses: float) -> tuple[GradientEchoTrain, str]:
    shift = round(np.copysign(max(abs(pulses), _LEAST_SHIFT, train.pulse_count * _LEAST_SHIFT_SHARE), pulses))
    played = train.changed(**{name: np.roll(train.per_pulse(name), shift).tolist() for name in schedules})
    return played, f"the schedule comes {abs(shift)} pulses {'later' if shift > 0 else 'earlier'}"


def _without_waits(train: GradientEchoTrain) -> tuple[GradientEchoTrain, str]:
    repetitions_ms = train.per_pulse("tr_ms")
    usual_ms = np.maximum(np.median(repetitions_ms), train.per_pulse("te_ms"))
    shortened = np.where(repetitions_ms > _WAITING * usual_ms, usual_ms, repetitions_ms)
    return train.changed(tr_ms=shortened.tolist()), "the train has no waits"
