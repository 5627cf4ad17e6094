"""Risks whose truth is known."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.datasets import load_digits

import steadyforest as sf

KINDS = [sf.SteadyForestClassifier, sf.ObliqueForestClassifier, sf.BoostedForestClassifier]


def rare_outcome(n_rows, seed):
    """Return rows, outcomes of which 3.5% are positive, and the true risks."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 6))).add_prefix("x")
    risks = expit(-3.85 + X.iloc[:, :4] @ [0.8, -0.5, 0.5, 0.3]).to_numpy()
    return X, rng.random(n_rows) < risks, risks


NEW, _, NEW_RISKS = rare_outcome(20_000, 99)


@pytest.mark.parametrize(
    ("kind", "n_rows"), [(KINDS[0], 3000), (KINDS[0], 20_000), (KINDS[1], 3000)]
)
def test_one_strong_risk_factor_gets_its_observed_shares(kind, n_rows):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(2, size=2 * n_rows), rng.normal(size=(2 * n_rows, 3))])
    (X, new), y = np.split(X, 2), rng.random(n_rows) < 0.1 + 0.8 * X[:n_rows, 0]
    risks = kind(50, random_state=0).fit(X, y).predict_proba(new)[:, 1]
    for factor in (0, 1):
        assert risks[new[:, 0] == factor].mean() == pytest.approx(
            y[X[:, 0] == factor].mean(), abs=0.02
        )


def test_one_row_less_or_another_name_does_about_what_a_seed_does():
    X, y, _ = rare_outcome(5000, 0)

    def share_at_high_risk(X, y, new=NEW, seed=0):
        model = sf.SteadyForestClassifier(100, random_state=seed).fit(X, y)
        return (model.predict_proba(new)[:, 1] > 0.2).mean()

    by_seed = [share_at_high_risk(X, y, seed=seed) for seed in range(4)]
    edited = [share_at_high_risk(X.drop(row), np.delete(y, row)) for row in range(2)]
    for name in ("x2", "x3"):
        renamed, new = (table.rename(columns={name: "z"}) for table in (X, NEW))
        edited.append(share_at_high_risk(renamed, y, new))
    assert 0 < np.ptp(edited) < 1.5 * np.ptp(by_seed) < 0.004


def test_a_rare_outcomes_risks_keep_their_spread():
    X, y, _ = rare_outcome(8000, 1)
    risks = sf.SteadyForestClassifier(50, random_state=0).fit(X, y).predict_proba(NEW)[:, 1]
    for part in np.array_split(np.argsort(risks), 4):
        assert risks[part].mean() == pytest.approx(NEW_RISKS[part].mean(), rel=0.25, abs=0.002)
    top = risks > np.quantile(risks, 0.95)
    assert risks[top].mean() == pytest.approx(NEW_RISKS[top].mean(), rel=0.25)


@pytest.mark.parametrize("kind", KINDS)
def test_case_control_weights_give_the_true_rate(kind):
    X, y, _ = rare_outcome(6000, 2)
    kept = y | (np.arange(6000) % 10 == 0)
    steady, classical = (
        one(100, random_state=0).fit(X[kept], y[kept], np.where(y, 1, 10)[kept]).predict_proba(NEW)
        for one in (kind, sf.RandomForestClassifier)
    )
    assert steady[:, 1].mean() == pytest.approx(y.mean(), abs=0.006)
    assert steady[:, 1].mean() < classical[:, 1].mean()


def test_choosing_for_many_classes_takes_little_more_room_than_the_trees():
    rng, labels = np.random.default_rng(0), np.arange(1600) % 400
    X = rng.normal(size=(400, 4))[labels] + rng.normal(0, 0.1, (1600, 4))

    tracemalloc.start()
    sf.SteadyForestClassifier(4, random_state=0).fit(X, labels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 120e6  # All rows' votes for all classes and candidates would take 140 MB.


@pytest.mark.parametrize("threshold", [None, 0.2])
def test_calibration_lowers_the_brier_score_and_its_seed_noise_is_forecast(threshold):
    X, digits = load_digits(return_X_y=True)
    y = digits if threshold is None else digits % 3 == 0
    chosen = {"mixture": {"random_few": 1}, "strength": 3, "sharpness": 0, "threshold": threshold}
    chosen |= {"pos_label": True} if threshold else {}
    plain, *models = (
        sf.SteadyForestClassifier(100, calibrate=seed > 0, random_state=seed, **chosen).fit(
            X[:900:2], y[:900:2]
        )
        for seed in range(9)
    )
    shares = np.array([model.predict_proba(X[900:]) for model in (plain, *models)])
    briers = np.square(shares - (y[900:, None] == plain.classes_)).sum(axis=2).mean(axis=1)
    assert briers[1:].mean() < 0.9 * briers[0]

    labels = np.array([model.predict(X[900:]) for model in models])
    noise = sf.seed_noise(models[0], X[900:])
    assert (noise.rows["prediction"] == labels[0]).all()
    assert noise.churn == pytest.approx((labels[1:] != labels[:-1]).mean(), rel=0.3)
    own = shares[1:, np.arange(len(labels[0])), np.searchsorted(plain.classes_, labels[0])]
    said, seen = np.square(noise.rows["seed_se"]).mean(), own.var(axis=0, ddof=1).mean()
    assert np.sqrt(said / seen) == pytest.approx(1, abs=0.25)


def test_calibration_undoes_shrunken_values():
    X = np.random.default_rng(0).uniform(size=(1500, 2))
    y = 1e6 + X.sum(axis=1)
    plain, calibrated = (
        sf.SteadyForestRegressor(30, strength=400, sharpness=0, calibrate=it, random_state=0)
        .fit(X[:500], y[:500])
        .predict(X[500:])
        for it in (False, True)
    )
    assert np.polyfit(plain - 1e6, y[500:], 1)[0] > 1.5
    assert np.polyfit(calibrated - 1e6, y[500:], 1)[0] == pytest.approx(1, abs=0.08)
