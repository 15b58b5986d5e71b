"""The chosen subject's days side by side, and their change."""

from functools import partial
from typing import TYPE_CHECKING

from PyQt6.QtWidgets import QWidget

from mrfviewer.core.progress import Progress
from mrfviewer.gui.study.carrier import Carrier
from mrfviewer.gui.study.controller import StudyController
from mrfviewer.gui.widgets import column
from mrfviewer.regions.labels import Regions
from mrfviewer.render.view import View
from mrfviewer.study.subject import Outcome

if TYPE_CHECKING:
    from mrfviewer.gui.compare.panel import ComparePanel
    from mrfviewer.study.change.days import Day


class DaysView(QWidget):
    """Maps are read only while it is shown."""

    def __init__(self, controller: StudyController, carrier: Carrier) -> None:
        super().__init__()
        self._controller = controller
        self._carrier = carrier
        self.panel: ComparePanel | None = None
        self._shown: dict[str, Outcome] = {}
        self._keys: dict[Day, str] = {}
        for signal in (controller.results_changed, controller.selection_changed):
            signal.connect(self._follow)

    def showEvent(self, event: object) -> None:
        if not self.panel:
            from mrfviewer.gui.compare.panel import ComparePanel

            self.panel = ComparePanel(self._controller.jobs)
            self.panel.status.connect(self._controller.status)
            self.panel.carried.connect(self._keep_carried)
            self.setLayout(column(self.panel, margins=(0, 0, 0, 0)))
        self._follow()

    def _follow(self) -> None:
        controller = self._controller
        study = controller.study
        subject = controller.subject
        if not (self.isVisible() and self.panel and study and subject):
            return
        keys = study.days_of(subject.name)
        outcomes = {key: outcome for key in keys if (outcome := controller.outcomes.get(key)) and outcome.files}
        if list(map(id, outcomes.values())) == list(map(id, self._shown.values())):
            return
        if not outcomes.keys() & self._shown.keys():
            # Another subject's maps must not stay on the screen meanwhile.
            self.panel.show_days([])
        if controller.running and not controller.outcomes.keys() >= set(keys):
            return
        self._shown = outcomes
        plan = study.plan

        def work(progress: Progress) -> "dict[Day, str]":
            from mrfviewer.study.carrying import day_of

            progress("Reading the days", 0)
            return {day_of(outcome, plan): key for key, outcome in outcomes.items()}

        view = View(orientation=subject.sides[0], quadruped=subject.sides[1])
        controller.jobs.long.submit(self, work, partial(self._show, view))

    def _show(self, view: View, keys: "dict[Day, str]") -> None:
        assert self.panel
        self._keys = keys
        self.panel.controller.look_like(view)
        self.panel.show_days(list(keys))

    def _keep_carried(self, day: "Day", regions: Regions) -> None:
        from mrfviewer.study.carrying import carried_from

        if self.panel and (comparison := self.panel.controller.comparison):
            earlier = comparison.question.earlier
            carried = carried_from(earlier, day, regions, comparison.alignments[day])
            self._carrier.keep(self._keys[earlier], self._keys[day], carried)
