"""Growing a top tree: the first few splits, on a sample, down to leaves that each fit a worker."""

import math
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from steadyforest.data.dataset import Dataset
from steadyforest.kernels.arrays import Floats, Ints, Words
from steadyforest.kernels.layout import BY_LEVEL, NODE, Trees
from steadyforest.model.bags import tree_streams
from steadyforest.model.storage import empty_forest, frozen, join_forests, renumbered, take_trees
from steadyforest.model.structure import tree_of_nodes
from steadyforest.model.traversal import leaves_of
from steadyforest.tasks.regression import Regression
from steadyforest.training.dask.survey import Keyed
from steadyforest.training.grower import grow_model
from steadyforest.training.settings import Settings, make_grower

_MOST_ROWS = 20_000  # that choose one split
_LEAST_SHARES = (0.15, 0.01)  # of a node, on each side: the wish, and what will do
_SMALLEST_LEAF = 0.05  # of a part
_LOOKS_AT_A_COLUMN = 3  # on average, in all draws for one split
_BEYOND_CHANCE = 25  # The share of impurity removed, times the rows, is about a chi-square.
_ROWS_PER_LEVEL = 10  # With fewer, a split by levels says little of where other rows will go.


@dataclass(frozen=True)
class Top:
    """Each leaf is one part or, if it could not be made small enough, several random ones."""

    tree: Trees
    drops: Floats  # by node: the impurity that its split removes, for a unit of weight
    depths: Ints  # by leaf, in the order of the nodes
    n_parts: Ints  # by leaf
    shares: Floats  # by leaf: of the rows

    @property
    def first_part(self) -> Ints:
        """Each leaf's first part, and then the number of parts."""
        return np.append(0, self.n_parts.cumsum())

    def parts_of(self, rows: Keyed) -> Ints:
        [nodes] = leaves_of(self.tree, rows.dataset.matrix, rows.dataset.schema)
        is_leaf = self.tree.nodes["child"] == np.arange(len(self.tree.nodes))
        leaves = (is_leaf.cumsum() - 1)[nodes]
        return self.first_part[leaves] + lots(rows.keys, 0) % self.n_parts[leaves]


class Room(NamedTuple):
    """What the trees' own settings leave to a top tree. Sizes are in rows of the table."""

    part: int  # A leaf should be no larger.
    min_leaf: int
    max_depth: int
    constrained: Ints  # columns


class _Split(NamedTuple):
    stump: Trees
    drop: float
    left: Ints
    right: Ints


@dataclass(frozen=True)
class TopGrower:
    """Most of the sample chooses a top tree's splits. The rest tells how many rows they part."""

    sample: Keyed
    n_rows: int  # in the table
    criterion: str
    room: Room
    seed: int

    def grow(self, number: int) -> Top:
        drawn = lots(self.sample.keys, int(tree_streams(self.seed, number, number + 1)[0, 0]))
        chooses = drawn % 4 > 0
        scale = self.n_rows / max(int(np.count_nonzero(~chooses)), 1)
        queue, level_sets = [(np.argsort(drawn), 0)], np.empty(0, np.uint32)
        nodes, split_types, drops, leaves = [], [], [], []
        proven = set[int]()
        for index, (rows, depth) in enumerate(queue):
            size, split = np.count_nonzero(~chooses[rows]) * scale, None
            if size > self.room.part and depth < self.room.max_depth:
                split = self._split(rows, chooses, size, int(drawn[rows[0]]) + index, proven)
            if split is None:
                nodes.append((np.inf, 0, index))
                leaves.append((depth, size))
            else:
                threshold, feature, _ = split.stump.nodes[0].tolist()
                threshold += len(level_sets) * int(split.stump.split_types[0] == BY_LEVEL)
                level_sets = np.append(level_sets, split.stump.level_sets)
                nodes.append((threshold, feature, len(queue)))
                queue += [(split.left, depth + 1), (split.right, depth + 1)]
            split_types.append(split.stump.split_types[0] if split else 0)
            drops.append(split.drop if split else 0.0)
        tree = empty_forest(1, 0, 0, 0)._replace(
            roots=np.array([0, len(nodes)]),
            nodes=np.array(nodes, NODE),
            split_types=np.array(split_types, np.uint8),
            weights=np.zeros(len(nodes), np.float32),
            gains=np.zeros(len(nodes), np.float32),
            impurities=np.zeros(1),
            first_value=np.zeros(len(nodes) + 1, np.uint32),
            first_level_set=np.array([0, len(level_sets)]),
            level_sets=level_sets,
        )
        depths, sizes = np.array(leaves).T
        n_parts = np.maximum(np.ceil(sizes / self.room.part), 1).astype(np.int64)
        shares = sizes / self.n_rows
        return Top(frozen(tree), np.array(drops), depths.astype(np.int64), n_parts, shares)

    def _split(
        self, rows: Ints, chooses: np.ndarray, size: float, seed: int, proven: set[int]
    ) -> _Split | None:
        """Return a split that is even enough. Where the target is constant, any will do."""
        own, room = self.sample.dataset.take(rows[chooses[rows]][:_MOST_ROWS]), self.room
        least = max(room.min_leaf, _SMALLEST_LEAF * room.part) / size
        if own.n_rows < 2 or least > 0.5:
            return None
        most = own.n_rows / _ROWS_PER_LEVEL
        many = [j for j in own.schema.flat.unordered if len(np.unique(own.matrix[:, j])) > most]
        own.matrix[:, [*room.constrained, *many]] = 0
        noise = np.arange(own.n_rows, dtype=np.float64)[None]  # The rows are in a random order.
        tries = [(own, self.criterion)] if np.ptp(own.y) else []
        tries.append((replace(own, target=Regression(1), y=noise, weights=None), "squared_error"))
        for share, (dataset, criterion) in product(_LEAST_SHARES, tries):
            leaf = math.ceil(max(least, share) * own.n_rows)
            stump = _stump(dataset, criterion, leaf, seed, proven if dataset is own else set())
            goes_right = self._goes_right(stump, rows)
            if np.unique(goes_right[~chooses[rows]]).size == 2:
                drop = stump.gains[0] * stump.impurities[0] if dataset is own else 0.0
                return _Split(stump, float(drop), rows[~goes_right], rows[goes_right])
        return None

    def _goes_right(self, stump: Trees, rows: Ints) -> np.ndarray:
        dataset, column = self.sample.dataset, int(stump.nodes["feature"][0])
        alone = renumbered(stump, np.zeros(dataset.schema.width, np.int64), 1)
        cells = dataset.matrix[rows, column][:, None]
        return leaves_of(frozen(alone), cells, dataset.schema.flat.take([column]))[0] == 2


