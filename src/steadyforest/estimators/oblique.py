"""The oblique forests."""

from collections.abc import Mapping
from typing import Any

from steadyforest.estimators.base import Classifier, Regressor
from steadyforest.estimators.parameters import documented_with
from steadyforest.estimators.steady import DESCRIPTION, SteadyForest
from steadyforest.growing.stopping import MOST_TREES
from steadyforest.learners.steady import ObliqueLearner
from steadyforest.learners.steady_defaults import BAG_SHARE, TOLERANCE


@documented_with(DESCRIPTION)
class ObliqueForestClassifier(Classifier, SteadyForest):
    """The most accurate forest for classes: a steady one that also splits on sums of columns.

    It has no TreeSHAP values, `to_sklearn` or `monotonic_cst`, which need splits on one column.
    """

    _method = ObliqueLearner

    def __init__(
        self,
        n_estimators: int | str = "auto",
        *,
        tolerance: float | str = TOLERANCE,
        max_estimators: int = MOST_TREES,
        max_time: float | None = None,
        mixture: Mapping[str, float] | str = "auto",
        strength: float | str = "auto",
        sharpness: float | str = "auto",
        calibrate: bool = True,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: int | float = 2,
        min_samples_leaf: int | float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: int | float | str | None = "auto",
        max_leaf_nodes: int | None = None,
        max_samples: int | float | None = BAG_SHARE,
        max_bins: int | None = 256,
        monotonic_cst: Any = None,
        class_weight: Any = None,
        threshold: float | None = None,
        pos_label: Any = None,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        categorical_features: Any = None,
        keep_features: Any = None,
    ) -> None:
        self._keep(locals())


@documented_with(DESCRIPTION)
class ObliqueForestRegressor(Regressor, SteadyForest):
    """The most accurate forest for numbers: a steady one that also splits on sums of columns.

    It has no TreeSHAP values, `to_sklearn` or `monotonic_cst`, which need splits on one column.
    """

    _method = ObliqueLearner

    def __init__(
        self,
        n_estimators: int | str = "auto",
        *,
        tolerance: float | str = "auto",
        max_estimators: int = MOST_TREES,
        max_time: float | None = None,
        mixture: Mapping[str, float] | str = "auto",
        strength: float | str = "auto",
        sharpness: float | str = "auto",
        calibrate: bool = True,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: int | float = 2,
        min_samples_leaf: int | float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: int | float | str | None = "auto",
        max_leaf_nodes: int | None = None,
        max_samples: int | float | None = BAG_SHARE,
        max_bins: int | None = 256,
        monotonic_cst: Any = None,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        categorical_features: Any = None,
        keep_features: Any = None,
    ) -> None:
        self._keep(locals())
