"""The K local affine maps that make up a GLLiM."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from mrfviewer.core.parallel import chunks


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

    @classmethod
    def averaged(cls, models: list["Components"]) -> "Components":
        """An equal mixture of several models of one thing."""
        weights, *rest = (np.concatenate([getattr(each, field.name) for each in models]) for field in fields(cls))
        return cls(weights / len(models), *rest)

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

    def through(self, matrix: np.ndarray, variances: np.ndarray) -> "Components":
        """The same model of the signals `matrix` (D', D) times these, with `variances` (K, D')."""
        return replace(self, slopes=matrix @ self.slopes, offsets=self.offsets @ matrix.T, variances=variances)

    def observing(self, count: int) -> "Components":
        """With `count` more samples, which are the first parameters themselves."""
        rows = np.broadcast_to(np.eye(count, self.centres.shape[1]), (len(self.weights), count, self.centres.shape[1]))
        offsets, variances = (np.pad(each, [(0, 0), (0, count)]) for each in (self.offsets, self.variances))
        return replace(self, slopes=np.hstack([self.slopes, rows]), offsets=offsets, variances=variances)

    def nearest(self, parameters: np.ndarray) -> np.ndarray:
        """The likeliest component for each of `parameters` (M, L)."""
        precisions = np.linalg.inv(self.covariances)
        pulls = np.einsum("kij,kj->ki", precisions, self.centres)
        heights = np.log(self.weights) + (np.linalg.slogdet(precisions).logabsdet - np.vecdot(pulls, self.centres)) / 2
        table = np.hstack([-precisions.reshape(len(pulls), -1) / 2, pulls, heights[:, None]]).T
        squares = (parameters[:, :, None] * parameters[:, None, :]).reshape(len(parameters), -1)
        terms = np.hstack([squares, parameters, np.ones((len(parameters), 1))])
        return np.concatenate([(terms[part] @ table).argmax(axis=1) for part in chunks(len(terms), 1024)])

    def with_latent(self, directions: np.ndarray, sd: float) -> "Components":
        """Add dimensions to θ, with prior N(0, sd²), that move each component's signal along `directions` (K, D, J)."""
        added = (0, directions.shape[2])
        covariances = np.pad(self.covariances, [(0, 0), added, added])
        covariances[:, -added[1] :, -added[1] :] = sd**2 * np.eye(added[1])
        centres, slopes = np.pad(self.centres, [(0, 0), added]), np.dstack([self.slopes, directions])
        return replace(self, centres=centres, covariances=covariances, slopes=slopes)


def mixture_moments(weights: np.ndarray, means: np.ndarray, variances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mean = weights @ means
    return mean, np.sqrt(weights @ (variances + (means - mean) ** 2))
