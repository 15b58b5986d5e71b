"""Spin-echo EPI fingerprinting, in which only Mz carries over from frame to frame."""

from typing import ClassVar

import numpy as np

from mrfviewer.core import parallel
from mrfviewer.core.progress import Progress
from mrfviewer.sequences.protocol import Schedule, Tissues
from mrfviewer.sequences.trains import Flip, Train


class SpinEchoEpi(Train):
    """An excitation, a refocusing pulse and one echo in each TR, with nothing transverse carried over."""

    title: ClassVar = "SE-EPI"
    schedules: ClassVar = (*Train.schedules, "refocus_deg")

    sequence: str = "se_epi"
    refocus_deg: Schedule[Flip] = (180.0,)

    def tissue_signals(self, values: Tissues, progress: Progress) -> np.ndarray:
        """The echoes' magnitudes (M, D), float32."""
        count = len(values["T1"])
        b1 = self.b1_of(values)
        tissues = np.array([-1 / values["T1"], -1 / values["T2"], b1], np.float32)
        frames = np.array([self.per_pulse(name) for name in self.schedules], np.float32).T
        signals = np.empty((count, len(frames)), np.float32)

        def work(part: slice) -> None:
            rate1, rate2, b1 = tissues[:, part]
            mz = np.ones_like(b1)
            for frame, (flip_deg, tr_ms, te_ms, refocus_deg) in enumerate(frames):
                flip = b1 * np.radians(flip_deg)
                refocus = b1 * np.radians(refocus_deg)
                signals[part, frame] = np.abs(mz * np.sin(flip)) * np.sin(refocus / 2) ** 2 * np.exp(rate2 * te_ms)
                mz = (1 + (mz * np.cos(flip) - 1) * np.exp(rate1 * te_ms / 2)) * np.cos(refocus)
                mz = 1 + (mz - 1) * np.exp(rate1 * (tr_ms - te_ms / 2))

        parallel.run(work, parallel.chunks(count, 4096), progress, "Simulating")
        return signals
