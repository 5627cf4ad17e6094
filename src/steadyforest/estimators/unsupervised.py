"""Forests without a target."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClusterMixin

from steadyforest.data.limits import MAX_TREES
from steadyforest.data.matrix import dense_floats, describe
from steadyforest.estimators.base import Fitted
from steadyforest.estimators.parameters import documented
from steadyforest.forest.clusters import scaling, spectral_clusters
from steadyforest.forest.contrast import contrast_score, grow_contrast
from steadyforest.forest.proximities import Proximities
from steadyforest.forest.settings import Settings, whole
from steadyforest.forest.streams import resolve_seed
from steadyforest.kernels.arrays import Floats, Ints


@documented
class UnsupervisedForest(ClusterMixin, Fitted):
    """Clusters and an embedding, from trees that tell real rows from shuffled ones (Breiman, 2003).

    Shuffling each column keeps its values and destroys its ties to the others, so those ties are
    all that the trees can learn. Rows that often share a leaf are then taken to be close.

    Attributes
    ----------
    labels_ : ndarray of shape (n_rows,)
        Spectral clusters of the proximities, numbered from the largest.
    embedding_ : ndarray of shape (n_rows, n_components)
        Classical scaling of the proximities.
    oob_score_ : float
        The out-of-bag accuracy of real against shuffled. At 0.5 or less, the columns are unrelated
        and the clusters mean nothing.

    Parameters
    ----------
    n_clusters : int, default=2
    n_estimators : int, default=500
    n_components : int, default=2
        The dimensions of the embedding.
    min_samples_leaf : int or float, default=0.02
        The fewest distinct rows in a leaf, or their share of all rows, real and shuffled. Large
        leaves let rows meet beyond their nearest neighbours.
    """

    def __init__(
        self,
        n_clusters: int = 2,
        *,
        n_estimators: int = 500,
        n_components: int = 2,
        max_depth: int | None = None,
        min_samples_leaf: int | float = 0.02,
        max_features: int | float | str | None = "sqrt",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._keep(locals())

    n_clusters: int
    n_estimators: int
    n_components: int
    random_state: Any
    verbose: int

    def fit(self, X: Any, y: Any = None) -> Self:
        """Grow the trees, and cluster the rows of X. `y` is ignored."""
        schema, matrix = describe(X)
        matrix, n_threads = dense_floats(matrix), self._n_threads
        n_clusters = whole("n_clusters", self.n_clusters, 1)
        if n_clusters > len(matrix):
            raise ValueError(
                f"{n_clusters} clusters need as many rows, but n_samples={len(matrix)}."
            )
        n_components = whole("n_components", self.n_components, 1)
        model = grow_contrast(
            schema,
            matrix,
            Settings("gini", bootstrap=True, **self._chosen_settings()),
            whole("n_estimators", self.n_estimators, 1, MAX_TREES),
            resolve_seed(self.random_state),
            n_threads,
            bool(self.verbose),
        )
        by_leaf = Proximities(model, matrix, n_threads).by_leaf()
        labels, embedding = spectral_clusters(by_leaf, n_clusters), scaling(by_leaf, n_components)
        self.oob_score_ = contrast_score(model, matrix, n_threads)
        self._model, self._matrix, self.labels_ = model, matrix, labels
        self.embedding_: Floats = embedding
        return self

    def apply(self, X: Any) -> Ints:
        """Return rows by trees: the number of each row's leaf in each tree."""
        return self._leaves(X)

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in super().__getstate__().items() if k != "_matrix"}

    def _check_loaded(self) -> None:
        if not (type(self.labels_) is np.ndarray and len(self.labels_) == len(self.embedding_)):
            raise ValueError("the clusters do not match the embedding")
