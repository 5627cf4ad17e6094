"""What every method for a target has in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

from steadyforest._checks import one_of, whole
from steadyforest._limits import MAX_TREES
from steadyforest.data.examples import Examples, read_examples
from steadyforest.data.schema import Schema
from steadyforest.data.targets import Target
from steadyforest.forest.fitted import FittedForest
from steadyforest.forest.model import Model
from steadyforest.forest.profile import Profile
from steadyforest.growing.canonical import Canonical
from steadyforest.growing.coding import code_table
from steadyforest.growing.grower import Grower
from steadyforest.growing.settings import Settings, make_grower
from steadyforest.growing.stopping import Goal, grow_to
from steadyforest.kernels.arrays import Floats
from steadyforest.kernels.binning import BinnedTable
from steadyforest.learners.grouping import with_groups


class Prepared(NamedTuple):
    """Rows that are sorted and coded, which is the same work for every seed and most settings."""

    examples: Examples  # in the order of `table`
    table: BinnedTable
    canonical: Canonical | None  # None if that is the order in which they were given
    choices: dict[Any, Any]  # what learners chose from these rows, for their fits with other seeds


@dataclass(frozen=True)
class Learner(ABC):
    """A method with its parameters. Settings that depend on the data are checked in `fit`."""

    settings: Settings
    size: int | Goal
    verbose: bool = False

    takes_partitions: ClassVar[bool] = False
    # Breiman's forests draw rows one by one, unless the user gives groups.
    bags_found_groups: ClassVar[bool] = True

    @classmethod
    @abstractmethod
    def of(cls, parameters: Mapping[str, Any]) -> Self:
        """Read an estimator's parameters."""

    @abstractmethod
    def fit(
        self, prepared: Prepared, seed: int, n_threads: int = 1, start: Model | None = None
    ) -> FittedForest:
        """Grow a forest, or add to the trees of `start`."""

    def read(
        self,
        X: Any,
        y: Any,
        weights: Any,
        groups: Any,
        kind: type[Target],
        schema: Schema | None = None,
    ) -> Examples:
        """Check and convert training rows, and find their groups. A given schema is kept."""
        categorical, keep = self.settings.categorical_features, self.settings.keep_features
        examples = read_examples(
            X, y, weights, groups, kind=kind, schema=schema, categorical=categorical, keep=keep
        )
        return with_groups(examples, X, groups, bool(schema) or keep, self.bags_found_groups)

    @staticmethod
    def sort(examples: Examples, n_threads: int, /) -> Canonical | None:
        """Return the rows in the order that the method needs, if it needs one."""
        return None

    def prepare(self, examples: Examples, n_threads: int = 1) -> Prepared:
        target = examples.target.as_asked(self.settings.threshold, self.settings.pos_label)
        examples = examples if target is examples.target else replace(examples, target=target)
        canonical = self.sort(examples, n_threads)
        examples = canonical.examples if canonical else examples
        table = code_table(examples.matrix, examples.schema, self.settings.max_bins, n_threads)
        return Prepared(examples, table, canonical, {})

    @property
    def preparation(self) -> Any:
        """A value that is equal for learners that can share prepared rows."""
        settings = self.settings
        return self.sort, repr((settings.max_bins, settings.threshold, settings.pos_label))

    def as_chosen_for(self, model: Model) -> Self:
        """Return this learner with the choices fixed that it made by trial for that model."""
        return self

    def grower(self, examples: Examples, mixture: Any, strength: float) -> Grower:
        """Return what grows this method's trees on these rows, with choices made on others."""
        return make_grower(examples, self.settings)

    def grown(
        self,
        grow: Callable[[int, int], Model],
        examples: Examples,
        row_weights: Floats,
        n_threads: int,
        start: Model | None = None,
    ) -> tuple[Model, bool | None]:
        """Call `grow(first, stop)` until there are enough trees. Say if a goal was reached."""
        return grow_to(self.size, grow, examples, n_threads, start)

    def learn(
        self, examples: Examples, seed: int, n_threads: int = 1, start: Model | None = None
    ) -> FittedForest:
        prepared = self.prepare(examples, n_threads)
        if self.settings.monotonic_cst is not None:
            prepared.examples.target.require_positive("A monotonic constraint")
        fitted = self.fit(prepared, seed, n_threads, start)
        order = prepared.canonical.rows if prepared.canonical else None
        profile = Profile.of(fitted.model, examples, order)
        return replace(fitted, profile=profile, grown_with=self.grown_with)

    @property
    def grown_with(self) -> dict[str, Any]:
        return {name: getattr(self.settings, name) for name in ("criterion", "max_features")}


def count_of_trees(parameters: Mapping[str, Any]) -> int:
    return whole("n_estimators", parameters["n_estimators"], 1, MAX_TREES)


def size_of(parameters: Mapping[str, Any], **goals: Goal) -> int | Goal:
    """Read `n_estimators` as a number of trees, or as the name of one of these goals."""
    size = parameters["n_estimators"]
    if isinstance(size, str):
        return goals[one_of("n_estimators, unless a number,", size, goals)]
    return count_of_trees(parameters)
