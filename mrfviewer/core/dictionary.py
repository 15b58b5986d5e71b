"""Simulated signals with the parameters that made them."""

from dataclasses import dataclass

import numpy as np

from mrfviewer.core.errors import InputError
from mrfviewer.core.protocol import Protocol


@dataclass(frozen=True, eq=False)
class Dictionary:
    """`signals` (M, D), real or complex, and `parameters` (M, L).

    With a `basis` (T, D), signals are subspace coefficients: the trains are `signals @ basis.T`.
    `ratio` marks post/pre fingerprints, whose scale is fixed.
    """

    signals: np.ndarray
    parameters: np.ndarray
    names: tuple[str, ...]
    units: tuple[str, ...]
    basis: np.ndarray | None = None
    ratio: bool = False
    echo_times_ms: np.ndarray | None = None
    protocol: Protocol | None = None

    def __post_init__(self) -> None:
        if self.signals.ndim != 2 or self.parameters.shape != (len(self.signals), len(self.names)):
            raise InputError(
                f"signals {self.signals.shape} and parameters {self.parameters.shape} should have one row "
                f"per entry, and one column of parameters for each of {len(self.names)} names."
            )
        if len(self.units) != len(self.names) or len(set(self.names)) != len(self.names):
            raise InputError("every parameter needs a name of its own and a unit.")
        if self.basis is not None and self.basis.shape[1:] != self.signals.shape[1:]:
            raise InputError(f"a basis of shape {self.basis.shape} does not fit signals {self.signals.shape}.")
