"""The fused inversion: each tile of voxels meets every component and is summarised while still in cache.

With θ = c + Gu, B = AG, r = y − (Ac + b) and W = (Σ + noise²)⁻¹, Woodbury's identity leaves one L×L system:
P = I + BᵀWB = CCᵀ and v = C⁻¹BᵀWr give χ² = rᵀWr − vᵀv, the mean c + GC⁻ᵀv and the covariance GP⁻¹Gᵀ.
Residuals are formed before they are squared, because expanded squares cancel in float32.
"""

from collections.abc import Sequence
from dataclasses import astuple
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from mrfviewer.core.jit import inline, kernel
from mrfviewer.core.lanes import (
    WIDTH,
    Lanes,
    any_less,
    clip,
    exponent,
    if_less,
    load,
    log,
    mantissa,
    registers,
    repeat,
    splat,
    sqrt,
    store,
)
from mrfviewer.core.parallel import chunks, run
from mrfviewer.core.progress import Progress
from mrfviewer.inference.components import Components
from mrfviewer.inference.free_scale import FreeScale
from mrfviewer.inference.summary import Request, Scratch, take_details, take_moments
from mrfviewer.inference.tiles import tiled
from mrfviewer.inference.warp import NODES, Warp

_VALUES_PER_CHUNK = 2**18
# Variances, in units of the signals' own, stay where a product of four is a normal float32.
_LEAST_VARIANCE, _MOST_VARIANCE = 1e-9, 1e9
# Past this, rᵀWr − vᵀv loses the digits that weights need, and the residual is formed in full.
_CANCELLING = 3e4


class _Model(NamedTuple):
    """`rows` (K, D, 2 + L): a variance or weight, the signal's centre, and B. `maps` (K, shown, 1 + L): c and G."""

    rows: np.ndarray
    heights: np.ndarray
    maps: np.ndarray
    # With a free scale, the number of samples that are turned to each component's phase.
    turned: int = 0
    complex: bool = False


