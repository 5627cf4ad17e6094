"""Trees as a model file holds them: only what cannot be worked out from the rest."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadyforest.io.model_file.container import refuse_unknown
from steadyforest.io.model_file.decoding import require, require_array
from steadyforest.kernels.arrays import Bytes, Floats, Indices, Ints, Singles
from steadyforest.kernels.layout import BASIS, BY_LEVEL, NODE, TERM, Trees

_LEAF = 0  # A split is 1 + its route.
_SOURCES, _FIGURES = ("column", "level"), ("low", "high", "centre", "scale")


class StoredTrees(NamedTuple):
    """Nodes come tree by tree and level by level, so the k-th split has children 2k+1 and 2k+2.

    The names of these fields are keys of the file format.
    """

    node_counts: Indices  # by tree
    level_word_counts: Indices  # by tree
    impurities: Floats  # by tree
    kinds: Bytes  # by node
    weights: Singles  # by node, or by leaf if a split has the sum of its children
    gains: Singles  # by node
    value_counts: Indices  # by leaf, or by node in formats 1 and 2
    features: Indices  # by split
    thresholds: Floats  # by split
    slots: NDArray[np.uint16]  # by value
    values: Floats  # by value
    level_sets: Indices
    # Only in an oblique forest:
    projection_counts: Any = None  # by tree
    term_counts: Any = None  # by projection
    term_places: Any = None
    term_weights: Any = None
    basis_sources: Any = None  # the column and the level
    basis_figures: Any = None  # low, high, centre and scale


def write_trees(forest: Trees) -> dict[str, Any]:
    """Return what a file needs of the trees."""
    sizes = np.diff(forest.roots)
    is_split = forest.nodes["child"] != _count_within(sizes)
    splits = np.flatnonzero(is_split)
    nodes = forest.nodes.take(splits)
    if not np.array_equal(nodes["child"], 2 * _count_within(sizes // 2) + 1):
        raise ValueError("These trees cannot be saved: their nodes are not in level order.")
    lefts = nodes["child"] + forest.roots[:-1].repeat(sizes // 2)
    is_summed = (forest.weights[splits] == forest.weights[lefts] + forest.weights[lefts + 1]).all()
    stored = StoredTrees(
        node_counts=sizes.astype(np.uint32),
        level_word_counts=np.diff(forest.first_level_set).astype(np.uint32),
        impurities=forest.impurities,
        kinds=(forest.split_types + np.uint8(1)) * is_split,
        weights=forest.weights[~is_split] if is_summed else forest.weights,
        gains=forest.gains,
        value_counts=np.diff(forest.first_value)[~is_split],
        features=nodes["feature"],
        thresholds=nodes["threshold"],
        slots=forest.slots,
        values=forest.values,
        level_sets=forest.level_sets,
    )
    if len(forest.basis):
        stored = stored._replace(
            projection_counts=np.diff(forest.first_projection).astype(np.uint32),
            term_counts=np.diff(forest.first_term).astype(np.uint32),
            term_places=forest.terms["place"],
            term_weights=forest.terms["weight"],
            basis_sources=np.array([forest.basis[name] for name in _SOURCES]),
            basis_figures=np.array([forest.basis[name] for name in _FIGURES]),
        )
    return {key: array for key, array in stored._asdict().items() if array is not None}


def read_trees(**arrays: Any) -> Trees:
    """Return the trees, or raise `ValueError` if a walk down them could stray or never end.

    Trees that are only to predict may come with None for their weights and gains.
    """
    refuse_unknown(arrays, StoredTrees)
    stored = StoredTrees(**arrays)
    _check_lengths(stored)
    sizes, is_leaf = stored.node_counts.astype(np.int64), stored.kinds == _LEAF
    roots, splits = _offsets(sizes, np.int64), np.flatnonzero(~is_leaf)
    require(
        np.array_equal(2 * np.diff(np.searchsorted(splits, roots)) + 1, sizes),
        "a tree has the wrong number of splits",
    )
    places, children = _count_within(sizes), 2 * _count_within(sizes // 2) + 1
    require((children > places[splits]).all(), "a node comes before its parent")
    require(not np.isnan(stored.thresholds).any(), "a threshold is not a number")
    nodes = np.zeros(len(places), NODE)
    nodes["child"], nodes["threshold"] = places, np.inf
    nodes["child"][splits] = children
    nodes["feature"][splits] = stored.features
    nodes["threshold"][splits] = stored.thresholds
    weights = stored.weights
    if weights is not None and len(weights) < len(nodes):
        weights = _summed(_by_node(weights, is_leaf), nodes["child"], roots)
    forest = Trees(
        roots=roots,
        nodes=nodes,
        split_types=stored.kinds - ~is_leaf,
        weights=weights,
        gains=stored.gains,
        impurities=stored.impurities,
        first_value=_offsets(_by_node(stored.value_counts, is_leaf), np.uint32),
        slots=stored.slots,
        values=stored.values,
        first_level_set=_offsets(stored.level_word_counts, np.int64),
        level_sets=stored.level_sets,
        first_projection=np.zeros(len(roots), np.int64),
        first_term=np.zeros(1, np.int64),
        terms=np.empty(0, TERM),
        basis=np.empty(0, BASIS),
    )
    _check_level_sets(forest)
    return forest if stored.basis_sources is None else _with_projections(forest, stored)


def _by_node(values: np.ndarray, is_leaf: NDArray[np.bool_]) -> np.ndarray:
    if len(values) == len(is_leaf):
        return values
    spread = np.zeros(len(is_leaf), values.dtype)
    spread[np.flatnonzero(is_leaf)] = values
    return spread


def _summed(weights: Singles, children: Indices, roots: Ints) -> Singles:
    """Give each split the sum of its children's weights, from the deepest up."""
    levels, places, firsts = [], roots[:-1], roots[:-1]
    while len(places):
        lefts = firsts + children[places]
        places, lefts, firsts = (it[lefts != places] for it in (places, lefts, firsts))
        levels.append((places, lefts))
        places, firsts = np.add.outer(lefts, [0, 1]).ravel(), firsts.repeat(2)
    for places, lefts in reversed(levels):
        weights[places] = weights[lefts] + weights[lefts + 1]
    return weights


