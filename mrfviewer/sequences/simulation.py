"""Signals and dictionaries for any protocol."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from mrfviewer.core.errors import InputError
from mrfviewer.core.limits import check_size
from mrfviewer.core.parameters import describe
from mrfviewer.core.progress import Progress, silent
from mrfviewer.sequences.dictionary import Dictionary
from mrfviewer.sequences.protocol import Protocol

DEFAULT_ENTRIES = 16_384
_ABSENT_SHARE = 0.07
# A prior that is uniform in the logarithm, but reaches zero, is uniform below this share of its highest value.
LINEAR_BELOW = 0.01


def simulate(protocol: Protocol, parameters: Mapping[str, ArrayLike], progress: Progress = silent) -> np.ndarray:
    """The signals (M, D) for M values of each parameter; scalars broadcast. GESFIDSE gives post/pre."""
    if missing := [name for name in protocol.default_ranges if name not in parameters]:
        raise InputError(f"Simulating {protocol.sequence} needs values of {', '.join(missing)}.")
    if unknown := [name for name in parameters if name not in protocol.bounds]:
        raise InputError(f"{protocol.sequence} takes {', '.join(protocol.bounds)}, not {', '.join(unknown)}.")
    if not protocol.sample_count:
        raise InputError("The protocol gives no echo_times_ms, or no inversion_ms.")
    try:
        columns = np.broadcast_arrays(*(np.asarray(values, float).ravel() for values in parameters.values()))
    except ValueError as error:
        raise InputError("Every parameter needs the same number of values, or a single one.") from error
    values = {name: np.array(column) for name, column in zip(parameters, columns, strict=True)}
    for name, column in values.items():
        low, high = protocol.bounds[name]
        if not np.all((column >= low) & (column <= high)):
            raise InputError(f"{name} must lie within {low:g} to {high:g} {describe(name).unit}.")
    check_size("The simulation", (len(columns[0]), protocol.sample_count))
    return protocol.simulate(values, progress)


def draw_prior(protocol: Protocol, count: int, seed: int = 0) -> dict[str, np.ndarray]:
    """`count` values of each estimated parameter, from a scrambled Sobol sequence."""
    from scipy.stats import qmc  # Slow to import, and not needed once a model is cached.

    doublings = (count - 1).bit_length()
    while True:
        values = at_ranks(protocol, qmc.Sobol(len(protocol.priors), rng=seed).random_base2(doublings))
        kept = np.flatnonzero(is_possible(protocol, values))[:count]
        if len(kept) == count:
            return {name: column[kept] for name, column in values.items()}
        doublings += 1


def at_ranks(protocol: Protocol, ranks: np.ndarray) -> dict[str, np.ndarray]:
    """The values at `ranks` (M, L), from 0 to 1, in each parameter's own range."""
    return {
        name: _at_ranks(column, *ends, describe(name).logarithmic)
        for (name, ends), column in zip(protocol.priors.items(), ranks.T, strict=True)
    }


def is_possible(protocol: Protocol, values: Mapping[str, np.ndarray]) -> np.ndarray:
    """Which of some values within their ranges the prior allows."""
    if protocol.keeps_t2_below_t1:
        return values["T2"] < values["T1"]
    return np.ones(next(iter(values.values())).shape, bool)


def _at_ranks(ranks: np.ndarray, low: float, high: float, logarithmic: bool) -> np.ndarray:
    if not logarithmic:
        return low + (high - low) * ranks
    if low > 0:
        return low * (high / low) ** ranks
    # A scale parameter whose range starts at zero can be absent altogether, as blood is from necrosis and fluid.
    ranks = np.maximum(ranks - _ABSENT_SHARE, 0) / (1 - _ABSENT_SHARE)
    return high * LINEAR_BELOW * ((1 + 1 / LINEAR_BELOW) ** ranks - 1)


def make_dictionary(protocol: Protocol, count: int = DEFAULT_ENTRIES, progress: Progress = silent) -> Dictionary:
    if count < 1:
        raise InputError("A dictionary needs at least one entry.")
    check_size("The dictionary", (count, max(protocol.sample_count, len(protocol.priors))))
    parameters = draw_prior(protocol, count)
    return Dictionary(
        signals=simulate(protocol, parameters, progress),
        parameters=np.column_stack(list(parameters.values())),
        names=tuple(parameters),
        units=tuple(describe(name).unit for name in parameters),
        ratio=protocol.ratio,
        protocol=protocol,
    )
