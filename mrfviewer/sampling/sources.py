"""Training and test images, chosen from the user's files."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from mrfviewer.core.errors import InputError
from mrfviewer.io.slices import Slices
from mrfviewer.kspace.coils import combined
from mrfviewer.kspace.fourier import to_kspace
from mrfviewer.sampling.images import as_scanned, check_same_shape, is_magnitude, resample, split, with_phase_and_noise

Role = Literal["training", "test"]


@dataclass(frozen=True, eq=False)
class ImageSet:
    """Complex, fully sampled images of one size. `simulated` is whether any began as a magnitude."""

    images: list[np.ndarray]
    labels: list[str]
    simulated: bool
    bart_axes: tuple[int, ...]
    fingerprints: frozenset[int]

    def overlaps(self, other: "ImageSet") -> bool:
        return bool(self.fingerprints & other.fingerprints)


def gather(stacks: Sequence[Slices], role: Role, indices: Sequence[int] = (), size: int | None = None) -> ImageSet:
    """The slices `indices` of each stack or, without them, a spread of slices that the other role never gets."""
    chosen = [
        (resample(stack.image(index), size), stack.label(index), 1000 * position + index)
        for position, stack in enumerate(stacks)
        for index in _checked(stack, indices) or split(stack.values)[role == "test"]
    ]
    images = [as_scanned(*each) for each in chosen]
    check_same_shape(images)
    return ImageSet(
        images,
        [label for _, label, _ in chosen],
        any(is_magnitude(image) for image, _, _ in chosen),
        () if size else stacks[0].bart_axes,
        frozenset(hash(image.tobytes()) for image, _, _ in chosen),
    )


def kspaces_to_reconstruct(
    stack: Slices, indices: Sequence[int] = (), size: int | None = None
) -> tuple[list[np.ndarray], bool]:
    """The k-space of `indices` or of every slice, which may be undersampled, and whether it is simulated."""
    indices = _checked(stack, indices) or range(len(stack.values))
    if stack.is_kspace and not size:
        return [stack.values[index] for index in indices], False
    simulated = not stack.is_kspace and is_magnitude(stack.values)
    kspaces = []
    for index in indices:
        image = resample(stack.image(index), size)
        if simulated:
            image = with_phase_and_noise(image.real if image.ndim == 2 else combined(image), index)
        kspaces.append(to_kspace(image).astype("c8"))
    return kspaces, simulated


def _checked(stack: Slices, indices: Sequence[int]) -> Sequence[int]:
    for index in indices:
        if not 0 <= index < len(stack.values):
            raise InputError(f"{stack.name} has {stack.item}s 0 to {len(stack.values) - 1}, not {index}.")
    return indices
