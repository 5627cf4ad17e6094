"""Reading the votes of a fitted scikit-learn forest, or of its bagging of any model."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from steadyforest.data.task import Task
from steadyforest.kernels.arrays import Floats, Ints
from steadyforest.kernels.layout import ABSENT, Votes
from steadyforest.model.accumulator import VoteAccumulator
from steadyforest.tasks.classification import Classification
from steadyforest.tasks.regression import Regression


def check_readable(forest: Any, function: str) -> None:
    from sklearn import ensemble
    from sklearn.utils.validation import check_is_fitted

    kinds = ("RandomForest", "ExtraTrees", "Bagging")
    known = [
        getattr(ensemble, kind + task) for kind in kinds for task in ("Classifier", "Regressor")
    ]
    if not issubclass(type(forest), tuple(known)):
        raise ValueError(
            f"{function} takes a steadyforest ensemble, or scikit-learn's random forest, extra "
            f"trees or bagging, not a {type(forest).__name__}. sf.audit measures any estimator, by "
            "refitting."
        )
    check_is_fitted(forest)


def accumulator_of(forest: Any, X: Any, out_of_bag: bool = False) -> VoteAccumulator:
    target, rows = _target_and_rows(forest, X)
    return VoteAccumulator(target, rows.shape[0]).add(_votes_of(forest, target, rows, out_of_bag))


def _target_and_rows(forest: Any, X: Any) -> tuple[Task, Any]:
    """Return what the forest predicts, and the rows as it hands them to its members."""
    from sklearn.utils.validation import validate_data

    classes = getattr(forest, "classes_", None)
    if _is_bagging(forest):
        how = {"dtype": None, "accept_sparse": "csr", "ensure_all_finite": False}
        rows = validate_data(forest, X, reset=False, **how)
        first = forest.estimators_[0].predict(rows[:1][:, forest.estimators_features_[0]])
        n_outputs = np.size(first)
    else:  # This rounds to float32, and codes any categories.
        rows, n_outputs = forest._validate_X_predict(X), forest.n_outputs_  # noqa: SLF001
    if classes is None:
        return Regression(n_outputs), rows
    return Classification(n_outputs, tuple(classes) if n_outputs > 1 else (classes,)), rows


def _votes_of(forest: Any, target: Task, rows: Any, out_of_bag: bool) -> Iterator[Votes]:
    """Yield one member's votes at a time."""
    if out_of_bag and not (forest.bootstrap and forest._n_samples == rows.shape[0]):  # noqa: SLF001
        raise ValueError("Out-of-bag results need bootstrap=True, and the training rows as X.")
    bags = forest.estimators_samples_ if out_of_bag else []
    for number, member in enumerate(forest.estimators_):
        if _is_bagging(forest):
            values = _outputs(member, target, rows[:, forest.estimators_features_[number]])
            picks = np.arange(len(values), dtype=np.uint32)
        else:
            values = _node_values(member, np.diff(target.slot_bounds))
            picks = member.apply(rows, check_input=False).astype(np.uint32)
        if out_of_bag:
            picks[bags[number]] = ABSENT
        kept = values != 0 if target.has_classes else np.ones(values.shape, bool)
        yield Votes(
            np.array([0, len(values)]),
            picks[None],
            np.append(0, kept.sum(axis=1).cumsum()).astype(np.uint32),
            kept.nonzero()[1].astype(np.uint16),
            values[kept],
        )


def _is_bagging(forest: Any) -> bool:
    from sklearn.ensemble import BaggingClassifier, BaggingRegressor

    return isinstance(forest, BaggingClassifier | BaggingRegressor)


def _node_values(tree: Any, sizes: Ints) -> Floats:
    return np.hstack([tree.tree_.value[:, output, :size] for output, size in enumerate(sizes)])


def _outputs(member: Any, target: Task, rows: Any) -> Floats:
    """Return (n_rows, n_slots). A bagged classifier's classes are the slots that its bag held."""
    outputs = np.zeros((rows.shape[0], target.n_slots))
    if not target.has_classes:
        outputs[:] = member.predict(rows).reshape(outputs.shape)
    elif hasattr(member, "predict_proba"):
        outputs[:, member.classes_] = member.predict_proba(rows)
    else:
        outputs[np.arange(len(outputs)), member.predict(rows)] = 1
    return outputs
