"""The chosen exam: whose it is, what was found for it, and the settings that are its own."""

import re
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any

from PyQt6.QtWidgets import QCheckBox, QWidget

from mrfviewer.gui.dialogs import Combo, as_tip, choose_file
from mrfviewer.gui.study.controller import StudyController
from mrfviewer.gui.study.fields import DoseField, Edits, TextField, narrow, tight_form, with_typed
from mrfviewer.gui.study.settings_box import REFERENCE_TIP, SHORT_SIDES, SIDES_TIP
from mrfviewer.gui.theme import label
from mrfviewer.gui.widgets import make
from mrfviewer.io.images.formats import stem
from mrfviewer.sequences.setting_names import DOSE_SETTINGS
from mrfviewer.study.opened import OpenStudy
from mrfviewer.study.summaries.over_time import WHOLE

# Each of the exam's files, by the table's column: its name, and its tip.
_FILES = {
    "pre": ("Before", "The scan before contrast."),
    "series": ("After", "The scan after contrast, or the only series."),
    "spin_echoes": ("Spin echoes", "A spin-echo train from before contrast, for T2 and StO2."),
    "gradient_echoes": ("Gradient echoes", "A gradient-echo train from before contrast, for StO2."),
    "diffusion": ("Diffusion", "A diffusion series or an ADC map, which makes VSI surer."),
    "anatomy": ("Anatomy", "The image to show under the maps."),
    "mask": ("Mask", "Only the voxels inside it are fitted."),
}
_OTHER = "Another file…"
_SHARED = "As all exams"


class ExamBox(QWidget):
    def __init__(self, controller: StudyController) -> None:
        super().__init__()
        self._controller = controller
        self._key = ""
        name_tip = "It appears in every result. Typing another subject's name moves this exam to that subject."
        self.name = TextField(name_tip, self._rename)
        self.day = TextField("A number places it on the time axis.", lambda text: self._correct(day=text))
        self.group = TextField("Such as the treatment. It holds for all the subject's days.", self._regroup)
        self.files = {column: narrow(Combo({}, "", partial(self._choose, column))) for column in _FILES}
        self.dose = DoseField(self._set_dose)
        self.reference = Combo({}, REFERENCE_TIP, lambda name: self._correct(reference=name))
        self.sides = Combo({None: _SHARED} | SHORT_SIDES, SIDES_TIP, lambda sides: self._correct(sides=sides))
        self.included = make(QCheckBox, text="Include in the study", clicked=lambda on: self._correct(included=on))
        self.included.setToolTip("An exam that is left out is in no table, plot or group mean.")
        self._form = tight_form(
            self,
            label("THIS EXAM", "heading"),
            ("Subject", self.name),
            ("Day", self.day),
            ("Group", self.group),
            ("Dose", self.dose),
            ("Reference", narrow(self.reference)),
            ("Sides", narrow(self.sides)),
            self.included,
            label("ITS SCANS", "heading"),
            *((name, self.files[column]) for column, (name, _) in _FILES.items()),
        )
        for signal in (controller.study_changed, controller.selection_changed):
            signal.connect(self._follow)
        controller.results_changed.connect(self._offer_references)

    def _correct(self, **changes: Any) -> None:
        self._controller.change(lambda study: study.correct([self._key], **changes))

    def _own_exams(self, study: OpenStudy) -> list[str]:
        return [key for key, each in study.subjects.items() if each.name == study.subjects[self._key].name]

    def _rename(self, name: str) -> None:
        """A name that another subject has takes this exam alone there. A new name is for all the subject's days."""

        def rename(study: OpenStudy) -> None:
            if other := next((each for each in study.subjects.values() if each.name == name), None):
                study.correct([self._key], name=name, group=other.group)
            else:
                study.correct(self._own_exams(study), name=name)

        self._controller.change(rename)

    def _regroup(self, group: str) -> None:
        self._controller.change(lambda study: study.correct(self._own_exams(study), group=group))

    def _set_dose(self, typed: Edits) -> None:
        def edit(study: OpenStudy) -> None:
            study.correct([self._key], edits=with_typed(study.entry(self._key).edits, typed, DOSE_SETTINGS))

        self._controller.change(edit)

    def _choose(self, column: str, chosen: Any) -> None:
        if chosen == _OTHER and not (chosen := choose_file(self, _FILES[column][1])):
            self._follow()
            return
        self._controller.change(lambda study: study.choose_file(self._key, column, chosen))

    def _follow(self) -> None:
        study = self._controller.study
        subject = self._controller.subject
        assert study and subject
        if self._key != self._controller.selected:
            for field in self.findChildren(TextField):
                field.setModified(False)
        self._key = self._controller.selected
        entry = study.entry(self._key)
        self.name.show_text(subject.name)
        self.day.show_text(subject.day)
        self.group.show_text(subject.group)
        self.dose.show_dose(subject.own_edits, "as all")
        self._form.setRowVisible(self.dose, bool(subject.pre))
        self.sides.select(entry.sides)
        self.included.setChecked(entry.included)
        self._offer_references()
        titles = _shortened(study.source.exams[self._key].scans)
        for column, combo in self.files.items():
            file = subject.files.get(column)
            own = {file: stem(file.name)} if file and file not in titles else {}
            combo.offer({None: "–"} | titles | own | {_OTHER: _OTHER})
            combo.select(file)
            combo.setToolTip(as_tip(f"{_FILES[column][1]} {file or ''}"))

    def _offer_references(self) -> None:
        outcome = self._controller.outcomes.get(self._key)
        assert self._controller.study and self._controller.subject
        found = self._controller.study.source.exams[self._key].subject.reference
        own = self._controller.study.entry(self._key).reference
        own = found if own is None else own
        names = [own, *(row.region for row in (outcome.statistics if outcome else ()))]
        self.reference.offer({None: _SHARED, "": "None"} | {name: name for name in names if name and name != WHOLE})
        self.reference.select(own)


def _shortened(titles: dict[Path, str]) -> dict[Path, str]:
    """Without the subject and day that all start with."""
    columns = zip(*(re.split("[-_]", title) for title in titles.values()), strict=False)
    shared = sum(len(words[0]) + 1 for words in takewhile(lambda words: len(set(words)) == 1, columns))
    return {file: title[shared:] or title for file, title in titles.items()}
