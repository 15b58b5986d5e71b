"""Files that release 0.1.0 wrote still open whole. See `stored/README.md`.

`load_maps`, `load_regions` and `Workspace.load` have no documented path. The tests follow them as they change.
"""

import csv
import json
import shutil
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest

from mrfviewer import load_protocol, load_volume, simulate
from mrfviewer.regions.labels import load_regions
from mrfviewer.results.loading import load_maps
from mrfviewer.study.batch import batch
from mrfviewer.study.subject import Plan
from mrfviewer.study.table import read_study
from mrfviewer.workspace.stored import Workspace

STORED = Path(__file__).with_name("stored")
NAMES = {1: "healthy", 2: "lésion"}
LABELS = np.zeros((12, 12, 1), np.uint8)
LABELS[2:6, 2:10] = 1
LABELS[6:10, 2:10] = 2
LAYERS = "value", "sd", "p05", "p95", "confidence", "ambiguous"


@pytest.fixture(autouse=True)
def _copied(tmp_path):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)


def values(path):
    return np.asarray(nib.load(path).dataobj)


def medians(image):
    return [float(np.median(image[label == LABELS])) for label in NAMES]


def rows(path):
    return list(csv.DictReader(Path(path).read_text("utf-8-sig").splitlines()))


def pooled(printed, parameter):
    """Each region's value in what `pool` prints."""
    return [float(line.split()[1]) for line in printed.splitlines() if line.split()[:1] == [parameter]]


def assert_holds(found, stored):
    """Every stored value is found. A later release may add fields."""
    if isinstance(stored, dict):
        for key, value in stored.items():
            assert_holds(getattr(found, key) if hasattr(found, "model_dump") else found[key], value)
    else:
        assert found == stored


def test_relaxometry_workspace():
    workspace = Workspace.load(Path("relaxometry.mrfw"))
    (scan,) = workspace.requests
    assert scan.exam.main.path.samefile("scans/fisp.nii.gz")
    assert scan.fingerprints.samefile("protocol.toml")
    assert scan.edits == {"T2": "25,200"}
    assert scan.noise == 17
    assert_holds(scan.remedies, {"corrupt_echoes": (3,), "spikes": True, "noisy_maps": False})
    assert workspace.reference == scan.exam.main
    assert workspace.reference_region == 1
    assert workspace.pins == [(3, 4, 0)]
    regions = workspace.regions.regions(LABELS.shape, "fisp")
    assert regions.names == NAMES
    np.testing.assert_array_equal(regions.labels, LABELS)
    view = {
        "layout": "planes",
        "selected": "T2",
        "shown": {"PD": False},
        "cursor": (8, 5, 0),
        "zoom": 1.5,
        "pan": (1, -1, 0),
        "frame": 2,
        "windows": {"T2": (20, 150)},
        "radiological": False,
        "quadruped": True,
        "orientation": "LSA",
        "confidence": "threshold",
        "least_confidence": 0.25,
        "cut_offs": {"T2": 75},
        "above": False,
        "flags": False,
    }
    assert_holds(workspace.view, view)


def test_vascular_workspace():
    (scan,) = Workspace.load(Path("vascular.mrfw")).requests
    assert scan.exam.main.path.samefile("scans/rat_post.nii.gz")
    assert scan.exam.images[0].path.samefile("scans/rat_pre.nii.gz")
    assert scan.exam.images[0].choices.voxel_size_mm == (0.25, 0.25, 1)
    assert scan.edits == {"haematocrit": "0.38"}


@pytest.mark.parametrize(
    ("name", "parameter", "truth"), [("relaxometry", "T1", (800, 1400)), ("vascular", "BVf", (3, 8))]
)
def test_workspaces_are_fitted_again(run, name, parameter, truth):
    printed = run(f"mrfviewer pool {name}.mrfw")
    assert set(NAMES.values()) <= set(printed.splitlines())
    assert pooled(printed, parameter) == pytest.approx(truth, rel=0.1)


def test_scans():
    volume = load_volume("scans/rat_pre.nii.gz")
    np.testing.assert_array_equal(volume.data, values("scans/rat_pre.nii.gz"))
    assert volume.echo_times_ms[[0, -1]] == pytest.approx((3, 109.09))
    assert volume.settings == {"field_T": 4.7, "spin_echo_ms": 60}
    assert volume.simulated


