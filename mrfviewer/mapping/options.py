"""How to fit, wherever the scans come from."""

from dataclasses import dataclass, field, fields
from math import inf
from numbers import Real
from typing import Any

from mrfviewer.core.errors import InputError
from mrfviewer.mapping.methods import METHODS
from mrfviewer.mapping.remedies import Remedies


@dataclass(frozen=True, eq=False, kw_only=True)
class Options:
    """A field added here is part of every request, case, workspace, study and command line.

    `free_scale` says whether each voxel's signal has an unknown size. `noise` is an SD in place of the measured one.
    `reference_bvf` is the BVf (%) of a reference region, by which the contrast dose is set. With `fluid`, each
    voxel may hold fluid beside its tissue.
    """

    method: str = "gllim"
    free_scale: bool | None = None
    noise: float | None = None
    reference_bvf: float | None = None
    fluid: bool = False
    remedies: Remedies = field(default_factory=Remedies)

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise InputError(f"The method must be one of {', '.join(METHODS)}.")
        if self.noise is not None and not (isinstance(self.noise, Real) and 0 < self.noise < inf):
            raise InputError("The noise SD is one number above zero.")
        if self.noise is not None:
            # A NumPy number could not be saved.
            vars(self)["noise"] = float(self.noise)
        if self.reference_bvf is not None and not 0.1 <= self.reference_bvf <= 20:
            raise InputError("The reference region's BVf must be from 0.1 to 20 %.")

    def part(self, kind: type["Options"]) -> dict[str, Any]:
        """The fields that it has from one of its base classes, to hand on."""
        return {each.name: getattr(self, each.name) for each in fields(kind)}
