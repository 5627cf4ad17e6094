"""A fitted model as scikit-learn's own tree or random forest."""

from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import (
    RandomForestClassifier,
    RandomForestRegressor,
    StackingClassifier,
    StackingRegressor,
)
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from steadyforest.data.schema import Schema
from steadyforest.data.task import Task
from steadyforest.estimators.ensemble import Ensemble
from steadyforest.estimators.interop import (
    converted_trees,
    float32_thresholds,
    refuse_other_kinds,
    set_shapes,
)
from steadyforest.kernels.arrays import Floats
from steadyforest.model.fitted import exportable
from steadyforest.model.forest import Model
from steadyforest.tasks.calibration import (
    TRACE,
    Calibration,
    LinearCalibration,
    PowerCalibration,
    SoftmaxCalibration,
)


def to_sklearn(model: Any, X: Any = None) -> Any:
    """Convert a fitted tree to scikit-learn's decision tree, and any forest to its random forest.

    The result makes the same decisions. A model with a threshold comes inside a
    `FixedThresholdClassifier`. scikit-learn's trees round their input to float32; where that is too
    coarse for a column, they come in a `Pipeline` whose first step ranks that column in float64. A
    calibrated model comes inside a `StackingClassifier` or `StackingRegressor`, whose final step
    is the calibration. A model with categories, dates or durations is refused.

    Parameters
    ----------
    model : fitted forest or tree
        One for classes or numbers.
    X : table, optional
        Rows on which the two must agree, besides the training rows, which a forest knows until it
        is saved. With neither, float32 is scored by the thresholds alone.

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
    source.model.refuse_boosted("scikit-learn's forests")
    fitted = source.model.as_mean_of_leaves("scikit-learn's forests")
    refuse_other_kinds(fitted.schema, "to_sklearn", "Export to ONNX, which holds them")
    training = source.training.matrix if source.training else None
    given = None if X is None else source.validate_input(X)
    thresholds, harmed = float32_thresholds(fitted, training, given)
    cuts = {int(column): _number_cuts(fitted, column, thresholds) for column in harmed}

    trees = converted_trees(model, fitted, thresholds)
    result = trees[0]
    if isinstance(model, Ensemble):
        kind = RandomForestClassifier if fitted.target.has_classes else RandomForestRegressor
        result = kind(len(trees), criterion=trees[0].criterion)
        result.estimator_, result.estimators_ = clone(trees[0]), trees
        set_shapes(result, fitted)
    if cuts:
        result = Pipeline([("ranks", _ranking_step(fitted.schema, cuts)), ("trees", result)])
    elif fitted.schema.names is not None:
        result.feature_names_in_ = model.feature_names_in_
    if calibration := source.model.calibration:
        result = _with_calibration(result, calibration, fitted)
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


def _with_calibration(forest: Any, calibration: Calibration, model: Model) -> Any:
    """Stack the map on the forest. Its steps are fitted to dummy rows, and then set by hand."""
    target, schema = model.target, model.schema
    if target.n_outputs > 1:
        raise ValueError(
            "scikit-learn cannot hold the calibration of several outputs. Fit with "
            "calibrate=False, or export to ONNX."
        )
    if target.n_slots == 1 and isinstance(calibration, SoftmaxCalibration):
        return forest
    [slope], offsets, n_rows = calibration.slopes, calibration.offsets, max(target.n_slots, 2)
    rows = np.zeros((n_rows, schema.n_columns))
    rows = pd.DataFrame(rows, columns=list(schema.names)) if schema.names else rows
    if isinstance(calibration, PowerCalibration):
        assert calibration.bounds is not None
        low, high = calibration.bounds[:, 0]
        # Mean votes are clipped where the outputs would be, and then the map is a plain power.
        ends = np.exp(np.clip((np.log([low, high]) - offsets) / slope, np.log(low), 700))
        clip = FunctionTransformer(np.clip, kw_args={"a_min": ends[0], "a_max": ends[1]})
        last = make_pipeline(clip, FunctionTransformer(np.log), PoissonRegressor())
        stack = StackingRegressor([("forest", forest)], last, cv="prefit").fit(rows, [1.0, 1.0])
        stack.final_estimator_[-1].coef_ = np.array([slope])
        stack.final_estimator_[-1].intercept_ = float(offsets[0])
        return stack
    if isinstance(calibration, LinearCalibration):
        last = make_pipeline(StandardScaler(), FunctionTransformer(np.clip), LinearRegression())
        low, high = (-np.inf, np.inf) if calibration.bounds is None else calibration.bounds[:, 0]
        last[1].kw_args = {"a_min": low, "a_max": high}
        stack = StackingRegressor([("forest", forest)], last, cv="prefit").fit(rows, [0.0, 1.0])
        scaler, _, line = stack.final_estimator_
        scaler.mean_, scaler.scale_ = -offsets / slope, np.array([1 / slope])
        line.coef_, line.intercept_ = np.ones(1), 0.0
        return stack
    # Of two classes, only the second's probability is passed on.
    is_binary, trace = target.n_slots == 2, TRACE / target.n_slots
    steps = StandardScaler(), FunctionTransformer(logit if is_binary else np.log)
    last = make_pipeline(*steps, LogisticRegression())
    stack = StackingClassifier([("forest", forest)], DummyClassifier(), cv="prefit")
    stack.fit(rows, forest.classes_)
    shares = np.full((n_rows, 1 if is_binary else n_rows), 0.5)
    last[0].fit(shares)
    last[0].mean_ = np.full(shares.shape[1], -trace)
    last[0].scale_ = np.full(shares.shape[1], 1 + TRACE)
    last[2].fit(shares, np.arange(n_rows))
    last[2].coef_ = slope * np.eye(shares.shape[1])
    last[2].intercept_ = np.diff(offsets) if is_binary else offsets.copy()
    stack.final_estimator, stack.final_estimator_ = clone(last), last
    return stack


def _with_threshold(fitted: Any, target: Task) -> FixedThresholdClassifier:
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
