"""A design problem: the training and test images in the user's files, and what masks do to them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mrfviewer.core.errors import InputError
from mrfviewer.core.progress import Progress, silent
from mrfviewer.io.raw.slices import PLANES, Slices, load_slices
from mrfviewer.io.volumes import load_volume
from mrfviewer.kspace.measurement import Pattern, acquire
from mrfviewer.kspace.reconstruction import ITERATIONS, reconstruct
from mrfviewer.kspace.variational import posterior_sd
from mrfviewer.phantom.brain import anatomy_slices
from mrfviewer.sampling.candidates import Candidates
from mrfviewer.sampling.comparison import Comparison, Errors, errors, point_spread
from mrfviewer.sampling.design.lines import LineDesigner
from mrfviewer.sampling.design.loop import Designer
from mrfviewer.sampling.design.points import PointDesigner
from mrfviewer.sampling.design.shots import InterleafDesigner, SpokeDesigner
from mrfviewer.sampling.images import Purpose, as_scanned, check_same_shape, lacks_phase, reduce_matrix, split
from mrfviewer.sampling.scanner import DEFAULT, Scanner
from mrfviewer.sampling.verdict import Jury, Verdict

DESIGNERS: dict[str, type[Designer]] = {
    "lines": LineDesigner,
    "points": PointDesigner,
    "radial": SpokeDesigner,
    "spiral": InterleafDesigner,
}
OWN = "Your mask"


@dataclass(frozen=True, eq=False)
class ImageSet:
    """Complex, fully sampled images of one size. `simulated` is whether any began as a magnitude."""

    images: list[np.ndarray]
    labels: list[str]
    simulated: bool
    bart_axes: tuple[int, ...]
    hashes: frozenset[int]

    def overlaps(self, other: "ImageSet") -> bool:
        return bool(self.hashes & other.hashes)


def gather(stacks: Sequence[Slices], role: Purpose, indices: Sequence[int] = (), size: int | None = None) -> ImageSet:
    """The slices `indices` of each stack or, without them, a spread of slices that the other role never gets."""
    chosen = [
        (reduce_matrix(stack.image(index), size), stack.label(index), 1000 * position + index)
        for position, stack in enumerate(stacks)
        for index in checked_indices(stack, indices) or split(stack.values)[role]
    ]
    images = [as_scanned(*each) for each in chosen]
    check_same_shape(images)
    return ImageSet(
        images,
        [label for _, label, _ in chosen],
        any(lacks_phase(image) for image, _, _ in chosen),
        () if size else stacks[0].bart_axes,
        frozenset(hash(image.tobytes()) for image, _, _ in chosen),
    )


@dataclass(frozen=True, eq=False)
class Sources:
    """Without `files`, the simulated head; without `test_files`, other slices of `files`. Each is read on first use.

    `kind` is a key of `DESIGNERS`. Without a `phase_axis`, the first file's own. `size` reduces the matrix.
    """

    files: Sequence[Path] = ()
    kind: str = "lines"
    plane: str | None = None
    phase_axis: int | None = None
    slices: Sequence[int] | None = None
    size: int | None = None
    is_kspace: bool | None = None
    coils: bool = False
    test_files: Sequence[Path] = ()
    scanner: Scanner = DEFAULT

    @cached_property
    def stacks(self) -> list[Slices]:
        """Those of `files`, and then those of `test_files`."""
        head = [] if self.files else [Slices("Simulated head", anatomy_slices(7, plane=self.plane or "axial"))]
        paths = [*self.files, *self.test_files]
        return head + [load_slices(path, self.plane, self.is_kspace, self.coils) for path in paths]

    @cached_property
    def training(self) -> ImageSet:
        return gather(self.stacks[: len(self.files) or 1], "training", self.slices or (), self.size)

    @cached_property
    def test(self) -> ImageSet:
        stacks = self.stacks[-len(self.test_files) :] if self.test_files else self.stacks
        return gather(stacks, "test", self.slices or (), self.size)

    def candidates(self, shape: tuple[int, ...]) -> Candidates:
        return DESIGNERS[self.kind].kind(shape, self._phase_axis())

    def designer(self, progress: Progress = silent) -> Designer:
        scanner = self.scanner.given(self.training.simulated)
        return DESIGNERS[self.kind](self.training.images, self._phase_axis(), scanner, progress)

    def jury(self) -> Jury:
        return Jury(self.test.images, self.test.simulated, self.scanner.given(self.training.simulated))

    def anatomical_plane(self) -> str | None:
        """The plane of the first stack, if its file says how the subject lay."""
        if not self.files:
            return self.plane or "axial"
        if not self.stacks[0].is_volume or not (volume := load_volume(self.files[0])).side_known:
            return None
        return self.plane or dict(zip(volume.canonical().grid, PLANES, strict=True))[len(self.stacks[0].values)]

    def _phase_axis(self) -> int:
        return self.stacks[0].phase_axis if self.phase_axis is None else self.phase_axis


def checked_indices(stack: Slices, indices: Sequence[int]) -> Sequence[int]:
    for index in indices:
        if not 0 <= index < len(stack.values):
            raise InputError(f"{stack.name} has {stack.item}s 0 to {len(stack.values) - 1}, not {index}.")
    return indices


class Picture(NamedTuple):
    """What one mask does to one image. `image` and `error` are magnitudes, in % of the reference's peak."""

    image: np.ndarray
    error: np.ndarray
    errors: Errors
    spread: np.ndarray


class DesignProblem:
    """Everything in `sources` read and learnt at once, so that many masks can be tried on it."""

    def __init__(self, sources: Sources, progress: Progress = silent) -> None:
        # The copy has read nothing, so that whole volumes are not kept for a few slices.
        self.sources = replace(sources)
        self.has_planes = not sources.files or any(stack.is_volume for stack in sources.stacks)
        self.plane = sources.anatomical_plane()
        self.names = [stack.name for stack in sources.stacks]
        self.training = sources.training
        self.test = sources.test
        self.scanner = sources.scanner.given(self.training.simulated)
        check_same_shape(self.training.images + self.test.images)
        self.designer = sources.designer(progress)
        self.candidates = self.designer.candidates
        self.comparison = Comparison(self.test.images, scanner=self.scanner)
        self._jury = sources.jury()
        # Made now, so that the window's thread need not wait for them.
        self.comparison.prepare(progress)
        self._last: dict[int, np.ndarray] = {}

    def picture(self, mask: Pattern, index: int, warm: bool = False) -> Picture:
        """Of test image `index`. A `warm` picture starts from the last warm one: quicker, and nearly the same."""
        start = self._last.get(index) if warm else None
        iterations = ITERATIONS if start is None else ITERATIONS // 2
        result = reconstruct(acquire(self.comparison.kspaces[index], mask), mask, start, iterations)
        if warm:
            self._last = {index: result}
        reference = self.comparison.references[index]
        image, reference = (np.abs(each) * (100 / reference.max()) for each in (result, reference))
        spread = point_spread(mask, self.candidates.phase_axis)
        return Picture(image, np.abs(image - reference), errors(image, reference), spread)

    def uncertainty(self, mask: Pattern, index: int, progress: Progress) -> np.ndarray:
        """The posterior SD, in % of the reference's peak."""
        sd = posterior_sd(acquire(self.comparison.kspaces[index], mask), mask, progress=progress)
        return sd * (100 / self.comparison.references[index].max())

    def verdict(self, lines: Sequence[int], progress: Progress = silent) -> Verdict:
        """How the mask of `lines`, or of other candidates, fares under every phase and reconstruction."""
        return self._jury.verdict(self.candidates.pattern(lines), len(lines), self.candidates, progress)
