"""How quickly the window answers. Needs a screen; under Xvfb, everything is drawn in software."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import nibabel as nib
import numpy as np
from measuring import rat, seconds
from PyQt6.QtCore import QEventLoop, QTimer
from PyQt6.QtWidgets import QApplication

from mrfviewer.gui.theme import apply_theme
from mrfviewer.gui.window import MainWindow

BARE = """
import os, numpy, pyqtgraph as pg
application = pg.mkQApp(); view = pg.image(numpy.zeros((128, 128)))
application.processEvents(); view.repaint(); os._exit(0)
"""
# Launches as the command does, and leaves once the condition holds and has been painted.
OURS = """
import os, sys
from mrfviewer.__main__ import main
from mrfviewer.gui.maps.canvas import Canvas
paint = Canvas.paintEvent
def painted(self, event):
    paint(self, event)
    opened = self.controller.opened
    if opened and ({condition}):
        os._exit(0)
Canvas.paintEvent = painted
main(sys.argv[1:])
"""
FITTED = "all(scan.finished for scan in opened.exams)"


def launch(code, *paths, repeats=3, cache=None):
    environment = os.environ | ({"MRFVIEWER_CACHE": cache} if cache else {})
    return seconds(lambda: subprocess.run([sys.executable, "-c", code, *paths], check=True, env=environment), repeats)


def wait(done):
    """Run the event loop until `done()`; gives the time taken and the longest stall, in ms."""
    loop, timer, ticks = QEventLoop(), QTimer(), [time.perf_counter()]
    timer.timeout.connect(lambda: (ticks.append(time.perf_counter()), done() and loop.quit()))
    timer.start(1)
    loop.exec()
    return 1e3 * (ticks[-1] - ticks[0]), 1e3 * np.diff(ticks).max()


def large_case(folder):
    """Five simulated maps with confidence, and anatomy, of 256×256×176 voxels."""
    x, y, z = np.ogrid[-1:1:256j, -1:1:256j, -1:1:176j]
    head = np.where(x**2 + y**2 + z**2 < 0.8, 1 + 0.5 * np.sin(9 * x) * np.cos(11 * y + z), np.nan).astype(np.float32)
    images = {"anatomy": head, "case_misfit": 2.8 * head}
    for name, size in {"BVf": 4, "VSI": 9, "StO2": 60, "T1": 1200, "T2": 90}.items():
        images |= {f"case_{name}map": size * head, f"case_desc-confidence_{name}map": head - 0.5}
    for name, values in images.items():
        nib.save(nib.Nifti1Image(values, np.eye(4)), folder / f"{name}.nii")
    (folder / "case_misfit.json").write_text('{"GeneratedBy": "mrfviewer", "Method": "gllim"}')
    return sorted(folder.glob("*.nii"))


def median_ms(work, count=30):
    return 1e3 * np.median([seconds(work, 1) for _ in range(count)])


def main():
    with tempfile.TemporaryDirectory() as cache:
        first = launch(OURS.format(condition="opened.exams[0].finished"), repeats=1, cache=cache)
    print(f"First launch, nothing compiled or simulated: the demo's vascular maps in {first:.1f} s")
    print(f"Later launches: all five of the demo's maps in {launch(OURS.format(condition=FITTED)):.1f} s")
    bare, image = launch(BARE), launch(OURS.format(condition=True), *rat())
    print(f"Launch to the first image of a rat pair: {image:.2f} s, {image / bare:.1f}× a bare pyqtgraph window")
    print(f"Launch to its maps, model cached: {launch(OURS.format(condition=FITTED), *rat()):.2f} s")

    application = QApplication([])
    apply_theme(application)
    sys.setswitchinterval(0.0002)
    window = MainWindow()
    window.resize(1366, 740)
    window.show()
    panel, controller = window.maps, window.maps.controller
    wait(lambda: True)

    def idle():
        return not (window.jobs.long.busy or window.jobs.quick.busy)

    for day in ("D19T01", "D25T07"):
        panel.files.open(rat(day), add=False)
        print("Opening a rat pair in the window: {:.0f} ms, longest stall {:.0f} ms".format(*wait(idle)))
    random = np.random.default_rng(0)

    def click():
        controller.move_cursor((*random.integers(50, 70, 2), 2))
        wait(idle)
        application.processEvents()

    print(f"A click to a painted inspector: {median_ms(click):.0f} ms")
    with tempfile.TemporaryDirectory() as folder:
        panel.files.open(large_case(Path(folder)), add=False)
        wait(idle)
    for axis, name in ((2, "axial"), (0, "sagittal")):
        controller.look(axis=axis)

        def step(axis=axis):
            controller.step(axis, 1)
            application.processEvents()

        print(f"A {name} slice step, six maps of 256×256×176 with overlays: {median_ms(step):.0f} ms")

    design = window.show_workspace("k-space design").images
    wait(lambda: design.problem and idle())
    window.close()


if __name__ == "__main__":
    main()
