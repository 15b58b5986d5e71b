"""The open scans and their protocols."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from html import escape
from math import inf
from typing import Any

from PyQt6.QtCore import QTimer
from PyQt6.QtWidgets import QGridLayout, QLineEdit, QSizePolicy, QVBoxLayout, QWidget
from superqt import QElidingLabel

from mrfviewer.core.errors import InputError
from mrfviewer.core.parameters import describe
from mrfviewer.core.protocol import Protocol, make_protocol
from mrfviewer.core.setting_names import SETTING_NAMES, SettingName, edited, setting_text, typed_numbers
from mrfviewer.gui.dialogs import Combo, button, choose_file
from mrfviewer.gui.maps.session import Session
from mrfviewer.gui.theme import label
from mrfviewer.io.volumes import stem
from mrfviewer.study.reading import OpenScan
from mrfviewer.study.scan_files import ImageFile, named_protocol

_METHODS = {
    "gllim": "GLLiM (posterior)",
    "refined": "GLLiM, refined (slow)",
    "match": "Matching",
    "fast-match": "Fast matching",
    "network": "Neural network",
    "closed-form": "Closed form",
}
_ORIGINS = {
    "assumed": "Assumed: no file gives it. Change it if you know better.",
    "scan": "Read from the scan.",
    "given": "Set by you or by the protocol.",
}


class ScanBox(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self.fields: dict[str, QLineEdit] = {}
        self.advanced = button("Advanced", "Ranges, the method, a mask and known maps.", self._rebuild)
        self.advanced.setCheckable(True)
        self.scans = Combo({}, "The scan whose settings are shown.", lambda _: self._rebuild())
        self._names = [QElidingLabel(), QElidingLabel()]
        self._notes, self.problem = label(role="muted", wrap=True), label(role="warning", wrap=True)
        for text in (self._notes, self.problem):
            text.setMinimumWidth(100)
        self._heading, self._form = label("PROTOCOL", "heading"), QWidget()
        self._built: object = None
        self._protocols: dict[Any, tuple[Protocol, dict[str, Any]]] = {}
        self._layout = QVBoxLayout(self)
        self._layout.setContentsMargins(0, 0, 0, 0)
        self._layout.setSpacing(4)
        for widget in (
            label("SCANS", "heading"),
            self.scans,
            *self._names,
            self._notes,
            self._heading,
            self._form,
            self.problem,
            self.advanced,
        ):
            self._layout.addWidget(widget)
        for name in self._names:
            name.setTextFormat(self._notes.textFormat())
            name.setElideMode(name.elideMode().ElideMiddle)
            name.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        session.opened.connect(self._protocols.clear)
        session.maps_changed.connect(self._follow)
        self._follow()

    @property
    def scan(self) -> OpenScan | None:
        reading = self.session.reading
        return reading.scans[self.scans.value] if reading and reading.scans else None

    def _follow(self) -> None:
        reading, chosen = self.session.reading, self.scans.value
        self.scans.offer({index: scan.title for index, scan in enumerate(reading.scans)} if reading else {})
        self.scans.select(chosen)
        self.scans.setVisible(self.scans.count() > 1)
        self._rebuild()

    def _rebuild(self) -> None:
        reading, scan = self.session.reading, self.scan
        files = [scan.files.pre, scan.files.series] if scan else [None, reading and reading.workspace.reference]
        roles = ("Before: ", "After: ") if scan and scan.files.pre else ("", "")
        for widget, role, file in zip(self._names, roles, files, strict=True):
            name = reading.volumes[file].name if reading and isinstance(file, ImageFile) else ""
            widget.setVisible(bool(name))
            widget.setText(role + stem(name))
            widget.setToolTip(f"<p>{escape(name)}</p>")
        notes = scan.fit.maps.notes if scan and scan.fit else []
        if reading and not scan:
            notes = [*reading.settings(), *reading.notes()]
        self._notes.setText("\n".join(notes).replace("--voxel-size", "the View menu"))
        self._notes.setVisible(bool(notes))
        for each in (self._heading, self.advanced):
            each.setVisible(bool(scan))
        settings = scan and self._settings(scan)
        if (state := (scan, settings, self.advanced.isChecked())) == self._built:
            return
        self._built, self.fields, old = state, {}, self._form
        self._form = QWidget()
        self._layout.replaceWidget(old, self._form)
        old.hide()
        old.deleteLater()
        self.problem.hide()
        grid = QGridLayout(self._form)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setSpacing(4)
        grid.setColumnStretch(1, 1)
        if scan and settings:
            self._add_settings(grid, scan, *settings)
        if scan and self.advanced.isChecked():
            self._add_method(grid, scan, settings[0] if settings else None)

    def _settings(self, scan: OpenScan) -> tuple[Protocol, dict[str, Any]] | None:
        """Those of the fit; while it is redone, the last ones with the user's edits."""
        key = scan.files.series, scan.files.sequence, scan.files.fingerprints
        if scan.fit and scan.fit.settings.protocol:
            self._protocols[key] = scan.fit.settings.protocol, scan.fit.settings.origins
            return self._protocols[key]
        if scan.error and not scan.files.fingerprints:
            with suppress(InputError):
                self._protocols.setdefault(key, _blank(scan))
        if key not in self._protocols or scan.fit:
            return None
        protocol, origins = self._protocols[key]
        with suppress(InputError):
            protocol = edited(protocol, scan.files.edits)
        return protocol, origins | dict.fromkeys(scan.files.edits, "given")

    def _add_settings(self, grid: QGridLayout, scan: OpenScan, protocol: Protocol, origins: dict[str, Any]) -> None:
        rows = [(key, name, getattr(protocol, key)) for key, name in SETTING_NAMES.items() if key in origins]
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
        fixed = bool(scan.files.fingerprints and scan.files.fingerprints.suffix.lower() in (".npz", ".mat"))
        for key, name, value in rows:
            if name.advanced and not self.advanced.isChecked():
                continue
            field = self.fields[key] = QLineEdit()
            field.setMaxLength(2**20)
            field.setText(setting_text(value))
            field.setCursorPosition(0)
            field.setReadOnly(fixed)
            origin = origins.get(key, "")
            field.setToolTip(f"<p>{name.tip}</p><p>{_ORIGINS.get(origin, '')}</p>")
            field.setProperty("assumed", origin == "assumed")
            field.editingFinished.connect(partial(self._edit, scan, protocol, key, field))
            _add_row(grid, name.label, field, name.unit)
        if any(origins.get(key) == "assumed" for key in self.fields):
            grid.addWidget(label("Amber values are assumed.", "warning"), grid.rowCount(), 0, 1, 3)

    def _add_method(self, grid: QGridLayout, scan: OpenScan, protocol: Protocol | None) -> None:
        files = scan.files
        method = Combo(
            _METHODS,
            "How the maps are estimated. Only GLLiM says how sure it is.",
            lambda value: self._change(scan, method=value),
        )
        scales = {None: "Usual scale", True: "Free scale", False: "Fixed scale"}
        scale = Combo(
            scales,
            "Whether each voxel's signal has an unknown size. It has, except in ratios.",
            lambda value: self._change(scan, free_scale=value),
        )
        method.select(files.method)
        scale.select(files.free_scale)
        known = (
            [name for name in protocol.bounds if name not in protocol.default_ranges or name == "df"]
            if protocol
            else []
        )
        widgets: list[QWidget] = [method, scale]
        self._add_noise(grid, scan)
        for name in ("mask", *known):
            present = files.mask if name == "mask" else files.given.get(name)
            what = "mask" if name == "mask" else f"{name} map"
            tip = "Fit only inside a mask." if name == "mask" else f"Take {name} in each voxel from a map."
            widgets.append(
                button(
                    f"Drop the {what}" if present else f"Use a {what}…", tip, partial(self._toggle_image, scan, name)
                )
            )
        for widget in widgets:
            grid.addWidget(widget, grid.rowCount(), 0, 1, 3)

    def _add_noise(self, grid: QGridLayout, scan: OpenScan) -> None:
        field = self.fields["noise"] = QLineEdit(setting_text(scan.files.noise))
        field.setPlaceholderText("measured")
        field.setToolTip("The noise SD in the series' own units, for a series too short to show it.")
        field.editingFinished.connect(partial(self._edit_noise, scan, field))
        _add_row(grid, "Noise SD", field, "a.u.")

    def _edit_noise(self, scan: OpenScan, field: QLineEdit) -> None:
        if field.isModified():
            field.setModified(False)
            with self._refusing():
                numbers = typed_numbers("Noise SD", field.text(), many=False)
                if len(numbers) > 1 or not all(0 < each < inf for each in numbers):
                    raise InputError("The noise SD is one number above zero.")
                self._change(scan, noise=next(iter(numbers), None))

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.problem.setText(f"Not changed. {error}")
            self.problem.show()

    def _toggle_image(self, scan: OpenScan, name: str) -> None:
        images = {"mask": scan.files.mask, **scan.files.given}
        if not images.pop(name, None):
            if not (path := choose_file(self, f"Choose the {name}")):
                return
            images[name] = ImageFile(path=path)
        self._change(scan, mask=images.pop("mask", None), given=images)

    def _edit(self, scan: OpenScan, protocol: Protocol, key: str, field: QLineEdit) -> None:
        if not field.isModified():
            return
        field.setModified(False)
        edits = {each: text for each, text in (scan.files.edits | {key: field.text().strip()}).items() if text}
        with self._refusing():
            edited(protocol, edits)
            self._change(scan, edits=edits)

    def _change(self, scan: OpenScan, **settings: Any) -> None:
        """After the widget's own signal has returned, since the form is built anew."""

        def change() -> None:
            if self.session.reading and scan in self.session.reading.scans:
                self.session.change_scan(scan, **settings)

        QTimer.singleShot(0, change)


def _add_row(grid: QGridLayout, name: str, field: QLineEdit, unit: str) -> None:
    row = grid.rowCount()
    for column, widget in enumerate((label(name), field, label(unit, "muted"))):
        grid.addWidget(widget, row, column)


def _blank(scan: OpenScan) -> tuple[Protocol, dict[str, Any]]:
    """The settings to fill in where the first fit failed, as it does without echo times."""
    files = scan.files
    protocol = (
        named_protocol(files.sequence, files.edits) if files.sequence else make_protocol({"sequence": "gesfidse"})
    )
    return protocol, dict.fromkeys(type(protocol).model_fields, "assumed")
