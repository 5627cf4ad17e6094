"""Requests past a limit, or too large for memory, are refused before the work is done."""

import threading
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import steadyforest as sf
from steadyforest._utils import checks as limits
from steadyforest.kernels.workspace import GROWING_NODE
from steadyforest.model.storage import empty_forest
from steadyforest.training.grower import Grower

x = np.arange(1000.0)[:, None]
labels = np.arange(1000) // 2


@pytest.fixture
def small_machine(monkeypatch):
    monkeypatch.setattr(limits, "memory", lambda: 50_000_000)


def test_the_limits_fit_the_integer_types_of_the_kernels():
    forest = empty_forest(0, 0, 0, 0)
    assert np.iinfo(GROWING_NODE["child"]).max > 2 * limits.MAX_ROWS
    assert np.iinfo(GROWING_NODE["feature"]).max > limits.MAX_COLUMNS
    assert np.iinfo(forest.slots.dtype).max > limits.MAX_SLOTS


@pytest.mark.parametrize("name", ["RandomForestClassifier", "BaggingRegressor", "SARFClassifier"])
def test_a_billion_trees_are_refused(name):
    with pytest.raises(ValueError, match=r"n_estimators must be .* to 1,000,000"):
        getattr(sf, name)(n_estimators=10**9).fit(x, labels)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.broadcast_to(0.0, (limits.MAX_ROWS + 1, 1)), "rows, and the limit is 200,000,000"),
        (sparse.coo_array((2, 10**10)), "columns, and the limit is 20,000,000"),
        (np.broadcast_to(0.0, (10**6, 10**6)), "GB of memory"),
    ],
)
def test_huge_tables_are_refused(X, message, small_machine):
    with pytest.raises(ValueError, match=message):
        sf.RandomForestRegressor().fit(X, np.broadcast_to(0.0, X.shape[0]))


def test_a_frame_too_large_to_convert_is_refused(small_machine):
    X = pd.DataFrame(np.zeros((100_000, 100), bool)).astype({99: "int8"})
    with pytest.raises(ValueError, match="100,000 rows by 100 columns would need"):
        sf.RandomForestRegressor().fit(X, X[0])


def test_the_most_classes_work_and_one_more_is_refused():
    y = np.arange(limits.MAX_SLOTS + 1)
    forest = sf.RandomForestClassifier(1, max_depth=1, bootstrap=False)

    shares = forest.fit(y[:-1, None] % 2, y[:-1]).predict_proba([[1]])[0]
    assert np.array_equal(shares > 0, y[:-1] % 2)
    with pytest.raises(ValueError, match="50,001 classes or outputs, and the limit is 50,000"):
        forest.fit(y[:, None] % 2, y)


def test_more_levels_than_sixteen_bits_hold_work():
    y = np.random.default_rng(0).integers(2, size=70_000)
    X = pd.DataFrame({"code": pd.Categorical(np.arange(len(y)))})

    assert np.array_equal(sf.DecisionTreeClassifier(keep_features=True).fit(X, y).predict(X), y)


def test_a_forest_that_cannot_fit_is_refused_after_its_first_trees(small_machine, monkeypatch):
    batches, grow_batch = [], Grower.grow_batch
    monkeypatch.setattr(
        Grower, "grow_batch", lambda *given: batches.append(len(given[1])) or grow_batch(*given)
    )
    before = set(threading.enumerate())

    with pytest.raises(ValueError, match="100,000 trees of this size would need"):
        sf.RandomForestRegressor(100_000, n_jobs=2).fit(x, labels)
    for thread in set(threading.enumerate()) - before:
        thread.join()
    assert sum(batches) < 20_000


@pytest.mark.parametrize("method", ["predict_proba", "apply"])
def test_a_result_that_cannot_fit_is_refused(method, small_machine):
    forest = sf.RandomForestClassifier(100, max_depth=1).fit(x, labels)
    with pytest.raises(ValueError, match="Pass fewer rows at a time"):
        getattr(forest, method)(np.zeros((100_000, 1)))


@pytest.mark.parametrize("layout", [np.asarray, sparse.coo_array])
def test_labels_need_no_room_for_every_class_of_every_row(layout):
    tree, X = sf.DecisionTreeClassifier().fit(x, labels), layout(np.tile(x, (80, 1)))
    tracemalloc.start()
    predictions = tree.predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert np.array_equal(predictions, np.tile(labels, 80))
    assert peak < 80_000 * 500 * 8 / 3
