"""Carrying one exam's regions to its subject's other days, which only ever happens on request."""

from functools import partial
from typing import TYPE_CHECKING, Any

from PyQt6.QtWidgets import QWidget

from mrfviewer.core.errors import InputError
from mrfviewer.core.progress import Progress
from mrfviewer.gui.dialogs import Answer, ask
from mrfviewer.gui.study.controller import StudyController
from mrfviewer.study.labels import day_name
from mrfviewer.study.subject import process

if TYPE_CHECKING:
    from mrfviewer.study.carrying import Carried
    from mrfviewer.study.opened import OpenStudy

CARRY = "Carry the regions to the other days"
CARRY_TIP = "Registers the days, and lays this day's regions on each. Then edit them there, since a lesion grows."


class Carrier:
    def __init__(self, controller: StudyController, parent: QWidget) -> None:
        self._controller = controller
        self._parent = parent

    def can_carry(self, key: str) -> bool:
        study = self._controller.study
        subject = study.subjects.get(key) if study else None
        return bool(subject and (subject.regions or subject.outlines) and self._other_days(key))

    def carry(self, key: str) -> None:
        controller = self._controller
        controller.changing.emit()
        study = controller.study
        if not (study and self.can_carry(key)):
            controller.status.emit("Draw a region first, in an exam whose subject has other days.")
            return
        if not (others := self._agreed_to(study, self._other_days(key))):
            return
        source = study.subjects[key]
        targets = {each: controller.outcomes[each] for each in others}
        plan = study.plan

        def work(progress: Progress) -> Any:
            from mrfviewer.study.carrying import carry

            # Its own outcome may still be on its way, after the last stroke.
            outcome = process(source, plan.with_source_read(), progress)
            if outcome.failure:
                raise outcome.failure
            return list(carry(outcome, targets, plan, progress))

        controller.jobs.long.submit("carry", work, partial(self._save, study, source.day))

    def keep(self, source: str, target: str, carried: "Carried") -> None:
        """Regions that the comparison of two days has carried."""
        self._controller.changing.emit()
        if (study := self._controller.study) and self._agreed_to(study, [target]):
            self._save(study, study.subjects[source].day, [(target, carried)])

    def _agreed_to(self, study: "OpenStudy", keys: list[str]) -> list[str]:
        """The exams to carry to. One that has regions keeps them, unless the user says otherwise."""
        outlined = [key for key in keys if study.subjects[key].regions or study.subjects[key].outlines]
        if not outlined:
            return keys
        bare = [key for key in keys if key not in outlined]
        days = ", ".join(day_name(study.subjects[key].day) for key in outlined)
        question = f"There are regions already on: {days}. Replace them?"
        question += "\n\nNo carries only to the days that have none." if bare else ""
        chosen = ask(self._parent, question, Answer.Yes | Answer.No | Answer.Cancel)
        return {Answer.Yes: keys, Answer.No: bare}.get(chosen, [])

    def _other_days(self, key: str) -> list[str]:
        study = self._controller.study
        assert study
        outcomes = self._controller.outcomes
        days = study.days_of(study.subjects[key].name)
        return [each for each in days if each != key and each in outcomes and outcomes[each].files]

    def _save(self, study: "OpenStudy", day: str, results: "list[tuple[str, Carried | InputError]]") -> None:
        controller = self._controller
        if study is not controller.study:
            return
        carried = {key: result for key, result in results if not isinstance(result, InputError)}

        def save(study: "OpenStudy") -> None:
            for key, (regions, on, reference, doubt) in carried.items():
                study.save_outlines(key, regions, on, reference, carried_from=day, weak_match=bool(doubt))

        if carried and controller.change(save, redone=tuple(carried)):
            days = ", ".join(day_name(study.subjects[key].day) for key in carried)
            weak = ", ".join(day_name(study.subjects[key].day) for key, each in carried.items() if each.doubt)
            doubt = f" The registration is only a weak match on {weak}." if weak else ""
            controller.status.emit(f"Carried to {days}. Open each and check its regions, since a lesion grows.{doubt}")
        if failures := [str(result) for _, result in results if isinstance(result, InputError)]:
            controller.jobs.long.failed.emit(" ".join([*failures, "No region was carried there."]))
