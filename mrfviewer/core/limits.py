"""The size past which input is refused before it is read."""

from collections.abc import Iterable
from math import prod

from mrfviewer.core.errors import InputError

MAX_VALUES = 2**30


def check_size(name: str, shape: Iterable[int]) -> None:
    sizes = [int(size) for size in shape]
    if prod(sizes) > MAX_VALUES:
        raise InputError(f"{name} holds {shape_text(sizes)} values; the limit is {MAX_VALUES:,}.")


def shape_text(shape: Iterable[int]) -> str:
    return "×".join(map(str, shape))
