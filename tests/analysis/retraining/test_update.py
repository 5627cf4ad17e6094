import pickle
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier

import steadyforest as sf
from steadyforest.analysis.retraining.mixing import find_training_rows, on_todays_rows
from steadyforest.model.fitted import fitted_forest, set_fitted
from steadyforest.model.votes import out_of_bag_outputs

CHOSEN = {"mixture": {"best_few": 1, "random_many": 1}, "strength": 4, "sharpness": 0.3}


def steady(n_trees=100, kind=sf.SteadyForestClassifier, **more):
    return kind(n_trees, **{"random_state": 0} | CHOSEN | more)


def forest(n_trees=100, **more):
    return sf.RandomForestClassifier(n_trees, random_state=0, **more)


def amounts(n, seed, sign=1):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 5))
    return X, X[:, 0] + sign * X[:, 1] + 0.5 * X[:, 2] + 0.6 * rng.normal(size=n)


def labels(n, seed, sign=1):
    X, y = amounts(n, seed, sign)
    return X, (y > 0).astype(int)


def noise(n, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, 4)), rng.integers(2, size=n)


TEST, TRUTH = labels(6000, 99)
TABLES = [labels(1800, seed) for seed in range(3)]  # On one, churn has an SD of 0.0025.


def churn(old, new):
    return np.mean(old.predict(TEST) != new.predict(TEST))


@pytest.mark.parametrize(
    "make",
    [steady, forest, lambda: steady(threshold=0.2), lambda: steady(calibrate=True)],
    ids=["steady", "forest", "threshold", "calibrated"],
)
@pytest.mark.parametrize("first", [0, 300], ids=["growing", "window"])
def test_the_budget_is_kept_and_used(make, first):
    churns, order = [], first + np.random.default_rng(0).permutation(1800 - first)
    for X, y in TABLES:
        old = make().fit(X[:1400], y[:1400])
        before = pickle.dumps(old)

        new = sf.update(old, X[order], y[order], 0.015)

        churns.append(churn(old, new))
        assert (len(new), new.update_["rows_added"]) == (100, 400)
        assert not new.update_["held_back"]
        assert pickle.dumps(old) == before
    assert 0.008 < np.mean(churns) < 0.02


def test_in_regression_the_budget_is_a_relative_change():
    X, y = amounts(900, 0)
    old = steady(kind=sf.SteadyForestRegressor).fit(X[:600], 1e4 * y[:600])
    new = sf.update(old, X, 1e4 * y, 0.04)
    change = np.sqrt(np.mean((old.predict(TEST) - new.predict(TEST)) ** 2)) / (1e4 * y.std())
    assert change == pytest.approx(0.04, rel=0.25)


def test_no_budget_changes_no_prediction():
    X, y = labels(400, 0)
    old = steady(20, calibrate=True).fit(X[:300], y[:300])
    assert np.array_equal(sf.update(old, X, y, 0).predict_proba(TEST), old.predict_proba(TEST))


@pytest.mark.parametrize("make", [steady, forest])
def test_old_trees_judge_old_rows_as_they_did_in_any_order(make):
    X, y = labels(300, 0)
    X[:40] = X[40:80]  # Twins, some of which differ in their label.
    y[:40] = 1 - y[40:80]
    order = np.random.default_rng(0).permutation(300)
    old, fresh = (
        fitted_forest(make(40).fit(*it)) for it in ((X[:250], y[:250]), (X[order], y[order]))
    )
    matches = find_training_rows(old.model.bags, X[order], fresh.training.y)

    carried = out_of_bag_outputs(on_todays_rows(old.model, fresh.model, matches), fresh.training)

    own = out_of_bag_outputs(old.model, old.training)
    np.testing.assert_allclose(carried[np.argsort(order)][:250], own, atol=1e-9)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("make", [steady, forest])
