"""Seeded random use of the window: no crash, no hang, no stale result, no growth in memory.

python tests/benchmarks/wear.py [ACTIONS [SEED]]; without a screen, set QT_QPA_PLATFORM=offscreen.
"""

import faulthandler
import gc
import os
import random
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import numpy as np
from PyQt6.QtCore import QCoreApplication, QEvent, QPoint, QPointF, Qt, QTimer
from PyQt6.QtGui import QWheelEvent
from PyQt6.QtTest import QTest
from PyQt6.QtWidgets import QApplication, QFileDialog, QMessageBox

from mrfviewer.core.volume import Volume
from mrfviewer.gui.maps.toolbar import CONFIDENCE
from mrfviewer.gui.theme import apply_theme
from mrfviewer.gui.window import DESIGN, MainWindow
from mrfviewer.io.images import nifti

TIMES_MS = np.arange(1, 13) * 12.0
# Each simulated subject's T2 in ms, which tells whose maps are on show, and its grid.
SUBJECTS = {40: (24, 24, 3), 80: (40, 32, 5), 160: (16, 20, 1)}
BUTTONS = [Qt.MouseButton.LeftButton] * 4 + [Qt.MouseButton.RightButton, Qt.MouseButton.MiddleButton]
MODIFIERS = [Qt.KeyboardModifier.NoModifier, Qt.KeyboardModifier.ControlModifier, Qt.KeyboardModifier.ShiftModifier]
# Entries that leave, or that simulate for many seconds.
SKIPPED = ("-", "Quit", "Open the demo", "Fit the series as a T2* decay")
PATIENCE_S = 120


