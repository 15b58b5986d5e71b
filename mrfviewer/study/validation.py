"""How well a protocol can be fitted: simulated voxels from the prior, through the same fit as a real scan."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib.util import find_spec
from math import nan
from time import perf_counter

import numpy as np

from mrfviewer.core.errors import InputError
from mrfviewer.core.progress import Progress, silent
from mrfviewer.core.protocol import Protocol
from mrfviewer.inference.exact import exact_posteriors
from mrfviewer.inference.importance import Draws
from mrfviewer.mapping.case import Case
from mrfviewer.mapping.fit import Fit
from mrfviewer.mapping.model import LEVELS, Model
from mrfviewer.mapping.refinement import likelihood_of, simulator
from mrfviewer.mapping.rivals import RIVALS
from mrfviewer.mapping.sources import prepare_simulator
from mrfviewer.phantom.trial import trial_scans
from mrfviewer.physics.sequences import draw_prior, make_dictionary
from mrfviewer.study.validation_table import Result, result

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
) -> Iterator[Result]:
    """The default fit's results first; then, if `exact`, the refined and the exact posterior's; then the rivals'."""
    if not (2 <= snr <= 1e4 and 100 <= draws <= MAX_DRAWS):
        raise InputError(f"Validation takes an SNR from 2 to 10,000, and 100 to {MAX_DRAWS:,} draws.")
    protocol = protocol.for_slice(0)
    if not protocol.sample_count:
        raise InputError("The protocol gives no echo_times_ms.")
    prepare_simulator(protocol, progress)
    truth = draw_prior(protocol, draws, seed=1)
    series, pre = trial_scans(protocol, truth, snr, progress=progress)
    case = Case(series, pre, protocol, mask=replace(series, data=np.ones(series.grid, np.float32)))

    def results(
        method: str, entries: int | None, layers: dict[tuple[str, str], np.ndarray], *cost: float
    ) -> Iterator[Result]:
        for name in truth:
            if found := {layer: values.ravel().copy() for (each, layer), values in layers.items() if each == name}:
                yield result(method, entries, name, truth[name], found, (cost[0], cost[1]))

    def fitted(method: str, entries: int | None, fit: Fit) -> Iterator[Result]:
        start = perf_counter()
        layers = fit.finish(progress).layers
        yield from results(method, entries, layers, perf_counter() - start, _megabytes(fit.model))

    yield from fitted(DEFAULT, None, fit := Fit(case, progress))
    rows, model = fit.groups(slice(0, draws))[0]

    def spread_out(table: np.ndarray, layer: str = "value") -> dict[tuple[str, str], np.ndarray]:
        """Columns for the rows, as layers for all draws."""
        whole = np.full((draws, table.shape[1]), nan)
        whole[rows.voxels] = table
        return {(name, layer): column for name, column in zip(model.names, whole.T, strict=False)}

    if exact:
        yield from fitted("GLLiM, refined", None, Fit(replace(case, method="refined"), progress))
        start, tables = perf_counter(), exact_summaries(fit, progress)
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
        for method, key in (("Matching", "match"), ("Network", "network")):
            if key == "match" or (size <= SIZES[1] and find_spec("sklearn")):
                rival = RIVALS[key](dictionary, model, rows, progress)
                progress(method, 0)
                start, values = perf_counter(), rival(rows)
                held = size * rows.signals[0].nbytes / 2**20 if key == "match" else nan
                yield from results(method, size, spread_out(values), perf_counter() - start, held)
    start, closed = perf_counter(), fit.scan.closed_forms(rows)
    # A closed form is unbounded, and is held to the same range as the others.
    table = np.column_stack(
        [np.clip(closed.get(name, np.full(len(rows.voxels), nan)), *ends) for name, ends in protocol.priors.items()]
    )
    layers = {key: values for key, values in spread_out(table).items() if key[0] in closed}
    yield from results("Closed form", None, layers, perf_counter() - start, 0)


def exact_summaries(fit: Fit, progress: Progress = silent, **settings: int) -> np.ndarray:
    """(voxels, 4, parameters): the exact posterior's mean, SD and interval, under the noise that the fit measured."""
    rows, model = fit.groups(slice(0, fit.scan.size))[0]

    def summarise(draws: Draws) -> np.ndarray:
        values = model.warp.values_at(draws.scores)
        return np.vstack([*draws.moments(values), draws.quantiles(values, LEVELS)])

    return exact_posteriors(
        likelihood_of(rows, model), simulator(model), model.size, summarise, progress=progress, **settings
    )


def _megabytes(model: Model) -> float:
    parts = model.gllim.components
    return 4 * (parts.slopes.size + 2 * parts.offsets.size + parts.covariances.size) / 2**20
