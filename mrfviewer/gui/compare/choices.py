"""The choice of days, map and registration."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from PyQt6.QtWidgets import QCheckBox, QWidget

from mrfviewer.gui.compare.controller import CompareController
from mrfviewer.gui.dialogs import Combo
from mrfviewer.gui.theme import label
from mrfviewer.gui.widgets import make, row
from mrfviewer.render.text import symbol
from mrfviewer.study.change.comparison import Question
from mrfviewer.study.change.days import Day, shared_parameters, usual_method

_METHODS = {"rigid": "Rigid", "affine": "Affine", "none": "Unregistered"}


class Choices(QWidget):
    def __init__(self, controller: CompareController) -> None:
        super().__init__()
        self.controller = controller
        self._days: tuple[Day, ...] = ()
        self.parameter = Combo({}, "The map to compare.", lambda chosen: self._change(parameter=chosen))
        self.earlier = Combo({}, "The day to start from. The others are laid over it.", self._choose_earlier)
        self.later = Combo({}, "The day to compare with it.", self._choose_later)
        tip = "Rigid turns and shifts a day. Affine also stretches it, for scans that are distorted differently."
        self.method = Combo(_METHODS, tip, lambda chosen: self._change(method=chosen))
        self.raw = make(QCheckBox, text="Raw change", clicked=lambda on: self._change(raw=on))
        self.raw.setToolTip("Leave in the shift of the whole scan, such as another dose of contrast gives.")
        for combo in (self.parameter, self.earlier, self.later):
            combo.setSizeAdjustPolicy(Combo.SizeAdjustPolicy.AdjustToContents)
            combo.setMaximumWidth(130)
        parts = self.parameter, self.earlier, label("→"), self.later, self.method, self.raw
        self.setLayout(row(*parts, margins=(0, 0, 0, 0), spacing=5))
        controller.compared.connect(self._follow)

    def offer(self, days: Sequence[Day]) -> None:
        """The choices stay as they are if the days have the same names as before."""
        before = self.controller.question
        same = [day.name for day in days] == [day.name for day in self._days]
        self._days = tuple(days)
        named = {day.name: day for day in days}
        if before and same and self._ask(named[before.earlier.name], named[before.later.name], before):
            return
        for index, earlier in enumerate(days):
            if any(self._ask(earlier, later) for later in days[index + 1 :]):
                return
        self.controller.ask(None, "A comparison needs two results that have a map in common.")

    def _ask(self, earlier: Day, later: Day, before: Question | None = None) -> bool:
        """Whether the two can be compared."""
        if not (shared := shared_parameters(earlier, later)):
            return False
        parameter = before.parameter if before and before.parameter in shared else shared[0]
        days = tuple(day for day in self._days if day.determines(parameter))
        # Between tools, a difference of scale is what one wants to see.
        raw = before.raw if before else earlier.foreign != later.foreign
        self.controller.ask(Question(days, earlier, later, parameter, before.method if before else None, raw))
        return True

    def _change(self, **changes: Any) -> None:
        if question := self.controller.question:
            self._ask(question.earlier, question.later, replace(question, **changes))

    def _choose_earlier(self, day: Day) -> None:
        if question := self.controller.question:
            self._ask(day, question.earlier if day is question.later else question.later, question)

    def _choose_later(self, day: Day) -> None:
        if question := self.controller.question:
            self._ask(question.later if day is question.earlier else question.earlier, day, question)

    def _follow(self) -> None:
        question = self.controller.question
        self.setEnabled(bool(question))
        if not question:
            return
        shared = shared_parameters(question.earlier, question.later)
        self.parameter.offer({each: symbol(each.name) for each in shared})
        self.parameter.select(question.parameter)
        for combo, day in ((self.earlier, question.earlier), (self.later, question.later)):
            combo.offer({each: each.name for each in question.days})
            combo.select(day)
        self.method.select(question.method or usual_method(question.earlier, question.later))
        self.raw.setChecked(question.raw)
