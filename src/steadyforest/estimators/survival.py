"""The random survival forest."""

from typing import Any, Literal, Self, overload

import numpy as np

from steadyforest.data.dataset import read_dataset
from steadyforest.data.matrix import Matrix
from steadyforest.estimators.ensemble import Ensemble
from steadyforest.estimators.parameters import documented
from steadyforest.kernels.arrays import Bytes, Floats
from steadyforest.model.evaluation import evaluation_of, training_evaluation
from steadyforest.model.fitted import fitted_forest, get_fitted
from steadyforest.model.hazards import HAZARD, SURVIVAL
from steadyforest.tasks.survival import Survival
from steadyforest.training.stopping import MOST_TREES
from steadyforest.training.survival import FittedSurvival, SurvivalMethod, read_times


class Curves(np.ndarray):
    """scikit-survival calls each row, as `curve(times)`. What is computed from it is plain."""

    x: Floats | None = None  # the times, under scikit-survival's name
    start = 1.0  # the value before the first of them

    @classmethod
    def of(cls, values: Floats, times: Floats, start: float) -> Self:
        curves = values.view(cls)
        curves.x, curves.start = times, start
        return curves

    @property
    def y(self) -> Floats:
        return self.view(np.ndarray)

    def __call__(self, times: Any) -> Any:
        if self.x is None:
            raise TypeError("These values are no longer whole curves. Predict them with `times`.")
        passed = np.searchsorted(self.x, times, side="right")
        return np.where(passed > 0, self.y[..., passed - 1], self.start)[()]

    def __getitem__(self, index: Any) -> Any:
        part = self.y[index]
        rows = self.ndim == 2 and not isinstance(index, tuple) and np.ndim(index) < 2
        return self.of(part, self.x, self.start) if rows and self.x is not None else part

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array.view(np.ndarray)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.of, (self.y, self.x, self.start)

    def __repr__(self) -> str:
        return repr(self.y)


