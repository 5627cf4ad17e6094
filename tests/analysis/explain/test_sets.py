import numpy as np
import pytest

import steadyforest as sf


def classes(seed, n, shares, apart, n_columns=8):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(n, n_columns)), rng.choice(len(shares), n, p=shares)
    X[np.arange(n), y] += apart
    return X, y


def held(sets, y):
    return sets.to_numpy()[np.arange(len(y)), y]


@pytest.mark.parametrize("kind", [sf.RandomForestClassifier, sf.SteadyForestClassifier])
@pytest.mark.parametrize(
    "case",
    [([0.2] * 5, 1.5), ([0.5, 0.5], 3), ([0.5, 0.5], 0.3, 200)],
    ids=["five", "easy", "faint"],
)
def test_sets_cover_nine_rows_in_ten(kind, case):
    (new, truth), shares = classes(99, 2000, *case), []
    for seed in range(3):
        model = kind(60, random_state=seed).fit(*classes(seed, 400, *case))
        shares.append(held(sf.prediction_sets(model, new), truth).mean())
    assert 0.88 <= np.mean(shares) <= 0.93


def test_a_rare_class_draws_a_notice_and_can_be_covered_too():
    model = sf.RandomForestClassifier(random_state=0).fit(*classes(0, 1500, [0.95, 0.05], 1.5))
    new, truth = classes(1, 4000, [0.95, 0.05], 1.5)
    with pytest.warns(UserWarning, match="class 1. To keep it .* by_class=True"):
        assert held(sf.prediction_sets(model, new), truth)[truth == 1].mean() < 0.5
    inside = held(sf.prediction_sets(model, new, by_class=True), truth)
    assert min(inside[truth == 0].mean(), inside[truth == 1].mean()) > 0.85


def test_sets_hold_for_new_groups_and_for_the_weighted_population():
    (X, y), (new, truth) = classes(0, 300, [0.5, 0.5], 1), classes(1, 3000, [0.5, 0.5], 1)
    rows, model = np.repeat(np.arange(300), 4), sf.RandomForestClassifier(60, random_state=0)
    sets = sf.prediction_sets(model.fit(X[rows], y[rows], groups=rows), new)
    assert held(sets, truth).mean() == pytest.approx(0.9, abs=0.04)

    wrong = np.vstack([X, X + 0.01]), np.append(y, 1 - y), np.repeat([1, 1e-4], 300)
    with pytest.warns(UserWarning, match="too few training rows"):
        assert sf.prediction_sets(model.fit(X[:8], y[:8]), new).all(axis=None)
    sets = sf.prediction_sets(model.fit(*wrong), new)
    assert held(sets, truth).mean() == pytest.approx(0.9, abs=0.04)


def test_mistakes_are_explained():
    X, y = classes(0, 50, [0.5, 0.5], 1)
    with pytest.raises(ValueError, match="predict_interval"):
        sf.prediction_sets(sf.RandomForestRegressor(9).fit(X, y), X)
    with pytest.raises(ValueError, match="coverage"):
        sf.prediction_sets(sf.RandomForestClassifier(9).fit(X, y), X, 90)
    with pytest.raises(ValueError, match="bootstrap"):
        sf.prediction_sets(sf.RandomForestClassifier(9, bootstrap=False).fit(X, y), X)
