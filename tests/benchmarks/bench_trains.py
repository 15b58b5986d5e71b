"""Prepared trains against torchsim: the accuracy of real Pulseq files, and the speed on one thread.

python tests/benchmarks/bench_trains.py [ENTRIES]

The reference shares no code with mrfviewer: MRzeroCore parses each file, and torchsim plays its preparations as
waveforms. Times are CPU times.
"""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from timeit import repeat

import numpy as np
import torch
import torchsim as ts
from bench_relaxometry import worst_error
from measuring import DATA, threads
from MRzeroCore._prepass import load_pulseq_rs
from torchsim.model import UNBALANCED, Simulator, SpinPhysics

from mrfviewer.io.protocols.toml import load_protocol
from mrfviewer.sequences.simulation import draw_prior, simulate

SCHEDULES = DATA.absolute() / "relaxometry/schedules"
TISSUES = {"fat": (300, 60), "liver": (600, 30), "myocardium": (1000, 45), "blood": (1600, 250), "fluid": (4000, 2000)}
WAVEFORM_STEP_S = 20e-6
# In cycles per metre: between the largest spoiler of a TR and the smallest crusher.
CRUSHER = 600
ACCURACY = 1e-3


class Played(Simulator):
    model = SpinPhysics(properties={"T1": "t1_ms", "T2": "t2_ms"}, operators=UNBALANCED)

    def __init__(self, parts, states):
        super().__init__(states=states)
        self.parts = parts

    def layout(self):
        return self.parts

    def signals(self, t1, t2):
        return self.simulate(T1=torch.tensor(t1).float(), T2=torch.tensor(t2).float()).numpy()


def file_parts(path, inversions_as_waveforms):
    """Both files' spirals start at the centre of k-space, their pulses are symmetric, and the shortest excite."""
    blocks = list(load_pulseq_rs(str(path)).blocks)
    imaging_s = min(block.rf.shape_duration for block in blocks if block.rf)
    timed = []
    imaging = False
    for block in blocks:
        if rf := block.rf:
            start_s = block.start + rf.delay
            imaging = rf.shape_duration == imaging_s
            # The 3-D file does not label its pulses, and its only preparation is the inversion.
            inverts = rf.rf_use == "inversion" or "3d" in path.name
            if imaging:
                timed.append((start_s + rf.shape_duration / 2, ts.Excitation(*rf.integrate(0, rf.shape_duration))))
            elif inverts and not inversions_as_waveforms:
                timed.append((start_s + rf.shape_duration / 2, ts.Inversion()))
            else:
                for step_s in np.arange(round(rf.shape_duration / WAVEFORM_STEP_S)) * WAVEFORM_STEP_S:
                    flip, phase = rf.integrate(step_s, step_s + WAVEFORM_STEP_S)
                    middle_s = step_s + WAVEFORM_STEP_S / 2
                    timed.append((start_s + middle_s, ts.Excitation(flip, phase + 2 * np.pi * rf.freq * middle_s)))
        elif block.adc and imaging:
            timed.append((block.start + block.adc.sample_times()[0], ts.SSFPFidReadout(block.adc.phase)))
        elif any(abs(each.integrate(0, block.duration)) > CRUSHER for each in (block.gx, block.gy, block.gz) if each):
            timed.append((block.start, ts.Spoil()))
    gaps_s = np.diff([time_s for time_s, _ in timed], prepend=0)
    return [each for gap_s, (_, part) in zip(gaps_s, timed, strict=True) for each in (ts.Delay(float(gap_s)), part)]


def from_file(name, *lines):
    with TemporaryDirectory() as folder:
        path = Path(folder, "protocol.toml")
        path.write_text("\n".join(['sequence = "fisp"', f"schedule = '{SCHEDULES / name}'", *lines]))
        return load_protocol(path)


