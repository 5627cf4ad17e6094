"""Identifiers are found by their cells, and left out wherever a table is learned from."""

import uuid
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import steadyforest as sf
from steadyforest.data.identifiers import find_identifiers

N = 600


def keys() -> dict[str, object]:
    rng, count = np.random.default_rng(0), np.arange(N)
    mails = pd.Series([f"person{k}@example.org" for k in count])
    return {
        "from zero": count,
        "shuffled": rng.permutation(N) + 73_000,
        "in tens": count * 10.0,
        "falling": -count,
        "gaps": rng.choice(10 * N, N, replace=False),
        "wide gaps": rng.permutation(rng.integers(1, 900, N).cumsum()),
        "sorted and sparse": np.sort(rng.choice(10**7, N, replace=False)),
        "a block for each site": count + 10**6 * (count // 200),
        "from a billion": count + 10**9,
        "with blanks": pd.Series(count).mask(count % 7 == 0).astype("Int64"),
        "a few repeats": np.where(count % 50 == 1, count - 1, count),
        "accounts": rng.integers(10**11, 10**12, N),
        "hashes": rng.integers(-(2**62), 2**62, N),
        "as text": count.astype(str),
        "padded": [f"{k:07}" for k in rng.choice(10**7, N, replace=False)],
        "as categories": pd.Categorical([f"C{k}" for k in count]),
        "uuids": [uuid.UUID(bytes=rng.bytes(16)) for _ in count],
        "mails": mails.mask(count % 30 == 1, mails.shift()).mask(count % 5 == 0),
    }


def predictors() -> dict[str, object]:
    rng, days = np.random.default_rng(0), pd.date_range("2020-01-01", periods=N)
    amounts = rng.lognormal(12, 1, N).round()
    return {
        "amounts": amounts,
        "sorted amounts": np.sort(amounts),
        "amounts as text": amounts.astype(int).astype(str),
        "prices in hundreds": rng.normal(5000, 1500, N).round() * 100,
        "uniform counts": rng.integers(0, 8 * N, N),
        "a grid": np.linspace(0, 1, N),
        "dates": days,
        "date objects": days.date,
        "dates as text": days.strftime("%Y-%m-%d"),
        "dates as numbers": days.strftime("%Y%m%d").astype(int),
        "seconds since 1970": 1_700_000_000 + 3600 * np.arange(N),
        "durations": days - days[0],
        "many levels": rng.integers(0, N // 3, N).astype(str).astype(object) + "a",
    }


@pytest.mark.parametrize("shape", keys())
def test_an_identifier_is_found_in_any_shape(shape: str) -> None:
    assert find_identifiers(pd.DataFrame({"a": 0.5, "c": keys()[shape]})) == [1]


@pytest.mark.parametrize("shape", predictors())
def test_a_predictor_is_none_though_its_values_differ(shape: str) -> None:
    assert find_identifiers(pd.DataFrame({"a": 0.5, "id": predictors()[shape]})) == []


def test_years_doses_and_ranks_are_kept() -> None:
    rng = np.random.default_rng(0)
    assert find_identifiers(pd.DataFrame({"year": range(1950, 2020), "rain": 0.5})) == []
    assert find_identifiers(np.arange(100)[:, None]) == []
    assert find_identifiers(np.arange(200).reshape(100, 2)) == []
    ranks = rng.normal(size=(100, 8)).argsort(axis=0)
    assert find_identifiers(np.c_[ranks, np.arange(100), np.ones(100)]) == [8]


def test_one_row_number_is_found_among_many_columns_of_counts() -> None:
    X = np.random.default_rng(0).lognormal(7, 1, (60, 5000)).round()
    X[:, 4000] = np.arange(60)
    assert find_identifiers(X) == [4000]


def sorted_by_class(n_rows: int, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    """At best 71% of new rows can be right."""
    rng, y = np.random.default_rng(seed), np.arange(n_rows) * 2 // n_rows
    columns = {"signal": rng.normal(1.107 * y), "noise": rng.normal(size=n_rows)}
    return pd.DataFrame({"n": np.arange(n_rows) + seed * n_rows} | columns), y


@pytest.mark.parametrize("form", [pd.DataFrame, np.asarray, sparse.csr_array, sparse.coo_array])
def test_a_row_number_in_a_table_sorted_by_class_is_left_out(form) -> None:
    (X, y), (new, truth) = sorted_by_class(2000, 0), sorted_by_class(4000, 1)
    with pytest.warns(UserWarning, match="Left out '(n|x0)', which is an identifier"):
        model = sf.SteadyForestClassifier(30, oob_score=True, random_state=0).fit(form(X), y)

    assert model.identifiers_ == (["n"] if form is pd.DataFrame else [0])
    assert (model.n_features_in_, model.feature_importances_[0]) == (3, 0)
    assert model.oob_score_ == pytest.approx(0.71, abs=0.025)
    assert model.score(form(new), truth) == pytest.approx(0.71, abs=0.025)


def people(n_rows: int = 400) -> tuple[pd.DataFrame, np.ndarray]:
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"age": rng.normal(50, 9, n_rows), "town": rng.choice(["a", "b"], n_rows)})
    X.insert(1, "mail", [f"person{k}@example.org" for k in range(n_rows)])
    return X, (X["age"] + rng.normal(0, 9, n_rows) > 50).to_numpy(int)


@pytest.mark.filterwarnings("ignore:Left out")
@pytest.mark.parametrize(
    "kind",
    [sf.SteadyForestClassifier, sf.ObliqueForestClassifier, sf.RandomForestClassifier],
)
def test_an_address_tells_nothing_and_new_tables_may_lack_it(kind, tmp_path: Path) -> None:
    X, y = people()
    sf.save(kind(10, random_state=0).fit(X, y), tmp_path / "m.sf")
    model = sf.load(tmp_path / "m.sf")

    assert model.identifiers_ == ["mail"]
    assert len(np.unique(model.predict_proba(X.assign(age=50.0, town="a"))[:, 1])) == 1
    for other in (X.drop(columns="mail"), X.assign(mail=np.inf), X.assign(mail=[[1]] * len(X))):
        assert np.array_equal(model.predict_proba(other), model.predict_proba(X))
        assert np.array_equal(model.predict_proba(other[:2]), model.predict_proba(X)[:2])


def test_a_column_can_be_kept() -> None:
    X, y = sorted_by_class(200, 0)
    forest = sf.RandomForestClassifier(5, random_state=0)

    for keep in (True, ["n"], [0], "n"):
        assert forest.set_params(keep_features=keep).fit(X, y).feature_importances_[0] > 0.5
    for wrong, said in ((["m"], "no column 'm'"), ([True], "booleans")):
        with pytest.raises(ValueError, match=said):
            forest.set_params(keep_features=wrong).fit(X, y)


@pytest.mark.parametrize("name", ["day", "t", "dose", "x"])
def test_a_time_or_a_dose_in_even_steps_is_told_by_its_name(name: str) -> None:
    assert find_identifiers(pd.DataFrame({"other": 0.5, name: np.arange(N)})) == []
