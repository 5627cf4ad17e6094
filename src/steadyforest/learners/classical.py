"""Bagging and Breiman's random forest: trees as they are grown."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from steadyforest.forest.fitted import FittedForest
from steadyforest.forest.model import Model
from steadyforest.forest.streams import tree_streams
from steadyforest.growing.grower import Grower, grow_model
from steadyforest.growing.settings import Settings, make_grower
from steadyforest.growing.stopping import Goal, grow_to
from steadyforest.kernels.arrays import Words
from steadyforest.learners.learner import Learner, Prepared, size_of


@dataclass(frozen=True)
class ClassicalLearner(Learner):
    takes_partitions = True
    bags_found_groups = False

    @classmethod
    def of(cls, parameters: Mapping[str, Any]) -> Self:
        size = size_of(parameters, settled=Goal(None))
        return cls(Settings.of(parameters), size, bool(parameters["verbose"]))

    def fit(
        self, prepared: Prepared, seed: int, n_threads: int = 1, start: Model | None = None
    ) -> FittedForest:
        examples = prepared.examples
        grower = make_grower(examples, self.settings, n_threads, prepared.table)

        def grow(first: int, stop: int) -> Model:
            streams = self.streams(grower, seed, first, stop)
            return grow_model(examples, grower, streams, seed, n_threads, self.verbose)

        model, converged = grow_to(self.size, grow, examples, n_threads, start)
        return FittedForest(model, examples, converged, n_threads=n_threads)

    def streams(self, grower: Grower, seed: int, start: int, stop: int) -> Words:
        """Return the randomness of the trees numbered from `start` up to `stop`."""
        return tree_streams(seed, start, stop)
