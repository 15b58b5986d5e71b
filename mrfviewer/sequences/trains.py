"""Protocols of relaxometry fingerprinting: trains of pulses, with one sample after each."""

from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import Field, SerializerFunctionWrapHandler, model_serializer, model_validator

from mrfviewer.core.progress import Progress
from mrfviewer.sequences.preparations import Preparation, PulseNumber, Step, inversion_steps
from mrfviewer.sequences.protocol import (
    MAX_SAMPLES,
    T1_RANGE_MS,
    T2_RANGE_MS,
    TIME_BOUNDS_MS,
    Milliseconds,
    Schedule,
    Tissues,
)
from mrfviewer.sequences.relaxometry import B1_BOUNDS, FLUID_BOUNDS, SliceSelective

if TYPE_CHECKING:
    from mrfviewer.sequences.simulators.events import Events

Flip = Annotated[float, Field(ge=-360, le=360)]
DF_BOUNDS_HZ = -5000.0, 5000.0
_LEAST_INVERSION_DEG = 150
MAX_REPEATS = 1_000_000
# The settings that a plain train, played once, does without. They need version 2 of a protocol's file.
EVENT_SETTINGS = (
    "inversion_pulse_efficiency",
    "inversion_transverse_ms",
    "preparations",
    "dummy_pulses",
    "unread_pulses",
    "crushed_pulses",
    "repeats",
    "every_repeat",
    "periodic",
    "wait_ms",
)


class Train(SliceSelective):
    default_ranges: ClassVar = {"T1": T1_RANGE_MS, "T2": T2_RANGE_MS}
    bounds: ClassVar = {"T1": TIME_BOUNDS_MS, "T2": TIME_BOUNDS_MS, "B1": B1_BOUNDS} | FLUID_BOUNDS
    schedules: ClassVar[tuple[str, ...]] = ("flip_deg", "tr_ms", "te_ms")

    flip_deg: Schedule[Flip]
    tr_ms: Schedule[Milliseconds]
    te_ms: Schedule[Milliseconds]

    @property
    def pulse_count(self) -> int:
        return max(len(getattr(self, name) or ()) for name in self.schedules)

    @property
    def sample_count(self) -> int:
        return self.pulse_count

    def per_pulse(self, name: str) -> np.ndarray:
        """A schedule as an array with a value for each pulse."""
        return np.resize(np.array(getattr(self, name), float), self.pulse_count)

    @model_validator(mode="after")
    def _check_schedules(self) -> Self:
        longest = max(self.schedules, key=lambda name: len(getattr(self, name) or ()))
        for name in self.schedules:
            if (values := getattr(self, name)) == ():
                raise ValueError(f"{name}: the list is empty")
            if values and len(values) not in (1, self.pulse_count):
                raise ValueError(
                    f"{name} has {len(values)} values but {longest} has {self.pulse_count}; "
                    "give one for each pulse, or a single one"
                )
        if max(self.tr_ms) < 1:
            raise ValueError("tr_ms: these look like seconds; give them in ms")
        if (late := np.flatnonzero(self.per_pulse("te_ms") > self.per_pulse("tr_ms"))).size:
            raise ValueError(f"te_ms is longer than tr_ms at pulse {late[0] + 1}")
        return self


