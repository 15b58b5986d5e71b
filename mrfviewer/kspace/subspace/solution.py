"""One raw slice, from its samples to coefficients or frames in the units of its coils."""

import numpy as np
from scipy import fft

from mrfviewer.core.parallel import chunks
from mrfviewer.core.progress import Progress
from mrfviewer.kspace.fourier import to_image, to_kspace
from mrfviewer.kspace.raw_scan import RawScan
from mrfviewer.kspace.subspace.channels import in_channels
from mrfviewer.kspace.subspace.encoding import Encoding, OnLines, combined, mixed
from mrfviewer.kspace.subspace.off_grid import OffGrid
from mrfviewer.kspace.subspace.posterior import CoefficientPosterior, voxel_response
from mrfviewer.kspace.subspace.readouts import along_trajectories, chosen, paths_of
from mrfviewer.kspace.subspace.sensitivities import sensitivities_of

STAGE = "Reconstructing"
# How often the prior is learnt and the equations are solved.
ROUNDS = 8
_FRAMES_AT_ONCE = 16


class SliceSolution:
    """Slice `index` of a `scan`, whose frames mix the orthonormal `curves` (frames, rank).

    `field_hz` (x, y) is its off-resonance. Coil compression may drop the share `lost_signal`. `noise_sd` (x, y) is that
    of a frame which is fully sampled once.
    """

    def __init__(
        self,
        scan: RawScan,
        index: int,
        curves: np.ndarray,
        progress: Progress,
        *,
        rounds: int = ROUNDS,
        field_hz: np.ndarray | None = None,
        lost_signal: float = 0.003,
    ) -> None:
        shape = scan.grid[:2]
        progress(STAGE, 0)
        readouts, self._channels = in_channels(scan, scan.read_slice(index), curves, lost_signal)
        sensitivities = sensitivities_of(readouts, shape, curves)
        self._has_arms = not readouts.is_cartesian
        if field_hz is not None and readouts.times_ms is not None:
            readouts = along_trajectories(readouts, shape)
        progress(STAGE, 0.1)
        self._encoding: Encoding = (
            OnLines(readouts, shape, curves) if readouts.is_cartesian else OffGrid(readouts, shape, curves, field_hz)
        )
        self._lines = readouts if readouts.is_cartesian else None
        self._curves = curves
        self.noise_sd = np.linalg.norm(mixed(self._channels.to_coils, sensitivities[:, 0]), axis=0)
        self.folds_over = sensitivities.shape[1] > 1
        self._posterior = CoefficientPosterior(self._encoding, self._encoding.see_through(sensitivities))
        for done in self._posterior.improve(rounds):
            progress(STAGE, 0.3 + 0.7 * done)

    def coefficients(self) -> tuple[np.ndarray, np.ndarray]:
        """(rank, x, y), and the SDs of their parts.

        The edge of a spiral's k-space rings in the image. Each voxel's mean does not, and is what a map should hold.
        """
        values = self._posterior.mean[0]
        if self._has_arms:
            values = fft.ifft2(fft.fft2(values) * voxel_response(self._encoding.shape))
        return values * self.noise_sd, self._posterior.sds(self._has_arms) * self.noise_sd

    @property
    def coverage(self) -> np.ndarray:
        return self._encoding.coverage

    def drawn_errors(self, count: int, seed: int) -> np.ndarray:
        """(count, rank, x, y): draws of what the missing samples add to the noise of a full scan."""
        random = np.random.default_rng(seed)
        missing = np.sqrt(np.maximum(0.9999 - self.coverage, 0))
        errors = np.zeros((count, *self._posterior.mean.shape[1:]), np.complex64)
        for error in errors if missing.any() else ():
            error[:] = fft.ifft2(fft.fft2(self._posterior.drawn_error(random)[0]) * missing)
        return errors * self.noise_sd

    def frames(self, sum_of_squares: bool = False) -> np.ndarray:
        """(frames, x, y), in which Cartesian samples are kept as they were measured.

        Their size is that along the first set of sensitivities, or else the coils' root `sum_of_squares`.
        """
        sensitivities = self._encoding.sensitivities
        coefficients = np.einsum("csxy,skxy->ckxy", sensitivities, self._posterior.mean)
        frames = np.empty((len(self._curves), *self._encoding.shape), np.complex64)
        for part in chunks(len(frames), _FRAMES_AT_ONCE):
            images = self._with_samples(mixed(self._curves[part], coefficients), part)
            frames[part] = combined(sensitivities[:, :1], images)[0] * self.noise_sd
            if sum_of_squares:
                sizes = np.linalg.norm(np.tensordot(self._channels.to_coils, images, 1), axis=0)
                frames[part] = sizes * np.exp(1j * np.angle(frames[part]))
        return frames

    def _with_samples(self, images: np.ndarray, part: slice) -> np.ndarray:
        """Some frames (channels, n, x, y), with the mean of its readouts in place of each line that has any."""
        if not self._lines:
            return images
        readouts = chosen(self._lines, (part.start <= self._lines.frames) & (self._lines.frames < part.stop))
        kspace = to_kspace(images)
        by_line = np.moveaxis(kspace, (1, 2 + readouts.phase_axis), (0, 1))
        places = readouts.frames - part.start, paths_of(readouts)
        repeats = np.zeros(by_line.shape[:2], np.float32)
        np.add.at(repeats, places, 1)
        changes = (readouts.samples - by_line[places]) / repeats[places][:, None, None]
        np.add.at(by_line, places, changes if readouts.measured_points is None else changes * readouts.measured_points)
        return to_image(kspace)
