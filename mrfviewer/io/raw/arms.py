"""The trajectory that a scan was acquired along, from whatever layout and scale it comes in."""

from dataclasses import dataclass, replace
from math import pi, prod
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mrfviewer.core.errors import Advice, InputError
from mrfviewer.core.limits import MIN_SIZE, shape_text
from mrfviewer.core.notes import Note
from mrfviewer.io.arrays import ARRAY_SUFFIXES, check_suffix, named_arrays, read_array
from mrfviewer.io.choices import TRAJECTORY_UNITS, Choices, Question
from mrfviewer.io.raw_formats import TRAJECTORY_NAMES

TRAJECTORY_SUFFIXES = (*ARRAY_SUFFIXES, ".npz", ".seq")
# A trajectory that reaches the edge of k-space this nearly tells its unit. One that does not must be in a usual unit.
_AT_THE_EDGE = 0.93, 1.04
_NEAR_THE_EDGE = 0.5, 1.45
_USUAL_UNITS = ("cycles/pixel", "cycles/fov", "radians/pixel", "cycles/m")
# Arms that differ by less than this share of the trajectory's reach are one arm.
_SAME_ARM = 1e-4
_LARGEST_GUESS = 512


@dataclass(frozen=True, eq=False)
class Arms:
    """`k` (arms, points, 2 or 3) as a file has it. `played` lists its rows as the readouts take them.

    A Pulseq file also tells its `unit`, field of view and dwell time, and how many readouts precede any pulse. It
    may give the `frames` of those that it plays.
    """

    name: str
    k: np.ndarray
    played: np.ndarray
    unit: str | None = None
    fov_mm: tuple[float, ...] | None = None
    dwell_us: float | None = None
    noise_readouts: int = 0
    frames: np.ndarray | None = None


def read_arms(path: Path) -> Arms:
    if check_suffix(path, TRAJECTORY_SUFFIXES) == ".seq":
        from mrfviewer.io.protocols.pulseq_trajectory import read_pulseq_trajectory

        found = read_pulseq_trajectory(path)
        arms = Arms(path.name, found.k_per_m, found.played, "cycles/m", found.fov_mm, found.dwell_us, found.unexcited)
        arms = replace(arms, frames=found.frames)
        if arms.fov_mm and (steps := kz_steps(arms)) is not None:
            # Sequences state the thickness of their slab or of one partition, but the steps in kz leave no doubt.
            slab_mm = 1000 * np.ptp(steps) / np.ptp(arms.k[:, 0, 2])
            return replace(arms, fov_mm=(*arms.fov_mm[:2], float(slab_mm)))
        return arms
    k = _with_coordinates_last(path.name, _stored(path))
    if not np.isfinite(k).all() or not k[..., :2].any():
        raise InputError(f"{path.name} is not a trajectory: it holds NaN or infinite values, or only zeros.")
    # Arms are turned copies of each other, so the distance from the centre changes only along a readout.
    radius = np.hypot(k[..., 0], k[..., 1])
    along = np.argmax([radius.std(axis).mean() for axis in range(radius.ndim)])
    k = np.moveaxis(k, along, -2)
    if path.suffix.lower() in (".mat", ".cfl"):
        # MATLAB and BART count along their first axis fastest.
        k = k.transpose(*range(k.ndim - 2)[::-1], -2, -1)
    played = np.arange(prod(k.shape[:-2])).reshape(k.shape[:-2] or 1)
    return Arms(path.name, k.reshape(-1, *k.shape[-2:]).astype(np.float32), played)


def _stored(path: Path) -> np.ndarray:
    if path.suffix.lower() in (".npy", ".cfl"):
        return read_array(path, ())
    arrays = {name.lower().rpartition(".")[2]: array for name, array in named_arrays(path).items()}
    if {"kx", "ky"} <= arrays.keys() and arrays["kx"].shape == arrays["ky"].shape:
        return arrays["kx"] + 1j * arrays["ky"]
    names = [name for name in TRAJECTORY_NAMES if name in arrays] or [name for name in arrays if arrays[name].size > 8]
    if not names or (len(names) > 1 and names[0] not in TRAJECTORY_NAMES):
        raise InputError(f"{path.name} holds {', '.join(arrays) or 'no numbers'}; name the trajectory 'traj'.")
    return arrays[names[0]]


