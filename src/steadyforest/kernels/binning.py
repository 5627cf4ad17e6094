"""Binning: each value of a column becomes a one-byte *code*, in the order of the values.

A column with more distinct values than bins is *coarse*, and keeps its exact values too.
"""

from typing import Any, NamedTuple

import numpy as np

from steadyforest.kernels.arrays import Bytes, Floats, Indices, Ints, Records, at, signed
from steadyforest.kernels.compiling import inlined, kernel
from steadyforest.kernels.simd import choose
from steadyforest.kernels.sorting import sort_pairs

N_BINS = 256
NO_BIN = NOT_HELD = -1

COLUMN = np.dtype(
    [
        ("n_levels", "i4"),  # 0 for a number. A category's bin is its level, if they all fit.
        ("n_bins", "i2"),
        ("missing_bin", "i2"),  # the last bin, or NO_BIN
        ("common_bin", "i2"),  # one that holds most rows, or NO_BIN
        ("coarse", "?"),  # whether some bin holds several values
        ("constant", "?"),
        ("place", "i4"),  # if wide sparse: its position among the columns in `codes`, or NOT_HELD
    ],
    align=True,
)
# A column of numbers is sparse if at most one row in so many is not zero. Its zeros are then
# sure of a bin to themselves, which is its common bin.
SPARSE_FROM = 8
_SEARCH_COST = 12  # of looking for one row among the non-zeros, in non-zeros that could be read


class BinnedTable(NamedTuple):
    """Training rows as the grower reads them.

    In a *wide sparse* table nearly every cell is zero. Its `codes` hold only some columns, and its
    `marks` and `mixed` are one row, in which each column takes what it needs.
    """

    n_rows: int
    columns: Records  # (n_columns,) of COLUMN
    codes: Bytes  # column after column, then optionally the same codes row after row
    marks: Floats  # (n_columns, N_BINS) each bin's value; in a coarse column, its upper edge
    mixed: Bytes  # (n_columns, N_BINS) whether the bin holds several values
    # The exact values of coarse columns. Dense: values[value_start[column] + row * value_step].
    # Sparse, with value_step 0: a CSC matrix of values, value_rows and value_start.
    values: Floats
    value_start: Ints
    value_step: int
    value_rows: Indices
    wide_sparse: bool = False
    value_codes: Bytes = np.empty(0, np.uint8)  # if wide sparse, the codes of `values`
    mark_start: Ints = np.empty(0, np.int64)  # (n_columns,) if wide sparse
    # If wide sparse, and unless they are left out: where the non-zeros are, as in a CSR matrix.
    row_start: Ints = np.empty(0, np.int64)
    row_columns: Indices = np.empty(0, np.uint32)


@inlined
def bins_of(table: BinnedTable, column: int) -> tuple[Floats, Bytes]:
    """Return a column's marks, and which of its bins are mixed."""
    row, start = (0, table.mark_start[at(column)]) if table.wide_sparse else (column, 0)
    return table.marks[at(row)][start:], table.mixed[at(row)][start:]


@inlined
def exact_value(table: BinnedTable, column: int, row: int) -> float:
    low = table.value_start[column]
    if table.value_step:
        return float(table.values[at(low + row * table.value_step)])
    stop = high = table.value_start[column + 1]
    if stop - low == table.n_rows:
        return float(table.values[at(low + row)])
    while low < high:
        middle = (low + high) >> 1
        if table.value_rows[at(middle)] < row:
            low = middle + 1
        else:
            high = middle
    return float(table.values[low]) if low < stop and table.value_rows[low] == row else 0.0


@inlined
def between(low: float, high: float) -> float:
    """Return a threshold midway from `low` to `high` that `low` does not exceed and `high` does."""
    middle = low / 2 + high / 2
    return middle if low <= middle < high else low


