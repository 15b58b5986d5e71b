"""An acquired slice of cyclic bSSFP fingerprinting, fitted from its protocol."""

import nibabel as nib
import numpy as np
import pytest
from scipy.ndimage import binary_erosion

PROTOCOL = """sequence = "bssfp"
flip_deg = {{ file = '{folder}/control_MT_v3p2_TR3p5ms_discretized.mat', column = "alpha", unit = "rad" }}
tr_ms = 3.5
te_ms = 1.75
crushed_pulses = [1]
periodic = true
slice_profile = [1]

[ranges]
B1 = [0.6, 1.4]
df = [-100, 100]
"""


def test_white_matter_has_the_values_of_an_outside_dictionary(cli, data, tmp_path):
    folder = data / "relaxometry/nyu_brain"
    (tmp_path / "cyclic.toml").write_text(PROTOCOL.format(folder=folder.absolute()))
    reading = "--variable", "x", "--axes", "xyt", "--coefficients", "halves", "--basis", folder / "basis13.npy"
    status, _, _ = cli(
        "fit", folder / "invivo_test_slice.mat", *reading, "--protocol", tmp_path / "cyclic.toml", "-o", tmp_path
    )
    assert status == 0
    t1, t2 = (
        1000 * nib.load(tmp_path / f"invivo_test_slice_{name}map.nii.gz").get_fdata()[..., 0] for name in ("T1", "T2")
    )
    # The reference comes with no outline. This takes the half of the slice with the shorter T1, less its edge.
    white_matter = binary_erosion(t1 < np.nanmedian(t1))
    medians_ms = np.median(t1[white_matter]), np.median(t2[white_matter])
    print(medians_ms)
    assert medians_ms == pytest.approx((1586, 63), rel=0.05)
