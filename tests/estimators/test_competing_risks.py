"""Competing risks, late entry and calibration, where the truth is known."""

import json

import numpy as np
import pandas as pd
import pytest

import steadyforest as sf


def cohort(n, seed=0, late=False, signal=1):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 3)), columns=list("abc"))
    rates = np.exp([0.8 * signal * X["a"] - 1.2, 0.6 * signal * X["b"] - 0.8])
    ends = np.vstack([rng.uniform(1, 6, n), rng.exponential(1 / rates)])
    y = pd.DataFrame({"event": ends.argmin(axis=0), "time": ends.min(axis=0).round(2) + 0.01})
    if late:
        y = y.assign(entry=rng.uniform(-0.3, 2, n).clip(0).round(2)).query("entry < time")
    return X.loc[y.index], y, rates


def aalen_johansen(y, cause, end):
    alive, risk, entry = 1, 0, y.get("entry", -1)
    for t in np.unique(y["time"][y["time"] <= end]):
        at_risk, ending = ((entry < t) & (y["time"] >= t)).sum(), y["event"][y["time"] == t]
        risk += alive * (ending == cause).sum() / at_risk
        alive *= 1 - (ending > 0).sum() / at_risk
    return risk


@pytest.mark.parametrize("late", [False, True])
def test_incidences_are_near_the_truth_and_add_up(late, tmp_path):
    (X, y, _), (new, _, rates) = cohort(2500 + 2500 * late, late=late), cohort(500, 1)
    model = sf.SurvivalForest(40, random_state=0).fit(X, y)
    first, second = (model.predict_cumulative_incidence(new, [1, 2], k) for k in model.causes_)
    alive = np.exp(-np.outer(rates.sum(axis=0), [1, 2]))
    truth = (rates[0] / rates.sum(axis=0))[:, None] * (1 - alive)

    np.testing.assert_allclose(first + second + model.predict_survival_function(new, [1, 2]), 1)
    assert np.sqrt(np.square(first - truth).mean()) < 0.07
    assert (1 - first - second).mean(axis=0) == pytest.approx(alive.mean(axis=0), abs=0.03)
    scores, risk = sf.evaluate(model, time=2).metrics, aalen_johansen(y, 1, 2)
    assert first[:, 1].mean() == pytest.approx(risk, abs=0.03)
    assert scores.loc["brier_score", "baseline"] == pytest.approx(risk * (1 - risk))
    assert scores.loc["calibration_slope", "low"] < 1 < scores.loc["calibration_slope", "high"]
    sf.save(model, tmp_path / "m")
    assert (sf.load(tmp_path / "m").predict_cumulative_incidence(new, [1, 2]) == first).all()


def test_pure_noise_gets_nearly_one_risk_for_all():
    X, y, _ = cohort(800, signal=0)
    model = sf.SurvivalForest(40, random_state=0).fit(X, y)
    assert model.predict_cumulative_incidence(cohort(300, 1)[0], 2).std() < 0.03


def test_concordance_counts_only_rows_that_had_entered():
    X, y, _ = cohort(200, late=True)
    model = sf.SurvivalForest(3, random_state=0).fit(X, y)
    risk, (event, time, entry) = model.predict(X), y.to_numpy().T
    later = (time[:, None] < time) | ((time[:, None] == time) & (event != 1))
    pairs = (event == 1)[:, None] & later & (entry < time[:, None])
    credit = (risk[:, None] > risk) + (risk[:, None] == risk) / 2
    assert model.score(X, y) == pytest.approx(credit[pairs].mean())


def test_what_cannot_be_learned_is_refused_or_told():
    X, y, _ = cohort(100)
    for outcomes, said in [
        (y.assign(entry=y["time"] + 1), "enter after"),
        (y.assign(event=np.append([3, 3], y["event"][2:])), "cause 3 has 2"),
        (y.assign(event=1 + y.index % 2), "no 0"),
    ]:
        with pytest.raises(ValueError, match=said):
            sf.SurvivalForest(2).fit(X, outcomes)
    model = sf.SurvivalForest(2).fit(X, y)
    with pytest.warns(UserWarning, match="followed beyond"):
        model.predict_cumulative_incidence(X, 20)
    with pytest.raises(ValueError, match="one of 1, 2"):
        model.predict_cumulative_incidence(X, 1, cause=3)


def test_a_file_of_named_causes_and_entries(cli):
    X, y, _ = cohort(400, late=True)
    status = np.array(["Censored", "relapse", "death"])[y["event"]]
    X.assign(status=status, exit=y["time"], joined=y["entry"]).to_csv("t.csv", index=False)
    flags = "--event status=relapse --at 2 --json"
    fitted = json.loads(cli(f"fit t.csv --time exit --entry joined --model m {flags}").out)
    again = json.loads(cli(f"evaluate m t.csv {flags}").out)

    assert fitted["risks"] == again["risks"]
    assert fitted["risks"]["event"] == "cause relapse by 2"
    assert '"incidence_relapse_1","incidence_death_1"' in cli("predict m t.csv --times 1").out
