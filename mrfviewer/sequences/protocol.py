"""What every sequence's protocol has in common."""

from typing import Annotated, Any, ClassVar, Self, TypeVar

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from mrfviewer.core.caching import value_digest
from mrfviewer.core.errors import InputError
from mrfviewer.core.progress import Progress

Positive = Annotated[float, Field(gt=0)]
MAX_SAMPLES = 20_000
Value = TypeVar("Value")
# One value for each sample, or a single one for all of them.
Schedule = Annotated[
    tuple[Value, ...],
    Field(max_length=MAX_SAMPLES),
    BeforeValidator(lambda given: [given] if np.isscalar(given) else given),
]
Milliseconds = Annotated[float, Field(ge=0, le=1e6)]
# Each parameter's values (M,).
Tissues = dict[str, np.ndarray]

# From fat and contrast-filled phantoms to cerebrospinal fluid.
T1_RANGE_MS = 100.0, 5000.0
T2_RANGE_MS = 10.0, 2500.0
TIME_BOUNDS_MS = 0.1, 1e5


class Protocol(BaseModel):
    """Sequence settings, and the range of each parameter that the scan estimates."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    title: ClassVar[str]
    # The parameters estimated by default, with their ranges; and all that can be, with their bounds.
    default_ranges: ClassVar[dict[str, tuple[float, float]]]
    bounds: ClassVar[dict[str, tuple[float, float]]]
    # Whether the fingerprint is post/pre, with a fixed scale.
    ratio: ClassVar[bool] = False
    # As a source of fingerprints, a protocol has simulated and trained nothing yet.
    kind: ClassVar[str] = "protocol"
    adjustable: ClassVar[bool] = True
    dictionary: ClassVar[None] = None
    model: ClassVar[None] = None

    sequence: str
    ranges: dict[str, tuple[float, float]] = {}

    @property
    def priors(self) -> dict[str, tuple[float, float]]:
        return self.default_ranges | self.ranges

    @property
    def keeps_t2_below_t1(self) -> bool:
        """Whether the prior does, as all matter does. Ranges that leave next to no room for that are taken as meant."""
        priors = self.priors
        return "T1" in priors and "T2" in priors and np.sqrt(np.prod(priors["T2"])) < np.sqrt(np.prod(priors["T1"])) * 2

    @property
    def settings_in_play(self) -> set[str]:
        """Those of the settings that a scan can measure on which its signal depends."""
        return set()

    @property
    def sample_count(self) -> int:
        raise NotImplementedError

    def simulate(self, values: Tissues, progress: Progress) -> np.ndarray:
        """The signals (M, D). Nothing is checked here; see `simulation.simulate`."""
        raise NotImplementedError

    def prepare(self, progress: Progress) -> None:
        """Do now, with progress, the slow work that the first simulation would do."""

    @property
    def b1_starts(self) -> tuple[float, ...]:
        """Where a search for B1 begins, if not at 1: under pulses of 180°, no slope leads away from there."""
        return ()

    def shows_pulses(self, tissues: Tissues) -> np.ndarray:
        """Which of these tissues' signals are the better witnesses of those settings."""
        return np.ones(len(next(iter(tissues.values()))), bool)

    def with_fluid(self) -> Self:
        """With the share of fluid as one more parameter."""
        raise InputError(f"{self.sequence} measures neither T1 nor T2, so it cannot tell fluid from tissue.")

    def completed(self) -> Self:
        """With the settings that nobody gave worked out from the others, where they can be."""
        return self

    def time_axis(self) -> tuple[np.ndarray, str] | None:
        """The time (D,) of each sample and its label, if the signal is a function of one."""
        return None

    def closed_forms(self, magnitudes: np.ndarray, kept: np.ndarray) -> Tissues:
        """The textbook estimates, if there are any, from `magnitudes` (n, K) at the samples `kept` (K,)."""
        return {}

    @property
    def protocol(self) -> Self:
        return self

    @property
    def identity(self) -> str:
        return value_digest(self.model_dump(exclude={"ranges"}), self.priors)

    @property
    def lengths(self) -> tuple[int, ...]:
        return (self.sample_count,)

    def simulates_like(self, other: "Protocol") -> bool:
        """Whether the two give the same signals. Simulations are those of the first slice."""
        return self.for_slice(0).identity == other.for_slice(0).identity

    def for_protocol(self, protocol: "Protocol", progress: Progress) -> "Protocol":
        return protocol

    def for_slice(self, index: int) -> Self:
        """The protocol of one slice, counted from 0, where slices differ."""
        return self

    def changed(self, **settings: Any) -> Self:
        """A validated copy with other settings."""
        return self.checked(self.model_dump(exclude_unset=True) | settings)

    @classmethod
    def checked(cls, settings: dict[str, Any]) -> Self:
        try:
            return cls.model_validate(settings)
        except ValidationError as error:
            first = error.errors()[0]
            cause = "not a setting of this sequence" if first["type"] == "extra_forbidden" else first["msg"]
            where = [str(part) for part in first["loc"] if isinstance(part, str)]
            raise InputError(": ".join([*where, cause.removeprefix("Value error, ")]) + ".") from None

    def __hash__(self) -> int:
        return hash(self.model_dump_json())

    @model_validator(mode="after")
    def _check_ranges(self) -> Self:
        for name, (low, high) in self.ranges.items():
            if name not in self.bounds:
                raise ValueError(f"ranges: {name} is not one of {', '.join(self.bounds)}")
            least, most = self.bounds[name]
            if not least <= low < high <= most:
                raise ValueError(f"ranges: {name} must rise from low to high within {least:g} to {most:g}")
        return self
