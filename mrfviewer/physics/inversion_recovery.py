"""Recovery after an inversion."""

import numpy as np

from mrfviewer.core.progress import Progress
from mrfviewer.core.relaxation import InversionRecovery


def simulate(protocol: InversionRecovery, values: dict[str, np.ndarray], progress: Progress) -> np.ndarray:
    """Signed Mz (M, D), float32. With a TR, each readout is taken to saturate Mz."""
    rates, efficiency = -1 / values["T1"][:, None], protocol.inversion_efficiency
    signals = 1 - (1 + efficiency) * np.exp(rates * protocol.inversion_ms)
    if protocol.tr_ms:
        signals += efficiency * np.exp(rates * protocol.tr_ms)
    return signals.astype(np.float32)
