"""An order of rows and columns that depends on their content alone.

A tree's bag and candidates are drawn by position, so in any other order the same seed would be
another seed in all but name.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np

from steadyforest._utils.parallel import run_all, slices
from steadyforest.data.dataset import Dataset, counted_rows
from steadyforest.data.fingerprint import content_hashes
from steadyforest.data.matrix import Matrix, is_sparse, stored_cells, take_rows
from steadyforest.data.schema import Schema
from steadyforest.kernels.arrays import Floats, Ints, Words, read_only
from steadyforest.kernels.matching import add_hashes, add_stored_hashes
from steadyforest.model.bags import Bags, tree_streams
from steadyforest.model.forest import Model
from steadyforest.model.storage import renumbered

_BLOCK_CELLS = 1 << 17
_KEYS_AT_ONCE = _MOST_NAMED = 1 << 13


@dataclass(frozen=True)
class Canonical:
    """A dataset as it was given and as it is sorted, with the way between the two."""

    given: Dataset
    dataset: Dataset  # in canonical order
    rows: Ints  # the given position of each of its rows; any that are left out have weight 0
    columns: Ints

    @classmethod
    def of(cls, given: Dataset, n_threads: int) -> Self:
        """Sort columns and rows by hashes. Rows that tie are the same in every cell."""
        # Rows of weight 0 are left out, or they would move the bins and the other rows' places.
        rows = counted_rows(given.weights, given.n_rows)
        columns = _column_order(given if len(rows) == given.n_rows else given.take(rows))
        return cls.by(given, rows[np.argsort(_hashes(given, columns, n_threads)[rows])], columns)

    @classmethod
    def by(cls, given: Dataset, rows: Ints, columns: Ints) -> Self:
        flat = given.schema.flat
        schema = _reordered(flat, columns) if (np.diff(columns) < 0).any() else flat
        rest = replace(given, matrix=np.empty((given.n_rows, 0)), texts={}).take(rows)
        dataset = replace(rest, matrix=_gathered(given.matrix, rows, columns), schema=schema)
        return cls(given, dataset, rows, columns)

    def restore(self, model: Model) -> Model:
        """Return a model of the canonical rows as one of the given rows.

        It takes over the nodes of `model`, which must be a new one: a copy would double the memory.
        """
        bags = model.bags and replace(
            _resized(model.bags, self.given.n_rows),
            fingerprint=self.given.fingerprint(),
            order=self._all_rows,
        )
        model = self._renumbered(model, self.columns, in_place=True)
        return replace(model, schema=self.given.schema, bags=bags)

    def adopt(self, model: Model) -> Model:
        """Undo `restore`. Trees that were grown on other rows lose their bags."""
        bags = None
        same_rows = model.bags and model.bags.fingerprint.matches(self.given.fingerprint())
        if model.bags and same_rows and not model.cohorts and self._has_order_of(model.bags):
            bags = _resized(model.bags, len(self.rows))
            bags = replace(bags, fingerprint=self.dataset.fingerprint(), order=None)
        model = self._renumbered(model, np.argsort(self.columns))
        return replace(model, schema=self.dataset.schema, bags=bags)

    @property
    def _all_rows(self) -> Ints:
        """The sorted rows, and then those of weight 0."""
        left_out = np.ones(self.given.n_rows, bool)
        left_out[self.rows] = False
        return np.append(self.rows, np.flatnonzero(left_out))

    def _has_order_of(self, bags: Bags) -> bool:
        return bags.order is not None and np.array_equal(bags.order, self._all_rows)

    def _renumbered(self, model: Model, numbers: Ints, in_place: bool = False) -> Model:
        if self.dataset.schema is self.given.schema.flat:
            return model
        smoothing = model.smoothing
        if smoothing and smoothing.directions:
            directions = np.array(smoothing.directions)[np.argsort(numbers)]
            smoothing = replace(smoothing, directions=tuple(directions.tolist()))
        forest = renumbered(model.forest, numbers, len(numbers), in_place)
        return replace(model, forest=forest, smoothing=smoothing)


def _resized(bags: Bags, n_rows: int) -> Bags:
    """Add or remove rows of weight 0 at the end. Bags without replacement are drawn as before."""
    if n_rows == bags.n_rows:
        return bags

    def resized(by_row: np.ndarray) -> np.ndarray:
        return np.pad(by_row[:n_rows], (0, max(n_rows - len(by_row), 0))) if len(by_row) else by_row

    drawn = bags.sampling
    sampling = drawn._replace(weights=resized(drawn.weights), groups=resized(drawn.groups))
    weights = None if bags.weights is None else resized(bags.weights)
    return replace(bags, sampling=sampling, weights=weights)


def _column_order(dataset: Dataset) -> Ints:
    """Sort columns by content. Only copies of a column go by name, or else by place."""
    keys = content_hashes(dataset.matrix, dataset.y[0])[1]
    names = dataset.schema.flat.names
    return np.lexsort((np.array(names) if names else np.arange(len(keys)), keys))


def _gathered(matrix: Matrix, rows: Ints, columns: Ints) -> Matrix:
    """Return these rows of these columns. A dense matrix is copied once, in its own order."""
    if is_sparse(matrix):
        return take_rows(matrix, rows)[:, columns]
    out = np.empty_like(matrix, shape=(len(rows), len(columns)))
    if matrix.flags.f_contiguous:
        for part in slices(len(columns), 1 + _BLOCK_CELLS // len(rows)):
            out.T[part] = matrix.T[columns[part]].take(rows, axis=1)
    else:
        for part in slices(len(rows), 1 + _BLOCK_CELLS // len(columns)):
            out[part] = matrix[rows[part]].take(columns, axis=1)
    return out


def row_hashes(dataset: Dataset) -> Words:
    """Return a hash of each row's cells and target."""
    return _hashes(replace(dataset, weights=None), np.arange(dataset.schema.width), 1)


