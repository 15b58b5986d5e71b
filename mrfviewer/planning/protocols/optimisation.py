"""A more precise protocol in the same scan time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mrfviewer.core.errors import InputError
from mrfviewer.core.parallel import one_blas_thread
from mrfviewer.core.progress import Progress, silent
from mrfviewer.planning.protocols.criterion import Criterion
from mrfviewer.planning.protocols.echoes import EchoTrains, better_echoes
from mrfviewer.planning.protocols.flips import FlipSpline, better_trains
from mrfviewer.planning.protocols.precision import Forecast, Precision
from mrfviewer.render.text import number, symbol
from mrfviewer.sequences.gesfidse import Gesfidse
from mrfviewer.sequences.protocol import Protocol
from mrfviewer.sequences.trains import Train

# The search sees this many tissues of the prior, and the figures that are reported come from more.
_TISSUES = 96
_VASCULAR_TISSUES = 512
# These are estimated only because they have to be.
_NUISANCES = "B1", "df", "ADC"


@dataclass(frozen=True)
class Limits:
    """What is left out is the protocol's own: its largest flip, its largest step between pulses, and its dose."""

    largest_flip_deg: float | None = None
    largest_step_deg: float | None = None
    largest_dose_ppm: float | None = None

    def __post_init__(self) -> None:
        for name, value, most, unit in (
            ("flip", self.largest_flip_deg, 150, "°"),
            ("step", self.largest_step_deg, 150, "°"),
            ("dose", self.largest_dose_ppm, 30, " ppm"),
        ):
            if value is not None and not 0 < value <= most:
                raise InputError(f"The largest {name} must be above 0, and at most {most}{unit}.")

    def check_apply_to(self, protocol: Protocol) -> None:
        if isinstance(protocol, Train) and self.largest_dose_ppm:
            raise InputError(f"{protocol.sequence} has no dose to limit.")
        if isinstance(protocol, Gesfidse) and (self.largest_flip_deg or self.largest_step_deg):
            raise InputError(f"{protocol.sequence} has no flips to limit.")


class Improvement(NamedTuple):
    first: Protocol
    protocol: Protocol
    before: list[Precision]
    after: list[Precision]

    def lines(self) -> list[str]:
        """What changes, and what that costs."""
        if self.protocol is self.first:
            return ["Nothing within these limits is better for all chosen parameters. Choose fewer, or raise a limit."]
        lines = [
            f"{symbol(old.parameter.name)}: {old.text()} becomes {new.text()}. Over the whole range, its error is "
            f"{new.rms / old.rms:.2f} of what it was."
            for old, new in zip(self.before, self.after, strict=True)
            if old.is_determined or new.is_determined
        ]
        if isinstance(self.first, Train) and isinstance(self.protocol, Train):
            first, last = (np.sum(each.per_pulse("flip_deg") ** 2) for each in (self.first, self.protocol))
            ratio = number(last / max(first, 1), 2)
            lines.append(f"The pulses' energy, and so their SAR, is {ratio} times what it was.")
        elif isinstance(better := self.protocol, Gesfidse):
            lines.append(
                f"The spin echo is at {better.spin_echo_ms:g} ms, and the dose is {better.contrast_ppm:g} ppm."
            )
        return lines


def can_optimise(protocol: Protocol) -> bool:
    return isinstance(protocol, Train | Gesfidse)


def usually_wanted(precisions: Sequence[Precision]) -> list[str]:
    """The tissue's parameters that the protocol determines, or all of them if it determines none."""
    of_tissue = [each for each in precisions if each.parameter.name not in _NUISANCES]
    return [each.parameter.name for each in [each for each in of_tissue if each.is_determined] or of_tissue]


def optimise(
    protocol: Protocol,
    snr: float = 60,
    wanted: Sequence[str] = (),
    limits: Limits | None = None,
    progress: Progress = silent,
) -> Iterator[Improvement]:
    """The protocol itself, and then ever better ones for the `wanted` parameters, over the protocol's ranges."""
    limits = limits or Limits()
    if not can_optimise(protocol):
        raise InputError(f"{protocol.sequence} has no flips, dose or spin echo to choose.")
    limits.check_apply_to(protocol)
    if isinstance(protocol, Train) and protocol.sample_count <= len(protocol.priors):
        raise InputError(f"The train has too few pulses to tell {', '.join(protocol.priors)}. Give a flip for each.")
    if strange := [name for name in wanted if name not in protocol.priors]:
        raise InputError(f"The protocol estimates {', '.join(protocol.priors)}, and not {strange[0]}.")
    with one_blas_thread():
        report = Forecast(protocol, snr)
        before = report.precisions(protocol, progress)
        yield Improvement(protocol, protocol, before, before)
        names = tuple(dict.fromkeys(wanted or usually_wanted(before)))
        if isinstance(protocol, Train):
            spline = FlipSpline(protocol, limits.largest_flip_deg, limits.largest_step_deg)
            found = better_trains(spline, Criterion(Forecast(protocol, snr, _TISSUES), names), progress)
        else:
            assert isinstance(protocol, Gesfidse)
            trains = EchoTrains(protocol, limits.largest_dose_ppm)
            found = better_echoes(trains, Criterion(Forecast(protocol, snr, _VASCULAR_TISSUES), names), progress)
        for better in found:
            yield Improvement(protocol, better, before, report.precisions(better))
