"""Where to begin the search for a scan's pulses, when no slope leads there from the ideal."""

from dataclasses import replace

import numpy as np

from mrfviewer.core.arrays import energy
from mrfviewer.core.progress import silent
from mrfviewer.mapping.pulses.linearisation import Linearisation
from mrfviewer.mapping.pulses.unknowns import Unknowns
from mrfviewer.sequences.protocol import Tissues

_OWN_ROUNDS = 4
# From the best, so that a scan which cannot tell them apart is taken as ideal.
_EFFICIENCIES = np.arange(100, 49, -4) / 100
_T1_STEPS = 300
# About the share of a signal's energy that the steps in T1 leave unexplained.
_LEAST_MISFIT = 1e-5
_MOST_VOXELS = 256


def own_b1(problem: Linearisation, tissues: Tissues, noise: np.ndarray) -> tuple[np.ndarray, Tissues]:
    """Each voxel's best B1 from the protocol's starts, with its tissue then, if all other settings are ideal."""
    settings = problem.unknowns.settings(problem.unknowns.ideal)
    del settings["b1"]
    unknowns = Unknowns(problem.protocol.changed(**settings))
    problem = replace(problem, unknowns=unknowns)
    sides = []
    misfits = []
    for first in problem.protocol.b1_starts:
        side = tissues | {"B1": np.full(len(noise), first)}
        for _ in range(_OWN_ROUNDS):
            evidence = problem.evidence(side, unknowns.ideal, noise)
            change = (evidence.pull / (evidence.precision[:, 0] + unknowns.column("sd") ** -2)).clip(-0.1, 0.1)
            side = problem.moved(side, (evidence.steps + evidence.following[:, :, 0] * change)[:, 1:])
            side["B1"] = unknowns.clipped(side["B1"] + change[:, 0])
        sides.append(side)
        misfits.append(np.vecdot(evidence.residuals, evidence.residuals) * evidence.noise**2)
    best = {name: np.choose(np.argmin(misfits, axis=0), [side[name] for side in sides]) for name in side}
    return best["B1"], best


def matched_efficiency(problem: Linearisation, tissues: Tissues) -> tuple[float, Tissues] | None:
    """For the magnitudes of an inversion recovery, whose lost signs give the misfit several minima.

    The best efficiency on a grid, with each voxel's T1 then; None if that is the ideal one.
    """
    seen = problem.observation
    is_recovery = problem.free == ("T1",) and problem.unknowns.column("name").tolist() == ["inversion_efficiency"]
    if not (is_recovery and seen.magnitude):
        return None
    grid = np.geomspace(*problem.protocol.priors["T1"], _T1_STEPS)
    counted = np.isfinite(seen.noise).astype(np.float32) * np.ones_like(seen.signals)

    def likeness(efficiency: float, voxels: slice) -> np.ndarray:
        """The share (n, steps) of each signal's energy that each T1 explains."""
        curves = seen.of(problem.protocol.changed(inversion_efficiency=efficiency).simulate({"T1": grid}, silent))
        signals = seen.signals[voxels].astype(float)
        return (signals @ curves.T) ** 2 / (energy(signals)[:, None] * (counted[voxels] @ curves.T**2) + 1e-300)

    def misfit(efficiency: float) -> float:
        # In logarithms, voxels that no curve fits, as at edges, count for little.
        some = slice(None, None, 1 + len(counted) // _MOST_VOXELS)
        return np.log(np.abs(1 - likeness(efficiency, some).max(axis=1)) + _LEAST_MISFIT).sum()

    best = min(_EFFICIENCIES.tolist(), key=misfit)
    return None if best == 1 else (best, tissues | {"T1": grid[likeness(best, slice(None)).argmax(axis=1)]})
