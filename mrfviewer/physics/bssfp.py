"""Balanced SSFP: one isochromat in each voxel."""

import numpy as np

from mrfviewer.core.progress import Progress
from mrfviewer.core.trains import Bssfp
from mrfviewer.physics.epg import simulate_train


def simulate(protocol: Bssfp, values: dict[str, np.ndarray], progress: Progress) -> np.ndarray:
    """The echoes (M, D), complex64."""
    return simulate_train(protocol, values, progress, spoiled=False)
