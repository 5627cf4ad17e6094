"""Clusters and coordinates from proximities, by scikit-learn's algorithms.

The proximities are Z Zᵀ, where Z marks each row's leaves. So their eigenvectors are the singular
vectors of Z, which is sparse, and no matrix of rows by rows is ever made.
"""

from typing import Any

import numpy as np

from steadyforest.kernels.arrays import Floats, Ints

_ROUNDS = 20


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
