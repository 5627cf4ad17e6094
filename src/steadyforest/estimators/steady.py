"""The steady forests."""

import inspect
from typing import Any

from steadyforest.estimators.base import Classifier, Regressor
from steadyforest.estimators.ensemble import Ensemble
from steadyforest.estimators.parameters import Class, documented
from steadyforest.evaluation.access import fitted_forest
from steadyforest.growing.stopping import MOST_TREES
from steadyforest.learners.steady import (
    TOLERANCE,
    SteadyLearner,
)

_SHARED = """

Each tree is grown on a subsample. Its leaves are then refitted on all rows, shrunk toward the nodes
above them and recalibrated. The order of rows, and of named columns, changes nothing.

Parameters
----------
n_estimators : int, 'auto' or 'settled', default='auto'
    The number of trees. 'auto' grows until the tolerance holds, and 'settled' until more trees
    could lower the out-of-bag loss by no more than 0.5%. Both warn if they stop short.
tolerance : float, default=0.01
    For classes, the share of new rows on which two seeds may disagree. For regression, the seed
    SE of a prediction as a share of the target's SD.
max_estimators : int, default=2000
    The most trees that 'auto' and 'settled' grow. They also stop at a model of 1 GB.
max_time : float, default=None
    The seconds after which they stop. If they do, the result depends on the machine.
strength : float or 'auto', default='auto'
    A split in a node of this many rows counts half. 'auto' takes the most that costs next to
    nothing out of bag.
max_samples : int or float, default=0.7 for classes, 0.8 for regression
    The rows that each tree is grown on, drawn without replacement, as a number or a share."""


def _described(estimator: Class) -> Class:
    estimator.__doc__ = inspect.cleandoc(estimator.__doc__ or "") + _SHARED
    return documented(estimator)


class SteadyForest(Ensemble):
    _method = SteadyLearner

    @property
    def strength_(self) -> float:
        """The strength of the shrinkage, as chosen or given."""
        smoothing = fitted_forest(self).model.smoothing
        return float(smoothing.strength) if smoothing else 0.0


@_described
class SteadyForestClassifier(Classifier, SteadyForest):
    """A forest for classes whose labels hardly depend on the seed."""

    def __init__(
        self,
        n_estimators: int | str = "auto",
        *,
        tolerance: float = TOLERANCE,
        max_estimators: int = MOST_TREES,
        max_time: float | None = None,
        strength: float | str = "auto",
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: int | float = 2,
        min_samples_leaf: int | float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: int | float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        max_samples: int | float | None = 0.7,
        max_bins: int | None = 256,
        class_weight: Any = None,
        threshold: float | None = None,
        pos_label: Any = None,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
    ) -> None:
        self._keep(locals())


@_described
class SteadyForestRegressor(Regressor, SteadyForest):
    """A forest for numbers whose predictions hardly depend on the seed."""

    def __init__(
        self,
        n_estimators: int | str = "auto",
        *,
        tolerance: float = TOLERANCE,
        max_estimators: int = MOST_TREES,
        max_time: float | None = None,
        strength: float | str = "auto",
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: int | float = 2,
        min_samples_leaf: int | float = 3,
        min_weight_fraction_leaf: float = 0.0,
        max_features: int | float | str | None = 0.5,
        max_leaf_nodes: int | None = None,
        max_samples: int | float | None = 0.8,
        max_bins: int | None = 256,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
    ) -> None:
        self._keep(locals())
