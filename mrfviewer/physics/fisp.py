"""FISP: a gradient spoils each TR."""

import numpy as np

from mrfviewer.core.progress import Progress
from mrfviewer.core.trains import Fisp
from mrfviewer.physics.epg import simulate_train


def simulate(protocol: Fisp, values: dict[str, np.ndarray], progress: Progress) -> np.ndarray:
    """The echoes (M, D), complex64."""
    return simulate_train(protocol, values, progress, spoiled=True)
