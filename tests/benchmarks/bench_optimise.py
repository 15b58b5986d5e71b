"""Optimised protocols under the real fit at equal noise, and the search's speed beside torchsim's on one thread."""

import time

import numpy as np
import torch
import torchsim
from measuring import DATA, threads
from torchsim.optim import Bounded, SequenceDesign, crlb

from mrfviewer import load_protocol
from mrfviewer.planning.protocols.optimisation import Limits, optimise
from mrfviewer.planning.protocols.precision import Forecast
from mrfviewer.planning.validation import validate
from mrfviewer.sequences.simulation import draw_prior

SNR = 20
FISP = load_protocol("fisp").changed(b1=1, slice_profile=1, inversion_efficiency=1)
PEER_SECONDS = 40


def errors(protocol):
    return np.array([each.rmse for each in validate(protocol, SNR, 20_000, sizes=())])


def report(label, first, better):
    ratios = (errors(better) / errors(first))[:2]
    names = list(first.priors)[:2]
    print(f"{label}: RMSE × {dict(zip(names, ratios.round(2).tolist(), strict=True))}; both {ratios.prod() ** 0.5:.2f}")


def best(protocol, **settings):
    *_, found = optimise(protocol, SNR, **settings)
    return found.protocol


def delft():
    schedules = DATA / "relaxometry/schedules"
    flips = [np.loadtxt(schedules / f"delft_{name}.txt").tolist() for name in ("conventional", "optimised")]
    brain = {"T1": (600, 1500), "T2": (40, 120)}
    conventional = FISP.changed(flip_deg=flips[0], tr_ms=15, te_ms=2, inversion_ms=15, ranges=brain)
    report("Delft's optimised train", conventional, conventional.changed(flip_deg=flips[1]))
    report("Ours, with its limits", conventional, best(conventional, limits=Limits(largest_step_deg=1)))


def gain(flips, forecast=Forecast(FISP, SNR)):  # noqa: B008
    """The geometric mean of the forecast errors, over the built-in train's."""
    after, before = (forecast.precisions(each) for each in (FISP.changed(flip_deg=flips), FISP))
    return np.sqrt(np.prod([new.rms / old.rms for new, old in zip(after, before, strict=True)]))


def peer_progress(tissues):
    """The CPU seconds and the gain of Adam on the log Cramér–Rao bound, with a penalty on steps beyond ours."""
    t1, t2 = (torch.tensor(each, dtype=torch.float32) for each in draw_prior(FISP, tissues).values())

    def cost(flip):
        signal, slopes = torchsim.mrf_sim(flip, 15.0, t1, t2, diff=("T1", "T2"), TI=20.0, states=32)
        bounds = crlb(torch.cat([slopes, signal[:, None]], dim=1))[:, :2]
        return bounds.mean(dim=0).log().mean() + (flip.diff().abs() - 4.6).clamp(min=0).square().sum()

    trains = []
    start = time.process_time()

    def keep(step, values, loss):
        trains.append((time.process_time() - start, values["flip"].tolist()))
        return trains[-1][0] > PEER_SECONDS

    design = SequenceDesign(cost, flip=Bounded(torch.tensor(FISP.flip_deg), 1.0, 75.0))
    design.minimize(iterations=2000, learning_rate=0.1, callback=keep)
    return [(seconds, gain(flips)) for seconds, flips in trains[:: 1 + len(trains) // 100]]


def speed():
    torch.set_num_threads(1)
    with threads(1):
        best(FISP)
        start = time.process_time()
        found = [(time.process_time() - start, each.protocol.flip_deg) for each in optimise(FISP, SNR)]
        ours = [(seconds, gain(flips)) for seconds, flips in found]
        print(f"Ours: gain {ours[-1][1]:.2f} in {time.process_time() - start:.1f} s")
        for tissues in 96, 8:
            theirs = peer_progress(tissues)
            level = 1.02 * max(min(each for _, each in run) for run in (ours, theirs))
            mine, peer = (next(seconds for seconds, each in run if each <= level) for run in (ours, theirs))
            print(
                f"To a gain of {level:.2f}: {mine:.2f} s; torchsim, {tissues} tissues {peer:.1f} s, {peer / mine:.0f}×"
            )


if __name__ == "__main__":
    speed()
    report("Built-in FISP", FISP, best(FISP))
    delft()
    vascular = load_protocol("gesfidse")
    report("Vascular, at its own dose", vascular, best(vascular))
    report("Vascular, up to 5 ppm", vascular, best(vascular, limits=Limits(largest_dose_ppm=5)))
