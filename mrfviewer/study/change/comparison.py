"""Several days, each registered to one of them, with one map's change to another."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np

from mrfviewer.core.errors import InputError
from mrfviewer.core.parameters import Parameter
from mrfviewer.core.progress import Progress, paced
from mrfviewer.core.volume import Volume
from mrfviewer.regions.intervals import DEVIATE
from mrfviewer.regions.sentences import difference_unit
from mrfviewer.render.colours import SURE
from mrfviewer.render.layers import NO_REGIONS, Layer
from mrfviewer.render.text import round_step, symbol
from mrfviewer.results.layers import map_layers
from mrfviewer.spatial.days import Alignment, Method
from mrfviewer.study.change.agreement import Agreement
from mrfviewer.study.change.days import Day, align
from mrfviewer.study.change.maps import Change
from mrfviewer.study.change.regional import RegionChange, regional_changes

_DIVERGING = "crameri:vik"


@dataclass(frozen=True)
class Question:
    """`earlier` and `later` are among the `days`. Without a `method`, each day gets its usual one."""

    days: tuple[Day, ...]
    earlier: Day
    later: Day
    parameter: Parameter
    method: Method | None = None
    raw: bool = False


@dataclass(frozen=True, eq=False)
class Comparison:
    """`alignments` are of each other day to the earlier one. Where there is no `change`, the `problem` says why."""

    question: Question
    alignments: dict[Day, Alignment]
    change: Change | None = None
    problem: str = ""
    rows: Sequence[RegionChange] = ()
    # By the label of each row.
    agreements: dict[int, Agreement | None] = field(default_factory=dict)

    @classmethod
    def of(cls, question: Question, progress: Progress, before: "Comparison | None" = None) -> Self:
        """Registrations that still hold are taken from the comparison `before`."""
        earlier = question.earlier
        known = {}
        if before and (before.question.earlier.maps, before.question.method) == (earlier.maps, question.method):
            known = {day.maps: alignment for day, alignment in before.alignments.items()}
        alignments = {
            day: known.get(day.maps) or align(earlier, day, question.method, progress)
            for day in question.days
            if day is not earlier
        }
        try:
            found = Change.of(
                earlier, question.later, alignments[question.later], question.parameter, question.raw, progress
            )
        except InputError as error:
            return cls(question, alignments, problem=str(error))
        rows = regional_changes(found, progress)
        agreements = {row.label: Agreement.of(found, row.label) for row in paced(rows, progress, "Measuring agreement")}
        return cls(question, alignments, found, "", rows, agreements)

    def placed(self, day: Day) -> Volume:
        """Its grid in the earlier day's world. One whose registration failed stays where its file puts it."""
        alignment = self.alignments.get(day)
        return alignment.placed(day.maps.reference) if alignment and not alignment.failure else day.maps.reference

    def day_layer(self, day: Day, shifted: bool = False) -> Layer:
        """With its own regions. If `shifted`, the later day is shown as it is compared."""
        parameter = self.question.parameter
        grid = self.placed(day)
        layer = _own_layer(day, parameter)
        regions = Volume(np.asfortranarray(day.regions.labels), grid.affine) if day.regions else NO_REGIONS
        layer = replace(layer, key=day.name, affine=grid.affine, shown=True, regions=regions)
        layer.values = day.values(parameter)
        layer.window = _own_layer(self.question.earlier, parameter).window
        if (alignment := self.alignments.get(day)) and (alignment.failure or alignment.doubt):
            layer.caption = "registration failed" if alignment.failure else "weak match"
        if shifted and self.change and not self.change.raw and day is self.question.later:
            values = self.change.unshifted(layer.values)
            return replace(layer, key=f"{day.name}, rescaled", values=values, edges=None)
        return layer

    def change_layers(self) -> list[Layer]:
        """The change and the probability of a rise. Both fade where either day, or the sign, is in doubt."""
        if not (found := self.change):
            return []
        pairing = found.pairing
        sure = np.minimum(pairing.before.confidence, pairing.after.confidence)
        confidence = pairing.image(np.minimum(sure, SURE * (found.deviates / DEVIATE) ** 2))
        reach = round_step(float(np.quantile(np.abs(found.later_values - pairing.before.values), 0.9)) or 1)
        name = symbol(found.parameter.name)
        layer = partial(Layer, affine=pairing.earlier.maps.reference.affine, is_map=True, confidence=confidence)
        layers = [
            layer(
                "Raw change" if found.raw else "Change",
                Parameter(f"{name} change", difference_unit(found.parameter.unit), name, _DIVERGING),
                found.difference(),
                window=(-reach, reach),
            ),
            layer(
                "Chance of a rise",
                Parameter(f"{name} rise", "%", name, _DIVERGING),
                100 * found.probability_of_rise,
                window=(0, 100),
            ),
        ]
        regions = self.day_layer(pairing.earlier).regions
        return [replace(each, regions=regions) for each in layers]

    def warnings(self) -> list[str]:
        return self.change.warnings() if self.change else [self.problem]


def _own_layer(day: Day, parameter: Parameter) -> Layer:
    """The estimate's, which comes before a closed form's."""
    return next(each for each in map_layers(day.maps) if each.parameter == parameter)
