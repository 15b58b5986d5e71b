"""The named masks of a design."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain, count
from typing import NamedTuple

import numpy as np

from mrfviewer.kspace.lines import scaled_lines
from mrfviewer.sampling.baselines import BASELINES
from mrfviewer.sampling.candidates import Candidates, Lines, Points
from mrfviewer.sampling.draft import Draft, History
from mrfviewer.sampling.problem import OWN

MAX_NAME = 40
# The names of the masks that the user's are compared with.
_RESERVED = ("Fully sampled", "Designed", "Random", "Uniform", "Golden angle", *BASELINES, *Points.baselines)


class Grid(NamedTuple):
    """What a mask's indices count: which readouts, and in a matrix of what size."""

    noun: str
    matrix: tuple[int, ...]

    @classmethod
    def of(cls, candidates: Candidates) -> "Grid":
        return cls(candidates.noun, candidates.shape if isinstance(candidates, Points) else (candidates.size,))


@dataclass(eq=False)
class NamedMask:
    """One that has `frames` (frames, lines) differs from frame to frame, so only maps can judge it."""

    name: str
    grid: Grid
    history: History = field(default_factory=History)
    frames: np.ndarray | None = None

    @property
    def draft(self) -> Draft:
        return self.history.current

    def lines_for(self, rows: int, acceleration: float = 1) -> np.ndarray | None:
        """Boolean lines for a scan of `rows`, cut to its best part if it is slower than `acceleration`.

        None if it is empty, or not made of lines.
        """
        if self.frames is not None:
            return self.frames
        if self.grid.noun != Lines.noun or not self.draft.lines:
            return None
        (size,) = self.grid.matrix
        return scaled_lines(np.isin(np.arange(size), self.draft.lines[: round(size / acceleration)]), rows)


class NamedMasks:
    """Masks of other grids than the present one are kept, and come back with their images or kind of sampling."""

    def __init__(self, masks: Sequence[NamedMask] = (), selected: str = "") -> None:
        self.all = list(masks)
        self._grid = Grid(Lines.noun, (0,))
        self._selected = selected
        # Stands in until there are images.
        self._blank = NamedMask(OWN, self._grid)

    @property
    def editable(self) -> list[NamedMask]:
        return [mask for mask in self.all if mask.grid == self._grid and mask.frames is None]

    @property
    def present(self) -> list[NamedMask]:
        return self.editable + [mask for mask in self.all if mask.frames is not None]

    @property
    def current(self) -> NamedMask:
        """The one being edited."""
        masks = self.editable or [self._blank]
        return next((mask for mask in masks if mask.name == self._selected), masks[0])

    @property
    def selected(self) -> NamedMask:
        return next((mask for mask in self.present if mask.name == self._selected), self.current)

    def select(self, mask: NamedMask) -> None:
        self._selected = mask.name

    def use(self, candidates: Candidates) -> None:
        self._grid = Grid.of(candidates)
        if not self.editable:
            self.add(OWN)

    def add(self, name: str, draft: Draft | None = None, frames: np.ndarray | None = None) -> None:
        """The new mask is selected."""
        grid = self._grid if frames is None else Grid(Lines.noun, frames.shape[1:])
        mask = NamedMask("", grid, History(draft), frames)
        self.rename(mask, name)
        self.all.append(mask)

    def rename(self, mask: NamedMask, name: str) -> None:
        """A name that is taken gets a number."""
        name = " ".join(name.split())[: MAX_NAME - 4] or "Mask"
        rivals = self.present if mask.frames is None else self.all
        taken = {each.lower() for each in (*_RESERVED, *(other.name for other in rivals if other is not mask))}
        stem = re.sub(r" \d$", "", name)
        numbered = chain([name], (f"{stem} {number}" for number in count(2)))
        mask.name = next(each for each in numbered if each.lower() not in taken)
        self.select(mask)

    def remove(self, mask: NamedMask) -> None:
        self.all.remove(mask)
        if not self.editable and mask.frames is None:
            self.add(OWN)
