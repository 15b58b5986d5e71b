"""What every sequence's protocol has in common."""

from importlib import import_module
from typing import Annotated, Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from mrfviewer.core.errors import InputError

Positive = Annotated[float, Field(gt=0)]

# Each sequence's protocol class in `core`. Its simulator is the module of its own name in `physics`.
SEQUENCES = {
    "gesfidse": "gesfidse.Gesfidse",
    "fisp": "trains.Fisp",
    "bssfp": "trains.Bssfp",
    "se_epi": "trains.SpinEchoEpi",
    "inversion_recovery": "relaxation.InversionRecovery",
    "spin_echo": "relaxation.SpinEcho",
    "gradient_echo": "relaxation.GradientEcho",
}


class Protocol(BaseModel):
    """Sequence settings, and the range of each parameter that the scan estimates."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    # The parameters estimated by default, with their ranges; and all that can be, with their bounds.
    default_ranges: ClassVar[dict[str, tuple[float, float]]]
    bounds: ClassVar[dict[str, tuple[float, float]]]
    # Whether the fingerprint is post/pre, with a fixed scale.
    ratio: ClassVar[bool] = False

    sequence: str
    ranges: dict[str, tuple[float, float]] = {}

    @property
    def priors(self) -> dict[str, tuple[float, float]]:
        return self.default_ranges | self.ranges

    @property
    def sample_count(self) -> int:
        raise NotImplementedError

    def for_slice(self, index: int) -> Self:
        """The protocol of one slice, counted from 0, where slices differ."""
        return self

    def changed(self, **settings: Any) -> Self:
        """A validated copy with other settings."""
        return _validated(type(self), self.model_dump(exclude_unset=True) | settings)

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


def protocol_class(sequence: object) -> type[Protocol]:
    if (key := str(sequence).strip().lower()) not in SEQUENCES:
        raise InputError(f"sequence must be one of {', '.join(SEQUENCES)}, not {sequence!r}.")
    module, name = SEQUENCES[key].split(".")
    return getattr(import_module(f"mrfviewer.core.{module}"), name)


def make_protocol(settings: dict[str, Any]) -> Protocol:
    kind = protocol_class(settings.get("sequence"))
    return _validated(kind, settings | {"sequence": settings["sequence"].strip().lower()})


def _validated(kind: Any, settings: dict[str, Any]) -> Any:
    try:
        return kind.model_validate(settings)
    except ValidationError as error:
        first = error.errors()[0]
        cause = "not a setting of this sequence" if first["type"] == "extra_forbidden" else first["msg"]
        where = [str(part) for part in first["loc"] if isinstance(part, str)]
        raise InputError(": ".join([*where, cause.removeprefix("Value error, ")]) + ".") from None
