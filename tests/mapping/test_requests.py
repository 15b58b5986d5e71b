"""One request behind every front end, and one interface behind every source of fingerprints."""

import shlex
from copy import deepcopy
from dataclasses import fields, replace

import numpy as np
import pytest
from scipy import ndimage

from mrfviewer import InputError, fit_scan, load_protocol, load_volume, simulate
from mrfviewer.cli import options as flags
from mrfviewer.core.flags import flag
from mrfviewer.core.progress import silent
from mrfviewer.core.volume import Volume
from mrfviewer.gui.wording import in_window
from mrfviewer.io.choices import Choices
from mrfviewer.io.images import nifti
from mrfviewer.mapping.case import Case
from mrfviewer.mapping.command_line import fit_command
from mrfviewer.mapping.fitting.fit import Fit
from mrfviewer.mapping.fitting.pooled import pool, pooled_lines
from mrfviewer.mapping.fitting.provision import model_for
from mrfviewer.mapping.library import Library
from mrfviewer.mapping.methods import METHODS
from mrfviewer.mapping.models.training import Recipe, train_model
from mrfviewer.mapping.options import Options
from mrfviewer.mapping.protocol_in_force import protocol_in_force
from mrfviewer.mapping.remedies import Remedies
from mrfviewer.mapping.request import ImageFile, Request, exam_at
from mrfviewer.mapping.signals.pair import PairSignals
from mrfviewer.mapping.signals.series import SeriesSignals
from mrfviewer.phantom.demo import make_demo
from mrfviewer.planning.differences import method_differences
from mrfviewer.regions.labels import Regions, save_regions
from mrfviewer.sequences.catalogue import make_protocol
from mrfviewer.sequences.simulation import make_dictionary

RECOVERY = make_protocol(
    {"sequence": "inversion_recovery", "inversion_ms": np.geomspace(50, 4000, 14).tolist(), "slice_delay_ms": 60}
)


def decay_source(decay):
    return load_protocol(decay.with_name("Doe_Jane.toml"))


def test_every_option_has_its_flag():
    assert {each.name for each in fields(Options)} == {*flags.OPTIONS, "remedies"}
    assert set(Remedies.model_fields) == set(flags.REMEDIES)
    # Only diffusion has a frame to choose, by --diffusion-frame.
    assert set(Choices.model_fields) == {*flags.CHOICES, *flags.RAW, "frame"}


def test_a_request_comes_back_from_its_command_line(cli, write_pair, tmp_path, monkeypatch):
    post, _, pre = write_pair(tmp_path / "two words")
    request = Request(
        exam_at(post, pre, Choices(voxel_size_mm=(1, 1, 2))),
        ImageFile(path=tmp_path / "mask.nii"),
        {"ADC": ImageFile(path=tmp_path / "adc.nii")},
        sequence="gesfidse",
        layout=flags.layout_from({}),
        edits={"contrast_ppm": "2.35", "VSI": "2,30"},
        method="fast-match",
        free_scale=False,
        noise=0.02,
        remedies=Remedies(corrupt_echoes=(3, 7), spikes=True),
    )
    received = []

    def stop(library, given):
        received.append(given)
        raise InputError("Seen.")

    monkeypatch.setattr(Library, "case", stop)
    cli(*shlex.split(fit_command(request))[1:])
    assert received == [request]


@pytest.mark.parametrize("kind", ["protocol", "dictionary", "model"])
def test_every_source_allows_for_the_delay_of_each_slice(kind):
    clean = np.stack([simulate(RECOVERY.for_slice(index), {"T1": np.full(64, 1000)}) for index in range(4)], axis=1)
    noisy = clean.reshape(8, 8, 4, -1) + np.random.default_rng(0).normal(0, 0.01, (8, 8, 4, 14))
    source = RECOVERY
    if kind != "protocol":
        source = make_dictionary(RECOVERY, 2048)
    if kind == "model":
        source = train_model(source, Recipe(components=24))
    maps = fit_scan(Volume(noisy.astype(np.float32), np.eye(4)), source=source)
    np.testing.assert_allclose(np.median(maps["T1"], axis=(0, 1)), 1000, rtol=0.01)


def test_scans_with_different_imported_dictionaries_are_not_pooled(decay):
    ours = replace(make_dictionary(decay_source(decay), 1024), protocol=None)
    theirs = replace(ours, parameters=2 * ours.parameters)
    regions = [(Fit(Case(load_volume(decay), source=each)).posteriors, np.arange(10)) for each in (ours, theirs, ours)]
    assert pool([regions[0], regions[2]]).count == 20
    with pytest.raises(InputError, match="same protocol, dictionary or model"):
        pool(regions[:2])
    assert [line for line in pooled_lines(regions) if line.startswith("From")] == [
        "From 20 voxels of 2 scans",
        "From 10 voxels",
    ]


