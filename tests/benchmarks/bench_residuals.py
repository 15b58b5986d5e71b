"""Warnings for wrong schedules, and intervals from other programs' reconstructions. All scans are simulated.

Give `schedules` or `reconstructions` to run one half. BART's rows need `bart`, and take a minute each.
"""

import shutil
import sys

import numpy as np
from measuring import DATA
from reconstructions import coverage_and_width, gridded_frames, least_squares
from scipy import ndimage
from spiral_scans import IDEAL_PULSES, bart_coefficients, dictionary_basis, jiang_train, spiral_scan

from mrfviewer import fit_scan, load_protocol, simulate
from mrfviewer.core.volume import Volume
from mrfviewer.phantom.voxels import column, noisy
from mrfviewer.sequences.simulation import draw_prior

BART_WEIGHTS = {60: (0.0003, 0.001, 0.008), 20: (0.001, 0.003, 0.015)}


def as_played(stated):
    paused = stated.per_pulse("tr_ms")
    paused[len(paused) // 2] += 500
    return {
        "right": stated,
        "25 pulses late": stated.changed(flip_deg=np.roll(stated.flip_deg, 25).tolist()),
        "a pause of 0.5 s": stated.changed(tr_ms=paused.tolist()),
        "repeats after 1.2 s": stated.changed(periodic=True, wait_ms=1200),
    }


def schedules():
    fisp = load_protocol("fisp")
    delft = np.loadtxt(DATA / "relaxometry/schedules/delft_optimised.txt").tolist()
    trains = {"built-in": fisp, "Jiang": jiang_train(DATA, 1000), "Delft": fisp.changed(flip_deg=delft)}
    tissue = draw_prior(fisp.changed(ranges={"T1": (600, 2000), "T2": (40, 150)}), 1000, seed=1)
    for title, stated in trains.items():
        for slip, played in as_played(stated).items():
            signals = simulate(played, tissue)
            basis = dictionary_basis(played, 5)
            for snr in (10, 50, 300):
                frames = noisy(signals / np.abs(signals).max(axis=1, keepdims=True), snr, np.random.default_rng(0))
                maps = fit_scan(column(frames @ basis.conj()), source=stated, basis=basis)
                record = maps.record
                found = f"noise ×{record.noise_sd * snr:.2f}, {record.poor_fit_fraction:.0%} poor"
                print(f"{title}, {slip}, SNR {snr}: {found}. {' '.join(maps.warnings).split(' As it is')[0]}")


def reconstructions():
    protocol = jiang_train(DATA, 480, **IDEAL_PULSES)
    basis = dictionary_basis(protocol, 5)
    for subject in (1, 2):
        for snr, weights in BART_WEIGHTS.items():
            scan = spiral_scan(DATA, protocol, subject, 160, snr)
            images = {"gridded": gridded_frames(scan), "least squares": least_squares(scan, basis, 25)}
            if shutil.which("bart"):
                images |= {f"BART {weight}": bart_coefficients(scan, basis, weight)[0] for weight in weights}
            background = ~ndimage.binary_dilation(scan.truth["T1"] > 0, iterations=3)
            for title, image in images.items():
                series = Volume(np.asfortranarray(image[:, :, None]), np.eye(4))
                maps = fit_scan(series, source=protocol, basis=None if title == "gridded" else basis)
                rows = coverage_and_width(maps, scan).items()
                found = ", ".join(f"{name} covers {share:.0%} at SD/RMSE {width:.2f}" for name, (share, width) in rows)
                fitted = np.isfinite(maps["T1"][background]).mean()
                print(f"Subject {subject}, SNR {snr}, {title}: {found}; {fitted:.0%} of the background fitted")


if __name__ == "__main__":
    for part in (schedules, reconstructions):
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part()
