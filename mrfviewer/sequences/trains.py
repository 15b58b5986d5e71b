"""Protocols of relaxometry fingerprinting: trains of pulses, with one sample after each."""

from typing import Annotated, ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from mrfviewer.core.progress import Progress
from mrfviewer.sequences.protocol import (
    T1_RANGE_MS,
    T2_RANGE_MS,
    TIME_BOUNDS_MS,
    Milliseconds,
    Schedule,
    Tissues,
)
from mrfviewer.sequences.relaxometry import Relaxometry

Flip = Annotated[float, Field(ge=-360, le=360)]
B1_BOUNDS = 0.0, 3.0
DF_BOUNDS_HZ = -5000.0, 5000.0


class Train(Relaxometry):
    """`b1` scales every flip angle, unless B1 is estimated."""

    default_ranges: ClassVar = {"T1": T1_RANGE_MS, "T2": T2_RANGE_MS}
    bounds: ClassVar = {"T1": TIME_BOUNDS_MS, "T2": TIME_BOUNDS_MS, "B1": B1_BOUNDS}
    schedules: ClassVar[tuple[str, ...]] = ("flip_deg", "tr_ms", "te_ms")

    flip_deg: Schedule[Flip]
    tr_ms: Schedule[Milliseconds]
    te_ms: Schedule[Milliseconds]
    b1: float = Field(1.0, gt=0, le=B1_BOUNDS[1])

    @property
    def sample_count(self) -> int:
        return max(len(getattr(self, name) or ()) for name in self.schedules)

    def per_sample(self, name: str) -> np.ndarray:
        """A schedule as an array (D,)."""
        return np.resize(np.array(getattr(self, name), float), self.sample_count)

    @model_validator(mode="after")
    def _check_schedules(self) -> Self:
        longest = max(self.schedules, key=lambda name: len(getattr(self, name) or ()))
        for name in self.schedules:
            if (values := getattr(self, name)) == ():
                raise ValueError(f"{name}: the list is empty")
            if values and len(values) not in (1, self.sample_count):
                raise ValueError(
                    f"{name} has {len(values)} values but {longest} has {self.sample_count}; "
                    "give one for each pulse, or a single one"
                )
        if max(self.tr_ms) < 1:
            raise ValueError("tr_ms: these look like seconds; give them in ms")
        if (late := np.flatnonzero(self.per_sample("te_ms") > self.per_sample("tr_ms"))).size:
            raise ValueError(f"te_ms is longer than tr_ms at pulse {late[0] + 1}")
        return self


class GradientEchoTrain(Train):
    """An optional inversion, `inversion_ms` before the first pulse; then a pulse and an echo in each TR."""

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
    # The relative flip angle in each of some equally thick layers of the slice.
    slice_profile: tuple[Annotated[float, Field(ge=-2, le=2)], ...] = Field((1.0,), min_length=1, max_length=256)
    off_resonance_hz: float = Field(0.0, ge=DF_BOUNDS_HZ[0], le=DF_BOUNDS_HZ[1])

    def pulse_phases_deg(self) -> np.ndarray:
        return self.per_sample("rf_phase_deg") if self.rf_phase_deg else np.zeros(self.sample_count)

    def tissue_signals(self, values: Tissues, progress: Progress) -> np.ndarray:
        """The echoes (M, D), complex64."""
        from mrfviewer.sequences.simulators.epg import Pulses, simulate_train

        phases = self.pulse_phases_deg()
        receiver = self.per_sample("receiver_phase_deg") if self.receiver_phase_deg else phases
        timing = (self.per_sample(name) for name in ("flip_deg", "tr_ms", "te_ms"))
        first_mz = np.ones(len(values["T1"]), np.float32)
        if self.inversion_ms is not None:
            first_mz -= (1 + self.inversion_efficiency) * np.exp(-self.inversion_ms / values["T1"])
        fixed = {"B1": np.full(len(first_mz), self.b1), "df": np.full(len(first_mz), self.off_resonance_hz)}
        pulses = Pulses(self.slice_profile, self.spoiled, phases, receiver, *timing)
        return simulate_train(pulses, fixed | values, first_mz, progress)

    def for_slice(self, index: int) -> Self:
        """The protocol of one slice, counted from 0, with its delay added to the inversion time."""
        if self.inversion_ms is None or not self.slice_delay_ms:
            return self
        return self.changed(inversion_ms=self.inversion_ms + index * self.slice_delay_ms, slice_delay_ms=0)
