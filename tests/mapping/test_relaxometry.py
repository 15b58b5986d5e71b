from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from mrfviewer import InputError, fit_scan, load_protocol, load_volume, simulate
from mrfviewer.core.volume import Volume
from mrfviewer.inference.subspace import Subspace
from mrfviewer.mapping.case import Case
from mrfviewer.mapping.fitting.fit import Fit
from mrfviewer.phantom.voxels import column, noisy, simulated_voxels
from mrfviewer.sequences.catalogue import make_protocol
from mrfviewer.sequences.dictionary import Dictionary
from mrfviewer.sequences.simulation import draw_prior, make_dictionary

FISP = load_protocol("fisp")
TRUTH = draw_prior(FISP, 2000, seed=1)


def coverage(maps, name, truth=TRUTH):
    return np.mean((maps[name, "p05"].ravel() <= truth[name]) & (truth[name] <= maps[name, "p95"].ravel()))


def rmse(maps, name):
    return np.sqrt(np.mean((maps[name].ravel() - TRUTH[name]) ** 2))


def sphere(data, number):
    stored = np.load(data / "relaxometry" / "se_epi_sphere.npz")
    series, (tr, te, flip, refocus) = (
        stored[f"mrf_list{number}"][:, :, 1:].astype(np.float32),
        stored[f"offsets_list{number}"].T,
    )
    times = {"te_ms": (32 + te).tolist(), "tr_ms": (130 + 2 * te + tr).tolist(), "ranges": {"B1": (0.7, 1.4)}}
    protocol = make_protocol(
        {"sequence": "se_epi", "flip_deg": flip.tolist(), "refocus_deg": refocus.tolist(), **times}
    )
    brightness = series.mean(axis=-1)[..., 0]
    return fit_scan(Volume(series, np.eye(4)), source=protocol), ndimage.binary_erosion(
        brightness > 0.4 * brightness.max(), iterations=2
    )


@pytest.mark.parametrize("number", [2, 3, 4])
def test_the_sphere(data, number):
    maps, inside = sphere(data, number)
    assert np.median(maps["T1"][inside]) == pytest.approx(282, rel=0.1)
    assert np.median(maps["T2"][inside]) == pytest.approx(214, rel=0.03)


@pytest.mark.parametrize(("number", "name"), [(5, "T2"), (6, "T2"), (7, "T2"), (8, "T1")])
def test_what_a_schedule_cannot_encode_stays_uncertain(data, number, name):
    maps, inside = sphere(data, number)
    assert np.median(maps[name, "confidence"][inside]) <= 0.5


def test_the_kidney(data):
    # The reference value is that of a complete inversion.
    settings = {"inversion_ms": list(range(100, 1801, 100)), "slice_delay_ms": 53.7, "inversion_efficiency": 1}
    protocol = make_protocol({"sequence": "inversion_recovery"} | settings)
    scan, region = load_volume(data / "relaxometry" / "ir_kidney" / "00901__.nii.gz"), np.s_[37:55, 65:85, :2]
    everywhere = fit_scan(scan, source=protocol, mask=replace(scan, data=np.ones(scan.grid, np.float32)))
    assert everywhere["T1"][region].mean() == pytest.approx(1026, rel=0.03)
    # Without a mask, the region's few voxels at the level of the noise count as background.
    maps = fit_scan(scan, source=protocol)
    assert np.isfinite(maps["T1"][region]).mean() >= 0.95
    assert np.nanmean(maps["T1"][region]) == pytest.approx(1026, rel=0.03)
    # The closed form leaves the inversion's efficiency free.
    assert np.nanmedian(maps["T1", "closedform"][region]) == pytest.approx(1285, rel=0.1)


@pytest.mark.parametrize("snr", [5, 20, 60])
def test_complex_fisp_beats_matching_and_its_intervals_hold(snr):
    series, _ = simulated_voxels(FISP, TRUTH, snr)
    maps, matched = (fit_scan(series, source=FISP, method=method) for method in ("gllim", "match"))
    for name in TRUTH:
        assert rmse(maps, name) <= 1.02 * rmse(matched, name)
        assert 0.86 <= coverage(maps, name) <= 0.94
    density = 1 / np.abs(simulate(FISP, TRUTH)).max(axis=1)
    assert np.median(maps["PD"].ravel() / density) == pytest.approx(1, abs=0.01)
    assert np.median(maps["T1"].ravel() / TRUTH["T1"]) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("form", [np.abs, lambda data: (1j * data).real])
