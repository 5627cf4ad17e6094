"""Random cuts, and candidates that are constant in a node."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kernels import naive
from kernels.tables import CLASS_CRITERIA, KINDS, random_table, random_target, random_weights
from scipy import stats
from sklearn import ensemble
from sklearn.datasets import load_digits, make_friedman1
from sklearn.model_selection import cross_val_score

import steadyforest as sf


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error", "poisson"])
@settings(max_examples=30)
@given(seed=st.integers(0, 2**32))
def test_every_node_holds_the_rows_that_its_cuts_send_there(criterion, seed):
    rng = np.random.default_rng(seed)
    kinds = rng.choice([*KINDS, "many levels", "every byte"], rng.choice([1, 3])).tolist()
    n_rows, leaf = rng.choice([7, 60, 400]), rng.choice([1, 1, 4])
    X, signal = random_table(rng, n_rows, kinds, missing=rng.choice([0, 0.1, 0.6]))
    y = random_target(rng, signal, criterion, rng.choice([2, 5]), rng.choice([1, 1, 2]))
    classifying, weights = criterion in CLASS_CRITERIA, random_weights(rng, n_rows)
    kind = sf.DecisionTreeClassifier if classifying else sf.DecisionTreeRegressor
    bins = rng.choice([None, 8, 256])
    model = kind(criterion=criterion, splitter="random", min_samples_leaf=leaf, max_bins=bins)
    tree = model.set_params(random_state=seed, keep_features=True).fit(X, y, weights).tree_
    rows = naive.Rows(naive.as_matrix(X), naive.as_slots(y, classifying), weights).where(
        weights > 0
    )

    for node, _, reached in naive.nodes_of(tree, rows.X):
        here = rows.where(reached)
        assert len(here.w) >= (leaf if node else 1)
        assert tree.weighted_n_node_samples[node] == pytest.approx(here.w.sum(), rel=1e-6)
        impurity = naive.loss(criterion, here) / here.w.sum() / model.n_outputs_
        assert tree.impurity[node] == pytest.approx(impurity, rel=1e-4, abs=1e-8)
        if tree.children_left[node] < 0 and leaf == 1 and criterion != "poisson":
            alike = len(np.unique(np.nan_to_num(here.X, nan=-1e300), axis=0)) == 1
            assert alike or (here.Y[0] == here.Y).all()


@pytest.mark.parametrize(("n_rows", "max_bins"), [(30, 256), (3000, 256), (3000, None)])
def test_a_threshold_is_uniform_over_the_nodes_range(n_rows, max_bins):
    x = np.linspace(2, 3, n_rows)[:, None] ** 3
    forest = sf.ExtraTreesRegressor(1000, max_depth=1, max_bins=max_bins, random_state=0)
    thresholds = [tree.tree_.threshold[0] for tree in forest.fit(x, x[:, 0]).estimators_]
    assert stats.kstest(thresholds, stats.uniform(8, 19).cdf).pvalue > 0.01


def test_each_way_to_part_three_levels_is_as_likely():
    X = pd.DataFrame({"level": ["a", "b", "c"] * 5})
    forest = sf.ExtraTreesRegressor(900, max_depth=1, random_state=0).fit(X, np.arange(15))
    _, counts = np.unique(forest.apply(X[:3]), axis=1, return_counts=True)
    assert len(counts) == 3 and stats.chisquare(counts).pvalue > 0.01


@pytest.mark.parametrize("max_bins", [256, None])
def test_a_gap_that_tells_the_class_is_found_at_once(max_bins):
    x = np.where(np.arange(900) % 3, np.linspace(0, 1, 900), np.nan)[:, None]
    stump = sf.DecisionTreeClassifier(splitter="random", max_depth=1, max_bins=max_bins)
    assert stump.fit(x, np.isnan(x[:, 0])).score(x, np.isnan(x[:, 0])) == 1


@pytest.mark.parametrize("task", ["Classifier", "Regressor"])
def test_extra_trees_score_as_scikit_learns(task):
    data = (
        load_digits(return_X_y=True)
        if task == "Classifier"
        else make_friedman1(600, random_state=0)
    )
    ours, theirs = (
        getattr(library, "ExtraTrees" + task)(40, random_state=0) for library in (sf, ensemble)
    )
    assert theirs.get_params().keys() <= ours.get_params().keys()
    scores = [cross_val_score(model, *data, cv=3).mean() for model in (ours, theirs)]
    assert scores[0] == pytest.approx(scores[1], abs=0.015)


@pytest.mark.parametrize("kind", ["best_few", "random_few"])
def test_constant_columns_use_up_no_candidate_of_a_steady_tree(kind):
    X = np.zeros((200, 12))
    X[:, :2] = np.random.default_rng(0).integers(2, size=(200, 2))

    def roots(model):
        return {tree.tree_.feature[0] for tree in model.fit(X, X[:, 0]).estimators_}

    same = {"n_estimators": 50, "max_features": 2, "random_state": 0}
    assert roots(sf.SteadyForestClassifier(mixture={kind: 1}, **same)) == {0}
    assert roots(sf.RandomForestClassifier(**same)) == {0, 1}


def test_breimans_node_size_stops_splits_and_explicit_sizes_keep_their_meaning():
    X, y = make_friedman1(200, random_state=0)

    def least(**sizes):
        tree = sf.RandomForestRegressor(1, random_state=0, **sizes).fit(X, y)[0].tree_
        is_leaf = tree.children_left < 0
        return tree.n_node_samples[is_leaf].min(), tree.n_node_samples[~is_leaf].min()

    assert least() == (1, 6)
    assert least(min_samples_leaf=1) == least(min_samples_split=2) == (1, 2)
    assert least(min_samples_leaf=5) == (5, 10)
