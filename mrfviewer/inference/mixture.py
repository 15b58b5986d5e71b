"""One signal's whole posterior, in double precision."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, softmax

from mrfviewer.inference.components import Components, mixture_moments
from mrfviewer.inference.free_scale import FreeScale
from mrfviewer.inference.warp import Warp


@dataclass(frozen=True, eq=False)
class Mixture:
    """`weights` (K,), `means` (K, L) and `covariances` (K, L, L), in scores if there is a `warp`.

    `signals` (K, D) is the noise-free signal that each component expects, and `signal_variances` its variance.
    """

    weights: np.ndarray
    means: np.ndarray
    covariances: np.ndarray
    signals: np.ndarray
    signal_variances: np.ndarray
    warp: Warp | None

    @classmethod
    def of(
        cls,
        components: Components,
        warp: Warp | None,
        free_scale: FreeScale | None,
        observed: np.ndarray,
        noise: np.ndarray,
    ) -> "Mixture":
        """By the formulas of `inversion`, for a signal (D,) with noise (D,)."""
        centres, loadings, roots = components.signal_centres, components.loadings, components.roots
        if free_scale:
            phases = free_scale.phases(observed, centres)
            observed = free_scale.turn(observed, -phases)
        seen = np.isfinite(noise)
        sds = np.sqrt(components.variances[:, seen] + noise[seen].astype(float) ** 2)[:, :, None]
        weighted, residuals = loadings[:, seen] / sds, (observed - centres)[:, seen, None] / sds
        inverse = np.linalg.inv(np.eye(loadings.shape[2]) + weighted.mT @ weighted)
        steps = inverse @ (weighted.mT @ residuals)
        chi_square = ((residuals - weighted @ steps) ** 2).sum(axis=(1, 2)) + (steps**2).sum(axis=(1, 2))
        log_volume = 2 * np.log(sds).sum(axis=(1, 2)) - np.linalg.slogdet(inverse).logabsdet
        signals = centres + (loadings @ steps)[:, :, 0]
        return cls(
            softmax(np.log(components.weights) - (chi_square + log_volume) / 2),
            components.centres + (roots @ steps)[:, :, 0],
            roots @ inverse @ roots.mT,
            free_scale.turn(signals, phases) if free_scale else signals,
            ((loadings @ inverse) * loadings).sum(axis=2),
            warp,
        )

    def predicted(self) -> tuple[np.ndarray, np.ndarray]:
        """The noise-free signal's posterior mean and SD, each (D,)."""
        return mixture_moments(self.weights, self.signals, self.signal_variances)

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
        return self.warp.score(index, values) if self.warp else values
