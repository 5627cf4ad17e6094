"""Typing the columns of a pandas frame, and turning them into floats."""

import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from steadyforest._checks import notify
from steadyforest._limits import check_memory
from steadyforest.data.schema import Kind, Level, Schema
from steadyforest.kernels.arrays import Floats

_NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}
_DURATIONS = {"timedelta", "timedelta64"}
_DATES = {"date", "datetime", "datetime64", "period"}
_FEW_LEVELS = 10  # So few lose little by having no order.


def describe_frame(frame: pd.DataFrame) -> Schema:
    levels, dates, empty = {}, set(), set()
    for position in _special_columns(frame):
        column = frame.iloc[:, position]
        if column.isna().all():
            continue
        kind = _kind_of(column)
        if kind == "category":
            found = {_as_level(value) for value in column.dropna().unique()}
            levels[position] = tuple(sorted(found, key=lambda v: (isinstance(v, str), v)))
            _warn_of_numbers_as_text(column, levels[position])
        elif kind == "date":
            dates.add(position)
    if len(frame):
        suspects = np.flatnonzero(frame.iloc[:1].isna().to_numpy()[0])
        empty = set(suspects[frame.iloc[:, suspects].isna().all().to_numpy()].tolist())
    return Schema(frame.shape[1], _names(frame), levels, frozenset(dates), frozenset(empty))


def frame_to_floats(frame: pd.DataFrame, schema: Schema) -> Floats:
    """Convert a frame whose columns are in the schema's order."""
    what = f"{frame.shape[0]:,} rows by {frame.shape[1]:,} columns"
    check_memory(8 * frame.size, what, "Use fewer rows or columns")
    special = {*_special_columns(frame), *schema.levels, *schema.dates, *schema.empty}
    if not special:
        return frame.to_numpy(np.float64)
    matrix = np.empty(frame.shape, order="F")
    plain = [position for position in range(frame.shape[1]) if position not in special]
    matrix[:, plain] = frame.iloc[:, plain].to_numpy(np.float64)
    for position in special:
        column = frame.iloc[:, position].rename(schema.name(position))
        if position in schema.empty or column.isna().all():
            matrix[:, position] = np.nan
        elif position in schema.levels:
            matrix[:, position] = _level_numbers(column, schema.levels[position])
        else:
            matrix[:, position] = _measurements(column, schema.kind(position))
    return matrix


def in_schema_order(frame: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    """Pick a frame's columns by name.

    Columns without names are called 0, 1, ..., and go by position if those names do not match.
    """
    names = _names(frame)
    if names == schema.names:
        return frame
    wanted = schema.names or tuple(map(str, range(schema.n_columns)))
    position = {str(name): index for index, name in enumerate(frame.columns)}
    absent = [name for name in wanted if name not in position]
    if absent and (names is None or schema.names is None):
        return frame
    if absent:
        raise ValueError(
            f"The model needs {len(absent)} column(s) that the data lack: "
            f"{', '.join(map(repr, absent[:10]))}. Add them; their cells may be empty."
        )
    return frame.iloc[:, [position[name] for name in wanted]]


def _names(frame: pd.DataFrame) -> tuple[str, ...] | None:
    if frame.columns.equals(pd.RangeIndex(frame.shape[1])):
        return None
    names = tuple(map(str, frame.columns))
    if len(set(names)) < len(names):
        twice = pd.Index(names)[pd.Index(names).duplicated()][0]
        raise ValueError(f"More than one column is named {twice!r}. Rename or drop one.")
    return names


def _special_columns(frame: pd.DataFrame) -> list[int]:
    """List the columns that are not plain numpy numbers."""
    return [
        position
        for position, dtype in enumerate(frame.dtypes)
        if not (isinstance(dtype, np.dtype) and dtype.kind in "biuf")
    ]


def _kind_of(column: pd.Series) -> Kind:
    content = types.infer_dtype(column.dropna())
    if content in _NUMBERS | _DURATIONS:
        return "number"
    if content in _DATES:
        return "date"
    if content == "complex":
        raise ValueError(f"Complex data not supported, but column {column.name!r} holds some.")
    if content.startswith("mixed"):
        values = column.dropna()
        for value in values:
            if not isinstance(value, str | numbers.Number | np.bool_):
                raise TypeError(
                    f"Column {column.name!r} holds a {type(value).__name__}, but each cell of the "
                    "argument must be a string, a number or a date."
                )
        words = [value for value in values if isinstance(value, str)]
        if not words:
            return "number"
        raise ValueError(
            f"Column {column.name!r} mixes numbers with text such as {words[0]!r}. Correct the "
            "text, or convert the column with .astype('category') if these are all codes."
        )
    return "category"


def _warn_of_numbers_as_text(column: pd.Series, levels: Sequence[Level]) -> None:
    if len(levels) <= _FEW_LEVELS or isinstance(column.dtype, pd.CategoricalDtype):
        return
    if pd.to_numeric(pd.Series(levels), errors="coerce").notna().mean() > 0.9:
        notify(
            f"Column {column.name!r} holds numbers as text, such as {levels[len(levels) // 2]!r}, "
            "which are taken as categories without an order. Convert it with pd.to_numeric, or "
            "with .astype('category') if these are codes."
        )


def _as_level(value: Any) -> Level:
    if isinstance(value, np.number | np.bool_ | np.str_):
        value = value.item()
    return value if type(value) in (str, int, float, bool) else str(value)


def _level_numbers(column: pd.Series, levels: Sequence[Level]) -> Floats:
    codes, distinct = pd.factorize(column)
    found = [_as_level(value) for value in distinct]
    if not {isinstance(v, str) for v in found} & {isinstance(v, str) for v in levels}:
        raise ValueError(
            f"Column {column.name!r} held categories such as {levels[0]!r} in training, but now "
            f"holds {found[0]!r}. Give it the type that it had then."
        )
    number = {level: position for position, level in enumerate(levels)}
    return np.array([*(number.get(value, np.nan) for value in found), np.nan])[codes]


def _measurements(column: pd.Series, kind: Kind) -> Floats:
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object)
    if _kind_of(column) != kind:
        raise ValueError(
            f"Column {column.name!r} held {kind}s in training, but now holds "
            f"{column.dropna().iloc[0]!r}. Convert it to {kind}s."
        )
    if kind == "date":
        if isinstance(column.dtype, pd.PeriodDtype):
            column = column.dt.to_timestamp()
        moments = pd.to_datetime(column, utc=True).dt.tz_localize(None).to_numpy()
        # Whole seconds first, so that the result is the same in every unit of time.
        seconds = moments.astype("datetime64[s]")
        second = np.timedelta64(1, "s")
        return (seconds - np.datetime64(0, "s")) / second + (moments - seconds) / second
    if types.infer_dtype(column.dropna()) in _DURATIONS:
        column = pd.to_timedelta(column).dt.total_seconds()
    return column.to_numpy(np.float64, na_value=np.nan)
