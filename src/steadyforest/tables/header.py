"""Finding the header among the first rows of a sheet."""

from collections import Counter
from functools import cache
from itertools import pairwise

import numpy as np

from steadyforest._words import listed
from steadyforest.tables.categories import MISSING
from steadyforest.tables.dates import looks_like_date
from steadyforest.tables.durations import looks_like_duration
from steadyforest.tables.grid import Grid
from steadyforest.tables.names import folded
from steadyforest.tables.numerals import is_number
from steadyforest.tables.options import Options, notify, option

_SAMPLE_ROWS = 60
_SAMPLE_CELLS = 50_000
DOUBT = 0.002  # About so many first or last rows of data would be left out, with a notice.


def kind_of(cell: str) -> str | None:
    """Return "number" or "time" for what is one, and None for other text."""
    if is_number(cell):
        return "number"
    return "time" if looks_like_date(cell) or looks_like_duration(cell) else None


def is_value(cell: str) -> bool:
    """Return whether a cell is a number, a date or a duration."""
    return kind_of(cell) is not None


def find_header(sample: "Sample", filled: np.ndarray, options: Options) -> tuple[int | None, int]:
    """Return the row of the header, if any, and the first row below it and any titles.

    `filled` lists the rows that hold anything.
    """
    if options.header_row == 0:
        return None, int(filled[0])
    if options.header_row:
        if options.header_row - 1 not in filled:
            raise ValueError(f"Row {options.header_row} is empty, so it cannot be the header.")
        return options.header_row - 1, options.header_row

    if options.data_row and (filled >= options.data_row - 1).all():
        return None, int(filled[0])
    known = sample.row_with({*map(folded, [*(options.columns or ()), *options.types])})
    top = sample.below_titles() if known is None else known
    if options.data_row:
        top = min(top, int(np.searchsorted(filled, options.data_row - 1)) - 1)
    words, values = sample.words_and_values(sample.rows[top])
    as_usual = known is None and options.usual.header_row == 0 and len(words) <= len(values)
    is_sure = known is not None or bool(options.data_row)
    has_header = not as_usual and (is_sure or sample.is_header(top))
    row = int(filled[top])
    if top:
        titles = listed((" ".join(filter(None, cells)) for cells in sample.rows[:top]), 3)
        notify(
            f"The table starts in row {row + 1}; what stands above it was left out: {titles}. "
            f"If the header is in another row, name it, as in {option('header_row', 1)}."
        )
    return (row, row + 1) if has_header else (None, row)


class Sample:
    """The first rows that hold anything."""

    def __init__(self, grid: Grid, filled: np.ndarray, options: Options) -> None:
        self.numbers = filled[: min(_SAMPLE_ROWS, max(12, _SAMPLE_CELLS // len(grid.columns)))]
        self.rows = rows = grid.cells(self.numbers)
        self.missing = {*MISSING, *map(str.lower, options.missing)}
        self.kind_of = cache(kind_of)
        # The lower rows show what a column holds below many titles, the upper above a legend.
        kinds = {
            j: self._usual_kind(cells[len(rows) // 2 :][-12:]) or self._usual_kind(cells[1:25])
            for j, cells in enumerate(zip(*rows, strict=True))
        }
        self.value_columns = {j: kind for j, kind in kinds.items() if kind}

    def _usual_kind(self, cells: tuple[str, ...]) -> str | None:
        votes = [self.kind_of(cell) for cell in cells if self.is_present(cell)]
        return next(
            (kind for kind in ("number", "time") if 2 * votes.count(kind) > len(votes)), None
        )

    def is_present(self, cell: str) -> bool:
        return bool(cell) and cell.lower() not in self.missing

    def words_and_values(self, cells: list[str]) -> tuple[list[str], list[str]]:
        """Of a row's cells in columns of values, return those that do not fit and those that do."""
        sides: tuple[list[str], list[str]] = ([], [])
        for j, kind in self.value_columns.items():
            if self.is_present(cells[j]):
                sides[self.kind_of(cells[j]) == kind].append(cells[j])
        return sides

    def row_with(self, names: set[str]) -> int | None:
        """Return the first row that has all of two or more expected names."""
        if len(names) < 2:
            return None
        return next((i for i, row in enumerate(self.rows) if names <= {*map(folded, row)}), None)

    def below_titles(self) -> int:
        """Return the first row that is as wide as the table and is not above a fuller header."""
        sizes = [sum(map(bool, row)) for row in self.rows]
        widest = max(sizes)
        top = next(
            i
            for i, (row, size) in enumerate(zip(self.rows, sizes, strict=True))
            if 2 * size > widest or (widest == 2 and not row[0] and all(row[1:]))
        )
        for i in range(top + 1, min(top + 20, len(sizes) - 1)):
            set_apart = self.numbers[i] > self.numbers[i - 1] + 1 or self.rows[i - 1][0][:2] == "# "
            if sizes[i] + set_apart > max(sizes[:i]) and self.rows[i] != self.rows[top]:
                words, values = self.words_and_values(self.rows[i])
                if words and not values and (sizes[i] > max(sizes[:i]) or i <= 5):
                    top = i
        return top

    def is_header(self, top: int) -> bool:
        """Return whether a row names the columns, with a notice unless it plainly does."""
        row, number = self.rows[top], int(self.numbers[top]) + 1
        words, values = self.words_and_values(row)
        if len(words) > len(values):
            return True
        below = [other for other in self.rows[top + 1 :] if other != row or len(row) == 1]
        recurs = [
            any(other[j] == cell for other in below)
            for j, cell in enumerate(row)
            if cell and not self.kind_of(cell)
        ]
        looks_like_data = any(recurs) and 2 * sum(recurs) >= len(recurs)
        if not values and not looks_like_data:
            if not words and below and chance_as_data(row, below) > DOUBT:
                notify(
                    f"Row {number} was taken as the header, but nothing sets it apart from the "
                    f"text below: {listed(row)}. If it is data, use {option('header_row', 0)}."
                )
            return True
        if not looks_like_data and (words or _count_up(values)):
            notify(
                f"Row {number} was taken as the header, though it has numbers: {listed(row)}. "
                f"If it is data, use {option('header_row', 0)}."
            )
            return True
        notify(
            f"Row {number} looks like data, not like a header: {listed(row)}. The columns were "
            f"named column_1, column_2... If it is the header, use {option('header_row', number)}."
        )
        return False


def chance_as_data(row: list[str], below: list[list[str]]) -> float:
    """Estimate how often a row of data has cells that are new to their columns, as this has.

    A value is new about as often as values occur only once (Good and Turing's estimate).
    """
    chance = 1.0
    for cell, column in zip(row, zip(*below, strict=True), strict=True):
        counts = Counter(column)
        if cell and cell not in counts:
            chance *= (1 + [*counts.values()].count(1)) / (1 + len(column))
    return chance


def _count_up(cells: list[str]) -> bool:
    """Whether cells go up in even steps, as years and default names do."""
    if len(cells) < 2 or not all(cell.isdecimal() and len(cell) < 9 for cell in cells):
        return False
    steps = {int(b) - int(a) for a, b in pairwise(cells)}
    return len(steps) == 1 and min(steps) > 0 and (len(cells) > 3 or steps == {1})
