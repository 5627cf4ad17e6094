"""Allocating, joining and slicing the arrays of forests."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from steadyforest._utils.checks import check_memory
from steadyforest._utils.parallel import slices
from steadyforest.kernels.arrays import Ints, read_only
from steadyforest.kernels.layout import BASIS, NODE, TERM, Trees

# The arrays that hold running offsets into others, and so have one entry more.
_OFFSETS = ("roots", "first_value", "first_level_set", "first_projection", "first_term")
_MAX_VALUES = 2**32 - 1
_HEADROOM = 1.25
_NODES_AT_ONCE = 1 << 15


def count_trees(forest: Trees) -> int:
    return len(forest.roots) - 1


def empty_forest(n_trees: int, n_nodes: int, n_values: int, n_level_words: int) -> Trees:
    """Return room for trees of that many nodes, leaf values and words of level sets in all."""
    return Trees(
        roots=np.empty(n_trees + 1, np.int64),
        nodes=np.empty(n_nodes, NODE),
        split_types=np.empty(n_nodes, np.uint8),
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
            split_types=forest.split_types[nodes],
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
    picked = {"impurities": forest.impurities[numbers], "basis": forest.basis}

    def pick(offsets: str, starts: Ints, stops: Ints, names: Sequence[str]) -> tuple[Ints, Ints]:
        """Take these ranges of an array of offsets, and what they point to."""
        old = getattr(forest, offsets)
        sizes = _ranges(np.diff(old), starts, stops)
        picked[offsets] = np.concatenate([old[:1], sizes.cumsum(dtype=old.dtype)])
        starts, stops = old[starts], old[stops]
        picked.update({name: _ranges(getattr(forest, name), starts, stops) for name in names})
        return starts, stops

    nodes = pick("roots", numbers, numbers + 1, ["nodes", "split_types", "weights", "gains"])
    pick("first_value", *nodes, ["slots", "values"])
    pick("first_level_set", numbers, numbers + 1, ["level_sets"])
    pick("first_term", *pick("first_projection", numbers, numbers + 1, []), ["terms"])
    return Trees(**picked)


def _ranges(array: Any, starts: Ints, stops: Ints) -> Any:
    items = array.view((np.void, array.itemsize))  # NumPy copies records field by field.
    parts = [items[start:stop] for start, stop in zip(starts.tolist(), stops.tolist(), strict=True)]
    return np.concatenate([items[:0], *parts]).view(array.dtype)


def renumbered(forest: Trees, numbers: Ints, n_columns: int, in_place: bool = False) -> Trees:
    """Return the trees for a table of `n_columns`, in which column j is now `numbers[j]`."""
    projections = n_columns + np.arange(np.diff(forest.first_projection).max())
    nodes, basis = forest.nodes.view() if in_place else _copied(forest.nodes), forest.basis.copy()
    nodes.flags.writeable, new = True, np.append(numbers, projections).astype(np.uint32)
    for part in slices(len(nodes), _NODES_AT_ONCE):
        is_split = forest.first_value[1:][part] == forest.first_value[part]
        nodes["feature"][part] = new.take(nodes["feature"][part]) * is_split
    basis["column"] = numbers[basis["column"]]
    return forest._replace(nodes=nodes, basis=basis)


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
    buffer = TreeBuffer(names)
    for part in parts:
        buffer.add(part, n_trees)
    return buffer.arrays()


class TreeBuffer:
    """Trees that are joined as they come."""

    def __init__(self, names: Sequence[str] = Trees._fields) -> None:
        nothing, self.n_trees, self.n_bytes = empty_forest(0, 0, 0, 0), 0, 0
        self._buffers = {
            name: _ArrayBuffer(getattr(nothing, name).dtype, name in _OFFSETS) for name in names
        }

    def add(self, part: Trees, expected: int) -> None:
        """Add a copy. `expected` is the number of trees at the end, or a guess."""
        self.n_trees += count_trees(part)
        self.n_bytes += sum(array.nbytes for array in part)
        remedy = "Lower n_estimators or raise min_samples_leaf"
        size = self.n_bytes / self.n_trees * expected
        check_memory(size, f"{expected:,} trees of this size", remedy)
        if self._buffers["values"].size + len(part.values) > _MAX_VALUES:
            raise ValueError(
                f"A forest holds at most {_MAX_VALUES:,} leaf values. Use fewer trees or a larger "
                "min_samples_leaf."
            )
        for name, buffer in self._buffers.items():
            if name != "basis" or not buffer.size:  # All parts that have a basis have the same.
                buffer.add(getattr(part, name), max(expected / self.n_trees, 1))

    def arrays(self) -> dict[str, Any]:
        """Hand over the arrays. Nothing may be added afterwards."""
        return {name: buffer.trimmed() for name, buffer in self._buffers.items()}


class _ArrayBuffer:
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
    return Trees._make(map(_copied, forest))


def _copied(array: Any) -> Any:
    return array.view(np.uint8).copy().view(array.dtype)


def _copy(source: Any, target: Any) -> None:
    target.view(np.uint8)[:] = source.view(np.uint8)  # NumPy copies records field by field.
