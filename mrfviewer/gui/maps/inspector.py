"""The posterior of the voxel under the cursor."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, zip_longest
from pathlib import Path
from textwrap import wrap
from typing import TYPE_CHECKING

import numpy as np
from PyQt6.QtCore import QPoint, QRectF, Qt, QTimer
from PyQt6.QtGui import QColor
from PyQt6.QtWidgets import QApplication, QHBoxLayout, QTabBar, QVBoxLayout, QWidget

from mrfviewer.core.atomic import atomic
from mrfviewer.figures.drawing import RIGHT, write
from mrfviewer.figures.pages import NOTICE, page
from mrfviewer.gui import widgets
from mrfviewer.gui.dialogs import Combo, button, choose_target
from mrfviewer.gui.maps.controller import Controller
from mrfviewer.gui.maps.marginal_row import MOST_PINS, MarginalRow
from mrfviewer.gui.plots import JointPlot, ResidualPlot, SignalPlot, TrainPlot
from mrfviewer.gui.theme import eliding_label, label
from mrfviewer.gui.widgets import set_or_hide
from mrfviewer.render import palette
from mrfviewer.render.text import quantity, symbol
from mrfviewer.results.record import Record
from mrfviewer.workspace.exams import OpenExam

if TYPE_CHECKING:
    from mrfviewer.mapping.fitting.inspection import Inspection, Marginal
    from mrfviewer.mapping.fitting.posteriors import Posteriors

_SAMPLERS = {"importance": "Checked", None: "Instant", "abc": "By ABC", "synthetic": "By MCMC"}
_SAMPLER_TIP = (
    "<p>Checked: after the instant answer, sample with the simulator and the true likelihood.</p>"
    "<p>ABC, and MCMC on a synthetic likelihood, are for a simulator that has no likelihood.</p>"
)
_REST_MS = 250
# Further marginals get a line each, so that six fit a small screen.
_FULL_ROWS = 3


@dataclass(frozen=True, eq=False)
class Shown:
    voxel: tuple[int, ...]
    inspection: "Inspection"
    marginals: "list[Marginal]"
    pinned: "list[list[Marginal] | None]"
    pair: tuple[int, int] | None
    joint: tuple[np.ndarray, np.ndarray, np.ndarray] | None


class Inspector(QWidget):
    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self.controller = controller
        self.shown: Shown | None = None
        self.rows: list[MarginalRow] = []
        self._exams: list[OpenExam] = []
        self._selected = ""
        self.title, self.message = label(role="strong"), label(role="muted", wrap=True)
        self.quality = eliding_label(Qt.TextElideMode.ElideRight)
        self.quality.setContentsMargins(0, 3, 0, 0)
        self.tabs = QTabBar()
        self.tabs.setDrawBase(False)
        self.tabs.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.tabs.setToolTip("Which scan's posterior to show.")
        self.tabs.currentChanged.connect(self.ask)
        self.pin = button("Pin", "Keep this voxel's curves, to compare others with it (K).", self.toggle_pin)
        head = QHBoxLayout()
        head.setSpacing(4)
        head.addWidget(self.title, 1)
        self._export = button("Export", "Save this picture, or its numbers.", self.export)
        for widget in (self.pin, button("Copy", "Copy these values as text.", self.copy), self._export):
            widget.setProperty("role", "compact")
            widget.setFixedWidth(46)
            head.addWidget(widget)
        self._body = QWidget()
        self._plots = QVBoxLayout(self._body)
        self._plots.setContentsMargins(0, 0, 0, 0)
        self._plots.setSpacing(2)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(10, 6, 8, 0)
        layout.setSpacing(2)
        layout.addLayout(head)
        for each in (self.tabs, self.message):
            layout.addWidget(each)
        layout.addWidget(self._body, 100)
        layout.addStretch(1)
        controller.maps_changed.connect(self._follow_exams)
        controller.view_changed.connect(self._follow_selection)
        controller.cursor_moved.connect(self.ask)
        self._pair = Combo(
            {}, "What is drawn below: the further scans, or two parameters' joint posterior.", lambda _: self.ask()
        )
        self.sampler = Combo(_SAMPLERS, _SAMPLER_TIP, lambda _: self.ask())
        self.echoes = button("Echoes", "Untick corrupt echoes, to fit without them.", lambda: None)
        self.echoes.setProperty("role", "compact")
        self._rest = QTimer(self)
        self._rest.setSingleShot(True)
        self._rest.timeout.connect(self._sample)
        self._building, self._builder = self._build_plots(), QTimer(self)
        self._builder.timeout.connect(self._build_next)
        controller.workspace_changed.connect(lambda: self._builder.start(20))
        self._follow_exams()

    @property
    def exam(self) -> OpenExam | None:
        return self._exams[self.tabs.currentIndex()] if self._exams else None

    def toggle_pin(self) -> None:
        if self.controller.opened and (scene := self.controller.scene):
            pins, (i, j, k) = self.controller.opened.workspace.pins, scene.cursor
            pins[:] = (
                [pin for pin in pins if pin != (i, j, k)] if (i, j, k) in pins else [*pins, (i, j, k)][-MOST_PINS:]
            )
            self._pins_changed()

    def clear_pins(self) -> None:
        if self.controller.opened and self.controller.opened.workspace.pins:
            self.controller.opened.workspace.pins.clear()
            self._pins_changed()

    def _pins_changed(self) -> None:
        self.controller.worked.emit()
        self.controller.redraw.emit()
        self.ask()

    def as_text(self) -> str:
        values = self.shown.inspection.lines() if self.shown else [self.message.text()]
        return "\n".join([self.title.text(), *values, *self._record.captions()])

    @property
    def _record(self) -> Record:
        return self.exam.maps.record if self.exam and self.exam.maps else Record()

    def copy(self) -> None:
        if clipboard := QApplication.clipboard():
            clipboard.setText(self.as_text())
            self.controller.status.emit("Copied the voxel's values.")

    def export(self) -> None:
        kinds = {".png": "Picture", ".json": "Numbers"}
        if self.shown and (path := choose_target(self, "Export the voxel", "voxel.png", kinds)):
            self.export_to(path)

    def export_to(self, path: Path) -> None:
        assert self.shown
        if path.suffix.lower() == ".json":
            with atomic(path) as target:
                target.write_text(self.shown.inspection.as_json(self.shown.voxel, self._record), "utf-8")
        else:
            captions = [line for caption in self._record.captions() for line in wrap(caption, 48)]
            height = self._body.height() + 40 + 13 * len(captions)
            with page(path, self._body.width() + 20, height) as painter:
                painter.fillRect(QRectF(0, 0, self.width() + 20, height), QColor(palette.PANEL))
                for number, caption in enumerate(captions):
                    below = QRectF(10, self._body.height() + 34 + 13 * number, self._body.width(), 13)
                    write(painter, below, caption, palette.MUTED, size=10)
                line = QRectF(10, 4, self._body.width(), 22)
                write(painter, line, self.title.text(), size=13, bold=True)
                write(painter, line, NOTICE, palette.MUTED, RIGHT, 10)
                self._body.render(painter, QPoint(10, 30))

    def _follow_exams(self) -> None:
        opened = self.controller.opened
        self._exams = [exam for exam in opened.exams if exam.fit] if opened else []
        titles = [opened.title_of(exam) for exam in self._exams] if opened else []
        if titles != [self.tabs.tabText(index) for index in range(self.tabs.count())]:
            self.tabs.blockSignals(True)
            while self.tabs.count():
                self.tabs.removeTab(0)
            for title in titles:
                self.tabs.addTab(title)
            self.tabs.blockSignals(False)
        self.tabs.setVisible(len(titles) > 1)
        self._selected = ""
        self._follow_selection()
        self.ask()

    def _follow_selection(self) -> None:
        if self.controller.opened and (scene := self.controller.scene) and scene.selected.key != self._selected:
            self._selected = scene.selected.key
            if (exam := self.controller.opened.exam_of(scene.selected)) in self._exams:
                self.tabs.setCurrentIndex(self._exams.index(exam))

    def ask(self) -> None:
        """Have the cursor's voxel inspected in the background."""
        opened, scene = self.controller.opened, self.controller.scene
        exam = self.exam
        self._rest.stop()
        self.controller.jobs.long.cancel("sample")
        if not (opened and scene and exam and exam.maps and (posteriors := exam.posteriors)):
            self.controller.jobs.quick.cancel("inspect")
            self._show(None)
            return
        voxels = [exam.maps.reference.voxel_at(scene.world_mm(each)) for each in (scene.cursor, *opened.workspace.pins)]
        pair = self._pair.value
        self.controller.jobs.quick.submit("inspect", lambda _: _inspect(posteriors, voxels, pair), self._show)

    def _sample(self) -> None:
        """Once the cursor rests."""
        if (shown := self.shown) and (sampler := self.sampler.value):
            self.controller.jobs.long.submit(
                "sample",
                lambda progress: _laid_out(
                    shown.voxel, shown.inspection.sampled(sampler, progress), shown.pinned, shown.pair
                ),
                self._show,
            )

    def _show(self, shown: Shown | None) -> None:
        self.shown, opened, scene = shown, self.controller.opened, self.controller.scene
        self.title.setText(f"Voxel ({', '.join(map(str, scene.cursor))})" if scene else "Voxel")
        self.pin.setText("Unpin" if opened and scene and scene.cursor in opened.workspace.pins else "Pin")
        self._body.setVisible(bool(shown))
        self._export.setEnabled(bool(shown))
        set_or_hide(self.message, "" if shown else self._values_in_words())
        if not shown:
            return
        for _ in self._building:
            pass
        self._show_marginals(shown)
        self._show_joint_or_trains(shown)
        chosen, simulated = self.sampler.value, bool(shown.inspection.model.protocol)
        self.sampler.offer({key: text for key, text in _SAMPLERS.items() if simulated or key in (None, "synthetic")})
        self.sampler.select(chosen)
        if not shown.inspection.effective_size:
            self._rest.start(_REST_MS)
        self.quality.setText(shown.inspection.fit_in_words())
        self._signal.show_curve(shown.inspection.curve)
        self._residual.show_curve(shown.inspection.curve)

    def _show_marginals(self, shown: Shown) -> None:
        while len(self.rows) < len(shown.marginals):
            self._add_row()
        for index, row in enumerate(self.rows):
            row.setVisible(index < len(shown.marginals))
        for index, marginal in enumerate(shown.marginals):
            advice = self._record.oxygen_advice() if marginal.parameter.name == "StO2" else ""
            self.rows[index].show_marginal(marginal, [each[index] if each else None for each in shown.pinned], advice)

    def _show_joint_or_trains(self, shown: Shown) -> None:
        """They share one place. The trains have it when they first appear."""
        names = [symbol(each.parameter.name) for each in shown.marginals]
        curves = shown.inspection.further_curves
        options: dict[tuple[int, int] | None, str] = {None: "Echo trains"} if curves else {}
        options |= {(a, b): f"{names[a]} with {names[b]}" for a, b in combinations(range(len(names)), 2)}
        self._pair.offer(options)
        self._pair.setVisible(bool(options))
        trains_chosen = bool(curves) and self._pair.value is None
        self._joint.setVisible(bool(shown.pair) and not trains_chosen)
        self._train_box.setVisible(trains_chosen)
        if trains_chosen:
            for plot, curve in zip_longest(self.trains, curves):
                plot.setVisible(bool(curve))
                if curve:
                    plot.show_curve(curve)
        elif shown.pair and shown.joint:
            self._pair.select(shown.pair)
            self._joint.show_joint([shown.marginals[index] for index in shown.pair], *shown.joint)

    def _add_row(self) -> MarginalRow:
        compact = len(self.rows) >= _FULL_ROWS
        self.rows.append(MarginalRow(compact))
        self._plots.insertWidget(len(self.rows) - 1, self.rows[-1], 0 if compact else 3)
        return self.rows[-1]

    def _build_next(self) -> None:
        if next(self._building, None) is None:
            self._builder.stop()

    def _build_plots(self) -> Iterator[QWidget]:
        """One at a time while the first fit runs, so that they delay neither the window nor a click."""
        self._joint = JointPlot()
        yield self._joint
        self._signal = SignalPlot()
        yield self._signal
        self._residual = ResidualPlot()
        self.trains = TrainPlot(), TrainPlot()
        self._train_box = QWidget()
        self._train_box.setLayout(widgets.row(*self.trains, margins=(0, 0, 0, 0), spacing=0))
        yield self._train_box
        for _ in range(_FULL_ROWS):
            yield self._add_row()
        self.quality.setToolTip(
            "The residual over the noise, squared. It is about 1 where the model explains the voxel."
        )
        strip = QHBoxLayout()
        strip.setSpacing(4)
        for control in (self._pair, self.sampler, self.echoes):
            strip.addWidget(control, control is self._pair)
        self._plots.addLayout(strip)
        for widget, share in (
            (self._joint, 4),
            (self._train_box, 4),
            (self.quality, 0),
            (self._signal, 3),
            (self._residual, 3),
        ):
            self._plots.addWidget(widget, share)

    def _values_in_words(self) -> str:
        """Without a posterior, what the maps themselves hold."""
        if not (scene := self.controller.scene):
            return ""
        world, lines = scene.world_mm(scene.cursor), []
        for layer in scene.visible:
            if (voxel := layer.voxel_at(world)) and np.isfinite(value := layer.value_at(world, scene.view.frame)):
                ends = [quantity(layer.quantiles[level][voxel], "") for level in (0.05, 0.95) if layer.quantiles]
                lines.append(
                    f"{layer.key}  {quantity(value, layer.parameter.unit)}" + (f" ({'–'.join(ends)})" if ends else "")
                )
        if methods := {bool(exam.posteriors) for exam in self._exams}:
            lines += ["", "This voxel is not fitted." if True in methods else "This method gives no posterior."]
        elif self.controller.fitting:
            lines += ["", "The posterior appears here once the fit has begun."]
        return "\n".join(lines).strip()


def _inspect(
    posteriors: "Posteriors", voxels: list[tuple[int, ...] | None], pair: tuple[int, int] | None
) -> Shown | None:
    here, *pinned = (posteriors.inspect(voxel) if voxel else None for voxel in voxels)
    if not (here and voxels[0]):
        return None
    return _laid_out(voxels[0], here, [each.marginals() if each else None for each in pinned], pair)


def _laid_out(
    voxel: tuple[int, ...], here: "Inspection", pinned: "list[list[Marginal] | None]", pair: tuple[int, int] | None
) -> Shown:
    marginals = here.marginals()
    pair = pair if pair and max(pair) < len(marginals) else (0, 1) if len(marginals) > 1 else None
    return Shown(
        voxel, here, marginals, pinned, pair, here.joint(marginals[pair[0]], marginals[pair[1]]) if pair else None
    )
