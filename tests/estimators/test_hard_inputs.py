"""Ordinary inputs on which forests are known to crash, or to be wrong in silence."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
import warnings

import numpy as np
import pandas as pd
import pytest

import steadyforest as sf

x = np.arange(100.0)[:, None]
step = (x[:, 0] >= 50).astype(int)


class Forest:
    """Makes one kind of forest, and reads a regressor's values as classes where need be."""

    def __init__(self, family, task):
        self.kind, self.classes = getattr(sf, family + task), task == "Classifier"

    def __call__(self, n_estimators=50, **parameters):
        return self.kind(n_estimators, **{"random_state": 0} | parameters)

    def labels(self, X, y, new):
        return self().fit(X, y).predict(new).round().tolist()


@pytest.fixture(params=["RandomForest", "SteadyForest"])
def family(request):
    return request.param


@pytest.fixture(params=["Classifier", "Regressor"])
def forest(family, request):
    return Forest(family, request.param)


@pytest.fixture
def classifier(family):
    return Forest(family, "Classifier")


@pytest.fixture
def regressor(family):
    return Forest(family, "Regressor")


def column(*values, each=1):
    return np.repeat(np.array(values, float), each)[:, None]


def outputs(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


def noisy(n=200):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 6))
    return X, (X[:, 0] + rng.normal(size=n) > 0).astype(int)


def test_close_large_values_stay_apart(forest):
    times = 1_700_000_000 + x[:60]
    assert forest.labels(times, (x[:60, 0] >= 30) * 1, times[[10, 25, 35, 50]]) == [0, 0, 1, 1]


@pytest.mark.parametrize("unit", [1e-10, 1e-200, 1e200])
def test_the_targets_unit_does_not_matter(regressor, unit):
    assert regressor().fit(x, step * unit).predict(column(10, 90)) / unit == pytest.approx([0, 1])


def test_an_offset_in_the_target_costs_nothing(regressor):
    found = regressor().fit(x, 1e9 + step).predict(column(10, 90))
    assert found - 1e9 == pytest.approx([0, 1], abs=1e-6)


def test_an_offset_in_one_branch_costs_nothing(regressor):
    X = np.column_stack([np.repeat([0, 1], 100), np.tile(x[:, 0], 2)])
    model = regressor(max_features=None).fit(X, 1e9 * X[:, 0] + np.tile(step, 2))
    found = model.predict([[0, 10], [0, 90], [1, 10], [1, 90]])
    assert found - [0, 0, 1e9, 1e9] == pytest.approx([0, 1, 0, 1], abs=1e-6)


def test_adjacent_floats_are_separated(forest):
    pair = 1 + 2.0**-52, 1 + 2.0**-51
    assert forest.labels(column(*pair, each=20), np.repeat([0, 1], 20), column(*pair)) == [0, 1]


def test_infinite_features_are_refused(forest):
    with pytest.raises(ValueError, match="infinity"):
        forest().fit(column(1, 2, np.inf, each=20), np.repeat([0, 0, 1], 20))


def test_missingness_can_be_the_signal(forest):
    X = column(0, np.nan, each=20)
    assert forest.labels(X, np.repeat([0, 1], 20), column(0, np.nan)) == [0, 1]


def test_a_value_missing_only_at_prediction_follows_most_rows(forest):
    assert forest.labels(x, (x[:, 0] >= 20) * 1, column(np.nan)) == [1]


def test_an_empty_column_is_ignored(forest):
    model = forest().fit(np.hstack([x, x * np.nan]), step)
    assert model.feature_importances_[1] == 0
    assert (outputs(model, np.hstack([x, -x])) == outputs(model, np.hstack([x, x * np.nan]))).all()


def test_one_useful_column_among_constants_is_found(forest):
    X = np.column_stack([np.zeros((100, 99)), step])
    found = outputs(forest().fit(X, step), X[[0, -1]])
    assert found.tolist() == ([[1, 0], [0, 1]] if forest.classes else [0, 1])


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_missing_target_is_refused(forest, bad):
    with pytest.raises(ValueError, match="target"):
        forest().fit(x, np.append(step[:-1], bad))


