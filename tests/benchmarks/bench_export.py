"""Exported sequences: their gradients by pypulseq, and their signals by isochromats that follow the waveforms."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "io"))
from test_pulseq_export import CENTRE, FISP, GESFIDSE, PREPARED, isochromats, read

from mrfviewer import ExportSettings, export_sequence, load_protocol, simulate
from mrfviewer.io.protocols.pulseq_export.settings import SCANNERS
from mrfviewer.sampling.candidates import Interleaves, Lines, Spokes


def shots(path):
    for scanner, fov_mm, slice_mm in (("modest", 256, 5), ("clinical", 256, 5), ("preclinical", 30, 0.8)):
        for kind in (Interleaves, Spokes):
            pattern = kind((256, 256)).pattern([0, 97, 433])
            limits = SCANNERS[scanner]
            export_sequence(path, pattern, ExportSettings(tr_ms=900, fov_mm=fov_mm, slice_mm=slice_mm, limits=limits))
            sequence = read(path, limits)
            waves = sequence.waveforms()
            gradient = max(np.abs(wave[1]).max() for wave in waves) / sequence.system.gamma
            slew = max(np.abs(np.diff(wave[1]) / np.diff(wave[0])).max() for wave in waves) / sequence.system.gamma
            k, times_s = (sequence.calculate_kspace()[index] for index in (0, 4))
            error = np.abs(k[:2].T.reshape(3, -1, 2) * fov_mm / 1000 - pattern.k).max()
            readout_ms = 1000 * np.ptp(times_s.reshape(3, -1)[0])
            print(
                f"{scanner} {kind.noun}: {1000 * gradient:.1f} mT/m, {slew:.1f} T/m/s, {readout_ms:.1f} ms, "
                f"{error:.4f} steps from the design, timing check {sequence.check_timing()[0]}"
            )


def steady_state(path):
    export_sequence(path, np.ones((64, 64), bool), ExportSettings(tr_ms=20))
    for t1_s, t2_s in ((1.0, 0.08), (4.0, 2.0)):
        signal = np.abs(isochromats(path, t1_s, t2_s, np.linspace(-5e-3, 5e-3, 4001)).sum(axis=1))
        print(f"Gradient echo, T1 {t1_s} s, T2 {t2_s} s: its 64 lines lie within {np.ptp(signal) / signal.mean():.2%}")


def gesfidse(path):
    export_sequence(
        path, CENTRE, ExportSettings(protocol=GESFIDSE, fov_mm=30, slice_mm=0.8, limits=SCANNERS["preclinical"])
    )
    times_s = np.array(GESFIDSE.echo_times_ms) / 1000
    echoes = isochromats(path, 1.5, 0.06, np.linspace(-4e-3, 4e-3, 4000)[:, None], np.array([0.0, 4.0])).sum(axis=1)
    late_s = np.angle(echoes[:, 1] / echoes[:, 0]) / (8 * np.pi) - np.where(times_s < 0.03, times_s, times_s - 0.06)
    undecayed = np.abs(echoes[:, 0]) * np.exp(times_s / 0.06)
    print(
        f"GESFIDSE: times within {1e6 * np.abs(late_s).max():.0f} µs; {undecayed[-1] / undecayed[0]:.1%} is refocused"
    )


def trains(path):
    for name, protocol in {"Short FISP": FISP, "Prepared": PREPARED, "Built-in FISP": load_protocol("fisp")}.items():
        export_sequence(
            path, Lines((16, 16)).pattern([7, 8]), ExportSettings(protocol=protocol, limits=SCANNERS["clinical"])
        )
        depths_m = np.linspace(-7.5e-3, 7.5e-3, 1201)[:, None]
        found = isochromats(path, 1.0, 0.08, depths_m, x_m=np.arange(-1, 2) / 6e3).sum(axis=(1, 2)).reshape(2, -1)
        expected = simulate(load_protocol(path), {"T1": np.array([1000.0]), "T2": np.array([80.0])})[0]
        misfit = found - expected * np.vdot(expected, found[0]) / np.vdot(expected, expected)
        print(
            f"{name}: shots differ from the protocol read back by",
            np.linalg.norm(misfit, axis=1) / np.linalg.norm(found[0]),
        )


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        for check in (shots, steady_state, gesfidse, trains):
            check(Path(folder, "exported.seq"))
