"""Sequential Bayesian design of a phase-encode mask."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import ndimage

from mrfviewer.core import parallel
from mrfviewer.core.progress import Progress, silent
from mrfviewer.kspace.coils import combined
from mrfviewer.kspace.column_model import ColumnPosterior, ColumnPrior, training_columns
from mrfviewer.kspace.fourier import frequencies, to_kspace
from mrfviewer.kspace.lines import centre_out, line_mask
from mrfviewer.kspace.phase import SMOOTH
from mrfviewer.kspace.reconstruction import reconstruct_with_coils
from mrfviewer.sampling.candidates import Lines
from mrfviewer.sampling.loop import Attempt, DesignLoop

_GUIDE_ROUNDS, _GUIDE_ITERATIONS = 16, 9


@dataclass(frozen=True)
class Strategy:
    """Take `centre` central lines, then those of most gain from `low` to `high` lines off the centre.

    `guidance` favours the lines where reconstructions of the training images err more than predicted.
    """

    centre: int
    low: float
    high: float
    roughness: float
    guidance: float = 0.0


class Designer(DesignLoop):
    """What training images say about the value of each phase-encode line."""

    kind = Lines

    def _learn(self) -> None:
        self._prior = ColumnPrior(training_columns([self._as_rows(image) for image in self._images]))
        self.roughness = self._prior.columns.roughness
        self._kspaces = [self._as_rows(kspace) for kspace, _ in self._judging]
        self.centre = _echo_centre([combined(kspace) for kspace in self._kspaces])

    def _as_rows(self, array: np.ndarray) -> np.ndarray:
        return array.swapaxes(-2, self.phase_axis - 2)

    def gains(self, chosen: Sequence[int]) -> np.ndarray:
        with parallel.one_blas_thread():
            return ColumnPosterior(self._prior, self.roughness, chosen).gains()

    def extend(self, chosen: Sequence[int], count: int) -> list[int]:
        centre = self._centre_block(self.size)
        both_sides = Strategy(centre, -np.inf, np.inf, self.roughness)
        strategy = self._one_sided(chosen, centre, centre / 2) if self.roughness < SMOOTH else both_sides
        with parallel.one_blas_thread():
            return self._grow(chosen, count, strategy)

    def _attempts(self, budget: int, start: list[int]) -> list[Attempt]:
        return [partial(self._grow, start, budget, strategy) for strategy in self._strategies(budget, start)]

    def _centre_block(self, budget: int) -> int:
        return min(max(self.size // 20, 8), (budget + 1) // 2)

    def _one_sided(self, lines: Sequence[int], centre: int, short: float, long: float = np.inf) -> Strategy:
        """Lines on the side that `lines` favour: two sides interleave only while the echo stays put."""
        lower = sum(line - self.centre for line in lines) < -self.size / 4
        return Strategy(centre, *((-long, short) if lower else (-short, long)), self.roughness)

    def _strategies(self, budget: int, start: Sequence[int]) -> list[Strategy]:
        centre = self._centre_block(budget)
        wide = min(round(1.4 * centre), budget)
        if self._prior.views > 1:
            # Coils fill small gaps, so lines can spread further, round a centre that is just enough to calibrate.
            least = min(max(self.size // 30, 8), (budget + 1) // 2)
            return [
                Strategy(least, -3 * budget, 3 * budget, self.roughness, guidance=0.4),
                Strategy(least, -2 * budget, 2 * budget, self.roughness, guidance=0.25),
                Strategy(wide, -1.5 * budget, 1.5 * budget, self.roughness, guidance=0.3),
                replace(self._one_sided(start, wide, wide / 2), guidance=0.4)
                if self.roughness < SMOOTH
                else Strategy(wide, -budget, budget, self.roughness),
                Strategy(centre, -budget / 2, budget / 2, self.roughness),
            ]
        if self.roughness < SMOOTH:
            return [
                replace(self._one_sided(start, centre, centre / 2), guidance=0.3),
                replace(self._one_sided(start, centre + 2, centre / 2 + 1), guidance=0.8),
                replace(self._one_sided(start, wide, wide / 2), guidance=0.5),
                self._one_sided(start, centre, centre / 2),
                self._one_sided(start, centre, budget / 8, 7 * budget / 8),
                Strategy(centre, -budget / 2, budget / 2, self.roughness),
            ]
        reaches = [(0.5, 0.5), (0.25, 0.75), (0.75, 0.25), (1, 1), (0.25, 1.2), (1.2, 0.25)]
        return [
            Strategy(wide, -1.5 * budget, 1.5 * budget, self.roughness, guidance=0.3),
            *(Strategy(wide, -low * budget, high * budget, self.roughness) for low, high in reaches),
        ]

    def _grow(self, start: Sequence[int], budget: int, strategy: Strategy) -> list[int]:
        posterior = ColumnPosterior(self._prior, strategy.roughness, start)
        for line in centre_out(self.size, self.centre)[: strategy.centre].tolist():
            if line not in posterior.lines and len(posterior.lines) < budget:
                posterior.add(line)
        offsets = np.arange(self.size) - self.centre
        allowed = (offsets >= strategy.low) & (offsets < strategy.high)
        images: list[np.ndarray | None] = [None] * len(self._judging)
        trust = np.ones(self.size)
        for step in range(budget - len(posterior.lines)):
            if strategy.guidance and step % max(budget // _GUIDE_ROUNDS, 1) == 0:
                trust = self._surprise(posterior, allowed, images) ** strategy.guidance
            posterior.add_best(allowed, trust)
        return posterior.lines

    def _surprise(self, posterior: ColumnPosterior, allowed: np.ndarray, images: list[np.ndarray | None]) -> np.ndarray:
        """The reconstructions' real error near each line over the model's variance. Updates `images`."""
        mask = line_mask(posterior.lines, self._kspaces[0].shape[-2:])
        error = np.zeros(self.size)
        for index, kspace in enumerate(self._kspaces):
            images[index], seen = reconstruct_with_coils(kspace, mask, images[index], _GUIDE_ITERATIONS)
            error += np.square(combined(to_kspace(seen) - kspace)).sum(axis=1)
        free = (allowed & ~mask[:, 0]).astype(float)
        ratio, weight = ndimage.gaussian_filter1d([free * error / posterior.line_variances(), free], 3)
        return ratio / (weight + 1e-9)


def _echo_centre(kspaces: Sequence[np.ndarray]) -> int:
    """The line where the echo peaks. A shift of a line or two is chance, and will differ in the next scan."""
    size = len(kspaces[0])
    turn = np.exp(2j * np.pi * frequencies(size) / size)
    powers = [np.square(np.abs(kspace) / np.abs(kspace).max()).sum(axis=1) for kspace in kspaces]
    shift = round(np.angle(sum(power @ turn / power.sum() for power in powers)) * size / (2 * np.pi))
    return (size // 2 + (shift if abs(shift) > 2 else 0)) % size


def design_mask(
    images: Sequence[np.ndarray], lines: int = 64, phase_axis: int = 0, progress: Progress = silent
) -> np.ndarray:
    """A boolean (rows, cols) mask of `lines` whole lines along `phase_axis`, for centred k-space.

    `images` are fully sampled (rows, cols) or (coils, rows, cols). Real ones are given a smooth phase and noise first.
    """
    designer = Designer(images, phase_axis)
    return line_mask(designer.design(lines, progress=progress), designer.shape, phase_axis)
