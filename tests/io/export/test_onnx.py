import json
import sys

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import NotFittedError

import steadyforest as sf
from steadyforest.cli.main import main
from steadyforest.io.export import onnx_trees

FAMILIES = [
    "DecisionTree",
    "Bagging",
    "RandomForest",
    "ExtraTrees",
    "SteadyForest",
    "ObliqueForest",
]


def make(family, task):
    model = getattr(sf, family + task)(random_state=0)
    return model if family == "DecisionTree" else model.set_params(n_estimators=30)


def run(converted, X):
    """Feed a table as a stranger would: from what the file says of itself."""
    onnx.checker.check_model(converted, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(converted.SerializeToString(), options)
    columns = json.loads(session.get_modelmeta().custom_metadata_map["columns"])
    feed = {}
    for column in (column for column in columns if "input" in column):
        values = X[column["name"]]
        if column["kind"] == "date":
            values = (values - pd.Timestamp(0)).dt.total_seconds()
        text = isinstance(column.get("levels", [0])[0], str)
        feed[column["input"]] = values.to_numpy(object if text else float)
        if text:
            feed[column["input"]] = np.where(values.isna(), "", feed[column["input"]])
    results = session.run(None, feed or {"X": np.asarray(X, float)})
    return dict(zip([it.name for it in session.get_outputs()], results, strict=True))


def assert_same_classes(model, X):
    results = run(sf.to_onnx(model), X)
    rounding = 1e-13 * bool(getattr(model, "calibrate", False))  # of logarithms
    np.testing.assert_allclose(results["probabilities"], model.predict_proba(X), rtol=rounding)
    np.testing.assert_array_equal(results["label"], model.predict(X))


def with_unseen_levels(X):
    X.loc[::7, "shop"] = "a new shop"
    return X.assign(grade=X["grade"].astype(float).mask(X.index % 9 == 0, 4))


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("n_classes", [2, 40])
def test_classifiers_agree_to_the_last_bit(mixed, family, n_classes):
    X, signal = mixed()
    y = [f"class {code}" for code in pd.qcut(signal, n_classes, labels=False)]
    model = make(family, "Classifier").fit(X, y)
    assert_same_classes(model, with_unseen_levels(mixed(seed=1)[0]))


@pytest.mark.parametrize("family", FAMILIES)
def test_regressors_agree_beside_a_large_offset(mixed, family):
    X, signal = mixed()
    model, new = make(family, "Regressor").fit(X, 1e9 + signal), mixed(seed=1)[0]
    predicted = run(sf.to_onnx(model), with_unseen_levels(new))["prediction"]
    np.testing.assert_allclose(predicted, model.predict(with_unseen_levels(new)), rtol=1e-14)


@pytest.mark.parametrize("n_classes", [0, 2, 9])
def test_boosted_forests_agree(mixed, n_classes):
    (X, signal), new = mixed(1500), with_unseen_levels(mixed(seed=1)[0])
    y = pd.qcut(signal, n_classes, labels=False) if n_classes else signal
    kind = sf.BoostedForestClassifier if n_classes else sf.BoostedForestRegressor
    model = kind(4, random_state=0).fit(X, y)
    found = run(sf.to_onnx(model), new)["probabilities" if n_classes else "prediction"]
    expected = model.predict_proba(new) if n_classes else model.predict(new)
    assert model.boosting_["n_rounds"]
    np.testing.assert_allclose(found, expected, atol=1e-11)


@pytest.mark.parametrize("labels", [[False, True], [-2, 7], [1.0, 2.0], [3, 3]])
@pytest.mark.parametrize("leaf", [1, 20, 300])
def test_labels_keep_their_type_and_trees_may_be_lone_leaves(numbers, labels, leaf):
    X, signal = numbers
    y = np.array(labels)[(signal > 0).astype(int)]
    model = sf.RandomForestClassifier(4, min_samples_leaf=leaf, random_state=0).fit(X, y)
    assert_same_classes(model, X)
    assert run(sf.to_onnx(model), X)["label"].dtype == y.dtype


@pytest.mark.parametrize("seed", range(15))
def test_tiny_trees_of_every_shape(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"a": rng.choice(list("uvw"), 6), "b": rng.choice([0, 1, np.nan], 6)})
    model = sf.RandomForestClassifier(5, random_state=seed).fit(X, rng.integers(3, size=6))
    assert_same_classes(model, X)


@pytest.mark.parametrize("family", ["SteadyForest", "ObliqueForest"])
@pytest.mark.parametrize("calibrate", [False, True])
def test_calibration_and_projections_of_several_outputs(numbers, family, calibrate):
    X, signal = numbers
    both = np.column_stack([np.digitize(signal, [-1, 1]), X[:, 3] > 0])
    classifier, regressor = (
        make(family, task).set_params(calibrate=calibrate).fit(X, both)
        for task in ("Classifier", "Regressor")
    )
    results = run(sf.to_onnx(classifier), X * 3)
    for output, shares in enumerate(classifier.predict_proba(X * 3)):
        np.testing.assert_allclose(results[f"probabilities_{output}"], shares, rtol=1e-13)
    predicted = run(sf.to_onnx(regressor), X * 3)["prediction"]
    np.testing.assert_allclose(predicted, regressor.predict(X * 3), atol=1e-13)


def test_several_outputs(numbers):
    X, signal = numbers
    y = np.column_stack([signal > 0, np.digitize(signal, [-1, 1])])
    model = sf.RandomForestClassifier(5, random_state=0).fit(X, y)
    results = run(sf.to_onnx(model), X)
    for output in range(2):
        np.testing.assert_array_equal(results[f"label_{output}"], model.predict(X)[:, output])
        shares = model.predict_proba(X)[output]
        np.testing.assert_array_equal(results[f"probabilities_{output}"], shares)
    model = sf.RandomForestRegressor(5, random_state=0).fit(X, y)
    np.testing.assert_array_equal(run(sf.to_onnx(model), X)["prediction"], model.predict(X))


