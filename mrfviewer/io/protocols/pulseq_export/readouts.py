"""Gradients that take the receiver through given samples of k-space, within the limits."""

from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline

from mrfviewer.io.protocols.pulseq_export.blocks import (
    ADC_DEAD_US,
    RASTER_US,
    Adc,
    Block,
    Trapezoid,
    Wave,
    ramp_us,
    raster_above,
)
from mrfviewer.io.protocols.pulseq_export.settings import Limits

_SHORTEST_DWELL_US = 2
_RASTER_S = RASTER_US / 1e6


class Readouts(NamedTuple):
    """A block for each arm, with the places (arms, 3) in k-space where it `starts` and `ends`."""

    blocks: list[Block]
    starts: np.ndarray
    ends: np.ndarray
    # From a block's start to its sample nearest the centre of k-space.
    echo_us: int


def straight_readouts(centres: np.ndarray, steps: np.ndarray, samples: int, wanted_us: int, limits: Limits) -> Readouts:
    """Lines or spokes, whose sample `samples // 2` lies at `centres` (arms, 3), and the others `steps` apart."""
    longest = float(np.linalg.norm(steps, axis=1).max())
    # Samples lie in the middle of their dwell times, so only an even dwell puts the echo on the raster.
    dwell_us = raster_above(max(wanted_us, 1e6 * longest / limits.gradient_hz_per_m), _SHORTEST_DWELL_US)
    ramp = ramp_us(1e6 * longest / dwell_us, limits)
    before_us = samples // 2 * dwell_us + dwell_us // 2
    echo_us = ramp + raster_above(before_us)
    flat_us = echo_us - ramp + raster_above(samples * dwell_us - before_us)
    adc = Adc(samples, dwell_us, echo_us - before_us)
    amplitudes = 1e6 * steps / dwell_us
    blocks = [Block(flat_us + 2 * ramp, Trapezoid(tuple(each), ramp, flat_us), adc=adc) for each in amplitudes.tolist()]
    starts = centres - amplitudes * (echo_us - ramp / 2) / 1e6
    return Readouts(blocks, starts, starts + amplitudes * (flat_us + ramp) / 1e6, echo_us)


def curved_readouts(k: np.ndarray, limits: Limits) -> Readouts:
    """Arms `k` (arms, samples), as x + iy, that start at the centre. The dwell is the shortest within the limits."""
    curve = CubicSpline(np.arange(k.shape[1]), k, axis=1, bc_type=((1, np.zeros(len(k))), "not-a-knot"))
    for_gradient_s = np.abs(np.diff(k)).max() / limits.gradient_hz_per_m
    for_slew_s = np.sqrt(np.abs(np.diff(k, 2)).max() / limits.slew_hz_per_m_s)
    dwell_us = max(1e6 * for_gradient_s, 1e6 * for_slew_s, _SHORTEST_DWELL_US)
    while True:
        # The receiver's raster is 0.1 µs.
        dwell_us = raster_above(10 * dwell_us, 1) / 10
        echo_us = raster_above(ADC_DEAD_US + dwell_us / 2) + 2 * RASTER_US
        adc = Adc(k.shape[1], dwell_us, round(echo_us - dwell_us / 2))
        waves = _waves(curve, adc, limits)
        slew = np.abs(np.diff(waves)).max() / _RASTER_S
        if np.abs(waves).max() <= limits.gradient_hz_per_m and slew <= limits.slew_hz_per_m_s:
            break
        dwell_us *= 1.01
    blocks = [Block(len(wave) * RASTER_US, Wave(np.stack([wave.real, wave.imag])), adc=adc) for wave in waves]
    ends = waves.sum(axis=1) * _RASTER_S
    starts = np.zeros((len(k), 3))
    return Readouts(blocks, starts, np.column_stack([ends.real, ends.imag, starts[:, 2]]), echo_us)


def _waves(curve: CubicSpline, adc: Adc, limits: Limits) -> np.ndarray:
    """The gradients (arms, T), as x + iy, that follow the curve through its samples and then fall to zero."""
    end_us = raster_above(adc.delay_us + adc.samples * adc.dwell_us + ADC_DEAD_US)
    times_us = np.arange(-RASTER_US, end_us + 2 * RASTER_US, RASTER_US)
    sample = np.maximum((times_us - adc.delay_us) / adc.dwell_us - 0.5, 0)
    within = np.minimum(sample, adc.samples - 1)
    k = curve(within) + curve(within, 1) * (sample - within)
    # A gradient is straight between its samples, which cuts each bend by an eighth of its second difference.
    waves = np.diff(k[:, 1:-1] - np.diff(k, 2) / 8) / _RASTER_S
    steps = ramp_us(np.abs(waves[:, -1]).max(), limits) // RASTER_US
    return np.hstack([waves, waves[:, -1:] * np.linspace(1, 0, steps + 1)[1:]])
