"""A sequence as plain blocks in time. Times are in µs, gradients in Hz/m, and k-space in cycles per metre."""

from dataclasses import dataclass
from math import ceil, sqrt
from typing import Literal, NamedTuple

import numpy as np

from mrfviewer.core.errors import InputError
from mrfviewer.io.protocols.pulseq_export.settings import Limits

RASTER_US = 10
RF_DEAD_US = 100
RF_RINGDOWN_US = 30
ADC_DEAD_US = 10
TIME_BANDWIDTH = 4
# A longer sequence would be too large a file to read back.
MAX_BLOCKS = 1_500_000
# Along x, y and z.
Vector = tuple[float, ...]
Labels = tuple[tuple[str, int], ...]


class Trapezoid(NamedTuple):
    amplitude: Vector
    ramp_us: int
    flat_us: int
    delay_us: int = 0


@dataclass(frozen=True, eq=False)
class Wave:
    """`amplitudes` (2, T) along x and y, in the middle of each step of the raster. They begin and end at zero."""

    amplitudes: np.ndarray


class Pulse(NamedTuple):
    shape: Literal["sinc", "hard", "adiabatic"]
    use: str
    flip_deg: float
    duration_us: int
    delay_us: int = RF_DEAD_US
    phase_deg: float = 0.0


class Adc(NamedTuple):
    samples: int
    dwell_us: float
    delay_us: int
    phase_deg: float = 0.0


class Block(NamedTuple):
    duration_us: int
    gradient: Trapezoid | Wave | None = None
    pulse: Pulse | None = None
    adc: Adc | None = None
    labels: Labels = ()

    @property
    def centre_us(self) -> int:
        """Of its pulse."""
        assert self.pulse
        return self.pulse.delay_us + self.pulse.duration_us // 2


class TooShortError(Exception):
    """The time called `name` cannot hold what must be played in it."""

    def __init__(self, name: str, given_us: int, needed_us: int) -> None:
        super().__init__(f"{name} must be at least {needed_us / 1000:.2f} ms, not {given_us / 1000:g} ms")
        self.missing_us = needed_us - given_us


def raster_above(time_us: float, raster_us: int = RASTER_US) -> int:
    return raster_us * ceil(time_us / raster_us - 1e-9)


def on_raster(time_ms: float) -> int:
    """The nearest time that gradients can keep, in µs."""
    return RASTER_US * round(1000 * time_ms / RASTER_US)


def ramp_us(amplitude: float, limits: Limits) -> int:
    return max(raster_above(1e6 * amplitude / limits.slew_hz_per_m_s), RASTER_US)


class Lobe:
    """The shortest gradient that can make each of some `moves` (…, 3) through k-space. All then take equally long."""

    def __init__(self, moves: np.ndarray, limits: Limits) -> None:
        area = float(np.linalg.norm(moves, axis=-1).max())
        peak = min(sqrt(area * limits.slew_hz_per_m_s), limits.gradient_hz_per_m)
        self._ramp_us = ramp_us(peak, limits)
        self._flat_us = max(raster_above(1e6 * area / max(peak, 1e-9)) - self._ramp_us, 0)

    def block(self, move: np.ndarray, labels: Labels = ()) -> Block:
        amplitude = (1e6 * move / (self._ramp_us + self._flat_us)).round(3)
        gradient = Trapezoid(tuple(amplitude.tolist()), self._ramp_us, self._flat_us)
        return Block(2 * self._ramp_us + self._flat_us, gradient, labels=labels)


class Timeline:
    """Blocks in order. The first may begin before time zero."""

    def __init__(self) -> None:
        self.blocks: list[Block] = []
        self.now_us = 0

    def add(self, block: Block) -> None:
        if len(self.blocks) == MAX_BLOCKS:
            raise InputError(f"The sequence would have more than {MAX_BLOCKS:,} blocks; use fewer shots or repeats.")
        self.blocks.append(block)
        self.now_us += block.duration_us

    def wait_until(self, time_us: int, name: str, given_us: int) -> None:
        """Whether that is still to come depends on a time of the protocol, which has this `name` and value."""
        if not self.blocks:
            self.now_us = time_us
        elif time_us < self.now_us:
            raise TooShortError(name, given_us, given_us + self.now_us - time_us)
        elif time_us > self.now_us:
            self.add(Block(time_us - self.now_us))

    def add_pulse(self, block: Block, centre_us: int, name: str, given_us: int) -> None:
        self.wait_until(centre_us - block.centre_us, name, given_us)
        self.add(block)
