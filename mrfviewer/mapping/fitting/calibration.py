"""From a case to its posteriors: the signals, a model for each slice's timing, and the noise that they show."""

from dataclasses import replace
from itertools import groupby
from typing import cast

import numpy as np

from mrfviewer.core.caching import value_digest
from mrfviewer.core.errors import InputError
from mrfviewer.core.progress import Progress
from mrfviewer.mapping.case import Case
from mrfviewer.mapping.exam import Role
from mrfviewer.mapping.fitting.model_error import model_error
from mrfviewer.mapping.fitting.posteriors import Posteriors, Slab
from mrfviewer.mapping.fitting.provision import dictionary_for, focused_model, model_for, recipe_for, snr_step
from mrfviewer.mapping.fitting.real_vessels import RealVessels
from mrfviewer.mapping.fitting.schedule_check import schedule_slip
from mrfviewer.mapping.further.whole_exam import WholeExam
from mrfviewer.mapping.methods import METHODS
from mrfviewer.mapping.models.model import Model
from mrfviewer.mapping.models.source import FingerprintSource
from mrfviewer.mapping.models.training import SNR_STEPS, train_model
from mrfviewer.mapping.protocol_in_force import ProtocolInForce
from mrfviewer.mapping.pulses.measured import MeasuredPulses
from mrfviewer.mapping.pulses.search import FoundPulses
from mrfviewer.mapping.pulses.unknowns import Unknowns
from mrfviewer.mapping.signals.base import Signals
from mrfviewer.mapping.signals.pair import PairSignals
from mrfviewer.mapping.signals.series import SeriesSignals
from mrfviewer.sequences.dictionary import Dictionary
from mrfviewer.sequences.gesfidse import Gesfidse
from mrfviewer.sequences.protocol import Protocol

# A given map's range is rounded outwards to these steps, so that scans share models.
_RANGE_STEPS = {"B1": 0.1, "ADC": 250.0}


