"""Changing the import is enough."""

import pickle
import sys
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn import ensemble
from sklearn.base import clone
from sklearn.datasets import load_digits, make_friedman1
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import steadyforest as sf

TASKS = ("Classifier", "Regressor")
TREES = [getattr(sf, f"DecisionTree{task}")() for task in TASKS]
KINDS = ("Bagging", "RandomForest", "SARF", "SteadyForest", "ExtraTrees")
FORESTS = [getattr(sf, kind + task)(n_estimators=8) for kind in KINDS for task in TASKS]
# Choosing takes most of a tiny fit, and is the steady forest's.
CHOSEN = {"mixture": {"best_many": 1, "rotated": 1, "local": 1, "additive": 1}, "strength": 1}
FORESTS += [getattr(sf, "ObliqueForest" + task)(8, **CHOSEN) for task in TASKS]
FORESTS += [getattr(sf, "BoostedForest" + task)(3, strength=1) for task in TASKS]
OTHERS = [
    sf.QuantileForestRegressor(8),
    sf.UnsupervisedForest(n_estimators=30),
    sf.ForestImputer(4, max_iter=2),
]
# scikit-learn's own forests are let off these two: a bootstrap of repeated rows is another one.
RANDOM_BAGS = {f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")}


@pytest.mark.parametrize("estimator", TREES + FORESTS + OTHERS, ids=lambda e: type(e).__name__)
def test_scikit_learns_checks_pass(estimator):
    excused = set() if estimator in TREES else RANDOM_BAGS
    with warnings.catch_warnings(action="ignore"):
        results = check_estimator(estimator, on_fail=None)

    failed = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    assert len(results) > 30
    assert {name: error for name, error in failed.items() if name not in excused} == {}


def test_scores_match_scikit_learns_at_the_same_parameters():
    same = {"n_estimators": 40, "max_features": 0.3, "min_samples_leaf": 2, "random_state": 0}
    for name, data in [
        ("RandomForestClassifier", load_digits(return_X_y=True)),
        ("RandomForestRegressor", make_friedman1(800, random_state=0)),
    ]:
        ours, theirs = (
            cross_val_score(getattr(library, name)(**same), *data, cv=3).mean()
            for library in (sf, ensemble)
        )
        assert ours == pytest.approx(theirs, abs=0.015)


def test_a_searched_pipeline_survives_pickling():
    X, y = make_friedman1(200, random_state=0)
    pipeline = make_pipeline(StandardScaler(), sf.RandomForestRegressor(20, random_state=0))
    search = GridSearchCV(pipeline, {"randomforestregressor__max_depth": [1, None]}).fit(X, y)

    assert search.best_params_ == {"randomforestregressor__max_depth": None}
    assert (pickle.loads(pickle.dumps(search)).predict(X) == search.predict(X)).all()


@pytest.mark.parametrize("kind", [sf.RandomForestRegressor, sf.SteadyForestRegressor])
def test_every_container_gives_the_same_model(kind, mixed):
    X, y, _ = mixed
    numbers = np.maximum(X[["size", "count"]].fillna(0).to_numpy(), 0)

    def fitted(table):
        return kind(10, random_state=0).fit(table, y).predict(table)

    assert (fitted(pl.from_pandas(X)) == fitted(X)).all()
    for form in (sparse.csr_array, sparse.coo_matrix, np.ndarray.tolist):
        assert (fitted(form(numbers)) == fitted(numbers)).all()


@pytest.mark.parametrize(
    ("estimator", "named"),
    [
        (sf.RandomForestRegressor(criterion="gini"), "criterion"),
        (sf.SteadyForestRegressor(criterion="absolute_error"), "RandomForestRegressor"),
        (sf.DecisionTreeRegressor(splitter="worst"), "splitter"),
        (sf.BaggingRegressor(bootstrap_features=True), "bootstrap_features"),
        (sf.BaggingRegressor(StandardScaler()), "estimator"),
        (sf.SARFRegressor("settled"), "n_estimators"),
        (sf.SteadyForestRegressor(tolerance=0), "tolerance"),
        (sf.SteadyForestRegressor(strength="strong"), "strength"),
        (sf.SteadyForestRegressor(sharpness=9), "sharpness"),
        (sf.SteadyForestRegressor(mixture={"local": 1}), "mixture"),
        (sf.SteadyForestRegressor(mixture={"best_few": 0}), "mixture"),
        (sf.SteadyForestRegressor(calibrate=True, max_samples=1.0), "leave rows out"),
        (sf.ObliqueForestRegressor(monotonic_cst={"size": 1}), "Use a steady forest"),
    ],
)
def test_an_option_that_is_not_supported_is_refused(estimator, named, mixed):
    with pytest.raises(ValueError, match=named):
        estimator.fit(*mixed[:2])


@pytest.mark.parametrize("classes", [False, True])
@pytest.mark.parametrize("direction", [1, -1])
def test_monotonic_constraints_hold_on_every_line(classes, direction):
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(400, 3))
    y = direction * (X[:, 0] + 0.4 * np.sin(14 * X[:, 0])) + X[:, 1] + rng.normal(0, 0.3, 400)
    X[::9, 2] = np.nan
    kind = sf.RandomForestClassifier if classes else sf.RandomForestRegressor
    lines = np.repeat(X[:30], 50, axis=0)
    lines[:, 0] = np.tile(np.linspace(0, 1, 50), 30)

    def steps(constraints):
        model = kind(20, monotonic_cst=constraints, random_state=0)
        model.fit(X, y > np.median(y) if classes else y)
        values = model.predict_proba(lines)[:, 1] if classes else model.predict(lines)
        return direction * np.diff(values.reshape(30, 50))

    assert steps([direction, 0, 0]).min() >= -1e-12 > steps(None).min()
    assert steps([direction, 0, 0]).sum(axis=1).mean() > 0.2


