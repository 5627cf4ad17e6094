"""Walking rows down the trees in NumPy alone, for a light service and for a short job.

The results equal those of `kernels/walking.py` to the bit.
"""

import numpy as np
from numpy.typing import NDArray

from steadyforest.kernels.arrays import Floats, Indices, Ints
from steadyforest.kernels.layout import BY_LEVEL, MASKED_LEVELS, MISSING_RIGHT, Trees
from steadyforest.model.projections import basis_values

_WALKERS = 1 << 15  # rows times trees at a time, which keeps them in the cache
_CELLS_AT_ONCE = 1 << 21
_STEPS_AT_ONCE = 3  # Then those that have arrived are set aside.


class NumpyForest:
    """Trees as arrays in which each step of a walk is a few lookups. It never changes.

    Each column is given twice: with missing values as −∞, and as +∞. A node reads the copy that
    sends them its way. A leaf is its own child.
    """

    def __init__(self, forest: Trees, n_columns: int, n_slots: int) -> None:
        self._forest, self._n_slots = forest, n_slots
        self.n_trees, sizes = len(forest.roots) - 1, np.diff(forest.roots)
        self._children = forest.roots[:-1].repeat(sizes) + forest.nodes["child"]
        self._thresholds, features = forest.nodes["threshold"].copy(), forest.nodes["feature"]
        if len(forest.basis):
            features = features + forest.first_projection[:-1].repeat(sizes) * (
                features >= n_columns
            )
        self._columns = np.add(2 * features, forest.split_types == MISSING_RIGHT, dtype=np.intp)
        is_open = (self._thresholds == np.inf) & (forest.split_types == MISSING_RIGHT)
        self._thresholds[is_open] = np.finfo(np.float64).max  # Only missing values go right.
        self._masks: Indices | None = None
        if len(by_level := np.flatnonzero(forest.split_types == BY_LEVEL)):
            trees = forest.roots.searchsorted(by_level, "right") - 1
            self._sets, self._masks = np.zeros((2, len(features)), np.uint32)
            self._sets[by_level] = forest.first_level_set[trees] + self._thresholds[by_level]
            self._masks[by_level] = forest.level_sets[self._sets[by_level]]
            self._thresholds[by_level] = np.inf
            self._categories = np.flatnonzero(np.bincount(features[by_level]))

    def mean_leaves(self, cells: Floats) -> Floats:
        """Return (n_rows, n_slots): the mean of the leaves that each row reaches."""
        return self.means_by(cells, self.n_trees)[0]

    def means_by(self, cells: Floats, size: int) -> Floats:
        """Return (n_trees / size, n_rows, n_slots): the mean of each run of so many trees."""
        step, parts = max(_CELLS_AT_ONCE // (self.n_trees + len(self._forest.terms)), 1), []
        for start in range(0, len(cells), step):
            leaves = self._leaves(cells[start : start + step])
            parts.append(self._sums(leaves, size) / size)
        return np.concatenate(parts, axis=1)

    def _sums(self, leaves: Ints, size: int) -> Floats:
        """Add the leaves' values in the order of the trees, as the kernel does."""
        forest, (n_trees, n_rows) = self._forest, leaves.shape
        starts = forest.first_value.take(leaves)
        if self._n_slots == 1 and len(forest.values) == (len(forest.nodes) + n_trees) // 2:
            return (
                forest.values.take(starts).reshape(-1, size, n_rows).cumsum(axis=1)[:, -1, :, None]
            )
        stops = forest.first_value[1:].take(leaves).astype(np.intp).ravel()
        counts = stops - starts.ravel()
        entries = np.arange(counts.sum()) + (stops - counts.cumsum()).repeat(counts)
        owners = np.add.outer(np.arange(n_trees) // size * n_rows, np.arange(n_rows)).ravel()
        places = (owners * self._n_slots).repeat(counts) + forest.slots.take(entries)
        shape = n_trees // size, n_rows, self._n_slots
        return np.bincount(places, forest.values.take(entries), np.prod(shape)).reshape(shape)

    def _leaves(self, cells: Floats) -> Ints:
        """Return (n_trees, n_rows): the place of each row's leaf among all nodes."""
        if len(self._forest.basis):
            cells = np.hstack([cells, _projections(self._forest, cells)])
        n_rows, is_missing = len(cells), np.isnan(cells)
        values = np.stack([np.where(is_missing, it, cells) for it in (-np.inf, np.inf)], axis=2)
        bits, high = np.zeros(values.shape, np.uint32), None
        if self._masks is not None:
            levels = np.where(is_missing, -1, cells)[:, self._categories].astype(np.int64)
            bits[:, self._categories, 0] = (levels >= 0) << levels.clip(
                0, MASKED_LEVELS
            ) & 0xFFFFFFFF
            if levels.max() >= MASKED_LEVELS:
                high = np.zeros(values.shape, bool)
                high[:, self._categories, 0] = levels >= MASKED_LEVELS
        leaves, step = self._forest.roots[:-1].repeat(n_rows), max(_WALKERS // n_rows, 1) * n_rows
        firsts = np.tile(np.arange(n_rows) * values[0].size, min(step // n_rows, self.n_trees))
        for start in range(0, len(leaves), step):
            own = leaves[start : start + step]
            self._walk(own, firsts[: len(own)] if n_rows > 1 else None, values, bits, high)
        return leaves.reshape(self.n_trees, n_rows)

    def _walk(
        self,
        leaves: Ints,
        firsts: Ints | None,
        values: Floats,
        bits: Indices,
        high: NDArray[np.bool_] | None,
    ) -> None:
        """Move each of `leaves` from a root down. `firsts` is where each walker's cells begin."""
        places, walking = leaves, np.arange(len(leaves))
        while len(walking):
            for _ in range(_STEPS_AT_ONCE):
                cells = self._columns.take(places)
                if firsts is not None:
                    cells += firsts
                right = values.take(cells) > self._thresholds.take(places)
                if self._masks is not None:
                    right |= (self._masks.take(places) & bits.take(cells)) != 0
                if high is not None and len(some := np.flatnonzero(high.take(cells))):
                    some = some[self._forest.split_types.take(places[some]) == BY_LEVEL]
                    right[some] = _are_listed(
                        self._forest.level_sets, self._sets[places[some]], values.take(cells[some])
                    )
                places = self._children.take(places) + right
            leaves[walking] = places
            going = np.flatnonzero(self._children.take(places) != places)
            places, walking = places.take(going), walking.take(going)
            firsts = None if firsts is None else firsts.take(going)


def _projections(forest: Trees, cells: Floats) -> Floats:
    """Return (n_rows, n_projections) for all trees. The sums are exact in any order."""
    if not len(forest.terms):
        return np.zeros((len(cells), len(forest.first_term) - 1))
    terms = basis_values(forest.basis, cells)[:, forest.terms["place"]] * forest.terms["weight"]
    padded = np.pad(terms, [(0, 0), (0, 1)])
    return np.add.reduceat(padded, forest.first_term[:-1], axis=1) * (
        np.diff(forest.first_term) > 0
    )


def _are_listed(level_sets: Indices, starts: Indices, levels: Floats) -> NDArray[np.bool_]:
    """Tell whether each level is among the higher ones of its set, by a binary search.

    `layout.BY_LEVEL` describes a set.
    """
    sizes = level_sets.take(starts + 1).astype(np.intp)
    places = starts.astype(np.intp) + 1
    last = places + sizes
    for power in reversed(range(int(sizes.max(initial=0)).bit_length())):
        tried = np.minimum(places + (1 << power), last)
        places = np.where(level_sets.take(tried) <= levels, tried, places)
    return (level_sets.take(places) == levels) & (places > starts + 1)
