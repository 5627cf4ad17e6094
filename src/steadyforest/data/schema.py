"""What a model knows about its columns."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from steadyforest._utils.table_format import TableFormat
from steadyforest.kernels.arrays import Floats

Level = str | int | float | bool
ColumnType = Literal["number", "date", "category"]
COLUMN_SETS = ("dates", "empty", "ordered", "durations", "zoned", "left_out")  # of a `Schema`
_CLOSE_NAMES = 3


@dataclass(frozen=True)
class Schema:
    """Columns by name and categories by value. A column not listed otherwise holds numbers.

    In a matrix, a category is its position in `levels`, a date is seconds since 1970 (UTC), a
    duration is seconds, and a missing or unseen value is NaN.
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
    table_format: TableFormat | None = field(
        default=None, compare=False
    )  # of the file that was trained on
    # Identifiers. They are also `empty`, whatever they held, and new tables may lack them.
    left_out: frozenset[int] = frozenset()

    @property
    def unordered(self) -> dict[int, tuple[Level, ...]]:
        """The categories that trees split into sets of levels. They cut the others as numbers."""
        return {j: levels for j, levels in self.levels.items() if j not in self.ordered}

    @property
    def converted(self) -> set[int]:
        """The columns whose cells were categories, dates or durations, and not numbers."""
        return {*self.levels, *self.dates, *self.durations}

    def name(self, column: int) -> str:
        return self.names[column] if self.names else f"x{column}"

    def kind(self, column: int) -> ColumnType:
        if column in self.levels:
            return "category"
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
    if column in schema.levels:
        levels = pd.Index([schema.levels[column][int(cell)] for cell in cells])
        if column in schema.ordered:
            return pd.Categorical(levels, levels[np.argsort(cells)].unique(), ordered=True)
        return pd.Categorical(levels, categories=levels.unique())
    if column in schema.dates:
        return pd.DatetimeIndex(np.round(cells * 1e3).astype("datetime64[ms]"))
    return cells
