"""Finding a legend below a table: rows that explain its codes or its columns."""

import math
import re

import numpy as np

from steadyforest._words import listed
from steadyforest.tables.grid import Grid
from steadyforest.tables.header import DOUBT, Sample, chance_as_data, is_value
from steadyforest.tables.options import notify, option

_HEADING = re.compile(r"(?i)\W*(l[eé]gende?|keys?|codes|notes?|sources?|abbreviations)\s*(:|$)")
_MOST_ROWS = 300
_MOST_CODES = 20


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
