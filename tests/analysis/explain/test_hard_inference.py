"""Ordinary inputs on which a figure or a picture once misled."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.metrics import roc_auc_score

import steadyforest as sf


def axes():
    return Figure().subplots()


def test_rank_intervals_hold_when_columns_outnumber_rows():
    X, y = np.random.default_rng(0).normal(size=(100, 2000)), np.arange(100) % 2
    X[:, :10] += y[:, None]
    models = (sf.RandomForestClassifier(random_state=seed).fit(X, y) for seed in range(4))
    found = pd.concat([sf.importance(model, top_k=10) for model in models], keys=range(4))
    value, low, high, rank, chance = (
        found[name].unstack().to_numpy()
        for name in ("importance", "rank_low", "rank_high", "rank", "top_k_probability")
    )
    others, top = ~np.eye(4, dtype=bool), rank <= 10

    assert ((low[:, None] <= rank) & (rank <= high[:, None]))[others].mean() >= 0.95
    assert (high - low)[value == 0].min() > 1000
    again = (top[:, None] & top)[others].sum() / (3 * top.sum())
    assert chance[top].mean() == pytest.approx(again, abs=0.1)


@pytest.mark.parametrize("kind", [sf.RandomForestClassifier, sf.SteadyForestClassifier])
def test_scaling_draws_clouds_for_real_classes_and_not_for_random_ones(kind):
    def separation(X):
        ax = sf.plots.scaling(kind(200, random_state=0).fit(X, y), X, y, ax=axes())
        points = np.vstack([line.get_xydata() for line in ax.lines])
        return max(abs(roc_auc_score(np.sort(y), along) - 0.5) + 0.5 for along in points.T)

    X, y = np.random.default_rng(0).normal(size=(80, 500)), np.arange(80) % 2
    assert separation(X) < 0.7
    assert separation(X + np.outer(y, np.arange(500) < 30)) > 0.95


@pytest.mark.parametrize(("sampling", "words"), [(False, "Seed noise"), (True, "Sampling noise")])
def test_every_band_says_which_noise_it_shows(sampling, words):
    X = np.random.default_rng(0).normal(size=(32, 2))
    y = pd.DataFrame({"event": X[:, 1] < 2, "time": np.exp(X[:, 0])})
    model = sf.RandomForestRegressor(10, random_state=0).fit(X, X[:, 0])
    curve, surface = (
        sf.partial_dependence(model, columns, n_values=3, sampling=sampling)
        for columns in (0, [0, 1])
    )
    for ax in (
        sf.plots.importance(sf.importance(model, sampling=sampling), ax=axes()),
        sf.plots.partial_dependence(curve, ax=axes()),
        sf.plots.partial_dependence(surface, ax=axes()),
        sf.plots.survival(sf.SurvivalForest(10).fit(X, y), X[:1], sampling=sampling, ax=axes()),
    ):
        assert ax.texts[0].get_text().startswith(words)


@pytest.mark.parametrize("apart", [0.5, 1, 2, 4])
def test_few_rows_of_clean_classes_deserve_a_look(apart):
    y = np.arange(600) % 2
    X = np.random.default_rng(0).normal(size=(600, 5)) + apart * y[:, None]
    forest = sf.RandomForestClassifier(random_state=0)
    assert (sf.outlier_scores(forest.fit(X, y)) > 10).mean() <= 0.02
    if apart >= 2:
        y[:6] = 1 - y[:6]
        assert (sf.outlier_scores(forest.fit(X, y))[:6] > 10).sum() >= 5
