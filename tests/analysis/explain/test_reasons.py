import io
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import steadyforest as sf
from steadyforest.model.fitted import fitted_forest, set_fitted
from steadyforest.tasks.calibration import calibration_type


def rows(n_rows=300, n_columns=6):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_columns))
    return X, X[:, :4] @ [1, 0.8, 0.6, 0.4] + rng.normal(size=n_rows)


@pytest.fixture
def table():
    """Numbers, categories and dates with gaps, an amount and classes."""
    X, amount = rows()
    X = pd.DataFrame(
        {
            "size": X[:, 0].round(3),
            "colour": pd.Series(np.where(X[:, 1] > 0, "red", "blue")).mask(X[:, 4] > 1),
            "day": pd.Timestamp("2024-01-13") + pd.to_timedelta((30 * X[:, 2]).round(), "D"),
            "count": pd.Series((3 * X[:, 3]).round() + 0.0).mask(X[:, 5] > 1),
        }
    )
    return X, pd.Series(amount), pd.Series(np.where(amount > 0.5, "yes", "no"))


def forest(n_classes, X, signal, n_trees=20, seed=0):
    if not n_classes:
        return sf.RandomForestRegressor(n_trees, random_state=seed).fit(X, signal)
    y = np.digitize(signal, [-0.7, 0.7] if n_classes == 3 else [1])
    return sf.RandomForestClassifier(n_trees, random_state=seed).fit(X, y)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_reasons_are_the_leading_shap_values(n_classes):
    X, signal = rows()
    model = forest(n_classes, X, signal, n_trees=37)
    values, expected = sf.shap_values(model, X[:70]).values, []
    for row, label in enumerate(model.predict(X[:70])):
        toward = {0: None, 2: 1, 3: label}[n_classes]
        own = values[row, :, toward] if n_classes else values[row]
        leading = sorted(range(6), key=lambda j: -own[j] if n_classes else -abs(own[j]))[:3]
        for rank, j in enumerate([j for j in leading if own[j] > 0 or not n_classes], 1):
            way = toward if n_classes else "higher" if own[j] > 0 else "lower"
            expected.append((row, rank, f"x{j}", X[row, j], way, pytest.approx(own[j])))

    found = sf.reasons(model, X[:70], top=3)

    assert list(found.drop(columns="repeat_probability").itertuples(name=None)) == expected


@pytest.mark.parametrize(
    ("n_classes", "n_rows", "n_columns"), [(0, 250, 10), (2, 250, 10), (3, 250, 10), (2, 120, 500)]
)
def test_the_stated_odds_are_those_of_refits(n_classes, n_rows, n_columns):
    (X, signal), n_seeds = rows(n_rows, n_columns), 12
    models = (forest(n_classes, X[30:], signal[30:], 64, seed) for seed in range(n_seeds))
    found = pd.concat([sf.reasons(model, X[:30]) for model in models]).reset_index()

    real = (found.groupby(["index", "column", "toward"]).transform("size") - 1) / (n_seeds - 1)
    stated = found["repeat_probability"]
    gaps = (stated - real).groupby(pd.qcut(stated.rank(method="first"), 4), observed=True).mean()

    assert gaps.abs().max() < 0.1
    assert np.corrcoef(stated, real)[0, 1] > 0.5


def test_reasons_push_toward_the_positive_class_whatever_is_predicted(table):
    X, _, label = table
    model = sf.RandomForestClassifier(20, pos_label="no", threshold=0.2, random_state=0)
    found = sf.reasons(model.fit(X, label), X)
    assert set(found["toward"]) == {"no"}
    assert set(model.predict(X.loc[found.index])) == {"no", "yes"}
    assert found.query("column == 'size' and contribution > 0.1")["value"].max() < 0.5


def test_a_positive_class_that_only_the_alphabet_chose_draws_a_notice():
    X, signal = rows()
    model = sf.RandomForestClassifier(5).fit(X, np.where(signal > 1, "bad", "good"))
    with pytest.warns(UserWarning, match="'good'.*pos_label"):
        sf.reasons(model, X[:2])


def test_values_are_the_rows_own_cells_under_its_label(table):
    X, amount, _ = table
    X = X.assign(owner=X["size"] > 0).set_axis([f"r{k}" for k in range(len(X))])
    model = sf.RandomForestRegressor(10, random_state=0).fit(X, amount.to_numpy())

    found = sf.reasons(model, X[X.columns[::-1]][:40], top=99)

    assert len(found) == 40 * 5
    assert found["value"].isna().any()
    for label, column, value in found[["column", "value"]].itertuples():
        assert value == X.loc[label, column] or (pd.isna(value) and pd.isna(X.loc[label, column]))


