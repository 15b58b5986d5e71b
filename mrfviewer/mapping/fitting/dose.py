"""The contrast dose: what is assumed of it, and setting it by a region whose BVf is known."""

from dataclasses import replace

import numpy as np

from mrfviewer.core.errors import Advice, InputError
from mrfviewer.core.progress import Progress
from mrfviewer.mapping.case import Case
from mrfviewer.mapping.fitting.calibration import calibrate
from mrfviewer.mapping.protocol_in_force import ProtocolInForce, protocol_in_force
from mrfviewer.mapping.signals.base import on_grid
from mrfviewer.results.record import ASSUMED_DOSE_SCALE, WEIGHED_DOSE_SCALE, DoseOrigin
from mrfviewer.sequences.gesfidse import Gesfidse

_TOLERANCE = 0.01
_ROUNDS = 5
_MOST_VOXELS = 8192


def dose_error(case: Case, settings: ProtocolInForce) -> tuple[DoseOrigin, tuple[float, float] | None]:
    """Where the dose came from, and the factors that it may put on every BVf."""
    if case.reference_bvf:
        return "reference", None
    if getattr(settings.protocol, "iron_mg_per_kg", None):
        return "weight", WEIGHED_DOSE_SCALE
    if settings.origins.get("contrast_ppm", "assumed") == "assumed":
        return "assumed", ASSUMED_DOSE_SCALE
    return "given", None


def with_dose_from_reference(case: Case, progress: Progress) -> Case:
    """Without a region, a `reference_bvf` only records how a dose that is given was found."""
    if not case.reference_region:
        if case.reference_bvf and protocol_in_force(case).origins.get("contrast_ppm") != "given":
            raise InputError("A reference BVf needs its region.", Advice("Give that with", "reference_region"))
        return case
    if not case.reference_bvf:
        raise InputError("A reference region needs its BVf.", Advice("Give that with", "reference_bvf"))
    region = np.flatnonzero(np.abs(on_grid(case.reference_region, case.exam.main, 0)).ravel("F") > 0)
    return _at_dose(case, dose_for(case, region, case.reference_bvf, progress))


def dose_for(case: Case, region: np.ndarray, bvf_percent: float, progress: Progress) -> float:
    """The dose (ppm) under which the median BVf of the sorted voxels `region` is the one given."""
    protocol = protocol_in_force(case).protocol
    if not isinstance(protocol, Gesfidse) or (case.source and not case.source.adjustable):
        raise InputError(
            "Only the dose of a vascular protocol can be set by a region; not that of a dictionary or a model."
        )
    dose = protocol.contrast_ppm
    for _ in range(_ROUNDS):
        found = _median_bvf(_at_dose(case, dose), region[:: 1 + len(region) // _MOST_VOXELS], progress)
        if abs(found / bvf_percent - 1) <= _TOLERANCE:
            break
        # BVf scales with the inverse of the dose, but for a little that the next round takes up.
        dose = float(f"{dose * found / bvf_percent:.3g}")
        if not 0.01 <= dose <= 30:
            raise InputError(
                f"No dose gives the reference region a BVf of {bvf_percent:g} %; it would take {dose:g} ppm."
            )
    return dose


def _at_dose(case: Case, dose_ppm: float) -> Case:
    protocol = (case.source.protocol if case.source else None) or Gesfidse()
    return replace(case, source=protocol.changed(contrast_ppm=dose_ppm), reference_region=None)


def _median_bvf(case: Case, region: np.ndarray, progress: Progress) -> float:
    posteriors = calibrate(case, protocol_in_force(case), progress)
    found = [posteriors.estimates(rows, model)[0] for rows, model in posteriors.groups(region)]
    column = posteriors.model.names.index("BVf")
    if not found:
        raise InputError("No voxel of the reference region is fitted.")
    if np.median(np.concatenate([each.p05[:, column] for each in found])) == 0:
        raise InputError("The reference region shows no vessels, so it cannot set the dose.")
    return float(np.median(np.concatenate([each.value[:, column] for each in found])))