def _with_projections(forest: Trees, s: StoredTrees) -> Trees:
    counts = require_array(s.projection_counts, np.uint32, s.node_counts.shape, "projections")
    sizes = require_array(s.term_counts, np.uint32, (int(counts.sum(dtype=np.uint64)),), "terms")
    shape = (int(sizes.sum(dtype=np.uint64)),)
    places = require_array(s.term_places, np.uint32, shape, "term_places")
    terms = np.empty(shape, TERM)
    terms["place"] = places
    terms["weight"] = require_array(s.term_weights, np.float32, shape, "term_weights")
    sources = require_array(s.basis_sources, np.int64, (2, None), "basis_sources")
    figures = require_array(s.basis_figures, np.float64, (4, sources.shape[1]), "basis_figures")
    basis = np.empty(sources.shape[1], BASIS)
    for name, values in zip((*_SOURCES, *_FIGURES), (*sources, *figures), strict=True):
        basis[name] = values
    require(
        places.max(initial=0) < len(basis) >= sizes.max(initial=0),
        "a projection has a term that does not exist",
    )
    return forest._replace(
        first_projection=_offsets(counts, np.int64),
        first_term=_offsets(sizes, np.int64),
        terms=terms,
        basis=basis,
    )


def _count_within(sizes: NDArray[np.int64]) -> Indices:
    """Return 0, 1, 2... for each size in turn."""
    starts = (np.cumsum(sizes) - sizes).astype(np.uint32)
    return np.arange(sizes.sum(), dtype=np.uint32) - np.repeat(starts, sizes)


def _offsets(counts: np.ndarray, dtype: type) -> np.ndarray:
    offsets: np.ndarray = np.zeros(len(counts) + 1, dtype)
    np.cumsum(counts, out=offsets[1:], dtype=dtype)
    return offsets


def _check_lengths(s: StoredTrees) -> None:
    n_trees = len(require_array(s.node_counts, np.uint32, (None,), "node_counts"))
    n_nodes = int(s.node_counts.sum(dtype=np.uint64))
    require(0 < n_nodes < 2**32, "it has no trees, or too many nodes")
    require_array(s.kinds, np.uint8, (n_nodes,), "kinds")
    require(s.kinds.max() <= 1 + BY_LEVEL, "a node is of no known kind")
    n_splits = int(np.count_nonzero(s.kinds))
    value_counts = require_array(s.value_counts, np.uint32, (None,), "value_counts")
    sizes = (n_nodes, n_nodes - n_splits)
    require(len(value_counts) in sizes, "the leaves do not match the nodes")
    if s.weights is not None or s.gains is not None:
        require_array(s.gains, np.float32, (n_nodes,), "gains")
        weights = require_array(s.weights, np.float32, (None,), "weights")
        require(len(weights) in sizes, "the weights do not match the nodes")
    word_counts = require_array(s.level_word_counts, np.uint32, (n_trees,), "level_word_counts")
    n_values = int(value_counts.sum(dtype=np.uint64))
    require(n_values < 2**32, "it has too many leaf values")
    for name, dtype, length in (
        ("impurities", np.float64, n_trees),
        ("features", np.uint32, n_splits),
        ("thresholds", np.float64, n_splits),
        ("slots", np.uint16, n_values),
        ("values", np.float64, n_values),
        ("level_sets", np.uint32, int(word_counts.sum(dtype=np.uint64))),
    ):
        require_array(getattr(s, name), dtype, (length,), name)


def _check_level_sets(forest: Trees) -> None:
    by_level = np.flatnonzero(forest.split_types == BY_LEVEL)
    trees = np.searchsorted(forest.roots, by_level, side="right") - 1
    first, room = forest.first_level_set[trees], np.diff(forest.first_level_set)[trees]
    places = forest.nodes["threshold"][by_level]
    inside = (places >= 0) & (places + 2 <= room) & (places == np.floor(places))
    require(inside.all(), "a set of categories starts outside its tree")
    n_listed = forest.level_sets[first + places.astype(np.int64) + 1]
    require((places + 2 + n_listed <= room).all(), "a set of categories ends outside its tree")
