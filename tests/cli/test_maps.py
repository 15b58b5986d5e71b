import json
import re
import subprocess
import sys

import nibabel as nib
import numpy as np
import pytest
from PyQt6.QtGui import QImage

from mrfviewer.core import qt_libraries
from mrfviewer.core.errors import InputError
from mrfviewer.io.volumes import load_volume


def test_the_demo_is_fitted_to_bids_files_and_drawn(cli, qapp, tmp_path):
    demo, maps = tmp_path / "demo", tmp_path / "maps"
    assert cli("demo", "-o", demo)[0] == 0
    assert cli("fit", demo / "demo_post.nii.gz", "--pre", demo / "demo_pre.nii.gz", "-o", maps)[0] == 0
    assert cli("fit", demo / "demo_fisp.nii.gz", "--protocol", demo / "demo_fisp.toml", "-o", maps)[0] == 0
    for name, unit in {"BVf": "%", "VSI": "µm", "StO2": "%", "T1": "s", "T2": "s"}.items():
        stem = "demo_fisp" if unit == "s" else "demo_post"
        for label in ("", "desc-sd_", "desc-p05_", "desc-p95_"):
            image = nib.load(maps / f"{stem}_{label}{name}map.nii.gz")
            assert image.get_data_dtype() == np.float32 and np.isnan(image.dataobj[0, 0, 0])
            assert np.allclose(image.affine, nib.load(demo / f"{stem}.nii.gz").affine)
            assert json.loads((maps / f"{stem}_{label}{name}map.json").read_bytes())["Units"] == unit
        fitted = load_volume(maps / f"{stem}_{name}map.nii.gz").data
        truth = load_volume(demo / f"demo_desc-true_{name}map.nii.gz").data
        assert np.nanmedian(fitted[truth > 0] / truth[truth > 0]) == pytest.approx(1, abs=0.25)
    assert (maps / "demo_post_misfit.nii.gz").exists() and (maps / "demo_post_desc-closedform_BVfmap.nii.gz").exists()
    assert cli("figure", maps / "demo_post_BVfmap.nii.gz", "--slice", 2, "-o", tmp_path / "a.png")[0] == 0
    assert QImage(str(tmp_path / "a.png")).width() == 2200


def test_simulate_train_and_fit(cli, decay, tmp_path):
    dictionary, model = tmp_path / "dictionary.npz", tmp_path / "model.npz"
    assert cli("simulate", decay.with_name("Doe_Jane.toml"), "--count", 2048, "-o", dictionary)[0] == 0
    with np.load(dictionary) as stored:
        assert stored["signals"].shape == (2048, 12) and (*stored["names"], *stored["units"]) == ("T2", "ms")
    assert cli("train", dictionary, "--components", 20, "-o", model)[0] == 0
    for source in (("--model", model), ("--dictionary", dictionary, "--method", "match")):
        assert cli("fit", decay, *source, "-o", tmp_path)[0] == 0
        assert np.median(load_volume(tmp_path / "Doe_Jane_T2map.nii.gz").data[:12]) == pytest.approx(0.05, rel=0.03)
    assert "is an input" in cli("train", dictionary, "-o", dictionary)[2]


def test_bad_input_gets_one_line(cli, bad_pair, tmp_path):
    post, pre, cause = bad_pair
    status, _, error = cli("fit", post, "--pre", pre, "-o", tmp_path / "maps")
    assert (
        status == 1
        and re.search(f"Error: .*bad_(post|pre).*({cause}).*\n$", error)
        and not (tmp_path / "maps").exists()
    )


def test_bad_options_are_refused_before_anything_is_written(cli, qapp, decay, tmp_path):
    protocol = decay.with_name("Doe_Jane.toml")
    for arguments, cause in (
        (("fit", decay, "--protocol", protocol, "--dicom"), "needs a DICOM series"),
        (("fit", decay, "--protocol", protocol, "--set", "T2"), "KEY=VALUE"),
        (("figure", decay, "--show", "BVf"), "no BVf to show"),
        (("figure", decay, "--slice", 9), "no slice 9"),
    ):
        status, _, error = cli(*arguments, "-o", tmp_path / "out.png")
        assert status == 1 and cause in error and not (tmp_path / "out.png").exists()


def test_help_and_info_import_neither_qt_nor_numba(decay):
    code = (
        "import sys; from mrfviewer.__main__ import main\n"
        "assert main(['--help']) == main(['fit', '--help']) == main(['info', sys.argv[1]]) == 0\n"
        "assert not {'PyQt6', 'numba'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code, decay], capture_output=True).returncode == 0


@pytest.mark.skipif(sys.platform != "linux", reason="X11 only")
def test_a_missing_library_or_screen_is_explained(cli, monkeypatch):
    monkeypatch.setenv("QT_QPA_PLATFORM", "xcb")
    monkeypatch.setenv("DISPLAY", "")
    assert "no screen" in cli()[2]
    monkeypatch.setenv("DISPLAY", "unused")
    monkeypatch.setattr(qt_libraries, "X11_LIBRARIES", ("libxcb-cursor.so.77",))
    status, _, error = cli()
    assert status == 1 and "apt install libxcb-cursor77" in error
    with pytest.raises(InputError, match="apt install libegl1"), qt_libraries.explaining_missing_libraries():
        raise ImportError("libEGL.so.1: cannot open shared object file")
