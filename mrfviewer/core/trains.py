"""Protocols of relaxometry fingerprinting: trains of pulses, with one sample after each."""

from typing import Annotated, ClassVar, Self, TypeVar

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from mrfviewer.core.protocol import Protocol

MAX_SAMPLES = 20_000

Value = TypeVar("Value")
# One value for each sample, or a single one for all of them.
Schedule = Annotated[
    tuple[Value, ...],
    Field(max_length=MAX_SAMPLES),
    BeforeValidator(lambda given: [given] if np.isscalar(given) else given),
]
Milliseconds = Annotated[float, Field(ge=0, le=1e6)]
Flip = Annotated[float, Field(ge=-360, le=360)]

# From fat and contrast-filled phantoms to cerebrospinal fluid.
T1_RANGE_MS, T2_RANGE_MS = (100.0, 5000.0), (10.0, 2500.0)
TIME_BOUNDS_MS, B1_BOUNDS, DF_BOUNDS_HZ = (0.1, 1e5), (0.0, 3.0), (-5000.0, 5000.0)


class Train(Protocol):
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


class SpinEchoEpi(Train):
    """An excitation, a refocusing pulse and one echo in each TR, with nothing transverse carried over."""

    schedules: ClassVar = (*Train.schedules, "refocus_deg")

    sequence: str = "se_epi"
    refocus_deg: Schedule[Flip] = (180.0,)


class GradientEchoTrain(Train):
    """An optional inversion, `inversion_ms` before the first pulse; then a pulse and an echo in each TR."""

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

    def for_slice(self, index: int) -> Self:
        """The protocol of one slice, counted from 0, with its delay added to the inversion time."""
        if self.inversion_ms is None or not self.slice_delay_ms:
            return self
        return self.changed(inversion_ms=self.inversion_ms + index * self.slice_delay_ms, slice_delay_ms=0)


class Fisp(GradientEchoTrain):
    """Gradient-spoiled (Jiang et al. 2015)."""

    sequence: str = "fisp"


class Bssfp(GradientEchoTrain):
    """Balanced (Ma et al. 2013). Pulses alternate in phase, unless phases or signed flips are given."""

    default_ranges: ClassVar = Train.default_ranges | {"df": (-50.0, 50.0)}

    sequence: str = "bssfp"

    def pulse_phases_deg(self) -> np.ndarray:
        if self.rf_phase_deg or min(self.flip_deg) < 0:
            return super().pulse_phases_deg()
        return 180.0 * (np.arange(self.sample_count) % 2)
