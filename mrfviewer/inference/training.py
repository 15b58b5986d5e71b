"""Expectation-maximisation for GLLiM, on standardised parameters and signals."""

from typing import Literal, NamedTuple

import numpy as np

from mrfviewer.core.jit import inline, kernel
from mrfviewer.core.lanes import WIDTH, any_less, exp, if_less, load, log, registers, repeat, splat, store
from mrfviewer.core.parallel import chunks, one_blas_thread, run
from mrfviewer.core.progress import Progress
from mrfviewer.inference.components import Components
from mrfviewer.inference.tiles import tiled

Covariance = Literal["diagonal", "isotropic", "shared-diagonal", "shared-isotropic"]

# Further iterations raise the likelihood by hardening the borders between components, which helps no posterior.
ITERATIONS = 12
_LEAST_VARIANCE = 1e-8
# A component this far below an entry's best, in log-likelihood, takes no share of it.
_NEGLIGIBLE = 9.0
_TILES_PER_CHUNK = 8192 // WIDTH


class _Sums(NamedTuple):
    """Responsibility-weighted sums of x xᵀ, x yᵀ and y², where x = (θ, 1).

    A Student component weights its outliers down in these, but not in `counts`.
    """

    xx: np.ndarray
    xy: np.ndarray
    yy: np.ndarray
    counts: np.ndarray


def train(
    parameters: np.ndarray,
    signals: np.ndarray,
    count: int,
    covariance: Covariance,
    noise: np.ndarray,
    freedom: float,
    seed: int,
    progress: Progress,
) -> Components:
    """Fit up to `count` components to `parameters` (M, L) and `signals` (M, D).

    Entries are shared out as if they carried `noise` (D,), which is not itself part of the result. With
    `freedom` above 0 the components are Student's (Perthame, Forbes and Deleforge 2018).
    """
    mean, sd = parameters.mean(axis=0), parameters.std(axis=0)
    centre, scale = signals.mean(axis=0, dtype=float), float(np.sqrt(signals.var(axis=0, dtype=float).mean())) or 1.0
    with one_blas_thread():
        theta, y = (parameters - mean) / sd, ((signals - centre) / scale).astype(np.float32)
        found = _iterate(
            theta, y, count, covariance, (noise / scale) ** 2, freedom, np.random.default_rng(seed), progress
        )
    slopes = found.slopes * scale / sd
    return Components(
        found.weights,
        found.centres * sd + mean,
        found.covariances * np.outer(sd, sd),
        slopes,
        found.offsets * scale + centre - slopes @ mean,
        found.variances * scale**2,
    )


def _iterate(
    theta: np.ndarray,
    y: np.ndarray,
    count: int,
    covariance: Covariance,
    noise_variance: np.ndarray,
    freedom: float,
    random: np.random.Generator,
    progress: Progress,
) -> Components:
    labels = _clusters(np.hstack([theta, y * 0.3 * np.sqrt(theta.shape[1] / y.shape[1])]), count, random)
    # Neighbours share a tile, so that a tile can pass over most components.
    order = np.argsort(labels, kind="stable")
    labels, x, y = labels[order], np.column_stack([theta, np.ones(len(theta))])[order], y[order]
    tiles = tiled(np.hstack([x[:, :-1], y], dtype=np.float32), np.zeros(theta.shape[1] + y.shape[1]), 1)
    sums = _no_sums(count, x, y)
    _add_labelled(x, y, labels, sums)
    for iteration in range(ITERATIONS):
        progress("Training the model", iteration / ITERATIONS)
        sums = _expect(_maximise(sums, covariance), noise_variance, freedom, tiles, x, y, labels[::WIDTH].copy())
    return _maximise(sums, covariance)


