"""The most probable image under the sparse linear model, from sampled k-space."""

import numpy as np

from mrfviewer.core.lanes import aligned_zeros
from mrfviewer.core.parallel import one_blas_thread
from mrfviewer.kspace.coils import CoilSampling
from mrfviewer.kspace.haar import HaarFrame
from mrfviewer.kspace.measurement import Measurement, Pattern, measure
from mrfviewer.kspace.phase import SMOOTH, SmoothPhase, advance

ITERATIONS = 30
_REWEIGH_EVERY = 3
_MOMENTUM = 0.85
# Thresholds, in units of bright tissue, start high and fall to the noise level or this floor.
_FIRST_THRESHOLD, _LEAST_THRESHOLD = 0.025, 0.003


def reconstruct(
    kspace: np.ndarray, mask: Pattern, start: np.ndarray | None = None, iterations: int = ITERATIONS
) -> np.ndarray:
    """The complex image (rows, cols) from the entries of centred `kspace` that `mask` samples.

    The result keeps those samples as they were measured. `start`, the result for a similar mask, lets fewer
    `iterations` do. From (coils, rows, cols) comes one image, whose magnitude is the root sum of squares.
    With a `Trajectory` for a mask, `kspace` is its (shots, samples), with any coils first.
    """
    return reconstruct_with_coils(kspace, mask, start, iterations)[0]


def reconstruct_with_coils(
    kspace: np.ndarray, mask: Pattern, start: np.ndarray | None = None, iterations: int = ITERATIONS
) -> tuple[np.ndarray, np.ndarray]:
    """The image of `reconstruct`, and that image as each coil sees it."""
    data = measure(kspace, mask)
    with one_blas_thread():
        return data.result(most_probable(data, None if start is None else data.to_planes(start), iterations))


def most_probable(data: Measurement, start: np.ndarray | None = None, iterations: int = ITERATIONS) -> np.ndarray:
    """Accelerated shrinkage in a tight frame (Liu et al. 2016), reweighted as it goes; gives `planes`."""
    shape = data.zero_filled.shape
    frame, phase = HaarFrame(shape), SmoothPhase(shape, data.cols)
    image, previous = aligned_zeros(2, *shape)
    if start is not None:
        image[:] = start
    data.sampling.replace(image, data.zero_filled)
    previous[:] = image
    for _ in range(2):
        phase.refine(image)
    roughness, keep = 0.0, 1.0
    skipped = 0 if start is None else max(ITERATIONS - iterations, 0)
    for step in range(iterations):
        reweigh = step % _REWEIGH_EVERY == 0
        if reweigh:
            phase.refine(image, roughness)
        phase.remove(image, frame.levels[0])
        frame.analyse()
        if reweigh:
            roughness = phase.roughness(frame.levels[0])
            frame.reweigh(_threshold((skipped + step) / (skipped + iterations), data.noise_given(image), roughness))
            keep = _imaginary_share(roughness)
        momentum = _MOMENTUM if step < iterations - 1 else 0.0
        advance(frame.synthesise(), phase.planes, keep, momentum, previous, image)
        if reweigh and isinstance(data.sampling, CoilSampling):
            data.sampling.recalibrate(previous)
        data.sampling.replace(image, data.zero_filled)
    return image


def _threshold(done: float, noise: float, roughness: float) -> float:
    """Under a smooth phase, much of what looks like noise is fine texture, and worth keeping."""
    last = max(noise * (0.35 if roughness < SMOOTH else 0.6), _LEAST_THRESHOLD)
    return max(_FIRST_THRESHOLD, last) ** (1 - done) * last**done


def _imaginary_share(roughness: float) -> float:
    """The Wiener factor of the imaginary part: 1, which is no phase prior, where it is as rich as the real."""
    return max(roughness / (roughness + 0.015 * (1 - roughness)), 0.3)
