"""Allocating, joining and slicing the arrays of forests."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from steadyforest._limits import check_memory
from steadyforest.kernels.arrays import Ints, read_only
from steadyforest.kernels.trees import BASIS, NODE, TERM, Trees

# The arrays that hold running offsets into others, and so have one entry more.
_OFFSETS = ("roots", "first_value", "first_level_set", "first_projection", "first_term")
_MAX_VALUES = 2**32 - 1
_HEADROOM = 1.25


def count_trees(forest: Trees) -> int:
    return len(forest.roots) - 1


def empty_forest(n_trees: int, n_nodes: int, n_values: int, n_level_words: int) -> Trees:
    """Return room for trees of that many nodes, leaf values and words of level sets in all."""
    return Trees(
        roots=np.empty(n_trees + 1, np.int64),
        nodes=np.empty(n_nodes, NODE),
        routes=np.empty(n_nodes, np.uint8),
        weights=np.empty(n_nodes, np.float32),
        gains=np.empty(n_nodes, np.float32),
        impurities=np.empty(n_trees),
        first_value=np.empty(n_nodes + 1, np.uint32),
        slots=np.empty(n_values, np.uint16),
        values=np.empty(n_values),
        first_level_set=np.empty(n_trees + 1, np.int64),
        level_sets=np.empty(n_level_words, np.uint32),
        first_projection=np.zeros(n_trees + 1, np.int64),
        first_term=np.zeros(1, np.int64),
        terms=np.empty(0, TERM),
        basis=np.empty(0, BASIS),
    )


def frozen(forest: Trees) -> Trees:
    return Trees._make(map(read_only, forest))


def take_trees(forest: Trees, start: int, stop: int) -> Trees:
    """Return the trees from `start` up to `stop`, sharing memory with `forest`."""
    roots = forest.roots[start : stop + 1]
    nodes = slice(roots[0], roots[-1])
    first_value = forest.first_value[roots[0] : roots[-1] + 1]
    values = slice(first_value[0], first_value[-1])
    first_level_set = forest.first_level_set[start : stop + 1]
    first_projection = forest.first_projection[start : stop + 1]
    first_term = forest.first_term[first_projection[0] : first_projection[-1] + 1]
    return frozen(
        Trees(
            roots=roots - roots[0],
            nodes=forest.nodes[nodes],
            routes=forest.routes[nodes],
            weights=forest.weights[nodes],
            gains=forest.gains[nodes],
            impurities=forest.impurities[start:stop],
            first_value=first_value - first_value[0],
            slots=forest.slots[values],
            values=forest.values[values],
            first_level_set=first_level_set - first_level_set[0],
            level_sets=forest.level_sets[first_level_set[0] : first_level_set[-1]],
            first_projection=first_projection - first_projection[0],
            first_term=first_term - first_term[0],
            terms=forest.terms[first_term[0] : first_term[-1]],
            basis=forest.basis,
        )
    )


def pick_trees(forest: Trees, numbers: Ints) -> Trees:
    """Return a copy of the listed trees, in that order."""
    roots, nodes = spans(forest.roots, numbers)
    first_value, values = spans(forest.first_value, nodes)
    first_level_set, words = spans(forest.first_level_set, numbers)
    first_projection, projections = spans(forest.first_projection, numbers)
    first_term, terms = spans(forest.first_term, projections)
    return Trees(
        roots=roots,
        nodes=forest.nodes.take(nodes),
        routes=forest.routes[nodes],
        weights=forest.weights[nodes],
        gains=forest.gains[nodes],
        impurities=forest.impurities[numbers],
        first_value=first_value,
        slots=forest.slots[values],
        values=forest.values[values],
        first_level_set=first_level_set,
        level_sets=forest.level_sets[words],
        first_projection=first_projection,
        first_term=first_term,
        terms=forest.terms.take(terms),
        basis=forest.basis,
    )


def renumbered(forest: Trees, numbers: Ints, n_columns: int) -> Trees:
    """Return the trees for a table of `n_columns`, in which column j is now `numbers[j]`."""
    projections = n_columns + np.arange(np.diff(forest.first_projection).max())
    nodes, basis = forest.nodes.copy(), forest.basis.copy()
    is_split = forest.first_value[1:] == forest.first_value[:-1]
    nodes["feature"] = (
        np.append(numbers, projections).astype(np.uint32)[nodes["feature"]] * is_split
    )
    basis["column"] = numbers[basis["column"]]
    return forest._replace(nodes=nodes, basis=basis)


def spans(offsets: Any, owners: Ints) -> tuple[Any, Ints]:
    """Lay the owners' spans end to end. Return their new offsets, and each item's old place."""
    starts = offsets[owners].astype(np.int64)
    sizes = offsets[owners + 1] - starts
    new = np.concatenate([[0], sizes.cumsum()])
    return new.astype(offsets.dtype), np.arange(new[-1]) + (starts - new[:-1]).repeat(sizes)


def join_forests(parts: Iterable[Trees], n_trees: int = 0) -> Trees:
    """Return all the trees as one forest. Parts are let go as they come, so none is held twice.

    Given the `n_trees` to expect, it refuses as soon as the parts show that they cannot all fit.
    """
    return frozen(Trees(**_joined(parts, Trees._fields, n_trees)))


def with_leaves_of(forest: Trees, parts: Iterable[Trees]) -> Trees:
    """Return the forest with the leaf values of `parts`, which are its own trees in order."""
    leaves = _joined(parts, ("first_value", "slots", "values"), count_trees(forest))
    return frozen(forest._replace(**leaves))


def _joined(parts: Iterable[Trees], names: Sequence[str], n_trees: int) -> dict[str, Any]:
    nothing = empty_forest(0, 0, 0, 0)
    piles = {name: _Pile(getattr(nothing, name).dtype, name in _OFFSETS) for name in names}
    n_seen, n_bytes = 0, 0
    for part in parts:
        n_seen += count_trees(part)
        n_bytes += sum(array.nbytes for array in part)
        remedy = "Lower n_estimators or raise min_samples_leaf"
        check_memory(n_bytes / n_seen * n_trees, f"{n_trees:,} trees of this size", remedy)
        if piles["values"].size + len(part.values) > _MAX_VALUES:
            raise ValueError(
                f"A forest holds at most {_MAX_VALUES:,} leaf values. Use fewer trees or a larger "
                "min_samples_leaf."
            )
        for name, pile in piles.items():
            if name != "basis" or not pile.size:  # All parts that have a basis have the same.
                pile.add(getattr(part, name), max(n_trees / n_seen, 1))
    return {name: pile.trimmed() for name, pile in piles.items()}


class _Pile:
    """An array that is filled in pieces, with room reserved for those to come.

    Untouched pages cost nothing, whereas growing bit by bit leaves the heap full of holes.
    """

    def __init__(self, dtype: np.dtype[Any], of_offsets: bool) -> None:
        self.of_offsets, self.size = of_offsets, int(of_offsets)
        self.array = np.zeros(self.size, dtype)

    def add(self, piece: Any, expected_growth: float) -> None:
        if self.of_offsets:
            piece = piece[1:] + self.array[self.size - 1]
        size = self.size + len(piece)
        if size > len(self.array):
            filled = self.array[: self.size]
            self.array = np.empty(int(size * expected_growth * _HEADROOM), filled.dtype)
            _copy(filled, self.array[: self.size])
        _copy(piece, self.array[self.size : size])
        self.size = size

    def trimmed(self) -> Any:
        self.array.resize(self.size, refcheck=False)
        return self.array


def copied(forest: Trees) -> Trees:
    return Trees._make(array.view(np.uint8).copy().view(array.dtype) for array in forest)


def _copy(source: Any, target: Any) -> None:
    target.view(np.uint8)[:] = source.view(np.uint8)  # NumPy copies records field by field.
