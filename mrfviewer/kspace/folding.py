"""A coil array's image of an object that is wider than the field of view, which takes two sets of sensitivities."""

import numpy as np

from mrfviewer.core.progress import Progress
from mrfviewer.kspace.fourier import to_image
from mrfviewer.kspace.lines import holds_whole_rows
from mrfviewer.kspace.raw_scan import RawScan, RawSlice
from mrfviewer.kspace.subspace.solution import SliceSolution

_CENTRAL_LINES = 10
# An object can fold over only if the edge of the field of view is this bright, beside the brightest line.
_BRIGHT_EDGE = 0.2


def unfolded(kspace: np.ndarray, mask: np.ndarray, progress: Progress) -> np.ndarray | None:
    """The image (rows, cols) from the lines of `kspace` (coils, rows, cols) under `mask`; None unless it folds over."""
    axis = 0 if holds_whole_rows(mask) else 1
    sampled = np.asarray(mask.all(axis=1 - axis))
    centre = np.abs(np.arange(len(sampled)) - len(sampled) // 2 + 0.5) < _CENTRAL_LINES / 2
    if sampled.all() or not np.array_equal(sampled, mask.any(axis=1 - axis)) or not sampled[centre].all():
        return None
    by_line = np.moveaxis(kspace, 1 + axis, 0)
    taper = np.hanning(np.count_nonzero(centre) + 2)[1:-1, None, None]
    profile = np.linalg.norm(to_image(by_line[centre] * taper, (0,)), axis=(1, 2))
    if profile[0] < _BRIGHT_EDGE * profile.max():
        return None
    lines = np.flatnonzero(sampled)
    peak = np.abs(by_line[lines]).max()
    readouts = RawSlice(by_line[lines] / peak, np.zeros_like(lines), lines=lines, phase_axis=axis)
    scan = RawScan.of_slices([readouts], mask.shape)
    solution = SliceSolution(scan, 0, np.ones((1, 1), np.float32), progress, lost_signal=0)
    return solution.frames(sum_of_squares=True)[0].astype(complex) * peak if solution.folds_over else None
