"""What fitting needs from any kind of scan."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mrfviewer.core.errors import InputError
from mrfviewer.core.limits import shape_text
from mrfviewer.core.volume import Volume
from mrfviewer.mapping.model import Model

# Voxels are named by their index in Fortran order, in which a slice is one run.
Voxels = slice | np.ndarray
_SAMPLE_VALUES = 2**19
_SAMPLE_VOXELS = 2048


class Rows(NamedTuple):
    """The voxels worth fitting: their `signals` (n, r), and `noise` (n, 1) or (n, r).

    `outside` (n,) is the χ² of what compression left out, with `outside_freedom` degrees of freedom.
    """

    voxels: np.ndarray
    signals: np.ndarray
    noise: np.ndarray
    outside: np.ndarray
    outside_freedom: int = 0

    def take(self, chosen: np.ndarray) -> "Rows":
        return Rows(*(each[chosen] for each in self[:4]), self.outside_freedom)  # type: ignore[call-arg]


@dataclass(frozen=True, eq=False)
class Curve:
    """One voxel's signal for plotting, all (T,): what was measured, its noise SD, and the fit."""

    axis: np.ndarray
    axis_label: str
    label: str
    measured: np.ndarray
    noise: np.ndarray
    fitted: np.ndarray
    fitted_sd: np.ndarray


class Scan(ABC):
    """`notes` tell the user what was corrected; `record` keeps the same in numbers."""

    def __init__(self, reference: Volume, mask: np.ndarray | None) -> None:
        self.reference = reference
        self.mask = None if mask is None else mask.ravel("F")
        self.size = int(np.prod(reference.grid))
        # The typical voxel's peak signal over its noise SD, once known.
        self.snr = 0.0
        self.notes: list[str] = []
        self.record: dict[str, Any] = {}

    @abstractmethod
    def rows(self, voxels: Voxels, model: Model) -> Rows: ...

    @abstractmethod
    def calibrate(self, fit: Any) -> None:
        """Settle what takes a model to measure."""

    @abstractmethod
    def curve(self, rows: Rows, model: Model, fitted: np.ndarray, fitted_sd: np.ndarray) -> Curve:
        """For one voxel, given the fit to its compressed signal."""

    @abstractmethod
    def closed_forms(self, rows: Rows) -> dict[str, np.ndarray]: ...

    @abstractmethod
    def anatomy(self) -> np.ndarray:
        """An image (x, y, z) to find one's way by."""

    def indices(self, voxels: Voxels) -> np.ndarray:
        return np.arange(voxels.start, voxels.stop) if isinstance(voxels, slice) else voxels

    def bright_sample(self, brightness: np.ndarray, samples: int) -> np.ndarray:
        """Some of the voxels that are surely tissue, given the `brightness` of all."""
        usable = np.isfinite(brightness) & (brightness > 0) & (True if self.mask is None else self.mask)
        if not usable.any():
            where = "" if self.mask is None else " inside the mask"
            raise InputError(f"{self.reference.name} holds no signal{where}: every voxel is zero or NaN.")
        values = brightness[usable]
        step = 1 + len(values) // 100_000
        chosen = np.flatnonzero(usable & (brightness >= 0.35 * np.quantile(values[::step], 0.995, method="lower")))
        count = max(200, min(_SAMPLE_VOXELS, _SAMPLE_VALUES // samples))
        return np.sort(np.random.default_rng(0).choice(chosen, min(count, len(chosen)), replace=False))


def series_table(volume: Volume) -> np.ndarray:
    """The series as (voxels, samples), without a copy if it is in Fortran order, as files are."""
    if sum(size > 1 for size in volume.data.shape[3:]) != 1:
        kind = "a single 3-D image" if volume.data.size == np.prod(volume.grid) else "an image with too many axes"
        raise InputError(
            f"{volume.name} is {kind} ({shape_text(volume.data.shape)}); a fit needs a 4-D series of echoes or frames."
        )
    data = np.asfortranarray(volume.data, np.complex64 if np.iscomplexobj(volume.data) else np.float32)
    return data.reshape(int(np.prod(volume.grid)), -1, order="F")


def is_magnitude(table: np.ndarray) -> bool:
    return not np.iscomplexobj(table) and not np.fmin.reduce(table, axis=None) < 0


def chi_square_median(freedom: float | np.ndarray) -> float | np.ndarray:
    """The median of a reduced χ² (Wilson and Hilferty)."""
    return (1 - 2 / (9 * freedom)) ** 3
