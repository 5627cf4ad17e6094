"""Rows that come as dicts, as from a JSON request, to a numeric matrix. This needs only NumPy.

Each cell is read as it would be in a frame (`frames.py`), and refused if it would be there.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, date, datetime, time, timedelta
from functools import cached_property
from numbers import Number, Real
from typing import Any

import numpy as np

from steadyforest._utils.checks import WrongType, notify
from steadyforest._utils.text import listed, normal_spelling, shown, spells_date
from steadyforest.data.features.text import MOST_CHARACTERS
from steadyforest.data.markers import without_markers
from steadyforest.data.schema import Schema, column_names, infinity_error
from steadyforest.kernels.arrays import Floats

GAPS = ("", "na", "n/a", "nan", "null", "none", "?")  # among numbers or dates that come as text
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_TRUTHS = {"true": 1.0, "false": 0.0}
_EPOCH, _SECOND = datetime(1970, 1, 1, tzinfo=UTC), timedelta(seconds=1)
_NAN = float("nan")

Records = Sequence[Mapping[Any, Any]]


def as_records(X: Any) -> Records | None:
    """Return the rows of a dict, a dict of lists or a list of dicts; None for anything else."""
    if isinstance(X, list | tuple):
        return X if X and all(isinstance(row, Mapping) for row in X) else None
    if not isinstance(X, Mapping) or hasattr(X, "shape"):  # Some sparse matrices are dicts.
        return None
    if not X or not all(
        isinstance(it, list | tuple) or getattr(it, "ndim", 0) for it in X.values()
    ):
        return [X]
    if len(set(map(len, X.values()))) > 1:
        raise ValueError("The columns have different lengths. Give each a value for every row.")
    return [dict(zip(X, cells, strict=True)) for cells in zip(*X.values(), strict=True)]


class RecordReader:
    """Converts rows for one schema. It never changes, so threads can share it."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._needed = [j for j in range(schema.n_columns) if j not in schema.left_out]
        self._readers = {j: self._reader(j) for j in self._needed if j not in schema.text}
        self._closed = [j for j in schema.closed if j < schema.n_columns]

    def matrix(self, rows: Records) -> Floats:
        """Return the rows with their derived columns. Keys that the model lacks are ignored."""
        schema = self._schema
        if not rows:
            raise ValueError("X has 0 sample(s) while a minimum of 1 is required.")
        columns = self._columns(rows)
        cells: list[Any] = [[_NAN] * len(rows)] * schema.n_columns
        for j, read in self._readers.items():
            cells[j] = [_NAN if _is_gap(cell) else read(cell) for cell in columns[j]]
        matrix = np.array(cells, np.float64).T
        if np.isinf(matrix).any():
            raise infinity_error(schema, int(np.isinf(matrix).any(axis=0).argmax()))
        if schema.table_format and schema.table_format.missing:
            matrix = without_markers(schema, matrix)
        texts = {j: np.array([self._text(j, it) for it in columns[j]], object) for j in schema.text}
        return schema.completed(matrix, texts)

    def notice_unseen(self, rows: Records, matrix: Floats) -> None:
        for j in [j for j in self._closed if np.isnan(matrix[:, j]).any()]:
            pairs = zip(self._columns(rows)[j], matrix[:, j], strict=True)
            if unseen := [cell for cell, code in pairs if code != code and not _is_gap(cell)]:
                notify(
                    unseen_in_words(
                        self._schema.name(j), len(unseen), len(rows), dict.fromkeys(unseen)
                    )
                )

    def _columns(self, rows: Records) -> dict[int, list[Any]]:
        names = column_names(self._schema)
        try:
            return {j: [row[names[j]] for row in rows] for j in self._needed}
        except KeyError:
            rows = [{str(key): cell for key, cell in row.items()} for row in rows]
        if not self._schema.names and "0" in rows[0]:
            names = list(map(str, range(len(names))))
        for number, row in enumerate(rows):
            if absent := [names[j] for j in self._needed if names[j] not in row]:
                raise ValueError(
                    f"The model needs {len(absent)} column(s) that the data lack in row {number}: "
                    f"{listed(absent, 10)}. Add them; their cells may be None."
                )
        return {j: [row[names[j]] for row in rows] for j in self._needed}

    def _reader(self, j: int) -> Callable[[Any], float]:
        schema, name = self._schema, self._schema.name(j)
        if j in schema.empty:
            return lambda _: _NAN
        if j in schema.levels:
            return _Levels(name, schema.levels[j], schema.verbatim).number
        if j in schema.dates:
            return lambda cell: _date(name, cell, None if schema.verbatim else j in schema.zoned)
        return lambda cell: _number(name, cell, j in schema.durations, schema.verbatim)

    def _text(self, j: int, cell: Any) -> str:
        if _is_gap(cell):
            return ""
        _check_type(self._schema.name(j), cell)
        return normal_spelling(str(cell)[:MOST_CHARACTERS]).strip()


def unseen_in_words(name: str, n_unseen: int, n_rows: int, levels: Any) -> str:
    return (
        f"Column {shown(name)} has a category that the model has not seen in {n_unseen:,} of "
        f"{n_rows:,} rows: {listed(levels)}. Those cells count as missing."
    )


def notice_zone(name: Any, is_zoned: bool) -> None:
    notify(
        f"Column {name!r} had {'no' if is_zoned else 'a'} time zone in training, and now has "
        f"{'one' if is_zoned else 'none'}. Times without a zone are taken as UTC, so these may be "
        "shifted by some hours. Give them as they were in training."
    )


