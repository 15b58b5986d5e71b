"""Raw k-space with its place in the world, read one slice at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from mrfviewer.core.caching import value_digest
from mrfviewer.core.errors import InputError
from mrfviewer.core.notes import Note
from mrfviewer.core.volume import Volume


@dataclass(frozen=True, eq=False)
class RawSlice:
    """`samples` (readouts, coils, points) of one slice, whose image is (x, y), and each readout's frame (readouts,).

    Off the grid, `arms` (readouts,) are rows of `trajectories` (arms, points, 2), in cycles per field of view along x
    and y, as `Trajectory` has them. On it, `lines` (readouts,) are indices of centred k-space along `phase_axis`, and
    the points span the other axis. A readout that was acquired again, as an average, is listed again.
    """

    samples: np.ndarray
    frames: np.ndarray
    arms: np.ndarray | None = None
    trajectories: np.ndarray | None = None
    lines: np.ndarray | None = None
    phase_axis: int = 1
    # (points,), where a partial echo or padding left out some points of every line. Their samples are zero.
    measured_points: np.ndarray | None = None
    # (points,): each point's time after the echo, where the file says.
    times_ms: np.ndarray | None = None
    # Readouts on the same grid that only show the coils' sensitivities. Their contrast and scale are their own.
    calibration: "RawSlice | None" = None

    def __post_init__(self) -> None:
        places = self.lines if self.is_cartesian else self.arms
        if self.samples.ndim != 3 or places is None or not len(self.samples) == len(self.frames) == len(places):
            raise InputError("Raw data is readouts × coils × points, with a frame and a line or an arm for each.")
        if self.trajectories is not None and self.trajectories.shape[1:] != (self.samples.shape[2], 2):
            raise InputError(f"The trajectory must be arms × {self.samples.shape[2]} points × 2.")

    @property
    def is_cartesian(self) -> bool:
        return self.trajectories is None

    @property
    def coil_count(self) -> int:
        return self.samples.shape[1]


@dataclass(frozen=True, eq=False)
class RawScan:
    """`header` describes the images (x, y, z, frames) that the scan encodes; its values are blank and take no memory.

    `read_slice(z)` reads one slice anew at each call, from any thread; what it returns must not be changed. `noise`
    (coils, samples) was recorded without a signal, and is scaled to the noise of one of the slices' samples.
    """

    header: Volume
    read_slice: Callable[[int], RawSlice]
    content_digest: str
    noise: np.ndarray | None = None
    # What `info` says of the sampling, such as ("Coils", "8").
    description: tuple[tuple[str, str], ...] = ()

    @classmethod
    def of_slices(
        cls,
        slices: Sequence[RawSlice],
        shape: tuple[int, ...],
        affine: np.ndarray | None = None,
        noise: np.ndarray | None = None,
        **header: Any,
    ) -> Self:
        """A scan in memory, of images of `shape` (x, y). `header` holds fields of `Volume`."""
        frame_count = 1 + max(int(each.frames.max()) for each in slices)
        header = {"name": "raw data", "side_known": affine is not None} | header
        blank = blank_volume((*shape, len(slices), frame_count), np.eye(4) if affine is None else affine, **header)
        digest = value_digest(*(each.samples.flat[:: (each.samples.size // 2**13) | 1] for each in slices))
        return cls(blank, slices.__getitem__, digest, noise)

    @property
    def name(self) -> str:
        return self.header.name

    @property
    def grid(self) -> tuple[int, ...]:
        return self.header.grid

    @property
    def affine(self) -> np.ndarray:
        return self.header.affine

    @property
    def frame_count(self) -> int:
        return self.header.frame_count

    @property
    def settings(self) -> dict[str, float]:
        return self.header.settings

    @property
    def notes(self) -> tuple[Note, ...]:
        return self.header.notes

    def volume(self, data: np.ndarray, **changes: Any) -> Volume:
        """Images (x, y, z, …) that were made from this scan, with all that its header says."""
        return replace(self.header, data=data, raw_digest=self.content_digest, **changes)


def blank_volume(shape: tuple[int, ...], affine: np.ndarray, **fields: Any) -> Volume:
    return Volume(np.broadcast_to(np.complex64(0), shape), affine, **fields)
