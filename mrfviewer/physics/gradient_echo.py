"""T2* decay over gradient echoes."""

import numpy as np

from mrfviewer.core.progress import Progress
from mrfviewer.core.relaxation import GradientEcho


def simulate(protocol: GradientEcho, values: dict[str, np.ndarray], progress: Progress) -> np.ndarray:
    """The echoes' magnitudes (M, D), float32."""
    return np.exp(np.outer(-1 / values["T2star"], protocol.echo_times_ms), dtype=np.float32)
