"""Boosted chains against Newton steps that are computed from the rows."""

import numpy as np
import pytest
from scipy.special import expit, softmax

from steadyforest.kernels.chain_splits import ChainParams, ChainTable
from steadyforest.kernels.chains import LOGISTIC, SOFTMAX, SQUARED, chain_work, extend_chain
from steadyforest.model.bags import tree_streams
from steadyforest.model.storage import empty_forest

RIDGE, LEAST = 0.5, 4


def table_of(seed, n_classes, n_rows=160, n_columns=6):
    rng = np.random.default_rng(seed)
    codes = rng.integers(0, 9, (n_columns, n_rows)).astype(np.uint8)  # 0 is missing
    signal = codes[0] * 0.4 + (codes[5] == 0) * 2.0 + rng.normal(size=n_rows)
    cuts = np.quantile(signal, np.arange(1, n_classes) / max(n_classes, 1))
    y = np.digitize(signal, cuts).astype(float) if n_classes else signal
    weights, nothing = rng.uniform(0.5, 1.5, n_rows), np.zeros(n_columns, np.int64)
    marks = np.tile(np.arange(256) + 0.5, (n_columns, 1))
    columns = nothing + 9, nothing.astype(np.uint8), marks, np.arange(n_columns), nothing
    return ChainTable(n_rows - 30, codes, *columns, y, weights)


def grown(table, loss, n_scores, n_leaves, n_trees):
    """Return the scores after trees that try every cut of every column."""
    params = ChainParams(loss, 0.5, n_leaves, 99, LEAST, RIDGE, len(table.codes), 1.0, 99, 10.0)
    work = chain_work(table, params, np.zeros(n_scores))
    out = empty_forest(n_trees, 2 * n_leaves * n_trees, n_leaves * n_trees * n_scores, 0)
    extend_chain(table, params, work, tree_streams(0, 0, 1)[0], out)
    return work.scores


def derivatives(table, loss, scores):
    y, weights = table.y[:, None], table.weights[:, None]
    if loss == SQUARED:
        return weights * (scores - y), weights * np.ones_like(scores)
    fitted = expit(scores) if loss == LOGISTIC else softmax(scores, axis=1)
    truth = y if loss == LOGISTIC else y == np.arange(scores.shape[1])
    return weights * (fitted - truth), weights * fitted * (1 - fitted)


def naive_tree(table, gradients, hessians, n_leaves):
    """Split the leaf that gains most, again and again, and return each row's step."""
    bag = np.arange(len(table.y)) < table.n_bag
    pooled = hessians.sum(axis=1) / (2 if hessians.shape[1] > 1 else 1)

    def score(rows):
        return np.square(gradients[rows & bag].sum(0)).sum() / (pooled[rows & bag].sum() + RIDGE)

    def splits(rows):
        for codes in table.codes:
            for cut in range(1, 9):
                for gaps_left in (False, True):
                    left = rows & np.where(codes == 0, gaps_left, codes <= cut)
                    right = rows & ~left
                    if min((left & bag).sum(), (right & bag).sum()) >= LEAST:
                        yield score(left) + score(right) - score(rows), left, right

    leaves, steps = [np.ones(len(bag), bool)], np.zeros_like(gradients)
    while len(leaves) < n_leaves:
        found = ((*split, k) for k, rows in enumerate(leaves) for split in splits(rows))
        _, left, right, k = max(found, key=lambda it: it[0])
        leaves[k : k + 1] = left, right
    for rows in leaves:
        steps[rows] = -gradients[rows & bag].sum(0) / (hessians[rows & bag].sum(0) + RIDGE)
    return 0.5 * steps


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("loss", "n_classes"), [(SQUARED, 0), (LOGISTIC, 2), (SOFTMAX, 4)])
def test_each_tree_is_the_best_newton_step(seed, loss, n_classes):
    table, n_scores = table_of(seed, n_classes), n_classes if loss == SOFTMAX else 1
    expected = np.zeros((len(table.y), n_scores))
    for _ in range(3):
        expected += naive_tree(table, *derivatives(table, loss, expected), 4)
    found = grown(table, loss, n_scores, 4, 3)
    # Steps of under 0.003 are dropped for many classes.
    tolerance = 0.01 if loss == SOFTMAX else 1e-5
    np.testing.assert_allclose(found[: table.n_bag], expected[: table.n_bag], atol=tolerance)


def test_rows_out_of_the_bag_teach_nothing():
    table = table_of(0, 0)
    other = table._replace(y=np.append(table.y[: table.n_bag], np.full(30, 1e3)))
    np.testing.assert_array_equal(grown(table, SQUARED, 1, 8, 5), grown(other, SQUARED, 1, 8, 5))


@pytest.mark.parametrize(("loss", "n_classes"), [(SQUARED, 0), (SOFTMAX, 4)])
def test_sparse_columns_give_the_best_newton_step_too(loss, n_classes):
    table, n_scores = table_of(0, n_classes, n_columns=17), max(n_classes, 1)
    is_common = np.random.default_rng(1).random(table.codes[3:].shape) < 0.85
    table.codes[3:] = np.where(is_common, np.arange(14)[:, None] % 9, table.codes[3:])
    params = ChainParams(loss, 0.5, 4, 99, LEAST, RIDGE, 17, 1.0, 99, 10.0)
    assert (chain_work(table, params, np.zeros(n_scores)).sparse.common_bins >= 0).sum() == 14
    expected = naive_tree(table, *derivatives(table, loss, np.zeros((160, n_scores))), 8)
    found = grown(table, loss, n_scores, 8, 1)
    np.testing.assert_allclose(found[: table.n_bag], expected[: table.n_bag], atol=0.004)
