"""A single tree, on its own or as a view into a forest."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from steadyforest.data.examples import Examples
from steadyforest.forest.bags import Bags
from steadyforest.forest.fitted import FittedForest
from steadyforest.forest.model import Model
from steadyforest.forest.storage import take_trees
from steadyforest.forest.streams import lone_stream
from steadyforest.forest.structure import Tree
from steadyforest.forest.traversal import leaves_of
from steadyforest.growing.grower import Grower
from steadyforest.growing.settings import Settings
from steadyforest.kernels.arrays import Ints, Words
from steadyforest.learners.classical import ClassicalLearner
from steadyforest.learners.learner import Prepared


@dataclass(frozen=True, eq=False)
class FittedTree(FittedForest):
    leaf_rows: Ints | None = None  # by node: the distinct training rows that end there
    grown_from: tuple[Examples, Bags, int] | None = None  # to count those, in a forest's tree

    @classmethod
    def within(cls, forest: FittedForest, index: int) -> Self:
        model, examples = forest.model, forest.training
        tree = Model(
            model.schema, model.target, take_trees(model.forest, index, index + 1), None, model.seed
        )
        grown_from = (examples, model.bags, index) if examples and model.bags else None
        return cls(tree, grown_from=grown_from, grown_with=forest.grown_with)

    @property
    def is_mean_of_leaves(self) -> bool:
        return True

    @property
    def count_rows(self) -> Callable[[], Ints] | None:
        """What gives `leaf_rows`, unless the tree has been saved."""
        if self.leaf_rows is not None:
            return self.leaf_rows.copy
        return self.grown_from and partial(_count_leaf_rows, self.model, *self.grown_from)

    @property
    def structure(self) -> Tree:
        if "structure" not in self.cache:
            self.cache["structure"] = Tree(self.model, count_rows=self.count_rows)
        return self.cache["structure"]

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"grown_from": None}


@dataclass(frozen=True)
class TreeLearner(ClassicalLearner):
    takes_partitions = False

    @classmethod
    def of(cls, parameters: Mapping[str, Any]) -> Self:
        return cls(Settings.of(parameters), 1)

    def fit(
        self, prepared: Prepared, seed: int, n_threads: int = 1, start: Model | None = None
    ) -> FittedTree:
        model = super().fit(prepared, seed).model
        return FittedTree(
            model, leaf_rows=_count_leaf_rows(model, prepared.examples, model.bags, 0)
        )

    def streams(self, grower: Grower, seed: int, start: int, stop: int) -> Words:
        return lone_stream(seed)


def _count_leaf_rows(model: Model, examples: Examples, bags: Any, tree: int) -> Ints:
    leaves = leaves_of(model.forest, examples.matrix, model.schema)[0, bags.counts(tree) > 0]
    return np.bincount(leaves, minlength=len(model.forest.nodes))
