"""What a model knows about its columns."""

from dataclasses import dataclass, field
from typing import Literal

Level = str | int | float | bool
Kind = Literal["number", "date", "category"]


@dataclass(frozen=True)
class Schema:
    """Columns by name and categories by value. A column not listed otherwise holds numbers.

    In a matrix, a category is its position in `levels`, a date is seconds since 1970 (UTC), and a
    missing or unseen value is NaN.
    """

    n_columns: int
    names: tuple[str, ...] | None = None
    levels: dict[int, tuple[Level, ...]] = field(default_factory=dict)
    dates: frozenset[int] = frozenset()
    empty: frozenset[int] = frozenset()  # had no value in training, and so no type

    def name(self, column: int) -> str:
        return self.names[column] if self.names else f"x{column}"

    def kind(self, column: int) -> Kind:
        if column in self.levels:
            return "category"
        return "date" if column in self.dates else "number"
