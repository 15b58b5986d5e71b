"""The posterior of a scan's settings and of its field of B1, from the evidence of many voxels."""

from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import nnls
from scipy.spatial import cKDTree
from scipy.special import softmax

from mrfviewer.mapping.pulses.linearisation import ERROR_SHAPES, Evidence
from mrfviewer.mapping.pulses.unknowns import Unknowns

# The SDs that B1's smooth variation may have, which are equally likely beforehand.
_VARIATIONS = (1e-4, 0.03, 0.1, 0.3)
# Tissues whose coordinates lie in one cell of this width, as T2 within a factor of three does, share that error.
_CELL = 0.2
# An error of the same size may vary across the scan too, between about this many patches.
_PATCHES = 50
# Fitting each voxel's tissue leaves a small bias that more voxels than this would not average out.
_MOST_VOXELS = 1000
# The SDs of B1 about its smooth field that are tried.
_SCATTERS = np.arange(0, 0.3, 0.01)
_LEAST_SCATTER = 0.03
_FEWEST_WITNESSES = 50
_MEDIAN_SQUARE = 0.455


class Belief(NamedTuple):
    """A normal over the unknown settings (J,), followed by the field's coefficients (F,)."""

    mean: np.ndarray
    covariance: np.ndarray

    def given(self, index: int, value: float) -> "Belief":
        gains = self.covariance[index] / (self.covariance[index, index] + 1e-18)
        return Belief(
            self.mean + gains * (value - self.mean[index]), self.covariance - np.outer(gains, self.covariance[index])
        )


class Verdict(NamedTuple):
    """The `whole` posterior of pulses that are not ideal, and the part of it that is `chosen` to fit with: that of a
    sharp slice, if this is the likelier. The `chance_of_ideal` was a half beforehand."""

    whole: Belief
    chosen: Belief
    chance_of_ideal: float


