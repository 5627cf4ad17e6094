"""Trees of the absolute error, against a search that tries every cut and every centre."""

import numpy as np
import pytest
from kernels import naive
from kernels.tables import KINDS, categorical_columns, random_table, random_target, random_weights
from sklearn.utils import get_tags

import steadyforest as sf


def errors_about_each(rows):
    """Return centres by outputs: the summed error about each row's own target."""
    return np.einsum("i,cio->co", rows.w, abs(rows.Y[None] - rows.Y[:, None]))


def error(rows):
    return errors_about_each(rows).min(axis=0).sum()


def medians(rows):
    errors = errors_about_each(rows)
    best = np.where(errors <= errors.min(axis=0) * (1 + 1e-12), rows.Y, np.nan)
    return (np.nanmin(best, axis=0) + np.nanmax(best, axis=0)) / 2


def least_error_of_a_cut(rows, columns, min_leaf, min_weight):
    least = np.inf
    for values in rows.X.T[columns]:
        for threshold in np.unique(values):
            for left in (values <= threshold, ~(values > threshold)):
                sides = rows.where(left), rows.where(~left)
                if all(len(side.w) >= min_leaf and side.w.sum() >= min_weight for side in sides):
                    least = min(least, sum(map(error, sides)))
    return least


def tree(**parameters):
    return sf.DecisionTreeRegressor(criterion="absolute_error", **parameters)


@pytest.mark.parametrize("splitter", ["best", "random"])
@pytest.mark.parametrize("seed", range(30))
def test_cuts_leave_the_least_error_and_leaves_hold_medians(splitter, seed):
    rng = np.random.default_rng(seed)
    n_rows, kinds = rng.choice([2, 9, 40]), rng.choice(KINDS, rng.choice([1, 3])).tolist()
    X, signal = random_table(rng, n_rows, kinds, missing=rng.choice([0, 0.1, 0.6]))
    y = random_target(rng, signal, "absolute_error", n_outputs=rng.choice([1, 1, 2]))
    w = [np.ones(n_rows), rng.integers(1, 4, n_rows), random_weights(rng, n_rows)][seed % 3]
    leaf, share, depth = rng.choice([1, 1, 3]), rng.choice([0, 0, 0.1013]), rng.choice([2, 99])
    limits = {"min_samples_leaf": leaf, "min_weight_fraction_leaf": share, "max_depth": depth}
    model = tree(splitter=splitter, max_bins=rng.choice([None, 4]), random_state=seed, **limits)
    grown = model.fit(X, y, w).tree_
    rows = naive.Rows(naive.as_matrix(X), naive.as_slots(y, False), w).where(w > 0)
    numeric = sorted(set(range(len(kinds))) - categorical_columns(kinds))

    for node, level, reached in naive.nodes_of(grown, rows.X):
        here = rows.where(reached)
        assert node == 0 or (len(here.w) >= leaf and here.w.sum() >= share * w.sum())
        impurity = error(here) / here.w.sum() / model.n_outputs_
        assert grown.impurity[node] == pytest.approx(impurity, rel=1e-5, abs=1e-9)
        least = np.inf
        if splitter == "best" and level < depth and error(here):
            least = least_error_of_a_cut(here, numeric, leaf, share * w.sum())
        if grown.children_left[node] < 0:
            assert grown.slot_values[node] == pytest.approx(medians(here), abs=1e-12)
            assert least == np.inf
        else:
            left = naive.goes_left(grown, node, here.X)
            assert error(here.where(left)) + error(here.where(~left)) <= least + 1e-9


@pytest.mark.parametrize("splitter", ["best", "random"])
@pytest.mark.parametrize("kind", ["few levels", "many levels", "normal", "every byte"])
def test_a_full_tree_gives_each_value_its_median(splitter, kind):
    rng = np.random.default_rng(0)
    X, y = random_table(rng, 600, [kind], missing=0.1)
    groups = np.unique(naive.as_matrix(X), return_inverse=True)[1].ravel()

    found = tree(splitter=splitter, random_state=0).fit(X, y).predict(X)

    assert found == pytest.approx([np.median(y[groups == group]) for group in groups])


def test_wild_targets_mislead_neither_cuts_nor_the_order_of_levels():
    rng = np.random.default_rng(0)
    X, _ = random_table(rng, 2000, ["some levels", "normal"])
    truth = 1e9 + X["c0"].cat.codes.to_numpy(float) % 2
    y = truth + 1e4 * rng.standard_cauchy(2000) * (rng.random(2000) < 0.1)

    assert (tree(max_depth=1).fit(X, y).predict(X) == truth).all()


def test_cuts_that_gain_nothing_do_not_peel_rows_off_one_by_one():
    x = np.arange(4096.0)[:, None]
    assert tree().fit(x, x[:, 0] % 16 == 7).get_depth() < 20


@pytest.mark.parametrize("scale", [1e-200, 1.0, 1e200])
def test_pruning_is_in_the_targets_unit(scale):
    X, y = np.arange(4.0)[:, None], np.array([0, 0, 3, 3]) * scale

    assert tree().fit(X, y).tree_.impurity[0] == pytest.approx(1.5 * scale, abs=0)
    for name in ("ccp_alpha", "min_impurity_decrease"):
        sizes = [tree(**{name: it * scale}).fit(X, y).get_n_leaves() for it in (1.4, 1.6)]
        assert sizes == [2, 1]


@pytest.mark.parametrize("kind", [sf.RandomForestRegressor, sf.ExtraTreesRegressor])
@pytest.mark.parametrize("direction", [1, -1])
def test_medians_follow_a_monotonic_constraint(kind, direction):
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(300, 2))
    y = direction * X[:, 0] + X[:, 1] + 0.1 * rng.standard_cauchy(300)
    model = kind(10, criterion="absolute_error", monotonic_cst=[direction, 0], random_state=0)
    lines = np.stack(np.meshgrid(*[np.linspace(0, 1, 30)] * 2), axis=-1).reshape(-1, 2)

    steps = direction * np.diff(model.fit(X, y).predict(lines).reshape(30, 30))

    assert steps.min() >= -1e-12
    assert steps.sum(axis=1).mean() > 0.6


def test_a_forest_of_medians_is_saved_and_exported(tmp_path):
    rng = np.random.default_rng(0)
    X, y = random_table(rng, 200, ["small integers", "flag"], missing=0.1)
    model = sf.RandomForestRegressor(5, criterion="absolute_error", random_state=0).fit(X, y)
    sf.save(model, tmp_path / "medians.sf")

    for other in (sf.load(tmp_path / "medians.sf"), sf.to_sklearn(model)):
        assert other.criterion == "absolute_error"
        # With this criterion, older versions of scikit-learn take no missing values.
        rows = X if get_tags(other).input_tags.allow_nan else np.nan_to_num(X)
        assert other.predict(rows) == pytest.approx(model.predict(rows))
