"""Passing for scikit-learn's classes with shap and with scikit-learn's drawings of trees.

Both know a model only by `isinstance`, and then read its nodes. Deriving from those classes would
let in every other library that does so, to misread categories, projections and calibration in
silence. So the guise is shown to these two alone, and each gets trees that it reads correctly, or a
refusal. To all other code, an estimator is of its own class.
"""

import importlib
import sys
from functools import partial
from types import FrameType
from typing import Any

import numpy as np

from steadyforest._checks import notify
from steadyforest.estimators.base import Classifier, Regressor, Supervised
from steadyforest.estimators.conversion import (
    converted_trees,
    float32_thresholds,
    refuse_other_kinds,
)
from steadyforest.evaluation.access import exportable, fit_of
from steadyforest.forest.model import Model
from steadyforest.forest.single_precision import as_float32
from steadyforest.forest.structure import NO_CHILD, Tree, split_nodes
from steadyforest.kernels.arrays import Ints

_READERS = {
    "shap.explainers._tree": "shap",
    "shap.utils._general": "shap",
    "sklearn.tree._export": "drawing",
    "sklearn.utils._param_validation": "drawing",
}


def reader() -> str | None:
    """Tell which of the two is reading the property that calls this, if either is."""
    frame = sys._getframe(1).f_back  # noqa: SLF001
    if frame and frame.f_globals.get("__name__") == "abc":  # `isinstance` goes through it.
        frame = frame.f_back
    return _READERS.get(frame.f_globals.get("__name__", "")) if frame else None


class InGuise(Supervised):
    _guise: tuple[str, str]  # scikit-learn's module, and its classes' name without the task

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        if not reader() or not isinstance(self, Classifier | Regressor):
            return type(self)
        module, name = self._guise
        task = "Classifier" if isinstance(self, Classifier) else "Regressor"
        return getattr(importlib.import_module(f"sklearn.{module}"), name + task)


def trees_for_shap(estimator: Supervised) -> tuple[Any, ...]:
    """Return scikit-learn's own trees, whose mean is the model's output on float32 rows."""
    model = fit_of(estimator).model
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
    fitted = fit_of(estimator)
    model, schema = fitted.model, fitted.schema
    features = model.forest.nodes["feature"][split_nodes(model.forest)]
    if (features >= schema.n_columns).any() or np.isin(features, list(schema.levels)).any():
        raise ValueError(
            "scikit-learn draws only cuts of single numeric columns, and this tree splits on "
            "categories or on mixes of columns. Use sf.plots.tree or sf.tree_text."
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
