"""What a sequence is exported with: its protocol, its geometry and the scanner's limits."""

from dataclasses import dataclass
from math import pi

from mrfviewer.core.errors import InputError
from mrfviewer.core.units import GAMMA_RAD_PER_S_T
from mrfviewer.sequences.fisp import Fisp
from mrfviewer.sequences.gesfidse import Gesfidse
from mrfviewer.sequences.gradient_echo import GradientEcho
from mrfviewer.sequences.protocol import Protocol

EXPORTABLE = GradientEcho, Gesfidse, Fisp
_HZ_PER_T = GAMMA_RAD_PER_S_T / (2 * pi)
# Files round their numbers, which must not carry them past a limit.
_MARGIN = 0.995


def check_range(name: str, value: float | None, low: float, high: float, unit: str) -> None:
    if value is not None and not low <= value <= high:
        raise InputError(f"{name} must be {low:g} to {high:g} {unit}, not {value:g}.")


@dataclass(frozen=True)
class Limits:
    """They bound the gradient as a vector, so that they hold in a slice of any tilt."""

    gradient_mt_per_m: float = 24.0
    slew_t_per_m_s: float = 100.0
    b1_ut: float = 20.0

    def __post_init__(self) -> None:
        check_range("The largest gradient", self.gradient_mt_per_m, 1, 5000, "mT/m")
        check_range("The largest slew rate", self.slew_t_per_m_s, 5, 50_000, "T/m/s")
        check_range("The largest B1", self.b1_ut, 5, 1000, "µT")

    @property
    def gradient_hz_per_m(self) -> float:
        return _MARGIN * _HZ_PER_T * self.gradient_mt_per_m / 1000

    @property
    def slew_hz_per_m_s(self) -> float:
        return _MARGIN * _HZ_PER_T * self.slew_t_per_m_s

    @property
    def b1_hz(self) -> float:
        return _MARGIN * _HZ_PER_T * self.b1_ut / 1e6


SCANNERS = {"modest": Limits(), "clinical": Limits(32, 130, 20), "preclinical": Limits(400, 3000, 100)}


@dataclass(frozen=True)
class ExportSettings:
    """Without a `protocol`, the sequence is a gradient echo whose TE and TR are short unless they are given.

    `fov_mm` is along the rows and the columns, or one number for the longer side; it takes the place of `pixel_mm`.
    A train brings its own TE, TR and flips. With `wait_ms` it repeats after that wait, and not after full recovery.
    Each frame takes all spokes or interleaves, or else the next `arms_per_frame` of them.
    """

    pixel_mm: float = 1.0
    tr_ms: float | None = None
    protocol: Protocol | None = None
    te_ms: float | None = None
    flip_deg: float | None = None
    fov_mm: float | tuple[float, ...] | None = None
    slice_mm: float = 5.0
    limits: Limits = SCANNERS["modest"]
    wait_ms: float | None = None
    arms_per_frame: int | None = None

    def __post_init__(self) -> None:
        check_range("The pixel size", self.pixel_mm, 0.01, 20, "mm")
        check_range("The slice", self.slice_mm, 0.05, 100, "mm")
        check_range("TR", self.tr_ms, 0.1, 100_000, "ms")
        check_range("TE", self.te_ms, 0.01, 1000, "ms")
        check_range("The flip angle", self.flip_deg, 0.1, 150, "degrees")
        check_range("The wait between trains", self.wait_ms, 0, 100_000, "ms")
        check_range("The count for each frame", self.arms_per_frame, 1, 10_000, "spokes or interleaves")
        protocol = self.protocol
        if protocol and not isinstance(protocol, EXPORTABLE):
            raise InputError(f"{protocol.sequence} cannot be exported; gradient_echo, gesfidse and fisp can.")
        if isinstance(protocol, Gesfidse) and not protocol.echo_times_ms:
            raise InputError("The protocol gives no echo_times_ms, which a sequence needs.")
        if isinstance(protocol, Fisp) and (self.tr_ms or self.te_ms or self.flip_deg):
            raise InputError("A FISP train takes its TR, TE and flips from its protocol; change them there.")
        if protocol and protocol.sample_count and self.te_ms:
            raise InputError("The protocol lists its own echo times; change them there, and leave out TE.")
        if self.wait_ms is not None and not isinstance(protocol, Fisp):
            raise InputError("Only a FISP train has a wait between its repeats; give a TR instead.")

    @property
    def frame_count(self) -> int:
        return max(self.protocol.sample_count, 1) if self.protocol else 1

    def field_of_view_mm(self, shape: tuple[int, ...]) -> tuple[float, ...]:
        """Along the rows and the columns of images of `shape`."""
        if isinstance(self.fov_mm, tuple | list):
            sides = tuple(self.fov_mm)
        else:
            pixel_mm = self.pixel_mm if self.fov_mm is None else self.fov_mm / max(shape)
            sides = tuple(pixel_mm * size for size in shape)
        if len(sides) != 2:
            raise InputError("The field of view is one number, or two: along the rows and along the columns.")
        for side in sides:
            check_range("The field of view", side, 1, 1999, "mm")
        return sides
