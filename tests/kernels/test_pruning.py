"""Pruning, best-first growth and constraints, against scikit-learn and naive versions."""

import numpy as np
import pytest
from kernels import naive
from kernels.tables import CLASS_CRITERIA, random_table, random_target, random_weights
from scipy.optimize import brentq
from scipy.stats import norm
from sklearn import tree as sklearn_trees

import steadyforest as sf

SHARED_CRITERIA = ("gini", "entropy", "squared_error", "poisson")


def problem(criterion, seed, n_rows=150):
    """Return rows that single precision holds exactly, as scikit-learn needs, and weights."""
    rng = np.random.default_rng(seed)
    X, signal = random_table(rng, n_rows, ["normal"] * 3)
    y = random_target(rng, signal, criterion, 2 + seed % 2)
    # scikit-learn lets rounding decide whether a side sums to zero, so no count is zero.
    y = y + (criterion == "poisson")
    return X.astype(np.float32), y, random_weights(rng, n_rows) + 0.1


def both_trees(criterion, **parameters):
    name = "DecisionTreeClassifier" if criterion in CLASS_CRITERIA else "DecisionTreeRegressor"
    return [
        getattr(library, name)(criterion=criterion, random_state=0, **parameters)
        for library in (sf, sklearn_trees)
    ]


def assert_same_fit(ours, theirs, X):
    method = "predict_proba" if hasattr(ours, "predict_proba") else "predict"
    assert ours.get_n_leaves() == theirs.get_n_leaves()
    np.testing.assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-9)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("criterion", SHARED_CRITERIA)
@pytest.mark.parametrize(
    "parameters",
    [
        {"ccp_alpha": 0.012},
        {"max_leaf_nodes": 2},
        {"max_leaf_nodes": 13},
        {"min_impurity_decrease": 0.01},
        {"max_depth": 3, "min_samples_leaf": 0.04},
        {"min_weight_fraction_leaf": 0.06, "min_samples_split": 0.2},
    ],
    ids=str,
)
def test_limited_trees_equal_those_of_scikit_learn(parameters, criterion, seed):
    X, y, weights = problem(criterion, seed)
    ours, theirs = (tree.fit(X, y, weights) for tree in both_trees(criterion, **parameters))

    assert_same_fit(ours, theirs, X)


@pytest.mark.parametrize("criterion", SHARED_CRITERIA)
def test_the_pruning_path_and_importances_equal_those_of_scikit_learn(criterion):
    X, y, weights = problem(criterion, 0, 300)
    trees = both_trees(criterion, max_depth=4, min_samples_leaf=12)
    ours, theirs = (tree.cost_complexity_pruning_path(X, y, weights) for tree in trees)

    np.testing.assert_allclose(ours.ccp_alphas, theirs.ccp_alphas, rtol=1e-5)
    np.testing.assert_allclose(ours.impurities, theirs.impurities, rtol=1e-5)
    np.testing.assert_allclose(*(t.fit(X, y, weights).feature_importances_ for t in trees), 1e-5)
    sizes = [
        trees[0].set_params(ccp_alpha=alpha).fit(X, y, weights).get_n_leaves()
        for alpha in ours.ccp_alphas
    ]
    assert (np.diff(sizes) < 0).all()
    assert sizes[-1] == 1


@pytest.mark.parametrize("class_weight", ["balanced", {0: 5.0, 1: 0.5}])
def test_class_weights_act_as_in_scikit_learn(class_weight):
    X, y, weights = problem("gini", 1)
    y = (y > 0).astype(int)
    trees = both_trees("gini", max_depth=3, class_weight=class_weight)
    weights = None if class_weight == "balanced" else weights

    assert_same_fit(*(tree.fit(X, y, weights) for tree in trees), X)


def test_balanced_subsample_balances_each_bag():
    X, y, _ = problem("gini", 1)
    forest = sf.RandomForestClassifier(5, class_weight="balanced_subsample", random_state=0)

    for tree in forest.fit(X, y > 0).estimators_:
        np.testing.assert_allclose(tree.tree_.value[0, 0], 0.5, rtol=1e-5)


def pessimistic_errors(n, errors, confidence):
    """C4.5's limit: exact for no error, else the rate at which so few lie z deviations below."""
    if errors == 0:
        return n * (1 - confidence ** (1 / n))
    if errors + 0.5 >= n:
        return n
    z = norm.isf(confidence)
    return n * brentq(lambda p: n * p - z * np.sqrt(n * p * (1 - p)) - errors - 0.5, 1e-12, 1)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("confidence", [0.25, 0.02])
@pytest.mark.parametrize("criterion", ["entropy", "gain_ratio"])
def test_error_based_pruning_equals_a_naive_version(criterion, confidence, seed):
    X, y, _ = problem(criterion, seed, 400)
    options = {"criterion": criterion, "min_samples_leaf": 2, "random_state": 0}
    full = sf.DecisionTreeClassifier(**options).fit(X, y).tree_
    reached = {node: rows for node, _, rows in naive.nodes_of(full, X)}

    def prune(node):
        rows = reached[node]
        errors = pessimistic_errors(len(rows), len(rows) - np.bincount(y[rows]).max(), confidence)
        if full.children_left[node] >= 0:
            (left, left_leaves), (right, right_leaves) = map(
                prune, (full.children_left[node], full.children_right[node])
            )
            if errors > left + right + 0.1:
                return left + right, left_leaves + right_leaves
        return errors, [tuple(rows)]

    leaves = sf.DecisionTreeClassifier(confidence_factor=confidence, **options).fit(X, y).apply(X)
    assert {tuple(np.flatnonzero(leaves == leaf)) for leaf in leaves} == set(prune(0)[1])


@pytest.mark.parametrize("criterion", SHARED_CRITERIA)
@pytest.mark.parametrize("parameters", [{}, {"ccp_alpha": 0.002}, {"max_leaf_nodes": 20}], ids=str)
def test_monotonic_constraints_hold_everywhere(criterion, parameters):
    rng = np.random.default_rng(0)
    X, signal = random_table(rng, 600, ["normal"] * 3, missing=0.1)
    y, classifying = random_target(rng, signal, criterion), criterion in CLASS_CRITERIA
    kind = sf.RandomForestClassifier if classifying else sf.RandomForestRegressor
    forest = kind(3, criterion=criterion, monotonic_cst=[1, -1, 0], random_state=0, **parameters)
    forest.fit(X, y)

    for column, direction in enumerate((1, -1)):
        grid = np.repeat(X[:100], 50, axis=0)
        grid[:, column] = np.tile(np.linspace(-3, 3, 50), 100)
        curves = forest.predict_proba(grid)[:, 1] if classifying else forest.predict(grid)
        steps = direction * np.diff(curves.reshape(100, 50))
        assert steps.min() >= 0
        assert steps.max() > 0
