"""Single trees, bagging and Breiman's random forest: trees as they are grown."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from steadyforest.data.dataset import Dataset
from steadyforest.kernels.arrays import Ints, Words
from steadyforest.model.bags import Bags, lone_stream, tree_streams
from steadyforest.model.fitted import FittedForest
from steadyforest.model.forest import Model
from steadyforest.model.storage import take_trees
from steadyforest.model.structure import Tree
from steadyforest.model.traversal import leaves_of
from steadyforest.training.grower import Grower, grow_model
from steadyforest.training.method import BinnedDataset, Method, size_of
from steadyforest.training.settings import Settings, make_grower
from steadyforest.training.stopping import StoppingRule, grow_to


@dataclass(frozen=True)
class ClassicalMethod(Method):
    takes_partitions = True
    bags_found_groups = False

    @classmethod
    def of(cls, parameters: Mapping[str, Any]) -> Self:
        size = size_of(parameters, settled=StoppingRule(None))
        return cls(Settings.of(parameters), size, bool(parameters["verbose"]))

    def fit(
        self, binned: BinnedDataset, seed: int, n_threads: int = 1, start: Model | None = None
    ) -> FittedForest:
        dataset = binned.dataset
        grower = make_grower(dataset, self.settings, n_threads, binned.table)

        def grow(first: int, stop: int) -> Model:
            streams = self.streams(grower, seed, first, stop)
            return grow_model(dataset, grower, streams, seed, n_threads, self.verbose)

        model, converged = grow_to(self.size, grow, dataset, n_threads, start)
        return FittedForest(model, dataset, converged, n_threads=n_threads)

    def streams(self, grower: Grower, seed: int, start: int, stop: int) -> Words:
        """Return the randomness of the trees numbered from `start` up to `stop`."""
        return tree_streams(seed, start, stop)


@dataclass(frozen=True, eq=False)
class FittedTree(FittedForest):
    leaf_rows: Ints | None = None  # by node: the distinct training rows that end there
    grown_from: tuple[Dataset, Bags, int] | None = None  # to count those, in a forest's tree

    @classmethod
    def within(cls, forest: FittedForest, index: int) -> Self:
        model, dataset = forest.model, forest.training
        tree = Model(
            model.schema, model.target, take_trees(model.forest, index, index + 1), None, model.seed
        )
        grown_from = (dataset, model.bags, index) if dataset and model.bags else None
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
class TreeMethod(ClassicalMethod):
    takes_partitions = False

    @classmethod
    def of(cls, parameters: Mapping[str, Any]) -> Self:
        return cls(Settings.of(parameters), 1)

    def fit(
        self, binned: BinnedDataset, seed: int, n_threads: int = 1, start: Model | None = None
    ) -> FittedTree:
        model = super().fit(binned, seed).model
        return FittedTree(model, leaf_rows=_count_leaf_rows(model, binned.dataset, model.bags, 0))

    def streams(self, grower: Grower, seed: int, start: int, stop: int) -> Words:
        return lone_stream(seed)


def _count_leaf_rows(model: Model, dataset: Dataset, bags: Any, tree: int) -> Ints:
    leaves = leaves_of(model.forest, dataset.matrix, model.schema)[0, bags.counts(tree) > 0]
    return np.bincount(leaves, minlength=len(model.forest.nodes))
