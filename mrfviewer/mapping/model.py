"""A trained GLLiM, with what it takes to apply it to a scan."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mrfviewer.core.dictionary import Dictionary
from mrfviewer.core.errors import InputError
from mrfviewer.core.parameters import Parameter, describe
from mrfviewer.core.progress import Progress, silent
from mrfviewer.core.protocol import Protocol
from mrfviewer.inference.free_scale import LEFTOVER_SD, FreeScale, with_free_scale
from mrfviewer.inference.gllim import Gllim, Posterior
from mrfviewer.inference.grids import is_gridded, scatter
from mrfviewer.inference.subspace import Subspace

TRAINING_ENTRIES = 32_768
SCALE = "PD"
LEVELS = (0.05, 0.95)
# Components by the number of parameters.
_COMPONENTS = {1: 48, 2: 256, 3: 384}
_MOST_COMPONENTS = 800
# A random walk's own error. It is about 0.002, but shared between echoes, so it counts as this much in each.
_RATIO_ERROR = 0.005
# The least noise that compressed signals are expected to carry, against their norm.
_LEAST_NOISE = 4e-4
# How well a map that is given, such as B1, is taken to be known, against its range.
_GIVEN_ERROR = 0.005


@dataclass(frozen=True)
class Recipe:
    """How to train. `magnitude` is for scans without phase; `given` names parameters that come as maps."""

    free_scale: bool | None = None
    magnitude: bool = False
    given: tuple[str, ...] = ()
    components: int | None = None


class Estimates(NamedTuple):
    """Each (n, parameters), under the name that its file carries; `value` is the posterior mean."""

    value: np.ndarray
    sd: np.ndarray
    p05: np.ndarray
    p95: np.ndarray
    confidence: np.ndarray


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

    def with_gain_scatter(self, sd: float) -> "Model":
        """Allow each voxel a gain of its own, this far from the scan's."""
        parts = self.gllim.components
        along = parts.signal_centres * (np.arange(parts.offsets.shape[1]) < self.samples)
        return replace(self, gllim=replace(self.gllim, components=parts.with_latent(along[:, :, None], sd)))

    def invert(
        self, signals: np.ndarray, noise: np.ndarray, given: np.ndarray, levels: tuple[float, ...] = ()
    ) -> tuple[Posterior, np.ndarray]:
        """The posterior of compressed `signals` (n, r) with `noise` (n, 1) or (n, r), and the norms divided out."""
        features = _as_real(signals)
        norms = np.ones((len(features), 1), np.float32)
        if self.gllim.free_scale:
            norms = np.sqrt(np.einsum("nd,nd->n", features, features))[:, None] + np.float32(1e-30)
            features, noise = features / norms, noise / norms
        if self.given:
            noise = np.hstack([np.broadcast_to(noise, features.shape), np.zeros_like(given)])
            features = np.hstack([features, given / _given_units(self.gllim, self.names, self.given)], dtype=np.float32)
        return self.gllim.invert(features, noise, levels), norms

    def estimates(self, posterior: Posterior, norms: np.ndarray) -> Estimates:
        found = Estimates(
            posterior.mean, posterior.sd, *posterior.interval(LEVELS[1] - LEVELS[0]), 1 - posterior.spread
        )
        if self.gllim.free_scale:
            # The scale has no range of its own to narrow, so its confidence follows its relative error.
            found.confidence[:, -1] = 1 - found.sd[:, -1] / found.value[:, -1] / LEFTOVER_SD
            for layer in found[:-1]:
                layer[:, -1:] *= norms
        np.maximum(found.confidence, 0, out=found.confidence)
        return found


def train_model(dictionary: Dictionary, recipe: Recipe, progress: Progress = silent) -> Model:
    dictionary = as_measured(dictionary, recipe.magnitude)
    signals, ratio = dictionary.signals, dictionary.ratio
    free = not ratio if recipe.free_scale is None else recipe.free_scale
    if missing := set(recipe.given) - set(dictionary.names):
        raise InputError(f"A map of {missing.pop()} was given, but the dictionary does not vary it.")
    subspace = None if ratio else Subspace.of(signals)
    features = _as_real(subspace.coefficients(signals) if subspace else signals).astype(np.float32)
    parameters, names, units = dictionary.parameters.astype(float), dictionary.names, dictionary.units
    if is_gridded(parameters):
        parameters, features = scatter(parameters, features, TRAINING_ENTRIES)
    norms = np.linalg.norm(features, axis=1, keepdims=True)
    kept = np.random.default_rng(0).permutation(np.flatnonzero(norms[:, 0] > 0 if free else norms[:, 0] >= 0))
    parameters, features, norms = (each[kept[: 2 * TRAINING_ENTRIES]] for each in (parameters, features, norms))

    columns = [names.index(name) for name in recipe.given]
    given = parameters[:, columns] / np.ptp(parameters[:, columns], axis=0)
    table = np.hstack([features / norms, given, np.log(norms)] if free else [features, given])
    typical = 1.0 if free else float(np.median(norms))
    least = _RATIO_ERROR * typical / float(np.median(norms)) if ratio else _LEAST_NOISE * typical
    # The norm is only read off the components; it has no say in where they lie.
    noise = np.r_[[least] * features.shape[1], [_GIVEN_ERROR] * len(columns), [1.0] * free]
    count = recipe.components or _COMPONENTS.get(len(names), _MOST_COMPONENTS)
    count = count if recipe.components else max(1, min(count, len(table) // (10 * len(names) + 10)))
    gllim = Gllim.fit(parameters, table, count, noise=noise, bounded=True, progress=progress)
    error = np.where(ratio | (np.arange(len(noise)) >= features.shape[1]), noise, 0)
    gllim = replace(gllim, components=replace(gllim.components, variances=gllim.components.variances + error**2))
    if free:
        assert gllim.warp
        scale = FreeScale(features.shape[1], bool(subspace and not subspace.real))
        gllim = Gllim(*with_free_scale(gllim.components, gllim.warp, scale), scale)
        names, units = (*names, "scale" if SCALE in names or ratio else SCALE), (*units, describe(SCALE).unit)
    magnitude = dictionary.basis is None and not np.iscomplexobj(signals) and bool(signals.min() >= 0)
    return Model(
        gllim,
        names,
        units,
        signals.shape[1],
        ratio,
        magnitude,
        recipe.given,
        subspace,
        dictionary.basis,
        dictionary.echo_times_ms,
        dictionary.protocol,
    )


def as_measured(dictionary: Dictionary, magnitude: bool) -> Dictionary:
    """The dictionary as a scan sees it: without phase if the scan has none, and without parameters that never vary."""
    varies = np.ptp(dictionary.parameters, axis=0) > 0
    if not varies.any():
        raise InputError("No parameter varies in the dictionary.")
    names, units = (tuple(np.array(each)[varies].tolist()) for each in (dictionary.names, dictionary.units))
    signals, basis = dictionary.signals, dictionary.basis
    if magnitude or dictionary.ratio:
        signals, basis = np.abs(signals if basis is None else signals @ basis.T), None
    parameters = dictionary.parameters[:, varies]
    return replace(dictionary, signals=signals, basis=basis, parameters=parameters, names=names, units=units)


def _as_real(signals: np.ndarray) -> np.ndarray:
    return np.hstack([signals.real, signals.imag]) if np.iscomplexobj(signals) else signals


def _given_units(gllim: Gllim, names: tuple[str, ...], given: tuple[str, ...]) -> np.ndarray:
    assert gllim.warp
    return np.ptp(gllim.warp.values[[names.index(name) for name in given]], axis=1)
