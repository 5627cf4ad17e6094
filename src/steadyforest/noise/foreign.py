"""Reading the votes of a fitted scikit-learn forest."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from steadyforest.data.targets import Classes, Target, Values
from steadyforest.kernels.voting import ABSENT, Votes


def target_of(forest: Any, function: str = "seed_noise") -> Target:
    from sklearn import ensemble
    from sklearn.utils.validation import check_is_fitted

    kinds = ("RandomForest", "ExtraTrees")
    known = [
        getattr(ensemble, kind + task) for kind in kinds for task in ("Classifier", "Regressor")
    ]
    if not issubclass(type(forest), tuple(known)):
        raise ValueError(
            f"{function} takes a steadyforest ensemble, or scikit-learn's random forest or extra "
            f"trees, not a {type(forest).__name__}. sf.audit measures any estimator, by refitting."
        )
    check_is_fitted(forest)
    classes = getattr(forest, "classes_", None)
    if classes is None:
        return Values(forest.n_outputs_)
    return Classes(forest.n_outputs_, tuple(classes) if forest.n_outputs_ > 1 else (classes,))


def checked_rows(forest: Any, X: Any) -> Any:
    from sklearn.utils.validation import validate_data

    how = {"dtype": np.float32, "accept_sparse": "csr", "ensure_all_finite": "allow-nan"}
    return validate_data(forest, X, reset=False, **how)


def votes_of(forest: Any, target: Target, rows: Any, out_of_bag: bool) -> Iterator[Votes]:
    """Yield one tree's votes at a time."""
    if out_of_bag and not (forest.bootstrap and forest._n_samples == rows.shape[0]):  # noqa: SLF001
        raise ValueError("Out-of-bag results need bootstrap=True, and the training rows as X.")
    sizes = np.diff(target.slot_bounds)
    bags = forest.estimators_samples_ if out_of_bag else []
    for number, tree in enumerate(forest.estimators_):
        picks = tree.apply(rows).astype(np.uint32)
        if out_of_bag:
            picks[bags[number]] = ABSENT
        values = np.hstack([tree.tree_.value[:, k, :size] for k, size in enumerate(sizes)])
        kept = values != 0 if target.classes else np.ones(values.shape, bool)
        yield Votes(
            np.array([0, len(values)]),
            picks[None],
            np.append(0, kept.sum(axis=1).cumsum()).astype(np.uint32),
            kept.nonzero()[1].astype(np.uint16),
            values[kept],
        )