def test_regions():
    regions = load_regions(Path("regions.nii.gz"), load_volume("scans/fisp.nii.gz"))
    assert regions.names == NAMES
    np.testing.assert_array_equal(regions.labels, LABELS)


def test_protocol():
    settings = {
        "sequence": "fisp",
        "flip_deg": tuple(10 + 2.5 * np.arange(24)),
        "tr_ms": (12,),
        "te_ms": (2,),
        "inversion_ms": 20,
        "inversion_efficiency": 0.95,
        "ranges": {"T1": (400, 2500), "T2": (20, 250)},
    }
    assert_holds(load_protocol("protocol.toml"), settings)


def test_the_protocol_still_gives_the_dictionarys_signals():
    with np.load("dictionary.npz") as stored:
        signals = simulate(
            load_protocol("protocol.toml"), dict(zip(stored["names"], stored["parameters"].T, strict=True))
        )
        np.testing.assert_allclose(signals, stored["signals"], atol=1e-4)


@pytest.mark.parametrize("source", ["--dictionary dictionary.npz", "--model model.npz"])
def test_dictionary_and_model(run, source):
    run(f"mrfviewer fit scans/fisp.nii.gz {source} -o again")
    assert medians(values("again/fisp_T1map.nii.gz")) == pytest.approx((0.8, 1.4), rel=0.05)
    assert medians(values("again/fisp_T2map.nii.gz")) == pytest.approx((0.05, 0.1), rel=0.15)
    record = json.loads(Path("again/fisp_T1map.json").read_text("utf-8"))
    assert_holds(record["Protocol"], json.loads(Path("maps/fisp_T1map.json").read_text("utf-8"))["Protocol"])
    assert "model" not in source or record["Components"] == 12


@pytest.mark.parametrize("ending", ["npy", "mat", "cfl", "csv"])
@pytest.mark.parametrize(("kind", "count"), [("lines", 8), ("points", 144)])
def test_cartesian_masks(run, kind, count, ending):
    image = values("scans/head.nii.gz")[..., 0]
    kspace = np.fft.fftshift(np.fft.fft2(np.fft.ifftshift(image), norm="ortho"))
    # With noise in every entry, the result equals the input only where it was sampled.
    kspace += np.random.default_rng(0).normal(0, 5, kspace.shape)
    np.save("kspace.npy", kspace)
    printed = run(f"mrfviewer recon kspace.npy --kspace --kind {kind} --mask masks/{kind}.{ending} -o image.npy")
    result = np.fft.fftshift(np.fft.fft2(np.fft.ifftshift(np.load("image.npy")), norm="ortho"))
    assert f"from {count} of" in printed
    np.testing.assert_array_equal(np.abs(result - kspace) < 0.005, np.load(f"masks/{kind}.npy"))


def test_a_table_of_lines_keeps_its_order(run):
    run("mrfviewer design scans/head.nii.gz --lines 9 --phase-axis 1 --keep masks/lines.csv -o more.csv")
    assert [int(row["index"]) for row in rows("more.csv")[:8]] == [12, 11, 13, 10, 17, 18, 22, 21]


@pytest.mark.parametrize("ending", ["npy", "mat", "cfl", "csv"])
@pytest.mark.parametrize(("kind", "count"), [("radial", 6), ("spiral", 4)])
def test_trajectories(run, kind, count, ending):
    run(f"mrfviewer design scans/head.nii.gz --kind {kind} --count {count} --keep masks/{kind}.{ending} -o same.npy")
    same, stored = np.load("same.npy"), np.load(f"masks/{kind}.npy")
    if kind == "radial":
        np.testing.assert_allclose(same, stored, atol=1e-4)
        return
    # An interleaf keeps its path, along which its samples now lie as gradients can play them.
    for new, old in zip((same[0] + 1j * same[1]).T, (stored[0] + 1j * stored[1]).T, strict=True):
        angles = np.interp(np.abs(old[1:]) ** 0.5, np.abs(new[1:]) ** 0.5, np.unwrap(np.angle(new[1:])))
        np.testing.assert_allclose(np.abs(old[1:]) * np.exp(1j * angles), old[1:], atol=1e-2)
        assert abs(new[-1] - old[-1]) < 1


