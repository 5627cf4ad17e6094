"""A fitted model as scikit-learn's own tree or random forest."""

from typing import Any

import numpy as np
from sklearn import ensemble, tree
from sklearn.tree import _tree

from steadyforest._checks import notify
from steadyforest.data.schema import Schema
from steadyforest.data.targets import Target
from steadyforest.estimators.base import recipe_of
from steadyforest.estimators.ensemble import Ensemble
from steadyforest.evaluation.access import exportable
from steadyforest.export.single_precision import thresholds_for_float32
from steadyforest.forest.model import Model
from steadyforest.forest.storage import take_trees
from steadyforest.forest.structure import NO_CHILD, NO_FEATURE, Tree
from steadyforest.kernels.arrays import Floats, Ints

_CRITERIA = {"gain_ratio": "entropy", "friedman_mse": "squared_error"}  # of the same impurity


def to_sklearn(model: Any, X: Any = None) -> Any:
    """Convert a fitted tree to scikit-learn's decision tree, and any forest to its random forest.

    scikit-learn's trees hold only numbers, so a model with categories or dates is refused. They
    also round their input to float32: a warning tells if that changes a split.

    Parameters
    ----------
    model : fitted forest or tree
        One for classes or numbers.
    X : table, optional
        Rows on which the two should agree. By default the training rows, which a forest knows
        until it is saved. With neither, the warning rests on the thresholds alone.

    Returns
    -------
    scikit-learn estimator
        A fitted decision tree or random forest, which does not need steadyforest.

    Examples
    --------
    >>> import steadyforest as sf
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> model = sf.RandomForestClassifier(random_state=0).fit(X, y)
    >>> theirs = sf.to_sklearn(model)
    >>> print((theirs.predict(X) == model.predict(X)).all())
    True
    """
    source = exportable(model, "to_sklearn")
    fitted = source.model.as_mean_of_leaves("scikit-learn's forests")
    _refuse_other_kinds(fitted.schema)
    if fitted.target.threshold is not None:
        notify(
            "scikit-learn's forests predict the likelier class. To keep the decision, wrap it "
            f"in FixedThresholdClassifier(threshold={fitted.target.threshold}, "
            f"pos_label={fitted.target.pos_label!r})."
        )
    examples = source.training
    matrix = source.conform(X) if X is not None else examples.matrix if examples else None
    thresholds, changed = thresholds_for_float32(fitted.forest, matrix)
    if len(changed):
        notify(_float32_notice(fitted, changed, matrix is not None))

    criterion = recipe_of(model).learner.settings.criterion
    criterion = _CRITERIA.get(criterion, criterion)
    classifying = fitted.target.classes is not None
    tree_type = tree.DecisionTreeClassifier if classifying else tree.DecisionTreeRegressor
    trees = [tree_type(criterion=criterion) for _ in range(fitted.n_trees)]
    for index, own in enumerate(np.split(thresholds, fitted.forest.roots[1:-1])):
        _set_shapes(trees[index], fitted)
        trees[index].max_features_ = fitted.schema.n_columns
        trees[index].tree_ = _convert_tree(fitted, index, own)
    result = trees[0]
    if isinstance(model, Ensemble):
        kind = ensemble.RandomForestClassifier if classifying else ensemble.RandomForestRegressor
        result = kind(len(trees), criterion=criterion)
        result.estimator_, result.estimators_ = tree_type(criterion=criterion), trees
        _set_shapes(result, fitted)
    if fitted.schema.names is not None:
        result.feature_names_in_ = model.feature_names_in_
    return result


def _refuse_other_kinds(schema: Schema) -> None:
    others = [repr(schema.name(column)) for column in sorted({*schema.levels, *schema.dates})]
    if others:
        raise ValueError(
            f"scikit-learn's trees hold only numbers, and {len(others)} column(s) hold categories "
            f"or dates: {', '.join(others[:10])}. Export to ONNX, which holds both, or turn them "
            "into numbers (pandas.get_dummies does so for categories) and fit again."
        )


def _float32_notice(fitted: Model, nodes: Ints, certain: bool) -> str:
    columns = np.unique(fitted.forest.nodes["feature"][nodes])
    names = ", ".join(repr(fitted.schema.name(column)) for column in columns[:10])
    return (
        f"scikit-learn rounds its input to float32, which {'changes' if certain else 'may change'} "
        f"{len(nodes):,} split(s), on {names}: values on both sides become the same, so some "
        "predictions can differ. Export to ONNX, which keeps float64, or subtract any large "
        "offset from those columns and fit again."
    )


def _set_shapes(estimator: Any, fitted: Model) -> None:
    target = fitted.target
    estimator.n_features_in_, estimator.n_outputs_ = fitted.schema.n_columns, target.n_outputs
    if target.classes is not None:
        classes, sizes = [labels.copy() for labels in target.classes], _sizes(target)
        estimator.classes_ = classes[0] if target.n_outputs == 1 else classes
        estimator.n_classes_ = int(sizes[0]) if target.n_outputs == 1 else sizes


def _sizes(target: Target) -> Ints:
    return np.diff(target.slot_bounds).astype(np.intp)


def _convert_tree(fitted: Model, index: int, thresholds: Floats) -> Any:
    ours = Tree(take_trees(fitted.forest, index, index + 1), fitted.target)
    nodes = np.zeros(ours.node_count, _tree.NODE_DTYPE)
    nodes["left_child"], nodes["right_child"] = ours.children_left, ours.children_right
    nodes["feature"] = ours.feature
    nodes["threshold"] = np.where(ours.children_left == NO_CHILD, NO_FEATURE, thresholds)
    nodes["missing_go_to_left"] = ours.missing_go_to_left
    nodes["impurity"] = ours.impurity
    nodes["weighted_n_node_samples"] = ours.weighted_n_node_samples
    nodes["n_node_samples"] = np.ceil(ours.weighted_n_node_samples)  # We keep no count of rows.
    theirs = _tree.Tree(fitted.schema.n_columns, _sizes(fitted.target), fitted.target.n_outputs)
    theirs.__setstate__(
        {
            "max_depth": ours.max_depth,
            "node_count": ours.node_count,
            "nodes": nodes,
            "values": ours.value,
        }
    )
    return theirs
