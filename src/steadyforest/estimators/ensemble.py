"""What estimators of many trees share: their trees, bags and out-of-bag results."""

import copy
from dataclasses import asdict
from typing import Any

import numpy as np

from steadyforest._utils.checks import check_memory
from steadyforest.estimators.base import Classifier
from steadyforest.estimators.interop import ScikitLearnLookalike, reader, trees_for_shap
from steadyforest.estimators.trees import DecisionTreeClassifier, DecisionTreeRegressor
from steadyforest.kernels.arrays import Floats, Ints
from steadyforest.model.bags import seed_for
from steadyforest.model.fitted import OutOfBag, fitted_forest, set_fitted
from steadyforest.model.structure import paths_to
from steadyforest.training.classical import ClassicalMethod, FittedTree
from steadyforest.training.method import Method


class Ensemble(ScikitLearnLookalike):
    _lookalike = "ensemble", "RandomForest"
    _method: type[Method] = ClassicalMethod

    @property
    def n_estimators_(self) -> int:
        """The number of trees that were grown, or of a boosted forest's members."""
        return fitted_forest(self).model.n_members

    @property
    def converged_(self) -> bool:
        """Whether 'auto' or 'settled' reached its goal."""
        converged = fitted_forest(self).converged
        if converged is None:
            raise AttributeError("There is no converged_: the number of trees was given.")
        return converged

    @property
    def groups_(self) -> Ints | None:
        """Each training row's group, as given or found, or None if the rows are independent."""
        bags = fitted_forest(self).model.bags
        return None if bags is None or bags.units is None else bags.units.astype(np.int64)

    @property
    def update_(self) -> dict[str, Any]:
        """What `update` did and measured, if it made this model."""
        update = fitted_forest(self).update
        if update is None:
            raise AttributeError("There is no update_: the model was fitted, not updated.")
        return dict(update)

    @property
    def oob_score_(self) -> float:
        """The score of each row's prediction by the trees that did not see it."""
        return self._out_of_bag("oob_score_").score

    @property
    def oob_decision_function_(self) -> Floats:
        """Those predictions, as (n_rows, n_classes)."""
        return self._out_of_bag("oob_decision_function_", for_classes=True).predictions

    @property
    def oob_prediction_(self) -> Floats:
        """Those predictions, as values."""
        return self._out_of_bag("oob_prediction_", for_classes=False).predictions

    def apply(self, X: Any) -> Ints:
        """Return (n_rows, n_trees): the number of each row's leaf in each tree."""
        fitted = fitted_forest(self)
        return fitted.leaves(fitted.validate_input(X))

    def decision_path(self, X: Any) -> tuple[Any, Ints]:
        """Return a sparse matrix that marks the nodes each row passes, and each tree's root."""
        forest = fitted_forest(self).model.forest
        return paths_to(forest, self.apply(X)), forest.roots.copy()

    @property
    def estimator_(self) -> Any:
        """An unfitted decision tree with the parameters that the forest's trees share."""
        return self._template(fitted_forest(self).grown_with)

    @property
    def estimators_(self) -> tuple[Any, ...]:
        """The trees, as fitted decision trees. They are views: the model cannot be edited here."""
        if reader() == "shap":
            return trees_for_shap(self)
        fitted, cache = fitted_forest(self), self._fit.cache
        if fitted.model.boosting:
            raise AttributeError(
                "A boosted forest has no estimators_, since none of its trees predicts by itself."
            )
        if "trees" not in cache:
            template, views = self.estimator_, []
            for tree, seed in enumerate(self._seeds_of_trees()):
                views.append(set_fitted(copy.copy(template), FittedTree.within(fitted, tree)))
                views[-1].random_state = seed
            cache["trees"] = tuple(views)
        return cache["trees"]

    @property
    def estimators_samples_(self) -> list[Ints]:
        """The rows in each tree's bag, in ascending order and with repeats."""
        model = fitted_forest(self).model
        bags = model.bags or model.usable_bags()
        size = 4 * (bags.sampling.n_draws if bags.groups is None else bags.n_rows) * model.n_members
        check_memory(size, "estimators_samples_", "Use fewer trees")
        rows = np.arange(bags.n_rows, dtype=np.int32)
        return [np.repeat(rows, bags.counts(tree)) for tree in range(model.n_members)]

    def __len__(self) -> int:
        return self.n_estimators_

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def _template(self, overrides: dict[str, Any]) -> Any:
        kind = DecisionTreeClassifier if isinstance(self, Classifier) else DecisionTreeRegressor
        settings, known = asdict(self._recipe().method.settings) | overrides, vars(kind())
        return kind(**{name: value for name, value in settings.items() if name in known})

    def _seeds_of_trees(self) -> list[int | None]:
        """Return the seeds with which single trees would draw as these did, after their bags."""
        model = fitted_forest(self).model
        if model.bags is None or model.cohorts or not issubclass(self._method, ClassicalMethod):
            return [None] * model.n_trees
        return [seed_for(model.bags.stream_after(tree)) for tree in range(model.n_trees)]

    def _out_of_bag(self, name: str, for_classes: bool | None = None) -> OutOfBag:
        fitted = fitted_forest(self)
        if for_classes not in (None, fitted.target.has_classes):
            raise AttributeError(f"This {type(self).__name__} has no {name}.")
        if fitted.out_of_bag is None:
            raise AttributeError(f"There is no {name}. Fit with oob_score=True.")
        if for_classes is not None and fitted.out_of_bag.predictions is None:
            raise AttributeError(
                f"There is no {name}: the model was saved for sharing, or was fitted to a large "
                "Dask DataFrame, of which seed_noise(model).rows has a sample's predictions."
            )
        return fitted.out_of_bag


class RandomisedTrees(Ensemble):
    """Random forests and extra trees, which have an `estimator` though it is no parameter."""

    @property
    def estimator(self) -> Any:
        return self._template({})
