"""The steady and the oblique forests."""

from collections.abc import Mapping
from typing import Any, Self

from steadyforest.data.dataset import encode_weights
from steadyforest.data.exposure import check_exposure, per_unit
from steadyforest.estimators.base import Classifier, Regressor, fitted_setting
from steadyforest.estimators.ensemble import Ensemble
from steadyforest.estimators.parameters import documented_with
from steadyforest.kernels.arrays import Floats
from steadyforest.model.fitted import fitted_forest, get_fitted
from steadyforest.tasks.amounts import USUAL_POWER, Amounts
from steadyforest.tasks.regression import Regression
from steadyforest.training.steady import BAG_SHARE, TOLERANCE, ObliqueMethod, SteadyMethod
from steadyforest.training.stopping import MOST_TREES

DESCRIPTION = """

The forest is a mixture of kinds of tree, each grown on a subsample. Leaves are then refitted on all
rows, shrunk toward the nodes above them and sharpened. How much of each is chosen out of bag. The
order of rows, and the names and order of columns, change nothing.
"""
PARAMETERS = """
Parameters
----------
n_estimators : int, 'auto' or 'settled', default='auto'
    The number of trees. 'auto' grows until the tolerance holds, and 'settled' until more trees
    could lower the out-of-bag loss by no more than 0.5%. Both warn if they stop short.
tolerance : float or 'auto', default=0.01 for classes and 'auto' for regression
    For classes, the share of new rows on which two seeds may disagree. For regression, the seed
    SE of a prediction as a share of the target's SD. 'auto' is 0.01, but in regression it also
    accepts a seed SE of a tenth of the model's own out-of-bag RMSE.
max_estimators : int, default=2000
    The most trees that 'auto' and 'settled' grow. They also stop at a model of 1 GB.
max_time : float, default=None
    The seconds after which they stop. If they do, the result depends on the machine.
mixture : dict or 'auto', default='auto'
    The weight of each kind of tree, as in `mixture_`. A kind that is left out has none.
strength : float or 'auto', default='auto'
    A split in a node of this many rows counts half.
sharpness : float or 'auto', default='auto'
    From 0 to 3. After shrinking, a leaf's class shares are raised to the power 1 + this, and its
    values are stretched from the mean by that factor. With `calibrate`, 'auto' is 0.
calibrate : bool or 'auto', default='auto' for steady forests, True for oblique ones
    Whether to pass the mean of the trees through a monotone map that is fitted out of bag. 'auto'
    does so for classes, unless they have a `class_weight`, and for numbers if rows have weights.
max_features : int, float, str or None, default='auto'
    The columns tried at each node: a number, a share, 'sqrt', 'log2', 'log2+1' or None for all.
    With 'auto' each kind of tree has its own. One that is constant in the node is replaced.
max_samples : int or float, default=0.8
    The rows that each tree is grown on, drawn without replacement, as a number or a share."""


class SteadyForest(Ensemble):
    _method = SteadyMethod

    @property
    def mixture_(self) -> dict[str, float]:
        """The weight of each kind of tree, as chosen or given."""
        mixture = fitted_forest(self).model.mixture
        if mixture is None:
            raise AttributeError(
                "There is no mixture_: the model is from version 0.1, or was fitted in parts."
            )
        return dict(mixture)

    @property
    def sharpness_(self) -> float:
        """The sharpness of the leaves, as chosen or given."""
        smoothing = fitted_forest(self).model.smoothing
        return float(smoothing.sharpness) if smoothing else 0.0

    @property
    def strength_(self) -> float:
        """The strength of the shrinkage, as chosen or given."""
        smoothing = fitted_forest(self).model.smoothing
        return float(smoothing.strength) if smoothing else 0.0


