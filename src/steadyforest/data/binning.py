"""Binning a training matrix into the table that the grower reads."""

import numpy as np

from steadyforest._utils.checks import check_memory, whole
from steadyforest._utils.parallel import run_all, slices
from steadyforest.data.matrix import Matrix, is_sparse, is_wide_sparse, stored_cells
from steadyforest.data.schema import Schema, infinity_error
from steadyforest.kernels.arrays import Floats, Indices, Ints, Records, read_only
from steadyforest.kernels.binning import (
    COLUMN,
    N_BINS,
    NOT_HELD,
    SPARSE_FROM,
    BinnedTable,
    bin_by_quantiles,
    bin_by_width,
    bin_small_integers,
    bin_sparse_columns,
)
from steadyforest.kernels.simd import U8_LANES

_BLOCK_CELLS = 1 << 17
# Deep in a tall table, a node's rows share no cache lines in a column. A second copy of the codes,
# row after row, then serves all of a row's columns from a line or a few.
_BY_ROW_MAX_COLUMNS = 1024
_HELD_BYTES = 4  # for each non-zero of a sparse matrix, spent on holding its fullest columns whole
_COLUMNS_AT_ONCE = 1024
_MOST_SORTED, _SURVEYED = 3000, 200  # Few are surveyed, so that outliers seldom widen the bins.


def bin_table(matrix: Matrix, schema: Schema, max_bins: int | None, n_threads: int) -> BinnedTable:
    """Bin a dense or CSC matrix. Which of the two it is changes no tree."""
    n_bins = N_BINS if max_bins is None else whole("max_bins", max_bins, 4, N_BINS)
    if not is_sparse(matrix):
        _check_room(matrix.shape[0], matrix.shape[1], bytes_a_column=0)
    if is_wide_sparse(matrix):
        return _bin_wide_sparse(matrix, schema, n_bins, n_threads)
    return bin_cells(matrix, schema, n_bins, n_threads, by_row=True)


