"""Keeps the pictures and the test results in step with the masks, most urgent first."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from PyQt6.QtWidgets import QStackedWidget, QWidget

from mrfviewer.core.progress import Progress
from mrfviewer.gui.design.column import UNCERTAINTY, Column
from mrfviewer.gui.design.gallery import Gallery
from mrfviewer.gui.design.legend_plot import mask_colours
from mrfviewer.gui.design.mask_view import LineView, MaskView, PlaneView
from mrfviewer.gui.design.results import Results
from mrfviewer.gui.jobs import Lane
from mrfviewer.gui.widgets import flush_grid, one_shot
from mrfviewer.kspace.coils import combined
from mrfviewer.sampling.candidates import Lines
from mrfviewer.sampling.draft import Draft
from mrfviewer.sampling.problem import DesignProblem, Picture
from mrfviewer.workspace.design.judging import ImageJudge, Score
from mrfviewer.workspace.design.masks import NamedMasks

# Jobs yield the calls that show their results, which then run on the window's thread.
Updates = Iterator[Callable[[], None]]
_SETTLE_MS = 250


class _Shown(NamedTuple):
    """The masks by name, the one being edited, and the place of a test image."""

    judge: ImageJudge
    masks: dict[str, Draft]
    current: str
    image: int


class Display(QWidget):
    def __init__(self, lane: Lane) -> None:
        super().__init__()
        self.gallery = Gallery()
        self.results = Results()
        self.canvases = LineView(), PlaneView()
        self.mask_view: MaskView = self.canvases[0]
        self._stack = QStackedWidget()
        for canvas in self.canvases:
            self._stack.addWidget(canvas)
        grid = flush_grid(self)
        grid.addWidget(self._stack, 0, 0, 2, 1)
        grid.addWidget(self.gallery, 0, 1)
        grid.addWidget(self.results, 1, 1)
        grid.setColumnStretch(0, 1)
        grid.setColumnStretch(1, 4)
        self._lane = lane
        self._judge: ImageJudge | None = None
        self._wanted: _Shown | None = None
        self._drawing = False
        self._settle = one_shot(self, self._compare)
        self.gallery.changed.connect(lambda: self._refresh(self._wanted) if self._wanted else None)

    def show_problem(self, problem: DesignProblem, index: int) -> None:
        """Set the views up for new images, or for a new kind of candidate."""
        candidates = problem.candidates
        self._judge = ImageJudge(problem)
        self.mask_view = self.canvases[0 if isinstance(candidates, Lines) else 1]
        self.mask_view.show_kspace(combined(problem.comparison.kspaces[index]), candidates)
        self._stack.setCurrentWidget(self.mask_view)
        self.stop()
        self._lane.cancel("design-draw")
        for column in self.gallery.columns.values():
            column.show_picture(None)
        self.gallery.show_baseline("", None)
        self.gallery.offer(list(candidates.baselines))
        self.gallery.show_reference(problem.comparison.references[index], whole=True)
        self.results.name_readouts(candidates.noun)

    def refresh(self, masks: NamedMasks, image: int) -> None:
        if not self._judge:
            return
        drafts = {mask.name: mask.draft for mask in masks.editable}
        self.results.colours = mask_colours(list(drafts))
        self.gallery.show_masks(self.results.colours, masks.current.name)
        self.gallery.show_reference(self._judge.problem.comparison.references[image])
        self.mask_view.colour = self.results.colours[masks.current.name]
        self._refresh(_Shown(self._judge, drafts, masks.current.name, image))

    def _refresh(self, shown: _Shown) -> None:
        if not self._wanted or self._wanted.judge is not shown.judge:
            self._drawing = False
        self._wanted = shown
        self.pause()
        has_lines = bool(shown.masks[shown.current].lines)
        self.results.clear("Comparing on the test images…" if has_lines else "Paint a mask, or press Optimise.")
        if not has_lines:
            self.gallery.show_baseline("", None)
        # A picture under way is finished first. Were it restarted at each change, none would show during a stroke.
        if not self._drawing:
            self._draw()

    def pause(self) -> None:
        """Free the lane of slow work, until the next `refresh`."""
        self._settle.stop()
        self._lane.cancel("design-compare")

    def stop(self) -> None:
        """Start no more work, until the next `refresh`."""
        self._wanted = None
        self.pause()

    def _draw(self) -> None:
        if not (drawn := self._wanted):
            return

        def finished(message: str | None) -> None:
            self._drawing = False
            if self._wanted is not drawn:
                self._draw()
            elif message:
                self.results.clear(message)
            else:
                self._settle.start(_SETTLE_MS)

        self._drawing = True
        self._lane.submit("design-draw", partial(self._live, drawn), lambda show: show(), finished)

    def _live(self, shown: _Shown, progress: Progress) -> Updates:
        problem = shown.judge.problem
        lines = shown.masks[shown.current].lines
        picture = problem.picture(problem.candidates.pattern(lines), shown.image, warm=True) if lines else None
        yield partial(self._show_picture, shown.current, picture)
        if self._wanted is shown:
            yield partial(self.mask_view.show_gains, problem.designer.gains(lines))

    def _show_picture(self, name: str, picture: Picture | None) -> None:
        if column := self.gallery.columns.get(name):
            column.show_picture(picture)

    def _compare(self) -> None:
        if self._wanted:
            uncertain = self.gallery.views.value == UNCERTAINTY
            work = partial(
                self._settled, self._wanted, dict(self.gallery.columns), self.gallery.choice.value, uncertain
            )
            self._lane.submit("design-compare", work, lambda show: show())

    def _settled(
        self, shown: _Shown, columns: dict[str, Column], baseline: str | None, uncertain: bool, progress: Progress
    ) -> Updates:
        """Without a `baseline`, the best is shown."""
        judge = shown.judge
        candidates = judge.problem.candidates
        masks = {name: draft for name, draft in shown.masks.items() if draft.lines}
        for name, draft in masks.items():
            yield partial(columns[name].show_picture, judge.picture(draft.lines, shown.image))
        if shown.current not in masks:
            return
        count = len(masks[shown.current].lines)
        baselines: list[Score] = []
        for name in candidates.baselines:
            done = f"{len(baselines)} of {len(candidates.baselines)} baselines"
            yield partial(self.results.clear, f"Comparing on the test images: {done}…")
            baselines.append(judge.baseline(name, count, progress))
        baseline = baseline or min(baselines, key=lambda score: score.errors.mean.l2).errors.name
        pattern = candidates.baseline(baseline, count)
        yield partial(self.gallery.show_baseline, baseline, judge.problem.picture(pattern, shown.image))
        current_first = sorted(masks, key=lambda name: name != shown.current)
        own = [judge.score(name, masks[name].lines, progress) for name in current_first]
        yield partial(self.results.show_scores, own, baselines)
        if uncertain:
            patterns = {columns[name]: candidates.pattern(draft.lines) for name, draft in masks.items()}
            for column, each in (patterns | {self.gallery.baseline: pattern}).items():
                yield partial(column.show_map, judge.problem.uncertainty(each, shown.image, progress))
        for score in judge.curves(masks, baseline, count, progress):
            yield partial(self.results.add_point, score)
