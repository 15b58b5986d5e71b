"""The panel's images and every calculation on them. Nothing here touches a widget, so it runs on any lane."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mrfviewer.core.progress import Progress
from mrfviewer.io.slices import PLANES, Slices, load_slices
from mrfviewer.io.volumes import load_volume
from mrfviewer.kspace.measurement import Pattern, acquire
from mrfviewer.kspace.reconstruction import ITERATIONS, reconstruct
from mrfviewer.kspace.variational import infer
from mrfviewer.phantom.brain import anatomy_slices
from mrfviewer.sampling.comparison import Comparison, Score
from mrfviewer.sampling.images import check_same_shape
from mrfviewer.sampling.kinds import DESIGNERS
from mrfviewer.sampling.metrics import Errors, errors, point_spread
from mrfviewer.sampling.sources import gather

OWN = "Your mask"
_BUDGET_STEPS = (0.5, 0.75, 1.0, 1.25, 1.5)


@dataclass(frozen=True, eq=False)
class Picture:
    """What one mask does to one image. `image` and `error` are magnitudes, in % of the reference's peak."""

    image: np.ndarray
    error: np.ndarray
    errors: Errors
    spread: np.ndarray


@dataclass(frozen=True)
class Sources:
    """Without `training` files, the simulated head; without `test` files, other slices of the training ones.

    Without a `phase_axis`, the first file's own. `kind` is a key of `DESIGNERS`.
    """

    training: tuple[Path, ...] = ()
    test: tuple[Path, ...] = ()
    plane: str | None = None
    phase_axis: int | None = None
    kind: str = "lines"


def _anatomical_plane(sources: Sources, stack: Slices) -> str | None:
    """The plane of the first training `stack`, if its file says how the subject lay."""
    if not sources.training:
        return sources.plane or "axial"
    if not stack.is_volume or not (volume := load_volume(sources.training[0])).side_known:
        return None
    return sources.plane or dict(zip(volume.canonical().grid, PLANES, strict=True))[len(stack.values)]


class Session:
    def __init__(self, sources: Sources) -> None:
        self.sources = sources
        training, test = (
            [load_slices(path, sources.plane) for path in paths] for paths in (sources.training, sources.test)
        )
        training = training or [Slices("Simulated head", anatomy_slices(7, plane=sources.plane or "axial"))]
        self.has_planes = not sources.training or any(stack.is_volume for stack in training + test)
        self.plane = _anatomical_plane(sources, training[0])
        phase_axis = training[0].phase_axis if sources.phase_axis is None else sources.phase_axis
        self.names = [stack.name for stack in training + test]
        self.training, self.test = gather(training, "training"), gather(test or training, "test")
        check_same_shape(self.training.images + self.test.images)
        self.designer = DESIGNERS[sources.kind](self.training.images, phase_axis)
        self.candidates = self.designer.candidates
        self.comparison = Comparison(self.test.images)
        self.phase_axis, self.shape, self.size = phase_axis, self.designer.shape, self.designer.size
        self._last: dict[int, np.ndarray] = {}

    def mask(self, lines: Sequence[int]) -> Pattern:
        return self.candidates.pattern(lines)

    def picture(self, mask: Pattern, index: int, warm: bool = False) -> Picture:
        """A `warm` picture starts from the last warm one: quicker, and nearly the same."""
        start = self._last.get(index) if warm else None
        image = reconstruct(
            acquire(self.comparison.kspaces[index], mask), mask, start, ITERATIONS // (1 if start is None else 2)
        )
        if warm:
            self._last = {index: image}
        reference = self.comparison.references[index]
        image, reference = np.abs(image) * (100 / reference.max()), reference * (100 / reference.max())
        return Picture(image, np.abs(image - reference), errors(image, reference), point_spread(mask, self.phase_axis))

    def baseline_mask(self, name: str, count: int) -> Pattern:
        return self.candidates.baseline(name, count)

    def uncertainty(self, mask: Pattern, index: int, progress: Progress) -> np.ndarray:
        """The posterior SD, in % of the reference's peak."""
        sd = infer(acquire(self.comparison.kspaces[index], mask), mask, progress=progress).sd
        return sd * (100 / self.comparison.references[index].max())

    def scores(self, lines: Sequence[int], progress: Progress) -> Iterator[Score]:
        """The score of `lines`, and then of each baseline."""
        yield self.comparison.score(OWN, [self.mask(lines)], progress)
        for name in self.candidates.baselines:
            yield self.comparison.baseline(name, len(lines), self.candidates, progress)

    def curves(
        self, lines: Sequence[int], names: Sequence[str], progress: Progress
    ) -> Iterator[tuple[int, list[float]]]:
        """For some budgets, the NRMSE of `lines`, cut short or continued by design, and of the baselines."""
        counts = sorted({int(np.clip(round(step * len(lines)), 1, self.size)) for step in _BUDGET_STEPS})
        order = self.designer.extend(lines, counts[-1])
        for count in counts:
            scores = [self.comparison.score(OWN, [self.mask(order[:count])], progress)]
            scores += [self.comparison.baseline(name, count, self.candidates, progress) for name in names]
            yield count, [score.mean.nrmse for score in scores]
