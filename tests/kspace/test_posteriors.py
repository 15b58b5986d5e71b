"""The fast posteriors against dense algebra."""

import numpy as np
import pytest
from scipy.stats import spearmanr

from mrfviewer.kspace.fourier import fourier_rows, frequencies, to_kspace
from mrfviewer.kspace.haar import details
from mrfviewer.kspace.lines import centre_out, line_mask
from mrfviewer.kspace.measurement import Measurement
from mrfviewer.kspace.planes import from_planes
from mrfviewer.kspace.reconstruction import reconstruct
from mrfviewer.kspace.variational import GaussianFit, posterior_sd
from mrfviewer.sampling.baselines import BASELINES
from mrfviewer.sampling.design.columns import ColumnModel
from mrfviewer.sampling.design.information import InformationGain
from mrfviewer.sampling.design.lines import LineDesigner


def as_real(matrix):
    return np.block([[matrix.real, -matrix.imag], [matrix.imag, matrix.real]])


def flat(image):
    return np.concatenate([image.real.ravel(), image.imag.ravel()])


class Dense:
    """The double loop's Gaussian for a small image, as matrices."""

    def __init__(self, image, lines, loops=0):
        self.data = Measurement(to_kspace(image), line_mask(lines, image.shape))
        self.fit = fit = GaussianFit(self.data, tolerance=1e-5, max_steps=2000)
        basis = np.eye(image.size).reshape(-1, *image.shape)
        self.encoding = to_kspace(basis * from_planes(fit.phase.planes, image.shape[1]))
        self.bands = np.array([details(pixel).ravel() for pixel in basis]).T
        self.lines, size = lines, image.size
        self.refit()
        for _ in range(loops):
            both = self.covariance[:size, :size] + self.covariance[size:, size:]
            fit.detail_variance = ((self.bands @ both) * self.bands).sum(axis=1).reshape(2, 3, *image.shape)
            fit.imag_variance = np.diag(self.covariance)[size:].reshape(image.shape)
            fit.inner_step()
            self.refit()

    def rows(self, lines):
        return as_real(self.encoding[:, lines].reshape(len(self.encoding), -1).T)

    def refit(self):
        weights = np.repeat(self.fit.detail_precision, 3, axis=1).ravel()
        prior = np.kron(np.eye(2), self.bands.T * weights @ self.bands)
        prior += np.diag(flat(1j * self.fit.imag_precision))
        sampled = self.rows(self.lines)
        self.covariance = np.linalg.inv(self.fit.data_precision * sampled.T @ sampled + prior)

    def gain(self, line):
        rows = self.rows([line])
        return np.linalg.slogdet(np.eye(len(rows)) + self.fit.data_precision * rows @ self.covariance @ rows.T)[1]


def test_the_mean_and_the_sampled_variances_match_dense_algebra(blocks):
    image, lines = blocks(12, 32), [2, 5, 6, 7, 9]
    dense = Dense(image, lines)
    dense.fit.inner_step()
    dense.refit()
    measured = flat(to_kspace(image)[lines] / dense.data.scale)
    mean = dense.covariance @ (dense.fit.data_precision * dense.rows(lines).T @ measured)
    np.testing.assert_allclose(flat(dense.fit.mean), mean, atol=2e-3)
    random = np.random.default_rng(0)
    draws = np.array([flat(dense.fit.sample(random)) for _ in range(150)])
    ratio = np.mean(draws**2, axis=0) / np.diag(dense.covariance)
    assert ratio.mean() == pytest.approx(1, abs=0.04)
    assert ratio.std() < 1.3 * np.sqrt(2 / len(draws))


def test_the_sd_covers_the_error_and_falls_with_more_lines(blocks):
    truth = blocks(64, 64)
    kspace, spreads = to_kspace(truth), []
    for count in (16, 40):
        mask = BASELINES["Variable density"].mask(truth.shape, count)
        sd = posterior_sd(kspace, mask)
        assert np.mean(np.abs(np.abs(reconstruct(kspace, mask)) - np.abs(truth)) < 1.645 * sd) > 0.85
        spreads.append(sd.mean())
    assert spreads[1] < 0.7 * spreads[0]


def test_column_gains_are_exact_for_their_model(blocks):
    columns = ColumnModel([blocks(15, 24)], 4)
    columns.roughness = roughness = 0.2
    lines = [7, 8, 3]
    expected = np.zeros(15)
    for diagonal, links, phase in zip(columns.diagonal, columns.links, columns.phase, strict=True):
        tridiagonal = np.diag(diagonal) - np.diag(links[:-1], 1) - np.diag(links[:-1], -1)
        encoding = fourier_rows(15, frequencies(15)) * phase * np.sqrt(2) / columns.noise
        precision = np.kron(np.diag([1, 1 / roughness]), tridiagonal)
        precision += as_real(encoding[lines]).T @ as_real(encoding[lines])
        for line in range(15):
            rows = as_real(encoding[[line]])
            expected[line] += np.log2(np.linalg.det(np.eye(2) + rows @ np.linalg.solve(precision, rows.T))) / 2
    expected[lines] = np.nan
    gains = InformationGain(columns, lines).gains()
    np.testing.assert_allclose(gains, expected * columns.stands_for, rtol=1e-3)


def test_column_design_agrees_with_the_full_double_loop(blocks):
    image, lines = blocks(20, 32), centre_out(20)[:5].tolist()
    designer, free = LineDesigner([image]), np.setdiff1d(np.arange(20), lines)
    dense = Dense(image, lines, loops=2)
    assert spearmanr([dense.gain(line) for line in free], designer.gains(lines)[free]).statistic > 0.7
    fast = designer.design(9, lines)
    while len(lines) < 9:
        lines.append(max(set(range(20)) - set(lines), key=Dense(image, lines, loops=1).gain))

    def error(chosen):
        mask = designer.candidates.pattern(chosen)
        return np.linalg.norm(abs(reconstruct(to_kspace(image) * mask, mask)) - abs(image))

    assert error(fast) < 1.1 * error(lines)
