"""Keeps the pictures and the test results in step with the mask, most urgent first."""

from collections.abc import Callable, Iterator
from functools import partial

from PyQt6.QtCore import QTimer
from PyQt6.QtWidgets import QGridLayout, QStackedWidget, QWidget

from mrfviewer.core.progress import Progress
from mrfviewer.gui.design.gallery import COLOURS, UNCERTAINTY, Gallery
from mrfviewer.gui.design.mask_view import MaskView
from mrfviewer.gui.design.plane_view import PlaneView
from mrfviewer.gui.design.results import Results
from mrfviewer.gui.design.session import Session
from mrfviewer.gui.jobs import Lane
from mrfviewer.kspace.coils import combined
from mrfviewer.sampling.candidates import Lines

# Jobs yield the calls that show their results, which then run on the window's thread.
Updates = Iterator[Callable[[], None]]
_SETTLE_MS = 250


class Display(QWidget):
    def __init__(self, lane: Lane) -> None:
        super().__init__()
        self.gallery, self.results = Gallery(), Results()
        self.canvases = MaskView(), PlaneView()
        self.mask_view: MaskView | PlaneView = self.canvases[0]
        self._stack = QStackedWidget()
        for canvas in self.canvases:
            self._stack.addWidget(canvas)
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.addWidget(self._stack, 0, 0, 2, 1)
        grid.addWidget(self.gallery, 0, 1)
        grid.addWidget(self.results, 1, 1)
        grid.setColumnStretch(0, 1)
        grid.setColumnStretch(1, 3)
        self._lane = lane
        self._wanted: tuple[Session, tuple[int, ...], int] | None = None
        self._drawing = False
        self._settle = QTimer(self)
        self._settle.setSingleShot(True)
        self._settle.setInterval(_SETTLE_MS)
        self._settle.timeout.connect(self._study)
        self.gallery.changed.connect(lambda: self.refresh(*self._wanted) if self._wanted else None)

    def show_session(self, session: Session, index: int) -> None:
        """Set the views up for new images, or for a new kind of candidate."""
        rows, plane = self.canvases
        candidates, kspace = session.candidates, combined(session.comparison.kspaces[index])
        if isinstance(candidates, Lines):
            self.mask_view = rows
            rows.show_kspace(kspace.swapaxes(0, session.phase_axis))
        else:
            self.mask_view = plane
            plane.show_kspace(kspace, candidates)
        self._stack.setCurrentWidget(self.mask_view)
        self.rest()
        self._lane.cancel("design-draw")
        for column in range(len(COLOURS)):
            self.gallery.show_picture(column, None)
        self.gallery.offer(list(candidates.baselines))
        self.gallery.frame(session.comparison.references[index])
        self.results.plot.setLabel("bottom", candidates.noun.capitalize())

    def refresh(self, session: Session, lines: tuple[int, ...], index: int) -> None:
        if not self._wanted or self._wanted[0] is not session:
            self._drawing = False
        self._wanted = session, lines, index
        self.pause()
        self.results.clear("Comparing on the test images…" if lines else "Paint a mask, or press Optimise.")
        # A picture under way is finished, not replaced: else a steady stroke would never show one.
        if not self._drawing:
            self._draw()

    def pause(self) -> None:
        """Free the lane of slow work, until the next `refresh`."""
        self._settle.stop()
        self._lane.cancel("design-study")

    def rest(self) -> None:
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
                self._settle.start()

        self._drawing = True
        self._lane.submit("design-draw", partial(self._live, *drawn), lambda show: show(), finished)

    def _live(self, session: Session, lines: tuple[int, ...], index: int, progress: Progress) -> Updates:
        if lines:
            yield partial(self.gallery.show_picture, 0, session.picture(session.mask(lines), index, warm=True))
        else:
            yield from (partial(self.gallery.show_picture, column, None) for column in range(len(COLOURS)))
        if (wanted := self._wanted) and wanted[1] == lines:
            yield partial(self.mask_view.show_gains, session.designer.gains(lines))

    def _study(self) -> None:
        if self._wanted and self._wanted[1]:
            uncertain = self.gallery.views.currentIndex() == UNCERTAINTY
            work = partial(self._settled, *self._wanted, self.gallery.baselines, uncertain)
            self._lane.submit("design-study", work, lambda show: show())

    def _settled(
        self,
        session: Session,
        lines: tuple[int, ...],
        index: int,
        names: list[str],
        uncertain: bool,
        progress: Progress,
    ) -> Updates:
        masks = [session.mask(lines), *(session.baseline_mask(name, len(lines)) for name in names)]
        for column, mask in enumerate(masks):
            yield partial(self.gallery.show_picture, column, session.picture(mask, index))
        for column, mask in enumerate(masks if uncertain else []):
            yield partial(self.gallery.show_map, column, session.uncertainty(mask, index, progress))
        scores = []
        for score in session.scores(lines, progress):
            scores.append(score)
            yield partial(self.results.show_progress, len(scores), 1 + len(session.candidates.baselines))
        yield partial(self.results.show_scores, scores)
        for point in session.curves(lines, names, progress):
            yield partial(self.results.add_budget, point)
