import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat

from mrfviewer import InputError
from mrfviewer.io.cfl import write_cfl
from mrfviewer.io.choices import Choices, Question
from mrfviewer.io.raw.scans import load_raw
from mrfviewer.io.volumes import load_volume
from mrfviewer.mapping.library import Library
from mrfviewer.mapping.request import Request, exam_at

RANDOM = np.random.default_rng(0)
ALONG = np.linspace(0, 1, 200)
PATH = 8 * ALONG * np.exp(2j * np.pi * (2 * ALONG + np.arange(4)[:, None] / 4))
ARMS = np.stack([PATH.real, PATH.imag], -1)
# 12 frames, 3 coils and 200 points, whose energy falls away from the centre of k-space.
SAMPLES = RANDOM.normal(size=(12, 3, 200, 2)).view(complex)[..., 0] / (0.01 + ALONG)
# 6 frames, 3 coils, and a matrix of 20 × 16.
FALL = 1 + np.add.outer(np.arange(-10, 10) ** 2, np.arange(-8, 8) ** 2)
KSPACE = (1 + 0.1 * RANDOM.normal(size=(6, 3, 20, 16, 2)).view(complex)[..., 0]) / FALL
MASK = np.array([np.isin(np.arange(16), [7, 8, frame, 10 + frame]) for frame in range(6)])


def saved(path, array):
    if path.suffix == ".cfl":
        write_cfl(path, array)
    elif path.suffix == ".mat":
        savemat(path, {"values": array})
    else:
        np.save(path, array)
    return path


def assert_is_the_train(scan):
    raw = scan.read_slice(0)
    order = np.argsort(raw.frames)
    assert (*scan.grid[:2], scan.frame_count) == (16, 16, 12)
    np.testing.assert_allclose(raw.samples[order], SAMPLES, rtol=1e-5)
    np.testing.assert_allclose(raw.trajectories[raw.arms[order]], ARMS[np.arange(12) % 4], atol=1e-4)


@given(
    st.permutations(range(3)),
    st.sampled_from([ARMS, ARMS.T, PATH, PATH.T, ARMS.swapaxes(0, 1), ARMS[np.arange(12) % 4]]),
    st.sampled_from([".npy", ".mat"]),
)
def test_axes_are_told_from_their_sizes(tmp_path_factory, order, trajectory, suffix):
    folder = tmp_path_factory.mktemp("arrays")
    choices = Choices(trajectory=saved(folder / f"arms{suffix}", trajectory))
    assert_is_the_train(load_raw(saved(folder / f"scan{suffix}", SAMPLES.transpose(order)), choices, 12))


@pytest.mark.parametrize("dimension", [2, 5, 10])
def test_barts_dimensions_are_kept(tmp_path, dimension):
    def placed(values, first_axes):
        values = values.reshape(*values.shape[:-1], *[1] * (14 - values.ndim), 12)
        return np.moveaxis(values, -1, dimension) if dimension > first_axes else values.swapaxes(-1, dimension)

    slices = np.stack([placed(each.T[None, :, None], 3) for each in (SAMPLES, 2 * SAMPLES)], 13).squeeze(14)
    trajectory = placed(np.pad(ARMS[np.arange(12) % 4].T, [(0, 1), (0, 0), (0, 0)]), 1)
    choices = Choices(trajectory=saved(tmp_path / "traj.cfl", trajectory))
    scan = load_raw(saved(tmp_path / "ksp.cfl", slices), choices, 12)
    assert_is_the_train(scan)
    np.testing.assert_allclose(scan.read_slice(1).samples, 2 * SAMPLES, rtol=1e-5)


def test_shots_and_frames_on_two_axes(tmp_path):
    shots = np.stack([SAMPLES, 2 * SAMPLES], axis=1)
    arms = ARMS[(np.arange(12)[:, None] + [0, 2]) % 4]
    for trajectory in (arms, arms.reshape(24, 200, 2)):
        choices = Choices(trajectory=saved(tmp_path / "arms.npy", trajectory), axes="trcp")
        raw = load_raw(saved(tmp_path / "scan.npy", shots), choices).read_slice(0)
        assert raw.frames.tolist() == np.repeat(range(12), 2).tolist()
        np.testing.assert_allclose(raw.trajectories[raw.arms], arms.reshape(24, 200, 2), atol=1e-4)


def test_coils_and_slices_are_asked_about(tmp_path):
    choices = Choices(trajectory=saved(tmp_path / "arms.npy", ARMS))
    path = saved(tmp_path / "scan.npy", np.array([SAMPLES, 2 * SAMPLES]))
    with pytest.raises(Question) as asked:
        load_raw(path, choices, 12)
    assert_is_the_train(load_raw(path, asked.value.answered(choices, asked.value.guess), 12))


def test_a_bart_stack_is_told_by_its_third_coordinate(tmp_path):
    heights = np.repeat([-1, 0], 4)
    trajectory = np.dstack([np.tile(ARMS, (2, 1, 1)), np.broadcast_to(heights[:, None], (8, 200))]).T
    kspace = np.concatenate([-SAMPLES[:4], SAMPLES[:4]]).transpose(2, 0, 1)[None] / np.sqrt(2)
    choices = Choices(trajectory=saved(tmp_path / "traj.cfl", trajectory), frames="1")
    scan = load_raw(saved(tmp_path / "ksp.cfl", kspace), choices)
    np.testing.assert_allclose(np.sort(scan.read_slice(0).samples, 0), np.sort(SAMPLES[:4], 0), atol=1e-3)
    np.testing.assert_allclose(scan.read_slice(1).samples, 0, atol=1e-3)