class GradientEchoTrain(Train):
    """An optional inversion, `inversion_ms` before the first pulse; then a pulse and an echo in each TR.

    Preparations may come before any pulse, and the whole may repeat. Pulses are numbered from 1 along the schedule.
    """

    # Whether a gradient dephases the voxel in each TR.
    spoiled: ClassVar[bool]
    bounds: ClassVar = Train.bounds | {"df": DF_BOUNDS_HZ}
    schedules: ClassVar = (*Train.schedules, "rf_phase_deg", "receiver_phase_deg")

    rf_phase_deg: Schedule[float] | None = None
    # The receiver follows the pulses' phase unless this is given.
    receiver_phase_deg: Schedule[float] | None = None
    inversion_ms: Milliseconds | None = None
    inversion_efficiency: float = Field(1.0, ge=0, le=1)
    slice_delay_ms: float = Field(0.0, ge=-1e4, le=1e4)
    off_resonance_hz: float = Field(0.0, ge=DF_BOUNDS_HZ[0], le=DF_BOUNDS_HZ[1])
    # What the inversion pulse loses by its shape, beside `inversion_efficiency`: the share of Mz that it inverts
    # as designed, and how long it keeps the magnetisation in the transverse plane, where T2 acts on it.
    inversion_pulse_efficiency: float = Field(1.0, ge=0, le=1)
    inversion_transverse_ms: float = Field(0.0, ge=0, le=30)
    preparations: tuple[Preparation, ...] = Field((), max_length=MAX_SAMPLES)
    # Further pulses like the first, played just before it and not read.
    dummy_pulses: int = Field(0, ge=0, le=MAX_SAMPLES)
    unread_pulses: Schedule[PulseNumber] = ()
    # The series holds the last of the repeats, or with `every_repeat` all of them in turn.
    repeats: int | None = Field(None, ge=1, le=MAX_REPEATS)
    every_repeat: bool = False
    # Whether the train has repeated until it no longer changes.
    periodic: bool = False
    # From the end of the last TR to the start of the next repeat.
    wait_ms: Milliseconds = 0.0

    @property
    def sample_count(self) -> int:
        return (self.pulse_count - len(set(self.unread_pulses))) * self._repeats_read

    @property
    def inverts(self) -> bool:
        """Whether `inversion_efficiency` has any effect."""
        prepared = any(each.kind == "inversion" for each in self.preparations)
        return self.inversion_ms is not None or prepared or bool(self._crushed_inversions.any())

    @property
    def b1_starts(self) -> tuple[float, ...]:
        return (0.85, 1.15) if self._crushed_inversions.any() else ()

    @property
    def _crushed_inversions(self) -> np.ndarray:
        crushed = self._among(getattr(self, "crushed_pulses", ()))
        return crushed & (np.abs(self.per_pulse("flip_deg")) > _LEAST_INVERSION_DEG)

    @property
    def _repeats_read(self) -> int:
        return (self.repeats or 1) if self.every_repeat else 1

    def pulse_phases_deg(self) -> np.ndarray:
        """The phase of each pulse, and then that of the next repeat's first."""
        return np.resize(np.array(self.rf_phase_deg or [0], float), self.pulse_count + 1)

    def tissue_signals(self, values: Tissues, progress: Progress) -> np.ndarray:
        """The echoes (M, D), complex64."""
        from mrfviewer.sequences.simulators.epg import simulate_train

        count = len(values["T1"])
        fixed = {"B1": np.full(count, self.b1), "df": np.full(count, self.off_resonance_hz)}
        profile = (1.0,) if self.slice_weights else self.slice_profile
        return simulate_train(self.events(), profile, self.spoiled, fixed | values, progress)

    def events(self) -> "Events":
        """All that is played, as the simulator takes it."""
        from mrfviewer.sequences.simulators.events import PULSE, Events

        phases = self.pulse_phases_deg()
        pulses = np.zeros(self.pulse_count, PULSE)
        for name in ("flip_deg", "tr_ms", "te_ms"):
            pulses[name] = self.per_pulse(name)
        pulses["phase_deg"] = phases[:-1]
        pulses["receiver_deg"] = self.per_pulse("receiver_phase_deg") if self.receiver_phase_deg else phases[:-1]
        pulses["read"] = ~self._among(self.unread_pulses)
        pulses["crushed"] = self._among(getattr(self, "crushed_pulses", ()))
        pulses["efficiency"] = np.where(self._crushed_inversions, max(self.inversion_efficiency, 1e-6), 1)
        if not self.rf_phase_deg:
            # A crushed inversion turns about the magnetisation's own side, so that the alternation can go on.
            pulses["phase_deg"] += 90 * pulses["crushed"]
        pulses["tr_ms"][-1] += self.wait_ms
        efficiency = self.inversion_efficiency * self.inversion_pulse_efficiency
        inversion = inversion_steps(efficiency, self.inversion_transverse_ms)
        prepared: list[list[Step]] = []
        for number, preparations in self.preparations_by_pulse().items():
            if all(each.kind == "wait" for each in preparations):
                # Nothing is crushed, so the TR before is simply longer. Before the first pulse, that is the last TR.
                pulses["tr_ms"][number - 2] += sum(each.wait_ms + each.delay_ms for each in preparations)
            else:
                prepared.append([step for each in preparations for step in each.steps(inversion)])
                pulses["preparation"][number - 1] = len(prepared)
        repeats = MAX_REPEATS if self.periodic else self.repeats or 1
        events = Events(pulses, prepared, repeats, phases[-1] - phases[0]).with_dummies(self.dummy_pulses)
        return events.unrolled() if self.every_repeat else events

    def _among(self, numbers: tuple[int, ...]) -> np.ndarray:
        return np.isin(np.arange(1, self.pulse_count + 1), numbers)

    def preparations_by_pulse(self) -> dict[int, list[Preparation]]:
        found: dict[int, list[Preparation]] = {}
        leading = [] if self.inversion_ms is None else [Preparation(kind="inversion", delay_ms=self.inversion_ms)]
        for preparation in (*self.preparations, *leading):
            for number in preparation.before_pulse:
                found.setdefault(number, []).append(preparation)
        return found

    @property
    def settings_in_play(self) -> set[str]:
        return super().settings_in_play | ({"inversion_efficiency"} if self.inverts else set())

    def _layers(self) -> list[tuple[float, float]]:
        """The simulator sums equal layers itself."""
        return super()._layers() if self.slice_weights else [(1.0, 1.0)]

    def for_slice(self, index: int) -> Self:
        """The protocol of one slice, counted from 0, with its delay added to the inversion time."""
        if self.inversion_ms is None or not self.slice_delay_ms:
            return self
        return self.changed(inversion_ms=self.inversion_ms + index * self.slice_delay_ms, slice_delay_ms=0)

    @model_validator(mode="after")
    def _check_events(self) -> Self:
        numbered = {name: getattr(self, name, ()) for name in ("unread_pulses", "crushed_pulses")}
        numbered["preparations: before_pulse"] = [number for each in self.preparations for number in each.before_pulse]
        for name, numbers in numbered.items():
            if (last := max(numbers, default=0)) > self.pulse_count:
                raise ValueError(f"{name} names pulse {last}, but the train has {self.pulse_count}")
        if len(numbered["preparations: before_pulse"]) > MAX_SAMPLES:
            raise ValueError(f"preparations: the limit is {MAX_SAMPLES:,}")
        if not self.sample_count:
            raise ValueError("unread_pulses leaves no pulse to be read")
        if self.periodic and self.every_repeat:
            raise ValueError("a periodic train's repeats are all alike; leave out every_repeat")
        if self.periodic and self.repeats:
            raise ValueError("give repeats or periodic = true, not both")
        if self.wait_ms and not (self.repeats or self.periodic):
            raise ValueError("wait_ms lies between repeats; give repeats, or periodic = true")
        if self.every_repeat and (played := (self.pulse_count + self.dummy_pulses) * self._repeats_read) > MAX_SAMPLES:
            raise ValueError(f"every_repeat gives {played:,} pulses, and the limit is {MAX_SAMPLES:,}")
        return self

    @model_serializer(mode="wrap")
    def _without_unused_events(self, serialise: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """A plain train keeps the identity and the stored form that it has in version 1."""
        fields = type(self).model_fields
        unused = [key for key in EVENT_SETTINGS if key in fields and getattr(self, key) == fields[key].default]
        return {key: value for key, value in serialise(self).items() if key not in unused}
