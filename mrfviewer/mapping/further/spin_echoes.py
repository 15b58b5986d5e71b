"""1/T2 from a spin-echo train, whose pulses are found from its stimulated echoes."""

import numpy as np
from scipy.special import chdtri

from mrfviewer.core.notes import Note
from mrfviewer.mapping.further.decays import Decays, Fitted
from mrfviewer.mapping.further.measured import Train
from mrfviewer.sequences.simulators.cpmg import slice_echoes, slice_profile
from mrfviewer.sequences.spin_echo import echo_numbers, echo_spacing_ms

# The pulses that are tried: each profile's edge, with each refocusing angle at the slice's middle.
_EDGES = np.append(np.arange(0, 0.2, 0.02), [0.2, 0.23, 0.26, 0.3, 0.35, 0.4])
_ANGLES_DEG = np.arange(90.0, 221.0)
# The rates (1/s) at which their trains are simulated.
_KNOTS = np.geomspace(0.2, 150, 24).astype(np.float32)
# Stimulated echoes decay partly with T1, which is this in brain, and longer where T2 is.
_T1_MS = np.maximum(1500, 2000 / _KNOTS)
# Voxels are pooled in this many groups of like rate.
_GROUPS = 4
# About how many independent shapes a smooth error of the model has.
_ERROR_SHAPES = 4


class SpinEchoes(Decays):
    """The pulses are the same in the whole scan. `shared_sd` is what is left of not knowing them."""

    label = "Spin echoes"
    limits = float(_KNOTS[0]), float(_KNOTS[-1])

    def __init__(self, train: Train, sample: np.ndarray, grid: tuple[int, ...]) -> None:
        super().__init__(train, sample, grid)
        self.spacing_ms = echo_spacing_ms(self.times_ms)
        self._logs = -self._times_s * _KNOTS
        for _ in range(2):
            self._calibrate(self._fit(self._sample))
        numbers = echo_numbers(self.times_ms)
        if numbers is None:
            for _ in range(3):
                self._calibrate(self._fit(self._sample))
            text = (
                "The spin echoes are unevenly spaced, so they were fitted as an exponential, without stimulated echoes."
            )
        else:
            text = self._find_pulses(_candidates(numbers, self.spacing_ms))
        self.notes = Note(text), *self._floor_notes()

    def _log_shape(self, rates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return _between_knots(self._logs, rates)

    def _find_pulses(self, candidates: np.ndarray) -> str:
        """Take the candidates' mean under their posterior, and say what it is."""
        for _ in range(3):
            fitted = self._fit(self._sample)
            misfits, shifts = self._tried(candidates, fitted)
            self._calibrate(fitted)
            freedom = min(_GROUPS, len(self._sample)) * self._freedom
            chances = _chances(misfits / max(1, misfits.min() / freedom))
            self._logs = np.tensordot(chances, candidates, 1)
        # What the best pulses leave unexplained is the model's error, of which as much could favour the wrong ones.
        unexplained = max(0, misfits.min() - chdtri(freedom, 0.01))
        doubts = _chances(misfits / (1 + unexplained / _ERROR_SHAPES))
        self._shape_sd = float(np.sqrt(doubts @ (shifts - chances @ shifts) ** 2))
        row, column = np.unravel_index(chances.argmax(), (len(_EDGES), len(_ANGLES_DEG)))
        profile = f"whose edges are blurred by {_EDGES[row]:.0%} of its thickness" if row else "with sharp edges"
        text = f"The spin echoes fit refocusing pulses of {_ANGLES_DEG[column]:.0f}° in a slice {profile}."
        if self._shape_sd < 0.05:
            return text
        return f"{text} Doubt about them leaves an error of {self._shape_sd:.1f}/s in 1/T2, which all voxels share."

    def _tried(self, candidates: np.ndarray, fitted: Fitted) -> tuple[np.ndarray, np.ndarray]:
        """Each candidate's χ² on the mean residuals of like voxels, and how far it would move their rates."""
        groups = np.array_split(np.argsort(fitted.rate), min(_GROUPS, len(fitted.rate)))
        precision, pulls, rates = (
            np.column_stack([each[:, group].sum(axis=1) for group in groups])
            for each in (fitted.precision, fitted.misses * fitted.strengths, fitted.precision * fitted.rate)
        )
        # A group's late echoes speak of its slower voxels.
        rates /= precision
        logs, slopes = _between_knots(candidates, rates)
        misses = pulls / precision + self._log_shape(rates)[0] - logs
        for each in (misses, slopes):
            each -= (each * precision).sum(axis=1, keepdims=True) / precision.sum(axis=0)
        shifts = (precision * slopes * misses).sum(axis=1) / (precision * slopes**2).sum(axis=1)
        return (precision * (misses - shifts[:, None] * slopes) ** 2).sum(axis=(1, 2)), shifts.mean(axis=1)


def _candidates(numbers: np.ndarray, spacing_ms: float) -> np.ndarray:
    """The logarithms (pulses, echoes, knots) of the trains."""
    flips = _ANGLES_DEG[:, None] * np.array([slice_profile(edge) for edge in _EDGES])[:, None]
    trains = slice_echoes(1000 / _KNOTS, _T1_MS, flips.reshape(-1, flips.shape[-1]), spacing_ms, numbers[-1])
    return np.log(np.abs(trains[..., numbers[0] - 1 :].swapaxes(1, 2), order="C") + np.float32(1e-30))


def _chances(misfits: np.ndarray) -> np.ndarray:
    """The posterior of the pulses. Beforehand, ideal ones, other sharp slices and blurred slices are equally likely."""
    prior = np.ones((len(_EDGES), len(_ANGLES_DEG)), np.float32)
    # Angles beyond 180° mirror those below it in a sharp slice.
    prior[0] = (_ANGLES_DEG < 180) * prior[1:].sum() / np.count_nonzero(_ANGLES_DEG < 180)
    prior[0, _ANGLES_DEG == 180] = prior[1:].sum()
    misfits = np.where(prior.ravel() > 0, misfits, np.inf)
    chances = prior.ravel() * np.exp(np.maximum((misfits.min() - misfits) / 2, -40))
    return chances / chances.sum()


def _between_knots(logs: np.ndarray, rates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`logs` (..., echoes, knots) at `rates`, (n,) or (echoes, n), and their slope: exact for an exponential."""
    below = np.searchsorted(_KNOTS[1:-1], rates)
    places = below + len(_KNOTS) * np.arange(logs.shape[-2])[:, None]
    start, end = (logs.reshape(*logs.shape[:-2], -1).take(places + step, axis=-1) for step in (0, 1))
    slopes = (end - start) / np.diff(_KNOTS)[below]
    return start + slopes * (rates - _KNOTS[below]), slopes
