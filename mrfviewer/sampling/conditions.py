"""The phases and reconstructions that a scanner may bring, and test images under each."""

from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from mrfviewer.core.progress import Progress, silent
from mrfviewer.kspace.coils import combined
from mrfviewer.kspace.fourier import to_kspace
from mrfviewer.kspace.measurement import Pattern, acquire
from mrfviewer.kspace.plain import reconstruct_plainly
from mrfviewer.kspace.reconstruction import reconstruct
from mrfviewer.sampling.phases import as_gradient_echo, roughened, with_smooth_phase
from mrfviewer.sampling.scanner import Scanner

KnownPhase = Literal["raw", "smooth", "rough", "gradient-echo"]
_UNKNOWN: tuple[KnownPhase, ...] = ("rough", "smooth", "gradient-echo")
# Images as they are, under this program's reconstruction.
AS_GIVEN = Scanner("raw", "mrfviewer")


class Condition(NamedTuple):
    """One phase under one reconstruction. The plain one stands for other programs'."""

    phase: KnownPhase
    reconstruction: Literal["mrfviewer", "plain"]

    def reconstructed(self, kspace: np.ndarray, pattern: Pattern, progress: Progress = silent) -> np.ndarray:
        """The magnitude (rows, cols) from what `pattern` takes of fully sampled `kspace`."""
        solve = reconstruct if self.reconstruction == "mrfviewer" else reconstruct_plainly
        return np.abs(solve(acquire(kspace, pattern), pattern, progress=progress))


def conditions(scanner: Scanner) -> list[Condition]:
    """All that `scanner` leaves open."""
    phases = _UNKNOWN if scanner.phase == "unknown" else (scanner.phase,)
    own = [Condition(phase, "mrfviewer") for phase in phases]
    return own if scanner.reconstruction == "mrfviewer" else own + [Condition(phase, "plain") for phase in phases]


def under_phase(image: np.ndarray, phase: KnownPhase, scanner: Scanner, seed: int) -> np.ndarray:
    if phase == "raw":
        return image
    smooth = with_smooth_phase(image)
    if phase == "smooth":
        return smooth
    return (
        roughened(smooth, seed) if phase == "rough" else as_gradient_echo(smooth, scanner.field_t, scanner.te_ms, seed)
    )


class Trial:
    """A fully sampled image under one condition. Its k-space and its reference are made on first use."""

    def __init__(self, image: np.ndarray, condition: Condition, scanner: Scanner, seed: int) -> None:
        self.condition = condition
        self._image = image
        self._scanner = scanner
        self._seed = seed

    def scanned(self) -> np.ndarray:
        """The complex image under this condition's phase."""
        return under_phase(self._image, self.condition.phase, self._scanner, self._seed)

    @cached_property
    def truth(self) -> tuple[np.ndarray, np.ndarray]:
        """The k-space, with any coils, and the magnitude (rows, cols)."""
        image = self.scanned()
        return to_kspace(image), combined(image)

    def run(self, pattern: Pattern, progress: Progress = silent) -> tuple[np.ndarray, np.ndarray]:
        """The magnitudes of the reconstruction and of the fully sampled image."""
        progress("Reconstructing", 0.0)
        kspace, reference = self.truth
        progress("Reconstructing", 0.0)
        return self.condition.reconstructed(kspace, pattern, progress), reference
