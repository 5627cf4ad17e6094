import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import steadyforest as sf
from steadyforest.analysis.importance import permuting
from steadyforest.analysis.importance.permuting import (
    LossIncreases,
    any_loss,
    loss_increases,
    squared_error,
)
from steadyforest.analysis.importance.ranking import ranked


def forest(y, n_trees=40, **settings):
    kind = sf.RandomForestRegressor if y.dtype == float else sf.RandomForestClassifier
    return kind(n_trees, **{"random_state": 0} | settings)


@pytest.mark.parametrize("task", [1, 2])
@pytest.mark.parametrize("group_of", [range(7), [0, 1, 0, 2, 1, 1, 3]])
def test_rises_equal_those_of_really_permuting(mixed, task, group_of):
    X, y = mixed[0], mixed[task]
    fitted = forest(y, 4, min_samples_leaf=2).fit(X, y)
    model, dataset, group_of = fitted._fit.model, fitted._fit.training, np.array(group_of)
    judge, shuffles = squared_error(model.forest, dataset.y, task == 1), {}

    def watch(permuted, increases):
        shuffles[permuted.tree] = permuted.rows
        judge(permuted, increases)

    in_bag = model.bags.membership()
    increases = loss_increases(model, dataset.matrix, watch, group_of, np.arange(len(X)), in_bag)

    for index, tree in enumerate(fitted.estimators_):
        rows = shuffles[index]
        assert sorted(rows) == sorted(set(range(len(X))) - set(fitted.estimators_samples_[index]))

        truth = y.to_numpy()[rows]

        def error(part, tree=tree, truth=truth):
            if task == 2:
                return np.mean((tree.predict(part) - truth) ** 2)
            wanted = truth[:, None] == tree.classes_
            return np.square(tree.predict_proba(part) - wanted).sum(axis=1).mean() / 2

        for place, group in enumerate(increases.groups):
            permuted = X.iloc[rows].copy()
            for name in X.columns[group_of == group]:
                permuted[name] = np.roll(permuted[name], -1)
            expected = error(permuted) - error(X.iloc[rows])
            assert increases.by_tree[index, place] == pytest.approx(expected, abs=1e-12)


def test_any_loss_can_judge(mixed):
    X, _, y = mixed
    fitted = forest(y, 3).fit(X, y)
    model, matrix, trees = fitted._fit.model, fitted._fit.training.matrix, fitted._fit.model.forest

    def loss(tree, rows, leaves, weights):
        values = trees.values[trees.first_value[trees.roots[tree] + leaves]]
        return np.mean((values - y.to_numpy()[rows]) ** 2)

    general, compiled = (
        loss_increases(model, matrix, judge, np.arange(7), np.arange(len(X))).by_tree
        for judge in (any_loss(loss), squared_error(trees, y.to_numpy()[None], False))
    )
    np.testing.assert_allclose(general, compiled, atol=1e-12)


@pytest.mark.parametrize("task", [1, 2])
def test_noise_gets_no_importance_though_impurity_credits_it(mixed, task):
    X, y = mixed[0], mixed[task]
    X = X.assign(code=np.random.default_rng(1).integers(200, size=len(X)).astype(str))
    table = sf.importance(forest(y, 200).fit(X, y), X, y)

    assert set(table.index[:3]) == {"strong", "weak", "colour"}
    assert table.loc[["noise", "code", "day"], "importance"].abs().max() < 0.05 * table.iloc[0, 0]
    assert table.loc["code", "impurity"] > 0.05
    assert table.loc["constant", ["importance", "seed_se", "impurity"]].tolist() == [0, 0, 0]


def test_errors_and_intervals_match_real_refits(mixed):
    X, y, _ = mixed
    X = X.drop(columns="constant")
    tables = [
        sf.importance(forest(y, random_state=seed).fit(X, y), top_k=4).loc[X.columns]
        for seed in range(30)
    ]
    value, se, rank, low, high, chance = np.array([t.iloc[:, :6] for t in tables]).transpose(
        2, 0, 1
    )

    np.testing.assert_allclose(se.mean(axis=0), value.std(axis=0, ddof=1), rtol=0.35)
    assert np.sqrt(np.mean(se**2) / value.var(axis=0, ddof=1).mean()) == pytest.approx(1, abs=0.2)
    assert ((low[:, None] <= rank) & (rank <= high[:, None])).mean() >= 0.95
    assert (high - low)[:, 0].max() == 0
    np.testing.assert_allclose(chance.mean(axis=0), (rank <= 4).mean(axis=0), atol=0.2)


