"""Finding totals and notes below a table."""

import re

import numpy as np
import pyarrow.compute as pc

from steadyforest._words import listed
from steadyforest.tables import numerals
from steadyforest.tables.grid import Grid, Text, take, trimmed, without
from steadyforest.tables.header import is_value
from steadyforest.tables.options import notify, option

_LABEL = re.compile(
    r"\W*((grand|sub|overall|column)[ -]?)?"
    r"(tota(ls?|le|al|ux)|sum(me|ma)?|som(a|me)|suma|(ins)?gesamt\w*|average|avg|mean)\b",
    re.IGNORECASE,
)
_MOST_ROWS = 10


def count_footer(grid: Grid, rows: np.ndarray) -> int:
    """Return how many of the last of `rows`, the filled ones under the header, are not data."""
    first = max(1, len(rows) - _MOST_ROWS)
    tail = dict(enumerate(grid.cells(rows[first:]), first))
    end = len(rows)
    while end - 1 in tail and _is_lone_text(tail[end - 1]) and len(grid.columns) > 1:
        end -= 1
    while end < len(rows) and not _starts_notes(grid, rows, end, tail[end]):
        end += 1
    # From the top, so that an average below a total is checked against the data alone.
    start = end
    while start - 1 in tail and (start == end or any(map(_LABEL.match, tail[start - 1]))):
        start -= 1
    for i in range(start, end):
        if _sums_up(grid, rows[:i], tail[i]):
            end = i
            break

    if end < len(rows):
        notify(
            f"Left out the totals or notes from row {rows[end] + 1} on: "
            f"{listed(filter(None, tail[end]))}. If they are data, use {option('footer_rows', 0)}."
        )
    elif tail and _is_doubtful(grid, rows[:-1], tail[end - 1]):
        notify(
            f"Row {rows[-1] + 1} was kept, but may be a total or a note: "
            f"{listed(filter(None, tail[end - 1]))}. To leave it out, use "
            f"{option('footer_rows', 1)}."
        )
    return len(rows) - end


def is_all_footer(grid: Grid, rows: np.ndarray) -> bool:
    """Return whether each of the rows is a note, or is labelled as a total or a mean."""
    return len(rows) < _MOST_ROWS and all(
        _is_lone_text(cells) or any(map(_LABEL.match, cells)) for cells in grid.cells(rows)
    )


def _is_lone_text(cells: list[str]) -> bool:
    filled = [cell for cell in cells if cell]
    return len(filled) == 1 and not is_value(filled[0])


def _starts_notes(grid: Grid, rows: np.ndarray, i: int, cells: list[str]) -> bool:
    """Whether a lone text stands apart from the table, or is a phrase where none belongs."""
    j, text = next((j, cell) for j, cell in enumerate(cells) if cell)
    if rows[i] > rows[i - 1] + 1 and rows[i - 1] - rows[0] == i - 1:
        return True
    above = trimmed(take(grid.columns[j], rows[:i][-50:])).drop_null().to_pylist()
    if not any(map(str.isalnum, text)) and len(text) > 2:  # A rule or a fence.
        return True
    return " " in text and (grid.length(rows[i]) == 1 or all(map(is_value, above)))


def _is_doubtful(grid: Grid, above: np.ndarray, cells: list[str]) -> bool:
    lone = len(cells) > 2 and _is_lone_text(cells)
    return any(
        (_LABEL.match(cell) or (lone and " " in cell)) and _is_new(grid.columns[j], above, cell)
        for j, cell in enumerate(cells)
    )


def _is_new(column: Text, above: np.ndarray, cell: str) -> bool:
    return pc.index(trimmed(take(column, above)), cell).as_py() < 0


def _sums_up(grid: Grid, above: np.ndarray, cells: list[str]) -> bool:
    """Whether a row is labelled as a total and adds up, or has nothing but several sums."""
    words = {j: cell for j, cell in enumerate(cells) if cell and not numerals.is_number(cell)}
    labels = [(j, cell) for j, cell in words.items() if _LABEL.match(cell)]
    labelled = any(_is_new(grid.columns[j], above, cell) for j, cell in labels)
    if len(above) < 2 or (words and not labelled):
        return False
    n_sums = n_numbers = 0
    for j, cell in enumerate(cells):
        if not cell or j in words:
            continue
        n_numbers += 1
        column = trimmed(take(grid.columns[j], above))
        fits = adds_up(column, cell, fewest=2 if labelled else 3, or_mean=labelled)
        if not fits and not labelled and any(digit in cell for digit in "123456789"):
            return False
        n_sums += fits
    if not labelled:
        return n_sums >= 2
    # A firm called Total has other text beside it, and one of its numbers may fit by chance.
    return n_sums >= 1 and (len(words) == len(labels) or 2 * n_sums > n_numbers)


def adds_up(column: Text, cell: str, *, fewest: int, or_mean: bool = False) -> bool:
    """Whether `cell` is, up to rounding, the sum of a column of at least `fewest` numbers."""
    total = np.array([cell])
    for decimal in ".,":
        values = numerals.plain_numbers(column)
        if values is None:
            values = _numbers(column, decimal)
        values = values[np.isfinite(values)]
        [stated] = _numbers(pc.cast(total, "string"), decimal)
        if np.count_nonzero(values) < fewest or not stated:
            continue
        decimals = re.search(f"[{decimal}]([0-9]+)", cell)
        slack = 10.0 ** -(len(decimals[1]) + 2 * ("%" in cell)) / 2 if decimals else 0
        results = [values.sum(), values.mean()] if or_mean else [values.sum()]
        if np.isclose(stated, results, rtol=1e-9, atol=slack).any():
            return True
    return False


def _numbers(text: Text, decimal: str) -> np.ndarray:
    numbers = without(text, ~numerals.are_numbers(text, decimal))
    return numerals.written_numbers(numbers, np.full(len(text), decimal == ","))
