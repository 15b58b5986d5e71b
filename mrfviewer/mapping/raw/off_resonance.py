"""A given field map, as the reconstruction takes it."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from mrfviewer.core.notes import Note
from mrfviewer.kspace.raw_scan import RawScan
from mrfviewer.mapping.case import Case
from mrfviewer.mapping.signals.base import on_grid
from mrfviewer.sequences.protocol import Protocol
from mrfviewer.sequences.simulation import simulate

_CORRECTED = Note("The field map has corrected the off-resonance during the readouts.")
_NOT_CORRECTED = Note(
    "The raw data does not say when its samples were taken, so the field map could not correct their blur.",
    "wrong scan",
)
_TRIED_HZ = 0.0, 37.0


def field_for(case: Case, protocol: Protocol | None) -> tuple[Case, np.ndarray | None]:
    """The off-resonance (x, y, z) in Hz, and the case with a note of it.

    The map stays among the given ones only if it changes the fingerprints too.
    """
    scan = case.series
    if "df" not in case.given or not isinstance(scan, RawScan):
        return case, None
    field_hz = on_grid(case.given["df"], scan.header, 1)
    nearest = ndimage.distance_transform_edt(~np.isfinite(field_hz), return_distances=False, return_indices=True)
    readouts = scan.read_slice(0)
    header = scan.header
    if readouts.times_ms is not None:
        header = replace(header, notes=(*scan.notes, _CORRECTED))
    elif not readouts.is_cartesian:
        header = replace(header, notes=(*scan.notes, _NOT_CORRECTED))
    given = {name: each for name, each in case.given.items() if name != "df" or _depends_on_it(case, protocol)}
    return replace(case, series=replace(scan, header=header), given=given), field_hz[tuple(nearest)]


def _depends_on_it(case: Case, protocol: Protocol | None) -> bool:
    if case.source and case.source.model:
        return "df" in case.source.model.given
    if case.source and case.source.dictionary:
        return "df" in case.source.dictionary.names
    if not protocol or "df" not in protocol.bounds:
        return False
    tissue = {name: np.sqrt(low * high) for name, (low, high) in protocol.default_ranges.items() if name != "df"}
    first, second = simulate(protocol, tissue | {"df": _TRIED_HZ})
    # A phase that all frames share is part of the voxel's scale.
    return bool(abs(np.vdot(first, second)) < (1 - 1e-5) * np.linalg.norm(first) * np.linalg.norm(second))
