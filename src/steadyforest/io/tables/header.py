"""Finding the header among the first rows of a sheet."""

import re
from collections import Counter
from dataclasses import replace
from functools import cache
from itertools import pairwise

import numpy as np
import pyarrow.compute as pc

from steadyforest._utils.text import listed
from steadyforest.io.tables.dates import looks_like_date, looks_like_duration
from steadyforest.io.tables.grid import Grid, matches, take, trimmed
from steadyforest.io.tables.kinds import MISSING
from steadyforest.io.tables.numerals import is_number
from steadyforest.io.tables.options import SPACES, Options, folded, notify, option, type_option

_SAMPLE_ROWS = 60
_SAMPLE_CELLS = 50_000
DOUBT = 0.002  # About so many first or last rows of data would be left out, with a notice.
ROW_NAMES = "row_names"
_MOST_ROWS = 3
_RULE = re.compile(r"[-=_+: ]*[-=_]{2}[-=_+: ]*")
_YEAR = re.compile(r"(19|20)\d\d")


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


def count_subheaders(
    grid: Grid, rows: np.ndarray, titles: list[str], sample: Sample, options: Options
) -> int:
    """Return how many of the first of `rows`, which are those below the header, are not data."""
    for count, cells in enumerate(grid.cells(rows[: min(_MOST_ROWS, len(rows) - 1)])):
        filled = [cell for cell in cells if cell]
        is_rule = any(len(cell) > 2 for cell in filled) and all(
            _RULE.fullmatch(cell) or cell == "-" for cell in filled
        )
        below = rows[count + 1 :]
        # To a model, a row of new categories is still a row to predict.
        is_odd = options.columns is None and _stands_out(grid, below, cells, sample, count > 0)
        is_units = _labels_columns(grid, below, cells, titles, sample)
        if not (is_rule or is_odd or is_units or _are_no_units(grid, below, cells, titles)):
            if len(cells) > 1 and not "".join(cells).strip("-"):
                notify(
                    f"Row {rows[count] + 1} has only dashes, and was kept. If it is not data, "
                    f"use {option('data_row', int(rows[count]) + 2)}."
                )
            return count
    return max(0, min(_MOST_ROWS, len(rows) - 1))


def _stands_out(
    grid: Grid, below: np.ndarray, cells: list[str], sample: Sample, under_units: bool
) -> bool:
    """Whether a row has only text, all of it new to columns whose other cells recur."""
    present = [j for j, cell in enumerate(cells) if sample.is_present(cell)]
    if len(present) < 2 - under_units or any(sample.kind_of(cells[j]) for j in present):
        return False
    if any(j in sample.value_columns for j in present) or not _are_new(grid, below, cells, present):
        return False
    own = [cell if sample.is_present(cell) else "" for cell in cells]
    return chance_as_data(own, grid.cells(below[:60])) < (0.1 if under_units else DOUBT)


def _labels_columns(
    grid: Grid, below: np.ndarray, cells: list[str], titles: list[str], sample: Sample
) -> bool:
    """Whether a row has words above numbers, and none of its cells recurs in its column."""
    words, values = sample.words_and_values(cells)
    present = [j for j, cell in enumerate(cells) if sample.is_present(cell)]
    named = [title for title in titles if title]
    spans = len(set(named)) < len(titles)  # A name stands for several columns.
    if spans and len(values) > 1 and all(map(_YEAR.fullmatch, values)):
        words, values = words + values, []
    # One word among other text may be a stray in a row of data.
    if values or not words or (len(words) == 1 < len(present)) or len(cells) == 1:
        return False
    return _are_new(grid, below, cells, present)


def _are_no_units(grid: Grid, below: np.ndarray, cells: list[str], titles: list[str]) -> bool:
    """Whether a row has dashes for "no unit". A row of gaps would spell them all in one way."""
    named = {cell for cell, title in zip(cells, titles, strict=True) if title}
    dashes = [j for j, cell in enumerate(cells) if cell]
    return named == {"-", ""} and _are_new(grid, below, cells, dashes)


def _are_new(grid: Grid, below: np.ndarray, cells: list[str], present: list[int]) -> bool:
    return all(
        pc.index(trimmed(take(grid.columns[j], below[:1000])), cells[j]).as_py() < 0
        for j in present[:100]
    )


def joined(titles: list[str], lower: list[str]) -> list[str]:
    """Complete the names that are blank or shared with the header's second row."""
    upper = titles.copy()
    for j in range(1, len(upper)):
        if not upper[j] and lower[j] and lower[j - 1]:
            upper[j] = upper[j - 1]
    counts = Counter(upper)
    return [
        f"{name} {more}".strip() if (not name or counts[name] > 1) and more.strip("-=_") else name
        for name, more in zip(upper, lower, strict=True)
    ]


def with_row_names(
    grid: Grid, header: int, rows: np.ndarray, titles: list[str], options: Options
) -> tuple[Grid, list[str], Options]:
    """Move the names to the right if each row starts with a name of its own, as R writes them."""
    width = grid.length(header) + 1
    if not len(rows) or any(grid.length(row) != width for row in rows[:100]):
        return grid, titles, options
    first, last = (trimmed(take(grid.columns[j], rows)) for j in (0, width - 1))
    if (
        pc.count_distinct(first).as_py() < len(rows)
        or matches(first, r"^-?\d*[.,]\d+$").any()
        or (last.null_count == len(rows) and grid.separator != SPACES)
        or (grid.separator == "," and not grid.quotes_text)  # The comma may be a decimal mark.
    ):
        return grid, titles, options
    if ROW_NAMES not in map(folded, [*(options.columns or ()), *options.types]):
        notify(
            "The header has one name fewer than the rows have cells, so the first cells were "
            f"left out as row names: {listed(first[:6].to_pylist())}. To keep them, use "
            f"{type_option(ROW_NAMES, 'category')}."
        )
        options = replace(options, drop=[*options.drop, ROW_NAMES])
    grid = replace(grid, other_lengths=grid.other_lengths | {header: width})
    return grid, [ROW_NAMES, *titles[:-1]], options
