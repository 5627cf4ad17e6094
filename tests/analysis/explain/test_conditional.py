import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import steadyforest as sf


def with_proxy(seed, n=500):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, 4)), columns=["strong", "weak", "proxy", "noise"])
    X["proxy"] = 0.9 * X["strong"] + 0.19**0.5 * X["proxy"]
    return X, 2 * X["strong"] + 0.6 * X["weak"] + rng.normal(size=n)


def both(model, **more):
    return sf.importance(model, **more), sf.importance(model, conditional=True, **more)


@pytest.mark.parametrize("kind", [sf.RandomForestRegressor, sf.SteadyForestRegressor])
@pytest.mark.parametrize("seed", range(3))
def test_a_proxy_falls_below_both_causes(kind, seed):
    plain, given = both(kind(40, max_features=1, random_state=0).fit(*with_proxy(seed)))

    assert plain.index[1] == "proxy"
    assert set(given.index[:2]) == {"strong", "weak"}
    assert abs(given.loc["proxy", "importance"]) < 0.1 * plain.loc["proxy", "importance"]
    assert given.loc["weak", "importance"] == plain.loc["weak", "importance"]
    assert given.attrs["given"] == {"strong": ["proxy"], "proxy": ["strong"]}


@pytest.mark.parametrize("form", ["square", "category", "gaps", "sum"])
def test_a_proxy_need_not_be_a_straight_line(form):
    X, y = with_proxy(0)
    X["proxy"] = {
        "square": X["proxy"] / 9 + X["strong"] ** 2,
        "category": pd.qcut(X["proxy"], 5, labels=list("caebd")).astype(str),
        "gaps": X["noise"].sample(frac=1, random_state=0).to_numpy()
        + np.where(X["proxy"] > 0, np.nan, 0),
        "sum": X["proxy"] + X["weak"],
    }[form]
    plain, given = both(sf.RandomForestRegressor(40, max_features=1, random_state=0).fit(X, y))
    assert given.loc["proxy", "importance"] < 0.2 * plain.loc["proxy", "importance"]


def test_a_cause_that_is_fixed_by_subject_is_not_lent_by_the_same_subject():
    X, y = with_proxy(0, 100)
    rows = np.repeat(np.arange(100), 8)
    model = sf.RandomForestRegressor(40, random_state=0)
    given = sf.importance(model.fit(X.iloc[rows], y[rows], groups=rows), conditional=True)
    assert given.index[0] == "strong"
    alone = sf.importance(model.fit(X, y), conditional=True)
    assert given.iloc[0, 0] == pytest.approx(alone.loc["strong", "importance"], rel=0.5)


def test_a_proxy_inside_a_projection_falls_too():
    model = sf.ObliqueForestRegressor(30, mixture={"rotated": 1}, strength=5, random_state=0)
    plain, given = both(model.fit(*with_proxy(0, 300)))
    assert abs(given.loc["proxy", "importance"]) < 0.1 * plain.loc["proxy", "importance"]


def test_a_group_is_held_only_to_columns_outside_it():
    model = sf.RandomForestRegressor(20, random_state=0).fit(*with_proxy(0))
    plain, given = both(model, groups={"pair": ["strong", "proxy"]})
    pd.testing.assert_frame_equal(plain, given)


def test_classes_and_survival_on_new_rows():
    (X, y), (new, truth) = with_proxy(0), with_proxy(1)
    for kind, target in (
        (sf.RandomForestClassifier, lambda y: y > 0),
        (sf.SurvivalForest, lambda y: pd.DataFrame({"event": y > -2, "time": np.exp(-y)})),
    ):
        model = kind(20, max_features=1, random_state=0).fit(X, target(y))
        plain, given = both(model, X=new, y=target(truth))
        assert (plain.index[1], set(given.index[:2])) == ("proxy", {"strong", "weak"})


def test_threads_and_storage_change_nothing():
    X, y = (np.asarray(part) for part in with_proxy(0, 200))
    dense, other = (
        sf.importance(
            sf.RandomForestRegressor(10, n_jobs=n_jobs, random_state=0).fit(cells, y),
            conditional=True,
        )
        for cells, n_jobs in ((X, 1), (sparse.csr_array(X), 3))
    )
    pd.testing.assert_frame_equal(dense, other, check_exact=True)
