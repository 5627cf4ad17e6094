"""A data set with the folds that every run of an audit shares."""

import warnings
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn import model_selection
from sklearn.utils import _safe_indexing, indexable

from steadyforest.data.examples import read_examples
from steadyforest.data.targets import Classes, Values
from steadyforest.learners.grouping import with_groups
from steadyforest.learners.survival_target import Survival, holds_outcomes

Rows = NDArray[np.intp]
Places = dict[Any, int]  # each label's place in sorted order


class Fold(NamedTuple):
    X_train: Any
    y_train: Any
    X_test: Any
    y_test: Any
    groups: Any = None  # of the training rows


class AuditData(NamedTuple):
    name: str
    X: Any
    y: Any
    splits: list[tuple[Rows, Rows]]
    classes: Places | None  # None when predictions are numbers
    groups: Rows | None = None

    def fold(self, index: int) -> Fold:
        split, parts = self.splits[index], (self.X, self.y)
        fold = Fold(*(_safe_indexing(part, rows) for rows in split for part in parts))
        return fold if self.groups is None else fold._replace(groups=self.groups[split[0]])


def split(name: str, X: Any, y: Any, groups: Any, cv: Any, classify: bool) -> AuditData:
    """Draw the folds once, so that even a splitter without a seed gives fixed ones."""
    searches, groups = (
        groups is None or groups is True,
        None if isinstance(groups, bool) else groups,
    )
    X, y, groups = indexable(X, y, groups)
    target = np.asarray(y)
    if target.dtype.names is None and (n_missing := pd.isna(target).sum()):
        raise ValueError(f"The target is missing in {n_missing} rows. Drop those rows first.")
    if searches:
        groups = _found_groups(X, y, classify)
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
        groups = pd.factorize(np.asarray(groups))[0]
        _check_groups_whole(splits, groups)
    return AuditData(name, X, y, splits, classes, groups)


def _found_groups(X: Any, y: Any, classify: bool) -> Rows | None:
    kind = Classes if classify else Survival if holds_outcomes(y) else Values
    try:
        examples = read_examples(X, y, kind=kind, keep=None)
    except (TypeError, ValueError):  # Other estimators take input that is no table, such as texts.
        return None
    return with_groups(examples, X, None, None).groups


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
            "Give cv a number of folds or a splitter that takes groups, such as GroupKFold. "
            "If the rows are independent, pass groups=False."
        )
