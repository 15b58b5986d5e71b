"""The error of a model whose planes cannot follow its signals, as bSSFP's narrow resonances at long T2 do not let them.

Such errors run alike through many samples, which a diagonal Σ cannot say. They are measured by fitting known tissues.
"""

from dataclasses import replace

import numpy as np

from mrfviewer.core.progress import Progress
from mrfviewer.core.volume import Volume
from mrfviewer.mapping.case import Case
from mrfviewer.mapping.fitting.provision import dictionary_for
from mrfviewer.mapping.models.error_table import ErrorTable
from mrfviewer.mapping.models.estimator import Estimator
from mrfviewer.mapping.models.model import Estimates, Model
from mrfviewer.mapping.models.source import FingerprintSource
from mrfviewer.mapping.signals.series import SeriesSignals
from mrfviewer.phantom.voxels import column, noisy
from mrfviewer.sequences.dictionary import Dictionary

_VOXELS = 8192
_MOST_AXES = 3
_NEIGHBOURS = 32


def model_error(
    case: Case, source: FingerprintSource, model: Model, snr: float, progress: Progress
) -> ErrorTable | None:
    """At a scan's `snr`. None if the model was calibrated in training, or if there is nothing to test it on."""
    if not model.gllim.free_scale or model.calibrated or not (source.dictionary or source.protocol):
        return None
    progress("Testing the model", 0)
    dictionary = dictionary_for(case, source, _VOXELS, progress)
    chosen = np.random.default_rng(0).permutation(len(dictionary.signals))[:_VOXELS]
    dictionary = replace(dictionary, signals=dictionary.signals[chosen], parameters=dictionary.parameters[chosen])
    found, voxels = _fitted(dictionary, model, snr)
    free = [index for index, name in enumerate(dictionary.names) if name not in model.given]
    variances = {}
    for index in free:
        excess = (found.value[:, index] - dictionary.parameters[voxels, index]) ** 2 - found.sd[:, index] ** 2
        variances[index] = excess / found.value[:, index] ** 2 if model.parameters[index].is_relaxation_time else excess
    return ErrorTable.of(model, {index: found.value[:, index] for index in free[:_MOST_AXES]}, variances, _NEIGHBOURS)


def _fitted(dictionary: Dictionary, model: Model, snr: float) -> tuple[Estimates, np.ndarray]:
    """The estimates of its entries under noise, and which entries those are."""
    trains = dictionary.signals
    if trains.shape[1] != model.samples and dictionary.basis is not None:
        trains = trains @ dictionary.basis.T
    peaks = np.abs(trains).max(axis=1, keepdims=True).clip(1e-30)
    signals = noisy(trains / peaks, snr, np.random.default_rng(0))
    series = column(np.abs(signals) if model.magnitude else signals)
    given: dict[str, Volume] = {
        name: column(dictionary.parameters[:, dictionary.names.index(name)].astype(np.float32)) for name in model.given
    }
    rows, fitting = SeriesSignals(Case(series, given=given, noise=1 / snr), None).main_group(
        np.arange(len(signals)), model
    )
    return Estimator().estimate(rows, fitting)[0], rows.voxels