def calibrate(case: Case, settings: ProtocolInForce, progress: Progress) -> Posteriors:
    protocol = settings.protocol
    signals: Signals
    signals = PairSignals(case, cast(Gesfidse, protocol)) if case.exam.is_pair else SeriesSignals(case, protocol)
    source = case.source or protocol
    assert source
    if case.remedies.simulations and not source.adjustable:
        raise InputError("Simulating where the scan lies takes a protocol, not a dictionary or a model.")
    timings = [protocol and protocol.for_slice(index) for index in range(signals.grid[2])]
    if case.remedies.simulations and len(set(timings)) > 1:
        raise InputError("Only a protocol whose slices share their timing can be simulated where the scan lies.")

    # The noise is measured on the slices that share their timing with the middle of the tissue.
    slices = signals.sample // (signals.size // len(timings))
    middle_slice = int(slices[len(slices) // 2])
    sample = signals.sample[np.array([each == timings[middle_slice] for each in timings])[slices]]
    user_maps = case.given
    pulses = None
    rough = None
    if protocol and source.adjustable:
        protocol = _ranging_over(protocol, signals.given)
        signals, rough, pulses = _with_pulses(case, protocol.for_slice(middle_slice), signals, sample, progress)
        if pulses:
            case, protocol, signals = _under(pulses.found, case, protocol, signals)
        timings = [protocol.for_slice(index) for index in range(len(timings))]
    middle = timings[middle_slice]
    sources = {each: source.for_protocol(each, progress) if each else source for each in dict.fromkeys(timings)}
    if case.remedies.simulations:
        signals, central = _with_focused_model(case, sources[middle], signals, sample, progress)
    elif rough and (not pulses or pulses.found.are_ideal) and snr_step(signals.measurements.snr) == SNR_STEPS[0]:
        # The model that the search began with is the right one, and the noise has been measured against it.
        central = rough
        snr = SNR_STEPS[0]
    else:
        signals, central, snr = _with_sized_model(case, sources[middle], signals, sample, progress)
    models = {
        timing: central if timing == middle else model_for(case, each, signals.magnitude, snr, progress)
        for timing, each in sources.items()
    }
    slabs = tuple(Slab(len(list(run)), sources[timing], models[timing]) for timing, run in groupby(timings))
    stated = settings.protocol and settings.protocol.for_slice(middle_slice)
    if slip := schedule_slip(stated, tuple(user_maps), signals, sample, central, progress):
        signals = signals.with_verdict(signals.verdict.with_slip(slip))
    estimator = signals.estimator().calibrated(*signals.main_group(sample, central))
    identity = value_digest(*(each.identity for each in sources.values()), case.basis)
    further = None
    if case.further and METHODS[case.method].has_posterior:
        further = WholeExam.of(case.further, signals.exam[Role.BEFORE_CONTRAST], sample, central, progress)
    vessels = None
    if RealVessels.applies_to(central):
        adc_known = settings.origins.get("adc_um2_per_s", "assumed") != "assumed" or bool(further and further.diffusion)
        vessels = RealVessels(central, signals.exam.main.voxel_mm3, adc_known, estimator.widening**2)
    of_model = model_error(case, sources[middle], central, signals.measurements.snr, progress)
    errors = tuple(filter(None, [of_model, pulses.error(central) if pulses else None]))
    return Posteriors(
        signals, slabs, central, sample, estimator, identity, vessels, further, pulses=pulses, errors=errors
    )


def _with_pulses(
    case: Case, protocol: Protocol, signals: Signals, sample: np.ndarray, progress: Progress
) -> tuple[Signals, Model | None, MeasuredPulses | None]:
    """Also the coarsest model of ideal pulses, which tells where to start."""
    if not Unknowns(protocol):
        return signals, None, None
    if case.remedies.simulations:
        model = _first_third(case, protocol, signals, progress)[1]
    else:
        model = model_for(case, protocol, signals.magnitude, SNR_STEPS[0], progress)
    roughly, model = signals.calibrated(sample, model)
    pulses = MeasuredPulses.of(roughly, sample, model, protocol, progress)
    return roughly, model, pulses


def _under(found: FoundPulses, case: Case, protocol: Protocol, signals: Signals) -> tuple[Case, Protocol, Signals]:
    """With the measured settings, and a field of B1 as if it had been given."""
    if found.b1_map is None:
        return case, protocol.changed(**found.settings), signals
    reach = 2.5 * found.b1_scatter
    ends = np.array([max(found.b1_map.min() - reach, 0.2), found.b1_map.max() + reach]).repeat(500)
    protocol = _ranging_over(protocol.changed(**found.settings | {"b1": 1}), {"B1": ends})
    b1 = replace(signals.exam.main, data=found.b1_map.reshape(signals.grid, order="F"))
    return (
        replace(case, given=case.given | {"B1": b1}),
        protocol,
        signals.with_given("B1", found.b1_map, found.b1_scatter),
    )


def _with_sized_model(
    case: Case, source: FingerprintSource, signals: Signals, sample: np.ndarray, progress: Progress
) -> tuple[Signals, Model, float]:
    """Also the SNR that the model is for. A series shows its noise only against one, which may prove too coarse."""
    while True:
        snr = snr_step(signals.measurements.snr)
        model = model_for(case, source, signals.magnitude, snr, progress)
        progress("Measuring noise", 0)
        signals, model = signals.calibrated(sample, model)
        if snr_step(signals.measurements.snr) <= snr:
            return signals, model, snr


def _with_focused_model(
    case: Case, source: FingerprintSource, signals: Signals, sample: np.ndarray, progress: Progress
) -> tuple[Signals, Model]:
    """A third of the simulations follow the prior, and the rest the scan's posteriors."""
    total = case.remedies.simulations or 0
    first, model = _first_third(case, source, signals, progress)
    signals, model = signals.calibrated(sample, model)
    recipe = recipe_for(case, signals.magnitude, snr_step(signals.measurements.snr))
    model = focused_model(first, *signals.main_group(sample, model), total, recipe, progress)
    return signals.calibrated(sample, model)


def _first_third(
    case: Case, source: FingerprintSource, signals: Signals, progress: Progress
) -> tuple[Dictionary, Model]:
    first = dictionary_for(case, source, (case.remedies.simulations or 0) // 3, progress)
    return first, train_model(first, recipe_for(case, signals.magnitude, 90), progress)


def _ranging_over(protocol: Protocol, given: dict[str, np.ndarray]) -> Protocol:
    """The protocol, with a range for each given map that covers it."""
    ranges = dict(protocol.ranges)
    for name, values in given.items():
        if name not in protocol.bounds:
            raise InputError(f"A map of {name} was given, but {protocol.sequence} does not depend on it.")
        least, most = protocol.bounds[name]
        step = _RANGE_STEPS.get(name, 10.0)
        low, high = np.nanquantile(values, [0.002, 0.998]).tolist()
        if not least <= (low + high) / 2 <= most:
            raise InputError(f"The {name} map runs from {low:g} to {high:g}; it must lie within {least:g} to {most:g}.")
        ranges.setdefault(
            name, (max(least, round(step * (low // step - 1), 6)), min(most, round(step * (high // step + 2), 6)))
        )
    return protocol.changed(ranges=ranges) if given else protocol
