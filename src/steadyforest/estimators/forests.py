"""Breiman's random forests, and extremely randomized trees."""

from typing import Any

from steadyforest.estimators.base import Classifier, Recipe, Regressor
from steadyforest.estimators.ensemble import RandomisedTrees
from steadyforest.estimators.parameters import documented


@documented
class RandomForestClassifier(Classifier, RandomisedTrees):
    """A random forest for classes: √p candidate columns and leaves of one row."""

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
        bootstrap: bool = True,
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
class RandomForestRegressor(Regressor, RandomisedTrees):
    """A random forest for numbers: p/3 candidate columns and no split of five rows or fewer.

    These are Breiman's defaults. scikit-learn's are `max_features=1.0, min_samples_leaf=1`.

    Parameters
    ----------
    min_samples_split : int, float or None, default=None
        The fewest distinct rows that a node needs to be split, or their share of all rows. None is
        6, or 2 if `min_samples_leaf` is given.
    min_samples_leaf : int, float or None, default=None
        The fewest distinct rows in a leaf, or their share of all rows. None is 1.
    """

    def __init__(
        self,
        n_estimators: int | str = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: int | float | None = None,
        min_samples_leaf: int | float | None = None,
        min_weight_fraction_leaf: float = 0.0,
        max_features: int | float | str | None = 1 / 3,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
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
