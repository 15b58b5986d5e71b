"""Simulated scans whose protocols leave something out: the pulses, or fluid. And bSSFP over its default ranges."""

import time

import numpy as np
from measuring import DATA, rmse

from mrfviewer import fit_scan, load_protocol, simulate
from mrfviewer.core.volume import Volume
from mrfviewer.phantom.voxels import noisy
from mrfviewer.sequences.catalogue import make_protocol
from mrfviewer.sequences.simulation import draw_prior

SIDE = 48
FISP = load_protocol("fisp")
JIANG = FISP.changed(flip_deg=np.loadtxt(DATA / "relaxometry/schedules/openmrf_yun_fa.txt").tolist(), tr_ms=13)
SPIN_ECHO = make_protocol({"sequence": "spin_echo", "echo_times_ms": list(range(10, 170, 10))})
TISSUE = draw_prior(FISP.changed(ranges={"T1": (600, 2000), "T2": (40, 150)}), SIDE**2, seed=3)
ACROSS = np.linspace(-1, 1, SIDE)
DOME = (1.2 - 0.2 * (ACROSS[:, None] ** 2 + ACROSS**2)).ravel()
GAUSSIAN = np.exp(-(np.linspace(-2.5, 2.5, 15) ** 2) / 2)


def scan(signals, snr):
    measured = noisy(signals / np.median(np.abs(signals).max(axis=1)), snr, np.random.default_rng(5))
    measured = np.abs(measured) if np.isrealobj(signals) else measured
    return Volume(measured.reshape(SIDE, SIDE, 1, -1), np.diag([4, 4, 4, 1]), simulated=True)


def report(label, protocol, played, snr, truth=TISSUE, fields=None, fluid=0.0):
    tissue = {name: values for name, values in truth.items() if name in protocol.bounds} | (fields or {})
    signals = simulate(protocol.changed(**played), tissue)
    if fluid:
        signals += fluid * (simulate(protocol.changed(**played), tissue | {"T1": 3700, "T2": 1800}) - signals)
    seconds = []
    for _ in range(2):
        start = time.perf_counter()
        maps = fit_scan(scan(signals, snr), source=protocol, fluid=bool(fluid))
        seconds.append(time.perf_counter() - start)
    cells = [f"{label}, SNR {snr}", f"{seconds[0]:.1f} s, then {seconds[1]:.1f} s"]
    for name in sorted({"T1", "T2"} & protocol.priors.keys()):
        value, sd, low, high = (maps[name, layer].ravel() for layer in ("value", "sd", "p05", "p95"))
        errors = value / truth[name] - 1
        miss = rmse(value, truth[name])
        cells.append(
            f"{name}: bias {np.median(errors):+.1%}, error {np.median(abs(errors)):.1%}, "
            f"coverage {np.mean((low <= truth[name]) & (truth[name] <= high)):.0%}, "
            f"RMSE / SD {miss / rmse(sd, 0):.2f}, median SD / RMSE {np.median(sd) / miss:.2f}"
        )
    print(" | ".join(cells + maps.warnings), flush=True)


if __name__ == "__main__":
    for snr in 15, 50:
        report("FISP, ideal", FISP, {}, snr)
        report("FISP, B1 0.8", FISP, {"b1": 0.8}, snr)
        report("FISP, B1 1.2", FISP, {"b1": 1.2}, snr)
        report("FISP, B1 0.8–1.2 as a dome", FISP, {}, snr, fields={"B1": DOME})
        report("FISP, B1 0.8–1.2 at random", FISP, {}, snr, fields={"B1": np.random.default_rng(0).permutation(DOME)})
        report("FISP, Gaussian slice", FISP, {"slice_profile": GAUSSIAN}, snr)
        report("FISP, slice of three steps", FISP, {"slice_profile": [0.3, 0.7, 1]}, snr)
        report("Spin echoes, Gaussian slice and dome", SPIN_ECHO, {"slice_profile": GAUSSIAN}, snr, fields={"B1": DOME})
        for share in 0.1, 0.2:
            report(f"FISP, {share:.0%} fluid", FISP, {}, snr, fluid=share)
    report("1,000 pulses, B1 0.9 and Gaussian slice", JIANG, {"b1": 0.9, "slice_profile": GAUSSIAN}, 15)
    bssfp = load_protocol("bssfp")
    for snr in 20, 60:
        report("bSSFP, default ranges", bssfp, {}, snr, draw_prior(bssfp, SIDE**2, seed=3))
