"""Whatever the user passes as X, to a numeric matrix."""

import contextlib
import sys
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from steadyforest._utils.checks import check_memory, check_size, notify
from steadyforest._utils.parallel import slices
from steadyforest._utils.table_format import format_of
from steadyforest.data.features.base import Texts
from steadyforest.data.frames import (
    as_strings,
    describe_frame,
    find_text,
    frame_to_matrix,
    in_schema_order,
    names_of,
)
from steadyforest.data.identifiers import identifiers_in
from steadyforest.data.levels import declares_any, with_categories
from steadyforest.data.markers import with_format, without_markers
from steadyforest.data.records import as_records, record_reader, unseen_in_words
from steadyforest.data.schema import Schema, infinity_error
from steadyforest.kernels.arrays import Floats, Indices, Ints, read_only

Matrix = Any  # A two-dimensional numpy array of real numbers, or a scipy sparse matrix.
_WIDE_SPARSE_SHARE, _WIDE_SPARSE_COLUMNS = 0.04, 64
_BLOCK_CELLS = 1 << 17


def is_sparse(X: Any) -> bool:
    # If nobody has imported scipy.sparse, X is not sparse, and we are spared the import.
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(X)


def is_wide_sparse(matrix: Matrix) -> bool:
    """Tell whether it is wide and nearly all zeros, however it is stored."""
    n_rows, n_columns = matrix.shape
    if n_columns <= _WIDE_SPARSE_COLUMNS:
        return False
    room = _WIDE_SPARSE_SHARE * n_rows * n_columns
    if is_sparse(matrix):
        stored = matrix if matrix.format in ("csr", "csc") else matrix.tocsr()
        return bool(np.count_nonzero(stored.data) < room)
    lines = matrix.T if matrix.flags.f_contiguous else matrix
    for part in slices(len(lines), 1 + _BLOCK_CELLS // lines.shape[1]):
        room -= int(np.count_nonzero(lines[part] != 0))
        if room <= 0:
            return False
    return True


def describe(
    X: Any, categorical_features: Any = None, keep: Any = True, reads_text: bool = False
) -> tuple[Schema, Matrix]:
    """Learn the schema of training data, and convert them.

    Without `reads_text`, text is a category or an identifier like any other column of strings.
    """
    declared = declares_any(categorical_features)
    X = _as_table(X, parse_text=not declared)
    table_format = format_of(X)
    if declared:
        frame = pd.DataFrame(dense_floats(X) if is_sparse(X) else X)
        X = with_categories(frame, categorical_features)
    if not isinstance(X, pd.DataFrame):
        bare = Schema(X.shape[1])
        left_out = identifiers_in(X, bare, keep)
        return bare.leaving_out(left_out), blanked(X, left_out)
    text = find_text(X) if reads_text else frozenset[int]()
    left_out = identifiers_in(X, Schema(X.shape[1], names_of(X), text=text), keep)
    schema = describe_frame(X, left_out, text)
    matrix = frame_to_matrix(X, schema)
    return with_format(schema, table_format, matrix), matrix


def validate_input(X: Any, schema: Schema, model_name: str = "the model") -> Matrix:
    """Convert new data as the training data were."""
    if (records := as_records(X)) is not None:
        return record_reader(schema).matrix(records)
    X = _as_table(X, parse_text=not schema.levels)
    if isinstance(X, pd.DataFrame):
        X = in_schema_order(X, schema)
    if X.shape[1] != schema.n_columns:
        raise ValueError(
            f"X has {X.shape[1]} features, but {model_name} is expecting {schema.n_columns} "
            "features as input."
        )
    labels = X.columns.tolist() if isinstance(X, pd.DataFrame) else []
    if schema.names and schema.names != tuple(map(str, labels)):
        notify(
            f"X does not have valid feature names, but {model_name} was fitted with feature "
            "names. Its columns are taken in the order of training."
        )
    if not isinstance(X, pd.DataFrame) and (schema.levels or schema.dates):
        X = pd.DataFrame(X.toarray() if is_sparse(X) else X)
    is_frame = isinstance(X, pd.DataFrame)
    matrix = frame_to_matrix(X, schema) if is_frame else blanked(X, schema.left_out)
    if schema.table_format and not is_sparse(matrix):
        matrix = without_markers(schema, matrix)
    return schema.completed(matrix, texts_in(X, schema))


def texts_in(X: Any, schema: Schema) -> Texts:
    """Return the cells of the schema's text columns."""
    if not schema.text:
        return {}
    frame = in_model_order(X, schema)
    return {column: as_strings(frame.iloc[:, column]) for column in schema.text}


def in_model_order(X: Any, schema: Schema) -> pd.DataFrame:
    """Return the model's columns of a table, with their cells as given."""
    X = _as_table(X, parse_text=not schema.levels)
    if isinstance(X, pd.DataFrame):
        return in_schema_order(X, schema)
    return pd.DataFrame(X.toarray() if is_sparse(X) else X)


def take_rows(matrix: Matrix, rows: Any) -> Matrix:
    """Return a copy of some rows; if sparse, in the form that training takes."""
    if not is_sparse(matrix):
        return matrix[rows]
    taken = (matrix if matrix.format == "csc" else matrix.tocsr())[rows].tocsc()
    taken.sum_duplicates()
    return taken


def some_rows(rows: Ints | int, most: int) -> Ints:
    """Draw from these rows, or from so many: in their order, and the same ones for every seed."""
    return np.sort(np.random.RandomState(0).permutation(rows)[:most])


def summed(matrix: Matrix) -> Matrix:
    """Return a CSR or CSC matrix with each cell stored once, in order. Copy it only if need be."""
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def stored_cells(matrix: Matrix) -> tuple[Floats, Ints, Indices]:
    """Return a sparse matrix's values, where each column's start, and their rows, for kernels."""
    matrix = summed(matrix.tocsc())
    values = np.require(matrix.data, np.float64, ["C", "A"])
    rows = np.require(matrix.indices, np.int32, ["C", "A"]).view(np.uint32)
    return read_only(values), matrix.indptr.astype(np.int64), read_only(rows)


def dense_floats(matrix: Matrix) -> Any:
    size = 8 * matrix.shape[0] * matrix.shape[1]
    check_memory(3 * size, "Working on a dense copy of X", "Use fewer rows or columns")
    return np.asarray(matrix.toarray() if is_sparse(matrix) else matrix, np.float64)


def with_columns(matrix: Matrix, columns: Any, cells: Any) -> Matrix:
    """Return a copy in which these columns hold `cells`, which is rows by them."""
    if not is_sparse(matrix):
        edited = matrix.astype(np.float64)
        edited[:, columns] = cells
        return edited
    from scipy.sparse import csc_array, hstack

    source = np.arange(matrix.shape[1])
    source[columns] = matrix.shape[1] + np.arange(len(columns))
    return hstack([matrix.tocsc(), csc_array(cells)], format="csc")[:, source]


def blanked(matrix: Matrix, columns: Collection[int]) -> Matrix:
    """Return a copy in which these columns are missing; without any, the matrix itself."""
    if not columns:
        return matrix
    if is_sparse(matrix):
        blanks = np.full((matrix.shape[0], len(columns)), np.nan)
        return with_columns(matrix, sorted(columns), blanks)
    edited = matrix.astype(np.result_type(matrix.dtype, np.float32))
    edited[:, sorted(columns)] = np.nan
    return edited


def refuse_infinity(matrix: Any, schema: Schema) -> Any:
    infinite = np.isinf(matrix).any(axis=0)
    if infinite.any():
        raise infinity_error(schema, int(infinite.argmax()))
    return matrix


def _as_table(X: Any, parse_text: bool = True) -> Any:
    """Return a pandas frame, a numeric array or a sparse matrix, with rows and columns."""
    if (records := as_records(X)) is not None:
        X = pd.DataFrame(list(map(dict, records)))
    elif hasattr(X, "to_pandas"):
        X = X.to_pandas()
    elif hasattr(X, "npartitions"):
        X = X.compute()
    if not isinstance(X, pd.DataFrame) and not is_sparse(X):
        X = as_array(X)
    if X.ndim != 2:
        raise ValueError(
            f"X must have two dimensions, rows and columns, but has {X.ndim}. Reshape your data "
            "with .reshape(-1, 1) if it is one column, or .reshape(1, -1) if it is one row."
        )
    for size, what in zip(X.shape, ("sample", "feature"), strict=True):
        if size == 0:
            raise ValueError(
                f"X has 0 {what}(s) (shape={X.shape}) while a minimum of 1 is required."
            )
    check_size(*X.shape)
    if isinstance(X, pd.DataFrame) or X.dtype.kind in "biuf":
        return X
    if X.dtype.kind == "c":
        raise ValueError("Complex data not supported: X must hold real numbers.")
    if X.dtype.kind in "US" and parse_text:
        with contextlib.suppress(ValueError):
            return X.astype(np.float64)
    return pd.DataFrame(X)


def as_array(X: Any) -> Any:
    """Like `np.asarray`, but masked cells become NaN, and numbers among text stay numbers."""
    if isinstance(X, np.ma.MaskedArray) and X.mask.any():
        return np.where(
            X.mask, np.nan, X.data if X.dtype.kind in "biufc" else X.data.astype(object)
        )
    array = np.asarray(X)
    if array.dtype.kind in "US" and not isinstance(X, np.ndarray):
        return np.asarray(X, dtype=object)  # Or numpy would turn the numbers into text as well.
    return array


def warn_of_unseen_levels(schema: Schema, matrix: Matrix, X: Any) -> None:
    columns = [j for j in schema.closed if np.isnan(matrix[:, j]).any()]
    for column in columns:
        given = in_model_order(X, schema).iloc[:, column]
        unseen = given.notna().to_numpy() & np.isnan(matrix[:, column])
        if unseen.any():
            levels = given[unseen].unique()
            notify(unseen_in_words(schema.name(column), unseen.sum(), len(given), levels))
