"""The boosted forest."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from steadyforest.estimators.base import Classifier
from steadyforest.estimators.parameters import documented_with
from steadyforest.estimators.steady import PARAMETERS, SteadyForest, SteadyRegressor
from steadyforest.model.fitted import fitted_forest
from steadyforest.tasks.amounts import USUAL_POWER
from steadyforest.training.boosting import BoostedMethod
from steadyforest.training.steady import BAG_SHARE, TOLERANCE
from steadyforest.training.stopping import MOST_TREES

DESCRIPTION = (
    """
Each member is a short chain of boosted trees on its own bag, with some plain steady trees. Members
are independent, so one fit gives out-of-bag scores and seed noise. The rate, the size and number of
the trees and the plain trees' share are chosen on held-out rows. Where boosting does not help, and
for several outputs, over 100 classes or a wide sparse table, the model is the steady forest.

The steady forest's parameters apply. `n_estimators` is another name for `n_members`, and a member
counts as five trees in `max_estimators`. `mixture` and `strength` are for the plain trees. While it
boosts, `sharpness` has no effect, and `calibrate='auto'` calibrates numbers too. Choosing
may take half of `max_time`, before that time begins for the members.
"""
    + PARAMETERS
    + """
n_members : int, 'auto' or 'settled', default='auto'
    The number of members. 'auto' grows at least 20, and goes on until the tolerance holds."""
)


class BoostedForest(SteadyForest):
    _method = BoostedMethod

    @property
    def n_members_(self) -> int:
        """The number of members. It is that of the trees if the model is the steady forest."""
        return self.n_estimators_

    @property
    def boosting_(self) -> dict[str, float] | None:
        """What was chosen for each member, or None if the model is the steady forest."""
        plan = fitted_forest(self).model.boosting
        return asdict(plan) if plan else None

    @property
    def strength_(self) -> float:
        """The strength of the plain trees' shrinkage, as chosen or given."""
        plan = fitted_forest(self).model.boosting
        return plan.strength if plan else super().strength_


@documented_with(DESCRIPTION)
class BoostedForestClassifier(Classifier, BoostedForest):
    """The recommended model for classes: as accurate as boosting, and it knows its seed noise."""

    def __init__(
        self,
        n_estimators: int | str = "auto",
        *,
        n_members: int | str = "auto",
        tolerance: float | str = TOLERANCE,
        max_estimators: int = MOST_TREES,
        max_time: float | None = None,
        mixture: Mapping[str, float] | str = "auto",
        strength: float | str = "auto",
        sharpness: float | str = "auto",
        calibrate: bool | str = "auto",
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
        derived_features: bool = True,
    ) -> None:
        self._keep(locals())


@documented_with(DESCRIPTION)
class BoostedForestRegressor(SteadyRegressor, BoostedForest):
    """The recommended model for numbers: as accurate as boosting, and it knows its seed noise."""

    def __init__(
        self,
        n_estimators: int | str = "auto",
        *,
        n_members: int | str = "auto",
        tolerance: float | str = "auto",
        max_estimators: int = MOST_TREES,
        max_time: float | None = None,
        mixture: Mapping[str, float] | str = "auto",
        strength: float | str = "auto",
        sharpness: float | str = "auto",
        calibrate: bool | str = "auto",
        criterion: str = "auto",
        tweedie_power: float = USUAL_POWER,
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
        derived_features: bool = True,
    ) -> None:
        self._keep(locals())