def colours(levels):
    return pd.DataFrame({"colour": pd.Categorical(["red", "green", "blue"] * 20, levels)})


def test_categories_are_matched_by_value(forest):
    train, new = colours(["red", "green", "blue"]), colours(["blue", "green", "red"])[:3]
    assert forest.labels(train, [0, 1, 2] * 20, new) == [0, 1, 2]


def test_an_unseen_category_is_missing_and_other_columns_count(forest):
    X = pd.DataFrame({"colour": ["red", "green"] * 50, "x": x[:, 0]})
    model, new = forest().fit(X, step), pd.DataFrame({"colour": "violet", "x": [10, 90]})
    assert model.predict(new).round().tolist() == [0, 1]
    assert (outputs(model, new) == outputs(model, new.assign(colour=None))).all()
    assert not forest.classes or model.predict_proba(new).sum(axis=1) == pytest.approx(1)


def test_each_of_many_levels_is_learned(forest):
    classes = np.random.default_rng(0).integers(2, size=1000)
    X = pd.DataFrame({"code": [f"c{level}" for level in range(1000)] * 10})
    assert forest.labels(X, np.tile(classes, 10), X[:1000]) == classes.tolist()


def test_columns_are_matched_by_name(forest):
    X = pd.DataFrame({"a": x[:, 0], "b": x[::-1, 0] % 7})
    model = forest().fit(X, step)
    assert (outputs(model, X[["b", "a"]]) == outputs(model, X)).all()
    with pytest.raises(ValueError, match="'b'"):
        model.predict(X[["a"]])


@pytest.mark.parametrize(
    ("dtype", "values"),
    [("Int64", [1, 2]), ("Float64", [0.5, 1]), ("boolean", [False, True]), ("string", ["a", "b"])],
)
def test_nullable_columns_and_targets(forest, dtype, values):
    X = pd.DataFrame({"v": pd.array([*values, None] * 20, dtype)})
    assert forest.labels(X, pd.Series([0, 1, 2] * 20, dtype="Int64"), X[:3]) == [0, 1, 2]


def test_one_class(forest):
    found = outputs(forest().fit(x, np.zeros(100, int)), x[:2])
    assert found.tolist() == ([[1], [1]] if forest.classes else [0, 0])


def test_a_rare_class_with_odd_labels(classifier):
    model = classifier().fit(x, [7] * 50 + [-2] * 49 + [3])
    assert model.classes_.tolist() == [-2, 3, 7]
    assert model.predict_proba(column(10, 70)).argmax(axis=1).tolist() == [2, 0]
    assert model.predict_proba(x)[:, 1].argmax() >= 98


def test_rows_of_weight_zero_count_for_nothing(forest):
    counted = x[:, 0] < 3
    model = forest().fit(x, np.where(counted, 1, 1000), sample_weight=counted * 1.0)
    assert (model.predict(x) == 1).all()


def test_rows_that_are_never_out_of_bag_get_nan(forest):
    with pytest.warns(UserWarning, match="every tree's bag"):
        model = forest(3, oob_score=True).fit(step[:, None], step)
    found = model.oob_decision_function_[:, 0] if forest.classes else model.oob_prediction_
    assert 0.1 < np.isnan(found).mean() < 0.65
    assert model.oob_score_ == 1


@pytest.mark.parametrize("task", ["Classifier", "Regressor"])
@pytest.mark.parametrize("kind", ["DecisionTree", "RandomForest", "SteadyForest"])
def test_very_deep_trees(kind, task, tmp_path):
    X, y = np.arange(5000.0)[:, None], np.arange(5000) % 2
    own = {
        "DecisionTree": {},
        "RandomForest": {"n_estimators": 1, "bootstrap": False},
        "SteadyForest": {"n_estimators": 1, "max_samples": 1.0, "strength": 0},
    }
    sf.save(getattr(sf, kind + task)(min_samples_leaf=1, **own[kind]).fit(X, y), tmp_path / "m")
    assert (sf.load(tmp_path / "m").predict(X).round(9) == y).all()


