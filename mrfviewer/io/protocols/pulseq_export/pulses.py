"""The pulses of an exported sequence, each as short as is wanted or as the limits allow."""

import numpy as np

from mrfviewer.core.errors import InputError
from mrfviewer.io.protocols.pulseq_export.blocks import (
    RASTER_US,
    RF_DEAD_US,
    RF_RINGDOWN_US,
    TIME_BANDWIDTH,
    Block,
    Pulse,
    Trapezoid,
    ramp_us,
    raster_above,
)
from mrfviewer.io.protocols.pulseq_export.settings import Limits

# A pulse's centre lies on the raster.
_PULSE_RASTER_US = 2 * RASTER_US
_ADIABATIC_US = 10_000
# A windowed sinc peaks a little above its bandwidth times its turns.
_SINC_PEAK = 1.02
# pypulseq's hyperbolic secant, at its default adiabaticity.
_ADIABATIC_PEAK_UT = 13.5


class SlicePulse:
    """A windowed sinc under a gradient along z, for flips up to `largest_deg`.

    `after` (3,) is how far k-space is crossed from its centre to its block's end, and as far before the centre.
    """

    def __init__(self, use: str, largest_deg: float, thickness_m: float, wanted_us: int, limits: Limits) -> None:
        for_b1_s = _SINC_PEAK * TIME_BANDWIDTH * largest_deg / 360 / limits.b1_hz
        for_gradient_s = TIME_BANDWIDTH / thickness_m / limits.gradient_hz_per_m
        duration_us = raster_above(max(wanted_us, 1e6 * for_b1_s, 1e6 * for_gradient_s), _PULSE_RASTER_US)
        amplitude = 1e6 * TIME_BANDWIDTH / thickness_m / duration_us
        ramp = ramp_us(amplitude, limits)
        delay_us = max(ramp, RF_DEAD_US)
        self._gradient = Trapezoid((0, 0, amplitude), ramp, duration_us, delay_us - ramp)
        self._pulse = Pulse("sinc", use, largest_deg, duration_us, delay_us)
        self._duration_us = delay_us + duration_us + max(ramp, RF_RINGDOWN_US)
        self.after = np.array([0, 0, amplitude * (duration_us + ramp) / 2e6])

    def block(self, flip_deg: float, phase_deg: float) -> Block:
        return Block(self._duration_us, self._gradient, _turned(self._pulse, flip_deg, phase_deg))


def hard_pulse(use: str, flip_deg: float, phase_deg: float, limits: Limits) -> Block:
    duration_us = raster_above(max(1e6 * abs(flip_deg) / 360 / limits.b1_hz, 100), _PULSE_RASTER_US)
    return _unselective(_turned(Pulse("hard", use, flip_deg, duration_us), flip_deg, phase_deg))


def inversion_pulse(limits: Limits) -> Block:
    if limits.b1_ut < _ADIABATIC_PEAK_UT:
        raise InputError(f"The adiabatic inversion needs a B1 of {_ADIABATIC_PEAK_UT:g} µT; raise the largest B1.")
    return _unselective(Pulse("adiabatic", "inversion", 180, _ADIABATIC_US))


def _unselective(pulse: Pulse) -> Block:
    return Block(pulse.delay_us + pulse.duration_us + RF_RINGDOWN_US, pulse=pulse)


def _turned(pulse: Pulse, flip_deg: float, phase_deg: float) -> Pulse:
    """A file's amplitudes are positive, so a negative flip is one about the opposite axis."""
    return pulse._replace(flip_deg=max(abs(flip_deg), 1e-6), phase_deg=(phase_deg + 180 * (flip_deg < 0)) % 360)
