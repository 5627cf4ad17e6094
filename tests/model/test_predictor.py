"""The NumPy walk gives the kernel's bits, and a short job loads no Numba."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import steadyforest as sf
from steadyforest.model.fitted import fitted_forest
from steadyforest.model.numpy_walk import NumpyForest
from steadyforest.model.traversal import mean_outputs


def table(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=["a", "b", "c"])
    few, many = rng.integers(5, size=n_rows), rng.integers(70, size=n_rows)
    y = X["a"] + X["b"] + few % 2 + (many % 3 == 0) + rng.normal(0, 0.3, n_rows)
    X = X.assign(few=pd.Categorical(few), many=pd.Categorical(many))
    return X.mask(rng.random(X.shape) < 0.1), y


@pytest.mark.parametrize("stem", ["RandomForest", "SteadyForest", "ObliqueForest", "BoostedForest"])
@pytest.mark.parametrize("task", ["Classifier", "Regressor"])
def test_numpy_and_the_kernel_agree_to_the_bit(stem, task):
    X, y = table(1200, 0)
    y = np.digitize(y, [0, 1.5]) if task == "Classifier" else y
    fitted = fitted_forest(getattr(sf, stem + task)(12, random_state=0).fit(X, y))
    model, matrix = fitted.model, fitted.validate_input(table(300, 1)[0])

    found = NumpyForest(model.forest, matrix.shape[1], model.target.n_slots).mean_leaves(
        matrix.astype(float)
    )

    assert model.forest.level_sets.any()
    assert np.array_equal(found, model.mean_votes(matrix))


def test_numba_is_loaded_only_once_the_work_repays_it(tmp_path):
    X, y = table(300, 0)
    sf.save(
        sf.SteadyForestRegressor(50, random_state=0).fit(X[["a", "b"]].values, y), tmp_path / "m"
    )
    code = """
import sys, numpy as np, steadyforest as sf
model, rows = sf.load(sys.argv[1]), np.random.default_rng(0).normal(size=(60_000, 2))
few = model.predict(rows[:20])
assert "numba" not in sys.modules
assert np.array_equal(model.predict(rows)[:20], few) and "numba" in sys.modules
"""
    subprocess.run([sys.executable, "-c", code, tmp_path / "m"], check=True)


def test_sweeping_small_trees_agrees_with_walking_them():
    X, y = table(1200, 0)
    fitted = fitted_forest(sf.RandomForestRegressor(40, max_depth=4, random_state=0).fit(X, y))
    model, matrix = fitted.model, fitted.validate_input(table(1500, 1)[0])
    walked = NumpyForest(model.forest, matrix.shape[1], 1).mean_leaves(matrix.astype(float))
    assert np.array_equal(mean_outputs(model.forest, matrix, model.schema, 1), walked)
