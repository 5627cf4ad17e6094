"""What a fit leaves behind, and the one way to it from an estimator."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from steadyforest._utils.parallel import count_threads
from steadyforest.data.dataset import Dataset
from steadyforest.data.exposure import check_exposure, encode_exposure
from steadyforest.data.fingerprint import Fingerprint
from steadyforest.data.matrix import Matrix, validate_input, warn_of_unseen_levels
from steadyforest.data.schema import Schema
from steadyforest.data.task import Task
from steadyforest.kernels.arrays import Bytes, Floats, Ints
from steadyforest.kernels.layout import Votes
from steadyforest.model.bags import Bags
from steadyforest.model.drift import warn_of_drift
from steadyforest.model.forest import Model
from steadyforest.model.intervals import Intervals, checked_coverage
from steadyforest.model.profile import Profile
from steadyforest.model.traversal import leaves_of
from steadyforest.model.votes import out_of_bag_votes


@dataclass(frozen=True)
class Provenance:
    """Where a model came from. A fit in Python has only `version` and `rows`."""

    version: str  # ours
    rows: int
    file: str | None = None  # its name, without the folder
    sha256: str | None = None  # of its bytes; None for a pipe
    command: str | None = None  # without the flags that change nothing in the model
    groups: str | None = None  # the values of those flags
    weights: str | None = None
    test_after: str | None = None
    notices: tuple[str, ...] = ()  # that were given while reading and fitting


class OutOfBag(NamedTuple):
    score: float
    predictions: Any  # class shares or values, in scikit-learn's shapes; None for a `Sample`


class Sample(NamedTuple):
    """Some rows of a Dask frame, drawn at random, on which its forest is scored out of bag."""

    dataset: Dataset
    bags: Bags


@dataclass(frozen=True, eq=False, kw_only=True)
class Fit:
    """An estimator's whole fitted state. It is one field, so it is never half replaced."""

    name: str = "the model"  # in messages
    n_threads: int = 1
    cache: dict[str, Any] = field(default_factory=dict, init=False, repr=False)

    @property
    def schema(self) -> Schema:
        raise NotImplementedError

    def validate_input(self, X: Any) -> Matrix:
        """Convert new rows as the training rows were."""
        return validate_input(X, self.schema, self.name)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"cache": {}}


@dataclass(frozen=True, eq=False)
class FittedForest(Fit):
    """A model, with its training rows for as long as it stays in this process."""

    model: Model
    training: Dataset | None = None  # never saved or pickled
    converged: bool | None = None  # None if the number of trees was given
    out_of_bag: OutOfBag | None = None  # if it was asked for
    provenance: Provenance | None = field(default=None, kw_only=True)  # None in format 1
    profile: Profile | None = field(default=None, kw_only=True)  # None in format 1
    update: dict[str, Any] | None = field(default=None, kw_only=True)  # what `update` measured
    sample: Sample | None = field(default=None, kw_only=True)  # never saved or pickled
    errors: Intervals | None = field(default=None, kw_only=True)  # for prediction intervals
    # The settings that describe the trees, and may since have been set anew. Empty in format 1.
    grown_with: dict[str, Any] = field(default_factory=dict, kw_only=True)

    @property
    def schema(self) -> Schema:
        return self.model.schema

    @property
    def target(self) -> Task:
        return self.model.target

    @property
    def is_mean_of_leaves(self) -> bool:
        """Whether it predicts only a mean of leaves, so that other libraries can hold it."""
        return type(self) is FittedForest

    def with_target(self, target: Task) -> Self:
        """Return the same trees with another decision, from `Task.deciding`."""
        if target is self.target:
            return self
        return replace(self, model=replace(self.model, target=target))

    def for_sharing(self) -> Self:
        """Return the forest without what tells whether a given row was in training."""
        bags, origin, scored = self.model.bags, self.provenance, self.out_of_bag
        bags = bags and replace(bags, fingerprint=bags.fingerprint.of_whole_table())
        return replace(
            self,
            model=replace(self.model, bags=bags),
            provenance=origin and replace(origin, notices=()),
            out_of_bag=scored and OutOfBag(scored.score, None),
        )

    def validate_and_check_drift(self, X: Any) -> Matrix:
        """Convert rows that the user wants predicted, with a notice if they have drifted."""
        matrix = self.validate_input(X)
        warn_of_unseen_levels(self.schema, matrix, X)
        warn_of_drift(self.profile, self.schema, matrix, X)
        return matrix

    def outputs(self, matrix: Matrix) -> Floats:
        return self.model.outputs(matrix, self.n_threads)

    def predictions(self, matrix: Matrix) -> NDArray[Any]:
        return self.model.predictions(matrix, self.n_threads)

    @property
    def has_intervals(self) -> bool:
        return self.errors is not None

    def intervals(self, matrix: Matrix, coverage: float, exposure: Any = None) -> Floats:
        """Return (n_rows, 2): the lower and the upper end, for so much exposure."""
        return self.intervals_around(matrix, self.outputs(matrix), coverage, exposure)

    def intervals_around(
        self,
        matrix: Matrix,
        outputs: Floats,
        coverage: float,
        exposure: Any,
        in_bag: Bytes | None = None,
    ) -> Floats:
        """Return the intervals of rows with these outputs, which may be out of the bags."""
        if self.errors is None:
            raise ValueError(
                "This model has no prediction intervals. They take one target and out-of-bag "
                "results for some rows, and a model from before version 0.3 must be fitted again."
            )
        if exposure is not None:
            check_exposure(self.target, exposure, None)
            exposure = encode_exposure(exposure, len(outputs))
        return self.errors.around(matrix, outputs, checked_coverage(coverage), exposure)

    def leaves(self, matrix: Matrix) -> Ints:
        """Return (n_rows, n_trees): the number of each row's leaf in each tree."""
        leaves = leaves_of(self.model.forest, matrix, self.schema, self.n_threads)
        return np.ascontiguousarray(leaves.T, np.int64)

    def votes(self, matrix: Matrix) -> Iterator[Votes]:
        return self.model.votes(matrix, self.n_threads)

    def out_of_bag_votes(self, training: Dataset) -> Iterator[Votes]:
        return out_of_bag_votes(self.model, training, self.n_threads)

    def on_sample(self) -> Self:
        """Return the forest with its sample, if it has one, as the rows to score out of bag."""
        if self.sample is None:
            return self
        model = replace(self.model, bags=self.sample.bags)
        return replace(self, model=model, training=self.sample.dataset, sample=None)

    def training_data(self, remedy: str = "Give the rows.") -> Dataset:
        """Return the training rows, or refuse with `remedy` as the way out."""
        bags = self.model.bags
        if self.sample is not None:
            raise ValueError(
                "This needs all training rows, and a model that was fitted to a Dask DataFrame "
                "holds only a sample. Fit one in memory for it."
            )
        if self.training is None:
            raise ValueError(
                f"This model does not hold its training rows (a saved one never does). {remedy}"
            )
        matrix, y = self.training.matrix, self.training.y
        if bags and not bags.fingerprint.matches(Fingerprint.of(matrix, y)):
            raise ValueError(f"The training rows were changed in place after fitting. {remedy}")
        return self.training

    def rows(self, X: Any = None) -> Matrix:
        """Return X converted, or else the training rows."""
        return self.on_sample().training_data().matrix if X is None else self.validate_input(X)

    @property
    def n_training_rows(self) -> int:
        return self.model.usable_bags().n_rows

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"training": None, "sample": None}


