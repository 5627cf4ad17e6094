"""Columns whose type the file declares, as in Parquet, ARFF and Stata files."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types
from pyarrow.parquet import ParquetFile

from steadyforest._utils.text import shown, text_holds
from steadyforest.io.tables.columns import Converter, Values
from steadyforest.io.tables.dates import in_zone
from steadyforest.io.tables.grid import chunks
from steadyforest.io.tables.kinds import Column, as_category, as_levels, without_lookalikes
from steadyforest.io.tables.numerals import narrowed, number_text
from steadyforest.io.tables.options import DeclaredType, Options, distinct, notify, select
from steadyforest.io.tables.source import check_bytes, check_shape


def convert_typed(
    name: str,
    values: pa.Array | pa.ChunkedArray,
    rows: np.ndarray,
    kind: DeclaredType | None,
    options: Options,
    levels: Sequence[str] | None = None,
) -> Values:
    """Return a column as its declared type or, by way of its text, as `kind`."""
    declared, is_ordered, is_bare_text = "category", False, kind is None
    if isinstance(values.type, pa.BaseExtensionType):  # as it is read where its library is absent
        values = values.cast(values.type.storage_type)
    if types.is_dictionary(values.type):
        if is_ordered := kind is None and values.type.ordered:
            levels = _ordered_levels(name, values)
        values, is_bare_text = values.cast(values.type.value_type), False
        values = _text(name, values) if is_ordered else values
    elif types.is_timestamp(values.type) or types.is_date(values.type):
        declared = "date"
    elif types.is_duration(values.type) or types.is_time(values.type):
        declared = "duration"
    elif any(test(values.type) for test in _NUMBER_TESTS):
        declared = "number"
    kind = declared if kind is None else kind

    if kind == declared == "date":
        moments = np.asarray(values.cast(pa.timestamp("us"), safe=False))
        return in_zone(moments, values.type.tz) if getattr(values.type, "tz", None) else moments
    if kind == declared == "duration":
        if types.is_time(values.type):
            values = values.cast(pa.time64("us"), safe=False).cast(pa.int64())
        return np.asarray(values.cast(pa.duration("us"), safe=False))
    if kind == declared == "number":
        if types.is_integer(values.type) and not values.null_count:
            return np.asarray(values).astype(np.int64 if values.type != pa.uint64() else np.uint64)
        exact = values.cast(pa.string()) if types.is_decimal(values.type) else values
        return narrowed(np.asarray(exact.cast(pa.float64(), safe=False)))
    if kind == "number" and types.is_boolean(values.type):
        return narrowed(np.asarray(values.cast(pa.float64())))
    if levels is not None and kind not in ("number", "date", "duration", "text"):
        column = as_category(values, [level for level in levels if level not in options.missing])
        if not isinstance(kind, str):
            return as_levels(column, kind)
        return without_lookalikes(name, column.set_ordered(is_ordered), notify)
    stored = np.full(len(values), declared == "number")
    column = Column(name, _text(name, values), rows, stored)
    [result] = Converter(options).convert([column], [kind])
    if (
        is_bare_text
        and isinstance(result, pd.Categorical)
        and text_holds(result.categories.tolist())
    ):
        [result] = Converter(options).convert([column], [None])
    return result


def _ordered_levels(name: str, values: pa.Array | pa.ChunkedArray) -> list[str]:
    parts = (_text(name, part.dictionary).drop_null().to_pylist() for part in chunks(values))
    return list(dict.fromkeys(level for part in parts for level in part))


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


def read_parquet(data: bytes, options: Options) -> dict[str, Values]:
    """Return the typed columns of a Parquet file."""
    try:
        # In nanoseconds, the default, Spark's dates after 2262 would wrap around.
        file = ParquetFile(pa.BufferReader(data), coerce_int96_timestamp_unit="us")
        about = file.metadata
        check_shape(about.num_rows, about.num_columns)
        check_bytes(sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups)))
        table = file.read()
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"The Parquet file is damaged or cut short ({error}).") from None
    return convert_table(table, options)


def convert_table(table: pa.Table, options: Options) -> dict[str, Values]:
    # pandas saves an index that has no name as a column.
    table = table.drop_columns([n for n in table.column_names if re.match(r"__index_level_\d", n)])
    rows = np.arange(1, table.num_rows + 1)
    return {
        name: convert_typed(name, table.column(position), rows, kind, options)
        for position, name, kind in select(distinct(table.column_names), options)
    }
