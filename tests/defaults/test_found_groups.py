"""Rows that belong together are kept together, unasked, and no others are."""

import json

import numpy as np
import pandas as pd
import pytest
from defaults.truths import panel, plain, score, twice

import steadyforest as sf

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def same_groups(a, b):
    return len({*zip(a, b, strict=True)}) == len({*a}) == len({*b})


def test_copies_score_as_the_rows_themselves_do():
    (X, y, rows), (new, truth) = twice(), plain(5000, 1)
    with pytest.warns(UserWarning, match="500 groups, by copies of rows"):
        model = sf.SteadyForestClassifier(100, random_state=0).fit(X, y)
    sets = sf.prediction_sets(model, new).to_numpy()

    assert same_groups(model.groups_, rows)
    assert score(model, "accuracy") == pytest.approx(model.score(new, truth), abs=0.05)
    assert model.score(new, truth) > 0.66
    assert sets[np.arange(len(truth)), truth].mean() == pytest.approx(0.9, abs=0.04)
    assert score(model.fit(X, y, groups=False), "accuracy") > 0.95


def test_copies_deceive_no_audit_selection_or_tuning():
    X, y, _ = twice()
    forest = sf.RandomForestClassifier(30, random_state=0)
    grid = {"max_features": [2], "min_samples_leaf": [1], "n_estimators": [100]}

    assert sf.audit(forest, X, y, n_seeds=2, cv=3).summary["mean"].item() < 0.72
    assert sf.select(X, y)["selected"].sum() <= 2
    assert sf.tune(forest, X, y, **grid)["score"].item() < 0.72


def test_intervals_cover_new_rows_after_copies():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3500, 4))
    y, rows = X[:, 0] + rng.normal(size=3500), np.arange(1000) // 2
    model = sf.QuantileForestRegressor(random_state=0).fit(X[rows], y[rows])
    low, high = model.predict_interval(X[500:], 0.9).T
    assert np.mean((low <= y[500:]) & (y[500:] <= high)) == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize("name", [None, "customer", "Patient No", "ref"])
@pytest.mark.parametrize("as_text", [False, True])
def test_people_are_found_with_or_without_an_id(name, as_text):
    (X, y, who), (new, truth, _) = panel(), panel(2000, 1)
    if name:
        X[name] = [f"K{one}" for one in who] if as_text else who + 1000
    model = sf.SteadyForestRegressor(60, random_state=0).fit(X, y)

    assert same_groups(model.groups_, who)
    assert model.identifiers_ == [name] * bool(name)
    stated = sf.evaluate(model).metrics.loc["r2"]
    assert stated["low"] - 0.02 < model.score(new, truth) < stated["high"] < 0.5


def test_the_groups_do_not_depend_on_the_order_of_rows_or_columns():
    X, y, _ = panel()
    one = sf.SteadyForestRegressor(10, random_state=0).fit(X, y)
    other = sf.SteadyForestRegressor(10, random_state=0).fit(X.iloc[::-1, ::-1], y[::-1])
    assert np.array_equal(one.predict(X), other.predict(X))


def test_copies_with_a_little_noise_are_found():
    X, y, rows = twice()
    X += np.random.default_rng(1).normal(0, 0.02, X.shape)
    assert same_groups(sf.SteadyForestClassifier(10).fit(X, y).groups_, rows)


@pytest.mark.parametrize("seed", range(3))
def test_rows_alike_by_chance_and_real_predictors_stay_as_they_are(seed):
    rng = np.random.default_rng(seed)
    flags = rng.integers(2, size=(2000, 6))
    assert (
        sf.SteadyForestClassifier(10).fit(flags, flags[:, 0] ^ (rng.random(2000) < 0.2)).groups_
        is None
    )
    for titles in (np.minimum(rng.zipf(1.3, 3000), 400), rng.integers(300, size=3000)):
        X = pd.DataFrame({"title": [f"t{k}" for k in titles], "age": rng.integers(20, 65, 3000)})
        y = rng.normal(size=401)[titles] + X["age"] / 20 + rng.normal(0, 0.3, 3000)
        model = sf.SteadyForestRegressor(10).fit(X, y)
        assert (model.groups_, model.identifiers_) == (None, [])


def test_a_classical_forest_keeps_its_bags_and_judges_by_trees_that_saw_none_of_a_group(tmp_path):
    X, y, rows = twice()
    model = sf.RandomForestClassifier(oob_score=True, random_state=0).fit(X, y)
    blind = sf.RandomForestClassifier(random_state=0).fit(X, y, groups=False)
    in_bag_for = [k for k, bag in enumerate(model.estimators_samples_) if rows[0] not in rows[bag]]
    votes = [model.estimators_[k].predict_proba(X[:1])[0] for k in in_bag_for]
    sf.save(model, tmp_path / "m.sf")

    assert np.array_equal(model.predict_proba(X), blind.predict_proba(X))
    assert model.oob_decision_function_[0] == pytest.approx(np.mean(votes, axis=0))
    assert score(sf.load(tmp_path / "m.sf"), "accuracy", X, y) == pytest.approx(model.oob_score_)


def test_a_classical_forest_refuses_where_every_tree_saw_each_group():
    X, y, _ = panel()
    model = sf.RandomForestRegressor(random_state=0)
    with pytest.raises(ValueError, match="groups=True"):
        sf.evaluate(model.fit(X, y))
    assert score(model.fit(X, y, groups=True), "r2") < 0.4


def test_an_audit_fits_with_the_groups_of_each_fold():
    X, y, rows = twice()
    folds, forest = (
        [(np.flatnonzero(rows < 300), np.flatnonzero(rows >= 300))],
        sf.SteadyForestClassifier(40),
    )
    found = sf.audit(forest, X, y, groups=rows, cv=folds, n_seeds=2, scoring="neg_brier_score")
    assert -found.summary["mean"].item() < 0.23


def test_one_ruling_group_gets_a_reason_for_its_missing_intervals():
    X, y = plain(600)
    model = sf.SteadyForestClassifier(30).fit(X, y, groups=np.maximum(np.arange(600) - 539, 0))
    with pytest.warns(UserWarning, match="One group has nearly all the weight"):
        sf.evaluate(model)


def test_the_command_finds_groups_says_so_and_can_be_overruled(cli):
    X, y, who = panel()
    X.assign(customer=who, y=y).to_csv("t.csv", index=False)
    found = json.loads(cli("fit t.csv --trees 50 --model m.sf --json").out)
    again = json.loads(cli("evaluate m.sf t.csv --json").out)

    assert (found["groups"], found["columns"]["customer"]) == (300, "identifier")
    assert again["score"] == pytest.approx(found["score"])
    assert (
        found["score"]
        < 0.4
        < json.loads(cli("fit t.csv --trees 50 --no-groups --json").out)["score"]
    )
    assert "300 groups, by 'customer'" in cli("update m.sf t.csv --model n.sf").err
    assert "--find-groups" in cli("fit t.csv --method forest").err


def test_a_code_beside_few_other_values_is_no_id_by_chance():
    for rng in map(np.random.default_rng, range(3)):
        X = pd.DataFrame({"code": rng.integers(700, size=3000), "flag": rng.integers(2, size=3000)})
        model = sf.SteadyForestClassifier(2).fit(X.astype("category"), rng.random(3000) < 0.5)
        assert model.groups_ is None
