import json
from dataclasses import replace

import numpy as np
import pytest

from mrfviewer.core.errors import InputError
from mrfviewer.core.volume import Volume
from mrfviewer.io.images import nifti
from mrfviewer.io.protocols.toml import load_protocol
from mrfviewer.io.tables import read_table
from mrfviewer.io.volumes import load_volume
from mrfviewer.kspace.fourier import to_image
from mrfviewer.mapping.case import Case
from mrfviewer.mapping.raw.stages import with_images
from mrfviewer.phantom.demo import make_demo
from mrfviewer.planning.acceleration import RegionError, Trial, answer, fastest, region_errors
from mrfviewer.planning.full_scan import SIMULATED_NOTE, FullScan
from mrfviewer.planning.mask_export import export_lines
from mrfviewer.planning.mask_maps import compare_masks, map_error, maps_under, read_lines


@pytest.fixture(scope="module")
def demo():
    return make_demo(shape=(48, 56, 2))


@pytest.fixture(scope="module")
def pair(demo):
    return FullScan(Case(demo.post, demo.pre), phase_axis=1)


def test_simulated_kspace_keeps_the_magnitudes_but_not_their_symmetry(demo, pair):
    images = to_image(pair.kspace, (1, 3))
    case = with_images(pair.acquired(np.ones((pair.frames, pair.rows), bool)))
    np.testing.assert_allclose(case.pre.data, demo.pre.data, atol=0.01)
    np.testing.assert_allclose(case.series.data, demo.post.data, atol=0.01)
    assert pair.simulated
    assert np.linalg.norm(images.imag) > 0.1 * np.linalg.norm(images)


def test_a_pair_given_the_wrong_way_round_has_the_same_kspace(demo, pair):
    np.testing.assert_array_equal(FullScan(Case(demo.pre, demo.post), phase_axis=1).kspace, pair.kspace)


def test_all_lines_give_the_fully_sampled_maps(pair):
    maps = maps_under(pair, "All", np.ones(pair.rows, bool)).maps
    found, full = (map_error(each, "BVf", pair.maps["BVf"]) for each in (maps, pair.maps))
    assert found.median_error < 0.1 * full.width
    assert found.width == pytest.approx(full.width, rel=0.1)


@pytest.mark.parametrize("vascular", [True, False])
def test_intervals_widen_and_still_hold_the_truth(demo, pair, vascular):
    scan = pair if vascular else FullScan(Case(demo.fisp, source=demo.fisp_protocol))
    designed = next(compare_masks(scan, 4)).maps
    assert (SIMULATED_NOTE in designed.notes) == vascular
    for name in ("BVf", "VSI") if vascular else ("T1", "T2"):
        found, full = (map_error(each, name, demo.truth[name]) for each in (designed, scan.maps))
        truth = demo.truth[name]
        assert np.mean(((designed[name, "p05"] <= truth) & (truth <= designed[name, "p95"]))[demo.regions > 0]) >= 0.8
        assert found.width > full.width


def test_unsampled_lines_do_not_reach_the_maps(demo):
    scan, lines = FullScan(Case(demo.post, demo.pre)), np.abs(np.arange(48) - 24) < 8
    before = maps_under(scan, "Mine", lines).maps
    scan.kspace[:, ~lines] = np.nan
    np.testing.assert_array_equal(maps_under(scan, "Mine", lines).maps["BVf", "p95"], before["BVf", "p95"])


@pytest.mark.parametrize(
    ("acceleration", "own", "message"),
    [
        (40, None, "from 1 to 28"),
        (4, np.ones(48), "64 frames of 56 lines"),
        (4, np.full(56, 0.5), "zeros and ones"),
        (4, np.arange(56) < 10, "central lines"),
    ],
)
def test_bad_masks_are_refused_before_any_work(pair, acceleration, own, message):
    with pytest.raises(InputError, match=message):
        next(compare_masks(pair, acceleration, None if own is None else {"Mine": own}))


