"""Large leaves and wide tables: the same answers, for work that grows in step with the job."""

import numpy as np
import pandas as pd
import pytest

import steadyforest as sf
from steadyforest.model import proximities
from steadyforest.model.fitted import get_fitted
from steadyforest.training import quantiles, survival


@pytest.fixture
def work_of(monkeypatch):
    """Return a list that gathers the work which each call of a function reports."""

    def watch(module, name):
        function, work = getattr(module, name), []
        monkeypatch.setattr(module, name, lambda *args: work.append(function(*args)))
        return work

    return watch


def claims(n, zeros=0.9):
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(n, 3))
    return X, np.where(X[:, 0] > zeros, rng.exponential(size=n), 0)


def weights_of_rows(model, X, weights):
    """Yield Meinshausen's weights for each row, and those from the trees that lack it."""
    leaves = model.apply(X)
    counts = np.array([np.bincount(bag, minlength=len(X)) for bag in model.estimators_samples_]).T
    for row, own in enumerate(leaves):
        together = counts * (leaves == own) * weights[:, None]
        shares = together / together.sum(axis=0)
        yield shares.sum(axis=1), shares[:, counts[row] == 0].sum(axis=1)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("zeros", "depth"), [(0.9, None), (0.6, 1), (0, 1)])
def test_large_leaves_give_meinshausens_quantiles(zeros, depth, weighted):
    X, y = claims(700, zeros)
    weights = np.random.default_rng(1).exponential(size=700) if weighted else np.ones(700)
    model = sf.QuantileForestRegressor(
        12, max_depth=depth, bootstrap=False, max_samples=0.7, random_state=0
    ).fit(X, y, weights)
    levels = [0, 0.313, 0.937, 1]
    one_by_one = np.column_stack([model.predict(X, level) for level in levels])
    among_many = model.predict(X, levels + [0.5] * 50)[:, :4]
    scores = []

    for row, (own, out_of_bag) in enumerate(weights_of_rows(model, X, weights)):
        expected = np.quantile(y[own > 0], levels, weights=own[own > 0], method="inverted_cdf")
        assert one_by_one[row].tolist() == among_many[row].tolist() == expected.tolist()
        if out_of_bag.any():
            side = max(out_of_bag[y < y[row]].sum(), out_of_bag[y > y[row]].sum())
            scores.append(max(side / out_of_bag.sum() - 0.5, 0))
    found = get_fitted(model).conformity.conformity_scores
    assert np.minimum(found, 0.5) == pytest.approx(np.sort(scores), abs=1e-12)


@pytest.mark.parametrize(("zeros", "depth"), [(0.9, None), (0, 2)])
def test_a_quantile_costs_no_more_in_leaves_ten_times_as_large(zeros, depth, work_of):
    work = work_of(quantiles, "find_quantiles")
    for n in (2_000, 20_000):
        X, y = claims(n, zeros)
        model = sf.QuantileForestRegressor(20, max_depth=depth, random_state=0).fit(X, y)
        model.predict_interval(X[:300])
    assert 0 < work[1] < 3 * work[0]


@pytest.mark.parametrize("curve", ["survival", "cumulative_hazard"])
def test_a_large_leaf_gives_its_curve_once_and_with_the_same_bits(curve, work_of):
    X, time = claims(2_000, 0)
    y = pd.DataFrame({"event": X[:, 1] < 0.7, "time": time})
    model = sf.SurvivalForest(5, max_depth=2, random_state=0).fit(X, y)
    predict, work = getattr(model, f"predict_{curve}_function"), work_of(survival, "add_steps")

    together = predict(X, [0.3, 1, 2])

    assert sum(work) < 2 * 5 * len(X)
    assert all((predict(X[[row]], [0.3, 1, 2]) == together[row]).all() for row in range(20))


