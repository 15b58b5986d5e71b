"""What the sequences that sample one exponential decay have in common."""

from typing import Self

import numpy as np
from pydantic import model_validator

from mrfviewer.core.progress import Progress
from mrfviewer.sequences.protocol import (
    Milliseconds,
    Schedule,
    Tissues,
)
from mrfviewer.sequences.relaxometry import Relaxometry


class Decay(Relaxometry):
    """Its one parameter is the time constant."""

    # Empty until a scan's sidecar supplies them.
    echo_times_ms: Schedule[Milliseconds] = ()

    @property
    def sample_count(self) -> int:
        return len(self.echo_times_ms)

    def tissue_signals(self, values: Tissues, progress: Progress) -> np.ndarray:
        """The echoes' magnitudes (M, D), float32."""
        (name,) = self.default_ranges
        return np.exp(np.outer(-1 / values[name], self.echo_times_ms), dtype=np.float32)

    def time_axis(self) -> tuple[np.ndarray, str]:
        return np.array(self.echo_times_ms), "Echo time (ms)"

    def closed_forms(self, magnitudes: np.ndarray, kept: np.ndarray) -> Tissues:
        """NaN where the signal does not fall."""
        (name,) = self.default_ranges
        rate = log_line(magnitudes, magnitudes[:, :1] + np.float32(1e-20), np.array(self.echo_times_ms)[kept])[0]
        return {name: 1 / np.where(rate > 0, rate, np.nan)}

    @model_validator(mode="after")
    def _check_echoes(self) -> Self:
        if self.echo_times_ms and max(self.echo_times_ms) < 1:
            raise ValueError("echo_times_ms: these look like seconds; give them in ms")
        return self


def log_line(signals: np.ndarray, noise: np.ndarray, times_ms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rate (1/ms) and log amplitude of each decay (n, D), by weighted regression of its logarithm."""
    # Echoes first, because NumPy is slow to sum along short rows.
    signals, noise = (np.ascontiguousarray(each.T) for each in (signals, noise))
    times = times_ms.astype(np.float32)
    positive = np.maximum(signals, np.float32(1e-3) * np.abs(signals[0]) + np.float32(1e-20))
    logs = np.log(positive)
    # The second round's weights come from the first round's line, and so do not follow each echo's own noise.
    for _ in range(2):
        weights = np.minimum(positive / noise, np.float32(1e15)) ** 2 + np.float32(1e-20)
        weights /= weights.sum(axis=0)
        offsets = times[:, None] - times @ weights
        rate = -(weights * offsets * logs).sum(axis=0) / ((weights * offsets**2).sum(axis=0) + np.float32(1e-20))
        start = (weights * logs).sum(axis=0) + rate * (times @ weights)
        positive = np.exp(np.clip(start - rate * times[:, None], -40, 40))
    return rate, start
