"""Images of a raw scan, without a model of its signal."""

from collections.abc import Callable, Sequence
from threading import Lock
from typing import TypeVar

import numpy as np
from scipy import fft

from mrfviewer.core.limits import MIN_SIZE, check_size
from mrfviewer.core.parallel import one_blas_thread, stream
from mrfviewer.core.progress import Progress, silent
from mrfviewer.kspace.raw_scan import RawScan, RawSlice
from mrfviewer.kspace.reconstruction import reconstruct
from mrfviewer.kspace.subspace.curves import learnt_curves
from mrfviewer.kspace.subspace.encoding import OnLines
from mrfviewer.kspace.subspace.solution import STAGE, SliceSolution

Result = TypeVar("Result")


def reconstructed(raw: RawScan, progress: Progress = silent) -> np.ndarray:
    """Complex images (x, y, z, frames), whose magnitude is the coils' root sum of squares."""
    check_size(f"The images of {raw.name}", (*raw.grid, raw.frame_count))
    progress(STAGE, 0)
    with one_blas_thread():
        curves = learnt_curves(raw)
    images = np.empty((*raw.grid, raw.frame_count), np.complex64, order="F")

    def fill(index: int, report: Progress) -> None:
        if raw.frame_count == 1 and (image := _single_image(raw.read_slice(index), raw.grid[:2])) is not None:
            images[:, :, index, 0] = image
            return
        solution = SliceSolution(raw, index, curves, report, lost_signal=0)
        images[:, :, index] = solution.frames(sum_of_squares=True).transpose(1, 2, 0)

    for_slices(fill, range(raw.grid[2]), progress)
    return images


def _single_image(readouts: RawSlice, shape: tuple[int, ...]) -> np.ndarray | None:
    """From lines that calibrate themselves. A prior on the phase fills in one-sided masks."""
    if not readouts.is_cartesian or readouts.calibration or min(shape) < MIN_SIZE or not readouts.samples.any():
        return None
    encoding = OnLines(readouts, shape, np.ones((1, 1), np.float32))
    repeats = fft.fftshift(encoding.coverage)
    return reconstruct(encoding.sums[:, 0] / np.maximum(repeats, 1), repeats > 0)


def for_slices(work: Callable[[int, Progress], Result], indices: Sequence[int], progress: Progress) -> list[Result]:
    """`work` on each slice, on all threads. What each reports of itself adds up to the whole's `progress`."""
    done = dict.fromkeys(indices, 0.0)
    lock = Lock()

    def reporting(index: int) -> Result:
        def report(stage: str, fraction: float) -> None:
            with lock:
                done[index] = fraction
                progress(stage, sum(done.values()) / len(done))

        result = work(index, report)
        report(STAGE, 1)
        return result

    return list(stream(reporting, indices))
