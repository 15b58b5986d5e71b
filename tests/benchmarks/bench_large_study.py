"""The memory of the window with a study of 2,000 exams, found, fitted and looked through.

python tests/benchmarks/bench_large_study.py [EXAMS] [--whole] [--keep FOLDER]

Each exam is one of rat A02's three pairs with two regions: its middle slice, or with --whole all of it.
"""

import argparse
import os
import resource
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from measuring import rat

from mrfviewer.io.images import nifti
from mrfviewer.io.volumes import load_volume
from mrfviewer.regions.labels import Regions, save_regions
from mrfviewer.study.opening import open_study

DAYS = "D19T01", "D20T02", "D25T07"
EXAMS_A_SUBJECT = 4


def write_study(folder, exams, whole):
    """A BIDS dataset whose files are links to those of three exams."""
    part = np.s_[:] if whole else np.s_[32:100, 32:84, 2:3]
    for day in DAYS:
        (folder / day).mkdir()
        for half, path in zip(("post", "pre"), rat(day), strict=True):
            volume = load_volume(path)
            volume = replace(volume, data=volume.data[part])
            nifti.write(folder / day / f"acq-{half}_MEGRE.nii.gz", volume, {})
        labels = np.where(np.indices(volume.grid)[0] > volume.grid[0] / 2, 1, 2).astype(np.uint8)
        save_regions(Regions(labels, {1: "tumour side", 2: "other side"}), volume, folder / day / "dseg.nii.gz")
    groups = ["participant_id\tgroup"]
    for exam in range(exams):
        subject, session = divmod(exam, EXAMS_A_SUBJECT)
        place = folder / "bids" / f"sub-{subject + 1:03}" / f"ses-{7 * session}" / "anat"
        place.mkdir(parents=True)
        for file in (folder / DAYS[(subject + session) % 3]).iterdir():
            os.link(file, place / f"{place.parts[-3]}_{place.parts[-2]}_{file.name}")
        groups += [] if session else [f"{place.parts[-3]}\t{('sham', 'treated')[subject % 2]}"]
    (folder / "bids" / "participants.tsv").write_text("\n".join(groups))
    open_study([folder / "bids"]).set_reference("other side")


def measure(folder):
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    from PyQt6.QtWidgets import QApplication

    from mrfviewer.gui.theme import apply_theme
    from mrfviewer.gui.window import MainWindow

    application = QApplication([])
    apply_theme(application)
    window = MainWindow()
    window.resize(1366, 740)
    window.show()

    def step(name, action):
        start = time.process_time()
        action()
        application.processEvents()
        while window.jobs.busy:
            time.sleep(0.02)
            application.processEvents()
        peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"{name}: {time.process_time() - start:.1f} CPU s, peak {peak_mb:.0f} MB", flush=True)

    step("Found and fitted", lambda: window.maps.open([folder / "bids"]))
    study = window.panels["Study"]
    controller = study.controller
    step("Another exam chosen", lambda: controller.select(list(controller.outcomes)[-1]))
    step(
        "One exam corrected", lambda: controller.change(lambda opened: opened.correct([controller.selected], day="28"))
    )
    for index, name in enumerate(study.views):
        step(name, lambda index=index: study.tabs.setCurrentIndex(index))
        window.grab().save(str(folder / f"{name}.png"))
    step("Opened again", lambda: window.maps.open([folder / "bids"]))
    failed = sum(bool(outcome.failure) for outcome in controller.results)
    pages = len(list(controller.study.home.glob("contact_sheets/*.png"))) + 1
    print(f"{len(controller.results)} exams, {failed} failed, on {pages} pages")
    window.close()


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("exams", type=int, nargs="?", default=2000)
    parser.add_argument("--whole", action="store_true")
    parser.add_argument("--keep", type=Path)
    arguments = parser.parse_args()
    with TemporaryDirectory() as scratch:
        folder = arguments.keep or Path(scratch)
        os.environ["MRFVIEWER_STATE"] = str(folder / "state")
        if not (folder / "bids").exists():
            folder.mkdir(exist_ok=True)
            write_study(folder, arguments.exams, arguments.whole)
        measure(folder)


if __name__ == "__main__":
    main()
