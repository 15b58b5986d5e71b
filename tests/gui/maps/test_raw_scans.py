import numpy as np
import pytest

from mrfviewer import load_protocol
from mrfviewer.core.progress import silent
from mrfviewer.io.protocols.toml import save_protocol
from mrfviewer.io.raw.ismrmrd.writing import write_ismrmrd
from mrfviewer.mapping.command_line import fit_command
from mrfviewer.phantom.spirals import acquire_spirals

TIMES_MS = np.arange(1, 97) * 2.0
X, Y = np.indices((32, 32, 1))[:2] - 16
DISC = X**2 + Y**2 < 150


@pytest.fixture(scope="module")
def spirals(tmp_path_factory):
    """A simulated decay, as ISMRMRD with its protocol beside it, and as arrays. T2* is 50 ms where x < 16, else 100."""
    folder = tmp_path_factory.mktemp("raw")
    signals = 100 * np.exp(-TIMES_MS / np.where(X < 0, 50, 100)[DISC][:, None])
    scan = acquire_spirals(signals, DISC, np.diag([2.0, 2, 5, 1]), 0.5, silent)
    write_ismrmrd(folder / "scan.mrd", scan, dwell_us=5)
    (folder / "scan.toml").write_text(f'sequence = "gradient_echo"\necho_times_ms = {TIMES_MS.tolist()}\n')
    raw = scan.read_slice(0)
    np.save(folder / "ksp.npy", raw.samples)
    np.save(folder / "traj.npy", raw.trajectories[raw.arms])
    return folder


def assert_has_the_decay(exam):
    assert exam.finished, exam.error
    assert np.nanmedian(exam.maps["T2star"][DISC & (X < -2)]) == pytest.approx(50, rel=0.05)
    assert np.nanmedian(exam.maps["T2star"][DISC & (X > 2)]) == pytest.approx(100, rel=0.05)


def test_a_picture_comes_then_rough_maps_then_final_ones_and_the_workspace_reopens(launch, spirals, tmp_path):
    user = launch()
    seen = []
    user.controller.maps_changed.connect(lambda: seen.append((user.opened.exams[0].fit, user.opened.layers)))
    user.drop(spirals / "scan.mrd")
    (picture,) = seen[0][1]
    assert picture.image(0)[DISC].mean() > 5 * picture.image(0)[~DISC].mean()
    assert len(dict.fromkeys(fit for fit, _ in seen if fit)) == 2
    assert_has_the_decay(user.opened.exams[0])

    user.press("B")
    user.drag((10, 14, 0), (12, 16, 0))
    user.press("Ctrl+S", tmp_path / "case.mrfw")
    later = launch()
    later.drop(tmp_path / "case.mrfw")
    assert_has_the_decay(later.opened.exams[0])
    assert later.labels().any() and (later.labels() == user.labels()).all()
    assert not later.opened.region_warnings()


def test_stopping_keeps_the_rough_maps_and_says_so(user, spirals):
    def stop_at_the_first_maps():
        if user.opened.exams[0].fit:
            user.window.jobs.long.cancel()

    user.controller.maps_changed.connect(stop_at_the_first_maps)
    user.drop(spirals / "scan.mrd")
    assert "stopped" in user.panel.banner.text()
    user.controller.maps_changed.disconnect(stop_at_the_first_maps)
    user.press("F5")
    assert_has_the_decay(user.opened.exams[0])


def test_a_scan_needs_its_trajectory_dropped_with_it(user, spirals, tmp_path, write_ismrmrd):
    failures = []
    user.window.jobs.long.failed.connect(failures.append)
    user.drop(
        write_ismrmrd(tmp_path / "bare.h5", [{"data": np.ones((2, 40))}], ((32, 32, 1), (64, 64, 5)), kind="spiral")
    )
    assert "no trajectory" in failures[0] and "dropped together" in failures[0]
    user.drop(*(spirals / name for name in ("ksp.npy", "traj.npy", "scan.toml")))
    assert_has_the_decay(user.opened.exams[0])
    assert f"--trajectory {spirals / 'traj.npy'}" in fit_command(user.opened.exams[0].request)


def test_another_protocol_leaves_the_picture_and_says_why(user, spirals, tmp_path):
    save_protocol(load_protocol("fisp"), tmp_path / "other.toml")
    user.drop(spirals / "scan.mrd", tmp_path / "other.toml")
    assert "96 frames, counted by contrast, but the protocol has 192" in user.panel.banner.text()
    assert [layer.key for layer in user.opened.layers] == ["Raw scan"]
