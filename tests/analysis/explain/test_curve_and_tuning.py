from functools import partial

import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.datasets import make_classification
from sklearn.metrics import log_loss

import steadyforest as sf

X, y = make_classification(600, 16, n_informative=3, flip_y=0.1, random_state=0)


@pytest.mark.filterwarnings("ignore:.*every tree's bag")
@pytest.mark.parametrize(
    "kind", [sf.RandomForestClassifier, partial(sf.SteadyForestClassifier, calibrate=False)]
)
def test_each_point_of_a_curve_is_the_forest_of_that_size(kind):
    model = kind(40, random_state=0).fit(X[:400], y[:400])
    left_out, test = (
        sf.oob_curve(model),
        sf.oob_curve(model, X[400:], y[400:], metric="neg_log_loss"),
    )
    for size in (1, 7, 40):
        smaller = kind(size, oob_score=True, random_state=0).fit(X[:400], y[:400])
        assert left_out.loc[size, "error"] == pytest.approx(1 - smaller.oob_score_)
        assert test.loc[size, "error"] == pytest.approx(1 - smaller.score(X[400:], y[400:]))
        assert test.loc[size, "score"] == pytest.approx(
            -log_loss(y[400:], smaller.predict_proba(X[400:]))
        )


def test_a_long_curve_is_thinned_and_ends_at_the_whole_forest():
    model = sf.RandomForestRegressor(300, oob_score=True, random_state=0).fit(X, X[:, 0] + y)
    curve = sf.oob_curve(model, n_points=20)
    assert (len(curve), curve.index[0], curve.index[-1]) == (20, 1, 300)
    assert curve["error"].iloc[-1] == pytest.approx(
        np.sqrt(np.mean((model.oob_prediction_ - X[:, 0] - y) ** 2))
    )


def test_tuning_tells_real_gaps_from_seed_noise():
    model = sf.RandomForestClassifier(random_state=0)
    table = sf.tune(model, X, y, min_samples_leaf=[1, 2, 200], n_estimators=[50, 100])
    best = table.attrs["best"]

    assert table["max_features"].max() == 16
    assert not table.query("min_samples_leaf == 200")["within_seed_noise"].any()
    assert table["within_seed_noise"].sum() > 2
    scores = [
        sf.RandomForestClassifier(**best, oob_score=True, random_state=seed).fit(X, y).oob_score_
        for seed in range(25)
    ]
    assert table["score"].iloc[0] == scores[0]
    assert table["seed_sd"].iloc[0] == pytest.approx(np.std(scores, ddof=1), rel=0.5)


@pytest.mark.parametrize("kind", [sf.SteadyForestRegressor, sf.ObliqueForestRegressor])
def test_tuning_tries_the_default_and_so_advises_nothing_worse(kind):
    few, amount = X[:120, :4], X[:120, :4].sum(axis=1)
    table = sf.tune(kind(random_state=0), few, amount, min_samples_leaf=1, n_estimators=40)
    default = kind(40, oob_score=True, random_state=0).fit(few, amount).oob_score_

    assert table.set_index("max_features").loc["auto", "score"] == pytest.approx(default)
    best = kind(**table.attrs["best"], oob_score=True, random_state=0).fit(few, amount)
    assert best.oob_score_ >= default


@pytest.mark.parametrize("given", [["auto"], ["auto", 2], [2]])
def test_auto_can_be_listed_or_left_out_and_is_drawn(given):
    grid = {"max_features": given, "min_samples_leaf": 1, "n_estimators": 40}
    table = sf.tune(sf.SteadyForestClassifier(random_state=0), X[:120], y[:120], **grid)
    ax = sf.plots.tuning(table, ax=Figure().subplots())

    assert set(table["max_features"]) == set(given)
    names = {tick.get_position()[0]: tick.get_text() for tick in ax.get_xticklabels()}
    drawn = {names[place]: score for place, score in ax.containers[0][0].get_xydata()}
    assert drawn == dict(zip(table["max_features"].map(str), table["score"], strict=True))


def test_a_loss_is_not_taken_for_a_score():
    with pytest.raises(ValueError, match="greater is better"):
        sf.tune(sf.RandomForestRegressor(), X, y, metric=lambda a, b: np.abs(a - b).mean())
