"""Spin-echo EPI fingerprinting, in which only Mz carries over from frame to frame."""

import numpy as np

from mrfviewer.core import parallel
from mrfviewer.core.progress import Progress
from mrfviewer.core.trains import SpinEchoEpi


def simulate(protocol: SpinEchoEpi, values: dict[str, np.ndarray], progress: Progress) -> np.ndarray:
    """The echoes' magnitudes (M, D), float32."""
    count = len(values["T1"])
    tissues = np.array(
        [-1 / values["T1"], -1 / values["T2"], values.get("B1", np.full(count, protocol.b1))], np.float32
    )
    frames = np.array(
        [protocol.per_sample(name) for name in ("flip_deg", "refocus_deg", "te_ms", "tr_ms")], np.float32
    ).T
    signals = np.empty((count, len(frames)), np.float32)

    def work(part: slice) -> None:
        rate1, rate2, b1 = tissues[:, part]
        mz = np.ones_like(b1)
        for frame, (flip_deg, refocus_deg, te_ms, tr_ms) in enumerate(frames):
            flip, refocus = b1 * np.radians(flip_deg), b1 * np.radians(refocus_deg)
            signals[part, frame] = np.abs(mz * np.sin(flip)) * np.sin(refocus / 2) ** 2 * np.exp(rate2 * te_ms)
            mz = (1 + (mz * np.cos(flip) - 1) * np.exp(rate1 * te_ms / 2)) * np.cos(refocus)
            mz = 1 + (mz - 1) * np.exp(rate1 * (tr_ms - te_ms / 2))

    parallel.run(work, parallel.chunks(count, 4096), progress, "Simulating")
    return signals
