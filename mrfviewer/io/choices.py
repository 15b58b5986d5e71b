"""What a file leaves open, as a question, and the answers to such questions."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, ValidationError, field_validator

from mrfviewer.core.errors import Advice, InputError
from mrfviewer.core.limits import MAX_SIZE, MIN_SIZE
from mrfviewer.sequences.protocol import Positive

# The stored values that span one turn of phase, in each unit.
PHASE_TURNS = {
    "radians": 6.283185307179586,
    "milliradians": 6283.185307179586,
    "degrees": 360.0,
    "12-bit": 4096.0,
    "13-bit": 8192.0,
    "16-bit": 65536.0,
}
# The ways in which one real array holds complex numbers.
STACKINGS = {"halves": "all real parts, then all imaginary ones", "interleaved": "real and imaginary parts in turn"}
# What may count the frames of raw data: an array's axis of frames, and ISMRMRD's counters.
FRAME_COUNTERS = "frame", "contrast", "repetition", "set", "phase"
TRAJECTORY_UNITS = {
    "cycles/pixel": "±0.5 at the edge of k-space",
    "radians/pixel": "±π at the edge",
    "unit": "±1 at the edge",
    "edge": "its furthest point is at the edge",
    "cycles/fov": "cycles per field of view",
    "cycles/encoded-fov": "cycles per oversampled field of view",
    **{f"{turn}/{length}": f"{turn} per {length}" for turn in ("cycles", "radians") for length in ("m", "cm", "mm")},
}
_OPTIONS_IN_MESSAGE = 12

MatrixSize = Annotated[int, Field(ge=MIN_SIZE, le=MAX_SIZE)]


class Choices(BaseModel):
    """`axes` has a letter for each stored axis: x, y, z, or t for echoes and frames. Lists may be given as text.

    `frame`, counted from 1, is the only one to read of a series. `coefficients` says how a series holds subspace
    coefficients, and that its basis may have columns to spare.

    The fields from `trajectory` on are for raw k-space, whose axes may also be p (points), r (readouts), c (coils) and
    k (partitions in kz). `frames` is what counts its frames, or their number.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    series: str | None = None
    variable: str | None = None
    axes: str | None = None
    voxel_size_mm: Annotated[tuple[Positive, ...], Field(min_length=3, max_length=3)] | None = None
    echo_times_ms: Annotated[tuple[Positive, ...], Field(min_length=1)] | None = None
    phase: Path | None = None
    imaginary: Path | None = None
    phase_unit: str | None = None
    coefficients: Literal["halves", "interleaved", "leading"] | None = None
    frame: PositiveInt | None = None
    trajectory: Path | None = None
    lines: Path | None = None
    trajectory_unit: str | None = None
    matrix: Annotated[tuple[MatrixSize, ...], Field(min_length=2, max_length=2)] | None = None
    frames: str | None = None
    dwell_us: Positive | None = None

    @property
    def companions(self) -> list[Path]:
        """The other files that are read along with it."""
        return [path for path in (self.phase, self.imaginary, self.trajectory, self.lines) if path]

    def changed(self, **answers: Any) -> Self:
        """A validated copy with other answers."""
        try:
            return self.model_validate(self.model_dump() | answers)
        except ValidationError as error:
            first = error.errors()[0]
            field = str(first["loc"][0])
            cause = f"{answers.get(field)!r} cannot be used: {first['msg'].removeprefix('Value error, ')}."
            raise InputError(cause, Advice("Correct", field)) from None

    @field_validator("voxel_size_mm", "echo_times_ms", "matrix", mode="before")
    @classmethod
    def _from_text(cls, value: Any, info: Any) -> Any:
        if not isinstance(value, str):
            return value
        parts = re.split(r",?\s*[;x×]\s*|,?\s+", value.strip(" []()"))
        # Commas part the numbers unless something else does, and then they are decimal.
        parts = parts[0].split(",") if len(parts) == 1 else [part.replace(",", ".") for part in parts]
        if len(parts) == 1:
            return parts * {"voxel_size_mm": 3, "matrix": 2}.get(info.field_name, 1 if parts[0] else 0)
        return [part for part in parts if part]

    @field_validator("axes")
    @classmethod
    def _check_axes(cls, value: str | None) -> str | None:
        if value is None:
            return None
        letters = re.sub(r"[\s,]", "", value.lower())
        is_named = set("xy") <= set(letters) <= set("xyztck") or set("p") <= set(letters) <= set("prctzk")
        if not is_named or len(set(letters)) < len(letters):
            raise ValueError(
                "name each stored axis once, with x, y, z and t (for echoes or frames), as in xyzt; raw k-space also "
                "has p (points), r (readouts), c (coils) and k (partitions)"
            )
        return letters

    @field_validator("trajectory_unit", "frames")
    @classmethod
    def _check_word(cls, value: str | None, info: Any) -> str | None:
        if value is None:
            return None
        word = value.strip().lower()
        if info.field_name == "trajectory_unit" and word not in TRAJECTORY_UNITS:
            raise ValueError(f"it must be one of {', '.join(TRAJECTORY_UNITS)}")
        counters = (*FRAME_COUNTERS[1:], "segment", "order")
        if info.field_name == "frames" and word not in counters and not re.fullmatch(r"[1-9][0-9]{0,6}", word):
            raise ValueError(f"it must be the number of frames, or one of {', '.join(counters)}")
        return word

    @field_validator("phase_unit")
    @classmethod
    def _check_unit(cls, value: str | None) -> str | None:
        if value is not None and value.lower() not in PHASE_TURNS:
            raise ValueError(f"it must be one of {', '.join(PHASE_TURNS)}")
        return value and value.lower()


class Question(InputError):
    """Reading goes on once `field` of `Choices` is set to the first cell of one of `rows`; `guess` is such a cell."""

    def __init__(
        self, field: str, prompt: str, columns: tuple[str, ...], rows: list[tuple[str, ...]], guess: str
    ) -> None:
        options = [f"{key} ({', '.join(filter(None, rest))})" for key, *rest in rows[:_OPTIONS_IN_MESSAGE]]
        if len(rows) > len(options):
            options.append(f"and {len(rows) - len(options)} more")
        self._options = "; ".join(options)
        super().__init__(prompt, self.advice_for(field))
        self.field = field
        self.columns = columns
        self.rows = rows
        self.guess = guess

    def advice_for(self, setting: str) -> Advice:
        return Advice("Give", **{setting: f"with one of: {self._options}"})

    def answered(self, choices: Choices, value: str) -> Choices:
        return choices.changed(**{self.field: value})


def pick(
    field: str,
    wanted: str | None,
    owner: str,
    columns: Sequence[str],
    rows: Mapping[str, Sequence[str]],
    guess: str = "",
) -> str:
    """The key of `rows` that is `wanted`, or the only one; otherwise a `Question`."""
    if wanted in rows:
        return str(wanted)
    matches = [key for key in rows if wanted is None or key.lower() == wanted.strip().lower()]
    if len(matches) == 1:
        return matches[0]
    prompt = f"{owner} holds several images." if wanted is None else f"{owner} has no {field} {wanted!r}."
    table = [(key, *cells) for key, cells in rows.items()]
    raise Question(field, prompt, (field.capitalize(), *columns), table, guess or table[0][0])
