"""Writing imputed cells back into the user's frame, in its own types."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from steadyforest.data.frames import without_arrow
from steadyforest.data.schema import Schema
from steadyforest.data.values import has_zone
from steadyforest.kernels.arrays import Floats


def fill_frame(frame: pd.DataFrame, filled: Floats, schema: Schema) -> pd.DataFrame:
    """Return a copy of a frame in the schema's order. Only its missing cells change."""
    result = frame.copy()
    for position in range(schema.n_columns):
        column = frame.iloc[:, position]
        gaps = column.isna().to_numpy() & ~np.isnan(filled[:, position])
        if not gaps.any():
            continue
        column = without_arrow(column)
        values: Any = filled[gaps, position]
        if position in schema.levels:
            values = np.array(schema.levels[position], object)[values.astype(np.intp)]
            column = _open_to(column, schema.levels[position], values)
        elif position in schema.dates:
            column, values = _as_dates(column, values)
        else:
            column, values = _as_numbers(column, values)
        cells = column.array.copy()
        cells[gaps] = values
        result.isetitem(position, pd.Series(cells, frame.index, column.dtype))
    return result


def _open_to(column: pd.Series, levels: tuple[Any, ...], values: Any) -> pd.Series:
    """Return the column in a type that can hold these categories."""
    if not isinstance(column.dtype, pd.CategoricalDtype):
        holds_text = isinstance(column.dtype, pd.StringDtype) and isinstance(levels[0], str)
        return column if holds_text else column.astype(object)
    own = column.cat.categories
    # A schema knows a category such as an interval only by its text.
    by_text = {str(level): level for level in own}
    values[:] = [by_text.get(value, value) for value in values]
    return column.cat.add_categories([level for level in pd.unique(values) if level not in own])


def _as_dates(column: pd.Series, seconds: Floats) -> tuple[pd.Series, Any]:
    moments = pd.DatetimeIndex(np.round(seconds).astype("datetime64[s]"))
    if isinstance(column.dtype, pd.PeriodDtype):
        return column, moments.to_period(column.dtype.freq)
    if types.infer_dtype(column) == "date" and column.dtype == object:
        return column, moments.round("D").date
    column = pd.to_datetime(column, utc=column.dtype == object and has_zone(column))
    if column.dt.tz is not None:
        moments = moments.tz_localize("UTC").tz_convert(column.dt.tz)
    return column, moments


def _as_numbers(column: pd.Series, values: Floats) -> tuple[pd.Series, Any]:
    content = types.infer_dtype(column.dropna() if column.notna().any() else column)
    if content.startswith("timedelta"):
        column = pd.to_timedelta(column)
        return column, pd.to_timedelta(values, unit="s").as_unit(column.dt.unit)
    if content == "time":
        return column, pd.to_datetime(np.round(values), unit="s").time
    if content == "boolean" and np.isin(values, (0, 1)).all():
        return column, values.astype(bool)
    if content == "integer" and not (values % 1).any():
        return column if column.dtype == object else _wide_enough(column, values), values.astype(
            int
        )
    if content != "floating":
        return column.astype(np.float64), values
    return column, values.astype(getattr(column.dtype, "numpy_dtype", column.dtype))


def _wide_enough(column: pd.Series, values: Floats) -> pd.Series:
    limits = np.iinfo(column.dtype.numpy_dtype)
    fits = limits.min <= values.min() and values.max() <= limits.max
    return column if fits else column.astype("Int64")