def test_the_command_writes_each_masks_maps(demo, cli, tmp_path):
    for volume in (demo.pre, demo.post):
        nifti.write(tmp_path / f"{volume.name}.nii", replace(volume, data=volume.data[:, :, :1]), {})
    np.save(tmp_path / "own.npy", own := np.tile(np.abs(np.arange(48) - 24) < 9, (64, 1)))
    scans = tmp_path / "demo_post.nii", "--pre", tmp_path / "demo_pre.nii"
    status, out, err = cli("mask-maps", *scans, "--mask", tmp_path / "own.npy", "-o", tmp_path / "out")
    assert status == 0
    assert "Your mask" in out
    assert "k-space is simulated" in err
    np.testing.assert_array_equal(np.load(tmp_path / "out/your-mask/lines.npy"), own)
    sidecar = json.loads((tmp_path / "out/designed/demo_post_BVfmap.json").read_text())
    assert (sidecar["Acceleration"], sidecar["SimulatedKSpace"]) == (4, True)
    assert " points, which is " in out


def test_a_rerun_sweeps_regions_and_removes_only_its_own_old_files(cli, decay, tmp_path):
    volume = load_volume(decay)
    rows = volume.grid[0]
    np.save(tmp_path / "own.npy", np.abs(np.arange(rows) - rows // 2) < 3)
    nifti.write(tmp_path / "roi.nii", Volume(np.ones(volume.grid, np.uint8), volume.affine), {})
    out = tmp_path / "out"
    command = "mask-maps", decay, "--protocol", decay.with_name("Doe_Jane.toml"), "-o", out
    status, _, err = cli(
        *command, "--mask", tmp_path / "own.npy", "--export", tmp_path / "own.csv", "--export-mask", "your mask"
    )
    assert status == 0, err
    assert set(read_table(tmp_path / "own.csv").numbers("ky")) == {-2, -1, 0, 1, 2}
    (out / "notes").mkdir()
    np.save(out / "notes" / "lines.npy", [1])
    status, printed, _ = cli(*command, "--regions", tmp_path / "roi.nii", "--sweep", 2, "--tolerance", 10)
    assert status == 0
    assert not (out / "your-mask").exists()
    assert (out / "notes" / "lines.npy").exists()
    assert "relative tolerance of 10 %" in printed
    assert sorted(set(read_table(out / "acceleration.csv").numbers("acceleration"))) == [2, 4]


def test_a_pairs_lines_are_exported_and_read_back(demo, pair, tmp_path):
    lines = np.random.default_rng(0).random((pair.frames, pair.rows)) < 0.05
    lines[:, pair.rows // 2] = True
    for name in ("mask.csv", "mask.cfl", "mask.seq"):
        export_lines(tmp_path / name, pair, lines)
    for name in ("mask.csv", "mask.cfl", "mask_pre.seq", "mask_post.seq"):
        np.testing.assert_array_equal(read_lines(tmp_path / name, pair), lines)
    echo_times_ms = load_protocol(tmp_path / "mask_post.seq").echo_times_ms
    np.testing.assert_allclose(echo_times_ms, demo.post.echo_times_ms, atol=0.005)


def test_a_regions_errors_are_signed_and_relative(pair):
    full = pair.maps["BVf"]
    inside = np.isfinite(full)
    level = np.median(full[inside])
    noise = np.random.default_rng(0).normal(0, 0.03 * level, full.shape)
    trials = [Trial("Noisy", 4, None, {"BVf": full + noise}), Trial("Low", 2, None, {"BVf": 0.9 * full})]
    low, noisy = region_errors(pair.maps, trials, "BVf", inside)
    assert low.bias_percent == pytest.approx(-10, abs=1e-3)
    assert noisy.spread_percent == pytest.approx(3, rel=0.1)


def test_a_bias_that_passes_through_zero_is_not_trusted():
    errors = [RegionError("A", speed, bias, 9) for speed, bias in ((2, 1), (4, 7), (8, 0))]
    assert fastest(errors, "bias_percent", 5).acceleration == 2
    assert "up to 2× (A). The voxels' spread is beyond it" in answer(errors, "Tumour", "BVf", 5)
