"""Regions' intervals, against maps whose errors are drawn here."""

import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage, stats

from mrfviewer.core.parameters import PARAMETERS
from mrfviewer.core.volume import Volume
from mrfviewer.regions.intervals import Figure, change, group_mean
from mrfviewer.regions.labels import Regions
from mrfviewer.regions.sentences import sentence
from mrfviewer.regions.statistics import measure, region_statistics, whole_statistics, write_statistics
from mrfviewer.results.loading import load_results
from mrfviewer.results.maps import Maps
from mrfviewer.results.record import Record

GRID = 60, 70, 1
LABELS = np.zeros(GRID, np.uint8)
LABELS[:29], LABELS[31:], LABELS[29:31, :10] = 1, 2, 3
REGIONS = Regions(LABELS, {1: "Other side", 2: "Tumour", 3: "Spot"})


def maps_of(name, value, noise, tissue=0.0, misfit=1.0, **record):
    layers = {"value": value, "noisesd": noise * value, "sd": np.hypot(noise, tissue) * value}
    layers = {(name, layer): values.astype(np.float32) for layer, values in layers.items()}
    misfit = np.broadcast_to(misfit, GRID).astype(np.float32)
    return Maps(
        Volume(value, np.eye(4)), (PARAMETERS[name],), layers, misfit, Record(generated_by="mrfviewer", **record)
    )


@pytest.mark.parametrize(("blur", "tissue"), [(0, 0), (0.9, 0), (0, 0.04)], ids=["noise", "smooth noise", "pulses"])
def test_coverage(blur, tissue):
    random = np.random.default_rng(0)
    hits = []
    for _ in range(60):
        truth = 1000 * np.exp(random.normal(0, 0.06, GRID))
        noise = ndimage.gaussian_filter(random.normal(size=(5, *GRID)), (0, blur, blur, 0), mode="wrap")
        noise /= noise.std()
        value = truth * np.exp(0.05 * noise[0] + tissue * random.normal(size=4)[LABELS])
        maps = maps_of("T1", value, 0.05, tissue, np.mean(noise[1:] ** 2, axis=0))
        level = np.median(truth[LABELS == 1])
        for row, sample in measure(maps, REGIONS, reference=1)[1:]:
            values = truth[row.label == LABELS]
            figures = row.figures
            found = figures.median, figures.mean, figures.ratio, figures.difference, sample.share_below(level)
            median = np.median(values)
            true = median, values.mean(), median / level, median - level, 100 * np.mean(values < level)
            hits.append([figure.low <= each <= figure.high for figure, each in zip(found, true, strict=True)])
    assert np.min(np.mean(hits, axis=0)) >= 0.82 and np.mean(hits) <= 0.97


def test_the_dose_is_in_the_median_and_not_in_the_ratio(tmp_path):
    value = np.where(LABELS == 2, 1.5, 4.0)
    assumed, given = (
        region_statistics(maps_of("BVf", value, 0.05, 0.2, bvf_scale=scale), REGIONS, 1)[1]
        for scale in ((0.6, 1.6), None)
    )
    assert (assumed.figures.median.low, assumed.figures.median.high) == pytest.approx((0.9, 2.5), rel=0.03)
    assert given.figures.median.low > 1.3 and assumed.figures.ratio == given.figures.ratio
    assert sentence(assumed).startswith("Tumour BVf is 0.38 (0.31–0.45) of that in Other side: 1.50 % (")
    write_statistics(tmp_path / "a.csv", [assumed])
    (row,) = csv.DictReader((tmp_path / "a.csv").read_text("utf-8-sig").splitlines())
    ends = [float(row[key]) for key in ("median_p05", "median_p95", "ratio_p05", "ratio_p95")]
    assert ends == pytest.approx([0.9, 2.5, 0.31, 0.45], rel=0.03)


def test_an_adc_is_no_surer_than_exams_repeat():
    figures = region_statistics(maps_of("ADC", np.where(LABELS == 2, 1200.0, 800.0), 0.01), REGIONS, 1)[1].figures
    assert figures.median.high > 1.06 * 1200 and figures.ratio.high < 1.01 * 1.5


def test_an_undetermined_parameter_gets_no_ratio():
    maps = maps_of("VSI", np.full(GRID, 6.0), 0.1)
    maps.layers["VSI", "confidence"] = np.where(LABELS == 1, 0.1, 0.7)
    reference, tumour, _ = region_statistics(maps, REGIONS, 1)
    assert tumour.figures.median.exists and not (tumour.figures.ratio.exists or tumour.figures.difference.exists)
    assert sentence(reference) == "Other side VSI is not determined by this scan."


def test_a_map_that_states_no_error_is_judged_by_its_scatter():
    stated = maps_of("T2", 80 * np.exp(np.random.default_rng(0).normal(0, 0.1, GRID)), 0.1)
    bare = replace(stated, layers={("T2", "value"): stated["T2"]})
    expected, found = (region_statistics(each, REGIONS)[2].figures.median for each in (stated, bare))
    assert found.sd == pytest.approx(expected.sd, rel=0.15)


def test_maps_of_the_first_release_gain_the_tissues_error_and_the_doses():
    (maps,) = load_results((Path(__file__).parents[1] / "release" / "stored" / "maps").glob("rat_post*.gz"))
    median = whole_statistics(maps)[0].figures.median
    assert median.tissue >= 0.08 and median.scan == pytest.approx(0.3, abs=0.01)


def test_changes_and_group_means():
    grown = change(Figure.of(2, 0.03, 0, relative=True), Figure.of(3, 0, 0.04, relative=True))
    assert (grown.low, grown.high) == pytest.approx(stats.lognorm.interval(0.9, 0.05, scale=1.5))
    values = [61.0, 70, 66, 75]
    mean = group_mean([*(Figure.of(each, 0.1, 0.1) for each in values), Figure()])
    assert (mean.low, mean.high) == pytest.approx(stats.t.interval(0.9, 3, np.mean(values), stats.sem(values)))
    assert group_mean([Figure.of(60, 3, 4)] * 4).sd == pytest.approx(2.5)
