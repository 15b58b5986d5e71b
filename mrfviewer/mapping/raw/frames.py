"""Raw scans as frames, in curves that their own samples show. A vascular pair shares its curves."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mrfviewer.core.limits import check_size
from mrfviewer.core.progress import Progress
from mrfviewer.core.volume import KnownNoise, Volume
from mrfviewer.kspace.raw_images import for_slices
from mrfviewer.kspace.raw_scan import RawScan, RawSlice, blank_volume
from mrfviewer.kspace.subspace.channels import noise_covariance
from mrfviewer.kspace.subspace.curves import learnt_curves
from mrfviewer.kspace.subspace.readouts import joined
from mrfviewer.kspace.subspace.solution import ROUNDS, SliceSolution
from mrfviewer.mapping.case import Case
from mrfviewer.mapping.exam import Exam
from mrfviewer.mapping.raw.effort import Effort
from mrfviewer.mapping.raw.remarks import notes_on

_DRAWS = 4
# Without noise scans, the noise of a pair is taken to be alike unless it seems to differ by this factor.
_UNLIKE_NOISE = 1.3


def as_frames(case: Case, field_hz: np.ndarray | None, effort: Effort, progress: Progress, magnitudes: bool) -> Case:
    """The images' errors are alike from frame to frame, which no SD can tell the fit. So they come with `draws`."""
    scans = [each for each in (case.pre, case.series) if isinstance(each, RawScan)]
    gains = [1.0] if len(scans) == 1 else [1.0, _noise_ratio(*scans)]
    whole = scans[0] if len(scans) == 1 else _as_one(scans[0], scans[1], gains[1])
    check_size(f"The images of {case.series.name}", (*whole.grid, whole.frame_count))
    curves = learnt_curves(whole)
    images = np.zeros((*whole.grid, whole.frame_count), np.complex64, order="F")
    errors = np.zeros((0 if effort.rough else _DRAWS, *whole.grid, curves.shape[1]), np.complex64)
    noise_sds = np.zeros((*whole.grid, 1), np.float32)

    def fill(index: int, report: Progress) -> tuple[float, bool]:
        field = None if field_hz is None else field_hz[:, :, index]
        solution = SliceSolution(whole, index, curves, report, rounds=1 if effort.rough else ROUNDS, field_hz=field)
        images[:, :, index] = solution.frames().transpose(1, 2, 0)
        errors[:, :, :, index] = solution.drawn_errors(len(errors), index).transpose(0, 2, 3, 1)
        # Averages lower the noise.
        noise_sds[:, :, index, 0] = solution.noise_sd / np.sqrt(max(solution.coverage.mean(), 1))
        return 1 - np.minimum(solution.coverage, 1).mean(), solution.folds_over

    missing, folded = np.array(for_slices(fill, effort.slices, progress)).T
    noise_sds[noise_sds == 0] = np.median(noise_sds[:, :, effort.slices])
    further = case.further

    def exam_of(values: np.ndarray) -> Exam[Volume]:
        if magnitudes:
            # They lack the noise of the missing samples, so they get that part of their floor back, for the fit to take
            # off with the rest.
            values = np.sqrt(np.square(np.abs(values)) + np.float32(missing.mean()) * noise_sds**2) * (values != 0)
        volumes = [
            scan.volume(
                part * np.float32(gain),
                noise=KnownNoise(noise_sds * np.float32(gain), magnitudes),
                notes=(*scan.notes, *notes_on(folded.any())),
            )
            for scan, gain, part in zip(scans, gains, np.split(values, len(scans), axis=3), strict=True)
        ]
        return Exam.of(volumes[-1], volumes[0] if len(volumes) > 1 else None, further)

    def draws() -> Iterator[Exam[Volume]]:
        return (exam_of(images + error @ curves.T) for error in errors)

    return replace(case.with_exam(exam_of(images)), draws=draws if errors.any() else None)


def _noise_ratio(pre: RawScan, post: RawScan) -> float:
    """The second's noise SD over the first's."""
    middle = pre.grid[2] // 2
    powers = [np.trace(noise_covariance(each, each.read_slice(middle), None)).real for each in (pre, post)]
    ratio = float(np.sqrt(powers[1] / powers[0])) if min(powers) > 0 else 1.0
    is_measured = pre.noise is not None and post.noise is not None
    return ratio if is_measured or max(ratio, 1 / ratio) > _UNLIKE_NOISE else 1.0


def _as_one(pre: RawScan, post: RawScan, noise_ratio: float) -> RawScan:
    """With the frames of both, and the noise of the first."""

    def read_slice(index: int) -> RawSlice:
        after = post.read_slice(index)
        after = replace(after, samples=after.samples * np.float32(1 / noise_ratio))
        return joined(pre.read_slice(index), after, pre.frame_count)

    header = blank_volume((*pre.grid, pre.frame_count + post.frame_count), pre.affine, name=post.name)
    return replace(pre, header=header, read_slice=read_slice)
