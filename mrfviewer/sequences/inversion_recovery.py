"""Recovery after an inversion."""

from typing import ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from mrfviewer.core.progress import Progress
from mrfviewer.sequences.protocol import (
    T1_RANGE_MS,
    TIME_BOUNDS_MS,
    Milliseconds,
    Positive,
    Schedule,
    Tissues,
)
from mrfviewer.sequences.relaxometry import FLUID_BOUNDS, Relaxometry


class InversionRecovery(Relaxometry):
    """One image at each of `inversion_ms`. Without `tr_ms`, recovery between inversions is complete."""

    title: ClassVar = "Inversion recovery"
    default_ranges: ClassVar = {"T1": T1_RANGE_MS}
    bounds: ClassVar = {"T1": TIME_BOUNDS_MS} | FLUID_BOUNDS

    sequence: str = "inversion_recovery"
    # Empty until a scan's headers supply them.
    inversion_ms: Schedule[Milliseconds] = ()
    tr_ms: Schedule[Positive] | None = None
    inversion_efficiency: float = Field(1.0, ge=0, le=1)
    slice_delay_ms: float = Field(0.0, ge=-1e4, le=1e4)

    @property
    def sample_count(self) -> int:
        return len(self.inversion_ms)

    @property
    def settings_in_play(self) -> set[str]:
        return super().settings_in_play | {"inversion_efficiency"}

    def shows_pulses(self, tissues: Tissues) -> np.ndarray:
        """Where Mz has not recovered by the next inversion, an imperfect readout passes for the inversion's fault."""
        return tissues["T1"] < min(self.tr_ms or [np.inf]) / 2

    def tissue_signals(self, values: Tissues, progress: Progress) -> np.ndarray:
        """Signed Mz (M, D), float32. With a TR, each readout is taken to saturate Mz."""
        rates = -1 / values["T1"][:, None]
        signals = 1 - (1 + self.inversion_efficiency) * np.exp(rates * self.inversion_ms)
        if self.tr_ms:
            signals += self.inversion_efficiency * np.exp(rates * self.tr_ms)
        return signals.astype(np.float32)

    def time_axis(self) -> tuple[np.ndarray, str]:
        return np.array(self.inversion_ms), "Inversion time (ms)"

    def closed_forms(self, magnitudes: np.ndarray, kept: np.ndarray) -> Tissues:
        return {"T1": _recovery_time(magnitudes, np.array(self.inversion_ms)[kept])}

    def for_slice(self, index: int) -> Self:
        """The protocol of one slice, counted from 0, with its delay added to the inversion times."""
        if not self.slice_delay_ms:
            return self
        times = [time + index * self.slice_delay_ms for time in self.inversion_ms]
        return self.changed(inversion_ms=times, slice_delay_ms=0)

    @model_validator(mode="after")
    def _check_times(self) -> Self:
        if "inversion_ms" not in self.model_fields_set:
            return self
        if not self.inversion_ms:
            raise ValueError("inversion_ms: the list is empty")
        if max(self.inversion_ms) < 20:
            raise ValueError("inversion_ms: these look like seconds; give them in ms")
        if self.tr_ms and len(self.tr_ms) not in (1, self.sample_count):
            raise ValueError("tr_ms: give one for each inversion time, or a single one")
        if self.tr_ms and np.less(self.tr_ms, self.inversion_ms).any():
            raise ValueError("tr_ms is shorter than the longest of inversion_ms")
        return self


def _recovery_time(signals: np.ndarray, times_ms: np.ndarray) -> np.ndarray:
    """T1 (ms) of A − B exp(−t/T1), which is linear in 1, t and its own integral, with the slope −1/T1 on that.

    The magnitudes get their sign back up to their least sample, which is tried on either side of zero.
    """
    order = np.argsort(times_ms)
    signals = signals[:, order].astype(float)
    times = times_ms[order]
    trend = np.linalg.qr(np.vander(times, 2)).Q
    rates, errors = [], []
    for side in (0, 1):
        negative = np.arange(len(times)) < signals.argmin(axis=1)[:, None] + side
        signed = np.where(negative, -signals, signals)
        areas = np.diff(times) * (signed[:, 1:] + signed[:, :-1]) / 2
        integral = np.pad(areas.cumsum(axis=1), [(0, 0), (1, 0)])
        signed, integral = (each - each @ trend @ trend.T for each in (signed, integral))
        rates.append(-(signed * integral).sum(axis=1) / ((integral**2).sum(axis=1) + 1e-300))
        errors.append(((signed + rates[-1][:, None] * integral) ** 2).sum(axis=1))
    rate = np.choose(np.argmin(errors, axis=0), rates)
    return 1 / np.where(rate > 0, rate, np.nan)