@pytest.mark.parametrize(
    ("values", "y"),
    [
        (1_700_000_000.0 + np.arange(60), np.arange(60) >= 30),
        ([1 + 2.0**-52, 1 + 2.0**-51], [0, 1]),
        ([0, np.nan], [0, 1]),
        (np.arange(5000.0), np.arange(5000) % 2),
        ([f"level {i}" for i in range(1000)], np.random.default_rng(0).integers(2, size=1000)),
        (pd.Categorical([True, False]), [0, 1]),
    ],
    ids=["close", "adjacent", "missing", "deep", "many levels", "boolean levels"],
)
def test_hard_columns_are_predicted_right(values, y):
    X = pd.DataFrame({"x": values})
    converted = sf.to_onnx(sf.DecisionTreeClassifier(keep_features=True).fit(X, y))
    np.testing.assert_array_equal(run(converted, X)["label"], y)


def test_column_names_may_clash_with_ours(mixed):
    X, signal = mixed()
    X.columns = ["label", "step9", "", "sums", "a b/c"]
    X.insert(0, "blank", np.nan)
    model = sf.RandomForestClassifier(3, random_state=0).fit(X, signal > 2)
    converted = sf.to_onnx(model)
    assert "blank" not in [it.name for it in converted.graph.input]
    np.testing.assert_array_equal(run(converted, X)["label_"], model.predict(X))


def test_the_file_describes_itself(mixed):
    X, signal = mixed()
    y = pd.Series(np.where(signal > 2, "yes", "no"), name="bought")
    converted = sf.to_onnx(sf.DecisionTreeClassifier(keep_features=True).fit(X, y))
    said = {it.key: json.loads(it.value) for it in converted.metadata_props}
    assert (said["target"], said["classes"]) == ("bought", ["no", "yes"])
    assert [column["name"] for column in said["columns"]] == list(X)
    assert said["columns"][1]["levels"] == ["None", "grün", "nan", "red"]


@pytest.mark.parametrize("others", [{"size": 1.0}, {"shop": "a"}])
def test_a_duration_is_named_with_its_unit(others):
    waits = pd.DataFrame({"wait": pd.to_timedelta(np.arange(40), unit="min")}).assign(**others)
    model = sf.DecisionTreeRegressor().fit(waits, np.arange(40))
    converted = sf.to_onnx(model)
    columns = json.loads({it.key: it.value for it in converted.metadata_props}["columns"])

    assert (columns[0]["kind"], columns[0]["unit"]) == ("duration", "seconds")
    assert "duration" in converted.graph.input[0].doc_string
    in_seconds = waits.assign(wait=60.0 * np.arange(40))
    assert run(converted, in_seconds)["prediction"].tolist() == list(range(40))


@pytest.mark.parametrize("family", ["RandomForest", "SteadyForest"])
def test_a_threshold_and_large_values_change_no_label(family):
    rng = np.random.default_rng(0)
    X = 1.7e9 + rng.integers(600, size=(600, 2))
    y = np.where(X[:, 0] - 1.7e9 + rng.normal(0, 150, 600) > 450, "bad", "good")
    model = make(family, "Classifier").set_params(threshold=0.3, pos_label="bad")
    model.fit(X[:200], y[:200])
    np.testing.assert_array_equal(run(sf.to_onnx(model), X)["label"], model.predict(X))


def test_refusals(monkeypatch):
    X, y = [[0], [1]], [0, 1]
    with pytest.raises(NotFittedError):
        sf.to_onnx(sf.RandomForestClassifier())
    with pytest.raises(ValueError, match="sklearn's RandomForestClassifier"):
        sf.to_onnx(RandomForestClassifier(1).fit(X, y))
    with pytest.raises(ValueError, match="spelled alike"):
        sf.to_onnx(sf.DecisionTreeClassifier().fit(pd.DataFrame(pd.Categorical([1, "1"])), y))
    monkeypatch.setattr(onnx_trees, "_MAX_BYTES", 50)
    with pytest.raises(ValueError, match="an ONNX file holds 2"):
        sf.to_onnx(sf.DecisionTreeClassifier(keep_features=True).fit(X, y))


def test_the_command_writes_the_model(mixed, tmp_path, capsys):
    X, signal = mixed()
    model = sf.RandomForestClassifier(3, random_state=0).fit(X, signal > 2)
    sf.save(model, tmp_path / "model.sf")
    assert main(["export", str(tmp_path / "model.sf")]) == 0
    assert "label, probabilities" in capsys.readouterr().err
    results = run(onnx.load(tmp_path / "model.onnx"), X)
    rounding = 1e-13 * bool(getattr(model, "calibrate", False))  # of logarithms
    np.testing.assert_allclose(results["probabilities"], model.predict_proba(X), rtol=rounding)
    assert main(["export", str(tmp_path / "model.sf"), "--out", str(tmp_path / "model.sf")]) == 2


def test_a_missing_extra_is_named(tmp_path, capsys, monkeypatch):
    model = sf.DecisionTreeClassifier().fit([[0], [1]], [0, 1])
    sf.save(model, tmp_path / "model.sf")
    monkeypatch.setitem(sys.modules, "onnx", None)
    monkeypatch.setitem(sys.modules, "shap", None)
    assert main(["export", str(tmp_path / "model.sf")]) == 2
    assert "pip install 'steadyforest[onnx]'" in capsys.readouterr().err
    with pytest.raises(ImportError, match=r"steadyforest\[shap\]"):
        sf.shap_values(model, [[0]])
