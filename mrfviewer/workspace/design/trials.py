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

    def use(self, masks: Sequence[NamedMask]) -> None:
        """The results of a mask that has changed are dropped."""
        self.own = {}
        self.notes = []
        for mask in masks:
            self._add(mask)
        self.masked = [result for result in self.masked if self._is_current(result.name, result.lines)]
        self.trials = [trial for trial in self.trials if self._is_current(trial.mask, trial.lines)]

    def _is_current(self, name: str, lines: np.ndarray) -> bool:
        cuts = (cut for cut in self.own.get(name, []) if cut.ndim == 1 or cut.shape == lines.shape)
        return name in MASKS or any((cut == lines).all() for cut in cuts)

    def _add(self, mask: NamedMask) -> None:
        rows = self._rows
        if (lines := mask.lines_for(rows)) is None:
            if mask.draft.lines:
                self.notes.append(f"{mask.name} is left out: maps are judged on masks of lines.")
        elif lines.shape[-1] != rows:
            self.notes.append(f"{mask.name} is left out: it is for {lines.shape[-1]} lines, and this scan has {rows}.")
        elif lines.ndim == 2 and self.scan and len(lines) != self.scan.frames:
            self.notes.append(f"{mask.name} is left out: it has {len(lines)} frames, and this scan {self.scan.frames}.")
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

    def _own_for(self, scan: FullScan) -> dict[str, list[np.ndarray]]:
        """The number of frames is known only once the scan has been read."""
        return {name: cuts for name, cuts in self.own.copy().items() if cuts[0].shape[:-1] in ((), (scan.frames,))}

    def compared(self, acceleration: float, progress: Progress) -> Iterator[Outcome]:
        yield (scan := self.full_scan(progress))
        own = {name: cuts[0] for name, cuts in self._own_for(scan).items()}
        yield from compare_masks(scan, acceleration, own, progress=progress)

    def swept(self, progress: Progress) -> Iterator[Outcome]:
        yield (scan := self.full_scan(progress))
        own = [(name, lines) for name, cuts in self._own_for(scan).items() for lines in cuts]
        yield from sweep(scan, own=own, done=list(self.trials), progress=progress)

    def take(self, outcome: Outcome) -> None:
        if isinstance(outcome, FullScan):
            self.scan = outcome
            return
        trial = Trial.of(outcome) if isinstance(outcome, MaskedMaps) else outcome
        if not self._is_current(trial.mask, trial.lines):
            return
        self.trials = [*(each for each in self.trials if each[:2] != trial[:2]), trial]
        if isinstance(outcome, MaskedMaps):
            self.masked.append(outcome)
