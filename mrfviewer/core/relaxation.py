"""Protocols that sample one exponential: an inversion recovery, or a decay over echoes."""

from typing import ClassVar, Self

from pydantic import Field, model_validator

from mrfviewer.core.protocol import Positive, Protocol
from mrfviewer.core.trains import T1_RANGE_MS, T2_RANGE_MS, TIME_BOUNDS_MS, Milliseconds, Schedule


class InversionRecovery(Protocol):
    """One image at each of `inversion_ms`. Without `tr_ms`, recovery between inversions is complete."""

    default_ranges: ClassVar = {"T1": T1_RANGE_MS}
    bounds: ClassVar = {"T1": TIME_BOUNDS_MS}

    sequence: str = "inversion_recovery"
    inversion_ms: Schedule[Milliseconds]
    tr_ms: Positive | None = None
    inversion_efficiency: float = Field(1.0, ge=0, le=1)
    slice_delay_ms: float = Field(0.0, ge=-1e4, le=1e4)

    @property
    def sample_count(self) -> int:
        return len(self.inversion_ms)

    def for_slice(self, index: int) -> Self:
        """The protocol of one slice, counted from 0, with its delay added to the inversion times."""
        if not self.slice_delay_ms:
            return self
        times = [time + index * self.slice_delay_ms for time in self.inversion_ms]
        return self.changed(inversion_ms=times, slice_delay_ms=0)

    @model_validator(mode="after")
    def _check_times(self) -> Self:
        if not self.inversion_ms:
            raise ValueError("inversion_ms: the list is empty")
        if max(self.inversion_ms) < 20:
            raise ValueError("inversion_ms: these look like seconds; give them in ms")
        if self.tr_ms and self.tr_ms < max(self.inversion_ms):
            raise ValueError("tr_ms is shorter than the longest of inversion_ms")
        return self


class Decay(Protocol):
    # Empty until a scan's sidecar supplies them.
    echo_times_ms: Schedule[Milliseconds] = ()

    @property
    def sample_count(self) -> int:
        return len(self.echo_times_ms)

    @model_validator(mode="after")
    def _check_echoes(self) -> Self:
        if self.echo_times_ms and max(self.echo_times_ms) < 1:
            raise ValueError("echo_times_ms: these look like seconds; give them in ms")
        return self


class SpinEcho(Decay):
    default_ranges: ClassVar = {"T2": (5.0, T2_RANGE_MS[1])}
    bounds: ClassVar = {"T2": TIME_BOUNDS_MS}

    sequence: str = "spin_echo"


class GradientEcho(Decay):
    default_ranges: ClassVar = {"T2star": (1.0, 1000.0)}
    bounds: ClassVar = {"T2star": TIME_BOUNDS_MS}

    sequence: str = "gradient_echo"