class HoldsFit:
    """The base of our estimators, as far as it can be known without importing scikit-learn."""

    _fit: Fit

    def __sklearn_is_fitted__(self) -> bool:
        return "_fit" in vars(self)


def set_fitted(estimator: HoldsFit, fit: Fit) -> Any:
    """Make `fit` the estimator's fitted state, and return the estimator."""
    estimator._fit = replace(fit, name=type(estimator).__name__)  # noqa: SLF001
    return estimator


def parameters_of(estimator: HoldsFit) -> dict[str, Any]:
    """Return its attributes, with `pos_label` as its number if the classes were renumbered."""
    given = vars(estimator)
    labels, label = given.get("_original_labels", ()), given.get("pos_label")
    return given | {"pos_label": labels.index(label)} if labels and label in labels else given


def get_fitted(estimator: HoldsFit) -> Any:
    """Return the fitted state, with the threads and the decision that the parameters now say."""
    if not estimator.__sklearn_is_fitted__():
        from sklearn.exceptions import NotFittedError

        raise NotFittedError(
            f"This {type(estimator).__name__} is not fitted yet. Call 'fit' first."
        )
    fit, n_threads = estimator._fit, count_threads(vars(estimator).get("n_jobs", 1))  # noqa: SLF001
    if isinstance(fit, FittedForest):
        decision = (parameters_of(estimator).get(name) for name in ("threshold", "pos_label"))
        fit = fit.with_target(fit.target.as_asked(*decision))
    return fit if fit.n_threads == n_threads else replace(fit, n_threads=n_threads)


def method_of(estimator: Any) -> Any:
    """Return the method that a supervised estimator's parameters stand for."""
    return estimator._recipe().method  # noqa: SLF001


def fitted_forest(estimator: Any) -> FittedForest:
    """Return the forest in one of our estimators. A fitted forest itself passes through."""
    fit = get_fitted(estimator) if isinstance(estimator, HoldsFit) else estimator
    if not isinstance(fit, FittedForest):
        raise ValueError(
            f"This takes a fitted steadyforest tree or forest, not a {type(estimator).__name__}. "
            "For a pipeline, give its last step, and the rows as that step gets them."
        )
    return fit


def exportable(estimator: Any, function: str) -> FittedForest:
    """Return the forest in an estimator that predicts the mean of its trees' leaves."""
    fit = get_fitted(estimator) if isinstance(estimator, HoldsFit) else estimator
    kind = type(estimator)
    averages = isinstance(fit, FittedForest) and fit.is_mean_of_leaves
    if not averages or not kind.predict.__module__.startswith("steadyforest."):
        raise ValueError(
            f"{function} takes a tree, bagging, or a forest of "
            f"steadyforest, for classes or numbers. It cannot take "
            f"{kind.__module__.partition('.')[0]}'s {kind.__name__}."
        )
    return fit


def last_step(model: Any, X: Any) -> tuple[Any, Any]:
    """Unwrap scikit-learn's searches and pipelines, and those of other libraries."""
    while True:
        attributes = getattr(model, "__dict__", {})
        if "best_estimator_" in attributes:
            model = model.best_estimator_
        elif "steps" in attributes:
            X = X if X is None or len(model) == 1 else model[:-1].transform(X)
            model = model[-1]
        else:
            return model, X
