"""A fitted scan as the k-space that a scanner would have sampled."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from mrfviewer.core.errors import InputError
from mrfviewer.core.limits import check_image_shape
from mrfviewer.core.parallel import run
from mrfviewer.core.progress import Progress, silent
from mrfviewer.core.volume import Volume
from mrfviewer.kspace.fourier import to_kspace
from mrfviewer.kspace.raw_scan import RawScan, RawSlice
from mrfviewer.mapping.case import Case
from mrfviewer.mapping.fitting.fit import Fit
from mrfviewer.mapping.raw.stages import with_images
from mrfviewer.mapping.signals.base import holds_magnitudes
from mrfviewer.sampling.images import with_phase_and_noise

SIMULATED_NOTE = (
    "k-space is simulated from images without phase: one smooth phase for all frames was added, and noise where "
    "they are empty. An acquisition may do worse."
)


class FullScan:
    """`kspace` is (slices, rows, frames, cols), in noise SDs; a pair's frames are those of both scans.

    Rows are the phase-encode lines, along the scan's axis `phase_axis`. `maps` are those of all samples.
    """

    def __init__(self, case: Case, phase_axis: int = 0, progress: Progress = silent) -> None:
        if phase_axis not in (0, 1):
            raise InputError(f"The phase-encode axis must be 0 or 1, not {phase_axis}.")
        case = with_images(case, progress)
        check_image_shape(case.exam.main.name, case.exam.main.grid[:2])
        self.phase_axis = phase_axis
        self._order = (2, phase_axis, 3, 1 - phase_axis)
        fit = Fit(replace(case, method="gllim", further={}, draws=None), progress)
        if case.basis is not None or case.exam.main.data.shape[-1] != fit.posteriors.model.lengths[0]:
            raise InputError(f"{case.exam.main.name} holds subspace coefficients; masks apply to the acquired frames.")
        self.maps = fit.finish(progress)
        self._noise = np.atleast_1d(np.array(self.maps.record.noise_sd)).tolist()
        # The fit may have found the scans of a pair the wrong way round.
        self.case = fit.case.with_exam(fit.posteriors.exam)
        self.name = self.case.exam.main.name
        self._series = [each.data.reshape(*each.grid, -1).transpose(self._order) for each in self.case.exam.images]
        self._magnitude = [holds_magnitudes(each) for each in self._series]
        self.simulated = not all(map(np.iscomplexobj, self._series))
        slices, self.rows, frames, cols = self._series[0].shape
        self.frames = frames * len(self._series)
        self.kspace = np.empty((slices, self.rows, self.frames, cols), np.complex64)
        run(self._transform, range(slices), progress, "Computing k-space")

    @property
    def caveats(self) -> list[str]:
        return [SIMULATED_NOTE] if self.simulated else []

    @property
    def holds_magnitudes(self) -> bool:
        return all(self._magnitude)

    def acquired(self, lines: np.ndarray) -> Case:
        """The same case as raw data that holds only the `lines` (frames, rows), to be fitted in the same voxels."""
        exam = self.case.exam
        scans = [self._raw_scan(index, each) for index, each in enumerate(np.split(lines, len(self._series)))]
        fitted = Volume(np.isfinite(self.maps.misfit).astype(np.uint8), exam.main.affine, "The fitted tissue")
        return replace(self.case, series=scans[-1], pre=scans[0] if exam.is_pair else None, mask=fitted)

    def _raw_scan(self, scan: int, lines: np.ndarray) -> RawScan:
        frames, rows = np.nonzero(lines)
        noise_sd = np.float32(self._noise[scan])

        def read_slice(index: int) -> RawSlice:
            samples = self.kspace[index, rows, frames + scan * len(lines), None] * noise_sd
            return RawSlice(samples, frames, lines=rows, phase_axis=self.phase_axis)

        volume = self.case.exam.images[scan]
        # One sample of exactly the noise's size stands for a noise scan.
        return RawScan(volume, read_slice, volume.content_digest, np.full((1, 1), (1 + 1j) * noise_sd))

    def _transform(self, index: int) -> None:
        parts = [self._as_scanned(scan, index) for scan in range(len(self._series))]
        self.kspace[index] = to_kspace(np.concatenate(parts, axis=1), (0, 2))

    def _as_scanned(self, scan: int, index: int) -> np.ndarray:
        """One slice of complex images. Magnitudes stay just as they are, so that all samples give `maps` again."""
        images = self._series[scan][index] * np.float32(1 / self._noise[scan])
        empty = ~np.isfinite(images) | (images == 0).all(axis=1, keepdims=True)
        if np.iscomplexobj(images) and not empty.any():
            return images
        random = np.random.default_rng((scan, index))
        noise = random.standard_normal((*images.shape, 2), np.float32).view(np.complex64)[..., 0]
        images = np.where(empty, 0, images)
        if not np.iscomplexobj(images):
            if self._magnitude[scan]:
                # The weaker the signal beneath a magnitude, the more of its phase is noise.
                signal = np.sqrt(np.maximum(ndimage.uniform_filter1d(images**2, 3, axis=1) - 2, 0))
                images = images * np.sign(signal + noise)
            else:
                images = images + 1j * noise.imag
            phase = np.sign(with_phase_and_noise(np.ones(images.shape[::2]), index))
            images *= phase.astype(np.complex64)[:, None]
        return np.where(empty, noise, images)
