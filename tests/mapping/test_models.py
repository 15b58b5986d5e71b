from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import qmc

from mrfviewer import InputError, fit_scan, load_protocol
from mrfviewer.mapping.case import Case
from mrfviewer.mapping.fitting import provision as sources
from mrfviewer.mapping.fitting.fit import Fit
from mrfviewer.mapping.models.file import load_model, save_model
from mrfviewer.mapping.models.training import Recipe, train_model
from mrfviewer.mapping.remedies import Remedies
from mrfviewer.phantom.voxels import column, simulated_voxels
from mrfviewer.sequences.dictionary import Dictionary
from mrfviewer.sequences.simulation import make_dictionary

RANDOM = np.random.default_rng(0)
TIMES = np.linspace(0.05, 1, 16)


def waves(theta):
    return (
        np.sin(9 * TIMES) * np.exp(-TIMES / theta[:, :1]) + np.cos(5 * TIMES) * np.exp(-TIMES / theta[:, 1:])
    ).astype(np.float32)


def dictionary(signals=waves, count=8000):
    theta = np.random.default_rng(1).uniform(0.1, 1, (count, 2))
    return Dictionary(signals(theta), theta, ("a", "b"), ("s", "s"))


def score(observed, truth, source, **options):
    maps = fit_scan(column(observed), source=source, free_scale=False, **options)
    value, low, high = (maps["a", layer].ravel() for layer in ("value", "p05", "p95"))
    return np.sqrt(np.nanmean((value - truth[:, 0]) ** 2)), np.mean((low <= truth[:, 0]) & (truth[:, 0] <= high))


def test_student_components_under_heavy_tails():
    def signals(theta):
        scales = 0.02 / np.sqrt(RANDOM.chisquare(3, (len(theta), 1)) / 3)
        return (waves(theta) + scales * RANDOM.normal(size=(len(theta), 16))).astype(np.float32)

    entries, truth = dictionary(signals), RANDOM.uniform(0.1, 1, (3000, 2))
    observed = signals(truth)
    student, gaussian = (
        score(observed, truth, entries, remedies=Remedies(uneven_noise=each)) for each in (True, False)
    )
    assert student[0] < gaussian[0] and 0.85 <= student[1] <= 0.95


@pytest.mark.parametrize("blocks", [False, True])
def test_hidden_variation(blocks):
    shapes = np.kron(np.eye(2), np.ones(8)) if blocks else np.cos(2 * TIMES)[None]

    def signals(theta):
        return (waves(theta) + 0.1 * RANDOM.normal(size=(len(theta), len(shapes))) @ shapes).astype(np.float32)

    def noisy(theta):
        return signals(theta) + 0.01 * RANDOM.standard_normal((len(theta), 16), np.float32)

    entries, truth = dictionary(signals), RANDOM.uniform(0.1, 1, (3000, 2))
    models = [train_model(entries, Recipe(False, components=24, hidden_variation=each)) for each in (True, False)]
    hybrid, diagonal = (score(noisy(truth), truth, each) for each in models)
    assert hybrid[0] < 0.9 * diagonal[0] and 0.85 <= hybrid[1] <= 0.95
    # Without noise to hide it, the curvature that the planes miss takes up dimensions too.
    model = train_model(dictionary(noisy), Recipe(False, components=24, hidden_variation=True))
    assert len(shapes) <= model.gllim.components.centres.shape[1] - 2 <= len(shapes) + 1


def test_focused_simulations_match_twice_as_many():
    protocol = load_protocol("fisp")
    truth = {"T1": RANDOM.uniform(800, 1500, 2000), "T2": RANDOM.uniform(60, 110, 2000)}
    series, _ = simulated_voxels(protocol, truth, 60)
    focused = fit_scan(series, source=protocol, remedies=Remedies(simulations=1024))
    plain = fit_scan(series, source=make_dictionary(protocol, 2048))
    for name, values in truth.items():
        # For T2 both are within 2 % of what the noise allows.
        assert np.std(focused[name].ravel() - values) <= 1.02 * np.std(plain[name].ravel() - values)
    # The prior is kept, although most entries lie in a corner of it.
    np.testing.assert_allclose(focused.record.edge_of_range["T2"], plain.record.edge_of_range["T2"], rtol=0.1)


def test_two_solutions_are_flagged_and_named():
    # The entries' density is the prior, so the two solutions weigh the same only if they are evenly spread.
    theta = 2 * qmc.Sobol(1, rng=0).random_base2(13) - 1
    entries = Dictionary((np.cos(3 * theta * TIMES) - 0.2).astype(np.float32), theta, ("a",), ("",))
    observed = np.cos(3 * np.tile([[0.25], [0.0]], (100, 1)) * TIMES) - 0.2 + 0.005 * RANDOM.normal(size=(200, 16))
    fit = Fit(Case(column(observed), source=entries, free_scale=False, noise=0.005))
    ambiguous, (marginal,) = fit.finish()["a", "ambiguous"].ravel(), fit.posteriors.inspect((0, 0, 0)).marginals()
    assert ambiguous[::2].all() and ambiguous[1::2].mean() < 0.2
    np.testing.assert_allclose(sorted(marginal.modes), [(-0.25, 0.5), (0.25, 0.5)], atol=0.12)
    assert marginal.remark().startswith("either")


def test_a_saved_model_gives_the_same_maps(tmp_path):
    model, series = train_model(dictionary(), Recipe(components=20)), column(waves(RANDOM.uniform(0.1, 1, (50, 2))))
    save_model(model, tmp_path / "model.npz")
    before, after = (fit_scan(series, source=each, noise=0.01) for each in (model, load_model(tmp_path / "model.npz")))
    assert all(np.array_equal(values, after.layers[key]) for key, values in before.layers.items())
    stored = dict(np.load(tmp_path / "model.npz"))
    for change, words in (({"links": stored["links"] + 99}, "do not fit"), ({"format_version": 99}, "newer")):
        np.savez(tmp_path / "bad.npz", **stored | change)
        with pytest.raises(InputError, match=words):
            load_model(tmp_path / "bad.npz")


def test_the_cache_follows_what_a_model_depends_on_and_mends_itself(tmp_path, monkeypatch):
    monkeypatch.setenv("MRFVIEWER_CACHE", str(tmp_path))
    trained = []
    monkeypatch.setattr(sources, "train_model", lambda *given: trained.append(1) or train_model(*given))
    entries, series = dictionary(count=400), column(waves(RANDOM.uniform(0.1, 1, (50, 2))))

    def trainings(source, **options):
        trained.clear()
        fit_scan(series, source=source, noise=0.1, **options)
        return len(trained)

    assert [trainings(entries), trainings(entries), trainings(entries, free_scale=False)] == [1, 0, 1]
    assert trainings(replace(entries, signals=entries.signals * 1.01)) == 1
    for file in tmp_path.glob("model-*"):
        file.write_bytes(file.read_bytes()[:500])
    assert [trainings(entries), trainings(entries)] == [1, 0]
