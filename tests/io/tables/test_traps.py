import numpy as np
import pandas as pd
import pytest

from steadyforest import TableWarning
from steadyforest.analysis.validation.leaks import warn_about_traps
from steadyforest.io.tables.target import rows_with_target


@pytest.fixture(params=["classes", "numbers"])
def table(request):
    """Honest columns, strong and weak, in a file that is sorted by its target."""
    rng, n = np.random.default_rng(0), 300
    signal = np.sort(rng.normal(size=n))
    return pd.DataFrame(
        {
            "strong": signal + rng.normal(scale=0.3, size=n),
            "salary": rng.choice(10**6, n, replace=False),
            "constant": 1,
            "empty": np.nan,
            "group": pd.Categorical(rng.integers(100, size=n)),
            "day": pd.Timestamp("2024") + pd.to_timedelta(rng.permutation(n), "D"),
            "y": pd.cut(signal, [-9, -0.5, 0.5, 9]) if request.param == "classes" else signal,
        }
    )


@pytest.mark.filterwarnings("error")
def test_honest_columns_raise_no_alarm(table):
    warn_about_traps(table, "y")
    warn_about_traps(table.assign(y=1), "y")
    warn_about_traps(table.assign(y=table.index == 0), "y")


@pytest.mark.parametrize(
    ("name", "make", "fault"),
    [
        ("n", lambda t: t.index, "gives the target 'y' away"),
        ("copy", lambda t: t["y"], "gives the target 'y' away"),
        ("band", lambda t: pd.Categorical(t["y"].factorize()[0] * 40 // t["y"].nunique()), "gives"),
    ],
)
def test_traps_are_named(table, name, make, fault):
    with pytest.warns(TableWarning, match=f"Column '{name}' {fault}.*--drop '{name}'") as caught:
        warn_about_traps(table.assign(**{name: make(table)}), "y")
    assert len(caught) == 1


def test_rows_without_a_target_are_counted():
    frame = pd.DataFrame({"y": [1, None, 3], "z": None})
    with pytest.warns(TableWarning, match="1 of 3 rows"):
        assert rows_with_target(frame, "y").tolist() == [True, False, True]
    with pytest.raises(ValueError, match="no values"):
        rows_with_target(frame, "z")
