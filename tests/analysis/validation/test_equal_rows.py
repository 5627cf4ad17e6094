"""Out of bag, equal rows get unequal predictions. Scores of a ranking must still tie them."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

import steadyforest as sf
from steadyforest.tasks.classification import Classification
from steadyforest.tasks.metrics import metric_for
from steadyforest.tasks.scores import Predicted


def two_flags(n, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.integers(2, size=(n, 2)), columns=["smokes", "noise"])
    return X, np.exp(X["smokes"].to_numpy() - 2.0), rng


@pytest.mark.parametrize("seed", range(3))
def test_the_auc_counts_a_pair_within_a_cell_as_a_tie(seed):
    rng = np.random.default_rng(seed)
    cells, truth, risks = rng.integers(4, size=40), rng.random(40) < 0.4, rng.random(40).round(1)
    weights, target = rng.uniform(1, 2, 40), Classification(1, (np.array([False, True]),))
    pairs = list(product(np.flatnonzero(truth), np.flatnonzero(~truth)))
    wins = [(1 + np.sign(risks[i] - risks[j]) * (cells[i] != cells[j])) / 2 for i, j in pairs]
    rows = Predicted(target, truth, np.column_stack([1 - risks, risks]), weights, cells=cells)
    expected = np.average(wins, weights=[weights[i] * weights[j] for i, j in pairs])
    assert metric_for(target, "roc_auc").on(rows) == pytest.approx(expected)


@pytest.mark.parametrize(
    "kind", [sf.SteadyForestClassifier, sf.BoostedForestClassifier, sf.RandomForestClassifier]
)
def test_two_flags_get_the_scores_of_new_rows(kind):
    X, risks, rng = two_flags(22_000, 0)
    y = rng.random(len(X)) < risks
    model = kind(40, random_state=0).fit(X[:2000], y[:2000])
    own, new = sf.evaluate(model).metrics, sf.evaluate(model, X[2000:], y[2000:]).metrics
    for name in ("roc_auc", "average_precision"):
        assert own.loc[name, "value"] == pytest.approx(new.loc[name, "value"], abs=0.06)
    assert own.loc["calibration_error", "value"] < 0.02


def test_a_tariff_of_few_cells_keeps_its_gini_and_its_lift():
    X, rates, rng = two_flags(22_000, 1)
    y = rng.poisson(rates)
    model = sf.SteadyForestRegressor(40, criterion="poisson", random_state=0)
    own = sf.evaluate(model.fit(X[:2000], y[:2000]))
    new = sf.evaluate(model, X[2000:], y[2000:]).metrics.loc["gini", "value"]
    assert own.metrics.loc["gini", "low"] < new < own.metrics.loc["gini", "high"]
    assert own.lift["actual_over_expected"].between(0.75, 1.3).all()


def test_two_flags_get_the_concordance_of_new_rows():
    X, rates, rng = two_flags(6000, 2)
    y = pd.DataFrame({"event": rng.random(len(X)) < 0.7, "time": rng.exponential(1 / rates)})
    model = sf.SurvivalForest(100, oob_score=True, random_state=0).fit(X[:1000], y[:1000])
    assert model.oob_score_ == pytest.approx(model.score(X[1000:], y[1000:]), abs=0.03)
    assert sf.seed_noise(model).score == pytest.approx(model.oob_score_)


@pytest.mark.parametrize("kind", [sf.SteadyForestRegressor, sf.BoostedForestRegressor])
def test_intervals_on_two_flags_cover_quiet_and_noisy_rows(kind):
    X, _, rng = two_flags(8000, 3)
    y = X["smokes"] + rng.normal(size=len(X)) * (1 + 2 * X["noise"])
    low, high = kind(30, random_state=0).fit(X[:2000], y[:2000]).predict_interval(X[2000:]).T
    assert y[2000:].between(low, high).groupby(X["noise"]).mean().between(0.87, 0.93).all()


@pytest.mark.parametrize("kind", [sf.SteadyForestClassifier, sf.BoostedForestClassifier])
def test_predictions_from_two_flags_drift_only_if_the_flags_do(kind):
    X, risks, rng = two_flags(4000, 4)
    model = kind(30, random_state=0).fit(X[:2000], rng.random(2000) < risks[:2000])
    smokers = X[2000:].assign(smokes=(rng.random(2000) < 0.9).astype(int))
    assert sf.drift(model, X[2000:]).attrs["predictions"]["psi"] < 0.1
    assert sf.drift(model, smokers).attrs["predictions"]["over_limit"]
