import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import steadyforest as sf

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def risks(n, seed, n_copies=1):
    """Rows of one group share their luck, and nearly their columns."""
    rng, groups = np.random.default_rng(seed), np.repeat(np.arange(n), n_copies)
    X, luck = rng.normal(size=(n, 3))[groups], rng.logistic(size=n)[groups]
    X += rng.normal(size=X.shape) * 0.2
    return X, (1.5 * X[:, 0] + luck > 2).astype(int), groups


def forest(n_trees=40, **parameters):
    return sf.RandomForestClassifier(
        n_trees, **{"min_samples_leaf": 8, "random_state": 0} | parameters
    )


def flagged(y_true, y_pred):
    return y_pred.mean()


def test_scores_are_of_the_models_own_predictions():
    (X, y, _), (X_new, y_new, _) = risks(600, 0), risks(600, 1)
    model = forest(threshold=0.2, oob_score=True).fit(X, y)
    own, new = sf.evaluate(model), sf.evaluate(model, X_new, y_new, metric=flagged)
    labels, values = model.predict(X_new), new.metrics["value"]

    assert (own.out_of_bag, new.out_of_bag) == (True, False)
    assert own.metrics.loc["accuracy", "value"] == model.oob_score_
    assert values["recall"] == metrics.recall_score(y_new, labels)
    assert values["flagged"] == labels.mean()
    assert new.churn == sf.seed_noise(model, X_new).churn
    assert new.metrics.eval("low <= value <= high").all()
    assert new.metrics.loc["roc_auc", "baseline"] == 0.5
    assert new.metrics.loc["accuracy", "baseline"] == pytest.approx(1 - y_new.mean())
    assert "predicts 1 when its probability is at least 0.2" in repr(new)
    other = sf.evaluate(model.set_params(threshold=0.3), X_new, y_new)
    assert new.thresholds.loc[0.3].tolist() == pytest.approx(
        [
            model.predict(X_new).mean(),
            *other.metrics.loc[["recall", "precision"], "value"],
            model.predict(X_new)[y_new == 0].mean(),
            other.churn,
        ]
    )


def test_seed_sds_are_those_of_refits():
    (X, y, _), (X_new, y_new, _) = risks(500, 0), risks(1000, 1)
    models = [forest(random_state=seed).fit(X, y) for seed in range(40)]
    shares = [model.predict_proba(X_new)[:, 1] for model in models]
    said = sum(sf.evaluate(m, X_new, y_new).metrics["seed_sd"] for m in models[:3]) / 3

    for name, score in {
        "roc_auc": metrics.roc_auc_score,
        "brier_score": metrics.brier_score_loss,
    }.items():
        assert said[name] == pytest.approx(np.std([score(y_new, p) for p in shares]), rel=0.4)


def test_segments_are_scored_as_if_alone(mixed):
    X, amount, _ = mixed
    model = sf.RandomForestRegressor(30, random_state=0).fit(X[:150], amount[:150])
    X, amount = X[150:], amount[150:]
    found, red = sf.evaluate(model, X, amount, by="colour"), X["colour"] == "red"

    assert list(found.segments.index) == ["blue", "green", "red", "(missing)"]
    assert found.segments["rows"].sum() == 150
    assert found.segments.loc["red", "observed"] == pytest.approx(amount[red].mean())
    alone = sf.evaluate(model, X[red], amount[red]).metrics
    pd.testing.assert_frame_equal(found.metrics.loc["red"], alone, rtol=1e-4)
    assert sf.evaluate(model, by="size").segments["rows"].between(36, 39).all()
    assert sf.evaluate(model, by="day").segments.index[0].startswith("2024-01-1")
    with pytest.raises(ValueError, match="each of the 150 rows"):
        sf.evaluate(model, by=[1, 2])


def test_every_kind_of_forest_and_a_pipeline_can_be_evaluated():
    X, y, _ = risks(200, 0)
    times = pd.DataFrame({"event": y == 0, "time": np.exp(X[:, 0] + np.arange(200) % 3)})
    for model, target, first in [
        (sf.SteadyForestClassifier(30), y + (X[:, 1] > 0), "accuracy"),
        (sf.SARFClassifier(), np.column_stack([y, 1 - y]), "accuracy"),
        (sf.QuantileForestRegressor(30), (X[:, 0] + y * 5) * 1e200, "r2"),
        (sf.SurvivalForest(30), times, "concordance"),
    ]:
        table = sf.evaluate(model.set_params(random_state=0).fit(X, target)).metrics
        assert table.index[0] == first
        assert np.isfinite(table[["value", "seed_sd", "low", "high"]]).all(axis=None)
    X_new, y_new, _ = risks(200, 1)
    for model in (make_pipeline(StandardScaler(), forest()), sf.DecisionTreeClassifier()):
        table = sf.evaluate(model.fit(X, y), X_new, y_new).metrics
        assert table.loc["accuracy", "value"] == model.score(X_new, y_new)


def test_what_the_rows_cannot_show_is_left_open():
    X, y, _ = risks(300, 0)
    model, easy = forest().fit(X, y), np.random.default_rng(1).normal(-4, 0.1, size=(20, 3))
    table = sf.evaluate(model, easy, np.zeros(20, int)).metrics

    assert table.loc[["roc_auc", "recall", "precision"], "value"].isna().all()
    assert table.loc["accuracy", ["value", "low"]].tolist() == pytest.approx([1, 0.82], abs=0.01)
    with pytest.warns(UserWarning, match="5 rows are of a class that the model has not seen"):
        table = sf.evaluate(model, easy, np.repeat([0, 7], [15, 5])).metrics
    assert table.loc["accuracy", "value"] == 0.75


def test_groups_give_the_score_on_new_groups_with_a_wider_interval(tmp_path):
    (X, y, groups), (X_new, y_new, new_groups) = risks(400, 0, 6), risks(2000, 1, 2)
    model = forest(min_samples_leaf=1).fit(X, y, groups=groups)
    sf.save(model, tmp_path / "m")
    own = sf.evaluate(sf.load(tmp_path / "m"), X, y).metrics.loc["accuracy"]
    new = sf.evaluate(model, X_new, y_new, groups=new_groups).metrics.loc["accuracy"]

    assert own["low"] < new["value"] < own["high"]
    assert own["sampling_se"] > 1.6 * np.sqrt(own["value"] * (1 - own["value"]) / len(y))
    assert sf.seed_noise(model).sampling_se == own["sampling_se"]
    with pytest.raises(ValueError, match="fitted without these groups"):
        sf.evaluate(forest().fit(X, y, groups=False), groups=groups)
