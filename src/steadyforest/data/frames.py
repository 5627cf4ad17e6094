"""Typing the columns of a pandas frame, and turning them into floats."""

import numbers
from contextlib import suppress
from datetime import date
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api import types

from steadyforest._utils.checks import check_memory, notify
from steadyforest._utils.text import normal_spelling, spells_date, spells_number
from steadyforest.data.features.text import MOST_CHARACTERS, OTHER_TEXT, is_text
from steadyforest.data.identifiers import names_a_person
from steadyforest.data.levels import (
    are_truth_values,
    is_ordered,
    level_numbers,
    levels_of,
    sorted_levels,
)
from steadyforest.data.records import notice_duration, notice_zone, wrong_kind
from steadyforest.data.schema import COLUMN_SETS, Level, Schema
from steadyforest.data.values import (
    has_zone,
    holds_values,
    parsed,
    seconds_long,
    seconds_since_1970,
    zone_of,
)
from steadyforest.kernels.arrays import Floats

_MOST_ROWS, _MOST_CELLS = 32, 2048
# By what pandas finds in a column.
_KINDS = (
    dict.fromkeys(["integer", "floating", "mixed-integer-float", "decimal"], "number")
    | dict.fromkeys(["boolean", "empty"], "number")
    | dict.fromkeys(["timedelta", "timedelta64", "time"], "duration")
    | dict.fromkeys(["date", "datetime", "datetime64", "period"], "date")
)


def few_rows_to_floats(frame: pd.DataFrame, schema: Schema) -> Floats | None:
    """Convert a few rows of plain numbers and known levels, without pandas' overhead.

    Return None for any other frame, and so leave all notices and errors to `frame_to_floats`.
    """
    if not schema.levels or len(frame) > _MOST_ROWS or frame.size > _MOST_CELLS:
        return None
    not_numbers = schema.dates | schema.durations | schema.empty
    columns = frame.to_numpy(object).T.tolist()
    for position, cells in enumerate(columns):
        levels = schema.levels.get(position)
        for row, cell in enumerate(cells):
            if (
                position in schema.left_out | schema.text
                or cell is None
                or cell is pd.NA
                or (type(cell) is float and cell != cell)
            ):
                cells[row] = np.nan
            elif position in not_numbers:
                return None
            elif levels is None:
                if type(cell) not in (float, int, bool):
                    return None
            # No float: pandas may have rounded a whole number to it.
            elif type(cell) in (str, int, bool) and cell in levels:
                cells[row] = levels.index(cell)
            else:
                return None
    return np.array(columns, np.float64).T


def find_text(frame: pd.DataFrame) -> frozenset[int]:
    """Return the columns that hold text. Those that `attrs["types"]` names are as it says."""
    declared, found = frame.attrs.get("types", {}), set()
    for position in _special_columns(frame):
        column = frame.iloc[:, position]
        if column.name in declared or column.dtype.kind not in "OU" or is_ordered(column):
            found |= {position} if declared.get(column.name) == "text" and column.count() else set()
            continue
        with suppress(TypeError):  # Cells such as lists are refused when the table is converted.
            strings = np.asarray(column.dropna().unique(), object)
            is_personal = names_a_person(str(column.name)) and len(strings) > column.count() / 2
            if (
                not is_personal
                and types.infer_dtype(strings) == "string"
                and is_text(list(strings))
            ):
                found |= set() if holds_values(column) else {position}
    return frozenset(found)


def as_strings(column: pd.Series) -> NDArray[np.object_]:
    """Return a column's cells as unpadded strings in one spelling, and "" for its gaps."""
    codes, distinct = pd.factorize(column)
    cells = np.asarray(distinct, object)
    strings = [normal_spelling(str(it)[:MOST_CHARACTERS]).strip() for it in cells]
    return np.array([*strings, ""], object)[codes]


