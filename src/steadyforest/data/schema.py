"""What a model knows about its columns."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from operator import itemgetter
from typing import Any, Literal

import numpy as np

from steadyforest._utils.table_format import TableFormat
from steadyforest.data.features.base import DerivedColumn, Feature, Texts
from steadyforest.data.features.text import OTHER_TEXT, text_levels
from steadyforest.kernels.arrays import Floats, Ints

Level = str | int | float | bool
ColumnType = Literal["number", "date", "category", "text"]
COLUMN_SETS = ("dates", "empty", "ordered", "durations", "zoned", "left_out", "text")
_CLOSE_NAMES = 3


@dataclass(frozen=True)
class Schema:
    """Columns by name and categories by value. A column not listed otherwise holds numbers.

    In a matrix, a category is its position in `levels`, a date is seconds since 1970 (UTC), a
    duration is seconds, and a missing or unseen value is NaN. The `derived` columns follow the
    user's `n_columns`.
    """

    n_columns: int
    names: tuple[str, ...] | None = None
    levels: dict[int, tuple[Level, ...]] = field(default_factory=dict)
    dates: frozenset[int] = frozenset()
    empty: frozenset[int] = frozenset()  # had no value in training, and so no type
    ordered: frozenset[int] = frozenset()  # categories whose `levels` run from least to most
    durations: frozenset[int] = frozenset()  # numbers that were durations or times of day
    zoned: frozenset[int] = frozenset()  # dates that named their time zone
    # From format 1, which lacks those three, and tells apart levels that look the same.
    verbatim: bool = False
    table_format: TableFormat | None = field(default=None, compare=False)  # of the training file
    # Identifiers. They are also `empty`, whatever they held, and new tables may lack them.
    left_out: frozenset[int] = frozenset()
    text: frozenset[int] = frozenset()  # categories whose `levels` are only their common strings
    derived: tuple[Feature, ...] = ()
    zones: dict[int, str] = field(default_factory=dict, compare=False)  # known only while fitting

    @cached_property
    def cache(self) -> dict[str, Any]:
        return {}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "cache"}

    @cached_property
    def flat(self) -> "Schema":
        """The schema of a matrix, in which the derived columns count as columns like any other."""
        if not self.derived:
            return self
        names, levels, ordered = column_names(self), dict(self.levels), set(self.ordered)
        for feature, part in self.parts:
            if part.levels:
                levels[len(names)] = part.levels
            if part.ordered:
                ordered.add(len(names))
            names.append(f"{names[feature.columns[0]]}: {part.name}")
        plain = replace(self, derived=(), levels=levels, ordered=frozenset(ordered))
        return replace(plain, n_columns=len(names), names=tuple(names))

    @cached_property
    def parts(self) -> list[tuple[Feature, DerivedColumn]]:
        """Each derived column, with the feature that makes it."""
        return [
            (it, part)
            for it in self.derived
            for part in it.parts(
                [self.name(j) for j in it.columns], [self.levels.get(j, ()) for j in it.columns]
            )
        ]

    @property
    def width(self) -> int:
        """The number of columns in a matrix."""
        return self.n_columns + len(self.parts)

    @property
    def sources(self) -> Ints:
        """(2, width) the two input columns that each column comes from. Mostly they are equal."""
        ends = [(it.columns[0], it.columns[-1]) for it, _ in self.parts]
        own = np.tile(np.arange(self.n_columns), (2, 1))
        return np.hstack([own, np.array(ends, np.int64).reshape(-1, 2).T])

    def by_input(self, values: Floats, axis: int = 0) -> Floats:
        """Sum an axis of the matrix's columns by input column. Two sources get half each."""
        if not self.derived:
            return values
        values = np.moveaxis(values, axis, 0)
        sums = values[: self.n_columns].copy()
        for (feature, _), own in zip(self.parts, values[self.n_columns :], strict=True):
            sums[list(feature.columns)] += own / len(feature.columns)
        return np.moveaxis(sums, 0, axis)

    def completed(self, matrix: Floats, texts: Texts) -> Floats:
        """Fill in the text columns of a matrix of input columns, and add the derived ones."""
        if not (self.derived or self.text):
            return matrix if matrix.shape[1] == self.n_columns else matrix[:, : self.n_columns]
        full = np.empty((len(matrix), self.width), order="F")
        full[:, : self.n_columns], start = matrix[:, : self.n_columns], self.n_columns
        for column in self.text:
            full[:, column] = text_levels(texts[column], self.levels[column])
        for feature in self.derived:
            values = feature.values(full, texts)
            full[:, start : start + values.shape[1]] = values
            start += values.shape[1]
        return full

    def with_cell(self, matrix: Floats, column: int, cell: float) -> Floats:
        """Return a copy in which all rows have this cell, and the derived columns follow it."""
        edited = matrix.copy(order="F")
        edited[:, column], start = cell, self.n_columns
        level = self.levels[column][int(cell)] if column in self.text else ""
        for feature, parts in groupby(self.parts, itemgetter(0)):
            own = slice(start, start := start + len(list(parts)))
            if column in feature.columns:
                edited[:, own] = feature.values(
                    edited, {column: np.full(len(edited), level, object)}
                )
        return edited

    @property
    def unordered(self) -> dict[int, tuple[Level, ...]]:
        """The categories that trees split into sets of levels. They cut the others as numbers."""
        return {j: levels for j, levels in self.levels.items() if j not in self.ordered}

    @property
    def closed(self) -> list[int]:
        """The categories in which an unseen level counts as missing.

        Most text is not among them.
        """
        return [j for j, own in self.levels.items() if j not in self.text or OTHER_TEXT not in own]

    @property
    def converted(self) -> set[int]:
        """The columns whose cells were categories, dates or durations, and not numbers."""
        return {*self.levels, *self.dates, *self.durations}

    def name(self, column: int) -> str:
        return self.names[column] if self.names else f"x{column}"

    def kind(self, column: int) -> ColumnType:
        if column in self.levels:
            return "text" if column in self.text else "category"
        return "date" if column in self.dates else "number"

    def leaving_out(self, columns: Iterable[int]) -> "Schema":
        """Return the schema with these columns as identifiers, and nothing kept of their values."""
        gone = frozenset(map(int, columns))
        sets: dict[str, Any] = {name: getattr(self, name) - gone for name in COLUMN_SETS}
        sets |= {"empty": self.empty | gone, "left_out": self.left_out | gone}
        levels = {j: own for j, own in self.levels.items() if j not in gone}
        return replace(self, levels=levels, **sets)

    def take(self, columns: Iterable[int]) -> "Schema":
        """Return the types of these columns, without their names."""
        taken = np.fromiter(columns, np.int64)
        sets: dict[str, Any] = {
            name: frozenset(np.flatnonzero(np.isin(taken, list(getattr(self, name)))).tolist())
            for name in COLUMN_SETS
        }
        places = np.flatnonzero(np.isin(taken, list(self.levels))).tolist()
        levels = {place: self.levels[int(taken[place])] for place in places}
        return Schema(len(taken), None, levels, verbatim=self.verbatim, **sets)


