import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from mrfviewer import simulate
from mrfviewer.sequences.catalogue import make_protocol
from mrfviewer.sequences.simulators.cpmg import echoes, slice_echoes, slice_profile


def isochromats(t2_ms, t1_ms, excitation_deg, refocusing_deg, spacing_ms, count):
    """The Bloch equations, with recovery, for spins that crushers spread evenly around the circle."""
    crusher = Rotation.from_rotvec(np.outer(np.arange(256) * 2 * np.pi / 256, [0, 0, 1]))
    kept = np.exp(-spacing_ms / 2 / np.array([t2_ms, t2_ms, t1_ms]))

    def wait(spins):
        return crusher.apply(spins) * kept + [0, 0, 1 - kept[2]]

    spins, train = Rotation.from_euler("y", excitation_deg, degrees=True).apply([0, 0, 1]), []
    for _ in range(count):
        spins = wait(Rotation.from_euler("x", refocusing_deg, degrees=True).apply(wait(spins)))
        train.append(spins[:, 0].mean())
    return np.array(train)


@pytest.mark.parametrize("angle", [180, 150, 100, 30, 215])
@pytest.mark.parametrize("count", [1, 2, 7, 26])
def test_the_phase_graph_is_a_sum_of_isochromats(angle, count):
    np.testing.assert_allclose(echoes(70, 900, angle, 12, count), isochromats(70, 900, 90, angle, 12, count), atol=1e-5)


@pytest.mark.parametrize(("angle", "edge"), [(180, 0.2), (141, 0), (205, 0.4)])
def test_a_slice_is_the_sum_of_its_depths(angle, edge):
    flips = angle * slice_profile(edge)
    summed = sum(isochromats(70, 900, flip / 2, flip, 12, 14) for flip in flips) / slice_profile(0).sum()
    np.testing.assert_allclose(slice_echoes(np.array([70]), 900, flips, 12, 14)[0], summed, atol=1e-3)


def test_ideal_pulses_give_an_exponential():
    t2_ms = np.array([10, 80, 2000])
    expected = np.exp(-np.outer(1 / t2_ms, 12 * np.arange(1, 9)))
    np.testing.assert_allclose(slice_echoes(t2_ms, 1500, 180 * slice_profile(0), 12, 8), expected, atol=1e-5)


def test_a_protocol_plays_its_refocusing_angle_after_a_whole_excitation():
    protocol = make_protocol({"sequence": "spin_echo", "echo_times_ms": 12 * np.arange(1, 11), "refocus_deg": 130})
    signals = simulate(protocol, {"T2": 70, "T1": 900, "B1": 0.9})
    np.testing.assert_allclose(signals[0], isochromats(70, 900, 81, 117, 12, 10), atol=1e-5)
