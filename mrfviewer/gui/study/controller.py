"""The open study and the work on it. Widgets change it through here, and follow its signals."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from PyQt6.QtCore import QObject, pyqtSignal

from mrfviewer.core.errors import InputError
from mrfviewer.core.progress import Progress
from mrfviewer.gui.jobs import Jobs
from mrfviewer.gui.widgets import one_shot
from mrfviewer.gui.wording import in_window
from mrfviewer.study.opened import OpenStudy
from mrfviewer.study.subject import Outcome, Plan
from mrfviewer.study.summaries.over_time import (
    SCALED_BY_DOSE,
    WHOLE,
    Point,
    Quantity,
    courses,
    regions_in,
    safest_measure,
    units_in,
)
from mrfviewer.study.summaries.quality import Flag, doses_differ, flags_of
from mrfviewer.study.table import Subject
from mrfviewer.study.updating import Update, update

_JOB = "study"
# A large study's results are shown less often, so that showing them leaves time to make them.
_SHOW_MS = 150
_SHOW_MS_AN_EXAM = 1


class StudyController(QObject):
    """`outcomes` holds only what is up to date, by each exam's key."""

    # The study, its exams or its settings.
    study_changed = pyqtSignal()
    # The study is about to be changed, so work that is not saved yet has to be.
    changing = pyqtSignal()
    results_changed = pyqtSignal()
    selection_changed = pyqtSignal()
    # The tables and the contact sheets are written.
    finished = pyqtSignal()
    status = pyqtSignal(str)

    def __init__(self, jobs: Jobs, parent: QObject) -> None:
        super().__init__(parent)
        self.jobs = jobs
        self.study: OpenStudy | None = None
        self.outcomes: dict[str, Outcome] = {}
        self.selected = ""
        # Whether exams whose maps are missing are fitted, or left waiting.
        self.fitting = False
        self.running = False
        self.flags: dict[str, list[Flag]] = {}
        self.regions: list[str] = []
        self.units: dict[str, str] = {}
        self.quantity = Quantity("", "", "median")
        self.courses: dict[str, list[Point]] = {}
        self._chosen: dict[str, Any] = {}
        self._odd_doses: set[str] = set()
        self._plan: Plan | None = None
        self._subjects: dict[str, Subject] = {}
        self._renamed: list[Subject] = []
        self._show_soon = one_shot(self, self._summarise)

    @property
    def subject(self) -> Subject | None:
        return self.study.subjects.get(self.selected) if self.study else None

    @property
    def results(self) -> list[Outcome]:
        """In the study's order."""
        return [self.outcomes[key] for key in self._subjects if key in self.outcomes]

    @property
    def waiting(self) -> int:
        return len(self._subjects) - len(self.outcomes)

    def show(self, study: OpenStudy, fitting: bool) -> None:
        self.study = study
        self.fitting = fitting
        self.outcomes = {}
        self.selected = next(iter(study.subjects))
        self._chosen = {}
        self._subjects = {}
        self._renamed = []
        self._follow()
        self.selection_changed.emit()

    def select(self, key: str) -> None:
        if key != self.selected:
            self.selected = key
            self.selection_changed.emit()

    def key_of(self, outcome: Outcome) -> str:
        return next((key for key, each in self.outcomes.items() if each is outcome), self.selected)

    def has_odd_dose(self, outcome: Outcome) -> bool:
        return outcome.subject.prefix in self._odd_doses and self.quantity.parameter in SCALED_BY_DOSE

    def may_be_the_dose(self, earlier: Outcome, later: Outcome) -> bool:
        """Whether the change that is shown may owe more to the injection than to the region."""
        _, parameter, measure = self.quantity
        return measure == "median" and parameter in SCALED_BY_DOSE and doses_differ(earlier, later)

    def choose(self, **chosen: str) -> None:
        """The region, parameter or measure to show. Until one is chosen, it is the safest that there is."""
        if "region" in chosen:
            self._chosen.pop("measure", None)
        self._chosen |= chosen
        self._summarise()

    def change(self, edit: Callable[[OpenStudy], object], redone: tuple[str, ...] = ()) -> bool:
        """Whether it was made and saved. The exams that it changes, and those `redone`, are brought up to date."""
        assert self.study
        self.changing.emit()
        try:
            edit(self.study)
        except InputError as error:
            self.jobs.study.failed.emit(f"Not changed. {error.worded(in_window)}")
            self.study_changed.emit()
            return False
        self._follow(redone)
        return True

    def fit_all(self) -> None:
        """Files may have changed since they were looked at, so every exam is checked again."""
        if self.study:
            self.fitting = True
            self.outcomes = {}
            self._follow()

    def _follow(self, redone: tuple[str, ...] = ()) -> None:
        assert self.study
        earlier = self._subjects
        self._subjects = self.study.included
        same_plan = self._plan is not None and _essentials(self._plan) == _essentials(self.study.plan)
        self._plan = self.study.plan
        self.outcomes = {
            key: outcome
            for key, outcome in self.outcomes.items()
            if same_plan and key not in redone and outcome.subject == self._subjects.get(key)
        }
        prefixes = {subject.prefix for subject in self.study.subjects.values()}
        self._renamed = [each for each in (*self._renamed, *earlier.values()) if each.prefix not in prefixes]
        task = Update(self._subjects, self._plan, dict(self.outcomes), redone, tuple(self._renamed), self.fitting)
        self.running = True
        self.jobs.study.submit(_JOB, partial(self._work, task), self._arrive, self._end)
        self.study_changed.emit()
        self._summarise()

    @staticmethod
    def _work(task: Update, progress: Progress) -> Iterator[tuple[str, Outcome]]:
        progress("Preparing", 0)
        yield from update(task, progress)

    def _arrive(self, news: tuple[str, Outcome]) -> None:
        key, outcome = news
        self.outcomes[key] = outcome
        if not self._show_soon.isActive():
            self._show_soon.start(_SHOW_MS + _SHOW_MS_AN_EXAM * len(self._subjects))

    def _end(self, message: str | None) -> None:
        self.running = False
        # A study that is complete is kept so; one that was stopped waits for "Fit all".
        self.fitting = not self.waiting and (self.fitting or any(each.files for each in self.outcomes.values()))
        self._summarise()
        self.finished.emit()
        if message:
            self.jobs.study.failed.emit(message)

    def _summarise(self) -> None:
        assert self.study
        self._show_soon.stop()
        results = self.results
        by_prefix = flags_of(results)
        self.flags = {key: by_prefix[each.prefix] for key, each in self._subjects.items() if each.prefix in by_prefix}
        self._odd_doses = {prefix for prefix, flags in by_prefix.items() if any(each.kind == "dose" for each in flags)}
        self.regions = regions_in(results)
        self.units = units_in(results)
        region = self._chosen_among("region", self.regions)
        parameter = self._chosen_among("parameter", list(self.units))
        measure = self._chosen.get("measure") or safest_measure(results, region, parameter)
        measure = "median" if region == WHOLE else measure
        self.quantity = Quantity(region, parameter, measure)
        self.courses = courses(results, self.quantity)
        self.results_changed.emit()

    def _chosen_among(self, what: str, options: list[str]) -> str:
        return self._chosen[what] if self._chosen.get(what) in options else next(iter(options), "")


def _essentials(plan: Plan) -> object:
    return plan.output, plan.settings, plan.reference
