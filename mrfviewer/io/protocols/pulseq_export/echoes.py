"""Sequences that read all their frames as echoes of one pulse: the spoiled gradient echo, and GESFIDSE."""

from bisect import bisect
from typing import NamedTuple

import numpy as np

from mrfviewer.core.errors import InputError
from mrfviewer.io.protocols.pulseq_export.blocks import Block, Lobe, Timeline, on_raster
from mrfviewer.io.protocols.pulseq_export.encoding import Encoding
from mrfviewer.io.protocols.pulseq_export.pulses import SlicePulse
from mrfviewer.io.protocols.pulseq_export.readouts import Readouts
from mrfviewer.io.protocols.pulseq_export.settings import ExportSettings
from mrfviewer.sequences.gesfidse import Gesfidse

_GRADIENT_ECHO_FLIP_DEG = 10
_GESFIDSE_FLIP_DEG = 90
_GESFIDSE_TR_MS = 4000
_SPOILING_DEG = 117
# The refocused slab is this many slices thick, so that all of the slice is turned by 180°.
_REFOCUSED_SLICES = 5
# Before the first readout, fluid of this T1 comes this near to its steady state.
_FLUID_T1_US = 4e6
_UNSETTLED = 0.005
_FEWEST_DUMMIES = 2


class Played(NamedTuple):
    """A sequence's blocks, and a few words on its timing."""

    blocks: list[Block]
    timing: str


def listening(block: Block, phase_deg: float | None) -> Block:
    """A readout with the receiver at this phase; or, without one, the same gradients unheard."""
    assert block.adc
    return block._replace(adc=None if phase_deg is None else block.adc._replace(phase_deg=phase_deg % 360))