@pytest.mark.parametrize("change", ["added", "window", "edited", "groups"])
def test_random_labels_stay_unpredictable_over_updates(make, change, tmp_path):
    X, y = noise(900)
    groups = None
    if change == "groups":  # Later rows are near copies of earlier ones of their group.
        groups = np.arange(900) % 450
        X, y = X[groups] + 1e-3 * X, y[groups]
    model = make(60).fit(X[:600], y[:600], groups=None if groups is None else groups[:600])
    for step, end in enumerate((750, 900), 1):
        rows = np.random.default_rng(end).permutation(
            np.arange(100 * step * (change == "window"), end)
        )
        today = X[rows] * (1 + 1e-9 * step * (change == "edited"))
        sf.save(model, tmp_path / "m")
        given = None if groups is None else groups[rows]
        model = sf.update(sf.load(tmp_path / "m"), today, y[rows], 0.08, groups=given)
    assert 0 < model.update_["trees_replaced"] < 60
    if model.update_["rows_scored"]:
        assert max(model.update_["old_score"], sf.seed_noise(model).score) < 0.6
        assert sf.importance(model)["importance"].max() < 0.03
    else:
        assert change == "edited"
        with pytest.raises(ValueError, match="may have seen every row"):
            sf.evaluate(model)


def test_a_change_of_concept_is_warned_of_and_followed_with_a_large_budget():
    old, (X, y), (test, truth) = (
        steady().fit(*labels(800, 0)),
        labels(800, 1, -1),
        labels(3000, 2, -1),
    )
    with pytest.warns(UserWarning, match="holding back a real change"):
        held = sf.update(old, X, y)
    with warnings.catch_warnings(action="error"):
        free = sf.update(old, X, y, 1)
    assert churn(old, held) < 0.02
    assert held.update_["fresh_gain"] > 0.2
    assert free.score(test, truth) > steady().fit(X, y).score(test, truth) - 0.01


def test_new_labels_for_the_same_rows_are_a_change_too():
    X, y = labels(800, 0)
    old = steady().fit(X, y)
    with pytest.warns(UserWarning, match="holding back|no scores"):
        new = sf.update(old, X, labels(800, 0, -1)[1], 0.03)
    assert new.update_["held_back"]
    assert churn(old, new) < 0.045


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_seed_noise_leaves_out_how_old_and_new_trees_differ():
    old, new = (steady(40).fit(*labels(300, 0, sign)) for sign in (1, -1))
    mix = sf.update(old, *labels(300, 1, -1), 0.2)
    assert 8 < mix.update_["trees_replaced"] < 32
    alone = [
        np.square(sf.seed_noise(it, TEST[:500]).rows["seed_se"]).mean() for it in (old, new, mix)
    ]
    assert alone[2] == pytest.approx(np.mean(alone[:2]), rel=0.3)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("oblique", [False, True])
def test_new_levels_and_classes(mixed, oblique, tmp_path):
    X, _, y = mixed
    X = X.assign(later=np.nan)
    kinds = {"kind": sf.ObliqueForestClassifier, "mixture": {"additive": 1}} if oblique else {}
    old = steady(20, **kinds).fit(X, y)
    more = X[:100].assign(colour="amber", size=X["size"][:100] + 0.0005, later="filled")
    today, labels = pd.concat([X, more]), np.append(y, ["maybe"] * 100)

    same = sf.update(old, today[today.columns[::-1]], labels, 0)
    assert list(same.classes_) == ["maybe", "no", "yes"]
    known = same.predict_proba(today)[:, 1:]  # A calibration gives the new class a trace.
    np.testing.assert_allclose(
        known[:, 0] / known.sum(1), old.predict_proba(today)[:, 0], atol=0.01
    )

    sf.save(sf.update(old, today, labels, 0.15), tmp_path / "m")
    mix = sf.load(tmp_path / "m")
    assert 0 < (n_new := mix.update_["trees_replaced"]) < 20
    assert np.array_equal(mix.apply(today)[:, : 20 - n_new], old.apply(today)[:, n_new:])
    whole = sf.update(old, today, labels, 1)
    assert np.array_equal(mix.apply(today)[:, -n_new:], whole.apply(today)[:, :n_new])
    assert (sf.update(mix, today, labels, 1).predict(more) == "maybe").mean() > 0.95


