"""A timed sequence as a Pulseq file, through pypulseq and its checks."""

from copy import copy
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from mrfviewer.core.atomic import atomic
from mrfviewer.core.errors import InputError
from mrfviewer.core.progress import Progress, silent
from mrfviewer.io.arrays import check_suffix
from mrfviewer.io.protocols.pulseq_export.blocks import (
    ADC_DEAD_US,
    RF_DEAD_US,
    RF_RINGDOWN_US,
    TIME_BANDWIDTH,
    Adc,
    Block,
    Pulse,
    Trapezoid,
    Wave,
)
from mrfviewer.io.protocols.pulseq_export.settings import ExportSettings, Limits
from mrfviewer.io.protocols.pulseq_export.timing import TimedSequence, timed_sequence
from mrfviewer.kspace.measurement import Pattern


def export_sequence(
    path: str | PathLike[str],
    pattern: Pattern,
    settings: ExportSettings | None = None,
    phase_axis: int | None = 0,
    progress: Progress = silent,
) -> str:
    """Write a `.seq` file that samples a trajectory, a mask (rows, cols), or masks (frames, rows, cols).

    A mask's lines lie along `phase_axis`; without one, it is the ky × kz plane of a slab. Returns a summary.
    """
    check_suffix(Path(path), (".seq",))
    timed = timed_sequence(pattern, settings or ExportSettings(), phase_axis)
    with atomic(Path(path)) as target:
        write_timed(target, timed, progress)
    return timed.summary


def write_timed(path: Path, timed: TimedSequence, progress: Progress = silent) -> None:
    """pypulseq is slow for each block, so it builds and checks only those that differ."""
    builder = _Builder(timed.limits)
    sequence = builder.sequence
    numbers = {block: number for number, block in enumerate(dict.fromkeys(timed.blocks), 1)}
    for block, number in numbers.items():
        builder.add(block)
        progress("Writing the sequence", number / len(numbers))
    passed, faults = sequence.check_timing()
    if not passed:
        raise InputError(f"{path.name} would fail Pulseq's timing check: {faults[0]}")
    played = list(enumerate(map(numbers.__getitem__, timed.blocks), 1))
    sequence.block_cache.clear()
    sequence.block_events = {place: sequence.block_events[number] for place, number in played}
    sequence.block_durations = {place: sequence.block_durations[number] for place, number in played}
    for name, value in timed.definitions.items():
        sequence.set_definition(name, value)
    # pypulseq adds its ending to a name that has it in capitals.
    written = path.with_suffix(".seq")
    sequence.write(str(written), check_timing=False, remove_duplicates=False)
    written.replace(path)


class _Builder:
    """Makes pypulseq's events, each of them once. It refuses any that passes the limits."""

    def __init__(self, limits: Limits) -> None:
        import pypulseq

        self._pp = pypulseq
        self._system = pypulseq.Opts(
            max_grad=limits.gradient_mt_per_m,
            grad_unit="mT/m",
            max_slew=limits.slew_t_per_m_s,
            slew_unit="T/m/s",
            rf_dead_time=RF_DEAD_US / 1e6,
            rf_ringdown_time=RF_RINGDOWN_US / 1e6,
            adc_dead_time=ADC_DEAD_US / 1e6,
        )
        self.sequence = pypulseq.Sequence(self._system)
        self._gradients: dict[Trapezoid | Wave, list[Any]] = {}
        self._shapes: dict[Pulse, Any] = {}

    def add(self, block: Block) -> None:
        events = [self._pp.make_label(name, "SET", value) for name, value in block.labels]
        if block.gradient:
            if block.gradient not in self._gradients:
                self._gradients[block.gradient] = self._gradient(block.gradient)
            events += self._gradients[block.gradient]
        if block.pulse:
            events.append(self._pulse(block.pulse))
        if block.adc:
            events.append(self._adc(block.adc))
        self.sequence.add_block(*events, self._pp.make_delay(block.duration_us / 1e6))

    def _gradient(self, gradient: Trapezoid | Wave) -> list[Any]:
        if isinstance(gradient, Wave):
            events = [
                self._pp.make_arbitrary_grad(axis, wave, first=0, last=0, system=self._system)
                for axis, wave in zip("xy", gradient.amplitudes, strict=True)
                if wave.any()
            ]
        else:
            times_us = {"rise_time": gradient.ramp_us, "flat_time": gradient.flat_us, "delay": gradient.delay_us}
            times_s = {name: time_us / 1e6 for name, time_us in times_us.items()}
            events = [
                self._pp.make_trapezoid(axis, amplitude=amplitude, system=self._system, **times_s)
                for axis, amplitude in zip("xyz", gradient.amplitude, strict=True)
                if abs(amplitude) > 1e-3
            ]
        for event in events:
            # With its number, an event's shape is not compressed again in every block.
            registered = self.sequence.register_grad_event(event)
            event.id = registered[0] if isinstance(gradient, Wave) else registered
        return events

    def _pulse(self, pulse: Pulse) -> Any:
        """Pulses that differ only in flip and phase share their shape."""
        unit = pulse._replace(flip_deg=1.0, phase_deg=0.0)
        if unit not in self._shapes:
            self._shapes[unit] = shape = self._shape(unit)
            shape.shape_IDs = self.sequence.register_rf_event(shape)[1]
        event = copy(self._shapes[unit])
        if pulse.shape != "adiabatic":
            event.signal = event.signal * pulse.flip_deg
        event.phase_offset = np.radians(pulse.phase_deg)
        return event

    def _shape(self, pulse: Pulse) -> Any:
        common = {"duration": pulse.duration_us / 1e6, "delay": pulse.delay_us / 1e6, "use": pulse.use}
        if pulse.shape == "adiabatic":
            event = self._pp.make_adiabatic_pulse("hypsec", dwell=1e-5, system=self._system, **common)
            event.center = pulse.duration_us / 2e6
            return event
        flip = np.radians(pulse.flip_deg)
        if pulse.shape == "hard":
            return self._pp.make_block_pulse(flip, system=self._system, **common)
        shape = {"apodization": 0.5, "time_bw_product": TIME_BANDWIDTH}
        return self._pp.make_sinc_pulse(flip, system=self._system, **shape, **common)

    def _adc(self, adc: Adc) -> Any:
        times_s = {"dwell": adc.dwell_us / 1e6, "delay": adc.delay_us / 1e6}
        return self._pp.make_adc(adc.samples, phase_offset=np.radians(adc.phase_deg), system=self._system, **times_s)
