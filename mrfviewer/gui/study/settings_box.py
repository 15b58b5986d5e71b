"""The settings that all exams share."""

from dataclasses import replace

from PyQt6.QtWidgets import QWidget

from mrfviewer.gui.dialogs import Combo
from mrfviewer.gui.study.controller import StudyController
from mrfviewer.gui.study.fields import DoseField, Edits, TextField, narrow, tight_form, with_typed
from mrfviewer.gui.theme import label
from mrfviewer.render.view import SIDES
from mrfviewer.sequences.gesfidse import Gesfidse
from mrfviewer.sequences.setting_names import DOSE_SETTINGS, SETTING_NAMES
from mrfviewer.study.opened import OpenStudy
from mrfviewer.study.summaries.over_time import WHOLE

SIDES_TIP = "Which side is which. A prone quadruped is often filed as a prone or a supine human. No figure changes."
REFERENCE_TIP = "The healthy region that the others are compared with. Mirroring a region in Maps sets it."
SHORT_SIDES = SIDES | {
    ("", False): "As filed: human",
    ("", True): "As filed: quadruped",
    ("RIA", True): "Quadruped, filed prone",
    ("LSA", True): "Quadruped, filed supine",
    ("LAS", False): "Left and right swapped",
    ("RAS", False): "The file's axes are right",
}


class SettingsBox(QWidget):
    def __init__(self, controller: StudyController) -> None:
        super().__init__()
        self._controller = controller
        change = controller.change
        self.dose = DoseField(lambda typed: self._edit(typed, DOSE_SETTINGS))
        self.haematocrit = TextField(SETTING_NAMES["haematocrit"].tip, self._edit_haematocrit)
        self.sides = Combo(SHORT_SIDES, SIDES_TIP, lambda sides: change(lambda study: study.set_sides(sides)))
        self.reference = Combo({}, REFERENCE_TIP, lambda name: change(lambda study: study.set_reference(name)))
        self._form = tight_form(
            self,
            label("ALL EXAMS", "heading"),
            ("Dose", self.dose),
            ("Haematocrit", self.haematocrit),
            ("Reference", narrow(self.reference)),
            ("Sides", narrow(self.sides)),
        )
        controller.study_changed.connect(self._follow)
        controller.results_changed.connect(self._offer_references)

    def _edit(self, typed: Edits, replacing: tuple[str, ...]) -> None:
        def edit(study: OpenStudy) -> None:
            study.change_plan(replace(study.plan, edits=with_typed(study.plan.edits, typed, replacing)))

        self._controller.change(edit)

    def _edit_haematocrit(self, text: str) -> None:
        self._edit({"haematocrit": text} if text else {}, ("haematocrit",))

    def _follow(self) -> None:
        study = self._controller.study
        assert study
        usual = Gesfidse()
        self.dose.show_dose(study.plan.edits, f"{usual.contrast_ppm:g} assumed")
        self.haematocrit.show_text(study.plan.edits.get("haematocrit", ""))
        self.haematocrit.setPlaceholderText(f"{usual.haematocrit:g} assumed")
        self.sides.select(study.stored.sides)
        for field in (self.dose, self.haematocrit):
            self._form.setRowVisible(field, any(subject.pre for subject in study.subjects.values()))

    def _offer_references(self) -> None:
        assert self._controller.study
        chosen = self._controller.study.plan.reference
        names = [name for name in (chosen, *self._controller.regions) if name and name != WHOLE]
        self.reference.offer({None: "None"} | {name: name for name in names})
        self.reference.select(chosen)
