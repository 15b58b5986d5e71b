"""An image with its place in the world."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from mrfviewer.core.caching import value_digest
from mrfviewer.core.notes import Note

# DICOM and ParaVision count towards the left and the back. The matrix is its own inverse.
LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])


class KnownNoise(NamedTuple):
    """An image's noise SD where it cannot be measured: one, (x, y, z, 1), or for a series (x, y, z, samples).

    Denoised magnitudes have no `floor`.
    """

    sd: float | np.ndarray
    floor: bool = True


@dataclass(frozen=True, repr=False)
class Identity:
    """Whose scan it is and of when, only to tell whether two scans belong together. It is never shown or written.

    The texts are digests, and the labels are those of a BIDS file name. What the file does not say is None.
    """

    patient_id: str | None = None
    patient_name: str | None = None
    study: str | None = None
    subject_label: str | None = None
    session_label: str | None = None
    # As `date.toordinal` counts, and from that day's midnight.
    day: int | None = None
    minute: int | None = None


@dataclass(frozen=True, eq=False)
class Volume:
    """`data` is (x, y, z) or (x, y, z, sample); `affine` takes voxel indices to RAS+ millimetres.

    `settings` holds the protocol fields that the file gives, and never anything about the subject.
    """

    data: np.ndarray
    affine: np.ndarray
    name: str = "image"
    echo_times_ms: np.ndarray | None = None
    settings: dict[str, float] = field(default_factory=dict)
    side_known: bool = True
    simulated: bool = False
    notes: tuple[Note, ...] = ()
    # The UID of the source series, which only a DICOM export may write.
    dicom_series: str | None = field(default=None, repr=False)
    # A digest of where it was read from, which tells apart scans of one name.
    origin: str = ""
    # The `content_digest` of the raw scan that it was reconstructed from, which every reconstruction of it shares.
    raw_digest: str = ""
    noise: KnownNoise | None = None
    identity: Identity = field(default=Identity(), repr=False)
    # What the header calls the sequence, the best witness first. An operator typed some, so they are never written.
    sequence_names: tuple[str, ...] = field(default=(), repr=False)
    # One for each frame, in s/mm².
    b_values: np.ndarray | None = None
    # The scanner's own voxel, where the header still states it after software changed the grid.
    acquired_voxel_mm3: float | None = None
    # The header's inversion_ms, te_ms, tr_ms and flip_deg: one value for each frame, or one for all.
    timing: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def varying(self) -> set[str]:
        """The keys of `timing` whose values change from frame to frame."""
        return {key for key, values in self.timing.items() if len(values) == self.frame_count and np.ptp(values)}

    @property
    def grid(self) -> tuple[int, ...]:
        return self.data.shape[:3]

    @property
    def frame_count(self) -> int:
        return int(np.prod(self.data.shape[3:]))

    @property
    def frames(self) -> np.ndarray:
        """The data as (x, y, z, frame), however many axes it has."""
        return self.data.reshape((*self.grid, -1), order="F")

    @property
    def spacing_mm(self) -> np.ndarray:
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    @property
    def voxel_mm3(self) -> float:
        return abs(float(np.linalg.det(self.affine[:3, :3])))

    @property
    def content_digest(self) -> str:
        """Of enough of its values to tell it from any other scan."""
        step = (self.data.size // 2**13) | 1
        return self.raw_digest or value_digest(self.data.shape, self.data.flat[::step])

    def voxel_at(self, world_mm: np.ndarray) -> tuple[int, ...] | None:
        """The nearest voxel, or None outside the image."""
        voxel = np.floor(np.linalg.solve(self.affine, [*world_mm, 1])[:3] + 0.5 + 1e-4).astype(int)
        return tuple(voxel.tolist()) if np.all((voxel >= 0) & (voxel < self.grid)) else None

    def shares_grid(self, other: "Volume") -> bool:
        """Whether every voxel of the two lies in the same place, to a twentieth of a voxel."""
        reach = np.abs(self.affine - other.affine)[:3] @ [*self.grid, 1]
        return self.grid == other.grid and bool(reach.max() <= 0.05 * self.spacing_mm.min())

    def canonical(self) -> "Volume":
        """A view of the same image with its axes in the nearest order to right, anterior, superior."""
        from nibabel import orientations

        order = orientations.io_orientation(self.affine)
        affine = self.affine @ orientations.inv_ornt_aff(order, self.grid)
        return replace(self, data=orientations.apply_orientation(self.data, order), affine=affine)
