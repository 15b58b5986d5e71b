"""Designed masks beside hand-made ones, and the reconstruction beside BART's.

python tests/benchmarks/bench_masks.py [--only errors|speed|uncertainty|panel] [--size N]
"""

import argparse
import os
import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from measuring import DATA, seconds

from mrfviewer.io.cfl import read_cfl, write_cfl
from mrfviewer.io.raw.slices import load_slices
from mrfviewer.kspace.fourier import to_kspace
from mrfviewer.kspace.lines import line_mask
from mrfviewer.kspace.reconstruction import ITERATIONS, reconstruct
from mrfviewer.kspace.variational import posterior_sd
from mrfviewer.sampling.baselines import BASELINES
from mrfviewer.sampling.candidates import Lines
from mrfviewer.sampling.comparison import Comparison, errors
from mrfviewer.sampling.conditions import AS_GIVEN
from mrfviewer.sampling.design.lines import LineDesigner, design_mask
from mrfviewer.sampling.problem import gather


def images(name, plane=None, indices=(), size=None):
    return gather([load_slices(DATA / "kspace" / name, plane)], "test", indices, size).images


def cases(size):
    """Name: (one training image, test images, phase-encode axis)."""

    sagittal = images("studyforrest_t1.nii.gz", "sagittal", (125, 75, 95, 150, 170, 190), size)
    axial = images("studyforrest_t1.nii.gz", "axial", (230, 170, 200, 255, 275, 295), size)
    head = images("larson_se_t1_sag.mat", size=size)
    scan = images("espirit_full.cfl", size=size if size < 180 else None)[0]
    coils = list(scan[:6])
    return {
        "Sagittal, front–back": (sagittal[0], sagittal[1:], 1),
        "Sagittal, head–foot": (sagittal[0], sagittal[1:], 0),
        "Axial, left–right": (axial[0], axial[1:], 1),
        "Axial, front–back": (axial[0], axial[1:], 0),
        "Raw head, axis 0 (same image)": (head[0], head, 0),
        "Raw head, axis 1 (same image)": (head[0], head, 1),
        "Raw coils, axis 0": (coils[0], coils[1:], 0),
        "Raw coils, axis 1": (coils[0], coils[1:], 1),
    }


def error_table(data):
    print("| Images, phase encoding | Lines | L2 | ÷ low-pass | ÷ variable density | ÷ best | Best baseline |")
    print("|---" * 7 + "|")
    for name, (training, test, axis) in data.items():
        comparison = Comparison(test)
        for share in (3 / 16, 1 / 4, 3 / 8):
            lines = round(share * training.shape[axis])
            own = comparison.score("", [design_mask([training], lines, axis, scanner=AS_GIVEN)]).mean.l2
            others = {each: comparison.baseline(each, lines, Lines(training.shape, axis)).mean.l2 for each in BASELINES}
            best = min(others, key=others.get)
            ratios = " | ".join(f"{own / others[each]:.2f}" for each in ("Low-pass", "Variable density", best))
            print(f"| {name} | {lines} | {own:.2f} | {ratios} | {best} |", flush=True)


def uncertainty_table(data):
    print("| Share of tissue within 1.645 SD | Designed | Low-pass | Variable density |\n|---|---|---|---|")
    for name, (training, test, axis) in list(data.items())[::2]:
        image, lines = test[0], training.shape[axis] // 4
        kspace, tissue = to_kspace(image), np.abs(image) > 0.1 * np.abs(image).max()
        masks = [BASELINES[each].mask(image.shape, lines, axis) for each in ("Low-pass", "Variable density")]
        cells = []
        for mask in (design_mask([training], lines, axis, scanner=AS_GIVEN), *masks):
            error = np.abs(np.abs(reconstruct(kspace, mask)) - np.abs(image))
            cells.append(f"{100 * np.mean((error < 1.645 * posterior_sd(kspace, mask))[tissue]):.0f} %")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def bart(folder, command):
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    subprocess.run(["bart", *command.split()], cwd=folder, env=environment, check=True, capture_output=True)


