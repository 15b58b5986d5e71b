"""Gridded frames and other programs' coefficients, from a simulated spiral scan of in-vivo maps."""

import numpy as np
import pytest
from reconstructions import coverage_and_width, gridded_frames, least_squares
from scipy import ndimage
from spiral_scans import IDEAL_PULSES, dictionary_basis, spiral_scan

from mrfviewer import load_protocol, simulate
from mrfviewer.core.volume import Volume
from mrfviewer.mapping.case import Case
from mrfviewer.mapping.fitting.fit import Fit
from mrfviewer.mapping.residuals.aliasing import Aliasing
from mrfviewer.phantom.voxels import noisy

FISP = load_protocol("fisp").changed(**IDEAL_PULSES)
BASIS = dictionary_basis(FISP, 5).astype(np.complex64)


@pytest.fixture(scope="module")
def scan(data):
    return spiral_scan(data, FISP, subject=1, size=80, snr=25, coils=4)


def fit_of(image, basis=None, protocol=FISP):
    fit = Fit(Case(Volume(np.asfortranarray(image[:, :, None]), np.eye(4)), source=protocol, basis=basis))
    fit.finish()
    return fit


def assert_honest(maps, scan):
    for coverage, width in coverage_and_width(maps, scan).values():
        assert coverage >= 0.8
        assert width <= 2
    assert not maps.warnings
    background = ~ndimage.binary_dilation(scan.truth["T1"] > 0, iterations=3)
    assert np.isfinite(maps["T1"][background]).mean() < 0.05


def test_gridded_frames(scan):
    frames = gridded_frames(scan)
    fit = fit_of(frames)
    assert_honest(fit.maps, scan)
    curve = fit.posteriors.inspect((*np.argwhere(scan.solid)[500], 0)).curve
    assert curve.measured.shape == curve.noise.shape == (FISP.sample_count,)
    assert fit_of(frames, protocol=FISP.changed(flip_deg=np.roll(FISP.flip_deg, 25))).maps.warnings


def test_least_squares(scan):
    assert_honest(fit_of(least_squares(scan, BASIS, 10), BASIS).maps, scan)


@pytest.mark.parametrize("basis", [None, BASIS], ids=["frames", "coefficients"])
def test_plain_noise_keeps_the_intervals_that_it_has_when_it_is_known(scan, basis):
    signals = simulate(FISP, {name: values[scan.solid] for name, values in scan.truth.items()})
    frames = np.zeros((scan.solid.size, FISP.sample_count), np.complex64)
    frames[scan.solid.ravel()] = signals / np.abs(signals).max()
    frames = noisy(frames, 20, np.random.default_rng(0)).reshape(*scan.solid.shape, -1)
    image = Volume((frames if basis is None else frames @ basis.conj())[:, :, None], np.eye(4))
    measured, known = (Fit(Case(image, source=FISP, basis=basis, noise=noise)).finish() for noise in (None, 1 / 20))
    assert np.nanmedian(measured["T1", "sd"] / known["T1", "sd"]) == pytest.approx(1, abs=0.12)


@pytest.mark.parametrize("count", [40, 400], ids=["fewer voxels than frames", "more"])
def test_coefficients_steer_around_aliasing(count):
    random = np.random.default_rng(0)
    times = np.arange(96)
    curves = np.linalg.qr(np.exp(-times[:, None] / [200, 30, 8])).Q
    basis = curves * np.exp(0.3j * times**2)[:, None]
    truth = random.normal([10, 0, 0], 1, (count, 3)) * np.exp(2j * np.pi * random.random((count, 1)))
    shapes = np.exp(2j * np.pi * np.outer([1, -1], times) / 48) * np.exp(0.3j * times**2)
    frames = truth @ basis.T + 0.3 * (random.normal(size=(count, 2, 2)) @ [1, 1j]) @ shapes
    projection = Aliasing.of(frames, basis).projection(basis)
    np.testing.assert_allclose(basis.T @ projection.conj(), np.eye(3), atol=1e-4)
    steered, plain = (np.linalg.norm(frames @ each.conj() - truth) for each in (projection, basis))
    assert steered < 0.2 * plain
