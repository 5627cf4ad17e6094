"""Growing the steady forest."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from steadyforest._checks import number, one_of, whole
from steadyforest._limits import MAX_TREES
from steadyforest.forest.fitted import FittedForest
from steadyforest.forest.model import Model
from steadyforest.forest.smoothing import Smoother
from steadyforest.forest.storage import with_leaves_of
from steadyforest.forest.streams import tree_streams
from steadyforest.forest.traversal import leaves_in_batches
from steadyforest.growing.canonical import Canonical
from steadyforest.growing.grower import grow_model
from steadyforest.growing.settings import Settings, make_grower
from steadyforest.growing.stopping import MOST_TREES, Goal, grow_to
from steadyforest.learners.learner import Learner, Prepared, count_of_trees
from steadyforest.learners.pilot import choose_smoothing

TOLERANCE = 0.01
_SHARED = {
    "n_estimators": "auto",
    "tolerance": TOLERANCE,
    "max_estimators": MOST_TREES,
    "max_time": None,
    "strength": "auto",
    "max_depth": None,
    "min_samples_split": 2,
    "min_weight_fraction_leaf": 0.0,
    "max_leaf_nodes": None,
    "max_bins": 256,
    "oob_score": False,
    "n_jobs": None,
    "random_state": None,
    "verbose": 0,
    "warm_start": False,
}
# The estimators' defaults, for the command line: importing scikit-learn takes longer than fitting
# a small table.
DEFAULTS: dict[str, dict[str, Any]] = {
    "SteadyForestClassifier": _SHARED
    | {
        "criterion": "gini",
        "min_samples_leaf": 1,
        "max_features": "sqrt",
        "max_samples": 0.7,
        "class_weight": None,
        "threshold": None,
        "pos_label": None,
    },
    "SteadyForestRegressor": _SHARED
    | {
        "criterion": "squared_error",
        "min_samples_leaf": 3,
        "max_features": 0.5,
        "max_samples": 0.8,
    },
}
# A split in a node of under strength / 6 rows would count for less than a seventh, so none is made.
_NEGLIGIBLE = 6


@dataclass(frozen=True)
class SteadyLearner(Learner):
    strength: float | None = None  # None to choose it

    sort = staticmethod(Canonical.of)
    takes_partitions = True

    @classmethod
    def of(cls, parameters: Mapping[str, Any]) -> Self:
        settings, strength = Settings.of(parameters), parameters["strength"]
        if isinstance(settings.class_weight, str) and settings.class_weight != "balanced":
            raise ValueError(
                f"class_weight must be None, 'balanced' or a dict, not {settings.class_weight!r}."
            )
        chosen = isinstance(strength, str) and strength == "auto"
        strength = None if chosen else number("strength, unless 'auto',", strength, 0, 1e6)
        return cls(settings, _size_of(parameters), bool(parameters["verbose"]), strength)

    def fit(
        self, prepared: Prepared, seed: int, n_threads: int = 1, start: Model | None = None
    ) -> FittedForest:
        examples, table, canonical = prepared
        assert canonical is not None
        grower = make_grower(examples, self.settings, n_threads, table)
        smoothing = choose_smoothing(examples, self.settings, grower, self.strength, n_threads)
        if smoothing is not None:
            min_split = max(grower.limits.min_split, int(smoothing.strength / _NEGLIGIBLE))
            grower = replace(grower, limits=grower.limits._replace(min_split=min_split))

        def grow(first: int, stop: int) -> Model:
            streams = tree_streams(seed, first, stop)
            model = grow_model(examples, grower, streams, seed, n_threads, self.verbose)
            if smoothing is None:
                return model
            smoother = Smoother.of(examples, grower.sampling.weights, smoothing, n_threads)
            batches = leaves_in_batches(model.forest, examples.matrix, examples.schema, n_threads)
            parts = (
                part for _, trees, leaves in batches for part in smoother.refitted(trees, leaves)
            )
            return replace(model, forest=with_leaves_of(model.forest, parts), smoothing=smoothing)

        kept = start and canonical.adopt(start)
        model, converged = grow_to(self.size, grow, examples, n_threads, kept)
        return FittedForest(
            canonical.restore(model), canonical.given, converged, n_threads=n_threads
        )


def _size_of(parameters: Mapping[str, Any]) -> int | Goal:
    """Read the parameters that set the number of trees. A bad one is refused even if unused."""
    size, seconds = parameters["n_estimators"], parameters["max_time"]
    goal = Goal(
        number("tolerance", parameters["tolerance"], 1e-6, 1),
        whole("max_estimators", parameters["max_estimators"], 1, MAX_TREES),
        None if seconds is None else number("max_time", seconds, 0),
    )
    if not isinstance(size, str):
        return count_of_trees(parameters)
    one_of("n_estimators, unless a number,", size, ("auto", "settled"))
    return goal if size == "auto" else replace(goal, tolerance=None)
