"""The most probable image under the sparse linear model, from sampled k-space."""

from itertools import islice

import numpy as np

from mrfviewer.core.lanes import aligned_zeros
from mrfviewer.core.parallel import one_blas_thread
from mrfviewer.core.progress import Progress, silent
from mrfviewer.kspace.folding import unfolded
from mrfviewer.kspace.haar import HaarFrame
from mrfviewer.kspace.measurement import Measurement, Pattern
from mrfviewer.kspace.phase import SMOOTH, SmoothPhase, shrink_to_phase
from mrfviewer.kspace.solvers import proximal_gradient
from mrfviewer.kspace.trajectory import Trajectory

ITERATIONS = 30
_REWEIGH_EVERY = 3
_MOMENTUM = 0.85
# Thresholds, in units of bright tissue, start high and fall to the noise level or this floor.
_FIRST_THRESHOLD = 0.025
_LEAST_THRESHOLD = 0.003


def reconstruct(
    kspace: np.ndarray,
    mask: Pattern,
    start: np.ndarray | None = None,
    iterations: int = ITERATIONS,
    progress: Progress = silent,
) -> np.ndarray:
    """The complex image (rows, cols) from the entries of centred `kspace` that `mask` samples.

    The result keeps those samples as they were measured. `start`, the result for a similar mask, lets fewer
    `iterations` do. From (coils, rows, cols) comes one image, whose magnitude is the root sum of squares.
    With a `Trajectory` for a mask, `kspace` is its (shots, samples), with any coils first.
    """
    data = Measurement(kspace, mask)
    progress("Reconstructing", 0.0)
    with one_blas_thread():
        may_fold = data.calibration and not isinstance(mask, Trajectory)
        image = unfolded(np.asarray(kspace), np.asarray(mask, bool), progress) if may_fold else None
        return data.result(most_probable(data, start, iterations, progress))[0] if image is None else image


def most_probable(
    data: Measurement, start: np.ndarray | None = None, iterations: int = ITERATIONS, progress: Progress = silent
) -> np.ndarray:
    """Accelerated shrinkage in a tight frame (Liu et al. 2016), from the image `start`; gives planes."""
    solution = aligned_zeros(*data.zero_filled.shape) if start is None else data.to_planes(start)
    skipped = 0 if start is None else max(ITERATIONS - iterations, 0)
    prior = _SparsePrior(data, skipped, iterations)
    for step, _ in enumerate(islice(proximal_gradient(data.descend, prior.shrink, solution, _MOMENTUM), iterations)):
        progress("Reconstructing", step / iterations)
        if data.calibration and step % _REWEIGH_EVERY == 0:
            data.calibration.refine(solution)
    data.descend(solution)
    return solution


class _SparsePrior:
    """Sparse details under a smooth phase, both learnt from the images that it shrinks.

    Its threshold falls over `skipped + steps` steps; a warm start joins after the first `skipped`.
    """

    def __init__(self, data: Measurement, skipped: int, steps: int) -> None:
        self._data = data
        self._frame = HaarFrame(data.zero_filled.shape)
        self._phase = SmoothPhase(data.zero_filled.shape, data.cols)
        self._schedule = enumerate((skipped + step) / (skipped + steps) for step in range(steps))
        self._roughness = 0.0

    def shrink(self, image: np.ndarray) -> np.ndarray:
        """The proximal step. The planes that it gives are overwritten by the next."""
        step, done = next(self._schedule)
        reweigh = step % _REWEIGH_EVERY == 0
        if reweigh:
            for _ in range(3 if step == 0 else 1):
                self._phase.refine(image, self._roughness)
        self._phase.remove(image, self._frame.levels[0])
        self._frame.analyse()
        if reweigh:
            self._roughness = self._phase.roughness(self._frame.levels[0])
            self._frame.reweigh(_threshold(done, self._data.noise_given(image), self._roughness))
        shrunk = self._frame.synthesise()
        shrink_to_phase(shrunk, self._phase.planes, _imaginary_share(self._roughness))
        return shrunk


def _threshold(done: float, noise: float, roughness: float) -> float:
    """Under a smooth phase, much of what looks like noise is fine texture, and worth keeping."""
    last = max(noise * (0.35 if roughness < SMOOTH else 0.6), _LEAST_THRESHOLD)
    return max(_FIRST_THRESHOLD, last) ** (1 - done) * last**done


def _imaginary_share(roughness: float) -> float:
    """The Wiener factor of the imaginary part: 1, which is no phase prior, where it is as rich as the real."""
    return max(roughness / (roughness + 0.015 * (1 - roughness)), 0.3)
