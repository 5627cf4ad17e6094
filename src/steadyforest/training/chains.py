"""Boosted chains: preparing a member's rows for `kernels/chains.py`, and growing its trees."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from steadyforest._utils.parallel import slices
from steadyforest.data.binning import bin_cells
from steadyforest.data.dataset import Dataset
from steadyforest.kernels.arrays import Bytes, Floats, Ints, Words
from steadyforest.kernels.binning import N_BINS, NO_BIN
from steadyforest.kernels.chain_splits import ChainParams, ChainTable
from steadyforest.kernels.chains import (
    LOGISTIC,
    SOFTMAX,
    SQUARED,
    TWEEDIE,
    WORDS_FOR_A_SPLIT,
    chain_work,
    extend_chain,
)
from steadyforest.kernels.layout import Trees
from steadyforest.kernels.workspace import TreeParams
from steadyforest.model.storage import empty_forest, take_trees
from steadyforest.tasks.amounts import dispersion_of
from steadyforest.training.grower import Grower
from steadyforest.training.settings import Settings, count_candidates

# Each member merges a column's bins in its own way, so the forest loses little. More rows support
# finer cuts: a column gets one bin, and a node one cut, for so many rows, within these bounds.
_ROWS_FOR_A_BIN, _MEMBER_BINS = 160, (48, N_BINS)
_ROWS_FOR_A_CUT, _CUTS = 2000, (6, 24)
# Few cuts of few columns make trees that differ, and so a smoother sum. These were the best over
# the 42 tables of `benchmarks/ablation.py`, where drawing rows for each tree gained nothing.
_NODE_SHARE, _MOST_COLUMNS = 0.4, 160
_LEAST_LEAF, _LEAF_SHARE = (3, 10), 1 / 1200  # The least leaf is this share of the rows, in bounds.
_RIDGE = 0.5
_LEVEL_PRIOR, _LEVEL_PRIOR_FOR_CLASSES = 10.0, 40.0  # rows. A label tells less than a number.
_AMOUNT_LEAF, _AMOUNT_RIDGE = 3.0, 20.0  # times the dispersion: about so many claims
# A chain learns from at most this many rows of its bag. Beyond, they leave the cache and each costs
# more, while the members between them see nearly all rows anyway.
_MOST_ROWS = 200_000
_WORK_AT_ONCE = 1 << 23  # rows times columns times trees in one call of the kernel


@dataclass(frozen=True)
class ChainData:
    """The training rows as all of a forest's chains share them. Bin 0 is for missing values."""

    table: ChainTable
    limits: TreeParams
    loss: int
    start: Floats  # (n_scores,) where each chain's scores begin
    base: Floats  # (n_slots,) the same as a vote
    unit: float  # of a score, in the target's
    power: float = 0.0  # of a Tweedie loss
    dispersion: float = 0.0  # of amounts: so many rows tell as much as one row of classes

    @classmethod
    def of(cls, dataset: Dataset, plain: Grower, max_bins: int | None, n_threads: int) -> Self:
        """Bin the rows. `plain` has their weights, and the user's limits and constraints."""
        weights, directions = plain.sampling.weights, plain.task.directions
        weights, target = weights / weights[weights > 0].mean(), dataset.target
        y, base, unit = dataset.y[0], target.mean_output(dataset.y, weights), 1.0
        if target.has_classes:
            base = np.log(np.maximum(base, 0.1 / dataset.n_rows))
            loss, start = (LOGISTIC, np.diff(base)) if target.is_binary else (SOFTMAX, base)
            base = np.append(0.0, start) if target.is_binary else base
        elif target.power:
            y, loss, start, base = y / base, TWEEDIE, np.zeros(1), np.log(base)
        else:
            scale = np.abs(y).max() or 1.0
            deviations = y / scale - base / scale
            spread = np.sqrt(np.average(np.square(deviations), weights=weights)) or 1.0
            y, unit, loss, start = deviations / spread, spread * scale, SQUARED, np.zeros(1)
        codes, n_bins, marks = _binned(dataset, max_bins or N_BINS, n_threads)
        used = np.flatnonzero(np.ptp(codes, axis=1))
        is_category = np.isin(used, list(dataset.schema.flat.unordered)).astype(np.uint8)
        signs = directions[used] if len(directions) else np.zeros(len(used), np.int64)
        columns = codes[used], n_bins[used], is_category, marks[used], used, signs
        table = ChainTable(dataset.n_rows, *columns, y, weights)
        dispersion = dispersion_of(y, weights) if target.power else 0.0
        return cls(table, plain.limits, loss, start, base, unit, target.power, dispersion)

    def level_of(self, bag: Ints) -> float:
        """Return the log of a bag's mean amount over that of all rows, or 0 for other targets.

        Members learn how rows differ from their own bag's mean. Otherwise one that lacks a large
        claim would predict less for every row, and so for that claim out of bag.
        """
        if self.loss != TWEEDIE:
            return 0.0
        return math.log(max(np.average(self.table.y[bag], weights=self.table.weights[bag]), 1e-3))

    def params(self, settings: Settings, rate: float, n_leaves: int) -> ChainParams:
        """Return the kernel's parameters, within the user's limits on a tree."""
        limits, n_columns = self.limits, min(len(self.table.codes), _MOST_COLUMNS)
        tried = settings.max_features
        share = (
            _NODE_SHARE
            if tried == "auto"
            else count_candidates(tried, limits.n_columns) / n_columns
        )
        least = max(limits.min_leaf, limits.min_split / 2, limits.min_leaf_share * self.table.n_bag)
        least = max(least, _AMOUNT_LEAF * self.dispersion)
        prior = _LEVEL_PRIOR_FOR_CLASSES if self.loss in (LOGISTIC, SOFTMAX) else _LEVEL_PRIOR
        return ChainParams(
            loss=self.loss,
            rate=rate,
            max_leaves=min(n_leaves, limits.max_leaves or n_leaves),
            max_depth=limits.max_depth,
            min_leaf=float(max(least, np.clip(_LEAF_SHARE * self.table.n_bag, *_LEAST_LEAF))),
            ridge=_RIDGE + _AMOUNT_RIDGE * self.dispersion,
            n_columns=n_columns,
            node_share=share,
            n_cuts=int(np.clip(self.table.n_bag // _ROWS_FOR_A_CUT, *_CUTS)),
            level_prior=prior + _AMOUNT_RIDGE * self.dispersion,
            power=self.power,
        )

    def for_member(self, bag: Ints, others: Ints, random: np.random.Generator) -> ChainTable:
        """Return these rows, with each column of numbers in fewer bins, cut at random places."""
        if len(bag) > _MOST_ROWS:
            bag = np.sort(random.choice(bag, _MOST_ROWS, replace=False))
        table, rows = self.table, np.append(bag, others)
        codes = table.codes.take(rows, axis=1)
        n_bins, marks = table.n_bins.copy(), table.marks.copy()
        most = np.clip(table.n_bag // _ROWS_FOR_A_BIN, *_MEMBER_BINS)
        for column in np.flatnonzero((n_bins > most) & (table.is_category == 0)):
            size = n_bins[column] - 1
            merged = (np.arange(size) * (most - 2) / size + random.random()).astype(np.uint8)
            codes[column] = np.append(np.uint8(0), merged + 1).take(codes[column])
            marks[column, merged + 1] = table.marks[
                column, 1 : size + 1
            ]  # Of merged bins, the highest.
            n_bins[column] = merged[-1] + 2
        table = table._replace(y=table.y[rows], weights=table.weights[rows])
        return table._replace(n_bag=len(bag), codes=codes, n_bins=n_bins, marks=marks)


class Chain:
    """One chain while it grows."""

    def __init__(
        self, data: ChainData, params: ChainParams, stream: Words, bag: Ints, others: Ints
    ) -> None:
        self._data, self._params, self._stream = data, params, stream.copy()
        self._table = data.for_member(bag, others, np.random.default_rng(stream.tolist()))
        self._level = data.level_of(bag)
        self._work = chain_work(self._table, params, data.start + self._level)

    @property
    def other_scores(self) -> Floats:
        """(len(others), n_scores) the sum so far, for the rows that are out of the bag."""
        return self._work.scores[self._table.n_bag :] - self._level

    def extend(self, n_trees: int) -> Iterator[Trees]:
        """Grow so many more trees, and yield them a few at a time. Their values are scores."""
        params, n_scores = self._params, len(self._data.start)
        cost = len(self._table.y) * (params.n_columns + 4 * n_scores)
        for part in slices(n_trees, 1 + _WORK_AT_ONCE // cost):
            size = part.stop - part.start
            n_leaves = size * params.max_leaves
            n_words = n_leaves * WORDS_FOR_A_SPLIT * self._table.is_category.any()
            out = empty_forest(size, 2 * n_leaves, n_leaves * n_scores, n_words)
            extend_chain(self._table, params, self._work, self._stream, out)
            yield take_trees(out, 0, size)


def _binned(dataset: Dataset, max_bins: int, n_threads: int) -> tuple[Bytes, Ints, Floats]:
    """Return the codes, the number of bins and the marks that `ChainTable` describes.

    Of a category's levels only the commonest get a bin. The others count as missing.
    """
    schema, most = dataset.schema.flat, min(max_bins, N_BINS - 1)
    table = bin_cells(dataset.matrix, schema, max(most, 4), n_threads)
    codes, marks = table.codes.reshape(-1, dataset.n_rows) + 1, np.full(table.marks.shape, np.inf)
    n_bins = table.columns["n_bins"].astype(np.int64) + (table.columns["missing_bin"] == NO_BIN)
    for column, entry in enumerate(table.columns):
        if column in schema.unordered:
            levels = np.nan_to_num(dataset.matrix[:, column] + 1).astype(np.intp)
            counts = np.bincount(levels)[1:]
            kept = np.sort(
                np.argsort(-counts, kind="stable")[: min(most, np.count_nonzero(counts))]
            )
            numbers = np.zeros(len(counts) + 1, np.uint8)
            numbers[kept + 1] = np.arange(len(kept)) + 1
            codes[column], n_bins[column] = numbers[levels], len(kept) + 1
            marks[column, 1 : len(kept) + 1] = kept
            continue
        codes[column, codes[column] == n_bins[column]] = 0
        values = table.marks[column, : n_bins[column] - 1]
        middles = values[:-1] / 2 + values[1:] / 2
        is_between = (middles < values[1:]) & ~entry["coarse"]
        marks[column, 1 : len(values)] = np.where(is_between, middles, values[:-1])
    return codes, n_bins, marks
