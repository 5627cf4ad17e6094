"""A forest as ONNX operators, from a matrix of coded columns to the mean of the leaves."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadyforest._parallel import slices
from steadyforest.export.onnx_graph import Graph
from steadyforest.export.onnx_projections import basis_values, with_projections
from steadyforest.forest.storage import count_trees, take_trees
from steadyforest.forest.structure import split_nodes, tree_of_nodes
from steadyforest.kernels.arrays import Floats, Ints
from steadyforest.kernels.trees import BY_LEVEL, MASKED_LEVELS, MISSING_RIGHT, Trees

FIRST_CODE = 1  # of a column's levels. onnxruntime keeps sets of 1 to 32 as bit masks.
_GREATER, _MEMBER = 3, 6  # TreeEnsemble's node modes. The true branch is our right child.
_INT64 = 7  # ONNX's number for that type
_MAX_BYTES = 2**31 - 1  # of a protocol buffer
_BYTES_PER_NODE = 24
_OBLIQUE_TREES_AT_ONCE = 16


def mean_of_leaves(graph: Graph, matrix: str, forest: Trees, n_slots: int, places: Ints) -> str:
    """Return rows by slots. `places` tells where each of the model's columns is in `matrix`."""
    n_trees = count_trees(forest)
    _check_size(forest, len(forest.basis) * (len(forest.first_term) - 1))
    if not len(forest.basis):
        return graph.add("Div", _add_leaves(graph, matrix, forest, n_slots, places), float(n_trees))
    basis, sums = basis_values(graph, matrix, forest.basis, places, FIRST_CODE), None
    # A few trees at a time, so that the runtime never holds all projections of all rows.
    for part in slices(n_trees, _OBLIQUE_TREES_AT_ONCE):
        trees = take_trees(forest, part.start, part.stop)
        widened, own_places = with_projections(graph, matrix, basis, trees, places)
        sums = _add_leaves(graph, widened, trees, n_slots, own_places, sums)
    return graph.add("Div", sums, float(n_trees))


def _add_leaves(
    graph: Graph, matrix: str, forest: Trees, n_slots: int, places: Ints, so_far: str | None = None
) -> str:
    """`places` goes on through all the trees' projections."""
    n_trees, splits = count_trees(forest), split_nodes(forest)
    leaves = np.flatnonzero(~splits)
    if n_slots == 1:
        weights, targets = forest.values, np.zeros(len(leaves), np.int64)
    else:
        # A TreeEnsemble's leaf holds one number. So each tree has an output of its own, where it
        # names a row of a table of the leaves' values.
        rows, table = _leaf_table(forest, leaves, n_slots)
        weights, targets = rows.astype(np.float64), tree_of_nodes(forest)[leaves]
    twins = np.isin(np.flatnonzero(~splits), forest.roots)
    sums = graph.add(
        "TreeEnsemble",
        matrix,
        n_targets=1 if n_slots == 1 else n_trees,
        leaf_weights=np.append(weights, weights[twins]),
        leaf_targetids=np.append(targets, targets[twins]).tolist(),
        **_branches(forest, splits, places),
    )
    if n_slots > 1:
        return _sum_rows(graph, table, graph.add("Cast", sums, to=_INT64), so_far)
    return graph.add("Add", so_far, sums) if so_far else sums


def _check_size(forest: Trees, n_table_values: int) -> None:
    size = _BYTES_PER_NODE * len(forest.nodes) + 8 * n_table_values
    if size > _MAX_BYTES:
        raise ValueError(
            f"This model would take about {size / 2**30:.1f} GiB, and an ONNX file holds 2. "
            "Use fewer trees or classes, or a larger min_samples_leaf."
        )


def _leaf_table(forest: Trees, leaves: Ints, n_slots: int) -> tuple[Ints, Floats]:
    """Return each leaf's row, and a table of rows by slots. Pure leaves of a class share a row."""
    first = forest.first_value[leaves].astype(np.int64)
    sizes = forest.first_value[leaves + 1] - first
    pure = (sizes == 1) & (forest.values[first] == 1)
    kinds = np.where(pure, forest.slots[first], n_slots + np.arange(len(leaves)))
    distinct, rows = np.unique(kinds, return_inverse=True)
    _check_size(forest, len(distinct) * n_slots)
    table = np.zeros((len(distinct), n_slots))
    table[np.repeat(rows, sizes), forest.slots] = forest.values
    return rows, table


