"""A scan's pulses as its own voxels show them, and what that changes in its fit."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from mrfviewer.core.notes import Note
from mrfviewer.core.parameters import describe
from mrfviewer.core.progress import Progress
from mrfviewer.mapping.models.error_table import ErrorTable
from mrfviewer.mapping.models.model import Model
from mrfviewer.mapping.pulses.field import Field
from mrfviewer.mapping.pulses.linearisation import Linearisation
from mrfviewer.mapping.pulses.search import FoundPulses, find_pulses
from mrfviewer.mapping.pulses.unknowns import Unknowns
from mrfviewer.mapping.signals.base import Signals
from mrfviewer.sequences.protocol import Protocol

# An error of the relaxation times below this share is not worth carrying through every voxel.
_NEGLIGIBLE = 0.001
_NEIGHBOURS = 12
# Each voxel is simulated dozens of times. The longer its train, the more it tells, and the fewer it takes.
_MOST_VALUES = 2**17
_LONG_TRAIN_VOXELS = 420
_WORTH_TELLING = 0.01


@dataclass(frozen=True, eq=False)
class MeasuredPulses:
    """`variances` (n,) are those that the doubt about them puts on the parameters of the measured voxels."""

    found: FoundPulses
    variances: dict[str, np.ndarray]

    @classmethod
    def of(
        cls, signals: Signals, sample: np.ndarray, model: Model, protocol: Protocol, progress: Progress
    ) -> Self | None:
        """From a `model` of the protocol's ideal pulses. None where nothing is unknown, or nothing can be seen."""
        if not (unknowns := Unknowns(protocol)):
            return None
        most = max(_LONG_TRAIN_VOXELS, _MOST_VALUES // protocol.sample_count)
        rows, fitting = signals.main_group(sample[:: 1 + (len(sample) - 1) // most], model)
        if not (observation := signals.observation(rows.voxels, model)):
            return None
        means = fitting.invert(rows)[0].mean.astype(float)
        tissues = {name: means[:, index].clip(*ends) for index, (name, ends) in enumerate(protocol.priors.items())}
        free = tuple(name for name in protocol.priors if name not in model.given)
        field = Field.over(signals.exam.main, signals.sample)
        found = find_pulses(Linearisation(unknowns, free, observation), tissues, rows.voxels, field, progress)
        variances = np.vecdot(found.following @ found.errors, found.following).T
        widths = [1.0, *(_width(name, *protocol.priors[name]) for name in free)]
        names = [model.names[-1] if model.gllim.free_scale else "", *free]
        return cls(found, {name: width**2 * each for name, width, each in zip(names, widths, variances, strict=True)})

    def error(self, model: Model) -> ErrorTable | None:
        if max(self._typical_errors.values(), default=0) < _NEGLIGIBLE:
            return None
        tissues = {model.names.index(name): self.found.tissues[name] for name in self._typical_errors}
        variances = {model.names.index(name): each for name, each in self.variances.items() if name in model.names}
        return ErrorTable.of(model, tissues, variances, _NEIGHBOURS)

    @property
    def measured_settings(self) -> set[str]:
        """Ideal pulses stay an assumption while the scan leaves a doubt about them."""
        if self.found.are_ideal and max(self._typical_errors.values(), default=0) >= _WORTH_TELLING:
            return set()
        return {*self.found.settings, *self.found.unknowns.column("name").tolist()}

    @property
    def notes(self) -> tuple[Note, ...]:
        sentences = []
        if measured := self._in_words():
            sentences.append(f"The scan's signals fit best with {'; '.join(measured)}.")
        errors = [f"{sd:.0%} in {name}" for name, sd in self._typical_errors.items() if sd >= _WORTH_TELLING]
        if errors:
            sentences.append(
                f"Doubt about the pulses leaves a typical SD of {' and '.join(errors)}, which is in the intervals."
            )
        return (Note(" ".join(sentences)),) if sentences else ()

    @cached_property
    def _typical_errors(self) -> dict[str, float]:
        return {
            name: float(np.sqrt(np.median(each)))
            for name, each in self.variances.items()
            if describe(name).is_relaxation_time
        }

    def _in_words(self) -> list[str]:
        settings = self.found.settings
        words = {
            "b1": "B1 {:g}",
            "inversion_efficiency": "an inversion {:.0%} complete",
            "first_echo_gain": "the first echo scaled by {:g}",
            "fluid_t1_ms": "fluid's T1 {:,.0f} ms",
            "fluid_t2_ms": "fluid's T2 {:,.0f} ms",
        }
        if (b1_map := self.found.b1_map) is not None:
            scatter = f" ± {self.found.b1_scatter:g} in each voxel" if self.found.b1_scatter else ""
            words["b1"] = f"B1 from {b1_map.min():.2f} to {b1_map.max():.2f}{scatter}"
        unknowns = self.found.unknowns
        if "slice_weights" in settings:
            mean_flip = unknowns.layers.mean_flip(self.found.values[unknowns.of_profile])
            words["slice_weights"] = f"a slice profile whose flips average {mean_flip:.0%} of its middle's"
        changed = {name for name in settings if settings[name] != getattr(unknowns.protocol, name)}
        changed |= set() if b1_map is None else {"b1"}
        return [text.format(settings[name]) for name, text in words.items() if name in changed]


def _width(name: str, low: float, high: float) -> float:
    """Of a parameter's range, on the axis of its error."""
    return float(np.log(high / low)) if describe(name).is_relaxation_time else high - low
