"""A threshold and a positive class are part of the model."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import steadyforest as sf

CLASSIFIERS = [name for name in sf.__all__ if name.endswith("Classifier")]


def loans(n, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 3)).round(3), columns=["debt", "income", "age"])
    risk = 1 / (1 + np.exp(2.5 - 1.5 * X["debt"]))
    return X, pd.Series(np.where(rng.random(n) < risk, "bad", "good"), name="status")


X, Y = loans(500)
NEW, NEW_Y = loans(500, 1)


def small(name, **parameters):
    size = {} if name.startswith("DecisionTree") else {"n_estimators": 30}
    return getattr(sf, name)(min_samples_leaf=5, random_state=0, **size | parameters)


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_labels_follow_the_threshold_also_once_saved(name, tmp_path):
    model = small(name, threshold=0.13, pos_label="bad").fit(X, Y)
    expected = np.where(model.predict_proba(NEW)[:, 0] >= 0.13, "bad", "good")
    sf.save(model, tmp_path / "m")

    assert (model.predict(NEW) == expected).all()
    assert (sf.load(tmp_path / "m").predict(NEW) == expected).all()
    assert (expected != small(name).fit(X, Y).predict(NEW)).mean() > 0.05


def test_a_threshold_that_is_set_after_fitting_holds_at_once(tmp_path):
    decision = {"threshold": 0.13, "pos_label": "bad"}
    model = small("RandomForestClassifier").fit(X, Y).set_params(**decision)
    sf.save(model, tmp_path / "m")
    expected = small("RandomForestClassifier", **decision).fit(X, Y)

    assert (sf.load(tmp_path / "m").predict(NEW) == expected.predict(NEW)).all()
    assert sf.seed_noise(model).churn == sf.seed_noise(expected).churn


def test_noise_scores_and_audits_are_of_the_decision():
    model = small("RandomForestClassifier", threshold=0.13, pos_label="bad", oob_score=True)
    noise = sf.seed_noise(model.fit(X, Y), NEW, NEW_Y)
    risks, flips = model.predict_proba(NEW)[:, 0], noise.rows["flip_probability"]

    assert (noise.rows["prediction"] == model.predict(NEW)).all()
    assert noise.score == model.score(NEW, NEW_Y)
    assert risks[flips > 0.4] == pytest.approx(0.13, abs=0.03)
    assert model.oob_score_ == ((model.oob_decision_function_[:, 0] >= 0.13) == (Y == "bad")).mean()
    never = small("RandomForestClassifier", threshold=0.0, pos_label="bad", n_estimators=3)
    methods = {"plain": small("RandomForestClassifier", n_estimators=3), "never": never}
    means = sf.audit(methods, X, Y, n_seeds=2, cv=2).summary["mean"].to_numpy()
    assert means[0] > 0.8
    assert means[1] == pytest.approx((Y == "bad").mean())


def test_auto_grows_for_the_threshold():
    plain = sf.SteadyForestClassifier(tolerance=0.02, random_state=0).fit(X, Y)
    strict = sf.SteadyForestClassifier(tolerance=0.02, random_state=0, threshold=0.05)
    strict.set_params(pos_label="bad").fit(X, Y)

    assert sf.seed_noise(strict).churn <= 0.021
    assert strict.n_estimators_ > plain.n_estimators_


@pytest.mark.parametrize("label", ["bad", "good"])
def test_onnx_decides_as_the_model(label):
    runtime = pytest.importorskip("onnxruntime")
    model = small("RandomForestClassifier", threshold=0.3, pos_label=label).fit(X, Y)
    session = runtime.InferenceSession(sf.to_onnx(model).SerializeToString())

    assert (session.run(["label"], {"X": NEW.to_numpy()})[0] == model.predict(NEW)).all()
    assert json.loads(session.get_modelmeta().custom_metadata_map["pos_label"]) == label
    assert (sf.to_sklearn(model).predict(NEW) == model.predict(NEW)).all()


def test_a_constraint_is_on_the_positive_class_which_is_named():
    up = {"monotonic_cst": {"debt": 1}}
    with pytest.raises(ValueError, match="pos_label"):
        small("RandomForestClassifier", **up).fit(X, Y)
    model = small("RandomForestClassifier", pos_label="bad", **up).fit(X, Y)
    ramp = NEW.iloc[[0] * 50].assign(debt=np.linspace(-3, 3, 50))

    assert (np.diff(model.predict_proba(ramp)[:, 0]) >= -1e-12).all()
    assert roc_auc_score(NEW_Y == "bad", model.predict_proba(NEW)[:, 0]) > 0.75


@pytest.mark.parametrize(
    ("parameters", "y", "said"),
    [
        ({"threshold": 5}, Y, "from 0 to 1"),
        ({"pos_label": "Bad"}, Y, "must be 'bad' or 'good'"),
        ({"threshold": 0.1}, np.arange(500) % 3, "two classes"),
    ],
)
def test_a_decision_that_cannot_hold_is_refused(parameters, y, said):
    with pytest.raises(ValueError, match=said):
        small("RandomForestClassifier", **parameters).fit(X, y)


def test_the_commands_keep_the_decision_and_name_the_class(cli):
    X.assign(status=Y).to_csv("loans.csv", index=False)
    for flags in ("--monotonic debt=up", "--threshold 0.1"):
        assert "--positive" in cli(f"fit loans.csv {flags}", 2).err
    cli("fit loans.csv --trees 20 --positive BAD --threshold 0.1 --model m")

    for flags, label, threshold in [
        ("", "bad", 0.1),
        ("--threshold 0.3", "bad", 0.3),
        ("--positive good --threshold 0.8 --seed-noise", "good", 0.8),
    ]:
        printed = cli(f"predict m loans.csv --probabilities {flags}")
        rows = pd.read_csv(io.StringIO(printed.out))
        assert ((rows["prediction"] == label) == (rows[f"probability_{label}"] >= threshold)).all()
        assert f"'{label}' when its probability is at least {threshold}" in printed.err
    assert "--threshold too" in cli("predict m loans.csv --positive good", 2).err
