"""Predictions, bags and out-of-bag results, against naive walks and sums."""

import numpy as np
import pandas as pd
import pytest
from kernels import naive
from kernels.tables import KINDS, NUMBERS, random_table, random_target, random_weights
from scipy import sparse, stats
from sklearn.metrics import r2_score

import steadyforest as sf

pytestmark = pytest.mark.filterwarnings("ignore:.*every tree's bag")

TASKS = [
    ("gini", 2, 1),
    ("entropy", 9, 1),
    ("gini", 3, 2),
    ("squared_error", 0, 1),
    ("poisson", 0, 2),
]
TABLES = {
    "small": (90, KINDS, 0.2),
    "plain": (4500, NUMBERS, 0.0),
    "tall": (9000, (*KINDS, "some levels", "many levels"), 0.1),
}


def forest_for(criterion, n_trees, **parameters):
    regression = criterion in ("squared_error", "poisson")
    kind = sf.RandomForestRegressor if regression else sf.RandomForestClassifier
    return kind(n_trees, criterion=criterion, random_state=0, **parameters)


def outputs_of(forest, X):
    if not hasattr(forest, "predict_proba"):
        return forest.predict(X).reshape(X.shape[0], -1)
    shares = forest.predict_proba(X)
    return np.hstack(shares) if isinstance(shares, list) else shares


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize(("criterion", "n_classes", "n_outputs"), TASKS)
def test_predictions_equal_a_naive_walk(table, criterion, n_classes, n_outputs):
    n_rows, kinds, missing = TABLES[table]
    rng = np.random.default_rng(n_rows + n_classes)
    X, signal = random_table(rng, n_rows, kinds, missing)
    y = random_target(rng, signal, criterion, n_classes, n_outputs)
    options = {"min_samples_leaf": 1 + n_rows // 150, "oob_score": True, "n_jobs": 2}
    forest = forest_for(criterion, 3, **options).fit(X, y)

    trees, matrix = [tree.tree_ for tree in forest.estimators_], naive.as_matrix(X)
    leaves = np.column_stack([naive.leaves(tree, matrix) for tree in trees])
    values = np.array([tree.slot_values[leaves[:, k]] for k, tree in enumerate(trees)])
    unseen = np.array([~np.isin(np.arange(n_rows), bag) for bag in forest.estimators_samples_])
    with np.errstate(invalid="ignore"):
        expected = (values * unseen[:, :, None]).sum(axis=0) / unseen.sum(axis=0)[:, None]
    out_of_bag = forest.oob_decision_function_ if n_classes else forest.oob_prediction_
    out_of_bag = out_of_bag.reshape(n_rows, -1, order="F")

    assert np.array_equal(forest.apply(X), leaves)
    np.testing.assert_allclose(outputs_of(forest, X), values.mean(axis=0), atol=1e-13)
    np.testing.assert_allclose(outputs_of(forest, X[:1]), values.mean(axis=0)[:1], atol=1e-13)
    np.testing.assert_allclose(out_of_bag, expected, atol=1e-13)
    scored = unseen.any(axis=0)
    if not n_classes:
        assert forest.oob_score_ == pytest.approx(r2_score(y[scored], expected[scored]))
    elif n_outputs == 1:
        assert forest.oob_score_ == np.mean(out_of_bag[scored].argmax(axis=1) == y[scored])


def test_values_at_beside_and_without_a_threshold_go_the_stated_way():
    rng = np.random.default_rng(0)
    X, signal = random_table(rng, 400, NUMBERS)
    model = sf.DecisionTreeRegressor(random_state=0).fit(X, signal)
    tree, probes = model.tree_, []
    for node, _, rows in naive.nodes_of(tree, X):
        if tree.children_left[node] >= 0:
            cut = tree.threshold[node]
            probe = np.tile(X[rows[0]], (4, 1))
            probe[:, tree.feature[node]] = cut, *np.nextafter(cut, [-np.inf, np.inf]), np.nan
            probes.append(probe)
    probes = np.array(probes)

    for part in (np.vstack(probes[:, :3]), np.vstack(probes)):
        assert np.array_equal(model.apply(part), naive.leaves(tree, part))


def test_decision_paths_mark_the_nodes_that_a_row_passes():
    X, signal = random_table(np.random.default_rng(0), 80, KINDS, missing=0.1)
    forest = forest_for("squared_error", 3).fit(X, signal)
    paths, roots = forest.decision_path(X)

    expected = np.zeros(paths.shape, int)
    for tree, root in zip(forest.estimators_, roots, strict=False):
        for node, _, rows in naive.nodes_of(tree.tree_, naive.as_matrix(X)):
            expected[rows, root + node] = 1
    assert np.array_equal(paths.toarray(), expected)


def test_hard_voting_counts_one_vote_a_tree():
    rng = np.random.default_rng(0)
    X, signal = random_table(rng, 200, NUMBERS)
    y = random_target(rng, signal, "gini", 4)
    soft, hard = (forest_for("gini", 9, max_depth=3, voting=v).fit(X, y) for v in ("soft", "hard"))

    votes = np.mean([np.eye(4)[tree.predict(X)] for tree in soft.estimators_], axis=0)
    np.testing.assert_allclose(hard.predict_proba(X), votes)


@pytest.mark.parametrize("layout", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
@pytest.mark.parametrize(("n_rows", "max_bins"), [(300, None), (1500, 16), (9000, 256)])
@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
def test_sparse_input_gives_the_forest_of_dense_input(layout, n_rows, max_bins, criterion):
    rng = np.random.default_rng(n_rows)
    X, signal = random_table(rng, n_rows, NUMBERS, missing=0.05)
    y = random_target(rng, signal, criterion, 3)
    from_dense = forest_for(criterion, 2, max_bins=max_bins).fit(X, y)
    from_sparse = forest_for(criterion, 2, max_bins=max_bins).fit(layout(X), y)

    assert np.array_equal(outputs_of(from_sparse, layout(X)), outputs_of(from_dense, X))


@pytest.mark.parametrize("dtype", [np.float32, np.int16, np.uint8, bool, ">f8"])
@pytest.mark.parametrize("n_rows", [700, 9000])
def test_the_number_type_changes_nothing(dtype, n_rows):
    rng = np.random.default_rng(0)
    X = (rng.random((n_rows, 4)) ** 3 * (200 if dtype == np.uint8 else 9000)).astype(dtype)
    y = rng.integers(3, size=n_rows)
    typed, plain = (forest_for("gini", 2).fit(table, y) for table in (X, X.astype(float)))

    assert np.array_equal(typed.predict_proba(X), plain.predict_proba(X.astype(float)))


@pytest.mark.parametrize("bootstrap", [True, False])
@pytest.mark.parametrize("weighted", [True, False])
def test_bags_have_the_stated_size_and_chances(bootstrap, weighted):
    rng = np.random.default_rng(0)
    weights = random_weights(rng, 40) if weighted else np.ones(40)
    forest = forest_for("squared_error", 500, bootstrap=bootstrap, max_samples=25, max_depth=1)
    bags = forest.fit(*rng.random((2, 40, 1)), weights).estimators_samples_

    counts = np.array([np.bincount(bag, minlength=40) for bag in bags])
    chances = (weights if bootstrap else weights > 0)[weights > 0]
    assert (counts.sum(axis=1) == 25).all()
    assert (counts.max() > 1) == bootstrap
    assert not counts[:, weights == 0].any()
    expected = chances / chances.sum() * counts.sum()
    assert stats.chisquare(counts.sum(axis=0)[weights > 0], expected).pvalue > 0.001


def test_each_column_is_as_likely_to_be_drawn():
    x = np.arange(20.0)[:, None]
    forest = forest_for("gini", 700, max_features=1).fit(np.tile(x, 7), x[:, 0] > 9)

    roots = [tree.tree_.feature[0] for tree in forest.estimators_]
    assert stats.chisquare(np.bincount(roots, minlength=7)).pvalue > 0.001


def test_nearby_seeds_share_no_bag():
    X, y = np.random.default_rng(0).random((2, 60, 1))
    forests = [sf.RandomForestRegressor(10, random_state=seed).fit(X, y) for seed in range(10)]

    assert len({bag.tobytes() for forest in forests for bag in forest.estimators_samples_}) == 100


@pytest.mark.parametrize("n_levels", [100, 500, 1000])
def test_categories_do_not_leak_the_target_out_of_bag(n_levels):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"code": [f"c{row % n_levels}" for row in range(1000)]})
    y = rng.integers(2, size=1000)

    assert forest_for("gini", 30, oob_score=True).fit(X, y).oob_score_ < 0.56
    assert forest_for("squared_error", 30, oob_score=True).fit(X, y).oob_score_ < 0.02