def _hashes(dataset: Dataset, columns: Ints, n_threads: int) -> Words:
    matrix, n_columns = dataset.matrix, len(columns)
    weights = np.ones(dataset.n_rows) if dataset.weights is None else dataset.weights
    groups = [] if dataset.groups is None else [dataset.groups]
    rest = np.vstack([dataset.y, weights / weights.max(), *groups]).T
    parts = slices(n_columns + rest.shape[1], _KEYS_AT_ONCE)
    keys = np.concatenate([tree_streams(0, part.start, part.stop)[:, 0].copy() for part in parts])
    keys[columns] = keys[:n_columns].copy()
    hashes = np.zeros(dataset.n_rows, np.uint64)

    if is_sparse(matrix):
        add_stored_hashes(*stored_cells(matrix), keys[:n_columns], hashes)
        add_hashes(_as_cells(rest), keys[n_columns:], hashes)
        return hashes

    def add(rows: slice) -> None:
        add_hashes(_as_cells(matrix[rows]), keys[:n_columns], hashes[rows])
        add_hashes(_as_cells(rest[rows]), keys[n_columns:], hashes[rows])

    run_all(add, slices(dataset.n_rows, 1 + _BLOCK_CELLS // n_columns), n_threads)
    return hashes


def _as_cells(part: np.ndarray) -> Floats:
    return read_only(np.require(part, np.float64, ["C", "A"]))


def _reordered(schema: Schema, columns: Ints) -> Schema:
    """Return the schema in this order, with names that still tell each column's given place."""
    names = (
        tuple(map(schema.name, columns)) if len(columns) <= _MOST_NAMED else _Names(schema, columns)
    )
    return replace(schema.take(columns), names=cast(tuple[str, ...], names))


@dataclass(frozen=True, eq=False)
class _Names(Sequence[str]):
    """Made on demand, since the names of a wide sparse table would outweigh its cells."""

    schema: Schema
    columns: Ints

    def __len__(self) -> int:
        return len(self.columns)

    def __getitem__(self, place: Any) -> Any:
        return self.schema.name(int(self.columns[place]))