def test_magnitudes_and_real_series(form):
    signals = simulate(FISP, TRUTH)
    series = column(form(noisy(signals / np.abs(signals).max(axis=1, keepdims=True), 20, np.random.default_rng(0))))
    maps = fit_scan(series, source=FISP)
    assert all(0.86 <= coverage(maps, name) <= 0.94 for name in TRUTH)


def test_subspace_coefficients():
    series, _ = simulated_voxels(FISP, TRUTH, 20)
    basis = (Subspace.of(make_dictionary(FISP, 2048).signals, rank=5).basis * np.exp(1j * np.arange(5))).astype(
        np.complex64
    )
    coefficients = replace(series, data=series.data @ basis.conj())
    maps = fit_scan(coefficients, source=FISP, basis=basis)
    assert all(0.86 <= coverage(maps, name) <= 0.94 for name in TRUTH)
    with pytest.raises(InputError, match=r"5 frames, but the protocol has 192.*`basis`"):
        fit_scan(coefficients, source=FISP)


def test_a_b1_map_in_per_cent():
    b1 = np.random.default_rng(0).uniform(0.8, 1.2, 2000)
    series, _ = simulated_voxels(FISP, TRUTH | {"B1": b1}, 20)
    given = {"B1": replace(series, data=100 * b1.reshape(series.grid))}
    maps, matched = (fit_scan(series, source=FISP, given=given, method=method) for method in ("gllim", "fast-match"))
    assert all(0.86 <= coverage(maps, name) <= 0.95 for name in TRUTH)
    assert np.median(np.abs(matched["T2"].ravel() / TRUTH["T2"] - 1)) < 0.1


def test_a_grid_trains_as_well_as_a_sobol_sequence():
    t1, t2 = (each.ravel() for each in np.meshgrid(np.geomspace(100, 5000, 45), np.geomspace(10, 2500, 45)))
    # The same prior as the protocol's.
    t1, t2 = t1[t2 < t1], t2[t2 < t1]
    grid = Dictionary(simulate(FISP, {"T1": t1, "T2": t2}), np.column_stack([t1, t2]), ("T1", "T2"), ("ms", "ms"))
    series, _ = simulated_voxels(FISP, TRUTH, 20)
    gridded, sobol = (fit_scan(series, source=each) for each in (grid, make_dictionary(FISP, len(t1))))
    for name in TRUTH:
        assert rmse(gridded, name) <= 1.05 * rmse(sobol, name) and 0.86 <= coverage(gridded, name) <= 0.94


def test_off_resonance_in_bssfp():
    protocol = load_protocol("bssfp").changed(ranges={"T1": (300, 3000), "T2": (20, 300), "df": (-20, 20)})
    truth = draw_prior(protocol, 1000, seed=1)
    fit = Fit(Case(simulated_voxels(protocol, truth, 15)[0], source=protocol))
    maps, curve = fit.finish(), fit.posteriors.inspect((3, 0, 0)).curve
    assert all(0.85 <= coverage(maps, name, truth) <= 0.95 for name in truth)
    assert np.std((curve.measured - curve.fitted) / curve.noise) == pytest.approx(1, abs=0.25)


def test_a_decay_takes_its_times_from_the_files(data):
    series = load_volume(data / "formats" / "synthetic" / "bids")
    maps = fit_scan(series, source=make_protocol({"sequence": "gradient_echo"}))
    for key in ("T2star", ("T2star", "closedform")):
        assert np.nanmedian(maps[key]) == pytest.approx(30, rel=0.01)


def test_the_wrong_protocol_is_called_out():
    series, _ = simulated_voxels(FISP.changed(flip_deg=np.roll(FISP.flip_deg, 25)), TRUTH, 60)
    assert "fits the model poorly" in Fit(Case(series, source=FISP)).maps.warnings[0]


def test_the_network_estimates_all_three():
    series, _ = simulated_voxels(FISP, TRUTH, 60)
    maps = fit_scan(series, source=make_dictionary(FISP, 4096), method="network")
    truth = TRUTH | {"PD": 1 / np.abs(simulate(FISP, TRUTH)).max(axis=1)}
    assert all(np.median(np.abs(maps[name].ravel() / truth[name] - 1)) < 0.06 for name in truth)
    assert ("T1", "sd") not in maps.layers
