"""How much of a reconstruction is done."""

from typing import NamedTuple


class Effort(NamedTuple):
    """Only the `slices` are reconstructed, and a `rough` case solves each of them only once."""

    slices: range
    rough: bool = False
