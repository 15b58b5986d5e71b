"""The image cases that a raw case passes through, from a first look to the one that its maps are made of."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mrfviewer.core.errors import InputError
from mrfviewer.core.notes import Note
from mrfviewer.core.parallel import one_blas_thread
from mrfviewer.core.progress import Progress, silent
from mrfviewer.kspace.raw_scan import RawScan
from mrfviewer.kspace.subspace.curves import shared_samples
from mrfviewer.mapping.case import Case
from mrfviewer.mapping.protocol_in_force import protocol_in_force
from mrfviewer.mapping.pulses.unknowns import Unknowns
from mrfviewer.mapping.raw.coefficients import as_coefficients
from mrfviewer.mapping.raw.effort import Effort
from mrfviewer.mapping.raw.frames import as_frames
from mrfviewer.mapping.raw.off_resonance import field_for
from mrfviewer.sequences.protocol import Protocol

# A Cartesian series of no more frames than this shows its own curves, and is fitted as its images would be.
_FEW_FRAMES = 64
_ROUGH_NOTE = Note("A first look: the reconstruction is not finished.")


def stages(case: Case, progress: Progress = silent) -> Iterator[Case]:
    """A rough case of the middle slice, and then the final one. A case of images is its own only stage."""
    if isinstance(case.series, RawScan):
        yield _first_look(case, progress)
    yield with_images(case, progress)


def with_images(case: Case, progress: Progress = silent, as_magnitudes: bool = False) -> Case:
    """The final stage alone. `as_magnitudes` is for k-space that was made from magnitudes, and is fitted as such."""
    if not isinstance(case.series, RawScan) and not isinstance(case.pre, RawScan):
        return case
    return _reconstructed(case, Effort(range(case.series.grid[2])), progress, as_magnitudes)


def _first_look(case: Case, progress: Progress) -> Case:
    """The middle slice, with unknown pulses taken as ideal."""
    middle = case.series.grid[2] // 2
    effort = Effort(range(middle, middle + 1), rough=True)
    rough = _reconstructed(case, effort, lambda _, fraction: progress("Taking a first look", fraction))
    if isinstance(rough.source, Protocol) and (unknowns := Unknowns(rough.source)):
        rough = replace(rough, source=rough.source.changed(**unknowns.settings(unknowns.ideal)))
    noted = (replace(each, notes=(*each.notes, _ROUGH_NOTE)) for each in rough.exam.images)
    return rough.with_exam(rough.exam.with_images(noted))


def _reconstructed(case: Case, effort: Effort, progress: Progress, as_magnitudes: bool = False) -> Case:
    if not isinstance(case.series, RawScan) or not isinstance(case.pre, RawScan | None):
        raise InputError("One scan of the pair is raw data and the other is images; give both in the same form.")
    scan = case.series
    if scan.frame_count == 1:
        raise InputError(f"{scan.name} holds a single frame; a fit needs a series of echoes or frames.")
    protocol = protocol_in_force(replace(case, basis=None)).protocol
    if case.noise:
        case = replace(case, series=_with_noise(scan, case.noise), pre=case.pre and _with_noise(case.pre, case.noise))
    case, field_hz = field_for(case, protocol)
    with one_blas_thread():
        if case.pre or as_magnitudes or (case.basis is None and _shows_its_curves(scan)):
            return as_frames(case, field_hz, effort, progress, as_magnitudes or bool(case.pre))
        return as_coefficients(case, protocol, field_hz, effort, progress)


def _with_noise(scan: RawScan, sd: float) -> RawScan:
    """With a noise scan in which each part of every coil's samples has exactly this SD."""
    coils = scan.read_slice(0).coil_count
    return replace(scan, noise=(1 + 1j) * sd * np.sqrt(coils) * np.eye(coils))


def _shows_its_curves(scan: RawScan) -> bool:
    if scan.frame_count > _FEW_FRAMES:
        return False
    readouts = scan.read_slice(scan.grid[2] // 2)
    return readouts.is_cartesian and bool(np.size(shared_samples(readouts, scan.frame_count)))