def column_names(schema: Schema) -> list[str]:
    return [schema.name(column) for column in range(schema.n_columns)]


def is_name(schema: Schema, wanted: Any) -> bool:
    """Whether a tuple names one column, as under a MultiIndex."""
    return isinstance(wanted, tuple) and str(wanted) in (schema.names or ())


def one_or_several(schema: Schema, wanted: Any) -> list[Any]:
    is_one = isinstance(wanted, str) or not isinstance(wanted, Iterable)
    return [wanted] if is_one or is_name(schema, wanted) else list(wanted)


def find_columns(schema: Schema, wanted: list[Any]) -> list[int]:
    """Return the positions of columns that are given by name or by position."""
    names = column_names(schema)
    position = {name: place for place, name in enumerate(names)}
    found = []
    for column in wanted:
        if str(column) in position:
            found.append(position[str(column)])
        elif isinstance(column, int | np.integer) and 0 <= column < len(names):
            found.append(int(column))
        else:
            from difflib import get_close_matches

            close = get_close_matches(str(column), names, _CLOSE_NAMES, cutoff=0)
            raise ValueError(
                f"The model has no column {column!r}. The nearest names are "
                f"{', '.join(map(repr, close))}."
            )
    return found


def values_as_given(schema: Schema, column: int, cells: Floats) -> Any:
    """Turn cells of the matrix back into categories, dates or numbers."""
    import pandas as pd

    if column in schema.levels:
        levels = pd.Index([schema.levels[column][int(cell)] for cell in cells])
        if column in schema.ordered:
            return pd.Categorical(levels, levels[np.argsort(cells)].unique(), ordered=True)
        return pd.Categorical(levels, categories=levels.unique())
    if column in schema.dates:
        return pd.DatetimeIndex(np.round(cells * 1e3).astype("datetime64[ms]"))
    return cells


def infinity_error(schema: Schema, column: int) -> ValueError:
    return ValueError(
        f"Column {schema.name(column)!r} contains infinity. Replace it with NaN if it means "
        "missing, or with a large number."
    )
