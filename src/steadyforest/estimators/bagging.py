"""Bagged trees: forests whose nodes try every column."""

from typing import Any

import numpy as np

from steadyforest._utils.checks import changed_parameters, one_of
from steadyforest.estimators.base import Classifier, Recipe, Regressor
from steadyforest.estimators.ensemble import Ensemble
from steadyforest.estimators.parameters import documented


class _Bagging(Ensemble):
    estimator: Any
    max_features: int | float
    bootstrap_features: bool

    def _recipe(self) -> Recipe:
        one_of("bootstrap_features", self.bootstrap_features, [False])
        parameters = vars(self) | {"max_features": None, "max_tree_features": self.max_features}
        parameters |= {} if self.estimator is None else self._tree_parameters()
        return Recipe(self._method.of(parameters), self._kind)

    def _tree_parameters(self) -> dict[str, Any]:
        """Return what was set on `estimator`, unless it contradicts what was set here."""
        wanted = (
            "DecisionTreeClassifier" if isinstance(self, Classifier) else "DecisionTreeRegressor"
        )
        if type(self.estimator).__name__ != wanted:
            raise ValueError(
                f"estimator must be None or a {wanted}, not {self.estimator!r}. To bag other "
                "models, use scikit-learn's bagging, which sf.seed_noise takes."
            )
        given, own = changed_parameters(self.estimator), changed_parameters(self)
        for name in given.keys() & own.keys() - {"max_features"}:
            if not np.array_equal(given[name], own[name]):
                raise ValueError(f"{name} is set both here and on estimator. Set it once.")
        return given


@documented
class BaggingClassifier(Classifier, _Bagging):
    """Bagged classification trees.

    Parameters
    ----------
    estimator : decision tree, default=None
        A tree of ours or of scikit-learn's, whose parameters each tree takes. The same parameters
        can be set here instead.
    max_features : int or float, default=1.0
        The columns drawn once for each tree, as a number or a share.
    bootstrap_features : bool, default=False
        Only False.
    """

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int | str = 10,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: int | float = 2,
        min_samples_leaf: int | float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: int | float = 1.0,
        bootstrap_features: bool = False,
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
        confidence_factor: float | None = None,
        threshold: float | None = None,
        pos_label: Any = None,
        categorical_features: Any = None,
        keep_features: Any = None,
    ) -> None:
        self._keep(locals())


@documented
class BaggingRegressor(Regressor, _Bagging):
    """Bagged regression trees.

    Parameters
    ----------
    estimator : decision tree, default=None
        A tree of ours or of scikit-learn's, whose parameters each tree takes. The same parameters
        can be set here instead.
    max_features : int or float, default=1.0
        The columns drawn once for each tree, as a number or a share.
    bootstrap_features : bool, default=False
        Only False.
    """

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int | str = 10,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: int | float = 2,
        min_samples_leaf: int | float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: int | float = 1.0,
        bootstrap_features: bool = False,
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
