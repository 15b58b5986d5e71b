"""A raw series as the coefficients of its fingerprints' curves, each with its own SD in every voxel."""

from dataclasses import replace

import numpy as np

from mrfviewer.core.errors import InputError
from mrfviewer.core.progress import Progress
from mrfviewer.core.volume import KnownNoise, Volume
from mrfviewer.kspace.raw_images import for_slices
from mrfviewer.kspace.raw_scan import RawScan, RawSlice
from mrfviewer.kspace.subspace.readouts import chosen
from mrfviewer.kspace.subspace.solution import SliceSolution
from mrfviewer.mapping.case import Case
from mrfviewer.mapping.raw.basis import in_curves
from mrfviewer.mapping.raw.effort import Effort
from mrfviewer.mapping.raw.remarks import notes_on
from mrfviewer.sequences.protocol import Protocol

# Hundreds of frames determine the coefficients well, so the prior is learnt in fewer rounds than for images.
_ROUNDS = 6
# Tissue stands this many of the usual SDs above zero, and above the ringing beside what is bright.
_LEAST_SNR = 4
_RINGING = 0.04


def as_coefficients(
    case: Case, protocol: Protocol | None, field_hz: np.ndarray | None, effort: Effort, progress: Progress
) -> Case:
    assert isinstance(case.series, RawScan)
    scan = _without_frames(case.series, case.remedies.corrupt_echoes)
    case, curves = in_curves(case, protocol, progress)
    values = np.zeros((*scan.grid, curves.shape[1]), np.complex64, order="F")
    sds = np.zeros(values.shape, np.float32, order="F")

    def fill(index: int, report: Progress) -> bool:
        field = None if field_hz is None else field_hz[:, :, index]
        solution = SliceSolution(scan, index, curves, report, rounds=1 if effort.rough else _ROUNDS, field_hz=field)
        values[:, :, index], sds[:, :, index] = (each.transpose(1, 2, 0) for each in solution.coefficients())
        return solution.folds_over

    folded = any(for_slices(fill, effort.slices, progress))
    tissue = _tissue(values, sds)
    if not tissue.any():
        raise InputError(f"No voxel of {scan.name} stands above its noise.")
    sds[~values.any(axis=3)] = np.median(sds[tissue], axis=0)
    series = scan.volume(values, noise=KnownNoise(sds, floor=False), notes=(*scan.notes, *notes_on(folded)))
    return replace(
        case,
        series=series,
        mask=case.mask or Volume(tissue.astype(np.uint8), scan.affine, "The tissue"),
        remedies=case.remedies.model_copy(update={"corrupt_echoes": ()}),
    )


def _tissue(values: np.ndarray, sds: np.ndarray) -> np.ndarray:
    sizes = np.linalg.norm(values, axis=3)
    bright = np.quantile(sizes[sizes > 0], 0.98) if sizes.any() else np.inf
    usual_sd = np.median(sds.max(axis=3)[sizes >= min(bright / 2, sizes.max())])
    return sizes > max(_LEAST_SNR * usual_sd, _RINGING * bright)


def _without_frames(scan: RawScan, numbers: tuple[int, ...]) -> RawScan:
    """Without the readouts of some frames, which are counted from 1."""
    if max(numbers, default=0) > scan.frame_count or scan.frame_count - len(set(numbers)) < 2:
        raise InputError(f"{scan.name} has {scan.frame_count} frames; those left out must be some of them.")

    def read_slice(index: int) -> RawSlice:
        readouts = scan.read_slice(index)
        return chosen(readouts, ~np.isin(readouts.frames + 1, numbers))

    return replace(scan, read_slice=read_slice) if numbers else scan
