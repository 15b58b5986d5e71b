"""A design's file. It holds the masks and the settings; pictures and maps are computed again."""

from math import prod
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import BaseModel, Field, NonNegativeInt, PositiveInt, field_validator, model_validator

from mrfviewer.core.limits import MAX_SIZE
from mrfviewer.io.raw.slices import PLANES
from mrfviewer.sampling.draft import Draft, History
from mrfviewer.sampling.problem import DESIGNERS, Sources
from mrfviewer.workspace.design.masks import MAX_NAME, Grid, NamedMask
from mrfviewer.workspace.documents import Document
from mrfviewer.workspace.stored import DESIGN_SUFFIX, Workspace

FORMAT_VERSION = 1
_MOST_FRAMES = 2**15


class StoredMask(BaseModel):
    """`chosen` holds indices of readouts in their order; `frames` holds each frame's instead."""

    name: str = Field(min_length=1, max_length=MAX_NAME)
    readouts: str
    matrix: tuple[Annotated[int, Field(ge=1, le=MAX_SIZE)], ...] = Field(min_length=1, max_length=2)
    chosen: tuple[NonNegativeInt, ...] = ()
    locked: tuple[NonNegativeInt, ...] = ()
    by_hand: bool = False
    ranked: bool = True
    frames: list[list[NonNegativeInt]] = Field(default_factory=list, max_length=_MOST_FRAMES)

    @model_validator(mode="after")
    def _lies_in_its_matrix(self) -> Self:
        if any(max(each, default=0) >= prod(self.matrix) for each in (self.chosen, *self.frames)):
            raise ValueError("a readout lies outside the mask's matrix")
        if len(set(self.chosen)) < len(self.chosen) or not set(self.locked) <= set(self.chosen):
            raise ValueError("a readout is listed twice, or locked but not chosen")
        if self.frames and len(self.matrix) > 1:
            raise ValueError("only a mask of lines can have frames")
        return self

    @classmethod
    def of(cls, mask: NamedMask) -> Self:
        return cls(
            name=mask.name,
            readouts=mask.grid.noun,
            matrix=mask.grid.matrix,
            chosen=mask.draft.lines,
            locked=tuple(sorted(mask.draft.locked)),
            by_hand=mask.draft.by_hand,
            ranked=mask.draft.ranked,
            frames=[] if mask.frames is None else [np.flatnonzero(lines).tolist() for lines in mask.frames],
        )

    def mask(self) -> NamedMask:
        draft = Draft(self.chosen, frozenset(self.locked), self.by_hand, self.ranked)
        frames = np.array([np.isin(np.arange(self.matrix[0]), lines) for lines in self.frames]) if self.frames else None
        return NamedMask(self.name, Grid(self.readouts, self.matrix), History(draft), frames)


class MapsSettings(BaseModel):
    """How masks were judged by maps: on the exam `scan` of the `case` that was open in Maps, with its regions."""

    case: Workspace
    scan: NonNegativeInt = 0
    phase_axis: Literal[0, 1] = 0
    acceleration: float = Field(4, ge=1, le=32)
    tolerance_percent: float = Field(5, gt=0, le=100)
    parameter: str | None = None
    region: NonNegativeInt = 0
    sweeping: bool = False


class Design(Document):
    noun = "design"
    suffix = DESIGN_SUFFIX
    format_version: int = FORMAT_VERSION
    sources: Sources
    masks: list[StoredMask]
    selected: str = ""
    budget: PositiveInt = Field(le=MAX_SIZE**2)
    repetition_ms: float = Field(gt=0, allow_inf_nan=False)
    judged_by: Literal["images", "maps"] = "images"
    maps: MapsSettings | None = None

    @field_validator("sources")
    @classmethod
    def _is_known(cls, sources: Sources) -> Sources:
        if sources.kind not in DESIGNERS or sources.plane not in (None, *PLANES):
            raise ValueError("the kind of sampling or the plane is unknown")
        if sources.phase_axis not in (None, 0, 1) or (sources.size is not None and sources.size < 8):
            raise ValueError("the phase-encode axis or the size is out of range")
        return sources
