"""From a sheet of cells to a table: which rows are data, and what the columns are called."""

import numpy as np
import pyarrow.compute as pc

from steadyforest._words import listed
from steadyforest.tables.columns import Column, Converter, Values
from steadyforest.tables.footer import count_footer
from steadyforest.tables.grid import Grid, take, trimmed
from steadyforest.tables.header import find_header
from steadyforest.tables.names import distinct, select
from steadyforest.tables.options import Options, notify, option
from steadyforest.tables.subtotals import without_subtotals


def read_grid(grid: Grid, options: Options) -> dict[str, Values]:
    """Return the typed columns of the table that stands in `grid`."""
    everything = np.arange(len(grid.columns[0]) if grid.columns else 0)
    empty = _rows_equal_to(grid, everything, [""] * len(grid.columns))
    filled = np.delete(everything, empty)
    if not len(filled):
        raise ValueError("The file is empty.")
    header, start = find_header(grid, filled, options)
    rows = filled[filled >= start]
    titles = [""] * len(grid.columns)
    if header is not None:
        [titles] = grid.cells(np.array([header]))
        rows = _without_repeats(grid, rows, titles)
        _tell_of_units(grid, rows)
    # A stated footer is counted from the end of the file; a found one must add up the data alone.
    rows = rows[: max(0, len(rows) - (options.footer_rows or 0))]
    if options.footer_rows != 0:
        rows = without_subtotals(grid, rows, options)
    if options.footer_rows is None:
        rows = rows[: len(rows) - count_footer(grid, rows)]
    has_footer = len(rows) > 0 and rows[-1] < filled[-1]
    _check_lengths(grid, rows, header, titles)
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
        columns.append(Column(name, texts[j], numbers, stored))
        kinds.append(kind)
    converted = Converter(options, texts, grid.separator).convert(columns, kinds)
    return {column.name: values for column, values in zip(columns, converted, strict=True)}


def _rows_equal_to(grid: Grid, rows: np.ndarray, cells: list[str]) -> np.ndarray:
    for column, cell in zip(grid.columns, cells, strict=True):
        if not len(rows):
            break
        same = pc.equal(pc.utf8_trim_whitespace(take(column, rows)), cell).fill_null(not cell)
        rows = rows[np.asarray(same)]
    return rows


def _without_repeats(grid: Grid, rows: np.ndarray, titles: list[str]) -> np.ndarray:
    """Drop the copies of the header that joining files leaves behind."""
    repeats = _rows_equal_to(grid, rows, titles)
    if not len(repeats):
        return rows
    notify(f"Left out the rows that repeat the header: {listed((repeats + 1).tolist())}.")
    return rows[~np.isin(rows, repeats)]


def _tell_of_units(grid: Grid, rows: np.ndarray) -> None:
    """A first row of dashes may be a row of units or a case of which nothing is known."""
    if len(rows) and len(grid.columns) > 1 and not "".join(grid.cells(rows[:1])[0]).strip("-"):
        notify(f"Row {rows[0] + 1} has only dashes, and was kept. Remove it if it is not data.")


def _check_lengths(grid: Grid, rows: np.ndarray, header: int | None, titles: list[str]) -> None:
    """Refuse rows with too many cells, and tell of rows with too few."""
    if not grid.other_lengths or not len(rows):
        return
    width = grid.length(rows[0] if header is None else header)
    beyond = Grid(grid.columns[width:])
    fitting = _rows_equal_to(beyond, rows, [""] * len(beyond.columns))
    if len(fitting) < len(rows):
        row = int(np.setdiff1d(rows, fitting)[0])
        raise ValueError(
            f"Row {row + 1} has {grid.length(row)} cells, but the table has {width} columns. Put "
            f"quotes around a cell that holds {grid.separator!r}, or name the right separator "
            f"or header, as in {option('separator', ';')} or {option('header_row', 2)}."
        )
    needed = max((j + 1 for j, title in enumerate(titles) if title), default=width)
    lengths = np.full(len(grid.columns[0]), grid.usual_length)
    lengths[list(grid.other_lengths)] = list(grid.other_lengths.values())
    if len(short := rows[lengths[rows] < needed]):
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
