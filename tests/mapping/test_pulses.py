"""Simulated scans whose pulses are not ideal, fitted from protocols that do not say so."""

import numpy as np
import pytest

from mrfviewer import fit_scan, load_protocol, simulate
from mrfviewer.core.errors import InputError
from mrfviewer.core.volume import Volume
from mrfviewer.io.protocols.toml import save_protocol
from mrfviewer.mapping.case import Case
from mrfviewer.mapping.fitting.fit import Fit
from mrfviewer.mapping.fitting.pooled import pool
from mrfviewer.mapping.pulses.profiles import SHAPES, layers
from mrfviewer.phantom.voxels import noisy
from mrfviewer.sequences.catalogue import make_protocol
from mrfviewer.sequences.simulation import draw_prior, make_dictionary

FISP = load_protocol("fisp")
SPIN_ECHO = make_protocol({"sequence": "spin_echo", "echo_times_ms": list(range(10, 170, 10))})
INVERSIONS = make_protocol({"sequence": "inversion_recovery", "inversion_ms": [50, 150, 400, 800, 1500, 2500, 4000]})
SIDE = 24
TISSUE = draw_prior(FISP.changed(ranges={"T1": (600, 2000), "T2": (40, 150)}), SIDE**2, seed=1)


def sinc_profile():
    """Of a Hamming-windowed sinc of four lobes, at small flips. The fit's shapes were not made from it."""
    times = np.linspace(-1, 1, 201)
    pulse = np.sinc(2 * times) * (0.54 + 0.46 * np.cos(np.pi * times))
    return np.cos(4 * np.pi * np.outer(np.arange(0.025, 1.2, 0.05), times)) @ pulse / pulse.sum()


def scan(protocol, snr, side=SIDE, fluid=0.0, seed=0, **fields):
    tissue = {name: TISSUE[name][: side**2] for name in ("T1", "T2") if name in protocol.bounds} | fields
    water = {name: value for name, value in {"T1": 3600, "T2": 1700}.items() if name in tissue}
    signals = (1 - fluid) * simulate(protocol, tissue) + fluid * simulate(protocol, tissue | water)
    measured = noisy(signals / np.median(np.abs(signals).max(axis=1)), snr, np.random.default_rng(seed))
    measured = np.abs(measured) if np.isrealobj(signals) else measured
    return Volume(measured.reshape(side, side, 1, -1), np.diag([8, 8, 8, 1]), simulated=True)


def assert_right_and_honest(maps, name, truth=None):
    truth = TISSUE[name] if truth is None else truth
    value, sd, low, high = (maps[name, layer].ravel() for layer in ("value", "sd", "p05", "p95"))
    assert abs(np.median(value / truth - 1)) < 0.04
    assert np.mean((low <= truth) & (truth <= high)) >= 0.84
    assert np.median(sd) < 1.5 * np.sqrt(np.mean((value - truth) ** 2))
    assert not maps.warnings


@pytest.mark.parametrize("played", [{"b1": 0.8}, {"slice_profile": sinc_profile(), "inversion_efficiency": 0.92}])
def test_fisp(played):
    series = scan(FISP.changed(**played), 20)
    maps = fit_scan(series, source=FISP)
    assert_right_and_honest(maps, "T1")
    assert_right_and_honest(maps, "T2")
    assert "b1" not in maps.record.assumed
    ideal = fit_scan(series, source=FISP.changed(b1=1, slice_profile=1, inversion_efficiency=1))
    assert np.median(ideal["T2"].ravel() / TISSUE["T2"]) > 1.2


@pytest.mark.parametrize(("protocol", "name"), [(FISP, "T2"), (SPIN_ECHO, "T2")], ids=["fisp", "spin echo"])
def test_ideal_pulses_give_the_maps_of_stating_them(protocol, name):
    series = scan(protocol, 20)
    stated = protocol.changed(b1=1, slice_profile=1, **({"inversion_efficiency": 1} if protocol is FISP else {}))
    found, given = (fit_scan(series, source=each) for each in (protocol, stated))
    np.testing.assert_allclose(found[name], given[name], rtol=2e-3)
    np.testing.assert_allclose(found[name, "sd"], given[name, "sd"], rtol=0.03)


def test_stimulated_echoes_under_a_field_of_b1():
    across = np.linspace(-1, 1, SIDE)
    b1 = (0.95 - 0.1 * (across[:, None] ** 2 + across**2)).ravel()
    played = SPIN_ECHO.changed(slice_profile=sinc_profile())
    # All voxels of a scan share the error of its pulses, so it takes several scans to show the coverage.
    started = [Fit(Case(scan(played, 25, seed=seed, B1=b1), source=SPIN_ECHO)) for seed in range(3)]
    fits = [each.finish() for each in started]
    value, low, high, plain = (
        np.array([maps["T2", layer].ravel() / TISSUE["T2"] for maps in fits])
        for layer in ("value", "p05", "p95", "closedform")
    )
    assert np.median(value) == pytest.approx(1, abs=0.04)
    assert 0.84 <= np.mean((low <= 1) & (high >= 1)) <= 0.96
    assert np.median(plain) > 1.15
    assert started[0].posteriors.model.given == ("B1",)
    assert not any(line.startswith("B1") for line in pool([(started[0].posteriors, np.arange(20))]).lines())


