import json
import shutil
import subprocess
from dataclasses import asdict

import numpy as np
import pytest
from scipy import ndimage

from mrfviewer import InputError, Scanner, design_mask, reconstruct
from mrfviewer.core import progress
from mrfviewer.core.errors import Cancelled
from mrfviewer.io.cfl import read_cfl, write_cfl
from mrfviewer.kspace.fourier import to_image, to_kspace
from mrfviewer.kspace.lines import line_mask
from mrfviewer.kspace.plain import reconstruct_plainly
from mrfviewer.phantom.brain import anatomy_slices
from mrfviewer.sampling.baselines import BASELINES
from mrfviewer.sampling.candidates import Lines
from mrfviewer.sampling.comparison import errors
from mrfviewer.sampling.conditions import AS_GIVEN, Condition, Trial
from mrfviewer.sampling.design.lines import LineDesigner
from mrfviewer.sampling.design.points import PointDesigner
from mrfviewer.sampling.images import with_phase_and_noise
from mrfviewer.sampling.phases import as_gradient_echo
from mrfviewer.sampling.verdict import Jury, lesion_kept

HEAD = anatomy_slices(1, 64)[0]
SCAN = with_phase_and_noise(HEAD, 0)
COILS = SCAN * np.array([np.linspace(0, 1, 64), np.linspace(1, 0, 64)])[:, None]


@pytest.fixture(scope="module")
def coronal(data):
    return np.load(data / "kspace/dipy_t1_coronal_slice.npy")


@pytest.fixture(scope="module")
def default_mask(coronal):
    return design_mask([coronal[:, ::-1]], 64, 1)


def test_the_default_design_beats_variable_density_under_smooth_and_rough_phases(coronal, default_mask):
    smooth = with_phase_and_noise(coronal, 7)
    field = ndimage.gaussian_filter(np.random.default_rng(7).normal(size=coronal.shape), 4)
    rivals = [BASELINES["Variable density"].mask(coronal.shape, 64, 1, seed) for seed in (5, 6, 7)]
    for image in (smooth, smooth * np.exp(0.4j * field / field.std())):
        own, *others = (errors(reconstruct(to_kspace(image), mask), image).l2 for mask in (default_mask, *rivals))
        assert own <= np.mean(others)
    assert default_mask[:, 116:140].all()


@pytest.mark.skipif(not shutil.which("bart"), reason="BART is not installed")
def test_the_plain_reconstruction_errs_as_bart_does_where_ours_does_not(tmp_path):
    image = with_phase_and_noise(anatomy_slices(1, 128)[0], 0)
    mask = BASELINES["Partial Fourier 1:7"].mask(image.shape, 48)
    kspace = to_kspace(image) * mask
    for name, array in {"k": kspace, "p": mask, "s": np.ones(mask.shape)}.items():
        write_cfl(tmp_path / f"{name}.cfl", array)
    command = "bart pics -S -i 100 -R W:3:0:0.003 -p p k s x"
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    theirs = errors(read_cfl(tmp_path / "x.cfl").squeeze(), image).l2
    assert errors(reconstruct_plainly(kspace, mask), image).l2 == pytest.approx(theirs, rel=0.15)
    assert errors(reconstruct(kspace, mask), image).l2 < 0.8 * theirs


@pytest.mark.parametrize(
    ("image", "phase"),
    [(HEAD, "unknown"), (to_image(1j * to_kspace(HEAD).astype(np.complex64)), "unknown"), (SCAN, "raw")],
)
def test_only_images_with_a_phase_of_their_own_are_taken_at_their_word(image, phase):
    assert LineDesigner([image]).scanner == Scanner(phase, "any")


def test_coils_and_points_keep_a_calibration_block():
    assert design_mask([COILS], 40)[20:44].all()
    designer = PointDesigner([SCAN])
    assert designer.candidates.pattern(designer.design(1200))[20:44, 20:44].all()


def test_fat_cancels_water_out_of_phase_and_not_in_phase():
    in_phase_ms = 1000 / (3.4 * 42.577 * 3)
    np.testing.assert_allclose(abs(as_gradient_echo(SCAN, 3, in_phase_ms, 0)), abs(SCAN), rtol=1e-3)
    kept = abs(as_gradient_echo(SCAN, 3, in_phase_ms / 2, 0) / SCAN)
    assert kept.min() < 0.2
    assert kept[24:40, 24:40].min() > 0.99


def test_a_lesion_keeps_all_of_its_contrast_in_a_full_scan_and_little_in_a_blurred_one():
    trial = Trial(SCAN, Condition("raw", "plain"), AS_GIVEN, 0)
    assert lesion_kept(trial, np.ones(SCAN.shape, bool)) == pytest.approx(100, abs=0.1)
    assert lesion_kept(trial, line_mask(range(29, 35), SCAN.shape)) < 60


def test_the_verdict_tells_where_a_one_sided_mask_fails():
    lines = Lines(SCAN.shape)
    verdict = Jury([SCAN], True, Scanner("smooth", "mrfviewer")).verdict(lines.pattern(range(30, 54)), 24, lines)
    chosen, *others = verdict.rows
    assert (chosen.phase, chosen.intended) == ("Smooth", True)
    assert not any(row.intended for row in others)
    assert min(row.nrmse for row in others) > chosen.nrmse
    assert "worst case" in verdict.sentences()[1][0]
    assert verdict.central_lines == 5


def test_a_design_can_be_cancelled_inside_its_first_reconstruction(monkeypatch):
    designer = LineDesigner([COILS])
    monkeypatch.setattr(progress, "_REPEAT_S", -1)
    fractions = []

    def cancel_soon(stage, fraction):
        fractions.append(fraction)
        if len(fractions) > 10:
            raise Cancelled

    with pytest.raises(Cancelled):
        designer.design(24, progress=cancel_soon)
    assert not any(fractions)


def test_a_scanner_survives_json():
    scanner = Scanner("gradient-echo", "mrfviewer", 7, 4.5)
    assert Scanner(**json.loads(json.dumps(asdict(scanner)))) == scanner


@pytest.mark.parametrize("bad", [{"phase": []}, {"reconstruction": "bart"}, {"te_ms": np.nan}, {"field_t": "3"}])
def test_an_impossible_scanner_is_refused(bad):
    with pytest.raises(InputError, match="must be"):
        Scanner(**bad)


def test_the_commands_design_for_a_scanner_and_give_the_verdict(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("head.npy", HEAD[::2, ::2])
    status, _, notes = cli("design", "head.npy", "--lines", 12, "--field-t", 7, "-o", "mask.npy")
    assert status == 0
    assert "Designing for a gradient echo at 7 T" in notes
    assert "a small lesion keeps" in notes
    own, *_ = json.loads(cli("compare", "head.npy", "--mask", "mask.npy", "--json")[1])
    assert [case["intended"] for case in own["cases"]] == [True] * 6
    assert "no phase of their own" in cli("design", "head.npy", "--lines", 12, "--phase", "raw", "-o", "mask.npy")[2]
