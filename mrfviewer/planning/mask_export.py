"""The lines of each frame of a scan, as a table, an array or that scan's own sequence."""

from pathlib import Path

import numpy as np

from mrfviewer.core.atomic import staged
from mrfviewer.core.errors import InputError
from mrfviewer.core.progress import Progress, silent
from mrfviewer.io.arrays import check_suffix
from mrfviewer.io.protocols.pulseq_export.settings import SCANNERS, ExportSettings
from mrfviewer.io.protocols.pulseq_export.timing import timed_sequence
from mrfviewer.io.protocols.pulseq_export.writing import write_timed
from mrfviewer.io.raw.frame_lines import write_frame_lines
from mrfviewer.io.raw.sequences import pair_files
from mrfviewer.planning.full_scan import FullScan
from mrfviewer.sampling.files import DESIGN_SUFFIXES

# Only an animal scanner images a smaller field.
_PRECLINICAL_FOV_MM = 80


def scan_settings(scan: FullScan) -> ExportSettings:
    """The scan's own protocol, field of view and slice, on the kind of scanner that they suggest."""
    if not (protocol := scan.maps.record.protocol):
        raise InputError("A sequence needs the scan's protocol, which its dictionary or model does not give.")
    image = scan.maps.reference
    *pixel_mm, slice_mm = np.linalg.norm(image.affine[:3, :3], axis=0).round(5).tolist()
    fov_mm = tuple(size * side for size, side in zip(image.grid, pixel_mm, strict=False))
    limits = SCANNERS["preclinical" if max(fov_mm) < _PRECLINICAL_FOV_MM else "clinical"]
    return ExportSettings(protocol=protocol, fov_mm=fov_mm, slice_mm=slice_mm, limits=limits)


def scan_masks(scan: FullScan, lines: np.ndarray) -> list[np.ndarray]:
    """The masks (frames, rows, cols) of `lines` (frames, lines): for the scan, or for each of a pair if they differ."""
    halves = np.split(lines, len(scan.case.exam.images))
    distinct = halves[:1] if np.array_equal(halves[0], halves[-1]) else halves
    shape = scan.maps.reference.grid[:2]
    return [np.broadcast_to(np.expand_dims(each, 2 - scan.phase_axis), (len(each), *shape)) for each in distinct]


def export_lines(
    path: Path, scan: FullScan, lines: np.ndarray, settings: ExportSettings | None = None, progress: Progress = silent
) -> str:
    """Write `lines` (frames, lines), and say what was written.

    A pair whose scans differ in their lines gives two sequences, whose names end in `_pre` and `_post`.
    """
    if check_suffix(path, DESIGN_SUFFIXES) != ".seq":
        write_frame_lines(path, lines, scan.phase_axis)
        return f"{path.name}: the lines of {len(lines)} frames."
    settings = settings or scan_settings(scan)
    sequences = [timed_sequence(masks, settings, scan.phase_axis) for masks in scan_masks(scan, lines)]
    names = [path.name] if len(sequences) == 1 else [each.name for each in pair_files(path)]
    with staged(path.parent) as folder:
        for name, timed in zip(names, sequences, strict=True):
            write_timed(folder / name, timed, progress)
    return f"{' and '.join(names)}: {sequences[-1].summary}"
