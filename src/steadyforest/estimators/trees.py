"""Single decision trees."""

from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import Bunch

from steadyforest.data.examples import Examples
from steadyforest.estimators.base import Classifier, Regressor, TreeModel
from steadyforest.estimators.parameters import documented
from steadyforest.forest.anatomy import Tree, paths_to
from steadyforest.forest.bags import Bags
from steadyforest.forest.model import Model, grow_model
from steadyforest.forest.settings import make_grower, one_of
from steadyforest.forest.streams import resolve_seed, tree_streams
from steadyforest.forest.traversal import leaves_of
from steadyforest.kernels.arrays import Ints
from steadyforest.kernels.binning import Table

_NOT_SAVED = ("_tree", "_grown_from")


class _DecisionTree(TreeModel):
    splitter: str
    random_state: Any
    _grown_from: tuple[Examples, Bags, int]  # Set on a forest's trees, with the tree's number.

    def apply(self, X: Any) -> Ints:
        """Return the number of each row's leaf."""
        return self._leaves(X)[:, 0]

    def decision_path(self, X: Any) -> Any:
        """Return a sparse matrix of rows by nodes that marks the nodes each row passes."""
        return paths_to(self._fitted.forest, self._leaves(X))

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
        if "_tree" not in vars(self):
            model, count_rows = self._fitted, None
            if "_leaf_rows" in vars(self):
                count_rows = self._leaf_rows.copy
            elif "_grown_from" in vars(self):
                count_rows = partial(_count_leaf_rows, model, *self._grown_from)
            self._tree = Tree(model.forest, model.target, count_rows)
        return self._tree

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in super().__getstate__().items() if k not in _NOT_SAVED}

    def _fit_examples(self, examples: Examples, table: Table | None = None) -> Self:
        one_of("splitter", self.splitter, ["best"])
        seed = resolve_seed(self.random_state)
        grower = make_grower(examples, self._settings(), table=table)
        self._model = grow_model(examples, grower, tree_streams(seed, 0, 1), seed)
        self._leaf_rows = _count_leaf_rows(self._model, examples, self._model.bags, 0)
        for name in _NOT_SAVED:
            self.__dict__.pop(name, None)
        return self


def _count_leaf_rows(model: Model, examples: Examples, bags: Any, tree: int) -> Ints:
    leaves = leaves_of(model.forest, examples.matrix, model.schema)[0, bags.counts(tree) > 0]
    return np.bincount(leaves, minlength=len(model.forest.nodes))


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
