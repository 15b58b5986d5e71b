"""How a voxel's true BVf and VSI differ from those of the equal, randomly tilted cylinders that give its signal.

Real vessels have directions and a spread of radii. Neither leaves a residual, since other cylinders fit as well, so
each is a nuisance that multiplies the two parameters by a log-normal factor. Pairs hold BVf, then VSI.
`tests/benchmarks/bench_vessels.py` derives the constants from walks in simulated networks, and checks them.
"""

from typing import NamedTuple

import numpy as np

NAMES = "BVf", "VSI"
# The true values over the cylinders', on average. Radii that spread by 0.57 in the log read 10 % too thin.
MEAN_FACTORS = 1.0, 1.1


class Nuisance(NamedTuple):
    """The SDs of the two factors' logarithms, and their correlation."""

    bvf_sd: float
    vsi_sd: float
    correlation: float = 0.0

    @property
    def moments(self) -> np.ndarray:
        """The two variances and the covariance (3,)."""
        return np.array([self.bvf_sd**2, self.vsi_sd**2, self.correlation * self.bvf_sd * self.vsi_sd], np.float32)


# A vessel dephases water as sin² of its angle to B0, across the voxel's faces too. This is the limit of a single one.
FEW_VESSELS = Nuisance(0.7, 0.68, 0.48)
# It averages out over the effective count of vessels: scale · (BVf / %)^first · (side / VSI)^second.
COUNT_SCALE = 0.0008
COUNT_POWERS = 0.56, 2.54
# Neighbouring vessels share a direction, within patches of this volume.
PATCHES = Nuisance(0.18, 0.09, 1.0)
PATCH_MM3 = 0.5
# The spread of radii, and the direction of a fibre tract, never average out.
WHOLE_TISSUE = Nuisance(0.08, 0.145, 0.6)
# The signal depends on VSI / √ADC alone. Nine ADCs in ten lie within 0.5 to 1.9 times the one that is assumed.
UNKNOWN_ADC = Nuisance(0.0, 0.2)


def log_moments(bvf_percent: np.ndarray, vsi_um: np.ndarray, volume_mm3: float, adc_known: bool) -> np.ndarray:
    """The variances and the covariance (3, n) of log(true / cylinders'), for n pieces of tissue of one volume."""
    side_um = 1000 * float(volume_mm3) ** (1 / 3)
    count = COUNT_SCALE * bvf_percent ** COUNT_POWERS[0] * (side_um / vsi_um) ** COUNT_POWERS[1]
    return common_moments(volume_mm3, adc_known)[:, None] + FEW_VESSELS.moments[:, None] / (1 + count)


def common_moments(volume_mm3: float, adc_known: bool) -> np.ndarray:
    """The part (3,) of those that does not depend on the count of vessels, and that neighbouring voxels share."""
    common = WHOLE_TISSUE.moments + PATCHES.moments / np.float32(1 + volume_mm3 / PATCH_MM3)
    return common if adc_known else common + UNKNOWN_ADC.moments


def log_offsets(variances: np.ndarray) -> np.ndarray:
    """The means (2, n) of log(true / cylinders') that give `MEAN_FACTORS`, under these `variances` (2, n)."""
    return np.log(MEAN_FACTORS, dtype=np.float32)[:, None] - variances / 2
