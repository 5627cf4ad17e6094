import numpy as np
import pandas as pd
import pytest

import steadyforest as sf


def lines(X, y, **options):
    return sf.tree_text(sf.DecisionTreeClassifier().fit(pd.DataFrame(X), y), **options).split("\n")


def test_numbers_are_told_with_their_names():
    assert lines({"age": [1, 2, 3, 4]}, ["young", "old", "old", "old"]) == [
        "all: old (75%), 100.0% of rows",
        "|  age ≤ 1.5: young (100%), 25.0% of rows",
        "|  age > 1.5: old (100%), 75.0% of rows",
    ]


def test_categories_are_told_by_value():
    told = lines({"colour": ["red", "green", "blue", "blue"]}, ["hot", "cold", "cold", "cold"])
    assert "|  colour in {red}: hot (100%), 25.0% of rows" in told


def test_dates_are_told_as_dates():
    days = pd.to_datetime(["2024-01-01", "2024-01-03"])
    assert lines({"day": days}, [0, 1])[1].startswith("|  day ≤ 2024-01-02: 0")


def test_missing_values_are_told_where_they_matter():
    assert "|  x is missing: b (100%), 50.0% of rows" in lines({"x": [0, np.nan]}, ["a", "b"])
    told = lines({"x": [0, 0, 0, 1, np.nan]}, list("aaabb"))
    assert told[2].startswith("|  x > 0.5 or missing: b")


def test_depth_is_limited_or_not():
    X, y = {"x": np.arange(1200)}, np.arange(1200) % 2
    assert len(lines(X, y, max_depth=None)) == 2399
    assert any(line.endswith("…") for line in lines(X, y, max_depth=1))
    with pytest.raises(ValueError, match="tree must be"):
        lines(X, y, tree=1)
