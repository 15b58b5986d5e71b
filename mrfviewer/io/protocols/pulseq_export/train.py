"""A FISP train with its preparations, played once for each shot."""

from itertools import count

import numpy as np

from mrfviewer.io.protocols.pulseq_export.blocks import Block, Lobe, Timeline, on_raster
from mrfviewer.io.protocols.pulseq_export.echoes import Played, listening
from mrfviewer.io.protocols.pulseq_export.encoding import Encoding
from mrfviewer.io.protocols.pulseq_export.pulses import SlicePulse, hard_pulse, inversion_pulse
from mrfviewer.io.protocols.pulseq_export.readouts import Readouts
from mrfviewer.io.protocols.pulseq_export.settings import ExportSettings, Limits
from mrfviewer.sequences.fisp import Fisp
from mrfviewer.sequences.preparations import Preparation

# After this many of the longest T1, less than 1 % is left of how the magnetisation began.
_RECOVERY_T1S = 5


def play_train(encoding: Encoding, readouts: Readouts, pulse_us: int, settings: ExportSettings) -> Played:
    """A protocol that starts from rest gets the time to recover before each shot. One that repeats settles first."""
    protocol = settings.protocol
    assert isinstance(protocol, Fisp)
    player = _Player(protocol, encoding, readouts, pulse_us, settings.limits)
    recovery_ms = _RECOVERY_T1S * protocol.priors["T1"][1]
    repeats = protocol.repeats or 1
    shots = len(encoding.order)
    wait_ms = protocol.wait_ms if settings.wait_ms is None else settings.wait_ms
    settles = protocol.periodic or settings.wait_ms is not None
    unheard = 0
    while settles and player.next_us < 1000 * recovery_ms:
        player.play_shot(None, repeats if protocol.every_repeat else 1, wait_ms)
        unheard += 1
    for shot in range(shots):
        if not (settles or protocol.every_repeat) and repeats > 1:
            player.play_shot(None, repeats - 1, wait_ms)
        player.play_shot(shot, repeats if protocol.every_repeat else 1, wait_ms if settles else recovery_ms)
    timing = f"{protocol.sample_count} frames"
    if settles:
        timing += f", repeated after {wait_ms / 1000:g} s, {unheard} dummy trains"
    elif shots > 1:
        timing += f", with {recovery_ms / 1000:g} s to recover after each train"
    return Played(player.timeline.blocks, timing)


