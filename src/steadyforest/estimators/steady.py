"""The steady forests."""

import inspect
from typing import Any

from steadyforest.data.examples import Examples
from steadyforest.estimators.base import Classifier, Regressor
from steadyforest.estimators.ensemble import Ensemble
from steadyforest.estimators.parameters import Class, documented
from steadyforest.forest.model import Model
from steadyforest.forest.settings import number
from steadyforest.forest.steady import FOR_CLASSES, FOR_VALUES, TOLERANCE, grow_steady, size_of
from steadyforest.forest.stopping import MOST_TREES, Goal
from steadyforest.forest.streams import resolve_seed
from steadyforest.kernels.binning import Table

_SHARED = """

Each tree is grown on a subsample. Its leaves are then refitted on all rows, shrunk toward the nodes
above them and recalibrated. The order of rows, and of named columns, changes nothing.

Parameters
----------
n_estimators : int, 'auto' or 'settled', default='auto'
    The number of trees. 'auto' grows until the tolerance holds, and 'settled' until more trees
    could lower the out-of-bag loss by no more than 0.5%. Both warn if they stop short.
tolerance : float, default=0.01
    For classes, the share of new rows on which two seeds may disagree. For regression, the seed
    SE of a prediction as a share of the target's SD.
max_estimators : int, default=2000
    The most trees that 'auto' and 'settled' grow. They also stop at a model of 1 GB.
max_time : float, default=None
    The seconds after which they stop. If they do, the result depends on the machine.
strength : float or 'auto', default='auto'
    A split in a node of this many rows counts half. 'auto' takes the most that costs next to
    nothing out of bag.
max_samples : int or float, default=0.7 for classes, 0.8 for regression
    The rows that each tree is grown on, drawn without replacement, as a number or a share."""


def _described(estimator: Class) -> Class:
    estimator.__doc__ = inspect.cleandoc(estimator.__doc__ or "") + _SHARED
    return documented(estimator)


class SteadyForest(Ensemble):
    tolerance: float
    max_estimators: int
    max_time: float | None
    strength: float | str

    @property
    def strength_(self) -> float:
        """The strength of the shrinkage, as chosen or given."""
        smoothing = self._fitted.smoothing
        return float(smoothing.strength) if smoothing else 0.0

    def _size(self) -> int | Goal:
        return size_of(self.n_estimators, self.tolerance, self.max_estimators, self.max_time)

    def _add_trees(
        self, examples: Examples, table: Table | None, size: int | Goal, kept: Model | None
    ) -> tuple[Model, bool]:
        settings, seed = self._settings(), resolve_seed(self.random_state)
        if isinstance(settings.class_weight, str) and settings.class_weight != "balanced":
            raise ValueError(
                f"class_weight must be None, 'balanced' or a dict, not {settings.class_weight!r}."
            )
        chosen = isinstance(self.strength, str) and self.strength == "auto"
        strength = None if chosen else number("strength, unless 'auto',", self.strength, 0, 1e6)
        verbose = bool(self.verbose)
        return grow_steady(examples, settings, size, seed, strength, self._n_threads, verbose, kept)


@_described
class SteadyForestClassifier(Classifier, SteadyForest):
    """A forest for classes whose labels hardly depend on the seed."""

    def __init__(
        self,
        n_estimators: int | str = "auto",
        *,
        tolerance: float = TOLERANCE,
        max_estimators: int = MOST_TREES,
        max_time: float | None = None,
        strength: float | str = "auto",
        criterion: str = FOR_CLASSES.criterion,
        max_depth: int | None = None,
        min_samples_split: int | float = 2,
        min_samples_leaf: int | float = FOR_CLASSES.min_samples_leaf,
        min_weight_fraction_leaf: float = 0.0,
        max_features: int | float | str | None = FOR_CLASSES.max_features,
        max_leaf_nodes: int | None = None,
        max_samples: int | float | None = FOR_CLASSES.max_samples,
        max_bins: int | None = 256,
        class_weight: Any = None,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
    ) -> None:
        self._keep(locals())


@_described
class SteadyForestRegressor(Regressor, SteadyForest):
    """A forest for numbers whose predictions hardly depend on the seed."""

    def __init__(
        self,
        n_estimators: int | str = "auto",
        *,
        tolerance: float = TOLERANCE,
        max_estimators: int = MOST_TREES,
        max_time: float | None = None,
        strength: float | str = "auto",
        criterion: str = FOR_VALUES.criterion,
        max_depth: int | None = None,
        min_samples_split: int | float = 2,
        min_samples_leaf: int | float = FOR_VALUES.min_samples_leaf,
        min_weight_fraction_leaf: float = 0.0,
        max_features: int | float | str | None = FOR_VALUES.max_features,
        max_leaf_nodes: int | None = None,
        max_samples: int | float | None = FOR_VALUES.max_samples,
        max_bins: int | None = 256,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
    ) -> None:
        self._keep(locals())
