"""What a design's masks do to its test images. Results are remembered, so that editing one mask costs only that one."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mrfviewer.core.progress import Progress
from mrfviewer.io.tables import write_table
from mrfviewer.sampling.comparison import MaskErrors
from mrfviewer.sampling.draft import Draft
from mrfviewer.sampling.problem import DesignProblem, Picture

_BUDGET_STEPS = (0.5, 0.75, 1.0, 1.25, 1.5)
_REMEMBERED_PICTURES = 24


class Score(NamedTuple):
    """A mask's errors, and how many readouts it takes."""

    readouts: int
    errors: MaskErrors


class ImageJudge:
    def __init__(self, problem: DesignProblem) -> None:
        self.problem = problem
        self.picture = lru_cache(_REMEMBERED_PICTURES)(self._picture)
        self._errors: dict[int, MaskErrors] = {}

    def _picture(self, chosen: tuple[int, ...], index: int) -> Picture:
        return self.problem.picture(self.problem.candidates.pattern(chosen), index)

    def score(self, name: str, chosen: Sequence[int], progress: Progress) -> Score:
        if (key := hash(frozenset(chosen))) not in self._errors:
            pattern = self.problem.candidates.pattern(chosen)
            self._errors[key] = self.problem.comparison.score(name, [pattern], progress)
        return Score(len(chosen), self._errors[key]._replace(name=name))

    def baseline(self, name: str, count: int, progress: Progress) -> Score:
        return Score(count, self.problem.comparison.baseline(name, count, self.problem.candidates, progress))

    def curves(self, masks: Mapping[str, Draft], baseline: str, count: int, progress: Progress) -> Iterator[Score]:
        """Scores at budgets around `count`. A mask is cut short or continued by design, unless it has no ranks."""
        size = self.problem.candidates.size
        counts = sorted({int(np.clip(round(step * count), 1, size)) for step in _BUDGET_STEPS})
        for name, draft in masks.items():
            yield self.score(name, draft.lines, progress)
        for name, draft in masks.items():
            if draft.ranked:
                order = self.problem.designer.extend(draft.lines, max(counts[-1], len(draft.lines)), progress)
                yield from (self.score(name, order[:each], progress) for each in counts)
        yield from (self.baseline(baseline, each, progress) for each in counts)


def write_scores(path: Path, scores: Sequence[Score], noun: str) -> None:
    header = ("mask", noun, "l2", "nrmse_percent", "psnr_db", "ssim", "l2_sd_between_draws")
    rows = [(each.name, count, *each.mean, each.sd.l2 if each.sd else "") for count, each in scores]
    write_table(path, header, rows)
