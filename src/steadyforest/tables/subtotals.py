"""Finding rows of subtotals in the middle of a table."""

from itertools import islice, pairwise

import numpy as np
import pyarrow as pa

from steadyforest._words import listed
from steadyforest.tables.footer import adds_up, is_all_footer
from steadyforest.tables.grid import Grid, chunks, matches, take, trimmed
from steadyforest.tables.numerals import is_number
from steadyforest.tables.options import Options, notify, option

_WORD = r"(?:(?:grand|sub|sous)[ -]?)?tota(?:ls?|le)|(?:zwischen|gesamt)?summe|sum|gesamt|ergebnis"
_LABEL = rf"(?i)^\W*(?:{_WORD})\b|\b(?:{_WORD})\W*$"  # Spreadsheets write "North Total".
_PLAIN_LABEL = r"(?i)sub[ -]?total|zwischensumme"
_SAMPLE_CELLS = 150_000
_GROUPS_CHECKED = 5
_CELLS_CHECKED = 12


def without_subtotals(grid: Grid, rows: np.ndarray, options: Options) -> np.ndarray:
    """Drop the rows labelled as totals, if the first of them sum up the rows above them."""
    for j in _columns_with_labels(grid, rows):
        column = take(grid.columns[j], rows)
        places = np.flatnonzero(matches(column, _LABEL))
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
    labelled = matches(pa.chunked_array(parts, pa.string()), _LABEL)
    return np.flatnonzero(labelled.reshape(len(grid.columns), len(sample)).any(axis=1)).tolist()


def _are_sums(grid: Grid, rows: np.ndarray, places: np.ndarray) -> bool:
    groups = ((start + 1, stop) for start, stop in pairwise([-1, *places]) if stop - start > 2)
    verdicts = [
        _sums_up(grid, rows[start:stop], rows[stop])
        for start, stop in islice(groups, _GROUPS_CHECKED)
    ]
    return 2 * sum(verdicts) > len(verdicts)


def _sums_up(grid: Grid, above: np.ndarray, row: int) -> bool:
    [cells] = grid.cells(np.array([row]))
    numbers = islice(((j, cell) for j, cell in enumerate(cells) if is_number(cell)), _CELLS_CHECKED)
    fits = [adds_up(trimmed(take(grid.columns[j], above)), cell, fewest=2) for j, cell in numbers]
    return any(fits) and 2 * sum(fits) >= len(fits)
