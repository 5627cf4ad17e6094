"""Fitting one kind of forest to the same rows under other settings."""

import copy
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from steadyforest._utils.parallel import count_threads
from steadyforest.data.dataset import Dataset
from steadyforest.model.bags import resolve_seed
from steadyforest.model.fitted import FittedForest
from steadyforest.training.boosting import BoostedMethod
from steadyforest.training.method import BinnedDataset, Method
from steadyforest.training.settings import count_candidates
from steadyforest.training.steady import SteadyMethod


@dataclass(frozen=True)
class Refits:
    method: Method
    dataset: Dataset
    seed: int
    n_threads: int

    @classmethod
    def of(
        cls, estimator: Any, X: Any, y: Any, sample_weight: Any = None, groups: Any = None
    ) -> Self:
        from steadyforest.estimators.bagging import BaggingClassifier, BaggingRegressor
        from steadyforest.estimators.base import recipe_of
        from steadyforest.estimators.ensemble import Ensemble

        bagging = isinstance(estimator, BaggingClassifier | BaggingRegressor)
        if bagging or not isinstance(estimator, Ensemble):
            raise ValueError(
                f"This takes a steadyforest random or steady forest, not a "
                f"{type(estimator).__name__}. Bagging is among the results, as the forest that "
                "tries all columns."
            )
        method, kind = recipe_of(estimator)
        if isinstance(method, BoostedMethod):
            raise ValueError(
                "A boosted forest chooses its own settings, and its trees are not independent. "
                "Give a steady forest (--method steady)."
            )
        settings = method.settings
        dataset = method.read(X, y, sample_weight, True if groups is None else groups, kind)
        if dataset.weights is not None and not dataset.weights.all():
            dataset = dataset.take(np.flatnonzero(dataset.weights))
        target = dataset.target.deciding(settings.threshold, settings.pos_label)
        seed = resolve_seed(copy.deepcopy(estimator.random_state))
        return cls(
            replace(method, verbose=False),
            replace(dataset, target=target),
            seed,
            count_threads(vars(estimator)["n_jobs"]),
        )

    def fit(self, seed: int, n_trees: int, **settings: Any) -> FittedForest:
        changed = replace(self.method.settings, **settings)
        method = replace(self.method, settings=changed, size=n_trees)
        return method.fit(self._binned, seed, self.n_threads)

    def candidate_counts(self, max_features: Iterable[Any] | None) -> list[int]:
        """Turn values of `max_features` into numbers of columns, or choose some up to all."""
        p = self.dataset.schema.width
        if max_features is None:
            root = math.sqrt(p)
            spread = [root / 3, root, math.sqrt(root * p), p]
            own = self.method.settings.max_features
            max_features = ["sqrt" if own == "auto" else own, *(max(1, int(m)) for m in spread)]
        return sorted({count_candidates(m, p) for m in values_to_try("max_features", max_features)})

    def candidates_to_tune(self, max_features: Iterable[Any] | None) -> list[int | str]:
        """Return those numbers, after the "auto" of a steady forest, which no one number equals."""
        if not isinstance(self.method, SteadyMethod):
            return [*self.candidate_counts(max_features)]
        if max_features is None:
            return ["auto", *self.candidate_counts(None)]
        given = values_to_try("max_features", max_features)
        others = [m for m in given if m != "auto"]
        counts = self.candidate_counts(others) if others else []
        return ["auto", *counts] if "auto" in given else [*counts]

    @cached_property
    def _binned(self) -> BinnedDataset:
        return self.method.prepare(self.dataset, self.n_threads)


def values_to_try(name: str, values: Any) -> list[Any]:
    """Read one value or several."""
    found = [values] if np.isscalar(values) else list(values)
    if not found:
        raise ValueError(f"{name} must list at least one value to try.")
    return found
