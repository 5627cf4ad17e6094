"""Wide tables that are nearly all zeros, against the same tables with a code for every cell."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import steadyforest as sf
from steadyforest.data import binning as coding
from steadyforest.data.schema import Schema
from steadyforest.kernels.binning import NOT_HELD
from steadyforest.training import mixture


def thin_table(seed, n_rows=900, n_columns=150):
    """Return columns of each density and sign, some with gaps, and a signal."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns))
    X[:, 0::4], X[:, 1::4], X[:, 2::8] = abs(X[:, 0::4]), X[:, 1::4].round(), -abs(X[:, 2::8])
    X[:, ::3][rng.random((n_rows, n_columns))[:, ::3] < 0.2] = np.nan
    shares = np.r_[1, 0.6, 0.2, [0.11] * 12, rng.uniform(0, 0.01, n_columns - 16), 0]
    X[rng.random(X.shape) >= shares] = 0
    signal = np.nan_to_num(X, nan=1) @ rng.normal(size=n_columns)
    return X, signal + rng.normal(size=n_rows) / 4


def with_stored_zeros(X):
    rows, columns = np.nonzero((X != 0) | (np.arange(X.size).reshape(X.shape) % 97 == 0))
    return sparse.coo_array((X[rows, columns], (rows, columns)), X.shape)


def assert_same_trees(one, other, rounded=()):
    ours, theirs = one._fit.model.forest, other._fit.model.forest
    for name in ours._fields:
        if name in rounded:
            np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), 1e-6, 1e-12)
        else:
            assert getattr(ours, name).tobytes() == getattr(theirs, name).tobytes(), name


@pytest.mark.parametrize("max_bins", [4, 16, 256])
def test_non_zeros_are_cut_into_the_bins_of_whole_columns(max_bins):
    X, _ = thin_table(max_bins, 3000)
    thin = coding.bin_table(sparse.csc_array(X), Schema(150), max_bins, 1)
    held = coding.bin_table(X, Schema(150), max_bins, 1)
    full = coding.bin_cells(X, Schema(150), max_bins, 1)

    assert thin.wide_sparse and held.wide_sparse and (thin.columns["place"] == NOT_HELD).sum() > 100
    assert full.columns["coarse"][3:].any()
    for column, entry in enumerate(full.columns):
        present = ~np.isnan(X[:, column])
        ours, theirs = (table.codes.reshape(150, -1)[column, present] for table in (held, full))
        start = held.mark_start[column]
        assert entry["coarse"] == held.columns["coarse"][column]
        assert np.array_equal(held.marks[0, start:][ours], full.marks[column, theirs])
        assert np.array_equal(held.mixed[0, start:][ours], full.mixed[column, theirs])


FORESTS = [
    (sf.RandomForestClassifier, 2, {}),
    (sf.RandomForestClassifier, 5, {"criterion": "gain_ratio", "max_bins": 16}),
    (sf.RandomForestRegressor, 0, {"max_bins": None, "max_features": 20}),
    (sf.RandomForestRegressor, 0, {"max_bins": 8, "max_leaf_nodes": 60}),
    (sf.RandomForestRegressor, 0, {"criterion": "absolute_error", "max_features": 9}),
    (sf.ExtraTreesClassifier, 5, {"max_bins": 16}),
    (sf.ExtraTreesClassifier, 2, {"bootstrap": True}),
    (sf.ExtraTreesRegressor, 0, {"max_bins": None, "max_features": 20, "min_samples_leaf": 3}),
    (sf.SteadyForestClassifier, 3, {"mixture": {"best_few": 1, "random_few": 1}}),
    (sf.ObliqueForestRegressor, 0, {"mixture": {"rotated": 1, "local": 1}, "strength": 8}),
]


@pytest.mark.parametrize(("kind", "n_classes", "options"), FORESTS)
def test_storage_changes_no_tree_and_no_prediction(kind, n_classes, options, monkeypatch):
    X, y = thin_table(n_classes)
    y = y.argsort().argsort() * n_classes // len(y) if n_classes else y
    new = thin_table(99, 200)[0]

    def fitted(X):
        return kind(4, random_state=0, **options).fit(X, y)

    def outputs(model, X):
        return model.predict_proba(X) if n_classes else model.predict(X)

    from_sparse, from_dense = fitted(with_stored_zeros(X)), fitted(X)
    monkeypatch.setattr(coding, "is_wide_sparse", lambda _: False)
    monkeypatch.setattr(mixture, "_screened_rows", lambda _: 0)  # as in a thin table

    assert_same_trees(from_sparse, from_dense)
    assert_same_trees(from_sparse, fitted(X), rounded=("gains", "impurities"))
    assert np.array_equal(outputs(from_sparse, with_stored_zeros(new)), outputs(from_dense, new))
    assert np.array_equal(from_sparse.apply(sparse.csr_array(new)), from_dense.apply(new))


