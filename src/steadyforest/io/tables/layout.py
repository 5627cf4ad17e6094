"""From a sheet of cells to a table: which rows are data, and what the columns are called."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow.compute as pc

from steadyforest._utils.text import listed
from steadyforest.io.tables.columns import Converter, Values
from steadyforest.io.tables.footer import count_footer, count_legend, without_subtotals
from steadyforest.io.tables.grid import PADDING, Grid, take, trimmed
from steadyforest.io.tables.header import (
    Sample,
    count_subheaders,
    find_header,
    joined,
    with_row_names,
)
from steadyforest.io.tables.kinds import Column
from steadyforest.io.tables.options import (
    SPACES,
    Options,
    count_remembered,
    distinct,
    notify,
    option,
    remember_rows,
    select,
)

_LONGEST_FOOTER = 100


def read_grid(grid: Grid, options: Options) -> dict[str, Values]:
    """Return the typed columns of the table that stands in `grid`."""
    everything = np.arange(len(grid.columns[0]) if grid.columns else 0)
    empty = _rows_equal_to(grid, everything, [""] * len(grid.columns))
    filled = np.delete(everything, empty)
    if not len(filled):
        raise ValueError("The file is empty.")
    sample = Sample(grid, filled, options)
    header, start = find_header(sample, filled, options)
    rows, titles = filled[filled >= start], [""] * len(grid.columns)
    if header is not None:
        [titles] = grid.cells(np.array([header]))
        rows = _without_repeats(grid, rows, titles)
    rows, above = _below_subheaders(grid, rows, titles, sample, options)
    rows = _above_footer(grid, rows, sample, options)
    start = int(above[-1]) + 1 if len(above) else start
    if header is not None:
        titles = joined(titles, grid.cells(above[:1])[0]) if len(above) else titles
        grid, titles, options = with_row_names(grid, header, rows, titles, options)
    has_footer = len(rows) > 0 and rows[-1] < filled[-1]
    advice = partial(_advice, first=int(rows[0]) + 1 if len(rows) else 0, filled=filled)
    _check_lengths(grid, rows, header, titles, advice)
    rows = _with_empty_rows(grid, rows, empty[empty >= start], has_footer, options)

    texts = [take(column, rows) for column in grid.columns]
    used = [j for j, text in enumerate(texts) if titles[j] or trimmed(text).null_count < len(text)]
    names = [" ".join(titles[j].splitlines()) or f"column_{k}" for k, j in enumerate(used, 1)]
    unnamed = [name for name, j in zip(names, used, strict=True) if not titles[j]]
    if header is not None and unnamed:
        notify(f"Some columns have no name in row {header + 1}. They are now {listed(unnamed)}.")

    numbers, columns, kinds = rows + 1, [], []
    for position, name, kind in select(distinct(names), options):
        j = used[position]
        stored = grid.stored_numbers[j][rows] if grid.stored_numbers else None
        columns.append(Column(name, texts[j], numbers, stored, advice))
        kinds.append(kind)
    converted = Converter(options, texts, grid.separator).convert(columns, kinds)
    return {column.name: values for column, values in zip(columns, converted, strict=True)}


def _rows_equal_to(grid: Grid, rows: np.ndarray, cells: list[str]) -> np.ndarray:
    for column, cell in zip(grid.columns, cells, strict=True):
        if not len(rows):
            break
        same = pc.equal(pc.utf8_trim(take(column, rows), PADDING), cell).fill_null(not cell)
        rows = rows[np.asarray(same)]
    return rows


def _without_repeats(grid: Grid, rows: np.ndarray, titles: list[str]) -> np.ndarray:
    """Drop the copies of the header that joining files leaves behind."""
    repeats = _rows_equal_to(grid, rows, titles)
    if not len(repeats):
        return rows
    notify(f"Left out the rows that repeat the header: {listed((repeats + 1).tolist())}.")
    return rows[~np.isin(rows, repeats)]


def _below_subheaders(
    grid: Grid, rows: np.ndarray, titles: list[str], sample: Sample, options: Options
) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows from the first of data on, and those above it."""
    if options.data_row:
        count = int(np.searchsorted(rows, options.data_row - 1))
        remember_rows(grid, rows[:count], options)
        return rows[count:], rows[:count]
    count = count_remembered(grid, rows, options)[0]
    count += count_subheaders(grid, rows[count:], titles, sample, options) if any(titles) else 0
    if count:
        remember_rows(grid, rows[:count], options)
        options.found["data_row"] = int(rows[count - 1]) + 2
        notify(
            f"Left out the units or further names above row {rows[count - 1] + 2}: "
            f"{listed(filter(None, grid.cells(rows[:1])[0]))}. If they are data, use "
            f"{option('data_row', int(rows[0]) + 1)}."
        )
    return rows[count:], rows[:count]


