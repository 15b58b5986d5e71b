import numpy as np
import pytest

from mrfviewer.core.progress import silent
from mrfviewer.kspace.fourier import to_image, to_kspace
from mrfviewer.kspace.lines import scaled_lines
from mrfviewer.kspace.raw_scan import RawScan, RawSlice
from mrfviewer.kspace.subspace.curves import learnt_curves, signal_basis
from mrfviewer.kspace.subspace.solution import SliceSolution
from mrfviewer.sampling.design.frames import design_frames

PLANE = (0, 2)
ROWS, FRAMES, COLS = 45, 24, 38


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=(*shape, 2)).view(complex)[..., 0]


def scan(seed):
    """The k-space of overlapping discs, each with one of three decays, in unit noise."""
    random, (y, x) = np.random.default_rng(seed), np.ogrid[:ROWS, :COLS]
    images = np.zeros((ROWS, FRAMES, COLS), complex)
    for disc in range(12):
        inside = np.hypot(y - random.uniform(10, 35), x - random.uniform(10, 28)) < random.uniform(2, 9)
        images += 40 * inside[:, None] * np.exp(-np.arange(FRAMES) / (3, 10, 50)[disc % 3])[:, None]
    return to_kspace(images * np.exp(0.03j * x) + noise(ROWS, FRAMES, COLS, seed=seed), PLANE)


def random_lines(budget):
    waits = np.random.default_rng(0).random((FRAMES, ROWS))
    waits[:, ROWS // 2 - 1 : ROWS // 2 + 2] = 0
    return waits.argsort(axis=1).argsort(axis=1) < budget


def raw(kspace, lines):
    frames, rows = np.nonzero(lines)
    readouts = RawSlice(kspace[rows, frames, None], frames, lines=rows, phase_axis=0)
    return RawScan.of_slices([readouts], (ROWS, COLS), noise=np.full((1, 1), 1 + 1j))


def reconstructed(kspace, lines, draws=0):
    basis = learnt_curves(raw(kspace, lines))
    solution = SliceSolution(raw(kspace, lines), 0, basis, silent)
    return solution.frames().swapaxes(0, 1), basis @ solution.drawn_errors(draws, 0).swapaxes(1, 2)


def error(kspace, lines):
    return np.linalg.norm(reconstructed(kspace, lines)[0] - to_image(kspace, PLANE))


def test_the_basis_has_the_rank_of_the_signal():
    assert signal_basis(scan(0)[20:25]).shape == (FRAMES, 3)


def test_only_sampled_lines_are_read_and_they_are_kept():
    kspace, lines = scan(0), random_lines(11)
    images, _ = reconstructed(kspace, lines)
    np.testing.assert_array_equal(reconstructed(np.where(lines.T[:, :, None], kspace, np.nan), lines)[0], images)
    np.testing.assert_allclose(to_kspace(images, PLANE)[lines.T], kspace[lines.T], atol=2e-3)


def test_all_lines_give_the_images_and_no_error():
    images, errors = reconstructed(kspace := scan(0), np.ones((FRAMES, ROWS), bool), 1)
    np.testing.assert_allclose(images, to_image(kspace, PLANE), atol=1e-3)
    assert not errors.any()


@pytest.mark.parametrize("budget", [7, 15])
def test_drawn_errors_are_the_size_of_the_real_ones(budget):
    kspace, lines = scan(0), random_lines(budget)
    images, errors = reconstructed(kspace, lines, 4)
    real = signal_basis(kspace).conj().T @ (images - to_image(kspace, PLANE))
    assert 0.7 < np.linalg.norm(errors) / 2 / np.linalg.norm(real) < 1.6


def test_a_design_keeps_the_budget_and_wins_on_another_scan():
    lines, kspace = design_frames(scan(1)[None], 8), scan(0)
    assert (lines.sum(axis=1) == 8).all()
    low_pass = np.broadcast_to(np.abs(np.arange(ROWS) - ROWS // 2 + 0.5) < 4, lines.shape)
    assert error(kspace, lines) < min(error(kspace, random_lines(8)), 0.5 * error(kspace, low_pass))


@pytest.mark.parametrize("rows", [30, 64, 128])
def test_scaled_lines_keep_the_acceleration_and_the_centre(rows):
    lines = (np.abs(np.arange(64) - 32) < 5) | (np.arange(64) % 8 == 0)
    scaled = scaled_lines(lines, rows)
    assert scaled.sum() == round(lines.mean() * rows)
    assert scaled[rows // 2]
    assert rows != 64 or (scaled == lines).all()


def test_masks_without_a_common_line_take_smooth_curves():
    kspace = scan(0)
    lines = (np.arange(ROWS) + np.arange(FRAMES)[:, None]) % 2 == 0
    assert error(kspace, lines) < 0.25 * np.linalg.norm(kspace[~lines.T])
