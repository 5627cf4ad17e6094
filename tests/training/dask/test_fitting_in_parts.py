"""Dask frames of many tiny parts, without a cluster. test_dask.py has the worker processes."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import steadyforest as sf

pytestmark = pytest.mark.filterwarnings("ignore:.*in every tree's bag")
N_ROWS = 5000


@pytest.fixture(autouse=True)
def parts_of_1000_rows():
    tasks = {"scheduler": "sync", "dataframe.shuffle.method": "tasks"}
    with dask.config.set(tasks | {"steadyforest.part-size": 1000 * (3 * 8 + 256)}):
        yield


def rows(n_rows=N_ROWS, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"a": rng.normal(size=n_rows), "b": rng.normal(size=n_rows)})
    X["shop"] = rng.choice(list("pqrstu"), n_rows)
    amount = X["a"] + np.sin(4 * X["b"]) + 2 * X["shop"].isin(["p", "t"]) - 0.7
    X.loc[::9, "a"] = np.nan
    labels = np.where(amount + rng.normal(size=n_rows) / 2 > 0, "yes", "no")
    return X, amount.rename("amount"), pd.Series(labels, name="label")


def fit(model, X, y, weights=None, n_partitions=2):
    table = dd.from_pandas(X.assign(y=y, w=weights if weights is not None else 1), n_partitions)
    return model.fit(table[list(X)], table["y"], None if weights is None else table["w"])


def test_each_tree_learns_every_row_and_is_an_ordinary_tree(tmp_path):
    X, amount, _ = rows()
    model = fit(sf.RandomForestRegressor(2, bootstrap=False, min_samples_leaf=1), X, amount)
    whole = sf.RandomForestRegressor(2, bootstrap=False, min_samples_leaf=1).fit(X, amount)
    sf.save(model, tmp_path / "model")

    assert np.allclose(sf.load(tmp_path / "model").predict(X), amount)
    assert np.allclose(model.feature_importances_, whole.feature_importances_, atol=0.08)


@pytest.mark.parametrize(
    "kind", [sf.RandomForestClassifier, sf.SteadyForestClassifier, sf.BoostedForestClassifier]
)
def test_sorted_rows_score_as_in_memory_and_out_of_bag_as_on_new_rows(kind):
    (X, _, y), (new, _, truth) = rows(), rows(seed=1)
    order = X.assign(y=y).sort_values(["y", "shop"]).index
    X, y = (part.loc[order].reset_index(drop=True) for part in (X, y))
    model = fit(kind(20, oob_score=True, random_state=0), X, y)
    score = model.score(new, truth)

    assert score > kind(20, random_state=0).fit(X, y).score(new, truth) - 0.025
    assert model.oob_score_ == pytest.approx(score, abs=0.035)
    assert sf.seed_noise(model).score == pytest.approx(model.oob_score_, abs=0.005)


def test_refitted_leaves_owe_nothing_to_the_rows_that_they_judge():
    X, *_ = rows()
    noise = np.random.default_rng(1).integers(2, size=N_ROWS)
    model = sf.SteadyForestClassifier(10, strength=0, sharpness=0, oob_score=True, random_state=0)

    assert fit(model, X, noise).oob_score_ == pytest.approx(0.5, abs=0.05)


def test_the_stated_seed_noise_is_that_of_refits():
    (X, amount, _), new = rows(2500), rows(1000, 1)[0]
    one, other = (fit(sf.RandomForestRegressor(32, random_state=k), X, amount) for k in (0, 1))
    stated = np.square(sf.seed_noise(one, new).rows["seed_se"]).mean()
    found = np.square(one.predict(new) - other.predict(new)).mean() / 2

    assert np.sqrt(found / stated) == pytest.approx(1, abs=0.15)


def test_neither_the_order_of_the_rows_nor_their_partitions_change_a_bit():
    X, _, y = rows(2500)
    one = fit(sf.RandomForestClassifier(4, random_state=0), X, y)
    X, y = (part[::-1].reset_index(drop=True) for part in (X, y))
    other = fit(sf.RandomForestClassifier(4, random_state=0), X, y, n_partitions=3)

    assert (one.predict_proba(X) == other.predict_proba(X)).all()


@pytest.mark.parametrize("kind", [sf.RandomForestClassifier, sf.SteadyForestClassifier])
def test_weights_count_in_the_fit_and_in_the_score(kind):
    X, _, y = rows()
    weights = np.resize([1, 1e-3, 1e-3, 0], N_ROWS)
    wrong = y.where(weights == 1, y.map({"yes": "no", "no": "yes"}))
    model = fit(kind(10, random_state=0), X, wrong, weights)

    assert model.score(*rows(seed=1)[::2]) > 0.75
    assert sf.evaluate(model).metrics.loc["accuracy", "value"] > 0.72


def test_a_monotone_constraint_and_a_depth_hold_for_the_whole_tree():
    X, amount, _ = rows(2500)
    model = fit(sf.RandomForestRegressor(3, monotonic_cst=[0, 1, 0], max_depth=8), X, amount)
    along = [model.predict(X[:200].assign(b=b)) for b in np.linspace(-2, 2, 15)]

    assert (np.diff(along, axis=0) >= 0).all()
    assert max(tree.get_depth() for tree in model.estimators_) == 8


def test_copies_of_few_rows_give_their_shares_with_a_notice():
    X = pd.DataFrame({name: np.resize([0.0, 1.0], N_ROWS) for name in "abc"})
    y = np.random.default_rng(0).random(N_ROWS) < 0.1 + 0.8 * X["a"]
    with pytest.warns(UserWarning, match="many rows are alike"):
        model = fit(sf.RandomForestClassifier(10, random_state=0), X, y)

    assert model.predict_proba(X[:2])[:, 1] == pytest.approx([0.1, 0.9], abs=0.025)


def test_a_class_that_the_samples_lack_is_learned():
    X, _, y = rows(2500)
    X.loc[7, "b"], y[7] = 50.0, "rare"
    model = fit(sf.ExtraTreesClassifier(3, random_state=0), X, y)

    assert model.predict(X[7:8]).tolist() == ["rare"]


def test_a_table_of_one_part_is_fitted_as_in_memory():
    X, _, y = rows(600)
    whole = sf.SteadyForestClassifier(10, random_state=0).fit(X, y)
    model = fit(sf.SteadyForestClassifier(10, random_state=0), X, y)

    assert (model.predict_proba(X) == whole.predict_proba(X)).all()


def test_text_predictions_can_be_written_to_parquet(tmp_path):
    X, _, y = rows(300)
    model = sf.RandomForestClassifier(5).fit(X, y)
    model.predict(dd.from_pandas(X, 3)).to_frame().to_parquet(tmp_path)

    assert pd.read_parquet(tmp_path)["prediction"].tolist() == model.predict(X).tolist()


def test_what_needs_all_rows_at_once_is_refused():
    X, y = rows(100)[:2]
    started = sf.RandomForestRegressor(3, warm_start=True).fit(X, y).set_params(n_estimators=5)
    for model in (sf.QuantileForestRegressor(), started):
        with pytest.raises(ValueError, match="Dask DataFrame"):
            fit(model, X, y)
