"""What stands between the header and the data: row names, units, more names or a rule."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from steadyforest._words import listed
from steadyforest.tables.grid import Grid, matches, take, trimmed
from steadyforest.tables.header import DOUBT, Sample, chance_as_data
from steadyforest.tables.names import folded
from steadyforest.tables.options import SPACES, Options, notify, option, type_option

ROW_NAMES = "row_names"
_MOST_ROWS = 3
_RULE = re.compile(r"[-=_+: ]*[-=_]{2}[-=_+: ]*")
_YEAR = re.compile(r"(19|20)\d\d")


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
