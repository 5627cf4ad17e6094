"""Extremely randomised trees (Geurts, Ernst and Wehenkel, 2006): each candidate gets one cut."""

from typing import Any

from steadyforest.estimators.base import Classifier, Recipe, Regressor
from steadyforest.estimators.ensemble import RandomisedTrees
from steadyforest.estimators.parameters import documented


class _ExtraTrees(RandomisedTrees):
    def _recipe(self) -> Recipe:
        return Recipe(self._method.of(vars(self) | {"splitter": "random"}), self._kind)


@documented
class ExtraTreesClassifier(Classifier, _ExtraTrees):
    """Extremely randomised trees for classes, with scikit-learn's defaults."""

    def __init__(
        self,
        n_estimators: int | str = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: int | float = 2,
        min_samples_leaf: int | float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: int | float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = False,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: int | float | None = None,
        monotonic_cst: Any = None,
        max_bins: int | None = 256,
        class_weight: Any = None,
        voting: str = "soft",
        threshold: float | None = None,
        pos_label: Any = None,
        categorical_features: Any = None,
        keep_features: Any = None,
    ) -> None:
        self._keep(locals())


@documented
class ExtraTreesRegressor(Regressor, _ExtraTrees):
    """Extremely randomised trees for numbers, with scikit-learn's defaults."""

    def __init__(
        self,
        n_estimators: int | str = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: int | float = 2,
        min_samples_leaf: int | float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: int | float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = False,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: int | float | None = None,
        monotonic_cst: Any = None,
        max_bins: int | None = 256,
        categorical_features: Any = None,
        keep_features: Any = None,
    ) -> None:
        self._keep(locals())
