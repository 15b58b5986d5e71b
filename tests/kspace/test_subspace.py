from dataclasses import replace

import numpy as np
import pytest
from scipy import io

from mrfviewer.core.errors import Cancelled, InputError
from mrfviewer.io.cfl import read_cfl
from mrfviewer.kspace.fourier import frequencies, to_image, to_kspace
from mrfviewer.kspace.raw_images import reconstructed
from mrfviewer.kspace.raw_scan import RawScan, RawSlice
from mrfviewer.kspace.reconstruction import reconstruct
from mrfviewer.kspace.subspace.channels import in_channels, noise_covariance
from mrfviewer.kspace.subspace.encoding import OnLines
from mrfviewer.kspace.subspace.off_grid import OffGrid
from mrfviewer.kspace.subspace.readouts import positions
from mrfviewer.kspace.subspace.sensitivities import sensitivities_of

SHAPE = 45, 38
ONE_CURVE = np.ones((1, 1), np.float32)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=(*shape, 2)).astype("f4").view("c8")[..., 0]


def relative(found, wanted):
    return np.linalg.norm(found - wanted) / np.linalg.norm(wanted)


def waves(k, shape):
    """The Fourier matrix (arms, points, x, y), written out."""
    x, y = (frequencies(size) / size for size in shape)
    return np.exp(-2j * np.pi * (k[..., :1, None] * x[:, None] + k[..., 1:, None] * y)) / np.sqrt(np.prod(shape))


def head(shape=SHAPE, coils=6):
    """An image, and the smooth sensitivities (coils, x, y) that see it."""
    x, y = np.meshgrid(*(2 * frequencies(size) / size for size in shape), indexing="ij")
    image = (np.hypot(x, y) < 0.8) * (1 + (np.hypot(x - 0.2, y) < 0.3)) * np.exp(1j * x)
    seen = 1 / (x + 1j * y - 1.7 * np.exp(2j * np.pi * np.arange(coils) / coils)[:, None, None]) ** 2
    return image, seen / np.linalg.norm(seen, axis=0)


def lines_of(kspace, lines, **fields):
    return RawSlice(np.ascontiguousarray(kspace[:, :, lines].transpose(2, 0, 1)), 0 * lines, lines=lines, **fields)


@pytest.mark.parametrize(("real", "off_resonance"), [(True, False), (False, False), (False, True)])
def test_the_convolution_is_the_normal_operator_of_the_written_out_encoding(real, off_resonance):
    # Scattered thinly over the grid, every sample has the full weight.
    cells = np.stack(np.meshgrid(np.arange(-20, 21, 5), np.arange(-15, 16, 5)), axis=-1).reshape(7, 9, 2)
    k = cells + np.random.default_rng(0).uniform(-0.5, 0.5, cells.shape)
    frames, arms = np.arange(14), np.arange(14) % 7
    curves = np.exp(2j * np.pi * np.outer(frames, range(3)) / 14).astype("c8") / 14**0.5
    curves = np.sign(noise(14, 3).real) / np.float32(14**0.5) if real else curves
    sensitivities, coefficients = noise(2, 2, *SHAPE, seed=1), noise(2, 3, *SHAPE, seed=2)
    times_ms = np.linspace(0, 6, 9)
    field_hz = np.repeat([-40.0, 10, 110], 15)[:, None] * np.ones(SHAPE)
    matrix = waves(k, SHAPE) * np.exp(2j * np.pi * off_resonance * field_hz * times_ms[:, None, None] / 1000)
    seen = np.einsum("csxy,skxy->ckxy", sensitivities, coefficients)
    samples = np.einsum("tpxy,tk,ckxy->tcp", matrix[arms], curves, seen, optimize=True).astype("c8", order="C")
    back = np.einsum("tpxy,tk,tcp->ckxy", matrix[arms].conj(), curves.conj(), samples, optimize=True)
    wanted = np.einsum("csxy,ckxy->skxy", sensitivities.conj(), back)

    readouts = RawSlice(samples, frames, arms, k, times_ms=times_ms)
    encoding = OffGrid(readouts, SHAPE, curves, field_hz if off_resonance else None)
    tolerance = 0.02 if off_resonance else 0.002
    assert relative(encoding.see_through(sensitivities), wanted) < tolerance
    assert relative(encoding.normal(coefficients), wanted) < tolerance


@pytest.mark.parametrize("axis", [0, 1])
def test_lines_with_averages_and_a_partial_echo_have_the_written_out_encoding(axis):
    frames, lines = np.array([0, 0, 1, 2, 2, 3]), np.array([3, 3, 20, 3, 19, 7])
    curves, sensitivities, coefficients = noise(4, 2), noise(3, 1, *SHAPE, seed=1), noise(1, 2, *SHAPE, seed=2)
    measured = np.arange(SHAPE[1 - axis]) > 9
    blank = RawSlice(np.zeros((6, 3, len(measured))), frames, lines=lines, phase_axis=axis, measured_points=measured)
    matrix = waves(positions(blank, SHAPE)[lines], SHAPE) * measured[:, None, None]
    samples = np.einsum("tpxy,tk,ckxy->tcp", matrix, curves[frames], sensitivities * coefficients, optimize=True)
    back = np.einsum("tpxy,tk,tcp->ckxy", matrix.conj(), curves[frames].conj(), samples, optimize=True)
    wanted = (sensitivities.conj() * back).sum(axis=0)
    encoding = OnLines(replace(blank, samples=samples.astype("c8", order="C")), SHAPE, curves)
    assert relative(encoding.see_through(sensitivities)[0], wanted) < 1e-5
    assert relative(encoding.normal(coefficients)[0], wanted) < 1e-5


