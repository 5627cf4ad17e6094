"""Random survival forests."""

from typing import Any, Self

import numpy as np

from steadyforest.data.examples import Examples
from steadyforest.data.limits import MAX_TREES
from steadyforest.data.survival import SurvivalTarget, read_survival_examples
from steadyforest.estimators.ensemble import Ensemble
from steadyforest.estimators.parameters import documented
from steadyforest.forest.concordance import concordance
from steadyforest.forest.members import check_members
from steadyforest.forest.model import Model
from steadyforest.forest.settings import Settings, whole
from steadyforest.forest.streams import resolve_seed
from steadyforest.forest.survival import curves_of, grow_survival, read_times, times_of
from steadyforest.kernels.arrays import Floats
from steadyforest.kernels.binning import Table
from steadyforest.kernels.members import Members


@documented
class SurvivalForest(Ensemble):
    """A random forest for times until an event, some of them censored (Ishwaran et al., 2008).

    `y` is a structured array or a frame of two columns, in either order: whether the event was
    seen, and the time. The event is the boolean column; if it holds 0 and 1, name it "event" or
    "status", or the other one "time" or "duration".

    Parameters
    ----------
    oob_score : bool or callable, default=False
        Whether to set `oob_score_`, the concordance of each row's risk by the trees that did not
        see it, and `oob_prediction_`, those risks. A function metric(y, risk) replaces it.
    """

    _classifying = _takes_partitions = False
    _members: Members

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_depth: int | None = None,
        min_samples_split: int | float = 6,
        min_samples_leaf: int | float = 3,
        max_features: int | float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        bootstrap: bool = True,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        max_samples: int | float | None = None,
        max_bins: int | None = 256,
    ) -> None:
        self._keep(locals())

    def predict(self, X: Any) -> Floats:
        """Return each row's risk: its cumulative hazard, summed over the training event times."""
        return super().predict(X)

    def predict_survival_function(
        self, X: Any, times: Any = None, *, return_seed_se: bool = False
    ) -> Any:
        """Return rows by times: the probability of having no event up to and at each time.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (n_rows, n_columns)
        times : float or list of float, default=`unique_times_`
            Any times, in any order. Past the last training time a curve stays level.
        return_seed_se : bool, default=False
            Whether to return a pair, with how much each value varies over seeds, as an SD.
        """
        return self._curves(X, times, False, return_seed_se)

    def predict_cumulative_hazard_function(
        self, X: Any, times: Any = None, *, return_seed_se: bool = False
    ) -> Any:
        """Return rows by times of cumulative hazards. See `predict_survival_function`."""
        return self._curves(X, times, True, return_seed_se)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return Harrell's concordance: 1 if higher risks always fail first, 0.5 by chance."""
        examples = read_survival_examples(X, y, sample_weight, schema=self._fitted.schema)
        risks = self._model.outputs(examples.matrix, self._n_threads)[:, 0]
        score = concordance(examples.y[0], risks, examples.weights)
        if np.isnan(score):
            raise ValueError(
                "Concordance needs a row whose event came while another was still at risk, and "
                "there is none. Score more rows."
            )
        return score

    @property
    def unique_times_(self) -> Floats:
        """The distinct training times, censored or not, in ascending order."""
        return times_of(self._fitted).copy()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output, tags.target_tags.required = False, True
        return tags

    def _read(self, X: Any, y: Any, sample_weight: Any) -> Examples:
        return read_survival_examples(X, y, sample_weight)

    def _settings(self) -> Settings:
        return Settings("log_rank", survival=True, **self._chosen_settings())

    def _fit_examples(self, examples: Examples, table: Table | None = None) -> Self:
        self.__dict__.pop("_model", None)  # Old trees with new members would be read out of bounds.
        return super()._fit_examples(examples)

    def _grow(self, examples: Examples, table: Table | None) -> tuple[Model, bool]:
        n_trees = whole("n_estimators", self.n_estimators, 1, MAX_TREES)
        seed, verbose = resolve_seed(self.random_state), bool(self.verbose)
        model, self._members = grow_survival(
            examples, self._settings(), n_trees, seed, self._n_threads, verbose
        )
        return model, True

    def _curves(self, X: Any, times: Any, hazard: bool, with_seed_se: bool) -> Any:
        model, matrix = self._fitted, self._conform(X)
        times = times_of(model) if times is None else read_times(times)
        return curves_of(
            model, self._members, matrix, times, hazard, self._n_threads, None, with_seed_se
        )

    def _check_loaded(self) -> None:
        check_members(self._members, self._model)
        target, y = self._model.target, self._members.y
        if not (
            type(target) is SurvivalTarget and y.min() >= 0 and y.max() < 2 * len(target.times)
        ):
            raise ValueError("a row in a leaf has a time that does not exist")