@pytest.mark.parametrize("n_classes", [0, 2])
def test_calibration_keeps_the_order_and_changes_the_scale(n_classes):
    X, signal = rows()
    model = forest(n_classes, X, signal)
    fitted = fitted_forest(model)
    plain, shares = sf.reasons(model, X[:50], top=6), sf.shap_values(model, X[:50])
    sharper = calibration_type(fitted.target)(np.array([2.0]), np.full(max(n_classes, 1), 0.3))
    set_fitted(model, replace(fitted, model=replace(fitted.model, calibration=sharper)))

    found = sf.reasons(model, X[:50], top=6)

    assert found["column"].equals(plain["column"])
    ratios = (found["contribution"] / plain["contribution"]).groupby(level=0)
    np.testing.assert_allclose(ratios.min(), ratios.max())
    assert ratios.min().min() > 0
    if n_classes == 2:  # All of a row's contributions add up to its probability less the base.
        base = sharper.apply(fitted.target, shares.base_values)[:, 1]
        gaps = (model.predict_proba(X[:50])[:, 1] - base) / shares.values[:, :, 1].sum(axis=1)
        np.testing.assert_allclose(ratios.min(), gaps[ratios.min().index])
    else:
        np.testing.assert_allclose(ratios.min(), 2)


def test_a_row_gets_the_same_bits_alone_on_threads_sparse_and_from_a_file(tmp_path):
    X, signal = rows(n_columns=12)
    model = forest(3, X, signal)
    found = sf.reasons(model, X[:150])
    sf.save(model, tmp_path / "model")
    again = sf.load(tmp_path / "model").set_params(n_jobs=3)

    assert sf.reasons(again, sparse.coo_array(X[:150])).equals(found)
    assert sf.reasons(model, X[[77]]).equals(found.loc[[77]].rename(index={77: 0}))


def test_a_column_that_changes_nothing_is_never_a_reason():
    X = np.array([[a, b] for a in range(3) for b in range(3)] * 7, float)
    model = sf.DecisionTreeRegressor(max_features=1, random_state=1).fit(
        X, 1e6 + 0.1 * X[:, 0] ** 2
    )
    assert 1 in model.tree_.feature
    found = sf.reasons(model, X)
    assert set(found["column"]) == {"x0"}
    assert found["repeat_probability"].isna().all()


def test_a_forest_without_a_split_has_no_reasons():
    found = sf.reasons(sf.RandomForestClassifier(8).fit([[0], [1]], [1, 1]), [[0]])
    assert found.shape == (0, 6)


def test_what_cannot_be_explained_is_refused():
    X, signal = rows(60)
    with pytest.raises(ValueError, match="top must be a whole number"):
        sf.reasons(forest(2, X, signal), X, top=0)
    with pytest.raises(ValueError, match="one output"):
        sf.reasons(forest(0, X, X[:, :2]), X)
    with pytest.raises(ValueError, match="cannot take steadyforest's UnsupervisedForest"):
        sf.reasons(sf.UnsupervisedForest(n_estimators=10).fit(X), X)


def test_the_command_writes_the_same_reasons_side_by_side(cli, table):
    X, _, label = table
    X = X.assign(colour=X["colour"].replace("red", "=red"), count=X["count"].astype("Int64"))
    X.to_csv("new.csv", index=False)
    model = sf.RandomForestClassifier(12, random_state=0).fit(X, (label == "yes").astype(int))
    sf.save(model, "model.sf")

    printed = cli("predict model.sf new.csv --reasons 9 --positive 0").out

    written = pd.read_csv(io.StringIO(printed), dtype=str)
    cells = pd.read_csv("new.csv", dtype=str).fillna("").replace("=red", "'=red")
    found = sf.reasons(model.set_params(pos_label=0), X)
    assert written.shape == (len(X), 2 + 4 * 4)
    assert set(written["reasons_toward"].dropna()) == {"0"}
    assert written.filter(regex=r"^reason_\d$").notna().sum().sum() == len(found)
    for row, rank, column, _, _, contribution, chance in found.itertuples():
        line = written.loc[row].fillna("").filter(like=f"reason_{rank}").tolist()
        assert line[:2] == [column, cells.loc[row, column].removesuffix(".0")]
        assert list(map(float, line[2:])) == [contribution, pytest.approx(chance, abs=0.0051)]
    assert "--reasons must be" in cli("predict model.sf new.csv --reasons 0", status=2).err


def test_no_extra_is_needed():
    program = (
        "import sys; sys.modules['shap'] = None; import steadyforest as sf\n"
        "print(len(sf.reasons(sf.DecisionTreeRegressor().fit([[0], [1]], [0, 1]), [[0]])))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "1\n"


def test_an_oblique_forest_is_refused_in_words_about_reasons():
    X = np.random.default_rng(0).normal(size=(40, 3))
    model = sf.ObliqueForestRegressor(4, mixture={"rotated": 1}, strength=1).fit(X, X[:, 0])
    with pytest.raises(ValueError, match=r"^Reasons, .* Fit a steady forest"):
        sf.reasons(model, X)
