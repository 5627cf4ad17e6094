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

pytestmark = pytest.mark.filterwarnings("error:scikit-learn rounds")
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


@pytest.mark.parametrize("values", [1.7e9 + np.arange(60), 1 + 1e-12 * np.arange(60)])
def test_it_says_when_float32_changes_a_split(values):
    X, y = pd.DataFrame({"time": values}), np.arange(60) // 20
    forest = sf.RandomForestClassifier(3, random_state=0).fit(X, y)
    with pytest.warns(UserWarning, match="float32, which changes .* on 'time'"):
        assert sf.to_sklearn(forest).score(X, y) < forest.score(X, y)
    without_rows = pickle.loads(pickle.dumps(forest))
    with pytest.warns(UserWarning, match="float32, which may change .* on 'time'"):
        sf.to_sklearn(without_rows)


def test_categories_and_dates_are_refused(mixed):
    with pytest.raises(ValueError, match=r"'colour', 'shop', 'grade', 'day'\. Export to ONNX"):
        sf.to_sklearn(sf.DecisionTreeRegressor().fit(*mixed()))
