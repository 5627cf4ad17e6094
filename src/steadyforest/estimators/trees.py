"""Single decision trees."""

from typing import Any

from sklearn.base import clone
from sklearn.utils import Bunch

from steadyforest.estimators.base import Classifier, Regressor, Supervised
from steadyforest.estimators.parameters import documented
from steadyforest.evaluation.access import fit_of, fitted_forest
from steadyforest.forest.structure import Tree, paths_to
from steadyforest.kernels.arrays import Ints
from steadyforest.learners.tree import TreeLearner


class _DecisionTree(Supervised):
    _method = TreeLearner

    def apply(self, X: Any) -> Ints:
        """Return the number of each row's leaf."""
        fitted = fitted_forest(self)
        return fitted.leaves(fitted.conform(X))[:, 0]

    def decision_path(self, X: Any) -> Any:
        """Return a sparse matrix of rows by nodes that marks the nodes each row passes."""
        return paths_to(fit_of(self).model.forest, self.apply(X)[:, None])

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """Return the `ccp_alphas` at which the tree shrinks, and the `impurities` that remain."""
        whole_tree = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight)
        alphas, impurities = whole_tree.tree_.pruning_path()
        return Bunch(ccp_alphas=alphas, impurities=impurities)

    def get_depth(self) -> int:
        """Return the greatest number of splits between the root and a leaf."""
        return self.tree_.max_depth

    def get_n_leaves(self) -> int:
        """Return the number of leaves."""
        return self.tree_.n_leaves

    @property
    def tree_(self) -> Tree:
        """The nodes as arrays, under scikit-learn's names."""
        return fit_of(self).structure


@documented
class DecisionTreeClassifier(Classifier, _DecisionTree):
    """A classification tree."""

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: int | float = 2,
        min_samples_leaf: int | float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: int | float | str | None = None,
        random_state: Any = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        class_weight: Any = None,
        threshold: float | None = None,
        pos_label: Any = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        confidence_factor: float | None = None,
        max_bins: int | None = None,
    ) -> None:
        self._keep(locals())


@documented
class DecisionTreeRegressor(Regressor, _DecisionTree):
    """A regression tree."""

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: int | float = 2,
        min_samples_leaf: int | float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: int | float | str | None = None,
        random_state: Any = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        max_bins: int | None = None,
    ) -> None:
        self._keep(locals())
