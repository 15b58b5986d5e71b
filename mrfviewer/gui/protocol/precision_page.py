"""The plain answer to what a protocol determines, and the search for a better one."""

from collections.abc import Iterator
from dataclasses import fields

from PyQt6.QtCore import pyqtSignal
from PyQt6.QtWidgets import QCheckBox, QLineEdit, QPushButton, QWidget

from mrfviewer.core.errors import InputError
from mrfviewer.core.parameters import describe
from mrfviewer.core.progress import Progress
from mrfviewer.gui.dialogs import as_tip, button
from mrfviewer.gui.jobs import Jobs
from mrfviewer.gui.protocol.plots import PrecisionPlot, SchedulePlot
from mrfviewer.gui.theme import label
from mrfviewer.gui.widgets import column, flush_grid, make, row, set_or_hide
from mrfviewer.planning.protocols.optimisation import Improvement, Limits, can_optimise, optimise, usually_wanted
from mrfviewer.planning.protocols.precision import Forecast, Precision, in_words
from mrfviewer.render.text import symbol
from mrfviewer.sequences.protocol import Protocol
from mrfviewer.sequences.setting_names import edited, setting_text, typed_numbers

# The label, unit and tooltip of each of the `Limits`.
_LIMITS = {
    "largest_flip_deg": ("Largest flip", "°", "No pulse gets a larger flip angle than this."),
    "largest_step_deg": ("Largest step", "°", "How much the flip angle may change from one pulse to the next."),
    "largest_dose_ppm": ("Largest dose", "ppm", "No more contrast than this is proposed."),
}
_SIDE_WIDTH = 270


