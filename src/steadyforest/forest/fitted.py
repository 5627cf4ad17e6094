"""What a fit leaves behind, and all that the rest of the library asks of it."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from steadyforest.data.examples import Examples
from steadyforest.data.fingerprint import Fingerprint
from steadyforest.data.matrix import Matrix, conform
from steadyforest.data.schema import Schema
from steadyforest.data.targets import Target
from steadyforest.forest.bags import Bags
from steadyforest.forest.drifting import warn_of_drift, warn_of_unseen_levels
from steadyforest.forest.model import Model
from steadyforest.forest.profile import Profile
from steadyforest.forest.provenance import Provenance
from steadyforest.forest.traversal import leaves_of
from steadyforest.forest.votes import out_of_bag_votes, votes_on
from steadyforest.kernels.arrays import Floats, Ints
from steadyforest.kernels.voting import Votes


class OutOfBag(NamedTuple):
    score: float
    predictions: Any  # class shares or values, in scikit-learn's shapes; None for a `Sample`


class Sample(NamedTuple):
    """Some rows of a Dask frame, drawn at random, on which its forest is judged out of bag."""

    examples: Examples
    bags: Bags


@dataclass(frozen=True, eq=False, kw_only=True)
class Fit:
    """The one field that fitting assigns to an estimator, so that it is never half replaced."""

    name: str = "the model"  # in messages
    n_threads: int = 1
    cache: dict[str, Any] = field(default_factory=dict, init=False, repr=False)

    @property
    def schema(self) -> Schema:
        raise NotImplementedError

    def conform(self, X: Any) -> Matrix:
        """Convert new rows as the training rows were."""
        return conform(X, self.schema, self.name)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"cache": {}}


@dataclass(frozen=True, eq=False)
class FittedForest(Fit):
    model: Model
    training: Examples | None = None  # never saved or pickled
    converged: bool | None = None  # None if the number of trees was given
    out_of_bag: OutOfBag | None = None  # if it was asked for
    provenance: Provenance | None = field(default=None, kw_only=True)  # None in format 1
    profile: Profile | None = field(default=None, kw_only=True)  # likewise
    update: dict[str, Any] | None = field(default=None, kw_only=True)  # what `update` measured
    sample: Sample | None = field(default=None, kw_only=True)  # never saved or pickled
    # The settings that describe the trees, and may since have been set anew. Empty in format 1.
    grown_with: dict[str, Any] = field(default_factory=dict, kw_only=True)

    @property
    def schema(self) -> Schema:
        return self.model.schema

    @property
    def target(self) -> Target:
        return self.model.target

    @property
    def is_mean_of_leaves(self) -> bool:
        """Whether that mean is all that it predicts, so that other libraries can hold it."""
        return type(self) is FittedForest

    def with_target(self, target: Target) -> Self:
        """Return the same trees with another decision, from `Target.deciding`."""
        if target is self.target:
            return self
        return replace(self, model=replace(self.model, target=target))

    def on_scale_of(self, other: "FittedForest") -> Self:
        """Return this forest, grown on some of the other's rows, with outputs that compare."""
        return self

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

    def watched(self, X: Any) -> Matrix:
        """Convert rows that the user wants predicted, with a notice if they have drifted."""
        matrix = self.conform(X)
        warn_of_unseen_levels(self.schema, matrix, X)
        warn_of_drift(self.profile, self.schema, matrix, X)
        return matrix

    def outputs(self, matrix: Matrix) -> Floats:
        return self.model.outputs(matrix, self.n_threads)

    def predictions(self, matrix: Matrix) -> NDArray[Any]:
        return self.model.predictions(matrix, self.n_threads)

    def leaves(self, matrix: Matrix) -> Ints:
        """Return rows by trees: the number of each row's leaf in each tree."""
        leaves = leaves_of(self.model.forest, matrix, self.schema, self.n_threads)
        return np.ascontiguousarray(leaves.T, np.int64)

    def votes(self, matrix: Matrix) -> Iterator[Votes]:
        return votes_on(self.model, matrix, self.n_threads)

    def out_of_bag_votes(self, training: Examples) -> Iterator[Votes]:
        return out_of_bag_votes(self.model, training, self.n_threads)

    def on_sample(self) -> Self:
        """Return the forest with its sample, if it has one, as the rows to judge out of bag."""
        if self.sample is None:
            return self
        model = replace(self.model, bags=self.sample.bags)
        return replace(self, model=model, training=self.sample.examples, sample=None)

    def training_examples(self, remedy: str = "Give the rows.") -> Examples:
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
        return self.on_sample().training_examples().matrix if X is None else self.conform(X)

    @property
    def n_training_rows(self) -> int:
        return self.model.usable_bags().n_rows

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"training": None, "sample": None}
