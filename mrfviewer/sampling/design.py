"""Sequential Bayesian design of a phase-encode mask (Seeger, Nickisch, Pohmann and Schölkopf 2010)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from mrfviewer.core import parallel
from mrfviewer.core.errors import InputError
from mrfviewer.core.progress import Progress, silent
from mrfviewer.kspace.column_model import ColumnPosterior, ColumnPrior, training_columns
from mrfviewer.kspace.fourier import frequencies, to_kspace
from mrfviewer.kspace.lines import centre_out, check_budget, line_mask
from mrfviewer.kspace.measurement import intensity_scale
from mrfviewer.kspace.phase import SMOOTH
from mrfviewer.kspace.reconstruction import reconstruct
from mrfviewer.sampling.images import as_scanned, check_same_shape

_JUDGING_IMAGES = 3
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


class Designer:
    """What training images say about the value of each phase-encode line."""

    def __init__(self, images: Sequence[np.ndarray], phase_axis: int = 0) -> None:
        if phase_axis not in (0, 1):
            raise InputError(f"The phase-encode axis must be 0 (rows) or 1 (columns), not {phase_axis}.")
        if isinstance(images, np.ndarray) and images.ndim == 2:
            images = [images]
        scanned = [as_scanned(image, f"Image {index + 1}", index) for index, image in enumerate(images)]
        check_same_shape(scanned)
        scanned = [image.swapaxes(0, phase_axis) for image in scanned]
        self.phase_axis, self.shape, self.size = phase_axis, np.shape(images[0]), len(scanned[0])
        with parallel.one_blas_thread():
            self._prior = ColumnPrior(training_columns(scanned))
        self.roughness = self._prior.columns.roughness
        judging = scanned[:: -(-len(scanned) // _JUDGING_IMAGES)]
        judging = [image / intensity_scale(image) for image in judging]
        self._judging = [(to_kspace(image), np.abs(image)) for image in judging]
        self.centre = _echo_centre([kspace for kspace, _ in self._judging])

    def gains(self, lines: Sequence[int]) -> np.ndarray:
        """The information, in bits, that each free line would add to `lines`; NaN at those."""
        with parallel.one_blas_thread():
            return ColumnPosterior(self._prior, self.roughness, lines).gains()

    def extend(self, lines: Sequence[int], count: int) -> list[int]:
        """`lines`, followed by the best lines to add until there are `count`. Quicker than a whole design."""
        centre = self._centre_block(self.size)
        both_sides = Strategy(centre, -np.inf, np.inf, self.roughness)
        strategy = self._one_sided(lines, centre, centre / 2) if self.roughness < SMOOTH else both_sides
        with parallel.one_blas_thread():
            return self._grow(lines, count, strategy)

    def design(self, budget: int, start: Sequence[int] = (), progress: Progress = silent) -> list[int]:
        """`budget` lines in the order of choice, beginning with `start`; any first part is a smaller design.

        The Gaussian model cannot tell how well the phase will be found, nor how far sparsity carries. So it
        designs under several strategies, and the training images' reconstruction error picks one.
        """
        check_budget(budget, self.size)
        start = list(dict.fromkeys(map(int, start)))
        if len(start) > budget:
            raise InputError(f"{len(start)} lines are to be kept, but the budget is only {budget}.")
        if not all(0 <= line < self.size for line in start):
            raise InputError(f"The lines to keep must have indices from 0 to {self.size - 1}.")

        def attempt(strategy: Strategy) -> tuple[float, list[int]]:
            lines = self._grow(start, int(budget), strategy)
            return self.training_error(lines), lines

        return min(parallel.run(attempt, self._strategies(budget, start), progress, "Designing the mask"))[1]

    def training_error(self, lines: Sequence[int]) -> float:
        mask = line_mask(lines, self._judging[0][0].shape)
        return sum(
            float(np.linalg.norm(np.abs(reconstruct(kspace, mask)) - truth) / np.linalg.norm(truth))
            for kspace, truth in self._judging
        )

    def _centre_block(self, budget: int) -> int:
        return min(max(self.size // 20, 8), (budget + 1) // 2)

    def _one_sided(self, lines: Sequence[int], centre: int, short: float, long: float = np.inf) -> Strategy:
        """Lines on the side that `lines` favour: two sides interleave only while the echo stays put."""
        lower = sum(line - self.centre for line in lines) < -self.size / 4
        return Strategy(centre, *((-long, short) if lower else (-short, long)), self.roughness)

    def _strategies(self, budget: int, start: Sequence[int]) -> list[Strategy]:
        centre = self._centre_block(budget)
        wide = min(round(1.4 * centre), budget)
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
            scores = posterior.gains() * trust
            posterior.add(int(np.nanargmax(scores - ~allowed * (np.nanmax(scores) + 1))))
        return posterior.lines

    def _surprise(self, posterior: ColumnPosterior, allowed: np.ndarray, images: list[np.ndarray | None]) -> np.ndarray:
        """The reconstructions' real error near each line over the model's variance. Updates `images`."""
        mask = line_mask(posterior.lines, self._judging[0][0].shape)
        error = np.zeros(self.size)
        for index, (kspace, _) in enumerate(self._judging):
            images[index] = image = reconstruct(kspace, mask, images[index], _GUIDE_ITERATIONS)
            error += np.square(np.abs(to_kspace(image) - kspace)).sum(axis=1)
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

    `images` are fully sampled (rows, cols) images. Real ones are given a smooth phase and noise first.
    """
    designer = Designer(images, phase_axis)
    return line_mask(designer.design(lines, progress=progress), designer.shape, phase_axis)
