"""A train as the events that are played: its pulses, the preparations between them, and its repeats."""

from typing import NamedTuple, Self

import numpy as np

from mrfviewer.core.jit import kernel
from mrfviewer.core.lanes import WIDTH, exp, load, splat, store
from mrfviewer.sequences.preparations import Step

PULSE = np.dtype(
    [
        *((name, float) for name in ("flip_deg", "phase_deg", "receiver_deg", "tr_ms", "te_ms")),
        ("read", bool),
        ("crushed", bool),
        # The share of Mz that outlasts a crushed pulse. It is above zero.
        ("efficiency", float),
        # The number, from 1, of the preparation that comes just before the pulse; 0 for none.
        ("preparation", np.int32),
    ]
)


class Events(NamedTuple):
    """`pulses` holds `PULSE` records. From each repeat to the next, all phases advance by `phase_step_deg`."""

    pulses: np.ndarray
    preparations: list[list[Step]]
    repeats: int
    phase_step_deg: float

    def with_dummies(self, count: int) -> Self:
        """With unread copies of the first pulse before it, which lead into the train's cycle of phases."""
        if not count:
            return self
        pulses = np.concatenate([np.repeat(self.pulses[:1], count), self.pulses])
        pulses["read"][:count] = False
        pulses["crushed"][:count] = False
        pulses["preparation"][1 : count + 1] = 0
        # A negative flip is a positive one half a turn further on.
        phases = self.pulses["phase_deg"] + 180 * (self.pulses["flip_deg"] < 0)
        step = phases[1] - phases[0] if len(phases) > 1 else self.phase_step_deg
        pulses["phase_deg"][:count] -= step * np.arange(count, 0, -1)
        return self._replace(pulses=pulses, phase_step_deg=self.phase_step_deg + step * count)

    def unrolled(self) -> Self:
        """All the repeats as one long train."""
        pulses = np.tile(self.pulses, self.repeats)
        advance = np.repeat(self.phase_step_deg * np.arange(self.repeats), len(self.pulses))
        pulses["phase_deg"] += advance
        pulses["receiver_deg"] += advance
        return self._replace(pulses=pulses, repeats=1)

    def packed_preparations(self) -> tuple[np.ndarray, np.ndarray]:
        """Every step as a row (S, 10) of its matrix and its time, and where (P + 1,) each preparation starts."""
        rows = [np.append(matrix, time_ms) for steps in self.preparations for matrix, time_ms in steps]
        return np.array(rows, np.float32).reshape(-1, 10), np.cumsum([0, *map(len, self.preparations)])


@kernel
def fill_preparation_effects(
    lanes: np.ndarray, steps: np.ndarray, first_steps: np.ndarray, effects: np.ndarray
) -> None:
    """Each preparation takes Mz to kept × Mz + recovered.

    `effects` is (block, preparation, [kept, recovered], lane), and `lanes` is (block, [−1/T1, −1/T2, …], lane). The
    steps are taken from last to first, and (x, y, z) is how much each component at that moment adds to the final Mz.
    """
    for block in range(len(lanes)):
        rate1, rate2 = load(lanes[block], 0), load(lanes[block], WIDTH)
        for preparation in range(len(first_steps) - 1):
            x, y, z = splat(0.0), splat(0.0), splat(1.0)
            recovered = splat(0.0)
            for index in range(first_steps[preparation + 1] - 1, first_steps[preparation] - 1, -1):
                step = steps[index]
                e1, e2 = exp(rate1 * step[9]), exp(rate2 * step[9])
                recovered += z * (1 - e1)
                x, y, z = x * e2, y * e2, z * e1
                x, y, z = (
                    x * step[0] + y * step[3] + z * step[6],
                    x * step[1] + y * step[4] + z * step[7],
                    x * step[2] + y * step[5] + z * step[8],
                )
            store(effects[block, preparation], 0, z)
            store(effects[block, preparation], WIDTH, recovered)
