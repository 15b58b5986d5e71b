"""The settings that are uncertain unless given, with what is known of them beforehand."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mrfviewer.mapping.pulses.profiles import SHAPES, Layers, layers
from mrfviewer.sequences.protocol import Protocol
from mrfviewer.sequences.relaxometry import SliceSelective


class Unknown(NamedTuple):
    """A normal prior between two bounds. Measurements are rounded to the `step`, so that like scans share a model.

    A setting that also depends on the tissue differs between voxels, by the share `unevenness` of its way from `even`.
    """

    name: str
    mean: float
    sd: float
    low: float
    high: float
    step: float
    unevenness: float = 0.0
    even: float = 0.0

    def rounded(self, value: float) -> float:
        return round(float(np.clip(round(value / self.step) * self.step, self.low, self.high)), 6)


# B1 comes first, since it alone may vary across the scan. A profile is as many unknowns as it has shapes.
_UNKNOWNS = (
    Unknown("b1", 1.0, 0.15, 0.4, 1.6, 0.01),
    Unknown("inversion_efficiency", 0.95, 0.1, 0.4, 1.0, 0.01, unevenness=0.03, even=1.0),
    Unknown("slice_profile", 0.6, 0.4, 0.0, 1.5, 0.04),
    *[Unknown("slice_profile", 0.0, 0.3, -1.0, 1.0, 0.02)] * (SHAPES - 1),
    Unknown("r1_over_r2", 0.1, 0.5, 0.0, 1.0, 0.05, unevenness=0.3),
    Unknown("first_echo_gain", 1.0, 0.08, 0.7, 1.4, 0.002),
    Unknown("fluid_t1_ms", 4000, 600, 2000, 5500, 100),
    Unknown("fluid_t2_ms", 1800, 600, 500, 3000, 100),
)
# The ripples of most profiles have this share of their prior's SD.
_SMOOTH = 0.25
# The least share of the signal in a layer. A profile with steps needs a little less than none beside them.
_LEAST_LAYER = -0.02


@dataclass(frozen=True, eq=False)
class Unknowns:
    """Those of a protocol, J in all. Their values go in arrays (J,)."""

    protocol: Protocol

    @cached_property
    def each(self) -> tuple[Unknown, ...]:
        unstated = self.protocol.settings_in_play - self.protocol.model_fields_set
        if not unstated & {"b1", "slice_profile"}:
            # Who states the pulses of a train states those of its first echo.
            unstated -= {"first_echo_gain"}
        return tuple(each for each in _UNKNOWNS if each.name in unstated)

    def __len__(self) -> int:
        return len(self.each)

    def column(self, name: str) -> np.ndarray:
        """One of `Unknown`'s fields."""
        return np.array([getattr(each, name) for each in self.each])

    @property
    def include_b1(self) -> bool:
        return self.each[0].name == "b1"

    @property
    def of_profile(self) -> np.ndarray:
        return self.column("name") == "slice_profile"

    @property
    def layers(self) -> Layers:
        assert isinstance(self.protocol, SliceSelective)
        return layers(self.protocol.layers_needed)

    @property
    def ideal(self) -> np.ndarray:
        return np.array(
            [0 if each.name == "slice_profile" else getattr(self.protocol, each.name) for each in self.each]
        )

    def priors(self, with_ripples: bool) -> list[tuple[np.ndarray, np.ndarray]]:
        """The means and SDs of equally likely cases: a sharp slice, then a smooth profile, then any."""
        means = self.column("mean")
        sds = self.column("sd")
        ripples = self.of_profile & (means == 0)
        sharp = np.where(self.of_profile, 0, means), np.where(self.of_profile, 0, sds)
        shares = (_SMOOTH, 1) if with_ripples else (0,)
        return [sharp, *((means, np.where(ripples, share * sds, sds)) for share in shares)]

    @cached_property
    def constraints(self) -> tuple[np.ndarray, np.ndarray]:
        """A (C, J) and b (C,), such that A values ≥ b keeps each within bounds, and the layers possible."""
        identity = np.eye(len(self))
        rows = [identity, -identity]
        least = [self.column("low"), -self.column("high")]
        if self.of_profile.any():
            signal_shares = (self.layers.shapes * self.layers.flips)[:, :-1].T
            rows.append(signal_shares @ identity[self.of_profile])
            least.append(np.full(len(signal_shares), _LEAST_LAYER))
        return np.vstack(rows), np.concatenate(least)

    def own_sds(self, values: np.ndarray) -> np.ndarray:
        """How far a voxel's own settings lie from the scan's."""
        return self.column("unevenness") * np.abs(values - self.column("even"))

    def clipped(self, values: np.ndarray) -> np.ndarray:
        return values.clip(self.column("low"), self.column("high"))

    def settings(self, values: np.ndarray) -> dict[str, Any]:
        """As the protocol takes them."""
        settings: dict[str, Any] = dict(zip(self.column("name").tolist(), values.tolist(), strict=True))
        if (amounts := values[self.of_profile]).any():
            settings["slice_profile"] = self.layers.flips.round(6).tolist()
            settings["slice_weights"] = self.layers.thicknesses(amounts).round(6).tolist()
        elif amounts.size:
            settings["slice_profile"] = [1.0]
        return settings
