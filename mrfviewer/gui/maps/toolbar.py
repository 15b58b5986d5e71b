"""The strips above and below the pictures: what is shown, and which slice."""

from PyQt6.QtCore import QSignalBlocker, Qt, QTimer
from PyQt6.QtWidgets import QHBoxLayout, QMenu, QPushButton, QSlider, QWidget

from mrfviewer.gui.dialogs import Combo, button
from mrfviewer.gui.maps.controller import Controller
from mrfviewer.gui.theme import label
from mrfviewer.gui.widgets import make, slider
from mrfviewer.render.layers import cut_off, scale_of
from mrfviewer.render.planes import Plane
from mrfviewer.render.text import number, quantity, symbol

LAYOUTS = {"grid": "Map grid", "planes": "Three planes", "lightbox": "Lightbox"}
CONFIDENCE = {
    "fade": "Fade the uncertain",
    "threshold": "Outline the confident",
    "sd": "Show the SD",
    "width": "Show the 90 % width",
    "probability": "Show a probability",
    "off": "Values only",
}
_STEPS = 200


def _slider(tip: str, **properties: object) -> QSlider:
    return slider(tip, focusPolicy=Qt.FocusPolicy.TabFocus, **properties)


def _strip(owner: QWidget, *widgets: QWidget) -> QHBoxLayout:
    layout = QHBoxLayout(owner)
    layout.setContentsMargins(4, 4, 4, 4)
    for widget in widgets:
        layout.addWidget(widget, 100 if isinstance(widget, QSlider) else 0)
    return layout


class Toolbar(QWidget):
    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self.controller = controller
        tip = "Every map on one slice, or one map in three planes or on all slices."
        self.layouts = Combo(LAYOUTS, tip, lambda value: controller.look(layout=value, maximised=False))
        self.planes = Combo({}, "The direction of the slices.", lambda value: controller.look(axis=value))
        self.planes.setSizeAdjustPolicy(Combo.SizeAdjustPolicy.AdjustToContents)
        self._menu = make(QMenu, parent=self, aboutToShow=self._list_layers)
        self.maps = make(QPushButton, text="Maps", toolTip="Choose the maps and scans to show.", minimumWidth=72)
        self.maps.setMenu(self._menu)
        tip = "How to show confidence, which is how much the scan narrowed what was assumed before it."
        self.confidence = Combo(CONFIDENCE, tip, lambda value: controller.look(confidence=value))
        tip = "On which side of the cut-off the true value lies."
        self.side = Combo({True: "above", False: "below"}, tip, lambda value: controller.look(above=value))
        self.level = _slider("The cut-off.", maximum=_STEPS, maximumWidth=220, valueChanged=self._set_level)
        self._level_text = label()
        self._level_text.setMinimumWidth(64)
        controls = self.layouts, self.planes, self.maps, self.confidence, self.side, self.level, self._level_text
        tip = "Two days, or this map and another tool's: side by side, their change, and their agreement."
        self.compare = make(QPushButton, text="Compare", toolTip=tip)
        strip = _strip(self, *controls)
        strip.addStretch(1)
        strip.addWidget(self.compare)
        for signal in (controller.view_changed, controller.maps_changed):
            signal.connect(self._follow)
        self._follow()

    def _follow(self) -> None:
        scene = self.controller.scene
        view = self.controller.view
        self.setEnabled(bool(scene))
        results = self.controller.opened.finished_results if self.controller.opened else []
        parameters = [each for maps in results for each in maps.parameters]
        self.compare.setVisible(len(set(parameters)) < len(parameters))
        self.side.setVisible(view.confidence == "probability")
        for widget in (self.level, self._level_text):
            widget.setVisible(view.confidence in ("probability", "threshold"))
        planes = [Plane.of(scene.reference, view, normal) for normal in (2, 1, 0)] if scene else []
        names = {each.normal: each.name if each.edges else f"Axis {each.axes[2] + 1}" for each in planes}
        self.planes.offer(names or {2: "Axial"})
        if not scene:
            return
        self.planes.select(Plane.of(scene.reference, view).normal)
        self.planes.setEnabled(view.layout != "planes")
        self.layouts.select(view.layout)
        self.confidence.select(view.confidence)
        self.side.select(view.above)
        layer = scene.selected
        share = view.least_confidence
        text = f"{share:.0%}"
        if view.confidence == "probability":
            low, high = view.windows.get(layer.key, layer.window)
            usable = scale_of(layer, view).mode == "probability"
            share = (cut_off(layer, view) - low) / (high - low)
            text = quantity(cut_off(layer, view), layer.parameter.unit) if usable else "click a map"
        with QSignalBlocker(self.level):
            self.level.setValue(round(min(max(share, 0), 1) * _STEPS))
        self._level_text.setText(text)

    def _set_level(self, step: int) -> None:
        if (scene := self.controller.scene) and scene.view.confidence == "probability":
            key = scene.selected.key
            low, high = scene.view.windows.get(key, scene.selected.window)
            rounded = float(f"{low + (high - low) * step / _STEPS:.3g}")
            self.controller.look(cut_offs=scene.view.cut_offs | {key: rounded})
        else:
            self.controller.look(least_confidence=step / _STEPS)

    def _list_layers(self) -> None:
        self._menu.clear()
        if scene := self.controller.scene:
            alone = scene.view.layout != "grid" or scene.view.maximised
            for layer in scene.layers:
                action = self._menu.addAction(symbol(layer.key).replace("&", "&&"))
                assert action
                action.setCheckable(True)
                action.setChecked(layer is scene.selected if alone else layer in scene.visible)
                action.triggered.connect(lambda shown, key=layer.key: self._choose(key, shown, alone))

    def _choose(self, key: str, shown: bool, alone: bool) -> None:
        if alone:
            self.controller.look(selected=key)
        else:
            self.controller.look(shown=self.controller.view.shown | {key: shown})


