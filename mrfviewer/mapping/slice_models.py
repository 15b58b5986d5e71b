"""The models of one fit: one for the scan, or one for each slice where their timing differs."""

from collections.abc import Callable, Iterator
from itertools import groupby

import numpy as np

from mrfviewer.core.dictionary import Dictionary
from mrfviewer.core.errors import InputError
from mrfviewer.core.progress import Progress
from mrfviewer.core.protocol import Protocol
from mrfviewer.mapping.case import Case
from mrfviewer.mapping.estimator import Estimator
from mrfviewer.mapping.model import Model, Rows
from mrfviewer.mapping.rivals import SIMULATED_ENTRIES, Rival
from mrfviewer.mapping.scan import Scan, Voxels
from mrfviewer.mapping.sources import dictionary_for, focused_model, model_for, snr_step

# A given map's range is rounded outwards to these steps, so that scans share models.
_RANGE_STEPS = {"B1": 0.1, "ADC": 250.0}


class SliceModels:
    """`central` is the model of the middle of the tissue, and `sample` some bright voxels that it serves."""

    def __init__(
        self, case: Case, protocol: Protocol | None, scan: Scan, estimator: Estimator, progress: Progress
    ) -> None:
        self._case, self._scan, slices = case, scan, case.series.grid[2]
        self._protocols = [protocol] * slices
        simulated = not isinstance(case.source, Dictionary | Model)
        if protocol and simulated:
            protocol = _ranging_over(protocol, scan.given)
            self._protocols = [protocol.for_slice(index) for index in range(slices)]
        self._area = scan.size // slices
        middle = self._protocols[scan.sample[len(scan.sample) // 2] // self._area]
        self.sample = scan.sample[np.array([each == middle for each in self._protocols])[scan.sample // self._area]]
        self._runs = [(each, len(list(run))) for each, run in groupby(self._protocols)]

        def calibrated(model: Model) -> Model:
            progress("Measuring noise", 0)
            return scan.calibrate(self.sample, model, estimator)

        if case.remedies.simulations:
            if not (middle and simulated):
                raise InputError("Simulating where the scan lies takes a protocol, not a dictionary or a model.")
            if len(self._runs) > 1:
                raise InputError(
                    "Only a protocol whose slices share their timing can be simulated where the scan lies."
                )
            self.central = calibrated(
                focused_model(
                    case, middle, scan, lambda model: scan.main_group(self.sample, calibrated(model)), progress
                )
            )
        else:
            # A single series shows its noise only against a model, which may then prove too coarse for it.
            step = 0.0
            while step < snr_step(scan.snr):
                step = snr_step(scan.snr)
                self.central = calibrated(model_for(case, middle, scan.magnitude, step, progress))
        self._models = {
            each: self.central if each == middle else model_for(case, each, scan.magnitude, step, progress)
            for each, _ in self._runs
        }

    def split(self, voxels: Voxels) -> Iterator[tuple[Voxels, Model]]:
        """Sorted voxels, by the model that serves them."""
        start = 0
        for protocol, slices in self._runs:
            stop = start + slices * self._area
            if isinstance(voxels, slice):
                if max(start, voxels.start) < min(stop, voxels.stop):
                    yield slice(max(start, voxels.start), min(stop, voxels.stop)), self._models[protocol]
            elif len(part := voxels[slice(*np.searchsorted(voxels, [start, stop]))]):
                yield part, self._models[protocol]
            start = stop

    def rivals(
        self,
        make: Callable[[Dictionary, Model, Rows, Progress], Rival],
        progress: Progress,
        entries: int = SIMULATED_ENTRIES,
    ) -> dict[Model, Rival]:
        rows, fitting = self._scan.main_group(self.sample, self.central)
        if fitting is not self.central:
            raise InputError("Only GLLiM can do without some frames; choose it as the method.")
        return {
            model: make(dictionary_for(self._case, protocol, entries, progress), model, rows, progress)
            for protocol, model in self._models.items()
        }


def _ranging_over(protocol: Protocol, given: dict[str, np.ndarray]) -> Protocol:
    """The protocol, with a range for each given map that covers it."""
    ranges = dict(protocol.ranges)
    for name, values in given.items():
        if name not in protocol.bounds:
            raise InputError(f"A map of {name} was given, but {protocol.sequence} does not depend on it.")
        (least, most), step = protocol.bounds[name], _RANGE_STEPS.get(name, 10.0)
        low, high = np.nanquantile(values, [0.002, 0.998]).tolist()
        if not least <= (low + high) / 2 <= most:
            raise InputError(f"The {name} map runs from {low:g} to {high:g}; it must lie within {least:g} to {most:g}.")
        ranges.setdefault(
            name, (max(least, round(step * (low // step - 1), 6)), min(most, round(step * (high // step + 2), 6)))
        )
    return protocol.changed(ranges=ranges) if given else protocol