def _stump(dataset: Dataset, criterion: str, leaf: int, seed: int, proven: set[int]) -> Trees:
    """Split as a random forest would, but pass over draws of columns that hold only noise.

    Always the best column would slice the strong ones thin and miss interactions, and an even split
    by noise halves the rows for nothing. Where a sample is too small to tell, a column is taken
    that has been `proven` higher up.
    """
    settings = Settings(criterion, max_depth=1, min_samples_leaf=leaf, max_features="sqrt")
    n_draws = _LOOKS_AT_A_COLUMN * (1 + math.isqrt(dataset.schema.width))
    streams = tree_streams(seed, 0, n_draws)
    stumps = grow_model(dataset, make_grower(dataset, settings), streams, 0).forest
    gains, columns = stumps.gains[stumps.roots[:-1]], stumps.nodes["feature"][stumps.roots[:-1]]
    weights = np.ones(dataset.n_rows) if dataset.weights is None else dataset.weights
    is_real = gains * weights.sum() ** 2 / np.square(weights).sum() > _BEYOND_CHANCE
    proven.update(columns[is_real].tolist())
    is_proven = np.isin(columns, list(proven)) & (gains > 0)
    pick = int(next((it for it in (is_real, is_proven) if it.any()), gains).argmax())
    return take_trees(stumps, pick, pick + 1)


def lots(keys: Words, draw: int) -> Ints:
    """Return a random number from 0 up for each key, which is another for each `draw`."""
    return (pd.util.hash_array(keys ^ np.uint64(draw)) >> np.uint64(1)).astype(np.int64)


def grafted(top: Trees, drops: Floats, subtrees: list[Trees]) -> Trees:
    """Put a subtree in the place of each leaf, in the order of the nodes. None may be oblique.

    `drops` is, by node of the top tree, the impurity that its split removes for a unit of weight.
    """
    pool, n_top = join_forests([top, *subtrees]), len(top.nodes)
    owners = tree_of_nodes(pool)
    children = pool.nodes["child"] + pool.roots[owners]
    stand_ins = np.arange(len(owners))
    stand_ins[:n_top][children[:n_top] == stand_ins[:n_top]] = pool.roots[1:-1]

    weights = pool.weights.astype(np.float64)
    for node in reversed(range(n_top)):
        if stand_ins[node] == node:
            weights[node] = weights[stand_ins[children[node] : children[node] + 2]].sum()
    with np.errstate(all="ignore"):  # The impurity of huge targets is infinite.
        gains = pool.gains * (pool.impurities * weights[pool.roots[:-1]])[owners]
        gains[:n_top] = drops * weights[:n_top]
        order = _level_order(children, stand_ins)
        impurity = gains[order].sum()
        shares = np.nan_to_num(gains[order] / impurity)

    nodes = pool.nodes.take(order)
    split_types = pool.split_types[order]
    is_split = children[order] != order
    nodes["child"] = np.where(is_split, 2 * is_split.cumsum() - 1, np.arange(len(order)))
    by_level = split_types == BY_LEVEL
    nodes["threshold"][by_level] += pool.first_level_set[owners[order[by_level]]]
    first_value, values = _spans(pool.first_value, order)
    return top._replace(
        roots=np.array([0, len(order)]),
        nodes=nodes,
        split_types=split_types,
        weights=weights[order].astype(np.float32),
        gains=shares.astype(np.float32),
        impurities=np.array([impurity / weights[order[0]]]),
        first_value=first_value,
        slots=pool.slots[values],
        values=pool.values[values],
        first_level_set=np.array([0, len(pool.level_sets)]),
        level_sets=pool.level_sets,
    )


def _level_order(children: Ints, stand_ins: Ints) -> Ints:
    levels = [stand_ins[:1]]
    while len(level := levels[-1]):
        left = children[level[children[level] != level]]
        levels.append(stand_ins[(left[:, None] + [0, 1]).ravel()])
    return np.concatenate(levels)


def _spans(offsets: Any, owners: Ints) -> tuple[Any, Ints]:
    """Lay the owners' spans end to end. Return their new offsets, and each item's old place."""
    starts = offsets[owners].astype(np.int64)
    sizes = offsets[owners + 1] - starts
    new = np.concatenate([[0], sizes.cumsum()])
    return new.astype(offsets.dtype), np.arange(new[-1]) + (starts - new[:-1]).repeat(sizes)