def play_echoes(encoding: Encoding, readouts: Readouts, pulse_us: int, settings: ExportSettings) -> Played:
    shot = _Shot(encoding, readouts, pulse_us, settings)
    trial = Timeline()
    shot.play(trial, 0, 0, 0.0, 0, is_read=False)
    tr_ms = settings.tr_ms or (_GESFIDSE_TR_MS if shot.spin_echo_us else None)
    tr_us = on_raster(tr_ms) if tr_ms else sum(block.duration_us for block in trial.blocks)
    dummies = _dummy_count(shot.flip_deg, tr_us)
    timeline = Timeline()
    for number in range(dummies + len(encoding.order)):
        phase_deg = 0 if shot.spin_echo_us else _SPOILING_DEG * (number * (number + 1) // 2) % 360
        shot.play(timeline, max(number - dummies, 0), number * tr_us, phase_deg, tr_us, is_read=number >= dummies)
    first, last = (f"{shot.echoes_us[index] / 1000:g}" for index in (0, -1))
    echoes = f"TE {first} ms" if first == last else f"{len(shot.echoes_us)} echoes from {first} to {last} ms"
    timing = f"{echoes}, TR {tr_us / 1000:g} ms, flip {shot.flip_deg:g}°, {dummies} dummy pulses"
    return Played(timeline.blocks, timing)


class _Shot:
    """One excitation and its echoes. All lines are read in one direction, so odd and even echoes need no correction."""

    def __init__(self, encoding: Encoding, readouts: Readouts, pulse_us: int, settings: ExportSettings) -> None:
        protocol = settings.protocol
        limits = settings.limits
        self._encoding = encoding
        self._readouts = readouts
        self.spin_echo_us = 2 * on_raster(protocol.spin_echo_ms / 2) if isinstance(protocol, Gesfidse) else 0
        self.flip_deg = settings.flip_deg or (_GESFIDSE_FLIP_DEG if self.spin_echo_us else _GRADIENT_ECHO_FLIP_DEG)
        thickness_m = encoding.fov_m[2]
        self._excitation = SlicePulse("excitation", self.flip_deg, thickness_m, pulse_us, limits)
        refocusing = SlicePulse("refocusing", 180, _REFOCUSED_SLICES * thickness_m, pulse_us, limits)
        self._refocusing = refocusing.block(180, 90)
        times_ms = getattr(protocol, "echo_times_ms", ()) or ([settings.te_ms] if settings.te_ms else [])
        self.echoes_us = [on_raster(time_ms) for time_ms in times_ms]
        # The echo that the refocusing pulse comes before.
        self._refocused = bisect(self.echoes_us, self.spin_echo_us // 2) if self.spin_echo_us else None
        if self._refocused == len(self.echoes_us):
            raise InputError("No echo follows the refocusing pulse; shorten spin_echo_ms, or export a gradient echo.")

        # The moves (shots, echoes + 1, 3) to each readout, and from the last to the spoiled state.
        shots = len(encoding.order)
        origins = np.hstack([np.tile(self._excitation.after, (shots, 1, 1)), readouts.ends[encoding.order]])
        self._moves = np.hstack([readouts.starts[encoding.order], np.tile(encoding.spoiler, (shots, 1, 1))]) - origins
        if self._refocused is not None:
            # Crushers on both sides dephase whatever the pulse excites, and all that it fails to refocus.
            self._crushers = encoding.spoiler - origins[:, self._refocused]
            self._crusher = Lobe(self._crushers, limits)
            self._moves[:, self._refocused] += origins[:, self._refocused] + encoding.spoiler
            # A spoiler as large as a crusher would bring that signal back in a later shot.
            self._moves[:, -1] += 2.5 * encoding.spoiler
        self._lobes = [Lobe(moves, limits) for moves in self._moves.swapaxes(0, 1)]
        if not self.echoes_us:
            pulse = self._excitation.block(self.flip_deg, 0)
            lobe_us = self._lobes[0].block(self._moves[0, 0]).duration_us
            self.echoes_us = [pulse.duration_us - pulse.centre_us + lobe_us + readouts.echo_us]

    def play(self, timeline: Timeline, shot: int, start_us: int, phase_deg: float, tr_us: int, is_read: bool) -> None:
        timeline.add_pulse(self._excitation.block(self.flip_deg, phase_deg), start_us, "TR", tr_us)
        for echo, (arm, echo_us) in enumerate(zip(self._encoding.order[shot], self.echoes_us, strict=True)):
            since_us = self.echoes_us[echo - 1] if echo else 0
            name = f"The time from echo {echo} to echo {echo + 1}" if echo else "TE"
            if echo == self._refocused:
                half_us = self.spin_echo_us // 2
                timeline.add(self._crusher.block(self._crushers[shot]))
                name = f"The time from {f'echo {echo}' if echo else 'the excitation'} to the refocusing pulse"
                timeline.add_pulse(self._refocusing, start_us + half_us, name, half_us - since_us)
                since_us = half_us
                name = f"The time from the refocusing pulse to echo {echo + 1}"
            timeline.add(self._lobes[echo].block(self._moves[shot, echo], self._encoding.labels[arm]))
            timeline.wait_until(start_us + echo_us - self._readouts.echo_us, name, echo_us - since_us)
            readout = listening(self._readouts.blocks[arm], phase_deg if is_read else None)
            timeline.add(readout._replace(labels=(("ECO", echo),)))
        timeline.add(self._lobes[-1].block(self._moves[shot, -1]))


def _dummy_count(flip_deg: float, tr_us: int) -> int:
    """The slice's edges, where the flip is lower, take longest to settle."""
    flips = np.radians(flip_deg) * np.linspace(0.2, 1, 5)
    recovery = np.exp(-tr_us / _FLUID_T1_US)
    kept = recovery * np.cos(flips)
    steady = (1 - recovery) / (1 - kept)
    excess = np.sin(flips) * np.abs(1 - steady) / (np.sin(flips) @ steady)
    count = _FEWEST_DUMMIES
    while excess @ np.abs(kept) ** count > _UNSETTLED:
        count += 1 + count // 50
    return count
