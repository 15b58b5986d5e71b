"""The acquired scans, with default settings."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage
from scipy.stats import spearmanr

from mrfviewer import fit_scan, load_volume
from mrfviewer.mapping.case import Case
from mrfviewer.mapping.fitting.fit import Fit
from mrfviewer.mapping.fitting.pooled import pool
from mrfviewer.results.maps import POOR_FIT

# The medians of an independent exact posterior (BVf, VSI) and closed form (BVf).
DAYS = {"D19T01": (3.5, 4.5, 3.7), "D20T02": (1.8, 4.5, 1.9), "D25T07": (2.9, 6.5, 3.0)}


def scans(data, day):
    return [
        load_volume(data / "vascular" / "rat_A02" / f"A02_{day}_MGEFIDSE_{each}_Masked.nii.gz")
        for each in ("post", "pre")
    ]


@pytest.fixture(scope="module")
def day25(data):
    post, pre = scans(data, "D25T07")
    return post, pre, fit_scan(post, pre)


def median_change(maps, before):
    return np.nanmedian(np.abs(maps["BVf"] / before["BVf"] - 1))


@pytest.mark.parametrize("day", DAYS)
def test_each_day(data, day):
    post, pre = scans(data, day)
    maps, brain = fit_scan(post, pre), np.isfinite(pre.data[..., 0])
    fitted = np.isfinite(maps["BVf"])
    assert fitted[brain].mean() >= 0.95 and not fitted[~brain].any()
    medians = [np.nanmedian(maps[key]) for key in ("BVf", "VSI", ("BVf", "closedform"))]
    # The reference is of equal cylinders, and a spread of radii makes VSI a tenth larger.
    np.testing.assert_allclose(medians, np.multiply(DAYS[day], [1, 1.1, 1]), rtol=0.08)
    assert medians[0] == pytest.approx(medians[2], rel=0.15)
    assert spearmanr(maps["BVf"][fitted], maps["BVf", "closedform"][fitted]).statistic >= 0.8
    assert np.nanmedian(maps.misfit) <= 2 and np.mean(maps.misfit[fitted] > POOR_FIT) <= 0.1
    assert np.nanmedian(maps["StO2", "confidence"]) < 0.2 < 0.8 < np.nanmedian(maps["BVf", "confidence"])
    assert np.nanmedian(maps["BVf", "noisesd"] / maps["BVf"]) < 0.1
    assert "contrast_ppm" in maps.record.assumed and "field_T" not in maps.record.assumed
    assert not maps.warnings and not any(maps.record.shift_voxels)


def test_the_tumour_is_plain_to_see(day25):
    size = day25[2]["VSI"][:, :, 2]
    assert np.nanmedian(size[66:86, 45:72]) > 2 * np.nanmedian(size[38:55, 45:72])


@pytest.mark.parametrize("axis", range(3))
@pytest.mark.parametrize("mask_moves", [True, False])
def test_a_shift_of_one_voxel_is_undone(day25, axis, mask_moves):
    post, pre, before = day25
    moved = np.roll(post.data, 1, axis)
    maps = fit_scan(replace(post, data=moved if mask_moves else moved + 0 * post.data[..., :1]), pre)
    assert maps.record.shift_voxels == tuple(np.eye(3)[axis])
    assert median_change(maps, before) <= 0.05 and any("shift" in note for note in maps.notes)


def test_a_shift_of_half_a_voxel_is_found(day25):
    post, pre, _ = day25
    moved = ndimage.shift(np.nan_to_num(post.data), (0.5, 0, 0, 0)).clip(0) + 0 * post.data[..., :1]
    np.testing.assert_allclose(fit_scan(replace(post, data=moved), pre).record.shift_voxels, [0.5, 0, 0], atol=0.15)


def test_gain_and_order_do_not_matter(day25):
    post, pre, before = day25
    maps = fit_scan(pre, replace(post, data=2.5 * post.data))
    assert maps.record.gain == pytest.approx(2.5 * before.record.gain, rel=0.005)
    assert median_change(maps, before) < 0.01 and "wrong way round" in maps.notes[0]


def test_an_adc_map_in_another_unit_scales_the_vessel_size(day25):
    post, pre, before = day25
    adc = replace(pre, data=np.full(pre.grid, 1.25e-3, np.float32))
    fit = Fit(Case(post, pre, given={"ADC": adc}))
    maps = fit.finish()
    x, y, z = np.indices(pre.grid)
    region = (np.hypot(x - 52, y - 58) < 4) & (z == 2)
    one = pool([(fit.posteriors, np.flatnonzero(region.ravel("F")))]).estimates
    assert one.p05[0, 1] < np.median(maps["VSI"][region]) < one.p95[0, 1]
    assert np.nanmedian(maps["VSI"] / before["VSI"]) == pytest.approx(np.sqrt(1250 / 800), rel=0.06)
    assert median_change(maps, before) < 0.03