def test_a_file_with_its_own_trajectory_opens_alone(data):
    path = data / "kspace" / "espirit_spiral.mat"
    for choices in (Choices(), Choices(trajectory=path)):
        scan = load_raw(path, choices)
        assert (scan.frame_count, scan.read_slice(0).samples.shape) == (1, (60, 8, 1182))
    assert load_raw(path, Choices().changed(matrix="260x360")).grid == (260, 360, 1)


def test_the_matrix_of_a_scanners_spiral_is_judged_from_its_spacing(data, tmp_path):
    choices = Choices(trajectory=data / "kspace" / "imr_spiral_trajectory.mat")
    assert load_raw(saved(tmp_path / "scan.npy", np.ones((96, 2, 1092), "c8")), choices, 96).grid == (256, 256, 1)


def assert_is_the_masked_scan(scan, phase_axis=1):
    raw = scan.read_slice(0)
    assert (raw.phase_axis, scan.grid[phase_axis], scan.frame_count) == (phase_axis, 16, 6)
    assert sorted(zip(raw.frames, raw.lines, strict=True)) == list(zip(*np.nonzero(MASK), strict=True))
    np.testing.assert_allclose(raw.samples, KSPACE[raw.frames, :, :, raw.lines], rtol=1e-5)


@pytest.mark.parametrize("form", ["mask", "indices", "signed", "table"])
@pytest.mark.parametrize("layout", ["filled", "turned", "listed", "by frame"])
def test_lines_may_be_a_mask_or_a_list(tmp_path, form, layout):
    frames, lines = np.nonzero(MASK)
    listed = KSPACE[frames, :, :, lines]
    filled = KSPACE * MASK[:, None, None]
    arrays = {
        "filled": filled,
        "turned": filled.swapaxes(2, 3),
        "listed": listed,
        "by frame": listed.reshape(6, 4, 3, 20),
    }
    if form == "table":
        path = tmp_path / "lines.csv"
        path.write_text("frame,index\n" + "".join(f"{f + 1},{line}\n" for f, line in zip(frames, lines, strict=True)))
    else:
        forms = {"mask": MASK, "indices": lines.reshape(6, 4), "signed": lines.reshape(6, 4) - 8}
        path = saved(tmp_path / "lines.npy", forms[form])
    matrix = (20, 16) if layout in ("listed", "by frame") and form != "mask" else None
    scan = load_raw(saved(tmp_path / "scan.npy", arrays[layout]), Choices(lines=path, matrix=matrix), 6)
    assert_is_the_masked_scan(scan, 0 if layout == "turned" else 1)


def test_zeros_tell_the_lines_or_points_of_a_bart_array(tmp_path):
    filled = (KSPACE * MASK[:, None, None]).transpose(2, 3, 1, 0)[:, :, None, :, None]
    assert_is_the_masked_scan(load_raw(saved(tmp_path / "lines.cfl", filled)))
    points = (RANDOM.random((20, 16)) < 0.4) | (FALL < 5)
    raw = load_raw(saved(tmp_path / "points.cfl", np.moveaxis(KSPACE[0] * points, 0, -1)[None])).read_slice(0)
    x, y = (raw.trajectories[raw.arms, 0].astype(int) + np.array([10, 8])).T
    assert len(x) == points.sum()
    np.testing.assert_allclose(raw.samples[..., 0].T, KSPACE[0][:, x, y], rtol=1e-5)


def test_lines_of_another_scan_are_refused(tmp_path):
    path = saved(tmp_path / "scan.npy", KSPACE * MASK[:, None, None])
    with pytest.raises(InputError, match="holds only zeros"):
        load_raw(path, Choices(lines=saved(tmp_path / "lines.npy", MASK[::-1])), 6)


def test_arrays_that_lack_something_say_what_to_give(tmp_path):
    path = saved(tmp_path / "scan.npy", SAMPLES)
    for read in (load_raw, load_volume):
        with pytest.raises(InputError, match=r"no trajectory.*`trajectory`.*`lines`"):
            read(path)
    with pytest.raises(InputError, match="does not fit the 4 arms of 150 points"):
        load_raw(path, Choices(trajectory=saved(tmp_path / "short.npy", ARMS[:, :150])))
    choices = Choices(trajectory=saved(tmp_path / "arms.npy", ARMS))
    with pytest.raises(InputError, match="but the protocol has 20 frames"):
        load_raw(path, choices, 20)
    for short in (path, saved(tmp_path / "scan.cfl", SAMPLES), saved(tmp_path / "scan.mat", SAMPLES)):
        short.write_bytes(short.read_bytes()[:-800])
        with pytest.raises(InputError, match="cut short"):
            load_raw(short, choices)


@pytest.mark.parametrize("is_filled", [True, False])
def test_a_pair_shares_one_list_of_lines(tmp_path, is_filled):
    frames, lines = np.nonzero(MASK)
    post = saved(tmp_path / "post.npy", KSPACE * MASK[:, None, None] if is_filled else KSPACE[frames, :, :, lines])
    both = Choices(
        lines=saved(tmp_path / "lines.npy", np.concatenate([MASK[::-1], MASK])), axes="tcxy" if is_filled else None
    )
    request = Request(exam_at(post, tmp_path / "pre.npy", both))
    assert_is_the_masked_scan(Library().raw_scan(request.exam.main, request))


def test_bart_frames_of_coil_images_are_not_kspace(tmp_path):
    images = np.fft.fft2(KSPACE).transpose(2, 3, 1, 0)[:, :, None, :, None]
    assert load_volume(saved(tmp_path / "coils.cfl", images)).data.shape == (20, 16, 1, 3, 6)
    with pytest.raises(InputError, match="is raw k-space, not images"):
        load_volume(saved(tmp_path / "kspace.cfl", KSPACE.transpose(2, 3, 1, 0)[:, :, None, :, None]))
