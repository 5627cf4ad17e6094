"""A forest's trees and projections as ONNX operators."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadyforest._utils.checks import require
from steadyforest._utils.parallel import slices
from steadyforest.kernels.arrays import Floats, Ints, Records
from steadyforest.kernels.layout import BY_LEVEL, MASKED_LEVELS, MISSING_RIGHT, NO_LEVEL, Trees
from steadyforest.model.projections import VALUE_STEP, column_shares
from steadyforest.model.storage import count_trees, take_trees
from steadyforest.model.structure import split_nodes, tree_of_nodes

ML = "ai.onnx.ml"
_OPSETS = {"": 18, ML: 5}
_IR_VERSION = 10
_OPERATORS_IN_ML = ("LabelEncoder", "TreeEnsemble")
_DOUBLE = 11  # ONNX's number for that type
FIRST_CODE = 1  # of a column's levels. onnxruntime keeps sets of 1 to 32 as bit masks.
_GREATER, _MEMBER = 3, 6  # TreeEnsemble's node modes. The true branch is our right child.
_INT64 = 7  # ONNX's number for that type
_MAX_BYTES = 2**31 - 1  # of a protocol buffer
_BYTES_PER_NODE = 24
_OBLIQUE_TREES_AT_ONCE = 16


class Graph:
    """Nodes, in the order of running. Values are known by their names."""

    def __init__(self, reserved: Iterable[str] = ()) -> None:
        self._onnx = require("onnx", "onnx")
        self._taken = {"", *reserved}
        self._nodes: list[Any] = []
        self._constants: list[Any] = []
        self._inputs: list[Any] = []
        self._outputs: list[Any] = []

    def inner(self) -> "Graph":
        """Return a graph for the body of a loop, which can read this one's values."""
        body = Graph()
        body._taken = self._taken
        return body

    def fresh(self, name: str | None = None) -> str:
        """Return `name`, with underscores after it if it is taken, or else a numbered name."""
        name = f"step{len(self._taken)}" if name is None else name
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def input(self, name: str, dtype: Any, shape: list[Any], meaning: str = "") -> str:
        self._inputs.append(self._described(name, dtype, shape, meaning))
        return name

    def output(self, value: str, name: str, dtype: Any, shape: list[Any], meaning: str = "") -> str:
        name = self.fresh(name)
        self._nodes.append(self._onnx.helper.make_node("Identity", [value], [name]))
        self._outputs.append(self._described(name, dtype, shape, meaning))
        return name

    def add(self, operator: str, *operands: Any, **attributes: Any) -> str:
        """Add a node and return its result. An operand is a name, or else a constant."""
        names = [self.constant(it) if not isinstance(it, str) else it for it in operands]
        domain = ML if operator in _OPERATORS_IN_ML else ""
        node = self._onnx.helper.make_node(operator, names, [self.fresh()], domain=domain)
        for name, value in attributes.items():
            if isinstance(value, np.ndarray):
                value = self._onnx.numpy_helper.from_array(value)
            if isinstance(value, list) and isinstance(value[0], int):
                # The helper would look at each of millions of numbers in turn.
                node.attribute.add(name=name, type="INTS").ints.extend(value)
            else:
                node.attribute.append(self._onnx.helper.make_attribute(name, value))
        self._nodes.append(node)
        return str(node.output[0])

    def constant(self, values: Any) -> str:
        name = self.fresh()
        self._constants.append(self._onnx.numpy_helper.from_array(np.asarray(values), name))
        return name

    def as_graph(self, name: str) -> Any:
        parts = (self._nodes, name, self._inputs, self._outputs, self._constants)
        return self._onnx.helper.make_graph(*parts)

    def as_model(self, name: str, metadata: dict[str, str], **fields: str) -> Any:
        helper = self._onnx.helper
        opsets = [helper.make_opsetid(domain, version) for domain, version in _OPSETS.items()]
        model = helper.make_model(
            self.as_graph(name), opset_imports=opsets, ir_version=_IR_VERSION, **fields
        )
        helper.set_model_props(model, metadata)
        return model

    def _described(self, name: str, dtype: Any, shape: list[Any], meaning: str) -> Any:
        element = self._onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return self._onnx.helper.make_tensor_value_info(name, element, shape, meaning)


def basis_values(graph: Graph, matrix: str, basis: Records, places: Ints, first_code: int) -> str:
    """Return rows by the basis. In `matrix`, levels are numbered from `first_code`."""
    values = graph.add("Gather", matrix, places[basis["column"]], axis=1)
    at_level = graph.add(
        "Cast", graph.add("Equal", values, basis["level"] + float(first_code)), to=_DOUBLE
    )
    values = graph.add("Where", basis["level"] != NO_LEVEL, at_level, values)
    missing = graph.add("IsNaN", values)
    for operator, name in (("Max", "low"), ("Min", "high"), ("Sub", "centre"), ("Mul", "scale")):
        values = graph.add(operator, values, basis[name])
    steps = graph.add("Round", graph.add("Div", values, VALUE_STEP))
    return graph.add("Where", missing, 0.0, graph.add("Mul", steps, VALUE_STEP))


def with_projections(
    graph: Graph, matrix: str, basis: str, trees: Trees, places: Ints
) -> tuple[str, Ints]:
    """Put the projections in front. Also return the places of the columns, then of those."""
    n_projections = len(trees.first_term) - 1
    if not n_projections:
        return matrix, places
    weights = np.zeros((len(trees.basis), n_projections))
    weights[trees.terms["place"], column_shares(trees)[0]] = trees.terms["weight"]
    widened = graph.add("Concat", graph.add("MatMul", basis, weights), matrix, axis=1)
    return widened, np.append(places + n_projections, np.arange(n_projections))


def mean_of_leaves(graph: Graph, matrix: str, forest: Trees, n_slots: int, places: Ints) -> str:
    """Return (n_rows, n_slots). `places` tells where each of the model's columns is in `matrix`."""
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
    """Add some trees' leaf values to `so_far`. `places` also covers all the projections."""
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
    """Return each leaf's row, and a table of (n_rows, n_slots).

    Pure leaves of a class share a row.
    """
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
    nodes = forest.nodes[inner]
    split_types = forest.split_types[inner]
    trees = tree_of_nodes(forest)[inner]
    as_inner = np.cumsum(inner) - 1
    numbers = np.where(splits, as_inner, np.cumsum(~splits) - 1)
    left = nodes["child"] + forest.roots[trees]
    right = left + splits[inner]
    lone = ~splits[inner]
    on_the_right = np.where(lone, np.sum(~splits) + np.cumsum(lone) - 1, numbers[right])
    by_level = split_types == BY_LEVEL
    n_columns = len(places) - forest.first_projection[-1]
    features = nodes["feature"] + forest.first_projection[trees] * (nodes["feature"] >= n_columns)
    attributes = {
        "tree_roots": as_inner[forest.roots[:-1]].tolist(),
        "nodes_featureids": places[features].tolist(),
        "nodes_modes": np.where(by_level, _MEMBER, _GREATER).astype(np.uint8),
        "nodes_splits": np.where(by_level, 0, nodes["threshold"]),
        "nodes_missing_value_tracks_true": (split_types == MISSING_RIGHT).astype(int).tolist(),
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