def describe_frame(
    frame: pd.DataFrame, left_out: frozenset[int] = frozenset(), text: frozenset[int] = frozenset()
) -> Schema:
    levels: dict[int, tuple[Level, ...]] = dict.fromkeys(text, (OTHER_TEXT,))
    sets, zones = {name: set[int]() for name in COLUMN_SETS} | {"text": set(text)}, {}
    for position in _special_columns(frame):
        column = without_arrow(frame.iloc[:, position])
        if position in left_out | text or column.isna().all():
            continue
        given = column
        if _holds_strings(column) and (held := holds_values(column)):
            column = parsed(column, held)
        kind = _kind_of(column)
        if kind == "category":
            levels[position] = levels_of(column)
        marks = {
            "ordered": is_ordered(column),
            "durations": kind == "duration",
            "dates": kind == "date",
            "zoned": kind == "date" and has_zone(column),
        }
        for name in filter(marks.get, marks):
            sets[name].add(position)
        if marks["zoned"]:
            zones[position] = zone_of(given, seconds_since_1970(column))
    if len(frame):
        suspects = np.flatnonzero(frame.iloc[:1].isna().to_numpy()[0])
        sets["empty"] = (
            set(suspects[frame.iloc[:, suspects].isna().all().to_numpy()].tolist()) - text
        )
    frozen: dict[str, Any] = {name: frozenset(columns) for name, columns in sets.items()}
    return Schema(frame.shape[1], names_of(frame), levels, zones=zones, **frozen).leaving_out(
        left_out
    )


def joint_schema(schemas: list[Schema]) -> Schema:
    """Return the schema of a table from those of its partitions."""
    first, levels, ordered = schemas[0], {}, set()
    for column in range(first.n_columns):
        filled = [schema for schema in schemas if column not in schema.empty]
        kinds = sorted({schema.kind(column) for schema in filled})
        if len(kinds) > 1:
            raise ValueError(
                f"Column {first.name(column)!r} holds a {kinds[0]} in some partitions and a "
                f"{kinds[1]} in others. Give it one type."
            )
        if kinds in (["category"], ["text"]):
            lists = {schema.levels[column] for schema in filled}
            if len(lists) == 1 and all(column in schema.ordered for schema in filled):
                levels[column] = lists.pop()
                ordered.add(column)
                continue
            levels[column] = sorted_levels(set().union(*lists))
            if any(column in schema.ordered for schema in filled):
                notify(
                    f"The partitions list the levels of {first.name(column)!r} differently, so "
                    "their order is not used. Give them all one CategoricalDtype."
                )
    sets: dict[str, Any] = {
        name: frozenset().union(*(getattr(schema, name) for schema in schemas))
        for name in ("dates", "durations", "zoned", "text")
    }
    sets["left_out"] = first.left_out
    sets["zones"] = {j: zone for schema in schemas for j, zone in schema.zones.items()}
    sets["empty"] = frozenset.intersection(*(schema.empty for schema in schemas))
    return Schema(first.n_columns, first.names, levels, ordered=frozenset(ordered), **sets)


def frame_to_matrix(frame: pd.DataFrame, schema: Schema) -> Any:
    """Convert a frame. One that holds a single small type of number keeps that type."""
    if (few := few_rows_to_floats(frame, schema)) is not None:
        return few
    if not _special_in(schema):
        first, *others = set(frame.dtypes.tolist())
        if _is_plain(first) and not others:
            return frame.to_numpy(first if first.itemsize < 8 else np.float64)
    return frame_to_floats(frame, schema)


def frame_to_floats(frame: pd.DataFrame, schema: Schema) -> Floats:
    """Convert a frame whose columns are in the schema's order."""
    what = f"{frame.shape[0]:,} rows by {frame.shape[1]:,} columns"
    check_memory(8 * frame.size, what, "Use fewer rows or columns")
    special = {*_special_columns(frame), *_special_in(schema)}
    if not special:
        return frame.to_numpy(np.float64)
    matrix = np.empty(frame.shape, order="F")
    plain = [position for position in range(frame.shape[1]) if position not in special]
    matrix[:, plain] = frame.take(plain, axis=1).to_numpy(np.float64)
    for position in special:
        column = without_arrow(frame.iloc[:, position])
        if not isinstance(column.name, str) or column.name != schema.name(position):
            column = column.rename(schema.name(position))
        if position in schema.empty | schema.text or pd.isna(column.array).all():
            matrix[:, position] = np.nan
        elif position in schema.levels:
            matrix[:, position] = level_numbers(column, schema.levels[position], schema.verbatim)
        else:
            matrix[:, position] = _measurements(column, schema, position)
    return matrix


