"""A forest without a target, and the clusters and coordinates from its proximities.

The proximities are Z Zᵀ, where Z marks each row's leaves. So their eigenvectors are the singular
vectors of Z, which is sparse, and no matrix of rows by rows is ever made.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from steadyforest._utils.checks import whole
from steadyforest._utils.parallel import in_order, progress_bar
from steadyforest.data.dataset import Dataset
from steadyforest.data.fingerprint import Fingerprint
from steadyforest.data.matrix import Matrix
from steadyforest.data.schema import Schema
from steadyforest.kernels.arrays import Floats, Ints
from steadyforest.kernels.draws import Sampling
from steadyforest.kernels.layout import Trees
from steadyforest.model.bags import Bags, tree_streams
from steadyforest.model.fitted import FittedForest
from steadyforest.model.forest import Model
from steadyforest.model.proximities import Proximities
from steadyforest.model.storage import join_forests
from steadyforest.model.votes import out_of_bag_outputs
from steadyforest.tasks.classification import Classification
from steadyforest.training.method import count_of_trees
from steadyforest.training.settings import Settings, make_grower

_ROUNDS = 20
_TARGET = Classification(1, (np.array(["real", "shuffled"]),))


def scaling(by_leaf: Any, n_components: int) -> Floats:
    """Return the classical scaling of the distances √(1 − proximity), rows by components."""
    from sklearn.decomposition import PCA

    coordinates = np.zeros((by_leaf.shape[0], n_components))
    n_found = min(n_components, min(by_leaf.shape) - 1)
    if n_found and by_leaf.nnz < np.prod(by_leaf.shape):  # Otherwise no tree parts any rows.
        analysis = PCA(n_found, svd_solver="arpack", random_state=0)
        coordinates[:, :n_found] = analysis.fit_transform(by_leaf) / np.sqrt(2)
    return coordinates


def spectral_clusters(by_leaf: Any, n_clusters: int) -> Ints:
    """Return clusters as Ng, Jordan and Weiss (2002) find them, numbered from the largest."""
    from sklearn.cluster import KMeans
    from sklearn.decomposition import TruncatedSVD
    from sklearn.preprocessing import normalize

    n_vectors = min(n_clusters, min(by_leaf.shape) - 1)
    if n_clusters == 1 or not n_vectors or by_leaf.nnz == np.prod(by_leaf.shape):
        return np.zeros(by_leaf.shape[0], np.int64)
    degrees = by_leaf @ by_leaf.sum(axis=0)
    scaled = by_leaf.multiply(degrees[:, None] ** -0.5).tocsr()
    # Where eigenvalues tie, ARPACK restarts from a vector that no seed controls.
    points = TruncatedSVD(n_vectors, n_iter=_ROUNDS, random_state=0).fit_transform(scaled)
    labels = KMeans(n_clusters, n_init=10, random_state=0).fit_predict(normalize(points))
    _, first, labels, sizes = np.unique(
        labels, return_index=True, return_inverse=True, return_counts=True
    )
    return np.argsort(np.lexsort((first, -sizes)))[labels]


def matched(labels: Ints, reference: Ints) -> Ints:
    """Renumber clusters so that they agree with the reference's as well as can be."""
    from scipy.optimize import linear_sum_assignment

    table = np.zeros([max(labels.max(), reference.max()) + 1] * 2)
    np.add.at(table, (labels, reference), 1)
    return linear_sum_assignment(table, maximize=True)[1][labels]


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


def _contrasted(schema: Schema, matrix: Matrix, seed: int, number: int) -> Dataset:
    """Return the rows of a dense matrix, then their shuffled copy of this number."""
    n_rows = len(matrix)
    # numpy promises the streams of RandomState for ever, and not those of Generator.
    bits = np.random.MT19937(np.random.SeedSequence(seed, spawn_key=(number,)))
    shuffle = np.random.RandomState(bits).shuffle
    both = np.empty((2 * n_rows, schema.n_columns), order="F")
    both[:n_rows] = both[n_rows:] = matrix
    for column in both[n_rows:].T:
        shuffle(column)
    return Dataset(schema, both, _TARGET, np.repeat([[0.0, 1.0]], n_rows, axis=1))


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
    dataset = _contrasted(model.schema, matrix, model.seed, model.n_trees)
    shuffled = out_of_bag_outputs(model, dataset, n_threads)[:, 1]
    scored = ~np.isnan(shuffled)
    return float(((shuffled > 0.5) == dataset.y[0])[scored].mean()) if scored.any() else np.nan
