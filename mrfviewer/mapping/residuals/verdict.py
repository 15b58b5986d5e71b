"""Whether a series follows its model as well as real tissue ever does."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mrfviewer.core.notes import Note
from mrfviewer.mapping.residuals.basis import TOLERATED_FOREIGN_SHARE
from mrfviewer.mapping.residuals.like_voxels import Residuals
from mrfviewer.results.maps import POOR_FIT

# Real tissue misses a model of one pool by up to this share of its signal.
TOLERATED_ERROR = 0.075
# Below this share of the residual, the model's error has not raised the noise enough to measure it again.
_NOTICEABLE = 0.4
# So few have no likes to speak of.
_FEW_VOXELS = 16
_CAUSES = "the schedule, the order of the frames, the train's repeats and waits, and B1"


@dataclass(frozen=True)
class Verdict:
    """`shared_error` is the share of their signal by which like voxels miss the model together.

    Fits take that error for noise, of which `noise_share` is the true noise. `signs` tell of a wrong model.
    """

    shared_error: float = 0.0
    noise_share: float = 1.0
    signs: tuple[str, ...] = ()

    @classmethod
    def on(cls, residuals: Residuals, noise_sds: np.ndarray, foreign_share: float) -> Self:
        """`noise_sds` (n,) are those that the fit takes, and `foreign_share` is that of the series' basis."""
        error = residuals.shared_error
        if len(noise_sds) < _FEW_VOXELS:
            error = max(error, residuals.error_beyond(noise_sds))
        noise_share = 1.0
        if error > _NOTICEABLE * residuals.typical_miss:
            noise_share = min(residuals.noise_over(noise_sds) or 1.0, 1.0)
        signs = []
        if error > TOLERATED_ERROR:
            signs.append(f"The residual is not just noise: like voxels miss by {min(error, 0.99):.0%} of their signal.")
        if foreign_share > TOLERATED_FOREIGN_SHARE:
            signs.append("The basis was not made from these fingerprints.")
        return cls(error, noise_share, tuple(signs))

    def with_slip(self, played: str) -> Self:
        return replace(self, signs=(*self.signs, f"The scan is fitted far better if {played}."))

    @property
    def warning(self) -> Note | None:
        if not self.signs:
            return None
        advice = f"check {_CAUSES}, before reading these maps."
        return Note(f"{' '.join(self.signs)} As it is, the whole scan fits the model poorly: {advice}", "poor fit")

    @property
    def forgiven_error(self) -> float:
        """The share of a voxel's signal that does not count as misfit."""
        return 0.0 if self.warning else self.shared_error

    @property
    def added_misfit(self) -> float:
        """No voxel fits a wrong model well, even if its own noise hides that."""
        return POOR_FIT if self.warning else 0.0
