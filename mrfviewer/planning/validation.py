"""How well a protocol can be fitted: simulated voxels from the prior, through the same fit as a real scan."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from math import nan
from time import perf_counter

import numpy as np

from mrfviewer.core.errors import InputError
from mrfviewer.core.progress import Progress, silent
from mrfviewer.inference.samplers.exact import exact_posteriors
from mrfviewer.inference.samplers.importance import Draws
from mrfviewer.mapping.case import Case
from mrfviewer.mapping.fitting.fit import Fit
from mrfviewer.mapping.fitting.posteriors import Posteriors
from mrfviewer.mapping.fitting.refinement import exclusion, likelihood_of, simulator
from mrfviewer.mapping.fitting.rivals import make_rival
from mrfviewer.mapping.methods import METHODS
from mrfviewer.mapping.models.model import LEVELS, Model
from mrfviewer.phantom.voxels import equivalent_cylinders, simulated_voxels
from mrfviewer.planning.accuracy import Accuracy, accuracy_of
from mrfviewer.planning.protocols.precision import reference_signal
from mrfviewer.sequences.protocol import Protocol
from mrfviewer.sequences.simulation import draw_prior, make_dictionary

MAX_DRAWS = 200_000
SIZES = (4096, 32_768, 167_216)
DEFAULT = "GLLiM, default"


def validate(
    protocol: Protocol,
    snr: float,
    draws: int = 5000,
    exact: bool = False,
    sizes: Sequence[int] = SIZES,
    progress: Progress = silent,
) -> Iterator[Accuracy]:
    """The default fit's results first; then, if `exact`, the refined and the exact posterior's; then the rivals'."""
    if not (2 <= snr <= 1e4 and 100 <= draws <= MAX_DRAWS):
        raise InputError(f"Validation takes an SNR from 2 to 10,000, and 100 to {MAX_DRAWS:,} draws.")
    protocol = protocol.for_slice(0)
    if not protocol.sample_count:
        raise InputError("The protocol gives no echo_times_ms.")
    truth = draw_prior(protocol, draws, seed=1)
    adc_known = "adc_um2_per_s" in protocol.model_fields_set
    tissues = equivalent_cylinders(truth, adc_known=adc_known)
    series, pre = simulated_voxels(protocol, tissues, snr, progress=progress, reference=reference_signal(protocol))
    case = Case(series, pre, protocol, mask=replace(series, data=np.ones(series.grid, np.float32)))

    def results(
        method: str, entries: int | None, layers: dict[tuple[str, str], np.ndarray], *cost: float
    ) -> Iterator[Accuracy]:
        for name in truth:
            if found := {layer: values.ravel().copy() for (each, layer), values in layers.items() if each == name}:
                yield accuracy_of(method, entries, name, truth[name], found, (cost[0], cost[1]))

    def fitted(method: str, entries: int | None, fit: Fit) -> Iterator[Accuracy]:
        start = perf_counter()
        layers = fit.finish(progress).layers
        yield from results(method, entries, layers, perf_counter() - start, _megabytes(fit.posteriors.model))

    fit = Fit(case, progress)
    yield from fitted(DEFAULT, None, fit)
    posteriors = fit.posteriors
    rows, model = posteriors.groups(slice(0, draws))[0]

    def spread_out(table: np.ndarray, layer: str = "value") -> dict[tuple[str, str], np.ndarray]:
        """Columns for the rows, as layers for all draws."""
        whole = np.full((draws, table.shape[1]), nan)
        whole[rows.voxels] = table
        return {(name, layer): column for name, column in zip(model.names, whole.T, strict=False)}

    if exact:
        yield from fitted(METHODS["refined"].title, None, Fit(replace(case, method="refined"), progress))
        start = perf_counter()
        tables = exact_summaries(posteriors, progress)
        layers = {
            key: values
            for index, layer in enumerate(("value", "sd", "p05", "p95"))
            for key, values in spread_out(tables[:, index], layer).items()
        }
        yield from results("Exact posterior", None, layers, perf_counter() - start, nan)
    for size in sizes:
        dictionary = make_dictionary(protocol, size, progress)
        if size <= SIZES[1]:
            yield from fitted("GLLiM", size, Fit(replace(case, source=dictionary), progress))
        for key in ("match", "network"):
            if METHODS[key].available and (key == "match" or size <= SIZES[1]):
                method = METHODS[key].title
                rival = make_rival(key, dictionary, model, rows, progress)
                progress(method, 0)
                start = perf_counter()
                values = rival(rows)
                held = size * rows.signals[0].nbytes / 2**20 if key == "match" else nan
                yield from results(method, size, spread_out(values), perf_counter() - start, held)
    start = perf_counter()
    closed = posteriors.signals.closed_forms(rows)
    # A closed form is unbounded, and is held to the same range as the others.
    table = np.column_stack(
        [np.clip(closed.get(name, np.full(len(rows.voxels), nan)), *ends) for name, ends in protocol.priors.items()]
    )
    layers = {key: values for key, values in spread_out(table).items() if key[0] in closed}
    yield from results("Closed form", None, layers, perf_counter() - start, 0)


def exact_summaries(posteriors: Posteriors, progress: Progress = silent, **settings: int) -> np.ndarray:
    """(voxels, 4, parameters): the exact posterior's mean, SD and interval, under the noise that the fit measured."""
    rows, model = posteriors.groups(slice(0, posteriors.signals.size))[0]

    def summarise(draws: Draws) -> np.ndarray:
        values = model.warp.values_at(draws.scores)
        return np.vstack([*draws.moments(values), draws.quantiles(values, LEVELS)])

    tables = exact_posteriors(
        likelihood_of(rows, model),
        simulator(model),
        model.size,
        summarise,
        progress=progress,
        exclusion=partial(exclusion, model),
        **settings,
    )
    estimates, misfit = posteriors.estimator.estimate(rows, model)
    for table, exact in zip(estimates, tables.swapaxes(0, 1), strict=False):
        table[:, : model.size] = exact
    return np.stack(posteriors.completed(estimates, rows, misfit)[:4], axis=1)[..., : model.size]


def _megabytes(model: Model) -> float:
    parts = model.gllim.components
    return 4 * (parts.slopes.size + 2 * parts.offsets.size + parts.covariances.size) / 2**20
