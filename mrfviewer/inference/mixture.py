"""One signal's whole posterior, in double precision."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, softmax

from mrfviewer.inference.components import Components, mixture_moments
from mrfviewer.inference.warp import SCORES, Warp


@dataclass(frozen=True, eq=False)
class Mixture:
    """`weights` (K,), `means` (K, L) and `covariances` (K, L, L), in normal scores if there is a `warp`."""

    weights: np.ndarray
    means: np.ndarray
    covariances: np.ndarray
    components: Components
    warp: Warp | None

    @classmethod
    def of(cls, components: Components, warp: Warp | None, observed: np.ndarray, noise: np.ndarray) -> "Mixture":
        seen = np.isfinite(noise)
        variances = components.variances[:, seen] + noise[seen].astype(float) ** 2
        loadings = components.loadings[:, seen] / np.sqrt(variances)[:, :, None]
        residuals = ((observed - components.signal_centres)[:, seen] / np.sqrt(variances))[:, :, None]
        inverse = np.linalg.inv(np.eye(loadings.shape[2]) + loadings.mT @ loadings)
        steps = inverse @ (loadings.mT @ residuals)
        chi_square = ((residuals - loadings @ steps) ** 2).sum(axis=(1, 2)) + (steps**2).sum(axis=(1, 2))
        log_volume = np.log(variances).sum(axis=1) - np.linalg.slogdet(inverse).logabsdet
        weights = softmax(np.log(components.weights) - (chi_square + log_volume) / 2)
        roots = components.roots
        return cls(weights, components.centres + (roots @ steps)[:, :, 0], roots @ inverse @ roots.mT, components, warp)

    def predicted(self) -> tuple[np.ndarray, np.ndarray]:
        """The noise-free signal's posterior mean and SD, each (D,)."""
        slopes = self.components.slopes
        means = np.einsum("kdl,kl->kd", slopes, self.means) + self.components.offsets
        return mixture_moments(self.weights, means, ((slopes @ self.covariances) * slopes).sum(axis=2))

    def probability_below(self, index: int, values: np.ndarray) -> np.ndarray:
        """One parameter's distribution function at `values`."""
        gaps = self._coordinates(index, values)[:, None] - self.means[:, index]
        return ndtr(gaps / np.sqrt(self.covariances[:, index, index])) @ self.weights

    def joint(self, pair: tuple[int, int], edges: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        """The probability in each cell of a grid over two parameters."""
        (i, j), kept = pair, self.weights > 1e-3 * self.weights.max()
        x, y = self._coordinates(i, edges[0]), self._coordinates(j, edges[1])
        means, covariances = self.means[kept][:, :, None], self.covariances[kept][:, :, :, None]
        strips = np.diff(ndtr((x - means[:, i]) / np.sqrt(covariances[:, i, i]))) * self.weights[kept, None]
        # Within each strip of the first parameter, the second is normal about its regression line.
        slopes = covariances[:, i, j] / covariances[:, i, i]
        centres = means[:, j] + slopes * ((x[1:] + x[:-1]) / 2 - means[:, i])
        sds = np.sqrt(covariances[:, j, j] - slopes * covariances[:, i, j] + (slopes * np.diff(x)) ** 2 / 12)
        return np.einsum("kx,kxy->xy", strips, np.diff(ndtr((y - centres[:, :, None]) / sds[:, :, None])))

    def _coordinates(self, index: int, values: np.ndarray) -> np.ndarray:
        return np.interp(values, self.warp.values[index], SCORES) if self.warp else values
