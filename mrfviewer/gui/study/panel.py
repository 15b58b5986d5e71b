"""The Study workspace: its parts side by side, and the commands that involve several."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from PyQt6.QtCore import Qt, pyqtSignal
from PyQt6.QtWidgets import QSplitter, QStackedWidget, QTabBar, QWidget

from mrfviewer.core.progress import Progress
from mrfviewer.gui.actions import Action
from mrfviewer.gui.dialogs import button, choose_file, choose_folder
from mrfviewer.gui.host import Host
from mrfviewer.gui.jobs import Jobs
from mrfviewer.gui.recent import add_recent
from mrfviewer.gui.study.carrier import CARRY, CARRY_TIP, Carrier
from mrfviewer.gui.study.controller import StudyController
from mrfviewer.gui.study.course import CourseView
from mrfviewer.gui.study.days import DaysView
from mrfviewer.gui.study.exam_box import ExamBox
from mrfviewer.gui.study.grid import Grid
from mrfviewer.gui.study.header import Header, Welcome
from mrfviewer.gui.study.link import MapsLink
from mrfviewer.gui.study.maps_bar import MapsBar
from mrfviewer.gui.study.quality import QualityView, SheetView
from mrfviewer.gui.study.settings_box import SettingsBox
from mrfviewer.gui.widgets import column, make, row, scrolling
from mrfviewer.study.opened import OpenStudy
from mrfviewer.study.opening import moved, open_study, study_of
from mrfviewer.study.sources import Source
from mrfviewer.study.summaries.derivatives import write_tables

_FINGERPRINTS = ".toml", ".npz", ".mat"
_SIDEBAR = 304
_ROWS_IN_VIEW = 4
_FLUSH = 0, 0, 0, 0


class StudyPanel(QStackedWidget):
    status = pyqtSignal(str)
    gestures = (("Click", "Choose an exam"), ("Double-click, or click a point", "Open the exam in Maps"))

    def __init__(self, jobs: Jobs) -> None:
        super().__init__()
        self.controller = controller = StudyController(jobs, self)
        # One that was chosen before any study was open.
        self._fingerprints: Path | None = None
        self.header = Header(controller)
        self.grid = Grid(controller)
        self.course = CourseView(controller)
        self.quality = QualityView(controller)
        self.sheets = SheetView(controller)
        self.settings = SettingsBox(controller)
        self.exam = ExamBox(controller)
        self.carrier = Carrier(controller, self)
        self.days = DaysView(controller, self.carrier)
        self.buttons = {
            "run": button("Fit all", "Fit every exam that is missing or has changed.", controller.fit_all, "primary"),
            "export": button("Export the tables…", "Tidy tables, for R or a spreadsheet.", self._export),
            "open": button("Open in Maps", "See the exam's maps, and draw its regions.", self._open_selected),
            "carry": button(CARRY, CARRY_TIP, self._carry_selected),
        }
        self.header.add_buttons(self.buttons["run"], self.buttons["export"])
        self.views: dict[str, QWidget] = {
            "Over time": self.course,
            "Days side by side": self.days,
            "Quality": self.quality,
            "Contact sheets": self.sheets,
        }
        self.addWidget(Welcome(self._choose_folder, self._choose_table))
        self.addWidget(self._arranged())
        for part in (self.grid, self.course, self.quality):
            part.opened.connect(self.show_exam)
        controller.status.connect(self.status)
        controller.results_changed.connect(self._follow)
        controller.selection_changed.connect(self._follow)

    def _arranged(self) -> QWidget:
        self.tabs = make(QTabBar, drawBase=False, expanding=False, focusPolicy=Qt.FocusPolicy.TabFocus)
        pages = QStackedWidget()
        for name, view in self.views.items():
            self.tabs.addTab(name)
            pages.addWidget(view)
        self.tabs.currentChanged.connect(pages.setCurrentIndex)
        self.tabs.currentChanged.connect(self._share_height)
        lower = QWidget()
        top = row(self.tabs, self.grid.colour_key, growing=self.tabs, margins=_FLUSH)
        lower.setLayout(column(top, pages, growing=pages, margins=_FLUSH))
        self._splitter = make(QSplitter, orientation=Qt.Orientation.Vertical, childrenCollapsible=False)
        self._splitter.addWidget(self.grid)
        self._splitter.addWidget(lower)
        self._splitter.setStretchFactor(1, 1)
        sidebar = QWidget()
        rest = QWidget()
        parts = self.settings, self.exam, self.buttons["open"], self.buttons["carry"], rest
        sidebar.setLayout(column(*parts, growing=rest, margins=(10, 0, 10, 4)))
        middle = column(self.header, self._splitter, growing=self._splitter, margins=_FLUSH)
        whole = QWidget()
        whole.setLayout(row(scrolling(sidebar, _SIDEBAR), middle, growing=middle, margins=_FLUSH, spacing=0))
        return whole

    def attach(self, window: Host) -> None:
        self._window = window
        self.link = MapsLink(self.controller, window.maps)
        back = partial(window.show_workspace, "Study")
        self.bar = MapsBar(self.controller, self.link, self.carrier, self.step, back)
        window.maps.add_bar(self.bar)
        window.maps.extra_actions = [Action("File", "-", print), *self._steps()]

    def menu_actions(self) -> list[Action]:
        entry = partial(Action, "File")
        home_tip = "Where the study's outlines, settings, maps and tables are kept."
        return [
            entry("Open a folder…", self._choose_folder, "Ctrl+Shift+O", "MP3, BIDS, DICOM, ParaVision or NIfTI."),
            entry("Open a table…", self._choose_table, "Ctrl+O", "A row for each exam."),
            entry("Keep the study in…", self._choose_home, tip=home_tip),
            entry("Export the tables…", self._export, "Ctrl+T", self.buttons["export"].toolTip()),
            entry("-", print),
            *self._steps(),
            Action("Edit", "Part this exam from its subject", self._part, tip="For an exam of another subject."),
            Action("Fit", "Fit all", self.controller.fit_all, "Ctrl+Return", self.buttons["run"].toolTip()),
            Action("Fit", "Use a protocol, dictionary or model…", self._choose_fingerprints, tip="For all exams."),
            Action("Regions", CARRY, self._carry_selected, tip=CARRY_TIP),
        ]

    def open(self, paths: list[Path]) -> None:
        fingerprints = [path.absolute() for path in paths if path.suffix.lower() in _FINGERPRINTS]
        self._fingerprints = fingerprints[-1] if fingerprints else self._fingerprints
        if others := [path for path in paths if path.suffix.lower() not in _FINGERPRINTS]:
            self.open_source(others)
        elif self.controller.study:
            self.controller.change(self._use_fingerprints)

    def open_source(self, source: Source | list[Path]) -> None:
        def work(progress: Progress) -> OpenStudy:
            progress("Opening", 0)
            study = study_of(source) if isinstance(source, Source) else open_study(source, progress)
            if study.source.path.is_dir():
                study.save()
            return study

        self.controller.jobs.long.submit("open study", work, self._show_study)

    def show_exam(self, key: str) -> None:
        self.controller.select(key)
        self._window.show_workspace("Maps")
        if key != self.link.key:
            self.link.open(key)

    def step(self, exams: int) -> None:
        keys = list(self.controller.study.included) if self.controller.study else []
        current = self.link.key or self.controller.selected
        index = keys.index(current) + exams if current in keys else 0
        if 0 <= index < len(keys):
            self.show_exam(keys[index])
        else:
            self.status.emit("There is no further exam.")

    def _steps(self) -> list[Action]:
        return [
            Action("File", "Next exam", partial(self.step, 1), "]", "Keeps the view."),
            Action("File", "Previous exam", partial(self.step, -1), "[", "Keeps the view."),
        ]

    def _open_selected(self) -> None:
        self.show_exam(self.controller.selected)

    def _part(self) -> None:
        if self.controller.study:
            self.controller.change(lambda study: study.part_from_subject(self.controller.selected))

    def _carry_selected(self) -> None:
        self.carrier.carry(self.controller.selected)

    def _show_study(self, study: OpenStudy) -> None:
        """A folder is fitted at once. A table waits, since it may still need its protocol."""
        is_folder = study.source.path.is_dir()
        self.link.save()
        if self._fingerprints:
            study.plan = replace(study.plan, fingerprints=self._fingerprints, sequence="", layout=None)
            self._fingerprints = None
        add_recent([study.source.path])
        self.controller.show(study, fitting=is_folder)
        self.setCurrentIndex(1)
        self._share_height()
        self.grid.setFocus()

    def _share_height(self) -> None:
        """Pictures need the room, so beside them the grid shows one subject."""
        view = list(self.views.values())[self.tabs.currentIndex()]
        has_pictures = view in (self.days, self.sheets)
        # The comparison has a banner of its own.
        self.header.allow_banner(view is not self.days)
        height = self.grid.height_for(1 if has_pictures else _ROWS_IN_VIEW)
        self._splitter.setSizes([height, max(self._splitter.height() - height, 1)])
        self.grid.scrollTo(self.grid.currentIndex())

    def _use_fingerprints(self, study: OpenStudy) -> None:
        fingerprints = self._fingerprints
        self._fingerprints = None
        study.change_plan(replace(study.plan, fingerprints=fingerprints, sequence="", layout=None))

    def _choose_folder(self) -> None:
        if folder := choose_folder(self, "The study's folder"):
            self.open([folder])

    def _choose_table(self) -> None:
        if path := choose_file(self, "The study's table", "Tables and studies (*.csv *.tsv *.txt *.mrfs)"):
            self.open([path])

    def _choose_fingerprints(self) -> None:
        if path := choose_file(self, "Protocol, dictionary or model", "Fingerprints (*.toml *.npz *.mat)"):
            self.open([path])

    def _choose_home(self) -> None:
        if (study := self.controller.study) and (folder := choose_folder(self, "The folder to keep the study in")):
            self.link.save()
            self.controller.jobs.long.submit("open study", lambda _: moved(study, folder), self._show_study)

    def _export(self) -> None:
        controller = self.controller
        if controller.waiting or not controller.outcomes:
            self.status.emit("The tables can be exported once every exam is fitted.")
        elif folder := choose_folder(self, "The folder for the tables"):
            work = partial(write_tables, controller.results, folder)
            controller.jobs.quick.submit(object(), lambda _: work(), lambda _: self.status.emit(f"Wrote to {folder}."))

    def _follow(self) -> None:
        controller = self.controller
        failed = any(outcome.failure for outcome in controller.outcomes.values())
        self.buttons["run"].setVisible(bool(controller.waiting or failed) and not controller.running)
        self.buttons["export"].setEnabled(bool(controller.outcomes) and not controller.waiting)
        self.buttons["carry"].setEnabled(self.carrier.can_carry(controller.selected))
        count = len(controller.flags) + sum(bool(each.failure) for each in controller.outcomes.values())
        self.tabs.setTabText(list(self.views).index("Quality"), f"Quality ({count})" if count else "Quality")