class SteadyRegressor(Regressor, SteadyForest):
    """What the steady, oblique and boosted regressors share: exposure, deviances and intervals."""

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, exposure: Any = None
    ) -> Self:
        """Learn from rows X and their targets y.

        Parameters
        ----------
        X, y, sample_weight, groups
            As in `RandomForestRegressor.fit`.
        exposure : array_like of shape (n_rows,), optional
            How much each total in y was exposed, such as the years that a policy ran. `predict`
            then gives the expected y for one unit of exposure. A row may have an exposure of 0 only
            if its y is 0, and then it is ignored.
        """
        return self._learn(X, y, sample_weight, groups, exposure)

    def score(self, X: Any, y: Any, sample_weight: Any = None, exposure: Any = None) -> float:
        """Return the R² of the predictions.

        A model that was fitted with exposure needs that of these rows too. It is then scored for
        one unit, and each row counts by its exposure.
        """
        check_exposure(fitted_forest(self).target, exposure, sample_weight)
        if exposure is not None:
            totals = Regression.encode(y, len(y))[1]
            rates, sample_weight, _ = per_unit(
                totals, encode_weights(sample_weight, len(y)), exposure
            )
            y = rates.T
        return float(super().score(X, y, sample_weight))

    def predict_interval(self, X: Any, coverage: float = 0.9, *, exposure: Any = None) -> Floats:
        """Return rows by two: the ends of intervals that hold this share of new targets.

        They are wider where the model errs more. If neighbours in time share their errors, rows
        after the last training date get the wider intervals that later rows needed.

        Parameters
        ----------
        X : table
        coverage : float, default=0.9
        exposure : float or array_like of shape (n_rows,), optional
            For a model that was fitted with exposure. The intervals are for the total over so much
            of it, and by default over one unit.
        """
        fitted = get_fitted(self)
        return fitted.intervals(fitted.validate_and_check_drift(X), coverage, exposure=exposure)

    @property
    def criterion_(self) -> str:
        """The loss, as chosen or given."""
        target = fitted_forest(self).target
        if isinstance(target, Amounts):
            return target.criterion
        return str(fitted_setting(self, "criterion"))


@documented_with(DESCRIPTION + PARAMETERS)
class SteadyForestClassifier(Classifier, SteadyForest):
    """A forest for classes whose labels hardly depend on the seed."""

    def __init__(
        self,
        n_estimators: int | str = "auto",
        *,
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


@documented_with(DESCRIPTION + PARAMETERS)
class SteadyForestRegressor(SteadyRegressor):
    """A forest for numbers whose predictions hardly depend on the seed."""

    def __init__(
        self,
        n_estimators: int | str = "auto",
        *,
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


@documented_with(DESCRIPTION + PARAMETERS)
class ObliqueForestClassifier(Classifier, SteadyForest):
    """The most accurate forest for classes: a steady one that also splits on sums of columns.

    It has no TreeSHAP values, `to_sklearn` or `monotonic_cst`, which need splits on one column.
    """

    _method = ObliqueMethod

    def __init__(
        self,
        n_estimators: int | str = "auto",
        *,
        tolerance: float | str = TOLERANCE,
        max_estimators: int = MOST_TREES,
        max_time: float | None = None,
        mixture: Mapping[str, float] | str = "auto",
        strength: float | str = "auto",
        sharpness: float | str = "auto",
        calibrate: bool = True,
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


@documented_with(DESCRIPTION + PARAMETERS)
class ObliqueForestRegressor(SteadyRegressor):
    """The most accurate forest for numbers: a steady one that also splits on sums of columns.

    It has no TreeSHAP values, `to_sklearn` or `monotonic_cst`, which need splits on one column.
    """

    _method = ObliqueMethod

    def __init__(
        self,
        n_estimators: int | str = "auto",
        *,
        tolerance: float | str = "auto",
        max_estimators: int = MOST_TREES,
        max_time: float | None = None,
        mixture: Mapping[str, float] | str = "auto",
        strength: float | str = "auto",
        sharpness: float | str = "auto",
        calibrate: bool = True,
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
