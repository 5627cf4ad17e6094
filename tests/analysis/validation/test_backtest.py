"""Backtests: which rows each fit sees, and what the simple rules score."""

import json
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import r2_score

import steadyforest as sf


@pytest.fixture
def shops():
    """Two shops' sales on 200 days, in no order."""
    rng, days = np.random.default_rng(0), pd.date_range("2024-01-01", periods=200).repeat(2)
    X = pd.DataFrame({"date": days, "shop": ["a", "b"] * 200, "sun": rng.random(400)})
    y = 50 * (X["shop"] == "a") + 20 * (days.weekday > 4) + 30 * X["sun"] + rng.normal(size=400)
    order = rng.permutation(400)
    return X.iloc[order], y.iloc[order].rename("sales")


class Recorder(RegressorMixin, BaseEstimator):
    seen: ClassVar[list] = []

    def fit(self, X, y):
        self.last_ = X["date"].max()
        return self

    def predict(self, X):
        self.seen.append(X["date"].min() - self.last_)
        return np.zeros(len(X))


@pytest.mark.parametrize(("gap", "days"), [(0, 1), (3, 4), ("48h", 3)])
def test_each_fit_ends_a_gap_before_its_period(shops, gap, days):
    Recorder.seen.clear()
    found = sf.backtest(Recorder(), *shops, n_splits=4, gap=gap)
    assert set(Recorder.seen) == {days}
    assert found["rows"].tolist() == [50] * 4
    assert (found["start"].shift(-1) - found["end"]).dropna().eq(pd.Timedelta(days=1)).all()


def test_the_rules_are_each_shops_own_and_the_model_beats_them(shops):
    X, y = shops
    found = sf.backtest(sf.SteadyForestRegressor(20, random_state=0), X, y, "date", 3)
    table, last = X.assign(y=y, weekday=X["date"].dt.weekday), found.iloc[-1]
    past, now = table[table["date"] < last["start"]], table[table["date"] >= last["start"]]
    by_weekday = past.groupby(["shop", "weekday"])["y"].mean()
    latest = past.sort_values("date").groupby("shop")["y"].last()
    predicted = (
        sf.SteadyForestRegressor(20, random_state=0)
        .fit(past[X.columns], past["y"])
        .predict(now[X.columns])
    )

    assert last["score"] == pytest.approx(r2_score(now["y"], predicted))
    assert last["bias"] == pytest.approx((predicted - now["y"]).mean())
    assert last["naive"] == pytest.approx(r2_score(now["y"], latest[now["shop"]]))
    seasonal = now.join(by_weekday.rename("mean"), ["shop", "weekday"])["mean"]
    assert last["baseline"] == last["seasonal"] == pytest.approx(r2_score(now["y"], seasonal))
    assert found["coverage"].mean() > 0.8
    assert found.attrs["has_skill"]


@pytest.mark.filterwarnings("ignore:In period")
@pytest.mark.parametrize("seed", range(3))
def test_a_random_walk_and_pure_noise_show_no_skill(seed):
    steps, X = np.random.default_rng(seed).normal(size=400), pd.DataFrame({"t": np.arange(400.0)})
    for y in steps, steps.cumsum():
        model = sf.RandomForestRegressor(10, keep_features=True, random_state=0)
        assert not sf.backtest(model, X, y, "t").attrs["has_skill"]


def test_a_trend_beyond_the_range_is_named():
    X = pd.DataFrame(
        {"day": pd.date_range("2024", periods=100).astype(str), "x": np.arange(100) % 7}
    )
    with pytest.warns(UserWarning, match="100% of the values lie outside"):
        found = sf.backtest(LinearRegression(), X[["x"]], np.arange(100.0), X["day"], 2)
    assert (found["bias"] < 0).all()


def test_classes_are_scored_by_their_auc(shops):
    X, y = shops
    found = sf.backtest(LogisticRegression(), X[["sun"]], y % 50 > 20, X["date"], 2)
    assert found.attrs["metric"] == "roc_auc"
    assert (found["score"] > 0.7).all()


def test_bad_times_are_refused(shops):
    X, y = shops
    with pytest.raises(ValueError, match="at least 7 different times, but 'date' has 3"):
        sf.backtest(Recorder(), X.assign(date=np.arange(400) % 3), y, "date")
    with pytest.raises(ValueError, match="'date' has nothing at index 9"):
        sf.backtest(Recorder(), X.assign(date=X["date"].mask(X.index == 9)), y)
    with pytest.raises(ValueError, match="shorter gap"):
        sf.backtest(Recorder(), X, y, gap=150)


def test_the_command_prints_and_plots_it(cli, shops):
    pd.concat(shops, axis=1).to_csv("shops.csv", index=False)
    printed = cli("fit shops.csv --trees 12 --backtest 2 --gap 1 --report r.html --json").out
    assert [it["rows"] for it in json.loads(printed)["backtest"]["periods"]] == [100, 100]
    assert "in 2 of 2 periods" in Path("r.html").read_text()
    assert "different times" in cli("fit shops.csv --backtest 300 --time DATE", 2).err
