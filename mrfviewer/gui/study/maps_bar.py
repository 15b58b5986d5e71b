"""The strip above Maps while it shows an exam of the study."""

from collections.abc import Callable

from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QFrame

from mrfviewer.gui.dialogs import button
from mrfviewer.gui.study.carrier import CARRY, CARRY_TIP, Carrier
from mrfviewer.gui.study.controller import StudyController
from mrfviewer.gui.study.link import MapsLink
from mrfviewer.gui.theme import eliding_label, label
from mrfviewer.gui.widgets import row


class MapsBar(QFrame):
    def __init__(
        self,
        controller: StudyController,
        link: MapsLink,
        carrier: Carrier,
        step: Callable[[int], None],
        back: Callable[[], object],
    ) -> None:
        super().__init__()
        self._controller = controller
        self._link = link
        self._carrier = carrier
        self.setProperty("role", "strip")
        self.name = label(role="strong")
        self.name.setMaximumWidth(240)
        note = eliding_label(Qt.TextElideMode.ElideRight)
        note.setText("Regions are saved with the study.")
        note.setProperty("role", "muted")
        self.earlier = button("‹", "The exam before. ([)", lambda: step(-1))
        self.later = button("›", "The next exam. (])", lambda: step(1))
        self.back = button("Back to the study", "See what changed.", back)
        self.carry = button(CARRY, CARRY_TIP, lambda: carrier.carry(link.key))
        parts = self.earlier, self.later, self.name, note, self.carry, self.back
        self.setLayout(row(*parts, growing=note, margins=(8, 3, 8, 3), spacing=6))
        link.changed.connect(self._follow)
        controller.results_changed.connect(self._follow)
        self.hide()

    def _follow(self) -> None:
        study = self._controller.study
        key = self._link.key
        self.setVisible(bool(key))
        if study and key in study.subjects:
            self.carry.setVisible(self._carrier.can_carry(key))
            keys = list(study.included)
            self.name.setText(study.subjects[key].label)
            self.earlier.setEnabled(keys[:1] != [key])
            self.later.setEnabled(keys[-1:] != [key])