def test_an_incomplete_inversion():
    maps = fit_scan(scan(INVERSIONS.changed(inversion_efficiency=0.85), 60), source=INVERSIONS)
    assert_right_and_honest(maps, "T1")
    assert maps.record.protocol.inversion_efficiency == pytest.approx(0.85, abs=0.015)


def test_what_a_few_voxels_leave_open_is_in_the_maps_and_in_the_inspector():
    fit = Fit(Case(scan(SPIN_ECHO.changed(b1=0.75), 25, side=2), source=SPIN_ECHO))
    maps = fit.finish()
    assert (maps["T2", "sd"] > 1.1 * maps["T2", "noisesd"]).all()
    assert any("Doubt about the pulses" in note.text for note in maps.record.notes)
    (marginal,) = (each for each in fit.posteriors.inspect((0, 0, 0)).marginals() if each.parameter.name == "T2")
    ends = [maps["T2", layer][0, 0, 0] for layer in ("p05", "p95")]
    np.testing.assert_allclose(
        np.interp([0.05, 0.95], marginal.posterior.cumsum(), marginal.edges[1:]), ends, rtol=0.03
    )
    np.testing.assert_allclose(
        [each[0, 0, 0] for each in fit.posteriors.quantiles("T2", (0.05, 0.95)).values()], ends, rtol=0.02
    )


def test_fluid_is_separated():
    series = scan(FISP, 20, fluid=0.2)
    maps = fit_scan(series, source=FISP.changed(fluid_t1_ms=3600, fluid_t2_ms=1700), fluid=True)
    assert_right_and_honest(maps, "T1")
    assert_right_and_honest(maps, "T2")
    assert_right_and_honest(maps, "Fluid", np.full(SIDE**2, 20))


def test_the_command_writes_a_fluid_map(cli, decay, tmp_path):
    status, printed, _ = cli("fit", decay, "--protocol", decay.with_name("Doe_Jane.toml"), "--fluid", "-o", tmp_path)
    assert status == 0 and "Fluid" in printed
    assert (tmp_path / "Doe_Jane_Fluidmap.nii.gz").is_file()


def test_fluid_needs_a_protocol_that_measures_t1_or_t2():
    decay = make_protocol({"sequence": "gradient_echo", "echo_times_ms": SPIN_ECHO.echo_times_ms})
    for source, cause in (decay, "neither T1 nor T2"), (make_dictionary(SPIN_ECHO, 256), "give a protocol"):
        with pytest.raises(InputError, match=cause):
            fit_scan(scan(SPIN_ECHO, 20), source=source, fluid=True)


def test_the_prior_keeps_t2_below_t1():
    drawn = draw_prior(FISP, 1000)
    assert len(drawn["T1"]) == 1000 and (drawn["T2"] < drawn["T1"]).all() and drawn["T2"].max() > 2000
    # Ranges that leave no room for that are meant otherwise.
    assert len(draw_prior(FISP.changed(ranges={"T1": (100, 200), "T2": (500, 900)}), 10)["T2"]) == 10


def test_a_saved_protocol_states_no_pulses_that_were_not_stated(tmp_path):
    save_protocol(FISP.changed(b1=1), tmp_path / "saved.toml")
    stated = load_protocol(tmp_path / "saved.toml").model_fields_set
    assert "b1" in stated and not {"slice_profile", "inversion_efficiency"} & stated


def test_a_few_layers_add_up_to_a_gaussian_slice():
    few = layers(FISP.layers_needed)
    tissue = {"T1": [800, 1500], "T2": [60, 100]}
    summed = simulate(FISP.changed(slice_profile=few.flips, slice_weights=few.thicknesses(np.eye(SHAPES)[0])), tissue)
    flips = np.exp(-(np.arange(0.02, 4, 0.04) ** 2) / 2)
    dense = simulate(FISP.changed(slice_profile=flips), tissue) / flips.mean()
    assert np.linalg.norm(summed - dense) < 2e-3 * np.linalg.norm(dense)


def test_a_coarse_model_owns_up_to_its_errors():
    protocol = load_protocol("bssfp").changed(flip_deg=load_protocol("bssfp").flip_deg[:96], tr_ms=10)
    truth = draw_prior(protocol, 2000, seed=1)
    signals = simulate(protocol, truth)
    signals = noisy(signals / np.abs(signals).max(axis=1, keepdims=True), 25, np.random.default_rng(0))
    maps = fit_scan(Volume(signals[:, None, None], np.eye(4)), source=make_dictionary(protocol, 16_384 + 2048))
    for name in "T1", "T2":
        assert np.mean((maps[name].ravel() - truth[name]) ** 2) < 1.2**2 * np.mean(maps[name, "sd"] ** 2)
