"""Prediction intervals of the steady, oblique and boosted regressors."""

import pickle

import numpy as np
import pandas as pd
import pytest

import steadyforest as sf


def rows(n_rows, seed):
    """The rows whose second column is above 0 are five times as noisy."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 3))
    return X, 2 * X[:, 0] + np.where(X[:, 1] > 0, 2.5, 0.5) * rng.normal(size=n_rows)


def covered(model, X, y, coverage=0.9):
    low, high = model.predict_interval(X, coverage).T
    return np.asarray((low <= y) & (y <= high))


@pytest.mark.parametrize("stem", ["Steady", "Oblique", "Boosted"])
def test_quiet_and_noisy_rows_are_both_covered_and_saving_keeps_that(stem, tmp_path):
    (X, y), (new, truth) = rows(2500, 0), rows(8000, 1)
    model = getattr(sf, f"{stem}ForestRegressor")(30, random_state=0).fit(X, y)
    ends, noisy = model.predict_interval(new), new[:, 1] > 0
    sf.save(model, tmp_path / "m.sf")

    for part in noisy, ~noisy:
        assert 0.87 < covered(model, new, truth)[part].mean() < 0.93
    assert covered(model, new, truth, 0.5).mean() == pytest.approx(0.5, abs=0.04)
    assert np.ptp(ends[noisy], axis=1).mean() > 3 * np.ptp(ends[~noisy], axis=1).mean()
    assert y.min() <= ends.min() < ends.max() <= y.max()
    for copy in sf.load(tmp_path / "m.sf"), pickle.loads(pickle.dumps(model)):
        assert (copy.predict_interval(new) == ends).all()
    table = sf.evaluate(model, new, truth).intervals
    assert table.loc[0.9, "covered"] == pytest.approx(covered(model, new, truth).mean())
    assert table.loc[0.9, "width"] == pytest.approx(np.ptp(ends, axis=1).mean())


def test_copies_of_rows_do_not_narrow_them():
    (X, y), (new, truth) = rows(400, 0), rows(4000, 1)
    with pytest.warns(UserWarning, match="belong together"):
        model = sf.SteadyForestRegressor(30, random_state=0).fit(X.repeat(4, 0), y.repeat(4))
    assert 0.86 < covered(model, new, truth).mean() < 0.94


def test_they_are_for_the_population_that_the_weights_describe():
    rng = np.random.default_rng(0)
    X, is_wild = rng.normal(size=(3000, 2)), np.arange(3000) % 2 == 0
    y, weights = rng.normal(size=3000) * np.where(is_wild, 10, 1), np.where(is_wild, 0.01, 1)
    model = sf.SteadyForestRegressor(30, random_state=0).fit(X, y, weights)
    assert np.ptp(model.predict_interval(X), axis=1).mean() == pytest.approx(3.4, rel=0.1)


def test_neither_order_nor_threads_change_them():
    X, y = rows(500, 0)
    first = sf.SteadyForestRegressor(10, random_state=0).fit(X, y)
    other = sf.SteadyForestRegressor(10, random_state=0, n_jobs=2).fit(X[::-1, ::-1], y[::-1])
    assert (first.predict_interval(X) == other.predict_interval(X[:, ::-1])).all()


def test_future_rows_get_the_width_that_later_rows_needed():
    X = pd.DataFrame({"day": pd.date_range("2020", periods=660)})
    future, widths = [], []
    for seed in range(5):
        y = np.random.default_rng(seed).normal(size=660).cumsum()
        model = sf.SteadyForestRegressor(20, random_state=0).fit(X[:600], y[:600])
        future.append(covered(model, X[600:], y[600:]).mean())
        widths.append(
            [np.ptp(model.predict_interval(it), axis=1).mean() for it in (X[:600], X[600:])]
        )
    within, after = np.mean(widths, axis=0)
    assert np.mean(future) > 0.8
    assert after > 2 * within


def test_what_cannot_be_calibrated_is_refused():
    X, y = rows(30, 0)
    model = sf.SteadyForestRegressor(30, random_state=0).fit(X, y)
    with pytest.raises(ValueError, match=r"Ask for at most 0\.9"):
        model.predict_interval(X, 0.99)
    with pytest.raises(ValueError, match="without exposure"):
        model.predict_interval(X, exposure=2)
    with pytest.raises(ValueError, match="no prediction intervals"):
        model.fit(X, np.c_[y, y]).predict_interval(X)
