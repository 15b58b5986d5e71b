"""The choice of a protocol and its noise, above the pages that judge it."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PyQt6.QtCore import pyqtSignal
from PyQt6.QtGui import QShowEvent
from PyQt6.QtWidgets import QSpinBox, QTabWidget, QWidget

from mrfviewer.gui.actions import Action
from mrfviewer.gui.dialogs import Combo, as_tip, button, choose_file, choose_target
from mrfviewer.gui.host import Host
from mrfviewer.gui.jobs import Jobs
from mrfviewer.gui.protocol.on_scan import OnScanPage
from mrfviewer.gui.protocol.precision_page import PrecisionPage
from mrfviewer.gui.protocol.simulated import SimulatedPage
from mrfviewer.gui.theme import label
from mrfviewer.gui.widgets import column, make, row
from mrfviewer.io.protocols.toml import BUILT_IN, load_protocol, save_protocol
from mrfviewer.planning.accuracy import save_accuracies
from mrfviewer.planning.protocols.precision import snr_of_scan
from mrfviewer.sequences.protocol import Protocol
from mrfviewer.workspace.exams import OpenExam


class ProtocolPanel(QWidget):
    status = pyqtSignal(str)

    def __init__(self, jobs: Jobs) -> None:
        super().__init__()
        self._jobs = jobs
        self._own: dict[Protocol, str] = {}
        self.protocols = Combo({}, "The protocol to judge.", lambda _: self._protocol_chosen())
        self.protocols.setMinimumWidth(240)
        tip = as_tip(
            "Signal over noise, for a usual signal of this kind of sequence. The same SNR is the same noise in "
            "every protocol, so that they compare fairly."
        )
        self.snr = make(QSpinBox, minimum=2, maximum=10_000, value=60, keyboardTracking=False, toolTip=tip)
        self.snr.valueChanged.connect(self._forecast)
        self.precision = PrecisionPage(jobs)
        self.precision.optimised.connect(self._offer_optimised)
        self.precision.save.clicked.connect(self._save)
        self.simulated = SimulatedPage(jobs, lambda: (self.protocols.value, self.snr.value()))
        self.on_scan = OnScanPage(jobs)
        self.tabs = make(QTabWidget, documentMode=True)
        self.tabs.addTab(self.precision, "What it can tell")
        self.tabs.addTab(self.simulated, "Test on simulated voxels")
        self.tabs.addTab(self.on_scan, "Other methods on this scan")
        opening = button("Open…", "Choose a protocol file.", self._choose_protocol)
        strip = row(label("Protocol"), self.protocols, opening, label("SNR"), self.snr)
        strip.addStretch(1)
        self.setLayout(column(strip, self.tabs, growing=self.tabs))

    def attach(self, window: Host) -> None:
        self._controller = window.maps.controller
        self._controller.maps_changed.connect(self._follow_exams)
        self._follow_exams()

    def menu_actions(self) -> list[Action]:
        return [
            Action("File", "Open a protocol…", self._choose_protocol, "Ctrl+O"),
            Action("File", "Save the optimised protocol…", self._save, "Ctrl+S"),
            Action("File", "Export the table…", self._export, "Ctrl+E"),
            Action("Fit", "Optimise", partial(self._run_on, self.precision), "Ctrl+Shift+Return"),
            Action("Fit", "Validate", partial(self._run_on, self.simulated), "Ctrl+Return"),
        ]

    def open(self, paths: list[Path]) -> None:
        def arrived(protocol: Protocol) -> None:
            self._own[protocol] = paths[0].name
            self._follow_exams()
            self.protocols.select(protocol)
            self._forecast()

        self._jobs.quick.submit("validate protocol", lambda _: load_protocol(paths[0]), arrived)

    def showEvent(self, event: QShowEvent | None) -> None:
        self._forecast()

    def _run_on(self, page: PrecisionPage | SimulatedPage) -> None:
        self.tabs.setCurrentWidget(page)
        page.run()

    def _choose_protocol(self) -> None:
        if path := choose_file(self, "Protocol", "TOML (*.toml)"):
            self.open([path])

    def _finished(self) -> list[OpenExam]:
        return [exam for exam in self._controller.opened.exams if exam.finished] if self._controller.opened else []

    def _follow_exams(self) -> None:
        scans = self._finished()
        protocol = self.protocols.value
        offered = {
            each: f"{exam.title}, as in Maps" for exam in scans if exam.settings and (each := exam.settings.protocol)
        }
        offered |= self._own
        offered |= {each: f"Built-in {name}" for name in BUILT_IN if (each := load_protocol(name)) not in offered}
        self.protocols.offer(offered)
        is_in_use = bool(self.simulated.results or self._own)
        self.protocols.select(protocol if is_in_use else None)
        self.on_scan.follow(self._controller, scans)
        if not is_in_use:
            self._protocol_chosen()

    def _protocol_chosen(self) -> None:
        for exam in self._finished():
            if exam.maps and exam.settings and exam.settings.protocol == self.protocols.value:
                self.snr.setValue(round(min(snr_of_scan(exam.maps), 1e4)))
        self._forecast()

    def _forecast(self) -> None:
        if self.isVisible() and self.protocols.value:
            self.precision.show_protocol(self.protocols.value, self.snr.value())

    def _offer_optimised(self, protocol: Protocol) -> None:
        """So that it can be tested like any other."""
        self._own[protocol] = f"{self.protocols.currentText()}, optimised"
        self._follow_exams()

    def _save(self) -> None:
        better = self.precision.better
        if better and (path := choose_target(self, "Save the protocol", "optimised.toml", {".toml": "Protocol"})):
            self._write(partial(save_protocol, better, path), path)

    def _export(self) -> None:
        results = list(self.simulated.results)
        if results and (path := choose_target(self, "Export", "validation.csv", {".csv": "Table"})):
            self._write(partial(save_accuracies, results, path), path)

    def _write(self, save: Callable[[], None], path: Path) -> None:
        self._jobs.quick.submit(("write", path), lambda _: save(), lambda _: self.status.emit(f"Wrote {path}."))
