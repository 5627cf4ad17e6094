"""The oblique forest."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from threadpoolctl import threadpool_limits

import steadyforest as sf
from steadyforest.analysis.importance.permuting import loss_increases
from steadyforest.model.projections import basis_values
from steadyforest.model.storage import take_trees
from steadyforest.model.traversal import leaves_of

PROJECTED = {"mixture": {"rotated": 1, "local": 1, "additive": 1}, "strength": 2, "random_state": 0}


def slanted(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, 7)), columns=list("gfedcba"))
    X["shop"] = rng.choice(list("pqrs"), n_rows)
    signal = X[list("gfedc")] @ [2, 1, -1, 1, -1] + 2 * (X["shop"] == "q")
    X.loc[::13, "e"], X.loc[::17, "shop"] = np.nan, None
    return X, signal + rng.normal(0, 0.3, n_rows)


@pytest.fixture(scope="module")
def fitted():
    X, y = slanted(500)
    return sf.ObliqueForestRegressor(60, oob_score=True, random_state=0).fit(X, y)


def test_a_slanted_truth_is_learned_and_scored_honestly(fitted):
    new = slanted(3000, 1)
    steady = sf.SteadyForestRegressor(60, random_state=0).fit(*slanted(500))
    assert 1 - fitted.score(*new) < 0.4 * (1 - steady.score(*new))
    assert fitted.oob_score_ == pytest.approx(fitted.score(*new), abs=0.015)


def test_projections_leak_nothing_from_rows_out_of_bag():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, 200)), rng.integers(2, size=300)
    model = sf.ObliqueForestClassifier(40, oob_score=True, **PROJECTED).fit(X, y)
    assert model.score(X, y) > 0.9 and model.oob_score_ < 0.58


def test_rows_reach_the_leaves_that_they_were_grown_in():
    X = np.random.default_rng(0).integers(3, size=(400, 6)) * 0.1  # Projections of these tie often.
    model = sf.ObliqueForestRegressor(12, **PROJECTED).fit(X, np.sin(40 * X).sum(axis=1))
    for tree, bag in zip(model.estimators_, model.estimators_samples_, strict=True):
        is_leaf = tree.tree_.children_left < 0
        reached = np.bincount(tree.apply(X[bag]), minlength=len(is_leaf))
        assert (tree.tree_.feature >= 6).any()
        assert (reached == tree.tree_.weighted_n_node_samples * is_leaf).all()


def test_a_walk_is_that_of_the_projections_worked_out_in_full(fitted):
    model, matrix = fitted._fit.model, fitted._fit.validate_input(slanted(50, 1)[0])
    tree = take_trees(model.forest, *np.diff(model.forest.first_projection).argmax() + np.arange(2))
    weights = np.zeros((len(tree.first_term) - 1, len(tree.basis)))
    owners = np.repeat(np.arange(len(weights)), np.diff(tree.first_term))
    weights[owners, tree.terms["place"]] = tree.terms["weight"]
    wide = np.hstack([matrix, basis_values(tree.basis, matrix) @ weights.T])
    plain = tree._replace(basis=tree.basis[:0], first_projection=0 * tree.first_projection)
    assert (leaves_of(tree, matrix, model.schema) == leaves_of(plain, wide, model.schema)).all()


@pytest.mark.parametrize("group_of", [range(8), [0, 0, 1, 2, 2, 3, 4, 1]])
def test_permuting_moves_rows_as_editing_the_table_does(fitted, group_of):
    model, matrix, group_of = fitted._fit.model, fitted._fit.training.matrix, np.array(group_of)
    seen = []
    loss_increases(
        model,
        matrix,
        lambda it, _: seen.append(it._replace(moves=[*map(np.copy, it.moves)])),
        group_of,
        np.arange(40),
    )
    for tree, rows, homes, (places, groups, leaves), _ in seen[::6]:
        one = take_trees(model.forest, tree, tree + 1)
        assert (homes == leaves_of(one, matrix[rows], model.schema)[0]).all()
        for group in np.unique(group_of):
            edited = np.where(group_of == group, matrix[np.roll(rows, -1)], matrix[rows])
            found = homes.copy()
            found[places[groups == group]] = leaves[groups == group]
            assert (found == leaves_of(one, edited, model.schema)[0]).all()


def test_explanations_are_by_original_column(fitted):
    found = sf.importance(fitted)
    assert found.index[0] == "g" and set(found.index[-2:]) == {"a", "b"}
    assert found["impurity"].sum() == pytest.approx(1)
    assert set(found["impurity"].nsmallest(2).index) == {"a", "b"}
    assert "mix of" in "".join(sf.tree_text(fitted, tree) for tree in range(5))

    X = slanted(200, 1)[0]
    curve = sf.partial_dependence(fitted, "g", X, n_values=4)
    expected = [fitted.predict(X.assign(g=value)).mean() for value in curve.index]
    assert curve["dependence"].to_numpy() == pytest.approx(expected)


def test_seed_noise_matches_refits():
    (X, y), new = slanted(300), slanted(200, 1)[0]
    models = [
        sf.ObliqueForestRegressor(40, **PROJECTED | {"random_state": s}).fit(X, y) for s in range(8)
    ]
    seen = np.array([model.predict(new) for model in models]).var(axis=0, ddof=1).mean()
    said = np.square(sf.seed_noise(models[0], new).rows["seed_se"]).mean()
    assert np.sqrt(said / seen) == pytest.approx(1, abs=0.2)


def test_threads_order_warm_starts_and_containers_change_no_bit():
    X, y = slanted(400)
    usual = sf.ObliqueForestRegressor(12, random_state=0).fit(X, y).predict(X)
    other = sf.ObliqueForestRegressor(5, random_state=0, n_jobs=2, warm_start=True)
    shuffled = X.iloc[::-1, ::-1], y[::-1]
    with threadpool_limits(2):
        other.fit(*shuffled).set_params(n_estimators=12).fit(*shuffled)
    assert (other.predict(X) == usual).all()

    numbers = np.maximum(X.iloc[:, :7].fillna(0).to_numpy(), 0)
    dense, thin = (
        sf.ObliqueForestRegressor(12, **PROJECTED).fit(form, y).predict(form)
        for form in (numbers, sparse.csr_array(numbers))
    )
    assert (dense == thin).all()


@pytest.mark.parametrize(
    "X",
    [
        np.ones((30, 2)),
        np.arange(30.0)[:, None],
        np.column_stack([np.arange(30) * 5e306, np.arange(30) % 7 * 1e-320, np.full(30, np.nan)]),
        pd.DataFrame({"level": list("abc") * 10}),
        np.random.default_rng(0).normal(size=(30, 1500)),
    ],
    ids=["constant", "one column", "extremes", "levels", "wide"],
)
@pytest.mark.filterwarnings("error")
def test_awkward_tables_fit(X):
    model = sf.ObliqueForestClassifier(30, random_state=0).fit(X, np.arange(30) % 3)
    assert model.predict_proba(X).sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize(
    "flags", ["--method oblique", "--method extra", "--calibrate --monotonic size=up"]
)
def test_the_command_fits_reports_and_predicts(flags, cli, mixed):
    mixed[0].assign(label=mixed[2]).to_csv("t.csv", index=False)
    printed = cli(f"fit t.csv --trees 40 --model m.sf --report r.html {flags}").out
    name = {"oblique": "ObliqueForest", "extra": "ExtraTrees", "size=up": "SteadyForest"}[
        flags.split()[-1]
    ]
    assert f"{name}Classifier, 40 trees" in printed and "out-of-bag" in printed
    assert ("What the forest chose" in Path("r.html").read_text()) == (name != "ExtraTrees")
    assert cli("predict m.sf t.csv --seed-noise").out.count("\n") == 301


@pytest.mark.parametrize(
    ("n_rows", "change", "cause"),
    [
        (50, {"warm_start": True}, "warm_start"),
        (60, {"warm_start": True, "strength": 9}, "warm_start"),
        (60, {"max_samples": 1.0}, "max_samples"),
    ],
)
def test_calibration_without_rows_out_of_bag_is_refused_with_the_way_out(n_rows, change, cause):
    rows = np.random.default_rng(0).normal(size=(60, 2))
    model = sf.ObliqueForestRegressor(3, random_state=0).fit(rows, rows[:, 0])
    data = rows[:n_rows], rows[:n_rows, 0]
    with pytest.raises(ValueError, match=f"calibrate=True needs .*{cause}.*calibrate=False"):
        model.set_params(n_estimators=6, **change).fit(*data)
    assert len(model.set_params(calibrate=False).fit(*data)) == 6
