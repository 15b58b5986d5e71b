"""What the axes of an array of k-space are: as BART fixes them, as the user says, or as their sizes leave no doubt."""

from collections.abc import Callable, Iterable
from itertools import permutations

from mrfviewer.core.errors import Advice, InputError
from mrfviewer.core.limits import MAX_COILS, shape_text
from mrfviewer.io.choices import Question

# An axis's name for each letter of `Choices.axes`. Those that are not points or coils are counters of readouts.
AXES = {
    "p": "points",
    "r": "readouts",
    "x": "x",
    "y": "y",
    "c": "coils",
    "t": "frame",
    "z": "slice",
    "k": "partition",
}
_BART_COUNTERS = {3: "coils", 5: "contrast", 10: "repetition", 11: "set", 13: "slice", 14: "average"}
_MOST_OFFERED = 12
# The size of each named axis, in the order in which they are stored. Axes of length 1 are left out.
Sizes = dict[str, int]


def bart_axes(name: str, shape: tuple[int, ...], space: tuple[str, ...]) -> Sizes:
    """`space` names BART's first three dimensions."""
    names = dict(enumerate(space)) | _BART_COUNTERS
    for dimension, size in enumerate(shape):
        if size > 1 and not names.get(dimension):
            cause = f"{name} has {size} entries along BART's dimension {dimension}, which holds no k-space here."
            raise InputError(cause, Advice("Say what its axes are with", "axes"))
    return {names[dimension]: size for dimension, size in enumerate(shape) if size > 1}


def stated_axes(name: str, shape: tuple[int, ...], letters: str, needed: str, allowed: str) -> Sizes:
    """Axes of length 1 need no letter."""
    sizes = shape if len(letters) == len(shape) else tuple(size for size in shape if size > 1)
    if len(letters) != len(sizes) or not set(needed) <= set(letters) <= set(allowed):
        meanings = ", ".join(f"{letter} ({AXES[letter]})" if letter not in "xy" else letter for letter in allowed)
        cause = f"{name} is {shape_text(shape)}, which does not fit the axes {letters}; they are named {meanings}."
        raise InputError(cause, Advice("Correct", "axes"))
    return {AXES[letter]: size for letter, size in zip(letters, sizes, strict=True) if size > 1}


def possible_axes(shape: tuple[int, ...], needed: str, fits: Callable[[Sizes], bool]) -> dict[str, Sizes]:
    """Every naming of the axes that `fits`, by its letters. Only an array that has coils is taken to have slices."""
    sizes = [size for size in shape if size > 1]
    found = {}
    for letters in permutations(needed + "ctz", len(sizes)):
        named = {AXES[letter]: size for letter, size in zip(letters, sizes, strict=True)}
        is_whole = set(needed) <= set(letters) and ("c" in letters or "z" not in letters)
        if is_whole and named.get("coils", 1) <= MAX_COILS and fits(named):
            found["".join(letters)] = named
    return found


def settled(name: str, shape: tuple[int, ...], possible: dict[str, Sizes]) -> Sizes:
    """The only one of `possible`; otherwise a `Question`."""
    if len(possible) == 1:
        return next(iter(possible.values()))
    # Scans have coils more often than not, and more coils than slices.
    likeliest = sorted(possible, key=lambda letters: ("c" not in letters, -possible[letters].get("coils", 1)))
    rows: list[tuple[str, ...]] = [(each, _in_words(possible[each].items())) for each in likeliest[:_MOST_OFFERED]]
    cause = f"{name} is {shape_text(shape)}, and does not say what its axes are."
    raise Question("axes", cause, ("Axes", "k-space"), rows, likeliest[0])


def _in_words(sizes: Iterable[tuple[str, int]]) -> str:
    words = {"frame": "frames", "slice": "slices", "x": "along x", "y": "along y"}
    return " × ".join(f"{size} {words.get(axis, axis)}" for axis, size in sizes)
