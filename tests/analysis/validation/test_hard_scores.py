"""Ordinary tables on which a score could mislead, in Python and on the command line."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import steadyforest as sf


def columns(rng, n, p):
    return pd.DataFrame(rng.normal(size=(n, p)).round(4)).add_prefix("x")


def subjects(seed=0, n=40):
    """Ten similar rows each, and a label that is the subject's luck."""
    rng, who = np.random.default_rng(seed), np.repeat(np.arange(n), 10)
    X = columns(rng, n, 8).iloc[who].reset_index(drop=True) + 0.1 * columns(rng, 10 * n, 8)
    return X, pd.Series(rng.permutation(n)[who] % 2, name="y"), who


def notices(function, *arguments, **keywords):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        function(*arguments, **keywords)
    return " ".join(str(one.message) for one in caught)


def test_tuning_and_intervals_heed_groups():
    X, y, who = subjects()
    grid = {"max_features": [3], "min_samples_leaf": [1], "n_estimators": [30]}
    model = sf.RandomForestClassifier(random_state=0)
    assert "by near copies" in notices(sf.tune, model, X, y, **grid)
    assert sf.tune(model, X, y, groups=who, **grid)["score"][0] < 0.65

    (X, _, who), (X_new, _, who_new) = subjects(1, 150), subjects(2, 400)
    luck = np.random.default_rng(0).normal(size=550)
    model = sf.QuantileForestRegressor(40, random_state=0).fit(X, luck[who], groups=who)
    low, high = model.predict_interval(X_new, 0.8).T
    assert np.mean((low <= luck[150 + who_new]) & (luck[150 + who_new] <= high)) > 0.72


def test_a_repeating_id_is_noticed_and_a_plain_column_is_not():
    rng = np.random.default_rng(0)
    X = columns(rng, 600, 3).assign(age=rng.integers(18, 80, 600))
    y = (X["age"] + rng.normal(0, 5, 600) > 60).astype(int)
    fit = sf.RandomForestClassifier(40, random_state=0).fit
    assert notices(fit, X, y) == ""
    assert "groups, by 'customer_id'" in notices(fit, X.assign(customer_id=np.arange(600) // 4), y)
    who = rng.integers(100, size=600)
    luck = rng.integers(2, size=100)[who]
    assert "groups, by 'ref'" in notices(fit, X.assign(ref=[f"r{k}" for k in who]), luck)


def rare():
    rng = np.random.default_rng(0)
    X = columns(rng, 2000, 6)
    risk = 1.5 * X["x3"] + rng.logistic(size=2000)
    return X, (risk >= risk.nlargest(74).min()).astype(int).rename("y")


@pytest.mark.parametrize("by_class", [True, False])
def test_a_heavy_class_is_still_judged_out_of_bag(by_class, tmp_path):
    X, y = rare()
    model = sf.RandomForestClassifier(random_state=0, class_weight="balanced" if by_class else None)
    model.fit(X, y, None if by_class else np.where(y, 26, 1))
    found = sf.evaluate(model)
    sf.save(model, tmp_path / "m")

    assert found.n_rows == 2000
    assert found.metrics.loc["roc_auc", "value"] > 0.7
    assert sf.importance(model).index[0] == "x3"
    assert sf.evaluate(sf.load(tmp_path / "m"), X, y).metrics.equals(found.metrics)
    roots = [tree.tree_.value[0, 0, 1] for tree in model.estimators_]
    assert np.mean(roots) == pytest.approx(0.5, abs=0.02)


def weightless():
    rng = np.random.default_rng(0)
    X, wrong = columns(rng, 1000, 4), np.arange(1000) % 2 == 1
    return X, ((X["x2"] > 0) ^ wrong).astype(int).rename("y"), np.where(wrong, 0.001, 1)


@pytest.mark.parametrize("kind", [sf.RandomForestClassifier, sf.SteadyForestClassifier])
def test_scores_and_importance_follow_the_weights(kind, tmp_path):
    X, y, weights = weightless()
    sf.save(kind(50, random_state=0).fit(X, y, weights), tmp_path / "m")
    model = sf.load(tmp_path / "m")
    importance = sf.importance(model, X, y)["importance"]

    assert sf.evaluate(model, X, y).metrics.loc["accuracy", "value"] > 0.97
    assert sf.seed_noise(model, X, y, out_of_bag=True).score > 0.97
    assert sf.oob_curve(model, X, y)["error"].iloc[-1] < 0.03
    assert (importance.index[0], importance.iloc[0] > 0.2) == ("x2", True)
    grid = {"max_features": [2], "min_samples_leaf": [5], "n_estimators": [30]}
    assert sf.tune(model, X, y, sample_weight=weights, **grid)["score"][0] > 0.97


def wide():
    X = columns(np.random.default_rng(0), 300, 100)
    return X, (X["x1"] > 0).astype(int).rename("y")


def test_any_change_to_the_training_rows_is_noticed(tmp_path):
    X, y = wide()
    model = sf.RandomForestClassifier(30, max_features=50, random_state=0).fit(X, y)
    one_cell = X.copy()
    one_cell.iloc[101, 33] += 1e-9

    with pytest.warns(UserWarning, match="training rows"):
        negated = sf.evaluate(model, X.assign(x1=-X["x1"]), y)
    assert negated.metrics.loc["accuracy", "value"] < 0.05
    with pytest.warns(UserWarning, match="training rows"):
        assert not sf.evaluate(model, one_cell, y).out_of_bag
    cells = X.to_numpy().clip(0)
    model.fit(cells, y)
    assert sf.oob_curve(model, sparse.csr_array(cells), y).attrs["out_of_bag"]
    cells[101, 33] += 1
    with pytest.raises(ValueError, match="changed in place"):
        sf.evaluate(model)


@pytest.mark.parametrize("n_training", [500, 50_000])
def test_training_rows_among_new_ones_are_counted(n_training):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(n_training + 1000, 2)), rng.integers(2, size=n_training + 1000)
    model = sf.RandomForestClassifier(3, max_depth=2).fit(X[:-1000], y[:-1000])
    said = notices(sf.seed_noise, model, X[-1400:-400], y[-1400:-400])

    assert said.startswith("Left out 400 of the 1,000 rows")
    assert notices(sf.seed_noise, model, X[-1000:], y[-1000:]) == ""
    few_values = X.round()
    model.fit(few_values[:-1000], y[:-1000])
    assert notices(sf.seed_noise, model, few_values[-1000:], y[-1000:]) == ""


def leaking():
    X, y = rare()
    known = y * (np.arange(2000) % 10 > 0)
    return X.assign(written_off=known * np.arange(2000) % 97), y


def test_a_column_that_marks_most_of_a_class_is_noticed():
    X, y = leaking()
    model = sf.RandomForestClassifier(30, random_state=0)
    assert "'written_off' nearly gives the target" in notices(sf.evaluate, model.fit(X, y))
    assert notices(sf.evaluate, model.fit(*rare())) == ""