class _Player:
    """`next_us` is the time at which the centre of the next pulse is due."""

    def __init__(self, protocol: Fisp, encoding: Encoding, readouts: Readouts, pulse_us: int, limits: Limits) -> None:
        self.timeline = Timeline()
        self.next_us = 0
        # The name and the length of the time that ends then.
        self._interval = "TR", 0
        self._protocol = protocol
        self._encoding = encoding
        self._readouts = readouts
        self._limits = limits
        flips = protocol.per_pulse("flip_deg")
        phases = protocol.pulse_phases_deg()[:-1]
        excitation = SlicePulse("excitation", np.abs(flips).max(), encoding.fov_m[2], pulse_us, limits)
        self._pulses = [excitation.block(*each) for each in zip(flips.tolist(), phases.tolist(), strict=True)]
        dummies = protocol.events().pulses[: protocol.dummy_pulses]
        self._dummies = [excitation.block(float(each["flip_deg"]), float(each["phase_deg"])) for each in dummies]
        self._receiver_deg = (
            protocol.per_pulse("receiver_phase_deg") if protocol.receiver_phase_deg else phases
        ).tolist()
        self._te_us = [on_raster(time_ms) for time_ms in protocol.per_pulse("te_ms")]
        self._tr_us = [on_raster(time_ms) for time_ms in protocol.per_pulse("tr_ms")]
        self._unread = set(protocol.unread_pulses)
        # Every TR ends at the same place in k-space, whichever arm it read.
        leads = readouts.starts - excitation.after
        tails = encoding.spoiler - readouts.ends
        lead = Lobe(leads, limits)
        tail = Lobe(tails, limits)
        self._leads = [lead.block(*each) for each in zip(leads, encoding.labels, strict=True)]
        self._tails = [tail.block(move) for move in tails]
        self._spoiler = Lobe(encoding.spoiler - excitation.after, limits).block(encoding.spoiler - excitation.after)
        # They lie across the spoiler, which therefore never undoes them. Each turns a pixel twice.
        crushers = np.diag(2 * np.array(encoding.matrix) / encoding.fov_m)[:2]
        self._crushers = [Lobe(move, limits).block(move) for move in crushers]
        self._preparations = protocol.preparations_by_pulse()

    def play_shot(self, shot: int | None, repeats: int, last_wait_ms: float) -> None:
        """Without a `shot`, nothing is read."""
        frames = count()
        for repeat in range(1, repeats + 1):
            for index in range(len(self._pulses)):
                for preparation in self._preparations.get(index + 1, ()):
                    self._prepare(preparation)
                for dummy in () if index else self._dummies:
                    self._pulse(dummy, "TR", self._tr_us[0])
                    self.timeline.add(self._spoiler)
                start_us = self.next_us
                self._pulse(self._pulses[index], "TR", self._tr_us[index])
                if shot is None or index + 1 in self._unread:
                    self.timeline.add(self._spoiler)
                else:
                    self._read(index, start_us, shot, next(frames))
            self._wait(last_wait_ms if repeat == repeats else self._protocol.wait_ms)

    def _read(self, index: int, start_us: int, shot: int, frame: int) -> None:
        arm = self._encoding.order[shot, frame]
        te_us = self._te_us[index]
        self.timeline.add(self._leads[arm])
        self.timeline.wait_until(start_us + te_us - self._readouts.echo_us, "TE", te_us)
        readout = listening(self._readouts.blocks[arm], self._receiver_deg[index])
        self.timeline.add(readout._replace(labels=(("REP", frame),)))
        self.timeline.add(self._tails[arm])

    def _prepare(self, preparation: Preparation) -> None:
        self._wait(preparation.wait_ms)
        if preparation.kind == "wait":
            self._wait(preparation.delay_ms)
            return
        pulses, intervals_ms = _pulses_of(preparation, self._limits)
        if preparation.kind != "inversion" and self.timeline.blocks:
            self.timeline.add(self._crushers[1])
        for pulse, interval_ms in zip(pulses, intervals_ms, strict=False):
            self._pulse(pulse, "The time between a preparation's pulses", on_raster(interval_ms))
        name = "The inversion time" if preparation.kind == "inversion" else "A preparation's delay_ms"
        self._pulse(pulses[-1], name, on_raster(preparation.delay_ms))
        self.timeline.add(self._crushers[0])

    def _pulse(self, block: Block, name: str, until_next_us: int) -> None:
        self.timeline.add_pulse(block, self.next_us, *self._interval)
        self.next_us += until_next_us
        self._interval = name, until_next_us

    def _wait(self, time_ms: float) -> None:
        self.next_us += on_raster(time_ms)


def _pulses_of(preparation: Preparation, limits: Limits) -> tuple[list[Block], list[float]]:
    """Its pulses, and the times in ms from each to the next."""
    if preparation.kind == "inversion":
        return [inversion_pulse(limits)], []
    if preparation.kind == "saturation":
        return [hard_pulse("saturation", 90, 0, limits)], []
    if preparation.duration_ms is not None:
        # Two opposite refocusing pulses undo each other's error in B1.
        turns = [(90, 0), (180, 90), (180, 270), (90, 180)]
        intervals_ms = [share * preparation.duration_ms for share in (0.25, 0.5, 0.25)]
        return [hard_pulse("preparation", flip, phase, limits) for flip, phase in turns], intervals_ms
    flips = preparation.flip_deg or ()
    phases = np.resize(preparation.phase_deg or [0.0], len(flips)).tolist()
    pulses = [hard_pulse("preparation", flip, phase, limits) for flip, phase in zip(flips, phases, strict=True)]
    return pulses, np.resize(preparation.interval_ms or [0.0], len(flips) - 1).tolist()
