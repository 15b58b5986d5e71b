"""Preparations, dummy pulses and repeats, against Bloch isochromats and closed forms."""

import numpy as np
import pytest

from mrfviewer.core.errors import InputError
from mrfviewer.sequences.simulation import simulate
from tests.sequences.test_relaxometry import Spins, protocol, relative_error

FLIPS = np.random.default_rng(1).uniform(5, 70, 12)
TRAIN = {"flip_deg": FLIPS, "tr_ms": 10, "te_ms": 3}
TISSUES = [(2500, 900, 1.2), (900, 60, 0.8)]
BOTH = pytest.mark.parametrize("sequence", ["fisp", "bssfp"])


def play(spins, sequence, flips, phases):
    for flip, phase in zip(flips, phases, strict=True):
        spins.pulse(flip, phase)
        spins.wait(3)
        yield spins.signal() * np.exp(-1j * np.radians(phase))
        spins.wait(7, twists=sequence == "fisp")


def usual_phases(sequence, start, count):
    return 180 * np.arange(start, start + count) * (sequence == "bssfp")


def crush(spins):
    spins.m[:, :2] = 0


@BOTH
@pytest.mark.parametrize(("t1", "t2", "b1"), TISSUES)
def test_preparations_agree_with_isochromats(sequence, t1, t2, b1):
    preparations = [
        {"kind": "saturation", "before_pulse": 3, "wait_ms": 40, "delay_ms": 100},
        {"kind": "wait", "before_pulse": 5, "wait_ms": 90},
        {"kind": "t2", "before_pulse": 7, "wait_ms": 300, "duration_ms": 50, "delay_ms": 4},
        {"kind": "pulses", "before_pulse": 9, "flip_deg": [80, 170, 60], "phase_deg": [0, 90, 200], "interval_ms": 15},
        {"kind": "Inversion", "before_pulse": [9, 11], "delay_ms": 30},
    ]
    spins = Spins(32, t1, t2, df=0)
    expected = []
    for first in range(0, 12, 2):
        if first == 2:
            spins.m *= 0
            spins.wait(100)
        if first == 4:
            spins.wait(90)
        if first == 6:
            spins.wait(300)
            spins.m *= [0, 0, np.exp(-50 / t2)]
            spins.wait(4)
        if first == 8:
            crush(spins)
            for flip, phase, interval in [(80, 0, 15), (170, 90, 15), (60, 200, 0)]:
                spins.pulse(flip, phase)
                spins.wait(interval)
        if first >= 8:
            spins.m *= [0, 0, -0.9]
            spins.wait(30)
        expected += play(spins, sequence, b1 * FLIPS[first : first + 2], usual_phases(sequence, first, 2))
    train = protocol(sequence, **TRAIN, preparations=preparations, inversion_efficiency=0.9)
    assert train.inverts
    assert relative_error(simulate(train, {"T1": t1, "T2": t2, "B1": b1, "df": 0}), expected) < 3e-4


@BOTH
@pytest.mark.parametrize("phases", [None, 58.5 * np.arange(11) ** 2])
@pytest.mark.parametrize("inversion_ms", [None, 20])
def test_repeats_and_their_steady_state_agree_with_isochromats(sequence, phases, inversion_ms):
    spins = Spins(256, 700, 150, df=17)
    repeats = []
    for number in range(22):
        if inversion_ms:
            spins.m *= [0, 0, -1]
            spins.wait(inversion_ms)
        played = usual_phases(sequence, 11 * number, 11) if phases is None else phases
        repeats.append(list(play(spins, sequence, FLIPS[:11], played)))
        spins.wait(60)
    settings = TRAIN | {"flip_deg": FLIPS[:11], "rf_phase_deg": phases, "inversion_ms": inversion_ms, "wait_ms": 60}

    def signals(**more):
        return simulate(protocol(sequence, **settings, **more), {"T1": 700, "T2": 150, "df": 17})

    assert relative_error(signals(repeats=2), repeats[1]) < 3e-4
    assert relative_error(signals(repeats=3, every_repeat=True), np.ravel(repeats[:3])) < 3e-4
    assert relative_error(signals(periodic=True), repeats[-1]) < 1e-3


