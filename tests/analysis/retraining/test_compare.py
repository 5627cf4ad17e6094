from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import ensemble
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import steadyforest as sf

RNG = np.random.default_rng(0)
ALL = RNG.normal(size=(3600, 4))
AMOUNTS = ALL[:, 0] + ALL[:, 1] + 0.7 * RNG.normal(size=3600)
LABELS = np.where(AMOUNTS > 0, "yes", "no")
X, y, TEST, TRUTH = ALL[:600], LABELS[:600], ALL[600:], LABELS[600:]


def forest(seed, n=600, **more):
    return sf.RandomForestClassifier(60, random_state=seed, **more).fit(X[:n], y[:n])


def test_counts_and_scores_are_those_of_the_predictions():
    old, new = forest(0, 100, threshold=0.3), forest(1)
    found = sf.compare(old, new, TEST, TRUTH)
    a, b = old.predict(TEST), new.predict(TEST)
    gains = (b == TRUTH) * 1.0 - (a == TRUTH)

    assert found.churn == np.mean(a != b)
    assert found.flows.loc["yes", "no"] == np.sum((a == "yes") & (b == "no"))
    assert (found.right_to_wrong, found.wrong_to_right) == ((gains < 0).sum(), (gains > 0).sum())
    interval = found.metrics.loc["accuracy", ["low", "high"]]
    np.testing.assert_allclose(interval, stats.ttest_1samp(gains, 0).confidence_interval())
    aucs = [roc_auc_score(TRUTH, it.predict_proba(TEST)[:, 1]) for it in (old, new)]
    np.testing.assert_allclose(found.metrics.loc["roc_auc", ["old", "new"]], aucs)
    assert found.rows["moved"].any()
    assert found.rows["changed"][found.rows["moved"]].all()


def test_other_seeds_give_the_seed_share_and_move_no_row():
    models = [forest(seed) for seed in range(6)]
    real = np.mean([np.mean(a != b) for a, b in combinations([m.predict(TEST) for m in models], 2)])
    found = sf.compare(*models[:2], TEST)
    assert found.seed_churn == pytest.approx(real, rel=0.15)
    assert found.rows["moved"].sum() <= 2


def test_numbers_from_scikit_learn_in_a_pipeline_and_of_another_size():
    theirs = ensemble.RandomForestRegressor(20, random_state=0)
    old = make_pipeline(StandardScaler(), theirs).fit(X, AMOUNTS[:600])
    new = sf.RandomForestRegressor(80, max_features=1.0, random_state=1).fit(X, AMOUNTS[:600])
    found = sf.compare(old, new, TEST, AMOUNTS[600:])
    change = np.sqrt(np.mean((old.predict(TEST) - new.predict(TEST)) ** 2)) / AMOUNTS[600:].std()
    assert found.churn == pytest.approx(change)
    assert found.seed_churn == pytest.approx(change, rel=0.15)
    assert found.metrics.loc["r2", "new"] == pytest.approx(new.score(TEST, AMOUNTS[600:]))


def test_trees_that_are_shared_add_no_seed_noise():
    old = forest(0)
    same, new = sf.compare(old, old, TEST), sf.update(old, X, y, 0.02)
    assert (same.churn, same.seed_churn) == (0, 0)
    found = sf.compare(old, new, TEST)
    assert found.seed_churn == pytest.approx(found.churn, rel=0.35)


def test_models_may_differ_in_classes_and_columns():
    frame = pd.DataFrame(ALL, np.arange(3600) + 7, list("abcd"))
    labels = np.where(AMOUNTS > 2, "loud", LABELS)
    old = sf.RandomForestClassifier(30, threshold=0.3).fit(frame[["b", "a"]][:600], y)
    new = sf.DecisionTreeClassifier().fit(frame[:600], labels[:600])
    found = sf.compare(old, new, frame[600:], labels[600:])
    scores = [
        model.score(frame[600:][model.feature_names_in_], labels[600:]) for model in (old, new)
    ]
    np.testing.assert_allclose(found.metrics.loc["accuracy", ["old", "new"]], scores)
    assert np.isnan(found.seed_churn)
    assert found.rows.index[0] == 607


def test_training_rows_are_not_scored():
    old, new = forest(0, 300), forest(1)
    with pytest.warns(UserWarning, match="600 of these 1,000 rows"):
        found = sf.compare(old, new, ALL[:1000], LABELS[:1000])
    assert found.metrics.loc["accuracy", "new"] == pytest.approx(new.score(TEST[:400], TRUTH[:400]))


def test_survival_forests_are_compared_by_concordance():
    outcomes = pd.DataFrame({"event": ALL[:, 3] < 1, "time": np.exp(AMOUNTS)})
    old, new = (sf.SurvivalForest(20, random_state=0).fit(X[:n], outcomes[:n]) for n in (20, 300))
    [(_, row)] = sf.compare(old, new, TEST[:200], outcomes[600:800]).metrics.iterrows()
    assert row["new"] == pytest.approx(new.score(TEST[:200], outcomes[600:800]))
    assert row["low"] < row["change"] < row["high"]


def test_models_of_different_targets_are_refused():
    for other, said in (
        (sf.RandomForestRegressor(3).fit(X, AMOUNTS[:600]), "the new one for regression"),
        (sf.RandomForestClassifier(3).fit(X, y == "yes"), "same labels"),
        (ensemble.GradientBoostingClassifier(), "compare takes"),
    ):
        with pytest.raises(ValueError, match=said):
            sf.compare(forest(0, 50), other, TEST)