class Wear:
    def __init__(self, window, folder, seed, workspaces=("Maps", "Study")):
        self.window, self.folder, self.workspaces = window, folder, workspaces
        self.panel, self.random, self.counts = window.maps, random.Random(seed), Counter()
        self.files = [folder / f"{t2}.nii" for t2 in SUBJECTS]
        for path, (t2, grid) in zip(self.files, SUBJECTS.items(), strict=True):
            decay = 100 * np.exp(-TIMES_MS / t2) + np.random.default_rng(t2).normal(0, 0.5, (*grid, len(TIMES_MS)))
            nifti.write(path, Volume(np.abs(decay).astype(np.float32), np.eye(4), simulated=True), {})
            path.with_suffix(".toml").write_text(f'sequence = "spin_echo"\necho_times_ms = {TIMES_MS.tolist()}\n')
        nifti.write(folder / "anatomy.nii", Volume(np.ones((9, 9, 9), np.float32), np.diag([3.0, 3, 1, 1])), {})
        (folder / "cut.nii").write_bytes(self.files[0].read_bytes()[:999])
        self.files += [folder / name for name in ("anatomy.nii", "cut.nii", "case.mrfw", "regions_dseg.nii.gz")]

    def run(self, count):
        weights = {self.open: 2, self.menu: 8, self.drag: 6, self.wheel: 2, self.cancel: 1, self.setting: 1}
        weights |= {self.confidence: 1, self.switch: 1, self.close: 0.3, self.check: 1.5}
        if DESIGN in self.workspaces:
            weights[self.design] = 4
        watcher = QTimer()
        watcher.timeout.connect(self._reply)
        watcher.start(2)
        with (
            ExitStack() as ending,
            patch.multiple(
                QFileDialog,
                getOpenFileName=lambda *_: (str(self.random.choice(self.files)), ""),
                getOpenFileNames=lambda *_: ([str(each) for each in self.random.sample(self.files, 2)], ""),
                getSaveFileName=lambda parent, title, name, kinds: (str(self.folder / name), ""),
                getExistingDirectory=lambda *_: str(self.folder / "maps"),
            ),
        ):
            ending.callback(watcher.stop)
            for action in self.random.choices(list(weights), list(weights.values()), k=count):
                self.counts[action.__name__] += 1
                action()
                QTest.qWait(self.random.choice([0, 0, 1, 10]))
                QCoreApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
            self.check()
        return self.counts

    def open(self):
        self.panel.open([self.random.choice(self.files)])

    def menu(self):
        self.window.show_workspace("Maps")
        entries = [action for text, action in self.window.actions_by_text.items() if text not in SKIPPED]
        self.random.choice(entries).trigger()

    def drag(self):
        canvas, button = self.panel.canvas, self.random.choice(BUTTONS)
        QTest.mousePress(canvas, button, pos=self._point())
        for _ in range(self.random.randrange(4)):
            QTest.mouseMove(canvas, self._point())
            if self.random.random() < 0.1:
                self.panel.region_box.buttons["Undo"].click()
        QTest.mouseRelease(canvas, button, pos=self._point())
        if self.random.random() < 0.2:
            QTest.mouseDClick(canvas, BUTTONS[0], pos=self._point())

    def wheel(self):
        at, turn = QPointF(self._point()), QPoint(0, self.random.randint(-600, 600))
        held, phase = self.random.choice(MODIFIERS), Qt.ScrollPhase.NoScrollPhase
        event = QWheelEvent(at, at, QPoint(), turn, Qt.MouseButton.NoButton, held, phase, False)
        QApplication.sendEvent(self.panel.canvas, event)

    def cancel(self):
        self.window.cancel.click()

    def setting(self):
        box = self.panel.scan_box
        box.advanced.click()
        if field := box.fields.get("T2"):
            field.selectAll()
            QTest.keyClicks(field, self.random.choice(["10 400", "400 10", "x", " "]))
            QTest.keyClick(field, Qt.Key.Key_Return)

    def confidence(self):
        self.panel.controller.look(confidence=self.random.choice(list(CONFIDENCE)))
        self.panel.toolbar.level.setValue(self.random.randrange(200))

    def switch(self):
        self.window.show_workspace(self.random.choice(self.workspaces))

    def design(self):
        """A stroke, another mask or judge, or any entry of the menus."""
        design = self.window.show_workspace(DESIGN)
        entries = [action for text, action in self.window.actions_by_text.items() if text not in SKIPPED]
        view, names = design.images.display.mask_view, design.strip.names
        steps = [
            self.random.choice(entries).trigger,
            self.random.choice(design.strip.judges.buttons()).click,
            lambda: QTest.mouseClick(view, BUTTONS[0], pos=QPoint(80, self.random.randint(1, view.height()))),
            lambda: names.setCurrentIndex(self.random.randrange(max(names.count(), 1))),
            lambda: design.maps.questions.setCurrentIndex(self.random.randrange(2)),
            lambda: design.open([self.folder / self.random.choice(["design.mrfd", "mask.npy"])]),
        ]
        self.random.choices(steps, [6, 2, 2, 1, 1, 1])[0]()

    def close(self):
        """All of closing but the end, which would end the run."""
        self.panel.may_close()

    def check(self):
        """Once all is quiet, what is on show belongs to the open case."""
        jobs, deadline = self.window.jobs, time.monotonic() + PATIENCE_S
        QTest.qWait(1)
        while jobs.busy or QApplication.activeModalWidget():
            assert time.monotonic() < deadline, "the window hangs"
            QTest.qWait(2)
        controller, inspector = self.panel.controller, self.panel.inspector
        assert not controller.fitting
        if not (opened := controller.opened):
            return
        assert [scan.request for scan in opened.exams] == opened.workspace.requests
        assert set(np.unique(opened.editor.regions.labels)) <= {0, *opened.editor.regions.names}
        for scan in opened.exams:
            assert scan.finished or scan.error
            if scan.finished and scan.request.exam.main.path.stem.isdigit():
                self.counts["fits checked"] += 1
                assert abs(np.nanmedian(scan.fit.maps["T2"]) / int(scan.request.exam.main.path.stem) - 1) < 0.1
                assert any(layer.values is scan.fit.maps["T2"] for layer in opened.layers)
        if inspector.shown:
            fit = [scan.fit for scan in opened.exams if scan.fit][inspector.tabs.currentIndex()]
            assert inspector.shown.inspection.model is fit.posteriors.inspect(inspector.shown.voxel).model
            assert inspector.shown.voxel == fit.maps.reference.voxel_at(
                controller.scene.world_mm(controller.scene.cursor)
            )

    def _point(self):
        canvas = self.panel.canvas
        return QPoint(self.random.randint(1, canvas.width()), self.random.randint(1, canvas.height()))

    def _reply(self):
        if isinstance(dialog := QApplication.activeModalWidget(), QMessageBox):
            self.random.choice(dialog.buttons()).click()
        elif dialog:
            dialog.done(self.random.randrange(2))


def resident_mb():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def main(actions=4000, seed=0, rounds=8):
    faulthandler.enable()
    application, faults, sizes = QApplication([]), [], []
    apply_theme(application)
    sys.excepthook = lambda *fault: (faults.append(fault[0]), sys.__excepthook__(*fault))
    with tempfile.TemporaryDirectory() as folder:
        os.environ["MRFVIEWER_STATE"] = folder
        window = MainWindow()
        window.resize(1366, 740)
        window.show()
        wear = Wear(window, Path(folder), seed, ("Maps", "Study", DESIGN))
        for done in range(1, rounds + 1):
            wear.run(actions // rounds)
            gc.collect()
            sizes.append(resident_mb())
            print(f"{done * (actions // rounds)} actions: {sizes[-1]:.0f} MB, {len(application.allWidgets())} widgets")
        for name in {"Maps", DESIGN} & set(window.panels):
            window.panels[name].files.unsaved = False
        window.close()
    growth = sizes[-1] / sizes[rounds // 2 - 1] - 1
    print(f"{dict(wear.counts)}\n{len(faults)} errors; memory grew by {growth:.1%} over the second half")
    return int(bool(faults) or growth > 0.05)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
