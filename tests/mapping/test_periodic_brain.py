"""An acquired slice of cyclic bSSFP fingerprinting, fitted from its protocol."""

import nibabel as nib
import numpy as np
import pytest

PROTOCOL = """sequence = "bssfp"
flip_deg = {{ file = '{folder}/control_MT_v3p2_TR3p5ms_discretized.mat', column = "alpha", unit = "rad" }}
tr_ms = 3.5
te_ms = 1.75
crushed_pulses = [1]
periodic = true
slice_profile = [1]

[ranges]
B1 = [0.6, 1.4]
"""
# Frontal and posterior white matter on both sides, as rows and columns. The boxes are model-labelled.
WHITE_MATTER = [np.s_[58:66, 55:72], np.s_[100:112, 55:70], np.s_[50:56, 135:155], np.s_[118:123, 135:165]]


def test_white_matter_has_the_values_of_an_outside_dictionary(cli, data, tmp_path):
    folder = data / "relaxometry/nyu_brain"
    (tmp_path / "cyclic.toml").write_text(PROTOCOL.format(folder=folder.absolute()))
    reading = "--variable", "x", "--axes", "xyt", "--coefficients", "halves", "--basis", folder / "basis13.npy"
    status, _, _ = cli(
        "fit", folder / "invivo_test_slice.mat", *reading, "--protocol", tmp_path / "cyclic.toml", "-o", tmp_path
    )
    assert status == 0
    for name, expected_ms in [("T1", 1586), ("T2", 63)]:
        seconds = nib.load(tmp_path / f"invivo_test_slice_{name}map.nii.gz").get_fdata()
        median_ms = 1000 * np.nanmedian(np.concatenate([seconds[box].ravel() for box in WHITE_MATTER]))
        print(name, median_ms)
        assert median_ms == pytest.approx(expected_ms, rel=0.05)
