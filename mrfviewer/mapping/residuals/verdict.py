"""Whether a series follows its model as well as real tissue ever does."""

from dataclasses import dataclass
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

    Fits take that error for noise, of which `noise_share` is the true noise. A wrong model has a `warning`.
    """

    shared_error: float = 0.0
    noise_share: float = 1.0
    warning: Note | None = None

    @classmethod
    def on(cls, residuals: Residuals, noise_sds: np.ndarray, foreign_share: float) -> Self:
        """`noise_sds` (n,) are those that the fit takes, and `foreign_share` is that of the series' basis."""
        error = residuals.shared_error
        if len(noise_sds) < _FEW_VOXELS:
            error = max(error, residuals.error_beyond(noise_sds))
        noise_share = 1.0
        if error > _NOTICEABLE * residuals.typical_miss:
            noise_share = min(residuals.noise_over(noise_sds) or 1.0, 1.0)
        causes = []
        if error > TOLERATED_ERROR:
            causes.append(
                f"The residual is not just noise: like voxels miss by {min(error, 0.99):.0%} of their signal."
            )
        if foreign_share > TOLERATED_FOREIGN_SHARE:
            causes.append("The basis was not made from these fingerprints.")
        return cls(error, noise_share, _warning(causes) if causes else None)

    @property
    def forgiven_error(self) -> float:
        """The share of a voxel's signal that does not count as misfit."""
        return 0.0 if self.warning else self.shared_error

    @property
    def added_misfit(self) -> float:
        """No voxel fits a wrong model well, even if its own noise hides that."""
        return POOR_FIT if self.warning else 0.0


def _warning(causes: list[str]) -> Note:
    text = f"{' '.join(causes)} The whole scan fits the model poorly: check {_CAUSES}, before reading these maps."
    return Note(text, "poor fit")