def invert(
    components: Components,
    shown: int,
    warp: Warp | None,
    free_scale: FreeScale | None,
    observed: np.ndarray,
    noise: np.ndarray,
    levels: Sequence[float],
    progress: Progress,
) -> np.ndarray:
    """The `results` of `summary`, for the first `shown` parameters. `noise` is 2-D and broadcasts to (N, D).

    Without a warp, means, SDs and quantiles are in units of the prior's SD about its mean.
    """
    centre, sds = components.signal_moments
    scale = float(np.sqrt(np.mean(sds**2)))
    if free_scale:  # Signals turn about zero.
        centre = np.zeros_like(centre)
    count, samples, size = components.slopes.shape
    origin, unit = (np.zeros(size), np.ones(size)) if warp else components.parameter_moments
    maps = np.dstack([components.centres - origin, components.roots])[:, :shown] / unit[:shown, None]
    rows = np.dstack([components.variances / scale, components.signal_centres - centre, components.loadings]) / scale
    model = _Model(rows, np.log(components.weights) - samples * np.log(scale * np.sqrt(2 * np.pi)), maps)
    whitened = _whiten(model, (noise[0] / scale) ** 2) if len(noise) == 1 and not free_scale else None
    rows, heights, maps = (part.astype(np.float32, order="C") for part in (whitened or model)[:3])
    model = _Model(rows, heights, maps, *(astuple(free_scale) if free_scale else ()))
    tables = warp.tables if warp else np.empty((0, 2, NODES), np.float32)
    request = Request(tables, np.array(levels, float), ndtri(np.array(levels, float)))
    results = np.empty((2 + (3 + len(levels)) * shown, -(-len(observed) // WIDTH) * WIDTH), np.float32)
    dims, noise = (0,) * size, np.broadcast_to(noise, observed.shape)

    def invert_chunk(part: slice) -> None:
        tiles, scratch = tiled(observed[part], centre, scale), Scratch.sized(count, shown)
        if whitened:
            _with_one_noise(tiles, model, dims, scratch, request, results, part.start)
        else:
            sds = tiled(noise[part], np.zeros(samples), scale)
            _with_own_noise(tiles, sds, model, dims, dims * size, scratch, request, results, part.start)

    run(invert_chunk, chunks(len(observed), WIDTH * max(1, _VALUES_PER_CHUNK // samples // WIDTH)), progress, "Fitting")
    return results[:, : len(observed)]


def _whiten(model: _Model, noise_variance: np.ndarray) -> _Model | None:
    """With one noise level for all voxels, fold W and C into the model; None if float32 cannot bear that."""
    roots = np.clip(model.rows[:, :, :1] + noise_variance[:, None], _LEAST_VARIANCE, _MOST_VARIANCE) ** -0.5
    loadings = model.rows[:, :, 2:] * roots
    if (loadings**2).sum(axis=(1, 2)).max() > _CANCELLING:
        return None
    back = np.linalg.inv(np.linalg.cholesky(np.eye(loadings.shape[2]) + loadings.mT @ loadings)).mT
    return _Model(
        np.dstack([roots, model.rows[:, :, 1:2] * roots, loadings @ back]),
        model.heights + np.log(roots).sum(axis=(1, 2)) + np.linalg.slogdet(back).logabsdet,
        np.dstack([model.maps[:, :, :1], model.maps[:, :, 1:] @ back]),
    )


@inline
def _record(scores: np.ndarray, k: int, score: Lanes, misfit: Lanes, best: Lanes) -> Lanes:
    store(scores, k * scores.shape[1] * WIDTH, score)
    store(scores, (k * scores.shape[1] + 1) * WIDTH, misfit)
    return if_less(best, score, score, best)


@kernel
def _with_one_noise(
    tiles: np.ndarray,
    model: _Model,
    dims: tuple[int, ...],
    scratch: Scratch,
    request: Request,
    results: np.ndarray,
    first: int,
) -> None:
    rows, heights, maps = model.rows, model.heights, model.maps
    scores, samples, size = scratch.scores, rows.shape[1], len(dims)
    for tile in range(len(tiles)):
        best = splat(-3e38)
        for k in range(len(rows)):
            misfit, v = splat(0), registers(dims)
            for d in range(samples):
                row = (k * samples + d) * (size + 2)
                residual = load(tiles, (tile * samples + d) * WIDTH) * repeat(rows, row) - repeat(rows, row + 1)
                misfit += residual * residual
                for i in range(size):
                    v[i] += residual * repeat(rows, row + 2 + i)
            for i in range(size):
                misfit -= v[i] * v[i]
            best = _record(scores, k, repeat(heights, k) - 0.5 * misfit, misfit, best)
            for shown in range(maps.shape[1]):
                row = (k * maps.shape[1] + shown) * (size + 1)
                mean, variance = repeat(maps, row), splat(0)
                for i in range(size):
                    mean += repeat(maps, row + 1 + i) * v[i]
                    variance += repeat(maps, row + 1 + i) * repeat(maps, row + 1 + i)
                store(scores, (k * scores.shape[1] + 2 + 2 * shown) * WIDTH, mean)
                store(scores, (k * scores.shape[1] + 3 + 2 * shown) * WIDTH, variance)
        take_moments(scores, best, request, results, first + tile * WIDTH)
        if len(request.levels) or len(request.tables):
            take_details(scratch, request, results, first + tile * WIDTH)


@inline
def _solve_lower(factor: Lanes, vector: Lanes, size: int) -> None:
    """vector ← C⁻¹ vector, where `factor` holds C with its diagonal inverted."""
    for i in range(size):
        for j in range(size):
            if j < i:
                vector[i] -= factor[i * size + j] * vector[j]
        vector[i] *= factor[i * size + i]


@inline
def _factorise(matrix: Lanes, size: int) -> Lanes:
    """Replace the lower half of P − I by the factor that `_solve_lower` takes, and return log det P."""
    log_determinant = splat(0)
    for i in range(size):
        pivot = clip(matrix[i * size + i] + 1, 1, 1e30)
        log_determinant += log(pivot)
        matrix[i * size + i] = 1 / sqrt(pivot)
        for j in range(size):
            if j > i:
                matrix[j * size + i] *= matrix[i * size + i]
                for m in range(size):
                    if i < m <= j:
                        matrix[j * size + m] -= matrix[j * size + i] * matrix[m * size + i]
    return log_determinant


@inline
def _turn(tiles: np.ndarray, start: int, model: _Model, k: int, turned: np.ndarray) -> None:
    """`FreeScale.turn`, of one tile back to the phase of one component."""
    samples, stride = model.rows.shape[1:]
    half = model.turned // 2 if model.complex else 0
    cos, sin = splat(1e-15), splat(0)
    for d in range(model.turned):
        cos += load(tiles, start + d * WIDTH) * repeat(model.rows, (k * samples + d) * stride + 1)
    for d in range(half):
        sin += load(tiles, start + (d + half) * WIDTH) * repeat(model.rows, (k * samples + d) * stride + 1)
        sin -= load(tiles, start + d * WIDTH) * repeat(model.rows, (k * samples + d + half) * stride + 1)
    shrink = 1 / sqrt(cos * cos + sin * sin)
    cos, sin = cos * shrink, sin * shrink
    for d in range(half):
        real, imaginary = load(tiles, start + d * WIDTH), load(tiles, start + (d + half) * WIDTH)
        store(turned, d * WIDTH, cos * real + sin * imaginary)
        store(turned, (d + half) * WIDTH, cos * imaginary - sin * real)
    for d in range(2 * half, samples):
        store(turned, d * WIDTH, load(tiles, start + d * WIDTH) * (cos if d < model.turned else splat(1)))


@kernel
def _with_own_noise(
    tiles: np.ndarray,
    noise: np.ndarray,
    model: _Model,
    dims: tuple[int, ...],
    pairs: tuple[int, ...],
    scratch: Scratch,
    request: Request,
    results: np.ndarray,
    first: int,
) -> None:
    rows, heights, maps = model.rows, model.heights, model.maps
    scores, samples, size = scratch.scores, rows.shape[1], len(dims)
    signal = np.empty((1, samples, WIDTH), np.float32) if model.turned else tiles
    for tile in range(len(tiles)):
        start = tile * samples * WIDTH
        for at in range(start, start + samples * WIDTH, WIDTH):
            store(noise, at, clip(load(noise, at) * load(noise, at), _LEAST_VARIANCE, _MOST_VARIANCE))
        best, source = splat(-3e38), 0 if model.turned else start
        for k in range(len(rows)):
            if model.turned:
                _turn(tiles, start, model, k, signal)
            squares, volume, log_volume = splat(0), splat(1), splat(0)
            v, factor = registers(dims), registers(pairs)
            for d in range(samples):
                row = (k * samples + d) * (size + 2)
                variance = load(noise, start + d * WIDTH) + repeat(rows, row)
                weight = 1 / variance
                residual = load(signal, source + d * WIDTH) - repeat(rows, row + 1)
                squares += weight * residual * residual
                for i in range(size):
                    weighted = weight * repeat(rows, row + 2 + i)
                    v[i] += weighted * residual
                    for j in range(size):
                        if j <= i:
                            factor[i * size + j] += weighted * repeat(rows, row + 2 + j)
                volume *= variance
                if d % 4 == 3:
                    log_volume += exponent(volume)
                    volume = mantissa(volume)
            log_volume = log_volume * 0.6931471805599453 + log(volume) + _factorise(factor, size)
            _solve_lower(factor, v, size)
            misfit = squares
            for i in range(size):
                misfit -= v[i] * v[i]
            if any_less(_CANCELLING + 1000 * misfit, squares):
                misfit = _full_misfit(signal, source, noise, start, rows, k, factor, v, dims)
            best = _record(scores, k, repeat(heights, k) - 0.5 * (misfit + log_volume), misfit, best)
            for shown in range(maps.shape[1]):
                row = (k * maps.shape[1] + shown) * (size + 1)
                mean, variance, turned = repeat(maps, row), splat(0), registers(dims)
                for i in range(size):
                    turned[i] = repeat(maps, row + 1 + i)
                _solve_lower(factor, turned, size)
                for i in range(size):
                    mean += turned[i] * v[i]
                    variance += turned[i] * turned[i]
                store(scores, (k * scores.shape[1] + 2 + 2 * shown) * WIDTH, mean)
                store(scores, (k * scores.shape[1] + 3 + 2 * shown) * WIDTH, variance)
        take_moments(scores, best, request, results, first + tile * WIDTH)
        if len(request.levels) or len(request.tables):
            take_details(scratch, request, results, first + tile * WIDTH)


@inline
def _full_misfit(
    signal: np.ndarray,
    source: int,
    noise: np.ndarray,
    start: int,
    rows: np.ndarray,
    k: int,
    factor: Lanes,
    v: Lanes,
    dims: tuple,
) -> Lanes:
    """χ² as (r − Bu)ᵀW(r − Bu) + uᵀu at u = C⁻ᵀv, where nothing cancels."""
    samples, size = rows.shape[1], len(dims)
    misfit, u = splat(0), registers(dims)
    for i in range(size - 1, -1, -1):
        u[i] = v[i]
        for j in range(size):
            if j > i:
                u[i] -= factor[j * size + i] * u[j]
        u[i] *= factor[i * size + i]
        misfit += u[i] * u[i]
    for d in range(samples):
        row = (k * samples + d) * (size + 2)
        residual = load(signal, source + d * WIDTH) - repeat(rows, row + 1)
        for i in range(size):
            residual -= u[i] * repeat(rows, row + 2 + i)
        misfit += residual * residual / (load(noise, start + d * WIDTH) + repeat(rows, row))
    return misfit
