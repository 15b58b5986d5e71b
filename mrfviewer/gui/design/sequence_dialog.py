"""The questions before a mask or a trajectory is exported as a Pulseq sequence."""

from collections.abc import Callable
from dataclasses import astuple
from pathlib import Path

from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QDialog, QDialogButtonBox, QDoubleSpinBox, QGroupBox, QLabel, QWidget

from mrfviewer.core.errors import InputError
from mrfviewer.gui import dialogs
from mrfviewer.gui.widgets import column, form, make, one_shot, row
from mrfviewer.io.protocols.pulseq_export.settings import SCANNERS, ExportSettings, Limits
from mrfviewer.io.protocols.pulseq_export.timing import timed_sequence
from mrfviewer.io.protocols.toml import load_protocol
from mrfviewer.kspace.measurement import Pattern
from mrfviewer.kspace.trajectory import Trajectory
from mrfviewer.sequences.fisp import Fisp
from mrfviewer.sequences.protocol import Protocol

_SCANNERS = {"modest": "Modest clinical", "clinical": "Clinical", "preclinical": "Preclinical", None: "My own limits"}
_BUILT_IN = {"gesfidse": "GESFIDSE (built in)", "fisp": "FISP (built in)"}
_TYPING_MS = 250


def ask_sequence(
    parent: QWidget, pattern: Pattern, settings: ExportSettings, phase_axis: int | None = 0
) -> ExportSettings | None:
    """The settings as the user left them, which give a sequence for this pattern; None if they cancel.

    The arguments are those of `export_sequence`.
    """
    dialog = SequenceDialog(parent, pattern, settings, phase_axis)
    try:
        return dialog.settings() if dialog.exec() else None
    finally:
        dialog.deleteLater()


