"""Passing for scikit-learn's classes with shap, and with scikit-learn's drawings of trees."""

import importlib
import sys
from dataclasses import replace
from functools import partial
from types import FrameType
from typing import Any

import numpy as np

from steadyforest._utils.checks import notify
from steadyforest.data.matrix import Matrix
from steadyforest.data.schema import Schema
from steadyforest.estimators.base import Classifier, Regressor, Supervised, fitted_setting
from steadyforest.kernels.arrays import Floats, Ints
from steadyforest.model.fitted import exportable, get_fitted
from steadyforest.model.float32 import as_float32, blurred_columns, thresholds_for_float32
from steadyforest.model.forest import Model
from steadyforest.model.structure import NO_CHILD, NO_FEATURE, Tree, split_nodes

_READERS = {
    "shap.explainers._tree": "shap",
    "shap.utils._general": "shap",
    "sklearn.tree._export": "drawing",
    "sklearn.utils._param_validation": "drawing",
}
_CRITERIA = {"gain_ratio": "entropy", "friedman_mse": "squared_error"}  # of the same impurity
_ROWS_MOVED = 0.001  # In any large table, a few rows lie within rounding of some tree's threshold.


def reader() -> str | None:
    """Tell whether shap or a drawing of scikit-learn's is reading the property that calls this."""
    frame = sys._getframe(1).f_back  # noqa: SLF001
    if frame and frame.f_globals.get("__name__") == "abc":  # `isinstance` goes through it.
        frame = frame.f_back
    return _READERS.get(frame.f_globals.get("__name__", "")) if frame else None


class ScikitLearnLookalike(Supervised):
    _lookalike: tuple[str, str]  # scikit-learn's module, and its classes' name without the task

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        if not reader() or not isinstance(self, Classifier | Regressor):
            return type(self)
        module, name = self._lookalike
        task = "Classifier" if isinstance(self, Classifier) else "Regressor"
        return getattr(importlib.import_module(f"sklearn.{module}"), name + task)


def trees_for_shap(estimator: Supervised) -> tuple[Any, ...]:
    """Return scikit-learn's own trees, whose mean is the model's output on float32 rows."""
    model = get_fitted(estimator).model
    cache = estimator._fit.cache  # noqa: SLF001
    if "shap" not in cache:
        try:
            cache["shap"] = _trees_for_shap(estimator)
        except ValueError as refusal:
            notify(str(refusal))  # shap.Explainer hides the error behind one of its own.
            raise
    if (explainer := _explainer_being_built()) is not None:
        from steadyforest.estimators.shap_by_name import match_by_name

        match_by_name(explainer, model)
    return cache["shap"]


def _explainer_being_built() -> Any:
    """Return the TreeExplainer whose constructor is reading the model, if one is."""
    frame: FrameType | None = sys._getframe()  # noqa: SLF001
    while frame:
        if frame.f_globals.get("__name__") == "shap.explainers._tree":
            owner = frame.f_locals.get("self")
            if isinstance(owner, frame.f_globals["TreeExplainer"]):
                return owner
        frame = frame.f_back
    return None


def _trees_for_shap(estimator: Supervised) -> tuple[Any, ...]:
    fitted, way_out = exportable(estimator, "shap"), "Use sf.shap_values(model, X)"
    if fitted.model.boosting:
        raise ValueError(f"shap cannot read a boosted forest's link. {way_out}.")
    model = fitted.model.as_mean_of_leaves("Exact Shapley values")
    refuse_other_kinds(model.schema, "shap", f"{way_out}, which takes them")
    if model.target.classes and model.target.n_outputs > 1:
        raise ValueError(f"shap mixes up the classes of several outputs. {way_out}.")
    matrix = fitted.training.matrix if fitted.training else None
    thresholds, harmed = float32_thresholds(model, matrix)
    if len(harmed):
        names = ", ".join(repr(model.schema.name(column)) for column in harmed[:10])
        raise ValueError(
            f"shap rounds its input to float32, which is too coarse for {names}: it would explain "
            f"other predictions than the model's. {way_out}, which keeps float64."
        )
    return tuple(converted_trees(estimator, model, as_float32(thresholds)))


def tree_to_draw(estimator: Supervised) -> Tree:
    """Return the nodes for `plot_tree`, `export_text` and `export_graphviz`."""
    fitted = get_fitted(estimator)
    model, schema = fitted.model, fitted.schema
    features = model.forest.nodes["feature"][split_nodes(model.forest)]
    if (features >= schema.n_columns).any() or np.isin(features, list(schema.levels)).any():
        raise ValueError(
            "scikit-learn draws only cuts of single numeric columns, and this tree splits on "
            "categories, derived columns or mixes of columns. Use sf.plots.tree or sf.tree_text."
        )
    tree = Tree(model, count_rows=fitted.count_rows or partial(_weights_as_rows, model))
    if model.target.threshold is not None:
        shares = tree.value[tree.children_left == NO_CHILD, 0]
        if (model.target.choose(shares) != shares.argmax(axis=1)).any():
            raise ValueError(
                "scikit-learn labels each leaf with its likelier class, and with "
                f"threshold={model.target.threshold} this tree predicts the other in some. Use "
                "sf.plots.tree or sf.tree_text."
            )
    return tree


def _weights_as_rows(model: Model) -> Ints:
    if model.bags is None or (model.bags.row_weights != 1).any():
        notify("This tree no longer knows its training rows, so 'samples' shows their weight.")
    tree = Tree(model)
    return np.ceil(tree.weighted_n_node_samples).astype(np.int64) * (tree.children_left == NO_CHILD)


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
