"""The coverage of regions' intervals on simulated exams. `python bench_regions.py [PAIRS OF EXAMS] [SEED]`

Each exam draws its dose, its position, its noise and its vessels' arrangement anew. The arrangement is drawn as
fields in space, and the ADC is simulated, so that neither comes from the formulas that give the intervals.
"""

import sys
from collections import defaultdict
from dataclasses import replace

import numpy as np
from scipy import ndimage

from mrfviewer import fit_scan, load_protocol
from mrfviewer.core.progress import silent
from mrfviewer.core.volume import Volume
from mrfviewer.phantom.voxels import with_decay_and_noise
from mrfviewer.regions.labels import Regions
from mrfviewer.regions.statistics import measure
from mrfviewer.sequences.catalogue import make_protocol
from mrfviewer.sequences.simulators import architecture
from mrfviewer.spatial.rigid import Motion
from mrfviewer.study.change.days import Day, align
from mrfviewer.study.change.maps import Change
from mrfviewer.study.change.regional import regional_changes

GRID = 56, 48, 5
SPACING_MM = np.array([0.234, 0.234, 0.8])
REFERENCE = 1
WALKED_PPM = 1.75, 3.5, 7.0
PROTOCOL = load_protocol("gesfidse")


def layout():
    """A reference and two regions of 2,000 voxels, and eight of 20, in a block of other tissue."""
    labels = np.zeros(GRID, np.uint8)
    labels[5:51, 5:43] = 99
    labels[6:26, 6:26] = REFERENCE
    labels[30:50, 6:26] = 2
    labels[8:48, 32:42] = 3
    for number in range(8):
        labels[7 + 5 * number : 11 + 5 * number, 27:32, 1 + number % 3] = 4 + number
    return labels


def correlated(nuisance, first, second):
    mixed = nuisance.correlation * first + np.sqrt(1 - nuisance.correlation**2) * second
    return np.array([nuisance.bvf_sd * first, nuisance.vsi_sd * mixed])


def at_dose(tissue, dose_ppm):
    """The signals before and after contrast. A walk at each dose would take too long, so three are interpolated."""
    walked = [PROTOCOL.changed(contrast_ppm=each).pre_and_post(tissue, silent) for each in WALKED_PPM]
    pre = walked[1][0]
    rates = [np.log(np.maximum(np.log(before / after), 1e-6)) for before, after in walked]
    weights = np.linalg.solve(np.vander(np.log(WALKED_PPM)).T, np.log(dose_ppm) ** np.arange(2, -1, -1))
    return pre, pre * np.exp(-np.exp(np.tensordot(weights, rates, 1)))


def exam(random, labels, anatomy, motion):
    """A fitted day, and its true maps."""
    places = motion.to_fixed(np.indices(GRID).reshape(3, -1).T).T
    labels = ndimage.map_coordinates(labels, places, order=0, mode="nearest").reshape(GRID)
    inside = labels > 0
    truth = np.exp([ndimage.map_coordinates(each, places, order=3, mode="nearest").reshape(GRID) for each in anatomy])
    bvf, vsi = truth[:, inside]
    voxel_mm3 = SPACING_MM.prod()
    own = architecture.log_moments(bvf, vsi, voxel_mm3, True) - architecture.common_moments(voxel_mm3, True)[:, None]
    errors = correlated(architecture.FEW_VESSELS, *random.normal(size=(2, len(bvf))))
    errors *= np.sqrt(own[0]) / architecture.FEW_VESSELS.bvf_sd
    # A field whose patches have the assumed volume, in thirds of a slice.
    width_mm = architecture.PATCH_MM3 ** (1 / 3) / np.sqrt(4 * np.pi)
    fine = ndimage.gaussian_filter(random.normal(size=(*GRID[:2], 15)), width_mm / SPACING_MM * (1, 1, 3), mode="wrap")
    patches = (fine / fine.std()).reshape(*GRID, 3).mean(axis=3)[inside]
    errors += correlated(architecture.PATCHES, patches, patches)
    errors += correlated(architecture.WHOLE_TISSUE, *random.normal(size=(2, 100)))[:, labels[inside]]
    offsets = architecture.log_offsets(architecture.log_moments(bvf, vsi, voxel_mm3, True)[:2])
    cylinders = np.array([bvf, vsi]) / np.exp(errors + offsets)
    adc = 800 * np.exp(random.normal(0, 2 * architecture.UNKNOWN_ADC.vsi_sd, 100)).clip(0.35, 3)[labels[inside]]
    tissue = {"BVf": cylinders[0].clip(0.3, 24), "VSI": cylinders[1].clip(1.1, 45), "StO2": bvf * 0 + 65, "ADC": adc}
    signals = at_dose(tissue, 3.5 * np.exp(random.normal(0, 0.298)))
    scans = []
    for column in with_decay_and_noise(PROTOCOL, *signals, random.uniform(30, 80), random):
        data = np.full((*GRID, column.data.shape[3]), np.nan, np.float32, order="F")
        data[inside] = column.data[:, 0, 0]
        scans.append(replace(column, data=data, affine=np.diag([*SPACING_MM, 1])))
    regions = Regions(np.where(labels == 99, 0, labels), {label: f"Region {label}" for label in range(1, 12)})
    return Day("Day", fit_scan(*scans, source=PROTOCOL), regions, REFERENCE), dict(
        zip(("BVf", "VSI"), truth, strict=True)
    )


