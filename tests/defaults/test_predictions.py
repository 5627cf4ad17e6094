"""By default probabilities are right, numbers stay in range, and weights count."""

import numpy as np
import pandas as pd
import pytest
from defaults.truths import case_control, plain, score
from sklearn.datasets import load_breast_cancer, load_iris

import steadyforest as sf

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def test_wide_data_get_balanced_labels_and_probabilities_that_hold():
    rng, y = np.random.default_rng(0), np.arange(1100) % 2
    X = rng.normal(size=(1100, 5000)).astype(np.float32)
    X[:, :10] += y[:, None]
    model = sf.SteadyForestClassifier(random_state=0).fit(X[:100], y[:100])
    risks = model.predict_proba(X[100:])[:, 1]

    assert np.mean(risks > 0.5) == pytest.approx(0.5, abs=0.1)
    assert np.polyfit(risks, y[100:], 1)[0] == pytest.approx(1.1, abs=0.6)


def test_pure_noise_gets_an_out_of_bag_auc_of_a_half():
    rngs = map(np.random.default_rng, range(20))
    fits = (
        sf.SteadyForestClassifier(100).fit(rng.normal(size=(60, 5)), np.arange(60) % 2)
        for rng in rngs
    )
    assert np.mean([score(model, "roc_auc") for model in fits]) == pytest.approx(0.5, abs=0.06)


def test_rare_counts_are_predicted_no_worse_than_by_their_mean():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(55_000, 6))
    y = rng.poisson(0.02 * np.exp(0.4 * X[:, 0]))
    model = sf.SteadyForestRegressor(random_state=0).fit(X[:5000], y[:5000])
    assert model.score(X[5000:], y[5000:]) > -0.001


@pytest.mark.parametrize(
    "kind", [sf.ObliqueForestRegressor, sf.SteadyForestRegressor, sf.BoostedForestRegressor]
)
def test_calibrated_numbers_stay_in_the_targets_range_and_keep_its_mean(kind):
    X = np.random.default_rng(0).normal(size=(3000, 4))
    y = np.maximum(X.sum(axis=1), 0) ** 2
    predicted = kind(40, calibrate=True, random_state=0).fit(X[:600], y[:600]).predict(X[600:])
    assert 0 <= predicted.min() <= predicted.max() <= y[:600].max()
    assert predicted.mean() == pytest.approx(y[600:].mean(), rel=0.06)


def test_balanced_classes_are_calibrated_to_the_rows():
    X, y, *_ = case_control(3000)
    model = sf.SteadyForestClassifier(60, class_weight="balanced", calibrate=True).fit(
        X[:2000], y[:2000] > 2
    )
    assert model.predict_proba(X[2000:])[:, 1].mean() == pytest.approx(0.08, abs=0.02)


def diabetes(**how):
    from sklearn.datasets import load_diabetes

    X, y = load_diabetes(**how)
    return X, np.maximum(y - 150, 0)


@pytest.mark.parametrize("load", [load_iris, load_breast_cancer, diabetes])
def test_explanations_and_exports_of_a_calibrated_model_give_its_output(load):
    shap, runtime = pytest.importorskip("shap"), pytest.importorskip("onnxruntime")
    X, y = load(return_X_y=True, as_frame=True)
    X, has_classes = X.astype(np.float32).astype(float), load is not diabetes
    kind = sf.SteadyForestClassifier if has_classes else sf.SteadyForestRegressor
    model, method = (
        kind(20, calibrate=True, random_state=0).fit(X, y),
        "predict_proba" if has_classes else "predict",
    )
    wanted = getattr(model, method)(X)
    session = runtime.InferenceSession(sf.to_onnx(model).SerializeToString())

    for found in (sf.shap_values(model, X), shap.TreeExplainer(model)(X)):
        assert found.values.sum(axis=1) + found.base_values == pytest.approx(wanted, abs=1e-4)
    assert getattr(sf.to_sklearn(model), method)(X) == pytest.approx(wanted)
    assert session.run(None, {"X": X.to_numpy()})[-1] == pytest.approx(wanted)
    reasons, values = sf.reasons(model, X[:1], 1).iloc[0], sf.shap_values(model, X[:1]).values[0]
    own = values[X.columns.get_loc(reasons["column"])]
    assert reasons["contribution"] == pytest.approx(own[reasons["toward"]] if has_classes else own)


def test_oblique_dependence_rises_beside_a_twin_column():
    rng = np.random.default_rng(0)
    side = rng.uniform(1, 5, 1000)
    X = pd.DataFrame({"side": side, "area": side**2, "c": rng.normal(size=1000)})
    model = sf.ObliqueForestRegressor(30, random_state=0).fit(
        X, 3 * np.log(side) + rng.normal(0, 0.1, 1000)
    )
    assert (np.diff(sf.partial_dependence(model, "area", n_values=6)["dependence"]) > 0).all()


def test_a_weighted_sample_speaks_for_its_population():
    X, y, rows, weights = case_control()
    model = sf.SteadyForestRegressor(60, random_state=0).fit(X.iloc[rows], y[rows], weights)
    forest = sf.RandomForestRegressor(60, oob_score=True).fit(X.iloc[rows], y[rows], weights)

    assert model.predict(X).mean() == pytest.approx(y.mean(), abs=0.05 * y.std())
    assert forest.oob_score_ == pytest.approx(score(forest, "r2"))
    assert not sf.drift(model, X)["drifted"].any()
    with pytest.raises(ValueError, match="fitted with weights"):
        sf.update(model, X.iloc[rows], y[rows])


def test_dependence_follows_the_weights_and_ignores_rows_without_any():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"c": rng.uniform(-1, 1, 2000), "side": np.arange(2000) % 2 * 2.0 - 1})
    weights = np.where(X["side"] > 0, 9.0, 1.0)
    X.loc[:99, "c"], weights[:100] = 1000, 0
    model = sf.SteadyForestRegressor(40, random_state=0).fit(X, X["c"] * X["side"], weights)
    curve = sf.partial_dependence(model, "c")["dependence"]

    assert curve.index.max() < 1
    assert np.polyfit(curve.index, curve, 1)[0] == pytest.approx(0.8, abs=0.1)


@pytest.mark.parametrize(
    "kind", [sf.SteadyForestClassifier, sf.ObliqueForestClassifier, sf.BoostedForestClassifier]
)
def test_neither_the_name_nor_the_place_of_a_column_changes_a_model(kind):
    (X, y), new = plain(300), plain(100, 1)[0]
    forms = (lambda t: t, lambda t: t.rename(columns={"c0": "zz"}), lambda t: t.to_numpy()[:, ::-1])
    first, *others = [
        kind(10, random_state=0).fit(form(X), y).predict_proba(form(new)) for form in forms
    ]
    assert all(np.array_equal(first, other) for other in others)


def test_a_classical_forests_churn_at_a_low_threshold_is_that_of_refits():
    (X, y, *_), stated, seen = case_control(12_000), [], []
    for rows in (slice(0, 3000), slice(3000, 6000), slice(6000, 9000)):
        forests = [sf.RandomForestClassifier(threshold=0.05, random_state=s) for s in range(3)]
        stated += [sf.seed_noise(one.fit(X[rows], y[rows] > 2)).churn for one in forests]
        seen.append(np.mean(np.diff([one.predict(X[9000:]) for one in forests], axis=0)))
    assert np.mean(stated) == pytest.approx(np.mean(seen), rel=0.1)
