"""The images of a file, reconstructed from all of its samples or from those under a mask, and written."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from mrfviewer.core import parallel
from mrfviewer.core.atomic import atomic
from mrfviewer.core.errors import Advice, InputError
from mrfviewer.core.progress import Progress
from mrfviewer.core.volume import Volume
from mrfviewer.io.arrays import ARRAY_SUFFIXES, write_array
from mrfviewer.io.choices import Choices
from mrfviewer.io.images import nifti
from mrfviewer.io.images.sidecar import read_fields, sidecar_of
from mrfviewer.io.raw_formats import HDF5_SUFFIXES, raw_format
from mrfviewer.kspace.coils import combined
from mrfviewer.kspace.fourier import to_image, to_kspace
from mrfviewer.kspace.measurement import acquire
from mrfviewer.kspace.reconstruction import reconstruct
from mrfviewer.kspace.variational import posterior_sd
from mrfviewer.sampling.files import load_design
from mrfviewer.sampling.images import (
    SIMULATION_NOTE,
    as_scanned,
    lacks_phase,
    real_part,
    reduce_matrix,
    with_phase_and_noise,
)
from mrfviewer.sampling.problem import Sources, checked_indices

_NIFTI_SUFFIXES = (".nii", ".nii.gz")


def is_nifti(path: Path) -> bool:
    return path.name.lower().endswith(_NIFTI_SUFFIXES)


def write_images(path: Path, volume: Volume, source: Path) -> None:
    """The images (x, y, z, frames) of the raw file `source`. An array has the axes that `MaskedSlices` gives it."""
    if is_nifti(path):
        _write_nifti(path, volume if volume.frame_count > 1 else replace(volume, data=volume.frames[..., 0]))
    elif path.suffix.lower() == ".cfl":
        write_array(path, "image", volume.frames[:, :, :, None, None])
    elif raw_format(source, Choices()) == "ismrmrd":
        write_array(path, "image", volume.frames.T.squeeze())
    else:
        write_array(path, "image", volume.frames.transpose(3, 2, 0, 1).squeeze())


def _write_nifti(path: Path, volume: Volume) -> None:
    # A raw file of the same name shares the sidecar, and must not lose what it says.
    shared = any(sidecar_of(path).with_suffix(suffix).exists() for suffix in (*HDF5_SUFFIXES, *ARRAY_SUFFIXES))
    fields = read_fields(sidecar_of(path), lower=False) if shared else {}
    with atomic(path) as target:
        nifti.write(target, volume, fields)


def _unplaced(images: np.ndarray) -> Volume:
    return Volume(np.moveaxis(images, 0, -1), np.eye(4), side_known=False)


class MaskedSlices:
    """The k-space of one file, which may be undersampled, and the `design` in `mask`. `notes` say what is simulated."""

    def __init__(self, sources: Sources, mask: Path) -> None:
        (stack,) = sources.stacks
        indices = checked_indices(stack, sources.slices or ()) or range(len(stack.values))
        simulated = not stack.is_kspace and lacks_phase(stack.values)

        def kspace(index: int) -> np.ndarray:
            if stack.is_kspace and not sources.size:
                return stack.values[index]
            image = reduce_matrix(stack.image(index), sources.size)
            if simulated:
                image = with_phase_and_noise(real_part(image) if image.ndim == 2 else combined(image), index)
            return to_kspace(image).astype(np.complex64)

        self._name = sources.files[0].name
        self._kspaces = [kspace(index) for index in indices]
        middle = self._kspaces[len(indices) // 2]
        self._bart_axes = stack.bart_axes if stack.bart_axes and not sources.size else (*middle.shape[-2:], 1)
        self.design = load_design(mask, sources.candidates(middle.shape[-2:]))
        is_whole = not (sources.size or sources.slices)
        self._as_volume = stack.as_volume if is_whole else None
        self.notes = [f"This is {each} of the scan. Leave out --mask for all of it." for each in stack.left_out]
        if simulated:
            self.notes.append(SIMULATION_NOTE)
        elif not isinstance(self.design.pattern, np.ndarray):
            as_scanned(to_image(middle), self._name, 0)
            self.notes.append("The trajectory's samples are simulated from the fully sampled Cartesian scan.")
        elif stack.is_kspace:
            _check_acquired(self._name, middle, self.design.pattern)

    def write(self, output: Path, sd: Path | None, progress: Progress) -> int:
        """Write the complex images, and to `sd` the SDs of their magnitudes. Gives the number of images."""
        pattern = self.design.pattern

        def solve(kspace: np.ndarray) -> np.ndarray:
            sampled = kspace[..., pattern] if isinstance(pattern, np.ndarray) else kspace
            if len(self._kspaces) > 1 and not sampled.any():
                return np.zeros((2 if sd else 1, *pattern.shape), np.complex64)
            try:
                samples = acquire(kspace, pattern)
                spread = [posterior_sd(samples, pattern)] if sd else []
                return np.array([reconstruct(samples, pattern), *spread], np.complex64)
            except InputError as error:
                raise InputError(f"{self._name}: {error}") from error

        results = np.array(parallel.run(solve, self._kspaces, progress, "Reconstructing"))
        for path, name, images in ((output, "image", results[:, 0]), (sd, "sd", results[:, -1].real)):
            if path and is_nifti(path):
                _write_nifti(path, self._as_volume(images) if self._as_volume else _unplaced(images))
            elif path and path.suffix.lower() == ".cfl":
                write_array(path, name, np.moveaxis(images, 0, -1).reshape(*self._bart_axes, 1, -1))
            elif path:
                write_array(path, name, images if len(images) > 1 else images[0])
        return len(results)


def _check_acquired(name: str, kspace: np.ndarray, mask: np.ndarray) -> None:
    """Refuse a mask that would read the gaps of an undersampled scan as measured zeros."""
    held = np.greater(combined(kspace != 0), 0)
    gaps = held[mask].mean() < 0.4
    for axis in (0, 1):
        lines = np.flatnonzero(held.any(axis))
        gaps |= len(lines) and (mask.all(axis) & ~held.any(axis))[lines[0] : lines[-1]].any()
    if gaps and held.any():
        cause = f"{name} is already undersampled, and the mask reads k-space that it does not hold."
        raise InputError(cause, Advice("To use what it holds, and any separate calibration scan, leave out", "mask"))