def tally(hits, name, kind, label, figure, truth):
    if label != REFERENCE and figure.exists:
        hits[name, kind, 2000 if label <= 3 else 20].append(figure.low <= truth <= figure.high)


def tally_day(hits, day, truth, prefix=""):
    for row, sample in measure(day.maps, day.regions, REFERENCE):
        if row.parameter in truth and sample:
            values, others = (truth[row.parameter][day.regions.labels == each] for each in (row.label, REFERENCE))
            level = np.median(others)
            figures = {
                "median": (row.figures.median, np.median(values)),
                "mean": (row.figures.mean, values.mean()),
                "ratio": (row.figures.ratio, np.median(values) / level),
                "difference": (row.figures.difference, np.median(values) - level),
                "share": (sample.share_above(level), 100 * np.mean(values > level)),
            }
            for kind, (figure, true) in figures.items():
                tally(hits, prefix + row.parameter, kind, row.label, figure, true)


def vascular(hits, random):
    labels = layout()
    texture = ndimage.gaussian_filter(random.normal(size=(2, *GRID)), (0, 1.2, 1.2, 0))
    anatomy = 0.4 * texture / texture.std() + np.log([3.0, 6.0])[:, None, None, None]
    anatomy += random.normal(0, 0.2, (2, 100))[:, labels]
    changes = random.normal(0, 0.2, (2, 100))
    changes[:, [0, REFERENCE, 99]] = 0
    still = Motion(SPACING_MM, (np.array(GRID) - 1) / 2)
    motion = replace(
        still, shift_voxels=random.uniform(-2, 2, 3) * (1, 1, 0), rotation_degrees=random.uniform(-6, 6) * np.eye(3)[2]
    )
    earlier, before = exam(random, labels, anatomy, still)
    later, after = exam(random, labels, anatomy + changes[:, labels], motion)
    tally_day(hits, earlier, before)
    tally_day(hits, later, after)
    alignment = align(earlier, later)
    hits["Days", "registered", 0].append(not alignment.failure)
    for parameter, factors in zip(earlier.maps.parameters, np.exp(changes), strict=False):
        if not alignment.failure and earlier.determines(parameter) and later.determines(parameter):
            for row in regional_changes(Change.of(earlier, later, alignment, parameter))[:-1]:
                tally(hits, parameter.name, "change", row.label, row.change, factors[row.label])
                tally(hits, parameter.name, "raw change", row.label, row.raw_change, factors[row.label])


def spin_echoes(hits, random, zero_filled):
    """Ideal pulses leave noise alone, which zero filling makes alike in neighbours."""
    labels = layout()
    times = np.arange(1, 13) * 12.0
    t2 = 70 * np.exp(random.normal(0, 0.03, 100)[labels] + random.normal(0, random.choice([0.01, 0.1]), GRID))
    noise = random.normal(size=(*GRID, 12)) + 1j * random.normal(size=(*GRID, 12))
    if zero_filled:
        across, down = (np.abs(np.fft.fftfreq(size)) < 0.25 for size in GRID[:2])
        kept = np.outer(across, down)[..., None, None]
        noise = np.fft.ifft2(np.fft.fft2(noise, axes=(0, 1)) * kept, axes=(0, 1)) / np.sqrt(kept.mean())
    signal = np.abs(60 * (labels > 0)[..., None] * np.exp(-times / t2[..., None]) + noise).astype(np.float32)
    protocol = make_protocol({"sequence": "spin_echo", "echo_times_ms": times.tolist(), "b1": 1, "slice_profile": [1]})
    maps = fit_scan(Volume(signal, np.eye(4), simulated=True), source=protocol)
    regions = Regions(np.where(labels == 99, 0, labels))
    tally_day(hits, Day("Day", maps, regions), {"T2": t2}, "Zero-filled " if zero_filled else "")


def main(pairs=100, seed=0):
    random = np.random.default_rng(seed)
    hits = defaultdict(list)
    for _ in range(pairs):
        vascular(hits, random)
        for zero_filled in (False, True):
            spin_echoes(hits, random, zero_filled)
    print("| Map | Figure | Voxels | Coverage | Regions |")
    for (name, kind, size), found in sorted(hits.items()):
        print(f"| {name} | {kind} | {size} | {np.mean(found):.0%} | {len(found)} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
