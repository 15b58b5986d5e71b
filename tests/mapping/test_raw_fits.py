import json
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest

from mrfviewer import fit_scan
from mrfviewer.core.errors import InputError
from mrfviewer.core.progress import silent
from mrfviewer.core.volume import Volume
from mrfviewer.kspace.fourier import frequencies, to_kspace
from mrfviewer.kspace.raw_scan import RawScan, RawSlice
from mrfviewer.mapping.case import Case
from mrfviewer.mapping.fitting.fit import Fit
from mrfviewer.mapping.raw.stages import stages, with_images
from mrfviewer.mapping.remedies import Remedies
from mrfviewer.phantom.demo import make_demo
from mrfviewer.planning.full_scan import FullScan
from mrfviewer.planning.mask_maps import DESIGNED, frame_masks, maps_under
from mrfviewer.sequences.simulation import make_dictionary


@pytest.fixture(scope="module")
def demo():
    return make_demo(shape=(48, 56, 2))


@pytest.fixture(scope="module")
def case(demo):
    return Case(demo.spirals(silent), source=demo.fisp_protocol)


@pytest.fixture(scope="module")
def fit(case):
    return Fit(case)


def t2_error(maps, demo):
    return np.median(np.nan_to_num(np.abs(maps["T2"] / demo.truth["T2"] - 1), nan=1)[demo.regions > 0])


def changed(scan, change):
    return replace(scan, read_slice=lambda index: change(scan.read_slice(index)))


def test_spirals_give_maps_whose_intervals_hold(demo, fit):
    maps = fit.finish()
    assert not any(note.doubt for note in maps.record.notes)
    assert t2_error(maps, demo) < 0.06
    for name in ("T1", "T2"):
        held = (maps[name, "p05"] <= demo.truth[name]) & (demo.truth[name] <= maps[name, "p95"])
        assert held[demo.regions > 0].mean() > 0.8
    assert np.isfinite(maps["T1"][:3, :3]).sum() == 0


def test_the_error_differs_between_coefficients_and_places(demo, fit):
    sds = fit.case.series.noise.sd[demo.regions > 0]
    assert np.median(sds[:, 0]) > 1.5 * np.median(sds[:, -1])
    assert np.quantile(sds[:, 0], 0.95) > 1.3 * np.quantile(sds[:, 0], 0.05)


def test_a_rough_stage_comes_before_the_final_one(demo, case, fit):
    rough, final = stages(case)
    assert "first look" in rough.series.notes[-1].text
    np.testing.assert_allclose(final.series.data, fit.case.series.data, atol=1e-3 * np.abs(final.series.data).max())
    images = Case(demo.fisp, source=demo.fisp_protocol)
    assert list(stages(images)) == [images]


def test_a_model_or_a_dictionary_serves_as_the_protocol_does(demo, case):
    of_frames = Fit(Case(demo.fisp, source=demo.fisp_protocol)).posteriors.model
    assert t2_error(fit_scan(case.series, source=of_frames), demo) < 0.06
    dictionary = make_dictionary(demo.fisp_protocol, 4096)
    assert t2_error(fit_scan(case.series, source=dictionary, method="match"), demo) < 0.08


def test_a_second_scan_shares_the_curves_and_so_the_model(case, fit):
    other = changed(case.series, lambda each: replace(each, samples=each.samples[:, ::-1] * 3))
    np.testing.assert_array_equal(with_images(replace(case, series=replace(other, noise=None))).basis, fit.case.basis)


def test_frames_that_are_left_out_do_not_reach_the_maps(case, fit):
    spoilt = changed(case.series, lambda each: replace(each, samples=each.samples * (each.frames != 9)[:, None, None]))
    remedies = Remedies(corrupt_echoes=(10,))
    first, second = (with_images(replace(case, series=each, remedies=remedies)) for each in (case.series, spoilt))
    np.testing.assert_array_equal(first.series.data, second.series.data)
    assert not first.remedies.corrupt_echoes


