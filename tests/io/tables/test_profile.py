import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import steadyforest as sf

CELLS = np.array([[1, np.nan], [0, 2], [3, 4], [5, 0]])


@pytest.mark.parametrize("form", [np.array, pd.DataFrame, pl.DataFrame, sparse.csr_array])
def test_figures_worked_by_hand(form):
    labels = pd.Categorical(["a", "a", "a", "b"], categories=["a", "b", "never"])
    # Counts 3 and 1: mean 2, sample SD √2, so SD / (mean √k) is 1/2.
    assert sf.profile(form(CELLS), labels).to_dict() == {
        "attributes": 2,
        "rows": 4,
        "missing_share": 1 / 8,
        "classes": 2,
        "unbalance": 0.25,
        "unbalance_formula": 0.5,
    }


def test_a_missing_label_is_no_class():
    found = sf.profile(CELLS, ["a", "b", None, np.nan])
    assert (found["classes"], found["unbalance"]) == (2, 0)


@pytest.mark.parametrize(("X", "y"), [(CELLS, [1]), (CELLS[:0], []), (CELLS, [None] * 4)])
def test_refusals(X, y):
    with pytest.raises(ValueError, match=r"^(X|y|Every label)"):
        sf.profile(X, y)
