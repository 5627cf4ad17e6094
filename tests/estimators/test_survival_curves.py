import pickle

import numpy as np
import pandas as pd
import pytest

import steadyforest as sf
from steadyforest.tasks.event_times import FollowUp, integrated_brier_score


def cohort(seed, n=200):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 3))
    times, ends = rng.exponential(np.exp(-X[:, 0])), rng.exponential(2, n)
    y = np.empty(n, [("event", bool), ("time", float)])
    y["event"], y["time"] = times <= ends, np.minimum(times, ends)
    return X, y, times


def test_out_of_bag_curves_pool_the_risk_sets_of_the_trees_that_lack_the_row(monkeypatch):
    monkeypatch.setattr("steadyforest.model.hazards._ROWS_OF_ALL", 1e-12)
    monkeypatch.setattr("steadyforest.model.hazards._ROWS_OF_SHAPE", 1e-12)
    monkeypatch.setattr("steadyforest.training.survival._FEWEST_TO_CALIBRATE", 99)
    X, y, _ = cohort(0, 40)
    model, times = sf.SurvivalForest(20, min_samples_leaf=8, random_state=0).fit(X, y), [0.4, 0.2]
    leaves, bags, expected = model.apply(X), model.estimators_samples_, []
    for row in range(40):
        weights = np.zeros(40)
        for tree, bag in enumerate(bags):
            mates = bag[leaves[bag, tree] == leaves[row, tree]]
            np.add.at(weights, mates, (row not in bag) / len(mates))
        steps = {
            t: 1 - weights @ (y["time"] == t) / (weights @ (y["time"] >= t))
            for t in y["time"][y["event"] & (y["time"] <= 0.4)]
        }
        expected.append([np.prod([step for t, step in steps.items() if t <= end]) for end in times])

    np.testing.assert_allclose(model.oob_survival_function(times), expected, atol=1e-9)
    saved = pickle.loads(pickle.dumps(model))
    np.testing.assert_allclose(saved.oob_survival_function(times, X=X, y=y), expected, atol=1e-9)
    assert model.oob_cumulative_hazard_function().shape == (40, 40)


@pytest.mark.parametrize("tied", [False, True])
def test_the_brier_score_is_what_it_would_be_without_censoring(tied):
    X, y, times = cohort(0, 40_000)
    if tied:
        y["time"], times = np.ceil(2 * y["time"]) / 2, np.ceil(2 * times) / 2
        ends = np.random.default_rng(1).integers(1, 8, len(y)) / 2
        y["event"], y["time"] = times <= ends, np.minimum(times, ends)
    grid = np.array([0.5, 1, 2])
    curves = np.exp(-np.outer(np.exp(X[:, 0]), grid))
    errors = np.square((times[:, None] > grid) - curves).mean(axis=0)
    found = integrated_brier_score(
        FollowUp(-np.inf * np.ones(len(y)), y["time"], y["event"] * 1, np.ones(len(y))),
        curves,
        grid,
    )
    assert found == pytest.approx(np.trapezoid(errors, grid) / 1.5, rel=0.015)


def test_the_out_of_bag_brier_score_is_that_on_new_rows():
    (X, y, _), (new, truth, _) = cohort(0, 1000), cohort(1, 2000)
    model, times = sf.SurvivalForest(50, random_state=0).fit(X, y), np.linspace(0.1, 1.5, 9)
    score = model.integrated_brier_score(times=times)
    assert score == pytest.approx(model.integrated_brier_score(new, truth, times), rel=0.1)
    assert score == model.integrated_brier_score(X, y, times[::-1])
    assert 0.1 < model.integrated_brier_score() < 0.22
    y["event"], y["time"] = y["event"] & (y["time"] < 0.5), np.minimum(y["time"], 0.5)
    assert 0.1 < model.fit(X, y).integrated_brier_score() < 0.22  # A third end with the study.
    with pytest.raises(ValueError, match="Give earlier times"):
        model.integrated_brier_score(times=[0.1, 99])


def test_auto_grows_until_two_seeds_agree_within_the_tolerance():
    (X, y, _), new = cohort(0), cohort(1, 2000)[0]
    models = [sf.SurvivalForest("auto", tolerance=0.05, random_state=s).fit(X, y) for s in range(8)]
    one, risks = models[0], np.array([model.predict(new) for model in models])
    a = risks[0]

    assert one.converged_ and one.n_estimators_ > 100
    assert np.sqrt(risks.var(axis=0, ddof=1).mean()) / a.std() == pytest.approx(0.05, rel=0.15)
    given = sf.SurvivalForest(one.n_estimators_, random_state=0).fit(X, y)
    assert (given.predict(new) == a).all()
    assert (given.predict_survival_function(X) == one.predict_survival_function(X)).all()


def test_each_curve_can_be_called_and_is_otherwise_an_array():
    X, y, _ = cohort(0, 50)
    model, times = sf.SurvivalForest(5, random_state=0).fit(X, y), [0, 0.3, y["time"][0], 99]
    for predict in model.predict_survival_function, model.predict_cumulative_hazard_function:
        curves = pickle.loads(pickle.dumps(predict(X)))
        np.testing.assert_allclose(
            [f(times) for f in curves[:9]], predict(X[:9], times), atol=1e-12
        )
        assert type(1 - curves) is type(curves[:, :3]) is type(curves.mean(axis=0)) is np.ndarray
        assert pd.DataFrame(curves).shape == (50, 50)
        with pytest.raises(TypeError, match="no longer whole curves"):
            curves.T[0:2].view(type(curves))(1)


def test_scikit_survivals_three_scorers_take_the_forest():
    metrics = pytest.importorskip("sksurv.metrics")
    from sklearn.model_selection import GridSearchCV

    (X, y, _), times = cohort(0), np.linspace(0.1, 1, 5)
    y["event"] &= y["time"] < 1.5
    y["time"] = np.minimum(y["time"], 1.5)
    forest, grid = sf.SurvivalForest(20, random_state=0), {"estimator__min_samples_leaf": [10, 90]}
    for scorer in (
        metrics.as_concordance_index_ipcw_scorer(forest, tau=1),
        metrics.as_cumulative_dynamic_auc_scorer(forest, times),
        metrics.as_integrated_brier_score_scorer(forest, times),
    ):
        search = GridSearchCV(scorer, grid, cv=2, error_score="raise").fit(X, y)
        assert search.best_params_ == {"estimator__min_samples_leaf": 10}
    theirs = metrics.integrated_brier_score(
        y, y, forest.fit(X, y).oob_survival_function(times), times
    )
    assert forest.integrated_brier_score(times=times) == pytest.approx(theirs)
