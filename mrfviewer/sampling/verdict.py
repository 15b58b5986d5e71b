"""How a mask fares on any scanner: its error and a small lesion's contrast, under each phase and reconstruction."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from mrfviewer.core.progress import Progress, Steady, silent
from mrfviewer.kspace.coils import combined
from mrfviewer.kspace.fourier import to_kspace
from mrfviewer.kspace.lines import centre_out
from mrfviewer.kspace.measurement import Pattern, intensity_scale
from mrfviewer.sampling.baselines import CALIBRATION_LINES, UNSCANNABLE
from mrfviewer.sampling.candidates import Candidates, Lines
from mrfviewer.sampling.comparison import Comparison
from mrfviewer.sampling.conditions import Condition, Trial, conditions
from mrfviewer.sampling.scanner import Scanner

HEADINGS = ("Phase", "Reconstruction", "NRMSE %", "Best baseline", "Its NRMSE %", "Error ratio", "Lesion kept %")
# A mask with this many times the best baseline's error is a poor choice.
POOR = 1.3
_STAGE = "Trying the mask on other scanners"
_IMAGES = 2
_SEEDS = 2
# The echo may peak two lines off the middle of a full block.
_ENOUGH_LINES = CALIBRATION_LINES - 4
_LESIONS = 8
_LESION_RADIUS = 2
_LESION_DEPTH = 0.25


class Row(NamedTuple):
    """One condition. `intended` is whether the chosen scanner may bring it; errors and contrasts are in %."""

    phase: str
    reconstruction: str
    intended: bool
    nrmse: float
    baseline: str
    baseline_nrmse: float
    lesion_kept: float
    baseline_lesion_kept: float

    @property
    def ratio(self) -> float:
        # At full sampling both errors are only rounding.
        return max(self.nrmse, 0.01) / max(self.baseline_nrmse, 0.01)

    def cells(self) -> list[str]:
        """Text under `HEADINGS`."""
        return [
            self.phase,
            self.reconstruction,
            f"{self.nrmse:.2f}",
            self.baseline,
            f"{self.baseline_nrmse:.2f}",
            f"{self.ratio:.2f}",
            f"{self.lesion_kept:.0f} (baseline {self.baseline_lesion_kept:.0f})",
        ]


class Verdict(NamedTuple):
    """`central_lines` is the width of the full block centred on the echo, for a mask of lines."""

    scanner: Scanner
    rows: list[Row]
    central_lines: int | None

    def sentences(self) -> list[tuple[str, bool]]:
        """What the rows come to, each with whether it is a reason for care."""
        intended = [row for row in self.rows if row.intended]
        ratios = _span([row.ratio for row in intended], 2)
        kept = _span([row.lesion_kept for row in intended], 0)
        summary = (
            f"For {self.scanner}, the error is {ratios} times that of each case's best baseline, "
            f"and a small lesion keeps {kept} % of its contrast."
        )
        found = [(summary, max(row.ratio for row in intended) > POOR)]
        worst = max(self.rows, key=lambda row: row.ratio)
        if worst.ratio > POOR:
            case = f"{worst.phase}; {worst.reconstruction}"
            found.append(
                (f"In its worst case ({case}) it has {worst.ratio:.1f} times the error of {worst.baseline}.", True)
            )
        if self.central_lines is not None and self.central_lines < _ENOUGH_LINES:
            needs = f"ESPIRiT and GRAPPA want about {CALIBRATION_LINES}, or a calibration scan of their own"
            found.append((f"The full block round the centre is {self.central_lines} line(s) wide; {needs}.", True))
        return found


def _span(values: Sequence[float], digits: int) -> str:
    return " to ".join(dict.fromkeys(f"{value:.{digits}f}" for value in (min(values), max(values))))


class Jury:
    """Gives verdicts on complex test `images`, and remembers the baselines' scores from one mask to the next.

    Images whose phase is `simulated` have no case of their own.
    """

    def __init__(self, images: Sequence[np.ndarray], simulated: bool, scanner: Scanner) -> None:
        self._scanner = scanner.given(simulated)
        count = min(len(images), _IMAGES)
        spread = [images[(2 * index + 1) * len(images) // (2 * count)] for index in range(count)]
        # A made-up phase would move the echo by chance.
        self._echo_image = combined(spread[0]) if simulated else spread[0]
        every = conditions(Scanner("unknown")) + ([] if simulated else conditions(Scanner("raw")))
        self._comparisons = {each: Comparison(spread, _SEEDS, scanner, [each]) for each in sorted(every)}

    def verdict(self, pattern: Pattern, count: int, candidates: Candidates, progress: Progress = silent) -> Verdict:
        """On a `pattern` that takes `count` of the `candidates`."""
        steady = Steady(progress, _STAGE)
        rows = []
        for done, condition in enumerate(self._comparisons):
            steady.reach(done / len(self._comparisons))
            rows.append(self._row(condition, pattern, count, candidates, steady))
        steady.reach(1.0)
        rows.sort(key=lambda row: not row.intended)
        if isinstance(candidates, Lines) and isinstance(pattern, np.ndarray):
            acquired = np.all(pattern, axis=1 - candidates.phase_axis)
            kspace = combined(to_kspace(self._echo_image)).swapaxes(0, candidates.phase_axis)
            return Verdict(self._scanner, rows, _central_lines(acquired, kspace))
        return Verdict(self._scanner, rows, None)

    def _row(
        self, condition: Condition, pattern: Pattern, count: int, candidates: Candidates, progress: Progress
    ) -> Row:
        comparison = self._comparisons[condition]
        names = [name for name in candidates.baselines if name != UNSCANNABLE]
        baselines = [comparison.baseline(name, count, candidates, progress) for name in names]
        best = min(baselines, key=lambda score: score.mean.nrmse)
        trial = comparison.trials[0]
        return Row(
            self._phase_text(condition),
            "mrfviewer's" if condition.reconstruction == "mrfviewer" else "Plain L1 wavelet",
            condition in conditions(self._scanner),
            comparison.score("", [pattern], progress).mean.nrmse,
            best.name,
            best.mean.nrmse,
            lesion_kept(trial, pattern, progress),
            lesion_kept(trial, candidates.baseline(best.name, count), progress),
        )

    def _phase_text(self, condition: Condition) -> str:
        if condition.phase == "gradient-echo":
            return f"Gradient echo, {self._scanner.field_t:g} T, TE {self._scanner.te_ms:g} ms"
        return "As scanned" if condition.phase == "raw" else condition.phase.capitalize()


def _central_lines(acquired: np.ndarray, kspace: np.ndarray) -> int:
    """How many lines, outwards from the echo in `kspace` (lines, readout), are `acquired` before the first gap."""
    echo = int(np.linalg.norm(kspace, axis=1).argmax())
    return int(np.cumprod(acquired[centre_out(len(acquired), echo)]).sum())


def lesion_kept(trial: Trial, pattern: Pattern, progress: Progress = silent) -> float:
    """The % of their contrast that small dark discs keep: the change that they make to the image, over the true one."""
    healthy, reference = trial.run(pattern, progress)
    discs = _lesions(reference)
    kspace = to_kspace(trial.scanned() * (1 - _LESION_DEPTH * discs))
    diseased = trial.condition.reconstructed(kspace, pattern, progress)
    return float(100 * (healthy - diseased)[discs].sum() / (_LESION_DEPTH * reference[discs].sum()))


def _lesions(magnitude: np.ndarray) -> np.ndarray:
    """A boolean (rows, cols) of discs, spread over the inside of the tissue."""
    darkest_nearby = ndimage.minimum_filter(ndimage.gaussian_filter(magnitude, 1), 4 * _LESION_RADIUS + 1)
    inside = np.flatnonzero(darkest_nearby >= min(0.25 * intensity_scale(magnitude), darkest_nearby.max()))
    elsewhere = np.ones(magnitude.shape, bool)
    elsewhere.flat[np.random.default_rng(0).choice(inside, _LESIONS)] = False
    return ndimage.distance_transform_edt(elsewhere) <= _LESION_RADIUS
