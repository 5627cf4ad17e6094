"""Growing trees that tell real rows from a copy with each column shuffled (Breiman, 2003)."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from steadyforest._checks import whole
from steadyforest._parallel import in_order, progress_bar
from steadyforest.data.examples import Examples
from steadyforest.data.fingerprint import Fingerprint
from steadyforest.data.matrix import Matrix
from steadyforest.data.schema import Schema
from steadyforest.data.targets import Classes
from steadyforest.forest.bags import Bags
from steadyforest.forest.fitted import FittedForest
from steadyforest.forest.model import Model
from steadyforest.forest.proximities import Proximities
from steadyforest.forest.storage import join_forests
from steadyforest.forest.streams import tree_streams
from steadyforest.forest.votes import out_of_bag_outputs
from steadyforest.growing.settings import Settings, make_grower
from steadyforest.kernels.arrays import Floats, Ints
from steadyforest.kernels.draws import Sampling
from steadyforest.kernels.trees import Trees
from steadyforest.learners.clusters import scaling, spectral_clusters
from steadyforest.learners.learner import count_of_trees

_TARGET = Classes(1, (np.array(["real", "shuffled"]),))


@dataclass(frozen=True, eq=False, kw_only=True)
class Clustering(FittedForest):
    labels: Ints
    embedding: Floats
    contrast_score: float  # the out-of-bag accuracy of real against shuffled
    matrix: Matrix | None = None  # the training rows; never saved or pickled

    def rows(self, X: Any = None) -> Matrix:
        return self.matrix if X is None and self.matrix is not None else super().rows(X)

    @property
    def n_training_rows(self) -> int:
        return len(self.labels)  # The bags go on to the shuffled copy.

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"matrix": None}


def learn_clusters(
    schema: Schema, matrix: Matrix, parameters: Mapping[str, Any], seed: int, n_threads: int
) -> Clustering:
    n_clusters = whole("n_clusters", parameters["n_clusters"], 1)
    if n_clusters > len(matrix):
        raise ValueError(f"{n_clusters} clusters need as many rows, but n_samples={len(matrix)}.")
    n_components = whole("n_components", parameters["n_components"], 1)
    settings = Settings.of(parameters, criterion="gini", bootstrap=True)
    n_trees, verbose = count_of_trees(parameters), bool(parameters["verbose"])
    model = _grow_contrast(schema, matrix, settings, n_trees, seed, n_threads, verbose)
    by_leaf = Proximities(model, matrix, n_threads).by_leaf()
    return Clustering(
        model,
        labels=spectral_clusters(by_leaf, n_clusters),
        embedding=scaling(by_leaf, n_components),
        contrast_score=_contrast_score(model, matrix, n_threads),
        matrix=matrix,
        n_threads=n_threads,
    )


def _contrasted(schema: Schema, matrix: Matrix, seed: int, number: int) -> Examples:
    """Return the rows of a dense matrix, then their shuffled copy of this number."""
    n_rows = len(matrix)
    # numpy promises the streams of RandomState for ever, and not those of Generator.
    bits = np.random.MT19937(np.random.SeedSequence(seed, spawn_key=(number,)))
    shuffle = np.random.RandomState(bits).shuffle
    both = np.empty((2 * n_rows, schema.n_columns), order="F")
    both[:n_rows] = both[n_rows:] = matrix
    for column in both[n_rows:].T:
        shuffle(column)
    return Examples(schema, both, _TARGET, np.repeat([[0.0, 1.0]], n_rows, axis=1))


def _grow_contrast(
    schema: Schema,
    matrix: Matrix,
    settings: Settings,
    n_trees: int,
    seed: int,
    n_threads: int,
    verbose: bool,
) -> Model:
    """Grow each tree against a copy of its own: one copy's luck would never average away."""

    def grow(tree: int) -> Trees:
        grower = make_grower(_contrasted(schema, matrix, seed, tree), settings)
        trees = grower.grow(tree_streams(seed, tree, tree + 1))
        advance(1)
        return trees

    with progress_bar("Growing trees", n_trees, verbose) as advance:
        forest = join_forests(in_order(grow, range(n_trees), n_threads), n_trees)
    sampling = Sampling(2 * len(matrix), True, np.ones(2 * len(matrix)), np.empty(0))
    bags = Bags(sampling, tree_streams(seed, 0, n_trees), Fingerprint.of(matrix))
    return Model(schema, _TARGET, forest, bags, seed)


def _contrast_score(model: Model, matrix: Matrix, n_threads: int) -> float:
    """Return the out-of-bag accuracy on the real rows and on a copy that no tree has seen."""
    examples = _contrasted(model.schema, matrix, model.seed, model.n_trees)
    shuffled = out_of_bag_outputs(model, examples, n_threads)[:, 1]
    judged = ~np.isnan(shuffled)
    return float(((shuffled > 0.5) == examples.y[0])[judged].mean()) if judged.any() else np.nan
