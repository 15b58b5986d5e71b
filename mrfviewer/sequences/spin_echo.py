"""T2 decay over spin echoes, with the stimulated echoes that real pulses add."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from mrfviewer.core.progress import Progress
from mrfviewer.sequences.decay import Decay
from mrfviewer.sequences.protocol import T2_RANGE_MS, TIME_BOUNDS_MS, Tissues
from mrfviewer.sequences.relaxometry import B1_BOUNDS, FLUID_BOUNDS, SliceSelective

# Both relaxation rates of pure water, in 1/ms.
_WATER_RATE = 3e-4
# How far an echo may lie from its place in the train, in spacings.
_OFF_BEAT = 0.1


class SpinEcho(Decay, SliceSelective):
    """Ideal pulses give an exponential, and so do echoes that are too unevenly spaced to be of one train."""

    title: ClassVar = "Spin echo"
    default_ranges: ClassVar = {"T2": (5.0, T2_RANGE_MS[1])}
    bounds: ClassVar = {"T2": TIME_BOUNDS_MS, "T1": TIME_BOUNDS_MS, "B1": B1_BOUNDS} | FLUID_BOUNDS
    layers_needed: ClassVar = 12

    sequence: str = "spin_echo"
    # The nominal angle, which B1 and the slice profile scale.
    refocus_deg: float = Field(180.0, ge=30, le=270)
    # Stimulated echoes decay with T1. Unless it is given, 1/T1 exceeds water's by this share of what 1/T2 does.
    r1_over_r2: float = Field(0.1, ge=0, le=1)
    # Scanners often give the first echo a pulse and crushers of its own.
    first_echo_gain: float = Field(1.0, gt=0, le=2)

    @property
    def settings_in_play(self) -> set[str]:
        if not self.is_one_train:
            return super().settings_in_play - {"b1", "slice_profile"}
        return super().settings_in_play | {"first_echo_gain"} | (set() if "T1" in self.priors else {"r1_over_r2"})

    @property
    def b1_starts(self) -> tuple[float, ...]:
        """In a sharp slice, a B1 above 1 gives the same echoes as one as far below it."""
        return (0.85,)

    @property
    def is_one_train(self) -> bool:
        return echo_numbers(np.array(self.echo_times_ms)) is not None

    def tissue_signals(self, values: Tissues, progress: Progress) -> np.ndarray:
        """The echoes (M, D), float32."""
        signals = self._echoes(values, progress)
        signals[:, 0] *= self.first_echo_gain
        return signals

    def _echoes(self, values: Tissues, progress: Progress) -> np.ndarray:
        times_ms = np.array(self.echo_times_ms)
        b1 = self.b1_of(values)
        is_ideal = self.refocus_deg == 180 and (b1 == 1).all()
        if is_ideal or (numbers := echo_numbers(times_ms)) is None:
            return super().tissue_signals(values, progress)
        from mrfviewer.sequences.simulators.cpmg import echoes

        t2_ms = values["T2"]
        t1_ms = values.get("T1", 1 / np.minimum(_WATER_RATE + self.r1_over_r2 * (1 / t2_ms - _WATER_RATE), 1 / t2_ms))
        spacing_ms = echo_spacing_ms(times_ms)
        train = echoes(t2_ms, t1_ms, self.refocus_deg * b1, spacing_ms, numbers[-1])[:, numbers[0] - 1 :]
        # A first echo that comes late, or early, has decayed for that much longer.
        start = np.sin(np.pi / 2 * b1) * np.exp((numbers[0] * spacing_ms - times_ms[0]) / t2_ms)
        return train * start[:, None].astype(np.float32)


def echo_spacing_ms(times_ms: np.ndarray) -> float:
    return float(np.median(np.diff(np.unique(times_ms))))


def echo_numbers(times_ms: np.ndarray) -> np.ndarray | None:
    """Each echo's place in the train, from 1; None if they are not those of one train."""
    if len(np.unique(times_ms)) < 2:
        return None
    places = times_ms / echo_spacing_ms(times_ms)
    # The first few may have been dropped. Otherwise a late first echo is still the first.
    if abs(places[0] - round(places[0])) > _OFF_BEAT or not 0.5 < places[0] < 4.5:
        places += 1 - places[0]
    numbers = np.rint(places).astype(int)
    on_beat = np.abs(places - numbers).max() <= _OFF_BEAT
    return numbers if on_beat and np.all(np.diff(numbers) == 1) else None
