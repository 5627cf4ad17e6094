"""A fitted model as scikit-learn's own tree or random forest."""

from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from steadyforest.data.schema import Schema
from steadyforest.data.targets import Target
from steadyforest.estimators.conversion import (
    converted_trees,
    float32_thresholds,
    refuse_other_kinds,
    set_shapes,
)
from steadyforest.estimators.ensemble import Ensemble
from steadyforest.evaluation.access import exportable
from steadyforest.forest.model import Model
from steadyforest.kernels.arrays import Floats


def to_sklearn(model: Any, X: Any = None) -> Any:
    """Convert a fitted tree to scikit-learn's decision tree, and any forest to its random forest.

    The result makes the same decisions. A model with a threshold comes inside a
    `FixedThresholdClassifier`. scikit-learn's trees round their input to float32; where that is too
    coarse for a column, they come in a `Pipeline` whose first step ranks that column in float64. A
    model with categories, dates or durations is refused.

    Parameters
    ----------
    model : fitted forest or tree
        One for classes or numbers.
    X : table, optional
        Rows on which the two must agree, besides the training rows, which a forest knows until it
        is saved. With neither, float32 is judged by the thresholds alone.

    Returns
    -------
    scikit-learn estimator
        A fitted decision tree or random forest, wrapped if need be. It does not need steadyforest.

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
    refuse_other_kinds(fitted.schema, "to_sklearn", "Export to ONNX, which holds them")
    training = source.training.matrix if source.training else None
    given = None if X is None else source.conform(X)
    thresholds, harmed = float32_thresholds(fitted, training, given)
    cuts = {int(column): _number_cuts(fitted, column, thresholds) for column in harmed}

    trees = converted_trees(model, fitted, thresholds)
    result = trees[0]
    if isinstance(model, Ensemble):
        kind = RandomForestClassifier if fitted.target.classes else RandomForestRegressor
        result = kind(len(trees), criterion=trees[0].criterion)
        result.estimator_, result.estimators_ = clone(trees[0]), trees
        set_shapes(result, fitted)
    if cuts:
        result = Pipeline([("ranks", _ranking_step(fitted.schema, cuts)), ("trees", result)])
    elif fitted.schema.names is not None:
        result.feature_names_in_ = model.feature_names_in_
    return result if fitted.target.threshold is None else _with_threshold(result, fitted.target)


def _number_cuts(model: Model, column: int, thresholds: Floats) -> Floats:
    """Return a column's distinct thresholds, and put their ranks plus 0.5 into `thresholds`."""
    exact = model.forest.nodes["threshold"]
    splits = np.isfinite(exact) & (model.forest.nodes["feature"] == column)
    cuts, ranks = np.unique(exact[splits], return_inverse=True)
    thresholds[splits] = ranks + 0.5
    return cuts


def _ranking_step(schema: Schema, cuts: dict[int, Floats]) -> ColumnTransformer:
    """Return a step that replaces each value of these columns by the number of cuts below it.

    It works in float64, and is made of numpy's own functions, so it runs without steadyforest.
    """
    steps = []
    for is_ranked, run in groupby(range(schema.n_columns), cuts.__contains__):
        columns = list(run)
        if not is_ranked:
            steps.append((f"from_{columns[0]}", "passthrough", columns))
            continue
        for column in columns:
            # A staircase that rises by one just after each cut. np.interp keeps NaN as it is.
            edges = np.unique([cuts[column], np.nextafter(cuts[column], np.inf)])
            stairs = {"xp": edges, "fp": np.searchsorted(cuts[column], edges)}
            rank = FunctionTransformer(np.interp, kw_args=stairs, feature_names_out="one-to-one")
            steps.append((f"rank_{column}", rank, [column]))
    row = np.zeros((1, schema.n_columns))
    step = ColumnTransformer(steps, verbose_feature_names_out=False)
    step.set_output(transform="default")
    return step.fit(row if schema.names is None else pd.DataFrame(row, columns=list(schema.names)))


def _with_threshold(fitted: Any, target: Target) -> FixedThresholdClassifier:
    wrapper = FixedThresholdClassifier(
        fitted,
        threshold=target.threshold,
        pos_label=target.pos_label,
        response_method="predict_proba",
    )
    wrapper.estimator_ = fitted
    for name in ("n_features_in_", "feature_names_in_"):
        if hasattr(fitted, name):
            setattr(wrapper, name, getattr(fitted, name))
    return wrapper
