from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_classification, make_friedman1

import steadyforest as sf

X, y = make_classification(4500, 12, n_informative=4, flip_y=0.25, random_state=0)
X, X_new, y, y_new = X[:500], X[500:], y[:500], y[500:]


def churn(labels):
    return np.mean([(a != b).mean() for a, b in combinations(labels, 2)])


def test_labels_are_steadier_at_no_cost():
    found = {}
    for kind in (sf.RandomForestClassifier, sf.SteadyForestClassifier):
        shares = [kind(100, random_state=s).fit(X, y).predict_proba(X_new)[:, 1] for s in range(5)]
        labels = np.array(shares) > 0.5
        found[kind] = churn(labels), (labels == y_new).mean(), np.square(shares - y_new).mean()
    classical, steady = found.values()
    assert 0 < steady[0] < 0.7 * classical[0]
    assert steady[1] > classical[1] - 0.003
    assert steady[2] < classical[2] * 1.02


def test_values_are_steadier_and_more_accurate():
    rows, values = make_friedman1(2500, noise=2, random_state=0)
    found = []
    for kind in (sf.RandomForestRegressor, sf.SteadyForestRegressor):
        models = (kind(50, random_state=s).fit(rows[:500], values[:500]) for s in range(4))
        predicted = np.array([model.predict(rows[500:]) for model in models])
        found.append([predicted.var(axis=0).mean(), np.square(predicted - values[500:]).mean()])
    # Over twelve such tables the ratio of variances runs from 0.64 to 1.06, with a mean of 0.85.
    assert (np.divide(found[1], found[0]) < [0.95, 0.93]).all()


@pytest.mark.parametrize("task", ["Classifier", "Regressor"])
def test_the_order_of_rows_and_named_columns_changes_nothing(task, mixed):
    table, amount, label = mixed
    rng, repeated = np.random.default_rng(0), [*range(300), *range(60)]
    table, target = table.iloc[repeated], (label if task == "Classifier" else amount).iloc[repeated]
    weights = rng.integers(1, 3, 360) / 3

    def fitted(rows, columns, seed=0):
        model = getattr(sf, "SteadyForest" + task)(tolerance=0.03, random_state=seed)
        model.fit(table.iloc[rows, columns], target.iloc[rows], weights[rows])
        return model._fit.outputs(model._fit.validate_input(table))

    usual = fitted(np.arange(360), [0, 1, 2, 3])
    assert np.array_equal(fitted(rng.permutation(360), [2, 0, 3, 1]), usual)
    assert not np.array_equal(fitted(np.arange(360), [0, 1, 2, 3], seed=1), usual)


def test_the_out_of_bag_score_is_honest():
    model = sf.SteadyForestClassifier(200, oob_score=True, random_state=0)
    assert model.fit(X_new[:2000], y_new[:2000]).oob_score_ == pytest.approx(
        model.score(X_new[2000:], y_new[2000:]), abs=0.025
    )
    shuffled = np.random.default_rng(0).permutation(y_new)
    assert model.set_params(strength=0).fit(X_new, shuffled).oob_score_ < 0.525


def test_columns_of_noise_get_no_importance():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(X_new[:2000]).add_prefix("x")
    table = table.assign(
        noise=rng.normal(size=2000), codes=rng.integers(200, size=2000).astype(str)
    )
    table["codes"] = table["codes"].astype("category")
    found = sf.importance(sf.SteadyForestClassifier(200, random_state=0).fit(table, y_new[:2000]))
    assert found.loc[["noise", "codes"], "importance"].max() < 0.03 * found["importance"].max()


def test_auto_grows_until_two_seeds_agree():
    models = [sf.SteadyForestClassifier(random_state=seed).fit(X, y) for seed in range(4)]
    assert all(model.converged_ and model.n_estimators_ > 100 for model in models)
    assert 0.003 < churn([model.predict(X_new) for model in models]) < 0.013


def test_auto_grows_until_values_agree():
    models = [sf.SteadyForestRegressor(tolerance=0.02, random_state=s) for s in range(4)]
    values = np.array([model.fit(X, X[:, 0] + y).predict(X_new) for model in models])
    assert 0.012 < np.sqrt(values.var(axis=0, ddof=1).mean()) / (X[:, 0] + y).std() < 0.022


@pytest.mark.parametrize(
    ("limit", "said"), [({"max_estimators": 120}, "cap of 120"), ({"max_time": 0}, "time budget")]
)
def test_stopping_short_is_said_with_the_trees_it_would_take(limit, said):
    with pytest.warns(UserWarning, match=rf"{said}.*would take about [\d,]+ trees"):
        model = sf.SteadyForestClassifier(tolerance=0.001, random_state=0, **limit).fit(X, y)
    assert not model.converged_
    assert model.n_estimators_ <= 120


@pytest.mark.parametrize("kind", [sf.RandomForestClassifier, sf.SteadyForestClassifier])
def test_a_settled_forest_has_all_but_the_loss_of_a_huge_one(kind):
    settled, huge = (kind(size, random_state=0).fit(X, y) for size in ("settled", 3000))
    losses = [np.square(m.predict_proba(X_new)[:, 1] - y_new).mean() for m in (settled, huge)]
    assert 100 <= settled.n_estimators_ < 600
    assert losses[0] < 1.015 * losses[1]
    same = kind(settled.n_estimators_, random_state=0).fit(X, y)
    assert (same.predict_proba(X_new) == settled.predict_proba(X_new)).all()


@pytest.mark.parametrize("n_rows", [1, 2, 3])
@pytest.mark.filterwarnings("ignore:Stopped at")
def test_the_smallest_tables_fit(n_rows):
    for kind in (sf.SteadyForestClassifier, sf.SteadyForestRegressor):
        assert kind().fit(X[:n_rows], np.ones(n_rows, int)).predict(X[:2]).tolist() == [1, 1]


def test_by_default_a_regression_stops_once_its_seed_is_a_tenth_of_its_error():
    rows, values = make_friedman1(3000, noise=0.3, random_state=0)
    models = [
        sf.SteadyForestRegressor(random_state=s).fit(rows[:700, :5], values[:700]) for s in range(6)
    ]
    predicted = np.array([model.predict(rows[700:, :5]) for model in models])
    share = np.sqrt(
        predicted.var(axis=0, ddof=1).mean() / np.square(predicted - values[700:]).mean()
    )
    explicit = sf.SteadyForestRegressor(tolerance=0.01, max_estimators=900, random_state=0)
    with pytest.warns(UserWarning, match="within the tolerance of 0.01"):
        explicit.fit(rows[:700, :5], values[:700])

    assert 0.085 < share < 0.11 and all(model.converged_ for model in models)
    assert 100 < len(models[0]) < len(explicit)
