"""Forests in which each column competes with its *shadow*: a copy that is shuffled among the rows.

If a column is independent of the target, it and its shadow are alike in every way that a tree can
see. All shadows are shuffled together, so they keep the columns' correlations.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from steadyforest._utils.checks import check_memory
from steadyforest.data.binning import bin_cells
from steadyforest.data.dataset import Dataset
from steadyforest.data.matrix import is_sparse
from steadyforest.data.schema import Schema
from steadyforest.kernels.arrays import Floats, Ints
from steadyforest.kernels.binning import NO_BIN
from steadyforest.model.structure import impurity_importances
from steadyforest.training.classical import ClassicalMethod
from steadyforest.training.fit import fit
from steadyforest.training.settings import Settings

_TURNS_AT_THE_ROOT = 16  # of each column, in a round
_FEWEST_TREES = 100
_GROUPS_IN_A_STRATUM = 10


@dataclass(frozen=True)
class ShadowTest:
    """The columns that vary, binned once for all rounds (Kursa and Rudnicki, 2010)."""

    dataset: Dataset
    columns: Ints  # the user's columns that vary
    owners: Ints  # for each column of `dataset`, its place among those
    method: ClassicalMethod

    @classmethod
    def of(cls, dataset: Dataset, n_threads: int) -> Self:
        n_rows, n_columns = dataset.matrix.shape
        what = f"Selecting among {n_columns:,} columns of {n_rows:,} rows"
        check_memory(20 * n_rows * n_columns, what, "Use fewer rows or columns")
        # With a rare class, the rows of the common one add little to what can be learned.
        n_uncommon = n_rows - pd.Series(dataset.y[0]).value_counts().max()
        size = n_rows if len(dataset.y) > 1 else max(min(n_rows, 4 * int(n_uncommon)), 1)
        cells = _coarse_cells(dataset, size, n_threads)
        same = (cells == cells[0]) | (np.isnan(cells) & np.isnan(cells[0]))
        columns, levels = np.flatnonzero(~same.all(axis=0)), dataset.schema.flat.unordered
        kept = {place: levels[j] for place, j in enumerate(columns.tolist()) if j in levels}
        schema, y = Schema(len(columns), None, kept), dataset.target.winsorized(dataset.y)
        coded = replace(dataset, matrix=cells[:, columns], schema=schema, y=y, texts={})
        inputs, owners = np.unique(dataset.schema.sources[0, columns], return_inverse=True)
        return cls(coded, inputs, owners, _method_for(coded, size))

    def round(self, seed: int, number: int, n_threads: int) -> Floats:
        """Draw new shadows and grow a forest. Return the columns' importances, then theirs."""
        generator = np.random.RandomState(np.random.SeedSequence([seed, number]).generate_state(4))
        dataset, p = self.dataset, len(self.owners)
        cells, levels = dataset.matrix, dataset.schema.levels
        shadows = cells[donors(dataset.n_rows, dataset.groups, generator)]
        schema = Schema(2 * p, None, levels | {p + j: found for j, found in levels.items()})
        both = replace(dataset, matrix=np.hstack([cells, shadows]), schema=schema)
        forest_seed = int(generator.randint(2**62, dtype=np.int64))
        fitted = fit(both, self.method, seed=forest_seed, n_threads=n_threads)
        found = impurity_importances(fitted.model.forest, 2 * p).reshape(2, p)
        return np.array([np.bincount(self.owners, own) for own in found])

    def kinds(self) -> Ints:
        """Number the columns so that those of one kind have about the same luck with trees."""
        dataset, keys = self.dataset, []
        for place, cells in enumerate(np.nan_to_num(dataset.matrix.T, nan=-1)):
            codes = cells.astype(np.int64) + 1
            shares = np.bincount(codes) / len(codes)
            entropy = -np.sum(shares * np.log2(np.where(shares > 0, shares, 1)))
            # On a logarithmic scale, rare flags are told from common ones.
            size = round(2 * entropy if entropy > 1 else 2 + math.log2(entropy))
            category = place in dataset.schema.levels and entropy > 1
            keys.append((category, size, round(3 * _share_between(codes, dataset.groups))))
        sums = np.zeros((len(self.columns), 4), np.int64)  # over a column and its derived ones
        np.add.at(sums, self.owners, np.array([(*key, 1) for key in keys]))
        return np.unique(sums, axis=0, return_inverse=True)[1].ravel()


def donors(n_rows: int, groups: Ints | None, generator: np.random.RandomState) -> Ints:
    """Return the row that each row's shadow is taken from.

    A group takes all its rows from one other, of about its size, and in their order from a random
    start. So what is constant, or drifts, within a group still does.
    """
    if groups is None:
        return generator.permutation(n_rows)
    groups = pd.factorize(groups)[0]
    sizes, by_group = np.bincount(groups), np.argsort(groups, kind="stable")
    by_size = np.lexsort((generator.random_sample(len(sizes)), sizes))
    strata = np.arange(len(sizes)) * max(1, len(sizes) // _GROUPS_IN_A_STRATUM) // len(sizes)
    donor_group = np.empty_like(by_size)
    donor_group[by_size] = by_size[np.lexsort((generator.random_sample(len(sizes)), strata))]
    starts, place = sizes.cumsum() - sizes, np.argsort(by_group)
    turn = place - starts[groups] + generator.randint(sizes[donor_group])[groups]
    return by_group[starts[donor_group[groups]] + turn % sizes[donor_group[groups]]]


def _coarse_cells(dataset: Dataset, size: int, n_threads: int) -> NDArray[np.float32]:
    """Return the cells in few bins, which are quick to search and fit little noise."""
    matrix, n_bins = dataset.matrix, min(max(math.isqrt(size), 4), 64)
    table = bin_cells(matrix, dataset.schema.flat, n_bins, n_threads)
    codes = table.codes[: matrix.shape[0] * matrix.shape[1]].reshape(matrix.shape[::-1]).T
    cells, missing = codes.astype(np.float32), table.columns["missing_bin"]
    cells[(codes == missing) & (missing != NO_BIN)] = np.nan
    if categories := list(dataset.schema.flat.unordered):
        part = matrix[:, categories]
        cells[:, categories] = part.toarray() if is_sparse(part) else part
    return cells


def _method_for(dataset: Dataset, size: int) -> ClassicalMethod:
    """Return a forest whose trees stop at about a dozen rows a leaf. Deeper splits are noise."""
    n_columns = max(2 * dataset.schema.n_columns, 2)
    n_candidates = min(math.isqrt(4 * n_columns), n_columns // 2)
    settings = Settings(
        next(iter(dataset.target.criteria)),
        max_depth=min(max(int(math.log2(size / 12)), 3), 8),
        max_features=n_candidates,
        max_samples=0.7,
    )
    n_trees = max(_FEWEST_TREES, _TURNS_AT_THE_ROOT * n_columns // n_candidates)
    return ClassicalMethod(settings, n_trees)


def _share_between(codes: Ints, groups: Ints | None) -> float:
    """Return the share of a column's variance that lies between groups."""
    if groups is None:
        return 0.0
    totals = np.bincount(groups, codes - codes.mean())
    between = np.sum(totals**2 / np.maximum(np.bincount(groups), 1))
    return float(between / codes.var() / len(codes))