def bin_cells(
    matrix: Matrix, schema: Schema, n_bins: int, n_threads: int, by_row: bool = False
) -> BinnedTable:
    """Bin every cell, a block of columns at a time. The values are not copied whole."""
    n_rows, n_columns = matrix.shape
    by_row &= n_columns <= _BY_ROW_MAX_COLUMNS
    _check_room(n_rows, n_columns)
    size = n_rows * n_columns
    all_codes = np.zeros(2 * size + U8_LANES if by_row else size, np.uint8)
    codes = all_codes[:size].reshape(n_columns, n_rows)
    columns = np.zeros(n_columns, COLUMN)
    columns["n_levels"][list(schema.unordered)] = list(map(len, schema.unordered.values()))
    marks = np.empty((n_columns, N_BINS))
    mixed = np.zeros((n_columns, N_BINS), np.uint8)

    def code(part: slice) -> None:
        block = _columns_as_rows(matrix, part)
        bin_small_integers(block, n_bins, columns[part], codes[part], marks[part])
        if not columns["n_bins"][part].all():
            infinite = np.flatnonzero(np.isinf(block).any(axis=1))
            if infinite.size:
                raise infinity_error(schema, part.start + infinite[0])
            ordered = np.sort(block)
            bin_by_quantiles(
                block, ordered, n_bins, columns[part], codes[part], marks[part], mixed[part]
            )

    def transpose(part: slice) -> None:
        all_codes[size : 2 * size].reshape(n_rows, n_columns)[part] = codes[:, part].T

    run_all(
        code,
        slices(n_columns, max(1, _BLOCK_CELLS // n_rows, n_columns // 64 if by_row else 0)),
        n_threads,
    )
    if by_row:
        run_all(transpose, slices(n_rows, max(64, _BLOCK_CELLS // n_columns)), n_threads)
    values, starts, step, rows = _exact_values(matrix, columns)
    exact = read_only(values), starts, step, rows
    return BinnedTable(n_rows, columns, all_codes, marks, mixed, *exact)


def _bin_wide_sparse(matrix: Matrix, schema: Schema, n_bins: int, n_threads: int) -> BinnedTable:
    """Bin the non-zeros of sparse columns, and every cell of the others."""
    n_rows, n_columns = matrix.shape
    stored = _without_zeros(matrix)
    values, starts, rows = stored_cells(stored)
    if np.isinf(values).any():
        raise infinity_error(
            schema, int(starts.searchsorted(np.isinf(values).argmax(), "right")) - 1
        )
    counts = np.diff(stored.indptr)
    is_full = counts > n_rows // SPARSE_FROM
    is_full[list(schema.unordered)] = True
    # A small node is quicker to look up in a whole column than to search for among non-zeros.
    n_held = _HELD_BYTES * len(values) // n_rows if is_sparse(matrix) else n_columns
    held = np.union1d(np.flatnonzero(is_full), np.argsort(-counts, kind="stable")[:n_held])
    columns, codes = np.zeros(n_columns, COLUMN), np.empty((len(held), n_rows), np.uint8)
    room = int(np.where(is_full, N_BINS, np.minimum(counts + 1, N_BINS)).sum())
    marks, mixed = np.empty(room), np.zeros(room, np.uint8)
    mark_start, n_marks, full = np.empty(n_columns, np.int64), 0, np.flatnonzero(is_full)
    for part in slices(len(full), _COLUMNS_AT_ONCE):
        own = full[part]
        coded = bin_cells(stored[:, own], schema.take(own), n_bins, n_threads)
        columns[own], codes[held.searchsorted(own)] = coded.columns, coded.codes.reshape(-1, n_rows)
        sizes = coded.columns["n_bins"]
        in_use, taken = np.arange(N_BINS) < sizes[:, None], slice(n_marks, n_marks + sizes.sum())
        marks[taken], mixed[taken] = coded.marks[in_use], coded.mixed[in_use]
        mark_start[own], n_marks = n_marks + sizes.cumsum() - sizes, int(taken.stop)
    columns["place"] = NOT_HELD
    columns["place"][held] = np.arange(len(held))
    value_codes, longest = np.zeros(len(values), np.uint8), counts.max()
    n_marks = bin_sparse_columns(
        n_rows, values, starts, rows, n_bins, columns, value_codes, codes, marks, mixed,
        mark_start, n_marks, np.empty(2 * longest), np.empty(2 * longest, np.uint32),
    )  # fmt: skip
    by_row = type(stored)((value_codes, stored.indices, stored.indptr), stored.shape).tocsr()
    return BinnedTable(
        n_rows, columns, codes.ravel(), marks[None, :n_marks], mixed[None, :n_marks], values,
        starts, 0, rows, True, value_codes, mark_start, by_row.indptr.astype(np.int64),
        np.require(by_row.indices, np.int32).view(np.uint32),
    )  # fmt: skip


def _check_room(n_rows: int, n_columns: int, bytes_a_column: int = 8 * N_BINS) -> None:
    check_memory(
        n_columns * (n_rows + bytes_a_column),
        f"Fitting {n_rows:,} rows by {n_columns:,} columns, at a byte a cell,",
        "Use fewer rows or columns",
    )


def _without_zeros(matrix: Matrix) -> Matrix:
    """Return a CSC matrix of the cells that are not zero."""
    if is_sparse(matrix) and matrix.data.all():
        return matrix
    from scipy.sparse import csc_array

    if is_sparse(matrix):
        matrix = matrix.copy()
        matrix.eliminate_zeros()
        return matrix
    rows, columns = np.divmod(np.flatnonzero(matrix != 0), matrix.shape[1])
    return csc_array((matrix[rows, columns].astype(np.float64), (rows, columns)), matrix.shape)


def bin_projections(values: Floats) -> BinnedTable:
    """Bin finite (n_columns, n_rows) values whose rows are in a random order."""
    n_columns, n_rows = values.shape
    if n_rows <= _MOST_SORTED:
        return bin_cells(values.T, Schema(n_columns), N_BINS, 1)
    columns, codes = np.zeros(n_columns, COLUMN), np.empty(values.shape, np.uint8)
    marks, mixed = np.empty((n_columns, N_BINS)), np.ones((n_columns, N_BINS), np.uint8)
    bin_by_width(values, _SURVEYED, columns, codes, marks)
    return BinnedTable(
        n_rows, columns, codes.ravel(), marks, mixed, *_exact_values(values.T, columns)
    )


def widened(table: BinnedTable, more: BinnedTable, picks: Ints) -> BinnedTable:
    """Return a copy with the listed columns of `more` at its end. That was in column order."""
    if table.wide_sparse:
        return _widened_sparse(table, more, picks)
    n_rows, coarse = table.n_rows, np.flatnonzero(table.columns["coarse"])
    values = np.zeros((len(coarse) + len(more.columns), n_rows))
    values[len(coarse) :] = more.values.reshape(-1, n_rows)
    for column, own in zip(coarse, values, strict=False):
        start = table.value_start[column]
        if table.value_step:
            own[:] = table.values[start :: table.value_step][:n_rows]
        else:
            stored = slice(start, table.value_start[column + 1])
            own[table.value_rows[stored]] = table.values[stored]
    starts = np.append(np.cumsum(table.columns["coarse"]) - 1, len(coarse) + picks) * n_rows
    size, width = n_rows * len(table.columns), len(table.columns) + len(picks)
    by_row = len(table.codes) > size
    codes = np.zeros(2 * n_rows * width + U8_LANES if by_row else n_rows * width, np.uint8)
    added = more.codes.reshape(-1, n_rows)[picks]
    codes[:size], codes[size : n_rows * width] = table.codes[:size], added.ravel()
    if by_row:
        rows = codes[n_rows * width : -U8_LANES].reshape(n_rows, width)
        rows[:, : len(table.columns)] = table.codes[size:-U8_LANES].reshape(n_rows, -1)
        rows[:, len(table.columns) :] = added.T
    return BinnedTable(
        n_rows,
        np.concatenate([table.columns, more.columns[picks]], dtype=COLUMN),
        codes,
        np.concatenate([table.marks, more.marks[picks]]),
        np.concatenate([table.mixed, more.mixed[picks]]),
        values.ravel(),
        starts,
        1,
        more.value_rows,
    )


def _widened_sparse(table: BinnedTable, more: BinnedTable, picks: Ints) -> BinnedTable:
    """Add them as full columns, which need no `value_rows` or `value_codes`."""
    n_rows, added, steps = table.n_rows, more.columns[picks], np.arange(len(picks))
    added["place"] = len(table.codes) // n_rows + steps
    return table._replace(
        columns=np.concatenate([table.columns, added], dtype=COLUMN),
        codes=np.append(table.codes, more.codes.reshape(-1, n_rows)[picks]),
        marks=np.append(table.marks, more.marks)[None],
        mixed=np.append(table.mixed, more.mixed)[None],
        values=np.append(table.values, more.values.reshape(-1, n_rows)[picks]),
        value_start=np.append(table.value_start, len(table.values) + (steps + 1) * n_rows),
        mark_start=np.append(table.mark_start, table.marks.size + picks * N_BINS),
        row_start=table.row_start[:0],
    )


def _columns_as_rows(matrix: Matrix, part: slice) -> Floats:
    block = matrix[:, part]
    block = block.T.toarray() if is_sparse(block) else block.T
    return read_only(np.require(block, np.float64, ["C", "A"]))


def _exact_values(matrix: Matrix, columns: Records) -> tuple[Floats, Ints, int, Indices]:
    if is_sparse(matrix):
        values, starts, rows = stored_cells(matrix)
        return values, starts, 0, rows
    n_rows, n_columns = matrix.shape
    no_rows = np.empty(0, np.uint32)
    if matrix.dtype == np.float64 and matrix.flags.aligned:
        if matrix.flags.c_contiguous:
            return matrix.ravel(), np.arange(n_columns), n_columns, no_rows
        if matrix.flags.f_contiguous:
            return matrix.T.ravel(), np.arange(n_columns) * n_rows, 1, no_rows
    coarse = columns["coarse"]
    values = np.ascontiguousarray(matrix.T[coarse], np.float64).ravel()
    return values, (np.cumsum(coarse) - 1) * n_rows, 1, no_rows
