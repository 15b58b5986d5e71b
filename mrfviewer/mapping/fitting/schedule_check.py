"""Whether a slip in the protocol explains a scan better than the protocol does.

A missing wait can move T1 by a fifth and leave less residual than real tissue does, or pass for imperfect pulses. So it
is not found by the size of the residual, but by trying it.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mrfviewer.core.arrays import energy
from mrfviewer.core.parameters import describe
from mrfviewer.core.progress import Progress, silent
from mrfviewer.mapping.models.model import Model
from mrfviewer.mapping.residuals.like_voxels import Residuals
from mrfviewer.mapping.residuals.slips import Slip, slips_in
from mrfviewer.mapping.signals.base import Signals
from mrfviewer.mapping.signals.observation import Observation
from mrfviewer.sequences.protocol import Protocol, Tissues
from mrfviewer.sequences.trains import GradientEchoTrain

_VOXELS = 512
_SEARCHED_VOXELS = 96
_NUDGE = 0.004
_LONGEST_STEP = 0.5
_HALVINGS = 5
_MOST_TRIALS = 48
# A shared error below this share of the signal does no harm.
_HARMLESS = 0.003
# A slip is searched if its first guess explains this share of the error's energy.
_PROMISING = 0.5
# It is believed if it leaves no more than this share of the error, and beats the measured pulses by this much χ².
_LEFT_OVER = 0.35
_CONVINCING = 9
_LEFT_TO_FLUID = 0.15
# Real inversions are about this complete; one that measures far less is itself a sign of a slip.
_USUAL_EFFICIENCY = 0.95
_EFFICIENCY_SD = 0.04
_STUDENT_FREEDOM = 8
_FLUID_MS = {"T1": 4000.0, "T2": 1800.0}


class _Fit(NamedTuple):
    """Simulated `signals` (n, D) and their orthonormal `slopes` (n, D, P), in noise SDs, with the `misses` (n, D).

    `last_amounts` (n,) are those of the last slope that the fit still asks for.
    """

    tissues: Tissues
    signals: np.ndarray
    scales: np.ndarray
    slopes: np.ndarray
    misses: np.ndarray
    last_amounts: np.ndarray

    @property
    def energies(self) -> np.ndarray:
        return energy(self.misses)


@dataclass(frozen=True, eq=False)
class _Voxels:
    """Some voxels at `places` (n, 3), each of which fits the parameters `free` for itself, and its scale."""

    seen: Observation
    places: np.ndarray
    free: tuple[str, ...]

    def every(self, step: int) -> "_Voxels":
        noise = np.broadcast_to(self.seen.noise, self.seen.signals.shape)
        seen = replace(self.seen, signals=self.seen.signals[::step], noise=noise[::step])
        return replace(self, seen=seen, places=self.places[::step])

    def simulated(self, protocol: Protocol, tissues: Tissues) -> np.ndarray:
        """(n, D), in noise SDs."""
        return self.seen.of(protocol.simulate(tissues, silent)) / self.seen.noise

    def fit(self, protocol: Protocol, tissues: Tissues, rounds: int, with_fluid: bool = False) -> _Fit:
        """By Gauss–Newton, from `tissues`."""
        fluid = {name: np.full(len(self.places), value) for name, value in _FLUID_MS.items()}
        others = [self.simulated(protocol, tissues | fluid)] if with_fluid else []
        measured = self.seen.signals / self.seen.noise
        if self.seen.coils:
            measured = np.sqrt(np.maximum(measured**2 - (2 * self.seen.coils - 1), 0))
        for _ in range(rounds):
            signals = self.simulated(protocol, tissues)
            scales = (np.vecdot(signals, measured) / (energy(signals) + 1e-20))[:, None]
            nudged = (tissues | {name: _moved(protocol, name, tissues[name], _NUDGE)} for name in self.free)
            changes = [(self.simulated(protocol, each) - signals) / _NUDGE for each in nudged]
            columns = np.dstack([signals, *changes, *others]) * scales[:, :, None]
            slopes = np.linalg.qr(columns).Q
            gram = (columns.conj().mT @ columns).real + np.eye(columns.shape[2])
            pulls = (columns.conj().mT @ (measured - scales * signals)[:, :, None]).real
            steps = np.linalg.solve(gram, pulls)[:, 1:, 0].clip(-_LONGEST_STEP, _LONGEST_STEP)
            found = _Fit(tissues, signals, scales, slopes, _across(measured, slopes), steps[:, -1])
            tissues = tissues | {
                name: _moved(protocol, name, tissues[name], step).clip(*protocol.priors[name])
                for name, step in zip(self.free, steps.T, strict=False)
            }
        return found._replace(tissues=tissues)

    def residuals(self, fit: _Fit) -> Residuals:
        return Residuals(self.places, fit.scales * fit.signals, fit.misses, len(self.free))


def schedule_slip(
    stated: Protocol | None,
    given: tuple[str, ...],
    signals: Signals,
    sample: np.ndarray,
    model: Model,
    progress: Progress,
) -> str | None:
    """What was played in place of the `stated` train, in words.

    The user has `given` maps of some parameters. The `model` is that of the measured pulses.
    """
    if not (isinstance(stated, GradientEchoTrain) and model.protocol and model.gllim.free_scale):
        return None
    if model.protocol.simulates_like(stated) and signals.verdict.shared_error < _HARMLESS:
        return None
    rows, fitting = signals.main_group(sample[:: 1 + (len(sample) - 1) // _VOXELS], model)
    if not (seen := signals.observation(rows.voxels, model)):
        return None
    places = np.column_stack(np.unravel_index(rows.voxels, signals.grid, "F"))
    voxels = _Voxels(seen, places, tuple(name for name in stated.priors if name not in given))
    means = fitting.invert(rows)[0].mean.astype(float)
    measured = dict(zip(model.names[: model.size], means.T, strict=False))
    for name in model.given:
        measured[name] = np.where(np.isnan(known := signals.given[name][rows.voxels]), measured[name], known)
    progress("Checking the schedule", 0)
    as_stated = voxels.fit(stated, {name: measured[name] for name in (*voxels.free, *given)}, 4)
    residuals = voxels.residuals(as_stated)
    if residuals.freedom < 1 or (error := residuals.shared_error) < _HARMLESS:
        return None
    if not (best := _likeliest_slip(voxels, stated, as_stated, error, progress)):
        return None
    played, words = best
    as_played = voxels.fit(played, as_stated.tissues, 4)
    if voxels.residuals(as_played).shared_error > _LEFT_OVER * error:
        return None
    lead = _lead(as_played, voxels.fit(model.protocol, measured, 3), residuals.freedom)
    if "inversion_efficiency" not in stated.model_fields_set:
        shortfall = _USUAL_EFFICIENCY - getattr(model.protocol, "inversion_efficiency", 1)
        lead += (max(shortfall, 0) / _EFFICIENCY_SD) ** 2
    return words if lead > _CONVINCING else None


def _likeliest_slip(
    voxels: _Voxels, stated: GradientEchoTrain, as_stated: _Fit, error: float, progress: Progress
) -> tuple[Protocol, str] | None:
    step = 1 + len(voxels.places) // _SEARCHED_VOXELS
    few = voxels.every(step)
    tissues = {name: values[::step] for name, values in as_stated.tissues.items()}
    start = few.fit(stated, tissues, 1)._replace(tissues=tissues)
    sizes = np.linalg.norm(start.scales * start.signals, axis=1, keepdims=True) + 1e-20

    def explained(slip: Slip, amounts: tuple[float, ...]) -> float:
        """The share of the error that some multiple of this slip accounts for."""
        change = _across(few.simulated(slip.played(*amounts)[0], start.tissues) * start.scales, start.slopes) / sizes
        along = max(float(np.vecdot(change, start.misses / sizes).real.mean()), 0)
        return along**2 / (float(energy(change).mean()) + 1e-20) / error**2

    found = []
    slips = slips_in(stated)
    for done, slip in enumerate(slips):
        progress("Checking the schedule", done / len(slips))
        share, amounts = max((explained(slip, each), each) for each in slip.starts)
        if share > _PROMISING and not (slip.resembles_fluid and _is_fluid(voxels, stated, as_stated, error)):
            cost, amounts = _searched(few, slip, amounts, start)
            found.append((cost, slip.played(*amounts)))
    return min(found, key=lambda each: each[0])[1] if found else None


def _is_fluid(voxels: _Voxels, stated: GradientEchoTrain, as_stated: _Fit, error: float) -> bool:
    """Whether some fluid in each voxel explains the `error`."""
    mixed = voxels.fit(stated, as_stated.tissues, 3, with_fluid=True)
    return bool(np.median(mixed.last_amounts) > 0 and voxels.residuals(mixed).shared_error < _LEFT_TO_FLUID * error)


def _searched(voxels: _Voxels, slip: Slip, amounts: tuple[float, ...], start: _Fit) -> tuple[float, tuple[float, ...]]:
    """The least cost and its amounts, by a compass search."""
    floor = np.median(start.energies) + 1e-20

    def tried(amounts: tuple[float, ...], tissues: Tissues, rounds: int) -> tuple[float, Tissues]:
        fit = voxels.fit(slip.played(*amounts)[0], tissues, rounds)
        return float(np.log1p(fit.energies / floor).sum()), fit.tissues

    cost, tissues = tried(amounts, start.tissues, 3)
    moves = np.vstack([np.diag(slip.steps), -np.diag(slip.steps)])
    halvings = 0
    for _ in range(_MOST_TRIALS // max(len(moves), 1)):
        before = cost
        for move in moves:
            candidate = tuple(amounts + move / 2**halvings)
            if (trial := tried(candidate, tissues, 2))[0] < cost:
                cost, tissues = trial
                amounts = candidate
                break
        halvings += cost == before
        if halvings == _HALVINGS:
            break
    return cost, amounts


def _lead(better: _Fit, worse: _Fit, freedom: int) -> float:
    """In χ², under noise with heavy tails, so that a few odd voxels do not decide."""
    floor = _STUDENT_FREEDOM * np.median(better.energies) / freedom + 1e-20
    return float((freedom + _STUDENT_FREEDOM) * np.log((floor + worse.energies) / (floor + better.energies)).sum())


def _across(signals: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """What is left of `signals` (n, D) beside the orthonormal `slopes` (n, D, P)."""
    return signals - (slopes @ (slopes.conj().mT @ signals[:, :, None]))[:, :, 0]


def _moved(protocol: Protocol, name: str, values: np.ndarray, steps: np.ndarray | float) -> np.ndarray:
    """A step of one is a factor of e in a time, and a quarter of the range in anything else."""
    if describe(name).is_relaxation_time:
        return values * np.exp(steps)
    return values + steps * np.ptp(protocol.priors[name]) / 4