def notice_duration(name: Any, then: str, now: str) -> None:
    notify(
        f"Column {name!r} held {then}s in training, but now holds {now}s. A duration counts as its "
        "number of seconds: check that the numbers are seconds too."
    )


def wrong_kind(name: Any, then: str, cell: Any) -> ValueError:
    return ValueError(
        f"Column {name!r} held {then}s in training, but now holds {shown(cell)}. Convert "
        f"it to {then}s."
    )


def _is_gap(cell: Any) -> bool:
    if type(cell) is str:
        return False
    if cell is None or type(cell).__name__ in ("NAType", "NaTType"):
        return True
    return isinstance(cell, Number | np.generic) and bool(cell != cell)


def _check_type(name: str, cell: Any) -> None:
    if not isinstance(cell, str | Number | np.generic | date | time | timedelta):
        raise WrongType(
            f"Column {name!r} holds a {type(cell).__name__}, but each cell of the argument must be "
            "a string, a number or a date."
        )


def _number(name: str, cell: Any, is_duration: bool, is_quiet: bool) -> float:
    if type(cell) is float and not is_duration:
        return cell
    then, now = "duration" if is_duration else "number", "duration"
    _check_type(name, cell)
    if isinstance(cell, time):
        value = 3600 * cell.hour + 60 * cell.minute + cell.second + cell.microsecond / 1e6
    elif isinstance(cell, timedelta | np.timedelta64):
        value = cell / (_SECOND if isinstance(cell, timedelta) else np.timedelta64(1, "s"))
    elif isinstance(cell, Real | np.bool_) or type(cell).__name__ == "Decimal":
        value, now = _as_float(cell), "number"
    elif isinstance(cell, str) and not is_duration:
        text = cell.strip().lower()
        if not (text in GAPS or text in _TRUTHS or _NUMBER.fullmatch(text)):
            raise wrong_kind(name, then, cell)
        return _NAN if text in GAPS else _TRUTHS[text] if text in _TRUTHS else float(text)
    else:
        raise wrong_kind(name, then, cell)
    if now != then and not is_quiet:
        notice_duration(name, then, now)
    return float(value)


def _as_float(cell: Any) -> float:
    try:
        return float(cell)
    except OverflowError:  # JSON allows whole numbers of any length.
        return np.inf


def _date(name: str, cell: Any, was_zoned: bool | None) -> float:
    """Return the seconds since 1970."""
    given = cell
    if isinstance(cell, np.datetime64):
        cell = cell.astype("datetime64[us]").item()
    elif isinstance(cell, str):
        if cell.strip().lower() in GAPS:
            return _NAN
        cell = _parsed_date(cell.strip())
    if not isinstance(cell, date):
        _check_type(name, given)
        raise wrong_kind(name, "ISO 8601 date" if isinstance(given, str) else "date", given)
    moment = cell if isinstance(cell, datetime) else datetime.combine(cell, time())
    if was_zoned == (moment.tzinfo is None):
        notice_zone(name, not was_zoned)
    seconds, rest = divmod(moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH, _SECOND)
    return float(seconds + rest / _SECOND)


def _parsed_date(text: str) -> datetime | None:
    try:
        whole = (text + "-01" * (len(text) == 7)).replace("/", "-")
        return datetime.fromisoformat(whole) if spells_date(text) else None
    except ValueError:
        return None


class _Levels:
    """Finds one category's levels, as `levels.level_numbers` does."""

    def __init__(self, name: str, levels: Sequence[Any], verbatim: bool) -> None:
        self._name, self._levels, self._verbatim = name, levels, verbatim
        self._numbers = {level: place for place, level in enumerate(levels)}

    def number(self, cell: Any) -> float:
        _check_type(self._name, cell)
        level = cell.item() if isinstance(cell, np.number | np.bool_ | np.str_) else cell
        level = level if type(level) in (str, int, float, bool) else str(level)
        if level in self._numbers:
            return self._numbers[level]
        is_time = isinstance(cell, datetime | timedelta | np.datetime64 | np.timedelta64)
        if is_time and (day := str(level).removesuffix(" 00:00:00")) in self._numbers:
            return self._numbers[day]
        if isinstance(level, str) in self._kinds and not is_time:
            is_text = isinstance(level, str) and not self._verbatim
            return self._by_spelling.get(normal_spelling(level), _NAN) if is_text else _NAN
        if all(str(it).lower() in _TRUTHS for it in (level, *self._levels)):
            return self._by_spelling.get(str(level).lower() == "true", _NAN)
        raise ValueError(
            f"Column {self._name!r} held categories such as {self._levels[0]!r} in training, but "
            f"now holds {shown(level)}. Give it the type that it had then."
        )

    @cached_property
    def _kinds(self) -> set[bool]:
        return {isinstance(level, str) for level in self._levels}

    @cached_property
    def _by_spelling(self) -> dict[Any, int]:
        """The levels by their normal spelling, and "true" and "false" by what they stand for."""
        texts = {normal_spelling(str(level)): place for level, place in self._numbers.items()}
        return texts | {it.lower() == "true": texts[it] for it in texts if it.lower() in _TRUTHS}


def record_reader(schema: Schema) -> RecordReader:
    """Return the schema's reader, which is made once."""
    if "reader" not in schema.cache:
        schema.cache["reader"] = RecordReader(schema)
    return schema.cache["reader"]
