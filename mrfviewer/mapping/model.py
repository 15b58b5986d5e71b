"""A trained GLLiM, with what it takes to apply it to a scan."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mrfviewer.core.parameters import Parameter, describe
from mrfviewer.core.protocol import Protocol
from mrfviewer.inference.free_scale import LEFTOVER_SD
from mrfviewer.inference.gllim import Gllim, Posterior
from mrfviewer.inference.subspace import Subspace
from mrfviewer.inference.warp import RANKS

LEVELS = (0.05, 0.95)
# A mean lies between solutions if the density there is below this, in units of 1/SD. A normal's is 0.4.
_HOLLOW = 0.1


class Estimates(NamedTuple):
    """Each (n, parameters), under the name that its file carries; `value` is the posterior mean."""

    value: np.ndarray
    sd: np.ndarray
    p05: np.ndarray
    p95: np.ndarray
    confidence: np.ndarray
    ambiguous: np.ndarray


@dataclass(frozen=True, eq=False)
class Model:
    """`subspace` compresses signals of `samples` values; ratios, whose noise differs by echo, have none.

    `expansion` (T, samples) is there if those values are themselves coefficients of trains of length T.
    """

    gllim: Gllim
    names: tuple[str, ...]
    units: tuple[str, ...]
    samples: int
    ratio: bool
    magnitude: bool
    given: tuple[str, ...] = ()
    subspace: Subspace | None = None
    expansion: np.ndarray | None = None
    echo_times_ms: np.ndarray | None = None
    protocol: Protocol | None = None

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        return tuple(map(describe, self.names, self.units))

    @property
    def freedom(self) -> int:
        """The degrees of freedom of a posterior's χ²."""
        _, samples, _ = self.gllim.components.slopes.shape
        return samples - (1 + self.gllim.free_scale.complex if self.gllim.free_scale else 0)

    @property
    def scale_column(self) -> int | None:
        """Which of `names` is the free scale."""
        return len(self.names) - 1 if self.gllim.free_scale else None

    def prior_quantiles(self, levels: list[float]) -> dict[str, list[float]]:
        """For each parameter but a free scale."""
        assert self.gllim.warp
        rows = zip(self.names[: self.scale_column], self.gllim.warp.values, strict=False)
        return {name: np.interp(levels, RANKS, values).tolist() for name, values in rows}

    def with_gain_scatter(self, sd: float) -> "Model":
        """Allow each voxel a gain of its own, this far from the scan's."""
        parts = self.gllim.components
        along = parts.signal_centres * (np.arange(parts.offsets.shape[1]) < self.samples)
        return replace(self, gllim=replace(self.gllim, components=parts.with_latent(along[:, :, None], sd)))

    def invert(
        self, signals: np.ndarray, noise: np.ndarray, given: np.ndarray, levels: tuple[float, ...] = ()
    ) -> tuple[Posterior, np.ndarray]:
        """The posterior of compressed `signals` (n, r) with `noise` (n, 1) or (n, r), and the norms divided out."""
        features = as_real(signals)
        norms = np.ones((len(features), 1), np.float32)
        if self.gllim.free_scale:
            norms = np.sqrt(np.einsum("nd,nd->n", features, features))[:, None] + np.float32(1e-30)
            features, noise = features / norms, noise / norms
        if self.given:
            noise = np.hstack([np.broadcast_to(noise, features.shape), np.zeros_like(given)])
            features = np.hstack([features, given / _given_units(self.gllim, self.names, self.given)], dtype=np.float32)
        return self.gllim.invert(features, noise, levels), norms

    def estimates(self, posterior: Posterior, norms: np.ndarray) -> Estimates:
        assert posterior.spread is not None and posterior.density_at_mean is not None
        interval, between = posterior.interval(LEVELS[1] - LEVELS[0]), posterior.density_at_mean < _HOLLOW
        found = Estimates(posterior.mean, posterior.sd, *interval, 1 - posterior.spread, between)
        if self.gllim.free_scale:
            # The scale has no range of its own to narrow, so its confidence follows its relative error.
            found.confidence[:, -1] = 1 - found.sd[:, -1] / found.value[:, -1] / LEFTOVER_SD
            for layer in found[:4]:
                layer[:, -1:] *= norms
        np.maximum(found.confidence, 0, out=found.confidence)
        return found


def as_real(signals: np.ndarray) -> np.ndarray:
    return np.hstack([signals.real, signals.imag]) if np.iscomplexobj(signals) else signals


def _given_units(gllim: Gllim, names: tuple[str, ...], given: tuple[str, ...]) -> np.ndarray:
    assert gllim.warp
    return np.ptp(gllim.warp.values[[names.index(name) for name in given]], axis=1)
