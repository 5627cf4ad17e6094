"""Simulated tables whose right score is known."""

import numpy as np
import pandas as pd

import steadyforest as sf


def plain(n, seed=0):
    """At best 68% of new rows can be right."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 6))).add_prefix("c")
    return X, (0.64 * X["c0"] + rng.normal(size=n) > 0).astype(int).to_numpy()


def twice(n=500, seed=0):
    X, y = plain(n, seed)
    rows = np.random.default_rng(seed).permutation(2 * n) // 2
    return X.iloc[rows].reset_index(drop=True), y[rows], rows


def panel(n_people=300, seed=0):
    """Visits of people who have three columns and some luck of their own. R² is at best 0.3."""
    rng = np.random.default_rng(seed)
    who = rng.permutation(np.repeat(np.arange(n_people), 1 + rng.poisson(3, n_people)))
    X = pd.DataFrame(rng.normal(size=(n_people, 3)).round(2)[who], columns=["p", "q", "r"])
    X["visit"] = rng.normal(size=len(who))
    return (
        X,
        X["p"].to_numpy() + 1.5 * rng.normal(size=n_people)[who] + rng.normal(0, 0.3, len(X)),
        who,
    )


def walk(n=600, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=n), "other": rng.normal(size=n)})
    return X, rng.normal(size=n).cumsum()


def case_control(n=20_000, seed=0):
    """Return the population, its target, and the rows and weights of a sample."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 4))).add_prefix("c")
    y = X["c0"].to_numpy() + rng.normal(size=n)
    rows = np.flatnonzero((y > 2) | (rng.random(n) < 0.1))
    return X, y, rows, np.where(y[rows] > 2, 1.0, 10.0)


def score(model, metric, *rows, **more):
    return sf.evaluate(model, *rows, **more).metrics.loc[metric, "value"]