def easy_classes(n, n_trees, columns=3):
    X = np.random.default_rng(0).normal(size=(n, columns))
    y = X[:, 0] > 0
    return X, y, sf.RandomForestClassifier(n_trees, random_state=0).fit(X, y)


@pytest.mark.parametrize("out_of_bag", [False, True])
@pytest.mark.parametrize(("n_trees", "n_neighbors"), [(5, 3), (300, 1), (70, 500)])
def test_searched_neighbours_are_the_first_of_the_nearest(
    n_trees, n_neighbors, out_of_bag, work_of
):
    searches = work_of(proximities, "find_nearest")
    _, _, model = easy_classes(900, n_trees)
    expected = sf.proximity(model, out_of_bag=out_of_bag) - np.eye(900)
    further = np.argsort(-expected, axis=1, kind="stable")[:, n_neighbors:]
    np.put_along_axis(expected, further, 0, axis=1)

    found = sf.proximity(model, n_neighbors=n_neighbors, out_of_bag=out_of_bag)

    assert searches
    assert (found.toarray() == expected).all()


def test_leaves_with_the_same_tag_are_told_apart(monkeypatch, work_of):
    X, y = claims(1_500, 0)
    model = sf.RandomForestRegressor(20, min_samples_leaf=2, random_state=0).fit(X, y)
    visited = sf.proximity(model, n_neighbors=30)
    monkeypatch.setattr(proximities.Proximities, "_company", lambda _: np.inf)
    assert (sf.proximity(model, n_neighbors=30) != visited).nnz == 0


def test_ten_times_the_rows_are_not_searched_ten_times_as_far(work_of):
    searched = work_of(proximities, "find_nearest")
    for n in (2_000, 20_000):
        sf.proximity(easy_classes(n, 40)[2], n_neighbors=5)
    assert searched[1] < 25 * searched[0]


def test_outlier_scores_in_large_leaves_follow_the_proximities():
    X, _, model = easy_classes(600, 15)
    groups = np.arange(600) % 3
    squares = (sf.proximity(model) ** 2 * (groups[:, None] == groups)).sum(axis=1) - 1
    apart = pd.Series(-5 * np.log10(squares))
    expected = apart - apart.groupby(groups).transform("median")
    assert sf.outlier_scores(model, X, groups) == pytest.approx(expected.to_numpy())


def test_a_wide_table_is_filled_from_the_columns_that_tell(tmp_path):
    rng = np.random.default_rng(0)
    a, b, *noise = rng.normal(size=(12, 400))
    copies = [a + rng.normal(size=400) / 100 for _ in range(6)]
    X = pd.DataFrame([*noise, *copies]).T.add_prefix("x")
    X = X.assign(b=b, total=a + b, square=b**2, kind=np.where(noise[3] > 0, "up", "down"))
    holed = X.assign(
        **{n: X[n].mask(X.index % 9 == k) for k, n in enumerate(["total", "square", "kind"])}
    )
    imputer = sf.ForestImputer(20, max_iter=2, max_predictors=3, random_state=0).fit(holed)
    sf.save(imputer, tmp_path / "imputer.sf")

    filled = sf.load(tmp_path / "imputer.sf").transform(holed)

    assert filled.equals(imputer.transform(holed))
    assert {model.schema.n_columns for model in get_fitted(imputer).imputation.models.values()} == {
        3
    }
    for name in ("total", "square"):
        assert (filled[name] - X[name])[holed[name].isna()].std() < 0.5 * X[name].std()
    assert (filled["kind"] != X["kind"]).sum() <= 3
    assert len(sf.seed_noise(imputer, holed).rows) == holed.isna().sum().sum()


def test_choosing_among_columns_of_noise_does_not_flatter_the_errors():
    X = np.random.default_rng(0).normal(size=(40, 150))
    X[0, 0] = np.nan
    errors = sf.ForestImputer(20, max_iter=1, max_predictors=4, random_state=0).fit(X).oob_errors_
    assert (errors["error"] / errors["baseline"]).mean() > 1.05
