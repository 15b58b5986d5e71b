"""What the sequences that measure relaxation times have in common."""

import numpy as np

from mrfviewer.core.progress import Progress
from mrfviewer.sequences.protocol import Protocol, Tissues


class Relaxometry(Protocol):
    def simulate(self, values: Tissues, progress: Progress) -> np.ndarray:
        return self.tissue_signals(values, progress)

    def tissue_signals(self, values: Tissues, progress: Progress) -> np.ndarray:
        """The signals (M, D) of one tissue in each voxel."""
        raise NotImplementedError
