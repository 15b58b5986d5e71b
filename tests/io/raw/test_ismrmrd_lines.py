import numpy as np
import pytest

from mrfviewer import InputError
from mrfviewer.io.choices import Choices, Question
from mrfviewer.io.raw.scans import load_raw
from mrfviewer.io.raw.slices import load_slices

# Coils, then 16 points along the readout, 12 lines and 4 partitions.
IMAGE = np.random.default_rng(0).normal(size=(2, 16, 12, 4, 2)).view(complex)[..., 0]
SPACE = (16, 12, 1), (160, 240, 5)
SLAB = (16, 12, 4), (160, 240, 12)
AXIAL = {"read_dir": (1, 0, 0), "phase_dir": (0, 1, 0), "slice_dir": (0, 0, 1)}
SEPARATE = "<parallelImaging><calibrationMode>separate</calibrationMode></parallelImaging>"


def fft(values, *axes):
    return np.fft.fftshift(np.fft.fftn(np.fft.ifftshift(values, axes), axes=axes, norm="ortho"), axes)


KSPACE = fft(IMAGE[..., 0], 1, 2)


def lines(kspace=KSPACE, chosen=range(12), **fields):
    return [
        {"data": kspace[..., line], "line": line, "center_sample": kspace.shape[1] // 2} | fields for line in chosen
    ]


def filled(raw, frame=0, size=12):
    kspace = np.zeros((*raw.samples.shape[1:], size), complex)
    kspace[..., raw.lines[raw.frames == frame]] = np.moveaxis(raw.samples[raw.frames == frame], 0, -1)
    return kspace


def texts(scan):
    return " ".join(note.text for note in scan.notes)


def test_a_point_lies_where_the_patient_has_it(tmp_path, write_ismrmrd):
    """The samples come from the signal equation in the patient's frame, for oblique slices excited out of order."""
    from scipy.spatial.transform import Rotation

    read, phase, normal = Rotation.from_euler("xyz", [20, 35, -60], degrees=True).as_matrix().T * [[1], [-1], [1]]
    centre = np.array([12.0, -30, 44])
    point_lps = centre + 30 * read - 40 * phase + 6 * normal
    readouts = []
    for counter, height in enumerate([-6, 6, 0]):
        position = centre + height * normal
        k = np.add.outer(np.arange(-8, 8) / 160 * (read @ (point_lps - position)), np.arange(-6, 6) / 240 * -40)
        geometry = {"position": tuple(position), "read_dir": tuple(read), "phase_dir": tuple(phase)}
        readouts += lines(
            np.exp(-2j * np.pi * k)[None] * (height == 6), slice=counter, slice_dir=tuple(normal), **geometry
        )
    scan = load_raw(write_ismrmrd(tmp_path / "scan.h5", readouts, *[SPACE]))
    images = np.stack([np.abs(np.fft.fftshift(np.fft.ifft2(filled(scan.read_slice(z))[0]))) for z in range(3)], -1)
    voxel = np.unravel_index(images.argmax(), images.shape)
    assert scan.header.side_known
    np.testing.assert_allclose((scan.affine @ [*voxel, 1])[:3], point_lps * [-1, -1, 1], atol=1e-3)


def test_without_directions_the_side_is_unknown(tmp_path, write_ismrmrd):
    scan = load_raw(write_ismrmrd(tmp_path / "scan.h5", lines(), SPACE))
    assert not scan.header.side_known
    np.testing.assert_allclose(scan.header.spacing_mm, [10, 20, 5])


def test_uneven_slices_are_asked_about(tmp_path, write_ismrmrd):
    readouts = [each for z in (0, 1, 4) for each in lines(z * KSPACE, slice=z, position=(0, 0, 5 * z), **AXIAL)]
    path = write_ismrmrd(tmp_path / "scan.h5", readouts, SPACE)
    with pytest.raises(Question, match="evenly spaced"):
        load_raw(path)
    last = load_raw(path, Choices(series="slice:3"))
    assert last.affine[2, 3] == 20
    np.testing.assert_allclose(filled(last.read_slice(0)), 4 * KSPACE, atol=1e-5)
    assert not load_raw(path, Choices(series="slice:all")).header.side_known


def test_oversampling_and_discarded_samples_go(tmp_path, write_ismrmrd):
    wide = fft(np.pad(IMAGE[..., 0], [(0, 0), (8, 8), (0, 0)], constant_values=9), 1, 2)
    stored = np.pad(wide, [(0, 0), (3, 2), (0, 0)], constant_values=99)
    readouts = lines(stored, discard_pre=3, discard_post=2, center_sample=19, sample_time_us=5)
    raw = load_raw(write_ismrmrd(tmp_path / "scan.h5", readouts, ((32, 12, 1), (320, 240, 5)), SPACE)).read_slice(0)
    np.testing.assert_allclose(filled(raw), KSPACE, atol=1e-4)
    np.testing.assert_allclose(raw.times_ms[[8, 9]], [0, 0.01])


def test_partial_fourier_along_both_axes_keeps_its_centre(tmp_path, write_ismrmrd):
    readouts = lines(KSPACE[:, 4:, 3:], range(9), center_sample=4)
    path = write_ismrmrd(tmp_path / "scan.h5", readouts, SPACE, limits={"kspace_encoding_step_1": (8, 3)})
    raw = load_raw(path).read_slice(0)
    np.testing.assert_allclose(filled(raw)[:, 4:, 3:], KSPACE[:, 4:, 3:], atol=1e-5)
    assert raw.measured_points.tolist() == [False] * 4 + [True] * 12
    assert sorted(raw.lines) == list(range(3, 12))


def test_more_lines_than_the_matrix_make_finer_pixels(tmp_path, write_ismrmrd):
    limits = {"kspace_encoding_step_1": (11, 6)}
    path = write_ismrmrd(tmp_path / "scan.h5", lines(), ((16, 10, 1), SPACE[1]), limits=limits)
    assert load_raw(path).header.spacing_mm[1] == 20
    np.testing.assert_allclose(load_slices(path).image(0), IMAGE[..., 0].swapaxes(1, 2), atol=1e-5)


def test_echoes_are_frames_and_reversed_ones_are_turned_round(tmp_path, write_ismrmrd):
    readouts = lines() + lines(2 * KSPACE[:, ::-1], contrast=1, flags=["REVERSE"])
    header = "<sequenceParameters><TE>3</TE><TE>6.5</TE></sequenceParameters>"
    path = write_ismrmrd(tmp_path / "scan.h5", readouts, SPACE, header=header)
    scan = load_raw(path)
    assert scan.header.echo_times_ms.tolist() == [3, 6.5]
    np.testing.assert_allclose(filled(scan.read_slice(0), 1), 2 * KSPACE, atol=1e-5)
    assert "the first of 2 frames" in load_slices(path).label(0)


def test_other_readouts_are_left_out_by_name(tmp_path, write_ismrmrd):
    flags = {"NAVIGATION_DATA": "navigator", "DUMMYSCAN_DATA": "dummy", "PHASECORR_DATA": "phase-correction"}
    readouts = [{"data": np.ones((2, 7)), "line": 6, "flags": [flag]} for flag in flags] + lines() + lines(average=1)
    scan = load_raw(write_ismrmrd(tmp_path / "scan.h5", readouts, SPACE))
    assert all(f"1 {word}" in texts(scan) for word in flags.values())
    assert (scan.frame_count, len(scan.read_slice(0).samples)) == (1, 24)


def test_noise_is_scaled_to_the_readouts_bandwidth(tmp_path, write_ismrmrd):
    noise = IMAGE.reshape(2, -1)
    readouts = [{"data": noise, "flags": ["NOISE_MEASUREMENT"], "sample_time_us": 2}, *lines(sample_time_us=8)]
    np.testing.assert_allclose(load_raw(write_ismrmrd(tmp_path / "scan.h5", readouts, SPACE)).noise, noise / 2, 1e-5)


@pytest.mark.parametrize("more", [SEPARATE, ""])
def test_a_separate_calibration_scan_stays_out_of_the_image(tmp_path, write_ismrmrd, more):
    readouts = lines(3j * KSPACE, range(4, 8), flags=["PARALLEL_CALIBRATION"]) + lines(chosen=range(0, 12, 2))
    path = write_ismrmrd(tmp_path / "scan.h5", readouts, SPACE, more=more)
    raw = load_raw(path).read_slice(0)
    np.testing.assert_allclose(filled(raw.calibration)[..., 4:8], 3j * KSPACE[..., 4:8], atol=1e-5)
    np.testing.assert_allclose(load_slices(path).values[0].swapaxes(1, 2), KSPACE * (np.arange(12) % 2 == 0), atol=1e-5)


def test_embedded_calibration_lines_are_part_of_the_image(tmp_path, write_ismrmrd):
    readouts = lines(chosen=(5, 7), flags=["PARALLEL_CALIBRATION"]) + lines(chosen=range(0, 12, 2))
    path = write_ismrmrd(tmp_path / "scan.h5", readouts, SPACE, more=SEPARATE.replace("separate", "embedded"))
    raw = load_raw(path).read_slice(0)
    assert (len(raw.lines), raw.calibration) == (8, None)


def test_a_calibration_scan_of_its_own_matrix_is_centred(tmp_path, write_ismrmrd):
    small = lines(KSPACE[:, 4:12, 2:10], range(8), flags=["PARALLEL_CALIBRATION"], encoding_space_ref=1)
    path = write_ismrmrd(tmp_path / "scan.h5", small + lines(), SPACE, second=((8, 8, 1), SPACE[1]))
    calibration = load_raw(path).read_slice(0).calibration
    np.testing.assert_allclose(filled(calibration)[:, 4:12, 2:10], KSPACE[:, 4:12, 2:10], atol=1e-5)


def test_a_second_encoding_is_asked_about(tmp_path, write_ismrmrd):
    small = lines(KSPACE[:, 4:12, 2:10], range(8), encoding_space_ref=1)
    path = write_ismrmrd(tmp_path / "scan.h5", lines() + small, SPACE, second=((8, 8, 1), SPACE[1]))
    with pytest.raises(Question, match="2 encodings"):
        load_raw(path)
    assert load_raw(path, Choices(series="encoding:2")).grid == (8, 8, 1)


def slab(image, partitions=range(4), **fields):
    kspace = fft(image, 1, 2, 3)
    return [each for z in partitions for each in lines(kspace[..., z], partition=z, **AXIAL, **fields)]


def test_slabs_become_slices_without_their_oversampling(tmp_path, write_ismrmrd):
    readouts = slab(IMAGE, slice=1, position=(0, 0, 10)) + slab(2 * IMAGE, position=(0, 0, 16))
    scan = load_raw(write_ismrmrd(tmp_path / "scan.h5", readouts, SLAB, ((16, 12, 2), (160, 240, 6))))
    found = np.stack([filled(scan.read_slice(z)) for z in range(4)], -1)
    np.testing.assert_allclose(found, fft(np.concatenate([IMAGE[..., 1:3], 2 * IMAGE[..., 1:3]], -1), 1, 2), atol=1e-4)
    np.testing.assert_allclose(scan.affine[2], [0, 0, 3, 7])


def test_a_slab_with_gaps_in_kz_is_cut_across_its_readout(tmp_path, write_ismrmrd):
    scan = load_raw(write_ismrmrd(tmp_path / "scan.h5", slab(IMAGE, (0, 2, 3)), SLAB))
    raw = scan.read_slice(5)
    ky, kz = (raw.trajectories[raw.arms, 0].astype(int) + np.array([6, 2])).T
    np.testing.assert_allclose(raw.samples[..., 0].T, fft(IMAGE[:, 5], 1, 2)[:, ky, kz], atol=1e-4)
    np.testing.assert_allclose(scan.affine @ [6, 2, 9, 1], [-10, 0, 0, 1])


@pytest.mark.parametrize(
    ("readouts", "more", "cause"),
    [
        (lines(chosen=range(6)) + lines(chosen=range(6, 12), flags=["REVERSE"]), "", "EPI"),
        (lines() + lines(KSPACE[:, :8]), "", "differ in their length"),
        (lines(flags=["NOISE_MEASUREMENT"]), "", "no imaging readouts"),
        (lines(np.nan * KSPACE), "", "NaN"),
        (lines(), "<multiband><multiband_factor>2</multiband_factor></multiband>", "multiband"),
    ],
)
def test_what_cannot_be_read_is_refused_by_name(tmp_path, write_ismrmrd, readouts, more, cause):
    path = write_ismrmrd(tmp_path / "scan.h5", readouts, SPACE, more=f"<parallelImaging>{more}</parallelImaging>")
    with pytest.raises(InputError, match=cause):
        load_raw(path).read_slice(0)


def test_a_file_cut_short_says_so(tmp_path, write_ismrmrd, cli):
    path = write_ismrmrd(tmp_path / "scan.h5", lines(), SPACE)
    path.write_bytes(path.read_bytes()[:-2000])
    status, _, error = cli("info", path)
    assert status and "cut short" in error and "whole file" in error


def test_damaged_bytes_give_a_message_or_a_scan(tmp_path, write_ismrmrd):
    """In the header and in the acquisitions' own headers, which are what this reader parses."""
    import h5py

    random = np.random.default_rng(0)
    outcomes = set()
    for trial in range(40):
        path = write_ismrmrd(tmp_path / f"{trial}.h5", lines(**AXIAL), SPACE)
        with h5py.File(path, "a") as file:
            records = file["dataset/data"][:]
            heads = records["head"].copy()
            damaged = heads.view(np.uint8).reshape(12, -1)
            damaged[random.integers(12) if trial % 2 else slice(None), random.integers(170, 260, 3)] = random.integers(
                256
            )
            records["head"] = heads
            file["dataset/data"][:] = records
        try:
            outcomes.add(load_raw(path).read_slice(0).samples.ndim)
        except InputError:
            outcomes.add("refused")
    assert outcomes == {3, "refused"}
