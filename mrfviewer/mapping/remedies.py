"""The variants of GLLiM, each under the name of the problem that it solves. All are off by default."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field


class Remedies(BaseModel):
    """A field's title is its name in the window, and its description the tooltip."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    corrupt_echoes: tuple[Annotated[int, Field(ge=1)], ...] = Field(
        default=(), title="Corrupt echoes", description="Leave out these echoes or frames, counted from 1."
    )
    spikes: bool = Field(
        default=False,
        title="Spikes nobody marked",
        description="Find single samples that are far off, and ignore them.",
    )
    uneven_noise: bool = Field(
        default=False,
        title="Some are far noisier",
        description="Allow for voxels, or dictionary entries, that are far noisier than the rest.",
    )
    hidden_variation: bool = Field(
        default=False,
        title="Unlabelled variation",
        description="Allow for a dictionary that varies in ways that its parameters do not label.",
    )
    noisy_maps: bool = Field(
        default=False,
        title="The maps are noisy",
        description="Let similar neighbours inform each voxel. Edges stay, but faint single-voxel detail fades.",
    )
    simulations: int | None = Field(
        default=None,
        ge=256,
        le=2**18,
        title="Simulations are costly",
        description="Simulate only this many entries, most of them where this scan's voxels lie.",
    )
