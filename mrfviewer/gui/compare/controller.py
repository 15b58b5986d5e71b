"""What is compared, and how it is looked at. The pictures are Maps' own canvas, which follows this."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np
from PyQt6.QtCore import QObject, QTimer, pyqtSignal

from mrfviewer.figures.scene import Scene
from mrfviewer.gui.jobs import Jobs
from mrfviewer.gui.maps.controller import Controller
from mrfviewer.gui.widgets import make
from mrfviewer.render.layers import Layer
from mrfviewer.render.view import View
from mrfviewer.results.layers import tissue_bounds
from mrfviewer.study.change.comparison import Comparison, Question

Mode = Literal["Side by side", "Flicker", "Change", "Agreement"]

_FLICKER_MS = 600


class CompareController(Controller):
    """`comparison` answers the `question`, and is None while it is being worked out."""

    compared = pyqtSignal()

    def __init__(self, jobs: Jobs, parent: QObject) -> None:
        super().__init__(jobs, parent)
        self.question: Question | None = None
        self.comparison: Comparison | None = None
        # Why there is no comparison.
        self.message = ""
        self.mode: Mode = "Side by side"
        self.flicker = make(QTimer, parent=self, interval=_FLICKER_MS, timeout=self.flip)
        self._view = View()
        self._last: Comparison | None = None
        self._scene: Scene | None = None
        self._flipped = False

    @property
    def view(self) -> View:
        return self._view

    @property
    def scene(self) -> Scene | None:
        if self._scene and self.mode == "Flicker":
            return replace(self._scene, layers=[self._scene.layers[self._flipped]])
        return self._scene

    def look_like(self, view: View) -> None:
        """Take the sides and the slicing from another view of the subject."""
        kept = {"radiological", "quadruped", "orientation", "axis"}
        self.look(**view.model_dump(include=kept))

    def look(self, **changes: Any) -> None:
        """The days share one colour window."""
        if self._scene and (question := self.question) and "windows" in changes:
            days = [layer.key for layer in self._scene.layers if layer.parameter == question.parameter]
            moved = [window for key, window in changes["windows"].items() if window != self.view.windows.get(key)]
            if moved and any(changes["windows"].get(key) == moved[0] for key in days):
                changes["windows"] |= dict.fromkeys([*days, *(day.name for day in question.days)], moved[0])
        super().look(**changes)

    def ask(self, question: Question | None, message: str = "") -> None:
        before = self.question
        if not (before and question and before.parameter == question.parameter):
            self.view.windows = {}
        if not (before and question and before.earlier.maps is question.earlier.maps):
            self.view.cursor = None
        self.question = question
        self.comparison = None
        self.message = "Registering…" if question else message
        if not question:
            self.stop()
            self._last = None
        else:
            last = self._last
            self.jobs.long.submit(
                self, lambda progress: Comparison.of(question, progress, last), self._show, self._finish
            )
        self._arrange()

    def stop(self) -> None:
        self.flicker.stop()
        self.jobs.long.cancel(self)

    def set_mode(self, mode: Mode) -> None:
        self.mode = mode
        self.view.maximised = False
        self._arrange()

    def flip(self) -> None:
        self._flipped = not self._flipped
        self.redraw.emit()

    def _show(self, comparison: Comparison) -> None:
        self.comparison = comparison
        self._last = comparison
        self.message = ""
        self._arrange()

    def _finish(self, message: str | None) -> None:
        if self.question and not self.comparison:
            self.message = message or "The comparison was stopped."
            self._arrange()

    def _arrange(self) -> None:
        self._scene = None
        if comparison := self.comparison:
            earlier = comparison.question.earlier
            layers = self._layers(comparison)
            fitted = earlier.values(comparison.question.parameter)
            self._scene = Scene(earlier.maps.reference, layers, self.view, tissue_bounds(np.isfinite(fitted) * 1.0))
        if self._scene and self.mode == "Flicker":
            self.flicker.start()
        else:
            self.flicker.stop()
        # Flags and fading would blink, and hide whether the anatomy moves.
        self.view.flags = self.mode != "Flicker"
        self.view.confidence = "off" if self.mode == "Flicker" else "fade"
        self.compared.emit()
        self.view_changed.emit()

    def _layers(self, comparison: Comparison) -> list[Layer]:
        question = comparison.question
        if self.mode == "Side by side":
            return [comparison.day_layer(day) for day in question.days]
        pair = [comparison.day_layer(day, shifted=True) for day in (question.earlier, question.later)]
        return [*pair, *comparison.change_layers()] if self.mode == "Change" else pair
