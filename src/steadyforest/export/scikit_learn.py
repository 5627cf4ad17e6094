"""A fitted model as scikit-learn's own tree or random forest."""

from typing import Any

from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from steadyforest._checks import notify
from steadyforest.estimators.conversion import (
    converted_trees,
    float32_notice,
    refuse_other_kinds,
    set_shapes,
)
from steadyforest.estimators.ensemble import Ensemble
from steadyforest.evaluation.access import exportable
from steadyforest.forest.single_precision import thresholds_for_float32


def to_sklearn(model: Any, X: Any = None) -> Any:
    """Convert a fitted tree to scikit-learn's decision tree, and any forest to its random forest.

    A model with categories, dates or durations is refused. scikit-learn's trees round their input
    to float32, and a warning tells if that changes a split.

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
    refuse_other_kinds(fitted.schema, "to_sklearn", "Export to ONNX, which holds them")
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
        notify(
            f"{float32_notice('scikit-learn', fitted, changed, matrix)} Export to ONNX, which "
            "keeps float64, or subtract any large offset from those columns and fit again."
        )

    trees = converted_trees(model, fitted, thresholds)
    result = trees[0]
    if isinstance(model, Ensemble):
        kind = RandomForestClassifier if fitted.target.classes else RandomForestRegressor
        result = kind(len(trees), criterion=trees[0].criterion)
        result.estimator_, result.estimators_ = clone(trees[0]), trees
        set_shapes(result, fitted)
    if fitted.schema.names is not None:
        result.feature_names_in_ = model.feature_names_in_
    return result
