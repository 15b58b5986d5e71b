"""Design of radial spokes and spiral interleaves."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import partial

import numpy as np

from mrfviewer.core.parallel import one_blas_thread
from mrfviewer.kspace.coils import merged
from mrfviewer.kspace.column_model import ColumnPosterior
from mrfviewer.kspace.phase import smooth_phase
from mrfviewer.kspace.shot_model import ShotPrior
from mrfviewer.sampling.candidates import GOLDEN_SHARE, Interleaves, Shots, Spokes
from mrfviewer.sampling.images import rescanned
from mrfviewer.sampling.loop import Attempt, DesignLoop

_RESCANS = 12


class ShotDesigner(DesignLoop):
    """One shot at a time leaves uneven gaps, so most strategies choose the order within an evenly graded set."""

    candidates: Shots
    # Turning a set changes its error by about this much, differently in each image.
    margin = 0.01

    def _learn(self) -> None:
        images = [merged(image) for image in self._images]
        self.roughness = float(np.mean([smooth_phase(image)[1] for image in images]))
        self._prior = ShotPrior(self.candidates.pattern(np.arange(self.size)), images, self._spectrum)

    def gains(self, chosen: Sequence[int]) -> np.ndarray:
        with one_blas_thread():
            return ColumnPosterior(self._prior, self.roughness, chosen).gains()

    def extend(self, chosen: Sequence[int], count: int) -> list[int]:
        with one_blas_thread():
            return self._grow(chosen, count, np.arange(self.size))

    def _attempts(self, budget: int, start: list[int]) -> list[Attempt]:
        steps, free = np.arange(budget), np.arange(self.size) / self.size
        sets = [steps / budget, steps * GOLDEN_SHARE, free, *self._graded(steps / budget)]
        return [partial(self._grow, start, budget, np.round(each * self.size).astype(int) % self.size) for each in sets]

    @abstractmethod
    def _graded(self, even: np.ndarray) -> list[np.ndarray]:
        """More sets of angles to try, as shares of the period, given the evenly spread ones."""

    def _grow(self, start: Sequence[int], budget: int, favoured: np.ndarray) -> list[int]:
        posterior = ColumnPosterior(self._prior, self.roughness, start)
        allowed = np.isin(np.arange(self.size), favoured)
        while len(posterior.lines) < budget:
            posterior.add_best(allowed)
        return posterior.lines


class SpokeDesigner(ShotDesigner):
    kind = Spokes

    def _graded(self, even: np.ndarray) -> list[np.ndarray]:
        """Denser round one axis, as suits a long object; and between the even ones."""
        warps = [even + depth * np.sin(2 * np.pi * even) / (2 * np.pi) for depth in (-0.3, -0.15, 0.15, 0.3)]
        return [*warps, even + 0.5 / len(even)]


class InterleafDesigner(ShotDesigner):
    kind = Interleaves
    margin = 0.02

    def _judging_images(self) -> list[np.ndarray]:
        """A set's error varies by a tenth with where the echo falls between its turns, so a few images mislead."""
        return [rescanned(self._images[seed % len(self._images)], seed) for seed in range(_RESCANS)]

    def _graded(self, even: np.ndarray) -> list[np.ndarray]:
        """Under a smooth phase an interleaf stands for its opposite, so these sets keep clear of their opposites."""
        steps = np.arange(len(even))
        return [(even + np.round(steps * GOLDEN_SHARE % 1)) / 2, even + steps % 2 / (4 * len(even))]