def _clusters(points: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Each point's nearest of `count` centres, from a few rounds of k-means on a sample."""

    def nearest(rows: np.ndarray) -> np.ndarray:
        halves = (centres**2).sum(axis=1) / 2
        return np.concatenate([(rows[part] @ centres.T - halves).argmax(axis=1) for part in chunks(len(rows), 1024)])

    points = points.astype(np.float32)
    sample = points[random.permutation(len(points))[: 30 * count]]
    centres = sample[:count].copy()
    for _ in range(8):
        labels = nearest(sample)
        members = np.bincount(labels, minlength=count)
        starts, filled = members.cumsum() - members, members > 0
        centres[filled] = np.add.reduceat(sample[labels.argsort()], starts[filled]) / members[filled, None]
    return nearest(points)


def _no_sums(count: int, x: np.ndarray, y: np.ndarray) -> _Sums:
    inputs, samples = x.shape[1], y.shape[1]
    return _Sums(
        np.zeros((count, inputs, inputs)),
        np.zeros((count, inputs, samples)),
        np.zeros((count, samples)),
        np.zeros(count),
    )


def _maximise(sums: _Sums, covariance: Covariance) -> Components:
    """The M step. A component with too few entries to place its plane is dropped."""
    inputs = sums.xx.shape[1]
    kept = sums.counts >= min(inputs + 1, sums.counts.max())
    totals, weighted = sums.counts[kept], sums.xx[kept, -1, -1]
    xx, xy = sums.xx[kept] / weighted[:, None, None], sums.xy[kept] / weighted[:, None, None]
    centres, signal_centres = xx[:, :-1, -1], xy[:, -1]
    covariances = xx[:, :-1, :-1] - centres[:, :, None] * centres[:, None, :] + 1e-5 * np.eye(inputs - 1)
    cross = xy[:, :-1] - centres[:, :, None] * signal_centres[:, None, :]
    slopes = np.linalg.solve(covariances - 0.999e-5 * np.eye(inputs - 1), cross)
    variances = sums.yy[kept] / weighted[:, None] - signal_centres**2 - (slopes * cross).sum(axis=1)
    # The plane has used up `inputs` of the component's degrees of freedom.
    variances = np.maximum(variances * (totals / np.maximum(totals - inputs, 1))[:, None], _LEAST_VARIANCE)
    weights = totals / totals.sum()
    if covariance.startswith("shared"):
        variances[:] = weights @ variances
    if covariance.endswith("isotropic"):
        variances[:] = variances.mean(axis=1, keepdims=True)
    offsets = signal_centres - np.einsum("kld,kl->kd", slopes, centres)
    return Components(weights, centres, covariances, slopes.mT, offsets, variances)


def _expect(
    components: Components,
    noise_variance: np.ndarray,
    freedom: float,
    tiles: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    first_tries: np.ndarray,
) -> _Sums:
    """The E step."""
    count, _, size = components.slopes.shape
    whitening = np.linalg.inv(np.linalg.cholesky(components.covariances))
    sds = np.sqrt(components.variances + noise_variance)[:, :, None]
    # Each row is one term of the joint density's exponent: a constant, a factor for each θ, and one for its y.
    rows = np.block(
        [
            [-whitening @ components.centres[:, :, None], whitening, np.zeros((count, size, 1))],
            [components.offsets[:, :, None] / sds, components.slopes / sds, -1 / sds],
        ]
    ).astype(np.float32, order="C")
    heights = np.log(components.weights) + np.linalg.slogdet(whitening).logabsdet - np.log(sds).sum(axis=(1, 2))

    def share_out(part: slice) -> _Sums:
        sums, entries = _no_sums(count, x, y), slice(part.start * WIDTH, part.stop * WIDTH)
        model = rows, heights.astype(np.float32), float(freedom), (0,) * size
        _share_out(tiles[part], x[entries], y[entries], first_tries[part], *model, sums)
        return sums

    parts = run(share_out, chunks(len(tiles), _TILES_PER_CHUNK))
    return _Sums(*(np.sum(each, axis=0) for each in zip(*parts, strict=True)))


@inline
def _add(x: np.ndarray, y: np.ndarray, entry: int, k: int, share: float, trust: float, sums: _Sums) -> None:
    sums.counts[k] += share
    share *= trust
    for i in range(x.shape[1]):
        weighted = share * x[entry, i]
        for j in range(x.shape[1]):
            sums.xx[k, i, j] += weighted * x[entry, j]
        for d in range(y.shape[1]):
            sums.xy[k, i, d] += weighted * y[entry, d]
    for d in range(y.shape[1]):
        sums.yy[k, d] += share * y[entry, d] * y[entry, d]


@kernel
def _add_labelled(x: np.ndarray, y: np.ndarray, labels: np.ndarray, sums: _Sums) -> None:
    for entry in range(len(x)):
        _add(x, y, entry, labels[entry], 1.0, 1.0, sums)


@kernel
def _share_out(
    tiles: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    first_tries: np.ndarray,
    rows: np.ndarray,
    heights: np.ndarray,
    freedom: float,
    dims: tuple[int, ...],
    sums: _Sums,
) -> None:
    count, terms, size = len(rows), rows.shape[1], len(dims)
    shares, live = np.empty((count, 2, WIDTH), np.float32), np.empty(count, np.int64)
    theta = registers(dims)
    for tile in range(len(tiles)):
        for i in range(size):
            theta[i] = load(tiles, (tile * terms + i) * WIDTH)
        best, found = splat(-3e38), 0
        for turn in range(count):
            k = (first_tries[tile] + turn) % count
            squares, room = splat(0), 2 * (repeat(heights, k) - best + _NEGLIGIBLE)
            if freedom:
                room = freedom * (exp(room / (freedom + terms)) - 1)
            for term in range(terms):
                row = (k * terms + term) * (size + 2)
                miss = repeat(rows, row) + repeat(rows, row + size + 1) * load(tiles, (tile * terms + term) * WIDTH)
                for i in range(size):
                    miss += repeat(rows, row + 1 + i) * theta[i]
                squares += miss * miss
                if term % 8 == 7 and not any_less(squares, room):
                    break
            if any_less(squares, room):
                penalty = (freedom + terms) * log(1 + squares / freedom) if freedom else squares
                score = repeat(heights, k) - 0.5 * penalty
                best = if_less(best, score, score, best)
                store(shares, 2 * found * WIDTH, score)
                store(shares, (2 * found + 1) * WIDTH, (freedom + terms) / (freedom + squares) if freedom else splat(1))
                live[found] = k
                found += 1
        total = splat(0)
        for j in range(found):
            total += exp(load(shares, 2 * j * WIDTH) - best)
        entries = min(WIDTH, len(x) - tile * WIDTH)
        for j in range(found):
            store(shares, 2 * j * WIDTH, exp(load(shares, 2 * j * WIDTH) - best) / total)
            for lane in range(entries):
                if shares[j, 0, lane] > 1e-3:
                    _add(x, y, tile * WIDTH + lane, live[j], np.float64(shares[j, 0, lane]), shares[j, 1, lane], sums)
