"""A Pulseq file's pulses, sorted into the excitations of a gradient-echo train and the preparations between them."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from mrfviewer.core.errors import InputError
from mrfviewer.io.protocols.pulseq_file import Block, PulseqFile
from mrfviewer.io.protocols.pulseq_pulses import (
    HardPulses,
    hard_pulses,
    slice_gradient,
    slice_profile,
    slice_thickness_m,
    turns_by_step,
)

# Files before version 1.5 do not say what a pulse is for. One above this flip inverts or refocuses.
_LARGEST_EXCITATION_DEG = 150
_INVERTED_MZ = -0.7
# A gradient of this many cycles per metre dephases a voxel; less is rounding, or an imperfect rewinder.
_CRUSHING = 40
_PROTON_MHZ_PER_T = 42.576
# For offsets in ppm, where the file does not give its field.
_USUAL_FIELD_T = 3.0
_UNSELECTED_THICKNESS_M = 0.25
_SAMPLED_READOUTS = 64


class Excitation(NamedTuple):
    time_s: float
    flip_deg: float
    phase_deg: float
    # From the pulse to the centre of k-space; None for a dummy pulse.
    echo_s: float | None
    receiver_deg: float


class Prepared(NamedTuple):
    """`time_s` is that of the first of the `pulses`, but for an inversion that of its centre."""

    time_s: float
    pulses: HardPulses
    is_inversion: bool


class _Pulse(NamedTuple):
    """`blocks` run from the pulse's own to the last before the next pulse. `turns` is the waveform's integral."""

    blocks: list[Block]
    turns: complex
    readouts: list[Block]

    @property
    def block(self) -> Block:
        return self.blocks[0]

    @property
    def time_s(self) -> float:
        return self.block.start_s + self.block.rf_centre_s

    @property
    def flip_deg(self) -> float:
        return 360 * abs(self.turns)

    @property
    def excites(self) -> bool:
        use = self.block.rf.use
        return use == "excitation" or (use == "undefined" and self.flip_deg <= _LARGEST_EXCITATION_DEG)

    def moved_until(self, block: Block, times_s: Any) -> np.ndarray:
        """The place in k-space (T, 3) at times (T,) within a later block."""
        before = sum(each.area for each in self.blocks if each.start_s < block.start_s)
        return before + block.area_until(times_s).T - self.block.area_until(self.block.rf_centre_s)

    def moved_to(self, following: "_Pulse") -> np.ndarray:
        return self.moved_until(following.block, following.block.rf_centre_s)


class PulseqTrain:
    """Readouts before the first pulse are noise scans, and are left out."""

    def __init__(self, file: PulseqFile) -> None:
        self._pulses = list(_pulses(file.blocks))
        self._read = [pulse for pulse in self._pulses if pulse.readouts]
        self._check_readouts()
        self._strongest = max(self._read, key=lambda pulse: (pulse.excites, pulse.flip_deg))
        self._gradient = slice_gradient(self._strongest.block)
        self._selective = bool(self._gradient.any())
        self._check_one_slice()
        field_t = file.definitions.get("B0")
        self._larmor_mhz = _PROTON_MHZ_PER_T * (field_t if isinstance(field_t, float) else _USUAL_FIELD_T)
        self._echo_samples: dict[tuple[int, float], int] = {}
        neighbours = [pair for pair in pairwise(self._pulses) if pair[0].readouts][:_SAMPLED_READOUTS]
        self.spoiled = bool(np.median([_crushes(*pair) for pair in neighbours]))
        self.is_slab = self._encodes_depth()
        self.duration_s = file.blocks[-1].start_s + file.blocks[-1].duration_s

    def events(self) -> Iterator[Excitation | Prepared]:
        group: list[_Pulse] = []
        for index, pulse in enumerate(self._pulses):
            if pulse.readouts:
                yield self._excitation(pulse)
                continue
            group.append(pulse)
            if self._ends_group(group, index):
                yield from self._unread(group, self._pulses[index + 1 : index + 2])
                group = []

    def slice_profile(self) -> list[float]:
        """A voxel of a slab is thin beside the profile, and sees one flip, which is a matter of its B1."""
        if self.is_slab or not self._selective:
            return [1.0]
        flips = np.array([pulse.flip_deg for pulse in self._read])
        # Strong pulses give most of the signal.
        return slice_profile(self._strongest.block, min(float(np.average(flips, weights=flips)), 90))

    def _check_readouts(self) -> None:
        if len(self._read) < 2:
            raise InputError(f"it has {len(self._pulses)} pulses, and a readout after {len(self._read)} of them.")
        for before, pulse in zip([None, *self._pulses], self._pulses, strict=False):
            if len(pulse.readouts) > 1:
                raise InputError(
                    f"block {pulse.readouts[1].number} is a second readout after one pulse. "
                    "Only one echo in each TR can be simulated; bring a dictionary instead."
                )
            may_excite = pulse.block.rf.use == "undefined" and not (before and not before.readouts)
            if pulse.readouts and not (pulse.excites or may_excite):
                raise InputError(
                    f"block {pulse.readouts[0].number} reads the echo of a pulse that is no excitation. "
                    "Only gradient-echo trains can be simulated; bring a dictionary instead."
                )

    def _check_one_slice(self) -> None:
        slices = {pulse.block.rf.freq_offset for pulse in self._read}
        if self._selective and len(slices) > 1:
            raise InputError(f"it excites {len(slices)} slices. Write the sequence for one of them.")

    def _echo_s(self, pulse: _Pulse) -> float:
        """Within the readout's block. A spiral starts at the centre of k-space, and a line crosses it halfway."""
        readout = pulse.readouts[0]
        adc = readout.adc
        if (key := (adc.num_samples, adc.dwell)) not in self._echo_samples:
            distances = np.linalg.norm(pulse.moved_until(readout, readout.sample_times_s), axis=1)
            self._echo_samples[key] = int(np.argmin(distances))
        return adc.delay + (self._echo_samples[key] + 0.5) * adc.dwell

    def _encodes_depth(self) -> bool:
        normal = self._gradient / np.linalg.norm(self._gradient) if self._selective else np.array([0, 0, 1])
        thickness_m = slice_thickness_m(self._strongest.block) if self._selective else _UNSELECTED_THICKNESS_M
        chosen = np.random.default_rng(0).permutation(len(self._read))[:_SAMPLED_READOUTS]
        depths = [
            pulse.moved_until(pulse.readouts[0], pulse.readouts[0].sample_times_s[-1:]) @ normal
            for pulse in map(self._read.__getitem__, chosen)
        ]
        return bool(np.ptp(depths) * thickness_m > 0.5)

    def _excitation(self, pulse: _Pulse) -> Excitation:
        rf = pulse.block.rf
        phase_deg = np.degrees(rf.phase_offset + np.angle(pulse.turns) + 2 * np.pi * rf.freq_offset * rf.center)
        if not pulse.readouts:
            return Excitation(pulse.time_s, pulse.flip_deg, phase_deg, None, phase_deg)
        readout = pulse.readouts[0]
        echo_s = readout.start_s + self._echo_s(pulse) - pulse.time_s
        return Excitation(pulse.time_s, pulse.flip_deg, phase_deg, echo_s, np.degrees(readout.adc.phase_offset))

    def _ends_group(self, group: list[_Pulse], index: int) -> bool:
        """Unread pulses act together until a crusher, unless a pulse between two equal ones undoes it."""
        pulse = group[-1]
        if index + 1 == len(self._pulses) or (following := self._pulses[index + 1]).readouts:
            return True
        if "inversion" in (pulse.block.rf.use, following.block.rf.use):
            return True
        if len(group) == 1 and pulse.block.rf.use == "undefined" and self._inverts(group):
            return True
        return _crushes(pulse, following) and not (self._refocuses(index) or self._refocuses(index + 1))

    def _refocuses(self, index: int) -> bool:
        if not 0 < index < len(self._pulses) - 1:
            return False
        before, pulse, after = self._pulses[index - 1 : index + 2]
        if before.readouts or after.readouts or pulse.excites:
            return False
        return bool(np.linalg.norm(before.moved_to(pulse) - pulse.moved_to(after)) < _CRUSHING)

    def _unread(self, group: list[_Pulse], following: list[_Pulse]) -> Iterator[Excitation | Prepared]:
        crushed = bool(following) and _crushes(group[-1], following[0])
        if all(map(self._is_like_the_read, group)) and (self.spoiled or not crushed):
            if self.spoiled and following and (len(group) > 1 or not crushed):
                raise InputError(
                    f"the pulse in block {group[0].block.number} is followed by neither a readout nor a spoiler. "
                    "Composite excitations cannot be simulated; bring a dictionary instead."
                )
            yield from map(self._excitation, group)
        elif len(group) == 1 and self._inverts(group):
            yield Prepared(group[0].time_s, self._hard_pulses(group), is_inversion=True)
        else:
            pulses = self._hard_pulses(group)
            yield Prepared(pulses.times_s[0], pulses, is_inversion=False)

    def _is_like_the_read(self, pulse: _Pulse) -> bool:
        """Whether it excites the same slice, and is not adiabatic."""
        rf = pulse.block.rf
        gradient = slice_gradient(pulse.block)
        same_slice = np.array_equal(np.sign(gradient.round()), np.sign(self._gradient.round()))
        offsets = (rf.freq_offset, rf.freq_ppm)
        same_offsets = offsets == (self._strongest.block.rf.freq_offset, self._strongest.block.rf.freq_ppm)
        in_one_phase = (
            np.abs((rf.signal * np.conj(pulse.turns)).imag).max() <= 0.1 * np.abs(rf.signal * pulse.turns).max()
        )
        same_shape = rf.shape_dur == self._strongest.block.rf.shape_dur
        return pulse.excites and same_slice and same_offsets and (in_one_phase or same_shape)

    def _inverts(self, group: list[_Pulse]) -> bool:
        return bool(self._hard_pulses(group).mz[-1] < _INVERTED_MZ)

    def _hard_pulses(self, group: list[_Pulse]) -> HardPulses:
        """At the centre of the slice."""
        position_m = np.zeros(3)
        if self._selective:
            position_m = self._gradient * self._strongest.block.rf.freq_offset / (self._gradient @ self._gradient)
        return hard_pulses([pulse.block for pulse in group], position_m, self._larmor_mhz)


def _pulses(blocks: list[Block]) -> Iterator[_Pulse]:
    """A pulse of no amplitude counts, since schedules hold flips of zero."""
    starts = [index for index, block in enumerate(blocks) if block.rf is not None]
    shapes = {id(blocks[index].rf): blocks[index].rf for index in starts}
    turns = {key: complex(turns_by_step(rf).sum()) for key, rf in shapes.items()}
    for start, end in pairwise([*starts, len(blocks)]):
        own = blocks[start:end]
        yield _Pulse(own, turns[id(own[0].rf)], [block for block in own if block.adc is not None])


def _crushes(pulse: _Pulse, following: _Pulse) -> bool:
    return bool(np.linalg.norm(pulse.moved_to(following)) > _CRUSHING)
