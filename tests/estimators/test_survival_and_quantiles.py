import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

import steadyforest as sf


def outcomes(times, events):
    return pd.DataFrame({"event": np.array(events, bool), "time": times})


def lifetimes(n, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 4))
    times, ends = rng.exponential(np.exp(-X[:, 0])), rng.exponential(3, n)
    return X, outcomes(np.minimum(times, ends), times <= ends)


def test_ties_and_the_ends_of_a_curve():
    y = outcomes([2, 2, 2, 5, 8], [1, 1, 0, 1, 0])
    model = sf.SurvivalForest(1, bootstrap=False).fit(np.zeros((5, 1)), y)
    times = [0, 1.9, 2, 4, 5, 8, 9]
    assert model.predict_survival_function([[0]], times)[0] == pytest.approx(
        [1, 1, 0.6, 0.6, 0.3, 0.3, 0.3]
    )
    assert model.predict_cumulative_hazard_function([[0]], [1, 2, 9])[0] == pytest.approx(
        [0, 0.4, 0.9]
    )


def test_no_events_are_refused_but_a_leaf_may_have_none():
    X = np.repeat([[0], [1]], 10, axis=0)
    with pytest.raises(ValueError, match="censored"):
        sf.SurvivalForest().fit(X, outcomes(np.arange(20), [0] * 20))
    model = sf.SurvivalForest(1, bootstrap=False).fit(X, outcomes(np.arange(20), X[:, 0] == 0))
    with_events, without = model.predict_survival_function([[0], [1]], 9)
    assert with_events < 0.3 < 0.95 < without < 1


def test_a_survival_model_grows_in_step_with_its_rows(tmp_path):
    for n in (500, 2000):
        sf.save(sf.SurvivalForest(10, random_state=0).fit(*lifetimes(n)), tmp_path / str(n))
    assert (tmp_path / "2000").stat().st_size < 5 * (tmp_path / "500").stat().st_size


@pytest.mark.parametrize("seed", range(5))
def test_the_root_split_has_the_best_log_rank_score(seed):
    X, y = lifetimes(40, seed)
    y["time"] = y["time"].round(1)
    time, event = y["time"].to_numpy(), y["event"].to_numpy()
    rates = {t: (event & (time == t)).sum() / (time >= t).sum() for t in set(time)}
    scores = event - np.array([sum(r for t, r in rates.items() if t <= own) for own in time])
    sides = [X[:, j] <= value for j in range(4) for value in np.sort(X[:, j])[2:-3]]
    best = max(sides, key=lambda left: scores[left].sum() ** 2 / (left.sum() * (~left).sum()))

    model = sf.SurvivalForest(1, max_depth=1, max_features=None, bootstrap=False)
    model.set_params(min_samples_leaf=3).fit(X, y)
    assert ((model.apply(X)[:, 0] == 1) == best).all()


def test_concordance_counts_pairs():
    X, y = lifetimes(80)
    y["time"] = y["time"].round(1)
    model = sf.SurvivalForest(2, max_depth=2, random_state=0).fit(X, y)
    risk, time, event = model.predict(X), y["time"].to_numpy(), y["event"].to_numpy()
    earlier = event[:, None] & ((time[:, None] < time) | ((time[:, None] == time) & ~event))
    credit = (risk[:, None] > risk) + (risk[:, None] == risk) / 2
    assert model.score(X, y) == pytest.approx(credit[earlier].mean())


def test_survival_is_judged_out_of_bag_as_other_tasks_are():
    X, y = lifetimes(600)
    model = sf.SurvivalForest(oob_score=True, random_state=0).fit(X, y.to_records(index=False))
    assert model.oob_score_ == pytest.approx(cross_val_score(model, X, y).mean(), abs=0.02)
    assert sf.seed_noise(model).score == pytest.approx(model.oob_score_)
    assert (clone(model).set_params(n_jobs=3).fit(X, y).predict(X) == model.predict(X)).all()
    found = sf.importance(model)["importance"]
    assert found["x0"] > 10 * found.drop("x0").abs().max()


def spreading(n, seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(size=(n, 3))
    return X, 3 * X[:, 0] + rng.normal(size=n) * (0.2 + X[:, 1])


def test_quantiles_are_those_of_meinshausens_weights():
    X, y = spreading(80, 0)
    model, levels = sf.QuantileForestRegressor(7, random_state=0).fit(X, y), [0.91, 0.13, 0.52]
    leaves = model.apply(X)
    counts = np.array([np.bincount(rows, minlength=80) for rows in model.estimators_samples_]).T
    for row, found in zip(leaves, model.predict(X, levels), strict=True):
        together = counts * (leaves == row)
        weights = (together / together.sum(axis=0)).mean(axis=1)
        assert (found == np.quantile(y, levels, weights=weights, method="inverted_cdf")).all()


@pytest.mark.parametrize("parameters", [{}, {"max_samples": 0.5}])
def test_quantiles_are_finite_and_in_order(parameters):
    X, y = spreading(300, 0)
    X[::5, 0] = np.nan
    found = sf.QuantileForestRegressor(20, **parameters).fit(X, y).predict(X, [0.1, 0.5, 0.9])
    assert np.isfinite(found).all()
    assert (np.diff(found) >= 0).all()


@pytest.mark.parametrize("coverage", [0.5, 0.9, 0.99])
def test_intervals_cover_what_they_promise(coverage):
    model, (X, y) = (
        sf.QuantileForestRegressor(200, random_state=0).fit(*spreading(2000, 0)),
        spreading(4000, 1),
    )
    low, high = model.predict_interval(X, coverage).T
    assert ((low <= y) & (y <= high)).mean() == pytest.approx(
        coverage, abs=0.08 * (1 - coverage) ** 0.5
    )


def test_the_seed_se_of_quantiles_and_curves_matches_refits():
    for kind, data, ask in [
        (
            sf.QuantileForestRegressor,
            spreading(400, 0),
            lambda m, X, **k: m.predict(X, [0.2, 0.8], **k),
        ),
        (
            sf.SurvivalForest,
            lifetimes(400),
            lambda m, X, **k: m.predict_survival_function(X, [0.5], **k),
        ),
    ]:
        models, rows = (
            [kind(random_state=seed).fit(*data) for seed in range(20)],
            data[0][:100] + 0.02,
        )
        seen = np.var([ask(model, rows) for model in models], axis=0, ddof=1).mean()
        said = np.square(ask(models[0], rows, return_seed_se=True)[1]).mean()
        assert said**0.5 == pytest.approx(seen**0.5, rel=0.25)
