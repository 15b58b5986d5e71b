"""An array of readouts alone, whose arms or lines another file lists."""

from collections.abc import Callable
from dataclasses import replace
from itertools import combinations
from math import prod

import numpy as np

from mrfviewer.core.errors import Advice, InputError
from mrfviewer.core.limits import MAX_COILS, MIN_SIZE, shape_text
from mrfviewer.core.notes import Note
from mrfviewer.io.raw.arms import Arms, Plane, distinct, kz_steps, scaled, times_from_echo_ms
from mrfviewer.io.raw.arrays.axes import Sizes, bart_axes, possible_axes, settled, stated_axes
from mrfviewer.io.raw.arrays.line_lists import LineList
from mrfviewer.io.raw.arrays.sorting import ArrayScan
from mrfviewer.io.raw.assembly import NO_VOXEL_SIZE, Contents, usable_noise
from mrfviewer.io.raw.counters import Counters, subset


def along_arms(scan: ArrayScan, arms: Arms) -> Contents:
    points = arms.k.shape[1]
    layout = (arms.noise_readouts + arms.played.size,) if _has_noise(scan, arms) else arms.played.shape
    sizes = _axes(scan, layout, lambda named: named["points"] == points)
    if not sizes or sizes.get("points") != points or _entries(sizes, layout) is None:
        raise InputError(
            f"{scan.name} is {shape_text(scan.stored.values().squeeze().shape)}, which does not fit the "
            f"{arms.played.size} arms of {points} points in {arms.name}. Give this scan's own trajectory, or the whole "
            "scan if it is cut short."
        )
    counters = _numbered(scan, sizes, layout)
    entries = counters.pop("entry") - (prod(layout) - arms.played.size)
    noise_rows = counters["row"][entries < 0]
    counters = subset(counters, entries >= 0)
    entries = entries[entries >= 0]
    if arms.frames is not None:
        entries = np.argsort(arms.frames, kind="stable")[entries] if "frame" in sizes else entries
        counters["frame"] = arms.frames[entries]
    arm_of = arms.played.ravel()[entries]
    different, which = distinct(arms.k[..., :2])
    found = scaled(scan.name, different, Plane(fov_mm=arms.fov_mm), scan.choices, arms.unit)
    counters["step"] = which[arm_of]
    if (heights := kz_steps(arms)) is not None:
        counters["kz"] = heights[arm_of]
    contents = scan.contents(sizes, "points", counters, found.matrix, found.k)
    times_ms = times_from_echo_ms(found.k[0], scan.choices.dwell_us or arms.dwell_us)
    contents.readouts = replace(contents.readouts, times_ms=times_ms)
    contents.sampling += f", stored in {found.unit}"
    contents.notes += found.notes
    if arms.played.size > 1 and arms.played.size not in sizes.values() and len(layout) == 1 and not arms.unit:
        contents.notes.append(Note(f"The readouts are taken to follow the {arms.played.size} arms in turn."))
    if len(noise_rows):
        contents.noise = usable_noise(contents.readouts.read(noise_rows), sizes.get("coils", 1))
    if arms.fov_mm:
        voxel_mm = np.array(arms.fov_mm) / [*found.matrix, contents.depth.partitions]
        contents.affine = np.diag([*np.where(voxel_mm > 0, voxel_mm, 1), 1])
        contents.notes.remove(NO_VOXEL_SIZE)
    return contents


def _has_noise(scan: ArrayScan, arms: Arms) -> bool:
    """Whether the array still holds the readouts that the sequence makes before its first pulse."""
    return arms.noise_readouts > 0 and arms.noise_readouts + arms.played.size in scan.stored.shape


