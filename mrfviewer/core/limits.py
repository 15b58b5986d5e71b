"""The size past which input is refused before it is read."""

from collections.abc import Iterable
from math import prod

from mrfviewer.core.errors import InputError

MAX_VALUES = 2**30
# Of an image's sides in k-space.
MIN_SIZE = 8
MAX_SIZE = 2048
MAX_COILS = 128


def check_size(name: str, shape: Iterable[int]) -> None:
    sizes = [int(size) for size in shape]
    if prod(sizes) > MAX_VALUES:
        raise InputError(f"{name} holds {shape_text(sizes)} values; the limit is {MAX_VALUES:,}.")


def check_image_shape(name: str, shape: tuple[int, ...]) -> None:
    if len(shape) not in (2, 3):
        raise InputError(f"{name} is {shape_text(shape) or 'one number'}, not rows × columns, with any coils first.")
    if min(shape[-2:]) < MIN_SIZE or max(shape[-2:]) > MAX_SIZE:
        raise InputError(f"{name} is {shape_text(shape)}; each side must be {MIN_SIZE} to {MAX_SIZE} long.")
    if len(shape) == 3 and not 1 <= shape[0] <= MAX_COILS:
        raise InputError(f"{name} is {shape_text(shape)}; its first axis must hold 1 to {MAX_COILS} coils.")


def shape_text(shape: Iterable[int]) -> str:
    return "×".join(map(str, shape))
