"""Whole-number codes that are declared to be categories."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn import ensemble

import steadyforest as sf


@pytest.fixture
def coded():
    """The target follows the parity of a code, which no single cut of it can tell."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"noise": rng.normal(size=300), "shop": rng.integers(20, size=300)})
    return X, X["shop"].to_numpy() % 2


def stumps(**parameters):
    return sf.RandomForestClassifier(
        10, max_depth=1, max_features=None, random_state=0, **parameters
    )


@pytest.mark.parametrize(
    "kind",
    [
        sf.DecisionTreeClassifier,
        sf.BaggingRegressor,
        sf.ExtraTreesRegressor,
        sf.SteadyForestClassifier,
    ],
)
@pytest.mark.parametrize("declared", [["shop"], [1], np.array([False, True]), pd.Index(["shop"])])
def test_declaring_a_column_is_giving_it_the_type(coded, kind, declared):
    X, y = coded
    options = {"random_state": 0} | (
        {} if kind is sf.DecisionTreeClassifier else {"n_estimators": 5}
    )
    model = kind(categorical_features=declared, **options).fit(X, y)
    typed = kind(categorical_features="from_dtype", **options).fit(
        X.astype({"shop": "category"}), y
    )

    assert (model.apply(X) == typed.apply(X)).all()
    assert model.is_categorical_.tolist() == [False, True]
    assert X["shop"].dtype == np.int64


@pytest.mark.parametrize(
    "form", [np.asarray, sparse.csr_array, pl.from_pandas, lambda X: X.values.tolist()]
)
def test_each_container_takes_it_and_an_unseen_code_is_missing(coded, form, tmp_path):
    X, y = coded
    sf.save(stumps(categorical_features=np.array([1])).fit(form(X), y), tmp_path / "model.sf")
    model = sf.load(tmp_path / "model.sf")

    assert model.score(form(X), y) == 1 > stumps().fit(form(X), y).score(form(X), y)
    unseen, missing = (model.apply(form(X.assign(shop=it))) for it in (99, np.nan))
    assert (unseen == missing).all()


def test_refits_follow_it(coded):
    models = {"numbers": stumps(), "codes": stumps(categorical_features=["shop"])}
    scores = sf.audit(models, *coded, n_seeds=2, cv=2).runs.groupby("method")["score"].min()
    assert scores["codes"] > 0.9 > 0.8 > scores["numbers"]

    tuned = sf.tune(models["codes"], *coded, max_features=2, min_samples_leaf=1, n_estimators=20)
    assert tuned["score"].min() > 0.98


@pytest.mark.parametrize(
    "declared", [[2], [-1], [True], [0.5], ["shops"], "shop", 1, [0, "shop"], [[1]]]
)
def test_what_names_no_columns_is_refused(coded, declared):
    with pytest.raises(ValueError, match="categorical_features"):
        stumps(categorical_features=declared).fit(*coded)


@pytest.mark.skipif(
    "categorical_features" not in ensemble.RandomForestClassifier().get_params(),
    reason="scikit-learn's forests have categories from 1.10 on",
)
@pytest.mark.parametrize("kind", [ensemble.RandomForestRegressor, ensemble.ExtraTreesRegressor])
@pytest.mark.parametrize("label", [lambda code: code * 7.5 + 100, lambda code: f"shop {code}"])
def test_seed_noise_reads_the_categories_of_scikit_learns_forests(coded, kind, label):
    X, y = coded[0].assign(shop=coded[0]["shop"].map(label)), coded[1] + coded[0]["noise"] ** 2
    forest = kind(40, bootstrap=True, oob_score=True, categorical_features=["shop"], random_state=0)
    forest.fit(X, y)
    new = X.assign(shop=X["shop"].where(X.index % 5 > 0, label(99)))

    assert sf.seed_noise(forest, new).rows["prediction"].to_numpy() == pytest.approx(
        forest.predict(new)
    )
    out_of_bag = sf.seed_noise(forest, X, y, out_of_bag=True)
    assert out_of_bag.rows["prediction"].to_numpy() == pytest.approx(forest.oob_prediction_)
