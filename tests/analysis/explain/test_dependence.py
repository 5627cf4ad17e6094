import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import steadyforest as sf


@pytest.mark.parametrize("column", ["strong", "weak", "colour", "code", "day", "constant"])
def test_dependence_is_the_mean_prediction_with_the_column_set(mixed, column):
    X, y, _ = mixed
    model = sf.RandomForestClassifier(20, random_state=0).fit(X, y)
    table = sf.partial_dependence(model, column, n_values=6)

    assert table.index.name == column
    assert set(table["output"]) == {"yes"}
    for value, row in table.iterrows():
        changed = X.assign(**{column: value})
        trees = [tree.predict_proba(changed)[:, 1].mean() for tree in model.estimators_[:20]]
        assert row["dependence"] == pytest.approx(np.mean(trees))
        assert row["seed_se"] == pytest.approx(np.std(trees, ddof=1) / np.sqrt(20))
        if column == "code":
            break


def test_the_band_is_the_spread_over_seeds_whatever_the_offset(mixed):
    X, _, y = mixed
    models = (sf.RandomForestRegressor(20, random_state=s).fit(X, y + 1e9) for s in range(30))
    tables = [sf.partial_dependence(model, "strong", max_rows=50) for model in models]
    seen = np.std([table["dependence"] for table in tables], axis=0, ddof=1)
    assert np.mean([t["seed_se"] for t in tables]) == pytest.approx(seen.mean(), rel=0.2)


def test_each_class_has_its_curve_on_any_threads_and_storage():
    X = sparse.random(300, 40, density=0.3, random_state=0).toarray()
    y = np.digitize(X[:, 5], [0.1, 0.6])
    model = sf.RandomForestClassifier(40, random_state=0).fit(X, y)
    table = sf.partial_dependence(model, 5)
    other = sf.partial_dependence(model.set_params(n_jobs=3), "x5", sparse.csc_array(X))

    pd.testing.assert_frame_equal(table, other, check_exact=True)
    np.testing.assert_allclose(table.groupby(level=0)["dependence"].sum(), 1)
    assert table.index.nunique() > 20  # though most of the column is 0


def test_a_column_without_values_is_refused(mixed):
    X, y, _ = mixed
    model = sf.RandomForestClassifier(2).fit(X, y)
    with pytest.raises(ValueError, match="'weak' has no values"):
        sf.partial_dependence(model, "weak", X.assign(weak=np.nan))


@pytest.mark.parametrize("pair", [("strong", "colour"), ("day", "weak")])
def test_two_columns_give_the_mean_prediction_at_each_pair_of_values(mixed, pair):
    X, y, _ = mixed
    model = sf.RandomForestClassifier(5, pos_label="no", random_state=0).fit(X, y)
    table = sf.partial_dependence(model, pair, n_values=3)

    assert (tuple(table.index.names), len(table), set(table["output"])) == (pair, 9, {"no"})
    for values, found in table["dependence"].items():
        edited = X.assign(**dict(zip(pair, values, strict=True)))
        assert found == pytest.approx(model.predict_proba(edited)[:, 0].mean())
    with pytest.raises(ValueError, match="a pair of different ones"):
        sf.partial_dependence(model, ["weak", 1])
