"""Masks beside the hand-made ones, under one reconstruction, over a set of test images."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from mrfviewer.core import parallel
from mrfviewer.core.progress import Progress, Steady, silent
from mrfviewer.kspace.fourier import to_image
from mrfviewer.kspace.measurement import Pattern
from mrfviewer.kspace.trajectory import Trajectory
from mrfviewer.sampling.candidates import Candidates
from mrfviewer.sampling.conditions import AS_GIVEN, Condition, Trial, conditions
from mrfviewer.sampling.files import StoredDesign
from mrfviewer.sampling.images import check_same_shape
from mrfviewer.sampling.scanner import Scanner

SEEDS = 3
HEADINGS = ("L2", "NRMSE %", "PSNR dB", "SSIM")
_DIGITS = (2, 2, 1, 3)
_WINDOW = 7
# Test images get other random phases than training images do.
_FIRST_SEED = 100


class Errors(NamedTuple):
    """Of a magnitude. `l2` is for a reference scaled to a peak of 1; `nrmse` is in % of the reference's norm."""

    l2: float
    nrmse: float
    psnr_db: float
    ssim: float


def errors(image: np.ndarray, reference: np.ndarray) -> Errors:
    peak = np.abs(reference).max()
    image = np.abs(image) / peak
    reference = np.abs(reference) / peak
    l2 = max(float(np.linalg.norm(image - reference)), 1e-12)
    psnr_db = 10 * np.log10(image.size / l2**2)
    return Errors(l2, float(100 * l2 / np.linalg.norm(reference)), float(psnr_db), _ssim(image, reference))


def _ssim(a: np.ndarray, b: np.ndarray) -> float:
    """Wang et al. 2004, over uniform 7×7 windows, for a range of 1."""
    inside = slice(_WINDOW // 2, -(_WINDOW // 2))
    moments = np.array([a, b, a * a + b * b, a * b], np.float32)
    mean_a, mean_b, squares, product = ndimage.uniform_filter(moments, _WINDOW, axes=(1, 2))[:, inside, inside]
    unbiased = _WINDOW**2 / (_WINDOW**2 - 1)
    energy = mean_a**2 + mean_b**2
    brightness = (2 * mean_a * mean_b + 0.01**2) / (energy + 0.01**2)
    structure = (2 * unbiased * (product - mean_a * mean_b) + 0.03**2) / (unbiased * (squares - energy) + 0.03**2)
    return float(np.mean(brightness * structure))


def point_spread(pattern: Pattern, phase_axis: int) -> np.ndarray:
    """The magnitude of a point's zero-filled image along the phase-encode axis, with a peak of 1."""
    image = pattern.adjoint(pattern.weighted.weights) if isinstance(pattern, Trajectory) else to_image(pattern)
    spread = np.abs(image).take(image.shape[1 - phase_axis] // 2, 1 - phase_axis)
    return spread / spread.max()


class MaskErrors(NamedTuple):
    """The mean over the test images and, for a random mask, its SD over seeds."""

    name: str
    mean: Errors
    sd: Errors | None = None

    def cells(self) -> list[str]:
        """Text under `HEADINGS`."""
        cells = [f"{value:.{digits}f}" for value, digits in zip(self.mean, _DIGITS, strict=True)]
        if self.sd:
            cells[0] += f" ± {self.sd.l2:.2f}"
        return cells


class Comparison:
    """Scores masks on fully sampled, complex test images, and remembers the baselines' scores.

    A score is a mean over the `scanner`'s conditions, or those of `only`, which the images take in turn.
    """

    def __init__(
        self,
        images: Sequence[np.ndarray],
        seeds: int = SEEDS,
        scanner: Scanner = AS_GIVEN,
        only: Sequence[Condition] = (),
    ) -> None:
        check_same_shape(images)
        self.shape = images[0].shape[-2:]
        self._seeds = seeds
        cases = only or conditions(scanner)
        self.trials = [
            Trial(images[index % len(images)], cases[index % len(cases)], scanner, _FIRST_SEED + index)
            for index in range(max(len(images), len(cases)))
        ]
        self._shown = [Trial(image, cases[0], scanner, _FIRST_SEED + index) for index, image in enumerate(images)]
        self._baselines: dict[tuple[str, int, Candidates], MaskErrors] = {}

    def prepare(self, progress: Progress) -> None:
        """Make `kspaces` and `references`, which otherwise wait for their first use."""
        parallel.run(lambda trial: trial.truth, self._shown, progress, "Preparing the test images")

    @property
    def kspaces(self) -> list[np.ndarray]:
        """Of each image, under the first condition's phase."""
        return [trial.truth[0] for trial in self._shown]

    @property
    def references(self) -> list[np.ndarray]:
        return [trial.truth[1] for trial in self._shown]

    def score(self, name: str, masks: Sequence[Pattern], progress: Progress = silent) -> MaskErrors:
        """`masks` is one mask, or several draws of a random one."""
        steady = Steady(progress, f"Testing: {name}")
        cases = [(mask, trial) for mask in masks for trial in self.trials]
        results = []
        for result in parallel.stream(lambda case: errors(*case[1].run(case[0], steady)), cases):
            results.append(result)
            steady.reach(len(results) / len(cases))
        means = np.reshape(results, (len(masks), len(self.trials), -1)).mean(axis=1)
        sd = Errors(*means.std(axis=0, ddof=1).tolist()) if len(masks) > 1 else None
        return MaskErrors(name, Errors(*means.mean(axis=0).tolist()), sd)

    def baseline(self, name: str, count: int, candidates: Candidates, progress: Progress = silent) -> MaskErrors:
        if (key := (name, count, candidates)) not in self._baselines:
            seeds = range(self._seeds if candidates.baselines[name] else 1)
            masks = [candidates.baseline(name, count, seed) for seed in seeds]
            self._baselines[key] = self.score(name, masks, progress)
        return self._baselines[key]

    def by_budget(
        self, designs: Sequence[tuple[str, StoredDesign]], progress: Progress = silent
    ) -> Iterator[tuple[int, Candidates, list[MaskErrors], list[MaskErrors]]]:
        """For each count and kind of candidate among the named `designs`: their errors, and the baselines'."""
        budgets: dict[tuple[int, Candidates], list[MaskErrors]] = {}
        for name, design in designs:
            own = budgets.setdefault((design.count, design.candidates), [])
            own.append(self.score(name, [design.pattern], progress))
        for (count, candidates), own in budgets.items():
            baselines = [self.baseline(name, count, candidates, progress) for name in candidates.baselines]
            yield count, candidates, own, baselines


def verdict(own: MaskErrors, baselines: Sequence[MaskErrors]) -> tuple[str, bool]:
    """A sentence on how a mask stands against the best baseline, and whether that baseline wins."""
    best = min(baselines, key=lambda score: score.mean.l2)
    change = 100 * (own.mean.l2 / best.mean.l2 - 1)
    if abs(change) < 0.5 or abs(own.mean.nrmse - best.mean.nrmse) < 0.005:
        return f"{own.name} ties with the best baseline, {best.name}.", False
    if change > 0:
        return f"{best.name} wins: {own.name} has {change:.0f} % more error.", True
    return f"{own.name} has {-change:.0f} % less error than the best baseline, {best.name}.", False