@inlined
def _describe(column: Records, codes: Bytes, n_bins: int, has_missing: bool) -> None:
    entry = column[0]
    entry.n_bins = n_bins + has_missing
    entry.missing_bin = n_bins if has_missing else NO_BIN
    # The commonest bin only steers speed, so a majority vote among a few rows will do.
    leader, lead = 0, 0
    for row in range(0, len(codes), 1 + len(codes) // 64):
        leader = choose(lead == 0, codes[row], leader)
        lead += 2 * (codes[row] == leader) - 1
    n_common = 0
    for row in range(len(codes)):
        n_common += codes[row] == leader
    entry.common_bin = leader if 2 * n_common > len(codes) else NO_BIN
    entry.constant = n_common == len(codes) and not entry.coarse


@kernel
def bin_small_integers(
    block: Floats, max_bins: int, columns: Records, codes: Bytes, marks: Floats
) -> None:
    """Bin the columns (rows of `block`) that hold only small whole numbers or a few levels.

    This needs no sorting. Other columns keep `n_bins` 0.
    """
    for column in range(len(block)):
        values, out = block[column], codes[column]
        n_levels = columns[column].n_levels
        if n_levels >= N_BINS:
            columns[column].coarse = True
            _describe(columns[column:], out, 1, False)
            continue
        limit = n_levels if n_levels else max_bins
        top, n_missing, n_other = 0, 0, 0
        for start in range(0, len(values), 256):  # In pieces, to give up early.
            piece, coded = values[start : start + 256], out[start : start + 256]
            for row in range(len(piece)):
                value = piece[row]
                code: Any = np.int32(value if 0 <= value < limit else 0.0)
                coded[row] = code
                top = max(top, code)
                n_missing += value != value
                n_other += value != code
            if n_other > n_missing:
                break
        if n_other > n_missing or (n_missing and top == N_BINS - 1):
            continue
        if n_missing:
            for row in range(len(values)):
                out[row] = choose(values[row] != values[row], top + 1, out[row])
        for code in range(top + 1):
            marks[column, code] = code
        _describe(columns[column:], out, top + 1, n_missing > 0)


@inlined
def find_bins(
    ordered: Floats, n_beyond: int, max_bins: int, coarse: bool, marks: Floats, mixed: Bytes
) -> int:
    """Cut sorted values into bins of about equal size, or one bin a value; return how many.

    Enough of `max_bins` are left for `n_beyond` greater values.
    """
    n_bins, start = 0, 0
    while start < len(ordered):
        size = -((start - len(ordered) - n_beyond) // (max_bins - n_bins)) if coarse else 1
        last = min(start + size, len(ordered)) - 1
        stop = last + 1
        while stop < len(ordered) and ordered[at(stop)] == ordered[at(last)]:
            stop += 1
        if stop - last > size and ordered[at(start)] < ordered[at(last)]:
            while ordered[at(last - 1)] == ordered[at(stop - 1)]:  # A long tie gets its own bin.
                last -= 1
            stop = last
        top = ordered[at(stop - 1)]
        marks[n_bins] = between(top, ordered[at(stop)]) if coarse and stop < len(ordered) else top
        mixed[n_bins] = ordered[at(start)] < top
        n_bins, start = n_bins + 1, stop
    return n_bins


@kernel
def bin_by_quantiles(
    block: Floats,
    ordered: Floats,
    max_bins: int,
    columns: Records,
    codes: Bytes,
    marks: Floats,
    mixed: Bytes,
) -> None:
    """Bin the columns that `bin_small_integers` left. `ordered` is `block`, sorted by column."""
    for column in range(len(block)):
        if columns[column].n_bins:
            continue
        values, out, edges = block[column], codes[column], marks[column]
        n_present = len(values)
        while n_present and np.isnan(ordered[column, n_present - 1]):
            n_present -= 1
        present = ordered[column, :n_present]
        has_missing = n_present < len(values)
        limit = min(max_bins, N_BINS - has_missing)
        n_distinct = 1
        for row in range(n_present - 1):
            n_distinct += present[row] != present[row + 1]
        columns[column].coarse = n_distinct > limit
        n_bins = find_bins(present, 0, limit, n_distinct > limit, edges, mixed[column])
        for code in range(n_bins, N_BINS):
            edges[code] = np.inf
        # A binary search for all rows at once, so that no step waits for the one before.
        for start in range(0, len(values), 1024):
            piece, coded = values[start : start + 1024], out[start : start + 1024]
            for row in range(len(piece)):
                coded[row] = 0
            for power in range(7, 0, -2):
                step = 1 << power
                for row in range(len(piece)):
                    code = signed(coded[row])
                    code += step * (edges[at(code + step - 1)] < piece[row])
                    coded[row] = code + (step >> 1) * (
                        edges[at(code + (step >> 1) - 1)] < piece[row]
                    )
        if has_missing:
            for row in range(len(values)):
                out[row] = choose(values[row] != values[row], n_bins, out[row])
        _describe(columns[column:], out, n_bins, has_missing)


@kernel
def bin_by_width(
    block: Floats, n_surveyed: int, columns: Records, codes: Bytes, marks: Floats
) -> None:
    """Cut columns without gaps into bins of one width, over the range of their first rows.

    The width is a power of two, so that no rounding puts a value on the wrong side of an edge.
    """
    for column in range(len(block)):
        values, out, low, high = block[column], codes[column], np.inf, -np.inf
        for row in range(n_surveyed):
            low, high = min(low, values[row]), max(high, values[row])
        width = 2.0 ** np.ceil(np.log2(max(high - low, 2.0**-40) / N_BINS))
        first = np.floor((low + high) / 2 / width) - N_BINS // 2 + 1
        for code in range(N_BINS):
            marks[column, code] = (first + code) * width
        for row in range(len(values)):
            place = np.ceil(values[row] * (1 / width)) - first
            out[row] = np.int32(min(max(place, 0.0), N_BINS - 1.0))
        columns[column].coarse = True
        _describe(columns[column:], out, N_BINS, False)


@inlined
def n_stored(table: BinnedTable, column: int) -> int:
    return int(table.value_start[at(column + 1)] - table.value_start[at(column)])


@inlined
def is_sparse_column(table: BinnedTable, column: int) -> bool:
    return (
        table.wide_sparse
        and n_stored(table, column) * SPARSE_FROM <= table.n_rows
        and table.columns[at(column)].n_levels == 0
    )


@inlined
def pick_stored(
    table: BinnedTable, column: int, rows: Indices, start: int, positions: Indices, picked: Ints
) -> int:
    """List `i << 8 | code` for each of a node's `rows[i]` that is not zero, in their order.

    `positions` holds `start + i` for those rows, and no such number for any other.
    """
    first, stop = table.value_start[at(column)], table.value_start[at(column + 1)]
    stored, codes, n_picked = table.value_rows[first:stop], table.value_codes[first:stop], 0
    if len(stored) <= _SEARCH_COST * len(rows):
        for k in range(len(stored)):
            i = signed(positions[stored[k]]) - start
            picked[at(n_picked)] = (i << 8) | codes[k]
            n_picked += at(i) < at(len(rows))
        return n_picked
    for i in range(len(rows)):
        k, span = 0, len(stored)
        while span > 1:
            half = span >> 1
            k += half * (stored[at(k + half)] <= rows[i])
            span -= half
        picked[at(n_picked)] = (i << 8) | codes[at(k)]
        n_picked += stored[at(k)] == rows[i]
    return n_picked


@inlined
def _bins_around_zero(
    ordered: Floats, n_zeros: int, max_bins: int, coarse: bool, marks: Floats, mixed: Bytes
) -> tuple[int, int]:
    """Find the bins that sorted non-zeros would get among their zeros: how many, and zero's."""
    n_below = 0
    while n_below < len(ordered) and ordered[n_below] < 0:
        n_below += 1
    above = ordered[n_below:]
    zero = find_bins(ordered[:n_below], n_zeros + len(above), max_bins, coarse, marks, mixed)
    if coarse and zero:
        marks[zero - 1] = between(ordered[n_below - 1], 0.0)
    marks[zero], mixed[zero] = between(0.0, above[0]) if coarse and len(above) else 0.0, 0
    n_bins = zero + 1
    n_above = find_bins(above, 0, max_bins - n_bins, coarse, marks[n_bins:], mixed[n_bins:])
    return n_bins + n_above, zero


@kernel
def bin_sparse_columns(
    n_rows: int, values: Floats, value_start: Ints, value_rows: Indices, max_bins: int,
    columns: Records, value_codes: Bytes, held: Bytes, marks: Floats, mixed: Bytes,
    mark_start: Ints, n_marks: int, keys: Floats, items: Indices,
) -> int:  # fmt: skip
    """Bin the columns whose `n_bins` is 0, from a CSC matrix that stores no zero.

    Their marks go after the first `n_marks`. Return how many there are then.
    """
    for column in range(len(columns)):
        entry = columns[column]
        if entry.n_bins:
            continue
        first, stop = value_start[column], value_start[column + 1]
        own, codes, n_present = values[first:stop], value_codes[first:stop], 0
        for k in range(len(own)):
            keys[n_present], items[n_present] = own[k], k
            n_present += own[k] == own[k]
        sort_pairs(keys, items, n_present)
        has_missing, n_distinct = n_present < len(own), 1
        for k in range(n_present):
            n_distinct += k == 0 or keys[k] != keys[k - 1]
        limit, edges = min(max_bins, N_BINS - has_missing), marks[n_marks:]
        entry.coarse, entry.constant = n_distinct > limit, len(own) == 0
        n_bins, entry.common_bin = _bins_around_zero(
            keys[:n_present], n_rows - len(own), limit, n_distinct > limit, edges, mixed[n_marks:]
        )
        entry.n_bins, entry.missing_bin = n_bins + has_missing, n_bins if has_missing else NO_BIN
        if has_missing:
            edges[n_bins] = np.inf
            for k in range(len(own)):
                codes[k] = n_bins
        code = 0
        for k in range(n_present):
            while edges[code] < keys[k]:
                code += 1
            codes[items[k]] = code
        mark_start[column] = n_marks
        n_marks += entry.n_bins
        if entry.place != NOT_HELD:
            in_full = held[entry.place]
            for row in range(n_rows):
                in_full[row] = entry.common_bin
            for k in range(len(own)):
                in_full[value_rows[first + k]] = codes[k]
    return n_marks