def test_noise_is_found_without_a_noise_scan_and_is_whitened():
    image, coils = head((96, 96))
    mixing = np.eye(6) + 0.4 * noise(6, 6)
    added = np.tensordot(mixing, noise(6, 96, 96, seed=1), 1)
    readouts = lines_of(to_kspace(20 * image * coils) + added, np.arange(96))
    scan = RawScan.of_slices([readouts], (96, 96))
    assert relative(noise_covariance(scan, readouts, None), 2 * mixing @ mixing.conj().T) < 0.2
    stated = replace(scan, noise=added.reshape(6, -1))
    whitened = in_channels(stated, readouts, None, 0)[1].from_coils @ stated.noise
    assert relative(np.cov(whitened), 2 * np.eye(len(whitened))) < 0.15


def test_many_coils_become_few_channels():
    image, coils = head(coils=32)
    readouts = lines_of(to_kspace(1000 * image * coils) + noise(32, *SHAPE), np.arange(SHAPE[1]))
    compressed, channels = in_channels(RawScan.of_slices([readouts], SHAPE), readouts, None, 0.003)
    assert compressed.coil_count <= 8
    assert relative(channels.to_coils @ compressed.samples, readouts.samples) < 0.07


@pytest.mark.parametrize("separate", [False, True])
def test_sensitivities_come_from_the_centre_or_from_a_calibration_scan(separate):
    image, coils = head()
    kspace = to_kspace(image * coils).astype("c8")
    readouts = lines_of(kspace, np.arange(8, 30))
    if separate:
        readouts = lines_of(kspace, np.arange(0, 38, 3), calibration=readouts)
    found = sensitivities_of(readouts, SHAPE, ONE_CURVE)
    assert found.shape[1] == 1
    assert np.abs(np.vecdot(found[:, 0], coils, axis=0))[image != 0].min() > 0.995


def test_an_acquired_head_that_folds_over_is_unfolded(data):
    images = to_image(read_cfl(data / "kspace/espirit_full.cfl").squeeze().transpose(2, 0, 1))
    folded = np.zeros((8, 230, 130), np.complex64)
    np.add.at(folded, (slice(None), slice(None), (np.arange(180) - 25) % 130), images)
    sampled = (frequencies(130) % 3 == 0) | (np.abs(frequencies(130)) < 12)
    scan = RawScan.of_slices([lines_of(to_kspace(folded), np.flatnonzero(sampled))], (230, 130))
    image = reconstructed(scan)[:, :, 0, 0]
    # `bart pics` with two sets leaves 6.7 %, and one set 11.7 %.
    assert relative(np.abs(image), np.linalg.norm(folded, axis=0)) < 0.06
    assert relative(reconstruct(to_kspace(folded), np.tile(sampled, (230, 1))), image) < 1e-3


def test_a_third_of_an_acquired_spiral_calibrates_itself(data):
    stored = io.loadmat(data / "kspace/espirit_spiral.mat")
    inner = np.abs(stored["k"][:, 0]) < 0.125
    k = 360 * np.stack([stored["k"].real.T, stored["k"].imag.T], axis=-1)[:, inner]
    samples = stored["data"][inner].transpose(1, 2, 0)

    def image(arms):
        return np.abs(reconstructed(RawScan.of_slices([RawSlice(samples[arms], 0 * arms, arms, k)], (90, 90))))

    assert relative(image(np.arange(0, 60, 3)), image(np.arange(60))) < 0.1


@pytest.fixture
def series():
    """Three frames of lines in three slices, of which the first is empty."""
    image, coils = head()
    frames, lines = np.divmod(np.arange(3 * SHAPE[1]), SHAPE[1])
    samples = to_kspace(image * coils).transpose(2, 0, 1)[lines] * 0.5 ** frames[:, None, None]
    return RawScan.of_slices([RawSlice(size * samples, frames, lines=lines) for size in (0, 1e-6, 1e5)], SHAPE)


def test_full_scans_give_the_root_sum_of_squares_at_any_scale(series):
    images = np.abs(reconstructed(series))
    assert not images[:, :, 0].any()
    for index, size in ((1, 1e-6), (2, 1e5)):
        assert relative(images[:, :, index], size * np.abs(head()[0])[:, :, None] * 0.5 ** np.arange(3)) < 0.005


def test_a_reconstruction_can_be_cancelled(series):
    def cancel(stage, fraction):
        if fraction > 0.4:
            raise Cancelled

    with pytest.raises(Cancelled):
        reconstructed(series, cancel)


def test_samples_that_are_not_numbers_are_refused(series):
    series.read_slice(1).samples[5, 2, 7] = np.nan
    with pytest.raises(InputError, match="NaN"):
        reconstructed(series)
