"""Days of the rat: a known change, the real one, and the times. `python bench_change.py`"""

import time
from dataclasses import replace

import numpy as np
from measuring import rat, seconds
from scipy import ndimage

from mrfviewer import fit_scan, load_volume
from mrfviewer.regions.labels import Regions
from mrfviewer.spatial.rigid import Motion
from mrfviewer.study.change.days import Day, align
from mrfviewer.study.change.maps import CERTAIN, Change
from mrfviewer.study.change.regional import regional_changes

DAYS = "D19T01", "D20T02", "D25T07"


def called(found):
    rise = found.probability_of_rise
    return rise >= CERTAIN, rise <= 1 - CERTAIN, np.isfinite(rise)


def turned(day, first, centre, degrees, shift):
    """The day again, with a fifth less contrast, a lesion at half the BVf and further noise; turned and moved."""
    post, pre = map(load_volume, rat(day))
    x, y, _ = np.indices(post.grid)
    lesion = np.hypot(x - centre[0], y - centre[1]) <= 6
    gain = first.record.gain
    with np.errstate(all="ignore"):
        weaker = gain * pre.data * (post.data / pre.data / gain) ** np.where(lesion, 0.4, 0.8)[..., None]
    motion = Motion(post.spacing_mm, (np.array(post.grid) - 1) / 2, np.array(shift), np.array([0, 0, degrees]))
    back = np.linalg.inv(motion.affine)
    inside = np.isfinite(pre.data[..., 0])
    nearest = tuple(ndimage.distance_transform_edt(~inside, (1, 1, 99), return_distances=False, return_indices=True))
    kept = ndimage.affine_transform(inside * 1.0, back, order=1, mode="nearest") > 0.5
    random = np.random.default_rng(0)

    def moved(data):
        frames = np.moveaxis(np.nan_to_num(data, posinf=0)[nearest], 3, 0)
        data = np.stack([ndimage.affine_transform(each, back, order=3, mode="nearest") for each in frames], axis=3)
        data = np.abs(data + random.normal(0, first.record.noise_sd[0], data.shape))
        return np.asfortranarray(np.where(kept[..., None], data, np.nan), np.float32)

    second = fit_scan(replace(post, data=moved(weaker)), replace(pre, data=moved(pre.data)))
    days = Day("Earlier", first), Day("Later", second)
    alignment = align(*days)
    voxels = np.argwhere(inside)
    to_voxels = np.linalg.solve(post.affine, alignment.to_moved @ post.affine)
    errors = np.linalg.norm(voxels @ to_voxels[:3, :3].T + to_voxels[:3, 3] - motion.to_moved(voxels), axis=1)
    found = Change.of(*days, alignment, first.parameters[0])
    rose, fell, seen = called(found)
    print(
        f"| {day} | {degrees}° | {errors.mean():.2f}, {errors.max():.2f} | {found.shift.text()} "
        f"| {fell[lesion & seen].mean():.0%} | {(rose | fell)[~lesion & seen].mean():.1%} |"
    )


def cortex_and_deep(maps):
    """Of the healthy side, which holds the low x: a dorsal band 2 to 7 voxels deep, and tissue deeper than 9."""
    tissue = np.isfinite(maps.misfit)
    depth = ndimage.distance_transform_edt(tissue, (1, 1, 99))
    x, y, _ = np.indices(tissue.shape)
    middle = ndimage.center_of_mass(tissue)
    healthy = x < middle[0] - 2
    labels = healthy * (((depth > 2) & (depth <= 7) & (y < middle[1])) + 2 * (depth > 9))
    return Regions(labels.astype(np.uint8), {1: "Cortex", 2: "Deep tissue"})


def main():
    fits = {day: fit_scan(*rat(day)) for day in DAYS}
    print("| Day | Turn | Error in voxels: mean, worst | Shift | Lesion found | Rest called changed |")
    turned(DAYS[0], fits[DAYS[0]], (50, 58), 6, (3.3, -2.4, 0))
    turned(DAYS[1], fits[DAYS[1]], (46, 60), -6, (-4.5, 1.7, 0))
    turned(DAYS[2], fits[DAYS[2]], (46, 60), 6, (2.5, 5.2, 0.3))

    earlier = Day("Day 19", fits[DAYS[0]], cortex_and_deep(fits[DAYS[0]]))
    for day in DAYS[1:]:
        later = Day(f"Day {day[1:3]}", fits[day])
        alignment = align(earlier, later)
        print(f"\n{later.name}. {alignment.description} Match {alignment.match:.2f}. {alignment.doubt}")
        for reference in (2, None):
            for parameter in earlier.maps.parameters[:2]:
                found = Change.of(replace(earlier, reference=reference), later, alignment, parameter)
                print(found.shift_line(), f"Renewed {found.renewed:.2f}.")
                print(*(f"  {row.sentence()}" for row in regional_changes(found)), sep="\n")

    later = Day("Day 20", fits[DAYS[1]])
    alignment = align(earlier, later)

    def change_map():
        found = Change.of(earlier, later, alignment, earlier.maps.parameters[0])
        return found.difference(), found.probability_of_rise

    for name, work in {"Registration": lambda: align(earlier, later), "Change map": change_map}.items():
        start = time.process_time()
        best = seconds(work)
        print(f"{name}: {best:.2f} s, {(time.process_time() - start) / 3:.2f} s of CPU")


if __name__ == "__main__":
    main()