def test_pool_prints_each_region(cli, decay, tmp_path):
    labels = np.zeros((24, 24, 3), np.uint8)
    labels[2:8] = 1
    labels[15:20] = 2
    save_regions(Regions(labels, {1: "short", 2: "long"}), load_volume(decay), tmp_path / "roi.nii.gz")
    status, printed, _ = cli("pool", decay, tmp_path / "roi.nii.gz")
    assert status == 0 and printed.startswith("short")
    values = [float(line.split()[1]) for line in printed.splitlines() if line.split()[0] == "T2"]
    assert values == pytest.approx([50, 100], rel=0.01)


@pytest.mark.parametrize("method", ["match", "fast-match", "closed-form"])
def test_rivals_leave_out_corrupt_echoes(decay, method):
    volume = load_volume(decay)
    volume.data[..., 4] *= 3
    maps = fit_scan(volume, source=decay_source(decay), method=method, remedies=Remedies(corrupt_echoes=(5,)))
    assert np.median(maps.estimate("T2")[:12]) == pytest.approx(50, rel=0.02)


def test_methods_are_compared_without_the_corrupt_echoes(write_pair, tmp_path, monkeypatch):
    monkeypatch.setitem(METHODS, "network", METHODS["network"]._replace(package="not_installed"))
    post, pre = map(load_volume, write_pair(tmp_path)[::2])
    post.data[..., 5] *= 0.3
    case = Case(post, pre, remedies=Remedies(corrupt_echoes=(6,)))
    layers = {layer.key: layer for layer in method_differences(case, Fit(case).finish())["BVf"]}
    assert np.nanmedian(layers["Matching"].values) == pytest.approx(3, rel=0.05)


@pytest.mark.parametrize("noise", [np.float32(0.5), np.int64(1), 1])
def test_noise_may_be_any_kind_of_number(decay, noise):
    assert fit_scan(decay, source=decay_source(decay), noise=noise).record.noise_sd == noise


@pytest.mark.parametrize("noise", [0, -1.0, np.nan, "1", np.ones(3)])
def test_other_noise_is_refused(decay, noise):
    with pytest.raises(InputError, match="one number above zero"):
        fit_scan(decay, source=decay_source(decay), noise=noise)


def test_calibration_changes_nothing(write_pair, decay, tmp_path):
    pair = Case(*map(load_volume, write_pair(tmp_path)[::2]))
    series = Case(load_volume(decay), source=decay_source(decay))
    for case, kind in ((pair, PairSignals), (series, SeriesSignals)):
        protocol = protocol_in_force(case).protocol
        signals = kind(case, protocol)
        model = model_for(case, protocol, True, 90, silent)
        before = deepcopy((signals.measurements, signals.notes, signals.groups(signals.sample, model)[0][0][:3]))
        calibrated, _ = signals.calibrated(signals.sample, model)
        assert calibrated.measurements != before[0]
        assert (signals.measurements, signals.notes) == before[:2]
        np.testing.assert_equal(signals.groups(signals.sample, model)[0][0][:3], before[2])


def test_a_corrected_sidecar_is_read_again(write_pair, tmp_path):
    post = ImageFile(path=write_pair(tmp_path)[0])
    library = Library()
    first = library.volume(post)
    assert library.volume(post) is first
    sidecar = tmp_path / "post.json"
    sidecar.write_text(sidecar.read_text().replace("4.7", "11.7"))
    assert library.volume(post).settings["field_T"] == 11.7


def test_each_front_end_words_the_same_advice(cli, tmp_path):
    nifti.write(tmp_path / "two.nii", Volume(np.random.default_rng(0).uniform(5, 6, (4, 4, 1, 2)), np.eye(4)), {})
    with pytest.raises(InputError) as raised:
        fit_scan(tmp_path / "two.nii", source=make_protocol({"sequence": "spin_echo", "echo_times_ms": [10, 20]}))
    assert str(raised.value).endswith("Give its SD with `noise`.")
    assert raised.value.worded(flag).endswith("Give its SD with --noise.")
    assert raised.value.worded(in_window).endswith("Advanced ▸ Noise SD.")
    errors = cli("fit", tmp_path / "two.nii", "--protocol", "spin_echo", "--echo-times", "10,20", "-o", tmp_path)[2]
    assert raised.value.worded(flag) in errors


@pytest.mark.parametrize("shift", [(2, -3, 0), (0, 0, 1), (0.5, 1.4, 0)])
def test_motion_between_the_scans_is_corrected(shift):
    demo = make_demo(shape=(64, 76, 5))
    moved = replace(demo.post, data=ndimage.shift(demo.post.data, (*shift, 0), mode="nearest"))
    maps = fit_scan(moved, demo.pre)
    np.testing.assert_allclose(maps.record.shift_voxels, shift, atol=0.2)
    assert np.nanmedian(np.abs(maps["BVf"] / demo.truth["BVf"] - 1)) < 0.1
