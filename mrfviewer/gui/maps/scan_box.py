"""The open scans and their protocols."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from PyQt6.QtCore import QTimer
from PyQt6.QtWidgets import QCheckBox, QGridLayout, QLineEdit, QVBoxLayout, QWidget

from mrfviewer.core.errors import InputError
from mrfviewer.core.notes import Note
from mrfviewer.core.parameters import describe
from mrfviewer.gui.dialogs import Combo, as_tip, button, choose_file, tell
from mrfviewer.gui.maps.controller import Controller
from mrfviewer.gui.maps.scan_list import ScanList
from mrfviewer.gui.theme import label
from mrfviewer.gui.widgets import make, row, set_or_hide
from mrfviewer.gui.wording import in_window
from mrfviewer.mapping.exam import Role
from mrfviewer.mapping.library import holds_simulations, named_protocol
from mrfviewer.mapping.methods import METHODS
from mrfviewer.mapping.options import Options
from mrfviewer.mapping.request import ImageFile, dose_changes
from mrfviewer.sequences.gesfidse import Gesfidse
from mrfviewer.sequences.protocol import Protocol
from mrfviewer.sequences.setting_names import (
    DOSE_SETTINGS,
    SETTING_NAMES,
    SettingName,
    edited,
    setting_text,
    train_summary,
    typed_numbers,
)
from mrfviewer.workspace.exams import OpenExam
from mrfviewer.workspace.joining import with_further

_ORIGINS = {
    "variable": "A map or a range takes its place.",
    "assumed": "Assumed: no file gives it. Change it if you know better.",
    "scan": "Read from the scan.",
    "measured": "Measured from the scan's own signals. Type a value if you know it.",
    "given": "Set by you or by the protocol.",
}
_FLUID_TIP = as_tip(
    "Map the share of fluid in each voxel, and T1 and T2 of the rest. Use it near ventricles, sulci and cysts, where "
    "fluid makes the tissue's values too long. The maps get noisier."
)


class ScanBox(QWidget):
    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self.controller = controller
        self.fields: dict[str, QLineEdit] = {}
        self.advanced = button("Advanced", "Ranges, the method, a mask and known maps.", self._rebuild)
        self.advanced.setCheckable(True)
        self.scans = Combo({}, "The scan whose settings are shown.", lambda _: self._rebuild())
        self.scan_list = ScanList()
        self.scan_list.removed.connect(self._remove)
        self._notes, self.problem = label(role="muted", wrap=True), label(role="warning", wrap=True)
        self.scale = label(role="muted", wrap=True)
        self.scale.setToolTip("This error is the same in every voxel, so it is in no voxel's own interval.")
        for text in (self._notes, self.scale, self.problem):
            text.setMinimumWidth(100)
        self.notes_button = button("Notes", "What was corrected or assumed in these scans.", self._tell_notes)
        self.notes_button.setStyleSheet("margin-top: 5px; padding: 1px 8px")
        self._heading, self._form = label("PROTOCOL", "heading"), QWidget()
        self._built: object = None
        self._protocols: dict[Any, tuple[Protocol, dict[str, Any]]] = {}
        self._layout = QVBoxLayout(self)
        self._layout.setContentsMargins(0, 0, 0, 0)
        self._layout.setSpacing(4)
        heading = label("SCANS", "heading")
        self._layout.addLayout(row(heading, self.notes_button, growing=heading))
        for widget in (
            self.scans,
            self.scan_list,
            self._notes,
            self._heading,
            self._form,
            self.scale,
            self.problem,
            self.advanced,
        ):
            self._layout.addWidget(widget)
        controller.workspace_changed.connect(self._protocols.clear)
        controller.maps_changed.connect(self._follow)
        self._follow()

    @property
    def exam(self) -> OpenExam | None:
        opened = self.controller.opened
        return opened.exams[self.scans.value] if opened and opened.exams else None

    def _follow(self) -> None:
        opened, chosen = self.controller.opened, self.scans.value
        self.scans.offer(dict(enumerate(map(opened.title_of, opened.exams))) if opened else {})
        self.scans.select(chosen)
        self.scans.setVisible(self.scans.count() > 1)
        self._rebuild()

    def _rebuild(self) -> None:
        exam = self.exam
        self.scan_list.show_scans(self._shown_files())
        notes = self._shown_notes()
        # A whole exam's list leaves no room for them on a small screen.
        folded = bool(notes and exam and exam.request.exam.further)
        set_or_hide(self._notes, "" if folded else "\n".join(notes))
        self.notes_button.setVisible(folded)
        set_or_hide(self.scale, exam.maps.record.scale_line() if exam and exam.maps else "")
        for each in (self._heading, self.advanced):
            each.setVisible(bool(exam))
        settings = exam and self._settings(exam)
        if (state := (exam, settings, self.advanced.isChecked())) == self._built:
            return
        self._built = state
        self.fields = {}
        old = self._form
        self._form = QWidget()
        self._layout.replaceWidget(old, self._form)
        old.hide()
        old.deleteLater()
        self.problem.hide()
        grid = QGridLayout(self._form)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setSpacing(4)
        grid.setColumnStretch(1, 1)
        if exam and settings:
            self._add_settings(grid, exam, *settings)
        if exam and self.advanced.isChecked():
            self._add_method(grid, exam, settings[0] if settings else None)

    def _shown_files(self) -> dict[Role, str]:
        if not (opened := self.controller.opened):
            return {}
        if not self.exam:
            return {Role.SERIES: opened.reference.name}
        return {each.role: opened.images.volumes[each.image].name for each in self.exam.request.exam.acquisitions}

    def _tell_notes(self) -> None:
        tell(self, "\n\n".join(self._shown_notes()))

    def _remove(self, role: Role) -> None:
        if exam := self.exam:
            scans = exam.request.exam
            kept = {each: file for each, file in scans.further.items() if each != role}
            self._change(exam, exam=with_further(scans, kept))

    def _shown_notes(self) -> list[str]:
        """Warnings are left to the banner."""
        lines: list[str] = []
        notes: list[Note] = []
        if self.exam and self.exam.maps:
            notes += self.exam.maps.record.notes
        elif (opened := self.controller.opened) and not self.exam:
            lines += [line for maps in opened.results for line in maps.record.settings_lines()]
            notes += [note for maps in opened.results for note in maps.record.notes] + opened.images.notes()
        return lines + [note.worded(in_window) for note in notes if not note.doubt]

    def _settings(self, exam: OpenExam) -> tuple[Protocol, dict[str, Any]] | None:
        """Those of the fit; while it is redone, the last ones with the user's edits."""
        key = exam.request.exam.fingerprinted, exam.request.sequence, exam.request.fingerprints
        if exam.settings and exam.settings.protocol:
            self._protocols[key] = exam.settings.protocol, exam.settings.origins
            return self._protocols[key]
        if exam.error and not exam.request.fingerprints:
            with suppress(InputError):
                self._protocols.setdefault(key, _blank(exam))
        if key not in self._protocols or exam.fit:
            return None
        protocol, origins = self._protocols[key]
        with suppress(InputError):
            protocol = edited(protocol, exam.request.edits)
        return protocol, origins | dict.fromkeys(exam.request.edits, "given")

    def _add_settings(self, grid: QGridLayout, exam: OpenExam, protocol: Protocol, origins: dict[str, Any]) -> None:
        measured = {"adc_um2_per_s"} if Role.DIFFUSION in exam.request.exam.roles else set()
        keys = origins.keys() - measured
        rows = [(key, name, getattr(protocol, key)) for key, name in SETTING_NAMES.items() if key in keys]
        for parameter in map(describe, protocol.bounds):
            tip = f"The lowest and highest {parameter.name} that the fit allows."
            tip += "" if parameter.name in protocol.default_ranges else " Leave it empty to keep the fixed value."
            rows.append(
                (
                    parameter.name,
                    SettingName(f"{parameter.name} range", parameter.unit, tip, True),
                    protocol.priors.get(parameter.name),
                )
            )
        fixed = bool(exam.request.fingerprints and holds_simulations(exam.request.fingerprints))
        if played := train_summary(protocol):
            grid.addWidget(label(" · ".join(played), "muted", wrap=True), grid.rowCount(), 0, 1, 3)
        for key, name, value in rows:
            if name.advanced and not self.advanced.isChecked():
                continue
            field = self.fields[key] = QLineEdit()
            field.setMaxLength(2**20)
            field.setText(setting_text(value))
            field.setCursorPosition(0)
            field.setReadOnly(fixed)
            origin = origins.get(key, "")
            field.setEnabled(origin != "variable")
            field.setToolTip(f"<p>{name.tip}</p><p>{_ORIGINS.get(origin, '')}</p>")
            field.setProperty("assumed", origin == "assumed" and value is not None)
            field.editingFinished.connect(partial(self._edit, exam, protocol, key, field))
            _add_row(grid, name.label, field, name.unit)
        if "Fluid" in protocol.bounds and not fixed:
            fluid = make(QCheckBox, text="Separate fluid", checked=exam.request.fluid, toolTip=_FLUID_TIP)
            fluid.clicked.connect(lambda on: self._change(exam, fluid=on))
            grid.addWidget(fluid, grid.rowCount(), 0, 1, 3)
        if any(field.property("assumed") for field in self.fields.values()):
            grid.addWidget(label("Amber values are assumed.", "warning"), grid.rowCount(), 0, 1, 3)

    def _add_method(self, grid: QGridLayout, exam: OpenExam, protocol: Protocol | None) -> None:
        files = exam.request
        method = Combo(
            {name: each.title for name, each in METHODS.items()},
            "How the maps are estimated. Only GLLiM says how sure it is.",
            lambda value: self._change(exam, method=value),
        )
        scales = {None: "Usual scale", True: "Free scale", False: "Fixed scale"}
        scale = Combo(
            scales,
            "Whether each voxel's signal has an unknown size. It has, except in ratios.",
            lambda value: self._change(exam, free_scale=value),
        )
        method.select(files.method)
        scale.select(files.free_scale)
        known = (
            [name for name in protocol.bounds if name not in (*protocol.default_ranges, "Fluid") or name == "df"]
            if protocol
            else []
        )
        is_raw = files.exam.main.is_raw
        if is_raw and "df" not in known:
            known.append("df")
        widgets: list[QWidget] = [method, scale]
        self._add_noise(grid, exam)
        for name in ("mask", *known):
            present = files.mask if name == "mask" else files.given.get(name)
            what = "mask" if name == "mask" else f"{name} map"
            tip = "Fit only inside a mask." if name == "mask" else f"Take {name} in each voxel from a map."
            if name == "df" and is_raw:
                tip = "A field map in Hz, which corrects the blur of long readouts."
            widgets.append(
                button(
                    f"Drop the {what}" if present else f"Use a {what}…", tip, partial(self._toggle_image, exam, name)
                )
            )
        for widget in widgets:
            grid.addWidget(widget, grid.rowCount(), 0, 1, 3)

    def _add_noise(self, grid: QGridLayout, exam: OpenExam) -> None:
        field = self.fields["noise"] = QLineEdit(setting_text(exam.request.noise))
        field.setPlaceholderText("measured")
        field.setToolTip("The noise SD in the series' own units, for a series too short to show it.")
        field.editingFinished.connect(partial(self._edit_noise, exam, field))
        _add_row(grid, "Noise SD", field, "a.u.")

    def _edit_noise(self, exam: OpenExam, field: QLineEdit) -> None:
        if field.isModified():
            field.setModified(False)
            with self._refusing():
                numbers = typed_numbers("Noise SD", field.text(), many=False)
                noise: Any = numbers[0] if len(numbers) == 1 else numbers or None
                self._change(exam, noise=Options(noise=noise).noise)

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.problem.setText(f"Not changed. {error}")
            self.problem.show()

    def _toggle_image(self, exam: OpenExam, name: str) -> None:
        images = {"mask": exam.request.mask, **exam.request.given}
        if not images.pop(name, None):
            if not (path := choose_file(self, f"Choose the {name}")):
                return
            images[name] = ImageFile(path=path)
        self._change(exam, mask=images.pop("mask", None), given=images)

    def _edit(self, exam: OpenExam, protocol: Protocol, key: str, field: QLineEdit) -> None:
        if not field.isModified():
            return
        field.setModified(False)
        edits = {each: text for each, text in (exam.request.edits | {key: field.text().strip()}).items() if text}
        changes: dict[str, Any] = {"edits": edits}
        if key in DOSE_SETTINGS:
            changes = dose_changes(exam.request, {key: field.text().strip()})
        with self._refusing():
            edited(protocol, changes["edits"])
            self._change(exam, **changes)

    def _change(self, exam: OpenExam, /, **settings: Any) -> None:
        """After the widget's own signal has returned, since the form is built anew."""
        QTimer.singleShot(0, lambda: self.controller.change_request(exam, **settings))


def _add_row(grid: QGridLayout, name: str, field: QLineEdit, unit: str) -> None:
    line = grid.rowCount()
    for column, widget in enumerate((label(name), field, label(unit, "muted"))):
        grid.addWidget(widget, line, column)


def _blank(exam: OpenExam) -> tuple[Protocol, dict[str, Any]]:
    """The settings to fill in where the first fit failed, as it does without echo times."""
    files = exam.request
    protocol = named_protocol(files.sequence) if files.sequence else Gesfidse()
    return protocol, dict.fromkeys(type(protocol).model_fields, "assumed")
