"""Thresholds from costs and from a capacity."""

import json

import numpy as np
import pandas as pd
import pytest

import steadyforest as sf


def loans(n_rows, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 2)), columns=["debt", "noise"])
    risk = 1 / (1 + np.exp(2.5 - 1.5 * X["debt"]))
    return X, rng.random(n_rows) < risk, risk


def cost_of(flagged, y):
    return np.mean(10 * (flagged & ~y) + 90 * (~flagged & y))


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_the_threshold_costs_nearly_the_least_and_its_cost_is_forecast(class_weight):
    (X, y, _), (new, later, risk) = loans(3000, 0), loans(30_000, 1)
    model = sf.SteadyForestClassifier(60, class_weight=class_weight, random_state=0).fit(X, y)
    found = sf.choose_threshold(model, cost_fp=10, cost_fn=90)
    cost = cost_of(model.set_params(threshold=found.threshold).predict(new), later)

    assert (found.threshold == 0.1) == (class_weight is None)
    assert cost < 1.06 * cost_of(risk > 0.1, later)
    assert found.cost_of_nothing == pytest.approx(90 * y.mean())
    assert found.saving_low < 90 * later.mean() - cost < found.saving_high
    labels = np.array([model.set_params(random_state=k).fit(X, y).predict(new) for k in range(5)])
    assert found.churn == pytest.approx(np.mean(labels != np.roll(labels, 1, 0)), rel=0.5)


@pytest.mark.parametrize("capacity", [0.05, 100])
def test_a_capacity_is_filled_and_not_exceeded(capacity):
    (X, y, _), (new, later, _) = loans(1000, 0), loans(2000, 1)
    model = sf.SteadyForestClassifier(30, random_state=0).fit(X, y)
    found = sf.choose_threshold(model, new, later, cost_fp=1, cost_fn=90, capacity=capacity)
    flagged = model.set_params(threshold=found.threshold).predict(new)
    assert 95 <= flagged.sum() <= 100
    line = found.gains.loc[found.flagged]
    assert line["found"] == pytest.approx(flagged[later].mean())
    assert line["precision"] == pytest.approx(later[flagged].mean())


def test_the_command_saves_the_threshold_and_refuses_half_a_cost(cli):
    X, y, _ = loans(600, 0)
    X.assign(status=np.where(y, "bad", "good")).to_csv("loans.csv", index=False)
    fit = "fit loans.csv --trees 20 --cost-fp 10"
    found = json.loads(cli(f"{fit} --cost-fn 30 --positive bad --model m --json").out)
    assert found["threshold"] == found["decision"]["threshold"] == sf.load("m").threshold == 0.25
    assert "of the rows" in cli("evaluate m loans.csv --capacity 0.02").out
    assert "Give both" in cli(f"{fit} --positive bad", 2).err
    assert "--positive" in cli(f"{fit} --cost-fn 30", 2).err