class SequenceDialog(QDialog):
    """It times the sequence as the user types, and says how long it takes or what cannot be met."""

    def __init__(
        self, parent: QWidget | None, pattern: Pattern, settings: ExportSettings, phase_axis: int | None
    ) -> None:
        super().__init__(parent)
        self.setWindowTitle("Export a Pulseq sequence")
        self._pattern = pattern
        self._phase_axis = phase_axis
        self._timer = one_shot(self, self.check)
        kinds = QDialogButtonBox.StandardButton
        self._buttons = make(QDialogButtonBox, standardButtons=kinds.Cancel, accepted=self.accept, rejected=self.reject)
        self.export_button = self._buttons.addButton("Export", QDialogButtonBox.ButtonRole.AcceptRole)
        self.verdict = make(QLabel, wordWrap=True, textFormat=Qt.TextFormat.PlainText, minimumHeight=56)
        boxes = row(self._sequence_box(settings), self._geometry_box(settings), self._scanner_box(settings.limits))
        self.setLayout(column(boxes, self.verdict, self._buttons))
        self._offer_fields()
        self.check()

    def settings(self) -> ExportSettings:
        def given(field: QDoubleSpinBox) -> float | None:
            return (field.value() or None) if field.isEnabled() else None

        return ExportSettings(
            protocol=self._protocols[self.sequence.value],
            te_ms=given(self.te),
            tr_ms=given(self.tr_time),
            flip_deg=given(self.flip),
            wait_ms=given(self.wait),
            arms_per_frame=int(given(self.arms) or 0) or None,
            fov_mm=tuple(side.value() for side in self.fov),
            slice_mm=self.thickness.value(),
            limits=self._limits(),
        )

    def check(self) -> bool:
        self._timer.stop()
        try:
            self.verdict.setText(timed_sequence(self._pattern, self.settings(), self._phase_axis).summary)
            is_possible = True
        except InputError as error:
            self.verdict.setText(str(error))
            is_possible = False
        if self.export_button:
            self.export_button.setEnabled(is_possible)
        return is_possible

    def accept(self) -> None:
        if self.check():
            super().accept()

    def use_protocol(self, path: Path) -> None:
        try:
            self._protocols["file"] = load_protocol(path)
        except InputError as error:
            self.verdict.setText(str(error))
            return
        self.sequence.offer(self.sequence.options | {"file": path.name})
        self.sequence.select("file")
        self._offer_fields()

    def _sequence_box(self, settings: ExportSettings) -> QGroupBox:
        own = settings.protocol
        self._protocols: dict[str, Protocol | None] = {"own": own, "plain": None}
        options = {"own": f"{own.title} (this protocol)"} if own else {}
        # Masks that differ from frame to frame belong to their protocol.
        if isinstance(self._pattern, Trajectory) or self._pattern.ndim == 2 or not own:
            options |= {"plain": "Gradient echo"} | _BUILT_IN
            self._protocols |= {name: load_protocol(name) for name in _BUILT_IN}
        tip = "What the scanner plays. GESFIDSE and FISP take their echo times and flips from their protocol."
        self.sequence = dialogs.Combo(options, tip, lambda _: self._offer_fields())
        choose = dialogs.button(
            "Protocol file…", "Take the sequence from a protocol of your own.", self._choose_protocol
        )
        self.te = self._field("From the pulse to the centre of k-space.", " ms", 1000, settings.te_ms, "Automatic")
        tip = "From one excitation to the next. Automatic is the shortest possible, or 4 s for GESFIDSE."
        self.tr_time = self._field(tip, " ms", 100_000, settings.tr_ms, "Automatic")
        tip = "The excitation's flip angle. Automatic is 10°, or 90° for GESFIDSE."
        self.flip = self._field(tip, "°", 150, settings.flip_deg, "Automatic", decimals=1)
        tip = (
            "The pause before a FISP train is played again. Automatic keeps to the protocol. Your own wait changes "
            "the signal, so fit that scan with the exported file as its protocol."
        )
        self.wait = self._field(tip, " ms", 100_000, settings.wait_ms, "Automatic", decimals=0)
        tip = "How many of the spokes or interleaves each frame takes, in turn. Fingerprinting often takes one."
        self.arms = self._field(tip, "", 10_000, settings.arms_per_frame, "All", decimals=0)
        box = QGroupBox("Sequence")
        timing = ("TE", self.te), ("TR", self.tr_time), ("Flip", self.flip), ("Wait between trains", self.wait)
        form(box, row(self.sequence, choose, growing=self.sequence), *timing, ("Arms a frame", self.arms))
        return box

    def _geometry_box(self, settings: ExportSettings) -> QGroupBox:
        shape = self._pattern.shape[-2:]
        self.fov = [
            self._field(f"The length that the image's {size} {name} cover.", " mm", 1999, side)
            for name, size, side in zip(("rows", "columns"), shape, settings.field_of_view_mm(shape), strict=True)
        ]
        self.thickness = self._field("The thickness of the one slice that is excited.", " mm", 100, settings.slice_mm)
        # A slab is as thick as the columns of its ky–kz plane.
        self.thickness.setEnabled(self._phase_axis is not None or isinstance(self._pattern, Trajectory))
        box = QGroupBox("Field of view")
        form(box, (f"{shape[0]} rows", self.fov[0]), (f"{shape[1]} columns", self.fov[1]), ("Slice", self.thickness))
        return box

    def _scanner_box(self, limits: Limits) -> QGroupBox:
        tip = "Typical limits to start from. Your scanner's data sheet gives its own."
        self.scanner = dialogs.Combo(_SCANNERS, tip, self._use_preset)
        fields = {
            "Gradient": ("The strongest gradient that may be played.", " mT/m", 5000),
            "Slew rate": (
                "How fast a gradient may change. Lower it if the scanner predicts nerve stimulation.",
                " T/m/s",
                50_000,
            ),
            "B1": ("The strongest pulse that the transmit coil can play.", " µT", 1000),
        }
        self.limits = [
            self._field(*field, value, decimals=0, changed=self._name_limits)
            for field, value in zip(fields.values(), astuple(limits), strict=True)
        ]
        box = QGroupBox("Scanner's limits")
        form(box, self.scanner, *zip(fields, self.limits, strict=True))
        self._name_limits()
        return box

    def _field(
        self,
        tip: str,
        unit: str,
        most: float,
        value: float | None,
        unset: str = "",
        decimals: int = 2,
        changed: Callable[[], None] = lambda: None,
    ) -> QDoubleSpinBox:
        """At zero it reads `unset`."""
        shown = {"toolTip": dialogs.as_tip(tip), "suffix": unit, "specialValueText": unset, "decimals": decimals}
        field = make(QDoubleSpinBox, **shown, maximum=most, value=value or 0)
        field.valueChanged.connect(lambda: self._timer.start(_TYPING_MS))
        field.valueChanged.connect(changed)
        return field

    def _limits(self) -> Limits:
        return Limits(*(field.value() for field in self.limits))

    def _use_preset(self, name: str | None) -> None:
        if name:
            for field, value in zip(self.limits, astuple(SCANNERS[name]), strict=True):
                field.setValue(value)

    def _name_limits(self) -> None:
        values = tuple(field.value() for field in self.limits)
        self.scanner.select(next((name for name, limits in SCANNERS.items() if astuple(limits) == values), None))

    def _choose_protocol(self) -> None:
        if path := dialogs.choose_file(self, "Choose a protocol", "Protocols (*.toml *.seq)"):
            self.use_protocol(path)

    def _offer_fields(self) -> None:
        protocol = self._protocols[self.sequence.value]
        is_train = isinstance(protocol, Fisp)
        self.te.setEnabled(not (protocol and protocol.sample_count))
        self.tr_time.setEnabled(not is_train)
        self.flip.setEnabled(not is_train)
        for field in (self.te, self.tr_time, self.flip):
            field.setSpecialValueText("Automatic" if field.isEnabled() else "The protocol's")
            if not field.isEnabled():
                field.setValue(0)
        self.wait.setEnabled(is_train)
        self.arms.setEnabled(bool(protocol) and isinstance(self._pattern, Trajectory))
        self._timer.start(0)