def test_threads_change_no_bit(forest):
    X, y = noisy(3000)
    one, four = (forest(n_jobs=n, oob_score=True).fit(X, y) for n in (1, 4))
    name = "oob_decision_function_" if forest.classes else "oob_prediction_"
    assert (outputs(one, X) == outputs(four, X)).all()
    assert (one.feature_importances_ == four.feature_importances_).all()
    assert np.array_equal(getattr(one, name), getattr(four, name), equal_nan=True)


def test_a_warm_start_gives_the_same_forest(forest):
    X, y = noisy()
    X = pd.DataFrame(X, columns=list("fedcba"))
    grown = forest(10, warm_start=True).fit(X, y).set_params(n_estimators=30).fit(X, y)
    at_once = forest(30).fit(X, y)
    assert (outputs(grown, X) == outputs(at_once, X)).all()
    assert sf.seed_noise(grown).score == sf.seed_noise(at_once).score
    if forest.classes:
        with pytest.raises(ValueError, match="same classes"):
            grown.set_params(n_estimators=40).fit(X, y + 1)


def test_many_classes_take_little_room(classifier):
    rng, y = np.random.default_rng(0), np.arange(3000) // 3
    model = classifier(4).fit(rng.normal(size=(1000, 5))[y] + rng.normal(0, 0.2, (3000, 5)), y)
    assert sum(array.nbytes for array in model._fit.model.forest) / 4 < 400_000


def test_a_saved_model_predicts_alike_in_a_new_process(forest, mixed, tmp_path):
    X, amount, label = mixed
    model = forest().fit(X, label if forest.classes else amount)
    sf.save(model, tmp_path / "m")
    X.to_parquet(tmp_path / "X")
    code = "import pandas, steadyforest; print(steadyforest.load('m').predict(pandas.read_parquet('X')).tolist())"  # noqa: E501
    source = {"PYTHONPATH": os.pathsep.join(sys.path)}
    printed = subprocess.check_output(
        [sys.executable, "-c", code], cwd=tmp_path, env=os.environ | source
    )
    assert printed.decode().strip() == str(model.predict(X).tolist())


def test_ctrl_c_ends_a_long_fit(forest):
    X, y = noisy(100_000)
    forest(2).fit(X[:50], y[:50])  # Compiles.
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    # Python drops an interrupt that lands in a finalizer, so a second one follows.
    presses = [threading.Timer(it, os.kill, (os.getpid(), signal.SIGINT)) for it in (0.5, 6)]
    for press in presses:
        press.start()
    began = time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        forest(2000, n_jobs=2).fit(X, y)
    presses[1].cancel()
    assert time.monotonic() - began < 10  # The whole fit takes a minute or more.
    assert forest.labels(x, step, column(10, 90)) == [0, 1]


@pytest.mark.parametrize("gaps", [False, True])
def test_the_layout_of_an_array_does_not_matter(forest, gaps):
    X, y = noisy(400)
    X[::7, 1] = np.nan if gaps else 0
    frozen, before = X.copy(), X.copy()
    frozen.flags.writeable = False
    expected = outputs(forest().fit(X, y), X)
    for form in (frozen, np.asfortranarray(X), np.repeat(X, 2, axis=1)[:, ::2]):
        assert (outputs(forest().fit(form, y), form) == expected).all()
    assert np.array_equal(X, before, equal_nan=True)


def fit_on_two_threads(kind):
    X, y = noisy(2000)
    return outputs(kind(30, n_jobs=2, random_state=0).fit(X, y), X)


def test_a_forked_child_can_fit(forest):
    expected = fit_on_two_threads(forest.kind)
    with (
        warnings.catch_warnings(action="ignore"),
        multiprocessing.get_context("fork").Pool(1) as pool,
    ):
        assert (pool.apply_async(fit_on_two_threads, [forest.kind]).get(120) == expected).all()
