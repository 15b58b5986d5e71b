from dataclasses import astuple, replace

import numpy as np
import pytest
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal, multivariate_t, norm

from mrfviewer import Gllim, InputError
from mrfviewer.inference.atlas import Atlas
from mrfviewer.inference.components import Components


@pytest.fixture(scope="module")
def toy(data):
    return dict(np.load(data / "gllim" / "toy32.npz"))


@pytest.fixture(scope="module")
def model(toy):
    return Gllim.fit(toy["train_parameters"], toy["train_signals"], components=50, seed=0)


def dense_posterior(parts, signal, noise, freedom=None):
    """Bayes' rule with whole D × D covariances, over the samples that are there."""
    seen, scores, means, variances = np.isfinite(signal), [], [], []
    for pi, c, gamma, a, b, sigma in zip(*astuple(parts), strict=True):
        a, centre = a[seen], (a @ c + b)[seen]
        spread = np.diag((sigma + noise**2)[seen]) + a @ gamma @ a.T
        gain, miss = gamma @ a.T @ np.linalg.inv(spread), signal[seen] - centre
        law = multivariate_t(centre, spread, freedom) if freedom else multivariate_normal(centre, spread)
        stretch = (freedom + miss @ np.linalg.solve(spread, miss)) / (freedom + seen.sum() - 2) if freedom else 1
        scores.append(np.log(pi) + law.logpdf(signal[seen]))
        means.append(c + gain @ miss)
        variances.append(stretch * np.diag(gamma - gain @ a @ gamma))
    weights, means = softmax(scores), np.array(means)
    mean = weights @ means
    return (
        mean,
        np.sqrt(weights @ (variances + (means - mean) ** 2)),
        logsumexp(scores),
        weights,
        means,
        np.sqrt(variances),
    )


@pytest.mark.parametrize("form", [lambda sd: sd, lambda sd: np.full(500, sd), lambda sd: np.full((500, 32), sd)])
@pytest.mark.parametrize("kind", ["", "_adapted"])
def test_reference_model(data, toy, kind, form):
    stored = np.load(data / "gllim" / "toy32_reference_model.npz")
    gllim = Gllim(Components(*(stored[key] for key in ("pi", "c", "Gamma", "A", "b", "Sigma_diagonal"))))
    posterior = gllim.invert(toy["test_signals"][:500], form(np.sqrt(stored["noise_variance"]) * bool(kind)))
    np.testing.assert_allclose(posterior.mean, stored[f"mean{kind}"], atol=1e-3)
    np.testing.assert_allclose(posterior.sd**2, np.einsum("nii->ni", stored[f"covariance{kind}"]), atol=1e-4)
    if not kind:
        np.testing.assert_allclose(posterior.mixture(7).weights, stored["weights"][7], atol=1e-9)


def test_error_on_the_toy_signal(toy, model):
    assert np.sqrt(np.mean((model.invert(toy["test_signals"]).mean - toy["test_parameters"]) ** 2)) <= 0.019


@pytest.mark.parametrize("covariance", ["isotropic", "shared-diagonal", "shared-isotropic"])
def test_covariance_structures(toy, covariance):
    gllim = Gllim.fit(toy["train_parameters"], toy["train_signals"], covariance=covariance)
    variances = gllim.components.variances
    assert np.allclose(variances, variances[0]) == ("shared" in covariance)
    assert np.allclose(variances, variances[:, :1]) == ("isotropic" in covariance)
    assert np.sqrt(np.mean((gllim.invert(toy["test_signals"]).mean - toy["test_parameters"]) ** 2)) < 0.021


@pytest.mark.parametrize("freedom", [None, 4.0])
def test_own_noise_and_gaps_against_dense_algebra(toy, model, freedom):
    random, gllim = np.random.default_rng(0), replace(model, freedom=freedom)
    signals, noise = toy["test_signals"][:37].copy(), random.uniform(0.01, 0.3, (37, 32))
    signals[10:][random.random((27, 32)) < 0.25] = np.nan
    posterior = gllim.invert(signals, noise)
    low, high = posterior.interval(0.8)
    for row in range(0, 37, 3):
        mean, sd, evidence, weights, means, sds = dense_posterior(gllim.components, signals[row], noise[row], freedom)
        np.testing.assert_allclose([posterior.mean[row], posterior.sd[row]], [mean, sd], atol=3e-4)
        below = [weights @ norm.cdf(end[row], means, sds) for end in (low, high)]
        np.testing.assert_allclose(below, [[0.1] * 3, [0.9] * 3], atol=3e-3)
        np.testing.assert_allclose(posterior.mixture(row).weights, weights, atol=1e-6)
        if row < 10 and not freedom:
            assert posterior.log_evidence[row] == pytest.approx(evidence, abs=0.01)


