"""A fit's maps before any is filled, with the record of how they are made."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mrfviewer import __version__
from mrfviewer.core.errors import InputError
from mrfviewer.core.notes import Note
from mrfviewer.core.volume import Volume
from mrfviewer.mapping.case import Case
from mrfviewer.mapping.exam import Exam
from mrfviewer.mapping.fitting.dose import dose_error
from mrfviewer.mapping.fitting.posteriors import Posteriors
from mrfviewer.mapping.methods import METHODS
from mrfviewer.mapping.models.model import Estimates
from mrfviewer.mapping.protocol_in_force import ProtocolInForce
from mrfviewer.mapping.signals.base import Signals
from mrfviewer.results.maps import EDGE, POOR_FIT, Maps, blank_map
from mrfviewer.results.record import Measurements, Record
from mrfviewer.sequences.setting_names import SETTING_NAMES

# Vessels, edges and mixed voxels fit poorly in any scan, but are never more than this.
_USUAL_POOR_SHARE = 1 / 3


def empty_maps(case: Case, settings: ProtocolInForce, posteriors: Posteriors) -> Maps:
    signals = posteriors.signals
    model = posteriors.model
    method = METHODS[case.method]
    layers = Estimates._fields if method.has_posterior else ("value",) if method.rival else ()
    keys = [(name, layer) for name in posteriors.names if name not in model.given for layer in layers]
    some = signals.main_group(posteriors.sample[:: 1 + len(posteriors.sample) // 64], model)[0]
    keys += [(name, "closedform") for name in signals.closed_forms(some) if name in model.names]
    if not keys:
        raise InputError("There is no closed form for this sequence; choose another method.")
    main = signals.exam.main
    dose_origin, bvf_scale = dose_error(case, settings) if posteriors.vessels else (None, None)
    record = Record(
        generated_by=f"mrfviewer {__version__}",
        method=case.method,
        remedies=case.remedies.model_dump(exclude_defaults=True),
        source=main.name,
        source_digests=tuple(filter(None, [main.origin, main.content_digest])),
        components=len(model.gllim.components.weights),
        scale="free" if model.gllim.free_scale else "fixed",
        protocol=settings.protocol,
        assumed=tuple(key for key, origin in settings.origins.items() if origin == "assumed" and key in SETTING_NAMES),
        given_maps=tuple(case.given),
        further_scans=tuple(case.further) if posteriors.further else (),
        dose_origin=dose_origin,
        reference_bvf=case.reference_bvf,
        bvf_scale=bvf_scale,
        edge_of_range=posteriors.vessels.edges()
        if posteriors.vessels and method.has_posterior
        else model.prior_interval(EDGE),
        noise_widening=round(posteriors.estimator.widening / signals.verdict.noise_share, 3),
        notes=(
            *_notes_on_files(case.exam),
            *settings.notes,
            *signals.notes,
            *_notes_on_further_scans(case, posteriors),
            *_notes_on_method(case, posteriors),
        ),
        **dict(_measurements(signals)),
    )
    parameters = tuple(each for each in posteriors.parameters if any(name == each.name for name, _ in keys))
    reference = replace(main, data=signals.anatomy())
    return Maps(reference, parameters, {key: blank_map(main.grid) for key in keys}, blank_map(main.grid), record)


def judged(record: Record, misfit: np.ndarray) -> Record:
    """The record of finished maps."""
    fitted = int(np.count_nonzero(np.isfinite(misfit)))
    poor = np.count_nonzero(misfit > POOR_FIT) / max(fitted, 1)
    record = record.changed(fitted_voxels=fitted, poor_fit_fraction=round(float(poor), 4))
    if poor <= _USUAL_POOR_SHARE or record.doubts("poor fit"):
        return record
    return record.noting(
        Note(f"The model fits poorly in {poor:.0%} of the voxels. Check the protocol and the mask.", "poor fit")
    )


def _measurements(signals: Signals) -> Measurements:
    """With the true noise, and not the one that fits take, which includes the model's error."""
    found = signals.measurements
    share = signals.verdict.noise_share
    if isinstance(found.noise_sd, float):
        found = found.changed(noise_sd=found.noise_sd * share)
    return found.changed(snr=round(found.snr / share, 1))


def _notes_on_files(exam: Exam[Volume]) -> Iterator[Note]:
    """Each says which scan it is about, unless it holds for all."""
    shared = [note for note in exam.main.notes if all(note in volume.notes for volume in exam.images)]
    yield from shared
    for each in exam.acquisitions:
        own = (note for note in each.image.notes if note not in shared)
        yield from (replace(note, text=f"{each.role.capitalize()}: {note.text}") for note in own)


def _notes_on_further_scans(case: Case, posteriors: Posteriors) -> Iterator[Note]:
    if posteriors.further:
        yield from posteriors.further.notes
    elif case.further:
        yield Note("The further scans are not used: only GLLiM's posterior can take them in.")


def _notes_on_method(case: Case, posteriors: Posteriors) -> Iterator[Note]:
    if not METHODS[case.method].has_posterior:
        if case.remedies.noisy_maps:
            yield Note("Not smoothed: only GLLiM's posteriors can inform their neighbours.")
        if case.remedies.spikes:
            yield Note("Spikes are left in: only GLLiM can find them.")
    elif case.remedies.noisy_maps:
        yield Note("Smoothed: each voxel is informed by its neighbours, so faint small detail may be lost.", "smoothed")
    # Known from the sample, before any map is drawn.
    if warning := posteriors.signals.verdict.warning:
        yield warning
    elif (misfit := posteriors.estimator.typical_misfit) > POOR_FIT:
        yield Note(
            f"Most of this scan fits the model poorly: the residual is {misfit**0.5:.1f} times the noise. "
            "Check the protocol, and look for motion, before reading these maps.",
            "poor fit",
        )
