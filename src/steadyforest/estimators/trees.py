"""Single decision trees."""

from typing import Any, ClassVar

from sklearn.base import clone
from sklearn.utils import Bunch
from sklearn.utils.metadata_routing import UNUSED

from steadyforest.estimators.base import Classifier, Regressor, fitted_setting
from steadyforest.estimators.interop import (
    ScikitLearnLookalike,
    reader,
    tree_to_draw,
    trees_for_shap,
)
from steadyforest.estimators.parameters import documented
from steadyforest.kernels.arrays import Ints
from steadyforest.model.fitted import fitted_forest, get_fitted
from steadyforest.model.structure import Tree, paths_to
from steadyforest.training.classical import TreeMethod
from steadyforest.training.settings import count_candidates


class _DecisionTree(ScikitLearnLookalike):
    """Input is always checked. `check_input` is taken so that scikit-learn's callers work."""

    _method, _lookalike = TreeMethod, ("tree", "DecisionTree")
    __metadata_request__predict: ClassVar = {"check_input": UNUSED}

    def predict(self, X: Any, check_input: bool = True) -> Any:
        """Return each row's class, the likeliest unless there is a threshold, or its value."""
        return super().predict(X)

    def apply(self, X: Any, check_input: bool = True) -> Ints:
        """Return the number of each row's leaf."""
        fitted = fitted_forest(self)
        return fitted.leaves(fitted.validate_input(X))[:, 0]

    def decision_path(self, X: Any, check_input: bool = True) -> Any:
        """Return a sparse matrix of rows by nodes that marks the nodes each row passes."""
        return paths_to(get_fitted(self).model.forest, self.apply(X)[:, None])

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
    def max_features_(self) -> int:
        """The number of columns tried at each node."""
        return count_candidates(fitted_setting(self, "max_features"), self.n_features_in_)

    @property
    def tree_(self) -> Tree:
        """The nodes as arrays, under scikit-learn's names."""
        if library := reader():
            return trees_for_shap(self)[0].tree_ if library == "shap" else tree_to_draw(self)
        return get_fitted(self).structure


@documented
class DecisionTreeClassifier(Classifier, _DecisionTree):
    """A classification tree."""

    __metadata_request__predict_proba: ClassVar = {"check_input": UNUSED}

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
        categorical_features: Any = None,
        keep_features: Any = None,
    ) -> None:
        self._keep(locals())

    def predict_proba(self, X: Any, check_input: bool = True) -> Any:
        """Return each row's probabilities in the order of `classes_`; for many outputs, a list."""
        return super().predict_proba(X)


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
        categorical_features: Any = None,
        keep_features: Any = None,
    ) -> None:
        self._keep(locals())
