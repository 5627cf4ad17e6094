"""Coding a training matrix into the table that the grower reads."""

import numpy as np

from steadyforest._checks import whole
from steadyforest._limits import check_memory
from steadyforest._parallel import run_all, slices
from steadyforest.data.matrix import Matrix, infinity_error, is_sparse
from steadyforest.data.schema import Schema
from steadyforest.kernels.arrays import Floats, Indices, Ints, Records, read_only
from steadyforest.kernels.binning import COLUMN, N_BINS, BinnedTable, code_integers, code_numbers

_BLOCK_CELLS = 1 << 17
# Deep in a tall table, a node's rows share no cache lines in a column. A second copy of the codes,
# row after row, then serves all of a row's columns from a line or a few.
_BY_ROW_FROM = 8192
_BY_ROW_MAX_COLUMNS = 1024
_THIN_SHARE, _THIN_COLUMNS = 0.04, 64


def is_thin(matrix: Matrix) -> bool:
    """Tell whether it is wide and nearly all zeros, however it is stored."""
    n_rows, n_columns = matrix.shape
    if n_columns <= _THIN_COLUMNS:
        return False
    room = _THIN_SHARE * n_rows * n_columns
    if is_sparse(matrix):
        return bool(np.count_nonzero(matrix.data) < room)
    lines = matrix.T if matrix.flags.f_contiguous else matrix
    for part in slices(len(lines), 1 + _BLOCK_CELLS // lines.shape[1]):
        room -= int(np.count_nonzero(lines[part] != 0))
        if room <= 0:
            return False
    return True


def code_table(
    matrix: Matrix, schema: Schema, max_bins: int | None, n_threads: int, by_row: bool = True
) -> BinnedTable:
    """Code a dense or CSC matrix, a block of columns at a time. Its values are not copied whole."""
    n_bins = N_BINS if max_bins is None else whole("max_bins", max_bins, 4, N_BINS)
    n_rows, n_columns = matrix.shape
    by_row &= n_rows >= _BY_ROW_FROM and n_columns <= _BY_ROW_MAX_COLUMNS and not is_sparse(matrix)
    check_memory(
        n_columns * (n_rows + 8 * N_BINS),
        f"Fitting {n_rows:,} rows by {n_columns:,} columns, at a byte a cell even if it is zero,",
        "Use fewer rows or columns",
    )
    all_codes = np.empty((1 + by_row, n_columns, n_rows), np.uint8)
    codes = all_codes[0]
    columns = np.zeros(n_columns, COLUMN)
    columns["n_levels"][list(schema.unordered)] = list(map(len, schema.unordered.values()))
    marks = np.empty((n_columns, N_BINS))
    mixed = np.zeros((n_columns, N_BINS), np.uint8)

    def code(part: slice) -> None:
        block = _columns_as_rows(matrix, part)
        code_integers(block, n_bins, columns[part], codes[part], marks[part])
        if not columns["n_bins"][part].all():
            infinite = np.flatnonzero(np.isinf(block).any(axis=1))
            if infinite.size:
                raise infinity_error(schema, part.start + infinite[0])
            ordered = np.sort(block)
            code_numbers(
                block, ordered, n_bins, columns[part], codes[part], marks[part], mixed[part]
            )

    def transpose(part: slice) -> None:
        all_codes[1].reshape(n_rows, n_columns)[part] = codes[:, part].T

    run_all(
        code,
        slices(n_columns, max(1, _BLOCK_CELLS // n_rows, n_columns // 64 if by_row else 0)),
        n_threads,
    )
    if by_row:
        run_all(transpose, slices(n_rows, max(64, _BLOCK_CELLS // n_columns)), n_threads)
    values, starts, step, rows = _exact_values(matrix, columns)
    exact = read_only(values), starts, step, rows
    return BinnedTable(n_rows, columns, all_codes.ravel(), marks, mixed, *exact, is_thin(matrix))


def widened(table: BinnedTable, more: BinnedTable, picks: Ints) -> BinnedTable:
    """Return a copy with the listed columns of `more` at its end. That was in column order."""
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
    codes = (
        table.codes[: n_rows * len(table.columns)],
        more.codes.reshape(-1, n_rows)[picks].ravel(),
    )
    return BinnedTable(
        n_rows,
        np.concatenate([table.columns, more.columns[picks]], dtype=COLUMN),
        np.concatenate(codes),
        np.concatenate([table.marks, more.marks[picks]]),
        np.concatenate([table.mixed, more.mixed[picks]]),
        values.ravel(),
        starts,
        1,
        more.value_rows,
    )


def _columns_as_rows(matrix: Matrix, part: slice) -> Floats:
    block = matrix[:, part]
    block = block.T.toarray() if is_sparse(block) else block.T
    return read_only(np.require(block, np.float64, ["C", "A"]))


def _exact_values(matrix: Matrix, columns: Records) -> tuple[Floats, Ints, int, Indices]:
    if is_sparse(matrix):
        starts, rows = matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32)
        return np.require(matrix.data, np.float64, ["C", "A"]), starts, 0, rows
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