def along_lines(scan: ArrayScan, name: str, listed: LineList) -> Contents:
    """`name` is the list's file."""
    layouts: list[tuple[int, ...]] = [(len(listed.lines),)]
    if listed.frames is not None and not np.ptp(per_frame := np.bincount(listed.frames)):
        layouts.append((len(per_frame), int(per_frame[0])))
    for layout in layouts:
        sizes = _axes(scan, layout, lambda named: named["points"] >= max(MIN_SIZE, named.get("coils", 1)), cycles=False)
        if sizes and _entries(sizes, layout, cycles=False) is not None:
            break
    else:
        raise InputError(
            f"{scan.name} is {shape_text(scan.stored.values().squeeze().shape)}: neither centred k-space nor the "
            f"{len(listed.lines)} readouts that {name} lists. Give this scan's own lines, or the whole scan if it is "
            "cut short."
        )
    points = sizes["points"]
    size = scan.choices.matrix[1] if scan.choices.matrix else listed.size or max(points, listed.least_size)
    if scan.choices.matrix and scan.choices.matrix[0] != points:
        raise InputError(f"The readouts of {scan.name} have {points} points.", Advice("Correct", "matrix"))
    counters = _numbered(scan, sizes, layout)
    entries = counters.pop("entry")
    if listed.frames is not None:
        is_by_frame = len(layout) > 1 or "frame" in sizes
        entries = np.argsort(listed.frames, kind="stable")[entries] if is_by_frame else entries
        counters["frame"] = listed.frames[entries]
    counters["step"] = listed.on_matrix(name, size)[entries]
    return scan.contents(sizes, "points", counters, (points, size), None)


def _axes(scan: ArrayScan, layout: tuple[int, ...], fits: Callable[[Sizes], bool], cycles: bool = True) -> Sizes | None:
    shape = scan.stored.shape
    if scan.choices.axes:
        return stated_axes(scan.name, shape, scan.choices.axes, "p", "prctzk")
    if scan.stored.is_bart and shape[0] == 1:
        return bart_axes(scan.name, shape, ("", "points", "readouts"))

    def is_likely(named: Sizes) -> bool:
        frames = named.get("frame")
        # A short axis that the trajectory does not share holds coils, unless the protocol has that many frames.
        if frames and not (frames > MAX_COILS or frames == scan.frame_count or "coils" in named or len(layout) > 1):
            return False
        # Otherwise the arms' own axis could as well be called the frames'.
        is_listed = not frames or named["readouts"] in layout or named["readouts"] * frames == prod(layout)
        return is_listed and fits(named) and _entries(named, layout, cycles) is not None

    possible = possible_axes(shape, "pr", is_likely)
    timed = {key: named for key, named in possible.items() if named.get("frame", named["readouts"]) == scan.frame_count}
    possible = timed or possible
    return settled(scan.name, shape, possible) if possible else None


def _numbered(scan: ArrayScan, sizes: Sizes, layout: tuple[int, ...]) -> Counters:
    """The array's counters, and each readout's "entry" in the flattened list."""
    counters = scan.stored.counters(sizes, "points")
    entries = _entries(sizes, layout)
    assert entries is not None
    return counters | {"entry": entries.ravel()}


def _entries(sizes: Sizes, layout: tuple[int, ...], cycles: bool = True) -> np.ndarray | None:
    """For every readout, its place in a list of that `layout`; None if they do not fit.

    The list's axes are some of the array's. A flat list may also run through the readouts of each frame in turn, or
    start again at its end.
    """
    counted = {axis: size for axis, size in sizes.items() if axis not in ("points", "coils")}
    listed = np.arange(prod(layout)).reshape(layout).squeeze()
    shape = tuple(counted.values())
    # The readouts' own axis is the likeliest to be listed.
    sharing = sorted(combinations(counted, listed.ndim), key=lambda axes: ("readouts" not in axes, "slice" in axes))
    for axes in sharing:
        for each in (listed.T, listed) if axes and axes[0] == "readouts" else (listed, listed.T):
            if each.shape == tuple(counted[axis] for axis in axes) and ("readouts" in axes or "slice" not in axes):
                return np.broadcast_to(
                    each.reshape([size if axis in axes else 1 for axis, size in counted.items()]), shape
                )
    indices = dict(zip(counted, np.indices(shape, sparse=True), strict=True))
    timed = [axis for axis in ("frame", "repetition", "contrast", "readouts") if axis in counted]
    total = prod(counted[axis] for axis in timed)
    if not timed or not (total == listed.size or (cycles and len(timed) == 1 and total > listed.size)):
        return None
    order = np.ravel_multi_index(
        np.broadcast_arrays(*(indices[axis] for axis in timed)), [counted[axis] for axis in timed]
    )
    return np.broadcast_to(order % listed.size, shape)
