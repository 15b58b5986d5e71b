"""The design loop that every kind of candidate shares (Seeger, Nickisch, Pohmann and Schölkopf 2010)."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from scipy import ndimage

from mrfviewer.core import parallel
from mrfviewer.core.errors import InputError
from mrfviewer.core.progress import Progress, Steady, paced, silent
from mrfviewer.kspace.coils import combined, merged
from mrfviewer.kspace.fourier import to_kspace
from mrfviewer.kspace.lines import check_budget
from mrfviewer.kspace.measurement import Pattern, intensity_scale, noise_level
from mrfviewer.kspace.phase import smooth_phase
from mrfviewer.sampling.baselines import CALIBRATION_LINES
from mrfviewer.sampling.candidates import Candidates
from mrfviewer.sampling.conditions import Trial, conditions, under_phase
from mrfviewer.sampling.design.information import InformationGain, ReadoutModel, planned_noise
from mrfviewer.sampling.images import as_scanned, check_same_shape, lacks_phase, padding
from mrfviewer.sampling.scanner import DEFAULT, Scanner

_JUDGING_IMAGES = 3
# The most reconstructions that judge one strategy.
_TRIALS = 12
_YARDSTICK_SEEDS = 6
# How much the mean over the conditions counts, beside the worst of them.
_MEAN_WEIGHT = 0.25
# The plain reconstruction only stands for other programs, so a design has to leave some room under it.
_HANDICAP = 1.02
# At this roughness, lines on opposite sides still fill each other's gaps, but no side is left empty.
_HEDGE = 0.05


def _unit_scale(image: np.ndarray) -> np.ndarray:
    return (image / intensity_scale(combined(image))).astype(np.complex64)


class Designer(ABC):
    """What training images, each (rows, cols) or (coils, rows, cols), say about the value of each candidate."""

    kind: type[Candidates]
    # The share by which a strategy must lower the training error to replace an earlier one.
    margin = 0.0
    # The baseline whose error is the unit in each condition.
    yardstick: str
    _model: ReadoutModel

    def __init__(
        self, images: Sequence[np.ndarray], phase_axis: int = 0, scanner: Scanner = DEFAULT, progress: Progress = silent
    ) -> None:
        if phase_axis not in (0, 1):
            raise InputError(f"The phase-encode axis must be 0 (rows) or 1 (columns), not {phase_axis}.")
        if isinstance(images, np.ndarray) and images.ndim == 2:
            images = [images]
        steady = Steady(progress, "Learning from the images")
        scanned = [as_scanned(image, f"Image {index + 1}", index) for index, image in enumerate(paced(images, steady))]
        check_same_shape(scanned)
        self.shape = scanned[0].shape[-2:]
        self.candidates = self.kind(self.shape, phase_axis)
        self.size = self.candidates.size
        self.scanner = scanner.given(any(map(lacks_phase, paced(images, steady))))
        self._conditions = conditions(self.scanner)
        self._padding = padding(paced(scanned, steady))
        self._images = [_unit_scale(image) for image in paced(scanned, steady)]
        with parallel.one_blas_thread():
            self._trials = self._judging_trials()
            # The model learns the scanner's phase; of an unknown one, the smooth end, which `_hedged` tempers.
            phase = "smooth" if self.scanner.phase == "unknown" else self.scanner.phase
            self._images = [
                under_phase(image, phase, self.scanner, seed) for seed, image in enumerate(paced(self._images, steady))
            ]
            self._learn(steady)

    def _judging_trials(self) -> list[list[Trial]]:
        """For each condition, its share of the judging images."""
        images = self._judging_images()
        each = min(max(_TRIALS // len(self._conditions), 1), len(images))
        return [
            [Trial(images[seed % len(images)], condition, self.scanner, seed) for seed in range(first, first + each)]
            for first, condition in zip(itertools.count(0, each), self._conditions)
        ]

    def _hedged(self, roughness: float) -> float:
        """The roughness to design for. One side of k-space is enough only if phase and reconstruction are known."""
        return max(roughness, _HEDGE) if len(self._conditions) > 1 else roughness

    def _calibration_width(self, most: float) -> int:
        """The width of the full centre that other programs need, if the budget allows `most`; 0 for this one."""
        return min(CALIBRATION_LINES, round(most)) if self.scanner.reconstruction == "any" else 0

    def _judging_images(self) -> list[np.ndarray]:
        """The images whose error picks a strategy."""
        return self._images[:: -(-len(self._images) // _JUDGING_IMAGES)]

    def _learn(self, progress: Progress) -> None:
        """Fit the Gaussian model to `_images`: here their phase's roughness, their noise and their smoothed power."""
        images = [merged(image) for image in paced(self._images, progress)]
        self.roughness = self._hedged(float(np.mean([smooth_phase(image)[1] for image in images])))
        self._noise = planned_noise(float(np.mean([noise_level(to_kspace(image)) for image in images])))
        power = np.mean([combined(to_kspace(image)) ** 2 for image in paced(self._images, progress)], axis=0)
        self._spectrum = np.exp(ndimage.gaussian_filter(np.log(power + 1e-8), 3))

    def gains(self, chosen: Sequence[int]) -> np.ndarray:
        """The information, in bits, that each free candidate would add to `chosen`; NaN at those."""
        with parallel.one_blas_thread():
            return InformationGain(self._model, chosen).gains()

    def extend(self, chosen: Sequence[int], count: int, progress: Progress = silent) -> list[int]:
        """`chosen`, followed by the best candidates to add until there are `count`. Quicker than a whole design."""
        with parallel.one_blas_thread():
            return self._grow(chosen, count, self._continuing(chosen), progress)

    @abstractmethod
    def _strategies(self, budget: int, start: Sequence[int]) -> Sequence[Any]:
        """The strategies to try, the most promising first."""

    @abstractmethod
    def _continuing(self, chosen: Sequence[int]) -> Any:
        """The strategy that suits adding to `chosen`."""

    @abstractmethod
    def _grow(self, start: Sequence[int], budget: int, strategy: Any, progress: Progress) -> list[int]: ...

    def design(self, budget: int, start: Sequence[int] = (), progress: Progress = silent) -> list[int]:
        """`budget` candidates in the order of choice, beginning with `start`; any first part is a smaller design."""
        return list(self.improvements(budget, start, progress))[-1]

    def improvements(self, budget: int, start: Sequence[int] = (), progress: Progress = silent) -> Iterator[list[int]]:
        """Ever better designs of the whole budget, so that the search can be stopped after any of them.

        The Gaussian model cannot tell how well the phase will be found, nor how far sparsity carries. So it
        designs under several strategies, and the training images' reconstruction error picks one: that which
        does best in the worst of the scanner's conditions.
        """
        noun = self.candidates.noun
        check_budget(budget, self.size, noun)
        start = list(dict.fromkeys(map(int, start)))
        if len(start) > budget:
            raise InputError(f"{len(start)} {noun} are to be kept, but the budget is only {budget}.")
        if not all(0 <= index < self.size for index in start):
            raise InputError(f"The {noun} to keep must have indices from 0 to {self.size - 1}.")

        steady = Steady(progress, "Designing the mask")
        units = self._units(int(budget), steady)
        handicaps = [_HANDICAP if each.reconstruction == "plain" else 1 for each in self._conditions]

        def judge(strategy: Any) -> tuple[float, list[int]]:
            chosen = self._grow(start, int(budget), strategy, steady)
            ratios = self._errors(self.candidates.pattern(chosen), steady) / units * handicaps
            return float(ratios.max() + _MEAN_WEIGHT * ratios.mean()), chosen

        strategies = self._strategies(int(budget), start)
        least = np.inf
        for done, (error, chosen) in enumerate(parallel.stream(judge, strategies), 1):
            if error < least:
                least = error * (1 - self.margin)
                yield chosen
            steady.reach(done / len(strategies))

    def _units(self, budget: int, progress: Progress) -> np.ndarray:
        """The yardstick's error in each condition, which makes easy and hard ones count alike."""
        if len(self._conditions) == 1:
            return np.ones(1)
        seeds = range(_YARDSTICK_SEEDS if self.candidates.baselines[self.yardstick] else 1)
        patterns = [self.candidates.baseline(self.yardstick, budget, seed) for seed in seeds]
        return np.mean(list(parallel.stream(partial(self._errors, progress=progress), patterns)), axis=0) + 1e-9

    def _errors(self, pattern: Pattern, progress: Progress) -> np.ndarray:
        """The training images' relative error in each condition."""

        def error(trial: Trial) -> float:
            image, truth = trial.run(pattern, progress)
            return float(np.linalg.norm(image - truth) / np.linalg.norm(truth))

        return np.array([np.mean([error(trial) for trial in trials]) for trials in self._trials])