class PrecisionPage(QWidget):
    optimised = pyqtSignal(object)

    def __init__(self, jobs: Jobs) -> None:
        super().__init__()
        self._jobs = jobs
        self._shown: tuple[Protocol, int] | None = None
        self.better: Protocol | None = None
        self.wanted: dict[str, QCheckBox] = {}
        self.ranges: dict[str, QLineEdit] = {}
        self.limits: dict[str, QLineEdit] = {}
        self.answer = label(role="title", wrap=True)
        self.answer.setToolTip(as_tip("One SD from noise and unknown pulses, in the median tissue of the ranges."))
        self.gains = label(wrap=True)
        self.problem = label(role="warning", wrap=True)
        self.schedule = SchedulePlot()
        self._plots: list[PrecisionPlot] = []
        self._plot_row = row()
        self.start = button("Optimise", "Look for a more precise protocol in the same scan time.", self.run, "primary")
        self.save = make(QPushButton, text="Save…", toolTip="Write the optimised protocol to a file.", enabled=False)
        self._form = QWidget()
        self._side = column(
            label("OPTIMISE FOR", "heading"), self._form, row(self.start, self.save), self.problem, self.gains
        )
        self._side.addStretch(1)
        side = QWidget()
        side.setLayout(self._side)
        side.setFixedWidth(_SIDE_WIDTH)
        main = column(self.answer, self.schedule, self._plot_row)
        main.setStretch(1, 1)
        main.setStretch(2, 1)
        self.setLayout(row(main, side, growing=main, margins=(0, 12, 0, 0)))

    def show_protocol(self, protocol: Protocol, snr: int) -> None:
        if (protocol, snr) == self._shown:
            return
        if not self._shown or protocol != self._shown[0]:
            self._build_form(protocol)
        self._shown = protocol, snr
        self._forecast()

    def run(self) -> None:
        if not (self._shown and self.start.isEnabled()):
            return
        snr = self._shown[1]
        wanted = [name for name, box in self.wanted.items() if box.isChecked()]
        try:
            protocol = self._with_ranges()
            limits = self._typed_limits()
            if not wanted:
                raise InputError("Tick the parameters to optimise for.")
        except InputError as error:
            set_or_hide(self.problem, str(error))
            return

        def work(progress: Progress) -> Iterator[Improvement]:
            for found in optimise(protocol, snr, wanted, limits, progress):
                if found.protocol is not protocol:
                    yield found
            yield found

        def arrived(found: Improvement) -> None:
            self._show(found)
            self.gains.setText("\n\n".join(found.lines()))

        def ended(problem: str | None) -> None:
            set_or_hide(self.problem, problem or "")
            if self.better:
                self.optimised.emit(self.better)

        self._forget_better()
        self._jobs.long.submit("protocol", work, arrived, ended)

    def _forecast(self) -> None:
        assert self._shown
        snr = self._shown[1]
        try:
            protocol = self._with_ranges()
        except InputError as error:
            set_or_hide(self.problem, str(error))
            return

        def arrived(found: list[Precision]) -> None:
            if not any(box.isChecked() for box in self.wanted.values()):
                for name in usually_wanted(found):
                    self.wanted[name].setChecked(True)
            self._show(Improvement(protocol, protocol, found, found))

        def ended(problem: str | None) -> None:
            if problem:
                self.answer.setText(problem)

        self._forget_better()
        self.answer.setText("Working out what this protocol can tell…")
        self._jobs.long.submit(
            "protocol", lambda progress: Forecast(protocol, snr).precisions(protocol, progress), arrived, ended
        )

    def _forget_better(self) -> None:
        self.better = None
        self.save.setEnabled(False)
        self.gains.clear()
        self.problem.hide()

    def _show(self, found: Improvement) -> None:
        assert self._shown
        self.better = found.protocol if found.protocol is not found.first else None
        self.save.setEnabled(bool(self.better))
        self.answer.setText(in_words(found.before, self._shown[1]))
        self.schedule.show_protocols(found.first, self.better)
        while len(self._plots) < len(found.before):
            self._plots.append(PrecisionPlot())
            self._plot_row.addWidget(self._plots[-1])
        for index, plot in enumerate(self._plots):
            plot.setVisible(index < len(found.before))
        for plot, before, after in zip(self._plots, found.before, found.after, strict=False):
            plot.show_precisions(before, after if self.better else None)

    def _with_ranges(self) -> Protocol:
        assert self._shown
        protocol = self._shown[0]
        typed = {name: field.text() for name, field in self.ranges.items()}
        changed = {name: text for name, text in typed.items() if text != setting_text(protocol.priors[name])}
        return edited(protocol, changed) if changed else protocol

    def _typed_limits(self) -> Limits:
        typed = {name: typed_numbers(_LIMITS[name][0], field.text(), many=False) for name, field in self.limits.items()}
        return Limits(**{name: numbers[0] for name, numbers in typed.items() if numbers})

    def _build_form(self, protocol: Protocol) -> None:
        old = self._form
        self._form = QWidget()
        self._side.replaceWidget(old, self._form)
        old.hide()
        old.deleteLater()
        grid = flush_grid(self._form, 4)
        self.wanted = {
            name: make(QCheckBox, text=symbol(name), toolTip="It will not get worse.") for name in protocol.priors
        }
        self.ranges = {}
        for line, (name, ends) in enumerate(protocol.priors.items()):
            self.ranges[name] = make(
                QLineEdit, text=setting_text(ends), toolTip="The lowest and highest value that matter."
            )
            self.ranges[name].editingFinished.connect(self._range_edited)
            for place, widget in enumerate((self.wanted[name], self.ranges[name], label(describe(name).unit, "muted"))):
                grid.addWidget(widget, line, place)
        names = [each.name for each in fields(Limits) if ("dose" in each.name) == protocol.ratio]
        self.limits = {}
        for name in names if can_optimise(protocol) else ():
            text, unit, tip = _LIMITS[name]
            self.limits[name] = make(QLineEdit, placeholderText="as now", toolTip=tip)
            line = grid.rowCount()
            for place, widget in enumerate((label(text), self.limits[name], label(unit, "muted"))):
                grid.addWidget(widget, line, place)
        self.start.setEnabled(can_optimise(protocol))
        if not can_optimise(protocol):
            grid.addWidget(
                label("This sequence has no flips or dose to choose.", "muted", wrap=True), grid.rowCount(), 0, 1, 3
            )

    def _range_edited(self) -> None:
        if edits := [field for field in self.ranges.values() if field.isModified()]:
            for field in edits:
                field.setModified(False)
            self._forecast()