@dataclass(frozen=True, eq=False)
class Pool:
    """Each voxel's likelihood of its settings s (J,) is exp(pull·s − s·precision·s / 2). `shapes` is (n, F).

    Voxels are not independent witnesses of what a model's `error` mimics. It is a variance along any one shape, as a
    share of a voxel's own, and is the same for voxels of one `kind` (n,).
    """

    unknowns: Unknowns
    precision: np.ndarray
    pull: np.ndarray
    shapes: np.ndarray
    kinds: np.ndarray
    error: float

    @classmethod
    def of(
        cls,
        unknowns: Unknowns,
        evidence: Evidence,
        at: np.ndarray,
        tissues: np.ndarray,
        shapes: np.ndarray,
        witnesses: np.ndarray,
    ) -> Self:
        """`evidence` is about the settings `at` (n, J), for voxels whose tissues have these coordinates.

        Only the `witnesses` (n,) count, if there are enough of them.
        """
        error = _shared_energy(evidence.residuals, tissues) / np.clip(evidence.freedom, 1, ERROR_SHAPES)
        kinds = np.unique((tissues - np.median(tissues, axis=0) + _CELL / 2) // _CELL, axis=0, return_inverse=True)[1]
        pull = evidence.pull + (evidence.precision @ at[:, :, None])[:, :, 0]
        trust = np.where(witnesses | (witnesses.sum() < _FEWEST_WITNESSES), 1 / (1 + error), 0)
        return cls(
            unknowns,
            evidence.precision * trust[:, None, None],
            pull * trust[:, None],
            shapes,
            kinds,
            error / (1 + error),
        )

    @property
    def weight(self) -> float:
        """What each voxel counts for, beside an independent one."""
        return 1 / (1 + len(self.pull) * (1 / _MOST_VOXELS + self.error / _PATCHES))

    def settings(self, state: np.ndarray) -> np.ndarray:
        """Each voxel's (n, J), from the scan's and its field's coefficients."""
        size = len(self.unknowns)
        settings = np.tile(state[:size], (len(self.pull), 1))
        settings[:, 0] += self.shapes @ state[size:]
        return settings

    def with_scatter(self, sd: float) -> Self:
        """Where each voxel's B1 lies this far from the field."""
        along = self.precision[:, 0]
        shares = sd**2 / (1 + sd**2 * along[:, :1])
        precision = self.precision - (shares * along)[:, :, None] * along[:, None]
        return replace(self, precision=precision, pull=self.pull - shares * along * self.pull[:, :1])

    def scatter(self, state: np.ndarray) -> float:
        """The SD of the voxels' B1 about the field, if they disagree with it by clearly more than their noise."""
        if not self.unknowns.include_b1:
            return 0
        sharpness = self.precision[:, 0, 0].clip(1e-9)
        squares = self._b1_pulls(state) ** 2 / sharpness
        excess = np.median(squares / (1 + _SCATTERS[:, None] ** 2 * sharpness), axis=1) / _MEDIAN_SQUARE
        if excess[0] < 1.1 + 7 / np.sqrt(len(squares)):
            return 0
        scatter = round(float(_SCATTERS[np.abs(np.log(excess)).argmin()]), 2)
        return scatter if scatter >= _LEAST_SCATTER else 0

    def own_b1(self, state: np.ndarray, scatter: float) -> np.ndarray:
        """How far each voxel's B1 (n,) lies from the field."""
        return scatter**2 * self._b1_pulls(state) / (1 + scatter**2 * self.precision[:, 0, 0])

    def gain(self, earlier_misfits: np.ndarray, evidence: Evidence, scatter: float) -> float:
        """Of log likelihood, less what a B1 of each voxel's own would gain by chance."""
        gains = (earlier_misfits - evidence.misfits) / evidence.noise**2 * (1 - self.error)
        by_chance = 1 - 1 / (1 + scatter**2 * self.precision[:, 0, 0])
        return self.weight * float(np.sum(gains - by_chance)) / 2

    def verdict(self, with_ripples: bool = True) -> Verdict:
        precision, pull = self._summed()
        count = self.shapes.shape[1]

        def height(state: np.ndarray) -> float:
            return state @ pull - state @ precision @ state / 2

        beliefs = []
        heights = []
        for (means, spreads), variation in product(self.unknowns.priors(with_ripples), _VARIATIONS):
            centre = np.r_[means, np.zeros(count)]
            sds = np.r_[spreads, np.full(count, variation)]
            inverse = np.linalg.inv(np.eye(len(sds)) + sds[:, None] * precision * sds)
            slope = sds * (pull - precision @ centre)
            beliefs.append(self._within_bounds(Belief(centre + sds * (inverse @ slope), sds[:, None] * inverse * sds)))
            # The evidence, by Laplace's formula at the best settings that are within bounds.
            from_prior = np.sum(((beliefs[-1].mean - centre) / (sds + 1e-9)) ** 2)
            heights.append(height(beliefs[-1].mean) + (np.linalg.slogdet(inverse).logabsdet - from_prior) / 2)
        ideal_height = height(np.r_[self.unknowns.ideal, np.zeros(count)]) + np.log(len(heights))
        shares = softmax(heights)
        sharp = len(_VARIATIONS)
        whole = _mixed(beliefs, shares)
        chosen = _mixed(beliefs[:sharp], softmax(heights[:sharp])) if shares[:sharp].sum() > 0.5 else whole
        return Verdict(whole, chosen, float(softmax([ideal_height, *heights])[0]))

    def errors(self, belief: Belief, used: np.ndarray) -> np.ndarray:
        """The second moments (J, J) of a typical voxel's true settings about those that the state `used` gives it."""
        size = len(self.unknowns)
        moments = belief.covariance + np.outer(belief.mean - used, belief.mean - used)
        errors = moments[:size, :size] + np.diag(self.unknowns.own_sds(used[:size]) ** 2)
        # The shapes have a mean of zero, so the field's error is independent of the rest.
        errors[0, 0] += np.vecdot(self.shapes @ moments[size:, size:], self.shapes).mean()
        return errors

    def _b1_pulls(self, state: np.ndarray) -> np.ndarray:
        return self.pull[:, 0] - np.vecdot(self.precision[:, 0], self.settings(state))

    def _summed(self) -> tuple[np.ndarray, np.ndarray]:
        """The precision and the pull of the scan's settings and its field's coefficients."""
        size = len(self.unknowns)
        precision, pull = self._sum_over(slice(None))
        least_precision = np.diag(self.unknowns.column("sd") ** -2) / self.weight
        for kind in range(self.kinds.max() + 1) if self.error else ():
            # Each kind's own offset from the scan's settings is integrated out.
            members = np.flatnonzero(self.kinds == kind)
            own_precision, own_pull = self._sum_over(members)
            of_offset = own_precision[:size, :size] / (self.weight * len(members) * self.error) + least_precision
            taken = np.linalg.solve(own_precision[:size, :size] + of_offset, own_precision[:size]).T
            precision -= taken @ own_precision[:size]
            pull -= taken @ own_pull[:size]
        return self.weight * precision, self.weight * pull

    def _sum_over(self, voxels: slice | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        shapes = self.shapes[voxels]
        precision = self.precision[voxels]
        across = shapes.T @ precision[:, 0]
        within = shapes.T @ (shapes * precision[:, :1, 0])
        summed = np.block([[precision.sum(axis=0), across.T], [across, within]])
        return summed, np.r_[self.pull[voxels].sum(axis=0), shapes.T @ self.pull[voxels, 0]]

    def _within_bounds(self, belief: Belief) -> Belief:
        """With the likeliest mean that is allowed, by least-distance programming (Lawson and Hanson 1974)."""
        size = len(self.unknowns)
        rows, least = self.unknowns.constraints
        if (gaps := least - rows @ belief.mean[:size]).max() <= 0:
            return belief
        # In units of the prior's SDs, times and angles are alike.
        sds = self.unknowns.column("sd")
        values, vectors = np.linalg.eigh(belief.covariance[:size, :size] / np.outer(sds, sds))
        roots = np.sqrt(values.clip(1e-14))
        system = np.vstack([(rows * sds @ vectors * roots).T, gaps])
        system /= np.linalg.norm(system, axis=0) + 1e-12
        target = np.eye(size + 1)[-1]
        misses = system @ nnls(system, target)[0] - target
        step = vectors @ (misses[:-1] / -misses[-1] / roots) / sds
        return Belief(belief.mean + belief.covariance[:, :size] @ step, belief.covariance)


def _mixed(beliefs: list[Belief], shares: np.ndarray) -> Belief:
    mean = shares @ np.array([each.mean for each in beliefs])
    spreads = [each.covariance + np.outer(each.mean - mean, each.mean - mean) for each in beliefs]
    return Belief(mean, np.tensordot(shares, spreads, 1))


def _shared_energy(residuals: np.ndarray, tissues: np.ndarray) -> float:
    """Of the model's error in a voxel, in noise variances. It repeats in the likest other voxel, and noise does not."""
    if len(residuals) < 2:
        return 0
    nearest = cKDTree(tissues).query(tissues, 2)[1]
    others = np.where(nearest[:, 0] == np.arange(len(tissues)), nearest[:, 1], nearest[:, 0])
    products = np.vecdot(residuals, residuals[others])
    return max(float(products.mean() - 3 * products.std() / np.sqrt(len(products))), 0)
