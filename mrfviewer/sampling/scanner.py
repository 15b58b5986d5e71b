"""What a design is for: the phase that the scans will have, and the reconstruction that they will get."""

from dataclasses import dataclass, replace
from typing import Literal

from mrfviewer.core.errors import InputError

Phase = Literal["raw", "smooth", "gradient-echo", "unknown"]
Reconstruction = Literal["mrfviewer", "any"]
PHASES: dict[Phase, str] = {
    "raw": "As in my raw data",
    "smooth": "Smooth (spin echo)",
    "gradient-echo": "Gradient echo",
    "unknown": "Unknown",
}
RECONSTRUCTIONS: dict[Reconstruction, str] = {"any": "Any", "mrfviewer": "mrfviewer's"}
FIELD_RANGE_T = (0.01, 25.0)
TE_RANGE_MS = (0.1, 200.0)


@dataclass(frozen=True)
class Scanner:
    """`field_t` and `te_ms` matter to a gradient echo only. `Scanner(**dataclasses.asdict(scanner))` survives JSON."""

    phase: Phase = "raw"
    reconstruction: Reconstruction = "any"
    field_t: float = 3.0
    te_ms: float = 10.0

    def __post_init__(self) -> None:
        for name, value, choices in (
            ("phase", self.phase, PHASES),
            ("reconstruction", self.reconstruction, RECONSTRUCTIONS),
        ):
            if not isinstance(value, str) or value not in choices:
                raise InputError(f"The {name} must be one of {', '.join(choices)}, not {value!r}.")
        for name, number, (low, high), unit in (
            ("field", self.field_t, FIELD_RANGE_T, "T"),
            ("echo time", self.te_ms, TE_RANGE_MS, "ms"),
        ):
            if not isinstance(number, int | float) or not low <= number <= high:
                raise InputError(f"The {name} must be from {low:g} to {high:g} {unit}, not {number!r}.")

    def given(self, simulated: bool) -> "Scanner":
        """For images whose phase is `simulated`, and so says nothing of a scanner, "raw" becomes "unknown"."""
        return replace(self, phase="unknown") if simulated and self.phase == "raw" else self

    def __str__(self) -> str:
        phase = {
            "raw": "the raw data's phase",
            "smooth": "a smooth phase",
            "gradient-echo": f"a gradient echo at {self.field_t:g} T and TE {self.te_ms:g} ms",
            "unknown": "an unknown phase",
        }[self.phase]
        return f"{phase} and {RECONSTRUCTIONS[self.reconstruction].lower()} reconstruction"


DEFAULT = Scanner()
# The demo is a spin echo that mrfviewer reconstructs, where a design gains most.
DEMO = Scanner("smooth", "mrfviewer")
