"""Masks beside the hand-made ones, under one reconstruction, over a set of test images."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mrfviewer.core import parallel
from mrfviewer.core.progress import Progress, silent
from mrfviewer.kspace.coils import combined
from mrfviewer.kspace.fourier import to_kspace
from mrfviewer.kspace.measurement import Pattern, acquire
from mrfviewer.kspace.reconstruction import reconstruct
from mrfviewer.sampling.candidates import Candidates
from mrfviewer.sampling.images import check_same_shape
from mrfviewer.sampling.metrics import Errors, errors

SEEDS = 3
HEADINGS = ("L2", "NRMSE %", "PSNR dB", "SSIM")
_DIGITS = (2, 2, 1, 3)


@dataclass(frozen=True)
class Score:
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
    """Scores masks on fully sampled, complex test images, and remembers the baselines' scores."""

    def __init__(self, images: Sequence[np.ndarray], seeds: int = SEEDS) -> None:
        check_same_shape(images)
        self.references, self.shape, self._seeds = list(map(combined, images)), images[0].shape[-2:], seeds
        self.kspaces = [to_kspace(image) for image in images]
        self._baselines: dict[tuple[str, int, Candidates], Score] = {}

    def score(self, name: str, masks: Sequence[Pattern], progress: Progress = silent) -> Score:
        """`masks` is one mask, or several draws of a random one."""

        def judge(case: tuple[Pattern, int]) -> Errors:
            mask, index = case
            return errors(reconstruct(acquire(self.kspaces[index], mask), mask), self.references[index])

        cases = [(mask, index) for mask in masks for index in range(len(self.kspaces))]
        results = parallel.run(judge, cases, progress, f"Testing: {name}")
        means = np.reshape(results, (len(masks), len(self.kspaces), -1)).mean(axis=1)
        sd = Errors(*means.std(axis=0, ddof=1).tolist()) if len(masks) > 1 else None
        return Score(name, Errors(*means.mean(axis=0).tolist()), sd)

    def baseline(self, name: str, count: int, candidates: Candidates, progress: Progress = silent) -> Score:
        if (key := (name, count, candidates)) not in self._baselines:
            seeds = range(self._seeds if candidates.baselines[name] else 1)
            masks = [candidates.baseline(name, count, seed) for seed in seeds]
            self._baselines[key] = self.score(name, masks, progress)
        return self._baselines[key]


def verdict(own: Score, baselines: Sequence[Score]) -> tuple[str, bool]:
    """A sentence on how a mask stands against the best baseline, and whether that baseline wins."""
    best = min(baselines, key=lambda score: score.mean.l2)
    change = 100 * (own.mean.l2 / best.mean.l2 - 1)
    if abs(change) < 0.5 or abs(own.mean.nrmse - best.mean.nrmse) < 0.005:
        return f"{own.name} ties with the best baseline, {best.name}.", False
    if change > 0:
        return f"{best.name} wins: {own.name} has {change:.0f} % more error.", True
    return f"{own.name} has {-change:.0f} % less error than the best baseline, {best.name}.", False
