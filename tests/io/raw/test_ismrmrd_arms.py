import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from mrfviewer import InputError
from mrfviewer.io.choices import Choices, Question
from mrfviewer.io.raw.ismrmrd.writing import write_ismrmrd as write_scan
from mrfviewer.io.raw.scans import load_raw

FRAMES = 12
ALONG = np.linspace(0, 1, 60)
PATH = 8 * ALONG * np.exp(2j * np.pi * (2 * ALONG + np.arange(4)[:, None] / 4))
# Four arms, in cycles per field of view of a matrix of 16.
ARMS = np.stack([PATH.real, PATH.imag], -1)
SAMPLES = (
    np.random.default_rng(0).normal(size=(FRAMES, 2, 60, 2)).view(complex)[..., 0] * np.arange(1, 13)[:, None, None]
)
SPACE = (16, 16, 1), (240, 240, 5)


def train(counter=None, traj=ARMS / 16, frames=FRAMES, turn=0, scale=1, **fields):
    return [
        {"data": scale * SAMPLES[frame], "traj": None if traj is None else traj[(frame + turn) % 4]}
        | ({counter: frame} if counter else {})
        | fields
        for frame in range(frames)
    ]


@pytest.fixture
def spiral(tmp_path, write_ismrmrd):
    def write(readouts, encoded=SPACE, recon=SPACE, **header):
        return write_ismrmrd(tmp_path / "scan.mrd", readouts, encoded, recon, "spiral", **header)

    return write


def assert_is_the_train(scan):
    raw = scan.read_slice(0)
    assert scan.grid[:2] == (16, 16)
    assert (len(raw.trajectories), raw.frames.tolist()) == (4, list(range(FRAMES)))
    np.testing.assert_allclose(raw.samples, SAMPLES, rtol=1e-5)
    np.testing.assert_allclose(raw.trajectories[raw.arms], ARMS[np.arange(FRAMES) % 4], atol=1e-3)


@pytest.mark.parametrize("counter", ["contrast", "repetition", "set", "phase", "segment", "line", "slice", None])
@pytest.mark.parametrize("expected", [FRAMES, None])
def test_frames_are_found_whatever_counts_them(spiral, counter, expected):
    assert_is_the_train(load_raw(spiral(train(counter)), frame_count=expected))


@pytest.mark.parametrize(
    "factor", [1, 1 / 16, 1 / 8, 2 * np.pi / 16, 1 / 0.24, 2 * np.pi / 0.24, 1 / 24, 1 / 240, 2 * np.pi / 240]
)
def test_a_trajectory_may_have_any_usual_scale(spiral, factor):
    assert_is_the_train(load_raw(spiral(train("contrast", ARMS * factor))))


def test_a_scale_that_fits_nothing_is_asked_about(spiral):
    path = spiral(train("contrast", ARMS * 1e4))
    with pytest.raises(Question, match="in no unit"):
        load_raw(path)
    assert_is_the_train(load_raw(path, Choices(trajectory_unit="edge")))


@pytest.mark.parametrize("encoded", [((60, 4, 1), SPACE[1]), ((32, 32, 1), (480, 480, 5))])
def test_the_encoded_matrix_may_count_points_or_be_oversampled(spiral, encoded):
    assert_is_the_train(load_raw(spiral(train("contrast"), encoded)))


def test_density_weights_are_no_third_coordinate_but_cones_are_refused(spiral):
    assert_is_the_train(load_raw(spiral(train("contrast", np.dstack([ARMS / 16, np.abs(PATH)])))))
    with pytest.raises(InputError, match="leaves its plane"):
        load_raw(spiral(train("contrast", np.dstack([ARMS / 16, PATH.real / 16]))))


def test_a_steady_scan_is_one_image(spiral):
    assert load_raw(spiral([each | {"data": SAMPLES[0]} for each in train(frames=4)])).frame_count == 1


@pytest.mark.parametrize("counter", ["contrast", None])
def test_a_train_that_is_run_again_adds_shots(spiral, counter):
    raw = load_raw(spiral(train(counter) + train(counter, turn=1, repetition=1)), frame_count=FRAMES).read_slice(0)
    assert raw.frames.tolist() == 2 * list(range(FRAMES))


def test_two_echoes_in_each_frame_are_never_mixed(spiral):
    path = spiral(train("repetition", scale=3) + train("repetition", contrast=1))
    with pytest.raises(Question, match="2 values of contrast"):
        load_raw(path, frame_count=FRAMES)
    assert_is_the_train(load_raw(path, Choices(series="contrast:2"), FRAMES))


def test_frames_that_do_not_match_the_protocol_are_refused(spiral):
    with pytest.raises(InputError, match=r"12 frames, counted by contrast, but the protocol has 6.*Give the protocol"):
        load_raw(spiral(train("contrast")), frame_count=6)
    with pytest.raises(InputError, match=r"12 readouts a slice.*protocol has 6"):
        load_raw(spiral(train()), frame_count=6)
    assert load_raw(spiral(train()), Choices(frames="6"), 6).frame_count == 6


