"""The sparse columns of a thin table: coding their non-zeros, and finding those in a node."""

import numpy as np

from steadyforest.kernels.arrays import Bytes, Floats, Indices, Ints, Records, at, signed
from steadyforest.kernels.binning import N_BINS, NO_BIN, NOT_HELD, BinnedTable, between, find_bins
from steadyforest.kernels.compiling import inlined, kernel
from steadyforest.kernels.sorting import sort_pairs

# A column of numbers is sparse if at most one row in so many is not zero. Its zeros are then
# sure of a bin to themselves, which is its common bin.
SPARSE_FROM = 8
_SEARCH_COST = 12  # of looking for one row among the non-zeros, in non-zeros that could be read


@inlined
def n_stored(table: BinnedTable, column: int) -> int:
    return int(table.value_start[at(column + 1)] - table.value_start[at(column)])


@inlined
def is_sparse_column(table: BinnedTable, column: int) -> bool:
    return (
        table.thin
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
def code_sparse_columns(
    n_rows: int, values: Floats, value_start: Ints, value_rows: Indices, max_bins: int,
    columns: Records, value_codes: Bytes, held: Bytes, marks: Floats, mixed: Bytes,
    mark_start: Ints, n_marks: int, keys: Floats, items: Indices,
) -> int:  # fmt: skip
    """Code the columns whose `n_bins` is 0, from a CSC matrix that stores no zero.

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
