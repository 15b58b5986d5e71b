"""What a mask does to the maps: undersample a scan, reconstruct it, and fit it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mrfviewer.core.errors import Advice, InputError
from mrfviewer.core.limits import shape_text
from mrfviewer.core.notes import Note
from mrfviewer.core.parallel import one_blas_thread
from mrfviewer.core.progress import Progress, silent
from mrfviewer.io.arrays import ARRAY_SUFFIXES, read_array
from mrfviewer.io.raw.frame_lines import read_frame_lines
from mrfviewer.io.raw.masks import read_mask
from mrfviewer.io.raw.sequences import own_sequence
from mrfviewer.kspace.lines import centre_out
from mrfviewer.mapping.fitting.fit import Fit
from mrfviewer.mapping.raw.stages import with_images
from mrfviewer.planning.full_scan import FullScan
from mrfviewer.results.maps import Maps
from mrfviewer.sampling.baselines import BASELINES
from mrfviewer.sampling.design.frames import design_frames

DESIGNED, RANDOM, LOW_PASS, OWN = "Designed", "Random", "Low-pass", "Your mask"
MASKS = (DESIGNED, RANDOM, LOW_PASS)
SAME_SCAN_NOTE = "The masks were designed on the scan that they are tried on."
_CENTRE_LINES = 5


class MapError(NamedTuple):
    """One map against a reference, in the parameter's unit: the median and RMS error, the median width of the 90 %
    intervals, and the share of them that hold the reference."""

    median_error: float
    rms_error: float
    width: float
    coverage: float


@dataclass(frozen=True, eq=False)
class MaskedMaps:
    """The `maps` that remain when each frame samples only its `lines` (frames, rows)."""

    name: str
    lines: np.ndarray
    maps: Maps


def budget_for(scan: FullScan, acceleration: float) -> int:
    if not 1 <= acceleration <= scan.rows / 2:
        raise InputError(f"With {scan.rows} lines, the acceleration must be from 1 to {scan.rows / 2:g}.")
    return round(scan.rows / acceleration)


def frame_masks(scan: FullScan, name: str, budget: int, progress: Progress = silent, seed: int = 0) -> np.ndarray:
    """The lines (frames, rows) of one of `MASKS`. A design learns from `scan`."""
    if name == DESIGNED:
        with one_blas_thread():
            return design_frames(scan.kspace, budget, progress)
    baseline = BASELINES["Variable density" if name == RANDOM else name]
    seeds = seed * scan.frames + np.arange(scan.frames)
    return np.array([baseline.mask((scan.rows, 1), budget, 0, each)[:, 0] for each in seeds])


def maps_under(scan: FullScan, name: str, lines: np.ndarray, progress: Progress = silent) -> MaskedMaps:
    """`lines` is (frames, rows), or (rows,) for the same in every frame.

    The maps are those that `fit` gives for the raw data.
    """
    lines = for_each_frame(scan, name, lines)

    def report(stage: str, fraction: float) -> None:
        progress(f"{name}: {stage[:1].lower()}{stage[1:]}", fraction)

    maps = Fit(with_images(scan.acquired(lines), report, scan.holds_magnitudes), report).finish(report)
    record = maps.record.changed(
        source_digests=scan.maps.record.source_digests,
        mask=name,
        acceleration=round(float(1 / lines.mean()), 2),
        simulated_k_space=scan.simulated,
    )
    notes = map(Note, scan.caveats)
    return MaskedMaps(name, lines, replace(maps, record=record.noting(*notes)))


def compare_masks(
    scan: FullScan,
    acceleration: float,
    own: Mapping[str, np.ndarray] | None = None,
    training: FullScan | None = None,
    progress: Progress = silent,
) -> Iterator[MaskedMaps]:
    """Each of `MASKS`, then the user's `own` lines by name. The design learns from `training`, or else `scan`."""
    budget = budget_for(scan, acceleration)
    training = training or scan
    if (training.frames, training.rows) != (scan.frames, scan.rows):
        raise InputError(
            f"{training.name} has {training.frames} frames of {training.rows} lines, "
            f"but {scan.name} has {scan.frames} of {scan.rows}."
        )
    own = {name: for_each_frame(scan, name, lines) for name, lines in (own or {}).items()}
    for name in MASKS:
        yield maps_under(scan, name, frame_masks(training, name, budget, progress), progress)
    for name, lines in own.items():
        yield maps_under(scan, name, lines, progress)


def map_error(maps: Maps, name: str, reference: np.ndarray) -> MapError:
    """Over the voxels that both have."""
    both = np.isfinite(maps[name]) & np.isfinite(reference)
    value, low, high = (maps[name, layer][both] for layer in ("value", "p05", "p95"))
    # The tissue's own error is the same under every mask, and would hide what the masks add.
    share = maps[name, "noisesd"][both] / np.maximum(maps[name, "sd"][both], np.float32(1e-30))
    low, high = (value + share * (end - value) for end in (low, high))
    errors = np.abs(value - reference[both])
    held = (low <= reference[both]) & (reference[both] <= high)
    return MapError(*map(float, (np.median(errors), np.sqrt(np.mean(errors**2)), np.median(high - low), held.mean())))


def read_lines(path: Path, scan: FullScan) -> np.ndarray:
    """A mask for each frame (frames, rows), or one for all (rows,)."""
    shape = scan.maps.reference.grid[:2]
    if path.suffix.lower() == ".seq" and scan.case.exam.is_pair:
        halves = [read_frame_lines(own_sequence(path, is_after), scan.rows) for is_after in (False, True)]
        listed = np.vstack([half for half in halves if half is not None])
        # Sequences of a single frame give the one mask for all.
        return listed[-1] if len(listed) == 2 else listed
    if (stored_lines := read_frame_lines(path, scan.rows)) is not None:
        return stored_lines
    if path.suffix.lower() in ARRAY_SUFFIXES:
        array = read_array(path, ("mask", "pattern", "lines")).squeeze()
        # Where the two shapes coincide, a mask of whole lines is the same for all frames.
        whole = array.shape == shape and (array == array.take([0], 1 - scan.phase_axis)).all()
        if array.shape == (scan.frames, scan.rows) and not whole:
            return array
    stored = read_mask(path, shape, scan.phase_axis)
    if stored.lines is None or stored.phase_axis != scan.phase_axis:
        raise InputError(
            f"{path.name} is not made of whole lines along axis {scan.phase_axis}.", Advice("See", "phase_axis")
        )
    return stored.mask.take(0, 1 - scan.phase_axis)


def holds_centre(lines: np.ndarray) -> bool:
    """Whether every frame shares a central line, from which the reconstruction learns."""
    return bool(np.atleast_2d(lines)[:, centre_out(lines.shape[-1])[:_CENTRE_LINES]].all(axis=0).any())


def for_each_frame(scan: FullScan, name: str, lines: np.ndarray) -> np.ndarray:
    if lines.shape not in ((scan.rows,), (scan.frames, scan.rows)):
        raise InputError(
            f"{name} is {shape_text(lines.shape)}, but this scan has {scan.frames} frames of {scan.rows} lines."
        )
    if not np.isin(lines, (0, 1)).all():
        raise InputError(f"{name} must hold only zeros and ones.")
    lines = np.broadcast_to(lines.astype(bool), (scan.frames, scan.rows))
    if not holds_centre(lines):
        raise InputError(f"{name} must sample one of the {_CENTRE_LINES} central lines in every frame.")
    return lines
