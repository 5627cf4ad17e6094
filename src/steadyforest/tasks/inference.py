"""Telling the task from a target, where no estimator says it."""

from typing import Any

import pandas as pd

from steadyforest._utils.checks import one_of
from steadyforest.data.matrix import as_array
from steadyforest.data.task import Task
from steadyforest.tasks.classification import Classification
from steadyforest.tasks.regression import Regression
from steadyforest.tasks.survival import Survival, holds_outcomes
from steadyforest.tasks.targets import are_class_codes

_KINDS = {kind.task: kind for kind in (Classification, Regression, Survival)}


def infer_task(y: Any, task: str | None = None) -> type[Task]:
    if task is not None:
        return _KINDS[one_of("task", task, _KINDS)]
    if holds_outcomes(y):
        return Survival
    if isinstance(getattr(y, "dtype", None), pd.CategoricalDtype):
        return Classification
    values = pd.Series(as_array(y).ravel()).dropna().infer_objects()
    if values.dtype.kind not in "iuf":
        return Classification
    return Classification if are_class_codes(values) else Regression
