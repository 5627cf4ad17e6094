import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import steadyforest as sf
from steadyforest.model.fitted import fitted_forest


def loans(n, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "income": rng.lognormal(10, 0.5, n),
            "arrears": rng.lognormal(6, 0.5, n) * (rng.random(n) < 0.15),
            "region": rng.choice(["north", "south", "west"], n),
            "name": [f"N{number}" for number in rng.integers(10**9, size=n)],
            "noise": rng.normal(size=n),
        }
    )
    risk = 10 - np.log(X["income"]) + X["arrears"] / 400 + (X["region"] == "west")
    return X, risk + 0.2 * rng.normal(size=n) > 0.5


@pytest.fixture(scope="module")
def models():
    X, y = loans(1500, 0)
    fits = X.drop(columns="name"), X
    return [sf.RandomForestClassifier(20, random_state=0).fit(rows, y) for rows in fits]


def notices(model, X):
    with warnings.catch_warnings(record=True, action="always") as caught:
        model.predict(X[model.feature_names_in_])
    return " ".join(str(one.message) for one in caught if one.category is sf.DriftWarning)


@pytest.mark.parametrize(
    ("column", "spoil", "status", "said"),
    [
        ("income", lambda it: it / 12, "shifted", "typically 1,"),
        ("arrears", lambda it: it * 100, "shifted", "typically"),
        ("income", lambda it: it * np.nan, "blank", "blank in 100%"),
        ("income", lambda it: it * 0, "shifted", "0 in 100%"),
        ("region", lambda it: it.str.upper(), "unknown levels", "unknown levels in 100%"),
        ("region", lambda it: "west", "shifted", "typically west"),
    ],
)
def test_a_spoiled_column_is_named(models, column, spoil, status, said):
    X = loans(300, 1)[0].drop(columns="name")
    X[column] = spoil(X[column])
    assert f"Column {column!r}" in (notice := notices(models[0], X))
    assert said in notice
    assert sf.drift(models[0], X).query("drifted")["status"].to_dict() == {column: status}


def test_other_units_are_caught_in_a_column_that_spans_many_decades():
    X = 10 ** np.random.default_rng(0).uniform(0, 6, (2000, 1))
    model = sf.DecisionTreeClassifier().fit(X[:1000], X[:1000, 0] > 1000)
    [(_, row)] = sf.drift(model, 12 * X[1000:]).iterrows()
    assert row["drifted"]
    assert row["distance"] == pytest.approx(np.log10(12) / 6, abs=0.05)


def test_rows_like_the_training_rows_give_no_notice(models):
    X = loans(50_000, 1)[0]
    for model in models:
        assert sum(bool(notices(model, X[k : k + 50])) for k in range(0, 3000, 50)) <= 1
        assert not sf.drift(model, X[model.feature_names_in_])["drifted"].any()


def test_a_column_that_does_not_matter_is_only_listed(models):
    X, y = loans(300, 1)
    X = X.drop(columns="name").assign(noise=X["noise"] + 50)
    assert not notices(models[0], X)
    found = sf.evaluate(models[0], X, y)
    assert found.drift.loc["noise", ["drifted", "matters"]].tolist() == [True, False]
    assert "noise" in repr(found)


def test_the_profile_holds_no_cell_and_no_rare_level():
    X, y = loans(60, 0)
    fitted = fitted_forest(sf.RandomForestClassifier(5).fit(X, y))
    points = dict(zip(X.columns[fitted.profile.columns], fitted.profile.points, strict=True))
    assert "name" not in points
    assert not np.isin(points["income"], X["income"]).any()
    assert (X["income"] > points["income"].max()).sum() >= 5


def test_it_is_saved_and_small_for_a_wide_sparse_table(tmp_path):
    X = sparse.random(200, 3000, density=0.01, format="lil", random_state=0)
    X[:, 2500] = 1 + np.arange(200)[:, None] / 200
    X = X.tocsr()
    model = sf.BaggingClassifier(n_estimators=3).fit(X, np.arange(200) > 100)
    sf.save(model, tmp_path / "m")
    table = sf.drift(sf.load(tmp_path / "m"), X * 10)
    assert (len(table), table.index[0], table["status"].iloc[0]) == (1000, "x2500", "shifted")
    assert (tmp_path / "m").stat().st_size < 40_000


def test_an_older_file_says_that_it_has_no_profile():
    old = sf.load(Path(__file__).parents[2] / "files" / "format1" / "forest-classifier.sf")
    with pytest.raises(ValueError, match="no profile"):
        sf.drift(old, np.zeros((1, 1)))


def awkward_numbers(n, rng):
    """Whole numbers, heaps and many zeros, whose precision a few values would misjudge."""
    return pd.DataFrame(
        {
            "count": rng.poisson(0.7, n),
            "score": rng.integers(0, 101, n) * (rng.random(n) < 0.8),
            "gain": rng.integers(100, 20_000, n) * (rng.random(n) < 0.02),
            "hours": np.where(rng.random(n) < 0.7, 10 * rng.integers(2, 7, n), rng.poisson(40, n)),
            "stars": rng.integers(2, 11, n) / 2,
            "code": rng.choice([1, 2, 3, 6], n),
        }
    )


@pytest.mark.parametrize("seed", range(12))
def test_rows_from_the_same_source_do_not_drift(seed):
    rng = np.random.default_rng(seed)
    X, new = awkward_numbers(600, rng), awkward_numbers(1500, rng)
    y = (X / X.std()).sum(axis=1) + rng.normal(size=len(X))
    model = sf.RandomForestRegressor(30, random_state=0).fit(X, y, groups=False)
    table = sf.drift(model, new.sort_values("gain"))
    assert not table["drifted"].any()
    assert not table["over_limit"].any()