def test_float32_holds_at_very_high_snr_and_far_from_zero():
    random = np.random.default_rng(0)
    theta, slopes = random.random((4000, 2)) + 1e3, random.normal(size=(2, 12))
    signals = (theta - 1e3) @ slopes + 1e-3 * np.sin(3 * theta[:, :1]) + 50
    gllim, observed = Gllim.fit(theta, signals, 8), signals[:20] + 1e-4 * random.normal(size=(20, 12))
    posterior = gllim.invert(observed, 1e-4)
    for row in range(20):
        mixture = posterior.mixture(row)
        np.testing.assert_allclose(posterior.mean[row], mixture.weights @ mixture.means, atol=1.5e-4)
    assert np.median(posterior.chi_square) < 2 * 12


def test_pruning_changes_nothing_that_matters(toy):
    whole = Gllim.fit(toy["train_parameters"], toy["train_signals"], 400)
    pruned = replace(whole, atlas=Atlas.of(whole.components, 3, None))
    noise = np.random.default_rng(0).choice([0.01, 0.1, 1], 2000)
    full, quick = (each.invert(toy["test_signals"], noise) for each in (whole, pruned))
    assert np.abs((quick.mean - full.mean) / full.sd).max() < 0.05
    np.testing.assert_allclose(quick.sd, full.sd, rtol=0.05)
    mixture = quick.mixture(5)
    np.testing.assert_allclose(mixture.weights @ mixture.means, full.mean[5], atol=1e-3)


def test_training_is_seeded_and_does_not_depend_on_threads(toy, model, monkeypatch):
    monkeypatch.setenv("MRFVIEWER_THREADS", "1")
    again, other = (Gllim.fit(toy["train_parameters"], toy["train_signals"], seed=seed) for seed in (0, 1))
    np.testing.assert_array_equal(again.components.slopes, model.components.slopes)
    assert not np.allclose(other.components.centres, model.components.centres)


def test_more_components_than_distinct_entries():
    theta = np.repeat(np.linspace(0, 1, 6), 50)[:, None]
    gllim = Gllim.fit(theta, np.hstack([theta, theta**2, 0 * theta]), 40)
    assert len(gllim.components.weights) <= 6
    assert gllim.invert([0.4, 0.16, 0], 0.01).mean[0, 0] == pytest.approx(0.4, abs=0.01)


def test_a_bounded_model_stays_in_range_and_knows_what_it_cannot_see():
    random = np.random.default_rng(0)
    theta = np.column_stack([np.exp(random.uniform(0, 4, 8000)), random.uniform(20, 100, 8000)])
    gllim = Gllim.fit(theta, np.log(theta[:, :1]) * [1, 2], 60, noise=0.02, bounded=True)
    posterior = gllim.invert([[0, 0], [2, 4], [9, 18]], 0.05)
    low, high = posterior.interval(0.9)
    assert (low >= theta.min(axis=0) - 1e-4).all() and (high <= theta.max(axis=0) + 1e-4).all()
    np.testing.assert_allclose([low[1, 1], high[1, 1]], [24, 96], atol=3)
    assert posterior.spread[1, 0] < 0.05 and posterior.spread[1, 1] == pytest.approx(1, abs=0.1)


def test_two_solutions_leave_a_hollow_at_the_mean():
    theta = np.linspace(-1, 1, 4000)
    posterior = Gllim.fit(theta, theta**2, 24).invert([[0.36], [0.0]], 0.02, (0.05, 0.95))
    assert posterior.density_at_mean[0, 0] < 0.01 < 0.2 < posterior.density_at_mean[1, 0]
    np.testing.assert_allclose(np.ravel(posterior.interval(0.9))[::2], [-0.62, 0.62], atol=0.02)


def test_pooling_shrinks_the_sd_as_the_root_of_the_count():
    theta = np.linspace(0, 1, 2000)[:, None]
    gllim, random = Gllim.fit(theta, theta * [1, 2, 3], 1), np.random.default_rng(0)
    sds = [gllim.pool(0.5 * np.array([1, 2, 3]) + 0.05 * random.normal(size=(n, 3)), 0.05).sd[0, 0] for n in (1, 100)]
    np.testing.assert_allclose(sds, 0.05 / np.sqrt([14, 1400]), rtol=0.02)


def test_empty_and_unusable_rows(model, toy):
    assert model.invert(np.empty((0, 32))).mean.shape == (0, 3)
    signals = toy["test_signals"][:3].copy()
    signals[1] = np.nan
    assert np.isnan(model.invert(signals).mean).all(axis=1).tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda model: model.invert(np.zeros((2, 31))), "32 samples, not 31"),
        (lambda model: model.invert(np.zeros((2, 32)), np.ones(3)), "noise must be"),
        (lambda model: model.invert(np.zeros((2, 32)), -1), "negative"),
        (lambda model: model.invert(np.zeros((2, 32))).interval(90), "between 0 and 1"),
        (lambda model: Gllim.fit(np.ones((9, 1)), np.ones((8, 2))), "9 rows"),
        (lambda model: Gllim.fit(np.ones((9, 1)), np.ones((9, 2))), "has to vary"),
        (lambda model: Gllim.fit(np.arange(9), np.full((9, 2), np.nan)), "NaN"),
    ],
)
def test_bad_input(model, call, words):
    with pytest.raises(InputError, match=words):
        call(model)
