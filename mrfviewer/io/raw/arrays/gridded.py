"""An array of whole, centred k-spaces, with zeros where nothing was sampled."""

from dataclasses import replace

import numpy as np

from mrfviewer.core.errors import InputError
from mrfviewer.core.limits import MIN_SIZE, shape_text
from mrfviewer.io.choices import FRAME_COUNTERS
from mrfviewer.io.raw.arrays.axes import Sizes, bart_axes, possible_axes, settled, stated_axes
from mrfviewer.io.raw.arrays.line_lists import LineList
from mrfviewer.io.raw.arrays.sorting import ArrayScan
from mrfviewer.io.raw.arrays.stored import StoredArray
from mrfviewer.io.raw.assembly import Contents
from mrfviewer.io.raw.counters import Counters, ranks, subset, varying
from mrfviewer.io.raw.readouts import central
from mrfviewer.kspace.fourier import frequencies

# The central quarter of an axis of k-space holds at least this share of the energy.
_CENTRAL_ENERGY = 0.5
# Raw data holds some true zeros, but a line that was sampled has this share of its points in some coil.
_FILLED_LINE = 0.9


def grid_axes(scan: ArrayScan, listed: LineList | None) -> Sizes | None:
    """None if no two axes look like those of centred k-space."""
    shape = scan.stored.shape
    if scan.choices.axes:
        is_gridded = "x" in scan.choices.axes
        return stated_axes(scan.name, shape, scan.choices.axes, "xy", "xyctzk") if is_gridded else None
    peaked = _peaked(scan.stored)
    frame_count = scan.frame_count if listed is None or listed.frames is None else int(listed.frames.max()) + 1

    def fits(named: Sizes) -> bool:
        x, y = (list(named).index(axis) for axis in "xy")
        is_plane = y == x + 1 and peaked[x] and peaked[y] and min(named["x"], named["y"]) >= MIN_SIZE
        return is_plane and (not listed or listed.size in (None, named["x"], named["y"]))

    if scan.stored.is_bart:
        # With a single point along the readout, the image is a ky–kz plane.
        space = ("", "x", "y") if shape[0] == 1 else ("x", "", "y") if shape[1] == 1 else ("x", "y", "partition")
        sizes = bart_axes(scan.name, shape, space)
        return sizes if {"x", "y"} <= sizes.keys() and fits(sizes) else None
    possible = possible_axes(shape, "xy", fits)
    # Echoes may peak in the middle too, but the matrix is larger than they are many.
    largest = max((named["x"] * named["y"] for named in possible.values()), default=0)
    timed = {key: named for key, named in possible.items() if named.get("frame") == frame_count and frame_count}
    possible = timed or {key: named for key, named in possible.items() if named["x"] * named["y"] == largest}
    return settled(scan.name, shape, possible) if possible else None


