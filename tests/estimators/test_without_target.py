import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline

import steadyforest as sf

WINE, GRAPE = load_wine(return_X_y=True)


@pytest.mark.parametrize("kind", [sf.RandomForestClassifier, sf.SteadyForestClassifier])
def test_proximities_count_shared_leaves(kind, mixed):
    X, _, y = mixed
    model = kind(70, random_state=0, n_jobs=2).fit(X, y)
    leaves = model.apply(X)
    shared = leaves[:, None] == leaves
    assert sf.proximity(model, X) == pytest.approx(shared.mean(axis=2))

    out = np.array([~np.isin(np.arange(len(X)), bag) for bag in model.estimators_samples_]).T
    in_bag_for = out[:, None] & out
    expected = (shared & in_bag_for).sum(axis=2) / np.maximum(in_bag_for.sum(axis=2), 1)
    assert sf.proximity(model, out_of_bag=True) == pytest.approx(expected)

    nearest = sf.proximity(model, n_neighbors=4).toarray()
    others = shared.mean(axis=2) - np.eye(len(X))
    assert np.sort(nearest)[:, -4:] == pytest.approx(np.sort(others)[:, -4:])
    assert nearest[nearest > 0] == pytest.approx(others[nearest > 0])


def test_all_proximities_of_many_rows_are_refused():
    model = sf.RandomForestClassifier(2).fit(WINE, GRAPE)
    with pytest.raises(ValueError, match="n_neighbors"):
        sf.proximity(model, np.zeros((30_001, 13)))


def test_mislabelled_rows_lead_the_outlier_scores():
    planted, y = [3, 30, 85, 110, 150, 170], GRAPE.copy()
    y[planted] = (y[planted] + 1) % 3
    model = sf.RandomForestClassifier(300, random_state=0).fit(WINE, y)
    assert sorted(np.argsort(-sf.outlier_scores(model, WINE, y))[:6]) == planted
    assert sf.outlier_scores(model) == pytest.approx(sf.outlier_scores(model, WINE, y))


def test_clusters_recover_the_grapes_whatever_the_threads():
    model = sf.UnsupervisedForest(3, random_state=0)
    assert adjusted_rand_score(GRAPE, model.fit_predict(WINE)) > 0.8
    assert model.oob_score_ > 0.75
    threaded = sf.UnsupervisedForest(3, random_state=0, n_jobs=3).fit(WINE)
    assert (threaded.embedding_ == model.embedding_).all()


def test_unrelated_columns_show_in_the_score_and_the_churn():
    X = np.random.default_rng(0).normal(size=(200, 5))
    models = [sf.UnsupervisedForest(2, n_estimators=100, random_state=s).fit(X) for s in range(6)]
    differences = np.array([(models[0].labels_ != other.labels_).mean() for other in models[1:]])
    assert models[0].oob_score_ < 0.55
    seen = np.minimum(differences, 1 - differences).mean()
    assert sf.seed_noise(models[0]).churn == pytest.approx(seen, rel=0.6)


def test_imputation_beats_the_median_in_new_rows_too():
    X = load_breast_cancer().data[:, :10]
    X = X / X.std(axis=0)
    gaps = np.random.default_rng(0).random(X.shape) < 0.2
    holed = np.where(gaps, np.nan, X)
    filled = sf.ForestImputer(20, random_state=0).fit(holed[:400]).transform(holed)

    assert (filled[~gaps] == X[~gaps]).all()
    for rows in (slice(400), slice(400, None)):
        ours, plain = (
            np.square(guess - X)[rows][gaps[rows]].mean() for guess in (filled, np.median(X, 0))
        )
        assert ours < 0.45 * plain


def test_each_kind_of_column_is_filled_in_its_own_type():
    group = np.arange(120) % 2
    whole = pd.DataFrame(
        {
            "group": group,
            "text": np.array(["a", "b"])[group],
            "level": pd.Categorical(np.array(["u", "v"])[group]),
            "count": pd.array(3 + 4 * group, "Int64"),
            "flag": pd.array(group == 1, "boolean"),
            "day": pd.to_datetime(np.array(["2024-01-01", "2025-06-30"])[group]),
            "empty": np.nan,
        },
        index=np.arange(120)[::-1],
    )
    holed = whole.copy()
    for column in range(1, 6):
        holed.iloc[column::7, column] = None
    imputer = sf.ForestImputer(30, max_features=None, random_state=0)
    pd.testing.assert_frame_equal(imputer.fit_transform(holed), whole)
    errors = imputer.oob_errors_.drop("empty")
    assert (errors["error"] < errors["baseline"] / 3).all()


def test_an_imputer_works_in_a_pipeline_and_tells_its_seed_noise(mixed):
    X, _, y = mixed
    imputers = [sf.ForestImputer(40, random_state=seed) for seed in range(8)]
    assert make_pipeline(imputers[0], sf.RandomForestClassifier(20)).fit(X, y).score(X, y) > 0.9
    labels = np.array([one.fit_transform(X)["colour"][X["colour"].isna()] for one in imputers])

    rows = sf.seed_noise(imputers[0], X).rows
    assert len(rows) == X.isna().sum().sum()
    colour = rows[rows["column"] == "colour"]
    assert (colour["prediction"] == labels[0]).all()
    assert colour["flip_probability"].mean() == pytest.approx(
        (labels[1:] != labels[0]).mean(), abs=0.12
    )


@pytest.mark.parametrize("dtype", ["float16", "float32", "Float32"])
def test_narrow_floats_stay_narrow(dtype):
    X = pd.DataFrame({"f": pd.Series([1.1, None, 2.5] * 10, dtype=dtype), "x": range(30)})
    filled = sf.ForestImputer(5).fit_transform(X)["f"]
    assert (filled.dtype, filled.isna().sum()) == (dtype, 0)


def test_out_of_bag_proximities_need_the_rows_in_order():
    with pytest.raises(ValueError, match="in their order"):
        sf.proximity(sf.RandomForestClassifier(5).fit(WINE, GRAPE), WINE[::-1], out_of_bag=True)
