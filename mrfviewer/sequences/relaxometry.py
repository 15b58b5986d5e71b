"""What the sequences that measure relaxation times have in common: fluid beside the tissue, and real pulses."""

from typing import Annotated, ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from mrfviewer.core.progress import Progress
from mrfviewer.sequences.protocol import TIME_BOUNDS_MS, Protocol, Schedule, Tissues

B1_BOUNDS = 0.0, 3.0
FLUID_BOUNDS = {"Fluid": (0.0, 100.0)}
# Unless they are stated, these are uncertain, and a fit measures those that are in play.
MEASURABLE_SETTINGS = (
    "b1",
    "inversion_efficiency",
    "slice_profile",
    "r1_over_r2",
    "first_echo_gain",
    "fluid_t1_ms",
    "fluid_t2_ms",
)
# Beside fluid, a tissue must not be able to pass for it.
_LONGEST_IN_TISSUE_MS = {"T1": 3000.0, "T2": 400.0}
# A shorter time for fluid was meant in seconds.
_Time = Annotated[float, Field(ge=20, le=TIME_BOUNDS_MS[1])]


class Relaxometry(Protocol):
    """`Fluid`, where it is estimated, is the share (%) of a voxel's protons that relax as fluid does."""

    fluid_t1_ms: _Time = 4000.0
    fluid_t2_ms: _Time = 2000.0

    def tissue_signals(self, values: Tissues, progress: Progress) -> np.ndarray:
        """The signals (M, D) of one tissue in each voxel."""
        raise NotImplementedError

    def simulate(self, values: Tissues, progress: Progress) -> np.ndarray:
        tissue = {name: column for name, column in values.items() if name != "Fluid"}
        signals = self._across_slice(tissue, progress)
        if "Fluid" in values:
            share = values["Fluid"][:, None].astype(np.float32) / 100
            signals += share * (self._fluid_signals(tissue, progress) - signals)
        return signals

    def with_fluid(self) -> Self:
        if "Fluid" not in self.bounds:
            return super().with_fluid()
        shorter = {
            name: (low, min(high, _LONGEST_IN_TISSUE_MS[name]))
            for name, (low, high) in self.priors.items()
            if name in _LONGEST_IN_TISSUE_MS and (low, high) == self.default_ranges.get(name)
        }
        return self.changed(ranges=FLUID_BOUNDS | self.ranges | shorter)

    @property
    def settings_in_play(self) -> set[str]:
        if "Fluid" not in self.priors:
            return set()
        return {f"fluid_{name.lower()}_ms" for name in ("T1", "T2") if name in self.priors}

    def _across_slice(self, values: Tissues, progress: Progress) -> np.ndarray:
        return self.tissue_signals(values, progress)

    def _fluid_signals(self, tissue: Tissues, progress: Progress) -> np.ndarray:
        """(M, D), under each voxel's fields; or (1, D) where there are none."""
        fields = {name: column for name, column in tissue.items() if name not in ("T1", "T2")}
        count = len(next(iter(fields.values()))) if fields else 1
        times = {"T1": np.full(count, self.fluid_t1_ms), "T2": np.full(count, self.fluid_t2_ms)}
        return self._across_slice(fields | times, progress)


class SliceSelective(Relaxometry):
    """`b1` scales every flip angle, unless B1 is estimated. Across the slice, its profile scales it further."""

    # How many layers it takes to sum the signal across any slice.
    layers_needed: ClassVar[int] = 7

    b1: float = Field(1.0, gt=0, le=B1_BOUNDS[1])
    # The relative flip angle in each of some layers of the slice, which are equally thick unless they have weights.
    slice_profile: Schedule[Annotated[float, Field(ge=-2, le=2)]] = Field((1.0,), min_length=1, max_length=256)
    slice_weights: tuple[Annotated[float, Field(ge=-100, le=100)], ...] | None = None

    @property
    def settings_in_play(self) -> set[str]:
        return super().settings_in_play | {"slice_profile"} | (set() if "B1" in self.priors else {"b1"})

    def b1_of(self, values: Tissues) -> np.ndarray:
        return values.get("B1", np.full(len(values["T2"]), self.b1))

    def _across_slice(self, values: Tissues, progress: Progress) -> np.ndarray:
        layers = self._layers()
        b1 = self.b1_of(values)
        signals = None
        for done, (flip, thickness) in enumerate(layers):

            def of_layer(stage: str, fraction: float, done: int = done) -> None:
                progress(stage, (done + fraction) / len(layers))

            layer = self.tissue_signals(values | {"B1": flip * b1}, of_layer)
            if thickness != 1:
                layer *= np.float32(thickness)
            signals = layer if signals is None else np.add(signals, layer, out=signals)
        assert signals is not None
        return signals

    def _layers(self) -> list[tuple[float, float]]:
        """Each one's relative flip and thickness."""
        count = len(self.slice_profile)
        return list(zip(self.slice_profile, self.slice_weights or [1 / count] * count, strict=True))

    @model_validator(mode="after")
    def _check_layers(self) -> Self:
        if not any(self.slice_profile):
            raise ValueError("slice_profile: no layer has a flip")
        if self.slice_weights is not None and len(self.slice_weights) != len(self.slice_profile):
            raise ValueError("slice_weights: give one for each value of slice_profile")
        return self
