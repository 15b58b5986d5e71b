"""What a design's masks do to one scan's maps, gathered as the results arrive."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from mrfviewer.core.progress import Progress
from mrfviewer.mapping.case import Case
from mrfviewer.planning.acceleration import ACCELERATIONS, Trial, sweep
from mrfviewer.planning.full_scan import FullScan
from mrfviewer.planning.mask_maps import MASKS, MaskedMaps, compare_masks, holds_centre
from mrfviewer.workspace.design.masks import NamedMask

Outcome = FullScan | MaskedMaps | Trial


class MapsJudge:
    """`compared` and `swept` run in the background; what they yield is given to `take` on the window's thread."""

    def __init__(self, read_case: Callable[[], Case], phase_axis: int, rows: int) -> None:
        self._read_case = read_case
        self._phase_axis = phase_axis
        self._rows = rows
        self.scan: FullScan | None = None
        self.masked: list[MaskedMaps] = []
        self.trials: list[Trial] = []
        self.notes: list[str] = []
        # Each of the user's masks whole, and then any faster cuts of it.
        self.own: dict[str, list[np.ndarray]] = {}

    def use(self, masks: Sequence[NamedMask]) -> bool:
        """Whether the masks have changed. The results of one that has are dropped."""
        before = self.own
        self.own = {}
        self.notes = []
        for mask in masks:
            self._add(mask)
        kept = [name for name, cuts in self.own.items() if np.array_equal(cuts, before.get(name, []))]
        self.masked = [result for result in self.masked if result.name in (*MASKS, *kept)]
        self.trials = [trial for trial in self.trials if trial.mask in (*MASKS, *kept)]
        return len(kept) < max(len(before), len(self.own))

    def _add(self, mask: NamedMask) -> None:
        rows = self._rows
        if (lines := mask.lines_for(rows)) is None:
            if mask.draft.lines:
                self.notes.append(f"{mask.name} is left out: maps are judged on masks of lines.")
        elif lines.shape[-1] != rows:
            self.notes.append(f"{mask.name} is left out: it is for {lines.shape[-1]} lines, and this scan has {rows}.")
        elif not holds_centre(lines):
            self.notes.append(f"{mask.name} is left out: it misses the centre of k-space.")
        else:
            has_ranks = mask.frames is None and mask.draft.ranked
            cuts = [mask.lines_for(rows, each) for each in ACCELERATIONS if has_ranks and each > 1.1 / lines.mean()]
            self.own[mask.name] = [lines, *(cut for cut in cuts if cut is not None and holds_centre(cut))]
            scaled = f"Masks of {mask.grid.matrix[0]} lines are scaled to this scan's {rows}."
            if mask.grid.matrix != (rows,) and scaled not in self.notes:
                self.notes.append(scaled)

    def full_scan(self, progress: Progress) -> FullScan:
        return self.scan or FullScan(self._read_case(), self._phase_axis, progress)

    def compared(self, acceleration: float, progress: Progress) -> Iterator[Outcome]:
        own = {name: cuts[0] for name, cuts in self.own.items()}
        yield (scan := self.full_scan(progress))
        yield from compare_masks(scan, acceleration, own, progress=progress)

    def swept(self, progress: Progress) -> Iterator[Outcome]:
        own = [(name, lines) for name, cuts in self.own.items() for lines in cuts]
        yield (scan := self.full_scan(progress))
        yield from sweep(scan, own=own, done=list(self.trials), progress=progress)

    def take(self, outcome: Outcome) -> None:
        if isinstance(outcome, FullScan):
            self.scan = outcome
            return
        if isinstance(outcome, MaskedMaps):
            self.masked.append(outcome)
            outcome = Trial.of(outcome)
        self.trials = [*(trial for trial in self.trials if trial[:2] != outcome[:2]), outcome]