def errors(signals, reference):
    """With one phase for all tissues, since the two take different pulses for phase 0."""
    phase = np.exp(1j * np.angle(np.vdot(signals, reference)))
    return "  ".join(
        f"{name} {worst_error(ours[None] * phase, theirs[None]):.1e}"
        for name, ours, theirs in zip(TISSUES, signals, reference, strict=True)
    )


def accuracy():
    t1, t2 = np.transpose(list(TISSUES.values()))
    for name in ("openmrf_cardiac.seq", "usc_fisp_3d.seq"):
        for as_waveforms in (True, False):
            lines = ["slice_profile = [1]", "" if as_waveforms else "inversion_efficiency = 1"]
            reference = Played(file_parts(SCHEDULES / name, as_waveforms), 400).signals(t1, t2)
            print(f"{name}, with {'its own' if as_waveforms else 'ideal'} inversions")
            protocols = from_file(name, *lines), from_file(name, *lines, "every_repeat = true")
            for count, protocol in {each.sample_count: each for each in protocols}.items():
                signals = simulate(protocol, {"T1": t1, "T2": t2})
                print(f"  last {count:,} of {reference.shape[1]:,} readouts: {errors(signals, reference[:, -count:])}")


def cardiac_train(beats=16, pulses=48):
    """A protocol with an inversion or a T2 preparation in three beats of four, and the same for torchsim."""
    flips = np.tile(np.linspace(4, 15, pulses), beats)
    preparations = []
    parts = []
    for beat in range(beats):
        first = {"before_pulse": beat * pulses + 1, "wait_ms": 700}
        parts.append(ts.Delay(0.7))
        if beat % 4 == 0:
            preparations.append(first | {"kind": "inversion", "delay_ms": 20})
            parts += [ts.Spoil(), ts.Inversion(duration_s=0.02)]
        elif beat % 4 == 1:
            preparations.append(first | {"kind": "wait"})
        else:
            duration_ms = 40 * (beat % 4 - 1)
            preparations.append(first | {"kind": "t2", "duration_ms": duration_ms})
            parts += [ts.Spoil(), ts.Excitation(np.pi / 2), ts.Delay(duration_ms / 1000)]
            parts += [ts.Excitation(np.pi / 2, np.pi), ts.Spoil()]
        for flip in np.radians(flips[:pulses]):
            parts += [ts.Excitation(float(flip)), ts.SSFPFidReadout(duration_s=0.005)]
    settings = {"flip_deg": flips, "tr_ms": 5, "te_ms": 0, "inversion_ms": None, "preparations": preparations}
    return load_protocol("fisp").changed(**settings, inversion_efficiency=1), parts


def cpu_seconds(work, runs):
    work()
    return min(repeat(work, timer=time.process_time, number=1, repeat=runs))


def speed(entries):
    protocol, parts = cardiac_train()
    values = draw_prior(protocol, entries)
    ours = cpu_seconds(lambda: simulate(protocol, values), 5)
    print(f"{entries:,} entries × {protocol.sample_count} TRs in 16 prepared beats, one thread: {ours:.3f} s")
    # Truncation harms the longest T2 most. The peer gets the fewest states that reach the accuracy there.
    hardest = {name: column[np.argsort(values["T2"])[-64:]] for name, column in values.items()}
    exact = Played(parts, protocol.sample_count // 2 + 2).signals(*hardest.values())
    signals = simulate(protocol, hardest)
    print(f"our worst error: {worst_error(signals * np.exp(1j * np.angle(np.vdot(signals, exact))), exact):.1e}")

    def error(states):
        return worst_error(Played(parts, states).signals(*hardest.values()), exact)

    for states in (next(n for n in range(8, 400, 8) if error(n) <= ACCURACY), 10):
        peer = Played(parts, states)
        theirs = cpu_seconds(lambda peer=peer: peer.signals(*values.values()), 2)
        print(f"torchsim, {states} states, worst error {error(states):.1e}: {theirs / ours:.1f}× our time")


def main(entries=10_000):
    torch.set_num_threads(1)
    accuracy()
    with threads(1):
        speed(entries)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