def test_a_class_that_has_gone_is_kept_for_the_old_trees():
    X, amount = amounts(600, 0)
    y = np.digitize(amount, [0, 2.5])
    old = steady(30, class_weight="balanced").fit(X, y)
    new = sf.update(old, X[y < 2], y[y < 2], 0.05)
    assert list(new.classes_) == [0, 1, 2]
    np.testing.assert_allclose(new.predict_proba(TEST).sum(axis=1), 1)


def test_an_updated_model_is_an_ordinary_one():
    X, y = labels(500, 0)
    X = X.astype(np.float32)
    old = steady(40, oob_score=True).fit(sparse.csr_matrix(X[:350]), y[:350])
    new = sf.update(old, sparse.csr_matrix(X), y, 0.02)
    assert 0 < new.update_["trees_replaced"] < 40
    assert new.oob_score_ == pytest.approx(new.update_["score"], abs=0.005)
    np.testing.assert_allclose(sf.to_sklearn(new).predict_proba(X), new.predict_proba(X))
    on_threads = sf.update(old.set_params(n_jobs=2), X, y, 0.02)
    assert np.array_equal(on_threads.predict_proba(X), new.predict_proba(X))
    assert not hasattr(new.fit(X, y), "update_")


@pytest.mark.parametrize("shuffled", [False, True])
def test_a_model_that_knows_its_rows_only_in_order_keeps_the_budget(shuffled):
    churns, order = [], np.random.default_rng(0).permutation(1800) if shuffled else np.arange(1800)
    for X, y in TABLES:
        old = steady().fit(X[:1400], y[:1400])
        fitted, bags = fitted_forest(old), fitted_forest(old).model.bags
        bare = replace(bags.fingerprint, digest=None, keys=None)
        set_fitted(
            old, replace(fitted, model=replace(fitted.model, bags=replace(bags, fingerprint=bare)))
        )
        with warnings.catch_warnings(action="ignore"):
            new = sf.update(old, X[order], y[order], 0.015)
        churns.append(churn(old, new))
        assert (new.update_["rows_scored"] == 0) == shuffled
    assert 0.008 < np.mean(churns) < 0.02


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", ["steady-classifier", "forest-regressor", "sarf-classifier"])
def test_files_of_format_1_update(name):
    old = sf.load(Path(__file__).parents[2] / "files" / "format1" / f"{name}.sf")
    schema, rng = fitted_forest(old).schema, np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(120, schema.n_columns)), columns=schema.names)
    for column, levels in schema.levels.items():
        X[X.columns[column]] = rng.choice(levels, 120)
    for column in schema.dates:
        X[X.columns[column]] = pd.date_range("2024-01-01", periods=120)
    new = sf.update(old, X, old.predict(X), 1)
    assert (len(new), new.update_["trees_replaced"] > 0) == (len(old), True)
    assert len(sf.drift(new, X)) == schema.n_columns


def test_refusals_name_the_way_out():
    X, y = labels(60, 0)
    for model, target, said in (
        (sf.DecisionTreeClassifier().fit(X, y), y, "this model has one. Fit it afresh"),
        (sf.QuantileForestRegressor(30).fit(X, y), y, "cannot be updated.*Fit it afresh"),
        (RandomForestClassifier(2).fit(X, y), y, "not sklearn's"),
        (forest(5).fit(X, np.c_[y, y]), y, "one target"),
        (forest(5).fit(X, y), np.where(y, "a", "b"), "same labels"),
        (forest(5, threshold=0.3).fit(X, y), np.arange(60) % 3, "now has 2 too"),
        (forest(5).fit(X, y, groups=np.arange(60) // 2), y, "fitted with groups"),
    ):
        with pytest.raises(ValueError, match=said):
            sf.update(model, X, target)
    with pytest.raises(ValueError, match=r"0\.01 for 1%"):
        sf.update(forest(5).fit(X, y), X, y, 5)