def assert_whole(maps, prefix, factors):
    """Each layer is its file's values, in the parameter's own unit."""
    assert [each.name for each in maps.parameters] == list(factors)
    for name, factor in factors.items():
        for layer in LAYERS:
            label = "" if layer == "value" else f"desc-{layer}_"
            scale = 1 if layer in ("confidence", "ambiguous") else factor
            np.testing.assert_allclose(maps[name, layer], scale * values(f"{prefix}_{label}{name}map.nii.gz"), 1e-6)
    np.testing.assert_array_equal(maps.misfit, values(f"{prefix}_misfit.nii.gz"))
    np.testing.assert_array_equal(np.isfinite(maps.misfit), LABELS > 0)


def test_relaxometry_maps():
    maps = load_maps(sorted(Path("maps").glob("fisp_*.nii.gz")))
    assert_whole(maps, "maps/fisp", {"T1": 1000, "T2": 1000, "PD": 1})
    assert medians(maps["T1"]) == pytest.approx((800, 1400), rel=0.05)
    assert maps.record.remedies == {"corrupt_echoes": [3]}
    assert "Inversion time 20 ms" in maps.record.settings_line()


def test_vascular_maps():
    maps = load_maps(sorted(Path("maps").glob("rat_post_*.nii.gz")))
    assert_whole(maps, "maps/rat_post", {"BVf": 1, "VSI": 1, "StO2": 1})
    np.testing.assert_array_equal(maps["BVf", "closedform"], values("maps/rat_post_desc-closedform_BVfmap.nii.gz"))
    assert "3.5 ppm (assumed)" in maps.record.settings_line()
    assert "Haematocrit 0.38" in maps.record.settings_line()
    assert "field_T is taken from the protocol, although the sidecar of rat_post.nii.gz says otherwise." in maps.notes


def test_a_report_from_saved_maps(run):
    run("mrfviewer figure maps/rat_post_BVfmap.nii.gz maps/fisp_T1map.nii.gz regions.nii.gz --report -o report.pdf")
    assert Path("report.pdf").read_bytes().startswith(b"%PDF")


def test_study():
    subjects = read_study(Path("study.csv")).subjects
    assert [subject.label for subject in subjects] == ["S01, day 19", "S02"]
    folder = Path("derivatives/sub-S01/ses-19/anat")
    maps = load_maps(sorted(folder.glob("*.nii.gz")))
    assert_whole(maps, folder / "sub-S01_ses-19", {"BVf": 1, "VSI": 1, "StO2": 1})
    assert medians(maps["BVf"]) == pytest.approx((3.02384, 8.00626), rel=1e-5)


def assert_same_statistics():
    exact = "subject", "group", "day", "label", "region", "parameter", "unit", "voxels", "volume_mm3", "fitted_voxels"
    # The model is trained again, and another processor's rounding leads to a slightly different one.
    values = "median", "q1", "q3", "mean", "filtered_median"
    for new, old in zip(rows("derivatives/statistics.csv"), rows(STORED / "derivatives/statistics.csv"), strict=True):
        assert new.keys() >= old.keys()
        assert [new[key] for key in exact] == [old[key] for key in exact]
        assert float(new["flagged_share"]) == pytest.approx(float(old["flagged_share"]), abs=0.005)
        # The pair says next to nothing of StO2, whose cells are now left empty where it says nothing.
        if old["parameter"] == "StO2":
            assert float(new["sd_over_prior_sd"]) > 0.6
            continue
        assert float(old["sd_over_prior_sd"]) < float(new["sd_over_prior_sd"]) < 0.3
        # The changelog gives VSI's factor. The stored model was coarser, and its VSI is up to a tenth off sampling's.
        factor, within = (1.1, 0.11) if old["parameter"] == "VSI" else (1, 0.02)
        assert [float(new[key]) / factor for key in values] == pytest.approx(
            [float(old[key]) for key in values], within
        )
        assert float(new["ratio_to_reference"]) == pytest.approx(float(old["ratio_to_reference"]), within)


def test_batch_runs_again_over_the_study(run):
    before = set(Path("derivatives").rglob("*"))
    Path("derivatives/statistics.csv").unlink()
    assert "0 failed" in run("mrfviewer batch study.csv --reference healthy -o derivatives")
    assert_same_statistics()
    assert set(Path("derivatives").rglob("*")) >= before


def test_batch_runs_again_from_python():
    Path("derivatives/statistics.csv").unlink()
    outcomes = batch(read_study(Path("study.csv")).subjects, Plan(Path("derivatives"), reference="healthy"))
    assert [outcome.error for outcome in outcomes] == ["", ""]
    assert_same_statistics()
