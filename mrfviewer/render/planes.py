"""Slices as they are shown: which voxel lies under each pixel, and which side is which."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from nibabel import orientations

from mrfviewer.core.volume import Volume
from mrfviewer.render.view import View

# For each anatomical axis, the labels of its negative and its positive end.
_HUMAN = (("L", "R"), ("P", "A"), ("I", "S"))
_QUADRUPED = (("L", "R"), ("Cd", "Ro"), ("V", "D"))
_NAMES = ("Sagittal", "Coronal", "Axial")
_MOST_REFINEMENT = 4


@dataclass(frozen=True, eq=False)
class Plane:
    """A stack of pictures whose columns, rows and slices follow the reference's voxel `axes`, some `reversed`.

    `edges` labels the left, right, top and bottom, and is empty where the file does not say which side is which.
    """

    reference: Volume
    normal: int
    axes: tuple[int, ...]
    reversed: tuple[bool, ...]
    edges: tuple[str, ...]
    name: str

    @classmethod
    def of(cls, reference: Volume, view: View, normal: int | None = None) -> "Plane":
        """Across the anatomical axis `normal`: by default the view's, or else the scan's own slices."""
        order = anatomical_order(reference, view.orientation)
        normal = next(each for each in (normal, view.axis, int(order[2, 0])) if each is not None)
        across, up = (axis for axis in range(3) if axis != normal)
        # Anterior is on the left of a sagittal picture, and the subject's right on the left of a radiological one.
        senses = (-1 if across == 1 or view.radiological else 1, -1)
        axes = tuple(int(np.flatnonzero(order[:, 0] == axis)[0]) for axis in (across, up, normal))
        flips = (*(bool(order[axis, 1] != sense) for axis, sense in zip(axes, senses, strict=False)), False)
        if not (reference.side_known or view.orientation):
            return cls(reference, normal, axes, flips, (), "Slice")
        labels = _QUADRUPED if view.quadruped else _HUMAN
        edges = (*labels[across][:: senses[0]], *labels[up][::-1])
        name = "Horizontal" if view.quadruped and normal == 2 else _NAMES[normal]
        return cls(reference, normal, axes, flips, edges, name)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.reference.grid[axis] for axis in self.axes)

    @property
    def spacing_mm(self) -> np.ndarray:
        return self.reference.spacing_mm[list(self.axes)]

    @property
    def to_voxel(self) -> np.ndarray:
        """The affine from (column, row, slice) to the reference's voxels."""
        matrix = np.diag([0.0, 0, 0, 1])
        for own, (axis, flip) in enumerate(zip(self.axes, self.reversed, strict=True)):
            matrix[axis, own], matrix[axis, 3] = (-1, self.reference.grid[axis] - 1) if flip else (1, 0)
        return matrix

    def place(self, voxel: tuple[float, ...] | np.ndarray) -> np.ndarray:
        """The (column, row, slice) of a position in voxels."""
        along = np.asarray(voxel, float)[list(self.axes)]
        return np.where(self.reversed, np.array(self.shape) - 1 - along, along)

    def voxel(self, column: float, row: float, index: int) -> np.ndarray:
        return (self.to_voxel @ [column, row, index, 1])[:3]

    def cutter(self, affine: np.ndarray, grid: tuple[int, ...], index: int) -> "Cutter":
        """For images on any grid. One that is finer than the reference is sampled more finely."""
        to_source = np.linalg.inv(affine) @ self.reference.affine @ self.to_voxel
        return _cutter(to_source.tobytes(), grid, self.shape[:2], index)


@dataclass(frozen=True, eq=False)
class Cutter:
    """For each pixel (rows, columns), its nearest voxel in Fortran order, and whether it lies in the image."""

    voxels: np.ndarray
    outside: np.ndarray | None

    def __call__(self, image: np.ndarray, fill: float = np.nan) -> np.ndarray:
        picture = image.ravel("F").take(self.voxels)
        picture = np.abs(picture) if np.iscomplexobj(picture) else picture
        return picture if self.outside is None else np.where(self.outside, fill, picture)


@lru_cache(maxsize=64)
def _cutter(matrix: bytes, grid: tuple[int, ...], shape: tuple[int, int], index: int) -> Cutter:
    to_source = np.frombuffer(matrix).reshape(4, 4)
    factors = np.clip(np.linalg.norm(to_source[:3, :2], axis=0).round(), 1, _MOST_REFINEMENT).astype(int)
    columns, rows = ((np.arange(size * each) + 0.5) / each - 0.5 for size, each in zip(shape, factors, strict=True))
    voxels, outside, stride = np.zeros((len(rows), len(columns)), np.intp), np.zeros((1, 1), bool), 1
    for size, (across, down, through, origin) in zip(grid, to_source, strict=False):
        # An axis that follows the columns or the rows alone stays one-dimensional, which is the usual case.
        position = np.full((1, 1), origin + through * index + 0.5 + 1e-4)
        position = position + across * columns if abs(across) * shape[0] > 1e-3 else position
        position = position + down * rows[:, None] if abs(down) * shape[1] > 1e-3 else position
        nearest = np.floor(position).astype(np.intp)
        if nearest.min() < 0 or nearest.max() >= size:
            outside = outside | (nearest < 0) | (nearest >= size)
        voxels += nearest.clip(0, size - 1) * stride
        stride *= size
    return Cutter(voxels, outside if outside.any() else None)


def anatomical_order(reference: Volume, orientation: str) -> np.ndarray:
    """For each voxel axis (3, 2): the anatomical axis that it follows, and 1 or −1 for its sense."""
    order = orientations.io_orientation(reference.affine)
    really = orientations.axcodes2ornt(orientation or "RAS")[order[:, 0].astype(int)]
    return np.column_stack([really[:, 0], really[:, 1] * order[:, 1]]).astype(int)
