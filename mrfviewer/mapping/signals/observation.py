"""Some voxels' samples, in a form that simulations can be compared with directly."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Observation:
    """`signals` (n, D) of some voxels, with their `noise`, (n, 1) or (n, D), which is infinite for a missing sample.

    With a `projection` (T, D) they are coefficients of trains. `coils` is 0 unless they are magnitudes on a floor.
    """

    signals: np.ndarray
    noise: np.ndarray
    projection: np.ndarray | None = None
    magnitude: bool = False
    coils: float = 0
    # A reconstruction's prior removes the residual, so the noise may be found higher than stated, but not lower.
    is_denoised: bool = False

    def of(self, trains: np.ndarray) -> np.ndarray:
        """Simulated `trains` (n, T) as they would be observed."""
        trains = np.abs(trains) if self.magnitude else trains
        return trains if self.projection is None else trains @ self.projection
