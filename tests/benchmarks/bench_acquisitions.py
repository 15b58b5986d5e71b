"""Multi-coil, ky–kz, radial and spiral designs beside hand-made ones, and the multi-coil reconstruction beside BART's.

python tests/benchmarks/bench_acquisitions.py [--only coils|points|shots|speed] [--size N]
"""

import argparse
import shutil
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from bench_masks import bart, images
from measuring import seconds, threads

from mrfviewer.io.cfl import read_cfl, write_cfl
from mrfviewer.kspace.coils import combined
from mrfviewer.kspace.fourier import to_kspace
from mrfviewer.kspace.reconstruction import reconstruct
from mrfviewer.sampling.baselines import BASELINES, poisson_disc
from mrfviewer.sampling.comparison import Comparison, errors
from mrfviewer.sampling.conditions import AS_GIVEN
from mrfviewer.sampling.problem import DESIGNERS


def coil_scan(size):
    return images("espirit_full.cfl", size=size if size < 180 else None)[0]


def heads(size, unseen=3):
    """Plane: (two training slices, `unseen` others)."""
    slices = {
        "sagittal": (125, 100, 75, 150, 190, 65, 80, 93, 113, 134, 143, 165, 177, 200),
        "axial": (230, 185, 200, 255, 295, 150, 165, 178, 205, 217, 245, 270, 285, 305),
    }
    stacks = {key: images("studyforrest_t1.nii.gz", key, each[: 2 + unseen], size) for key, each in slices.items()}
    return {plane.capitalize(): (stack[:2], stack[2:]) for plane, stack in stacks.items()}


def row(*cells):
    print("|", " | ".join(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)


def heading(*cells):
    row(*cells)
    print("|---" * len(cells) + "|")


def judged(designer, comparison, count):
    """The L2 error of a design, and of each baseline."""
    candidates = designer.candidates
    own = comparison.score("", [candidates.pattern(designer.design(count))]).mean.l2
    return own, {name: comparison.baseline(name, count, candidates).mean.l2 for name in candidates.baselines}


def coil_table(size):
    heading("Axis", "Acceleration", "L2", "÷ regular + calibration", "÷ best", "Best baseline")
    scan = coil_scan(size)
    for axis in (0, 1):
        designer = DESIGNERS["lines"]([scan], axis, AS_GIVEN)
        for factor in (4, 6):
            own, others = judged(designer, Comparison([scan]), round(designer.size / factor))
            best = min(others, key=others.get)
            row(axis, f"{factor}×", own, own / others["Regular + calibration"], own / others[best], best)


def point_table(size):
    heading("Planes, at 8×", "L2", "÷ tuned Poisson disc", "Its power")
    for plane, (training, test) in heads(size).items():
        designer, comparison = DESIGNERS["points"](training, 0, AS_GIVEN), Comparison(test)
        pattern, count = designer.candidates.pattern, designer.size // 8
        own = comparison.score("", [pattern(designer.design(count))]).mean.l2
        discs = {power: pattern(poisson_disc(designer.shape, count, power, 0)) for power in np.arange(4, 14) / 10}
        tuned, power = min((comparison.score("", [disc]).mean.l2, power) for power, disc in discs.items())
        row(plane, own, own / tuned, f"{power:g}")


def shot_table(size):
    heading("Slices", "Budget", "L2", "÷ uniform", "÷ golden angle", "Suggestions alone ÷ uniform")
    planes = heads(size, unseen=12)
    for kind, counts in {"radial": (16, 32, 64), "spiral": (3, 4, 6, 8, 11)}.items():
        for plane, (training, test) in planes.items():
            designer, comparison = DESIGNERS[kind](training, 0, AS_GIVEN), Comparison(test)
            for count in counts:
                own, others = judged(designer, comparison, count)
                suggested = comparison.score("", [designer.candidates.pattern(designer.extend([], count))]).mean.l2
                ratios = [own / each for each in others.values()]
                row(plane, f"{count} {designer.candidates.noun}", own, *ratios, suggested / others["Uniform"])


def best_bart(kspace, reference):
    """For each prior of `bart pics`: its lowest L2 error, that setting, and its time with `bart ecalib`."""
    with tempfile.TemporaryDirectory() as folder:
        write_cfl(Path(folder, "k.cfl"), np.moveaxis(kspace, 0, -1)[None])
        calibration = seconds(partial(bart, folder, "ecalib -m1 k s"), 2)
        for kind in "WT":
            results = []
            for weight in (0.001, 0.003, 0.01, 0.03):
                time = seconds(partial(bart, folder, f"pics -S -i 100 -R {kind}:6:0:{weight} k s x"), 1)
                l2 = errors(read_cfl(Path(folder, "x.cfl")).squeeze(), reference).l2
                results.append((l2, f"{kind}:6:0:{weight}", calibration + time))
            yield min(results)


def speed_table(size):
    scan = coil_scan(size)
    # The other baselines have too few central lines for ecalib.
    name = "Regular + calibration"
    for axis in (0, 1):
        mask = BASELINES[name].mask(scan.shape[1:], scan.shape[1 + axis] // 4, axis)
        kspace = to_kspace(scan) * mask
        with threads(1):
            l2 = errors(reconstruct(kspace, mask), combined(scan)).l2
            own = seconds(partial(reconstruct, kspace, mask))
        print(f"{name}, axis {axis}, 4×: {own * 1e3:.0f} ms, L2 {l2:.2f}")
        for l2, prior, time in best_bart(kspace, combined(scan)) if shutil.which("bart") else ():
            print(f"  bart ecalib + pics -R {prior}: L2 {l2:.2f}, {time / own:.1f}× our time")


def main():
    tables = {"coils": coil_table, "points": point_table, "shots": shot_table, "speed": speed_table}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=tables)
    parser.add_argument("--size", type=int, default=256)
    arguments = parser.parse_args()
    for name, table in tables.items():
        if arguments.only in (None, name):
            table(arguments.size)


if __name__ == "__main__":
    main()