def _sum_rows(graph: Graph, table: Floats, rows: str, start: str | None) -> str:
    """Add up the table's `rows` (rows by trees) one tree at a time.

    That takes no memory of rows by trees by slots, and in this order even ties fall as ours do.
    """
    shape = ["rows", table.shape[1]]
    body = graph.inner()
    so_far = body.input(body.fresh(), np.float64, shape)
    chosen = body.add("Gather", graph.constant(table), body.input(body.fresh(), np.int64, ["rows"]))
    body.output(body.add("Add", so_far, chosen), "sums", np.float64, shape)
    if start is None:
        size = graph.add("Concat", graph.add("Shape", rows, end=1), [table.shape[1]], axis=0)
        start = graph.add("ConstantOfShape", size, value=np.zeros(1))
    by_tree = graph.add("Transpose", rows)
    return graph.add("Scan", start, by_tree, body=body.as_graph("add_tree"), num_scan_inputs=1)


def _branches(forest: Trees, splits: NDArray[np.bool_], places: Ints) -> dict[str, Any]:
    """Return the attributes of the inner nodes, which ONNX numbers apart from the leaves."""
    inner = splits.copy()
    # A lone leaf is written as a node over it and a twin, which comes after all other leaves. With
    # one leaf on both sides, onnxruntime before 1.30 takes the wrong leaf without a word.
    inner[forest.roots[:-1]] = True
    nodes, routes, trees = forest.nodes[inner], forest.routes[inner], tree_of_nodes(forest)[inner]
    as_inner = np.cumsum(inner) - 1
    numbers = np.where(splits, as_inner, np.cumsum(~splits) - 1)
    left = nodes["child"] + forest.roots[trees]
    right = left + splits[inner]
    lone = ~splits[inner]
    on_the_right = np.where(lone, np.sum(~splits) + np.cumsum(lone) - 1, numbers[right])
    by_level = routes == BY_LEVEL
    n_columns = len(places) - forest.first_projection[-1]
    features = nodes["feature"] + forest.first_projection[trees] * (nodes["feature"] >= n_columns)
    attributes = {
        "tree_roots": as_inner[forest.roots[:-1]].tolist(),
        "nodes_featureids": places[features].tolist(),
        "nodes_modes": np.where(by_level, _MEMBER, _GREATER).astype(np.uint8),
        "nodes_splits": np.where(by_level, 0, nodes["threshold"]),
        "nodes_missing_value_tracks_true": (routes == MISSING_RIGHT).astype(int).tolist(),
        "nodes_truenodeids": on_the_right.tolist(),
        "nodes_trueleafs": (~splits[right]).astype(int).tolist(),
        "nodes_falsenodeids": numbers[left].tolist(),
        "nodes_falseleafs": (~splits[left]).astype(int).tolist(),
    }
    if by_level.any():
        starts = forest.first_level_set[trees[by_level]] + nodes["threshold"][by_level].astype(int)
        attributes["membership_values"] = _members(forest, starts)
    return attributes


def _members(forest: Trees, starts: Ints) -> Floats:
    """List the codes in each of the level sets at `starts`, with NaN after each set."""
    words = forest.level_sets
    masks = words[starts].astype("<u4").view(np.uint8).reshape(-1, MASKED_LEVELS // 8)
    low_sets, low_levels = np.nonzero(np.unpackbits(masks, axis=1, bitorder="little"))
    sizes, sets = words[starts + 1].astype(np.int64), np.arange(len(starts))
    high_sets = np.repeat(sets, sizes)
    high_levels = words[(starts + 2 + sizes - np.cumsum(sizes))[high_sets] + np.arange(sizes.sum())]
    levels = np.concatenate([low_levels, high_levels, np.full(len(sets), np.nan)])
    order = np.argsort(np.concatenate([low_sets, high_sets, sets]), kind="stable")
    return levels[order] + FIRST_CODE
