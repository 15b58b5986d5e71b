"""The echoes, the spin echo and the dose of a vascular protocol. Each try takes a random walk, so there are few."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from mrfviewer.core.errors import InputError
from mrfviewer.core.progress import Progress
from mrfviewer.planning.protocols.criterion import Criterion
from mrfviewer.sequences.gesfidse import Gesfidse
from mrfviewer.sequences.protocol import Protocol

# Doses are tried in these steps, down from the largest.
_DOSE_STEP = 2**-0.5
_MOST_DOSE_STEPS = 6
# The closed form, and the check of a pair, need this many echoes before the refocusing pulse.
_LEAST_BEFORE = 3
_USUAL_CANDIDATES = 4


@dataclass(frozen=True, eq=False)
class EchoTrains:
    """Trains with a protocol's number of echoes, its first echo, its closest spacing and its room for the pulse."""

    protocol: Gesfidse
    largest_ppm: float | None = None

    def __post_init__(self) -> None:
        if not 2 <= self.protocol.free_decay_count < self.protocol.sample_count - 1:
            raise InputError("Optimising a vascular protocol takes two echoes or more on each side of its pulse.")

    def protocol_at(self, before: int, dose_steps: int) -> Gesfidse:
        """With so many echoes `before` the refocusing pulse."""
        times_ms = np.array(self.protocol.echo_times_ms)
        gaps_ms = np.diff(times_ms)
        last_before = self.protocol.free_decay_count - 1
        steps_ms = np.full(len(gaps_ms), gaps_ms.min())
        steps_ms[before - 1] = gaps_ms[last_before]
        new_ms = times_ms[0] + np.r_[0, steps_ms.cumsum()]
        pulse_ms = new_ms[before - 1] + self.protocol.spin_echo_ms / 2 - times_ms[last_before]
        dose_ppm = (self.largest_ppm or self.protocol.contrast_ppm) * _DOSE_STEP**dose_steps
        return self.protocol.changed(
            echo_times_ms=new_ms.round(2).tolist(), spin_echo_ms=round(2 * pulse_ms, 2), contrast_ppm=round(dose_ppm, 3)
        )

    def allows(self, before: int, dose_steps: int) -> bool:
        """The spin echo has to lie within the train."""
        if not (_LEAST_BEFORE <= before < self.protocol.sample_count and 0 <= dose_steps <= _MOST_DOSE_STEPS):
            return False
        candidate = self.protocol_at(before, dose_steps)
        return candidate.spin_echo_ms <= candidate.echo_times_ms[-1]


def better_echoes(trains: EchoTrains, criterion: Criterion, progress: Progress) -> Iterator[Protocol]:
    """Ever better ones, by steps in either setting. None makes a wanted parameter worse, unless the dose forces it."""
    must_change = trains.protocol.contrast_ppm > (trains.largest_ppm or np.inf)

    @cache
    def merit(before: int, dose_steps: int) -> float:
        done = merit.cache_info().currsize

        def of_candidate(_: str, fraction: float) -> None:
            progress("Trying echoes and doses", (done + fraction) / max(_USUAL_CANDIDATES, done + 2))

        if not trains.allows(before, dose_steps):
            return np.inf
        score = criterion.score(trains.protocol_at(before, dose_steps), of_candidate)
        return score.merit() if score.is_better or must_change else np.inf

    stride = max(trains.protocol.sample_count // 16, 1)
    best = max(trains.protocol.free_decay_count, _LEAST_BEFORE), 0
    if merit(*best) < np.inf:
        yield trains.protocol_at(*best)
    for move in (-stride, 0), (stride, 0), (0, 1):
        while merit(*(candidate := (best[0] + move[0], best[1] + move[1]))) < merit(*best):
            best = candidate
            yield trains.protocol_at(*best)
