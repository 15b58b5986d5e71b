"""The protocol of vascular fingerprinting: a sampled free decay and spin echo, before and after contrast."""

from itertools import pairwise
from math import pi
from typing import Annotated, ClassVar, Self

from pydantic import Field, model_validator

from mrfviewer.core.protocol import Protocol

GAMMA_RAD_PER_S_T = 2.6752219e8
# Fully deoxygenated against oxygenated red cells, in SI.
DEOXY_PPM = 4 * pi * 0.264

EchoTime = Annotated[float, Field(gt=0, le=500)]


class Gesfidse(Protocol):
    default_ranges: ClassVar = {"BVf": (0.25, 25.0), "VSI": (1.0, 50.0), "StO2": (20.0, 100.0)}
    bounds: ClassVar = {"BVf": (0.01, 40.0), "VSI": (0.5, 200.0), "StO2": (0.0, 100.0), "ADC": (50.0, 4000.0)}
    ratio: ClassVar = True

    sequence: str = "gesfidse"
    # Empty until a scan's sidecar supplies them.
    echo_times_ms: tuple[EchoTime, ...] = Field(default=(), max_length=512)
    field_T: float = Field(default=4.7, ge=0.05, le=25)
    spin_echo_ms: float = Field(default=60.0, ge=1, le=1000)
    contrast_ppm: float = Field(default=3.5, ge=0.01, le=30)
    haematocrit: float = Field(default=0.375, ge=0.05, le=0.9)
    adc_um2_per_s: float = Field(default=800.0, ge=50, le=4000)

    @property
    def sample_count(self) -> int:
        return len(self.echo_times_ms)

    @property
    def free_decay_count(self) -> int:
        """How many echoes come before the refocusing pulse."""
        return sum(time <= self.spin_echo_ms / 2 for time in self.echo_times_ms)

    @model_validator(mode="after")
    def _check_echoes(self) -> Self:
        if any(later <= earlier for earlier, later in pairwise(self.echo_times_ms)):
            raise ValueError("echo_times_ms: each echo must come later than the one before")
        if self.echo_times_ms and self.echo_times_ms[-1] < 1:
            raise ValueError("echo_times_ms: these look like seconds; give them in ms")
        return self