@pytest.mark.parametrize("name", ["max_depth", "max_leaf_nodes", "max_features"])
def test_the_largest_integer_is_no_limit(name, mixed):
    X, y, _ = mixed
    free, huge = (
        sf.DecisionTreeRegressor(**{name: it}, random_state=0).fit(X, y)
        for it in (len(X), sys.maxsize)
    )
    assert (huge.apply(X) == free.apply(X)).all()
    assert sf.tree_text(huge, max_depth=sys.maxsize) == sf.tree_text(free, max_depth=None)


def test_a_size_past_all_tables_leaves_a_stump_or_is_refused_with_its_bound(mixed):
    for name in ("min_samples_leaf", "min_samples_split"):
        assert sf.DecisionTreeRegressor(**{name: 2**70}).fit(*mixed[:2]).get_n_leaves() == 1
    with pytest.raises(ValueError, match="from 1 to 2,147,483,647"):
        sf.RandomForestRegressor(max_samples=sys.maxsize).fit(*mixed[:2])


def test_the_nodes_answer_as_scikit_learns_do_for_the_same_tree():
    X, y = make_friedman1(200, random_state=0)
    X, y = X.astype(np.float32), np.digitize(y, [10, 18])
    model = sf.DecisionTreeClassifier(max_depth=4).fit(pd.DataFrame(X).add_prefix("x"), y)
    ours, theirs = model.tree_, sf.to_sklearn(model).tree_

    with warnings.catch_warnings(action="error"):
        for name in ("apply", "predict"):
            assert np.array_equal(getattr(ours, name)(X), getattr(theirs, name)(X))
    assert (ours.decision_path(X) != theirs.decision_path(X)).nnz == 0
    assert np.array_equal(ours.compute_node_depths(), theirs.compute_node_depths())
    for normalize in (True, False):
        expected = theirs.compute_feature_importances(normalize)
        assert ours.compute_feature_importances(normalize) == pytest.approx(expected, abs=1e-6)
    for name in ("capacity", "n_features", "max_n_classes"):
        assert getattr(ours, name) == getattr(theirs, name)


@pytest.mark.parametrize(
    "kind", [sf.RandomForestClassifier, sf.ExtraTreesClassifier, sf.SARFClassifier]
)
def test_a_tree_of_a_forest_grows_again_from_its_bag_and_seed(kind, mixed, tmp_path):
    X, _, y = mixed
    forest = kind(4, bootstrap=True, random_state=0).fit(X, y)
    for tree, bag in zip(forest.estimators_, forest.estimators_samples_, strict=True):
        again = clone(tree).fit(X, y, np.bincount(bag, minlength=len(X)))
        assert np.array_equal(again.predict_proba(X), tree.predict_proba(X))
    sf.save(again, tmp_path / "tree.sf")
    assert sf.load(tmp_path / "tree.sf").random_state == tree.random_state