def _above_footer(grid: Grid, rows: np.ndarray, sample: Sample, options: Options) -> np.ndarray:
    # A stated footer is counted from the end of the file; a found one must add up the data alone.
    if options.footer_rows is not None:
        end = max(0, len(rows) - options.footer_rows)
        remember_rows(grid, rows[end:], options)
        return without_subtotals(grid, rows[:end], options) if options.footer_rows else rows
    n_rows = len(rows)
    if count := count_remembered(grid, rows, options)[1]:
        notify(f"Left out the rows from {rows[-count] + 1} on, as in the model's own table.")
    rows = rows[: n_rows - count]
    rows = rows[: len(rows) - count_legend(grid, rows, sample)]
    rows = without_subtotals(grid, rows, options)
    rows = rows[: len(rows) - count_footer(grid, rows)]
    if n_rows - len(rows) < (usual := options.usual.footer_rows or 0):
        notify(
            f"The model's own table had a footer, of {usual} rows. If this one has too, use "
            f"{option('footer_rows', usual)}."
        )
    return rows


def _advice(row: int, first: int, filled: np.ndarray) -> str:
    """Name the keyword that leaves out a faulty row, counted from 1, if it is near an end."""
    to_end = len(filled) - int(np.searchsorted(filled, row - 1))
    if row - first < 2 < to_end:
        return f" If the data start below that row, use {option('data_row', row + 1)}."
    if to_end <= min(_LONGEST_FOOTER, len(filled) / 2):
        return f" If the data end above that row, use {option('footer_rows', to_end)}."
    return ""


def _check_lengths(
    grid: Grid,
    rows: np.ndarray,
    header: int | None,
    titles: list[str],
    advice: Callable[[int], str],
) -> None:
    """Refuse rows with too many cells, and tell of rows with too few."""
    if not grid.other_lengths or not len(rows):
        return
    width = grid.length(rows[0] if header is None else header)
    beyond = Grid(grid.columns[width:])
    fitting = _rows_equal_to(beyond, rows, [""] * len(beyond.columns))
    if len(fitting) < len(rows):
        row = int(np.setdiff1d(rows, fitting)[0])
        other = option("separator", SPACES if grid.separator == "\t" else ";")
        raise ValueError(
            f"Row {row + 1} has {grid.length(row)} cells, but the table has {width} columns. Put "
            f"quotes around a cell that holds {grid.separator!r}, or name the right separator "
            f"or header, as in {other} or {option('header_row', 2)}." + advice(row + 1)
        )
    needed = max((j + 1 for j, title in enumerate(titles) if title), default=width)
    lengths = np.full(len(grid.columns[0]), grid.usual_length)
    lengths[list(grid.other_lengths)] = list(grid.other_lengths.values())
    short = rows[lengths[rows] < needed]
    if len(short) and grid.separator == SPACES:
        raise ValueError(
            f"Row {short[0] + 1} has {grid.length(short[0])} cells for {needed} columns, and "
            "spaces do not show which are empty. Write NA in those, and put quotes around a name "
            "with a space." + advice(int(short[0]) + 1)
        )
    if len(short):
        notify(
            f"Some rows have fewer than {needed} cells: {listed((short + 1).tolist())}. "
            "Their last columns were read as missing. Check that the file is whole."
        )


def _with_empty_rows(
    grid: Grid, rows: np.ndarray, empty: np.ndarray, has_footer: bool, options: Options
) -> np.ndarray:
    """Add the empty rows that stand for a case of which nothing is known."""
    if not options.keep_empty_rows:
        return rows
    last = rows[-1] if len(rows) else -1
    # A blank line is a row only where a row has no separators.
    spelled = np.array([row for row in empty if grid.length(row) > 1], int)
    inner = empty if len(grid.columns) == 1 else spelled
    # Spreadsheets pad the end of a file with runs of empty rows.
    trailing = np.array([row for row in inner[inner > last] if grid.length(row)], int)
    kept = np.append(inner[inner < last], trailing[: int(len(trailing) == 1 and not has_footer)])
    if len(kept):
        notify(
            f"Some rows are empty, and were kept as missing values: {listed((kept + 1).tolist())}."
        )
    return np.union1d(rows, kept)
