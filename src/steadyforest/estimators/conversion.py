"""Our trees as scikit-learn's own, for columns of numbers, which they round to float32."""

from dataclasses import replace
from typing import Any

import numpy as np

from steadyforest.data.matrix import Matrix
from steadyforest.data.schema import Schema
from steadyforest.estimators.base import Supervised, fitted_setting
from steadyforest.forest.model import Model
from steadyforest.forest.single_precision import blurred_columns, thresholds_for_float32
from steadyforest.forest.structure import NO_CHILD, NO_FEATURE, Tree
from steadyforest.kernels.arrays import Floats, Ints

_CRITERIA = {"gain_ratio": "entropy", "friedman_mse": "squared_error"}  # of the same impurity
_ROWS_MOVED = 0.001  # In any large table, a few rows lie within rounding of some tree's threshold.


def refuse_other_kinds(schema: Schema, asker: str, way_out: str) -> None:
    columns = sorted(schema.converted)
    if columns:
        names = ", ".join(repr(schema.name(column)) for column in columns[:10])
        raise ValueError(
            f"{asker} takes only numbers, and {len(columns)} column(s) hold categories, dates or "
            f"durations: {names}. {way_out}, or turn them into numbers (pandas.get_dummies does "
            "so for categories) and fit again."
        )


def float32_thresholds(model: Model, *tables: Matrix | None) -> tuple[Floats, Ints]:
    """Return thresholds for rounded input, and the columns that rounding would harm.

    `tables` are the training rows and then any on which the user asks for agreement. A column is
    harmed if float32 blurs it, or if a split on it changes the answers for some of those rows.
    """
    harmed = blurred_columns(model.forest, tables[0])
    for matrix in [table for table in tables if table is not None] or [None]:
        thresholds, changed = thresholds_for_float32(model.forest, matrix)
        columns = np.setdiff1d(model.forest.nodes["feature"][changed], harmed)
        if len(columns) and matrix is not None and _answers_change(model, thresholds, matrix):
            harmed = np.union1d(harmed, columns)
    return thresholds, harmed


def _answers_change(model: Model, thresholds: Floats, matrix: Matrix) -> bool:
    nodes = model.forest.nodes.copy()
    nodes["threshold"] = thresholds
    rounded = replace(model, forest=model.forest._replace(nodes=nodes))
    with np.errstate(over="ignore"):
        theirs = rounded.outputs(matrix.astype(np.float32))
    ours, decide = model.outputs(matrix), model.target.decide
    if model.target.classes and (decide(ours) != decide(theirs)).any():
        return True
    return bool((ours != theirs).any(axis=1).mean() > _ROWS_MOVED)


def converted_trees(estimator: Supervised, model: Model, thresholds: Floats) -> list[Any]:
    """Return a fitted decision tree for each of the model's, with these thresholds."""
    from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

    criterion = fitted_setting(estimator, "criterion")
    kind = DecisionTreeClassifier if model.target.classes else DecisionTreeRegressor
    trees = [kind(criterion=_CRITERIA.get(criterion, criterion)) for _ in range(model.n_trees)]
    for index, own in enumerate(np.split(thresholds, model.forest.roots[1:-1])):
        set_shapes(trees[index], model)
        trees[index].max_features_ = model.schema.n_columns
        trees[index].tree_ = _converted_nodes(Tree(model, index), own)
    return trees


def set_shapes(estimator: Any, model: Model) -> None:
    """Give one of scikit-learn's estimators the fitted attributes that describe X and y."""
    target = model.target
    estimator.n_features_in_, estimator.n_outputs_ = model.schema.n_columns, target.n_outputs
    estimator.is_categorical_ = None
    if target.classes is not None:
        classes = [labels.copy() for labels in target.classes]
        sizes = np.diff(target.slot_bounds).astype(np.intp)
        estimator.classes_ = classes[0] if target.n_outputs == 1 else classes
        estimator.n_classes_ = int(sizes[0]) if target.n_outputs == 1 else sizes


def _converted_nodes(ours: Tree, thresholds: Floats) -> Any:
    from sklearn.tree import _tree

    nodes, is_leaf = np.zeros(ours.node_count, _tree.NODE_DTYPE), ours.children_left == NO_CHILD
    nodes["left_child"], nodes["right_child"] = ours.children_left, ours.children_right
    nodes["feature"] = ours.feature
    nodes["threshold"] = np.where(is_leaf, NO_FEATURE, thresholds)
    nodes["missing_go_to_left"] = ours.missing_go_to_left
    nodes["impurity"] = ours.impurity
    nodes["weighted_n_node_samples"] = ours.weighted_n_node_samples
    nodes["n_node_samples"] = np.ceil(ours.weighted_n_node_samples)  # We keep no count of rows.
    shapes = [ours.n_features, ours.n_classes.astype(np.intp), ours.n_outputs]
    if "split_kind" in _tree.NODE_DTYPE.names:  # Since 1.10: -1 marks a leaf, and a numeric column.
        nodes["split_kind"][is_leaf] = -1
        shapes.append(np.full(ours.n_features, -1, np.intp))
    theirs = _tree.Tree(*shapes)
    theirs.__setstate__(
        {
            "max_depth": ours.max_depth,
            "node_count": ours.node_count,
            "nodes": nodes,
            "values": ours.value,
        }
    )
    return theirs