def in_schema_order(frame: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    """Pick a frame's columns by name.

    Columns without names are called 0, 1, ..., and go by position if those names do not match.
    """
    names = names_of(frame)
    if names == schema.names:
        return frame
    wanted = schema.names or tuple(map(str, range(schema.n_columns)))
    position = {str(name): index for index, name in enumerate(frame.columns)}
    spared = {wanted[column] for column in schema.left_out}
    absent = [name for name in wanted if name not in position and name not in spared]
    if schema.names is None and len(position) < len(wanted) and names is None:
        return frame  # Its numbers are places, and do not say which column is lacking.
    if absent and (names is None or schema.names is None):
        return frame
    if absent:
        raise ValueError(
            f"The model needs {len(absent)} column(s) that the data lack: "
            f"{', '.join(map(repr, absent[:10]))}. Add them; their cells may be empty."
        )
    if lacking := sorted(spared - position.keys()):
        position |= {name: frame.shape[1] + place for place, name in enumerate(lacking)}
        blanks = pd.DataFrame(np.nan, frame.index, lacking)
        frame = pd.concat([frame, blanks], axis=1)
    return frame.iloc[:, [position[name] for name in wanted]]


def without_arrow(column: pd.Series) -> pd.Series:
    """Give Arrow's categories, dates and durations the types that pandas has for them."""
    if not isinstance(column.dtype, pd.ArrowDtype) or column.dtype.kind in "biufU":
        return column
    import pyarrow as pa

    cells = pa.array(column).to_pandas(date_as_object=False)
    return cells.set_axis(column.index).rename(column.name)


def names_of(frame: pd.DataFrame) -> tuple[str, ...] | None:
    labels = frame.columns.tolist()
    has_text = bool(labels) and isinstance(labels[0], str)
    if not has_text and frame.columns.equals(pd.RangeIndex(len(labels))):
        return None
    names = tuple(map(str, labels))
    if len(set(names)) < len(names):
        twice = pd.Index(names)[pd.Index(names).duplicated()][0]
        raise ValueError(f"More than one column is named {twice!r}. Rename or drop one.")
    return names


def _special_columns(frame: pd.DataFrame) -> list[int]:
    """List the columns that are not plain numpy numbers."""
    return [position for position, dtype in enumerate(frame.dtypes) if not _is_plain(dtype)]


def _special_in(schema: Schema) -> set[int]:
    return schema.converted | schema.empty


def _is_plain(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def _kind_of(column: pd.Series) -> str:
    content = types.infer_dtype(column.dropna() if column.dtype == object else column)
    if content in _KINDS:
        return _KINDS[content]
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


def _holds_strings(column: pd.Series) -> bool:
    """Tell whether it holds text, perhaps among numbers and dates."""
    content = types.infer_dtype(column)
    if content in ("mixed", "mixed-integer"):
        return all(isinstance(cell, str | numbers.Number | date) for cell in column.dropna())
    return content == "string"


def _spells(column: pd.Series, kind: str) -> bool:
    """Tell whether text is meant as the numbers or dates that the column held in training."""
    texts = column.dropna().astype(str)
    is_value = spells_date if kind == "date" else spells_number
    return any(is_value(text.strip()) for text in texts.unique()[:100])


def _measurements(column: pd.Series, schema: Schema, position: int) -> Floats:
    """Convert a column that held numbers, dates or durations in training."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object)
    then = "duration" if position in schema.durations else schema.kind(position)
    if then != "duration" and _holds_strings(column) and _spells(column, then):
        column = parsed(column, then)
    now = _kind_of(column)
    if (then, now) == ("number", "category") and are_truth_values(column.dropna().unique()):
        return np.where(column.isna(), np.nan, column.astype(str).str.lower() == "true")
    if now != then and {now, then} != {"number", "duration"}:
        raise wrong_kind(column.name, then, column.dropna().iloc[0])
    if now != then and not schema.verbatim:
        notice_duration(column.name, then, now)
    if now == "date":
        if not schema.verbatim and (zoned := has_zone(column)) != (position in schema.zoned):
            notice_zone(column.name, zoned)
        return seconds_since_1970(column)
    if now == "duration":
        return seconds_long(column)
    return column.to_numpy(np.float64, na_value=np.nan)