def test_a_field_map_removes_the_blur_of_off_resonance(demo, fit):
    """The samples are summed voxel by voxel, from the coefficients that the fit reconstructed."""
    coefficients, curves = fit.case.series.data[:, :, 1], fit.case.basis
    plain = demo.spirals(silent).read_slice(0)
    times_ms = np.linspace(0, 10, plain.samples.shape[2])
    x, y = np.meshgrid(frequencies(48) / 48, frequencies(56) / 56, indexing="ij")
    field_hz = 30 + 150 * x
    turns = plain.trajectories @ np.stack([x.ravel(), y.ravel()]) - times_ms[:, None] / 1000 * field_hz.ravel()
    seen = np.exp(-2j * np.pi * turns) @ coefficients.reshape(x.size, -1) / np.sqrt(x.size)
    samples = np.einsum("tpk,tk->tp", seen[plain.arms], curves)[:, None]
    raw = RawScan.of_slices([replace(plain, samples=samples, times_ms=times_ms)], x.shape, np.eye(4))
    given = {"df": Volume(field_hz[:, :, None], np.eye(4))}
    blurred, corrected = (with_images(Case(raw, source=demo.fisp_protocol, given=each)) for each in ({}, given))
    errors = [np.linalg.norm(each.series.data[:, :, 0] - coefficients) for each in (blurred, corrected)]
    assert errors[1] < min(0.1 * np.linalg.norm(coefficients), errors[0] / 3)
    assert not corrected.given


def test_raw_data_and_images_are_no_pair(demo, case):
    with pytest.raises(InputError, match="same form"):
        fit_scan(case.series, demo.pre)


def test_another_number_of_frames_is_refused(demo, case):
    with pytest.raises(InputError, match="192 frames, but the protocol has 100"):
        fit_scan(case.series, source=demo.fisp_protocol.changed(flip_deg=[20] * 100))


def test_cartesian_fingerprinting_with_other_lines_in_every_frame(demo):
    kspace = to_kspace(demo.fisp.data[:, :, 1], (0, 1))
    frames = np.repeat(np.arange(192), 8)
    lines = (7 * np.arange(len(frames)) + np.random.default_rng(0).integers(7, size=192)[frames]) % 56
    raw = RawScan.of_slices([RawSlice(kspace[:, lines, frames].T[:, None], frames, lines=lines)] * 2, (48, 56))
    maps = fit_scan(raw, source=demo.fisp_protocol)
    assert np.nanmedian(np.abs(maps["T2"] / demo.truth["T2"] - 1)[:, :, 1]) < 0.06


def test_an_acquired_mask_gives_the_maps_that_were_predicted(demo, write_ismrmrd, cli, tmp_path):
    """The files have no noise scan, and nothing of the full scan comes with them."""
    scan = FullScan(Case(demo.post, demo.pre), phase_axis=1)
    lines = frame_masks(scan, DESIGNED, 14)
    predicted = maps_under(scan, DESIGNED, lines).maps
    space = (48, 56, 1), tuple(demo.pre.spacing_mm * [48, 56, 1])
    for first, name in ((0, "pre"), (32, "post")):
        readouts = [
            {"data": scan.kspace[z, line, first + echo][None], "line": line, "contrast": echo, "slice": z}
            | {"center_sample": 24, "position": (0, 0, z * space[1][2])}
            for z in range(2)
            for echo, line in np.argwhere(lines[first : first + 32])
        ]
        write_ismrmrd(tmp_path / f"{name}.h5", readouts, space, limits={"kspace_encoding_step_1": (55, 28)})
        sidecar = {"EchoTime": (demo.pre.echo_times_ms / 1000).tolist(), "MagneticFieldStrength": 4.7}
        (tmp_path / f"{name}.json").write_text(json.dumps(sidecar | {"SpinEchoTime": 0.06}))
    status, _, err = cli("fit", tmp_path / "post.h5", "--pre", tmp_path / "pre.h5", "-o", tmp_path / "maps")
    assert (status, "Warning" in err) == (0, False), err
    inside = demo.regions > 0
    found, sd = (nib.load(tmp_path / f"maps/post_{each}BVfmap.nii.gz").get_fdata() for each in ("", "desc-sd_"))
    assert np.median((np.abs(found - predicted["BVf"]) / predicted["BVf", "noisesd"])[inside]) < 0.2
    assert np.median((sd / predicted["BVf", "sd"])[inside]) == pytest.approx(1, abs=0.05)


def test_a_schedule_that_was_not_played_gets_a_warning(demo, case):
    late = demo.fisp_protocol.changed(flip_deg=np.roll(demo.fisp_protocol.flip_deg, 25))
    maps = Fit(replace(case, source=late)).finish()
    assert any("schedule" in warning for warning in maps.warnings)
