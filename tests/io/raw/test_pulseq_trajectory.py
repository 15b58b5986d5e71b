import numpy as np
import pypulseq as pp
import pytest

from mrfviewer.io.choices import Choices
from mrfviewer.io.protocols.pulseq_trajectory import read_pulseq_trajectory
from mrfviewer.io.raw.scans import load_raw
from mrfviewer.mapping.library import Library
from mrfviewer.mapping.request import Request, exam_at

SPOKES = 6


@pytest.fixture(scope="module", params=["gradient echo", "spin echo"])
def radial(request, tmp_path_factory):
    """The file of a radial train after two readouts of noise, and pypulseq's own k (spokes, points, 3) for it."""
    sequence = pp.Sequence()
    sequence.set_definition("FOV", [0.2, 0.2, 0.004])
    rf, select, rewind = pp.make_sinc_pulse(0.3, duration=1e-3, slice_thickness=4e-3, return_gz=True, use="excitation")
    read = pp.make_trapezoid("x", flat_area=16 / 0.2, flat_time=1.6e-3)
    adc = pp.make_adc(32, duration=read.flat_time, delay=read.rise_time)
    refocused = request.param == "spin echo"
    prephase = pp.make_trapezoid("x", area=read.area / 2 * (1 if refocused else -1), duration=1e-3)
    for _ in range(2):
        sequence.add_block(adc, pp.make_delay(2e-3))
    for angle in np.arange(SPOKES) * np.pi / SPOKES:
        sequence.add_block(rf, select)
        sequence.add_block(*pp.rotate(prephase, rewind, angle=angle, axis="z"))
        if refocused:
            sequence.add_block(pp.make_block_pulse(np.pi, duration=1e-3, use="refocusing"))
        sequence.add_block(*pp.rotate(read, adc, angle=angle, axis="z"))
    path = tmp_path_factory.mktemp("pulseq") / "radial.seq"
    sequence.write(str(path))
    return path, sequence.calculate_kspace()[0].T.reshape(-1, 32, 3)[2:]


def test_the_path_is_pypulseqs(radial):
    path, expected = radial
    found = read_pulseq_trajectory(path)
    np.testing.assert_allclose(found.k_per_m[found.played], expected, atol=0.01)
    assert (found.unexcited, found.fov_mm) == (2, (200, 200, 4))


@pytest.mark.parametrize("suffix", [".h5", ".npy"])
def test_a_scan_takes_its_trajectory_field_of_view_and_noise_from_it(radial, tmp_path, write_ismrmrd, suffix):
    sequence, expected = radial
    samples = np.random.default_rng(0).normal(size=(2 + SPOKES, 3, 32, 2)).view(complex)[..., 0]
    path = tmp_path / f"scan{suffix}"
    if suffix == ".h5":
        write_ismrmrd(path, [{"data": each} for each in samples], ((64, 64, 1), (500, 500, 10)))
    else:
        np.save(path, samples)
    scan = load_raw(path, Choices(trajectory=sequence), SPOKES)
    raw = scan.read_slice(0)
    np.testing.assert_allclose(scan.header.spacing_mm, [12.5, 12.5, 4])
    np.testing.assert_allclose(raw.trajectories[raw.arms], expected[..., :2] * 0.2, atol=0.01)
    np.testing.assert_allclose(raw.samples, samples[2:], rtol=1e-5)
    assert scan.noise.shape == (3, 64)
    assert np.diff(raw.times_ms) == pytest.approx(0.05)


def test_a_scanners_spirals_fill_their_matrix(data):
    found = read_pulseq_trajectory(data / "relaxometry" / "schedules" / "openmrf_test_mrf.seq")
    assert (len(found.k_per_m), len(found.played), found.unexcited) == (48, 1000, 100)
    assert np.abs(found.k_per_m[..., :2]).max() * 0.256 == pytest.approx(128, rel=0.02)


@pytest.mark.parametrize("radial", ["gradient echo"], indirect=True)
def test_the_protocols_own_sequence_gives_a_missing_trajectory(radial, tmp_path, write_ismrmrd):
    (tmp_path / "scan.toml").write_text(f'sequence = "fisp"\nschedule = "{radial[0].as_posix()}"\n')
    path = write_ismrmrd(tmp_path / "scan.h5", [{"data": np.ones((1, 32))}] * SPOKES, ((64, 64, 1), (500, 500, 10)))
    request = Request(exam_at(path, None, Choices()), fingerprints=tmp_path / "scan.toml")
    scan = Library().case(request).series
    assert (scan.grid, scan.frame_count) == ((16, 16, 1), SPOKES)
