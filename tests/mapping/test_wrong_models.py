"""Series that do not follow their protocol, simulated."""

import numpy as np
import pytest
from scipy import ndimage

from mrfviewer import fit_scan, load_protocol, simulate
from mrfviewer.mapping.residuals.like_voxels import Residuals
from mrfviewer.mapping.residuals.roughness import rough_variances
from mrfviewer.phantom.voxels import column, noisy
from mrfviewer.sequences.simulation import draw_prior

IDEAL_PULSES = {"b1": 1, "slice_profile": [1], "inversion_efficiency": 1}
FISP = load_protocol("fisp").changed(**IDEAL_PULSES)
UNSTATED_INVERSION = load_protocol("fisp").changed(b1=1, slice_profile=[1])
PAUSED = FISP.per_pulse("tr_ms") + 1000 * (np.arange(FISP.sample_count) == 96)
PLAYED = {
    "right": FISP,
    "late": FISP.changed(flip_deg=np.roll(FISP.flip_deg, 25)),
    "paused": FISP.changed(tr_ms=PAUSED),
}
TISSUE = draw_prior(FISP.changed(ranges={"T1": (600, 2000), "T2": (40, 150)}), 400, seed=1)
SNR = 20


def frames_of(protocol, tissue=TISSUE):
    signals = simulate(protocol, tissue)
    random = np.random.default_rng(0)
    scales = np.exp(2j * np.pi * random.random((len(signals), 1))) / np.abs(signals).max(axis=1, keepdims=True)
    return noisy(signals * scales, SNR, random)


def basis_of(protocol, rank=5):
    """From entries as they are simulated, among which short times count for little."""
    return np.linalg.svd(simulate(protocol, draw_prior(protocol, 256)), full_matrices=False).Vh[:rank].T


def fit_coefficients(frames, basis, protocol=FISP):
    return fit_scan(column(frames @ basis.conj()), source=protocol, basis=basis)


def assert_warned(maps):
    (warning,) = maps.warnings
    assert all(cause in warning for cause in ("schedule", "order of the frames", "repeats", "B1"))
    assert maps.record.poor_fit_fraction > 0.9


def assert_passed(maps):
    assert not maps.warnings
    assert maps.record.poor_fit_fraction < 0.05


@pytest.mark.parametrize("played", ["late", "paused"])
@pytest.mark.parametrize("basis_from", ["played", "stated"])
def test_a_wrong_schedule_on_coefficients(played, basis_from):
    basis = basis_of(PLAYED[played] if basis_from == "played" else FISP)
    wrong = fit_coefficients(frames_of(PLAYED[played]), basis)
    assert_warned(wrong)
    assert wrong.record.noise_sd == pytest.approx(1 / SNR, rel=0.25)
    right = fit_coefficients(frames_of(FISP), basis_of(FISP))
    assert_passed(right)
    assert np.nanmedian(wrong["T1", "sd"]) > np.nanmedian(right["T1", "sd"])


@pytest.mark.parametrize("form", [np.asarray, np.abs], ids=["complex", "magnitude"])
def test_frames_out_of_order(form):
    frames = form(frames_of(FISP))
    assert_passed(fit_scan(column(frames), source=FISP))
    assert_warned(fit_scan(column(frames[:, ::-1]), source=FISP))
    shuffled = fit_scan(column(np.random.default_rng(0).permutation(frames, axis=1)), source=FISP)
    assert_warned(shuffled)
    if form is np.asarray:
        assert shuffled.record.noise_sd == pytest.approx(1 / SNR, rel=0.05)


def test_a_basis_of_another_schedule():
    maps = fit_coefficients(frames_of(FISP), basis_of(PLAYED["late"]))
    assert_warned(maps)
    assert "basis" in maps.warnings[0]


@pytest.mark.parametrize("count", [1, 3, 24, 400])
def test_one_tissue_in_few_voxels_or_many(count):
    tissue = {"T1": np.full(count, 1000.0), "T2": np.full(count, 70.0)}
    assert_passed(fit_coefficients(frames_of(FISP, tissue), basis_of(FISP)))
    assert fit_scan(column(frames_of(PLAYED["late"], tissue)), source=FISP).record.poor_fit_fraction == 1
    if count > 3:
        assert_warned(fit_coefficients(frames_of(PLAYED["late"], tissue), basis_of(FISP)))


def test_noise_that_adjacent_voxels_share_is_no_error_of_the_model():
    random = np.random.default_rng(0)
    places = np.argwhere(np.ones((22, 22, 1)))
    # Tissue changes smoothly, so a voxel's likes are the voxels around it.
    fitted = np.column_stack([np.ones(len(places)), places[:, :2] / 40, np.zeros((len(places), 5))])
    noise = ndimage.gaussian_filter(random.normal(size=(22, 22, 8)), (0.8, 0.8, 0), mode="wrap").reshape(-1, 8)
    noise *= 0.1 / noise.std()
    assert Residuals(places, fitted, noise, 2).shared_error == 0
    erring = Residuals(places, fitted, noise + 0.3 * np.eye(8)[-1] * np.linalg.norm(fitted, axis=1)[:, None], 2)
    assert erring.shared_error == pytest.approx(0.3, rel=0.15)
    assert erring.noise_over(np.full(len(places), 0.1)) == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("stated", [UNSTATED_INVERSION, FISP], ids=["measured inversion", "stated pulses"])
def test_a_missing_wait_between_repeats_is_named(stated):
    repeated = FISP.changed(periodic=True, wait_ms=1200)
    maps = fit_coefficients(frames_of(repeated), basis_of(repeated), stated)
    assert_warned(maps)
    assert "repeats after a wait of about 1." in maps.warnings[0]


def test_imperfect_pulses_and_fluid_are_no_slip_in_the_schedule():
    basis = basis_of(FISP)
    incomplete = frames_of(FISP.changed(inversion_efficiency=0.85))
    assert_passed(fit_coefficients(incomplete, basis, UNSTATED_INVERSION))
    mixed = 0.9 * simulate(FISP, TISSUE) + 0.1 * simulate(FISP, {"T1": 3500, "T2": 1500})
    assert_passed(fit_coefficients(noisy(mixed / np.abs(mixed).max(), SNR, np.random.default_rng(0)), basis))


def test_a_basis_with_odd_and_even_echoes_does_not_hide_the_noise():
    echoes = np.arange(16)
    decays = np.exp(-echoes[:, None] / [2, 5, 15, 50])
    basis = np.linalg.qr(np.hstack([decays, decays * (-1) ** echoes[:, None]])).Q
    variances, _ = rough_variances(np.random.default_rng(0).normal(size=(2000, 16)), basis)
    assert np.median(variances) == pytest.approx(1, abs=0.05)


def test_a_shift_is_named_the_right_way_round():
    """The train's lobes are 48 pulses long, so 25 pulses late resembles 23 early."""
    (warning,) = fit_coefficients(frames_of(PLAYED["late"]), basis_of(FISP, 6)).warnings
    assert "25 pulses later" in warning
