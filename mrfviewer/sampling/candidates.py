"""What a design chooses among: lines, ky–kz points, spokes or interleaves. Each candidate has an index."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mrfviewer.kspace.lines import check_budget, line_mask
from mrfviewer.kspace.measurement import Pattern
from mrfviewer.kspace.trajectory import NYQUIST_INTERLEAVES, Trajectory, spoke, timed_interleaf
from mrfviewer.sampling.baselines import BASELINES, nearest_points, poisson_disc, radii

Indices = Sequence[int] | np.ndarray
GOLDEN_SHARE = (np.sqrt(5) - 1) / 2
_POISSON_POWERS = {"Poisson disc, gentle": 0.6, "Poisson disc": 1.0, "Poisson disc, steep": 1.6}


@dataclass(frozen=True)
class Candidates(ABC):
    """The candidates for images of `shape`. `baselines` says of each hand-made pattern whether it is random."""

    shape: tuple[int, ...]
    phase_axis: int = 0
    noun: ClassVar[str]
    baselines: ClassVar[dict[str, bool]]
    usual_acceleration: ClassVar[int] = 4

    @property
    @abstractmethod
    def size(self) -> int:
        """How many candidates there are."""

    @property
    def full(self) -> int:
        """How many of them a fully sampled scan takes."""
        return self.size

    def budget_text(self, count: int) -> str:
        return f"{count} of {self.full} {self.noun}"

    def matches(self, other: "Candidates") -> bool:
        """Whether an index means the same in both."""
        return (self.noun, self.size) == (other.noun, other.size) and self.describe(0) == other.describe(0)

    @abstractmethod
    def pattern(self, chosen: Indices) -> Pattern: ...

    @abstractmethod
    def baseline(self, name: str, count: int, seed: int = 0) -> Pattern: ...

    @abstractmethod
    def describe(self, index: int) -> str: ...


class Lines(Candidates):
    noun = "lines"
    baselines: ClassVar = {name: baseline.is_random for name, baseline in BASELINES.items()}

    @property
    def size(self) -> int:
        return self.shape[self.phase_axis]

    def pattern(self, chosen: Indices) -> np.ndarray:
        return line_mask(chosen, self.shape, self.phase_axis)

    def baseline(self, name: str, count: int, seed: int = 0) -> np.ndarray:
        return BASELINES[name].mask(self.shape, count, self.phase_axis, seed)

    def describe(self, index: int) -> str:
        return f"ky {index - self.size // 2:+d}"


class Points(Candidates):
    """Readouts of a 3-D scan, seen end on. An index counts along the rows of the ky–kz plane."""

    noun = "points"
    baselines: ClassVar = {"Low-pass": False} | dict.fromkeys(_POISSON_POWERS, True)
    usual_acceleration = 8

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    def pattern(self, chosen: Indices) -> np.ndarray:
        mask = np.zeros(self.shape, bool)
        mask.flat[np.asarray(chosen, int)] = True
        return mask

    def baseline(self, name: str, count: int, seed: int = 0) -> np.ndarray:
        check_budget(count, self.size, self.noun)
        if name in _POISSON_POWERS:
            return self.pattern(poisson_disc(self.shape, count, _POISSON_POWERS[name], seed))
        return self.pattern(nearest_points(radii(self.shape), count))

    def describe(self, index: int) -> str:
        row, col = divmod(index, self.shape[1])
        return f"ky {row - self.shape[0] // 2:+d}, kz {col - self.shape[1] // 2:+d}"


class Shots(Candidates):
    """One `shot`, turned about the centre in equal steps through a `period` in radians."""

    baselines: ClassVar = {"Uniform": False, "Golden angle": False}
    period: ClassVar[float]
    shot: ClassVar["staticmethod[[int], np.ndarray]"]
    size = 720

    def angles(self, chosen: Indices) -> np.ndarray:
        return np.asarray(chosen) * self.period / self.size

    def pattern(self, chosen: Indices) -> Trajectory:
        return Trajectory.rotated(self.shot(max(self.shape)), self.angles(chosen), self.shape)

    def baseline(self, name: str, count: int, seed: int = 0) -> Trajectory:
        check_budget(count, self.size, self.noun)
        return self.pattern(np.arange(count) * self.size * (1 / count if name == "Uniform" else GOLDEN_SHARE))

    def describe(self, index: int) -> str:
        return f"{np.degrees(self.angles([index])[0]):g}°"


class Spokes(Shots):
    noun = "spokes"
    period = np.pi
    usual_acceleration = 8
    shot = staticmethod(spoke)

    @property
    def full(self) -> int:
        return round(np.pi / 2 * max(self.shape))


class Interleaves(Shots):
    noun = "interleaves"
    period = 2 * np.pi
    full = NYQUIST_INTERLEAVES
    shot = staticmethod(timed_interleaf)
