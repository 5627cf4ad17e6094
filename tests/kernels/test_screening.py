"""Steady trees, whose candidates are ranked together and on a sample, and the placing of rows."""

from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kernels import naive
from kernels.tables import KINDS, random_table, random_target, random_weights
from llvmlite import binding

import steadyforest as sf
from steadyforest.data.binning import bin_projections
from steadyforest.data.dataset import read_dataset
from steadyforest.data.fingerprint import Fingerprint
from steadyforest.kernels import simd
from steadyforest.kernels.compiling import kernel
from steadyforest.kernels.internals import cpu_target
from steadyforest.model.bags import Bags, tree_streams
from steadyforest.model.traversal import leaves_of
from steadyforest.tasks.classification import Classification
from steadyforest.tasks.regression import Regression
from steadyforest.training.grower import Batch
from steadyforest.training.mixture import AXIS_ALIGNED, grower_of
from steadyforest.training.settings import Settings, make_grower

ALL_KINDS = [*KINDS, "some levels", "many levels", "every byte"]


def steady(classifying, kind, n_trees=1, **given):
    estimator = sf.SteadyForestClassifier if classifying else sf.SteadyForestRegressor
    return estimator(n_trees, mixture={kind: 1}, strength=0, sharpness=0, random_state=0, **given)


def any_table(rng, criterion, sizes):
    kinds = rng.choice(ALL_KINDS, rng.choice([1, 3, 20, 70], p=[0.2, 0.5, 0.2, 0.1])).tolist()
    n_rows = rng.choice(sizes)
    X, signal = random_table(rng, n_rows, kinds, missing=rng.choice([0, 0.002, 0.3]))
    weights = random_weights(rng, n_rows) if rng.random() < 0.5 else np.ones(n_rows)
    return X, random_target(rng, signal, criterion, rng.choice([2, 5])), weights


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
@settings(max_examples=25)
@given(seed=st.integers(0, 2**32))
def test_every_node_holds_the_rows_that_its_cuts_send_there(criterion, seed):
    rng, classifying = np.random.default_rng(seed), criterion == "gini"
    X, y, weights = any_table(rng, criterion, [7, 60, 900])
    leaf, kind = rng.choice([1, 1, 4]), rng.choice(list(AXIS_ALIGNED))
    model = steady(classifying, kind, min_samples_leaf=leaf, max_bins=rng.choice([8, 256]))
    with mock.patch("steadyforest.model.rounding._GAIN_BITS", 22):  # The kernel's own gains.
        tree = model.set_params(keep_features=True).fit(X, y, weights, False)[0].tree_
    rows = naive.Rows(naive.as_matrix(X), naive.as_slots(y, classifying), weights)
    rows = rows.where(np.isin(np.arange(len(y)), model.estimators_samples_[0]))

    for node, depth, reached in naive.nodes_of(tree, rows.X):
        here = rows.where(reached)
        assert len(here.w) >= (leaf if node else 1)
        assert tree.weighted_n_node_samples[node] == pytest.approx(here.w.sum(), rel=1e-6)
        if depth < 4:
            impurity = naive.loss(criterion, here) / here.w.sum()
            assert tree.impurity[node] == pytest.approx(impurity, rel=1e-4, abs=1e-8)
        if tree.children_left[node] < 0 and leaf == 1 and (here.Y[0] != here.Y).any():
            assert len(np.unique(np.nan_to_num(here.X, nan=-1e300), axis=0)) == 1


