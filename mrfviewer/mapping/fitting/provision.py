"""The dictionary and the model for a case, simulated and trained on demand."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from mrfviewer.core.caching import cache_file, keep
from mrfviewer.core.errors import Advice, InputError
from mrfviewer.core.jit import kernel_digest
from mrfviewer.core.progress import Progress
from mrfviewer.inference.variants.sequential import focus, prior_weights
from mrfviewer.inference.warp import RANKS, SCORES, Warp
from mrfviewer.mapping.case import Case
from mrfviewer.mapping.methods import METHODS
from mrfviewer.mapping.models.file import load_model, save_model
from mrfviewer.mapping.models.model import Model, Rows
from mrfviewer.mapping.models.source import FingerprintSource
from mrfviewer.mapping.models.training import SNR_STEPS, Recipe, Reweighting, train_model
from mrfviewer.mapping.protocol_in_force import series_length
from mrfviewer.sequences.dictionary import Dictionary
from mrfviewer.sequences.simulation import make_dictionary, simulate

_DRAWN_LEVELS = (0.1, 0.3, 0.5, 0.7, 0.9)


def dictionary_for(case: Case, source: FingerprintSource, entries: int, progress: Progress) -> Dictionary:
    """The source's own dictionary, or one of `entries` simulated from its protocol."""
    if source.dictionary:
        dictionary = replace(source.dictionary, ratio=source.ratio or case.exam.is_pair)
    elif source.protocol:
        dictionary = make_dictionary(source.protocol, entries, progress)
    else:
        raise InputError(f"{METHODS[case.method].title} needs a protocol or a dictionary, not a model.")
    return dictionary.in_basis(case.basis)


def snr_step(snr: float) -> float:
    return next((step for step in SNR_STEPS if snr <= step), SNR_STEPS[-1])


def model_for(case: Case, source: FingerprintSource, magnitude: bool, snr: float, progress: Progress) -> Model:
    """From the cache if it can be. A damaged file is made again."""
    if source.model:
        _check_model(source.model, case, magnitude)
        return source.model
    # Beyond the last step but one, a ratio's noise is less than its simulation's own error.
    recipe = recipe_for(case, magnitude, snr_step(min(snr, SNR_STEPS[-2]) if case.exam.is_pair else snr))
    code = kernel_digest("sequences", "inference", "mapping.models")
    file = cache_file("model", code, source.identity, recipe, case.exam.is_pair, case.basis)
    with suppress(InputError):
        return load_model(file)
    model = train_model(dictionary_for(case, source, recipe.entries, progress), recipe, progress)
    keep(file, partial(save_model, model))
    return model


def focused_model(first: Dictionary, rows: Rows, model: Model, total: int, recipe: Recipe, progress: Progress) -> Model:
    """Sequential learning: to a `first` dictionary from the prior, add entries where its `model` puts the `rows`."""
    posterior = model.invert(rows, _DRAWN_LEVELS)[0]

    def ranks(values: np.ndarray) -> np.ndarray:
        return np.column_stack([model.warp.rank(index, values[:, index]) for index in range(model.size)])

    drawn = np.vstack([posterior.quantile(level) for level in _DRAWN_LEVELS])
    points, density = focus(ranks(drawn), len(first.signals), total - len(first.signals))
    scores = np.interp(points, RANKS, SCORES)
    values = model.warp.values_at(scores[model.is_possible(scores)])
    signals = simulate(model.simulator(progress), dict(zip(first.names, values.T, strict=True)), progress)
    added = replace(first, signals=signals, parameters=values, basis=None).in_basis(first.basis)
    both = replace(
        first, signals=np.vstack([first.signals, added.signals]), parameters=np.vstack([first.parameters, values])
    )
    reweighting = Reweighting(Warp(model.warp.values[: model.size]), prior_weights(ranks(both.parameters), density))
    return train_model(both, recipe, progress, reweighting)


def recipe_for(case: Case, magnitude: bool, snr: float) -> Recipe:
    trained = case.source.model if case.source else None
    return Recipe(
        # Slices that a user's model cannot serve still get the same maps as those that it can.
        bool(trained.gllim.free_scale) if trained else case.free_scale,
        magnitude and not _holds_coefficients(case),
        tuple(case.given),
        snr,
        uneven_noise=case.remedies.uneven_noise,
        hidden_variation=case.remedies.hidden_variation,
    )


def _holds_coefficients(case: Case) -> bool:
    return case.basis is not None or bool(case.source and series_length(case.exam.main) in case.source.lengths[1:])


def _check_model(model: Model, case: Case, magnitude: bool) -> None:
    if case.exam.is_pair and not model.ratio:
        raise InputError("The model was not trained on post/pre ratios.", Advice("Train it with", "ratio"))
    if magnitude and not (model.magnitude or _holds_coefficients(case)):
        cause = f"{case.exam.main.name} holds magnitudes, but the model expects phase."
        raise InputError(cause, Advice("Train it with", "magnitude"))
    if case.free_scale not in (None, bool(model.gllim.free_scale)):
        raise InputError("A model keeps the scale that it was trained with.", Advice("Leave out", "free_scale"))
    if (case.remedies.uneven_noise and not model.gllim.freedom) or case.remedies.hidden_variation:
        cause = "Uneven noise and hidden variation are allowed for in training."
        raise InputError(cause, Advice("Give those options to", "train"))
    if set(case.given) != set(model.given):
        raise InputError("A model takes the maps that it was trained for; give a protocol or a dictionary instead.")
