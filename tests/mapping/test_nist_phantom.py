"""The ISMRM/NIST phantom, from folders as two vendors' scanners wrote them."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter, map_coordinates

from mrfviewer.io.volumes import load_volume

# The ring of ten spheres, then the four inside it.
T1_MS = [2033, 1489, 1012, 730.8, 514.1, 367.9, 260.1, 184.6, 132.7, 92.7, 65.4, 46.32, 32.45, 22.859]
T2_3T_MS = [1465, 1076, 717.9, 510.1, 359.6, 255.5, 180.8, 127.3, 90.3, 64.3, 45.7, 31.86, 22.38, 15.83]
T2_1_5T_MS = [939.4, 594.3, 416.5, 267.0, 184.9, 140.6, 91.76, 64.84, 45.28, 30.62, 19.76, 15.99, 10.47, 8.15]
RING_MM = 50
INNER_MM = 20 * np.sqrt(2)
SAMPLED_MM = 4


def spheres(times_ms, voxel_mm):
    """Masks, model-labelled. The ring is put where the times are shortest, and each group is sorted by its times."""
    # Points are complex numbers, in mm.
    x, y = np.indices(times_ms.shape) * voxel_mm
    points = x + 1j * y
    shortness = gaussian_filter(np.nan_to_num(np.log(2500 / times_ms)).clip(0, 2), 3 / voxel_mm)
    centres = points[abs(points - points[np.isfinite(times_ms)].mean()) < 15]
    turns = np.exp(1j * np.radians(np.arange(36)[:, None] + 36 * np.arange(10)))
    rings = (centres[:, None, None] + RING_MM * turns).reshape(-1, 10)
    ring = rings[map_coordinates(shortness, [rings.real / voxel_mm, rings.imag / voxel_mm], order=1).sum(1).argmax()]

    def mask(place):
        return abs(points - place) < SAMPLED_MM

    def falling(places):
        return sorted(places, key=lambda place: -np.nanmedian(times_ms[mask(place)]))

    outer = falling(ring)
    corners = (outer[0] - ring.mean()) * INNER_MM / RING_MM * np.exp(1j * np.radians([45, 135, 225, 315]))
    return [mask(place) for place in (*outer, *falling(ring.mean() + corners))]


@pytest.fixture
def measured(data, cli, tmp_path):
    """Fits a folder with no flags. Gives the median error and the coverage over the spheres within a range."""

    def measure(folder, name, references_ms, low_ms, high_ms):
        status, printed, errors = cli("fit", data / "relaxometry/nist" / folder, "-o", tmp_path)
        assert status == 0 and "Warning" not in printed + errors, errors
        file = next(file for file in tmp_path.glob(f"*_{name}map.nii.gz") if "desc-" not in file.name)
        value, low, high = (
            1000 * load_volume(file.with_name(file.name.replace(f"_{name}map", f"{layer}_{name}map"))).data[..., 0]
            for layer in ("", "_desc-p05", "_desc-p95")
        )
        masks = spheres(value, load_volume(file).spacing_mm[0])
        chosen = [(mask, ms) for mask, ms in zip(masks, references_ms, strict=True) if low_ms <= ms <= high_ms]
        misses = np.array([np.nanmedian(value[mask]) / ms - 1 for mask, ms in chosen])
        coverage = np.mean([np.mean((low[mask] <= ms) & (ms <= high[mask])) for mask, ms in chosen])
        print(f"{folder}: error {np.median(abs(misses)):.1%}, coverage {coverage:.0%}; {np.round(100 * misses, 1)}")
        return np.median(abs(misses)), coverage

    return measure


@pytest.mark.parametrize("vendor", ["ge", "philips"])
def test_t1(measured, vendor):
    error, _ = measured(f"t1_{vendor}_1.5T_plate5", "T1", T1_MS, 60, 1500)
    assert error <= 0.05


def test_t2_at_3_tesla(measured):
    error, coverage = measured("t2_philips_3T_plate5", "T2", T2_3T_MS, 20, 400)
    assert error <= 0.04
    assert coverage >= 0.75


def test_t2_at_1_5_tesla(measured):
    """An exponential is 31 % off. Part of what is left belongs to the references."""
    error, _ = measured("t2_ge_1.5T_plate4", "T2", T2_1_5T_MS, 20, 400)
    assert error <= 0.17