def test_trees_needed_settle_the_top():
    # Two columns 0.1 apart, each with an SD of 1 between trees: (1.645 * sqrt(2) / 0.1)² trees.
    noise = np.random.default_rng(0).normal(size=(2000, 3))
    by_tree = noise - noise.mean(axis=0) + [1.0, 0.9, 0.0]
    table = ranked(LossIncreases(np.arange(3), by_tree), list("abc"), 1)
    assert table.attrs["trees_needed"] == pytest.approx(541, rel=0.2)


def test_columns_tied_at_zero_are_not_in_the_top():
    X = np.zeros((60, 4))
    X[:, 2] = y = np.arange(60) % 2
    table = sf.importance(forest(y).fit(X, y), top_k=2)
    assert table["rank"].to_dict() == {"x2": 1, "x0": 4, "x1": 4, "x3": 4}
    assert table["top_k_probability"].tolist() == [1, 0, 0, 0]


def test_a_group_shows_what_its_copies_hide_from_each_other(mixed):
    X, _, y = mixed
    X = X.assign(twin=X["strong"])
    model = forest(y).fit(X, y)
    alone, together = sf.importance(model), sf.importance(model, groups={"pair": ["strong", 7]})

    assert together.loc["pair", "importance"] > 1.5 * alone["importance"].max()
    assert together.loc["weak", "importance"] == pytest.approx(alone.loc["weak", "importance"])
    assert len(together) == 7


def test_threads_storage_and_pickling_change_nothing(monkeypatch):
    monkeypatch.setattr(permuting, "_BLOCK_CELLS", 1)
    monkeypatch.setattr(permuting, "_FEWEST_BLOCK_ROWS", 100)
    X = sparse.random(400, 300, density=0.1, random_state=0).toarray()
    y = X[:, :10].sum(axis=1)
    model = forest(y, max_depth=3).fit(X, y)
    expected = sf.importance(model)

    for other in (
        sf.importance(forest(y, max_depth=3, n_jobs=3).fit(X, y)),
        sf.importance(pickle.loads(pickle.dumps(model)), sparse.csr_array(X), y),
    ):
        pd.testing.assert_frame_equal(other, expected, check_exact=True)


def test_a_sorted_table_is_permuted_across_its_blocks(monkeypatch):
    monkeypatch.setattr(permuting, "_BLOCK_CELLS", 1)
    monkeypatch.setattr(permuting, "_FEWEST_BLOCK_ROWS", 100)
    y = np.arange(1000) // 500
    table = sf.importance(forest(y).fit(y[:, None], y))
    assert table.iloc[0, 0] == pytest.approx(0.5, abs=0.03)


def test_new_rows_are_matched_by_label_and_not_taken_for_training_rows(mixed):
    X, y, _ = mixed
    model = forest(y).fit(X[:200], y[:200])
    new = sf.importance(model, X[200:], y[200:])
    assert not new.attrs["out_of_bag"]
    assert sf.importance(model, X[:200], y[:200]).attrs["out_of_bag"]
    assert new.index[0] == "strong"

    odd = y[200:].copy()
    odd.iloc[0] = "a class that sorts first"
    np.testing.assert_allclose(sf.importance(model, X[200:], odd).iloc[0, 0], new.iloc[0, 0], 0.1)
    with pytest.raises(ValueError, match="Give y as in training"):
        sf.importance(model, X[200:], y[200:] == "yes")


def test_reordered_training_rows_are_judged_out_of_bag(mixed):
    X, y, _ = mixed
    model = forest(y, 5).fit(X, y)
    for fitted in (model, pickle.loads(pickle.dumps(model))):
        pd.testing.assert_frame_equal(sf.importance(fitted, X[::-1], y[::-1]), sf.importance(model))


def test_rows_of_no_weight_do_not_count(mixed):
    X, _, y = mixed
    weights = np.arange(len(y)) % 2
    clean, spoilt = (
        sf.importance(forest(y, 10).fit(X, target, weights))
        for target in (y, y.where(weights > 0, 99))
    )
    pd.testing.assert_frame_equal(clean, spoilt)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"groups": {"a": ["strnog"]}}, "nearest names are 'strong'"),
        ({"groups": {"a": ["weak"], "b": ["weak"]}}, "in both"),
        ({"groups": {"weak": ["strong"]}}, "Rename"),
        ({"groups": {"a": []}}, "no column"),
        ({"groups": ["weak"]}, "by name"),
        ({"top_k": 0}, "top_k"),
        ({"y": [1]}, "both X and y"),
    ],
)
def test_mistakes_are_explained(mixed, arguments, message):
    X, y, _ = mixed
    with pytest.raises(ValueError, match=message):
        sf.importance(forest(y, 3).fit(X, y), **arguments)


def test_training_rows_are_refused_if_none_is_out_of_bag(mixed):
    X, y, _ = mixed
    with pytest.raises(ValueError, match="bootstrap"):
        sf.importance(forest(y, 3, bootstrap=False).fit(X, y), X, y)
