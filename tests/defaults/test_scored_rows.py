"""A score knows which rows it is on: training rows, later rows, or rows that a step has seen."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from defaults.truths import plain, score, walk
from sklearn.feature_selection import SelectKBest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import steadyforest as sf

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("form", ["dates", "shuffled", "irregular", "counter"])
def test_a_random_walk_is_scored_on_later_days(seed, form):
    (X, y), rng = walk(seed=seed), np.random.default_rng(seed)
    if form == "irregular":
        X["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(
            rng.exponential(1, len(X)).cumsum(), "D"
        )
    if form == "counter":
        X["day"] = np.arange(len(X))
    rows = np.arange(len(X)) if form in ("dates", "counter") else rng.permutation(len(X))
    found = sf.evaluate(sf.SteadyForestRegressor(40, random_state=0).fit(X.iloc[rows], y[rows]))

    assert found.metrics.loc["r2", "value"] < 0.05
    assert found.interpolation.metrics.loc["r2", "value"] > 0.8
    assert (found.n_rows, found.out_of_bag) == (120, False)


@pytest.mark.parametrize("slope", [0, 2])
def test_a_date_of_birth_leaves_the_score_out_of_bag(slope):
    rng = np.random.default_rng(0)
    days = rng.integers(20_000, size=1500)
    X = pd.DataFrame(
        {
            "born": pd.Timestamp("1950-01-01") + pd.to_timedelta(days, "D"),
            "c": rng.normal(size=1500),
        }
    )
    y = slope * days / days.std() + X["c"] + rng.normal(size=1500)
    assert sf.evaluate(sf.SteadyForestRegressor(30).fit(X, y)).interpolation is None


def test_each_shops_own_walk_is_found():
    shops = [walk(150, seed) for seed in range(8)]
    X = pd.concat([X.assign(shop=f"s{k}") for k, (X, _) in enumerate(shops)], ignore_index=True)
    model = sf.SteadyForestRegressor(30).fit(X, np.concatenate([y for _, y in shops]))
    assert sf.evaluate(model).later == "'day' after 2020-04-29"


def test_the_commands_and_the_report_lead_with_later_rows(cli):
    X, y = walk()
    X.assign(y=y).to_csv("t.csv", index=False)
    said = cli("fit t.csv --trees 40 --model m.sf --report r.html").out
    facts = json.loads(cli("evaluate m.sf t.csv --json").out)

    assert "R² on later rows" in said
    assert facts["score"] < 0 < 0.9 < facts["interpolation"]["score"]
    assert "but that is no forecast" in Path("r.html").read_text()


@pytest.mark.parametrize("kind", [sf.RandomForestClassifier, sf.SteadyForestClassifier])
def test_training_rows_in_any_order_or_company_never_flatter(kind, tmp_path):
    (X, y), (new, truth) = plain(600), plain(150, 1)
    model, order = kind(60, random_state=0).fit(X, y), np.argsort(y, kind="stable")
    sf.save(model, tmp_path / "m.sf")
    saved, mixed = sf.load(tmp_path / "m.sf"), (pd.concat([X, new]), np.append(y, truth))
    by_sign = sf.evaluate(saved, X.iloc[order], y[order], by=(X["c1"] > 0).iloc[order])

    assert by_sign.metrics["value"].tolist() == pytest.approx(
        sf.evaluate(model, by=X["c1"] > 0).metrics["value"].tolist()
    )
    assert score(saved, "accuracy", *mixed) == pytest.approx(model.score(new, truth))
    assert score(model, "accuracy", X[:300], y[:300]) < 0.75
    noise = sf.seed_noise(saved, X.iloc[order], y[order])
    pd.testing.assert_frame_equal(noise.rows.sort_index(), sf.seed_noise(model).rows)
    with pytest.raises(ValueError, match="These are training rows"):
        sf.evaluate(saved, X[:300], y[:300])


def test_a_pipeline_that_selected_by_the_target_gets_no_out_of_bag_score():
    rng = np.random.default_rng(0)
    X, y, forest = rng.normal(size=(200, 500)), np.arange(200) % 2, sf.RandomForestClassifier(20)
    pipeline = make_pipeline(SelectKBest(), forest).fit(X[:100], y[:100])
    for rows in ((), (X[:100], y[:100]), (X[99::-1], y[99::-1])):
        with pytest.raises(ValueError, match="SelectKBest"):
            sf.evaluate(pipeline, *rows)
    assert not sf.evaluate(pipeline, X[100:190], y[100:190]).out_of_bag
    assert sf.evaluate(make_pipeline(StandardScaler(), forest).fit(X, y)).out_of_bag
