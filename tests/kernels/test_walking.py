"""Each layout of cells and each kind of step, against a naive walk."""

import numpy as np
import pandas as pd
import pytest
from kernels import naive

import steadyforest as sf

pytestmark = pytest.mark.filterwarnings("ignore::steadyforest.DriftWarning")


def naive_leaves(forest, matrix):
    return np.column_stack([naive.leaves(tree.tree_, matrix) for tree in forest.estimators_])


@pytest.fixture(scope="module")
def on_bytes():
    rng = np.random.default_rng(0)
    X = rng.integers(256, size=(3500, 40))
    return sf.RandomForestRegressor(2, random_state=0).fit(X[:400], rng.random(400)), X


@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray, pd.DataFrame])
@pytest.mark.parametrize("dtype", [np.uint8, np.int64, np.float32, np.float64])
def test_wide_tables_of_bytes_reach_the_same_leaves_in_any_type(on_bytes, layout, dtype):
    forest, X = on_bytes
    assert np.array_equal(forest.apply(layout(X.astype(dtype))), naive_leaves(forest, X))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shift", [0.75, -256, 256, np.nan])
def test_late_cells_that_are_no_bytes_keep_their_values(on_bytes, dtype, shift):
    forest, X = on_bytes
    X = X.astype(dtype)
    X[-500:] += dtype(shift)
    assert np.array_equal(forest.apply(X), naive_leaves(forest, X.astype(float)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_infinity_in_a_wide_table_is_refused_by_its_column(on_bytes, dtype):
    forest, X = on_bytes
    X = np.asfortranarray(X, dtype)
    X[-1, 7] = -np.inf
    with pytest.raises(ValueError, match="'x7' contains infinity"):
        forest.predict(X)


@pytest.mark.parametrize("n_levels", [32, 33, 62, 63, 64, 65])
def test_levels_on_either_side_of_the_masks_go_the_stated_way(n_levels):
    rng = np.random.default_rng(n_levels)
    X = pd.DataFrame({"level": rng.integers(n_levels, size=900), "x": rng.normal(60, 40, 900)})
    X = X.mask(rng.random(X.shape) < 0.1).astype({"level": "category"})
    forest = sf.RandomForestRegressor(4, random_state=0).fit(X, rng.random(900))

    expected = naive_leaves(forest, naive.as_matrix(X))
    for n_rows in (1, 63, 64, 65, 257, 900):
        assert np.array_equal(forest.apply(X[:n_rows]), expected[:n_rows])
