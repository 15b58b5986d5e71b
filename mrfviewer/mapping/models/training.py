"""From a dictionary to a model, sized for the noise that it will meet."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mrfviewer.core.arrays import as_real
from mrfviewer.core.errors import InputError
from mrfviewer.core.parameters import describe
from mrfviewer.core.progress import Progress, silent
from mrfviewer.inference.atlas import Atlas
from mrfviewer.inference.components import Components
from mrfviewer.inference.free_scale import FreeScale, with_free_scale
from mrfviewer.inference.gllim import Gllim, Posterior
from mrfviewer.inference.grids import is_gridded, scatter
from mrfviewer.inference.selection import Choice, HeldOutTest
from mrfviewer.inference.subspace import Subspace
from mrfviewer.inference.training import Covariance
from mrfviewer.inference.variants.hidden import hidden_factors
from mrfviewer.inference.warp import Warp
from mrfviewer.mapping.models.model import LEVELS, Model
from mrfviewer.sequences.dictionary import Dictionary
from mrfviewer.sequences.simulation import at_ranks, is_possible

# A model serves scans up to its SNR. Few steps, so that the scans of a study share one.
SNR_STEPS = (30.0, 90.0, 270.0, 810.0)
# A random walk's own error. It is about 0.002, but shared between echoes, so it counts as this much in each.
RATIO_ERROR = 0.004
# How well a map that is given, such as B1, is taken to be known, against its range.
GIVEN_ERROR = 0.005
_STUDENT_FREEDOM = 4.0
# Real ratios lie a little off the model, where the planes' own errors shift the posterior. Held-out simulations
# cannot show that. With this many components, the mixture agrees with sampling on acquired scans too.
_LEAST_FOR_RATIOS = 384
_HELD_OUT = 2048
_MOST_ENTRIES = 2**17
_SCALE = describe("PD")


@dataclass(frozen=True)
class Recipe:
    """How to train. `magnitude` is for scans without phase; `given` names parameters that come as maps."""

    free_scale: bool | None = None
    magnitude: bool = False
    given: tuple[str, ...] = ()
    snr: float = 90.0
    components: int | None = None
    covariance: Covariance = "diagonal"
    uneven_noise: bool = False
    hidden_variation: bool = False

    @property
    def entries(self) -> int:
        """How many to simulate."""
        return _MOST_ENTRIES // (4 if self.snr <= 30 else 2 if self.snr <= 90 else 1)


class Reweighting(NamedTuple):
    """For a dictionary that does not follow the prior: the prior's warp, and each entry's importance weight."""

    warp: Warp
    weights: np.ndarray


def train_model(
    dictionary: Dictionary, recipe: Recipe, progress: Progress = silent, reweighting: Reweighting | None = None
) -> Model:
    dictionary = as_measured(dictionary, recipe.magnitude)
    if missing := set(recipe.given) - set(dictionary.names):
        raise InputError(f"A map of {missing.pop()} was given, but the dictionary does not vary it.")
    trainer = _Trainer(dictionary, recipe, progress, reweighting)
    entries, samples = trainer.table.shape
    if trainer.held_out < 32:
        return trainer.model(trainer.gllim(Choice(recipe.components or entries, recipe.covariance), entries))
    spare = entries - trainer.held_out
    truth = trainer.parameters[-trainer.held_out :]
    test = HeldOutTest(lambda each: trainer.held_out_posterior(trainer.gllim(each, min(each.entries, spare))), truth)
    if reweighting:
        # Held-out entries from the rest of the prior would lead the choice, and they are not what this model is for.
        choice = Choice(min(spare // (4 * truth.shape[1] + 4), 512), "diagonal", copies=4)
        return trainer.model(trainer.gllim(test.calibrated(choice), entries))
    least = _LEAST_FOR_RATIOS if dictionary.ratio else 1
    choice = test.calibrated(
        Choice(recipe.components, recipe.covariance) if recipe.components else test.sized(spare, samples, least)
    )
    # A small dictionary cannot do without the entries that were held out.
    gllim = trainer.gllim(choice, min(choice.entries, spare if spare > 8 * len(truth) else entries))
    return replace(trainer.model(gllim), calibrated=test.is_calibrated(choice))


def as_measured(dictionary: Dictionary, magnitude: bool) -> Dictionary:
    """The dictionary as a scan sees it: without phase if the scan has none."""
    if not (magnitude or dictionary.ratio):
        return dictionary
    signals, basis = dictionary.signals, dictionary.basis
    return replace(dictionary, signals=np.abs(signals if basis is None else signals @ basis.T), basis=None)


def _warp_of_ranges(dictionary: Dictionary) -> Warp | None:
    """Where the prior leaves out a corner of the ranges, scores still follow the ranges, so that samplers know it."""
    protocol = dictionary.protocol
    if not (protocol and protocol.keeps_t2_below_t1 and dictionary.names == tuple(protocol.priors)):
        return None
    if not is_possible(protocol, dict(zip(dictionary.names, dictionary.parameters.T, strict=True))).all():
        return None
    ranks = np.tile(np.linspace(0, 1, 1025)[:, None], len(dictionary.names))
    return Warp.of(np.column_stack(list(at_ranks(protocol, ranks).values())))


class _Trainer:
    """`table` holds each entry's compressed signal, its given parameters, and, if the scale is free, its log norm."""

    def __init__(
        self, dictionary: Dictionary, recipe: Recipe, progress: Progress, reweighting: Reweighting | None
    ) -> None:
        self.dictionary = dictionary
        self.recipe = recipe
        self.progress = progress
        signals, parameters, ratio = dictionary.signals, dictionary.parameters.astype(float), dictionary.ratio
        free = not ratio if recipe.free_scale is None else recipe.free_scale
        self.subspace = None if ratio else Subspace.of(signals)
        features = as_real(self.subspace.coefficients(signals) if self.subspace else signals).astype(np.float32)
        sample = signals[:: 1 + len(signals) // 1024]
        peak_share = np.median(np.abs(sample).max(axis=1) / (np.linalg.norm(sample, axis=1) + 1e-30))
        if is_gridded(parameters) and not recipe.hidden_variation:
            parameters, features = scatter(parameters, features, max(recipe.entries, min(len(features), _MOST_ENTRIES)))
        random, norms = np.random.default_rng(0), np.linalg.norm(features, axis=1, keepdims=True)
        kept = random.permutation(np.flatnonzero((norms[:, 0] > 0) | (not free)))[: 2 * _MOST_ENTRIES]
        if not len(kept):
            raise InputError("Every signal of the dictionary is zero.")
        self.parameters, features, norms = parameters[kept], features[kept], norms[kept]
        self._reweighting = reweighting and reweighting._replace(weights=reweighting.weights[kept])
        self._warp = reweighting.warp if reweighting else _warp_of_ranges(dictionary)
        self.held_out = min(_HELD_OUT, len(kept) // 8)
        self.scale = FreeScale(features.shape[1], bool(self.subspace and not self.subspace.real)) if free else None

        given = self.parameters[:, [dictionary.names.index(name) for name in recipe.given]]
        given = given / np.ptp(given, axis=0)
        self.table = np.hstack([features / norms, given, np.log(norms)] if free else [features, given])
        # A ratio's peak is one, and both of its scans are noisy. Other signals' noise follows their own peak.
        typical = float(np.median(norms))
        noise = (np.sqrt(2) if ratio else peak_share * typical) / recipe.snr / (typical if free else 1)
        error = RATIO_ERROR / (typical if free else 1) * ratio
        counts = features.shape[1], given.shape[1], free
        self._errors = np.repeat([error, GIVEN_ERROR, 0], counts)
        # The norm is only read off the components; it has no say in where they lie.
        self._detail = np.repeat([0.3 * noise, GIVEN_ERROR, 1], counts)
        self._noise = np.repeat([noise, 0], counts[:2])
        clean = self.table[len(kept) - self.held_out :, : len(self._noise)]
        self._noisy = (clean + self._noise * random.standard_normal(clean.shape)).astype(np.float32)
        self._trained: dict[tuple[Choice, int], tuple[Gllim, np.ndarray, Atlas]] = {}

    def _fit(self, choice: Choice, entries: int) -> tuple[Gllim, np.ndarray, Atlas]:
        """The plain model, its hidden factors, and its atlas."""
        parameters, table, hidden = self.parameters[:entries], self.table[:entries], self.recipe.hidden_variation
        copies = [
            Gllim.fit(
                parameters,
                table,
                choice.components,
                seed,
                covariance=choice.covariance,
                # Components must not split along what is hidden, so then the signals have little say in where they lie.
                noise=3 * table.std(axis=0) + self._detail if hidden else self._detail,
                bounded=self._warp or True,
                weights=self._reweighting.weights[:entries] if self._reweighting else None,
                freedom=_STUDENT_FREEDOM if self.recipe.uneven_noise else None,
                progress=lambda _, fraction: self.progress(f"Training {choice.components} components", fraction),
            )
            for seed in range(1 if hidden else choice.copies)
        ]
        gllim = replace(copies[0], components=Components.averaged([each.components for each in copies]))
        factors = np.zeros((*gllim.components.offsets.shape, 0))
        if hidden and gllim.warp:
            parts, factors = hidden_factors(
                gllim.components,
                gllim.warp.to_scores(parameters),
                table,
                self._noise[: len(self._noise) - len(self.recipe.given)],
            )
            gllim = replace(gllim, components=parts)
        return gllim, factors, Atlas.of(self._completed(gllim, factors, 1).components, gllim.size, self.scale)

    def _completed(self, gllim: Gllim, factors: np.ndarray, inflation: float) -> Gllim:
        assert gllim.warp
        parts = replace(gllim.components, variances=inflation * gllim.components.variances + self._errors**2)
        warp = gllim.warp
        if self.scale:
            parts, warp = with_free_scale(parts, warp, self.scale)
        if factors.size:
            parts = parts.with_latent(factors[:, : len(self._noise)], np.sqrt(max(inflation, 1)))
        return replace(gllim, components=parts, warp=warp, free_scale=self.scale)

    def gllim(self, choice: Choice, entries: int) -> Gllim:
        if (key := (choice._replace(inflation=1), entries)) not in self._trained:
            self._trained[key] = self._fit(*key)
        plain, factors, atlas = self._trained[key]
        return replace(self._completed(plain, factors, choice.inflation), atlas=atlas)

    def held_out_posterior(self, gllim: Gllim) -> Posterior:
        if not self.scale:
            # With one more dimension, as scans will have it, so that the same compiled kernel serves.
            gllim = self.model(gllim).with_gain_scatter(1e-4).gllim if self.dictionary.ratio else gllim
        return gllim.invert(self._noisy, np.broadcast_to(self._noise, self._noisy.shape), LEVELS)

    def model(self, gllim: Gllim) -> Model:
        source = self.dictionary
        names = source.names
        units = source.units
        if self.scale:
            names += ("scale" if _SCALE.name in names or source.ratio else _SCALE.name,)
            units += (_SCALE.unit,)
        return Model(
            gllim,
            names,
            units,
            samples=source.signals.shape[1],
            ratio=source.ratio,
            magnitude=source.basis is None and np.isrealobj(source.signals) and bool(source.signals[::16].min() >= 0),
            given=self.recipe.given,
            subspace=self.subspace,
            expansion=source.basis,
            echo_times_ms=source.echo_times_ms,
            protocol=source.protocol,
        )