def _with_coordinates_last(name: str, array: np.ndarray) -> np.ndarray:
    array = array.squeeze()
    if array.size >= MIN_SIZE and np.iscomplexobj(array) and array.imag.any():
        return np.stack([array.real, array.imag], axis=-1)
    axes = [axis for size in (2, 3) for axis in range(array.ndim) if array.shape[axis] == size]
    if array.ndim < 2 or not axes or not array.size:
        raise InputError(
            f"{name} ({shape_text(array.shape) or 'one number'}) is not a trajectory, which is complex or has an "
            "axis of 2 or 3 coordinates."
        )
    # BART's three coordinates come first, and its two arms could be taken for them.
    axis = 0 if array.shape[0] == 3 else array.ndim - 1 if array.ndim - 1 in axes else axes[0]
    return np.moveaxis(array.real, axis, -1).astype(float)


def kz_steps(arms: Arms) -> np.ndarray | None:
    """Each arm's signed step in kz, if the arms are stacked. A third coordinate may also hold density weights."""
    if arms.k.shape[2] < 3:
        return None
    third = arms.k[..., 2]
    tolerance = 1e-3 * np.abs(arms.k[..., :2]).max()
    if np.ptp(third, axis=1).max() > tolerance:
        if third.min() >= 0 and arms.unit is None:
            return None
        raise InputError(
            f"The trajectory of {arms.name} leaves its plane, as cones and 3-D spokes do. "
            "Only slices and stacks of spirals or spokes can be read."
        )
    heights = third.mean(axis=1)
    gaps = np.diff(np.unique(heights))
    if not (gaps > tolerance).any():
        return None
    return np.floor(heights / gaps[gaps > tolerance].min() + 0.25).astype(int)


