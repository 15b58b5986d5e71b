"""An exam of the study that is open in Maps. What is drawn or set there is saved with the study."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PyQt6.QtCore import QObject, pyqtSignal
from PyQt6.QtWidgets import QApplication

from mrfviewer.gui.maps.panel import MapsPanel
from mrfviewer.gui.study.controller import StudyController
from mrfviewer.gui.widgets import one_shot
from mrfviewer.study.subject import named_for
from mrfviewer.workspace.opened import OpenWorkspace
from mrfviewer.workspace.study_exam import ExamWork, open_exam, work_in

_SAVE_MS = 250


class MapsLink(QObject):
    """`key` is that of the exam in Maps, or empty while Maps holds something else."""

    changed = pyqtSignal()

    def __init__(self, controller: StudyController, maps: MapsPanel) -> None:
        super().__init__(controller)
        self._controller = controller
        self._maps = maps
        self.key = ""
        self._editor: object = None
        self._saved: ExamWork | None = None
        # What the study said of the exam when Maps last agreed with it.
        self._agreed: object = None
        self._source: Path | None = None
        self._saving = False
        self._timer = one_shot(self, self._save_between_strokes)
        for signal in (maps.controller.worked, maps.controller.view_changed, maps.controller.maps_changed):
            signal.connect(self._save_soon)
        maps.controller.maps_changed.connect(self._name_maps)
        maps.controller.workspace_changed.connect(self._notice_other_case)
        maps.files.leaving.connect(self.save)
        controller.changing.connect(self.save)
        controller.study_changed.connect(self._follow_study)

    @property
    def _opened(self) -> OpenWorkspace | None:
        opened = self._maps.controller.opened
        return opened if self.key and opened and opened.editor is self._editor else None

    def open(self, key: str, then: Callable[[], None] = lambda: None) -> None:
        """It is looked at as the exam before it was."""
        self.save()
        study = self._controller.study
        assert study
        subject = study.subjects[key]
        state = self._state(key)
        maps = self._maps.controller
        view = maps.view.model_copy(deep=True)
        opening = partial(open_exam, subject, study.plan, self._controller.outcomes.get(key), view, maps.library)

        def arrived() -> None:
            assert maps.opened
            if study is self._controller.study:
                self.key = key
                self._editor = maps.opened.editor
                self._saved = work_in(maps.opened)
                self._agreed = state
                self._source = study.source.path
                self.changed.emit()
                then()
                self._follow_study()

        self._maps.files.open_subject(opening, subject.label, arrived)

    def save(self) -> None:
        self._timer.stop()
        opened = self._opened
        saved = self._saved
        if self._saving or not (opened and saved):
            return
        work = work_in(opened, saved)
        if work != saved:
            self._saving = True
            try:
                is_saved = self._controller.change(partial(work.save, saved, opened, self.key), redone=(self.key,))
            finally:
                self._saving = False
            if not is_saved:
                # The work stays with Maps as unsaved, where it is autosaved and can be saved elsewhere.
                self._unlink()
                return
            self._saved = work
            self._agreed = self._state(self.key)
        if work.is_all_of(opened) and self._maps.files.unsaved and not self._maps.files.path:
            self._maps.files.mark_saved()

    def _save_between_strokes(self) -> None:
        if QApplication.mouseButtons().value:
            self._save_soon()
        else:
            self.save()

    def _save_soon(self) -> None:
        if self.key and not self._timer.isActive():
            self._timer.start(_SAVE_MS)

    def _state(self, key: str) -> object:
        study = self._controller.study
        assert study
        subject = study.subjects.get(key)
        if not subject:
            return None
        drawn = study.entry(key).drawn
        return study.home, subject, study.plan.settings, study.plan.reference_for(subject), drawn and drawn.revision

    def _follow_study(self) -> None:
        """Maps must not go on with outlines or settings that the study has replaced, and then save them back."""
        if self._saving or not self.key or self._agreed == self._state(self.key):
            return
        key = self.key
        self._unlink()
        study = self._controller.study
        if study and study.source.path == self._source and key in study.subjects:
            self.open(key)

    def _notice_other_case(self) -> None:
        if self.key and not self._opened:
            self._unlink()

    def _unlink(self) -> None:
        self.key = ""
        self.changed.emit()

    def _name_maps(self) -> None:
        """So that what is exported from Maps is named by subject and day, as the study's own maps are."""
        if (opened := self._opened) and self._controller.study and (fit := opened.exams[0].fit):
            named = named_for(fit.maps, self._controller.study.subjects[self.key])
            fit.maps.reference = named.reference
            fit.maps.record = named.record
