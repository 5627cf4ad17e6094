"""Columns whose type the file declares, as in Parquet and ARFF."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from steadyforest._words import shown
from steadyforest.tables.categories import as_category, as_levels
from steadyforest.tables.columns import Column, Converter, Values
from steadyforest.tables.numerals import narrowed, number_text
from steadyforest.tables.options import Kind, Options


def convert_typed(
    name: str,
    values: pa.Array | pa.ChunkedArray,
    rows: np.ndarray,
    kind: Kind | None,
    options: Options,
    levels: Sequence[str] | None = None,
) -> Values:
    """Return a column as its declared type or, by way of its text, as `kind`."""
    declared = "category"
    if types.is_dictionary(values.type):
        values = values.cast(values.type.value_type)
    elif types.is_timestamp(values.type) or types.is_date(values.type):
        declared = "date"
    elif any(test(values.type) for test in _NUMBER_TESTS):
        declared = "number"
    kind = declared if kind is None else kind

    if kind == declared == "date":
        return np.asarray(values.cast(pa.timestamp("us"), safe=False))
    if kind == declared == "number" and not options.missing:
        if types.is_integer(values.type) and not values.null_count:
            return np.asarray(values).astype(np.int64 if values.type != pa.uint64() else np.uint64)
        exact = values.cast(pa.string()) if types.is_decimal(values.type) else values
        return narrowed(np.asarray(exact.cast(pa.float64(), safe=False)))
    if kind == "number" and types.is_boolean(values.type):
        return narrowed(np.asarray(values.cast(pa.float64())))
    if levels is not None and kind not in ("number", "date", "text"):
        column = as_category(values, [level for level in levels if level not in options.missing])
        return column if isinstance(kind, str) else as_levels(column, kind)
    stored = np.full(len(values), declared == "number")
    column = Column(name, _text(name, values), rows, stored)
    return Converter(options).convert([column], [kind])[0]


_NUMBER_TESTS = (types.is_integer, types.is_floating, types.is_decimal, types.is_null)


def _text(name: str, values: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Write values as a CSV file of the same table would have them."""
    if types.is_floating(values.type):
        numbers = np.asarray(values.cast(pa.float64())).tolist()
        return pa.array([number_text(x) if x == x else None for x in numbers], pa.string())
    if types.is_boolean(values.type):
        return pc.if_else(values, "True", "False")
    if types.is_temporal(values.type):
        cells = (None if cell is None else str(cell) for cell in values.to_pylist())
        return pa.array([cell and cell.removesuffix(" 00:00:00") for cell in cells], pa.string())
    try:
        return values.cast(pa.string())
    except pa.ArrowException:
        raise ValueError(
            f"Column {shown(name)} holds {values.type}, not numbers, dates or text. "
            f"Leave it out with --drop {shown(name)} (drop=[{shown(name)}])."
        ) from None