def test_categories_in_a_thin_frame(monkeypatch):
    X, y = thin_table(0, 600, 300)
    frame = pd.DataFrame(X).add_prefix("c")
    frame["few"] = pd.Categorical(np.where(y > 2.5, np.arange(600) % 3, 0))
    frame["many"] = pd.Categorical(np.arange(600) % 280)
    thin = sf.RandomForestRegressor(3, random_state=0).fit(frame, y)
    monkeypatch.setattr(coding, "is_wide_sparse", lambda _: False)

    assert_same_trees(thin, sf.RandomForestRegressor(3, random_state=0).fit(frame, y))


@pytest.mark.parametrize("kind", [sf.RandomForestRegressor, sf.SteadyForestRegressor])
def test_out_of_bag_results_are_those_of_the_dense_copy(kind):
    X, y = thin_table(1, 300)
    X = X.astype(np.float32)
    one, other = (
        kind(40, oob_score=True, max_features=9, random_state=0, n_jobs=n_jobs).fit(cells, y)
        for cells, n_jobs in ((X, 1), (sparse.csr_matrix(X), 3))
    )
    assert np.array_equal(one.oob_prediction_, other.oob_prediction_)


def test_repeated_and_unordered_entries_add_up_and_are_left_alone():
    X, y = thin_table(2, 300)
    model = sf.RandomForestRegressor(3, random_state=0).fit(X, y)
    back = sparse.csr_array(X[:, ::-1] / 2)
    parts = back.data.repeat(2), 149 - back.indices.repeat(2), 2 * back.indptr
    given = sparse.csr_array(parts, X.shape)

    assert np.array_equal(model.predict(given), model.predict(X))
    assert_same_trees(model, sf.RandomForestRegressor(3, random_state=0).fit(given, y))
    assert np.array_equal(given.indices, 149 - back.indices.repeat(2))


def test_infinity_is_refused_by_its_column():
    X, y = thin_table(3, 300)
    model = sf.RandomForestRegressor(2).fit(X, y)
    X[17, 140] = -np.inf
    for use in (model.predict, lambda X: model.fit(X, y)):
        with pytest.raises(ValueError, match="'x140' contains infinity"):
            use(sparse.csr_array(X))


@pytest.mark.parametrize("kind", [sf.RandomForestClassifier, sf.SteadyForestClassifier])
def test_memory_follows_the_non_zeros(kind):
    rng, shape = np.random.default_rng(0), (20_000, 200_000)
    y = rng.integers(2, size=shape[0])
    columns = np.c_[y, rng.integers(2, shape[1], size=(shape[0], 9))].ravel()
    X = sparse.csr_array((np.ones(len(columns)), columns, np.arange(shape[0] + 1) * 10), shape)
    model = kind(2, max_features=None, max_depth=2, random_state=0)
    model.fit(X[:50], y[:50]).predict(X[:50])

    tracemalloc.start()
    predicted = model.fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert np.array_equal(predicted, y)
    assert peak < 60e6  # A byte a cell would be 4,000 MB.


def test_a_wide_profile_describes_each_column_in_its_place():
    X, y = thin_table(4, 400, 300)
    frame = pd.DataFrame(X).add_prefix("c").assign(kind=pd.Categorical(np.arange(400) // 300))
    profile = sf.RandomForestRegressor(2, random_state=0).fit(frame, y)._fit.profile
    places = profile.columns.argsort()

    known = ~np.isnan(X)
    np.testing.assert_allclose(profile.shares.zero[places[:-1]], (X == 0).sum(0) / known.sum(0))
    np.testing.assert_allclose(profile.points[places[0], 4], np.nanmedian(X[:, 0]), atol=0.05)
    assert profile.shares.at[places[-1], :2].tolist() == [0.75, 0.25]


@pytest.mark.parametrize("n_rows", [1, 64, 65, 1100])
def test_a_forest_too_large_for_the_cache_finds_the_leaves_of_dense_rows(n_rows):
    X, y = thin_table(5)
    model = sf.ExtraTreesRegressor(45, max_features=4, min_samples_leaf=1, random_state=0).fit(X, y)
    new = thin_table(6, n_rows)[0]

    assert len(model._fit.model.forest.nodes) > 1 << 16
    assert np.array_equal(model.apply(sparse.csr_array(new)), model.apply(new))
