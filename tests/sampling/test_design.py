import numpy as np
import pytest
from skimage import metrics

from mrfviewer import InputError, design_mask
from mrfviewer.io.raw.slices import Slices, load_slices
from mrfviewer.kspace.fourier import to_image, to_kspace
from mrfviewer.sampling.baselines import BASELINES
from mrfviewer.sampling.candidates import Lines
from mrfviewer.sampling.comparison import Comparison, Errors, MaskErrors, errors, verdict
from mrfviewer.sampling.conditions import AS_GIVEN
from mrfviewer.sampling.design.lines import LineDesigner
from mrfviewer.sampling.images import split, with_phase_and_noise
from mrfviewer.sampling.problem import gather

Y, X = np.meshgrid(np.linspace(-1, 1, 45), np.linspace(-1, 1, 38), indexing="ij")
HEAD = (X**2 + Y**2 < 0.7) * (1 + (np.abs(X + Y / 2) < 0.2))
SCAN = with_phase_and_noise(HEAD, 0)


def ratios(training, test, axis):
    comparison = Comparison(test)
    lines = Lines(comparison.shape, axis)
    own = comparison.score("", [design_mask(training, 64, axis, scanner=AS_GIVEN)]).mean.l2
    return {name: own / comparison.baseline(name, 64, lines).mean.l2 for name in BASELINES if BASELINES[name].lines}


def test_a_design_beats_the_baselines_on_unseen_head_slices(data):
    volume = load_slices(data / "kspace/studyforrest_t1.nii.gz", "sagittal")
    training, *test = gather([volume], "test", (125, 75, 150, 190), 256).images
    found = ratios([training], test, 1)
    assert found["Low-pass"] <= 0.65
    assert found["Variable density"] <= 0.78
    assert max(found.values()) <= 0.97


def test_a_design_holds_its_own_on_a_raw_scan(data):
    scan = gather([load_slices(data / "kspace/larson_se_t1_sag.mat")], "test").images
    assert max(ratios(scan, scan, 0).values()) <= 1.02


@pytest.mark.parametrize(("lines", "axis"), [(1, 0), (13, 0), (13, 1), (45, 0)])
def test_a_mask_is_whole_lines_along_the_axis(lines, axis):
    mask = design_mask([HEAD, 1e-6 * HEAD], lines, axis)
    assert mask.shape == HEAD.shape
    assert mask.dtype == bool
    assert mask.all(axis=1 - axis).sum() == mask.any(axis=1 - axis).sum() == lines


def test_the_users_lines_come_first():
    designer = LineDesigner([SCAN])
    assert designer.design(14, [3, 40])[:2] == [3, 40]
    assert designer.extend([3, 40], 3) == [3, 40, 22]
    with pytest.raises(InputError, match="budget is only 1"):
        designer.design(1, [3, 40])


def test_the_centre_follows_a_shifted_echo():
    assert LineDesigner([to_image(np.roll(to_kspace(HEAD + 0j), 7, axis=0))]).design(12)[0] == 22 + 7


@pytest.mark.parametrize(
    ("images", "lines", "cause"),
    [
        ([HEAD], 0, "from 1 to 45"),
        ([HEAD], 46, "from 1 to 45"),
        ([], 8, "no images"),
        ([0 * HEAD], 8, "empty"),
        ([np.nan * HEAD], 8, "NaN"),
        ([HEAD, HEAD.T], 8, "differ in size"),
        *(
            ([to_image(to_kspace(SCAN) * baseline.mask(HEAD.shape, 15))], 8, "already undersampled")
            for baseline in BASELINES.values()
        ),
    ],
)
def test_bad_input_is_named(images, lines, cause):
    with pytest.raises(InputError, match=cause):
        design_mask(images, lines)


@pytest.mark.parametrize("name", BASELINES)
def test_baselines_spend_the_same_budget(name):
    for count in range(1, 39):
        assert BASELINES[name].mask((45, 38), count, 1).sum() == 45 * count


@pytest.mark.parametrize("count", [2, 3, 8, 100])
def test_test_slices_are_never_training_slices(count):
    training, test = split(np.ones((count, 8, 8))).values()
    assert training
    assert test
    assert not set(training) & set(test)


def test_a_shared_image_is_noticed():
    stack = [Slices("one", HEAD[None])]
    assert gather(stack, "training").overlaps(gather(stack, "test"))


def test_metrics_match_scikit_image():
    reference = HEAD / 2
    image = np.abs(reference + np.random.default_rng(0).normal(0, 0.05, HEAD.shape))
    found = errors(7j * image, 7 * reference)
    assert found.nrmse == pytest.approx(100 * metrics.normalized_root_mse(reference, image))
    assert found.psnr_db == pytest.approx(metrics.peak_signal_noise_ratio(reference, image, data_range=1))
    assert found.ssim == pytest.approx(metrics.structural_similarity(reference, image, data_range=1), abs=1e-4)


def test_a_winning_baseline_is_named():
    own, rival = MaskErrors("Mine", Errors(11, 11, 0, 0)), MaskErrors("Low-pass", Errors(10, 10, 0, 0))
    assert verdict(own, [rival]) == ("Low-pass wins: Mine has 10 % more error.", True)
    assert not verdict(rival, [own])[1]
