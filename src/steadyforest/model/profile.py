"""A small summary of each training column, with which new rows are compared for drift."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from steadyforest._utils.parallel import slices
from steadyforest.data.dataset import Dataset, effective_rows, spread_over, typical_rows
from steadyforest.data.matrix import Matrix, is_sparse
from steadyforest.kernels.arrays import Floats, Ints
from steadyforest.model.forest import Model
from steadyforest.model.storage import count_trees, take_trees
from steadyforest.model.structure import impurity_importances, split_nodes
from steadyforest.model.support import MOST_COLUMNS, Support

QUANTILES = np.array([0.02, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.98])
_MOST_COLUMNS = 1000
_FEWEST_ROWS = 5  # beyond a point, or at a level, that is kept. So no row's extreme value is.
_CELLS, _ROWS = 1 << 16, (500, 2048)
_WEIGHED_NODES, _WEIGHED_TREES = 1 << 14, (8, 32)
_LEAST_CLEAR = 0.1  # of the root's impurity
_CHANCE_GAIN = 10.0  # The best split on noise removes about the impurity of this many rows.


class Shares(NamedTuple):
    """How a sample's values are distributed, by column.

    Zeros are counted apart: they have no unit.
    """

    missing: Floats  # of all rows
    zero: Floats  # of the known cells
    below: Floats  # by column and point, of the other cells
    at: Floats

    @classmethod
    def of(cls, cells: Floats, points: Floats, is_category: np.ndarray) -> Self:
        """Measure (n_columns, n_rows) cells against each column's `points`."""
        known, values = (~np.isnan(cells)).sum(axis=1), without_zeros(cells, is_category)
        counts = (~np.isnan(values)).sum(axis=1)
        below, at = (
            test(values[:, None, :], points[:, :, None]).sum(axis=2)
            / np.maximum(counts, 1)[:, None]
            for test in (np.less, np.equal)
        )
        return cls(1 - known / cells.shape[1], (known - counts) / np.maximum(known, 1), below, at)


@dataclass(frozen=True, eq=False)
class Profile:
    """It is made from a sample of the rows. Every array is by column, the most important first."""

    columns: Ints
    importances: Floats  # shares of what the trees' splits gain beyond chance
    n_rows: int
    points: Floats  # quantiles, or the commonest levels; NaN where there are too few rows
    shares: Shares
    novel: Floats  # the share of new rows that should have an unknown level (Good, 1953)
    support: Support | None = None  # None before format 3, and for very few rows
    # Of the out-of-bag predictions; see `usual_predictions`. It is filled in when saving.
    predictions: Floats | None = None

    @classmethod
    def of(cls, model: Model, dataset: Dataset, order: Ints | None = None) -> Self:
        """Summarise the training rows.

        `order` sorts them by content, so their order has no effect.
        """
        importances = _importances(model, dataset.n_rows)
        columns = np.argsort(-importances, kind="stable")
        unused = [*model.schema.left_out] * (len(model.schema.left_out) < len(columns))
        columns = columns[~np.isin(columns, unused)][:_MOST_COLUMNS]
        rows = np.arange(dataset.n_rows) if order is None else order
        rows = rows if dataset.weights is None else rows[dataset.weights[rows] > 0]
        size = int(np.clip(_CELLS // len(columns), *_ROWS))
        sample = rows[
            typical_rows(
                len(rows), None if dataset.weights is None else dataset.weights[rows], size
            )
        ]
        is_category = np.isin(columns, list(model.schema.levels))
        points, novel = np.empty((len(columns), len(QUANTILES))), np.zeros(len(columns))
        parts = []
        for part in slices(len(columns), _CELLS // size):
            cells, own = cells_of(dataset.matrix, sample, columns[part]), points[part]
            own[:] = _quantiles(without_zeros(cells, is_category[part]))
            for place in np.flatnonzero(is_category[part]):
                own[place] = commonest(cells[place])
            parts.append(Shares.of(cells, own, is_category[part]))
        for place in np.flatnonzero(is_category):
            levels = dataset.matrix[rows, columns[place]]
            counts = np.bincount(levels[~np.isnan(levels)].astype(np.intp))
            novel[place] = np.count_nonzero(counts == 1) / len(rows)
        shares = Shares._make(map(np.concatenate, zip(*parts, strict=True)))
        leading = columns[:MOST_COLUMNS]
        distinct = pd.unique(sample[spread_over(len(sample), 1024)])
        levels_of = {j: points[j] for j in np.flatnonzero(is_category[:MOST_COLUMNS]).tolist()}
        cells = cells_of(dataset.matrix, distinct, leading)
        support = Support.of(cells, importances[leading], levels_of)
        n_rows = effective_rows(sample)
        return cls(columns, importances[columns], n_rows, points, shares, novel, support)


def cells_of(matrix: Matrix, rows: Ints, columns: Ints) -> Floats:
    """Return these cells of a dense or sparse matrix, as (n_columns, n_rows)."""
    if not is_sparse(matrix):
        return np.ascontiguousarray(matrix[np.ix_(rows, columns)].T, np.float64)
    part = (
        matrix[:, columns].tocsr()[rows]
        if matrix.format == "csc"
        else matrix.tocsr()[rows][:, columns]
    )
    return np.ascontiguousarray(part.toarray().T, np.float64)


def without_zeros(cells: Floats, is_category: np.ndarray) -> Floats:
    return np.where((cells == 0) & ~is_category[:, None], np.nan, cells)


def _importances(model: Model, n_rows: int) -> Floats:
    """Return each column's share of the gain beyond chance. Plain gain would reward noise."""
    if model.boosting:
        found = impurity_importances(model.trees_of(slice(0, 1)), model.schema.width, pooled=True)
        return model.schema.by_input(found)
    size = int(np.clip(_WEIGHED_NODES * model.n_trees // len(model.forest.nodes), *_WEIGHED_TREES))
    trees = take_trees(model.forest, max(model.n_trees - size, 0), model.n_trees)
    clear = np.maximum(trees.gains - np.float32(_CHANCE_GAIN / n_rows), 0)
    # Where next to nothing is beyond chance, the trees lean on all that they split on.
    rest = max(_LEAST_CLEAR - clear[split_nodes(trees)].sum() / count_trees(trees), 0)
    gains, n_columns = clear + np.float32(rest) * trees.gains, model.schema.width
    # A column can also earn more than an even share in many small splits.
    found = np.maximum(
        impurity_importances(trees._replace(gains=gains), n_columns),
        impurity_importances(trees, n_columns) - 1 / n_columns,
    )
    return model.schema.by_input(found) / (found.sum() or 1.0)


def _quantiles(values: Floats) -> Floats:
    """Return each column's quantiles. They lie between cells, so that no row's value is stored."""
    ordered, counts = np.sort(values, axis=1), (~np.isnan(values)).sum(axis=1, keepdims=True)
    ranks = np.clip((counts * QUANTILES).astype(np.int64), _FEWEST_ROWS, counts - _FEWEST_ROWS)
    low, high = (np.take_along_axis(ordered, np.maximum(ranks - k, 0), axis=1) for k in (1, 0))
    return np.where(
        counts >= 2 * _FEWEST_ROWS, np.where(low == high, low, low / 2 + high / 2), np.nan
    )


def commonest(cells: Floats) -> Floats:
    counts = np.bincount(cells[~np.isnan(cells)].astype(np.intp), minlength=len(QUANTILES))
    levels = np.argsort(-counts, kind="stable")[: len(QUANTILES)]
    return np.where(counts[levels] >= _FEWEST_ROWS, levels, np.nan)
