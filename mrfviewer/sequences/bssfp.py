"""Balanced SSFP (Ma et al. 2013): one isochromat in each voxel."""

from typing import ClassVar

import numpy as np

from mrfviewer.sequences.preparations import PulseNumber
from mrfviewer.sequences.protocol import Schedule
from mrfviewer.sequences.trains import GradientEchoTrain, Train


class Bssfp(GradientEchoTrain):
    """Pulses alternate in phase, unless phases or signed flips are given."""

    title: ClassVar = "bSSFP"
    spoiled: ClassVar = False
    default_ranges: ClassVar = Train.default_ranges | {"df": (-50.0, 50.0)}

    sequence: str = "bssfp"
    # Pulses between a pair of crushers, which keep only what the pulse refocuses.
    crushed_pulses: Schedule[PulseNumber] = ()

    def pulse_phases_deg(self) -> np.ndarray:
        if self.rf_phase_deg or min(self.flip_deg) < 0:
            return super().pulse_phases_deg()
        return 180.0 * (np.arange(self.pulse_count + 1) % 2)
