"""The exact posterior, as a yardstick: dense enumeration, then local refinement. It owes nothing to GLLiM."""

from collections.abc import Callable

import numpy as np

from mrfviewer.core.parallel import chunks, run
from mrfviewer.core.progress import Progress, silent
from mrfviewer.inference.samplers.importance import Draws, Proposal, sample
from mrfviewer.inference.samplers.likelihood import Likelihood
from mrfviewer.inference.warp import RANKS, SCORES

_VOXELS = 16
_CANDIDATES = 2048


def exact_posteriors(
    likelihood: Likelihood,
    simulate: Callable[[np.ndarray], np.ndarray],
    size: int,
    summarise: Callable[[Draws], np.ndarray],
    entries: int = 2**15,
    effective_size: int = 200,
    seed: int = 0,
    progress: Progress = silent,
    exclusion: Callable[[np.ndarray], np.ndarray] = lambda scores: np.zeros(scores.shape[:-1]),
) -> np.ndarray:
    """Each voxel's summary. `simulate` takes scores (M, size) to signals (M, D), and `exclusion` to what the
    prior adds to its logarithm there.

    The enumeration only finds where the posterior lies, however narrow it is; sampling there then weighs it.
    """
    from scipy.stats import qmc

    scores = np.interp(qmc.Sobol(size, rng=seed).random_base2((entries - 1).bit_length()), RANKS, SCORES)
    scores = scores[exclusion(scores) == 0]
    signals = simulate(scores)

    def refine(part: slice) -> list[np.ndarray]:
        voxels = np.arange(part.start, part.stop)
        proposals = []
        for heights in likelihood.of_all(voxels, signals):
            # All that matter where many do, and otherwise the best.
            least = min(heights.max() - 12, np.partition(heights, -_CANDIDATES // 4)[-_CANDIDATES // 4])
            best = np.flatnonzero(heights >= least)
            proposals.append(Proposal.from_draws(scores[best], heights[best]))

        def log_likelihood(waiting: np.ndarray, drawn: np.ndarray) -> np.ndarray:
            simulated = simulate(drawn.reshape(-1, size)).reshape(*drawn.shape[:2], -1)
            return likelihood.of_each(voxels[waiting], simulated) + exclusion(drawn)

        draws = sample(proposals, log_likelihood, 3 * effective_size, effective_size, 8, seed + part.start)
        return [summarise(each) for each in draws]

    parts = chunks(len(likelihood.observed), _VOXELS)
    return np.concatenate(run(refine, parts, progress, "Computing exact posteriors"))
