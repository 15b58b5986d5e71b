"""The Study workspace: fit a table of subjects, check them at a glance, and step through them."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PyQt6.QtCore import Qt, pyqtSignal
from PyQt6.QtGui import QImage, QPixmap
from PyQt6.QtWidgets import QScrollArea, QSplitter, QWidget

from mrfviewer.core.progress import Progress
from mrfviewer.gui.actions import Action
from mrfviewer.gui.dialogs import Table, button, choose_file, choose_folder
from mrfviewer.gui.host import Host
from mrfviewer.gui.jobs import Jobs
from mrfviewer.gui.theme import label
from mrfviewer.gui.widgets import column, make, row
from mrfviewer.gui.wording import in_window
from mrfviewer.mapping.methods import METHODS
from mrfviewer.regions.statistics import Statistics
from mrfviewer.render.text import quantity
from mrfviewer.results.maps import NOT_DETERMINED
from mrfviewer.study.table import Study, Subject, read_study

if TYPE_CHECKING:
    from mrfviewer.study.subject import Outcome, Plan

_HINT = (
    "Open or drop a table with the columns subject, series and pre, and optionally group, day, mask, regions, "
    "contrast_ppm and haematocrit."
)
_NO_SHEET = "The contact sheet appears here."
_STATES = {"fitted": "fitted", "kept": "up to date", "failed": "failed"}


class StudyPanel(QWidget):
    status = pyqtSignal(str)
    gestures = (("Double-click", "Open the subject in Maps"),)

    def __init__(self, jobs: Jobs) -> None:
        super().__init__()
        self._jobs = jobs
        self.subjects: tuple[Subject, ...] = ()
        self.outcomes: dict[str, Outcome] = {}
        self.plan: Plan | None = None
        # One that the user chose, in place of the plan's own.
        self._fingerprints: Path | None = None
        source_tip = "A protocol, dictionary or model for all. Vascular pairs need none."
        output_tip = "Where the maps, the tables and the contact sheet go."
        self.buttons = {
            "table": button("Open a table…", _HINT, self._choose_table),
            "source": button("Protocol…", source_tip, self._choose_source),
            "output": button("Output folder…", output_tip, self._choose_output),
            "run": button("Fit all", "Fit every subject that is missing or has changed.", self.run, "primary"),
        }
        self.about = label(_HINT, "muted", wrap=True)
        self.sheet = label(_NO_SHEET, "muted")
        self.sheet.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.table = Table(("Subject", "Group", "Day", "State", "Medians of the first region, or what went wrong"))
        self.table.activated.connect(lambda index: self.show_subject(index.row()))
        self.table.currentCellChanged.connect(self._describe)
        area = make(QScrollArea, widgetResizable=True)
        area.setWidget(self.sheet)
        splitter = QSplitter()
        splitter.addWidget(self.table)
        splitter.addWidget(area)
        splitter.setSizes([630, 705])
        top = row(*self.buttons.values(), self.about, growing=self.about)
        self.setLayout(column(top, splitter, growing=splitter))
        self._follow()

    def attach(self, window: Host) -> None:
        self._window = window
        window.maps.extra_actions = [Action("File", "-", print), *self._steps()]

    def menu_actions(self) -> list[Action]:
        keys = {"table": "Ctrl+O", "run": "Ctrl+Return"}
        return [
            Action("File", each.text(), each.click, keys.get(key, ""), each.toolTip())
            for key, each in self.buttons.items()
        ] + self._steps()

    def open(self, paths: list[Path]) -> None:
        sources = [path for path in paths if path.suffix.lower() in (".toml", ".npz", ".mat")]
        if sources:
            self._fingerprints = sources[-1]
            self._use(self.plan)
        if tables := [path for path in paths if path not in sources]:
            self._open_table(tables[-1], source_is_chosen=bool(sources) or not self.plan)

    def run(self) -> None:
        subjects = self.subjects
        if not (subjects and (plan := self.plan)):
            return

        def work(progress: Progress) -> Iterator["Outcome"]:
            progress("Preparing", 0)
            from mrfviewer.study.batch import batch

            yield from batch(subjects, plan, progress)

        self.outcomes = {}
        self.sheet.setText(_NO_SHEET)
        self._jobs.long.submit("study", work, self._show_outcome, self._finish)
        self._follow()

    def show_subject(self, index: int) -> None:
        if not 0 <= index < len(self.subjects):
            self.status.emit("There is no further subject.")
            return
        subject = self.subjects[index]
        assert self.plan
        self.table.selectRow(index)
        news = f"{subject.label}: subject {index + 1} of {len(self.subjects)}. ] is the next, [ the one before."

        def shown() -> None:
            self.table.selectRow(index)
            self.status.emit(news)

        request = partial(self.plan.request_for, subject)
        self._window.show_workspace("Maps").files.open_subject(request, subject.regions, shown)

    def _steps(self) -> list[Action]:
        def step(rows: int) -> None:
            self.show_subject(self.table.currentRow() + rows)

        return [
            Action("File", "Next subject", partial(step, 1), "]", "Keeps the view."),
            Action("File", "Previous subject", partial(step, -1), "[", "Keeps the view."),
        ]

    def _open_table(self, path: Path, source_is_chosen: bool) -> None:
        """A study that was made before keeps its own source, unless one is chosen for it."""

        def work(_: Progress) -> tuple[Study, "Plan", bool]:
            from mrfviewer.study.stored_plan import output_of, plan_in
            from mrfviewer.study.subject import Plan

            output = output_of(path) or path.parent / "derivatives" / "mrfviewer"
            plan = plan_in(output) or Plan(output)
            return read_study(path), plan, not source_is_chosen and bool(plan_in(plan.output))

        self._jobs.quick.submit("study table", work, lambda found: self._show_study(*found))

    def _choose_table(self) -> None:
        if path := choose_file(self, "The study's table", "Tables (*.csv *.tsv *.txt)"):
            self.open([path])

    def _choose_source(self) -> None:
        if path := choose_file(self, "Protocol, dictionary or model", "Fingerprints (*.toml *.npz *.mat)"):
            self.open([path])

    def _choose_output(self) -> None:
        """A folder that holds a study keeps the settings that it was made with."""
        from mrfviewer.study.stored_plan import plan_in

        if self.plan and (folder := choose_folder(self, "The output folder")):
            self._use(plan_in(folder) or replace(self.plan, output=folder))

    def _use(self, plan: "Plan | None") -> None:
        if plan and self._fingerprints:
            plan = replace(plan, fingerprints=self._fingerprints, sequence="", layout=None)
        self.plan = plan
        self._follow()

    def _show_study(self, study: Study, plan: "Plan", keeps_source: bool) -> None:
        self._jobs.long.cancel("study")
        if keeps_source:
            self._fingerprints = None
        self.subjects = study.subjects
        self.outcomes = {}
        self.sheet.setText(_NO_SHEET)
        self._use(plan)
        if study.ignored_columns:
            self.status.emit(f"Columns that are not used: {', '.join(study.ignored_columns)}.")

    def _show_outcome(self, outcome: "Outcome") -> None:
        self.outcomes[outcome.subject.prefix] = outcome
        self._follow()

    def _finish(self, message: str | None) -> None:
        from mrfviewer.study.summaries.contact_sheets import CONTACT_SHEET

        self._follow()
        if message:
            self._jobs.long.failed.emit(message)
        elif self.plan and self.subjects and len(self.outcomes) == len(self.subjects):
            failed = sum(outcome.status == "failed" for outcome in self.outcomes.values())
            self.sheet.setPixmap(QPixmap.fromImage(QImage(str(self.plan.output / CONTACT_SHEET))))
            self.status.emit(f"{len(self.subjects) - failed} done, {failed} failed. Double-click a subject to read it.")

    def _cells(self, subject: Subject) -> list[str]:
        if not (outcome := self.outcomes.get(subject.prefix)):
            return [subject.name, subject.group, subject.day, "waiting", subject.problem]
        first = [each for each in outcome.statistics if each.label == outcome.statistics[0].label]
        medians = " · ".join(f"{each.parameter} {_median_text(each)}" for each in first)
        result = outcome.failure.worded(in_window) if outcome.failure else " ".join(outcome.warnings) or medians
        return [subject.name, subject.group, subject.day, _STATES[outcome.status], result]

    def _describe(self, index: int) -> None:
        if 0 <= index < len(self.subjects):
            self.status.emit(self._cells(self.subjects[index])[-1])

    def _follow(self) -> None:
        self.table.fill([self._cells(subject) for subject in self.subjects])
        for name in ("run", "output"):
            self.buttons[name].setEnabled(bool(self.plan))
        if plan := self.plan:
            source = plan.fingerprints.name if plan.fingerprints else plan.sequence or "the scans' own protocol"
            method = METHODS[plan.method].title
            self.about.setText(f"{len(self.subjects)} scans, by {method} with {source}, to {plan.output}")


def _median_text(statistic: Statistics) -> str:
    return "not determined" if statistic.verdict == NOT_DETERMINED else quantity(statistic.median, statistic.unit)
