"""Sequential Bayesian design of a phase-encode mask."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from mrfviewer.core.progress import Progress, paced, silent
from mrfviewer.kspace.coils import combined
from mrfviewer.kspace.fourier import frequencies, to_kspace
from mrfviewer.kspace.lines import centre_out, line_mask
from mrfviewer.kspace.measurement import Measurement
from mrfviewer.kspace.phase import SMOOTH
from mrfviewer.kspace.reconstruction import most_probable
from mrfviewer.sampling.candidates import Lines
from mrfviewer.sampling.design.columns import ColumnModel
from mrfviewer.sampling.design.information import InformationGain
from mrfviewer.sampling.design.loop import Designer
from mrfviewer.sampling.scanner import DEFAULT, Scanner

_GUIDE_ROUNDS = 16
_GUIDE_ITERATIONS = 9
# The most of a small budget that goes to the calibration block.
_CALIBRATION_SHARE = 0.6
# Guidance and roughness, for a phase that may be smooth but cannot be relied on.
_HEDGES = ((0.0, 0.04), (0.05, 0.06), (0.0, 0.065), (0.1, 0.1), (0.0, 0.025), (0.03, 0.08), (0.05, 0.15))


class Strategy(NamedTuple):
    """Take `centre` central lines, then those of most gain from `low` to `high` lines off the centre.

    `guidance` favours the lines where reconstructions of the training images err more than predicted.
    `roughness` replaces the model's: the lower it is, the more a line stands for its mirror image.
    """

    centre: int
    low: float
    high: float
    guidance: float = 0.0
    roughness: float | None = None


class LineDesigner(Designer):
    """What training images say about the value of each phase-encode line."""

    kind = Lines
    yardstick = "Variable density"
    _model: ColumnModel

    def _learn(self, progress: Progress) -> None:
        columns = ColumnModel([self._as_rows(image) for image in self._images], progress=progress)
        self._own_roughness = columns.roughness
        self.roughness = self._hedged(columns.roughness)
        self._model = columns.with_roughness(self.roughness)
        self._kspaces = [self._as_rows(to_kspace(image)) for image in paced(self._judging_images(), progress)]
        self.centre = _echo_centre([combined(kspace) for kspace in self._kspaces])

    def _as_rows(self, array: np.ndarray) -> np.ndarray:
        return array.swapaxes(-2, self.candidates.phase_axis - 2)

    def _continuing(self, chosen: Sequence[int]) -> Strategy:
        centre = max(self._centre_block(self.size), self._calibration_width(self.size / 8))
        return self._to_side_of(chosen, Strategy(centre, -centre / 2 if self.roughness < SMOOTH else -np.inf, np.inf))

    def _centre_block(self, budget: int) -> int:
        return min(max(self.size // 20, 8), (budget + 1) // 2)

    def _to_side_of(self, lines: Sequence[int], strategy: Strategy) -> Strategy:
        """`strategy`, which favours the upper side of k-space, or its mirror image if `lines` favour the lower."""
        if sum(line - self.centre for line in lines) < -self.size / 4:
            return strategy._replace(low=-strategy.high, high=-strategy.low)
        return strategy

    def _strategies(self, budget: int, start: Sequence[int]) -> list[Strategy]:
        strategies = self._for_this_phase(budget, start)
        if self._model.views == 1 and self._own_roughness < self.roughness:
            centre = round(3 / 8 * min(budget, self.size / 4))
            hedges = [Strategy(centre, -np.inf, np.inf, *hedge) for hedge in _HEDGES]
            strategies = [*hedges, Strategy(centre, -budget, budget, 0.1), Strategy(centre, -budget / 2, budget / 2)]
        block = self._calibration_width(_CALIBRATION_SHARE * budget)
        return list(dict.fromkeys(each._replace(centre=max(each.centre, block)) for each in strategies))

    def _for_this_phase(self, budget: int, start: Sequence[int]) -> list[Strategy]:
        centre = self._centre_block(budget)
        wide = min(round(1.4 * centre), budget)
        if self._model.views > 1:
            # Coils fill small gaps, so lines can spread further, round a centre that is just enough to calibrate.
            least = min(max(self.size // 30, 8), (budget + 1) // 2)
            half = self._to_side_of(start, Strategy(wide, -wide / 2, np.inf, guidance=0.4))
            return [
                Strategy(least, -3 * budget, 3 * budget, guidance=0.4),
                Strategy(least, -2 * budget, 2 * budget, guidance=0.25),
                Strategy(wide, -1.5 * budget, 1.5 * budget, guidance=0.3),
                half if self.roughness < SMOOTH else Strategy(wide, -budget, budget),
                Strategy(centre, -budget / 2, budget / 2),
            ]
        if self.roughness < SMOOTH:
            # Lines on opposite sides fill each other's gaps only if the next scan's echo peaks where these did.
            return [
                self._to_side_of(start, Strategy(centre, -centre / 2, np.inf, guidance=0.3)),
                self._to_side_of(start, Strategy(centre + 2, -centre / 2 - 1, np.inf, guidance=0.8)),
                self._to_side_of(start, Strategy(wide, -wide / 2, np.inf, guidance=0.5)),
                self._to_side_of(start, Strategy(centre, -centre / 2, np.inf)),
                self._to_side_of(start, Strategy(centre, -budget / 8, 7 * budget / 8)),
                Strategy(centre, -budget / 2, budget / 2),
            ]
        reaches = [(0.5, 0.5), (0.25, 0.75), (0.75, 0.25), (1, 1), (0.25, 1.2), (1.2, 0.25)]
        return [
            Strategy(wide, -1.5 * budget, 1.5 * budget, guidance=0.3),
            *(Strategy(wide, -low * budget, high * budget) for low, high in reaches),
        ]

    def _grow(self, start: Sequence[int], budget: int, strategy: Strategy, progress: Progress) -> list[int]:
        model = self._model if strategy.roughness is None else self._model.with_roughness(strategy.roughness)
        gain = InformationGain(model, paced(start, progress))
        for line in paced(centre_out(self.size, self.centre)[: strategy.centre].tolist(), progress):
            if line not in gain.chosen and len(gain.chosen) < budget:
                gain.add(line)
        offsets = np.arange(self.size) - self.centre
        holds_data = ~self._as_rows(self._padding).all(axis=1)
        allowed = (offsets >= strategy.low) & (offsets < strategy.high) & holds_data
        images: list[np.ndarray | None] = [None] * len(self._kspaces)
        weights = np.ones(self.size)
        for step in paced(range(budget - len(gain.chosen)), progress):
            if strategy.guidance and step % max(budget // _GUIDE_ROUNDS, 1) == 0:
                weights = self._error_ratio(gain, allowed, images, progress) ** strategy.guidance
            gain.add_best(allowed, np.where(holds_data, weights, -1))
        return gain.chosen

    def _error_ratio(
        self, gain: InformationGain, allowed: np.ndarray, images: list[np.ndarray | None], progress: Progress
    ) -> np.ndarray:
        """The reconstructions' real error near each line over the model's variance. Updates `images`."""
        mask = line_mask(gain.chosen, self._kspaces[0].shape[-2:])
        error = np.zeros(self.size)
        for index, kspace in enumerate(paced(self._kspaces, progress)):
            data = Measurement(kspace, mask)
            images[index], seen = data.result(most_probable(data, images[index], _GUIDE_ITERATIONS, progress))
            error += np.square(combined(to_kspace(seen) - kspace)).sum(axis=1)
        free = (allowed & ~mask[:, 0]).astype(float)
        ratio, weight = ndimage.gaussian_filter1d([free * error / gain.variances(), free], 3)
        return ratio / (weight + 1e-9)


def _echo_centre(kspaces: Sequence[np.ndarray]) -> int:
    """The line where the echo peaks. A shift of a line or two is chance, and will differ in the next scan."""
    size = len(kspaces[0])
    turn = np.exp(2j * np.pi * frequencies(size) / size)
    powers = [np.square(np.abs(kspace) / np.abs(kspace).max()).sum(axis=1) for kspace in kspaces]
    shift = round(np.angle(sum(power @ turn / power.sum() for power in powers)) * size / (2 * np.pi))
    return (size // 2 + (shift if abs(shift) > 2 else 0)) % size


def design_mask(
    images: Sequence[np.ndarray],
    lines: int = 64,
    phase_axis: int = 0,
    progress: Progress = silent,
    scanner: Scanner = DEFAULT,
) -> np.ndarray:
    """A boolean (rows, cols) mask of `lines` whole lines along `phase_axis`, for centred k-space.

    `images` are fully sampled (rows, cols) or (coils, rows, cols). By default the mask suits any reconstruction,
    and the images' own phase or, if they are magnitudes, an unknown one; `scanner` says otherwise.
    """
    designer = LineDesigner(images, phase_axis, scanner, progress)
    return line_mask(designer.design(lines, progress=progress), designer.shape, phase_axis)
