"""Fitting one kind of forest to the same rows under other settings."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from steadyforest.data.examples import Examples
from steadyforest.forest.coding import code_table
from steadyforest.forest.model import Model
from steadyforest.forest.settings import make_grower
from steadyforest.forest.streams import resolve_seed
from steadyforest.kernels.binning import Table


@dataclass(frozen=True)
class Refits:
    estimator: Any  # an unfitted copy
    examples: Examples
    seed: int

    @classmethod
    def of(cls, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> Self:
        from sklearn.base import clone

        from steadyforest.estimators.bagging import BaggingClassifier, BaggingRegressor
        from steadyforest.estimators.ensemble import Ensemble

        bagging = isinstance(estimator, BaggingClassifier | BaggingRegressor)
        if bagging or not isinstance(estimator, Ensemble):
            raise ValueError(
                f"This takes a steadyforest random or steady forest, not a "
                f"{type(estimator).__name__}. Bagging is among the results, as the forest that "
                "tries all columns."
            )
        quiet = {"warm_start": False, "oob_score": False, "verbose": 0}
        copy = clone(estimator)
        copy.set_params(**{k: v for k, v in quiet.items() if k in copy.get_params()})
        return cls(copy, copy._read(X, y, sample_weight), resolve_seed(copy.random_state))

    def fit(self, seed: int, n_trees: int, **settings: Any) -> Model:
        from sklearn.base import clone

        copy = clone(self.estimator).set_params(random_state=seed, n_estimators=n_trees, **settings)
        model: Model = copy._fit_examples(self.examples, self._table)._fitted
        return model

    def candidate_counts(self, max_features: Iterable[Any] | None) -> list[int]:
        """Turn values of `max_features` into numbers of columns, or choose some up to all."""
        settings = self.estimator._settings()
        if max_features is None:
            p = self.examples.schema.n_columns
            root = math.sqrt(p)
            spread = [root / 3, root, math.sqrt(root * p), p]
            max_features = [settings.max_features, *(max(1, int(m)) for m in spread)]
        growers = (
            make_grower(self.examples, replace(settings, max_features=m), table=self._table)
            for m in listed("max_features", max_features)
        )
        return sorted({grower.limits.n_candidates for grower in growers})

    @cached_property
    def _table(self) -> Table:
        examples, estimator = self.examples, self.estimator
        max_bins = estimator._settings().max_bins
        return code_table(examples.matrix, examples.schema, max_bins, estimator._n_threads)


def listed(name: str, values: Any) -> list[Any]:
    """Read one value or several."""
    found = [values] if np.isscalar(values) else list(values)
    if not found:
        raise ValueError(f"{name} must list at least one value to try.")
    return found
