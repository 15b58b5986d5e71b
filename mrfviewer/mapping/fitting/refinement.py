"""Posteriors by sampling, with the simulator itself in place of the model's planes."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from mrfviewer.inference.samplers import likelihood_free
from mrfviewer.inference.samplers.importance import Draws, LogLikelihood, Proposal, sample
from mrfviewer.inference.samplers.likelihood import Likelihood
from mrfviewer.inference.warp import BOXED_SD, HALF_BOX, log_prior
from mrfviewer.mapping.models.model import LEVELS, Estimates, Model, Rows
from mrfviewer.mapping.models.training import GIVEN_ERROR, RATIO_ERROR
from mrfviewer.sequences.simulation import simulate

Sampler = Literal["importance", "abc", "synthetic"]

_MAP_DRAWS, _VOXEL_DRAWS = 384, 6000


def simulator(model: Model) -> Callable[[np.ndarray], np.ndarray]:
    """From scores (..., L) to signals (..., r) in the form of the model's rows."""

    def signals(scores: np.ndarray) -> np.ndarray:
        assert model.protocol
        values = model.warp.values_at(scores).reshape(-1, model.size)
        trains = simulate(model.protocol, dict(zip(model.names, values.T, strict=False)))
        trains = np.abs(trains) if model.magnitude else trains
        if model.expansion is not None:
            trains = trains @ np.linalg.pinv(model.expansion.T)
        return model.compressed(trains).reshape(*scores.shape[:-1], -1)

    return signals


def exclusion(model: Model, scores: np.ndarray) -> np.ndarray:
    """What to add to the log prior of `scores` (..., L). It is finite, so that draws which all miss still compare."""
    return np.where(model.is_possible(scores), 0, -1e6)


def likelihood_of(rows: Rows, model: Model) -> Likelihood:
    noise = np.hypot(np.broadcast_to(rows.noise, rows.signals.shape), RATIO_ERROR * model.ratio)
    return Likelihood(rows.signals, noise, None if model.gllim.free_scale else model.gain_scatter)


def _extra_samples(scores: np.ndarray, model: Model, count: int) -> np.ndarray:
    """What the rows' `count` extra samples would be at `scores` (..., L)."""
    given = model.warp.values_at(scores)[..., [model.names.index(name) for name in model.given]]
    return np.concatenate([model.given_samples(given), scores], axis=-1)[..., :count]


def _log_likelihood(rows: Rows, model: Model) -> LogLikelihood:
    likelihood, signals = likelihood_of(rows, model), simulator(model)

    def heights(voxels: np.ndarray, scores: np.ndarray) -> np.ndarray:
        values, sds = np.moveaxis(rows.extra[voxels, None], -1, 0)
        misses = (
            (_extra_samples(scores, model, values.shape[-1]) - values) / np.hypot(sds, GIVEN_ERROR)
            if values.size
            else np.zeros(1)
        )
        return likelihood.of_each(voxels, signals(scores)) - (misses**2).sum(axis=-1) / 2 + exclusion(model, scores)

    return heights


def importance_draws(rows: Rows, model: Model, draws: int = _MAP_DRAWS) -> list[Draws]:
    posterior, size = model.invert(rows)[0], model.size
    mixtures = map(posterior.mixture, range(len(rows.voxels)))
    proposals = [
        Proposal.around(each.weights, each.means[:, :size], each.covariances[:, :size, :size]) for each in mixtures
    ]
    return sample(proposals, _log_likelihood(rows, model), draws, draws / 4, seed=int(rows.voxels[0]))


def voxel_draws(rows: Rows, model: Model, sampler: Sampler) -> Draws:
    """For one voxel."""
    if sampler == "importance":
        return importance_draws(rows, model, _VOXEL_DRAWS)[0]
    features, noise, _ = model.features(rows)
    noise = np.broadcast_to(noise, features.shape)

    def prior(scores: np.ndarray) -> np.ndarray:
        return log_prior(scores) + exclusion(model, scores)

    if sampler == "synthetic":
        return likelihood_free.synthetic_likelihood(model.gllim, features[0], noise[0], prior, model.size)

    def noisy(scores: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Simulations as this voxel would be measured."""
        signals, sds = simulator(model)(scores), np.nan_to_num(likelihood_of(rows, model).noise, posinf=0)
        if model.gllim.free_scale:
            signals = signals * (np.linalg.norm(rows.signals) / np.linalg.norm(signals, axis=1, keepdims=True))
        signals = signals * (1 + model.gain_scatter * random.standard_normal((len(scores), 1)))
        errors = random.standard_normal((*signals.shape, 2)) @ [1, 1j if np.iscomplexobj(signals) else 0]
        copies, spreads = rows.take(np.zeros(len(scores), int)), np.nan_to_num(rows.extra[:, :, 1], posinf=0)
        extra = _extra_samples(scores, model, spreads.shape[1])
        copies.extra[:, :, 0] = extra + spreads * random.standard_normal(extra.shape)
        return model.features(copies._replace(signals=signals + sds * errors))[0]

    return likelihood_free.abc(model.gllim, features[0], noise[0], noisy, prior, model.size)


def summarised(draws: list[Draws], rows: Rows, model: Model) -> Estimates:
    """GLLiM's own estimates, with the dictionary's parameters from the draws. A free scale stays as it was."""
    estimates = model.estimates(*model.invert(rows, LEVELS))
    for row, each in enumerate(draws):
        values = model.warp.values_at(each.scores)
        spread = each.moments(each.scores.clip(-HALF_BOX, HALF_BOX))[1] / BOXED_SD
        mean, sd = each.moments(values)
        confidence = np.maximum(model.confidence(mean[None], spread[None])[0], 0)
        for table, found in zip(estimates, (mean, sd, *each.quantiles(values, LEVELS), confidence), strict=False):
            table[row, : model.size] = found
    estimates.noisesd[:] = estimates.sd
    return estimates


def refined_estimates(rows: Rows, model: Model) -> tuple[Estimates, list[float]]:
    """With each voxel's effective sample size."""
    draws = importance_draws(rows, model)
    return summarised(draws, rows, model), [each.effective_size for each in draws]
