"""Telling the task from a target, where no estimator says it."""

from typing import Any

import pandas as pd

from steadyforest._checks import one_of
from steadyforest.data.matrix import as_array
from steadyforest.data.target_input import are_class_codes
from steadyforest.data.targets import Classes, Target, Values
from steadyforest.learners.classical import ClassicalLearner
from steadyforest.learners.survival import SurvivalLearner
from steadyforest.learners.survival_target import Survival, holds_outcomes

_KINDS = {kind.task: kind for kind in (Classes, Values, Survival)}
_LEARNERS = {Survival.task: SurvivalLearner}


def kind_of(y: Any, task: str | None = None) -> type[Target]:
    if task is not None:
        return _KINDS[one_of("task", task, _KINDS)]
    if holds_outcomes(y):
        return Survival
    if isinstance(getattr(y, "dtype", None), pd.CategoricalDtype):
        return Classes
    values = pd.Series(as_array(y).ravel()).dropna().infer_objects()
    if values.dtype.kind not in "iuf":
        return Classes
    return Classes if are_class_codes(values) else Values


def learner_for(target: Target) -> type[ClassicalLearner]:
    """Return the plain forest for a target."""
    return _LEARNERS.get(target.task, ClassicalLearner)
