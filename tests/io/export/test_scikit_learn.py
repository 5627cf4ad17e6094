import pickle

import numpy as np
import pandas as pd
import pytest
import treelite
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from scipy import sparse
from sklearn import ensemble, tree

import steadyforest as sf

FAMILIES = ["DecisionTree", "Bagging", "RandomForest"]


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("task", ["Classifier", "Regressor"])
def test_scikit_learn_and_treelite_predict_as_we_do(numbers, family, task):
    X, signal = numbers
    X = pd.DataFrame(X, columns=list("abcd"))
    classifying = task == "Classifier"
    y = np.array(["low", "mid", "top"])[np.digitize(signal, [-1, 1])] if classifying else signal
    ours = getattr(sf, family + task)(random_state=0)
    ours.set_params(**{} if family == "DecisionTree" else {"n_estimators": 30}).fit(
        X[:200], y[:200]
    )
    theirs = pickle.loads(pickle.dumps(sf.to_sklearn(ours)))
    method = "predict_proba" if classifying else "predict"
    expected = getattr(ours, method)(X)

    # Among the unseen rows, many lie on a threshold: the data have one decimal.
    np.testing.assert_allclose(getattr(theirs, method)(X), expected, atol=1e-12)
    np.testing.assert_array_equal(theirs.apply(X), ours.apply(X))
    if family == "DecisionTree":
        assert type(theirs) is getattr(tree, "DecisionTree" + task)
    else:
        assert type(theirs) is getattr(ensemble, "RandomForest" + task)
        imported = treelite.sklearn.import_model(theirs)
        predicted = treelite.gtil.predict(imported, X.to_numpy(np.float32), nthread=1)
        np.testing.assert_allclose(predicted.reshape(expected.shape), expected, atol=1e-5)
    np.testing.assert_allclose(theirs.feature_importances_, ours.feature_importances_, atol=1e-5)


def test_plot_tree_shows_the_split():
    X, y = [[1], [2], [4], [5]], ["no", "no", "yes", "yes"]
    forest = sf.to_sklearn(sf.RandomForestClassifier(2, bootstrap=False).fit(X, y))
    axes = FigureCanvasAgg(Figure()).figure.subplots()
    boxes = tree.plot_tree(forest[0], class_names=["no", "yes"], ax=axes)
    root = "x[0] <= 3.0\ngini = 0.5\nsamples = 4\nvalue = [2, 2]\nclass = no"
    assert boxes[0].get_text() == root


@pytest.mark.parametrize("kind", [sf.DecisionTreeRegressor, sf.RandomForestRegressor])
def test_the_criterion_is_that_of_the_fit(numbers, kind, tmp_path):
    ours = kind(criterion="absolute_error", max_depth=2, max_features=2).fit(*numbers)
    sf.save(ours.set_params(criterion="poisson", max_features=3), tmp_path / "model.sf")

    for model in (ours, sf.load(tmp_path / "model.sf")):
        assert sf.to_sklearn(model).criterion == "absolute_error"
        assert getattr(model, "estimators_", [model])[0].max_features_ == 2


def test_several_outputs(numbers):
    X, signal = numbers
    y = np.column_stack([signal > 0, np.digitize(signal, [-1, 1])])
    for ours in (sf.RandomForestClassifier(5), sf.RandomForestRegressor(5)):
        ours.set_params(random_state=0).fit(X, y)
        np.testing.assert_allclose(sf.to_sklearn(ours).predict(X), ours.predict(X))


@pytest.mark.parametrize("convert", [np.float32, sparse.csr_matrix, lambda X: X * np.pi])
def test_the_rows_given_reach_the_same_leaves(numbers, convert):
    X, signal = numbers
    X = convert(np.nan_to_num(X).astype(np.float32).astype(float))
    ours = sf.RandomForestRegressor(10, random_state=0).fit(X[:100], signal[:100])
    np.testing.assert_array_equal(sf.to_sklearn(ours, X).apply(X), ours.apply(X))


@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize(
    ("start", "spread"), [(1.7e9, 600), (1.7e9, 1e6), (1, 1e-10), (1, 3e-5), (0, 1e60), (0, 1e-60)]
)
def test_a_column_too_fine_for_float32_is_converted_exactly(start, spread, named):
    rng = np.random.default_rng(0)
    X = rng.random((3000, 4))
    y = np.sin(20 * X[:, 1]) + X[:, 3] > 0.5
    X[:, 1] = np.where(rng.random(3000) < 0.1, np.nan, start + spread * X[:, 1])
    X = pd.DataFrame(X, columns=["a", "time", "b", "c"]) if named else X
    ours = sf.RandomForestClassifier(8, threshold=0.25, random_state=0).fit(X[:200], y[:200])

    for model in (ours, pickle.loads(pickle.dumps(ours))):  # A pickle has no training rows.
        pickled = pickle.dumps(sf.to_sklearn(model))
        assert b"steadyforest" not in pickled
        theirs = pickle.loads(pickled)
        np.testing.assert_array_equal(theirs.predict_proba(X), ours.predict_proba(X))
        np.testing.assert_array_equal(theirs.predict(X), ours.predict(X))


def test_a_few_rows_that_float32_merges_are_kept_apart():
    X = np.r_[np.linspace(-50, 50, 90), 1 + 1e-12 * np.arange(10)][:, None]
    y = np.r_[np.zeros(90), np.arange(10)]
    ours = sf.DecisionTreeRegressor().fit(X, y)
    np.testing.assert_array_equal(sf.to_sklearn(ours, X).predict(X), y)


def test_ordinary_columns_give_a_plain_forest():
    rng = np.random.default_rng(0)
    years, prices = rng.integers(2020, 2024, 5000), rng.lognormal(15, 1, 5000).round()
    X = np.c_[rng.normal(100, 15, 5000), years, prices, rng.normal(37, 0.3, 5000).round(1)]
    ours = sf.RandomForestRegressor(5, random_state=0).fit(X, rng.normal(size=5000))
    for model in (ours, pickle.loads(pickle.dumps(ours))):
        assert type(sf.to_sklearn(model)) is ensemble.RandomForestRegressor


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("labels", [("bad", "good"), (2, 1), (False, True)])
def test_a_threshold_is_kept(numbers, family, labels):
    X, signal = numbers
    y = np.where(signal + np.random.default_rng(0).normal(size=len(X)) > 1, *labels)
    # Of ten pure leaves, three give a probability that lies on the threshold.
    size = {"max_depth": 3} if family == "DecisionTree" else {"n_estimators": 10}
    ours = getattr(sf, family + "Classifier")(threshold=0.3, pos_label=labels[0], **size)
    ours.set_params(random_state=0).fit(X[:150], y[:150])
    theirs = sf.to_sklearn(ours)

    np.testing.assert_array_equal(theirs.predict(X), ours.predict(X))
    np.testing.assert_array_equal(theirs.classes_, ours.classes_)


def test_categories_and_dates_are_refused(mixed):
    with pytest.raises(ValueError, match=r"'colour', 'shop', 'grade', 'day'\. Export to ONNX"):
        sf.to_sklearn(sf.DecisionTreeRegressor(keep_features=True).fit(*mixed()))