def test_a_scan_that_was_stopped_is_cut_short(spiral):
    with pytest.raises(InputError, match="lists 12 too, so it is cut short"):
        load_raw(spiral(train("contrast", frames=7), limits={"contrast": (11, 0)}), frame_count=FRAMES)
    with pytest.raises(InputError, match=r"cut short.*7 of 12"):
        load_raw(spiral(train("contrast") + train("contrast", frames=7, slice=1)), frame_count=FRAMES)


def test_a_missing_trajectory_is_asked_for_and_taken(spiral, tmp_path):
    path = spiral(train("contrast", None))
    with pytest.raises(InputError, match=r"no trajectory.*`trajectory`"):
        load_raw(path)
    np.save(tmp_path / "arms.npy", PATH.T / 16)
    assert_is_the_train(load_raw(path, Choices(trajectory=tmp_path / "arms.npy")))
    np.save(tmp_path / "short.npy", PATH[:, :50])
    with pytest.raises(InputError, match="50 points an arm"):
        load_raw(path, Choices(trajectory=tmp_path / "short.npy"))


def stack(partitions=range(4), turned=0):
    """Only the last slice holds anything, at 1 / 4 of the slab from its centre."""
    phases = np.exp(-2j * np.pi * (np.arange(4) - 2) / 4) / 2
    return [each for z in partitions for each in train(partition=z, scale=phases[z], turn=turned * z)]


def test_a_stack_of_spirals_becomes_slices(spiral, monkeypatch):
    monkeypatch.setattr("mrfviewer.io.raw.readouts.BATCH_SAMPLES", 2000)
    monkeypatch.setattr("mrfviewer.io.raw.readouts._SLAB_IN_MEMORY_BYTES", 100)
    slab = (16, 16, 4), (240, 240, 20)
    scan = load_raw(spiral(stack(), slab, slab), frame_count=FRAMES)
    np.testing.assert_allclose(scan.read_slice(3).samples, SAMPLES, atol=1e-4)
    np.testing.assert_allclose(scan.read_slice(1).samples, 0, atol=1e-4)
    for readouts, cause in ((stack((0, 2, 3)), "3 of its 4 partitions"), (stack(turned=1), "the same readouts")):
        with pytest.raises(InputError, match=cause):
            load_raw(spiral(readouts, slab, slab), frame_count=FRAMES)


def test_info_describes_another_programs_file_and_names_nobody(data, cli):
    path = data / "kspace" / "koma_radial_mrf.mrd"
    status, output, error = cli("info", path, "--json")
    facts = json.loads(output)
    assert (status, facts["shape"], facts["settings"]) == (0, [100, 100, 1, 500], {"field_T": 1.5})
    np.testing.assert_allclose(np.abs(np.diag(facts["affine"]))[:2], 2.3)
    assert "Phantom" not in output + error + repr(load_raw(path))


def test_what_is_written_is_read_back_by_the_formats_own_library(spiral, tmp_path):
    import ismrmrd

    geometry = {"read_dir": (0, 1, 0), "phase_dir": (0, 0, -1), "slice_dir": (1, 0, 0), "position": (5, 6, 7)}
    scan = load_raw(spiral(train("set", **geometry)))
    write_scan(tmp_path / "copy.h5", scan, dwell_us=4)
    with ismrmrd.File(str(tmp_path / "copy.h5"), "r") as file:
        assert file["dataset"].header.encoding[0].reconSpace.fieldOfView_mm.x == 240
        assert tuple(file["dataset"].acquisitions[3].position) == (5, 6, 7)
    assert_is_the_train(copy := load_raw(tmp_path / "copy.h5"))
    np.testing.assert_allclose(copy.affine, scan.affine)


def test_the_counter_picks_among_more_arms_than_are_used(spiral, tmp_path):
    np.save(tmp_path / "arms.npy", np.repeat(ARMS, 2, axis=0))
    readouts = [each | {"line": 2 * (frame % 4)} for frame, each in enumerate(train("contrast", None))]
    assert_is_the_train(load_raw(spiral(readouts), Choices(trajectory=tmp_path / "arms.npy")))


def test_averages_that_take_turns_share_their_frame(spiral):
    readouts = [each | {"average": average} for each in train() for average in range(2)]
    raw = load_raw(spiral(readouts), frame_count=FRAMES).read_slice(0)
    assert raw.frames.tolist() == np.repeat(range(FRAMES), 2).tolist()


def test_threads_may_read_one_file_at_once(spiral, monkeypatch):
    monkeypatch.setattr("mrfviewer.io.raw.ismrmrd.records.BATCH_SAMPLES", 1)
    scan = load_raw(spiral(train("contrast")))
    with ThreadPoolExecutor(3) as pool:
        for raw in pool.map(scan.read_slice, [0] * 40):
            np.testing.assert_allclose(raw.samples, SAMPLES, rtol=1e-5)
