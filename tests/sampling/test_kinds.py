import shutil
import subprocess

import numpy as np
import pypulseq
import pytest

from mrfviewer import InputError, design_mask
from mrfviewer.io.cfl import read_cfl, write_cfl
from mrfviewer.io.protocols.pulseq_export.settings import ExportSettings
from mrfviewer.io.raw.slices import load_slices
from mrfviewer.phantom.brain import anatomy_slices
from mrfviewer.sampling.baselines import BASELINES
from mrfviewer.sampling.candidates import Interleaves, Lines, Points, Spokes
from mrfviewer.sampling.comparison import Comparison
from mrfviewer.sampling.conditions import AS_GIVEN
from mrfviewer.sampling.files import load_design, save_design
from mrfviewer.sampling.images import with_phase_and_noise
from mrfviewer.sampling.problem import DESIGNERS

SHAPE = (32, 24)
SCAN = with_phase_and_noise(anatomy_slices(1, 48)[0], 0)


def test_a_multi_coil_design_beats_the_best_hand_made_masks(data):
    scan = load_slices(data / "kspace/espirit_full.cfl").image(0)
    comparison = Comparison([scan])
    own = comparison.score("", [design_mask([scan], 30, 1, scanner=AS_GIVEN)]).mean.l2
    for name in ("Regular + calibration", "Variable density"):
        assert own <= 0.95 * comparison.baseline(name, 30, Lines(scan.shape[1:], 1)).mean.l2


@pytest.mark.parametrize(("kind", "count"), [("points", 400), ("radial", 12), ("spiral", 6)])
def test_a_design_keeps_its_start_and_is_no_worse_than_its_baselines(kind, count):
    designer, comparison = DESIGNERS[kind]([SCAN], 0, AS_GIVEN), Comparison([SCAN], seeds=1)
    kept = designer.design(count, [5, 300])
    assert kept[:2] == [5, 300]
    assert len(set(kept)) == len(set(designer.extend(kept[:-1], count))) == count
    assert np.flatnonzero(np.isnan(designer.gains(kept))).tolist() == sorted(kept)
    candidates = designer.candidates
    own = comparison.score("", [candidates.pattern(designer.design(count))]).mean.l2
    assert all(own <= 1.01 * comparison.baseline(name, count, candidates).mean.l2 for name in candidates.baselines)


def test_a_spiral_design_gains_on_unseen_images():
    training, *unseen = (with_phase_and_noise(image, seed) for seed, image in enumerate(anatomy_slices(13, 64)))
    designer, comparison = DESIGNERS["spiral"]([training], 0, AS_GIVEN), Comparison(unseen)
    own = comparison.score("", [designer.candidates.pattern(designer.design(8))]).mean.l2
    uniform, golden = (comparison.baseline(name, 8, designer.candidates).mean.l2 for name in Interleaves.baselines)
    assert own < uniform
    assert own <= 1.01 * golden


@pytest.mark.parametrize("name", Points.baselines)
def test_point_baselines_spend_the_same_budget(name):
    assert [Points(SHAPE).baseline(name, count).sum() for count in (1, 96, 700, 768)] == [1, 96, 700, 768]


def test_the_regular_baseline_has_a_grid_and_a_full_centre():
    lines = BASELINES["Regular + calibration"].mask((256, 8), 72)[:, 0]
    assert lines[116:140].all()
    assert len(set(np.diff(np.flatnonzero(lines[:100])))) == 1


@pytest.mark.parametrize("suffix", [".npy", ".mat", ".cfl", ".csv"])
@pytest.mark.parametrize("kind", [Points, Spokes, Interleaves])
def test_a_design_comes_back_from_its_file(tmp_path, kind, suffix):
    save_design(path := tmp_path / f"design{suffix}", kind(SHAPE), [700, 3, 412], (), ExportSettings())
    chosen = load_design(path, kind(SHAPE)).chosen
    assert chosen == [700, 3, 412] or (kind is Points and suffix != ".csv" and sorted(chosen) == [3, 412, 700])
    if kind is not Points or suffix == ".csv":
        with pytest.raises(InputError, match="design"):
            load_design(path, Lines(SHAPE))


@pytest.mark.skipif(not shutil.which("bart"), reason="BART is not installed")
@pytest.mark.parametrize("kind", [Spokes, Interleaves])
def test_bart_samples_an_exported_trajectory_as_we_do(tmp_path, kind):
    image = SCAN[:, 4:44]
    save_design(tmp_path / "t.cfl", kind(image.shape), [0, 100, 500], (), ExportSettings())
    write_cfl(tmp_path / "x.cfl", image)
    subprocess.run(["bart", "nufft", "t", "x", "k"], cwd=tmp_path, check=True, capture_output=True)
    theirs, ours = read_cfl(tmp_path / "k.cfl").squeeze().T, kind(image.shape).pattern([0, 100, 500]).forward(image)
    assert abs(np.vdot(theirs, ours)) > 0.999 * np.linalg.norm(theirs) * np.linalg.norm(ours)


@pytest.mark.parametrize(
    ("candidates", "chosen", "axes", "expected"),
    [
        (Lines(SHAPE, 0), [16, 0, 31], [1, 2], [(-16, 0), (0, 0), (15, 0)]),
        (Lines(SHAPE, 1), [12, 23], [0, 2], [(0, 0), (11, 0)]),
        (Points(SHAPE), [0, 16 * 24 + 12, 767], [1, 2], [(-16, -12), (0, 0), (15, 11)]),
    ],
)
def test_a_sequence_passes_the_timing_check_and_reads_the_mask(tmp_path, candidates, chosen, axes, expected):
    save_design(tmp_path / "gre.seq", candidates, chosen, (), ExportSettings(0.8, 20))
    sequence = pypulseq.Sequence()
    sequence.read(str(tmp_path / "gre.seq"))
    assert sequence.check_timing()[0]
    k, _, excitations, *_ = sequence.calculate_kspace()
    k = (k.T * sequence.get_definition("FOV")).reshape(len(chosen), -1, 3)
    np.testing.assert_allclose(k[:, 0, axes], expected, atol=0.02)
    np.testing.assert_allclose(k[0, :, 1 - axes[0]], np.arange(k.shape[1]) - k.shape[1] // 2, atol=0.02)
    np.testing.assert_allclose(np.diff(excitations), 0.02)
    with pytest.raises(InputError, match="TR must be"):
        save_design(tmp_path / "gre.seq", candidates, chosen, (), ExportSettings(tr_ms=1))


@pytest.mark.parametrize("kind", ["points", "radial", "spiral"])
def test_the_commands_take_each_kind_with_coils(cli, tmp_path, monkeypatch, kind):
    monkeypatch.chdir(tmp_path)
    np.save("scan.npy", SCAN * np.array([np.linspace(0, 1, 48), np.linspace(1, 0, 48)])[:, None])
    common, count = ("scan.npy", "--coils", "--kind", kind), 600 if kind == "points" else 20
    assert cli("design", *common, "--count", count, "-o", "design.cfl", "--no-verdict")[0] == 0
    assert cli("recon", *common, "--mask", "design.cfl", "-o", "image.npy")[0] == 0
    truth = np.linalg.norm(np.load("scan.npy"), axis=0)
    assert np.linalg.norm(abs(np.load("image.npy")) - truth) < 0.2 * np.linalg.norm(truth)
    assert f"{count} of " in cli("compare", *common, "--mask", "design.cfl", "--no-verdict")[1]
