"""The K local affine maps that make up a GLLiM."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True, eq=False)
class Components:
    """p(k) = πₖ, θ | k ~ N(cₖ, Γₖ), y | θ, k ~ N(Aₖθ + bₖ, Σₖ)  (Deleforge, Forbes and Horaud 2015).

    `weights` π (K,), `centres` c (K, L), `covariances` Γ (K, L, L), `slopes` A (K, D, L), `offsets` b (K, D)
    and `variances` (K, D), the diagonal of Σ.
    """

    weights: np.ndarray
    centres: np.ndarray
    covariances: np.ndarray
    slopes: np.ndarray
    offsets: np.ndarray
    variances: np.ndarray

    @cached_property
    def signal_centres(self) -> np.ndarray:
        return np.einsum("kdl,kl->kd", self.slopes, self.centres) + self.offsets

    @cached_property
    def roots(self) -> np.ndarray:
        """G with GGᵀ = Γ, turned so that the columns of AG are orthogonal, which float32 needs at high SNR."""
        roots = np.linalg.cholesky(self.covariances)
        loadings = self.slopes @ roots
        return roots @ np.linalg.eigh(loadings.mT @ loadings).eigenvectors

    @cached_property
    def loadings(self) -> np.ndarray:
        """AG (K, D, L): how the signal follows a standard normal u, where θ = c + Gu."""
        return self.slopes @ self.roots

    @cached_property
    def parameter_moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The prior's mean and SD, each (L,)."""
        return mixture_moments(self.weights, self.centres, np.einsum("kll->kl", self.covariances))

    @cached_property
    def signal_moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The signals' mean and SD, each (D,)."""
        return mixture_moments(self.weights, self.signal_centres, (self.loadings**2).sum(axis=2) + self.variances)


def mixture_moments(weights: np.ndarray, means: np.ndarray, variances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mean = weights @ means
    return mean, np.sqrt(weights @ (variances + (means - mean) ** 2))