@settings(max_examples=40)
@given(seed=st.integers(0, 2**32))
def test_rows_are_placed_where_a_walk_takes_them(seed):
    rng = np.random.default_rng(seed)
    criterion, task = [
        ("gini", Classification),
        ("entropy", Classification),
        ("squared_error", Regression),
    ][seed % 3]
    X, y, weights = any_table(rng, criterion, [9, 300, 1500])
    dataset = read_dataset(X, y, weights, task_type=task)
    plain = make_grower(
        dataset, Settings(criterion, max_samples=0.6, max_bins=rng.choice([8, 256]))
    )
    grower = grower_of(AXIS_ALIGNED[rng.choice(list(AXIS_ALIGNED))], plain, "auto", None)
    streams = tree_streams(seed, 0, 2)
    trees, leaves, in_bag = Batch.joined(list(grower.batches(streams, finish=Batch._make)))

    assert np.array_equal(leaves, leaves_of(trees, dataset.matrix, dataset.schema))
    assert np.array_equal(in_bag, Bags(grower.sampling, streams, Fingerprint(())).membership())


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
@pytest.mark.parametrize(("n_rows", "n_columns"), [(6, 3), (200, 9), (200, 40), (3000, 70)])
def test_the_first_cut_gains_nearly_what_the_best_would(criterion, n_rows, n_columns):
    shares = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        X = rng.integers(100, size=(n_rows, n_columns)).astype(float)
        y = random_target(rng, 6.0 * (X[:, -1] > 30) + rng.normal(size=n_rows), criterion, 3)
        model = steady(criterion == "gini", "best_many", max_features=None, max_samples=1.0)
        tree = model.set_params(max_depth=1).fit(X, y)[0].tree_
        rows = naive.Rows(X, naive.as_slots(y, criterion == "gini"), np.ones(n_rows))
        columns = range(n_columns) if n_rows < 100 else [n_columns - 1]
        best = max(naive.cuts(criterion, rows, column, False).gains.max() for column in columns)
        shares.append(naive.gain(criterion, rows, naive.goes_left(tree, 0, X)) / best)
    assert min(shares) > (0.9999 if n_rows == 6 else 0.95)


@pytest.mark.parametrize("rare", ["class", "value", "weight"])
def test_a_sample_does_not_miss_the_few_rows_that_matter(rare):
    rng = np.random.default_rng(0)
    X = rng.integers(50, size=(20_000, 5)).astype(float)
    few, weights = (X[:, 3] == 0) & (rng.random(len(X)) < 0.1), np.ones(len(X))
    y = {"class": few, "value": 1000 * few + rng.normal(size=len(X))}.get(rare)
    if rare == "weight":
        y, weights = few | (rng.random(len(X)) < 0.3), 1 + 500.0 * few
    model = steady(rare != "value", "best_many", 20, max_features=None, max_depth=1)
    cuts = [(tree.tree_.feature[0], tree.tree_.threshold[0]) for tree in model.fit(X, y, weights)]
    assert cuts.count((3, 0.5)) >= 18


def test_a_node_is_split_even_if_its_sample_cannot_be():
    X = pd.DataFrame({"level": np.where(np.arange(5000) < 3, "rare", "usual")})
    model = steady(False, "best_few", 10, max_samples=1.0).fit(X, np.arange(5000) % 2)
    assert [tree.get_n_leaves() for tree in model] == [2] * 10


def test_projections_of_many_rows_lie_between_their_bins_edges():
    values = np.random.default_rng(0).standard_t(2, size=(3, 4000)) * [[1], [1e-6], [0]] + 0.75
    table = bin_projections(values)
    codes = table.codes.reshape(values.shape).astype(int)
    edges = np.pad(table.marks[:, :-1], ((0, 0), (1, 1)), constant_values=(-np.inf, np.inf))
    low, high = (np.take_along_axis(edges, codes + side, axis=1) for side in (0, 1))
    assert ((low < values) & (values <= high)).all() and len(np.unique(codes[1])) > 100


@pytest.mark.parametrize(
    "features", ["", binding.get_host_cpu_features().flatten()], ids=["any", "this"]
)
def test_codes_are_picked_alike_on_any_processor(features, monkeypatch, tmp_path):
    codegen = type(cpu_target.target_context.codegen())
    monkeypatch.setattr(codegen, "magic_tuple", lambda _: ("", "", features))
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    load_u8x64, load_u8x16, put_picked = simd.load_u8x64, simd.load_u8x16, simd.put_picked

    @kernel
    def pick(codes, places, out):
        put_picked(out, 0, load_u8x64(codes, 0), load_u8x16(places, 0))

    rng, out = np.random.default_rng(0), np.zeros(16, np.uint8)
    codes, places = rng.integers(256, size=64, dtype="u1"), rng.integers(64, size=16, dtype="u1")
    pick(codes, places, out)
    assert np.array_equal(out, codes[places])
