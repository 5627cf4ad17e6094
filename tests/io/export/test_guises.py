"""shap's explainers and scikit-learn's drawings take our models as they are, or are refused."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
import shap
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from sklearn import ensemble, tree
from sklearn.base import clone

import steadyforest as sf
from steadyforest.model.fitted import fitted_forest

pytestmark = pytest.mark.filterwarnings("error:This tree no longer")
FAMILIES = ["DecisionTree", "Bagging", "RandomForest", "ExtraTrees", "SARF", "SteadyForest"]


def small(name, **parameters):
    model = getattr(sf, name)(random_state=0, **parameters)
    return model if name.startswith("Decision") else model.set_params(n_estimators=12)


def drawn(model, **options):
    axes = FigureCanvasAgg(Figure()).figure.subplots()
    return [box.get_text() for box in tree.plot_tree(model, ax=axes, **options)]


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        *[(family + task, {}) for family in FAMILIES for task in ("Classifier", "Regressor")],
        ("SteadyForestRegressor", {"calibrate": True}),
        ("RandomForestClassifier", {"voting": "hard", "class_weight": "balanced"}),
    ],
)
def test_shap_finds_our_own_values(numbers, name, parameters):
    # The cells have one decimal and gaps, so that many unseen rows lie on a threshold.
    X, signal = numbers
    y = np.digitize(signal, [-1, 1]) if name.endswith("Classifier") else signal
    model = small(name, **parameters).fit(X[:150], y[:150])
    outputs = getattr(model, "predict_proba", model.predict)
    ours = sf.shap_values(model, X[150:])

    for explainer in (shap.TreeExplainer, shap.Explainer):
        theirs = explainer(model)(X[150:])
        np.testing.assert_allclose(theirs.values, ours.values, atol=1e-6)
        np.testing.assert_allclose(theirs.base_values, ours.base_values, atol=1e-6)

    against = shap.Explainer(model, X[200:280])(X[150:200])
    if not fitted_forest(model).model.calibration:
        assert against.base_values[0] == pytest.approx(outputs(X[200:280]).mean(axis=0))
    total = against.base_values + against.values.sum(axis=1)
    np.testing.assert_allclose(total, outputs(X[150:200]), atol=1e-5)


def test_shap_takes_a_saved_frame_model_of_several_values(numbers, tmp_path):
    X, y = pd.DataFrame(numbers[0], columns=list("abcd")), np.c_[numbers[1], numbers[1] ** 2]
    sf.save(small("RandomForestRegressor").fit(X, y), tmp_path / "model.sf")
    model = sf.load(tmp_path / "model.sf")

    found = shap.TreeExplainer(model).shap_values(X[:20])

    np.testing.assert_allclose(found, sf.shap_values(model, X[:20]).values, atol=1e-6)


@pytest.mark.parametrize("name", ["DecisionTreeRegressor", "RandomForestClassifier"])
@pytest.mark.parametrize("explainer", [shap.TreeExplainer, shap.Explainer])
def test_shap_takes_a_frames_columns_by_name(numbers, name, explainer):
    X = pd.DataFrame(numbers[0], columns=list("abcd"))
    model = small(name, max_depth=4).fit(X, numbers[1] > 0)
    moved, order = X[:9][list("cadb")].assign(note="text"), [2, 0, 3, 1]
    ours = sf.shap_values(model, X[:9]).values[:, order]
    theirs = pickle.loads(pickle.dumps(explainer(model)))

    assert theirs(moved).feature_names == [*"cadb", "note"]
    np.testing.assert_allclose(theirs(moved).values[:, :4], ours, atol=1e-6)
    assert not theirs(moved).values[:, 4].any()
    np.testing.assert_allclose(theirs.shap_values(moved.iloc[0])[:4], ours[0], atol=1e-6)
    pairs = theirs.shap_interaction_values(X[:9])[:, order][:, :, order]
    np.testing.assert_array_equal(theirs.shap_interaction_values(moved)[:, :4, :4], pairs)
    with pytest.raises(ValueError, match="lack: 'd'"):
        theirs(X.rename(columns={"d": "e"}))
    with pytest.raises(ValueError, match=r"background\[model.feature_names_in_\]"):
        explainer(model, X[:20][list("dcba")])
    against = explainer(model, X[:20])
    np.testing.assert_array_equal(against(moved).values[:, :4], against(X[:9]).values[:, order])


def refused_models(X, signal):
    frame = pd.DataFrame(X, columns=list("abcd"))
    codes = small("RandomForestRegressor", categorical_features=["a"])
    yield codes.fit(frame, signal), "shap_values"
    for times in (pd.to_datetime, pd.to_timedelta):
        timed = frame.assign(a=times(frame["a"], unit="D"))
        yield small("DecisionTreeRegressor").fit(timed, signal), "shap_values"
    yield small("ExtraTreesClassifier").fit(X, np.c_[signal > 0, signal > 1]), "shap_values"
    yield oblique(X, signal), "importance"
    yield small("RandomForestRegressor").fit(1.7e9 + 10 * X, signal), "shap_values"


def oblique(X, signal):
    return small("ObliqueForestRegressor", mixture={"rotated": 1}, strength=1).fit(X, signal)


def test_shap_is_refused_where_it_would_be_wrong(numbers):
    for model, function in refused_models(*numbers):
        with pytest.warns(UserWarning), pytest.raises(ValueError, match=rf"sf\.{function}"):
            shap.TreeExplainer(model)
        with pytest.warns(UserWarning, match=rf"sf\.{function}"), pytest.raises(TypeError):
            shap.Explainer(model)


def test_quantiles_do_not_pass_for_means(numbers):
    with pytest.warns(UserWarning), pytest.raises(ValueError, match="cannot take"):
        shap.TreeExplainer(small("QuantileForestRegressor").fit(*numbers))


def test_the_kernel_explainer_takes_a_method_of_a_model_with_names(numbers):
    X = pd.DataFrame(numbers[0], columns=list("abcd")).fillna(0)
    model = small("RandomForestRegressor").fit(X, numbers[1])

    explainer = shap.KernelExplainer(model.predict, X[:5])
    total = explainer.expected_value + explainer.shap_values(X[5:7], silent=True).sum(axis=1)

    assert total == pytest.approx(model.predict(X[5:7]))
    assert list(model.feature_names_in_) == list("abcd")


@pytest.mark.parametrize("task", ["Classifier", "Regressor"])
def test_drawings_are_those_of_scikit_learns_own_tree(task):
    rng = np.random.default_rng(0)
    X, weights = rng.integers(50, size=(200, 2)), rng.integers(1, 4, 200)
    y = X @ [1, 2] + rng.normal(0, 9, 200)
    y = np.where(y > 70, "high", "low") if task == "Classifier" else y / 50
    ours, theirs = (
        getattr(library, "DecisionTree" + task)(max_depth=2).fit(X, y, weights)
        for library in (sf, tree)
    )
    names = {"feature_names": ["age", "debt"]}

    assert drawn(ours, filled=True, **names) == drawn(theirs, filled=True, **names)
    assert tree.export_text(ours, **names) == tree.export_text(theirs, **names)
    assert tree.export_graphviz(ours).count("<=") == 3


def test_a_saved_tree_is_drawn_with_its_weights_as_samples(numbers, tmp_path):
    forest = small("RandomForestRegressor", max_depth=1).fit(*numbers)
    sf.save(forest, tmp_path / "forest.sf")

    assert f"samples = {len(set(forest.estimators_samples_[3]))}\n" in drawn(forest[3])[0]
    with pytest.warns(UserWarning, match="shows their weight"):
        assert "samples = 300\n" in drawn(sf.load(tmp_path / "forest.sf")[3])[0]


@pytest.mark.parametrize("draw", [drawn, tree.export_text, tree.export_graphviz])
def test_a_drawing_that_would_mislead_is_refused(numbers, draw):
    X, y = pd.DataFrame({"grade": list("abc") * 4}), np.arange(12) % 3 == 1
    ordered = X.astype(pd.CategoricalDtype(list("cab"), ordered=True))
    for model in (small("DecisionTreeClassifier").fit(it, y) for it in (X, ordered)):
        with pytest.raises(ValueError, match=r"sf\.plots\.tree"):
            draw(model)
    with pytest.raises(ValueError, match=r"sf\.tree_text"):
        draw(oblique(*numbers)[0])
    cautious = sf.DecisionTreeClassifier(threshold=0.1)
    assert draw(cautious.fit([[0], [1]], [0, 1]))
    with pytest.raises(ValueError, match=r"threshold=0\.1"):
        draw(cautious.fit([[0], [0], [0], [1]], [0, 0, 1, 1]))


def test_to_all_other_code_a_model_is_of_its_own_class(numbers):
    model = small("RandomForestRegressor").fit(*numbers)
    shap.TreeExplainer(model)

    assert not isinstance(model, ensemble.RandomForestRegressor)
    assert not isinstance(model[0], tree.DecisionTreeRegressor)
    for other in (model, clone(model), copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert other.__class__ is sf.RandomForestRegressor
