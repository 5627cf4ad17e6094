"""A data set with the folds that every run of an audit shares."""

import warnings
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn import model_selection
from sklearn.utils import _safe_indexing, indexable

Rows = NDArray[np.intp]
Places = dict[Any, int]  # each label's place in sorted order


class Fold(NamedTuple):
    X_train: Any
    y_train: Any
    X_test: Any
    y_test: Any


class AuditData(NamedTuple):
    name: str
    X: Any
    y: Any
    splits: list[tuple[Rows, Rows]]
    classes: Places | None  # None when predictions are numbers

    def fold(self, index: int) -> Fold:
        parts = (self.X, self.y)
        return Fold(*(_safe_indexing(part, rows) for rows in self.splits[index] for part in parts))


def split(name: str, X: Any, y: Any, groups: Any, cv: Any, classify: bool) -> AuditData:
    """Draw the folds once, so that even a splitter without a seed gives fixed ones."""
    X, y, groups = indexable(X, y, groups)
    target = np.asarray(y)
    if target.dtype.names is None and (n_missing := pd.isna(target).sum()):
        raise ValueError(f"The target is missing in {n_missing} rows. Drop those rows first.")
    classes, strata = None, None
    if classify:
        codes, labels = pd.factorize(target.ravel(), sort=True)
        classes = {label: place for place, label in enumerate(labels.tolist())}
        strata = codes if len(codes) == len(target) else None
    if isinstance(cv, Integral):
        pairs = _default_folds(int(cv), len(target), strata, groups)
    else:
        pairs = model_selection.check_cv(cv).split(X, y, groups)
    positions = np.arange(len(target))
    splits = [(positions[train], positions[test]) for train, test in pairs]
    if not splits or not all(len(train) and len(test) for train, test in splits):
        raise ValueError("Every fold needs rows to train on and rows to test. Use fewer folds.")
    if groups is not None:
        _check_groups_whole(splits, pd.factorize(np.asarray(groups))[0])
    return AuditData(name, X, y, splits, classes)


def _default_folds(n_folds: int, n_rows: int, strata: Rows | None, groups: Any) -> Any:
    if groups is not None:
        groups = pd.factorize(np.asarray(groups), sort=True)[0]
        if (groups < 0).any():
            raise ValueError(f"The group is missing in {(groups < 0).sum()} rows. Fill it in.")
    most, unit = (n_rows, "rows") if groups is None else (groups.max() + 1, "groups")
    if not 2 <= n_folds <= most:
        raise ValueError(
            f"There must be from 2 folds to as many as {unit} ({most}), not {n_folds}."
        )
    if strata is not None and np.bincount(strata).max() >= n_folds:
        plain, grouped = model_selection.StratifiedKFold, model_selection.StratifiedGroupKFold
    else:
        plain, grouped = model_selection.KFold, model_selection.GroupKFold
    splitter = (plain if groups is None else grouped)(n_folds, shuffle=True, random_state=0)
    with warnings.catch_warnings():
        # A class with fewer rows than folds is simply absent from some test folds.
        warnings.filterwarnings("ignore", "The least populated class")
        return list(splitter.split(np.empty(n_rows), strata, groups))


def _check_groups_whole(splits: list[tuple[Rows, Rows]], groups: Rows) -> None:
    if any(np.isin(groups[test], groups[train]).any() for train, test in splits):
        raise ValueError(
            "These folds put rows of one group in both training and test. "
            "Give cv a number of folds or a splitter that takes groups, such as GroupKFold."
        )
