"""T2 decay over spin echoes."""

import numpy as np

from mrfviewer.core.progress import Progress
from mrfviewer.core.relaxation import SpinEcho


def simulate(protocol: SpinEcho, values: dict[str, np.ndarray], progress: Progress) -> np.ndarray:
    """The echoes (M, D), float32."""
    return np.exp(np.outer(-1 / values["T2"], protocol.echo_times_ms), dtype=np.float32)