@documented
class SurvivalForest(Ensemble):
    """A random forest for times until an event, some of them censored (Ishwaran et al., 2008).

    `y` is a structured array or a frame with the columns "event" and "time". The event is True or
    False or, for competing risks, 0 for a censored row and 1, 2, ... for the causes. A third
    column, "entry", gives the time from which each row was observed. Risks are shrunk and
    calibrated out of bag.

    Parameters
    ----------
    n_estimators : int or 'auto', default=100
        The number of trees. 'auto' grows until the tolerance holds, and warns if it stops short.
    tolerance : float, default=0.05
        For 'auto', the seed SE of a risk as a share of the SD of the rows' risks.
    max_estimators : int, default=2000
        The most trees that 'auto' grows.
    min_samples_leaf : int, float or 'auto', default='auto'
        The fewest distinct rows in a leaf, or their share of all rows. 'auto' takes the size with
        the least out-of-bag deviance.
    oob_score : bool or callable, default=False
        Whether to set `oob_score_`, the concordance of each row's risk by the trees that did not
        see it, and `oob_prediction_`, those risks. A function metric(y, risk) replaces it.

    Attributes
    ----------
    oob_prediction_ : ndarray of shape (n_rows,)
        With `oob_score`: each training row's risk by the trees that did not see it.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> import steadyforest as sf
    >>> X = pd.DataFrame({"age": np.linspace(40, 80, 200)})
    >>> time = np.random.RandomState(0).exponential(np.exp(6 - X["age"] / 15))
    >>> y = pd.DataFrame({"event": time < 20, "time": np.minimum(time, 20)})
    >>> model = sf.SurvivalForest(min_samples_leaf=20, random_state=0).fit(X, y)
    >>> young, old = model.predict_survival_function(pd.DataFrame({"age": [45, 75]}), times=[5])
    >>> print(young > old)
    [ True]
    """

    _kind, _method = Survival, SurvivalMethod

    def __init__(
        self,
        n_estimators: int | str = 100,
        *,
        tolerance: float = 0.05,
        max_estimators: int = MOST_TREES,
        max_depth: int | None = None,
        min_samples_split: int | float = 6,
        min_samples_leaf: int | float | str = "auto",
        max_features: int | float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        bootstrap: bool = True,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        max_samples: int | float | None = None,
        max_bins: int | None = 256,
        keep_features: Any = None,
    ) -> None:
        self._keep(locals())

    def predict(self, X: Any) -> Floats:
        """Return each row's relative risk of the first cause: about 1 for an average row."""
        return super().predict(X)

    @overload
    def predict_survival_function(
        self, X: Any, times: Any = None, *, return_seed_se: Literal[False] = False
    ) -> Floats: ...
    @overload
    def predict_survival_function(
        self, X: Any, times: Any = None, *, return_seed_se: Literal[True]
    ) -> tuple[Floats, Floats]: ...
    @overload
    def predict_survival_function(
        self, X: Any, times: Any = None, *, return_seed_se: bool
    ) -> Any: ...
    def predict_survival_function(
        self, X: Any, times: Any = None, *, return_seed_se: bool = False
    ) -> Any:
        """Return (n_rows, n_times): the probability of no event, of any cause, by each time.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n_rows, n_columns)
        times : float or list of float, default=`unique_times_`
            Any times, in any order. A warning tells of one past the follow-up. By default each
            row of the result can also be called with times, as scikit-survival does.
        return_seed_se : bool, default=False
            Whether to return a pair, with how much each value varies over seeds, as an SD.
        """
        return self._curves(X, times, SURVIVAL, return_seed_se)

    @overload
    def predict_cumulative_hazard_function(
        self, X: Any, times: Any = None, *, return_seed_se: Literal[False] = False
    ) -> Floats: ...
    @overload
    def predict_cumulative_hazard_function(
        self, X: Any, times: Any = None, *, return_seed_se: Literal[True]
    ) -> tuple[Floats, Floats]: ...
    @overload
    def predict_cumulative_hazard_function(
        self, X: Any, times: Any = None, *, return_seed_se: bool
    ) -> Any: ...
    def predict_cumulative_hazard_function(
        self, X: Any, times: Any = None, *, return_seed_se: bool = False
    ) -> Any:
        """Return (n_rows, n_times) of cumulative hazards. See `predict_survival_function`."""
        return self._curves(X, times, HAZARD, return_seed_se)

    def predict_cumulative_incidence(
        self, X: Any, times: Any = None, cause: Any = None, *, return_seed_se: bool = False
    ) -> Any:
        """Return (n_rows, n_times): the probability of an event of one cause by each time.

        The incidences of all causes and the survival function add up to 1.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n_rows, n_columns)
        times : float or list of float, default=`unique_times_`
        cause : optional
            One of `causes_`. By default the first.
        return_seed_se : bool, default=False
            Whether to return a pair, with how much each value varies over seeds, as an SD.
        """
        return self._curves(X, times, get_fitted(self).target.number_of(cause), return_seed_se)

    def oob_survival_function(self, times: Any = None, *, X: Any = None, y: Any = None) -> Floats:
        """Return training (n_rows, n_times): each one's curve by the trees that did not see it.

        A row that was in every bag has NaN.

        Parameters
        ----------
        times : float or list of float, default=`unique_times_`
        X, y : table and outcomes, optional
            The training rows, for a saved model, which does not hold them.
        """
        return self._out_of_bag_curves(X, y, times, SURVIVAL)

    def oob_cumulative_hazard_function(
        self, times: Any = None, *, X: Any = None, y: Any = None
    ) -> Floats:
        """Return training (n_rows, n_times) of cumulative hazards. See `oob_survival_function`."""
        return self._out_of_bag_curves(X, y, times, HAZARD)

    def integrated_brier_score(self, X: Any = None, y: Any = None, times: Any = None) -> float:
        """Return the mean squared error of the survival curves: 0 is perfect, 0.25 a coin.

        Unlike concordance it scores the probabilities, and not only their order. Censoring is
        estimated from the rows that are scored, and taken to be unrelated to their columns.

        Parameters
        ----------
        X, y : table and outcomes, optional
            The training rows, which are the default, are scored out of bag.
        times : float or list of float, optional
            The score is averaged over their span. By default that is the middle 80% of the rows'
            times. One time gives the Brier score at that time.
        """
        times = None if times is None else read_times(times)
        return float(get_fitted(self).brier_score(evaluation_of(self, X, y), times))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return Harrell's concordance: 1 if higher risks always fail first, 0.5 by chance."""
        fitted = fitted_forest(self)
        dataset = read_dataset(X, y, sample_weight, task_type=Survival, schema=fitted.schema)
        fitted.target.check_labels_of(dataset.target)
        risks = fitted.outputs(dataset.matrix)
        score = fitted.target.score(dataset.target.restore(dataset.y), risks, dataset.weights)
        if np.isnan(score):
            raise ValueError(
                "Concordance needs a row whose event came while another was still at risk, and "
                "there is none. Score more rows."
            )
        return score

    @property
    def unique_times_(self) -> Floats:
        """The distinct training times, censored or not, in ascending order."""
        return get_fitted(self).times.copy()

    @property
    def causes_(self) -> list[Any]:
        """The values of the event other than 0. `predict` and `score` are about the first."""
        return list(get_fitted(self).target.causes)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output, tags.target_tags.required = False, True
        return tags

    def _curves(self, X: Any, times: Any, curve: int, with_seed_se: bool) -> Any:
        fitted = get_fitted(self)
        return _curves_of(fitted, fitted.validate_and_check_drift(X), times, curve, with_seed_se)

    def _out_of_bag_curves(self, X: Any, y: Any, times: Any, curve: int) -> Any:
        fitted, evaluation = get_fitted(self), training_evaluation(self, X, y, "X and y")
        matrix, in_bag = evaluation.dataset.matrix, fitted.in_bag_for(evaluation)
        return _curves_of(fitted, matrix, times, curve, False, in_bag)


def _curves_of(
    fitted: FittedSurvival,
    matrix: Matrix,
    times: Any,
    curve: int,
    with_seed_se: bool,
    in_bag: Bytes | None = None,
) -> Any:
    grid = fitted.times.copy() if times is None else read_times(times)
    if times is not None:
        fitted.notice_follow_up(grid)
    found = fitted.curves(matrix, grid, curve, with_seed_se, in_bag)
    return (
        Curves.of(found, grid, float(curve == SURVIVAL))
        if times is None and not with_seed_se
        else found
    )
