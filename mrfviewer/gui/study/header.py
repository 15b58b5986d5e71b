"""What the Study workspace says first: what is open, what is shown, and what needs a look."""

from collections.abc import Callable

from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QPushButton, QWidget

from mrfviewer.gui.dialogs import Combo, as_tip, button
from mrfviewer.gui.study.controller import StudyController
from mrfviewer.gui.study.wording import MEASURE_NAMES, counted, region_name
from mrfviewer.gui.theme import eliding_label, label
from mrfviewer.gui.widgets import column, row, set_or_hide
from mrfviewer.gui.wording import in_window
from mrfviewer.mapping.methods import METHODS
from mrfviewer.render.text import symbol
from mrfviewer.study.summaries.over_time import WHOLE

_MEASURE_TIP = "A ratio stays true when the injection differs between days. A median does not."
_LONGEST_FINDING = 420


class Welcome(QWidget):
    def __init__(self, choose_folder: Callable[[], None], choose_table: Callable[[], None]) -> None:
        super().__init__()
        lines = [
            label("Drop a study's folder here", "title"),
            label("An MP3 project, a BIDS dataset, or DICOM, ParaVision or NIfTI scans of several days.", "muted"),
            label("Its exams are found and fitted, and the scans themselves are never changed.", "muted"),
        ]
        buttons = row(
            button("Open a folder…", "Find the exams in it, and fit them.", choose_folder, "primary"),
            button("Open a table…", "A row for each exam, with the columns subject, series and pre.", choose_table),
            margins=(0, 12, 0, 0),
        )
        buttons.setAlignment(Qt.AlignmentFlag.AlignCenter)
        for line in lines:
            line.setAlignment(Qt.AlignmentFlag.AlignCenter)
        layout = column(*lines, buttons)
        layout.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.setLayout(layout)


class Header(QWidget):
    def __init__(self, controller: StudyController) -> None:
        super().__init__()
        self._controller = controller
        self._banner_allowed = True
        choose = controller.choose
        self.region = Combo({}, "The region to follow. It is the same by its name.", lambda name: choose(region=name))
        self.parameter = Combo({}, "The map to follow.", lambda name: choose(parameter=name))
        self.measure = Combo({}, _MEASURE_TIP, lambda name: choose(measure=name))
        for combo in (self.region, self.parameter, self.measure):
            combo.setSizeAdjustPolicy(Combo.SizeAdjustPolicy.AdjustToContents)
            combo.setMaximumWidth(200)
        self.about = eliding_label(Qt.TextElideMode.ElideMiddle)
        self.about.setProperty("role", "muted")
        self.banner = label(role="banner", wrap=True)
        parts = self.region, self.parameter, self.measure, self.about
        self._bar = row(*parts, growing=self.about, margins=(8, 6, 8, 0), spacing=8)
        self.setLayout(column(self._bar, self.banner, margins=(0, 0, 0, 0)))
        controller.results_changed.connect(self._follow)
        controller.selection_changed.connect(self._show_banner)

    def add_buttons(self, *buttons: QPushButton) -> None:
        for each in buttons:
            self._bar.addWidget(each)

    def allow_banner(self, allowed: bool) -> None:
        self._banner_allowed = allowed
        self._show_banner()

    def _follow(self) -> None:
        controller = self._controller
        region, parameter, measure = controller.quantity
        self.region.offer({name: region_name(name) for name in controller.regions})
        self.parameter.offer({name: symbol(name) for name in controller.units})
        self.measure.offer({"median": MEASURE_NAMES["median"]} if region == WHOLE else MEASURE_NAMES)
        for combo, value in ((self.region, region), (self.parameter, parameter), (self.measure, measure)):
            combo.select(value)
            combo.setEnabled(bool(parameter))
        self._describe()
        self._show_banner()

    def _describe(self) -> None:
        study = self._controller.study
        assert study
        plan = study.plan
        subjects = study.included.values()
        parts = [counted(len({each.name for each in subjects}), "subject"), counted(len(subjects), "exam")]
        if plan.fingerprints or plan.sequence:
            parts.append(plan.fingerprints.name if plan.fingerprints else plan.sequence)
        if plan.method != "gllim":
            parts.append(METHODS[plan.method].title)
        self.about.setText(" · ".join([*parts, f"saved in {study.home}"]))
        where = f"Outlines, settings, maps and tables are saved as you go, in {study.home}."
        self.about.setToolTip(as_tip(f"{where} File ▸ Keep the study in… moves them."))

    def _show_banner(self) -> None:
        """The chosen exam's trouble, or else its subject's, or else the study's first."""
        controller = self._controller
        study = controller.study
        assert study and controller.subject
        troubles = {key: " ".join(flag.text for flag in flags) for key, flags in controller.flags.items()}
        troubles |= {key: each.failure.worded(in_window) for key, each in controller.outcomes.items() if each.failure}
        lines = []
        order = controller.selected, *study.days_of(controller.subject.name), *troubles
        if key := next((key for key in order if key in troubles), None):
            more = f" See Quality for {counted(len(troubles) - 1, 'more exam')}." if len(troubles) > 1 else ""
            text = troubles[key]
            text = text if len(text) <= _LONGEST_FINDING else f"{text[:_LONGEST_FINDING]}…"
            lines.append(f"{study.subjects[key].label}: {text}{more}")
        if study.source.ignored_columns:
            lines.append(f"The table's columns that are not used: {', '.join(study.source.ignored_columns)}.")
        set_or_hide(self.banner, "\n".join(lines) if self._banner_allowed else "")
