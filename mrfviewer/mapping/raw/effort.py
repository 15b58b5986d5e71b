"""How much of a reconstruction is done."""

from typing import NamedTuple


class Effort(NamedTuple):
    """Only the `slices` are reconstructed, in `rounds` each. Frames come with `draws` of their error."""

    slices: range
    rounds: int
    draws: int
