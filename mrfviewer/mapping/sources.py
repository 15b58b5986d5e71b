"""The dictionary and the model for a case, simulated and trained on demand."""

from dataclasses import replace
from math import prod

from mrfviewer.core.dictionary import Dictionary
from mrfviewer.core.errors import InputError
from mrfviewer.core.progress import Progress
from mrfviewer.core.protocol import Protocol
from mrfviewer.mapping.cache import cached
from mrfviewer.mapping.case import Case, with_basis
from mrfviewer.mapping.model import Model
from mrfviewer.mapping.model_file import load_model, save_model
from mrfviewer.mapping.model_training import SNR_STEPS, Recipe, train_model
from mrfviewer.physics.sequences import make_dictionary


def dictionary_for(case: Case, protocol: Protocol | None, entries: int, progress: Progress) -> Dictionary:
    """The case's own dictionary, or one of `entries` simulated for `protocol`."""
    if isinstance(case.source, Dictionary):
        dictionary = replace(case.source, ratio=case.source.ratio or bool(case.pre))
    elif protocol:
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
    length = prod(case.series.data.shape[3:])
    coefficients = case.basis is not None or (
        isinstance(source, Dictionary) and source.basis is not None and source.signals.shape[1] == length
    )
    recipe = Recipe(case.free_scale, magnitude and not coefficients, tuple(case.given), snr_step(snr))
    inputs: list[object] = [recipe, bool(case.pre), case.basis]
    if isinstance(source, Dictionary):
        inputs += vars(source).values()
    else:
        assert protocol
        inputs += [protocol.model_dump_json(exclude={"ranges"}), protocol.priors]

    def train() -> Model:
        return train_model(dictionary_for(case, protocol, recipe.entries, progress), recipe, progress)

    return cached("model", inputs, train, save_model, load_model)


def _check_model(model: Model, case: Case, magnitude: bool) -> None:
    name = case.series.name
    if case.pre and not model.ratio:
        raise InputError("The model was not trained on post/pre ratios; train it with --ratio.")
    if magnitude and not model.magnitude and model.expansion is None:
        raise InputError(f"{name} holds magnitudes, but the model expects phase; train it with --magnitude.")
    if case.free_scale not in (None, bool(model.gllim.free_scale)):
        raise InputError("A model keeps the --scale that it was trained with; train it again to change that.")
    if set(case.given) != set(model.given):
        raise InputError("A model takes the maps that it was trained for; give a protocol or a dictionary instead.")