def best_bart(image, mask):
    """The lowest L2 error of `bart pics` over priors and weights, its setting and its time."""
    with tempfile.TemporaryDirectory() as folder:
        for name, array in {"k": to_kspace(image) * mask, "p": mask, "s": np.ones(mask.shape)}.items():
            write_cfl(Path(folder, f"{name}.cfl"), array)

        def run(prior):
            bart(folder, f"pics -S -i 100 -R {prior} -p p k s x")

        for kind in "WT":
            results = []
            for weight in (0.0003, 0.001, 0.003, 0.01, 0.03):
                run(prior := f"{kind}:3:0:{weight}")
                results.append((errors(read_cfl(Path(folder, "x.cfl")).squeeze(), image).l2, prior))
            l2, prior = min(results)
            yield l2, prior, seconds(partial(run, prior), 2)


def speed_table(data):
    os.environ["MRFVIEWER_THREADS"] = "1"
    for name in ("Sagittal, front–back", "Raw head, axis 0 (same image)"):
        training, (image, *_), axis = data[name]
        count, kspace = training.shape[axis] // 4, to_kspace(image)
        mask = BASELINES["Variable density"].mask(image.shape, count, axis)
        own, result = seconds(partial(reconstruct, kspace, mask)), reconstruct(kspace, mask)
        design = seconds(partial(design_mask, [training], count, axis, scanner=AS_GIVEN), 2)
        for_any = seconds(partial(design_mask, [np.abs(training)], count, axis), 2)
        designer = LineDesigner([training], axis, AS_GIVEN)
        lines = designer.design(count)
        stroke = seconds(partial(reconstruct, kspace, line_mask(lines, image.shape, axis), result, ITERATIONS // 2))
        suggestion = seconds(partial(designer.extend, lines, count + 1))
        print(f"{name}: reconstruction {own * 1e3:.1f} ms, L2 {errors(result, image).l2:.2f}; design {design:.2f} s")
        print(f"  design for an unknown phase and any reconstruction {for_any:.2f} s")
        print(f"  warm reconstruction {stroke * 1e3:.1f} ms; suggestion {suggestion * 1e3:.0f} ms")
        for l2, prior, time in best_bart(image, mask) if shutil.which("bart") else ():
            print(f"  bart -R {prior}: L2 {l2:.2f}, {time / own:.1f}× our time; a design is {design / time:.1f} runs")


def panel_table(data):
    """The delays that a user sees, in the real panel on its demo."""
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    from PyQt6.QtCore import QEventLoop, QPoint, Qt, QTimer
    from PyQt6.QtTest import QTest
    from PyQt6.QtWidgets import QApplication

    from mrfviewer.gui.design.panel import DesignPanel
    from mrfviewer.gui.jobs import Jobs

    application, jobs = QApplication.instance() or QApplication([]), Jobs()
    panel = DesignPanel(jobs)
    panel.resize(1366, 700)
    panel.show()
    view = panel.display.mask_view
    panel.display.gallery.show_masks({"Your mask": "white"}, "Your mask")
    picture = panel.display.gallery.columns["Your mask"].image.item

    def pause(ms):
        """Unlike QTest.qWait, this leaves the GIL to the worker threads."""
        loop = QEventLoop()
        QTimer.singleShot(ms, loop.quit)
        loop.exec()

    def wait_for(done):
        while not done():
            pause(1)

    def refresh_after(widget, position):
        count, before = len(panel.draft.lines), picture.image
        QTest.mouseClick(widget, Qt.MouseButton.LeftButton, pos=position)
        wait_for(lambda: len(panel.draft.lines) > count and picture.image is not before)
        application.processEvents()

    def median_ms(widget, position):
        times = []
        for _ in range(7):
            # By now the comparison is under way, and has to give way.
            pause(600)
            times.append(seconds(partial(refresh_after, widget, position()), 1))
        return 1000 * np.median(times)

    def free_line():
        return QPoint(80, round(view.y_of(np.setdiff1d(np.arange(8, 256, 3), panel.draft.lines)[0])))

    panel.open_demo()
    wait_for(lambda: panel.display.results.table.rowCount())
    print(f"A painted line to a refreshed picture: {median_ms(view, free_line):.0f} ms")
    print(f"A suggestion to a refreshed picture: {median_ms(panel.controls.suggest, QPoint):.0f} ms")
    jobs.close()


def main():
    tables = {"errors": error_table, "uncertainty": uncertainty_table, "speed": speed_table, "panel": panel_table}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=tables)
    parser.add_argument("--size", type=int, default=256)
    arguments = parser.parse_args()
    data = cases(arguments.size)
    for name, table in tables.items():
        if arguments.only in (None, name):
            table(data)


if __name__ == "__main__":
    main()
