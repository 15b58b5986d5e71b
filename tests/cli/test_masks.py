import json
import shutil
import subprocess

import numpy as np
import pytest

from mrfviewer.io.cfl import read_cfl, write_cfl
from mrfviewer.io.protocols.pulseq_export.settings import ExportSettings
from mrfviewer.kspace.fourier import to_kspace
from mrfviewer.phantom.brain import anatomy_slices
from mrfviewer.sampling.files import load_chosen, save_design
from mrfviewer.sampling.images import with_phase_and_noise
from mrfviewer.sampling.problem import DESIGNERS


@pytest.fixture
def head(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    slices = anatomy_slices(3, 64)
    np.save("head.npy", slices)
    return with_phase_and_noise(slices[0], 0)


def error(image, truth):
    return np.linalg.norm(image - truth) / np.linalg.norm(truth)


def test_design_recon_and_compare(cli, head):
    status, _, notes = cli("design", "head.npy", "--lines", 24, "-o", "mask.npy", "-o", "mask.csv")
    assert status == 0
    assert "simulated" in notes
    mask = np.load("mask.npy")
    assert mask.all(axis=1).sum() == 24
    np.save("raw.npy", to_kspace(head) * mask)
    assert cli("recon", "raw.npy", "--mask", "mask.csv", "-o", "out.npy", "--sd", "sd.npy")[0] == 0
    assert error(np.load("out.npy"), head) < 0.12
    assert np.load("sd.npy").min() > 0
    np.save("other.npy", np.roll(mask, 1, axis=0))
    assert "already undersampled" in cli("recon", "raw.npy", "--mask", "other.npy", "-o", "out.npy")[2]
    scores = json.loads(cli("compare", "head.npy", "--mask", "mask.npy", "--json")[1])
    assert [row["mask"] for row in scores[:2]] == ["mask.npy", "Low-pass"]
    assert scores[0]["l2"] < scores[1]["l2"]
    np.save("poor.npy", np.roll(mask, 20, axis=0))
    assert "wins: poor.npy has" in cli("compare", "head.npy", "--mask", "mask.csv", "poor.npy")[1]


@pytest.mark.parametrize(
    ("kind", "few", "more"), [("lines", 5, 16), ("points", 40, 500), ("radial", 3, 10), ("spiral", 2, 5)]
)
def test_a_design_begins_with_the_one_that_it_keeps(cli, head, tmp_path, kind, few, more):
    candidates = DESIGNERS[kind].kind((64, 64))
    # No design would choose these of its own accord.
    kept = list(range(1, few + 1))
    save_design(tmp_path / "kept.csv", candidates, kept, (), ExportSettings())
    flags = "--kind", kind, "--count", more, "--keep", "kept.csv", "--no-verdict"
    assert cli("design", "head.npy", *flags, "-o", "new.csv")[0] == 0
    chosen = load_chosen(tmp_path / "new.csv", candidates)
    assert chosen[:few] == kept
    assert len(chosen) == more


@pytest.mark.skipif(not shutil.which("bart"), reason="BART is not installed")
def test_bart_accepts_an_exported_mask(cli, head, tmp_path):
    write_cfl(tmp_path / "k.cfl", to_kspace(head)[None])
    write_cfl(tmp_path / "s.cfl", np.ones((1, 64, 64)))
    assert cli("design", "k.cfl", "--lines", 48, "-o", "mask.cfl", "--no-verdict")[0] == 0
    command = ["bart", "pics", "-S", "-R", "T:6:0:0.01", "-p", "mask", "k", "s", "x"]
    subprocess.run(command, check=True, capture_output=True)
    assert error(read_cfl(tmp_path / "x.cfl").squeeze(), head) < 0.2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("design head.npy --lines 65 -o m.npy", "from 1 to 64"),
        ("design head.npy --lines 8 -o m.txt", "must end in"),
        ("design head.npy --lines 8 -o head.npy", "is an input"),
        ("design head.npy --lines 8 --slice 3 -o m.npy", "0 to 2, not 3"),
        ("design none.npy --lines 8 -o m.npy", "no such file"),
        ("design head.npy --lines 8 --keep rows.npy -o m.npy", "16 lines are to be kept, but the budget is only 8"),
        ("design head.npy --lines 20 --phase-axis 1 --keep rows.npy -o m.npy", "not made of whole lines along axis 1"),
        ("design head.npy --lines 20 --keep dots.npy -o m.npy", "dots.npy is not made of whole lines"),
        ("recon head.npy --mask small.npy -o m.npy", "small.npy is 8×8, but k-space is 64×64"),
    ],
)
def test_bad_input_gets_one_message_and_writes_nothing(cli, head, tmp_path, arguments, cause):
    np.save("small.npy", np.ones((8, 8)))
    np.save("rows.npy", np.indices((64, 64))[0] % 4 == 0)
    np.save("dots.npy", np.eye(64))
    status, _, message = cli(*arguments.split())
    assert status == 1
    assert cause in message
    assert not list(tmp_path.glob("m.*"))


def test_an_undersampled_scan_is_refused(cli, data, tmp_path):
    status, _, message = cli("design", data / "kspace/sigpy_brain_8ch_ksp.npy", "--lines", 8, "-o", tmp_path / "m.npy")
    assert status == 1
    assert "already undersampled" in message
