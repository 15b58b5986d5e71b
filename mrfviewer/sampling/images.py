"""Fully sampled images to design and test masks on."""

from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np
from scipy import ndimage

from mrfviewer.core.errors import InputError
from mrfviewer.core.limits import check_image_shape, shape_text
from mrfviewer.kspace.coils import combined, merged
from mrfviewer.kspace.fourier import to_image, to_kspace
from mrfviewer.kspace.measurement import intensity_scale
from mrfviewer.kspace.phase import smooth_phase

Purpose = Literal["training", "test"]
SIMULATED_NOISE = 0.005
SIMULATION_NOTE = "k-space is simulated from magnitude images, with a made-up phase and 0.5 % noise."
# Of a stack, every third of this many slices trains, and the others test.
_SLICES = 9
_TILT_SD_DEG = 6
# The share of an image's energy that rounding may leave out of phase.
_ROUNDING = 1e-5


def lacks_phase(image: np.ndarray) -> bool:
    """Whether `image` is real but for a constant phase and rounding, as the transform of a magnitude's k-space is."""
    if not np.iscomplexobj(image) or not image.imag.any():
        return True
    if not np.isfinite(peak := np.abs(image).max()):
        return False
    values = (image / peak).ravel()
    return bool(abs(np.sum(values**2)) > (1 - _ROUNDING) * np.sum(np.abs(values) ** 2))


def real_part(image: np.ndarray) -> np.ndarray:
    """The real values of an image that `lacks_phase`."""
    if not np.iscomplexobj(image) or not image.imag.any():
        return image.real
    brightest = image.flat[np.abs(image).argmax()]
    return (image * np.exp(-1j * np.angle(brightest))).real


def with_phase_and_noise(magnitude: np.ndarray, seed: int) -> np.ndarray:
    """A complex image as a scanner might give it. A real one has a symmetry in k-space that no scan has."""
    random = np.random.default_rng(seed)
    phase = _random_phase(magnitude.shape, random)
    noise = random.normal(size=(*magnitude.shape, 2)).view(complex)[..., 0] / np.sqrt(2)
    return magnitude * phase + SIMULATED_NOISE * intensity_scale(magnitude) * noise


def rescanned(image: np.ndarray, seed: int) -> np.ndarray:
    """A complex image of unit scale, with any coils, as another visit might give it: tilted, and shimmed anew."""
    random = np.random.default_rng(seed)
    flat = image * smooth_phase(merged(image))[0].conj()
    tilted = ndimage.rotate(flat, random.normal(scale=_TILT_SD_DEG), (-1, -2), reshape=False)
    return tilted * _random_phase(image.shape[-2:], random)


def _random_phase(shape: tuple[int, ...], random: np.random.Generator) -> np.ndarray:
    y, x = np.meshgrid(*(np.linspace(-1, 1, size) for size in shape), indexing="ij")
    return np.exp(1j * np.tensordot(random.normal(size=6), [np.ones_like(x), x, y, x * y, x * x, y * y], 1))


def as_scanned(image: np.ndarray, name: str, seed: int) -> np.ndarray:
    """The checked, complex form of a fully sampled image, (rows, cols) or (coils, rows, cols)."""
    image = np.asarray(image)
    check_image_shape(name, image.shape)
    if not np.isfinite(image).all():
        raise InputError(f"{name} holds NaN or infinite values.")
    if not image.any():
        raise InputError(f"{name} is empty: every value is zero.")
    if image.ndim == 3 and (len(image) == 1 or lacks_phase(image)):
        image = image[0] if len(image) == 1 else combined(image)
    if lacks_phase(image):
        return with_phase_and_noise(real_part(image).astype(float), seed)
    image = image.astype(complex)
    _check_fully_sampled(name, to_kspace(image))
    return image


def _held(kspace: np.ndarray) -> np.ndarray:
    size = combined(kspace / np.abs(kspace).max())
    return size > 1e-6 * np.sqrt(np.mean(size**2))


def padding(images: Iterable[np.ndarray]) -> np.ndarray:
    """(rows, cols): the outer lines of k-space that hold zeros in every image, and that their scanner cannot give."""
    held = np.any([_held(to_kspace(image)) for image in images], axis=0)
    rows, cols = (np.flatnonzero(held.any(axis)) for axis in (1, 0))
    outside = np.ones(held.shape, bool)
    outside[rows[0] : rows[-1] + 1, cols[0] : cols[-1] + 1] = False
    return outside


def _check_fully_sampled(name: str, kspace: np.ndarray) -> None:
    """Raw data holds some true zeros and may be padded alike on both sides; any other gap is undersampling."""
    held = _held(kspace)
    inner = held
    gaps = False
    for _ in range(2):
        lines = np.asarray(inner.any(axis=1))
        border = min(int(lines.argmax()), int(lines[::-1].argmax()), len(lines) // 4)
        inner = inner[border : len(lines) - border]
        gaps |= inner.any(axis=1).mean() < 0.95
        inner = inner.T
    if gaps or inner.mean() < 0.6:
        raise InputError(
            f"{name} is already undersampled: {1 - held.mean():.0%} of its k-space is zero. "
            "Masks are designed and judged on fully sampled scans."
        )


def check_same_shape(images: Sequence[np.ndarray]) -> None:
    if not len(images):
        raise InputError("There are no images.")
    if len(shapes := dict.fromkeys(image.shape[-2:] for image in images)) > 1:
        raise InputError(f"The images differ in size ({', '.join(map(shape_text, shapes))}); a mask fits one.")


def split(stack: np.ndarray) -> dict[Purpose, list[int]]:
    """Training and test slices, spread over the well-filled part of a stack. Only a lone slice is in both."""
    energy = np.array([np.nansum(np.abs(image), dtype=float) for image in stack])
    filled = np.flatnonzero(energy >= 0.5 * energy.max())
    if len(filled) < 2:
        filled = np.sort(np.argsort(-energy)[: max(np.count_nonzero(energy), 1)][:2])
    count = min(len(filled), _SLICES)
    chosen = filled[((np.arange(count) + 0.5) / count * len(filled)).astype(int)].tolist()
    training = chosen[1::3] or chosen
    return {"training": training, "test": [index for index in chosen if index not in training] or training}


def reduce_matrix(image: np.ndarray, size: int | None) -> np.ndarray:
    """The image, padded to a square field of view, on a matrix of size × size; as it is without a size."""
    if size is None:
        return image
    shape = image.shape[-2:]
    side = max(shape)
    if size > side:
        raise InputError(f"A {shape_text(shape)} image is too small for a matrix of {size}.")
    pads = [(side // 2 - length // 2, side - side // 2 - length + length // 2) for length in shape]
    square = np.pad(image, [(0, 0)] * (image.ndim - 2) + pads)
    kept = slice(side // 2 - size // 2, side // 2 - size // 2 + size)
    smaller = to_image(to_kspace(square)[..., kept, kept]) * (size / side)
    return np.abs(smaller) if lacks_phase(image) else smaller
