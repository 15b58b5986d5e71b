"""A simulated 256² slice of 1,000 frames and 8 coils, from its ISMRMRD file to the window's maps and to files."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import ismrmrd
import numpy as np
from measuring import DATA
from spiral_scans import IDEAL_PULSES, jiang_train, spiral_scan

from mrfviewer.core.progress import silent
from mrfviewer.io.protocols.toml import save_protocol
from mrfviewer.io.raw.ismrmrd.writing import write_ismrmrd
from mrfviewer.io.raw.scans import load_raw
from mrfviewer.kspace.raw_scan import RawScan, RawSlice
from mrfviewer.mapping.library import Library
from mrfviewer.workspace.opening import open_files
from mrfviewer.workspace.sorting import Answers
from mrfviewer.workspace.stored import Workspace

SIZE = 256
FRAMES = 1000
SLICE_COUNTS = 1, 10


def write_scans(folder):
    protocol = jiang_train(DATA, FRAMES, **IDEAL_PULSES)
    scan = spiral_scan(DATA, protocol, 1, SIZE, snr=40)
    raw = RawSlice(scan.samples, np.arange(FRAMES), scan.arm_of_frame, scan.arms)
    for count in SLICE_COUNTS:
        write_ismrmrd(folder / f"{count}.h5", RawScan.of_slices([raw] * count, (SIZE, SIZE)), dwell_us=5)
        save_protocol(protocol, folder / f"{count}.toml")


def clock():
    """Gives the seconds since it was made, by the wall and of all threads."""
    wall, cpu = time.perf_counter(), time.process_time()
    return lambda: f"{time.perf_counter() - wall:.2f} s ({time.process_time() - cpu:.2f} s of CPU)"


def reading(path):
    since = clock()
    scan = load_raw(path, frame_count=FRAMES)
    for index in range(scan.grid[2]):
        scan.read_slice(index)
    print(f"Reading {scan.grid[2]} slice(s), {path.stat().st_size >> 20} MB: {since()}")


def reading_with_the_library(path):
    since = clock()
    with ismrmrd.Dataset(str(path), create_if_needed=False) as dataset:
        np.array([dataset.read_acquisition(row).data for row in range(dataset.number_of_acquisitions())])
    print(f"One slice with the ismrmrd package: {since()}")


def as_in_the_window(path):
    library = Library()
    since = clock()
    (exam,) = open_files([path], Workspace(), library, Answers()).exams
    times = [f"picture {since()}"]
    for name, fit in zip(("rough maps", "final maps"), exam.prepared_in_stages(library, silent), strict=True):
        fit.finish()
        times.append(f"{name} {since()}")
    return ", ".join(times)


def command(path):
    arguments = ["-m", "mrfviewer", "fit", path, "--protocol", path.with_suffix(".toml"), "-o", path.with_suffix("")]
    start = time.perf_counter()
    child = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, child.returncode, usage = os.wait4(child.pid, 0)
    assert not child.returncode
    print(
        f"`fit` of {path.stem} slice(s): {time.perf_counter() - start:.2f} s ({usage.ru_utime + usage.ru_stime:.2f} s "
        f"of CPU), {usage.ru_maxrss >> 10} MB at the peak"
    )


def main(folder):
    paths = [folder / f"{count}.h5" for count in SLICE_COUNTS]
    # A child starts at its parent's size, so the scans are simulated in another process and the commands run first.
    if not paths[-1].exists():
        subprocess.run([sys.executable, __file__, folder, "--write"], check=True)
    for path in (paths[0], *paths):
        command(path)
    for path in paths:
        reading(path)
    reading_with_the_library(paths[0])
    print(f"The first scan that is opened: {as_in_the_window(paths[0])}")
    os.utime(paths[0])
    print(f"The next: {as_in_the_window(paths[0])}")


if __name__ == "__main__":
    if "--write" in sys.argv:
        write_scans(Path(sys.argv[1]))
    else:
        with tempfile.TemporaryDirectory() as temporary:
            main(Path(sys.argv[1] if len(sys.argv) > 1 else temporary))