def test_one_periodic_pulse_gives_the_textbook_steady_states():
    t1, t2 = np.array([[300, 1000, 4000], [30, 100, 2000]])
    e1, e2, flip = np.exp(-10 / t1), np.exp(-10 / t2), np.radians(40)
    balanced = (1 - e1) * np.sin(flip) / (1 - (e1 - e2) * np.cos(flip) - e1 * e2)
    # Hänicke and Vogel 2003.
    p = 1 - e1 * np.cos(flip) - e2**2 * (e1 - np.cos(flip))
    q = e2 * (1 - e1) * (1 + np.cos(flip))
    spoiled = np.tan(flip / 2) * (1 - (e1 - np.cos(flip)) * (1 - e2**2) / np.sqrt(p**2 - q**2))
    for sequence, steady in [("bssfp", balanced), ("fisp", spoiled)]:
        train = protocol(sequence, flip_deg=40, tr_ms=10, te_ms=0, periodic=True)
        assert simulate(train, {"T1": t1, "T2": t2, "df": 0})[:, 0] == pytest.approx(-1j * steady, 1e-3)


@BOTH
@pytest.mark.parametrize("count", [3, 4])
def test_dummy_pulses_are_played_but_not_read(sequence, count):
    values = {"T1": 900, "T2": 80, "B1": 0.9, "df": 11}
    longer = protocol(sequence, **TRAIN | {"flip_deg": np.r_[[FLIPS[0]] * count, FLIPS]}, inversion_ms=20)
    expected = simulate(longer, values)[:, count:]
    assert relative_error(simulate(longer.changed(flip_deg=FLIPS, dummy_pulses=count), values), expected) < 1e-4
    assert relative_error(simulate(longer.changed(unread_pulses=range(1, count + 1)), values), expected) < 1e-4


def test_a_crushed_pulse_lies_between_two_gradients():
    flips = np.where(np.arange(12) == 5, 180, FLIPS)
    spins = Spins(8, 900, 80, df=13)
    expected = list(play(spins, "bssfp", 0.8 * flips[:5], usual_phases("bssfp", 0, 5)))
    spins.wait(0, twists=1)
    spins.pulse(0.8 * 180, 5 * 180 + 90)
    spins.wait(0, twists=1)
    expected += play(spins, "bssfp", np.r_[0, 0.8 * flips[6:]], usual_phases("bssfp", 5, 7))
    train = protocol("bssfp", **TRAIN | {"flip_deg": flips}, crushed_pulses=6)
    assert relative_error(simulate(train, {"T1": 900, "T2": 80, "B1": 0.8, "df": 13}), expected) < 3e-4


def test_a_plain_train_is_stored_without_the_settings_of_events():
    plain = protocol("bssfp", **TRAIN)
    assert not plain.inverts
    assert not plain.model_dump().keys() & {"preparations", "repeats", "periodic", "crushed_pulses"}
    assert plain.changed(periodic=True).identity != plain.identity == plain.changed(periodic=False).identity


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"wait_ms": 100}, "give repeats"),
        ({"repeats": 2, "periodic": True}, "not both"),
        ({"repeats": 5000, "every_repeat": True}, "limit"),
        ({"unread_pulses": range(1, 13)}, "no pulse"),
        ({"preparations": [{"kind": "inversion", "before_pulse": 13}]}, "pulse 13, but the train has 12"),
        ({"preparations": [{"kind": "t2"}]}, "needs duration_ms"),
        ({"preparations": [{"kind": "wait", "duration_ms": 9}]}, "takes wait_ms"),
        ({"preparations": [{"kind": "pulses", "flip_deg": [90, 90], "interval_ms": [1, 2]}]}, "each gap"),
        ({"preparations": [{"kind": "t1rho"}]}, "kind"),
    ],
)
def test_faulty_events_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        protocol("fisp", **TRAIN, **settings)
