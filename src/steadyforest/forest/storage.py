"""Allocating, joining and slicing the arrays of forests."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from steadyforest.data.limits import check_memory
from steadyforest.kernels.arrays import Ints, read_only
from steadyforest.kernels.trees import NODE, Forest

# The arrays that hold running offsets into others, and so have one entry more.
_OFFSETS = ("roots", "first_value", "first_level_set")
_MAX_VALUES = 2**32 - 1


def count_trees(forest: Forest) -> int:
    return len(forest.roots) - 1


def empty_forest(n_trees: int, n_nodes: int, n_values: int, n_level_words: int) -> Forest:
    """Return room for trees of that many nodes, leaf values and words of level sets in all."""
    return Forest(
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
    )


def frozen(forest: Forest) -> Forest:
    return Forest._make(map(read_only, forest))


def take_trees(forest: Forest, start: int, stop: int) -> Forest:
    """Return the trees from `start` up to `stop`, sharing memory with `forest`."""
    roots = forest.roots[start : stop + 1]
    nodes = slice(roots[0], roots[-1])
    first_value = forest.first_value[roots[0] : roots[-1] + 1]
    values = slice(first_value[0], first_value[-1])
    first_level_set = forest.first_level_set[start : stop + 1]
    return frozen(
        Forest(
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
        )
    )


def pick_trees(forest: Forest, numbers: Ints) -> Forest:
    """Return a copy of the listed trees, in that order."""
    roots, nodes = _spans(forest.roots, numbers)
    first_value, values = _spans(forest.first_value, nodes)
    first_level_set, words = _spans(forest.first_level_set, numbers)
    return Forest(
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
    )


def _spans(offsets: Any, owners: Ints) -> tuple[Any, Ints]:
    """Lay the owners' spans end to end. Return their new offsets, and each item's old place."""
    starts = offsets[owners].astype(np.int64)
    sizes = offsets[owners + 1] - starts
    new = np.concatenate([[0], sizes.cumsum()])
    return new.astype(offsets.dtype), np.arange(new[-1]) + (starts - new[:-1]).repeat(sizes)


def within_memory(parts: Iterable[Forest], n_trees: int) -> Iterator[Forest]:
    """Pass on the parts of a forest, but refuse as soon as they show that the whole cannot fit."""
    n_seen, n_bytes = 0, 0
    for part in parts:
        n_seen += count_trees(part)
        n_bytes += sum(array.nbytes for array in part)
        remedy = "Lower n_estimators or raise min_samples_leaf"
        check_memory(n_bytes / n_seen * n_trees, f"{n_trees:,} trees of this size", remedy)
        yield part


def join_forests(parts: Iterable[Forest]) -> Forest:
    """Return all the trees as one forest. Parts are let go as they come, so none is held twice."""
    types = {name: array.dtype for name, array in empty_forest(0, 0, 0, 0)._asdict().items()}
    buffers = {name: bytearray(types[name].itemsize * (name in _OFFSETS)) for name in types}
    ends = dict.fromkeys(_OFFSETS, 0)
    for part in parts:
        if ends["first_value"] + len(part.values) > _MAX_VALUES:
            raise ValueError(
                f"A forest holds at most {_MAX_VALUES:,} leaf values. Use fewer trees or a larger "
                "min_samples_leaf."
            )
        for name, array in part._asdict().items():
            if name in _OFFSETS:
                array = array[1:] + ends[name]
                ends[name] = int(array[-1])
            buffers[name] += array.view(np.uint8).data
    return frozen(Forest._make(np.frombuffer(buffers[name], types[name]) for name in types))
