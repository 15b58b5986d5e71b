"""Designed masks under other phases and under BART, as error over variable density's.

python tests/benchmarks/bench_scanners.py [--only magnitudes|coils|cancel]
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
from bench_masks import bart
from measuring import DATA, threads
from scipy import ndimage

from mrfviewer import Scanner, design_mask, reconstruct
from mrfviewer.io.cfl import read_cfl, write_cfl
from mrfviewer.io.raw.slices import load_slices
from mrfviewer.kspace.coils import combined
from mrfviewer.kspace.fourier import to_kspace
from mrfviewer.kspace.lines import centre_out, line_mask
from mrfviewer.phantom.brain import anatomy_slices
from mrfviewer.sampling.baselines import BASELINES, CALIBRATION_LINES
from mrfviewer.sampling.comparison import errors
from mrfviewer.sampling.images import reduce_matrix, with_phase_and_noise

SEEDS = range(3)


def own_error(image, mask):
    return errors(reconstruct(to_kspace(image), mask), combined(image)).nrmse


def bart_error(image, mask, calibration=None):
    """Coils get two sets of ESPIRiT maps, from the k-space under `calibration`, or else under the mask."""
    kspace = to_kspace(image) if image.ndim == 2 else np.moveaxis(to_kspace(image), 0, -1)[:, :, None]
    wide = np.s_[...] if image.ndim == 2 else np.s_[..., None, None]
    centre = mask if calibration is None else calibration
    arrays = {"k": kspace * mask[wide], "c": kspace * centre[wide], "p": mask, "s": np.ones(mask.shape)}
    with tempfile.TemporaryDirectory() as folder:
        for name, array in arrays.items():
            write_cfl(Path(folder, f"{name}.cfl"), array)
        if image.ndim == 3:
            bart(folder, "ecalib c s")
        bart(folder, "pics -S -i 100 -R W:3:0:0.003 -p p k s x")
        result = read_cfl(Path(folder, "x.cfl")).reshape(*mask.shape, -1)
    return errors(np.linalg.norm(result, axis=-1), combined(image)).nrmse


def rough(image, seed):
    """Finer and stronger than the roughness that designs are made for."""
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=image.shape), 4)
    return image * np.exp(0.4j * field / field.std())


def spin_echo(subject, tr_s, te_s):
    t1, t2, real, imag = np.load(DATA / f"relaxometry/brain_maps/subject{subject}.npz")["qmaps"]
    weighting = (1 - np.exp(-tr_s / np.maximum(t1, 1e-3))) * np.exp(-te_s / np.maximum(t2, 1e-3))
    return np.pad(np.hypot(real, imag) * weighting, 13)


def magnitude_sets():
    """Name: (a training magnitude, test magnitudes, the phase-encode axis). Only the first was used for tuning."""
    head = load_slices(DATA / "kspace/studyforrest_t1.nii.gz", "sagittal")
    sagittal = [reduce_matrix(head.image(index), 256).real for index in (125, 75, 150)]
    t1_weighted = [spin_echo(subject, 0.6, 0.012) for subject in range(3)]
    t2_weighted = [spin_echo(subject, 4, 0.09) for subject in (1, 2, 0)]
    density = [spin_echo(subject, 3, 0.015) for subject in (2, 0, 1)]
    coronal = np.load(DATA / "kspace/dipy_t1_coronal_slice.npy")
    return {
        "studyforrest, sagittal (tuned on)": (sagittal[0], sagittal[1:], 1),
        "Deli-CS, T1-weighted": (t1_weighted[0], t1_weighted[1:], 1),
        "Deli-CS, T2-weighted": (t2_weighted[0], t2_weighted[1:], 0),
        "Deli-CS, proton density": (density[0], density[1:], 1),
        "DIPY coronal, left–right (trained on its mirror image)": (coronal[:, ::-1], [coronal], 1),
        "DIPY coronal, head–foot (trained on studyforrest)": (sagittal[0], [coronal], 0),
    }


def ratio(error, images, mask, rivals):
    own = np.mean([error(image, mask) for image in images])
    return own / np.mean([error(image, rival) for image in images for rival in rivals])


def magnitude_table():
    print("| Images | Smooth | Rough | `bart pics` | Mean | Designed for smooth and mrfviewer's |\n" + "|---" * 6 + "|")
    for name, (training, test, axis) in magnitude_sets().items():
        smooth = [with_phase_and_noise(image, 50 + seed) for seed, image in enumerate((2 * test)[:2])]
        roughened = [rough(image, seed) for seed, image in enumerate(smooth)]
        rivals = [BASELINES["Variable density"].mask(training.shape, 64, axis, seed) for seed in range(10, 14)]
        safe = design_mask([training], 64, axis)
        bold = design_mask([training], 64, axis, scanner=Scanner("smooth", "mrfviewer"))
        cases = ((own_error, smooth), (own_error, roughened), (bart_error, smooth))
        ratios = [ratio(error, images, safe, rivals) for error, images in cases]
        cells = [*ratios, np.mean(ratios), ratio(own_error, smooth, bold, rivals)]
        print(f"| {name} | {' | '.join(f'{cell:.2f}' for cell in cells)} |", flush=True)


def with_calibration(shape, count, axis, seed):
    """Variable density round a full calibration block."""
    size = shape[axis]
    drawn = BASELINES["Variable density"].lines(size, count, np.random.default_rng(seed))
    return line_mask(list(dict.fromkeys([*centre_out(size)[:CALIBRATION_LINES], *drawn]))[:count], shape, axis)


def coil_table():
    print("| Axis | Lines | NRMSE % | ÷ variable density | ÷ the same, calibrated apart | ÷ the same, round 24 lines |")
    print("|---" * 6 + "|")
    scan = load_slices(DATA / "kspace/espirit_full.cfl").image(0)
    shape = scan.shape[1:]
    for axis in (0, 1):
        count = round(shape[axis] / 4)
        own = bart_error(scan, design_mask([scan], count, axis))
        drawn = [BASELINES["Variable density"].mask(shape, count, axis, seed) for seed in SEEDS]
        rivals = (
            [bart_error(scan, mask) for mask in drawn],
            [bart_error(scan, mask, np.ones(shape)) for mask in drawn],
            [bart_error(scan, with_calibration(shape, count, axis, seed)) for seed in SEEDS],
        )
        cells = " | ".join(f"{own / np.mean(each):.2f}" for each in rivals)
        print(f"| {axis} | {count} | {own:.1f} | {cells} |", flush=True)


def cancel_table(limit_s=25):
    """A design can be cancelled at each report of progress, so the longest wait is the longest gap between them."""
    y, x = np.mgrid[-1:1:512j, -1:1:512j]
    places = np.exp(2j * np.pi * np.arange(16) / 16)[:, None, None]
    scan = with_phase_and_noise(anatomy_slices(1, 512)[0], 0) / (x + 1j * y - 1.6 * places)
    reports = [time.process_time()]

    def progress(stage, fraction):
        reports.append(time.process_time())
        if reports[-1] - reports[0] > limit_s:
            raise TimeoutError

    try:
        with threads(1):
            design_mask([scan], 128, progress=progress)
    except TimeoutError:
        pass
    print(f"512², 16 coils: at most {np.diff(reports).max():.2f} CPU seconds between chances to cancel")


def main():
    tables = {"magnitudes": magnitude_table, "coils": coil_table, "cancel": cancel_table}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=tables)
    only = parser.parse_args().only
    for name, table in tables.items():
        if only in (None, name):
            table()


if __name__ == "__main__":
    main()
