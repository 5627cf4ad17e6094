import math
from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import shap
from scipy import sparse

import steadyforest as sf

FAMILIES = ["DecisionTree", "Bagging", "RandomForest"]


def expectation(tree, passed, known, node=0):
    """Follow the row at splits on known columns. At others, go both ways as the training did."""
    left, right = tree.children_left[node], tree.children_right[node]
    if left < 0:
        return tree.value[node, 0]
    if tree.feature[node] in known and (passed[left] or passed[right]):
        return expectation(tree, passed, known, left if passed[left] else right)
    weights = tree.weighted_n_node_samples[[left, right]]
    return np.average([expectation(tree, passed, known, it) for it in (left, right)], 0, weights)


def sides(tree, cells):
    """Mark at every split, on the row's path or not, the child that the row would go to."""
    passed = np.zeros(tree.node_count, bool)
    for node in np.flatnonzero(tree.children_left >= 0):
        value = cells[tree.feature[node]]
        if np.isnan(value):
            right = not tree.missing_go_to_left[node]
        elif np.isnan(tree.threshold[node]):
            right = value in tree.right_levels(node)
        else:
            right = value > tree.threshold[node]
        passed[tree.children_left[node] + right] = True
    return passed


def by_definition(trees, cells):
    p = len(cells)
    walks = [(tree, sides(tree, cells)) for tree in trees]
    subsets = [frozenset(s) for size in range(p + 1) for s in combinations(range(p), size)]
    worth = {s: np.mean([expectation(*walk, s) for walk in walks], axis=0) for s in subsets}
    return [
        sum(
            (worth[s | {i}] - worth[s]) / p / math.comb(p - 1, len(s))
            for s in subsets
            if i not in s
        )
        for i in range(p)
    ]


@pytest.mark.parametrize("classifying", [True, False])
def test_values_are_shapley_values_with_categories_and_gaps(mixed, classifying):
    X, signal = mixed(80)
    kind = sf.RandomForestClassifier if classifying else sf.RandomForestRegressor
    model = kind(3, min_samples_leaf=1, max_features=1, random_state=0)
    model.fit(X, np.digitize(signal, [1, 2.5]) if classifying else signal)
    trees = [tree.tree_ for tree in model]
    assert all(np.isnan(tree.threshold).any() for tree in trees)

    explained = sf.shap_values(model, mixed(5, seed=1)[0])

    expected = np.array([by_definition(trees, cells) for cells in explained.data])
    np.testing.assert_allclose(explained.values, expected.squeeze(), atol=1e-12)
    assert explained.feature_names == list(X)


def test_the_shap_package_agrees_on_numbers(numbers):
    X, signal = numbers
    model = sf.RandomForestClassifier(10, random_state=0).fit(X, signal > 0)
    theirs, ours = shap.TreeExplainer(sf.to_sklearn(model))(X), sf.shap_values(model, X)
    np.testing.assert_allclose(ours.values, theirs.values, atol=1e-12)
    np.testing.assert_allclose(ours.base_values, theirs.base_values, atol=1e-12)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("task", ["Classifier", "Regressor"])
def test_values_add_up_to_the_prediction(mixed, family, task):
    X, signal = mixed(200)
    model = getattr(sf, family + task)(random_state=0)
    model.set_params(**{} if family == "DecisionTree" else {"n_estimators": 30})
    model.fit(X, signal.round() if task == "Classifier" else signal)
    explained = sf.shap_values(model, X[X.columns[::-1]])
    expected = model.predict_proba(X) if task == "Classifier" else model.predict(X)
    np.testing.assert_allclose(explained.values.sum(1) + explained.base_values, expected, atol=1e-9)


def test_a_path_over_hundreds_of_columns_loses_no_precision():
    X, y = np.eye(300), np.arange(300) % 2
    model = sf.DecisionTreeRegressor().fit(X, y)
    assert model.get_depth() == 150
    explained = sf.shap_values(model, sparse.coo_matrix(X[:8]))
    np.testing.assert_allclose(explained.values.sum(1) + explained.base_values, y[:8], atol=1e-11)


def test_a_lone_leaf_gives_no_column_anything():
    explained = sf.shap_values(sf.DecisionTreeRegressor().fit([[0], [1]], [3, 3]), [[0]])
    assert (explained.values.tolist(), explained.base_values.tolist()) == ([[0]], [3])


def test_several_outputs(numbers):
    X, signal = numbers
    y = np.column_stack([signal > 0, np.digitize(signal, [-1, 1])])
    model = sf.RandomForestClassifier(3, random_state=0).fit(X, y)
    for part, shares in zip(sf.shap_values(model, X), model.predict_proba(X), strict=True):
        np.testing.assert_allclose(part.values.sum(1) + part.base_values, shares, atol=1e-12)
    model = sf.RandomForestRegressor(3, random_state=0).fit(X, y)
    both = sf.shap_values(model, X)
    np.testing.assert_allclose(both.values.sum(1) + both.base_values, model.predict(X), atol=1e-12)


def test_threads_change_nothing(numbers, monkeypatch):
    monkeypatch.setattr("steadyforest.model.structure.ROWS_AT_ONCE", 7)
    model = sf.RandomForestRegressor(5, random_state=0).fit(*numbers)
    alone = sf.shap_values(model, numbers[0]).values
    shared = sf.shap_values(model.set_params(n_jobs=3), numbers[0]).values
    np.testing.assert_array_equal(alone, shared)


def test_plots_show_categories_by_name(mixed):
    X, signal = mixed(60)
    model = sf.RandomForestClassifier(3, random_state=0).fit(X, np.where(signal > 2, "yes", "no"))
    explained = sf.shap_values(model, X.assign(colour=pd.Series("red", X.index)))[:, :, "yes"]
    plt.switch_backend("agg")
    axes = shap.plots.waterfall(explained[0], show=False)
    assert "red = colour" in [it.get_text() for it in axes.figure.axes[0].get_yticklabels()]
    shap.plots.beeswarm(explained, show=False)
    plt.close("all")
