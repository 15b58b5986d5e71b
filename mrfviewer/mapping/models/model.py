"""A trained GLLiM, with what it takes to apply it to a scan."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

import numpy as np
from scipy.linalg import block_diag

from mrfviewer.core.arrays import as_real, row_counts
from mrfviewer.core.caching import value_digest
from mrfviewer.core.errors import InputError
from mrfviewer.core.parameters import Parameter, describe
from mrfviewer.core.progress import Progress, silent
from mrfviewer.inference.free_scale import LEFTOVER_SD
from mrfviewer.inference.gllim import Gllim, Posterior
from mrfviewer.inference.subspace import Frames, Subspace
from mrfviewer.inference.warp import RANKS, Warp
from mrfviewer.sequences.protocol import Protocol
from mrfviewer.sequences.simulation import is_possible

LEVELS = (0.05, 0.95)
# A mean lies between solutions if the density there is below this, in units of 1/SD. A normal's is 0.4.
_HOLLOW = 0.1
# The share of a range that the other relaxation time is always taken to leave open.
_LEAST_ROOM = 0.25


class Rows(NamedTuple):
    """Some voxels as a model takes them: compressed `signals` (n, r), with `noise` (n, 1) or (n, r).

    `extra` (n, k, 2) holds the values and SDs of further samples: given maps, then priors of each voxel's own.
    `outside` (n,) is the χ² of what compression left out, with `outside_freedom` degrees of freedom.
    """

    voxels: np.ndarray
    signals: np.ndarray
    noise: np.ndarray
    extra: np.ndarray
    outside: np.ndarray
    outside_freedom: int = 0

    def take(self, chosen: np.ndarray | slice) -> "Rows":
        return self._replace(**{name: getattr(self, name)[chosen] for name in self._fields[:-1]})

    def with_priors(self, priors: np.ndarray) -> "Rows":
        """For `Model.with_priors_per_voxel`: a mean and an SD in scores (n, L, 2) for each parameter."""
        return self._replace(extra=np.hstack([self.extra, priors], dtype=np.float32))

    def widened(self, factor: float | np.ndarray) -> "Rows":
        return self._replace(noise=self.noise * factor)


class Estimates(NamedTuple):
    """Each (n, parameters), under the name that its file carries; `value` is the posterior mean."""

    value: np.ndarray
    sd: np.ndarray
    p05: np.ndarray
    p95: np.ndarray
    confidence: np.ndarray
    ambiguous: np.ndarray
    noisesd: np.ndarray


@dataclass(frozen=True, eq=False)
class Model:
    """`subspace` compresses signals of `samples` values; ratios, whose noise differs by echo, have none.

    `expansion` (T, samples) is there if those values are themselves coefficients of trains of length T.
    """

    kind: ClassVar[str] = "model"
    adjustable: ClassVar[bool] = False
    dictionary: ClassVar[None] = None

    gllim: Gllim
    names: tuple[str, ...]
    units: tuple[str, ...]
    samples: int
    ratio: bool
    magnitude: bool
    given: tuple[str, ...] = ()
    subspace: Subspace | Frames | None = None
    expansion: np.ndarray | None = None
    echo_times_ms: np.ndarray | None = None
    protocol: Protocol | None = None
    gain_scatter: float = 0.0
    # Whether its errors on held-out simulations were as small as it claimed.
    calibrated: bool = True

    @property
    def model(self) -> Self:
        return self

    @cached_property
    def identity(self) -> str:
        parts = self.gllim.components
        return value_digest(parts.slopes, parts.offsets, parts.variances, self.warp.values, self.names, self.units)

    @property
    def lengths(self) -> tuple[int, ...]:
        return (self.samples,) if self.expansion is None else self.expansion.shape

    def for_protocol(self, protocol: Protocol, progress: Progress) -> "Model | Protocol":
        """A model cannot be retimed, so a slice of other timing gets one trained from its protocol."""
        return self if not self.protocol or self.protocol.simulates_like(protocol) else protocol

    def simulator(self, progress: Progress = silent) -> Protocol:
        """Its protocol, ready to simulate."""
        if not self.protocol:
            raise InputError("Sampling needs a simulator: give a protocol, not a dictionary from elsewhere.")
        self.protocol.prepare(progress)
        return self.protocol

    def compressed(self, trains: np.ndarray) -> np.ndarray:
        """Noise-free `trains` (M, `samples`) in the form of the rows' signals."""
        if isinstance(self.subspace, Frames) and self.subspace.real and self.gllim.free_scale:
            # The frames' phases are known only up to one that they share.
            turned = trains * self.subspace.phases.conj()
            trains = trains * np.exp(-0.5j * np.angle(np.sum(turned**2)))
        return self.subspace.coefficients(trains) if self.subspace else trains

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        return tuple(map(describe, self.names, self.units))

    def has_parameters(self, *names: str) -> bool:
        """Whether it estimates all of these, in the project's own units."""
        return all(describe(name) in self.parameters for name in names)

    @property
    def warp(self) -> Warp:
        assert self.gllim.warp
        return self.gllim.warp

    @property
    def size(self) -> int:
        """How many of `names` are the dictionary's; a free scale comes after them."""
        return len(self.names) - bool(self.gllim.free_scale)

    def freedom(self, rows: Rows) -> np.ndarray:
        """The degrees of freedom (n,) of the rows' χ²."""
        seen = row_counts(np.isfinite(rows.noise)) * (rows.signals.shape[1] // rows.noise.shape[1])
        free = (seen - bool(self.gllim.free_scale)) * (1 + np.iscomplexobj(rows.signals))
        return np.maximum(free + np.isfinite(rows.extra[:, :, 1]).sum(axis=1), 1)

    def prior_interval(self, tail: float) -> dict[str, tuple[float, float]]:
        """For each parameter, the values that leave this share of the prior beyond them."""
        rows = zip(self.names[: self.size], self.warp.values, strict=False)
        return {name: tuple(np.interp([tail, 1 - tail], RANKS, values).tolist()) for name, values in rows}

    def is_possible(self, scores: np.ndarray) -> np.ndarray:
        """Which of `scores` (..., L) the prior allows."""
        values = dict(zip(self.names, np.moveaxis(self.warp.values_at(scores), -1, 0), strict=False))
        return is_possible(self.protocol, values) if self.protocol else np.ones(scores.shape[:-1], bool)

    def confidence(self, values: np.ndarray, spread: np.ndarray) -> np.ndarray:
        """From posteriors' means and their `spread` (n, L). That T2 is below T1 was known before the scan."""
        if not (self.protocol and self.protocol.keeps_t2_below_t1 and self.has_parameters("T1", "T2")):
            return 1 - spread
        t1, t2 = map(self.names.index, ("T1", "T2"))
        room = np.ones_like(spread)
        room[:, t1] = 1 - self._log_rank(t1, values[:, t2])
        room[:, t2] = self._log_rank(t2, values[:, t1])
        return 1 - spread / np.maximum(room, _LEAST_ROOM)

    def _log_rank(self, index: int, values: np.ndarray) -> np.ndarray:
        """Where `values` lie in a parameter's range, from 0 to 1 on a logarithmic axis."""
        low, high = np.log(self.warp.values[index, [0, -1]]).tolist()
        return ((np.log(values) - low) / (high - low)).clip(0, 1)

    def given_samples(self, values: np.ndarray) -> np.ndarray:
        """The extra samples (..., k) for `values` (..., k) of the given parameters."""
        return np.clip(values, *self._given_ranges.T) / self.given_widths

    @property
    def given_widths(self) -> np.ndarray:
        """Of the given parameters' ranges (k,), which are the units of their extra samples."""
        return np.ptp(self._given_ranges, axis=1)

    @property
    def _given_ranges(self) -> np.ndarray:
        return self.warp.values[[self.names.index(name) for name in self.given]][:, [0, -1]]

    def with_gain_scatter(self, sd: float) -> "Model":
        """Allow each voxel a gain of its own, this far from the scan's."""
        parts = self.gllim.components
        along = parts.signal_centres * (np.arange(parts.offsets.shape[1]) < self.samples)
        return replace(
            self, gllim=replace(self.gllim, components=parts.with_latent(along[:, :, None], sd)), gain_scatter=sd
        )

    @cached_property
    def with_priors_per_voxel(self) -> "Model":
        """The model with an extra sample for each parameter, through which a voxel's prior can be narrowed."""
        return replace(self, gllim=replace(self.gllim, components=self.gllim.components.observing(self.size)))

    def in_frames(self, basis: np.ndarray) -> "Model":
        """The model of the frames that `basis` (T, r) compresses, so that single frames can be left out."""
        parts = self.gllim.components
        scale = self.gllim.free_scale
        real = not self.subspace or self.subspace.real
        phases = np.ones(len(basis), int)
        if real and np.iscomplexobj(basis):
            phases = np.exp(1j * np.angle(basis[np.arange(len(basis)), np.abs(basis).argmax(axis=1)]))
        frames = Frames(phases, real)
        turned = frames.coefficients(basis.T).T
        matrix = turned if real else np.block([[turned.real, -turned.imag], [turned.imag, turned.real]])
        # The planes' error lies in the subspace; spread over all frames, it has to be larger to count as much.
        spread = block_diag(matrix**2 * len(basis) / basis.shape[1], np.eye(len(self.given)))
        components = parts.through(block_diag(matrix, np.eye(len(self.given))), parts.variances @ spread.T)
        gllim = replace(self.gllim, components=components, free_scale=scale and replace(scale, samples=len(matrix)))
        expansion = self.expansion if len(basis) == self.samples else None
        return replace(self, gllim=gllim, subspace=frames, samples=len(basis), expansion=expansion)

    def invert(self, rows: Rows, levels: tuple[float, ...] = ()) -> tuple[Posterior, np.ndarray]:
        """The posterior, and the norms (n, 1) that were divided out."""
        features, noise, norms = self.features(rows)
        return self.gllim.invert(features, noise, levels), norms

    def features(self, rows: Rows) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows as real samples, their noise, and the norms."""
        features, noise = as_real(rows.signals), rows.noise
        noise = np.hstack([noise, noise]) if 1 < noise.shape[1] < features.shape[1] else noise
        norms = np.ones((len(features), 1), np.float32)
        if self.gllim.free_scale:
            seen = np.isfinite(noise)
            counted = features if noise.shape[1] == 1 else features * seen
            norms = np.sqrt(np.vecdot(counted, counted) / np.maximum(seen.mean(axis=1, dtype=np.float32), 0.01))
            norms = norms[:, None] + np.float32(1e-30)
            features, noise = features / norms, noise / norms
        if rows.extra.size:
            noise = np.hstack([np.broadcast_to(noise, features.shape), rows.extra[:, :, 1]], dtype=np.float32)
            features = np.hstack([features, rows.extra[:, :, 0]], dtype=np.float32)
        return features, noise, norms

    def as_signals(self, features: np.ndarray, rows: Rows) -> np.ndarray:
        """Samples (..., D) of the model, back in the form of the rows' signals."""
        count = rows.signals.shape[1]
        real, imaginary = features[..., :count], features[..., count : 2 * count]
        return real + 1j * imaginary if np.iscomplexobj(rows.signals) else real

    def estimates(self, posterior: Posterior, norms: np.ndarray) -> Estimates:
        assert posterior.spread is not None and posterior.density_at_mean is not None
        interval = posterior.interval(LEVELS[1] - LEVELS[0])
        found = Estimates(
            posterior.mean,
            posterior.sd,
            *interval,
            self.confidence(posterior.mean, posterior.spread),
            posterior.density_at_mean < _HOLLOW,
            posterior.sd.copy(),
        )
        if self.gllim.free_scale:
            # The scale has no range of its own to narrow, so its confidence follows its relative error.
            found.confidence[:, -1] = 1 - found.sd[:, -1] / found.value[:, -1] / LEFTOVER_SD
            for layer in (*found[:4], found.noisesd):
                layer[:, -1:] *= norms
        np.maximum(found.confidence, 0, out=found.confidence)
        return found
