"""Effects, imputation, interactions and novelty, where the truth is known."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import steadyforest as sf


def study(n=1000, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 3)), columns=["age", "dose", "noise"])
    X["sex"] = rng.choice(["f", "m"], n)
    treated = rng.logistic(size=n) < 0.8 * X["age"]
    return X, 2 * X["age"] + treated * 2.0 * (X["sex"] == "m") + rng.normal(size=n), treated


def test_a_confounded_effect_is_found_by_segment_and_by_row():
    X, y, treated = study()
    found = sf.effect(X.assign(drug=treated), y, "drug", by="sex", n_estimators=150)
    assert found.low < 1 < found.high < found.unadjusted
    assert found.on_treated["low"] < 1 < found.on_treated["high"]
    assert found.segments["estimate"][["f", "m"]].tolist() == pytest.approx([0, 2], abs=0.3)
    assert np.sqrt(np.mean(np.square(found.rows["effect"] - 2 * (X["sex"] == "m")))) < 0.3
    assert found.variation_p_value < 0.001
    assert found.balance.loc["age", "before"] > 0.5 > 0.15 > abs(found.balance.loc["age", "after"])

    weights, chance = 1 + 8 * (X["sex"] == "m"), 1 / (1 + np.exp(-0.8 * X["age"]))
    men = sf.effect(X, y, treated, sample_weight=weights, propensity=chance, n_estimators=100)
    assert men.low < 1.8 < men.high


def test_the_seed_sd_of_an_effect_is_that_of_refits():
    X, y, treated = study(300)
    fits = [sf.effect(X, y, treated, random_state=s, n_estimators=100) for s in range(10)]
    seen = np.std([it.estimate for it in fits], ddof=1)
    assert 0.6 < np.mean([it.seed_sd for it in fits]) / seen < 1.7


def test_copies_of_rows_do_not_narrow_the_interval():
    X, y, treated = study(200)
    once = sf.effect(X, y, treated, n_estimators=100)
    with pytest.warns(UserWarning, match="belong together"):
        copies = sf.effect(*(pd.concat([it] * 4) for it in (X, y, treated)), n_estimators=100)
    assert copies.sampling_se > 0.8 * once.sampling_se


def test_without_overlap_an_effect_is_restricted_or_refused():
    X, y, treated = study(600)
    with pytest.warns(UserWarning, match="higher 'dose'"):
        found = sf.effect(X, y, treated | (X["dose"] > 0.5), n_estimators=100)
    assert found.rows["included"].groupby(X["dose"] > 0.5).mean().tolist() == pytest.approx(
        [1, 0], abs=0.2
    )
    for arm, said in [
        (X["dose"] > 0, "most of all 'dose'"),
        (np.ones(600), "two values"),
        (np.arange(600) < 3, "at least 10"),
        (np.where(treated, "a", "b"), "counts as yes"),
    ]:
        with pytest.raises(ValueError, match=said):
            sf.effect(X, y, arm, n_estimators=100)


def test_the_effect_command_keeps_text_as_text(cli):
    X, y, treated = study(300)
    X["sex"] = X["sex"].replace("m", "<b>m")
    X.assign(arm=np.where(treated, "treated", "control"), y=y > 0).to_csv("t.csv", index=False)
    flags = "--target y --treatment ARM --by sex --out rows.csv --report r.html --json"
    found = json.loads(cli(f"effect t.csv {flags}").out)
    assert 0 < found["estimate"] < found["unadjusted"] < 1
    assert len(pd.read_csv("rows.csv")) == found["rows"] == 300
    assert "&lt;b&gt;m" in Path("r.html").read_text()


def test_pooled_slopes_are_unbiased_and_wider_than_one_tables():
    rng, n = np.random.default_rng(0), 2000
    x = rng.normal(size=n)
    y = 0.5 * x + rng.normal(size=n)
    X = pd.DataFrame({"x": np.where(rng.logistic(size=n) < y - 0.5, np.nan, x), "y": y})
    imputer = sf.ForestImputer(2, random_state=0).fit(X)
    tables = imputer.draw(X, 30)
    fits = [np.polyfit(it["x"], y, 1, cov=True) for it in tables]
    errors = [np.sqrt(cov[0, 0]) for _, cov in fits]
    with pytest.warns(UserWarning, match="would make them steady"):
        sf.pool([0.4, 0.6], [0.1, 0.1])
    pooled = sf.pool([line[0] for line, _ in fits], errors).iloc[0]

    assert pooled["low"] < 0.5 < pooled["high"] < np.polyfit(imputer.transform(X)["x"], y, 1)[0]
    assert pooled["sampling_se"] > 1.1 * np.mean(errors)
    assert tables[1].equals(imputer.set_params(n_jobs=2).draw(X, 2)[1])
    assert tables[0].where(X.notna()).equals(X)
    with pytest.raises(ValueError, match="'x' has no values"):
        imputer.draw(X.assign(x=np.nan))


def test_rubins_rules():
    pooled = sf.pool([pd.Series({"a": v}) for v in (1, 2, 3)], [pd.Series({"a": 4.0})] * 3).loc["a"]
    assert pooled[["estimate", "sampling_se"]].tolist() == pytest.approx([2, np.sqrt(16 + 4 / 3)])
    assert pooled["high"] - 2 == pytest.approx(1.967 * pooled["sampling_se"], rel=1e-3)  # 338 df


def test_drawn_tables_keep_their_types(cli, mixed):
    mixed[0].to_csv("t.csv", index=False)
    cli("impute t.csv --draws 3 --trees 2 --out d.csv")
    drawn = pd.read_csv("d.csv")
    assert drawn["draw"].tolist() == np.repeat([1, 2, 3], 300).tolist()
    assert set(drawn["colour"]) == {"red", "green", "blue"}
    assert set(drawn["count"]) == set(range(10))


@pytest.mark.parametrize("planted", [0, 1.5])
def test_only_a_planted_pair_interacts(planted):
    X, _, _ = study(800)
    X["twin"] = X["age"] + X["noise"] / 2
    y = X["age"] ** 2 + X["twin"] + X["dose"] * (1 + planted * (X["sex"] == "m"))
    y += np.random.default_rng(1).normal(size=800) / 2
    found = sf.interactions(sf.SteadyForestRegressor(60, random_state=0).fit(X, y))
    shown = found.loc[found["strength"] > 0, ["first", "second"]].to_numpy().tolist()
    assert shown == [["dose", "sex"]] * bool(planted)


def test_a_date_interacts_through_its_weekday():
    X, noise, _ = study(600)
    X["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(600) * 37 % 300, "D")
    y = 3 * X["dose"] * (X["day"].dt.day_of_week > 4) + noise / 4
    best = sf.interactions(sf.SteadyForestRegressor(40, random_state=0).fit(X, y)).iloc[0]
    assert (best["first"], best["second"], best["strength"] > 0.3) == ("dose", "day", True)


def test_accumulated_effects_follow_a_column_that_has_a_twin():
    X, _, _ = study(1500)
    X = X[["age"]].assign(twin=X["age"] + X["noise"] / 2)
    model = sf.RandomForestRegressor(30, max_features=1.0, random_state=0).fit(X, X.prod(axis=1))
    curve = sf.partial_dependence(model, "age", accumulated=True)["dependence"]
    truth = curve.index.to_numpy() ** 2 / 2
    assert np.std(curve - truth) < 0.2 < np.std(truth)


def test_far_rows_are_outside_and_usual_ones_are_not(tmp_path):
    (X, y, _), new = study(), study(2000, 1)[0]
    sf.save(sf.SteadyForestRegressor(30, random_state=0).fit(X, y), tmp_path / "m")
    model = sf.load(tmp_path / "m")
    assert 0.005 < sf.novelty(model, new)["outside"].mean() < 0.05
    assert (sf.novelty(model, new.assign(age=10.0))["column"] == "age").all()
    far = [sf.novelty(model, new.assign(**{name: 4.0}))["distance"] for name in ("age", "noise")]
    assert far[0].mean() > 2 * far[1].mean()


def test_a_scheduled_job_hears_of_drift_by_its_status(cli):
    X, y, _ = study()
    X.assign(y=y).to_csv("t.csv", index=False)
    new = study(1000, 1)[0]
    new.to_csv("same.csv", index=False)
    new.assign(age=new["age"] + 0.7).to_csv("older.csv", index=False)
    cli("fit t.csv --trees 50 --model m")
    same = json.loads(cli("drift m same.csv --limit 0.1 --json").out)
    older = json.loads(cli("drift m older.csv --limit 0.1 --json", 3).out)

    assert same["predictions"]["psi"] < 0.05 < 0.25 < older["predictions"]["psi"]
    edges = X["age"].quantile([0.02, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.98]).to_numpy()
    a, b = (np.bincount(edges.searchsorted(it)) / 1000 for it in (X["age"], new["age"] + 0.7))
    assert older["drift"][0]["psi"] == pytest.approx((b - a) @ np.log(b / a), rel=0.02)
    assert "above 0.25 in 'age' and in the predictions" in cli("drift m older.csv").out
    assert json.loads(cli("drift m t.csv --limit 0.1 --json").out)["predictions"] is None
    assert '"distance","outside"' in cli("predict m older.csv --novelty").out


def test_an_arm_without_events_proves_no_effect():
    rng = np.random.default_rng(0)
    X, treated = rng.normal(size=(1500, 2)), np.arange(1500) < 45
    outcome = (rng.random(1500) < 0.015) & ~treated  # By chance, half of such arms have none.
    found = sf.effect(X, outcome, treated, propensity=0.03, n_estimators=100)
    assert found.low < 0 < found.high
    assert found.on_treated["low"] < 0 < found.on_treated["high"]


def test_an_effect_is_not_adjusted_for_its_own_outcome():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(200, 2)), columns=["age", "gain"])
    with pytest.raises(ValueError, match="'gain' only restates the outcome"):
        sf.effect(table, table["gain"], rng.random(200) < 0.5, n_estimators=100)


def test_draws_do_not_depend_on_the_unit():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 2)).cumsum(axis=1)
    X[::4, 1] = np.nan
    plain, huge = (
        sf.ForestImputer(random_state=0).fit(it).draw(it, n_draws=2)[0] for it in (X, X * 2.0**900)
    )
    np.testing.assert_allclose(huge / 2.0**900, plain)


def test_a_report_needs_no_column_to_make_segments_of(tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"name": [f"Person {k}" for k in range(200)]})
    y = pd.DataFrame({"event": rng.random(200) < 0.7, "time": rng.exponential(size=200)})
    model = sf.SurvivalForest(20, random_state=0).fit(X, y)
    assert sf.report(model, tmp_path / "report.html").headline.startswith("Do not rely")


def test_the_word_censored_is_no_cause():
    rng = np.random.default_rng(0)
    X, events = rng.normal(size=(200, 2)), rng.choice(["Censored", "death", "relapse"], 200)
    y = pd.DataFrame({"event": events, "time": rng.exponential(size=200)})
    numbered = y.assign(event=y["event"].map({"Censored": 0, "death": 1, "relapse": 2}))
    by_word, by_number = (
        sf.SurvivalForest(20, random_state=0).fit(X, it).predict_cumulative_incidence(X, 1, cause)
        for it, cause in ((y, "relapse"), (numbered, 2))
    )
    np.testing.assert_array_equal(by_word, by_number)
