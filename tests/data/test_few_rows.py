"""The quick ways of converting a frame give what the general one gives."""

import warnings
from decimal import Decimal
from itertools import product

import numpy as np
import pandas as pd
import pytest

from steadyforest.data.frames import (
    describe_frame,
    few_rows_to_floats,
    frame_to_floats,
    frame_to_matrix,
)

BIG = 2**53 + 1
COLUMNS = {
    "floats": pd.Series([0.1, np.nan, 1]),
    "singles": pd.Series([0.1, np.nan, 1], dtype="float32"),
    "integers": pd.Series([BIG, 0, 1]),
    "nullable": pd.Series([BIG, None, 1], dtype="Int64"),
    "flags": pd.Series([True, False, True]),
    "nullable flags": pd.Series([True, None, False], dtype="boolean"),
    "decimals": pd.Series([Decimal("0.1"), None, Decimal(1)]),
    "complex": pd.Series([1j, 0, 1]),
    "text": pd.Series(["b", None, "a"]),
    "other text": pd.Series(["e\u0301", "a", "z"], dtype=object),
    "mixed": pd.Series(["a", 1, None]),
    "levels": pd.Series(pd.Categorical(["b", None, "\xe9"], ["\xe9", "unused", "b"])),
    "ordered": pd.Series(pd.Categorical(["b", "a", None], ["b", "a"], ordered=True)),
    "codes": pd.Series(pd.Categorical.from_codes([0, -1, 1], [BIG, BIG - 1])),
    "small codes": pd.Series([1, 0, 1], dtype="category"),
    "dates": pd.Series(["2020-01-01", None, "2021-01-01"], dtype="datetime64[ns]"),
    "durations": pd.Series([1, None, 0], dtype="timedelta64[ns]"),
    "empty": pd.Series([None] * 3),
}


def outcome(convert, frame, schema):
    with warnings.catch_warnings(record=True) as notices:
        warnings.simplefilter("always")
        try:
            cells = convert(frame, schema).astype(float).tobytes()
        except ValueError as error:
            cells = str(error)
    return cells, [str(notice.message) for notice in notices]


@pytest.mark.parametrize("then", sorted(set(COLUMNS) - {"complex", "mixed"}))
def test_any_column_in_place_of_any_other_has_the_same_cells_notices_and_errors(then):
    for beside in ({}, {"beside": COLUMNS["text"]}):
        schema = describe_frame(pd.DataFrame({"x": COLUMNS[then]} | beside))
        for now, rows in product(COLUMNS, (slice(3), slice(1))):
            frame = pd.DataFrame({"x": COLUMNS[now]} | beside)[rows]
            found = outcome(frame_to_matrix, frame, schema)
            assert found == outcome(frame_to_floats, frame, schema), now


def test_ordinary_rows_take_the_quick_way():
    frame = pd.DataFrame(COLUMNS)[["floats", "nullable", "flags", "text", "levels", "small codes"]]
    found = few_rows_to_floats(frame, describe_frame(frame))

    expected = [[0.1, BIG, 1, 1, 0, 1], [np.nan, np.nan, 0, np.nan, np.nan, 0], [1, 1, 1, 0, 1, 1]]
    np.testing.assert_array_equal(found, np.array(expected, float))


def test_a_frame_of_bytes_is_not_copied():
    frame = pd.DataFrame(np.ones((50, 3), np.uint8))
    assert np.shares_memory(frame_to_matrix(frame, describe_frame(frame)), frame.to_numpy())
