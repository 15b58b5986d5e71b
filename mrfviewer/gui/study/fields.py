"""The fields that the study's settings and one exam's have in common."""

from collections.abc import Callable

from PyQt6.QtWidgets import QComboBox, QFormLayout, QLineEdit, QWidget

from mrfviewer.gui.dialogs import Combo
from mrfviewer.gui.widgets import form, row
from mrfviewer.sequences.gesfidse import Gesfidse
from mrfviewer.sequences.setting_names import DOSE_SETTINGS, SETTING_NAMES, edited

Edits = dict[str, str]


class TextField(QLineEdit):
    """Calls `run` with what the user typed, once they are done."""

    def __init__(self, tip: str, run: Callable[[str], object]) -> None:
        super().__init__()
        self._run = run
        self.setToolTip(f"<p>{tip}</p>")
        self.editingFinished.connect(self._finish)

    def show_text(self, text: str) -> None:
        """Results arrive at any time, and must not wipe what is being typed."""
        if not self.isModified():
            self.setText(text)

    def _finish(self) -> None:
        if self.isModified():
            self.setModified(False)
            self._run(self.text().strip())


class DoseField(QWidget):
    """Calls `run` with the dose as a protocol's edits, which are empty where none is typed."""

    def __init__(self, run: Callable[[Edits], object]) -> None:
        super().__init__()
        self._run = run
        self.amount = TextField(SETTING_NAMES["contrast_ppm"].tip, lambda _: self._give())
        units = dict(zip(DOSE_SETTINGS, ("ppm", "mg Fe/kg"), strict=True))
        self.unit = Combo(units, "The susceptibility added to blood, or the iron injected.", self._change_unit)
        self.unit.setFixedWidth(84)
        self.setLayout(row(self.amount, self.unit, growing=self.amount, margins=(0, 0, 0, 0), spacing=4))

    def show_dose(self, edits: Edits, otherwise: str) -> None:
        key = next((key for key in DOSE_SETTINGS if edits.get(key)), None)
        self.amount.show_text(edits[key] if key else "")
        self.amount.setPlaceholderText(otherwise)
        self.unit.select(key)

    def _change_unit(self, key: str) -> None:
        """The number was typed for the other unit, so it has to be typed again."""
        self.amount.clear()
        self.amount.setPlaceholderText("")
        self.amount.setFocus()

    def _give(self) -> None:
        text = self.amount.text().strip()
        self._run({self.unit.value: text} if text else {})


def with_typed(edits: Edits, typed: Edits, replacing: tuple[str, ...]) -> Edits:
    """`edits` of a vascular protocol, with those `typed` in place of others. A value that cannot be is refused."""
    edited(Gesfidse(), typed)
    return {key: text for key, text in edits.items() if key not in replacing} | typed


def narrow(combo: Combo) -> Combo:
    """Its longest entry does not widen the sidebar."""
    combo.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    combo.setMinimumContentsLength(6)
    return combo


def tight_form(owner: QWidget, *rows: QWidget | tuple[str, QWidget]) -> QFormLayout:
    layout = form(owner, *rows)
    layout.setContentsMargins(0, 0, 0, 0)
    layout.setVerticalSpacing(3)
    layout.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
    for each in rows:
        if isinstance(each, tuple) and (name := layout.labelForField(each[1])):
            name.setFixedWidth(98)
    return layout