class SliceBar(QWidget):
    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self.controller = controller
        self._axis = 2
        self.slices = _slider("The slice (wheel, or arrow keys).", valueChanged=self._set_slice)
        self.frames = _slider("The echo or frame (Shift + wheel).", valueChanged=lambda at: controller.look(frame=at))
        self._slice_text = label()
        self._frame_text = label()
        self._world = label(role="muted")
        self._world.setToolTip("The cursor in the file's world coordinates: right, anterior, superior.")
        for text, width in ((self._slice_text, 104), (self._frame_text, 104), (self._world, 156)):
            text.setMinimumWidth(width)
        self._world.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.play = button("Play", "Run through the echoes or frames.", self.toggle_play)
        self._player = make(QTimer, parent=self, timeout=lambda: controller.step_frame(1))
        _strip(self, self.slices, self._slice_text, self.play, self.frames, self._frame_text, self._world)
        for signal in (controller.view_changed, controller.maps_changed, controller.cursor_moved):
            signal.connect(self._follow)
        self._follow()

    def toggle_play(self) -> None:
        if self._player.isActive() or self.frames.isHidden():
            self._player.stop()
        else:
            self._player.start(max(16, min(120, 4000 // (self.frames.maximum() + 1))))
        self.play.setText("Pause" if self._player.isActive() else "Play")

    def _set_slice(self, index: int) -> None:
        if scene := self.controller.scene:
            self.controller.step(self._axis, index - scene.cursor[self._axis])

    def _follow(self) -> None:
        scene = self.controller.scene
        frames = max(layer.frames for layer in (*scene.visible, scene.selected)) if scene else 1
        for widget in (self.play, self.frames, self._frame_text):
            widget.setVisible(frames > 1)
        if frames == 1 and self._player.isActive():
            self.toggle_play()
        self.setEnabled(bool(scene))
        if not scene:
            return
        self._axis = Plane.of(scene.reference, scene.view).axes[2]
        for bar, text, word, index, count in (
            (self.slices, self._slice_text, "Slice", scene.cursor[self._axis], scene.reference.grid[self._axis]),
            (self.frames, self._frame_text, "Frame", min(scene.view.frame, frames - 1), frames),
        ):
            with QSignalBlocker(bar):
                bar.setRange(0, count - 1)
                bar.setValue(index)
            text.setText(f"{word} {index + 1} of {count}")
        self._world.setText(f"{', '.join(map(number, scene.world_mm(scene.cursor).round(2)))} mm")
