"""Every node of a grown tree, against a brute-force search of the rows that reach it."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kernels import naive
from kernels.tables import (
    CLASS_CRITERIA,
    CRITERIA,
    FEW_VALUES,
    KINDS,
    NUMBERS,
    categorical_columns,
    random_table,
    random_target,
    random_weights,
)

import steadyforest as sf


def check_forest(X, y, kinds, weights=None, *, optimal=True, most_nodes=150, **parameters):
    """Fit a forest and check its trees. `optimal` says that no cut is hidden in a bin."""
    classifying = parameters["criterion"] in CLASS_CRITERIA
    kind = sf.RandomForestClassifier if classifying else sf.RandomForestRegressor
    defaults = {"n_estimators": 1, "max_features": None, "random_state": 0}
    defaults |= {"min_samples_leaf": 1, "min_samples_split": 2, "keep_features": True}
    forest = kind(**defaults | parameters).fit(X, y, weights)
    matrix, Y = naive.as_matrix(X), naive.as_slots(y, classifying)
    for tree, bag in zip(forest.estimators_, forest.estimators_samples_, strict=True):
        w = np.bincount(bag, minlength=len(y)).astype(float)
        if weights is not None and not forest.bootstrap:
            w *= weights
        rows = naive.Rows(matrix, Y, w).where(w > 0)
        chance = most_nodes / tree.tree_.node_count
        rng = np.random.default_rng(0)
        for node, depth, reached in naive.nodes_of(tree.tree_, rows.X):
            if depth < 3 or rng.random() < chance:
                here = rows.where(reached)
                check_summary(forest, tree.tree_, node, here)
                min_weight = forest.min_weight_fraction_leaf * w.sum()
                check_choice(forest, tree.tree_, node, depth, here, kinds, min_weight, optimal)
    return forest


def check_summary(forest, tree, node, rows):
    assert len(rows.w) >= (forest.min_samples_leaf if node else 1)
    assert abs(tree.weighted_n_node_samples[node] / rows.w.sum() - 1) < 1e-6
    # Values above the leaves come from weights stored in single precision.
    tolerance = 1e-12 if tree.children_left[node] < 0 else 1e-5
    assert np.abs(tree.slot_values[node] - rows.mean).max() <= tolerance * (1 + abs(rows.Y).max())
    impurity = naive.loss(forest.criterion, rows) / rows.w.sum() / forest.n_outputs_
    assert abs(tree.impurity[node] - impurity) <= 1e-5 * impurity + 1e-9


def check_choice(forest, tree, node, depth, rows, kinds, min_weight, optimal):
    criterion, categorical = forest.criterion, categorical_columns(kinds)
    is_leaf = tree.children_left[node] < 0
    pure = (rows.Y[0] == rows.Y).all()
    if pure or depth == forest.max_depth or len(rows.w) < forest.min_samples_split:
        assert is_leaf
        return
    # Sorting levels by their mean finds the best subset only in the plainest case.
    subsets_are_best = (
        forest.n_outputs_ == 1
        and np.count_nonzero(rows.Y.any(axis=0)) <= 2
        and forest.min_samples_leaf == 1
        and min_weight == 0
        and (criterion != "poisson" or rows.Y.all())
    )
    found = {}
    for column in range(len(kinds)):
        searched, limits = rows, (forest.min_samples_leaf, min_weight)
        by_level = column in categorical
        if by_level and not subsets_are_best:
            continue
        if by_level and len(np.unique(rows.X[:, column])) > naive.MOST_LEVELS_TO_ENUMERATE:
            searched, by_level = with_level_means(rows, column), False
        found[column] = naive.cuts(criterion, searched, column, by_level, *limits)
    ratios = None
    if criterion == "gain_ratio" and optimal and len(found) == len(kinds):
        ratios = naive.gain_ratios(list(found.values()), categorical, rows.w.sum())
    best = max((cuts.best for cuts in found.values()), default=-np.inf)
    if is_leaf:
        if criterion == "gain_ratio":
            assert ratios is None or forest.max_features or not ratios.any()
        elif optimal or (forest.min_samples_leaf == 1 and criterion != "poisson"):
            assert best == -np.inf
        return
    left, column = naive.goes_left(tree, node, rows.X), tree.feature[node]
    assert min(rows.w[left].sum(), rows.w[~left].sum()) >= min_weight * (1 - 1e-12)
    gain, slack = naive.gain(criterion, rows, left), 1e-9 * naive.loss(criterion, rows) + 1e-12
    if not optimal:
        assert depth or forest.max_features or criterion == "gain_ratio" or gain >= 0.9 * best
        return
    if column in found:
        assert abs(gain - found[column].best) <= slack
    if forest.max_features is None and criterion != "gain_ratio":
        assert gain >= best - slack
    if forest.max_features is None and ratios is not None:
        assert ratios[column] >= ratios.max() - 1e-9


def with_level_means(rows, column):
    """Replace levels by their rank by mean: a threshold on it is the best subset (Fisher, 1958)."""
    levels = np.unique(rows.X[:, column], return_inverse=True)[1]
    means = np.bincount(levels, rows.w * rows.Y[:, rows.Y.any(axis=0)][:, 0])
    X = rows.X.copy()
    X[:, column] = (means / np.bincount(levels, rows.w)).argsort().argsort()[levels]
    return rows._replace(X=X)


@pytest.mark.parametrize("criterion", CRITERIA)
@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(seed=st.integers(0, 2**32))
def test_every_split_is_as_good_as_brute_force(criterion, seed):
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    n_rows, kinds = pick(2, 7, 25, 60), [pick(*KINDS) for _ in range(pick(1, 2, 4))]
    X, signal = random_table(rng, n_rows, kinds, missing=pick(0, 0.1, 0.6))
    y = random_target(rng, signal, criterion, pick(2, 2, 3, 7), pick(1, 1, 1, 3))
    # The ratio depends on which of equal cuts wins, and random weights leave none equal.
    weighted = criterion == "gain_ratio" or pick(True, False)
    check_forest(
        X,
        y,
        kinds,
        random_weights(rng, n_rows) if weighted else None,
        criterion=criterion,
        bootstrap=criterion != "gain_ratio" and pick(True, False),
        max_samples=pick(None, None, 0.7),
        max_bins=pick(None, 256),
        max_features=pick(None, None, 1),
        max_depth=pick(None, None, 2),
        min_samples_leaf=pick(1, 1, 3),
        min_samples_split=pick(2, 2, 9),
        min_weight_fraction_leaf=pick(0, 0, 0, 0.0713),
        random_state=seed,
    )


TASKS = [
    ("gini", 2, 1),
    ("gini", 5, 1),
    ("gini", 40, 1),
    ("entropy", 2, 1),
    ("entropy", 3, 2),
    ("squared_error", 0, 1),
    ("squared_error", 0, 2),
    ("poisson", 0, 1),
]
LEVELS = ("few levels", "some levels", "255 levels", "256 levels", "many levels")
LARGE_TABLES = {
    "exact": (1500, NUMBERS, {"max_bins": None}),
    "exact and weighted": (700, NUMBERS, {"max_bins": None, "bootstrap": False}),
    "tall with few values": (9000, FEW_VALUES, {}),
    "tall with drawn columns": (9000, FEW_VALUES * 3, {"max_features": 3}),
    "tall and binned": (9000, NUMBERS, {"optimal": False}),
    "binned with larger leaves": (2000, NUMBERS, {"optimal": False, "min_samples_leaf": 5}),
    "every byte": (1000, ("every byte", "flag"), {"max_bins": None}),
    "levels": (2000, (*LEVELS, "rounded"), {}),
    "tall levels": (9000, (*LEVELS, "rounded"), {"max_features": 1, "bootstrap": False}),
}


@pytest.mark.parametrize("table", LARGE_TABLES)
@pytest.mark.parametrize(("criterion", "n_classes", "n_outputs"), TASKS)
def test_large_tables_are_split_as_by_brute_force(table, criterion, n_classes, n_outputs):
    n_rows, kinds, options = LARGE_TABLES[table]
    rng = np.random.default_rng([n_rows, n_classes, n_outputs, len(criterion)])
    X, signal = random_table(rng, n_rows, kinds, missing=rng.choice([0, 0.15]))
    y = random_target(rng, signal, criterion, n_classes, n_outputs)
    weights = None if options.get("bootstrap", True) else random_weights(rng, n_rows)
    check_forest(X, y, kinds, weights, criterion=criterion, most_nodes=30, **options)


@pytest.mark.parametrize("max_bins", [4, 17, 256])
@pytest.mark.parametrize("n_rows", [600, 9000])
def test_bins_never_keep_two_floats_together(max_bins, n_rows):
    rng = np.random.default_rng(n_rows)
    starts = rng.choice([-1e300, -1.0, 5e-324, 1.0, 1.7e9, 1e308], n_rows)
    x = (starts.view(np.int64) + rng.permutation(n_rows)).view(np.float64)[:, None]
    y = rng.integers(3, size=n_rows)
    options = {"bootstrap": False, "min_samples_leaf": 1, "max_bins": max_bins, "random_state": 0}

    for kind in (sf.RandomForestClassifier, sf.RandomForestRegressor):
        assert np.array_equal(kind(1, **options).fit(x, y).predict(x), y)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_binned_trees_equal_exact_ones_if_values_are_few(criterion):
    rng = np.random.default_rng(0)
    X, signal = random_table(rng, 800, FEW_VALUES * 2, missing=0.1)
    y = random_target(rng, signal, criterion, 3)
    kind = sf.RandomForestClassifier if criterion in CLASS_CRITERIA else sf.RandomForestRegressor
    binned, exact = (
        kind(3, criterion=criterion, max_bins=bins, random_state=0).fit(X, y)
        for bins in (256, None)
    )

    assert np.array_equal(binned.apply(X + 0.01), exact.apply(X + 0.01))