def _peaked(stored: StoredArray) -> list[bool]:
    """For each axis that is longer than 1, whether the energy lies about its middle."""
    profiles = [np.zeros(size) for size in stored.values().squeeze().shape]
    for index, piece in stored.pieces():
        power = np.nan_to_num(np.abs(piece), posinf=0).astype(float) ** 2
        for axis, profile in enumerate(profiles):
            others = tuple(each for each in range(power.ndim) if each != axis)
            profile[index[axis] if axis < len(index) else slice(None)] += power.sum(axis=others)
    return [
        bool(each[central(len(each), len(each) // 4 + 1)].sum() > _CENTRAL_ENERGY * each.sum()) for each in profiles
    ]


def on_grid(scan: ArrayScan, sizes: Sizes, listed: LineList | None = None, list_name: str = "") -> Contents:
    """What was sampled is `listed`, or else is what does not hold zeros."""
    if not {"x", "y"} <= sizes.keys():
        raise InputError(f"{scan.name} is {shape_text(scan.stored.shape)}, which holds no plane of k-space.")
    held = _held(scan.stored, sizes)
    if not held.any():
        raise InputError(f"{scan.name} is empty: every value is zero.")
    axes = [axis for axis in sizes if axis != "coils"]
    phase_axis = listed.phase_axis if listed and listed.phase_axis is not None else int(scan.stored.is_bart)
    choices = ["x", "y"] if phase_axis else ["y", "x"]
    if listed:
        choices = [along for along in choices if listed.size in (None, sizes[_across(along)])] or choices
    # The readout is the axis along which whatever is sampled is sampled throughout.
    filled = {along: _filled_share(held, axes.index(along)) for along in choices}
    along = max(choices, key=lambda axis: round(filled[axis], 2))
    if not listed and filled[along] < _FILLED_LINE:
        return _at_points(scan, sizes, held)
    counters = scan.stored.counters(sizes, along)
    counters["step"] = counters[_across(along)]
    sampled = np.ravel(held.any(axis=axes.index(along)))
    if listed:
        in_list = _in_list(scan, counters, listed, list_name, sizes[_across(along)])
        if not sampled[in_list].all():
            raise InputError(f"{list_name} lists lines in which {scan.name} holds only zeros. Give this scan's own.")
        sampled = in_list
    contents = scan.contents(sizes, along, subset(counters, sampled), (sizes["x"], sizes["y"]), None)
    if not (measured := _measured_points(held, axes.index(along))).all():
        contents.readouts = replace(contents.readouts, measured_points=measured)
    return contents


def _across(along: str) -> str:
    return "y" if along == "x" else "x"


def _held(stored: StoredArray, sizes: Sizes) -> np.ndarray:
    """Where any coil holds a value other than zero, on the other axes."""
    held = np.zeros([1 if axis == "coils" else size for axis, size in sizes.items()], bool)
    coils = tuple(number for number, axis in enumerate(sizes) if axis == "coils")
    for index, piece in stored.pieces():
        held[() if len(index) - 1 in coils else index] |= (piece != 0).any(axis=coils, keepdims=True)
    return held.squeeze(coils)


def _measured_points(held: np.ndarray, axis: int) -> np.ndarray:
    """The stretch of the readout between any padding at its ends."""
    points = np.ravel(np.moveaxis(held, axis, 0).any(axis=tuple(range(1, held.ndim))))
    return np.maximum.accumulate(points) & np.maximum.accumulate(points[::-1])[::-1]


def _filled_share(held: np.ndarray, axis: int) -> float:
    counts = held.sum(axis=axis)
    return float(counts[counts > 0].mean() / _measured_points(held, axis).sum())


def _in_list(scan: ArrayScan, counters: Counters, listed: LineList, name: str, size: int) -> np.ndarray:
    lines = listed.on_matrix(name, size)
    if listed.frames is None:
        return np.isin(counters["step"], lines)
    frames = ranks(counters["step"] * 0, *(counters[each] for each in varying(counters, FRAME_COUNTERS)[::-1]))
    if frames.max() != listed.frames.max():
        raise InputError(
            f"{name} lists lines for {listed.frames.max() + 1} frames, but {scan.name} has {frames.max() + 1}."
        )
    return np.isin(frames * size + counters["step"], listed.frames * size + lines)


def _at_points(scan: ArrayScan, sizes: Sizes, held: np.ndarray) -> Contents:
    """A ky–kz plane of a 3-D scan, whose samples are scattered."""
    counters = subset(scan.stored.counters(sizes, "points"), held.ravel())
    points = np.column_stack([frequencies(sizes[axis])[counters[axis]] for axis in "xy"])
    distinct, counters["step"] = np.unique(points, axis=0, return_inverse=True)
    contents = scan.contents(sizes, "points", counters, (sizes["x"], sizes["y"]), distinct[:, None].astype(np.float32))
    contents.sampling = f"{len(distinct):,} of {sizes['x'] * sizes['y']:,} points"
    return contents
