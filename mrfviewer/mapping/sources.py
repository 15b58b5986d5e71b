"""The dictionary and the model for a case, simulated and trained on demand."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mrfviewer.core.dictionary import Dictionary
from mrfviewer.core.errors import InputError
from mrfviewer.core.gesfidse import Gesfidse
from mrfviewer.core.progress import Progress
from mrfviewer.core.protocol import Protocol
from mrfviewer.inference.sequential import focus, prior_weights
from mrfviewer.inference.warp import RANKS, SCORES, Warp
from mrfviewer.io.npz import read_npz, write_npz
from mrfviewer.mapping.cache import cached
from mrfviewer.mapping.case import Case, with_basis
from mrfviewer.mapping.model import Model, Rows
from mrfviewer.mapping.model_file import load_model, save_model
from mrfviewer.mapping.model_training import SNR_STEPS, Prior, Recipe, train_model
from mrfviewer.mapping.scan import Scan, series_length
from mrfviewer.physics.sequences import make_dictionary, simulate

_DRAWN_LEVELS = (0.1, 0.3, 0.5, 0.7, 0.9)


def dictionary_for(case: Case, protocol: Protocol | None, entries: int, progress: Progress) -> Dictionary:
    """The case's own dictionary, or one of `entries` simulated for `protocol`."""
    if isinstance(case.source, Dictionary):
        dictionary = replace(case.source, ratio=case.source.ratio or bool(case.pre))
    elif protocol:
        prepare_simulator(protocol, progress)
        dictionary = make_dictionary(protocol, entries, progress)
    else:
        raise InputError(f"--method {case.method} needs a protocol or a dictionary, not a model.")
    return with_basis(dictionary, case.basis)


def snr_step(snr: float) -> float:
    return next((step for step in SNR_STEPS if snr <= step), SNR_STEPS[-1])


def model_for(case: Case, protocol: Protocol | None, magnitude: bool, snr: float, progress: Progress) -> Model:
    source = case.source
    if isinstance(source, Model):
        _check_model(source, case, magnitude)
        return source
    # Beyond the last step but one, a ratio's noise is less than its simulation's own error.
    recipe = _recipe(case, magnitude, snr_step(min(snr, SNR_STEPS[-2]) if case.pre else snr))
    inputs: list[object] = [recipe, bool(case.pre), case.basis]
    if isinstance(source, Dictionary):
        inputs += vars(source).values()
    else:
        assert protocol
        inputs += [protocol.model_dump_json(exclude={"ranges"}), protocol.priors]

    def train() -> Model:
        return train_model(dictionary_for(case, protocol, recipe.entries, progress), recipe, progress)

    return cached("model", inputs, train, save_model, load_model)


def focused_model(
    case: Case, protocol: Protocol, scan: Scan, rows_for: Callable[[Model], tuple[Rows, Model]], progress: Progress
) -> Model:
    """Sequential learning: a third of the simulations follow the prior, and the rest the scan's posteriors."""
    total = case.remedies.simulations or 0
    recipe, first = _recipe(case, scan.magnitude, 90), dictionary_for(case, protocol, total // 3, progress)
    rows, model = rows_for(train_model(first, recipe, progress))
    posterior, size = model.invert(rows, _DRAWN_LEVELS)[0], model.size

    def ranks(values: np.ndarray) -> np.ndarray:
        return np.column_stack([model.warp.rank(index, values[:, index]) for index in range(size)])

    drawn = np.vstack([posterior.quantile(level) for level in _DRAWN_LEVELS])
    points, density = focus(ranks(drawn), total // 3, total - total // 3)
    values = model.warp.values_at(np.interp(points, RANKS, SCORES))
    signals = simulate(protocol, dict(zip(first.names, values.T, strict=True)), progress)
    added = with_basis(replace(first, signals=signals, parameters=values, basis=None), case.basis)
    both = replace(
        first, signals=np.vstack([first.signals, added.signals]), parameters=np.vstack([first.parameters, values])
    )
    prior = Prior(Warp(model.warp.values[:size]), prior_weights(ranks(both.parameters), density))
    return train_model(both, replace(recipe, snr=snr_step(scan.snr)), progress, prior)


def prepare_simulator(protocol: Protocol | None, progress: Progress) -> None:
    """Random walks take seconds, so they are kept on disk."""
    if not protocol:
        raise InputError("Sampling needs a simulator: give a protocol, not a dictionary from elsewhere.")
    if not isinstance(protocol, Gesfidse):
        return
    from mrfviewer.physics import gesfidse

    known = gesfidse.known_series(protocol)

    def walk() -> dict[str, np.ndarray]:
        make_dictionary(protocol.changed(ranges={}), 1, progress)
        return {str(node): series for node, series in known.copy().items()}

    inputs: list[object] = [protocol.model_dump_json(exclude={"ranges"})]
    stored = cached(
        "walks", inputs, walk, lambda arrays, path: write_npz(path, 1, arrays), lambda path: read_npz(path, "walks")
    )
    known.update({int(node): series for node, series in stored.items() if node != "format_version"})


def _recipe(case: Case, magnitude: bool, snr: float) -> Recipe:
    source, remedies = case.source, case.remedies
    coefficients = case.basis is not None or (
        isinstance(source, Dictionary)
        and source.basis is not None
        and source.signals.shape[1] == series_length(case.series)
    )
    return Recipe(
        case.free_scale,
        magnitude and not coefficients,
        tuple(case.given),
        snr,
        uneven_noise=remedies.uneven_noise,
        hidden_variation=remedies.hidden_variation,
    )


def _check_model(model: Model, case: Case, magnitude: bool) -> None:
    name = case.series.name
    if case.pre and not model.ratio:
        raise InputError("The model was not trained on post/pre ratios; train it with --ratio.")
    coefficients = model.expansion is not None and model.samples == series_length(case.series)
    if magnitude and not (model.magnitude or coefficients):
        raise InputError(f"{name} holds magnitudes, but the model expects phase; train it with --magnitude.")
    if case.free_scale not in (None, bool(model.gllim.free_scale)):
        raise InputError("A model keeps the --scale that it was trained with; train it again to change that.")
    if (case.remedies.uneven_noise and not model.gllim.freedom) or case.remedies.hidden_variation:
        raise InputError(
            "Uneven noise and hidden variation are allowed for in training; give those options to `train`."
        )
    if set(case.given) != set(model.given):
        raise InputError("A model takes the maps that it was trained for; give a protocol or a dictionary instead.")
