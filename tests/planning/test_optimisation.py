import numpy as np
import pytest

from mrfviewer import InputError, load_protocol
from mrfviewer.planning.protocols.echoes import EchoTrains
from mrfviewer.planning.protocols.optimisation import Limits, optimise
from mrfviewer.planning.protocols.precision import Forecast, in_words
from mrfviewer.planning.validation import validate
from mrfviewer.sequences.catalogue import make_protocol

KNOWN = {"b1": 1, "slice_profile": 1, "inversion_efficiency": 1}
FISP = load_protocol("fisp").changed(**KNOWN)


def errors(protocol, snr=20):
    return np.array([each.rmse for each in validate(protocol, snr, 3000, sizes=())])


def test_the_forecast_is_the_cramer_rao_bound_of_an_exponential():
    times = np.arange(10.0, 170, 10)
    protocol = make_protocol({"sequence": "gradient_echo", "echo_times_ms": times, "ranges": {"T2star": (40, 120)}})
    (found,) = Forecast(protocol, 200).precisions(protocol)
    weights = np.exp(-2 * times / found.values[:, None])
    spread = weights @ times**2 - (weights @ times) ** 2 / weights.sum(axis=1)
    np.testing.assert_allclose(found.sds, found.values / 200 / np.sqrt(spread), rtol=0.02)


def test_what_nobody_states_costs_precision():
    unstated = load_protocol("fisp")
    known, unknown = ([each.rms for each in Forecast(each, 20).precisions(each)] for each in (FISP, unstated))
    assert np.all(np.greater(unknown, known))


def test_the_plain_answer_names_what_is_not_determined():
    protocol = load_protocol("gesfidse")
    answer = in_words(Forecast(protocol, 20).precisions(protocol), 20)
    assert answer.startswith("At SNR 20, a typical voxel gives BVf to ±") and answer.endswith("not determine StO2.")


def test_an_optimised_train_is_better_under_the_real_fit(cli, tmp_path):
    stated = [word for key in KNOWN for word in ("--set", f"{key}=1")]
    status, printed, _ = cli("optimise", "fisp", *stated, "--snr", 20, "-o", tmp_path / "better.toml")
    assert status == 0 and "SAR" in printed
    better = load_protocol(tmp_path / "better.toml")
    assert better.tr_ms == FISP.tr_ms and len(better.flip_deg) == len(FISP.flip_deg)
    assert max(better.flip_deg) <= max(FISP.flip_deg)
    assert np.abs(np.diff(better.flip_deg)).max() <= np.abs(np.diff(FISP.flip_deg)).max() + 0.02
    ratios = errors(better) / errors(FISP)
    assert ratios.max() <= 1 and np.sqrt(ratios.prod()) <= 0.8


def test_one_parameter_may_be_bought_with_another():
    short = FISP.changed(flip_deg=FISP.flip_deg[::3])
    *_, both = optimise(short)
    *_, one = optimise(short, wanted=["T1"])
    assert one.after[0].rms < 0.9 * both.after[0].rms and one.after[1].rms > both.after[1].rms
    assert all(new.rms < old.rms for old, new in zip(both.before, both.after, strict=True))


def test_protocols_are_compared_at_equal_noise():
    """Smaller flips give less signal, which an equal SNR of the peak would hide."""
    faint = FISP.changed(flip_deg=0.2 * np.array(FISP.flip_deg))
    assert errors(faint)[1] > 2 * errors(FISP)[1]


def test_echo_trains_keep_to_the_time():
    protocol = load_protocol("gesfidse")
    trains = EchoTrains(protocol)
    assert trains.protocol_at(protocol.free_decay_count, 0).identity == protocol.identity
    other = trains.protocol_at(5, 2)
    assert other.free_decay_count == 5 and other.contrast_ppm == 1.75 and other.spin_echo_ms < 60
    assert other.echo_times_ms[-1] == protocol.echo_times_ms[-1] and other.sample_count == protocol.sample_count
    assert not trains.allows(20, 0) and not trains.allows(8, -1)


def test_refusals():
    decay = make_protocol({"sequence": "gradient_echo", "echo_times_ms": [5, 10, 20]})
    with pytest.raises(InputError, match="no flips"):
        next(optimise(decay))
    with pytest.raises(InputError, match="not BVf"):
        next(optimise(FISP, wanted=["BVf"]))
    with pytest.raises(InputError, match="largest flip"):
        Limits(largest_flip_deg=-5)
    with pytest.raises(InputError, match="no dose"):
        next(optimise(FISP, limits=Limits(largest_dose_ppm=3)))
    with pytest.raises(InputError, match="no flips to limit"):
        next(optimise(load_protocol("gesfidse"), limits=Limits(largest_flip_deg=30)))
    with pytest.raises(InputError, match="too few pulses"):
        next(optimise(make_protocol({"sequence": "fisp", "flip_deg": 30, "tr_ms": 10, "te_ms": 2})))


def test_a_limit_holds_even_where_it_costs_precision():
    *_, found = optimise(FISP.changed(flip_deg=FISP.flip_deg[::3]), limits=Limits(largest_flip_deg=10))
    assert max(found.protocol.flip_deg) <= 10 and found.after[1].rms > found.before[1].rms