def distinct(k: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The different arms among `k` (arms, points, 2), and which of them each arm is."""
    from scipy.spatial import KDTree

    marks = k[:, np.linspace(0, k.shape[1] - 1, 6).astype(int)].reshape(len(k), -1)
    tree = KDTree(marks)
    tolerance = _SAME_ARM * np.abs(marks).max()
    which = np.full(len(k), -1)
    firsts: list[int] = []
    for arm in range(len(k)):
        if which[arm] < 0:
            which[tree.query_ball_point(marks[arm], tolerance, p=np.inf)] = len(firsts)
            firsts.append(arm)
    return k[firsts], which


@dataclass(frozen=True)
class Plane:
    """What a header says of the images: their `matrix`, and their field of view, if it does.

    `encoded_pixels` span that field at the scan's own resolution. The readout covers `oversampling` such fields.
    """

    matrix: tuple[int, ...] | None = None
    fov_mm: tuple[float, ...] | None = None
    encoded_pixels: tuple[float, ...] | None = None
    oversampling: float = 1.0

    def factors(self) -> dict[str, np.ndarray]:
        """What turns each unit into cycles per field of view, along x and y."""
        factors = {"cycles/fov": np.ones(2)}
        if self.matrix:
            pixels = np.array(self.encoded_pixels or self.matrix, float)
            factors = {"cycles/pixel": pixels, **factors, "radians/pixel": pixels / (2 * pi), "unit": pixels / 2}
        if self.oversampling != 1:
            factors["cycles/encoded-fov"] = np.full(2, 1 / self.oversampling)
        if self.fov_mm:
            for length, mm in (("m", 1000), ("cm", 10), ("mm", 1)):
                factors[f"cycles/{length}"] = np.array(self.fov_mm[:2]) / mm
                factors[f"radians/{length}"] = factors[f"cycles/{length}"] / (2 * pi)
        return factors


class Scaled(NamedTuple):
    """`k` (arms, points, 2) in cycles per field of view of images on `matrix`. It was stored in `unit`."""

    k: np.ndarray
    matrix: tuple[int, ...]
    unit: str
    notes: tuple[Note, ...] = ()


def scaled(name: str, k: np.ndarray, plane: Plane, choices: Choices, unit: str | None = None) -> Scaled:
    """The matrix is the user's, or the header's, or the one that the trajectory fills."""
    unit = choices.trajectory_unit or unit
    reach = np.abs(k).max(axis=(0, 1)).astype(float)
    notes: tuple[Note, ...] = ()
    if choices.matrix:
        plane = replace(plane, matrix=choices.matrix, encoded_pixels=None)
    if not plane.matrix:
        unit = unit or _unit_alone(k, reach.max())
        if unit not in plane.factors():
            size = _resolved_size(k / (2 * reach.max()))
            plane = replace(plane, matrix=(size, size))
            cause = f"The file gives no matrix; {size}×{size} is judged from the spacing of its samples."
            notes = (Note(cause, advice=Advice("Set it with", "matrix")),)
    factors = plane.factors()
    if plane.matrix:
        factors["edge"] = np.array(plane.matrix) / (2 * reach.max())
    unit = unit or _unit_for(name, reach, np.array(plane.matrix), factors)
    if unit not in factors:
        cause = f"{name} gives no field of view, so a trajectory in {unit} cannot be placed."
        raise InputError(cause, Advice("If it reaches the edge of k-space, give", trajectory_unit="edge"))
    return Scaled(
        (k * factors[unit]).astype(np.float32), _matrix(name, reach * factors[unit], plane, choices), unit, notes
    )


def _matrix(name: str, reach: np.ndarray, plane: Plane, choices: Choices) -> tuple[int, ...]:
    filled = 2 * np.ceil(reach - 0.25).astype(int)
    if filled.min() > 0.9 * filled.max():
        filled[:] = filled.max()
    if not plane.matrix:
        return tuple(np.maximum(filled, MIN_SIZE).tolist())
    if (2 * reach <= 1.02 * np.array(plane.matrix) + 1).all():
        return plane.matrix
    if choices.matrix:
        raise InputError(
            f"The trajectory of {name} needs a matrix of {shape_text(filled)}.", Advice("Correct", "matrix")
        )
    return tuple(np.maximum(filled, plane.matrix).tolist())


def _unit_alone(k: np.ndarray, reach: float) -> str:
    """Where no header gives the matrix. In cycles per field of view, a readout's samples are at most a step apart."""
    if reach <= 0.51:
        return "cycles/pixel"
    return "cycles/fov" if reach >= MIN_SIZE / 2 and _longest_step(k) < 2 else "edge"


def _longest_step(k: np.ndarray) -> float:
    return float(np.quantile(np.linalg.norm(np.diff(k, axis=1), axis=2), 0.9)) if k.shape[1] > 1 else 0.0


def _resolved_size(k: np.ndarray) -> int:
    """The matrix that arms within ±0.5 sample fully: along each, or between the turns of a spiral if that is finer."""
    along = 1 / max(_longest_step(k), 1 / _LARGEST_GUESS)
    path = k[0, :, 0] + 1j * k[0, :, 1]
    turns = np.ptp(np.unwrap(np.angle(path[np.abs(path) > 0.01]))) / (2 * pi) if np.abs(path).max() > 0.01 else 0
    across = 2 * len(k) * turns
    size = across if along < across < min(2 * along, _LARGEST_GUESS) else along
    return max(4 * round(size / 4), MIN_SIZE)


def _unit_for(name: str, reach: np.ndarray, matrix: np.ndarray, factors: dict[str, np.ndarray]) -> str:
    filled = {unit: float(np.max(2 * reach * factor / matrix)) for unit, factor in factors.items() if unit != "edge"}
    nearest = min(filled, key=lambda unit: round(abs(filled[unit] - 1), 2))
    if _AT_THE_EDGE[0] <= filled[nearest] <= _AT_THE_EDGE[1]:
        return nearest
    usual = [unit for unit in _USUAL_UNITS if _NEAR_THE_EDGE[0] <= filled.get(unit, 0) <= _NEAR_THE_EDGE[1]]
    if usual:
        return usual[0]
    rows: list[tuple[str, ...]] = [("edge", TRAJECTORY_UNITS["edge"], "100%")]
    rows += [(unit, TRAJECTORY_UNITS[unit], f"{share:.0%}") for unit, share in filled.items() if 0.1 < share < 4]
    cause = f"The trajectory of {name} reaches {reach.max():.4g}, which fits a {shape_text(matrix)} matrix in no unit."
    raise Question("trajectory_unit", cause, ("Unit", "Meaning", "Share of k-space reached"), rows, "edge")


def arm_of_each(arms: Arms, order: np.ndarray, steps: np.ndarray | None = None) -> np.ndarray:
    """Each readout's arm: by its counter `steps` if that numbers these arms, or else in turn, by its `order`."""
    count = arms.played.size
    if steps is not None and np.ptp(steps):
        if np.ptp(steps) == count - 1:
            return arms.played.ravel()[steps - steps.min()]
        # A list with an arm for every readout is in their order, whatever the counter says.
        if steps.max() < count != order.max() + 1:
            return arms.played.ravel()[steps]
    if order.max() + 1 < count:
        raise InputError(
            f"{arms.name} has {count} arms, but the scan has only {order.max() + 1} readouts a slice. "
            "Give this scan's own trajectory, or the whole scan if it is cut short."
        )
    return arms.played.ravel()[order % count]


def times_from_echo_ms(arm: np.ndarray, dwell_us: float | None) -> np.ndarray | None:
    """Of the points of `arm` (points, 2). A spiral may return to the centre, so its first pass is the echo."""
    if not dwell_us:
        return None
    radius = np.hypot(*arm.T)
    echo = int(np.argmax(radius <= radius.min() + 0.5))
    while echo + 1 < len(radius) and radius[echo + 1] < radius[echo]:
        echo += 1
    return (np.arange(len(radius)) - echo) * dwell_us / 1000
