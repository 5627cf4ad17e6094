"""Rows that are no data: totals, subtotals, legends and notes."""

import math
import re
from itertools import islice, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from steadyforest._utils.text import listed
from steadyforest.io.tables import numerals
from steadyforest.io.tables.grid import Grid, Text, chunks, matches, take, trimmed, without
from steadyforest.io.tables.header import DOUBT, Sample, chance_as_data, is_value
from steadyforest.io.tables.numerals import is_number
from steadyforest.io.tables.options import Options, notify, option

_HEADING = re.compile(r"(?i)\W*(l[eé]gende?|keys?|codes|notes?|sources?|abbreviations)\s*(:|$)")
_MOST_ROWS = 300
_MOST_CODES = 20
_LABEL = re.compile(
    r"\W*((grand|sub|overall|column)[ -]?)?"
    r"(tota(ls?|le|al|ux)|sum(me|ma)?|som(a|me)|suma|(ins)?gesamt\w*|average|avg|mean)\b",
    re.IGNORECASE,
)
_MOST_FOOTER_ROWS = 10
_WORD = r"(?:(?:grand|sub|sous)[ -]?)?tota(?:ls?|le)|(?:zwischen|gesamt)?summe|sum|gesamt|ergebnis"
_SUBTOTAL_LABEL = rf"(?i)^\W*(?:{_WORD})\b|\b(?:{_WORD})\W*$"  # Spreadsheets write "North Total".
_PLAIN_LABEL = r"(?i)sub[ -]?total|zwischensumme"
_SAMPLE_CELLS = 150_000
_GROUPS_CHECKED = 5
_CELLS_CHECKED = 12


def count_legend(grid: Grid, rows: np.ndarray, sample: Sample) -> int:
    """Return how many of the last of `rows`, the filled ones under the header, are a legend.

    None of its rows looks like data. It is set apart by an empty row or a heading, or has
    several rows with words where the table has values, or with nothing but new categories.
    """
    sizes = [sum(map(bool, cells)) for cells in grid.cells(rows[: min(12, (len(rows) + 1) // 2)])]
    usual, tail = max(sizes, default=0), list[list[str]]()
    for i in range(len(rows) - 1, max(1, len(rows) - _MOST_ROWS), -1):
        [cells] = grid.cells(rows[i : i + 1])
        words, values = sample.words_and_values(cells)
        size = sum(map(bool, cells))
        if len(words) <= len(values) and (size >= usual or size > max(2, usual / 2)):
            break
        tail.insert(0, cells)
    wordy = [bool(sample.words_and_values(cells)[0]) for cells in tail]
    for k, cells in enumerate(tail):
        i, filled = len(rows) - len(tail) + k, [cell for cell in cells if cell]
        is_apart = rows[i] > rows[i - 1] + 1 and rows[i - 1] - rows[0] < 1.1 * i
        is_short = grid.length(rows[i]) < grid.length(rows[0]) or len(filled) < usual
        if not all(map(is_value, filled)) and (
            (is_apart and (is_short or len(tail) - k > 1))
            or (_HEADING.match(filled[0]) and is_short)
            or (wordy[k] and is_short and sum(wordy[k:]) > 1 and _are_new(tail[k:], sample))
            or (is_short and len(tail) - k > 1 and _stand_out(tail[k:], grid, rows[:i], sample))
        ):
            notify(
                f"Left out the legend or notes from row {rows[i] + 1} on: {listed(filled)}. If "
                f"they are data, use {option('footer_rows', 0)}."
            )
            return len(rows) - int(i)
    return 0


def _stand_out(tail: list[list[str]], grid: Grid, above: np.ndarray, sample: Sample) -> bool:
    """Whether rows have no values, and each has text that is new to a column whose cells recur."""
    if len(tail) > _MOST_CODES or any(sample.words_and_values(cells)[1] for cells in tail):
        return False
    before, chances = grid.cells(above[-60:]), []
    for k, cells in enumerate(tail):
        text = ["" if is_value(cell) or not sample.is_present(cell) else cell for cell in cells]
        chances.append(chance_as_data(text, before + tail[k + 1 :]))
    return max(chances) < 0.5 and math.prod(chances) < DOUBT


def _are_new(rows: list[list[str]], sample: Sample) -> bool:
    """Whether no word is there twice, as one would be that stands for a missing value."""
    words = [word for cells in rows for word in sample.words_and_values(cells)[0]]
    return len(set(words)) == len(words)


def count_footer(grid: Grid, rows: np.ndarray) -> int:
    """Return how many of the last of `rows`, the filled ones under the header, are not data."""
    first = max(1, len(rows) - _MOST_FOOTER_ROWS)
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
    return len(rows) < _MOST_FOOTER_ROWS and all(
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


def without_subtotals(grid: Grid, rows: np.ndarray, options: Options) -> np.ndarray:
    """Drop the rows labelled as totals, if the first of them sum up the rows above them."""
    for j in _columns_with_labels(grid, rows):
        column = take(grid.columns[j], rows)
        places = np.flatnonzero(matches(column, _SUBTOTAL_LABEL))
        if is_all_footer(grid, rows[places[0] + 1 :]):
            continue
        found = listed((rows[places] + 1).tolist())
        if not _are_sums(grid, rows, places):
            if matches(column.take(places), _PLAIN_LABEL).any():
                notify(f"Some rows were kept, but may be subtotals: {found}. If so, remove them.")
        elif options.keep_empty_rows:
            notify(f"Some rows are subtotals, and were kept so that the rows line up: {found}.")
        else:
            notify(
                f"Left out the rows of subtotals ({len(places):,} in all): {found}. If they are "
                f"data, use {option('footer_rows', 0)}."
            )
            return np.delete(rows, places)
    return rows


def _columns_with_labels(grid: Grid, rows: np.ndarray) -> list[int]:
    sample = rows[: max(20, _SAMPLE_CELLS // len(grid.columns))]
    parts = [part for column in grid.columns for part in chunks(take(column, sample))]
    labelled = matches(pa.chunked_array(parts, pa.string()), _SUBTOTAL_LABEL)
    return np.flatnonzero(labelled.reshape(len(grid.columns), len(sample)).any(axis=1)).tolist()


def _are_sums(grid: Grid, rows: np.ndarray, places: np.ndarray) -> bool:
    groups = ((start + 1, stop) for start, stop in pairwise([-1, *places]) if stop - start > 2)
    verdicts = [
        _sums_up_block(grid, rows[start:stop], rows[stop])
        for start, stop in islice(groups, _GROUPS_CHECKED)
    ]
    return 2 * sum(verdicts) > len(verdicts)


def _sums_up_block(grid: Grid, above: np.ndarray, row: int) -> bool:
    [cells] = grid.cells(np.array([row]))
    numbers = islice(((j, cell) for j, cell in enumerate(cells) if is_number(cell)), _CELLS_CHECKED)
    fits = [adds_up(trimmed(take(grid.columns[j], above)), cell, fewest=2) for j, cell in numbers]
    return any(fits) and 2 * sum(fits) >= len(fits)
