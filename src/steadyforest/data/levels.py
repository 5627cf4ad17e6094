"""The levels of a category: listing them in training, and finding them again in new rows."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from steadyforest._utils.checks import notify
from steadyforest._utils.text import normal_spelling
from steadyforest.data.schema import Level
from steadyforest.kernels.arrays import Floats


def is_ordered(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype) and bool(column.dtype.ordered)


def are_truth_values(values: Iterable[Any]) -> bool:
    """pandas reads a file's True and False as booleans, and `read_table` as two levels."""
    return all(str(value).lower() in ("true", "false") for value in values)


def levels_of(column: pd.Series) -> tuple[Level, ...]:
    """List the levels that occur or, if they have an order, all that it declares."""
    if is_ordered(column):
        return tuple(dict.fromkeys(map(_as_level, column.cat.categories)))
    found = {_as_level(value) for value in column.dropna().unique()}
    levels = sorted_levels(found)
    if len(levels) < len(found):
        notify(
            f"Column {column.name!r} spells some categories in two ways that look the same, as in "
            f"{min(found.difference(levels))!a}. They were taken as one."
        )
    return levels


def sorted_levels(found: Iterable[Level]) -> tuple[Level, ...]:
    """Sort levels, and of those that look the same keep one: the normal spelling if it occurs."""
    kept: dict[Level, Level] = {}
    for level in sorted(found, key=lambda level: (_normal(level) != level, _rank(level))):
        kept.setdefault(_normal(level), level)
    return tuple(sorted(kept.values(), key=_rank))


def new_levels(found: Iterable[Any], known: Sequence[Level], verbatim: bool) -> tuple[Level, ...]:
    """Return the values that `level_numbers` would not find among the known levels."""
    old = {*known, *map(_normal, known)}
    levels = map(_as_level, found)
    return tuple(v for v in levels if v not in old and (verbatim or _normal(v) not in old))


def level_numbers(column: pd.Series, levels: Sequence[Level], verbatim: bool) -> Floats:
    """Return each cell's position in `levels`, or NaN."""
    number: dict[Any, int] = {level: position for position, level in enumerate(levels)}
    if isinstance(column.array, pd.Categorical):
        declared = [number.get(_as_level(value)) for value in column.array.categories.tolist()]
        if None not in declared:
            return np.array([*declared, np.nan]).take(column.array.codes)
    codes, distinct = pd.factorize(column)
    found = [_as_level(value) for value in distinct]
    if not all(value in number for value in found):
        if column.dtype.kind in "mM":
            number, found = _as_times(levels, column.dtype.kind), list(distinct)
        elif {isinstance(v, str) for v in found} & {isinstance(v, str) for v in levels}:
            number = {_normal(level): position for level, position in number.items()} | number
            found = found if verbatim else [v if v in number else _normal(v) for v in found]
        elif are_truth_values(levels) and are_truth_values(found):
            number = {str(level).lower(): position for level, position in number.items()}
            found = [str(value).lower() for value in found]
        else:
            number = {}
        if not number:
            raise ValueError(
                f"Column {column.name!r} held categories such as {levels[0]!r} in training, but "
                f"now holds {found[0]!r}. Give it the type that it had then."
            )
    return np.array([*(number.get(value, np.nan) for value in found), np.nan])[codes]


def _as_times(levels: Sequence[Level], kind: str) -> dict[Any, int]:
    """Find levels by the dates or durations that they spell."""
    texts = [re.sub(r"^\d\d?:\d\d$", r"\g<0>:00", v) if isinstance(v, str) else "" for v in levels]
    if kind == "m":
        times = pd.to_timedelta([v if ":" in v else "" for v in texts], errors="coerce")
    else:
        times = pd.to_datetime(texts, errors="coerce", format="ISO8601", utc=True)
    number = {time: position for position, time in enumerate(times) if time is not pd.NaT}
    return number if kind == "m" else number | {t.tz_localize(None): k for t, k in number.items()}


def _as_level(value: Any) -> Level:
    if isinstance(value, np.number | np.bool_ | np.str_):
        value = value.item()
    return value if type(value) in (str, int, float, bool) else str(value)


def _normal(level: Level) -> Level:
    return normal_spelling(level) if isinstance(level, str) else level


def _rank(level: Level) -> tuple[bool, Level]:
    return isinstance(level, str), level


def declares_any(categorical_features: Any) -> bool:
    """Tell whether it goes beyond the columns' own types, which always count."""
    if isinstance(categorical_features, str):
        return categorical_features != "from_dtype"
    return categorical_features is not None and np.size(categorical_features) > 0


def with_categories(frame: pd.DataFrame, categorical_features: Any) -> pd.DataFrame:
    """Return the frame with those columns as categories, and leave the user's as it is."""
    frame = frame.copy(deep=False)
    for position in _positions(categorical_features, list(map(str, frame.columns))):
        frame.isetitem(position, frame.iloc[:, position].astype("category"))
        frame.attrs["types"] = frame.attrs.get("types", {}) | {frame.columns[position]: "category"}
    return frame


def _positions(declared: Any, names: list[str]) -> list[int]:
    items = np.asarray(declared, object)
    content = pd.api.types.infer_dtype(items, skipna=False) if items.ndim == 1 else None
    if content == "boolean" and len(items) == len(names):
        return np.flatnonzero(items.astype(bool)).tolist()
    if content == "integer" and all(0 <= item < len(names) for item in items):
        return list(map(int, items))
    if content == "string":
        position = {name: place for place, name in enumerate(names)}
        if unknown := [item for item in items if item not in position]:
            raise ValueError(f"categorical_features names {unknown[0]!r}, which is not a column.")
        return [position[item] for item in items]
    raise ValueError(
        "categorical_features must be None, 'from_dtype', or a list of columns: their names, their "
        f"positions from 0 to {len(names) - 1}, or {len(names)} booleans. It is {declared!r}."
    )
