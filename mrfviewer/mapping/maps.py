"""The result of a fit, and its files."""

import re
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np

from mrfviewer.core.parallel import run
from mrfviewer.core.parameters import Parameter
from mrfviewer.core.progress import Progress, silent
from mrfviewer.core.protocol import make_protocol
from mrfviewer.core.setting_names import summary
from mrfviewer.core.volume import Volume
from mrfviewer.io import nifti
from mrfviewer.io.atomic import staged
from mrfviewer.io.volumes import stem

Method = Literal["gllim", "refined", "match", "fast-match", "network", "closed-form"]

# A reduced χ² above this is a poor fit. Stricter limits flag half of a healthy brain.
POOR_FIT = 4.0

# Within this share of the prior from either end, an estimate may be held there by the range alone.
EDGE = 0.015

LAYERS = {
    "value": "estimate",
    "sd": "posterior standard deviation",
    "p05": "5th percentile of the posterior",
    "p95": "95th percentile of the posterior",
    "confidence": "confidence: 1 − posterior SD / prior SD, on the scale where the prior is uniform",
    "ambiguous": "1 where the estimate lies between separate solutions, else 0",
    "closedform": "closed-form estimate",
}

UNITLESS = ("confidence", "ambiguous")


@dataclass(eq=False)
class Maps:
    """Float32 maps on the grid of `reference`, NaN where not fitted, in each parameter's own unit.

    `maps["BVf"]` is the estimate, and `maps["BVf", "sd"]` another of `LAYERS`. `misfit` is the reduced χ².
    """

    reference: Volume
    parameters: tuple[Parameter, ...]
    layers: dict[tuple[str, str], np.ndarray]
    misfit: np.ndarray
    record: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def edges(self) -> dict[str, list[float]]:
        """For each parameter, the estimates below and above which it is at the edge of the model's range."""
        return self.record.get("EdgeOfRange", {})

    def __getitem__(self, key: str | tuple[str, str]) -> np.ndarray:
        return self.layers[(key, "value") if isinstance(key, str) else key]

    def settings_line(self) -> str:
        """The settings that the maps depend on, with those that no file gave marked as assumed."""
        if not self.record.get("Protocol"):
            return ""
        return " · ".join(summary(make_protocol(self.record["Protocol"]), self.record.get("Assumed", [])))

    def save(self, folder: str | PathLike[str], progress: Progress = silent) -> list[Path]:
        """Write BIDS-style derivatives, each with a sidecar; all of them or none."""
        prefix = stem(self.reference.name)
        files = [(f"{prefix}_misfit", self.misfit, 1.0, {"Units": "1", "Description": "Reduced χ² of the fit"})]
        for (name, layer), values in self.layers.items():
            parameter = next(each for each in self.parameters if each.name == name)
            unit, factor = ("1", 1.0) if layer in UNITLESS else parameter.stored_as or (parameter.unit, 1.0)
            label = "" if layer == "value" else f"desc-{layer}_"
            fields = {"Units": unit, "Parameter": name, "Description": f"{parameter.title}, {LAYERS[layer]}"}
            files.append((f"{prefix}_{label}{self._suffix(parameter)}map", values, factor, fields))
        blank = replace(self.reference, echo_times_ms=None, settings={})
        record = self.record | {"Notes": self.warnings + self.notes}
        with staged(Path(folder)) as staging:

            def write(file: tuple[str, np.ndarray, float, dict[str, str]]) -> None:
                name, values, factor, fields = file
                nifti.write(
                    staging / f"{name}.nii.gz", replace(blank, data=values * np.float32(factor)), fields | record
                )

            run(write, files, progress, "Writing maps")
        return [Path(folder) / f"{name}.nii.gz" for name, *_ in files]

    def _suffix(self, parameter: Parameter) -> str:
        """A dictionary's names are anyone's text: only their letters and digits reach a file name."""
        plain = [re.sub(r"\W", "", each.name.replace("*", "star"))[:60] for each in self.parameters]
        index = self.parameters.index(parameter)
        unique = plain[index] and [each.lower() for each in plain].count(plain[index].lower()) == 1
        return plain[index] if unique else f"{plain[index]}{index + 1}"
