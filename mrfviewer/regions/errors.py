"""A map's errors, sorted by how far they reach: one voxel, its neighbours, a whole region, or the whole scan."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mrfviewer.core.parameters import PARAMETERS, Parameter
from mrfviewer.regions.intervals import DEVIATE
from mrfviewer.results.maps import Maps
from mrfviewer.results.record import ASSUMED_DOSE_SCALE
from mrfviewer.sequences.simulators import architecture

Voxels = tuple[np.ndarray, ...]

# The model's own error is the same in like voxels. It is about this share of the noise SD.
_MODEL_ERROR = 0.08
# Near zero a relative SD has no bound, and says only that the voxel is unknown.
_WIDEST_LOG_SD = 1.5
# On the scale of logarithms, no value counts as less than this share of the median.
_LEAST_SHARE = 0.02
# Where a reference region set the dose, its own error is in every BVf.
_REFERENCE_LOG_SD = architecture.WHOLE_TISSUE.bvf_sd
# A brain's ADC is assumed to repeat to about this share between exams, however little noise it has.
_ADC_LOG_SD = 0.04
_SAMPLED_VOXELS = 20_000
_LEAST_PAIRS = 100
# Voxels this far apart share no noise. A likeness of neighbours below the second figure may be chance.
_FAR_STEP = 3
_CHANCE_LIKENESS = 0.12
# The median size of the difference of two standard normal values.
_MEDIAN_GAP = 0.9539


class RegionErrors(NamedTuple):
    """SDs of noise and tissue: of each voxel's own errors (n,), and of those that the region shares.

    Noise is alike in `neighbours` voxels, so the region has that many times fewer independent ones.
    """

    own_noise: np.ndarray
    own_tissue: np.ndarray
    shared_noise: float
    shared_tissue: float
    neighbours: float


@dataclass(frozen=True, eq=False)
class MapErrors:
    """Of one parameter that has an estimate. Values and SDs are those of the logarithm if it is `relative`."""

    maps: Maps
    parameter: Parameter

    @property
    def relative(self) -> bool:
        return self.parameter.logarithmic or self.parameter.unit == "a.u."

    @property
    def estimate(self) -> np.ndarray:
        estimate = self.maps.estimate(self.parameter.name)
        assert estimate is not None
        return estimate

    @property
    def of_vessels(self) -> bool:
        return any(self.parameter == PARAMETERS[name] for name in architecture.NAMES)

    def scaled(self, values: np.ndarray) -> np.ndarray:
        """Values in the parameter's unit, on the scale of its errors."""
        if not self.relative:
            return values
        positive = values[values > 0]
        least = _LEAST_SHARE * float(np.median(positive[:: 1 + len(positive) // 1000])) if len(positive) else 1e-30
        return np.log(np.maximum(values, np.float32(least)))

    def of_voxels(self, voxels: Voxels) -> tuple[np.ndarray, np.ndarray]:
        """The SDs (n,) of noise and of tissue. A map that states none gets its scatter between voxels as noise."""
        sd = self._layer("sd", voxels)
        if sd is None:
            scatter = np.full(len(voxels[0]), self._scatter, np.float32)
            return scatter, np.full_like(scatter, np.sqrt(self._common_variance(self.maps.reference.voxel_mm3)))
        noise = self._layer("noisesd", voxels)
        if noise is not None:
            return noise, np.sqrt(np.maximum(sd**2 - noise**2, 0))
        if self.of_vessels and self.maps.record.format_version == 1:
            # These maps' SD held noise alone.
            return sd, np.sqrt(self._vessel_variances(voxels))
        return sd, np.zeros_like(sd)

    def of_region(self, voxels: Voxels) -> RegionErrors:
        noise, tissue = self.of_voxels(voxels)
        # An estimate leans towards the prior's middle, as do all that are like it, by a share of its SD which is
        # the posterior's width over the prior's.
        confidence = self.maps.layers.get((self.parameter.name, "confidence"))
        leaning = np.zeros_like(noise)
        if confidence is not None:
            leaning = np.nan_to_num(1 - confidence[voxels]) * noise / np.maximum(np.hypot(noise, tissue), 1e-30)
        shared = np.minimum(np.hypot(leaning, _MODEL_ERROR), 1)
        if self.of_vessels:
            voxel_mm3 = self.maps.reference.voxel_mm3
            own_tissue = np.sqrt(np.maximum(tissue**2 - self._common_variance(voxel_mm3), 0))
            shared_tissue = np.sqrt(self._common_variance(voxel_mm3 * len(noise)))
        else:
            # The pulses' errors, and decay that is not from blood, vary slowly over a scan.
            own_tissue = np.zeros_like(tissue)
            shared_tissue = np.median(tissue)
        own_noise = noise * np.sqrt(1 - shared**2)
        return RegionErrors(
            own_noise, own_tissue, float(np.median(noise * shared)), float(shared_tissue), self._neighbours(voxels)
        )

    def of_scan(self, value: float) -> float:
        """The signed SD that the dose, or for an ADC the exam, puts on a `value` in the parameter's unit."""
        if self.parameter.name == "ADC":
            return _ADC_LOG_SD
        record = self.maps.record
        if record.reference_bvf:
            dose = _REFERENCE_LOG_SD
        else:
            # Another tool's map does not say whether its dose was known.
            scale = record.bvf_scale or ((1, 1) if record.generated_by else ASSUMED_DOSE_SCALE)
            dose = float(np.ptp(np.log(scale))) / (2 * DEVIATE)
        if self.parameter.name == "StO2":
            return dose * (100 - value) if record.measures_oxygen else 0.0
        return dose * self.dose_power

    @property
    def dose_power(self) -> float:
        """The power of the factor on BVf, from a wrong dose, that this parameter takes."""
        return {"BVf": 1.0, "VSI": 0.5}[self.parameter.name] if self.of_vessels else 0.0

    def _layer(self, layer: str, voxels: Voxels) -> np.ndarray | None:
        sds = self.maps.layers.get((self.parameter.name, layer))
        if sds is None:
            return None
        if not self.relative:
            return np.nan_to_num(sds[voxels])
        shares = np.nan_to_num(sds[voxels] / np.maximum(self.estimate[voxels], np.float32(1e-9)))
        return np.minimum(np.sqrt(np.log1p(np.minimum(shares, 10) ** 2)), _WIDEST_LOG_SD)

    def _common_variance(self, volume_mm3: float) -> float:
        if not self.of_vessels:
            return 0.0
        moments = architecture.common_moments(volume_mm3, self.maps.record.adc_known)
        return float(moments[architecture.NAMES.index(self.parameter.name)])

    def _vessel_variances(self, voxels: Voxels) -> np.ndarray:
        """Typical vessels stand in for a map that is not open."""
        bvf, vsi = (
            np.full(len(voxels[0]), typical) if values is None else np.fmax(values[voxels], 1e-3)
            for values, typical in zip(map(self.maps.estimate, architecture.NAMES), (3.0, 6.0), strict=True)
        )
        moments = architecture.log_moments(bvf, vsi, self.maps.reference.voxel_mm3, self.maps.record.adc_known)
        return moments[architecture.NAMES.index(self.parameter.name)]

    @cached_property
    def _value_gaps(self) -> np.ndarray:
        return _gaps(self.estimate, self.relative)

    @cached_property
    def _scatter(self) -> float:
        far = self._value_gaps[:, 1]
        return float(np.nanmin(far)) / _MEDIAN_GAP if np.isfinite(far).any() else np.nan

    def _neighbours(self, voxels: Voxels) -> float:
        """The sum of a voxel's noise correlations with all of the region's, taken for a box of the same spread."""
        widths = np.sqrt(12 * np.var(voxels, axis=1) + 1)
        steps = np.arange(1, 6)
        inside = np.maximum(1 - steps / widths[:, None], 0)
        sums = 1 + 2 * np.sum(inside * self._correlations[:, None] ** steps**2, axis=1)
        return min(float(sums.prod()), len(voxels[0]))

    @cached_property
    def _correlations(self) -> np.ndarray:
        """Of neighbours' noise along each axis (3,). Zero filling, interpolation and smoothing make it alike."""
        if (self.parameter.name, "sd") not in self.maps.layers or self.maps.record.doubts("smoothed"):
            return _likeness(self._value_gaps)
        # The residual holds no anatomy. Its squares correlate as the square of its own correlation.
        return np.sqrt(_likeness(_gaps(self.maps.misfit, logarithmic=True)))


def _gaps(image: np.ndarray, logarithmic: bool) -> np.ndarray:
    """The median difference (axis, 2) between neighbours, and between voxels `_FAR_STEP` apart; NaN for too few."""
    places = np.arange(image.size)
    if image.size > _SAMPLED_VOXELS:
        places = np.random.default_rng(0).integers(image.size, size=_SAMPLED_VOXELS)
    voxels = np.array(np.unravel_index(places, image.shape, "F"))
    first = image[tuple(voxels)]
    # Other tools mark the background with zero.
    usable = np.isfinite(first) & (first != 0)
    voxels = voxels[:, usable]
    first = first[usable]
    gaps = np.full((3, 2), np.nan)
    for axis in range(3):
        for column, step in enumerate((1, _FAR_STEP)):
            inside = voxels[axis] + step < image.shape[axis]
            second = image[tuple(voxels[:, inside] + step * np.eye(3, dtype=int)[:, [axis]])]
            with np.errstate(all="ignore"):
                found = np.abs(np.log(second / first[inside]) if logarithmic else second - first[inside])
            found = found[np.isfinite(found)]
            if len(found) >= _LEAST_PAIRS:
                gaps[axis, column] = np.median(found)
    return gaps


def _likeness(gaps: np.ndarray) -> np.ndarray:
    """The correlation (3,) of neighbours along each axis."""
    correlations = np.nan_to_num(1 - (gaps[:, 0] / np.maximum(gaps[:, 1], 1e-30)) ** 2)
    return np.where((correlations > _CHANCE_LIKENESS) & (gaps[:, 1] > 0), np.minimum(correlations, 0.9), 0)
