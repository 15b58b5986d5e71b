import numpy as np
import pytest

from mrfviewer import InputError, reconstruct
from mrfviewer.kspace.fourier import to_image, to_kspace
from mrfviewer.sampling.baselines import BASELINES


def error(image, truth):
    return np.linalg.norm(image - truth) / np.linalg.norm(truth)


@pytest.mark.parametrize(("shape", "axis"), [((64, 64), 0), ((75, 53), 0), ((53, 75), 1)])
def test_it_beats_zero_filling_and_keeps_the_samples(blocks, shape, axis):
    truth = blocks(*shape)
    kspace, mask = to_kspace(truth), BASELINES["Variable density"].mask(shape, 28, axis)
    image = reconstruct(kspace, mask)
    assert error(image, truth) < 0.5 * error(to_image(kspace * mask), truth)
    np.testing.assert_allclose(to_kspace(image)[mask], kspace[mask], atol=1e-4)


def test_it_takes_any_set_of_points(blocks):
    truth = blocks(96, 80)
    mask = np.random.default_rng(0).random(truth.shape) < 0.4
    mask[40:56, 32:48] = True
    kspace = to_kspace(truth)
    assert error(reconstruct(kspace, mask), truth) < 0.5 * error(to_image(kspace * mask), truth)


@pytest.mark.parametrize("scale", [1e-30, 1e-4, 1e30])
def test_neither_the_scale_nor_unsampled_entries_matter(blocks, scale):
    kspace, mask = to_kspace(blocks(48, 48)), BASELINES["Variable density"].mask((48, 48), 20)
    scaled = reconstruct(np.where(mask, kspace * scale, np.nan), mask)
    np.testing.assert_allclose(scaled / scale, reconstruct(kspace, mask), atol=1e-3)


def test_the_phase_prior_is_used_only_where_the_phase_is_smooth(blocks):
    smooth = blocks(96, 96)
    half = BASELINES["Partial Fourier 1:7"].mask(smooth.shape, 55)
    assert error(reconstruct(to_kspace(smooth), half), smooth) < 0.03
    y, x = np.indices(smooth.shape)
    rough = smooth * np.exp(2j * np.sin(y / 3) * np.cos(x / 2.5))
    kspace, centre = to_kspace(rough), BASELINES["Low-pass"].mask(smooth.shape, 48)
    assert error(reconstruct(kspace, centre), rough) < 1.1 * error(to_image(kspace * centre), rough)


def test_a_warm_start_needs_fewer_iterations(blocks):
    truth = blocks(64, 64)
    kspace, mask = to_kspace(truth), BASELINES["Variable density"].mask(truth.shape, 22)
    start = reconstruct(kspace, mask)
    mask[3] = True
    settled = reconstruct(kspace, mask)
    warm, cold = (error(reconstruct(kspace, mask, first, 6), settled) for first in (start, None))
    assert warm < 0.7 * cold


@pytest.mark.parametrize("line", [0, 8])
def test_a_single_line_gives_a_finite_image(blocks, line):
    mask = np.zeros((16, 16), bool)
    mask[line] = True
    assert np.isfinite(reconstruct(to_kspace(blocks(16, 16)), mask)).all()


@pytest.mark.parametrize(
    ("kspace", "mask", "cause"),
    [
        (np.ones((16, 16)), np.ones((16, 12)), "16×12, but k-space is 16×16"),
        (np.ones((16, 16)), np.zeros((16, 16)), "samples nothing"),
        (np.ones((16, 16)), np.full((16, 16), 0.5), "other than 0 and 1"),
        (np.zeros((16, 16)), np.ones((16, 16)), "empty"),
        (np.full((16, 16), np.nan), np.ones((16, 16)), "NaN"),
        (np.ones((2, 2, 16, 16)), np.ones((16, 16)), "any coils first"),
    ],
)
def test_bad_input_is_named(kspace, mask, cause):
    with pytest.raises(InputError, match=cause):
        reconstruct(kspace, mask)
